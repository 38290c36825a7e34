import subprocess
import sys

import numpy as np
import pytest

from hf_astra import InputError
from hf_astra.label_models import GenerativeModel, MajorityVote


def simulated(precisions, rows=6000, labels=3):
    rng = np.random.default_rng(0)
    truth = rng.integers(labels, size=(rows, 1))
    shape = (rows, len(precisions))
    answers = np.where(rng.random(shape) < precisions, truth, (truth + rng.integers(1, labels, shape)) % labels)
    return np.where(rng.random(shape) < 0.7, answers, -1), truth[:, 0]


def test_majority_vote_marks_ties_and_uncovered_rows():
    matrix = np.array([[1, 1, 0], [0, 2, -1], [-1, -1, -1], [0, -1, -1]])
    assert MajorityVote(3).predict(matrix).tolist() == [1, -1, -1, 0]
    assert MajorityVote(3).predict_proba(matrix).tolist() == [[0, 1, 0], [0.5, 0, 0.5], [0, 0, 0], [1, 0, 0]]


def test_the_generative_model_finds_the_good_rules_and_agrees_with_snorkel():
    from snorkel.labeling.model import LabelModel

    matrix, truth = simulated([0.95, 0.9, 0.5, 0.5, 0.45, 0.4])
    ours = GenerativeModel(3).fit(matrix).predict(matrix)
    assert (ours == truth).mean() > (MajorityVote(3).predict_proba(matrix).argmax(1) == truth).mean() + 0.05
    peer = LabelModel(3, verbose=False)
    peer.fit(matrix, n_epochs=300, seed=0, progress_bar=False)
    assert (ours == peer.predict(matrix)).mean() > 0.95


def test_rules_that_never_overlap_keep_their_own_labels():
    matrix = np.array([[0, -1]] * 50 + [[-1, 1]] * 3 + [[-1, -1]] * 20)
    assert GenerativeModel(2).fit(matrix).predict(matrix).tolist() == [0] * 50 + [1] * 3 + [-1] * 20


def test_a_vote_out_of_range_names_its_row():
    with pytest.raises(InputError, match="Row 1: rule 0 votes 5"):
        MajorityVote(2).predict(np.array([[0], [5]]))


def test_label_models_need_no_torch():
    code = "import sys, hf_astra.label_models; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
