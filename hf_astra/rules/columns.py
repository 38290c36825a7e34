"""Votes into and out of a dataset: Snorkel's matrix for users, the sparse table for training."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset

from ..data.arrow import list_lengths
from ..data.inputs import AnyDataset
from ..data.names import fold
from ..data.tags import OUTSIDE, scheme_of, split_tag, tag_set, types_of
from ..errors import InputError, nearest
from ..votes import ABSTAIN, Votes, expand, offsets_of
from .storage import (
    BATCH_CELLS,
    VoteColumn,
    attach,
    is_vote_column,
    row_batches,
    vote_columns,
    word_offsets,
)

if TYPE_CHECKING:
    from .ruleset import RuleSet

_MISSING, _UNKNOWN = -2, -3  # no vote is stored for this rule; the vote is for a label that the reader lacks


def stored_votes(dataset: Dataset | IterableDataset) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return the rule names and the labels (classes or entity types) of the dataset's votes, if it has any."""
    columns = vote_columns(dataset).values()
    if not columns:
        return None
    rules = dict.fromkeys(rule for column in columns for rule in column.rules)
    return tuple(rules), tuple(dict.fromkeys(label for column in columns for label in column.labels))


def drop_votes(dataset: AnyDataset) -> AnyDataset:
    """Return the dataset without its votes."""
    names = [name for name in dataset.column_names or () if is_vote_column(name)]
    return dataset.remove_columns(names) if names else dataset


def require_unique(names: Sequence[str], what: str) -> None:
    """Refuse a list in which a name occurs twice."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two {what} are named {repeated[0]!r}. Give each its own name.")


def add_votes(
    dataset: Dataset, matrix: Any, rules: "RuleSet | Sequence[str]", labels: Sequence[str] | None = None
) -> Dataset:
    """Store Snorkel's label matrix as the dataset's votes, in place of any that it had.

    Args:
        dataset (`Dataset`):
            The rows that were voted on. For tagging it needs `tokens`.
        matrix (`np.ndarray`):
            Rows x rules (for tagging, all the words x rules): indices into `labels`, and -1 for abstain.
        rules (`RuleSet` or `list[str]`):
            The rules, or their names, in the order of the matrix's columns.
        labels (`list[str]`, *optional*):
            The class names; for tagging the tag set, `O` included. Entity types alone stand for their IOB2 tag set.
            Defaults to the labels of the `RuleSet`.

    Example:

    ```python
    >>> from datasets import Dataset
    >>> rows = Dataset.from_dict({"text": ["free cash", "see you"]})
    >>> vote_matrix(add_votes(rows, [[1, -1], [-1, 0]], ["cash", "greeting"], ["ham", "spam"])).tolist()
    [[1, -1], [-1, 0]]

    ```
    """
    names = tuple(map(str, getattr(rules, "names", rules)))
    labels = getattr(rules, "labels", None) if labels is None else labels
    if labels is None:
        raise InputError("add_votes needs `labels`: the names that the numbers in the matrix stand for.")
    labels = tuple(map(str, labels))
    require_unique(names, "rules")
    require_unique(labels, "labels")
    if not names:
        return drop_votes(dataset)
    matrix = np.asarray(matrix) if len(matrix) else np.zeros((0, len(names)), np.int8)
    offsets = word_offsets(dataset) if "tokens" in dataset.column_names else None
    if offsets is not None and (len(matrix) != offsets[-1] or len(matrix) == len(dataset) and OUTSIDE not in labels):
        words, offsets = f" (or one per word, {offsets[-1]})", None
    else:
        words = ""
    if matrix.shape != (len(dataset) if offsets is None else offsets[-1], len(names)):
        raise InputError(
            f"The vote matrix has the shape {matrix.shape}. It needs a row for each of the dataset's "
            f"{len(dataset)} rows{words} and a column for each of the {len(names)} rules."
        )
    if offsets is not None and OUTSIDE not in labels:
        labels = tuple(tag_set(labels, "iob2"))
    _check_range(matrix, names, labels)
    if offsets is None:
        column = VoteColumn(names, labels, tagging=False)
    else:
        column, matrix = _as_iob2(matrix.astype(np.int16), offsets, names, labels)
    return attach(drop_votes(dataset), column.name, column.encode(matrix.T, offsets))


def _check_range(matrix: np.ndarray, rules: Sequence[str], labels: Sequence[str]) -> None:
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"The vote matrix holds {matrix.dtype} values. It needs label indices, and -1 for abstain.")
    wrong = (matrix < ABSTAIN) | (matrix >= len(labels))
    if matrix.dtype.kind == "f":
        wrong |= matrix != np.floor(matrix)
    if wrong.any():
        row, rule = np.argwhere(wrong)[0]
        raise InputError(
            f"Row {row + 1} of the vote matrix holds {matrix[row, rule]} for the rule {rules[rule]!r}. "
            f"A vote is -1 for abstain, or a label's index from 0 to {len(labels) - 1}."
        )


def _as_iob2(
    matrix: np.ndarray, offsets: np.ndarray, rules: tuple[str, ...], tags: Sequence[str]
) -> tuple[VoteColumn, np.ndarray]:
    scheme = scheme_of(tags)
    column = VoteColumn(rules, types_of(tags, scheme), tagging=True)
    readings = []  # of each tag: where it starts a run of itself, and inside one
    for tag in tags:
        prefix, kind = ("", tag) if scheme == "plain" else split_tag(tag)
        begin = 0 if tag == OUTSIDE else column.values.index(f"B-{kind}")
        begins = tag == OUTSIDE or prefix in ("B", "S", "U")
        readings.append([begin, begin] if begins else [begin + bool(prefix), begin + 1])
    codes = np.array([*readings, [ABSTAIN, ABSTAIN]], column.dtype)
    inside = np.zeros(matrix.shape, bool)
    inside[1:] = matrix[1:] == matrix[:-1]
    inside[offsets[:-1][np.diff(offsets) > 0]] = False
    return column, np.where(inside, codes[:, 1][matrix], codes[:, 0][matrix])


def vote_matrix(dataset: Dataset) -> np.ndarray:
    """Return the dataset's votes as Snorkel's matrix: rows x rules, indices into the rules' labels, -1 for abstain.

    For tagging there is one row per word, and the indices are into `O, B-X, I-X, B-Y, ...`.
    """
    if (stored := stored_votes(dataset)) is None:
        raise InputError("The dataset holds no votes. Add them with RuleSet.apply or add_votes.")
    tagging = any(column.tagging for column in vote_columns(dataset).values())
    return read_votes(dataset, tag_set(stored[1], "iob2") if tagging else stored[1]).to_matrix()


def read_votes(dataset: Dataset, labels: Sequence[str], rules: Sequence[str] | None = None) -> Votes:
    """Return the dataset's votes as a sparse table with one instance per row, or per word for tagging.

    Args:
        dataset (`Dataset`):
            Rows with stored votes, after any `select` or `shuffle`.
        labels (`list[str]`):
            The classes, or the IOB2 or plain tag set, that the table's labels index. Votes are matched by name.
        rules (`list[str]`, *optional*):
            The rules to read, in this order. Defaults to all, in their stored order.
    """
    if not isinstance(dataset, Dataset):
        raise InputError(f"Votes are read from a Dataset, not from a {type(dataset).__name__}. Pick a split or rows.")
    columns, labels = vote_columns(dataset), tuple(labels)
    known = dict.fromkeys(rule for column in columns.values() for rule in column.rules)
    rules = tuple(known if rules is None else rules)
    if absent := [rule for rule in rules if rule not in known]:
        raise InputError(
            f"The dataset holds no votes of the rule {absent[0]!r}: its votes were made by other rules. "
            f"{nearest(absent[0], known)} Apply the same rules to every split."
        )
    has_words = "tokens" in dataset.column_names
    tagging = any(column.tagging for column in columns.values()) if columns else has_words and labels[:1] == (OUTSIDE,)
    if tagging and not has_words:
        raise InputError("The dataset holds votes on words, but no `tokens` column. Apply the rules again.")
    offsets = word_offsets(dataset) if tagging else np.arange(len(dataset) + 1)
    if not rules or not len(dataset):
        return Votes.from_matrix(np.zeros((offsets[-1], 0), np.int8), rules, labels)

    size = max(1, BATCH_CELLS * len(dataset) // (len(known) * max(len(dataset), offsets[-1])))
    order, parts = [], []
    for rows, table in row_batches(dataset, list(columns), size):
        local = offsets_of(offsets[rows + 1] - offsets[rows])
        dense = np.full((len(rules), local[-1]), _MISSING, np.int16)
        for name, column in columns.items():
            _fill(dense, table[name], column, labels, rules, rows, local)
        if dense.size and dense.min() < ABSTAIN:
            instance, rule = np.argwhere(dense.T < ABSTAIN)[0]
            raise InputError(
                f"Row {rows[np.searchsorted(local, instance, 'right') - 1] + 1} has no vote of the rule "
                f"{rules[rule]!r}: datasets with different rules were joined. Apply the rules after joining them."
            )
        order.append(expand(offsets, rows))
        parts.append(_sparse(dense, rules, labels))
    votes, instances = Votes.concat(parts), np.concatenate(order)
    return votes if (np.diff(instances) > 0).all() else votes.take(np.argsort(instances))


def _sparse(dense: np.ndarray, rules: tuple[str, ...], labels: tuple[str, ...]) -> Votes:
    cast = np.flatnonzero(dense != ABSTAIN)
    rule, instance = np.divmod(cast, max(1, dense.shape[1]))
    order = np.argsort(instance, kind="stable")
    offsets = offsets_of(np.bincount(instance, minlength=dense.shape[1]))
    return Votes(rules, labels, offsets, rule[order].astype(np.int32), dense.ravel()[cast[order]].astype(np.int32))


def _recode(column: VoteColumn, labels: Sequence[str]) -> np.ndarray:
    """Return the index into `labels` of each stored value."""
    exact = {label: i for i, label in enumerate(labels)}
    folded = {fold(label): i for label, i in exact.items()}
    codes = []
    for value in column.values:
        names = [value, value[2:]] if column.tagging and value != OUTSIDE else [value]
        found = [exact.get(name) for name in names] + [folded.get(fold(name)) for name in names]
        codes.append(next((code for code in found if code is not None), _UNKNOWN))
    return np.array(codes, np.int16)


def _fill(
    dense: np.ndarray,
    chunks: pa.ChunkedArray,
    column: VoteColumn,
    labels: Sequence[str],
    rules: Sequence[str],
    rows: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Copy one column's votes into a (rules, instances) matrix, leaving alone the rows where the column is null."""
    present = np.flatnonzero(chunks.is_valid().to_numpy())
    if column.tagging and len(wrong := present[list_lengths(chunks)[present] != np.diff(offsets)[present]]):
        raise InputError(f"The votes of row {rows[wrong[0]] + 1} are for other words. Apply the rules again.")
    cells = (chunks.drop_null() if chunks.null_count else chunks).combine_chunks()
    fields = dict(zip(column.rules, (cells.flatten() if column.tagging else cells).flatten(), strict=True))
    places = expand(offsets, present) if chunks.null_count else slice(None)
    codes = _recode(column, labels)
    for i, rule in enumerate(rules):
        if (field := fields.get(rule)) is None:
            continue
        values = (field.fill_null(_MISSING) if field.null_count else field).to_numpy().astype(np.int16)
        cast = np.flatnonzero(values > ABSTAIN)
        stored = values[cast]
        if len(cast) and stored.max() >= len(codes):
            raise InputError(f"The votes of the rule {rule!r} were altered: {stored.max()} stands for no label.")
        values[cast] = codes[stored]
        if len(unknown := stored[codes[stored] == _UNKNOWN]):
            label = column.values[unknown[0]]
            raise InputError(f"The rule {rule!r} votes for the unknown label {label!r}. {nearest(label, labels)}")
        dense[i, places] = values
