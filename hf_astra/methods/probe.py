"""A second opinion on the unlabeled rows, which owes nothing to the clean ones.

The probe is a linear model on the untrained encoder's features, fitted to the rules' vote. It is too stiff to learn
the rules' keywords by heart, so it finds what the voted rows have in common, and is often right where they are wrong.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ..tasks import Instances, Tagging
from ..votes import Votes
from . import voting

if TYPE_CHECKING:
    from ..training.run import Run

PENALTY = 8.0  # of the ridge regression, on features of length 1
REFITS = 3
FEWEST_ROWS, MOST_ROWS, MOST_FEATURES = 200, 2**15, 2048  # for one fit
MOST_SAY = 0.75  # beside the teacher
VOTE_WEIGHT = 0.3  # of a row's own votes, beside a probe whose answers have a spread of 1
SPREAD = 2.0  # of the logits that are handed on


class Opinion(NamedTuple):
    """Logits for each row: from the other rows' votes alone, and with its own votes too."""

    held_out: torch.Tensor
    logits: torch.Tensor


def ask(run: "Run", say: np.ndarray) -> Opinion | None:
    """Return the probe's opinion of all unlabeled rows. A row's mean features say little of a word or a pair in it."""
    rows = len(run.unlabeled)
    if isinstance(run.task, Tagging) or run.task.schema.relation or rows < FEWEST_ROWS:
        return None
    if (features := run.untrained_features()) is None or features.shape[1] > MOST_FEATURES:
        return None
    parts = np.array_split(np.arange(rows), (rows - 1) // MOST_ROWS + 1)
    opinions = [second_opinion(features[part], run.unlabeled.votes.take(part), say) for part in parts]
    return Opinion(*map(torch.cat, zip(*opinions, strict=True)))


def second_opinion(features: torch.Tensor, votes: Votes, say: np.ndarray) -> Opinion:
    """Fit the probe to the vote, and then a few times to its own answers. `say` weighs each rule."""
    deviations = features.std(0, correction=0)
    features = torch.nn.functional.normalize((features - features.mean(0)) / (deviations + deviations.mean() + 1e-9))
    features = torch.cat([features, torch.full((len(features), 1), 10.0)], 1).double()  # an all but free intercept
    tally = torch.from_numpy(voting.tally(votes, say[votes.rule] * voting.rarity(votes)))
    answers = held_out = _left_out(features, torch.from_numpy(voting.rare_vote(say, votes)))
    for _ in range(REFITS):  # a row's own votes now reach it through its neighbours
        answers = _left_out(features, (3 * (answers + VOTE_WEIGHT * tally)).softmax(1))
    return Opinion(held_out.float(), SPREAD * (answers + VOTE_WEIGHT * tally).float())


def _left_out(features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return each row's answer from a ridge regression on all the other rows, which takes one fit.

    Every class weighs the same: how often rules vote for a class says more of the rules than of the class.
    """
    weights = (targets / (targets.sum(0) + 1)).sum(1, keepdim=True)
    weighted = features * weights * (weights > 0).sum() / weights.sum().clamp(min=1e-9)
    solved = torch.linalg.solve(weighted.T @ features + PENALTY * torch.eye(features.shape[1]), features.T).T
    leverage = (solved * weighted).sum(1, keepdim=True)
    return _unit_spread((solved @ (weighted.T @ targets) - leverage * targets) / (1 - leverage))


def _unit_spread(logits: torch.Tensor) -> torch.Tensor:
    """Scale logits so that a sure source and a modest one can be averaged."""
    centred = logits - logits.mean(1, keepdim=True)
    return centred / centred.std(0, correction=0).mean().clamp(min=1e-3)


def combine(
    teacher: torch.Tensor, opinion: torch.Tensor, doubt: float, student: torch.Tensor, clean: Instances
) -> torch.Tensor:
    """Average the teacher's logits with the probe's, which get more say as doubt grows, and settle the class shares.

    The student, the probe and the clean rows can each be far off on a class's share, so the middle one is taken.
    """
    say = min(MOST_SAY, 2 * doubt) if len(clean) else doubt
    mixed = SPREAD * _unit_spread((1 - say) * _unit_spread(teacher) + say * _unit_spread(opinion))
    answers = student.argmax(1), opinion.argmax(1), torch.from_numpy(clean.labels) if len(clean) else opinion.argmax(1)
    counts = torch.stack([torch.bincount(labels, minlength=mixed.shape[1]) + 0.5 for labels in answers])
    return _with_shares(mixed, (counts / counts.sum(1, keepdim=True)).median(0).values)


def _with_shares(logits: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Shift each class's logits until the classes win about these shares of the rows."""
    shift = torch.zeros_like(shares)
    for _ in range(200):
        shift += (shares / shares.sum() / (3 * logits + shift).softmax(1).mean(0).clamp(min=1e-6)).log()
    return logits + shift / 3
