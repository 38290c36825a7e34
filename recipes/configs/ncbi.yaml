# NCBI Disease, with WALNUT's 60 clean abstracts.
# Give the data with --data_dir (a folder in WRENCH's layout).
num_clean: 60
max_validation_samples: 500
