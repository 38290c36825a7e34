"""A set of rules with their labels, and applying it to a dataset."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, Features, IterableDataset

from ..data.arrow import column_types
from ..data.columns import CLASSIFICATION, TAGGING, Columns, find_layout, require
from ..data.files import PathLike
from ..data.inputs import standardize
from ..data.labels import match_label
from ..data.names import TEXT, find_column
from ..data.tags import OUTSIDE
from ..errors import InputError, nearest
from ..votes import ABSTAIN
from . import files
from .base import Rule, label_index
from .batch import Batch
from .columns import AnyDataset, drop_votes, require_unique
from .declarative import RegexRule
from .fingerprint import digest
from .functions import FunctionRule
from .patterns import screen_together
from .storage import VoteColumn, attach, is_vote_column

logger = logging.getLogger(__name__)

MAX_RULES = 20_000
BATCH_CELLS, BATCH_BYTES = 2**25, 2**24  # votes, and bytes of data, in the rows that are voted on at one time
STREAM_ROWS = 4096
PYTHON_ROWS = 1000  # rows that a Python rule sees at one time


class RuleSet:
    """Rules, and the labels that they vote for.

    Args:
        rules (`Iterable`):
            Rules of any kind. A plain function, or one of Snorkel's labeling functions, counts as if under [`rule`].
        labels (`list[str]`, *optional*):
            The classes, or the entity types. Defaults to the labels that the rules name, sorted.
        task (`str`, *optional*):
            `"classification"` or `"tagging"`. Needed only to tag raw text with keyword and regex rules alone.

    Example:

    ```python
    >>> from datasets import Dataset
    >>> from hf_astra.rules import KeywordRule, vote_matrix
    >>> rules = RuleSet([KeywordRule("cash", "spam", ["free cash"])], labels=["ham", "spam"])
    >>> vote_matrix(rules.apply(Dataset.from_dict({"text": ["FREE cash!", "See you"]}))).tolist()
    [[1], [-1]]

    ```
    """

    def __init__(
        self, rules: Iterable[Rule | Callable[..., Any]], labels: Sequence[str] | None = None, task: str | None = None
    ) -> None:
        self.rules = tuple(item if isinstance(item, Rule) else FunctionRule(item) for item in rules)
        if len(self.rules) > MAX_RULES:
            raise InputError(f"There are {len(self.rules):,} rules, and the limit is {MAX_RULES:,}. Merge some.")
        self.names = tuple(item.name for item in self.rules)
        for name in self.names:
            if not isinstance(name, str) or not name.strip() or min(name) < " ":
                raise InputError(f"{name!r} cannot name a rule. Use some text, on one line.")
        require_unique(self.names, "rules")
        self.labels_declared = labels is not None  # or else there may be more classes, which no rule votes for
        labels = self._named_labels() if labels is None else [str(label) for label in labels]
        require_unique(labels, "labels")
        votes_outside = OUTSIDE not in labels and any(item.label == OUTSIDE for item in self.rules)
        implied = next((item.task for item in self.rules if item.task), TAGGING if votes_outside else None)
        self.task = task or implied
        self.labels = tuple(label for label in labels if label != OUTSIDE or self.task != TAGGING)
        self._check(self.task)

    def _named_labels(self) -> list[str]:
        if unnamed := [item.name for item in self.rules if item.label is None]:
            raise InputError(
                f"Rule {unnamed[0]!r} may vote for any label, so the labels must be listed: "
                "pass labels=[...], or put LABELS = [...] in a Python rules file."
            )
        labels: list[str] = []
        for label in (str(item.label) for item in self.rules):
            if match_label(label, labels) is None:
                labels.append(label)
        for label in labels:
            if (bare := label.rstrip(".,;:")) != label and match_label(bare, labels) is not None:
                raise InputError(f"The rules vote for both {label!r} and {bare!r}. Spell the label one way.")
        return sorted(labels, key=lambda label: label.zfill(20) if label.isdecimal() else label.casefold())

    def _check(self, task: str | None) -> None:
        if task not in (None, CLASSIFICATION, TAGGING):
            raise InputError(f"The task is 'classification' or 'tagging', not {task!r}.")
        for item in self.rules:
            if task and item.task not in (None, task):
                why = "marks spans" if item.task == TAGGING else "votes on whole rows"
                raise InputError(f"Rule {item.name!r} {why}, so it cannot be used for {task}.")
            try:
                if item.label is not None:
                    label_index(item.label, (*self.labels, OUTSIDE) if task == TAGGING else self.labels)
            except InputError as error:
                raise InputError(f"Rule {item.name!r}: {error}") from None

    @classmethod
    def from_file(cls, path: PathLike, labels: Sequence[str] | None = None) -> "RuleSet":
        """Read rules from YAML, a table, or a Python file (which is run). `labels` serves a file that lists none."""
        try:
            rules, listed, task = files.read_rules(Path(path).expanduser())
            return cls(rules, labels if listed is None else listed, task)
        except InputError as error:
            if str(error).startswith(str(Path(path).expanduser())):
                raise
            raise InputError(f"{path}: {error}") from error.__cause__

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __repr__(self) -> str:
        return f"RuleSet({len(self)} rules, labels={list(self.labels)}, task={self.task!r})"

    def subset(self, names: Iterable[str]) -> "RuleSet":
        """Return the named rules, in that order, with the same labels."""
        by_name, names = dict(zip(self.names, self.rules, strict=True)), list(names)
        if unknown := [name for name in names if name not in by_name]:
            raise InputError(f"No rule is named {unknown[0]!r}. {nearest(unknown[0], by_name)}")
        chosen = RuleSet([by_name[name] for name in names], self.labels, self.task)
        chosen.labels_declared = self.labels_declared
        return chosen

    def fingerprint(self) -> str:
        """Return a digest that changes with any edit to a rule, a word list, or a function and what it refers to."""
        return digest([self.labels, self.task, self.rules])

    def save(self, folder: PathLike) -> list[str]:
        """Write the keyword and regex rules as `rules.yaml`, with their word lists. Return the other rules' names."""
        return files.write_rules(Path(folder), self.rules, self.labels, self.task)

    def apply(
        self,
        dataset: AnyDataset,
        *,
        text_column: str | None = None,
        task: str | None = None,
        num_proc: int | None = None,
    ) -> AnyDataset:
        """Return the dataset with the rules' votes, in place of any that it had. Votes are never taken from a cache.

        Args:
            dataset (`Dataset`, `IterableDataset`, or a dict of them):
                The rows. A stream is voted on as it is read. Raw text to be tagged gains `tokens` and `word_offsets`.
            text_column (`str`, *optional*):
                Where the text is, if not under a usual name.
            task (`str`, *optional*):
                Defaults to the set's own task, or else to tagging where the dataset has `tokens`.
            num_proc (`int`, *optional*):
                How many processes run the Python rules.
        """
        if isinstance(dataset, dict) and all(isinstance(s, Dataset | IterableDataset) for s in dataset.values()):
            options: dict[str, Any] = {"text_column": text_column, "task": task, "num_proc": num_proc}
            return type(dataset)({name: self.apply(split, **options) for name, split in dataset.items()})
        if not isinstance(dataset, Dataset | IterableDataset):
            raise InputError(
                f"Rules apply to a datasets.Dataset, not to a {type(dataset).__name__}. "
                "Make one with Dataset.from_dict or Dataset.from_pandas."
            )
        types = column_types(dataset)
        task = task or self.task or (TAGGING if "tokens" in types else CLASSIFICATION)
        self._check(task)
        text = require(types, text_column, "The dataset", "text_column") if text_column else find_column(types, *TEXT)
        tagging = task == TAGGING
        if tagging and "tokens" not in types:
            layout = find_layout({"unlabeled": types}, Columns(text=text_column), task, "The dataset")
            dataset = standardize(dataset, layout, "The dataset")
        if not self.rules:
            return drop_votes(dataset)
        labels = tuple(label for label in self.labels if label != OUTSIDE or not tagging)
        voter = _Voter(self.rules, VoteColumn(self.names, labels, tagging), None if tagging else text, num_proc or 1)
        return voter.stream(dataset) if isinstance(dataset, IterableDataset) else voter.run(dataset)


def _votes(rules: Sequence[Rule], batch: Batch, column: VoteColumn) -> np.ndarray:
    """Return a (rules, instances) matrix."""
    votes = np.full((len(rules), batch.offsets[-1]), ABSTAIN, column.dtype)
    for i, item in enumerate(rules if len(batch) else ()):
        try:
            votes[i] = item.tag(batch, column.labels) if column.tagging else item.vote(batch, column.labels)
        except InputError as error:
            raise InputError(f"Rule {item.name!r}: {error}") from error.__cause__
    return votes


class _Voter:
    """One application of some rules to a dataset, batch by batch."""

    def __init__(self, rules: Sequence[Rule], column: VoteColumn, text_column: str | None, workers: int) -> None:
        self.rules, self.column, self.text_column, self.workers = rules, column, text_column, workers

    def run(self, dataset: Dataset) -> Dataset:
        dataset = drop_votes(dataset)
        if dataset._indices is not None:
            dataset = dataset.flatten_indices()  # adding a column would do so anyway
        table = dataset.data.table
        row_bytes = 1 + table.nbytes // max(1, len(table))
        instances = max(1, row_bytes // 5) if self.column.tagging else 1  # per row, roughly
        size = max(1, min(BATCH_BYTES // row_bytes, BATCH_CELLS // (len(self.rules) * instances)))
        cells = [self.cells(table.slice(start, size), start) for start in range(0, len(table) or 1, size)]
        return attach(dataset, self.column.name, pa.chunked_array(cells))

    def stream(self, stream: IterableDataset) -> IterableDataset:
        def with_votes(table: pa.Table, rows: Sequence[int]) -> pa.Table:
            table = table.drop_columns([name for name in table.column_names if is_vote_column(name)])
            return table.append_column(self.column.name, self.cells(table, rows[0] if len(rows) else 0))

        # The result declares its features, so that its rules and labels are known without reading it.
        tables = stream.with_format("arrow")
        first = stream.features.arrow_schema.empty_table() if stream.features else next(tables.iter(PYTHON_ROWS), None)
        if first is None:
            raise InputError("The stream has no rows.")
        features = Features.from_arrow_schema(with_votes(first.slice(0, 0), []).schema)
        voted = tables.map(with_votes, with_indices=True, batched=True, batch_size=STREAM_ROWS, features=features)
        return voted.with_format(None)

    def cells(self, table: pa.Table, start: int) -> pa.Array:
        """Return the votes on some rows."""
        if self.text_column not in (None, "text"):
            named = dict(zip(table.column_names, table.columns, strict=True))
            table = pa.table(named | {"text": table[self.text_column]})
        batch = Batch(table, start + 1, self.column.tagging)
        patterns = [item.pattern for item in self.rules if isinstance(item, RegexRule) and item.column is None]
        if len(patterns) > 1 and len(batch):
            with suppress(InputError):  # raised again below, with the rule's name
                screen_together(patterns, batch.texts())
        python = [i for i, item in enumerate(self.rules) if isinstance(item, FunctionRule)]
        others = [i for i, item in enumerate(self.rules) if not isinstance(item, FunctionRule)]
        votes = np.empty((len(self.rules), batch.offsets[-1]), self.column.dtype)
        votes[others] = _votes([self.rules[i] for i in others], batch, self.column)
        if python and len(batch):
            votes[python] = np.hstack(self._python_votes([self.rules[i] for i in python], batch))
        return self.column.encode(votes, batch.offsets)

    def _python_votes(self, rules: Sequence[Rule], batch: Batch) -> list[np.ndarray]:
        starts = range(0, len(batch), PYTHON_ROWS)
        if self.workers > 1 and len(starts) > 1:
            # joblib starts fresh processes: a forked copy of this one could deadlock in polars or torch.
            from joblib import Parallel, delayed

            try:
                jobs = (delayed(_votes)(rules, batch.part(start, PYTHON_ROWS), self.column) for start in starts)
                return Parallel(self.workers, max_nbytes=None)(jobs)
            except (PicklingError, BrokenProcessPool):
                logger.warning("A Python rule cannot be sent to another process, so the rules run in this one.")
                self.workers = 1
        return [_votes(rules, batch.part(start, PYTHON_ROWS), self.column) for start in starts]
