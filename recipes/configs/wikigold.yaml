# WikiGold, with WALNUT's 360 clean sentences.
# Give the data with --data_dir (a folder in WRENCH's layout).
num_clean: 360
max_validation_samples: 500
