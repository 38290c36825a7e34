# MIT Restaurants. Its clean.json holds the 200 clean sentences; for a folder without one, add --num_clean 200.
# Give the data with --data_dir (a folder in WRENCH's layout).
max_validation_samples: 500
