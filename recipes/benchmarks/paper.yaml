# ASTRA as the paper has it, with the ablations of its Table 10. Run it from the repository's root.
datasets:
  trec: {metric: accuracy}
  sms:
  youtube: {metric: accuracy}
  census: {num_clean: 83, student: features, metric: accuracy}
methods:
  paper: {method: astra}
  hard_student_vote: {method: astra, teacher_config: {aggregation: average, staged: true, student_vote: hard}}
  no_entropy: {method: astra, teacher_config: {aggregation: average, staged: true, entropy_weight: 0}}
  no_cross_entropy: {method: astra, teacher_config: {aggregation: average, staged: true, clean_weight: 0}}
  no_student_vote: {method: astra, teacher_config: {aggregation: average, staged: true, student_vote: none}}
seeds: [0, 1, 2, 3, 4]
settings:
  recipe: recipes/configs/paper.yaml
  num_rounds: 4
  max_length: 64
  max_validation_samples: 500
  max_unlabeled_samples: 5000
