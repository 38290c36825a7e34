"""The sparse table of votes that the teacher, the label models and the methods share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

ABSTAIN = -1


def offsets_of(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return where each of several runs starts, and where the last one ends, given their lengths."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def expand(offsets: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Return the positions of all items in the chosen runs, run after run."""
    counts = offsets[runs + 1] - offsets[runs]
    return np.repeat(offsets[runs] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())


@dataclass(frozen=True)
class Votes:
    """The votes cast on some instances (rows, or words for tagging). Abstentions take no room.

    Instance `i` has the votes `offsets[i]:offsets[i + 1]`, in the rules' order.
    """

    rules: tuple[str, ...]
    labels: tuple[str, ...]
    offsets: np.ndarray  # (instances + 1,)
    rule: np.ndarray  # (votes,) indices into `rules`
    label: np.ndarray  # (votes,) indices into `labels`

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, rules: Sequence[str], labels: Sequence[str]) -> "Votes":
        """Build the table from Snorkel's matrix: instances x rules, -1 for abstain."""
        cast = matrix != ABSTAIN
        rule = np.nonzero(cast)[1].astype(np.int32)
        return cls(tuple(rules), tuple(labels), offsets_of(cast.sum(1)), rule, matrix[cast].astype(np.int32))

    @classmethod
    def concat(cls, parts: Sequence["Votes"]) -> "Votes":
        """Join tables that have the same rules and labels."""
        return replace(
            parts[0],
            offsets=offsets_of(np.concatenate([part.counts for part in parts])),
            rule=np.concatenate([part.rule for part in parts]),
            label=np.concatenate([part.label for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        """The number of votes on each instance."""
        return np.diff(self.offsets)

    @property
    def instance(self) -> np.ndarray:
        """The instance of each vote."""
        return np.repeat(np.arange(len(self)), self.counts)

    def take(self, instances: np.ndarray) -> "Votes":
        """Return the votes on the given instances, in that order."""
        kept = expand(self.offsets, instances)
        counts = self.offsets[instances + 1] - self.offsets[instances]
        return replace(self, offsets=offsets_of(counts), rule=self.rule[kept], label=self.label[kept])

    def to_matrix(self) -> np.ndarray:
        """Return Snorkel's matrix."""
        matrix = np.full((len(self), len(self.rules)), ABSTAIN, dtype=np.int16)
        matrix[self.instance, self.rule] = self.label
        return matrix
