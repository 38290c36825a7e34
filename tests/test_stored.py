"""What the first release stored must open whole. Never write these files again: add a folder for each new format."""

import json
from pathlib import Path

import pytest
from datasets import Dataset
from toys import make_trainer

from hf_astra import Predictor, RuleSet, vote_matrix

STORED = Path(__file__).parent / "stored" / "format_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("use_teacher", [False, True])
def test_a_student_its_teacher_and_their_rules_answer_as_they_did(use_teacher):
    answer = Predictor.from_pretrained(STORED / "run")(EXPECTED["text"], use_teacher=use_teacher)
    assert answer["probabilities"] == pytest.approx(EXPECTED["teacher" if use_teacher else "student"], abs=1e-4)


def test_votes_and_rules_agree_as_they_did():
    rows = Dataset.from_parquet(str(STORED / "votes.parquet"))
    rules = RuleSet.from_file(STORED / "run" / "teacher" / "rules.yaml")
    assert vote_matrix(rows).tolist() == vote_matrix(rules.apply(rows)).tolist() == EXPECTED["votes"]


def test_a_checkpoint_resumes(tmp_path):
    trainer = make_trainer(str(STORED / "run"), tmp_path)
    trainer.train(str(STORED / "run"))
    assert trainer.predictor(EXPECTED["text"])["probabilities"] == pytest.approx(EXPECTED["student"], abs=1e-3)
