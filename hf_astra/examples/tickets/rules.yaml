# Rules of thumb for routing support tickets. They need not be right every time, nor cover every ticket.
labels: [billing, shipping, account, bug, feature]
rules:
  - {name: refund, label: billing, keywords: [refund, money back]}
  - {name: charged, label: billing, keywords: [charged, overcharged, billed, paid]}
  - {name: paperwork, label: billing, keywords: [invoice, invoices, receipt, VAT, fee]}
  - {name: amount, label: billing, regex: '[$£€]\d+'}
  - {name: banking, label: billing, keywords: [bank, card, pay, payment, price]}

  - {name: tracking, label: shipping, keywords: [tracking]}
  - {name: parcel, label: shipping, keywords: [parcel, package, courier, driver, box]}
  - {name: delivery, label: shipping, regex: '\b(deliver|ship|arriv|dispatch)\w*'}
  - {name: carriers, label: shipping, keywords_file: carriers.txt}
  - {name: order, label: shipping, keywords: [order, address]}

  - {name: password, label: account, keywords: [password, two-factor, verification code]}
  - {name: sign_in, label: account, regex: '\b(log|sign)(ged|ed|ing)?[ -]?(in|up)\b'}
  - {name: my_account, label: account, keywords: [my account, profile, username], unless: [money]}
  - {name: contact, label: account, keywords: [email, phone, code, registered], unless: [sent from my phone]}

  - {name: crash, label: bug, regex: '\b(crash|freez|frozen|glitch)'}
  - {name: error, label: bug, keywords: [error, broken, not working, blank]}
  - {name: screen, label: bug, keywords: [page, screen, button]}
  - {name: browser, label: bug, keywords: [Chrome, Edge, Firefox, Safari], ignore_case: false}
  - {name: app, label: bug, keywords: [app, site, shows]}

  - {name: would_be_nice, label: feature, regex: "(would|'d) (be (nice|great|useful|handy)|love)"}
  - {name: please_add, label: feature, regex: '\b(please|you) add\b'}
  - {name: idea, label: feature, keywords: [suggestion, idea, wish, roadmap, feature request]}
  - {name: would, label: feature, keywords: [would, should, option]}
