# CoNLL-2003, with WALNUT's 180 clean sentences.
# Give the data with --data_dir (a folder in WRENCH's layout).
num_clean: 180
max_validation_samples: 500
