"""The probe, and the labels that a run starts from when it has no clean rows."""

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from toys import TOPICS, make_trainer, topics, trained, weights
from transformers import BertForSequenceClassification, TrainerCallback
from transformers.modeling_outputs import SequenceClassifierOutput

from hf_astra.data.schema import infer_schema
from hf_astra.methods import probe, trust, voting
from hf_astra.methods.weak import majority
from hf_astra.rules import add_votes
from hf_astra.students.inference import pooled
from hf_astra.tasks import Instances, task_for
from hf_astra.training.phases import PhaseTrainer
from hf_astra.training.session import Session
from hf_astra.votes import Votes


def votes_of(matrix, labels=("a", "b")):
    matrix = np.array(matrix)
    return Votes.from_matrix(matrix, [f"r{i}" for i in range(matrix.shape[1])], labels)


def skewed(seed, rows=1500):
    """Two even classes. The rule for the second fires on half the rows and is often wrong; the other is rare."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=rows)
    features = rng.normal(size=(rows, 40)) + 1.3 * truth[:, None] * (np.arange(40) < 8)
    fires = rng.random((rows, 2)) < np.where(truth[:, None], [0.02, 0.65], [0.15, 0.35])
    return truth, torch.from_numpy(features).float(), votes_of(np.where(fires, [0, 1], -1))


@pytest.mark.parametrize("seed", range(3))
def test_the_probe_is_right_where_lopsided_rules_are_wrong_or_silent(seed):
    truth, features, votes = skewed(seed)
    voted = votes.counts > 0
    assert (majority(votes).argmax(1) == truth)[voted].mean() < 0.75
    answers = probe.second_opinion(features, votes, np.ones(2)).logits.argmax(1).numpy()
    assert min((answers == truth)[rows].mean() for rows in (voted, ~voted)) > 0.88


def test_a_probe_that_could_learn_random_votes_by_heart_does_not_foresee_them():
    rng = np.random.default_rng(0)
    cast, features = rng.integers(2, size=(300, 1)), torch.from_numpy(rng.normal(size=(300, 600))).float()
    held_out = probe.second_opinion(features, votes_of(cast), np.ones(1)).held_out
    assert (held_out.argmax(1).numpy() == cast[:, 0]).mean() < 0.6


def test_constant_features_and_a_class_with_no_rule_give_finite_logits():
    votes = votes_of([[0], [1], [-1]] * 80, ("a", "b", "c"))
    assert probe.second_opinion(torch.ones(240, 5), votes, np.ones(1)).logits.isfinite().all()


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_smoothing_mends_unsure_labels_and_keeps_a_rare_class(share):
    rng = np.random.default_rng(0)
    truth = rng.random(2000) < share
    features = torch.from_numpy(rng.normal(size=(2000, 40)) + 1.5 * truth[:, None] * (np.arange(40) < 8)).float()
    logits = torch.from_numpy(np.c_[0 * truth, 4 * truth - 2 + 1.5 * rng.normal(size=2000)]).float()
    smoothed = probe.smoothed(features, logits)
    for rows in (truth, ~truth):
        before, after = ((z.argmax(1).numpy() != truth)[rows].mean() for z in (logits, smoothed))
        assert after < 0.75 * before
    assert torch.isclose(smoothed.diff().std(), logits.diff().std(), rtol=0.01)


class OwnHead(BertForSequenceClassification):
    def forward(self, input_ids, attention_mask, token_type_ids):
        return SequenceClassifierOutput(logits=self.classifier(self.bert(input_ids, attention_mask)[0].mean(1)))


def test_every_round_and_fold_is_smoothed_from_one_reading_whatever_the_head(tiny, tmp_path, monkeypatch):
    smoothed, view, sizes, readers = probe.smoothed, PhaseTrainer.view, [], []
    monkeypatch.setattr(probe, "smoothed", lambda *given: sizes.append(len(given[1])) or smoothed(*given))
    monkeypatch.setattr(PhaseTrainer, "view", lambda *given: readers.extend(given[3:]) or view(*given))
    monkeypatch.setattr(trust, "rules_are_precise", lambda *given: False)
    settings = {"num_rounds": 2, "num_folds": 2, "unlabeled_sample_size": 800}
    model = OwnHead.from_pretrained(tiny(), num_labels=3)
    trainer = trained(model, tmp_path, args=settings, unlabeled_dataset=topics(900, 1), eval_dataset=None)
    assert sizes == [800, 800, 201, 201]
    assert readers == [pooled]
    assert trainer.evaluate(topics(90, 5))["eval_accuracy"] > 0.9


def test_a_specific_rule_outvotes_a_catch_all():
    votes = votes_of([[0, -1]] * 8 + [[0, 1], [-1, -1]])
    assert voting.rare_vote(np.ones(2), votes)[-3:].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_a_lone_vote_on_a_word_is_dropped_only_if_its_rule_is_mostly_seconded():
    labels, lone = ("O", "CITY"), [[1, -1, -1], [-1, -1, 1]]
    assert voting.seconded_vote(np.ones(3), votes_of([[1, 1, -1]] * 5 + lone, labels))[-2:].argmax(1).tolist() == [
        0,
        1,
    ]
    apart = votes_of([[1, 1, -1]] * 2 + [[-1, -1, 1]] * 5 + lone, labels)
    assert voting.seconded_vote(np.ones(3), apart)[-2:].argmax(1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("labels", "silence"),
    [
        (("married", "no_relation"), 1),
        (("NEGATIVE", "POSITIVE"), 0),
        (("employs", "owns"), None),
        (("no", "other"), None),
    ],
)
@pytest.mark.parametrize("relation", [True, False])
def test_silence_on_a_pair_of_spans_counts_for_no_relation(labels, silence, relation):
    spans = {"span1": [[0, 1]] * 2, "span2": [[2, 3]] * 2} if relation else {}
    rows = add_votes(Dataset.from_dict({"text": ["a b", "c d"], **spans}), np.array([[0], [-1]]), ["r0"], labels)
    task = task_for(infer_schema({"unlabeled": rows}))
    targets = task.weak_targets(Instances([], votes_of([[0], [-1]], labels), np.full(2, -1)), majority)
    assert targets[0].tolist() == [1, 0]
    assert targets[1].nonzero().flatten().tolist() == ([silence] if relation and silence is not None else [])


@pytest.mark.parametrize(("kind", "lora"), [("bert", False), ("bert", True), ("modernbert", False), ("gpt2", False)])
def test_the_probe_reads_the_untrained_encoder_and_leaves_the_student_as_it_was(
    tiny, tmp_path, monkeypatch, kind, lora
):
    read, seen = Session.untrained_features.func, []

    def afresh(session):
        before = weights(session)
        seen.append(read(session))
        assert torch.equal(weights(session), before)
        return seen[-1]

    monkeypatch.setattr(probe, "MOST_ROWS", 150)
    monkeypatch.setattr(Session, "untrained_features", property(afresh))
    data = {"train_dataset": None, "unlabeled_dataset": topics(240, 1), "peft_config": LoraConfig() if lora else None}
    trainer = trained(tiny(kind), tmp_path, args={"max_steps": 40}, **data)
    assert len(seen) == 3  # for round 0, and then for the vote and the smoothing of round 1
    assert torch.equal(seen[0], seen[-1])
    assert trainer.evaluate(topics(90, 5))["eval_accuracy"] > 0.8


class Interrupt(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 30:
            raise KeyboardInterrupt


def test_a_run_that_asks_the_probe_resumes_to_the_same_weights(tiny, tmp_path):
    settings = {"args": {"max_steps": 20}, "train_dataset": None, "unlabeled_dataset": topics(240, 1)}
    whole = trained(tiny(), tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        trained(tiny(), tmp_path / "broken", callbacks=[Interrupt()], **settings)
    resumed = make_trainer(tiny(), tmp_path / "broken", **settings)
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(weights(resumed), weights(whole))


def test_rules_barely_above_chance_do_not_overrule_a_good_student(tiny, tmp_path, monkeypatch):
    def voted(rows, accuracy):
        rng, truth = np.random.default_rng(len(rows)), np.array([list(TOPICS).index(name) for name in rows["label"]])
        right = rng.random((len(rows), 3)) < accuracy
        cast = np.where(right, truth[:, None], (truth[:, None] + rng.integers(1, 3, right.shape)) % 3)
        return add_votes(rows, np.where(rng.random(cast.shape) < 0.5, cast, -1), ["a", "b", "c"], list(TOPICS))

    doubt, suspected = trust.doubt, []
    monkeypatch.setattr(trust, "doubt", lambda *given: suspected.append(doubt(*given)) or suspected[-1])
    data = {"train_dataset": voted(topics(24), 0.5), "unlabeled_dataset": voted(topics(1500, 1), 0.41)}
    trainer = trained(tiny(), tmp_path, rules=None, eval_dataset=voted(topics(150, 2), 0.41), **data)
    assert suspected[0][0] > 0.5  # by luck, the rules look better on the clean rows than they are
    assert trainer.results["rounds"][1]["teacher"]["accuracy"] > 0.95
