# As no_validation.yaml, on the folders that benchmarks/harmful_rules.py writes.
datasets:
  trec: {metric: accuracy}
  youtube: {metric: accuracy}
  agnews: {num_clean: 80, metric: accuracy}
methods: [clean, weak_then_clean, astra]
seeds: [1, 2]
settings: {max_validation_samples: 0, unlabeled_sample_size: 1024, max_test_samples: 1000, max_length: 96}
