# ASTRA beside the clean rows alone, with default settings and the papers' clean-set sizes.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  laptopreview: {num_clean: 150}
  wikigold: {num_clean: 360}
  conll: {num_clean: 180}
  ncbi: {num_clean: 60}
  mitr:
methods: [clean, astra]
models: [sentence-transformers/all-MiniLM-L6-v2]
seeds: [42]
settings: {max_validation_samples: 500}
