"""What every kind of rule provides, and how a span rule's spans become one vote per word."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labels import match_label
from ..data.tags import OUTSIDE
from ..errors import InputError, nearest
from ..votes import ABSTAIN
from .batch import Batch

NO_ENTITY = -1  # the type of a span that votes O


class Rule(ABC):
    """A named source of votes. `label` is set where it only ever votes for one, and `task` where it suits only one."""

    name: str
    label: str | None = None
    task: str | None = None

    @abstractmethod
    def vote(self, batch: Batch, labels: Sequence[str]) -> np.ndarray:
        """Return for each row an index into `labels`, or -1."""

    @abstractmethod
    def tag(self, batch: Batch, types: Sequence[str]) -> np.ndarray:
        """Return for each word an index into the IOB2 tag set of `types`, or -1."""

    @abstractmethod
    def content(self) -> Any:
        """Return all that decides the votes, for the fingerprint."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, label={self.label!r})"


def label_index(label: str, labels: Sequence[str]) -> int:
    """Return a label's index. Letter case and spaces matter only where they tell two labels apart."""
    if (index := labels.index(label) if label in labels else match_label(label, labels)) is None:
        raise InputError(f"{label!r} is not one of the labels. {nearest(label, labels)}")
    return index


def type_index(label: str, types: Sequence[str]) -> int:
    """Return the index of an entity type, or `NO_ENTITY` for O."""
    return label_index(label, (OUTSIDE, *types)) - 1


def places_in(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return every position inside the spans, span after span."""
    sizes = end - start
    return np.repeat(end - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def paint(words: int, start: np.ndarray, end: np.ndarray, kind: np.ndarray | int) -> np.ndarray:
    """Return one rule's vote on each word. Of overlapping spans an entity beats O, then the longer, then the first."""
    kind = np.broadcast_to(kind, start.shape)
    tags = np.full(words, ABSTAIN, np.int16)
    outside, entity = (start < end) & (kind == NO_ENTITY), (start < end) & (kind != NO_ENTITY)
    tags[places_in(start[outside], end[outside])] = 0
    start, end, kind = start[entity], end[entity], kind[entity]

    # Most spans overlap nothing. Only the others are settled one at a time.
    order = np.argsort(start)
    apart = np.ones(len(order) + 1, bool)
    apart[1:-1] = np.maximum.accumulate(end[order])[:-1] <= start[order][1:]
    kept = np.empty(len(order), bool)
    kept[order] = apart[:-1] & apart[1:]
    rivals = np.flatnonzero(~kept)
    rivals = rivals[np.lexsort((start[rivals], start[rivals] - end[rivals]))]
    taken = bytearray(words if len(rivals) else 0)
    for span, first, last in zip(rivals.tolist(), start[rivals].tolist(), end[rivals].tolist(), strict=True):
        # Whatever is taken is at least as long as this span, so it cannot lie strictly inside.
        if not (taken[first] or taken[last - 1]):
            taken[first:last] = b"\1" * (last - first)
            kept[span] = True

    start, end, kind = start[kept], end[kept], kind[kept]
    tags[places_in(start, end)] = np.repeat(2 + 2 * kind, end - start)
    tags[start] = 1 + 2 * kind
    return tags
