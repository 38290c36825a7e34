# LaptopReview, with WALNUT's 150 clean sentences.
# Give the data with --data_dir (a folder in WRENCH's layout).
num_clean: 150
max_validation_samples: 500
