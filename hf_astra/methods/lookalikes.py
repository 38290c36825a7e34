"""Find the entities that a keyword list misses, with no clean rows to show them.

Taken as `O`, they would teach the student to copy the list. A ridge regression on the untrained encoder's word features
finds the unvoted words that are used as the listed ones are.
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
LISTED = 0.7  # a type's rules are a list if they find one-off words under this many times as often as the text has them
OPEN = 0.5  # lookalikes for each voted word. With fewer, the list is complete, as one of the weekdays is


def extended(run: "Run", label_model: LabelModel) -> LabelModel:
    """Return a label model for the unlabeled words that also labels lookalikes. The student must be untrained."""
    table = run.unlabeled
    if not _can_have(run):
        return label_model

    def label(votes: Votes) -> np.ndarray:
        answers = label_model(votes)
        if len(kinds := listed_kinds(word_ids(table), answers.argmax(1))):
            run.trainer.progress.begin(f"{run.title}: reading {len(table.rows):,} rows for lookalikes")
            for rows in np.array_split(np.arange(len(table.rows)), min(len(table) // MOST_WORDS + 1, len(table.rows))):
                part, words = table.take(rows), slice(*table.row_offsets[[rows[0], rows[-1] + 1]])
                features = run.trainer.view(part, np.ones(len(part), bool), pooled).embeddings
                found = lookalikes(features, answers[words].argmax(1), part.votes.counts == 0, kinds)
                answers[words][found > 0, found[found > 0]] = 1
        return answers

    return label


def kept(run: "Run", sample: Instances, teacher: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """Return a round's logits. A list's silence says little, so there the student's stand in for the teacher's."""
    kinds, table = run.task.kinds, run.unlabeled
    if not _can_have(run):
        return teacher
    listed = listed_kinds(word_ids(table), kinds[weak_targets(run).argmax(1)])
    likeliest = kinds[kinds > 0][student[:, kinds > 0].argmax(1)]
    unheard = torch.from_numpy((sample.votes.counts == 0) & np.isin(likeliest, listed))
    return torch.where(unheard[:, None], student / run.teacher_config.student_temperature, teacher)


def _can_have(run: "Run") -> bool:
    tagger = isinstance(run.task, Tagging) and run.trainer.student.pretrained
    return tagger and not len(run.clean) and len(run.unlabeled) >= FEWEST_WORDS


def word_ids(table: Instances) -> np.ndarray:
    """Tell words apart by their first piece."""
    return np.concatenate([example.inputs["input_ids"][example.positions] for example in table.examples])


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
