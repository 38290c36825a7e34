"""Classification: an instance is a row."""

import re
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.schema import Schema
from .base import SILENCE_WEIGHT, LabelModel, Task
from .instances import Instances

_NO_RELATION = re.compile(r"(?i)(no|not|non)([-_ ].*)?|none|neg(ative)?|other|unrelated|false|n/?a|o|0")


class Classification(Task):
    metric = "macro_f1"

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.types, self.kinds = self.labels, np.arange(len(self.labels))
        named = [i for i, label in enumerate(self.labels) if schema.relation and _NO_RELATION.fullmatch(label)]
        self.background = named[0] if len(named) == 1 else None

    def posterior(self, logits: torch.Tensor, table: Instances) -> torch.Tensor:
        return logits.softmax(1)

    def decode(self, logits: torch.Tensor, table: Instances) -> np.ndarray:
        return logits.argmax(1).numpy()

    def weak_targets(self, table: Instances, label_model: LabelModel) -> torch.Tensor:
        targets = torch.from_numpy(label_model(table.votes)).float()
        if self.background is not None:  # most pairs of spans are unrelated, as most words are no entity
            targets[table.votes.counts == 0, self.background] = SILENCE_WEIGHT
        return targets

    def score(self, predicted: np.ndarray, table: Instances) -> dict[str, float]:
        return self.class_scores(predicted, table)

    def answers(
        self, logits: torch.Tensor, table: Instances, dataset: Dataset, threshold: float = 0.0
    ) -> list[dict[str, Any]]:
        return [
            {
                "label": self.labels[best] if row[best] >= threshold else None,
                "score": row[best],
                "probabilities": dict(zip(self.labels, row, strict=True)),
            }
            for best, row in zip(self.decode(logits, table), logits.softmax(1).tolist(), strict=True)
        ]

    def by_row(self, values: np.ndarray, table: Instances) -> np.ndarray:
        return values
