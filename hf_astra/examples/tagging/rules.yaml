# Each rule marks the words that it matches. The label O votes for "not an entity".
task: tagging
labels: [INGREDIENT, TOOL, DURATION]
rules:
  - {name: pantry, label: INGREDIENT, keywords_file: ingredients.txt}
  - {name: oils_and_seeds, label: INGREDIENT, regex: '\b\w+ (oil|sauce|juice|seeds|nuts)\b'}
  - {name: after_some, label: INGREDIENT, regex: '(?<=\bsome )\w+|(?<=\bleftover )\w+|(?<=\binstead of )\w+'}

  - {name: kitchenware, label: TOOL, keywords: [oven, pan, frying pan, saucepan, blender, wok, grill, microwave, whisk]}
  - {name: appliances, label: TOOL, regex: '\b\w+ (cooker|fryer|mixer|processor|tin|sheet)\b'}

  - {name: number_and_unit, label: DURATION, regex: '\b\d+ (seconds|min|mins|minutes|hours)\b'}
  - {name: hour, label: DURATION, keywords: [an hour, half an hour]}

  - {name: small_words, label: O, keywords: [the, a, and, with, in, for, of, to, it, my, this]}
  - {name: punctuation, label: O, regex: '[,.!?;]'}
