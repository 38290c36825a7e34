"""Tagging: an instance is a word."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.schema import Schema
from ..data.tags import spans_to_tags, tags_to_spans
from ..votes import offsets_of
from .base import SILENCE_WEIGHT, LabelModel, Task
from .instances import Instances


class Tagging(Task):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        prefixed = schema.scheme == "iob2"
        self.metric = "entity_f1" if prefixed else "token_macro_f1"
        types = [label[2:] if prefixed and label != "O" else label for label in self.labels]
        self.types = tuple(dict.fromkeys(types))
        self.kinds = np.array([self.types.index(name) for name in types])
        self.inside = np.array([prefixed and label.startswith("I-") for label in self.labels])
        # The label that opens each type, and for each label the one that opens its type.
        self.opening = np.array([np.flatnonzero((self.kinds == k) & ~self.inside)[0] for k in range(len(self.types))])

    def posterior(self, logits: torch.Tensor, table: Instances) -> torch.Tensor:
        """Sum over the valid tag sequences only (forward-backward), for all rows at once."""
        emitted = logits.double().softmax(1).numpy() + 1e-12
        allowed = (~self.inside | (self.kinds[:, None] == self.kinds)).astype(float)  # (previous, next)
        starts, lengths = table.row_offsets[:-1], np.diff(table.row_offsets)
        forward, backward = emitted.copy(), np.ones_like(emitted)
        forward[starts[lengths > 0]] *= ~self.inside
        for step in range(1, lengths.max(initial=0)):
            ahead = starts[lengths > step] + step
            forward[ahead] *= _normalized(forward[ahead - 1] @ allowed)
            behind = (starts + lengths)[lengths > step] - 1 - step
            backward[behind] = _normalized((backward[behind + 1] * emitted[behind + 1]) @ allowed.T)
        return torch.from_numpy(_normalized(forward * backward)).float()

    def decode(self, logits: torch.Tensor, table: Instances) -> np.ndarray:
        """Take each word's best tag, and read a stray `I-` as `B-`, which is what the transformers pipeline does."""
        best = logits.argmax(1).numpy()
        kinds = self.kinds[best]
        return np.where(self.inside[best] & (kinds != _previous(kinds, table)), self.opening[kinds], best)

    def weak_targets(self, table: Instances, label_model: LabelModel) -> torch.Tensor:
        """Settle each word's type first and the boundary second, so that `B-X` and `I-X` do not cancel."""
        votes = table.votes
        kinds = label_model(replace(votes, labels=self.types, label=self.kinds[votes.label]))
        kinds[(votes.counts == 0) & ~kinds.any(1), 0] = SILENCE_WEIGHT
        if not self.inside.any():
            return torch.from_numpy(kinds).float()
        # A word goes on with its neighbour's entity unless more of that type's votes open one here. Rules that
        # missed the neighbour cannot know where the entity opens.
        balance = np.zeros_like(kinds)
        np.add.at(balance, (votes.instance, self.kinds[votes.label]), np.where(self.inside[votes.label], 1, -1))
        balance[np.roll(votes.counts == 0, 1)] = 0
        goes_on = (balance >= 0) & (_previous(kinds.argmax(1), table)[:, None] == np.arange(len(self.types)))
        goes_on[:, 0] = False
        return torch.from_numpy(kinds[:, self.kinds] * (goes_on[:, self.kinds] == self.inside)).float()

    def spans(self, labels: np.ndarray, table: Instances) -> list[list[tuple[int, int, str]]]:
        """Return each row's entities as (first word, end word, type)."""
        tags = [self.labels[label] for label in labels]
        return [tags_to_spans(tags[start:end]) for start, end in pairwise(table.row_offsets)]

    def score(self, predicted: np.ndarray, table: Instances) -> dict[str, float]:
        from .metrics import EntityScores

        def iob2(labels: np.ndarray) -> list[list[str]]:
            rows = zip(self.spans(labels, table), np.diff(table.row_offsets), strict=True)
            return [spans_to_tags(spans, length, "iob2") for spans, length in rows if length]

        words = self.class_scores(predicted, table)
        entities = EntityScores(keep_in_memory=True).compute(
            predictions=iob2(predicted), references=iob2(table.labels)
        )
        return {**entities, "token_accuracy": words["accuracy"], "token_macro_f1": words["macro_f1"]}

    def tallies(self, predicted: np.ndarray, table: Instances) -> np.ndarray:
        if self.metric != "entity_f1":
            return super().tallies(predicted, table)
        rows = zip(self.spans(predicted, table), self.spans(table.labels, table), strict=True)
        return np.array([[[2 * len({*ours} & {*gold}), len(ours) + len(gold)]] for ours, gold in rows], dtype=float)

    def answers(
        self, logits: torch.Tensor, table: Instances, dataset: Dataset, threshold: float = 0.0
    ) -> list[dict[str, Any]]:
        labels = self.decode(logits, table)
        confidence = logits.softmax(1).amax(1).numpy()
        rows = dataset.select_columns([c for c in ("tokens", "text", "word_offsets") if c in dataset.column_names])
        answers = []
        for row, spans, start in zip(rows.to_list(), self.spans(labels, table), table.row_offsets, strict=False):
            words = row["tokens"]
            if "word_offsets" not in row:  # a list of words reads as those words with spaces between them
                firsts = offsets_of([len(word) + 1 for word in words]).tolist()
                row |= {"text": " ".join(words), "word_offsets": [(a, b - 1) for a, b in pairwise(firsts)]}
            entities, tags = [], [self.labels[label] for label in labels[start : start + len(words)]]
            for first, end, label in spans:
                left, right = row["word_offsets"][first][0], row["word_offsets"][end - 1][1]
                score = float(confidence[start + first : start + end].mean())
                if score < threshold:
                    tags[first:end] = ["O"] * (end - first)
                    continue
                entities.append(
                    {"label": label, "text": row["text"][left:right], "start": left, "end": right, "score": score}
                )
            answers.append({"entities": entities, "words": words, "tags": tags})
        return answers

    def by_row(self, values: np.ndarray, table: Instances) -> np.ndarray:
        width = np.diff(table.row_offsets).max(initial=0)
        padded = np.full((len(table.rows), width, *values.shape[1:]), -100, values.dtype)
        padded[table.row, np.arange(len(table)) - table.row_offsets[table.row]] = values
        return padded


def _normalized(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(1, keepdims=True)


def _previous(kinds: np.ndarray, table: Instances) -> np.ndarray:
    """Return the kind of the word before each word, with "O" before a row's first."""
    return np.where(np.diff(table.row, prepend=-1) == 0, np.roll(kinds, 1), 0)
