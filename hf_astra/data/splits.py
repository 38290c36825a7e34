"""Stratified draws of clean rows, and folds for cross-validation."""

import numpy as np
import polars as pl
from datasets import Dataset

from ..errors import InputError
from .arrow import column_types, take_rows, to_table
from .checks import row_keys
from .columns import TAGGING, Schema, require
from .inputs import standardize
from .labels import NO_LABEL, Gold, gold_labels, word_counts
from .tags import types_of


def part_by_label(dataset: Dataset, schema: Schema, name: str) -> tuple[Dataset, Dataset]:
    """Return the labeled rows and the others. Labels are checked first, while row numbers are still the file's."""
    labeled = Gold(dataset, schema, name).labeled()
    clean = take_rows(dataset, np.flatnonzero(labeled))
    try:
        gold_labels(standardize(clean, schema, name), schema, name)
    except InputError:
        gold_labels(standardize(dataset, schema, name), schema, name)
        raise
    return clean, take_rows(dataset, np.flatnonzero(~labeled))


def _strata(dataset: Dataset, schema: Schema) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's stratum (its class, or its set of entity types), and the rows of each class or type."""
    if schema.task != TAGGING:
        gold = gold_labels(dataset, schema, "train")
        return gold, [np.flatnonzero(gold == label) for label in np.unique(gold) if label != NO_LABEL]
    dataset = standardize(dataset, schema, "train")
    gold, types = gold_labels(dataset, schema, "train"), types_of(schema.labels, schema.scheme)
    type_of = np.array([-1] + [types.index(types_of([tag], schema.scheme)[0]) for tag in schema.labels[1:]])
    rows = np.repeat(np.arange(len(dataset)), word_counts(dataset))
    has = np.zeros((len(dataset), len(types)), bool)
    has[rows[gold > 0], type_of[gold[gold > 0]]] = True
    return np.unique(has, axis=0, return_inverse=True)[1].reshape(-1), [np.flatnonzero(c) for c in has.T if c.any()]


def draw_clean(dataset: Dataset, schema: Schema, n: int, seed: int) -> tuple[Dataset, Dataset]:
    """Draw `n` labeled rows, and return them and the rest, both with their labels and in the dataset's order.

    Classes keep their shares, and each gets a row if `n` allows. For tagging, the same goes for the sets of entity
    types that rows have, and for each type. With one seed, a smaller draw is part of every larger one.
    """
    labeled = np.flatnonzero(Gold(dataset, schema, "train").labeled())
    if not 0 <= n <= len(labeled):
        raise InputError(f"--num_clean is {n}, but the train data have {len(labeled)} labeled rows.")
    rng = np.random.default_rng(seed)
    strata, members = _strata(take_rows(dataset, labeled), schema)
    luck = rng.random(len(strata))
    first = np.zeros(len(strata), bool)
    for rows in sorted(members, key=len):
        if not first[rows].any():
            first[rows[np.argmin(luck[rows])]] = True
    # A stratum's rows are spread evenly over 0..1, so those below any cut are a proportional sample.
    order = np.lexsort((luck, ~first, strata))
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    place = (np.arange(len(order)) - np.repeat(starts - rng.random(len(sizes)), sizes)) / np.repeat(sizes, sizes)
    clean = np.sort(labeled[order[np.argsort(place - first[order], kind="stable")[:n]]])
    return take_rows(dataset, clean), take_rows(dataset, np.setdiff1d(np.arange(len(dataset)), clean))


def _groups(dataset: Dataset, schema: Schema) -> list[np.ndarray]:
    """Return the rows of each group, in order of first appearance. A row with no group is one by itself."""
    if schema.columns.group:
        column = require(column_types(dataset), schema.columns.group, "train", "group_column")
        keys = pl.Series(to_table(dataset, [column])[0])
    else:
        keys = pl.Series(row_keys(dataset, schema, "train", spans=False))
    frame = pl.DataFrame({"key": keys}).with_row_index("row")
    alone = pl.when(pl.col("key").is_null()).then("row").alias("alone")
    return [np.array(rows) for rows in frame.group_by("key", alone, maintain_order=True).agg("row")["row"].to_list()]


def folds(dataset: Dataset, schema: Schema, k: int, seed: int) -> list[np.ndarray]:
    """Return the held-out rows of each of `k` stratified folds, or of fewer where there are fewer groups.

    Rows of one `schema.columns.group` stay together. Without that column, rows with the same text do.
    """
    if k < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {k}.")
    strata = np.unique(_strata(dataset, schema)[0], return_inverse=True)[1]
    sizes, groups = np.bincount(strata), _groups(dataset, schema)
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    held = np.zeros((k, len(sizes)), np.int64)  # rows by fold and stratum
    fold_of = np.zeros(len(dataset), np.int64)
    for rows in sorted(groups, key=lambda rows: -len(rows)):
        counts = np.bincount(strata[rows], minlength=len(sizes))
        fold_of[rows] = fold = np.lexsort((held.sum(1), held @ (counts / sizes)))[0]
        held[fold] += counts
    return [np.flatnonzero(fold_of == fold) for fold in range(k) if held[fold].any()]
