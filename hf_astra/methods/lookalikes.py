"""Find the entities that a keyword list misses, with no clean rows to show them.

Taken as `O`, they would teach the student to copy the list. A ridge regression on the untrained encoder's word
features finds the unvoted words that are used as the listed ones are.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch

from ..students.inference import pooled
from ..tasks import Instances, Tagging
from ..tasks.base import SILENCE_WEIGHT, LabelModel
from ..votes import Votes
from .probe import normalized
from .weak import weak_targets

if TYPE_CHECKING:
    from ..training.run import Run

FEWEST_WORDS, MOST_WORDS = 5000, 2**16  # for one fit
PENALTY = 1 / 400  # of the ridge regression, for each word
BALANCE = 0.75  # at 1, every type would weigh the same in the fit
LISTED = 0.7  # a list's share of one-off words is under this many times the text's
OPEN = 0.5  # lookalikes for each voted word. With fewer, the list is complete, as one of the weekdays is


def extended(run: "Run", label_model: LabelModel) -> LabelModel:
    """Return a label model for the unlabeled words that also labels lookalikes. The student must be untrained."""
    table = run.unlabeled
    if not len(listed := _listed(run)):
        return label_model

    def label(votes: Votes) -> np.ndarray:
        run.trainer.progress.begin(f"{run.title}: reading {len(table.rows):,} rows for lookalikes")
        answers = label_model(votes)
        part_of_row = table.row_offsets[:-1] * (len(table) // MOST_WORDS + 1) // len(table)
        for number in np.unique(part_of_row[table.row]):
            part = table.take(np.flatnonzero(part_of_row == number))
            words = np.flatnonzero(part_of_row[table.row] == number)
            features = run.trainer.view(part, np.ones(len(part), bool), pooled).embeddings
            found = lookalikes(features, answers[words].argmax(1), part.votes.counts == 0, listed)
            answers[words[found > 0], found[found > 0]] = 1
        return answers

    return label


def kept(run: "Run", sample: Instances, teacher: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """Return a round's logits. The teacher would take a list's silence for `O`, so there the student's stand."""
    if not len(listed := _listed(run)):
        return teacher
    kinds = run.task.kinds
    likeliest = kinds[kinds > 0][student[:, kinds > 0].argmax(1).numpy()]
    unheard = torch.from_numpy((sample.votes.counts == 0) & np.isin(likeliest, listed))
    return torch.where(unheard[:, None], student / run.teacher_config.student_temperature, teacher)


def _listed(run: "Run") -> np.ndarray:
    """Return the types that may have lookalikes in this run. Words are told apart by their first piece."""
    table, tagger = run.unlabeled, isinstance(run.task, Tagging) and run.trainer.student.pretrained
    if not tagger or len(run.clean) or len(table) < FEWEST_WORDS:
        return np.zeros(0, int)
    words = np.concatenate([example.inputs["input_ids"][example.positions] for example in table.examples])
    return listed_kinds(words, run.task.kinds[weak_targets(run).argmax(1)])


def listed_kinds(words: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return the entity types whose votes fall on the same few words. Real names have a long tail of rare ones."""

    def one_offs(words: np.ndarray) -> float:
        return ((np.bincount(words) == 1).sum() + 1) / (len(words) + 1)

    voted = np.unique(kinds[kinds > 0])
    return voted[np.array([one_offs(words[kinds == kind]) for kind in voted]) < LISTED * one_offs(words)]


def lookalikes(features: torch.Tensor, kinds: np.ndarray, silent: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Return a type for each silent word that looks like a listed one, and 0 elsewhere. A type at most doubles."""
    features, targets = normalized(features), torch.nn.functional.one_hot(torch.from_numpy(kinds)).float()
    weights = torch.where(torch.from_numpy(silent), SILENCE_WEIGHT, 1.0)[:, None]
    weights = weights * (targets / ((targets * weights).sum(0) + 1) ** BALANCE).sum(1, keepdim=True)
    weighted = features * (weights / weights.mean())
    penalty = PENALTY * len(features) * torch.eye(features.shape[1])
    fit = torch.linalg.solve((weighted.T @ features + penalty).double(), (weighted.T @ targets).double())
    scores = (features @ fit.float()).numpy()
    found = np.zeros_like(kinds)
    for kind in np.intersect1d(listed, kinds):
        words, voted = np.flatnonzero(silent & (scores.argmax(1) == kind)), (kinds == kind).sum()
        if len(words) >= OPEN * voted:
            found[words[np.argsort(scores[words, 0] - scores[words, kind])[:voted]]] = kind
    return found
