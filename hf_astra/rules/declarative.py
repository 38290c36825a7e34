"""Keyword and regex rules: the kinds that a file can hold."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..votes import ABSTAIN, offsets_of
from .base import Rule, label_index, paint, places_in, type_index
from .batch import Batch
from .lexicon import Lexicon
from .patterns import Pattern, SlowPattern

MAX_PHRASE = 1000  # characters


def _phrases(given: str | Iterable[str], rule: str) -> list[str]:
    phrases = [given] if isinstance(given, str) else list(given)
    if not set(map(type, phrases)) <= {str, np.str_}:
        wrong = next(phrase for phrase in phrases if type(phrase) not in (str, np.str_))
        raise InputError(f"Rule {rule!r}: a keyword must be a string, not {wrong!r}.")
    phrases = [words for phrase in phrases if (words := " ".join(phrase.split()))]
    if max(map(len, phrases), default=0) > MAX_PHRASE:
        raise InputError(f"Rule {rule!r}: a keyword has over {MAX_PHRASE:,} characters. List the keywords one by one.")
    return sorted(phrases) if isinstance(given, set | frozenset) else phrases


class DeclarativeRule(Rule):
    """Votes for its label on what it finds, except where one of the `unless` keywords is found too."""

    label: str

    def __init__(self, name: str, label: str, unless: Iterable[str], column: str | None, ignore_case: bool) -> None:
        self.name, self.label, self.column, self.ignore_case = name, str(label), column, ignore_case
        self.unless = _phrases(unless, name)
        self.task = "classification" if column not in (None, "text") else None

    @abstractmethod
    def _rows(self, batch: Batch) -> np.ndarray:
        """Return which rows match, as a mask or as row numbers."""

    @abstractmethod
    def _spans(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the first word and the end of each match."""

    @cached_property
    def _unless(self) -> Lexicon:
        return Lexicon(self.unless, self.ignore_case)

    def _rows_with(self, lexicon: Lexicon, batch: Batch) -> np.ndarray:
        words = batch.words(self.column, self.ignore_case)
        return words.row[lexicon.find(words)[0]]

    def _spans_of(self, lexicon: Lexicon, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        words = batch.words(None, self.ignore_case)
        return words.whole_chunks(*lexicon.find(words))

    def vote(self, batch: Batch, labels: Sequence[str]) -> np.ndarray:
        votes = np.full(len(batch), ABSTAIN, np.int16)
        votes[self._rows(batch)] = label_index(self.label, labels)
        if self.unless:
            votes[self._rows_with(self._unless, batch)] = ABSTAIN
        return votes

    def tag(self, batch: Batch, types: Sequence[str]) -> np.ndarray:
        start, end = self._spans(batch)
        if self.unless:
            barred = np.zeros(batch.offsets[-1], bool)
            barred[places_in(*self._spans_of(self._unless, batch))] = True
            before = offsets_of(barred)
            free = before[start] == before[end]
            start, end = start[free], end[free]
        return paint(batch.offsets[-1], start, end, type_index(self.label, types))

    def content(self) -> dict[str, Any]:
        """Return the rule as its entry in a rules file."""
        entry: dict[str, Any] = {"name": self.name, "label": self.label}
        entry |= {key: value for key, value in [("unless", self.unless), ("column", self.column)] if value}
        return entry if self.ignore_case else entry | {"ignore_case": False}


class KeywordRule(DeclarativeRule):
    """Votes where any of some words or phrases occurs as whole words. For tagging it marks the longest ones.

    Args:
        name (`str`):
            The name under which the votes are stored.
        label (`str`):
            The class or entity type to vote for, or `"O"` for "not an entity".
        keywords (`Iterable[str]`):
            Words and phrases, up to millions.
        unless (`Iterable[str]`, *optional*):
            Keywords that silence the rule on their row; for tagging, on the spans that they overlap.
        column (`str`, *optional*):
            The column to read in place of the text.
        ignore_case (`bool`, *optional*, defaults to `True`):
            Whether to match in any letter case.
    """

    def __init__(
        self,
        name: str,
        label: str,
        keywords: Iterable[str],
        *,
        unless: Iterable[str] = (),
        column: str | None = None,
        ignore_case: bool = True,
    ) -> None:
        super().__init__(name, label, unless, column, ignore_case)
        self.keywords = _phrases(keywords, name)
        if not self.keywords:
            raise InputError(f"Rule {name!r}: it has no keywords. Add some, or remove the rule.")

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.keywords, self.ignore_case)

    def _rows(self, batch: Batch) -> np.ndarray:
        return self._rows_with(self._lexicon, batch)

    def _spans(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return self._spans_of(self._lexicon, batch)

    def content(self) -> dict[str, Any]:
        return super().content() | {"keywords": self.keywords}


class RegexRule(DeclarativeRule):
    """Votes where `re.search` would find `regex`. The other arguments are those of [`KeywordRule`].

    For tagging it marks the words that each match touches, or only those in the group `(?P<span>...)` if it has one.
    """

    def __init__(
        self,
        name: str,
        label: str,
        regex: str,
        *,
        unless: Iterable[str] = (),
        column: str | None = None,
        ignore_case: bool = True,
    ) -> None:
        super().__init__(name, label, unless, column, ignore_case)
        try:
            if not isinstance(regex, str) or not regex:
                raise InputError(f"its regex must be a string that is not empty, not {regex!r}.")
            if "\b" in regex:
                raise InputError(
                    "its regex holds a backspace where \\b was meant. Use '...' in YAML, r'...' in Python."
                )
            self.pattern = Pattern(regex, re.IGNORECASE if ignore_case else 0)
        except InputError as error:
            raise InputError(f"Rule {name!r}: {error}") from None

    def _run(self, method: Any, batch: Batch) -> Any:
        try:
            return method(batch.texts(self.column))
        except SlowPattern as error:
            raise InputError(
                f"its regex ran out of time on row {batch.first_row + error.args[0]}. Rewrite nested repeats such as "
                "(a+)+, and put ^ before a leading look-ahead such as (?=.*word)."
            ) from None

    def _rows(self, batch: Batch) -> np.ndarray:
        return self._run(self.pattern.search, batch)

    def _spans(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return batch.words_touched(*np.array(self._run(self.pattern.spans, batch), np.int64).reshape(-1, 3).T)

    def content(self) -> dict[str, Any]:
        return super().content() | {"regex": self.pattern.source}
