"""Gold labels as people write them (names, numbers, tags, character spans), matched to a task's labels."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset

from ..errors import InputError, nearest
from ..votes import offsets_of
from .arrow import column_types, is_list, list_lengths, to_table
from .columns import TAGGING, Schema, holds_spans, label_column, text_column
from .names import find_column, fold
from .tags import OUTSIDE, UNTYPED, Span, scheme_of, spans_to_tags, split_tag, tags_to_spans, types_of

NO_LABEL = -1
SPAN_KEYS = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "type", "entity_group", "entity", "tag", "labels"),
)
_WHOLE_NUMBER = re.compile(r"(-?\d{1,9})(?:[.,]0+)?", re.ASCII)
_SEPARATORS = re.compile(r"\s*[,;|/+&\n]\s*")


def class_names(feature: Any) -> list[str] | None:
    """Return the names of a `ClassLabel`, wherever it sits in a column of labels, tags or spans."""
    if isinstance(feature, dict):
        return next(filter(None, map(class_names, feature.values())), None)
    if isinstance(feature, ClassLabel):
        return list(feature.names)
    return class_names(feature.feature) if hasattr(feature, "feature") else None


def spell(value: Any, names: Sequence[str] | None = None) -> str:
    """Return a label as text, or `""` for none. A spreadsheet's `1.0` is `1`."""
    if names is not None and isinstance(value, int):
        return names[value] if 0 <= value < len(names) else ""
    text = "" if value is None or value != value else " ".join(str(value).split())
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(fold(text))) else text if fold(text) else ""


def is_number(label: str) -> bool:
    """Return whether a spelt label is a whole number."""
    return _WHOLE_NUMBER.fullmatch(label) is not None


def match_label(label: str, known: Sequence[str]) -> int | None:
    """Return which known label this is, whatever its letter case and spaces."""
    found = find_column(known, label)
    return None if found is None else known.index(found)


class Gold:
    """The label column of one dataset. Messages count its rows from 1."""

    def __init__(self, dataset: Dataset, schema: Schema, name: str) -> None:
        self.dataset, self.schema, self.name = dataset, schema, name
        self.types = column_types(dataset)
        self.column = label_column(self.types, schema)
        self.names = class_names(dataset.features[self.column]) if self.column else None
        self.cells = to_table(dataset, [self.column])[0] if self.column else pa.chunked_array([pa.nulls(len(dataset))])
        self.has_spans = schema.task == TAGGING and holds_spans(self.cells.type)

    def fault(self, row: int, cause: str) -> InputError:
        """Return an error that names the row and quotes its text."""
        column = text_column(self.types, self.schema, self.name)
        text = to_table(self.dataset, [column], np.array([row]))[0][0].as_py() if column else None
        text = " ".join(map(str, text)) if isinstance(text, list) else str(text or "")
        quoted = f" ({text[:40] + '…' * (len(text) > 40)!r})" if text else ""
        return InputError(f"{self.name}, row {row + 1}{quoted}: {cause}")

    def require(self) -> None:
        """Refuse a dataset that has no label column."""
        if self.column is None:
            wanted = self.schema.columns.label or ("ner_tags" if self.schema.task == TAGGING else "label")
            raise InputError(
                f"{self.name}: no column is named {wanted!r}. {nearest(wanted, self.types)} Name it with "
                "--label_column, or give rows without labels as unlabeled data."
            )

    def _encode(self, cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
        """Return the distinct labels, and the index among them of each cell's."""
        if pa.types.is_nested(cells.type):
            raise InputError(f"{self.name}: {self.column!r} holds {cells.type}, not labels. Check --label_column.")
        if pa.types.is_null(cells.type) or pa.types.is_dictionary(cells.type):
            cells = cells.cast(pa.string())
        values = pc.unique(cells)
        return [spell(value, self.names) for value in values.to_pylist()], pc.index_in(cells, values).to_numpy()

    def lengths(self) -> np.ndarray:
        """Return how many labels, tags or spans each row lists."""
        return list_lengths(self.cells)

    def classes(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct class labels, `""` for none, and the index among them of each row's."""
        if not is_list(self.cells.type):
            return self._encode(self.cells)
        lengths = self.lengths()
        if len(several := np.flatnonzero(lengths > 1)):
            raise self.fault(several[0], f"several labels, {self.cells[several[0]].as_py()}. Keep one label per row.")
        values, flat = self._encode(pc.list_flatten(self.cells))
        codes = np.full(len(lengths), len(values))
        codes[lengths == 1] = flat
        return [*values, ""], codes

    def tags(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct tags, `""` for none, and the index among them of each word's."""
        if pa.types.is_null(self.cells.type):
            return [], np.zeros(0, np.int64)
        if not is_list(self.cells.type):
            raise InputError(
                f"{self.name}: for tagging, {self.column!r} must hold lists of tags or spans, not {self.cells.type}. "
                "A CSV file cannot hold lists: use JSON Lines, Parquet or CoNLL."
            )
        values, codes = self._encode(pc.list_flatten(self.cells))
        if any(map(is_number, values)):
            tag = next(filter(is_number, values))
            raise self.fault(
                self.row_of(codes == values.index(tag)),
                f"the tag {tag} is a number. Write tags as names (O, B-PER), or cast them to List(ClassLabel(...)).",
            )
        return [re.sub("^(o$|[bi]-)", lambda match: match[0].upper(), tag) for tag in values], codes

    def row_of(self, words: np.ndarray) -> int:
        """Return the row of the first word that a mask marks."""
        return int(np.searchsorted(offsets_of(self.lengths()), np.argmax(words), "right") - 1)

    def spans(self) -> Iterator[tuple[int, list[tuple[int, int, str, Any]]]]:
        """Yield each labeled row's number and its spans: start, end, type, and the text that the span quotes."""
        for row, cell in enumerate(self.cells.to_pylist()):
            if isinstance(cell, dict):  # datasets stores some lists of objects as an object of lists
                parts = [part if isinstance(part, list) else [part] for part in cell.values()]
                cell = [dict(zip(cell, values, strict=True)) for values in zip(*parts, strict=False)]
            if cell is not None:
                yield row, [self._span(row, span) for span in cell]

    def _span(self, row: int, span: Any) -> tuple[int, int, str, Any]:
        parts, quote = span, None
        if isinstance(span, dict):
            parts = [next((span[key] for key in keys if span.get(key) is not None), None) for keys in SPAN_KEYS]
            quote = span.get("text")
        if isinstance(parts, list) and len(parts) == 3:
            kind = parts[2][0] if isinstance(parts[2], list) and len(parts[2]) == 1 else parts[2]
            start, end, label = spell(parts[0]), spell(parts[1]), spell(kind, self.names)
            if is_number(start) and is_number(end) and label and not isinstance(kind, list):
                return int(start), int(end), label, quote
        raise self.fault(row, f'the span {span} is not like {{"start": 0, "end": 5, "label": "CITY"}}.')

    def labeled(self) -> np.ndarray:
        """Return which rows have a label. An empty list of spans is one: it says that the row has no entity."""
        if self.has_spans:
            return self.cells.is_valid().to_numpy()
        if self.schema.task != TAGGING:
            values, codes = self.classes()
            return np.array([bool(value) for value in values], bool)[codes]
        values, codes = self.tags()
        rows = np.repeat(np.arange(len(self.cells)), self.lengths()) if values else codes
        return np.bincount(rows, np.array([bool(tag) for tag in values], bool)[codes], len(self.cells)) > 0


def several_labels(label: str, known: Sequence[str]) -> bool:
    """Return whether a cell such as `billing, bug` joins labels that are known each by itself."""
    parts = [part.strip("[]'\" ") for part in _SEPARATORS.split(label)]
    return len(parts) > 1 and all(match_label(part, known) is not None for part in parts)


def _class_indices(gold: Gold) -> np.ndarray:
    labels = gold.schema.labels
    values, codes = gold.classes()
    # Numbers are indices only where they cannot be names.
    by_index = gold.names is None and not any(map(is_number, labels))
    table = np.full(len(values), NO_LABEL, np.int64)
    for code, value in enumerate(values):
        index = match_label(value, labels) if value else NO_LABEL
        if index is None and by_index and is_number(value) and 0 <= int(value) < len(labels):
            index = int(value)
        if index is None:
            cause = f"the label {value!r} is unknown. {nearest(value, labels)} Mend it, or add it to the labels."
            if several_labels(value, labels):
                cause = f"several labels, {value!r}. Keep one label per row."
            elif by_index and is_number(value):
                cause = (
                    f"the label {value} is not an index from 0 to {len(labels) - 1} into {list(labels)}. "
                    "Write labels by name, and leave the cell empty where there is none."
                )
            raise gold.fault(int(np.argmax(codes == code)), cause)
        table[code] = index
    return table[codes]


def _type_matcher(gold: Gold) -> Callable[[int, str], str]:
    types = types_of(gold.schema.labels, gold.schema.scheme)
    found = {kind: kind for kind in types} | ({UNTYPED: types[0]} if len(types) == 1 else {})

    def match(row: int, kind: str) -> str:
        if kind not in found:
            if (index := match_label(kind, types)) is None:
                raise gold.fault(row, f"the entity type {kind!r} is unknown. {nearest(kind, types)}")
            found[kind] = types[index]
        return found[kind]

    return match


def word_spans(gold: Gold) -> Iterator[tuple[int, list[Span], int]]:
    """Yield each labeled row's number, its character spans as spans of words, and how many of them cut a word.

    A span takes in every word that it touches.
    """
    if "word_offsets" not in gold.types:
        if pc.any(gold.cells.is_valid()).as_py() and not pa.types.is_null(
            getattr(gold.cells.type, "value_type", None)
        ):
            raise InputError(f"{gold.name}: spans count characters, so the rows need a `text` column.")
        return
    table = to_table(gold.dataset, ["text", "word_offsets"])
    for row, spans in gold.spans():
        text, words = table[0][row].as_py(), table[1][row].as_py() if spans else []
        starts, ends = [word[0] for word in words], [word[1] for word in words]
        found, cut = [], 0
        for start, end, kind, quote in spans:
            if not 0 <= start < end <= len(text):
                raise gold.fault(
                    row, f"the span {start}-{end} is empty, or outside the text's {len(text)} characters."
                )
            if isinstance(quote, str) and fold(quote) != fold(text[start:end]):
                raise gold.fault(
                    row,
                    f"the span {start}-{end} covers {text[start:end]!r}, not {quote!r}. Count offsets as Python "
                    "does: from 0, end exclusive, in code points (not UTF-16 units or bytes).",
                )
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first >= last:
                raise gold.fault(row, f"the span {start}-{end} holds no word. Check its offsets.")
            found.append((first, last, kind))
            cut += starts[first] < start or end < ends[last - 1]
        yield row, found, cut


def _tag_spans(gold: Gold, lengths: np.ndarray) -> Iterator[tuple[int, list[Span]]]:
    values, codes = gold.tags()
    if not values:
        return
    plain = gold.schema.scheme == "plain" and set(values) <= {*gold.schema.labels, ""}
    scheme = "plain" if plain else scheme_of(filter(None, values))
    offsets, flat = offsets_of(gold.lengths()), np.array(values, object)[codes].tolist()
    for row in np.flatnonzero(gold.labeled()).tolist():
        tags = flat[offsets[row] : offsets[row + 1]]
        if len(tags) != lengths[row]:
            raise gold.fault(row, f"{lengths[row]} words but {len(tags)} tags. Give each word one tag.")
        if "" in tags:
            raise gold.fault(row, f"word {tags.index('') + 1} has no tag. Write O outside entities.")
        yield row, tags_to_spans(tags, scheme)


def check_prefixes(gold: Gold, values: list[str], codes: np.ndarray) -> None:
    """Refuse a tag without a prefix among tags that have one: it is a typing mistake, not a new type."""
    bare = [tag for tag in values if tag and tag != OUTSIDE and not split_tag(tag)[0]]
    if bare and scheme_of(filter(None, values)) != "plain":
        hint = nearest(bare[0], [tag for tag in values if tag and tag not in bare])
        raise gold.fault(gold.row_of(codes == values.index(bare[0])), f"the tag {bare[0]!r} has no B- or I-. {hint}")


def word_counts(dataset: Dataset) -> np.ndarray:
    """Return the number of words in each row of a standardized tagging dataset."""
    return list_lengths(to_table(dataset, ["tokens"])[0])


def gold_labels(dataset: Dataset, schema: Schema, name: str) -> np.ndarray:
    """Return each instance's index into `schema.labels`, and -1 where its row has no label.

    An instance is a row for classification and a word for tagging. Of gold spans that overlap or nest, the longest is
    kept. The dataset must be standardized, and `name` stands for it in messages.
    """
    gold = Gold(dataset, schema, name)
    if schema.task != TAGGING:
        return _class_indices(gold)
    lengths = word_counts(dataset)
    offsets, match = offsets_of(lengths), _type_matcher(gold)
    index = {tag: code for code, tag in enumerate(schema.labels)}
    labels = np.full(offsets[-1], NO_LABEL, np.int64)
    for row, spans, *_ in word_spans(gold) if gold.has_spans else _tag_spans(gold, lengths):
        known = [(start, end, match(row, kind)) for start, end, kind in spans if kind != OUTSIDE]
        labels[offsets[row] : offsets[row + 1]] = [index[t] for t in spans_to_tags(known, lengths[row], schema.scheme)]
    return labels
