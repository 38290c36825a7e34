"""CSV, TSV and Excel: grids of cells, whose header has to be found. Every cell stays text."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ..errors import InputError, nearest
from .files import MAX_LINE, read_bytes, read_lines, split_sheet, suffix_of
from .names import fold

HEAD = 200  # rows from which the layout is told
MAX_COLUMNS = 20_000
UNNAMED = "unnamed_"

Row = tuple[int, Sequence[str]]  # a line number and its cells


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter

    def rows(self, lines: Iterable[str], name: object = "") -> Iterator[Row]:
        """Yield the rows that are not blank."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,  # or else a stray quote would merge rows in silence
        )
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line}: a quoted cell does not end properly ({error}). "
                'Put the whole cell in quotes, and write each quote inside it as "".'
            ) from error


def _known(cells: Sequence[str], expected: frozenset[str]) -> int:
    return len({fold(cell) for cell in cells if len(cell) < 200} & expected)


def _header_index(head: Sequence[Row], expected: frozenset[str]) -> int:
    """Return which row is the header. Rows above it are titles and notes."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = Counter(filled).most_common(1)[0][0]
    known = [_known(cells, expected) for _, cells in head[:20]]
    if max(known) > 1:
        return known.index(max(known))
    # One known name may be a value in the data, such as the label "question", unless only titles precede it.
    full = next(index for index, count in enumerate(filled) if count * 2 > usual)
    return known.index(1) if 1 in known and (usual == 1 or known.index(1) <= full) else full


def _fit(lines: Sequence[str], dialect: Dialect, expected: frozenset[str]) -> tuple[int, bool, float, int]:
    """Score how well a dialect explains the first lines of a file. The first number counts known column names."""
    head: list[Row] = []
    with suppress(InputError):
        for row in islice(dialect.rows(lines), HEAD):
            head.append(row)
    if not head:
        return 0, False, 0.0, 0
    start = _header_index(head, expected)
    header = head[start][1]
    even = sum(len(cells) == len(header) for _, cells in head[start:]) / len(head[start:])
    return _known(header, expected), len(header) > 1 and (start == 0 or even > 0.8), even, len(header)


def sniff(lines: Sequence[str], suffix: str, expected: frozenset[str]) -> tuple[Dialect, int]:
    """Return the dialect that fits some lines best, and how many known column names its header has."""
    delimiters = ",;\t|" if suffix == ".csv" else "\t,;|"
    dialects = [Dialect(delimiter) for delimiter in delimiters]
    dialects += [Dialect("\t", quoted=False), Dialect(",", spaced=True), Dialect(";", spaced=True)]
    fits = {dialect: _fit(lines, dialect, expected) for dialect in dialects}
    best = max(fits, key=fits.__getitem__)
    with suppress(InputError):
        if best.delimiter != "\t" and (head := list(islice(replace(best, quoted=False).rows(lines), HEAD))):
            header = head[_header_index(head, expected)][1]
            best = replace(best, spaced=len(header) > 1 and header[1].startswith(" "))
    return best, max(fits.values())[0]


def _frames(rows: Iterator[Row], name: object, expected: frozenset[str], size: int) -> Iterator[pl.DataFrame]:
    head = list(islice(rows, HEAD))
    if not head:
        return
    start = _header_index(head, expected)
    line, header = head[start]
    columns = [cell.strip() or f"{UNNAMED}{index}" for index, cell in enumerate(header, 1)]
    width = len(columns)
    if width > MAX_COLUMNS:
        raise InputError(f"{name}, line {line}: {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{name}, line {line}: two columns are named {twice[0]!r}. Rename one.")

    def fit(line: int, cells: Sequence[str]) -> Sequence[str]:
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells, but the header ({', '.join(columns[:8])}) has {width}. "
                "Put quotes around a text that holds the separator, or name the extra column."
            )
        return [*cells[:width], *[""] * (width - len(cells))]

    # Files that were joined end to end repeat their header.
    body = (row for row in chain(head[start + 1 :], rows) if row[1] != header or width == 1)
    while batch := [cells if len(cells) == width else fit(line, cells) for line, cells in islice(body, size)]:
        frame = pl.DataFrame(batch, schema=dict.fromkeys(columns, pl.String), orient="row")
        yield frame.select(pl.when(pl.all() != "").then(pl.all()))


def read_delimited(path: Path, dialect: Dialect, expected: frozenset[str], size: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of a CSV or TSV file in batches."""
    if dialect.delimiter == "\t" and dialect.quoted:
        # Spreadsheets quote TSV cells and most programs do not. One quote that breaks the convention tells which.
        try:
            sum(1 for _ in dialect.rows(read_lines(path)))
        except InputError:
            dialect = replace(dialect, quoted=False)
    return _frames(dialect.rows(read_lines(path), path), path, expected, size)


def read_workbook(path: Path, expected: frozenset[str], size: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of the sheet that `book.xlsx#Sheet` names, or else of the one sheet that holds data."""
    import fastexcel

    file, wanted = split_sheet(path)
    sheets: dict[str, Sequence[Row]] = {}
    try:
        book = fastexcel.read_excel(read_bytes(file))
        if wanted and wanted not in book.sheet_names:
            raise InputError(f"{file}: no sheet is named {wanted!r}. {nearest(wanted, book.sheet_names)}")
        for name in [wanted] if wanted else book.sheet_names:
            grid = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().fill_null("")
            if rows := [row for row in enumerate(grid.iter_rows(), 1) if any(map(str.strip, row[1]))]:
                sheets[name] = rows
    except fastexcel.FastExcelError as error:
        raise InputError(f"{file}: not a readable {suffix_of(file)} workbook. Save it again, or as CSV.") from error
    known = {name: _known(rows[_header_index(rows[:HEAD], expected)][1], expected) for name, rows in sheets.items()}
    names = [name for name in sheets if known[name]] or list(sheets)
    if len(names) > 1:
        raise InputError(f"{file}: the sheets {', '.join(names)} all hold data. Name one, as in '{file}#{names[0]}'.")
    return _frames(iter(sheets[names[0]] if names else []), path, expected, size)
