"""What a task looks like in a dataset: its columns, its labels, and how they are found by name and type."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from ..errors import InputError, nearest
from . import names
from .arrow import is_list
from .names import find_column

CLASSIFICATION, TAGGING = "classification", "tagging"
FORMAT_VERSION = 1

Types = Mapping[str, pa.DataType]


@dataclass(frozen=True)
class Columns:
    """The columns that hold the input and the label. Those left out are found by their usual names.

    For tagging, `text` names a column of raw text or of word lists, and `label` one of tags or of character spans.
    Rows that share a value in `group` are never parted by cross-validation.
    """

    text: str | None = None
    text_pair: str | None = None
    label: str | None = None
    features: tuple[str, ...] = ()
    group: str | None = None


@dataclass(frozen=True)
class Schema:
    """A task, as [`infer_schema`] finds it.

    Attributes:
        task (`str`): `"classification"` or `"tagging"`.
        labels (`tuple[str, ...]`): The class names, or the full tag set with `O` first.
        scheme (`str` or `None`): For tagging, `"iob2"`, or `"plain"` where tags have no prefix.
        columns (`Columns`): The columns, as the training data spell them.
        relation (`bool`): Whether a row is about two spans of its text, `span1` and `span2`.
    """

    task: str
    labels: tuple[str, ...]
    scheme: str | None = None
    columns: Columns = Columns()
    relation: bool = False

    def to_dict(self) -> dict[str, Any]:
        columns = {**asdict(self.columns), "features": list(self.columns.features)}
        return {"version": FORMAT_VERSION, **asdict(self), "labels": list(self.labels), "columns": columns}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Schema":
        if saved.get("version", 1) > FORMAT_VERSION:
            raise InputError("This model's schema was written by a later release of hf_astra. Upgrade it.")
        given = saved.get("columns", {})
        columns = Columns(**{**given, "features": tuple(given.get("features", ()))})
        return cls(saved["task"], tuple(saved["labels"]), saved.get("scheme"), columns, saved.get("relation", False))


def require(types: Types, column: str, name: str, flag: str) -> str:
    """Return the dataset's spelling of a column that it must have."""
    if (found := find_column(types, column)) is None:
        raise InputError(f"{name}: no column is named {column!r} (--{flag}). {nearest(column, types)}")
    return found


def holds_spans(kind: pa.DataType) -> bool:
    """Return whether a column of this type holds character spans, or could: its lists may all be empty."""
    item = kind.value_type if is_list(kind) else None
    return pa.types.is_struct(kind) or item is not None and (pa.types.is_nested(item) or pa.types.is_null(item))


def _word_lists(types: Types, *wanted: str | None) -> str | None:
    lists = [column for column, kind in types.items() if is_list(kind) and not pa.types.is_nested(kind.value_type)]
    return find_column(lists, *filter(None, wanted))


def text_column(types: Types, schema: Schema, name: str) -> str | None:
    """Return the column that holds a dataset's text or words, or None for a task on feature columns alone."""
    columns = schema.columns
    if columns.features and not columns.text:
        return None
    found = find_column(types, columns.text) if columns.text else None
    if schema.task == TAGGING:
        # Tags and votes belong to the words that they came with, unless those were split from the text here.
        label = label_column(types, schema)
        raw = "word_offsets" in types or bool(found and not is_list(types[found]))
        if not (holds_spans(types[label]) if label and is_list(types[label]) else raw):
            found = _word_lists(types, columns.text, *names.TOKENS) or found
        elif found and is_list(types[found]):
            found = find_column(types, "text") or found
    usual = [column for column in types if find_column(names.TEXT, column)]
    found = found or find_column(types, "text", *usual[: len(usual) == 1]) or _word_lists(types, *names.TOKENS)
    return found or require(types, columns.text or "text", name, "text_column")


def label_column(types: Types, schema: Schema) -> str | None:
    """Return the column that holds a dataset's labels, if it has one. Splits may mix tags and spans."""
    found = find_column(types, schema.columns.label) if schema.columns.label else None
    return found or (
        _usual_label(types, schema.task, None) if schema.task == TAGGING or not schema.columns.label else None
    )


def _usual_label(types: Types, task: str | None, text: str | None) -> str | None:
    words = _word_lists(types, text, *names.TOKENS, "text")
    spans = [column for column, kind in types.items() if is_list(kind) and holds_spans(kind) or _is_span_table(kind)]
    lists = [column for column, kind in types.items() if words and is_list(kind)]
    if task == CLASSIFICATION:
        return find_column(types, *names.CLASSES)
    if task == TAGGING:
        return find_column(lists, *names.TAGS, "label", "labels") or find_column(
            spans, *names.SPANS, "label", "labels"
        )
    return (
        find_column(lists, *names.TAGS)
        or find_column(types, "label", "labels")
        or find_column(spans, *names.SPANS)
        or find_column(types, *names.CLASSES)
    )


def _is_span_table(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.get_field_index("start") >= 0


def _task(types: Types, label: str | None, text: str | None) -> str:
    words = _word_lists(types, text, *names.TOKENS, "text")
    if label is None or pa.types.is_null(types[label]):
        return TAGGING if words else CLASSIFICATION
    return TAGGING if holds_spans(types[label]) or words and is_list(types[label]) else CLASSIFICATION


def _inputs(types: Types, given: Columns, task: str, label: str | None, name: str) -> Columns:
    features = tuple(require(types, column, name, "feature_columns") for column in given.features)
    if label in features:
        raise InputError(f"{name}: the label column {label!r} cannot be a feature. Take it out of --feature_columns.")
    pair = given.text_pair and require(types, given.text_pair, name, "text_pair_column")
    if given.text or features:
        text = given.text and require(types, given.text, name, "text_column")
        return replace(given, text=text, text_pair=pair, features=features)
    others = [column for column in types if column not in (label, pair)]
    for first, second in names.PAIRS if task == CLASSIFICATION and not pair else ():
        if find_column(others, first) and find_column(others, second):
            return replace(given, text=find_column(others, first), text_pair=find_column(others, second))
    raw = (
        task == CLASSIFICATION
        or "word_offsets" in types
        or label is not None
        and label in types
        and holds_spans(types[label])
    )
    words = _word_lists(types, *names.TOKENS)
    if text := (find_column(others, *names.TEXT) or words) if raw else (words or find_column(others, *names.TEXT)):
        return replace(given, text=text, text_pair=pair)
    if vector := _word_lists(types, *names.FEATURES):
        return replace(given, features=(vector,))
    if len(others) == 1 and label in types:
        return replace(given, text=others[0], text_pair=pair)
    raise InputError(
        f"{name}: no column is named 'text'. {nearest('text', types)} Name the column with --text_column (and "
        "--label_column), or a table's with --feature_columns. The first row of a table must be its header."
    )


def find_layout(splits: Mapping[str, Types], given: Columns, task: str | None, name: str) -> Schema:
    """Find the task and its columns from names and types alone. The first split leads, and `name` stands for it."""
    (first, types), label = next(iter(splits.items())), None
    for split in splits.values():
        if label := find_column(split, given.label) if given.label else _usual_label(split, task, given.text):
            task = task or _task(split, label, given.text)
            break
    if given.label and not label and first != "unlabeled":
        require(types, given.label, name, "label_column")
    task = task or _task(types, None, given.text)
    columns = replace(_inputs(types, given, task, label, name), label=label or given.label)
    if columns.text and columns.text == columns.label:
        raise InputError(f"{name}: {columns.text!r} cannot be both the text and the label. Check --label_column.")
    if given.group and first == "train":
        columns = replace(columns, group=require(types, given.group, name, "group_column"))
    relation = task == CLASSIFICATION and all(find_column(types, span) for span in ("span1", "span2"))
    return Schema(task, (), None, columns, relation)
