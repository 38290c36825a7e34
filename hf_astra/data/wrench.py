"""Benchmarks that come with their votes: WRENCH's folders and WALNUT's JSON Lines."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset, List

from ..errors import InputError, nearest
from ..rules import add_votes
from ..votes import ABSTAIN, offsets_of
from .arrow import from_table, to_table
from .files import read_bytes
from .labels import NO_LABEL
from .records import parse_json, to_columns
from .tags import OUTSIDE, scheme_of, tag_set, types_of

FILES = {"clean": "clean", "train": "train", "validation": "valid", "test": "test"}
WALNUT_VOTES = "lf"


def rule_names(count: int) -> list[str]:
    """Return names for rules that come without any."""
    return [f"rule_{index}" for index in range(count)]


@contextmanager
def _layout(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{name}: not in WRENCH's layout ({error!r}). Each row needs `data`, `label` and `weak_labels`, "
            "label.json maps 0, 1, ... to names, and exemplar.json maps a rule's index to a row of clean.json."
        ) from error


@contextmanager
def _without_gc() -> Iterator[None]:
    """Parsing makes millions of lists and no cycle, and the collector would walk them again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _matrix(cells: pa.Array | pa.ChunkedArray, width: int, rows: np.ndarray, name: object) -> pa.Array:
    """Flatten lists of votes, one list per instance. `rows` gives the row of each instance."""
    if len(wrong := np.flatnonzero(pc.list_value_length(cells).fill_null(0).to_numpy() != width)):
        raise InputError(f"{name}, row {rows[wrong[0]] + 1}: it needs one vote by each of the {width} rules.")
    return pc.list_flatten(cells)


@dataclass
class Wrench:
    """A folder in WRENCH's layout. Each file may be gzipped."""

    folder: Path

    def __post_init__(self) -> None:
        if not self.path("train"):
            sets = sorted({file.parent.name for file in self.folder.parent.glob("*/train.json*")})
            hint = nearest(self.folder.name, sets) if sets else "For other layouts, use --train_file."
            raise InputError(f"{self.folder}: no train.json or train.json.gz, as WRENCH's layout has. {hint}")
        self._files: dict[str, Any] = {}

    def path(self, stem: str) -> Path | None:
        return next((path for end in (".json", ".json.gz") if (path := self.folder / (stem + end)).is_file()), None)

    def _read(self, stem: str) -> Any:
        if stem not in self._files:
            self._files[stem] = parse_json(read_bytes(path), path) if (path := self.path(stem)) else {}
        return self._files[stem]

    def _label_names(self, tagging: bool) -> list[str]:
        if named := self._read("label"):
            return [str(named[str(index)]) for index in range(len(named))]
        rows = self._read("train").values()
        if not tagging:
            return [str(i) for i in range(1 + max(max([row["label"], *row["weak_labels"]]) for row in rows))]
        tags = {tag for row in rows for tag in row["label"]}
        scheme = scheme_of(tags)
        return list(tag_set(self._read("meta").get("entity_types") or sorted(types_of(tags, scheme)), scheme))

    @_without_gc()
    def read(self, splits: Sequence[str], votes: bool = True) -> tuple[dict[str, Dataset], list[str]]:
        """Return those of `FILES` that were asked for and exist, and the names of the rules."""
        with _layout(self.path("train")):
            first: Any = next(iter(self._read("train").values()), {})
            tagging = isinstance(first["data"].get("text"), list)
            width = len(first["weak_labels"][0] if tagging else first["weak_labels"])
            labels, rules = self._label_names(tagging), self._read("meta").get("lf", [])
        rules = rules if len(rules) == width else rule_names(width)
        found = {}
        for split in splits:
            if path := self.path(stem := FILES[split]):
                with _layout(path):
                    read = self._tagged if tagging else self._classified
                    found[split] = read(stem, labels, rules if votes else [])
                del self._files[stem]
        return found, rules

    def _classified(self, stem: str, labels: list[str], rules: list[str]) -> Dataset:
        rows, path = list(self._read(stem).values()), self.path(stem)
        gold = np.array([NO_LABEL if row.get("label") is None else row["label"] for row in rows], np.int64)
        if len(wrong := np.flatnonzero((gold < NO_LABEL) | (gold >= len(labels)))):
            raise InputError(f"{path}, row {wrong[0] + 1}: the label {gold[wrong[0]]} is not in label.json.")
        table = pa.table(to_columns([row["data"] for row in rows], path) | {"label": gold})
        dataset = from_table(table, {"label": ClassLabel(names=labels)})
        if not rules:
            return dataset
        cells = pa.array([row["weak_labels"] for row in rows], pa.list_(pa.int16()))
        flat = _matrix(cells, len(rules), np.arange(len(rows)), path).fill_null(ABSTAIN).to_numpy()
        return add_votes(dataset, flat.reshape(-1, len(rules)), rules, labels)

    def _tagged(self, stem: str, tags: list[str], rules: list[str]) -> Dataset:
        records, path = self._read(stem), self.path(stem)
        rows = list(records.values())
        lengths = [len(row["data"]["text"]) for row in rows]
        for number, (row, length) in enumerate(zip(rows, lengths, strict=True), 1):
            for key in ("label", "weak_labels"):
                if len(row[key]) != length:
                    raise InputError(f"{path}, row {number}: {length} words, but {len(row[key])} entries in {key}.")
        offsets, row_of = offsets_of(lengths), np.repeat(np.arange(len(rows)), lengths)

        def encode(flat: pa.Array, width: int) -> np.ndarray:
            codes = pc.index_in(flat, pa.array(tags))
            if codes.null_count:
                tag = str(flat[place := pc.index(codes.is_null(), True).as_py()])
                raise InputError(
                    f"{path}, row {row_of[place // width] + 1}: unknown tag {tag!r}. {nearest(tag, tags)}"
                )
            return codes.to_numpy().astype(np.int16).reshape(-1, width)

        gold = encode(pa.array([tag for row in rows for tag in row["label"]], pa.string()), 1)
        columns = {
            "tokens": pa.array([row["data"]["text"] for row in rows], pa.list_(pa.string())),
            "ner_tags": pa.ListArray.from_arrays(offsets.astype(np.int32), gold.reshape(-1).astype(np.int64)),
        }
        dataset = from_table(pa.table(columns), {"ner_tags": List(ClassLabel(names=tags))})
        if not rules:
            return dataset
        cells = pa.array(list(chain.from_iterable(row["weak_labels"] for row in rows)), pa.list_(pa.string()))
        matrix, outside = encode(_matrix(cells, len(rules), row_of, path), len(rules)), tags.index(OUTSIDE)
        matrix[matrix == outside] = ABSTAIN  # in this layout, O means that the rule did not vote
        explicit = self._read("explicit_o_votes").get(stem, {})
        for index, key in enumerate(records if explicit else ()):
            for rule, words in explicit.get(key, {}).items():
                matrix[offsets[index] : offsets[index + 1], rules.index(rule)][words] = outside
        return add_votes(dataset, matrix, rules, tags)

    def exemplars(self, rules: Sequence[str], clean_rows: int) -> dict[str, int] | None:
        """Return the row of clean.json that each rule was written from."""
        with _layout(self.path("exemplar")):
            rows = range(clean_rows)
            named = self._read("exemplar").items()
            return {rule if rule in rules else rules[int(rule)]: rows[row] for rule, row in named} or None


def download_wrench(repository: str, name: str | None) -> Path:
    """Fetch one set from a Hub repository of WRENCH folders, and return its folder."""
    from huggingface_hub import snapshot_download

    if not name:
        raise InputError(f"{repository} holds many sets. Name one with --dataset_config_name, such as youtube.")
    patterns = [f"{name}/*.json*", f"*/{name}/*.json*"]
    root = Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    if (train := next(root.glob(f"**/{name}/train.json*"), None)) is None:
        raise InputError(f"{repository} has no set named {name!r}. Check --dataset_config_name.")
    return train.parent


def with_walnut_votes(datasets: Mapping[str, Dataset], titles: Mapping[str, str]) -> dict[str, Dataset]:
    """Turn WALNUT's `lf` lists into votes. Its classes have no names, so they are called 0, 1, and so on."""
    matrices = {}
    for split, dataset in datasets.items():
        feature = isinstance(dataset, Dataset) and dataset.features.get(WALNUT_VOTES)
        if isinstance(feature, List) and getattr(feature.feature, "dtype", "").startswith(("int", "float")):
            cells = to_table(dataset, [WALNUT_VOTES])[0]
            width = len(cells[0].as_py() or ())
            flat = _matrix(cells, width, np.arange(len(cells)), titles[split])
            matrices[split] = flat.fill_null(ABSTAIN).to_numpy().reshape(len(cells), width)
    seen = [matrix.max(initial=1) for matrix in matrices.values()]
    for split in matrices.keys() & {"train", "validation"}:
        if "label" in datasets[split].column_names:
            seen.append(pc.max(to_table(datasets[split], ["label"])[0]).as_py())
    labels = [
        str(index) for index in range(1 + int(max((n for n in seen if not isinstance(n, str | None)), default=0)))
    ]
    return dict(datasets) | {
        split: add_votes(datasets[split].remove_columns(WALNUT_VOTES), matrix, rule_names(matrix.shape[1]), labels)
        for split, matrix in matrices.items()
    }
