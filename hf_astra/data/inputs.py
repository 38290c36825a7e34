"""The standard input columns, which the rules and the tasks read whatever the user's columns are called."""

from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, IterableDataset

from ..errors import InputError
from ..votes import offsets_of
from .arrow import column_types, is_list, to_table, with_columns
from .columns import TAGGING, Schema, Types, require, text_column
from .words import split_words

AnyDataset = TypeVar("AnyDataset", Dataset, IterableDataset)
WORDS, SPAN = pa.list_(pa.string()), pa.list_(pa.int64())


def input_columns(types: Types, schema: Schema, name: str) -> dict[str, str]:
    """Return, for each standard input column, the dataset's column that it comes from."""
    columns = schema.columns
    sources = {feature: require(types, feature, name, "feature_columns") for feature in columns.features}
    if text := text_column(types, schema, name):
        sources["tokens" if schema.task == TAGGING and is_list(types[text]) else "text"] = text
    if columns.text_pair:
        # Once written, the standard column stands: the one that it came from may have been `text` itself.
        done = "text_pair" in types and (columns.text_pair == "text" or columns.text_pair not in types)
        sources["text_pair"] = "text_pair" if done else require(types, columns.text_pair, name, "text_pair_column")
    if schema.relation:
        sources |= {span: require(types, span, name, "train_file") for span in ("span1", "span2")}
    return sources


def _cast(cells: pa.ChunkedArray, kind: pa.DataType, column: str, name: str) -> pa.ChunkedArray:
    try:
        return cells.cast(kind)
    except pa.ArrowException as error:
        raise InputError(
            f"{name}: the column {column!r} holds {cells.type}, not text. Check --text_column."
        ) from error


def as_text(cells: pa.ChunkedArray, column: str, name: str) -> pa.ChunkedArray:
    """Return a column of texts, numbers or word lists as text, with `""` where there is none."""
    if is_list(cells.type):
        return pc.binary_join(_as_words(cells, column, name), " ")
    cells = _cast(cells, pa.string(), column, name)
    return cells.fill_null("") if cells.null_count else cells


def _as_words(cells: pa.ChunkedArray, column: str, name: str) -> pa.ChunkedArray:
    cells = _cast(cells, WORDS, column, name)
    if pc.list_flatten(cells).null_count:
        row = next(row for row, words in enumerate(cells.to_pylist(), 1) if None in (words or ()))
        raise InputError(f"{name}, row {row}: a word in {column!r} is null. Was a word such as NA read as missing?")
    return cells.fill_null([]) if cells.null_count else cells


def _split(texts: list[str]) -> dict[str, pa.Array]:
    spans = [split_words(text) for text in texts]
    flat = np.array([span for row in spans for span in row], np.int64).reshape(-1)
    pairs = pa.ListArray.from_arrays(np.arange(0, len(flat) + 1, 2, dtype=np.int32), flat)
    words = [[text[start:end] for start, end in row] for text, row in zip(texts, spans, strict=True)]
    rows = offsets_of([len(row) for row in spans]).astype(np.int32)
    return {"tokens": pa.array(words, WORDS), "word_offsets": pa.ListArray.from_arrays(rows, pairs)}


def _as_span(cells: pa.ChunkedArray, texts: pa.ChunkedArray, column: str, name: str) -> pa.Array:
    given = pl.Series(cells)
    spans = given.str.extract_all(r"-?\d+") if given.dtype == pl.String else given  # "[3, 9]" in a CSV file
    if not (is_list(cells.type) or given.dtype == pl.String):
        raise InputError(f"{name}: the column {column!r} must hold [start, end] in characters, not {cells.type}.")
    spans = spans.cast(pl.List(pl.Int64), strict=False)
    start, end = (spans.list.get(index, null_on_oob=True) for index in (0, 1))
    lengths = pl.Series(pc.utf8_length(texts))
    good = ((spans.list.len() == 2) & (start >= 0) & (start <= end) & (end <= lengths)).fill_null(False)
    if not good.all():
        row = int((~good).arg_true()[0])
        raise InputError(
            f"{name}, row {row + 1}: {column} is {cells[row].as_py()}, but the text has {lengths[row]} characters. "
            "Give [start, end] within the text, end exclusive."
        )
    return spans.to_arrow().cast(SPAN)


def _standard(table: pa.Table, sources: dict[str, str], schema: Schema, name: str) -> dict[str, pa.ChunkedArray]:
    made = {}
    for target, source in sources.items():
        if target in ("text", "text_pair"):
            made[target] = as_text(table[source], source, name)
        elif target == "tokens":
            made[target] = _as_words(table[source], source, name)
        elif target in ("span1", "span2"):
            made[target] = _as_span(table[source], made["text"], source, name)
        else:
            made[target] = table[source]
    if schema.task == TAGGING and "text" in made:
        made |= _split(made["text"].to_pylist())
    return made


def _is_standard(dataset: Dataset, sources: dict[str, str], schema: Schema) -> bool:
    table = dataset.data.table
    if schema.task == TAGGING and "text" in sources:
        made = ("text", "tokens", "word_offsets")
        return all(column in table.column_names and not table[column].null_count for column in made)
    kinds = {"text": pa.string(), "text_pair": pa.string(), "tokens": WORDS}
    return not schema.relation and all(
        target == source
        and (target not in kinds or table[source].type == kinds[target] and not _has_nulls(table[source]))
        for target, source in sources.items()
    )


def _has_nulls(cells: pa.ChunkedArray) -> bool:
    return bool(cells.null_count or is_list(cells.type) and any(chunk.values.null_count for chunk in cells.chunks))


def standardize(dataset: AnyDataset, schema: Schema, name: str) -> AnyDataset:
    """Return the dataset with all its columns and the standard ones. It needs no labels, and may be repeated.

    Classification gets `text`, with `text_pair` or `span1` and `span2` where the task has them. Tagging gets `tokens`,
    and for raw text also `text` and `word_offsets`. A missing text becomes an empty one, so that no row is lost.
    `name` stands for the dataset in messages.
    """
    sources = input_columns(column_types(dataset), schema, name)
    if isinstance(dataset, IterableDataset):

        def add(table: pa.Table) -> pa.Table:
            kept = dict(zip(table.column_names, table.columns, strict=True))
            return pa.table(kept | _standard(table, sources, schema, name))

        return dataset.with_format("arrow").map(add, batched=True).with_format(None)
    if _is_standard(dataset, sources, schema):
        return dataset
    return with_columns(dataset, _standard(to_table(dataset, list(sources.values())), sources, schema, name))
