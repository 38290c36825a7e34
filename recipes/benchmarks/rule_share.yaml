# The ASTRA paper's Figure 5: YouTube with a growing share of its rules. Run it from the repository's root.
datasets:
  youtube: {metric: accuracy}
methods: [astra, snorkel_then_clean]
seeds: [0, 1, 2]
sweep: {rule_share: [0.2, 0.4, 0.6, 0.8, 1]}
settings: {recipe: recipes/configs/paper.yaml, max_length: 64}
