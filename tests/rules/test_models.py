import numpy as np
import pytest
from datasets import Dataset

from hf_astra.errors import InputError
from hf_astra.rules import PipelineRule, RuleSet, SimilarityRule, vote_matrix

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cash", "win", "mum", "tea", "ann", "##ie", "met", "."]
TEXTS = ["win cash win", "tea", "mum met ann .", "cash", "tea mum", "met met annie"]


def tiny(task, labels):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=32,
        initializer_range=0.5,
        id2label=dict(enumerate(labels)),
        label2id={label: i for i, label in enumerate(labels)},
    )
    head = transformers.BertForTokenClassification if "token" in task else transformers.BertForSequenceClassification
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)})
    return transformers.pipeline(task, model=head(config).eval(), tokenizer=tokenizer, device="cpu")


def votes(item, labels, texts=TEXTS):
    return vote_matrix(RuleSet([item], labels).apply(Dataset.from_dict({"text": texts}))).ravel().tolist()


def test_a_classifier_votes_where_it_is_confident():
    pipeline = tiny("text-classification", ["NEG", "POS"])
    answers = pipeline(TEXTS)
    threshold = np.median([answer["score"] for answer in answers])
    expected = [["POS", "NEG"].index(a["label"]) if a["score"] >= threshold else -1 for a in answers]
    assert expected.count(-1) == 3
    assert votes(PipelineRule("m", pipeline, threshold=threshold), ["pos", "neg"]) == expected
    mapped = PipelineRule("m", pipeline, threshold=0, labels={"POS": "spam", "NEG": "spam"})
    assert votes(mapped, ["ham", "spam"], ["tea " * 100, "", None]) == [1, -1, -1]
    with pytest.raises(InputError, match="Rule 'm'.*'NEG'.*labels="):
        votes(PipelineRule("m", pipeline), ["ham", "spam"])

    before = RuleSet([mapped], ["spam"]).fingerprint()
    pipeline.model.classifier.bias.data += 1
    assert RuleSet([mapped], ["spam"]).fingerprint() != before


def test_zero_shot_chooses_among_phrases():
    pipeline = tiny("zero-shot-classification", ["contradiction", "entailment"])
    phrases = {"cash": "spam", "tea": "ham", "met": None}
    best = [phrases[answer["labels"][0]] for answer in pipeline(TEXTS, list(phrases), hypothesis_template="{}")]
    item = PipelineRule("m", pipeline, threshold=0, labels=phrases, hypothesis_template="{}")
    assert len(set(best)) > 1
    assert votes(item, ["ham", "spam"]) == [{"ham": 0, "spam": 1, None: -1}[label] for label in best]


def test_a_tagger_marks_whole_words_to_the_end_of_a_long_text():
    pipeline = tiny("token-classification", ["O", "B-PER", "I-PER"])
    pipeline.model.classifier.weight.data[:] = 0
    pipeline.model.classifier.bias.data[1] = 2  # every word is B-PER, with a probability of 0.79
    texts = ["met annie . " * 30, "ann"]
    assert votes(PipelineRule("m", pipeline, threshold=0.7, labels={"PER": "name"}), ["name"], texts) == [1] * 91
    assert votes(PipelineRule("m", pipeline, threshold=0.8), ["PER"], texts) == [-1] * 91


def test_similarity_to_descriptions(tmp_path):
    pipeline = tiny("text-classification", ["a", "b"])
    pipeline.model.bert.save_pretrained(tmp_path)
    pipeline.tokenizer.save_pretrained(tmp_path)
    item = SimilarityRule("s", tmp_path, {"spam": ["cash", "win cash win"], "ham": "tea"}, threshold=0.9999, margin=0)
    assert votes(item, ["ham", "spam"], [*TEXTS, "met " * 100]) == [1, 0, -1, 1, -1, -1, -1]


def test_similarity_abstains_between_two_labels():
    class Counts:
        def encode(self, texts):
            return [[text.count("cash"), text.count("tea")] for text in texts]

    item = SimilarityRule("s", Counts(), {"spam": "cash", "ham": "tea"})
    assert votes(item, ["ham", "spam"], ["cash cash tea", "cash tea", "mum"]) == [1, -1, -1]
