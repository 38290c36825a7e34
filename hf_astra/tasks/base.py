"""The seam between the two tasks: all that differs between rows and words."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.schema import Schema
from ..votes import Votes
from .instances import Instances

# Votes -> (instances, labels) probabilities, with a row of zeros where no rule voted.
LabelModel = Callable[[Votes], np.ndarray]
# Rules miss many entities and relations, so their silence is weaker evidence for none than a vote is for its label.
SILENCE_WEIGHT = 0.4


class Task(ABC):
    """Decodes and scores the student's outputs.

    Attributes:
        metric: The score that chooses between rounds.
        types: The classes, or "O" and the entity types.
        kinds: For each label, its index in `types`. `B-X` and `I-X` are one kind.
    """

    metric: str
    types: tuple[str, ...]
    kinds: np.ndarray

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.labels = schema.labels

    @abstractmethod
    def posterior(self, logits: torch.Tensor, table: Instances) -> torch.Tensor:
        """Return each instance's probabilities, given all of its row. They serve as soft labels."""

    @abstractmethod
    def decode(self, logits: torch.Tensor, table: Instances) -> np.ndarray:
        """Return one label for each instance."""

    @abstractmethod
    def weak_targets(self, table: Instances, label_model: LabelModel) -> torch.Tensor:
        """Return targets from the rules alone, (instances, labels). A row's sum is its weight in the loss."""

    @abstractmethod
    def score(self, predicted: np.ndarray, table: Instances) -> dict[str, float]:
        """Score decoded labels against the table's own."""

    @abstractmethod
    def answers(
        self, logits: torch.Tensor, table: Instances, dataset: Dataset, threshold: float = 0.0
    ) -> list[dict[str, Any]]:
        """Return what a user is told about each row of a standardized dataset, abstaining below a threshold."""

    @abstractmethod
    def by_row(self, values: np.ndarray, table: Instances) -> np.ndarray:
        """Lay values of instances out as `Trainer.predict` does: one entry a row, padded with -100."""

    def tallies(self, predicted: np.ndarray, table: Instances) -> np.ndarray:
        """Return (rows, groups, 2): twice the hits, and predicted plus true. Their ratio's mean is `metric`."""
        tallies = np.zeros((len(table.rows), len(self.labels), 2))
        np.add.at(tallies[..., 0], (table.row, table.labels), 2 * (predicted == table.labels))
        np.add.at(tallies[..., 1], (np.tile(table.row, 2), np.r_[table.labels, predicted]), 1)
        return tallies

    def class_scores(self, predicted: np.ndarray, table: Instances) -> dict[str, float]:
        from .metrics import ClassScores  # evaluate takes seconds to import, and predicting does not need it

        return ClassScores(keep_in_memory=True).compute(
            predictions=predicted.tolist(), references=table.labels.tolist(), names=self.labels
        )
