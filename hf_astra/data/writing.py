"""Write rows of any number to a file, which appears only once it is whole."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ..errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a file that cannot or may not be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(SUFFIXES)}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or set --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _inert(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay numbers."""
    return pl.when(cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).then("'" + cells).otherwise(cells)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Make a batch fit for CSV: lists and objects become JSON, and no cell or header is a formula."""
    nested = [
        pl.Series(
            c.name,
            [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in c.to_list()],
            pl.String,
        )
        for c in frame
        if c.dtype.is_nested()
    ]
    frame = frame.with_columns(*nested, pl.selectors.categorical().cast(pl.String))
    frame = frame.with_columns(_inert(pl.selectors.string().as_expr()).name.keep())
    names = pl.select(_inert(pl.lit(pl.Series(frame.columns)))).to_series()
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def write_batches(batches: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the batches in order, with the columns of them all, and return the number of rows."""
    suffix, rows = path.suffix.lower(), 0
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".hf-astra-") as scratch:
        parts: list[pl.LazyFrame] = []
        for frame in batches:
            (_flat(frame) if suffix in (".csv", ".tsv") else frame).write_ipc(part := Path(scratch, str(len(parts))))
            parts.append(pl.scan_ipc(part, glob=False))
            rows += len(frame)
        whole, written = pl.concat(parts or [pl.LazyFrame()], how="diagonal_relaxed"), Path(scratch, "whole")
        if suffix == ".parquet":
            whole.sink_parquet(written)
        elif suffix == ".jsonl":
            whole.sink_ndjson(written)
        else:
            whole.sink_csv(written, separator="," if suffix == ".csv" else "\t")
        written.replace(path)
    return rows
