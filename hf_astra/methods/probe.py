"""A second opinion on the unlabeled rows, from a linear model on the untrained encoder's features.

The probe is too stiff to learn keywords or rows by heart. Fitted to the rules' vote, or to a round's labels, it finds
what the rows of a class have in common, and is often right where those labels are wrong.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ..tasks import Tagging
from ..votes import Votes
from . import voting

if TYPE_CHECKING:
    from ..training.run import Run

PENALTY = 8.0  # of the ridge regression, on features of length 1
REFITS = 3
FEWEST_ROWS, MOST_ROWS, MOST_FEATURES = 200, 2**15, 2048  # for one fit
SHARPNESS = 3.0  # turns answers with a spread of 1 into the targets of a fit
VOTE_WEIGHT = 0.3  # of a row's own votes, beside a probe whose answers have a spread of 1
SPREAD = 2.0  # of the logits that are handed on


class Opinion(NamedTuple):
    """Logits for each row: from the other rows' votes alone, and with its own votes too."""

    held_out: torch.Tensor
    logits: torch.Tensor


def _features(run: "Run") -> torch.Tensor | None:
    """Return the probe's inputs for all unlabeled rows. A row's mean features say little of a word or a pair in it."""
    if isinstance(run.task, Tagging) or run.task.schema.relation or len(run.unlabeled) < FEWEST_ROWS:
        return None
    student = run.trainer.student
    if student.pretrained and 2 * student.model.config.hidden_size > MOST_FEATURES:  # known without reading a row
        return None
    features = run.untrained_features()
    return features if features is not None and features.shape[1] <= MOST_FEATURES else None


def _parts(rows: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), (rows - 1) // MOST_ROWS + 1)


def ask(run: "Run", say: np.ndarray) -> Opinion | None:
    """Return the probe's opinion of all unlabeled rows, if there is a probe."""
    if (features := _features(run)) is None:
        return None
    opinions = [second_opinion(features[part], run.unlabeled.votes.take(part), say) for part in _parts(len(features))]
    return Opinion(*map(torch.cat, zip(*opinions, strict=True)))


def second_opinion(features: torch.Tensor, votes: Votes, say: np.ndarray) -> Opinion:
    """Fit the probe to the vote, and then a few times to its own answers. `say` weighs each rule."""
    features = normalized(features).double()
    tally = torch.from_numpy(voting.tally(votes, say[votes.rule] * voting.rarity(votes)))
    answers = held_out = _left_out(features, torch.from_numpy(voting.rare_vote(say, votes)))
    for _ in range(REFITS):  # a row's own votes now reach it through its neighbours
        answers = _left_out(features, (SHARPNESS * (answers + VOTE_WEIGHT * tally)).softmax(1))
    return Opinion(held_out.float(), SPREAD * (answers + VOTE_WEIGHT * tally).float())


def smooth(run: "Run", logits: torch.Tensor) -> torch.Tensor:
    """Return the logits of the round's sample, smoothed. Fixed features would tell their own student nothing new."""
    if not run.trainer.student.pretrained or len(logits) < FEWEST_ROWS or (features := _features(run)) is None:
        return logits
    rows = run.sample_rows()
    return torch.cat([smoothed(features[rows[part]], logits[part]) for part in _parts(len(rows))])


def smoothed(features: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Average each row's logits with what the other rows' logits foretell of it. Their spread stays as it is."""
    own = _unit_spread(logits)
    foretold = _left_out(normalized(features).double(), (SHARPNESS * own).softmax(1).double())
    return _spread(logits) * _unit_spread(own + foretold.float())


def normalized(features: torch.Tensor) -> torch.Tensor:
    """Centre and scale features for a ridge regression."""
    deviations = features.std(0, correction=0)
    features = torch.nn.functional.normalize((features - features.mean(0)) / (deviations + deviations.mean() + 1e-9))
    return torch.cat([features, torch.full((len(features), 1), 10.0)], 1)  # an all but free intercept


def _left_out(features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return each row's answer from a ridge regression on all the other rows, which takes one fit.

    Every class weighs the same: how often rules vote for a class says more of the rules than of the class.
    """
    weights = (targets / (targets.sum(0) + 1)).sum(1, keepdim=True)
    weighted = features * weights * (weights > 0).sum() / weights.sum().clamp(min=1e-9)
    solved = torch.linalg.solve(weighted.T @ features + PENALTY * torch.eye(features.shape[1]), features.T).T
    leverage = (solved * weighted).sum(1, keepdim=True)
    return _unit_spread((solved @ (weighted.T @ targets) - leverage * targets) / (1 - leverage))


def _spread(logits: torch.Tensor) -> torch.Tensor:
    return (logits - logits.mean(1, keepdim=True)).std(0, correction=0).mean().clamp(min=1e-3)


def _unit_spread(logits: torch.Tensor) -> torch.Tensor:
    """Scale logits so that a sure source and a modest one can be averaged."""
    return (logits - logits.mean(1, keepdim=True)) / _spread(logits)


def combine(teacher: torch.Tensor, opinion: torch.Tensor, say: float) -> torch.Tensor:
    """Average the teacher's logits with the probe's, which have this share of the say."""
    return SPREAD * _unit_spread((1 - say) * _unit_spread(teacher) + say * _unit_spread(opinion))
