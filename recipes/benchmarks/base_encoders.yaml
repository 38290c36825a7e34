# One base-size encoder for classification and one for tagging, at the papers' clean-set sizes.
datasets:
  conll: {model_name_or_path: &tagger FacebookAI/roberta-base, num_clean: 180}
  ncbi: {model_name_or_path: *tagger, num_clean: 60}
  wikigold: {model_name_or_path: *tagger, num_clean: 360}
  laptopreview: {model_name_or_path: *tagger, num_clean: 150}
  mitr: {model_name_or_path: *tagger}
methods: [clean, astra]
seeds: [42]
settings: {max_validation_samples: 500}
