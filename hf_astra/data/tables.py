"""Any table-like file as a data frame, whole or in batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa

from ..errors import InputError
from . import conll, grids, records
from .files import Paths, find_files, open_bytes, read_lines, read_text, suffix_of
from .names import USUAL, find_column, fold

__all__ = ["concat_frames", "read_batches", "read_table", "read_text"]

BATCH = 50_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".tab", ".psv")
CONLL = (".conll", ".bio", ".iob", ".iob2", ".bioes", ".ner")
UNSUPPORTED = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".pdf", ".doc", ".docx", ".pkl", ".arrow", ".xml")


def parquet_batches(path: Path, size: int = BATCH) -> Iterator[pa.RecordBatch]:
    """Yield a Parquet file's batches with their metadata, in which `datasets` keeps label names."""
    import pyarrow.parquet as pq

    with open_bytes(path) as stream:
        try:
            yield from pq.ParquetFile(stream).iter_batches(size)
        except pa.ArrowException as error:
            raise InputError(f"{path}: not a readable Parquet file: {error}") from error


def _read_plain(path: Path, size: int) -> Iterator[pl.DataFrame]:
    lines = (line.rstrip("\n") for line in read_lines(path) if line.strip())
    while batch := list(islice(lines, size)):
        yield pl.DataFrame({"text": batch})


def _read_file(path: Path, expected: frozenset[str], size: int) -> Iterator[pl.DataFrame]:
    suffix = suffix_of(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name its files, as in '{path / '*.csv'}'.")
    if suffix in UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files are not read. Use CSV, TSV, Excel, JSON, Parquet, CoNLL or text.")
    if suffix in WORKBOOKS:
        return grids.read_workbook(path, expected, size)
    if suffix in PARQUET:
        return (pl.DataFrame(batch) for batch in parquet_batches(path, size))
    if suffix == ".json" and not _has_short_lines(path):
        return records.read_json(path, False, size)
    head = list(islice(read_lines(path), 2000))
    if not any(map(str.strip, head)):
        return iter(())
    if suffix in JSON or head[0].startswith('{"'):
        return records.read_json(path, records.is_json_lines(head, suffix), size)
    dialect, known = grids.sniff(head, suffix, expected)
    layout = None if suffix == ".csv" else conll.sniff(head)
    if suffix in CONLL and layout is None:
        raise InputError(f"{path}: no column holds tags such as O or B-PER. Give each line one word and its tag.")
    if layout and (suffix in CONLL or layout.tag is not None and not _starts_with_header(head, dialect, expected)):
        return conll.read_conll(path, layout, size)
    if suffix in DELIMITED or known > 1 or _starts_with_header(head, dialect, expected):
        return grids.read_delimited(path, dialect, expected, size)
    return _read_plain(path, size)


def _has_short_lines(path: Path) -> bool:
    """A JSON document may be one line, longer than any line that is read alone."""
    with open_bytes(path) as stream:
        return b"\n" in stream.read(2**24).strip()


def _starts_with_header(head: Sequence[str], dialect: grids.Dialect, expected: frozenset[str]) -> bool:
    cells = [fold(cell) for cell in head[0].split(dialect.delimiter)]
    return dialect.delimiter == "\t" and len(cells) > 1 and "o" not in cells and not expected.isdisjoint(cells)


def read_batches(
    paths: Paths, *, batch_size: int = BATCH, expect: Iterable[str | None] = ()
) -> Iterator[pl.DataFrame]:
    """Yield the rows of one or more files in order, with all their columns, in memory that does not grow with them.

    Args:
        paths (`str`, `Path` or a list of them):
            Files or glob patterns: CSV, TSV, Excel, JSON, JSON Lines, Parquet, CoNLL or lines of text, gzipped or not.
            Cells of CSV, TSV and Excel files are text, and null where empty. A workbook or a JSON document is held
            whole.
        batch_size (`int`, *optional*, defaults to 50,000):
            The most rows in a batch.
        expect (`Iterable[str]`, *optional*):
            Names of columns beyond the usual ones, which help to find a header below a title.

    Columns are spelt as in the first file that has them. Batches differ in their columns only where the files do, or
    where the objects of a JSON file do.
    """
    expected = frozenset(fold(name) for name in (*USUAL, *expect) if name)
    seen: dict[str, None] = {}
    for path in find_files(paths):
        empty = True
        for frame in _read_file(path, expected, batch_size):
            spelling = {name: find_column(seen, name) or name for name in frame.columns if name not in seen}
            frame = frame.rename({old: new for old, new in spelling.items() if new not in frame.columns})
            seen |= dict.fromkeys(frame.columns)
            empty = empty and frame.is_empty()
            yield frame
        if empty:
            raise InputError(f"{path}: the file has no rows.")


def concat_frames(frames: Iterable[pl.DataFrame], name: object) -> pl.DataFrame:
    """Join batches. A column that some lack is null there, and a mix of numbers and text becomes text."""
    try:
        return pl.concat(frames, how="diagonal_relaxed", rechunk=False)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: a column holds lists or objects in some rows only ({cause}).") from error


def read_table(paths: Paths, *, expect: Iterable[str | None] = ()) -> pl.DataFrame:
    """Return all rows of one or more files. See [`read_batches`] for the arguments."""
    frame = concat_frames(list(read_batches(paths, expect=expect)), paths)
    return frame.drop(c.name for c in frame if c.name.startswith(grids.UNNAMED) and c.null_count() == len(c))
