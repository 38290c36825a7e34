"""Decide when to trust the rules over the student.

The teacher learns what each vote is worth from the student. So it cannot mend a student that is sure and wrong, and
such a student makes good rules look poor.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import special

from ..tasks import Instances, Tagging, Task
from ..votes import Votes
from .voting import copies
from .weak import majority

PRECISE, FEWEST_VOTES = 0.95, 20
# Agreement is measured above chance, from 0 to 1, as Cohen's kappa is.
USUAL, USUAL_ROWS = 0.6, 20  # what rules are expected to reach, and how many clean rows that guess is worth
HIGHEST = 0.75  # rules that were written from the clean rows look flawless there, and are not
LOWEST = 0.3  # rules under this have little to teach
MOST_DOUBT, UNLABELED_DOUBT = 0.75, 0.5
# The least doubt of a student that is lopsided, and of one on columns, which knows only what the clean rows told it.
LOPSIDED_DOUBT, TABLE_DOUBT = 0.2, 0.4
FACE_VALUE = 4.0  # the log odds of a vote, were the student not trusted at all
SIGNIFICANT = 3.0  # standard deviations


class Agreement(NamedTuple):
    """For each rule: its hits above chance, the most that those could be, and their variance under chance."""

    excess: np.ndarray
    room: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, task: Task, votes: Votes, answers: np.ndarray) -> "Agreement":
        answers, voted = task.kinds[answers], task.kinds[votes.label]
        chance = (np.bincount(answers, minlength=len(task.types)) / max(1, len(answers)))[voted]
        terms = (answers[votes.instance] == voted) - chance, 1 - chance, chance * (1 - chance)
        return cls(*(np.bincount(votes.rule, term, len(votes.rules)) for term in terms))

    def kappa(self, weights: np.ndarray) -> float:
        return float(weights @ self.excess / (weights @ self.room + 1e-9))

    def lags(self, kappa: float) -> np.ndarray:
        """Return which rules clearly fall short of this agreement. None can on a class that is never the answer."""
        return self.excess - 2 * kappa * self.variance < -SIGNIFICANT * np.sqrt(self.variance)

    def deviations(self, weights: np.ndarray) -> float:
        """Return how far above chance the rules are together. `weights` gives copies of a rule one share in all."""
        return float(weights @ self.excess / np.sqrt(weights @ self.variance + 1e-9))


def rule_weights(task: Task, sample: Instances, logits: torch.Tensor) -> np.ndarray:
    """Return each rule's say in a vote. Copies share one, and a rule that does clearly worse than chance has none."""
    return ~Agreement.of(task, sample.votes, logits.argmax(1).numpy()).lags(0) / copies(sample.votes)


def doubt(
    task: Task, clean: Instances, sample: Instances, logits: torch.Tensor, least: float = 0.0
) -> tuple[float, np.ndarray]:
    """Return how far to distrust the student, from 0 to 1, and the log odds that each rule's vote then counts for.

    A perfect student would agree with the better rules as often as the clean labels do. Doubt is the share it lacks.
    """
    say = rule_weights(task, sample, logits)
    if not len(clean):  # all that the student knows, it has from the rules
        return UNLABELED_DOUBT, FACE_VALUE * UNLABELED_DOUBT * say
    if isinstance(task, Tagging):  # each word of a clean row is an example, so a tagger is never so far off
        return 0.0, 0 * say
    student = Agreement.of(task, sample.votes, logits.argmax(1).numpy())
    truth = Agreement.of(task, clean.votes, clean.labels)
    better = say * (np.maximum(0, student.excess) + 1) / (student.room + 10)
    rows = min(len(clean), truth.room.sum())
    expected = min(HIGHEST, (rows * truth.kappa(better) + USUAL_ROWS * USUAL) / (rows + USUAL_ROWS))
    if expected < LOWEST or student.deviations(say) + truth.deviations(say) < SIGNIFICANT:
        return 0.0, 0 * say  # the rules may say nothing at all
    share = float(np.clip(1 - student.kappa(better) / expected, least, MOST_DOUBT))
    return share, FACE_VALUE * share * say * ~student.lags(student.kappa(better))


def is_lopsided(clean: Instances, logits: torch.Tensor) -> bool:
    """Return whether the classes' shares of the student's answers differ from the clean rows' by more than luck."""
    size = logits.shape[1]
    given, answered = (np.bincount(x, minlength=size) / max(1, len(x)) for x in (clean.labels, logits.argmax(1)))
    chi_square = 2 * len(clean) * ((given - answered) ** 2 / (given + answered + 1e-9)).sum()
    return bool(special.chdtrc(size - 1, chi_square) < 0.05)


def rules_are_precise(task: Task, clean: Instances, unlabeled: Instances) -> bool:
    """Return whether the rules alone, with every class among them, are nearly always right and nearly never at odds.

    Clean rows alone cannot show it, since rules are often written from them: the unlabeled rows must agree too.
    """
    kinds, votes = task.kinds, unlabeled.votes
    if len(clean.votes.label) < FEWEST_VOTES or len(np.unique(kinds[votes.label])) < len(task.types):
        return False
    weak = task.weak_targets(clean, majority).numpy()
    answered = weak.any(1)
    answers, truth = kinds[weak.argmax(1)][answered], kinds[clean.labels][answered]
    recall = min((answers[truth == kind] == kind).mean() for kind in np.unique(truth))
    disputed = np.unique(votes.instance[kinds[votes.label] != kinds[votes.label[votes.offsets[votes.instance]]]])
    overlapping = (votes.counts > 1).sum()
    return bool(recall >= PRECISE and overlapping >= FEWEST_VOTES and len(disputed) <= (1 - PRECISE) * overlapping)
