"""Rules written as Python functions."""

import inspect
import operator
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, overload

import numpy as np

from ..errors import InputError
from ..votes import ABSTAIN
from .base import Rule, label_index, paint, type_index
from .batch import Batch, Row

UNITS = ("words", "characters")


class _WatchedRow(Row):
    """A row that notes whether `tokens` or `text` was read, which tells the unit of the spans that come back."""

    __slots__ = ("_units",)
    _units: set[str]

    def __init__(self, row: Row, units: set[str]) -> None:
        super().__init__(row)
        object.__setattr__(self, "_units", units)

    def __getitem__(self, column: str) -> Any:
        if column in ("tokens", "text"):
            self._units.add("words" if column == "tokens" else "characters")
        return super().__getitem__(column)

    def get(self, column: str, default: Any = None) -> Any:
        return self[column] if column in self else default  # noqa: SIM401 (this is `get`)

    tokens = property(lambda self: self["tokens"])
    text = property(lambda self: self["text"])


class FunctionRule(Rule):
    """A rule made by [`rule`]. Calling it calls the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        label: str | None = None,
        batched: bool = False,
        unit: str | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(
                f"A rule is a function, not {reprlib.repr(function)}. Write @rule(label=...) for a label."
            )
        self.function, self.batched, self.unit = function, batched, unit
        self.name = name or str(getattr(function, "name", getattr(function, "__name__", type(function).__name__)))
        self.label = None if label is None else str(label)
        if unit not in (None, *UNITS):
            raise InputError(f"Rule {self.name!r}: unit must be 'words' or 'characters', not {unit!r}.")
        self.task = "tagging" if unit or inspect.isgeneratorfunction(function) and not batched else None
        self.__doc__ = function.__doc__

    def __call__(self, row: Mapping[str, Any]) -> Any:
        return self.function(Row(row) if isinstance(row, dict) else row)

    def content(self) -> Any:
        return self.name, self.label, self.batched, self.unit, self.function

    def _answers(self, batch: Batch, function: Callable[[Row], Any]) -> list[Any]:
        """Return what the function says of each row."""
        answers: list[Any] = []
        inputs = [batch.columns] if self.batched else batch.rows
        try:
            for row in inputs:
                answers.append(function(row))
            if self.batched and isinstance(found := answers[0], Iterable) and not isinstance(found, str | Mapping):
                answers = found.tolist() if hasattr(found, "tolist") else list(found)
            elif self.batched:
                answers = []
        except Exception as error:
            row_number = batch.first_row + len(answers)
            where = f"the batch from row {batch.first_row}" if self.batched else f"row {row_number}"
            missing = isinstance(error, KeyError) or isinstance(getattr(error, "obj", None), Row)
            hint = f" A rule is given a row, with the columns {', '.join(batch.columns)}." if missing else ""
            raise InputError(f"it raised {type(error).__name__} on {where}: {error}.{hint}") from error
        if len(answers) != len(batch):
            raise InputError(f"it gave {len(answers)} answers for {len(batch)} rows. Return a list with one per row.")
        return answers

    def vote(self, batch: Batch, labels: Sequence[str]) -> np.ndarray:
        answers = self._answers(batch, self.function)
        kinds = set(map(type, answers)) - {type(None)}
        with suppress(InputError):
            # Judge each distinct answer once, unless types mix: True == 1.
            if kinds in ({str}, {int}, {bool}, set()):
                codes = {answer: self._code(answer, labels) for answer in set(answers)}
                return np.fromiter(map(codes.__getitem__, answers), np.int16, len(answers))
        votes: list[int] = []
        try:
            for answer in answers:
                votes.append(self._code(answer, labels))
        except InputError as error:
            raise InputError(f"on row {batch.first_row + len(votes)}, {error}") from None
        return np.array(votes, np.int16)

    def _code(self, answer: Any, labels: Sequence[str]) -> int:
        if answer is None or isinstance(answer, float) and answer != answer:  # NaN is pandas' None
            return ABSTAIN
        if isinstance(answer, bool | np.bool_ | re.Match):
            if self.label is None:
                raise InputError(f"it returned {answer!r}, which names no label. Say which with @rule(label=...).")
            return label_index(self.label, labels) if answer else ABSTAIN
        if isinstance(answer, str):
            return label_index(answer, labels)
        if self.label is None and isinstance(answer, int | np.integer):
            if all(label.isdecimal() for label in labels) and answer != ABSTAIN:
                return label_index(str(answer), labels)
            if str(answer) in labels and labels.index(str(answer)) != answer:
                raise InputError(f"it returned {answer}, which is both a label and an index. Return a name or None.")
            if ABSTAIN <= answer < len(labels):
                return int(answer)
        wanted = "True or False" if self.label else f"a label's name, its index up to {len(labels) - 1}, or None"
        raise InputError(f"it returned {reprlib.repr(answer)}. Return {wanted}.")

    def tag(self, batch: Batch, types: Sequence[str]) -> np.ndarray:
        units = {self.unit} if self.unit else set()

        def run(row: Row) -> Any:
            found = self.function(row if self.unit else _WatchedRow(row, units))
            if self.batched and isinstance(found, Iterable):
                return list(map(_drained, found))
            return _drained(found)

        answers = self._answers(batch, run)
        if any(answers) and len(units) != 1:
            raise InputError(
                "it is unclear whether its spans count words or characters, as it reads both `tokens` and `text`, or "
                "neither. Say @rule(unit='words') or @rule(unit='characters')."
            )
        unit = next(iter(units), "words")
        sizes = (np.diff(batch.offsets) if unit == "words" else batch.text_lengths).tolist()
        spans = []
        for row, found in enumerate(answers):
            try:
                for span in found if isinstance(found, list) else [] if found is None else [found]:
                    spans.append((row, *self._span(span, sizes[row], unit, types)))
            except InputError as error:
                raise InputError(f"on row {batch.first_row + row}, {error}") from None
        rows, start, end, kind = np.array(spans, np.int64).reshape(-1, 4).T
        if unit == "words":
            return paint(batch.offsets[-1], batch.offsets[rows] + start, batch.offsets[rows] + end, kind)
        return paint(batch.offsets[-1], *batch.words_touched(rows, start, end), kind)

    def _span(self, span: Any, size: int, unit: str, types: Sequence[str]) -> tuple[int, int, int]:
        try:
            start, end, *rest = span.span() if isinstance(span, re.Match) else span
            start, end, (label,) = operator.index(start), operator.index(end), rest or [self.label]
        except (TypeError, ValueError):
            label = None
        if not isinstance(label, str):
            raise InputError(
                f"it gave {reprlib.repr(span)}. A span is (start, end, type), or (start, end) with @rule(label=...)."
            )
        if not 0 <= start < end <= size:
            raise InputError(f"its span ({start}, {end}) is empty or lies outside the row's {size} {unit}.")
        return start, end, type_index(label, types)


def _drained(spans: Any) -> Any:
    return list(spans) if isinstance(spans, Iterable) and not isinstance(spans, str) else spans


@overload
def rule(function: Callable[..., Any], /, **options: Any) -> FunctionRule: ...
@overload
def rule(**options: Any) -> Callable[[Callable[..., Any]], FunctionRule]: ...
def rule(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    label: str | None = None,
    batched: bool = False,
    unit: str | None = None,
    **unknown: Any,
) -> Any:
    """Make a function a rule. Works with or without parentheses.

    The function gets a row (`row["text"]` or `row.text`, and every other column). It returns a label's name or index,
    or `None` to abstain. For tagging it yields `(start, end, type)` spans, end exclusive; the type may be `"O"`.

    Args:
        name (`str`, *optional*):
            Defaults to the function's name.
        label (`str`, *optional*):
            The one label to vote for. The function then returns true or false, or yields `(start, end)`.
        batched (`bool`, *optional*, defaults to `False`):
            Whether the function gets a dict of lists, and returns a list with an answer for each row.
        unit (`str`, *optional*):
            What spans count: `"words"` or `"characters"`. Needed only if the function reads both `tokens` and `text`.

    Example:

    ```python
    >>> @rule(label="spam")
    ... def shouts(row):
    ...     return row["text"].isupper()
    >>> shouts({"text": "WIN NOW"})
    True

    ```
    """
    if unknown:
        raise InputError(f"@rule has no option {next(iter(unknown))!r}. It takes name, label, batched and unit.")
    if function is None:
        return lambda function: FunctionRule(function, name, label, batched, unit)
    return FunctionRule(function, name, label, batched, unit)
