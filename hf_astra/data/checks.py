"""Checks on all splits together, before any training."""

import difflib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from datasets import Dataset, IterableDataset

from ..errors import InputError
from ..votes import offsets_of
from .arrow import column_types, to_table
from .columns import TAGGING, Schema
from .inputs import as_text, input_columns, standardize
from .labels import NO_LABEL, Gold, gold_labels, word_counts, word_spans
from .tags import spans_to_tags, tags_to_spans

BATCH = 20_000
BLANK = 0  # the key of a row without text


def row_keys(dataset: Dataset, schema: Schema, name: str, spans: bool = True) -> np.ndarray:
    """Return a number for each row, equal for rows whose input is equal but for letter case and outer spaces."""
    sources = input_columns(column_types(dataset), schema, name)
    if not spans:
        sources = {target: source for target, source in sources.items() if target not in ("span1", "span2")}
    texts = [target for target in sources if target in ("text", "tokens", "text_pair")]
    keys = np.zeros(len(dataset), np.uint64)
    for start in range(0, len(dataset), BATCH):
        table = to_table(dataset, list(sources.values()), np.arange(start, min(start + BATCH, len(dataset))))
        cells = {t: as_text(table[s], s, name) if t in texts else table[s] for t, s in sources.items()}
        frame = pl.DataFrame(cells).with_columns(pl.col(texts).str.strip_chars().str.to_lowercase())
        hashes = frame.hash_rows().to_numpy()
        if len(texts) == len(sources):
            hashes = np.where(frame.select(pl.all_horizontal(pl.all() == "")).to_series(), np.uint64(BLANK), hashes)
        keys[start : start + BATCH] = hashes
    return keys


def _rows(mask: np.ndarray) -> str:
    rows = np.flatnonzero(mask) + 1
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{' and more' * (len(rows) > 5)}"


def _span_warnings(gold: Gold, lengths: np.ndarray) -> Iterator[str]:
    nested, cut = np.zeros((2, len(lengths)), bool)
    for row, spans, cuts in word_spans(gold):
        nested[row] = len(tags_to_spans(spans_to_tags(spans, lengths[row]))) < len(set(spans))
        cut[row] = cuts
    if nested.any():
        yield f"{gold.name}: spans overlap in {_rows(nested)}. A word has one tag, so the longest span is kept."
    if cut.any():
        yield f"{gold.name}: a span starts or ends inside a word in {_rows(cut)}. It takes in the whole word."


def _spelling_warnings(labels: np.ndarray, known: Sequence[str], name: str) -> Iterator[str]:
    counts = np.bincount(labels[labels != NO_LABEL], minlength=len(known))
    common = [label for label, count in zip(known, counts, strict=True) if count > 2]
    for index in np.flatnonzero((counts == 1) | (counts == 2))[:100]:
        if close := difflib.get_close_matches(known[index], common, 1, 0.75):
            yield f"{name}: {known[index]!r} in {_rows(labels == index)} is a class of its own. Is it {close[0]!r}?"


def _label_warnings(dataset: Dataset, schema: Schema, name: str, keys: np.ndarray, split: str) -> Iterator[str]:
    gold = Gold(dataset, schema, name)
    gold.require()
    labels, labeled = gold_labels(dataset, schema, name), gold.labeled()
    if not labeled.any() and split != "train":
        raise InputError(f"{name}: no row has a label in {gold.column!r}, so nothing can be scored.")
    if split == "train" and labeled.any():
        lacking = [label for i, label in enumerate(schema.labels) if i not in labels and label[:2] != "I-"]
        if lacking:
            yield f"{name}: no clean row has the label {', '.join(map(repr, lacking[:10]))}. Label a few if you can."
        if schema.task != TAGGING:
            yield from _spelling_warnings(labels, schema.labels, name)
    if schema.task == TAGGING:
        lengths = word_counts(dataset)
        if gold.has_spans:
            yield from _span_warnings(gold, lengths)
        labels = np.array([hash(tuple(row.tolist())) for row in np.split(labels, offsets_of(lengths)[1:-1])])
    frame = pl.DataFrame({"key": keys, "label": np.where(labeled, labels, NO_LABEL)})
    kinds = frame.select(pl.col("label").filter(pl.col("label") != NO_LABEL).n_unique().over("key")).to_series()
    if (torn := (kinds.to_numpy() > 1) & labeled & (keys != BLANK)).any():
        same = torn & (keys == keys[np.argmax(torn)])
        yield f"{name}: {len(np.unique(keys[torn]))} input(s) have two labels, as in {_rows(same)}. Keep one for each."


def check_splits(
    datasets: Mapping[str, Dataset | IterableDataset | None], schema: Schema, titles: Mapping[str, str] | None = None
) -> list[str]:
    """Raise an `InputError` for a fault that rules out training, and return warnings about the rest.

    The warnings are about validation and test rows that are also trained on, one input under two labels, labels with
    no clean row, empty texts, and gold spans that overlap or cut a word. Of a stream only the columns are checked.
    `titles` gives what messages call the splits, such as their file names.
    """
    titles = {split: split for split in datasets} | dict(titles or {})
    warnings, keys = [], {}
    for split, dataset in datasets.items():
        name = titles[split]
        if isinstance(dataset, IterableDataset):
            input_columns(column_types(dataset), schema, name)
        if not isinstance(dataset, Dataset) or not len(dataset):
            continue
        if split != "unlabeled":
            dataset = standardize(dataset, schema, name)
        keys[split] = row_keys(dataset, schema, name)
        if (blank := keys[split] == BLANK).all():
            raise InputError(f"{name}: no row has any text. Check --text_column.")
        if blank.any():
            warnings.append(f"{name}: the text is empty in {_rows(blank)}.")
        if split != "unlabeled":
            warnings += _label_warnings(dataset, schema, name, keys[split], split)
    if not keys.keys() & {"train", "unlabeled"} and not isinstance(datasets.get("unlabeled"), IterableDataset):
        raise InputError("There are no rows to train on. Give --train_file or --unlabeled_file.")
    if len(schema.labels) < 2:
        found = (
            "no entity"
            if schema.task == TAGGING
            else f"one class only, {schema.labels[0]!r}"
            if schema.labels
            else "no label"
        )
        raise InputError(
            f"{titles.get('train', 'The data')}: {found}. Label more rows, or list the labels in a rules file."
        )
    pairs = [(held, seen) for held in ("validation", "test") for seen in ("train", "unlabeled")]
    for held, seen in [*pairs, ("test", "validation")]:
        if held in keys and seen in keys and (both := np.isin(keys[held], keys[seen]) & (keys[held] != BLANK)).any():
            warnings.append(
                f"{titles[held]}: {both.sum()} of {len(both)} rows ({_rows(both)}) are also among the {seen} rows, "
                "which can flatter the scores. Remove them from one side."
            )
    return warnings
