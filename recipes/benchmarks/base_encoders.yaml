# One base-size encoder for classification and one for tagging, at the papers' clean-set sizes. The caps fit the whole
# to about four hours of one CPU core.
datasets:
  trec: {model_name_or_path: &classifier sentence-transformers/all-mpnet-base-v2, metric: accuracy}
  sms: {model_name_or_path: *classifier}
  youtube: {model_name_or_path: *classifier, metric: accuracy}
  census: {student: features, num_clean: 83, metric: accuracy}
  mitr: {model_name_or_path: &tagger FacebookAI/roberta-base}
  spouse: {model_name_or_path: *classifier, num_clean: 100, max_length: 80, max_test_samples: 1500}
  agnews: {model_name_or_path: *classifier, num_clean: 80, metric: accuracy, max_test_samples: 1500}
  imdb:
    model_name_or_path: *classifier
    num_clean: 40
    metric: accuracy
    num_rounds: 1
    max_length: 384
    max_unlabeled_samples: 640
    max_validation_samples: 200
    max_test_samples: 500
  yelp:
    model_name_or_path: *classifier
    num_clean: 40
    metric: accuracy
    num_rounds: 1
    max_length: 320
    max_unlabeled_samples: 1024
    max_validation_samples: 200
    max_test_samples: 500
  conll: {model_name_or_path: *tagger, num_clean: 180}
  ncbi: {model_name_or_path: *tagger, num_clean: 60}
  wikigold: {model_name_or_path: *tagger, num_clean: 360}
  laptopreview: {model_name_or_path: *tagger, num_clean: 150}
methods: [clean, astra]
seeds: [42]
settings: {max_validation_samples: 500}
