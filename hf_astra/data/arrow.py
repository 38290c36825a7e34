"""Datasets from Arrow tables and from files, and their rows back as tables, at a cost set by the rows asked for."""

import atexit
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetInfo, Features, IterableDataset, config

from ..errors import InputError
from ..votes import offsets_of
from .files import Paths, find_files, suffix_of
from .grids import UNNAMED
from .tables import PARQUET, concat_frames, parquet_batches, read_batches

IN_MEMORY = 2**26  # bytes up to which a file's rows stay in memory

AnyDataset: TypeAlias = Dataset | IterableDataset


def from_table(table: pa.Table, features: Mapping[str, object] | None = None) -> Dataset:
    """Wrap a table. `features` describes some or all of its columns."""
    known = {name: feature for name, feature in (features or {}).items() if name in table.column_names}
    info = DatasetInfo(features=Features({**Features.from_arrow_schema(table.schema), **known}))
    return Dataset(table, info=info, fingerprint=uuid.uuid4().hex)  # or else datasets would hash every cell


def to_table(dataset: Dataset, columns: Sequence[str] | None = None, rows: np.ndarray | None = None) -> pa.Table:
    """Return some columns and rows of a dataset, in its order after any `select` or `shuffle`."""
    table = dataset.data.table if columns is None else dataset.data.table.select(list(dict.fromkeys(columns)))
    if dataset._indices is not None:
        places = dataset._indices.column(0).to_numpy().astype(np.int64)
        rows = places if rows is None else places[rows]
    if rows is None or not len(rows):
        return table if rows is None else table.slice(0, 0)
    # Table.take would first copy all chunks into one, and so read a whole memory-mapped corpus.
    chunks = table.to_batches()
    starts, order = offsets_of([len(chunk) for chunk in chunks]), np.argsort(rows, kind="stable")
    picks = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    parts = [chunk.take(pick - start) for chunk, pick, start in zip(chunks, picks, starts, strict=False) if len(pick)]
    taken = pa.Table.from_batches(parts)
    return taken if (np.diff(rows) >= 0).all() else taken.take(np.argsort(order))


def to_list(dataset: Dataset, column: str) -> list[Any]:
    return to_table(dataset, [column])[0].to_pylist()


def take_rows(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Like `select`, but rows are copied unless they are many and on disk: datasets is slow to read a selection."""
    if len(rows) == len(dataset) and (rows == np.arange(len(rows))).all():
        return dataset
    if dataset.cache_files and dataset.data.table.get_total_buffer_size() * len(rows) > IN_MEMORY * len(dataset.data):
        return dataset.select(rows, keep_in_memory=True)
    return from_table(to_table(dataset, rows=rows), dataset.features)


def with_columns(dataset: Dataset, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> Dataset:
    """Return the dataset with these columns added or replaced."""
    if not columns:
        return dataset
    kept = [name for name in dataset.column_names if name not in columns]
    if dataset._indices is not None or not dataset.cache_files or not kept:
        old = dict(zip(kept, to_table(dataset, kept).columns, strict=True)) if kept else {}
        return from_table(pa.table({**old, **columns}), {name: dataset.features[name] for name in kept})
    dataset = dataset.select_columns(kept)
    for name, column in columns.items():
        dataset = dataset.add_column(name, column, new_fingerprint=uuid.uuid4().hex)
    return dataset


def column_types(dataset: AnyDataset) -> dict[str, pa.DataType]:
    """Return the Arrow type of each column. A stream that does not know its columns gives its first rows for that."""
    features = dataset.features or Dataset.from_list(list(dataset.take(100))).features
    return {field.name: field.type for field in features.arrow_schema}


def is_list(kind: pa.DataType) -> bool:
    """Return whether a type is any of Arrow's lists."""
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def list_lengths(cells: pa.ChunkedArray) -> np.ndarray:
    """Return the length of each list, 0 where there is none."""
    return pc.list_value_length(cells).fill_null(0).to_numpy().astype(np.int64)


def _narrow(kind: pa.DataType) -> pa.DataType:
    """Return the type that datasets would choose, so that rows from files and from Python can be joined."""
    if pa.types.is_large_list(kind):
        return pa.list_(_narrow(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _narrow(field.type)) for field in kind])
    return pa.string() if pa.types.is_large_string(kind) else kind


def from_frame(frame: pl.DataFrame) -> pa.Table:
    plain = frame.with_columns(pl.selectors.categorical().cast(pl.String))
    table = plain.to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.cast(pa.schema(_narrow(pa.struct(list(table.schema)))))


def _scratch() -> Path:
    # The cache of datasets is on a disk, which the temporary folder often is not.
    Path(config.HF_DATASETS_CACHE).mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="hf_astra-", dir=config.HF_DATASETS_CACHE)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _store(tables: Iterator[pa.Table]) -> Dataset:
    """Collect tables of one schema: in memory while they are small, and else in a memory-mapped file."""
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if sum(part.nbytes for part in held) > IN_MEMORY:
            path = str(_scratch() / "rows.arrow")
            with pa.ipc.new_stream(path, table.schema) as writer:
                for part in chain(held, tables):
                    writer.write_table(part)
            return Dataset.from_file(path)
    return from_table(pa.concat_tables(held))


def _aligned(frames: Iterable[pl.DataFrame], name: object) -> Iterator[pa.Table]:
    """Give all batches one schema. It is known only after the last, so those past `IN_MEMORY` wait on disk."""
    parts: list[pl.DataFrame | Path] = []
    blanks, used, size, folder = [], set(), 0.0, None
    for frame in frames:
        blanks.append(frame.clear())
        used |= {column.name for column in frame if column.null_count() < len(column)}
        size += frame.estimated_size()
        if size > IN_MEMORY:
            folder = folder or _scratch()
            frame.write_parquet(path := folder / str(len(parts)), compression="uncompressed", statistics=False)
        parts.append(path if size > IN_MEMORY else frame)
    blank = concat_frames(blanks, name)
    columns = [column for column in blank.columns if column in used or not column.startswith(UNNAMED)]
    for part in parts:
        frame = pl.read_parquet(part.read_bytes()) if isinstance(part, Path) else part
        yield from_frame(concat_frames([blank, frame], name)).select(columns)
        if isinstance(part, Path):
            part.unlink()


def read_dataset(paths: Paths, *, expect: Iterable[str | None] = ()) -> Dataset:
    """Return the rows of some files as a dataset, memory-mapped if it is large.

    It reads all that [`read_batches`] does, and a folder written by `Dataset.save_to_disk`. Such a folder and Parquet
    files keep their `ClassLabel` names.
    """
    files = find_files(paths)
    name = ", ".join(map(str, files))
    if len(files) == 1 and (files[0] / "state.json").is_file():
        return Dataset.load_from_disk(str(files[0]))
    if all(suffix_of(file) in PARQUET for file in files):
        firsts = [next(parquet_batches(file, 1), None) for file in files]
        if all(first is not None and b"huggingface" in (first.schema.metadata or {}) for first in firsts):
            features = [Features.from_arrow_schema(first.schema) for first in firsts if first is not None]
            if any(other != features[0] for other in features):
                raise InputError(f"{name}: the files differ in their columns or label names. Save them alike.")
            schema = features[0].arrow_schema
            batches = chain.from_iterable(map(parquet_batches, files))
            return _store(pa.table(batch).select(schema.names).cast(schema) for batch in batches)
    return _store(_aligned(read_batches(files, expect=expect), name))
