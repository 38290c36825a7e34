# Every method, with no validation set. The caps, the same for all, let two CPU cores finish in half an hour.
datasets:
  youtube: {metric: accuracy, max_length: 32}
  trec: {metric: accuracy}
  laptopreview: {num_clean: 150, max_steps: 50, max_test_samples: 400}
methods:
  [clean, full_clean, weak, snorkel, clean_weak, clean_snorkel, weak_then_clean, snorkel_then_clean, self_train,
   posterior_reg, l2r, imply_loss, glc, meta_weight_net, mlc, astra]
models: [sentence-transformers/all-MiniLM-L6-v2]
seeds: [42]
settings:
  max_validation_samples: 0
  max_unlabeled_samples: 1280
  unlabeled_sample_size: 640
  max_steps: 40
