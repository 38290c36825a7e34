# ASTRA as the paper has it: an MLP on fixed features, Eq. 2-4, and a clean fine-tune after the pseudo-labels.
# For a table with no text, add --student features. Table 10's ablations are in ../benchmarks/paper.yaml.
student: frozen
teacher_config: {aggregation: average, staged: true}
teacher_steps: 100
pseudo_label_temperature: 1
clean_share: 0
num_train_epochs: 2
num_rounds: 25
patience: 3
unlabeled_sample_size: 16384
calibrate: false
