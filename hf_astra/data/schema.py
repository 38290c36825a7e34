"""From users' datasets to one description of the task, and the functions that read a dataset by it."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from datasets import Dataset, IterableDataset

from ..errors import InputError, nearest
from . import names
from .arrow import column_types
from .columns import CLASSIFICATION, TAGGING, Columns, Schema, find_layout, label_column
from .inputs import AnyDataset, standardize
from .labels import Gold, check_prefixes, class_names, gold_labels, is_number, match_label, several_labels
from .names import fold
from .tags import OUTSIDE, UNTYPED, scheme_of, tag_set, types_of

if TYPE_CHECKING:
    from ..rules import RuleSet

__all__ = ["Columns", "Schema", "gold_labels", "hide_labels", "infer_schema", "standardize"]

SPLITS = ("train", "validation", "test", "unlabeled")
MAX_LABELS = 10_000


def _count_classes(golds: Iterable[Gold]) -> Counter[str]:
    seen: Counter[str] = Counter()
    for gold in golds:
        values, codes = gold.classes()
        if len(values) > MAX_LABELS:
            raise InputError(f"{gold.name}: {gold.column!r} has over {MAX_LABELS:,} labels. Check --label_column.")
        for value, count in zip(values, np.bincount(codes, minlength=len(values)).tolist(), strict=True):
            seen[value] += count
    return seen


def _count_types(golds: Iterable[Gold]) -> tuple[Counter[str], list[str]]:
    """Return the entity types in use, and the tags that they were written with."""
    seen: Counter[str] = Counter()
    tags: list[str] = []
    for gold in golds:
        if gold.has_spans:
            seen.update(kind for _, spans in gold.spans() for _, _, kind, _ in spans if kind != OUTSIDE)
            continue
        values, codes = gold.tags()
        check_prefixes(gold, values, codes)
        tags += filter(None, values)
        scheme = scheme_of(filter(None, values))
        for tag, count in zip(values, np.bincount(codes).tolist(), strict=True):
            seen.update(dict.fromkeys(types_of([tag], scheme), count))
    return seen, tags


def _spellings(seen: Counter[str]) -> list[str]:
    """Return the labels sorted, each in its commonest spelling."""
    best: dict[str, str] = {}
    for label in sorted(filter(None, seen), key=lambda label: (-seen[label], label)):
        best.setdefault(fold(label), label)
    return sorted(best.values(), key=lambda label: (0, int(label), "") if is_number(label) else (1, 0, fold(label)))


def _from_model(found: list[str], model: Sequence[str]) -> Sequence[str]:
    """Keep a trained model's labels where the data use them. Data with other labels get a new head."""
    unknown = [label for label in found if match_label(label, model) is None]
    if (
        not unknown
        or all(is_number(label) and 0 <= int(label) < len(model) for label in found)
        and len(found) == len(model)
    ):
        return model
    for label in unknown if len(unknown) < len(found) else ():
        if difflib.get_close_matches(fold(label), map(fold, model), cutoff=0.8):
            raise InputError(f"The model does not know the label {label!r}. {nearest(label, model)}")
    return found


def _declared(datasets: Mapping[str, Dataset | IterableDataset], layout: Schema) -> list[str] | None:
    """Return the names of the first `ClassLabel` among the splits' label columns."""
    for dataset in datasets.values():
        column = label_column(column_types(dataset), layout)
        if column and dataset.features and (declared := class_names(dataset.features[column])):
            return declared
    return None


def infer_schema(
    datasets: Mapping[str, Dataset | IterableDataset | None],
    *,
    columns: Columns | None = None,
    rule_labels: Sequence[str] | None = None,
    model_labels: Sequence[str] | None = None,
    task: str | None = None,
    rules: "RuleSet | None" = None,
    titles: Mapping[str, str] | None = None,
) -> Schema:
    """Find the task, its columns and its labels. No label of an unlabeled or test row is read.

    Args:
        datasets (`Mapping[str, Dataset]`):
            Any of `"train"`, `"unlabeled"`, `"validation"` and `"test"`.
        columns (`Columns`, *optional*):
            The columns that the user named.
        rule_labels (`list[str]`, *optional*):
            The rules' classes or entity types. Defaults to those of the votes that the datasets hold.
        model_labels (`list[str]`, *optional*):
            The labels of the model that training starts from. They count where neither data nor rules declare any.
        task (`str`, *optional*):
            `"classification"` or `"tagging"`, where the rules say which.
        rules (`RuleSet`, *optional*):
            Gives both `rule_labels` and `task`. Where the rules do not list their labels, as in a table, the data may
            add classes that no rule votes for.
        titles (`Mapping[str, str]`, *optional*):
            What messages call the splits, such as their file names.

    Labels are in the order of a `ClassLabel`, or else of the rules, or else sorted.
    """
    from ..rules import stored_votes  # the rules import this module

    present = {split: dataset for split in SPLITS if (dataset := datasets.get(split)) is not None}
    if not present:
        raise InputError("There are no data. Give --train_file, --unlabeled_file, --data_dir or --dataset_name.")
    for split, dataset in present.items():
        if not isinstance(dataset, Dataset | IterableDataset if split == "unlabeled" else Dataset):
            raise InputError(f"The {split} data must be a datasets.Dataset, not a {type(dataset).__name__}.")
    listed = rules.labels_declared if rules is not None else rule_labels is not None
    if rules is not None:
        rule_labels, task = rules.labels, task or rules.task
    titles = {split: split for split in present} | dict(titles or {})
    types = {split: column_types(dataset) for split, dataset in present.items()}
    layout = find_layout(types, columns or Columns(), task, titles[next(iter(present))])
    if rule_labels is None:
        rule_labels = next((stored[1] for stored in map(stored_votes, present.values()) if stored), None)

    golds = [Gold(present[split], layout, titles[split]) for split in ("train", "validation") if split in present]
    declared, scheme = _declared(present, layout), None
    model = [label for label in model_labels or () if not re.fullmatch(r"LABEL_\d+", label)]
    if layout.task == TAGGING:
        seen, tags = _count_types(golds)
        scheme = scheme_of(declared if declared and tags else tags)
        if declared and not tags and not any(gold.has_spans for gold in golds):
            scheme = scheme_of(declared)
        declared = declared and list(types_of(declared, scheme_of(declared)))
        model = list(types_of(model, scheme_of(model)))
        rule_labels = rule_labels and [label for label in rule_labels if label != OUTSIDE]
        if declared == [UNTYPED] and rule_labels and len(rule_labels) == 1:
            declared = None
    else:
        seen = _count_classes(golds)

    found = _spellings(seen)
    if declared:
        for label in rule_labels or ():
            if match_label(label, declared) is None:
                raise InputError(
                    f"The rules have the label {label!r}, and the data do not. {nearest(label, declared)}"
                )
    labels = declared or rule_labels or (_from_model(found, model) if model else found)
    if rule_labels and not declared and not listed:
        labels = _extend(rule_labels, found, ordered=rules is None)
    if layout.task == CLASSIFICATION and labels is found:
        _refuse_joined(golds, found)
    return replace(layout, labels=tag_set(labels, scheme) if scheme else tuple(labels), scheme=scheme)


def _extend(voted: Sequence[str], found: list[str], ordered: bool) -> list[str]:
    """Add the classes that no rule votes for, unless one looks like a misspelling. Numbers index `ordered` labels."""
    new = [label for label in found if match_label(label, voted) is None and (label != UNTYPED or len(voted) > 1)]
    if new and all(map(is_number, found)) and not all(map(is_number, voted)):
        if ordered:
            return list(voted)
        raise InputError(
            f"The data's labels are numbers, and the rules' are names ({', '.join(voted[:5])}) in no stated order. "
            "Write both alike, or list the labels in order in a YAML rules file."
        )
    for label in new:
        if not is_number(label) and difflib.get_close_matches(fold(label), map(fold, voted), cutoff=0.85):
            return list(voted)  # gold_labels names the row
    return [*voted, *(label for label in new if not several_labels(label, [*voted, *found]))]


def _refuse_joined(golds: Iterable[Gold], found: list[str]) -> None:
    for gold in golds:
        values, codes = gold.classes()
        for code, value in enumerate(values):
            if several_labels(value, found):
                raise gold.fault(int(np.argmax(codes == code)), f"several labels, {value!r}. Keep one label per row.")


def hide_labels(dataset: AnyDataset, schema: Schema) -> AnyDataset:
    """Return the dataset without any column that holds its gold labels. No row is read."""
    types, inputs = column_types(dataset), schema.columns
    usual = ["label", "labels", "label_text", "label_name", schema.columns.label, label_column(types, schema)]
    usual += names.TAGS + names.SPANS if schema.task == TAGGING else ()
    hidden = {fold(name) for name in usual if name}
    hidden -= {fold(name) for name in (inputs.text, inputs.text_pair) if name}
    columns = [column for column in types if fold(column) in hidden]
    return dataset.remove_columns(columns) if columns else dataset
