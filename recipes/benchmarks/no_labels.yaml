# The rules and unlabeled rows alone: no clean row, and no validation set.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  spouse:
  agnews: {metric: accuracy}
  imdb: {metric: accuracy}
  yelp: {metric: accuracy}
  mitr:
  conll:
  ncbi: {unlabeled_sample_size: 256}
  wikigold:
  laptopreview:
methods: [astra]
seeds: [1]
settings: {num_clean: 0, max_validation_samples: 0, unlabeled_sample_size: 1024, max_test_samples: 1000, max_length: 96}
