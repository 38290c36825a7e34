"""Regexes that mean what they mean to `re.search`, run in linear time wherever that is possible.

Engines disagree on what a letter, a space or "the same in any case" is. So a pattern is parsed by Python and written
out again with every class spelt in full: for each one, `re` itself says which of the characters in the texts at hand
belong. polars' linear-time engine runs the result. What it cannot do (look-around, back-references, match offsets)
goes to a backtracking engine with a time limit, and only on the rows that a looser linear pattern lets through.
"""

import re
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Literal

import numpy as np
import polars as pl
import regex

from ..errors import InputError

MAX_SIZE = 200_000  # characters in a pattern, and parts once its counted repeats are written out
MAX_DEPTH = 100
# Backtracking may use SECONDS_PER_CHARACTER on average, and SPARE_SECONDS more on any stretch of rows.
SPARE_SECONDS, SECONDS_PER_CHARACTER = 2.0, 5e-5

Dialect = Literal["linear", "loose", "backtracking"]
_CATEGORIES = {
    "DIGIT": r"\d",
    "SPACE": r"\s",
    "WORD": r"\w",
    "NOT_DIGIT": r"\D",
    "NOT_SPACE": r"\S",
    "NOT_WORD": r"\W",
}
_CLASS_FLAGS = int(re.IGNORECASE | re.DOTALL | re.ASCII)
_NOTHING, _ANYTHING = r"[^\x00-\U0010ffff]", r"(?s:.*)"


class Texts:
    """Some texts, with what patterns need to know about the characters in them."""

    def __init__(self, series: pl.Series) -> None:
        self.series = series
        self.screened: dict[Pattern, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def alphabet(self) -> str:
        """ASCII and every other character that occurs, in order."""
        seen = np.zeros(0x110000, bool)
        seen[:128] = True
        others = self.series.filter(self.series.str.len_bytes() != self.series.str.len_chars())
        for start in range(0, len(others), 1000):
            seen[np.frombuffer("".join(others[start : start + 1000].to_list()).encode("utf-32-le"), "<u4")] = True
        return "".join(map(chr, np.flatnonzero(seen)))

    @cached_property
    def odd_boundaries(self) -> np.ndarray:
        """The rows where the linear engine's `\\b` is not Python's, such as those with combining marks."""
        theirs = pl.Series(list(self.alphabet)).str.contains(r"\w")
        odd = [c for c, word in zip(self.alphabet, theirs, strict=True) if word != bool(re.match(r"\w", c))]
        return self.contains("|".join([r"\A\z", *map(_escape, map(ord, odd))]))

    @cached_property
    def odd_ends(self) -> np.ndarray:
        """The rows that end in a newline, before which Python's `$` matches too."""
        return self.series.str.ends_with("\n").fill_null(False).to_numpy()

    def contains(self, linear_pattern: str) -> np.ndarray:
        return self.series.str.contains(linear_pattern).fill_null(False).to_numpy(writable=True)

    def spell(self, source: str, flags: int) -> str:
        """Return, as explicit ranges, the characters of the alphabet that a one-character Python pattern matches."""
        return _spell(self.alphabet, source, flags & _CLASS_FLAGS)


@lru_cache(maxsize=4096)
def _spell(alphabet: str, source: str, flags: int) -> str:
    runs = [run[0] for run in re.finditer(f"(?:{source})+", alphabet, flags)]
    ranges = "".join(_escape(ord(run[0])) + f"-{_escape(ord(run[-1]))}" * (len(run) > 1) for run in runs)
    return f"[{ranges}]" if ranges else _NOTHING


def _escape(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\U{code:08x}"


def _one_character(op: str, value: Any) -> str:
    """Return the Python source of a parsed node that matches one character."""
    match op:
        case "LITERAL":
            return _escape(value)
        case "NOT_LITERAL":
            return f"[^{_escape(value)}]"
        case "RANGE":
            return "-".join(map(_escape, value))
        case "CATEGORY":
            return _CATEGORIES[value.name.removeprefix("CATEGORY_")]
        case "IN":
            return "[" + "".join(_one_character(part.name, item) for part, item in value) + "]"
    return {"ANY": ".", "NEGATE": "^"}[op]


class _Writer:
    """Writes a parsed pattern for one engine. `unsure` collects the rows on which the linear one may be wrong."""

    def __init__(self, texts: Texts, dialect: Dialect) -> None:
        self.texts, self.dialect = texts, dialect
        self.unsure = np.zeros(len(texts.series), bool)

    def write(self, nodes: Any, flags: int) -> str:
        return "".join([self.node(op.name, value, flags) for op, value in nodes])

    def node(self, op: str, value: Any, flags: int) -> str:
        backtracking = self.dialect == "backtracking"
        match op:
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                return self.texts.spell(_one_character(op, value), flags)
            case "FAILURE":
                return _NOTHING
            case "AT":
                return self.position(value.name, flags)
            case "BRANCH":
                return "(?:" + "|".join([self.write(branch, flags) for branch in value[1]]) + ")"
            case "SUBPATTERN":
                group, on, off, body = value
                flags = (flags & ~re.ASCII if on & re.UNICODE else flags) & ~off | on
                return f"({'' if group and backtracking else '?:'}{self.write(body, flags)})"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                kind = {"MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}.get(op, "")
                if kind == "+" and not backtracking:
                    self.unsure[:], kind = True, ""
                return f"(?:{self.write(body, flags)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}{kind}"
        # The rest needs backtracking. The linear engine gets something that matches wherever it might.
        self.unsure[:] = True
        match op:
            case "ATOMIC_GROUP":
                return f"(?{'>' if backtracking else ':'}{self.write(value, flags)})"
            case "ASSERT" | "ASSERT_NOT":
                opening = "(?" + "<" * (value[0] < 0) + ("=" if op == "ASSERT" else "!")
                return f"{opening}{self.write(value[1], flags)})" if backtracking else ""
            case "GROUPREF":
                scope = "i" * bool(flags & re.IGNORECASE) + "a" * bool(flags & re.ASCII)
                return rf"(?{scope}:\g<{value}>)" if backtracking else _ANYTHING
            case "GROUPREF_EXISTS":
                branches = f"{self.write(value[1], flags)}|{self.write(value[2] or [], flags)}"
                return f"(?({value[0]}){branches})" if backtracking else f"(?:{branches})"
        raise InputError(f"its regex uses {op}, which is not supported.")

    def position(self, at: str, flags: int) -> str:
        backtracking, lines = self.dialect == "backtracking", flags & re.MULTILINE
        if at.startswith("AT_BEGINNING"):
            return "(?m:^)" if lines and at == "AT_BEGINNING" else r"\A"
        if at == "AT_END_STRING":
            return r"\Z" if backtracking else r"\z"
        if at == "AT_END" and (lines or backtracking):
            return "(?m:$)" if lines else "$"
        if backtracking:
            word = self.texts.spell(r"\w", flags & re.ASCII)
            boundary = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
            # Whether `\B` matches in the empty text depends on Python's version.
            empty = "" if re.search(r"\B", "") else r"|\A\Z"
            return f"(?:{boundary})" if at == "AT_BOUNDARY" else f"(?!{boundary}{empty})"
        if self.dialect == "loose":
            return ""
        self.unsure |= self.texts.odd_ends if at == "AT_END" else bool(flags & re.ASCII) or self.texts.odd_boundaries
        return {"AT_END": r"\z", "AT_BOUNDARY": r"\b", "AT_NON_BOUNDARY": r"\B"}[at]


def _size(item: Any, depth: int = 0) -> int:
    """Count the parts of a parsed pattern as an engine would lay them out."""
    if not isinstance(item, _parser.SubPattern):
        return sum(_size(part, depth) for part in item) if isinstance(item, tuple | list) else 0
    if depth > MAX_DEPTH:
        raise RecursionError
    return sum(1 + _size(value, depth + 1) * (max(1, value[0]) if "REPEAT" in op.name else 1) for op, value in item)


class SlowPattern(Exception):
    """A regex ran out of time on the row that is the argument."""


class Pattern:
    """A Python regex, checked once and then run on many texts at a time."""

    def __init__(self, source: str, flags: int) -> None:
        self.source = source
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                if len(source) > MAX_SIZE or _size(tree := _parser.parse(source, flags)) > MAX_SIZE:
                    raise InputError(f"its regex has more than {MAX_SIZE:,} parts. Use keywords for a long list.")
                self.groups = re.compile(source, flags).groupindex
        except InputError:
            raise
        except RecursionError:
            raise InputError(f"its regex is nested more than {MAX_DEPTH} deep. Simplify it.") from None
        except (re.error, OverflowError, ValueError) as error:
            raise InputError(f"its regex {source[:200]!r} is not valid: {error}.") from None
        self._tree, self._flags = tree, int(tree.state.flags)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.source, self._flags)  # a parsed pattern cannot be pickled

    def search(self, texts: Texts) -> np.ndarray:
        """Return for each text whether the pattern matches somewhere in it."""
        found, open_rows = texts.screened.pop(self) if self in texts.screened else self._screen(texts)
        for row, _ in self._backtrack(texts, open_rows, every=False):
            found[row] = True
        return found

    def spans(self, texts: Texts) -> list[tuple[int, ...]]:
        """Return the row, start and end of each match that is not empty, or of its group named `span` if any."""
        found, open_rows = texts.screened.pop(self) if self in texts.screened else self._screen(texts)
        group = self.groups.get("span", 0)
        spans = ((row, *match.span(group)) for row, match in self._backtrack(texts, found | open_rows, every=True))
        return [span for span in spans if span[1] < span[2]]

    def _screen(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that surely match, and those that the linear engine leaves open."""
        writer = _Writer(texts, "linear")
        linear = writer.write(self._tree, self._flags)
        found, unsure = np.zeros_like(writer.unsure), writer.unsure
        try:
            if not unsure.all():
                found = texts.contains(linear) & ~unsure
            if unsure.any():
                loose = _Writer(texts, "loose").write(self._tree, self._flags)
                unsure[unsure.copy()] = Texts(texts.series.filter(unsure)).contains(loose)
        except pl.exceptions.ComputeError:  # too large for the linear engine
            unsure = texts.series.is_not_null().to_numpy() & ~found
        return found, unsure

    def _backtrack(self, texts: Texts, chosen: np.ndarray, every: bool) -> Iterator[tuple[int, Any]]:
        if not len(rows := np.flatnonzero(chosen)):
            return
        compiled = regex.compile(_Writer(texts, "backtracking").write(self._tree, self._flags), regex.V0)
        allowed, clock = SPARE_SECONDS, time.process_time()
        for row, text in zip(rows.tolist(), texts.series.gather(rows).to_list(), strict=True):
            clock, earlier = time.process_time(), clock
            allowed = min(max(allowed - (clock - earlier), 0), SPARE_SECONDS) + SECONDS_PER_CHARACTER * (
                len(text) + 20
            )
            try:
                if every:
                    yield from [(row, match) for match in compiled.finditer(text, timeout=allowed)]
                elif match := compiled.search(text, timeout=allowed):
                    yield row, match
            except (TimeoutError, MemoryError):
                raise SlowPattern(row) from None


def screen_together(patterns: Sequence[Pattern], texts: Texts) -> None:
    """Do the linear part of many searches on all cores. Backtracking waits its turn, as its clock is the process's."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        texts.screened.update(zip(patterns, pool.map(lambda pattern: pattern._screen(texts), patterns), strict=True))
