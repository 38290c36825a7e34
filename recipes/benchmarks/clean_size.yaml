# WALNUT's Figure 2: the gain from rules as the clean set grows, over five stratified draws.
datasets:
  agnews: {metric: accuracy}
methods: [clean, clean_weak, astra]
seeds: [0, 1, 2, 3, 4]
sweep: {num_clean: [20, 40, 80, 160, 320]}
settings: {student: frozen, max_validation_samples: 500, max_test_samples: 1000}
