# All 13 data sets with a frozen encoder, at the papers' clean-set sizes. For WALNUT's five splits, add
# --seeds 0 1 2 3 4.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  census: {num_clean: 83, student: features, metric: accuracy}
  mitr:
  spouse: {num_clean: 100}
  agnews: {num_clean: 80, metric: accuracy}
  imdb: {num_clean: 40, metric: accuracy}
  yelp: {num_clean: 40, metric: accuracy}
  conll: {num_clean: 180}
  ncbi: {num_clean: 60, max_unlabeled_samples: 150}
  wikigold: {num_clean: 360}
  laptopreview: {num_clean: 150}
methods: [clean, weak_then_clean, astra]
seeds: [42]
settings:
  student: frozen
  max_length: 96
  max_validation_samples: 0
  max_unlabeled_samples: 800
  max_test_samples: 500
