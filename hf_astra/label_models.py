"""Label models: probabilities from votes alone, with no student and no torch.

Each takes Snorkel's matrix (rows x rules, -1 for abstain) or a `Votes` table.
"""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from scipy import optimize, sparse, special

from .errors import InputError
from .votes import ABSTAIN, Votes


class _LabelModel(ABC):
    def __init__(self, num_labels: int) -> None:
        self.num_labels = num_labels

    def _indicators(self, votes: np.ndarray | Votes) -> sparse.csr_array:
        """Return (rows, rules * labels), with a one for each vote."""
        if not isinstance(votes, Votes):
            matrix = np.asarray(votes)
            if matrix.ndim != 2 or matrix.dtype.kind not in "iu":
                raise InputError("Votes must be a matrix of integers, rows x rules, with -1 for abstain.")
            votes = Votes.from_matrix(matrix, [str(rule) for rule in range(matrix.shape[1])], ())
        if len(wrong := np.flatnonzero((votes.label < 0) | (votes.label >= self.num_labels))):
            raise InputError(
                f"Row {votes.instance[wrong[0]]}: rule {votes.rules[votes.rule[wrong[0]]]} votes "
                f"{votes.label[wrong[0]]}. A vote is -1, or a label from 0 to {self.num_labels - 1}."
            )
        cells = (np.ones(len(votes.rule)), votes.rule * self.num_labels + votes.label, votes.offsets)
        return sparse.csr_array(cells, shape=(len(votes), len(votes.rules) * self.num_labels))

    @abstractmethod
    def _probabilities(self, indicators: sparse.csr_array) -> np.ndarray: ...

    def predict_proba(self, votes: np.ndarray | Votes) -> np.ndarray:
        """Return (rows, labels). A row with no vote is all zeros."""
        indicators = self._indicators(votes)
        return self._probabilities(indicators) * (np.diff(indicators.indptr) > 0)[:, None]

    def predict(self, votes: np.ndarray | Votes) -> np.ndarray:
        """Return each row's label, or -1 where no rule voted or the best labels tie."""
        probabilities = self.predict_proba(votes)
        best = probabilities > probabilities.max(1, keepdims=True) - 1e-9
        return np.where(best.sum(1) == 1, best.argmax(1), ABSTAIN)


class MajorityVote(_LabelModel):
    """The label with most votes. Tied labels share the probability.

    Example:

    ```python
    >>> MajorityVote(2).predict(np.array([[1, 1, 0], [0, 1, -1], [-1, -1, -1]])).tolist()
    [1, -1, -1]

    ```
    """

    def _probabilities(self, indicators: sparse.csr_array) -> np.ndarray:
        cells = (indicators.data, indicators.indices % self.num_labels, indicators.indptr)
        counts = sparse.csr_array(cells, shape=(indicators.shape[0], self.num_labels)).toarray()
        best = counts == counts.max(1, keepdims=True)
        return best / best.sum(1, keepdims=True)


class GenerativeModel(_LabelModel):
    """Snorkel's model (Ratner et al., 2019): rules are independent given the label, and are known by their overlaps.

    It finds P(vote | label) such that the rates at which each vote, and each pair of votes, is cast match the data.

    Args:
        num_labels: The number of classes.
        class_balance: Each class's share of the rows. By default they are equal.
        prior_precision: The precision that each rule starts from.
        prior_weight: How strongly rules are held to that start. Without it, rules that never overlap are unidentified.
    """

    def __init__(
        self,
        num_labels: int,
        class_balance: np.ndarray | None = None,
        prior_precision: float = 0.7,
        prior_weight: float = 0.3,
    ) -> None:
        super().__init__(num_labels)
        balance = np.ones(num_labels) if class_balance is None else np.asarray(class_balance, float)
        if balance.shape != (num_labels,) or (balance <= 0).any():
            raise InputError(f"class_balance needs {num_labels} shares, each above 0.")
        self.balance = balance / balance.sum()
        self.prior_precision, self.prior_weight = prior_precision, prior_weight
        self.conditionals: np.ndarray | None = None  # (rules * labels, labels): P(this vote | label)

    def fit(self, votes: np.ndarray | Votes) -> Self:
        indicators, size = self._indicators(votes), self.num_labels
        rates = indicators.sum(0) / max(1, indicators.shape[0])
        cast = np.flatnonzero(rates)
        self.conditionals = np.ones((len(rates), size))
        if not len(cast):
            return self
        rate = rates[cast, None]
        pairs = (indicators.T @ indicators)[cast][:, cast].toarray() / indicators.shape[0]
        apart = cast[:, None] // size != cast // size  # one rule's votes exclude each other, and say nothing
        own = cast[:, None] % size == np.arange(size)
        precision = np.where(own, self.prior_precision, (1 - self.prior_precision) / (size - 1))
        start = np.clip(rate * precision / self.balance, 1e-6, 1)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            conditionals = flat.reshape(-1, size)
            joint = conditionals * self.balance
            pair_error = (joint @ conditionals.T - pairs) * apart
            rate_error = joint.sum(1, keepdims=True) - rate
            drift = joint - start * self.balance
            value = (pair_error**2).sum() + (rate_error**2).sum() + self.prior_weight * (drift**2).sum()
            gradient = 4 * pair_error @ joint + 2 * (rate_error + self.prior_weight * drift) * self.balance
            return value, gradient.ravel()

        bounds = optimize.Bounds((0.05 * start).ravel(), 1.0)
        found = optimize.minimize(
            loss, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}
        )
        self.conditionals[cast] = found.x.reshape(-1, size)
        return self

    def _probabilities(self, indicators: sparse.csr_array) -> np.ndarray:
        if self.conditionals is None or len(self.conditionals) != indicators.shape[1]:
            raise InputError("Fit the model first, on votes of the same rules.")
        return special.softmax(indicators @ np.log(self.conditionals) + np.log(self.balance), axis=1)
