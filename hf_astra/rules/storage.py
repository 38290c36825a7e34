"""How votes lie in a dataset: the stored format, and reading it back in bounded memory.

Votes are one column named `votes_v1["billing", "bug"]`: the format's version, then the label names as JSON. The names
are part of the column's name because that alone survives every file format and library, and because joining datasets
whose labels differ then gives two columns instead of mixed-up numbers. A cell is a struct with one small integer per
rule name (-1 for abstain). For tagging it is a list of such structs, one per word; the name then lists the entity
types, and the integers index their IOB2 tag set.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset

from ..data.arrow import list_lengths
from ..data.tags import tag_set
from ..errors import InputError
from ..votes import offsets_of

VERSION = 1
BATCH_CELLS = 2**23  # instances x rules held densely at one time
_NAME = re.compile(r"votes_v(\d+)(\[.*)", re.DOTALL)


@dataclass(frozen=True)
class VoteColumn:
    """What a column's name and type say about the votes in it."""

    rules: tuple[str, ...]
    labels: tuple[str, ...]  # class names, or entity types
    tagging: bool

    @property
    def name(self) -> str:
        return f"votes_v{VERSION}{json.dumps(self.labels, ensure_ascii=False)}"

    @property
    def values(self) -> tuple[str, ...]:
        """What the stored integers index."""
        return tuple(tag_set(self.labels, "iob2")) if self.tagging else self.labels

    @property
    def dtype(self) -> type[np.signedinteger]:
        if len(self.values) > 2**15:
            raise InputError(f"Votes can be stored for at most {2**15:,} labels or tags, not {len(self.values):,}.")
        return np.int8 if len(self.values) <= 2**7 else np.int16

    def encode(self, by_rule: np.ndarray, offsets: np.ndarray | None = None) -> pa.Array:
        """Return the cells for a (rules, instances) matrix. For tagging, `offsets` gives each row's first word."""
        cells = pa.StructArray.from_arrays(list(np.ascontiguousarray(by_rule, self.dtype)), names=list(self.rules))
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), cells) if self.tagging else cells


def is_vote_column(name: str) -> bool:
    """Return whether a column of this name holds votes."""
    return _NAME.match(name) is not None


def vote_columns(dataset: Dataset | IterableDataset) -> dict[str, VoteColumn]:
    """Describe the dataset's vote columns by name, without reading a row."""
    found = {}
    for name, feature in (dataset.features or {}).items():
        if not (match := _NAME.match(name)):
            continue
        if int(match[1]) > VERSION:
            raise InputError(f"The column {name} was written by a later release of hf_astra. Upgrade it.")
        fields = getattr(feature, "feature", feature)
        try:
            labels = json.loads(match[2])
        except ValueError:
            labels = None
        if labels is None or not isinstance(fields, dict):
            raise InputError(
                f"The column {name} no longer holds votes by rule, as happens in CSV files and after flatten(). "
                "Remove it and apply the rules again; save votes as Parquet or JSON Lines, or with save_to_disk."
            )
        found[name] = VoteColumn(tuple(fields), tuple(labels), tagging=fields is not feature)
    if len({column.tagging for column in found.values()}) > 1:
        raise InputError("The dataset holds votes on rows and votes on words. Apply the rules again.")
    return found


def row_batches(dataset: Dataset, columns: Sequence[str], size: int) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Yield row numbers and those rows' cells, at most about `size` at a time, in the order in which they are stored.

    After `select` or `shuffle`, datasets fetches rows one by one, at a cost of one slice per row and rule. Reading
    stretches of the table and picking the rows from each is hundreds of times faster.
    """
    table = dataset.data.table.select(list(columns))
    if dataset._indices is None:
        for start in range(0, len(dataset), size):
            yield np.arange(start, min(start + size, len(dataset))), table.slice(start, size)
        return
    places = dataset._indices.column(0).to_numpy().astype(np.int64)
    order = np.argsort(places, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(places[order] // size)) + 1):
        if len(rows):
            first, last = places[rows[[0, -1]]]
            yield rows, table.slice(first, last - first + 1).take(places[rows] - first)


def word_offsets(dataset: Dataset) -> np.ndarray:
    """Return where each row's words start among all the words of the dataset, and where the last row ends."""
    counts = np.zeros(len(dataset), np.int64)
    for rows, table in row_batches(dataset, ["tokens"], 10_000):
        counts[rows] = list_lengths(table["tokens"])
    return offsets_of(counts)


def attach(dataset: Dataset, name: str, cells: pa.Array | pa.ChunkedArray) -> Dataset:
    """Return the dataset with this column. Its fingerprint follows the cells, so no cached `map` of it goes stale."""
    dataset = dataset.remove_columns(name) if name in dataset.column_names else dataset
    hasher = hashlib.sha1(f"{dataset._fingerprint} {name} {cells.type}".encode(), usedforsecurity=False)
    for chunk in getattr(cells, "chunks", [cells]):  # datasets' own hashing would pickle a copy of them
        for buffer in chunk.buffers():
            hasher.update(buffer or b"")
    return dataset.add_column(name, cells, new_fingerprint=hasher.hexdigest()[:16])
