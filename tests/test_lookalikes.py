"""A tagger with no clean rows finds entities that its keyword lists miss."""

import numpy as np
import pytest
import torch
from datasets import Dataset
from toys import FILLER, TOPICS, save_tiny, trained

from hf_astra import RuleSet
from hf_astra.methods import lookalikes
from hf_astra.rules import KeywordRule

RARE = [f"w{i}" for i in range(600)]


def test_votes_on_a_few_words_are_a_list_and_votes_with_a_long_tail_are_not():
    rng = np.random.default_rng(0)
    kinds = rng.choice(3, 9000, p=[0.8, 0.1, 0.1])
    words = np.where(kinds == 1, rng.integers(20, size=9000), rng.zipf(1.3, 9000) % 100_000)
    assert lookalikes.listed_kinds(words, kinds).tolist() == [1]
    assert lookalikes.listed_kinds(words, 0 * kinds).tolist() == []


@pytest.mark.parametrize(("missed", "found"), [(0, 0), (60, 0), (240, 240), (600, 300)])
def test_a_list_that_misses_many_is_at_most_doubled_and_a_nearly_complete_one_is_left(missed, found):
    rng, place = np.random.default_rng(0), np.arange(9000)
    entity, kinds = place < 400 + missed, (place < 300).astype(int)
    silent = place >= 400  # the hundred words between have a vote for O
    features = torch.from_numpy(rng.normal(size=(9000, 30)) + 3 * entity[:, None] * (np.arange(30) < 10)).float()
    added = lookalikes.lookalikes(features, kinds, silent, np.array([1, 2])) == 1
    assert (added & entity & silent).sum() == found
    assert added.sum() <= min(300, 1.05 * found)


def meals(rows, seed):
    rng = np.random.default_rng(seed)
    words = [[*rng.choice(FILLER[:5], 6), rng.choice(RARE), rng.choice(TOPICS["food"])] for _ in range(rows)]
    words = [rng.permutation(row).tolist() for row in words]
    tags = [["B-FOOD" if word in TOPICS["food"] else "O" for word in row] for row in words]
    return Dataset.from_dict({"tokens": words, "ner_tags": tags})


@pytest.mark.parametrize("most_words", [2**16, 4000])
def test_the_student_learns_unlisted_words_and_the_rounds_keep_them(tmp_path, monkeypatch, most_words):
    monkeypatch.setattr(lookalikes, "MOST_WORDS", most_words)
    model = save_tiny("bert", tmp_path / "model", more_words=RARE)
    rules = RuleSet([KeywordRule("food", "FOOD", TOPICS["food"][:3])], ["FOOD"])
    data = {"train_dataset": None, "unlabeled_dataset": meals(700, 1), "eval_dataset": meals(100, 2), "rules": rules}
    rounds = trained(model, tmp_path / "out", args={"max_steps": 60, "num_rounds": 2}, **data).results["rounds"]
    assert len(rounds) == 3
    assert min(record["student"]["entity_f1"] for record in rounds) > 0.9  # the rule scores 0.67
