"""From the data flags to the four splits, with the labels of unlabeled rows hidden."""

import logging
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset, concatenate_datasets

from ..errors import InputError
from ..rules import RuleSet, stored_votes
from .arguments import DataArguments
from .arrow import AnyDataset, column_types, read_dataset, take_rows, to_table, with_columns
from .columns import label_column
from .hub import load_named
from .inputs import input_columns
from .labels import Gold
from .names import find_column
from .schema import Columns, Schema, hide_labels, infer_schema
from .splits import draw_clean, part_by_label
from .wrench import FILES, Wrench, download_wrench, with_walnut_votes

logger = logging.getLogger(__name__)


@dataclass
class Splits:
    """The data of one run. A split without rows is `None`.

    `columns` are those that were found, and `exemplars` maps a rule's name to the row of `train` that it was written
    from. `titles` says where each split came from, for messages.
    """

    train: Dataset | None = None
    unlabeled: Dataset | IterableDataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None
    rules: RuleSet | None = None
    columns: Columns = Columns()
    exemplars: dict[str, int] | None = None
    titles: dict[str, str] = field(default_factory=dict)

    @property
    def datasets(self) -> dict[str, Dataset | IterableDataset]:
        """The splits that have rows, as `infer_schema` and `check_splits` take them."""
        names = ("train", "unlabeled", "validation", "test")
        return {name: rows for name in names if (rows := getattr(self, name)) is not None}


@dataclass
class _Sources:
    """Rows as they were read, labels and all. `pool` holds the unlabeled rows of a folder or a dataset."""

    rows: dict[str, AnyDataset] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    exemplars: dict[str, int] | None = None


def _check_flags(args: DataArguments) -> None:
    if args.data_dir and args.dataset_name:
        raise InputError("Give --data_dir or --dataset_name, not both.")
    if args.dataset_config_name and not args.dataset_name:
        raise InputError("--dataset_config_name needs --dataset_name.")
    for flag in fields(args):
        if flag.name.startswith(("max_", "num_")) and (getattr(args, flag.name) or 0) < 0:
            raise InputError(f"--{flag.name} is {getattr(args, flag.name)}. It must be 0 or more.")


def _read_wrench(folder: Path, args: DataArguments, skip: set[str], rules: RuleSet | None) -> _Sources:
    wrench = Wrench(folder)
    drawn = args.num_clean is not None and not args.train_file
    # Unless clean rows are drawn from it, train.json is unlabeled data that happens to have labels.
    ours = {"train": "train" if drawn else "pool", "validation": "validation", "test": "test"}
    ours |= {} if drawn else {"clean": "train"}
    rows, names = wrench.read([split for split in ours if ours[split] not in skip], votes=rules is None)
    found = _Sources({ours[split]: rows[split] for split in rows}, {ours[s]: str(wrench.path(FILES[s])) for s in rows})
    if "clean" in rows:
        exemplars = wrench.exemplars(names, len(rows["clean"])) or {}
        found.exemplars = {
            rule: row for rule, row in exemplars.items() if rules is None or rule in rules.names
        } or None
    elif not drawn and not args.train_file:
        logger.warning("%s has no clean.json, so no row is clean. Draw some with --num_clean.", folder)
    return found


def _read_named(name: str, args: DataArguments, skip: set[str], rules: RuleSet | None, whole: bool) -> _Sources:
    try:
        if not name.casefold().endswith("/wrench") or Path(name).exists():
            rows = load_named(name, args.dataset_config_name, args.streaming and not whole)
            rows = {"pool" if split == "unlabeled" else split: rows[split] for split in rows if split not in skip}
            return _Sources(rows, {split: f"{name} ({split})" for split in rows})
        folder = download_wrench(name, args.dataset_config_name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"--dataset_name {name} cannot be loaded: {' '.join(str(error).split())}") from error
    return _read_wrench(folder, args, skip, rules)


def _read(args: DataArguments, columns: Columns, rules: RuleSet | None, whole: bool) -> _Sources:
    """Read all that the flags name. A file takes the place of a split, but unlabeled files add to the others."""
    unwanted = {split for split in ("validation", "test") if getattr(args, f"max_{split}_samples") == 0}
    files = {split: getattr(args, f"{split}_file") for split in ("train", "unlabeled", "validation", "test")}
    files = {split: paths for split, paths in files.items() if paths and split not in unwanted}
    skip = unwanted | (files.keys() - {"unlabeled"})
    found = _Sources()
    if args.data_dir:
        found = _read_wrench(Path(args.data_dir).expanduser(), args, skip, rules)
    elif args.dataset_name:
        found = _read_named(args.dataset_name, args, skip - {"train"}, rules, whole)
        if "train" in files and "train" in found.rows:
            found.rows["corpus"], found.titles["corpus"] = found.rows["train"], found.titles["train"]
    expect = (columns.text, columns.text_pair, columns.label, columns.group, *columns.features)
    for split, paths in files.items():
        found.rows[split] = read_dataset(paths, expect=expect)
        found.titles[split] = ", ".join(map(str, paths)) if isinstance(paths, list | tuple) else str(paths)
    if rules is None:
        found.rows = with_walnut_votes(found.rows, found.titles)
    return found


def _align(part: AnyDataset, first: AnyDataset, schema: Schema, name: str) -> AnyDataset:
    """Give the columns that two datasets share the names and types that they have in the first."""
    types, wanted = column_types(part), column_types(first)
    ours, theirs = input_columns(types, schema, name), input_columns(wanted, schema, name)
    if ours.keys() != theirs.keys():
        raise InputError(f"{name}: raw text and word lists cannot be mixed in one split. Give all its rows alike.")
    spelling = {old: find_column(wanted, old) or old for old in types} | {ours[key]: theirs[key] for key in ours}
    if renamed := {old: new for old, new in spelling.items() if new not in types}:
        part = part.rename_columns(renamed)
    types = column_types(part)
    for column in [column for column in types if wanted.get(column, types[column]) != types[column]]:
        if isinstance(part, Dataset) and not pa.types.is_null(wanted[column]):
            try:
                part = with_columns(part, {column: to_table(part, [column])[0].cast(wanted[column])})
            except pa.ArrowException as error:
                raise InputError(
                    f"{name}: the column {column!r} holds {types[column]}, but {wanted[column]} in the other rows of "
                    "its split. Rename it, or save the files alike."
                ) from error
    return part


def _join(parts: list[tuple[str, AnyDataset]], schema: Schema) -> AnyDataset | None:
    parts = [(name, part) for name, part in parts if isinstance(part, IterableDataset) or len(part)]
    if len(parts) < 2:
        return parts[0][1] if parts else None
    aligned = [_align(part, parts[0][1], schema, name) for name, part in parts]
    if any(isinstance(part, IterableDataset) for part in aligned):
        aligned = [part.to_iterable_dataset() if isinstance(part, Dataset) else part for part in aligned]
    try:
        return concatenate_datasets(aligned)
    except ValueError as error:
        raise InputError(f"{' and '.join(name for name, _ in parts)} cannot be joined: {error}") from error


def _cap(parts: list[tuple[str, AnyDataset]], most: int | None, seed: int) -> list[tuple[str, AnyDataset]]:
    """Keep a random sample of the rows of all parts together, in their order."""
    if most is None or any(isinstance(part, IterableDataset) for _, part in parts):
        return parts
    sizes = [len(part) for _, part in parts]
    kept = np.split(np.random.default_rng(seed).permutation(sum(sizes)) < most, np.cumsum(sizes)[:-1])
    return [(name, take_rows(part, np.flatnonzero(mask))) for (name, part), mask in zip(parts, kept, strict=False)]


def _scored(found: _Sources, split: str, schema: Schema, args: DataArguments, seed: int) -> Dataset | None:
    if split not in found.rows:
        return None
    rows, name = found.rows[split], found.titles[split]
    labeled, others = part_by_label(rows, schema, name)
    if not len(labeled) and getattr(args, f"{split}_file"):
        return rows  # check_splits says what is missing
    if len(others):
        logger.warning("%s: %d of %d rows have no label, and are not scored.", name, len(others), len(rows))
    return _join(_cap([(name, labeled)], getattr(args, f"max_{split}_samples"), seed), schema)


def load_splits(args: DataArguments, seed: int, *, reveal_labels: bool = False) -> Splits:
    """Read the data and the rules that the flags name.

    Args:
        args (`DataArguments`):
            The flags.
        seed (`int`):
            Decides the clean rows under `num_clean`, and the samples of unlabeled and validation rows.
        reveal_labels (`bool`, *optional*, defaults to `False`):
            Whether unlabeled rows that do have a label join `train`, as the `full_clean` ceiling needs. Otherwise
            their label columns are dropped.
    """
    _check_flags(args)
    rules = RuleSet.from_file(args.rules_file) if args.rules_file else None
    features = tuple(args.feature_columns or ())
    given = Columns(args.text_column, args.text_pair_column, args.label_column, features, args.group_column)
    found = _read(args, given, rules, reveal_labels)
    loose = [split for split in ("corpus", "tail", "pool", "unlabeled") if split in found.rows]
    schema = infer_schema(
        found.rows | {"unlabeled": found.rows[loose[0]] if loose else None},
        columns=given,
        titles=found.titles | {"unlabeled": found.titles[loose[0]] if loose else ""},
        rules=rules,
    )
    clean, pool = [], [(found.titles[split], found.rows[split]) for split in loose]
    for name, rows in pool:
        input_columns(column_types(rows), schema, name)
    if "train" in found.rows:
        rows, name = found.rows["train"], found.titles["train"]
        if args.train_file or rules is None and stored_votes(rows) is None:
            Gold(rows, schema, name).require()
        elif label_column(column_types(rows), schema) is None:
            logger.warning("%s has no label column, so no row is clean. If it has, set --label_column.", name)
        labeled, rest = part_by_label(rows, schema, name)
        if args.num_clean is not None:
            labeled, rest = draw_clean(rows, schema, args.num_clean, seed)
        clean, pool = [(name, labeled)], [(name, rest), *pool]
        if len(rest) and found.exemplars:
            raise InputError(f"{name}: some rows have no label, so exemplar.json cannot be followed. Label them all.")
    elif args.num_clean:
        raise InputError("--num_clean draws from labeled train rows, and there are none. Give --train_file.")
    pool = _cap(pool, args.max_unlabeled_samples, seed)
    if reveal_labels:
        parted = [(name, part_by_label(rows, schema, name)) for name, rows in pool]
        clean, pool = clean + [(name, part[0]) for name, part in parted], [(name, part[1]) for name, part in parted]
    unlabeled = _join([(name, hide_labels(rows, schema)) for name, rows in pool], schema)
    if isinstance(unlabeled, IterableDataset) and args.max_unlabeled_samples is not None:
        unlabeled = unlabeled.take(args.max_unlabeled_samples) if args.max_unlabeled_samples else None
    validation, test = _scored(found, "validation", schema, args, seed), _scored(found, "test", schema, args, 0)
    titles = found.titles | {
        "unlabeled": " and ".join(name for name, rows in pool if getattr(rows, "num_rows", 1) != 0)
    }
    splits = Splits(_join(clean, schema), unlabeled, validation, test, rules, schema.columns, found.exemplars)
    for split, rows in splits.datasets.items():
        # Row numbers in later messages count within the split, so say where that is not the whole of its source.
        source = found.rows.get(loose[0] if split == "unlabeled" and loose else split)
        whole = getattr(source, "num_rows", None) == getattr(rows, "num_rows", None)
        splits.titles[split] = titles.get(split, split) + ("" if whole else f" (among the {split} rows in use)")
    return splits
