"""The instance table: a dataset as the teacher, the losses and the methods see it.

An instance is a row for classification and a word for tagging. An example is one input of the student: a row, or one
window of a long row. Each instance is read from exactly one example.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ..votes import Votes, expand, offsets_of

Batch = dict[str, torch.Tensor]


class Example(NamedTuple):
    """One input of the student. Token inputs have the shape (length,); features (width,) or (words, width)."""

    inputs: dict[str, np.ndarray]
    positions: np.ndarray | None = None  # where the example's words are read; None where it is one instance

    @property
    def size(self) -> int:
        """The number of instances."""
        return 1 if self.positions is None else len(self.positions)


@dataclass(frozen=True)
class Instances:
    """Encoded rows, with the votes and the label of each instance."""

    rows: list[list[Example]]
    votes: Votes
    labels: np.ndarray  # (instances,) -1 where there is no label
    pad_id: int = 0

    @classmethod
    def of(
        cls, rows: list[list[Example]], labels: tuple[str, ...], pad_id: int = 0, rules: tuple[str, ...] = ()
    ) -> "Instances":
        """Return a table with no votes and no labels."""
        size, none = sum(example.size for row in rows for example in row), np.zeros(0, np.int32)
        return cls(rows, Votes(rules, labels, np.zeros(size + 1, np.int64), none, none), np.full(size, -1), pad_id)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def examples(self) -> list[Example]:
        return [example for row in self.rows for example in row]

    @cached_property
    def example_offsets(self) -> np.ndarray:
        """The first instance of each example."""
        return offsets_of([example.size for example in self.examples])

    @cached_property
    def row_offsets(self) -> np.ndarray:
        """The first instance of each row."""
        return self.example_offsets[offsets_of([len(row) for row in self.rows])]

    @cached_property
    def row(self) -> np.ndarray:
        """The row of each instance."""
        return np.repeat(np.arange(len(self.rows)), np.diff(self.row_offsets))

    @cached_property
    def lengths(self) -> np.ndarray:
        """The cost of each example, in tokens."""
        return np.array([len(e.inputs["input_ids"]) if "input_ids" in e.inputs else e.size for e in self.examples])

    def one_hot(self) -> torch.Tensor:
        """Return the labels as targets, (instances, classes). An instance with no label has a row of zeros."""
        return torch.from_numpy(self.labels[:, None] == np.arange(len(self.votes.labels))).float()

    def take(self, rows: np.ndarray) -> "Instances":
        """Return the table of the given rows."""
        kept = expand(self.row_offsets, rows)
        return replace(self, rows=[self.rows[i] for i in rows], votes=self.votes.take(kept), labels=self.labels[kept])

    @classmethod
    def concat(cls, parts: Sequence["Instances"]) -> "Instances":
        return replace(
            parts[0],
            rows=[row for part in parts for row in part.rows],
            votes=Votes.concat([part.votes for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
        )

    def batch(self, indices: np.ndarray) -> Batch:
        """Pad the given examples on the right.

        Besides the student's inputs, the batch holds `instances` (their indices in this table) and, for tagging,
        `positions` (where each is found once the batch and length axes are flattened).
        """
        examples = [self.examples[i] for i in indices]
        width = max(len(next(iter(example.inputs.values()))) for example in examples)
        arrays = {}
        for key, first in examples[0].inputs.items():
            dtype = np.float32 if key == "features" else np.int64
            arrays[key] = np.full((len(examples), width, *first.shape[1:]), self.pad_id * (key == "input_ids"), dtype)
            for padded, example in zip(arrays[key], examples, strict=True):
                padded[: len(example.inputs[key])] = example.inputs[key]
        if "input_ids" in arrays:
            arrays["attention_mask"] = (np.arange(width) < self.lengths[indices, None]).astype(np.int64)
        positions = [i * width + e.positions for i, e in enumerate(examples) if e.positions is not None]
        if positions:
            arrays["positions"] = np.concatenate(positions)
        arrays["instances"] = expand(self.example_offsets, indices)
        return {key: torch.from_numpy(array) for key, array in arrays.items()}
