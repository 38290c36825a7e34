"""When the rules are trusted over the student."""

import numpy as np
import pytest
import torch
from toys import TOPICS, make_trainer, topics, trained, weights
from transformers import TrainerCallback

from hf_astra import AstraConfig
from hf_astra.methods import trust
from hf_astra.teacher.fitting import Sources, fit_teacher
from hf_astra.votes import Votes

ROWS, CLEAN = 2000, 60


class TwoClasses:
    types, kinds = ("no", "yes"), np.arange(2)


class Table:
    def __init__(self, matrix, labels):
        self.votes = Votes.from_matrix(matrix, [f"r{i}" for i in range(matrix.shape[1])], TwoClasses.types)
        self.labels = labels

    def __len__(self):
        return len(self.labels)


def planted(student, rules, seed, copies=0):
    """Return the doubt, the face values, and the teacher's accuracy without and with them, given each source's."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=ROWS + CLEAN)

    def answers(accuracy):
        return np.where(rng.random(len(truth)) < accuracy, truth, 1 - truth)

    columns = [np.where(rng.random(len(truth)) < 0.5, answers(accuracy), -1) for accuracy in rules]
    matrix, logits = np.stack(columns + columns[:1] * copies, 1), 6 * torch.eye(2)[answers(student)]
    both = Table(matrix, np.r_[np.full(ROWS, -1), truth[ROWS:]])
    sample, clean = Table(matrix[:ROWS], truth[:ROWS]), Table(matrix[ROWS:], truth[ROWS:])
    share, values = trust.doubt(TwoClasses, clean, sample, logits[:ROWS])
    sources = Sources(logits, torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), both.votes, both.labels)
    teacher = fit_teacher(AstraConfig(), sources, steps=0, learning_rate=1e-3, batch_size=8, seed=0)
    before = (sources.label(teacher).logits.argmax(1).numpy() == truth).mean()
    teacher.doubt_student(share, values)
    return share, values, before, (sources.label(teacher).logits.argmax(1).numpy() == truth).mean()


@pytest.mark.parametrize("seed", range(5))
def test_good_rules_overrule_a_weak_student_and_harmful_ones_gain_nothing(seed):
    _, values, before, after = planted(0.68, [0.85, 0.85, 0.85, 0.5, 0.2], seed, copies=10)
    assert after > before + 0.08
    assert values[1] > 1
    assert values[[3, 4]].tolist() == [0, 0]
    assert values[0] + values[5:].sum() == pytest.approx(values[1], rel=0.15)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rules", [[0.85, 0.85, 0.85], [0.5, 0.5, 0.5], [0.6, 0.9], [0.2, 0.8]])
def test_a_good_student_is_left_its_say(rules, seed):
    _, _, before, after = planted(0.95, rules, seed)
    assert after > before - 0.01


def test_the_rules_of_a_rare_class_count_though_the_student_never_answers_it():
    rng = np.random.default_rng(0)
    truth = (rng.random(ROWS + 100) < 0.1).astype(int)
    fires = rng.random((len(truth), 2)) < np.where(truth[:, None], [0.02, 0.7], [0.3, 0.02])
    matrix, answers = np.where(fires, [0, 1], -1), truth * (rng.random(len(truth)) < 0.05)
    clean, sample = Table(matrix[ROWS:], truth[ROWS:]), Table(matrix[:ROWS], truth[:ROWS])
    assert trust.doubt(TwoClasses, clean, sample, torch.eye(2)[answers[:ROWS]])[1][1] > 2


@pytest.mark.parametrize(("rows", "share", "lopsided"), [(40, 0.3, True), (40, 0.4, False), (400, 0.4, True)])
def test_a_student_is_lopsided_only_beyond_the_luck_of_the_clean_draw(rows, share, lopsided):
    clean, answers = Table(np.full((rows, 1), -1), np.arange(rows) % 2), np.arange(ROWS) < share * ROWS
    assert trust.is_lopsided(clean, torch.eye(2)[answers.astype(int)]) == lopsided


def test_a_round_doubts_a_student_that_learned_a_false_cue(tiny, tmp_path, monkeypatch):
    cue = dict(zip(TOPICS, ["old ", "new ", "near "], strict=True))
    clean = topics(24).map(lambda row: {"text": 8 * cue[row["label"]] + row["text"]})

    def teacher_accuracy(name):
        trainer = trained(tiny(), tmp_path / name, train_dataset=clean, eval_dataset=topics(150, 2))
        assert "pseudo-labels" in [phase["name"] for phase in trainer.results["phases"]]
        return trainer.results["rounds"][1]["teacher"]["accuracy"]

    monkeypatch.setattr(trust, "rules_are_precise", lambda *tables: False)
    doubting = teacher_accuracy("a")
    monkeypatch.setattr(trust, "MOST_DOUBT", 0.0)
    assert doubting > teacher_accuracy("b") + 0.05


class OneAnswerAtFirst(TrainerCallback):
    """Flattens the student's last layer as round 0 ends, and may interrupt a later step."""

    def __init__(self, interrupt=None):
        self.interrupt = interrupt

    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == 40:
            model.classifier.weight.data.zero_()
        if state.global_step == self.interrupt:
            raise KeyboardInterrupt


def test_rules_mend_a_first_student_that_gives_one_answer_and_the_run_resumes(tiny, tmp_path):
    settings = {"args": {"num_rounds": 2, "max_steps": 30}, "eval_dataset": None}
    whole = trained(tiny(), tmp_path / "whole", callbacks=[OneAnswerAtFirst()], **settings)
    assert "to everything" in whole.results["rounds"][0]["collapse"]
    assert whole.results["phases"][1]["name"] == "rule labels"
    assert whole.evaluate(topics(60, 5))["eval_accuracy"] > 0.8
    with pytest.raises(KeyboardInterrupt):
        trained(tiny(), tmp_path / "broken", callbacks=[OneAnswerAtFirst(80)], **settings)
    resumed = make_trainer(tiny(), tmp_path / "broken", **settings)
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(weights(resumed), weights(whole))
