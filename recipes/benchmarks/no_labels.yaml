# The rules and unlabeled rows alone: no clean row, and no validation set.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  spouse:
  agnews: {metric: accuracy}
  imdb: {metric: accuracy, unlabeled_sample_size: 1024}
  yelp: {metric: accuracy, unlabeled_sample_size: 1024}
  mitr:
  conll:
  ncbi:
  wikigold:
  laptopreview:
methods: [astra]
seeds: [1]
settings: {num_clean: 0, max_validation_samples: 0, max_test_samples: 1000, max_length: 128}
