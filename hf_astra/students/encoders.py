"""Turn standardized rows into the token inputs of a student."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from datasets import Dataset
from tokenizers.pre_tokenizers import ByteLevel

from ..data.arrow import to_list
from ..data.schema import Schema
from ..errors import InputError
from ..tasks import Example
from ..votes import offsets_of

SPAN_MARKERS = ("@", "#")  # in every vocabulary already, so no embedding has to be learned from a few rows


class Encoder(ABC):
    """Turns rows into examples."""

    tokenizer: Any = None
    pad_id = 0
    mask_id: int | None = None

    @abstractmethod
    def encode(self, dataset: Dataset) -> list[list[Example]]:
        """Return the examples of each row."""


class _TokenEncoder(Encoder):
    def __init__(self, tokenizer: Any, schema: Schema) -> None:
        self.tokenizer, self.schema = tokenizer, schema
        self.pad_id, self.mask_id = tokenizer.pad_token_id, tokenizer.mask_token_id
        self.max_length = tokenizer.model_max_length
        if self.max_length < tokenizer.num_special_tokens_to_add(pair=True) + 2:
            raise InputError(f"max_length {self.max_length} leaves no room for text. Raise it.")


class RowEncoder(_TokenEncoder):
    """One example a row: a text, a pair of texts, or a text with two marked spans."""

    def encode(self, dataset: Dataset) -> list[list[Example]]:
        if not len(dataset):
            return []
        texts, pairs = to_list(dataset, "text"), None
        if self.schema.relation:
            spans = zip(texts, to_list(dataset, "span1"), to_list(dataset, "span2"), strict=True)
            texts, pairs = map(list, zip(*(mark_spans(*row, self.max_length // 6) for row in spans), strict=True))
        elif self.schema.columns.text_pair:
            pairs = to_list(dataset, "text_pair")
        encoded = self.tokenizer(texts, pairs, truncation=True, return_attention_mask=False)
        blank = {"input_ids": [self.pad_id], "token_type_ids": [0]}  # a decoder gives an empty text no token at all
        return [
            [Example({key: np.array(values[i] or blank[key], np.int32) for key, values in encoded.items()})]
            for i in range(len(texts))
        ]


class WordEncoder(_TokenEncoder):
    """Overlapping windows over a row's words. Each word is read once, at its first piece, away from an edge."""

    def __init__(self, tokenizer: Any, schema: Schema) -> None:
        super().__init__(tokenizer, schema)
        splitter = tokenizer.backend_tokenizer.pre_tokenizer
        if isinstance(splitter, ByteLevel):  # without the space, every word would look like the tail of another
            splitter.add_prefix_space = tokenizer.add_prefix_space = tokenizer.init_kwargs["add_prefix_space"] = True
        probe = tokenizer(["a"], is_split_into_words=True)
        inner = [i for i, word in enumerate(probe.word_ids()) if word is not None]
        self.prefix, self.suffix = probe["input_ids"][: inner[0]], probe["input_ids"][inner[-1] + 1 :]
        self.room = self.max_length - len(self.prefix) - len(self.suffix)
        self.unknown = self.pad_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id

    def encode(self, dataset: Dataset) -> list[list[Example]]:
        rows = to_list(dataset, "tokens")
        words = list({word for row in rows for word in row})
        if not words:
            return [[] for _ in rows]
        # A word's pieces do not depend on its neighbours, so each distinct word is tokenised once. The cap on
        # pieces keeps one endless word from filling a window.
        encoded = self.tokenizer(
            [[word] for word in words],
            is_split_into_words=True,
            add_special_tokens=False,
            truncation=True,
            max_length=max(1, self.room // 2),
        )
        pieces = {word: ids or [self.unknown] for word, ids in zip(words, encoded["input_ids"], strict=True)}
        return [self._windows([pieces[word] for word in row]) for row in rows]

    def _windows(self, words: list[list[int]]) -> list[Example]:
        pieces = [piece for word in words for piece in word]
        firsts = offsets_of([len(word) for word in words])
        margin = self.room // 8
        windows, done = [], 0
        while done < len(words):
            start = np.searchsorted(firsts, firsts[done] - margin)
            end = np.searchsorted(firsts, firsts[start] + self.room, "right") - 1
            read = end if end == len(words) else max(done + 1, int(np.searchsorted(firsts, firsts[end] - margin)))
            ids = np.array(self.prefix + pieces[firsts[start] : firsts[end]] + self.suffix, np.int32)
            windows.append(Example({"input_ids": ids}, firsts[done:read] - firsts[start] + len(self.prefix)))
            done = int(read)
        return windows


def token_encoder(tokenizer: Any, schema: Schema) -> Encoder:
    return (WordEncoder if schema.task == "tagging" else RowEncoder)(tokenizer, schema)


def mark_spans(text: str, first: list[int], second: list[int], context: int) -> tuple[str, str]:
    """Return a relation's two segments: both spans' texts, and the text from `context` words before them, marked."""
    cuts = [(at, marker) for span, marker in zip((first, second), SPAN_MARKERS, strict=True) for at in span]
    marked = text
    for at, marker in sorted(cuts, reverse=True):
        marked = f"{marked[:at]} {marker} {marked[at:]}"
    before = len(re.findall(r"\S+", text[: min(first[0], second[0])]))
    names = [f"{m} {text[span[0] : span[1]]} {m}" for span, m in zip((first, second), SPAN_MARKERS, strict=True)]
    return " ".join(names), " ".join(marked.split()[max(0, before - context) :])
