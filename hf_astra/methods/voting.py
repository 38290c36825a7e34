"""Votes in which some rules count for more than others."""

import numpy as np
from scipy import sparse

from ..tasks.base import SILENCE_WEIGHT
from ..votes import Votes


def copies(votes: Votes) -> np.ndarray:
    """Return how many rules, itself included, cast nearly the same votes as each rule."""
    places = votes.instance * len(votes.labels) + votes.label
    cast = sparse.csr_array(
        (np.ones(len(places)), (votes.rule, places)), (len(votes.rules), places.max(initial=0) + 1)
    )
    both = (cast @ cast.T).tocoo()
    overlap = both.data / (both.diagonal()[both.row] + both.diagonal()[both.col] - both.data)
    return np.maximum(1, np.bincount(both.row, overlap**4, len(votes.rules)))  # a chance overlap counts for little


def tally(votes: Votes, weights: np.ndarray) -> np.ndarray:
    """Return (instances, labels): the sum of the weights, one for each vote, that each label gets."""
    sums = np.zeros((len(votes), len(votes.labels)))
    np.add.at(sums, (votes.instance, votes.label), weights)
    return sums


def rarity(votes: Votes) -> np.ndarray:
    """Return a weight for each vote. One that is cast on most instances says little of any."""
    kinds = votes.rule.astype(np.int64) * len(votes.labels) + votes.label
    return np.log(1.02 / (np.bincount(kinds)[kinds] / len(votes) + 0.01))


def rare_vote(weights: np.ndarray, votes: Votes) -> np.ndarray:
    """A label model: the label with most weight, where rarer votes count for more. Tied labels share it."""
    sums = tally(votes, weights[votes.rule] * rarity(votes))
    best = (sums > sums.max(1, keepdims=True) - 1e-9) & (sums > 0)
    return best / best.sum(1, keepdims=True).clip(min=1)


def seconded_vote(weights: np.ndarray, votes: Votes) -> np.ndarray:
    """`rare_vote` for words. Where rules mostly overlap, the lone vote of a mostly seconded rule is a slip."""
    answers = rare_vote(weights, votes)
    lone = (votes.counts == 1)[votes.instance]
    if (votes.counts > 1).sum() > lone.sum():
        seconded = np.bincount(votes.rule, 2 * lone - 1) < 0
        answers[votes.instance[lone & seconded[votes.rule]]] = SILENCE_WEIGHT * np.eye(answers.shape[1])[0]
    return answers


def weighted_vote(weights: np.ndarray, votes: Votes) -> np.ndarray:
    """A label model: the label with most weight, and none where labels tie."""
    sums = tally(votes, weights[votes.rule])
    best = sums > sums.max(1, keepdims=True) - 1e-9
    return best * (best.sum(1, keepdims=True) == 1).astype(float)
