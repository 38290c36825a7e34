import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from datasets import Dataset
from toys import ENTITIES, WORDS, make_trainer, sentences, trained

from hf_astra import InputError, Predictor, RuleSet
from hf_astra.data.schema import Schema
from hf_astra.methods.weak import majority
from hf_astra.rules import KeywordRule
from hf_astra.students.encoders import WordEncoder
from hf_astra.students.transformer import load_config, load_tokenizer
from hf_astra.tasks import Example, Instances, task_for
from hf_astra.votes import Votes

TAGS = ("O", "B-X", "I-X", "B-Y", "I-Y")
SCHEMA = Schema("tagging", TAGS, "iob2")
TASK = task_for(SCHEMA)


def table_of(*lengths, labels=None, votes=None):
    table = Instances.of([[Example({}, np.arange(n))] if n else [] for n in lengths], TAGS)
    if votes:
        matrix = np.array([[TAGS.index(tag) if tag else -1 for tag in rule] for rule in votes]).T
        table = replace(table, votes=Votes.from_matrix(matrix, list(map(str, range(len(votes)))), TAGS))
    return replace(table, labels=np.array([TAGS.index(tag) for tag in labels])) if labels else table


def valid(tags):
    return all(not tag.startswith("I-") or before[2:] == tag[2:] for before, tag in itertools.pairwise(["O", *tags]))


def test_decoding_gives_valid_sequences_and_never_crosses_rows():
    torch.manual_seed(0)
    table = table_of(*[3, 0, 1, 7] * 20)
    tags = [TAGS[i] for i in TASK.decode(torch.randn(len(table), 5), table)]
    assert all(valid(tags[start:end]) for start, end in itertools.pairwise(table.row_offsets))
    assert TASK.decode(torch.eye(5)[[1, 2, 2]], table_of(2, 1)).tolist() == [1, 2, 1]


def test_soft_labels_are_the_marginals_over_valid_sequences():
    logits = torch.randn(5, 5, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(5, 5)
    for words in ([0, 1, 2], [3, 4]):
        for path in itertools.product(range(5), repeat=len(words)):
            if valid([TAGS[i] for i in path]):
                expected[words, list(path)] += logits[words, list(path)].sum().exp()
    assert torch.allclose(
        TASK.posterior(logits, table_of(3, 0, 2)), expected / expected.sum(1, keepdim=True), atol=1e-6
    )


def test_rules_that_differ_only_on_the_boundary_do_not_cancel():
    votes = [["B-X", "I-X", None], [None, "B-X", None], [None, "B-Y", None]]
    table = table_of(3, votes=votes)
    assert [TAGS[i] for i in TASK.decode(TASK.weak_targets(table, majority), table)] == ["B-X", "I-X", "O"]


def test_an_unvoted_word_that_is_given_a_type_opens_the_voted_entity_after_it():
    table = table_of(4, votes=[[None, "B-X", "B-X", None]])
    targets = TASK.weak_targets(table, lambda votes: np.eye(3)[[1, 1, 1, 0]])
    assert [TAGS[i] for i in TASK.decode(targets, table)] == ["B-X", "I-X", "B-X", "O"]


def test_scores_count_whole_entities_and_the_bootstrap_counts_the_same():
    table = table_of(3, 2, labels=["B-X", "I-X", "B-Y", "B-X", "O"])
    predicted = np.array([1, 0, 3, 1, 3])  # one cut short, two right, one false
    scores = TASK.score(predicted, table)
    assert (scores["entity_precision"], scores["entity_recall"]) == pytest.approx((2 / 4, 2 / 3))
    assert (scores["f1_X"], scores["recall_Y"]) == pytest.approx((0.5, 1))
    hits, total = TASK.tallies(predicted, table).sum(0)[0]
    assert hits / total == pytest.approx(scores["entity_f1"])


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
@pytest.mark.parametrize("window", [8, 17, 64])
def test_each_word_is_read_exactly_once_at_its_first_piece(tiny, kind, window):
    tokenizer = load_tokenizer(load_config(tiny(kind)), None, window)
    encoder, rng = WordEncoder(tokenizer, SCHEMA), np.random.default_rng(0)
    odd = ["", " ", "\u200b", "cakes", "👩‍👩‍👧", "e\u0301", "!" * 300]
    rows = [rng.choice([*WORDS, *odd], length).tolist() for length in (0, 1, 5, 40, 300)]
    for words, examples in zip(rows, encoder.encode(Dataset.from_dict({"tokens": rows})), strict=True):
        pieces = [tokenizer([word], is_split_into_words=True, add_special_tokens=False).input_ids for word in words]
        read = [int(piece) for example in examples for piece in example.inputs["input_ids"][example.positions]]
        assert read == [ids[0] if ids else encoder.unknown for ids in pieces]
        assert all(len(example.inputs["input_ids"]) <= window for example in examples)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_pipeline_as_the_card_calls_it_agrees_with_our_entities(tiny, tmp_path, kind):
    trained(tiny(kind), tmp_path, True, {"clean_steps": 80}).save_model()
    snippet = re.search(r"```python\n(.*?)```", (tmp_path / "README.md").read_text(), re.DOTALL)[1]
    text = "we saw limas, the rice cakes we like new york."  # limas and cakes are two pieces each
    scope = {"model": str(tmp_path)}
    exec(snippet.replace("Your text here.", text), scope)
    spaced = " ".join(scope["words"]) if "words" in scope else text
    theirs = [(e["entity_group"], spaced[e["start"] : e["end"]]) for e in scope["result"]]
    assert theirs == [(e["label"], e["text"]) for e in Predictor.from_pretrained(tmp_path)(spaced)["entities"]]
    assert ("FOOD", "rice cakes") in theirs


def test_long_documents_train_and_predict_to_their_last_word(tiny, tmp_path):
    documents = sentences(6, 5, entities=40)
    args = {"max_length": 16, "clean_steps": 80}
    trainer = trained(tiny(), tmp_path, True, args, train_dataset=documents, unlabeled_dataset=documents)
    held_out = sentences(3, 6, entities=60)
    output = trainer.predict(held_out)
    assert (output.label_ids != -100).sum(1).tolist() == [len(words) for words in held_out["tokens"]]
    assert output.metrics["test_entity_f1"] > 0.8


def test_entities_that_no_rule_touches_are_still_found(tagger):
    results = json.loads((tagger / "results.json").read_text())
    assert results["test"]["entity_recall"] > 0.9 > results["test_majority_vote"]["entity_recall"]
    assert "strict" in results["entity_mode"]


def test_offsets_hold_with_emoji_and_combining_marks(tagger):
    text = "👩‍👩‍👧 cafe\u0301 we saw   Paris"
    last = Predictor.from_pretrained(tagger)(text)["entities"][-1]
    assert (last["label"], text[last["start"] : last["end"]]) == ("CITY", "Paris")
    assert Predictor.from_pretrained(tagger)(["", "oslo"])[0]["entities"] == []
    assert Predictor.from_pretrained(tagger).explain("").decisions == []


def test_tags_with_no_prefix_stay_so_and_are_scored_by_token(tiny, tmp_path):
    def plain(rows):
        return rows.map(
            lambda row: {"ner_tags": [tag.removeprefix("B-").removeprefix("I-") for tag in row["ner_tags"]]}
        )

    trainer = trained(tiny(), tmp_path, True, train_dataset=plain(sentences(24)), eval_dataset=plain(sentences(20, 2)))
    assert trainer.results["labels"] == ["O", "CITY", "FOOD"]
    assert trainer.results["metric"] == "token_macro_f1"
    assert trainer.evaluate()["eval_token_macro_f1"] > 0.9


def test_raw_text_and_rules_alone_train_a_tagger(tiny, tmp_path):
    texts = Dataset.from_dict({"text": [" ".join(words) for words in sentences(90)["tokens"]]})
    rules = RuleSet([KeywordRule(kind, kind, names) for kind, names in ENTITIES.items()], task="tagging")
    data = {"train_dataset": None, "unlabeled_dataset": texts, "eval_dataset": None, "rules": rules}
    trainer = trained(tiny(), tmp_path, True, {"max_steps": 50}, **data)
    assert trainer.evaluate(sentences(20, 2))["eval_entity_f1"] > 0.8


def test_tags_and_words_of_different_lengths_name_the_row(tiny, tmp_path):
    rows = Dataset.from_dict({"tokens": [["oslo"], ["a", "b"]], "ner_tags": [["B-CITY"], ["O"]]})
    with pytest.raises(InputError, match="row 2"):
        make_trainer(tiny(), tmp_path, True, train_dataset=rows)
