# ASTRA beside its two strongest baselines on every text set, with no validation set to choose the round.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  spouse: {num_clean: 100}
  agnews: {num_clean: 80, metric: accuracy}
  imdb: {num_clean: 40, metric: accuracy}
  yelp: {num_clean: 40, metric: accuracy}
  mitr:
  conll: {num_clean: 180}
  ncbi: {num_clean: 60}
  wikigold: {num_clean: 360}
  laptopreview: {num_clean: 150}
methods: [clean, weak_then_clean, astra]
seeds: [1, 2]
settings: {max_validation_samples: 0, unlabeled_sample_size: 1024, max_test_samples: 1000, max_length: 96}
