"""Some rows, in the forms that rules read. Each form is made once, however many rules read it."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ..data.arrow import list_lengths
from ..data.names import find_column
from ..errors import InputError, nearest
from ..votes import offsets_of
from .lexicon import Words
from .patterns import Texts


class Row(dict[str, Any]):
    """What a Python rule sees: columns as `row["text"]` or, as in Snorkel, `row.text`. Rules share it."""

    def __init__(self, cells: Any) -> None:
        dict.__init__(self, cells)
        object.__setattr__(self, "__dict__", self)

    def __setitem__(self, *_: Any) -> NoReturn:
        raise TypeError("a rule may not change the row that it is given")

    __setattr__ = __setitem__


class Batch:
    """Some rows of a dataset. `first_row` counts from 1, as messages do. For tagging, the table has `tokens`."""

    def __init__(self, table: pa.Table, first_row: int, tagging: bool) -> None:
        self.table, self.first_row, self.tagging = table, first_row, tagging
        self._texts: dict[str, Texts] = {}
        self._words: dict[tuple[str, bool], Words] = {}

    def __len__(self) -> int:
        return self.table.num_rows

    def part(self, start: int, size: int) -> "Batch":
        # A copy, since a slice would drag the whole table along to a worker process.
        rows = np.arange(min(size, len(self) - start))
        return Batch(self.table.slice(start, size).take(rows), self.first_row + start, self.tagging)

    def texts(self, column: str | None = None) -> Texts:
        """Return a column, by default the text, as strings."""
        name = column or "text"
        if name not in self._texts:
            self._texts[name] = Texts(self._strings(name))
        return self._texts[name]

    def _strings(self, name: str) -> pl.Series:
        if self.tagging and "word_offsets" not in self.table.column_names:
            return pl.Series(self.tokens).list.eval(pl.element().fill_null("")).list.join(" ")
        if (found := find_column(self.table.column_names, name)) is None:
            fix = "Name the text column with text_column. " if name == "text" else ""
            raise InputError(f"the data has no column {name!r}. {fix}{nearest(name, self.table.column_names)}")
        series = pl.Series(self.table[found])
        try:
            if isinstance(series.dtype, pl.List):
                return series.cast(pl.List(pl.String)).list.join(" ")
            return series.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise InputError(f"the column {found!r} holds {series.dtype}, not text. Use a Python rule.") from None

    def words(self, column: str | None, ignore_case: bool) -> Words:
        """Return a column's words, as keywords are matched against them."""
        key = column or "text", ignore_case
        if key not in self._words:
            self._words[key] = (
                Words(self.tokens, ignore_case)
                if self.tagging
                else Words.from_texts(self.texts(column).series.to_arrow(), ignore_case)
            )
        return self._words[key]

    @cached_property
    def columns(self) -> Row:
        """Every column as a list, for Python rules."""
        columns = self.table.to_pydict()
        return Row(columns | {"text": self.texts().series.to_list()} if self.tagging else columns)

    @cached_property
    def rows(self) -> list[Row]:
        """Every row, for Python rules."""
        names = list(self.columns)
        return [Row(zip(names, cells, strict=True)) for cells in zip(*dict.values(self.columns), strict=True)]

    @cached_property
    def tokens(self) -> pa.Array:
        return self.table["tokens"].combine_chunks()

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each row's first instance, and the end of the last row."""
        return offsets_of(list_lengths(self.table["tokens"])) if self.tagging else np.arange(len(self) + 1)

    @cached_property
    def text_lengths(self) -> np.ndarray:
        return self.texts().series.str.len_chars().fill_null(0).to_numpy().astype(np.int64)

    @cached_property
    def _characters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each row starts, and each word starts and ends, if all the texts were laid end to end."""
        counts, row_starts = np.diff(self.offsets), offsets_of(self.text_lengths + 1)[:-1]
        if "word_offsets" in self.table.column_names:
            pairs = pc.list_flatten(pc.list_flatten(self.table["word_offsets"])).to_numpy()
            starts, ends = pairs[0::2], pairs[1::2]
        else:
            sizes = pc.utf8_length(self.tokens.flatten().fill_null("")).to_numpy()
            starts = offsets_of(sizes + 1)
            starts = starts[:-1] - np.repeat(starts[self.offsets[:-1]], counts)
            ends = starts + sizes
        shift = np.repeat(row_starts, counts)
        return row_starts, starts + shift, ends + shift

    def words_touched(self, row: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn spans of characters within rows into spans of the batch's words. A word touched is taken whole."""
        row_starts, starts, ends = self._characters
        return np.searchsorted(ends, row_starts[row] + start, "right"), np.searchsorted(starts, row_starts[row] + end)
