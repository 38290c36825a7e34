"""What each rule does: how often it votes, how it agrees with the others, and how often it is right."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from ..data.columns import TAGGING
from ..data.schema import Columns, Schema, gold_labels, hide_labels, infer_schema, standardize
from ..data.tags import OUTSIDE, tag_set, types_of
from ..errors import InputError
from ..votes import Votes, offsets_of
from .columns import read_votes, stored_votes
from .ruleset import RuleSet
from .storage import word_offsets

Z = 1.959964  # for 95% intervals
EXAMPLE_CHARACTERS, CONTEXT_WORDS = 160, 4


class _Findings:
    """The votes on one dataset, rule after rule, grouped into findings: a row, an entity's span, or one O word."""

    def __init__(self, dataset: Dataset, votes: Votes, tagging: bool) -> None:
        self.dataset, self.votes, self.tagging = dataset, votes, tagging
        self.offsets = word_offsets(dataset) if tagging else np.arange(len(dataset) + 1)
        order = np.argsort(votes.rule, kind="stable")
        self.rule, self.instance, self.label = votes.rule[order], votes.instance[order], votes.label[order]
        self.kind = self.kind_of(self.label)
        continues = np.zeros(len(order), bool)
        if tagging:
            continues[1:] = (np.diff(self.rule) == 0) & (np.diff(self.instance) == 1) & (np.diff(self.kind) == 0)
            continues &= (self.label > 0) & (self.label % 2 == 0) & ~np.isin(self.instance, self.offsets)
        self.first = np.flatnonzero(~continues)  # (findings,) each one's first vote
        self.start = self.instance[self.first]
        self.end = self.start + np.diff(self.first, append=len(order))
        self.vote_bounds = offsets_of(self.count(self.rule))
        self.bounds = offsets_of(self.count(self.rule[self.first]))

    def kind_of(self, labels: np.ndarray) -> np.ndarray:
        """Return the class, or for tags the entity type, so that B-X and I-X agree."""
        return (labels + 1) // 2 if self.tagging else labels

    def count(self, rules: np.ndarray) -> np.ndarray:
        return np.bincount(rules, minlength=len(self.votes.rules))

    def of(self, rule: int) -> np.ndarray:
        return np.arange(self.bounds[rule], self.bounds[rule + 1])

    def signature(self, rule: int) -> bytes:
        votes = slice(self.vote_bounds[rule], self.vote_bounds[rule + 1])
        return self.instance[votes].tobytes() + self.label[votes].tobytes()

    def right(self, gold: np.ndarray) -> np.ndarray:
        """Return which findings are right. A span must have the true type and both true boundaries."""
        kind = self.kind[self.first]
        if not self.tagging:
            return gold[self.start] == kind
        inside = np.append((gold > 0) & (gold % 2 == 0), False)
        run = offsets_of(inside)
        whole = (run[self.end] - run[self.start + 1] == self.end - self.start - 1) & ~inside[self.end]
        return np.where(kind == 0, gold[self.start] == 0, (gold[self.start] == 2 * kind - 1) & whole)

    def quote(self, start: int, end: int) -> str:
        """Return a row's text on one line, or a span in brackets among its neighbours."""
        row = int(np.searchsorted(self.offsets, start, "right") - 1)
        if self.tagging:
            words, start, end = self._cells(row, "tokens"), start - self.offsets[row], end - self.offsets[row]
            before, after = words[max(0, start - CONTEXT_WORDS) : start], words[end : end + CONTEXT_WORDS]
            text = " ".join([*before, f"[{' '.join(words[start:end])}]", *after])
        else:
            text = self._cells(row, "text") if "text" in self.dataset.column_names else f"row {row + 1}"
        text = " ".join(text.split())
        return text if len(text) <= EXAMPLE_CHARACTERS else text[: EXAMPLE_CHARACTERS - 1] + "…"

    def _cells(self, row: int, column: str) -> Any:
        indices = self.dataset._indices  # going through `dataset[row]` would decode every rule's votes
        return self.dataset.data.column(column)[row if indices is None else indices.column(0)[row].as_py()].as_py()


def wilson(correct: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's 95% interval for a share, and NaN where there are no trials."""
    total = np.where(total > 0, total, np.nan)
    centre = (correct + Z**2 / 2) / (total + Z**2)
    half = Z * np.sqrt(correct * (total - correct) / total + Z**2 / 4) / (total + Z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    """Pick from all over the data, which are often sorted."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def _agreement(found: _Findings) -> dict[str, np.ndarray]:
    size = max(1, len(found.votes))
    any_kind = np.zeros(size, found.kind.dtype)
    any_kind[found.instance] = found.kind
    disputed = np.zeros(size, bool)
    disputed[found.instance[found.kind != any_kind[found.instance]]] = True
    return {
        "votes": np.diff(found.bounds),
        "coverage": found.count(found.rule) / size,
        "overlap": found.count(found.rule[found.votes.counts[found.instance] > 1]) / size,
        "conflict": found.count(found.rule[disputed[found.instance]]) / size,
    }


def _accuracy(found: _Findings, gold: np.ndarray, most: int) -> dict[str, Any]:
    judged = gold[found.start] >= 0
    right, rule = found.right(gold) & judged, found.rule[found.first]
    correct, total = found.count(rule[right]), found.count(rule[judged])
    low, high = wilson(correct, total)
    with np.errstate(invalid="ignore"):
        columns = {"correct": correct, "incorrect": total - correct, "precision": correct / total}
        columns |= {"precision_low": low, "precision_high": high}
        if found.tagging:
            truth = gold[found.instance]
            same = (found.kind_of(truth) == found.kind) & (truth >= 0)
            columns["word_precision"] = found.count(found.rule[same]) / found.count(found.rule[truth >= 0])

    def miss(finding: int) -> str:
        start, end = found.start[finding], found.end[finding]
        truth = " ".join(found.votes.labels[label] for label in gold[start:end])
        return f"{found.quote(start, end)} (true: {truth})"

    wrong = judged & ~right
    misses = [_spread(found.of(i)[wrong[found.of(i)]], most) for i in range(len(total))]
    return columns | {"misses": [list(map(miss, chosen)) for chosen in misses]}


def _prepare(dataset: Dataset, rules: RuleSet | None, schema: Schema, names: tuple[str, ...], title: str) -> _Findings:
    dataset = standardize(dataset, schema, title)
    voted = dataset if rules is None else rules.apply(hide_labels(dataset, schema), task=schema.task)
    return _Findings(dataset, read_votes(voted, schema.labels, names), schema.task == TAGGING)


def analyze_rules(
    dataset: Dataset,
    rules: RuleSet | None = None,
    *,
    clean: Dataset | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    columns: Columns | None = None,
    schema: Schema | None = None,
    num_examples: int = 3,
) -> pd.DataFrame:
    """Return a table with a row for each rule, saying what it does. Nothing is trained.

    Args:
        dataset (`Dataset`):
            The rows on which coverage, overlap and conflict are measured.
        rules (`RuleSet`, *optional*):
            The rules to apply. Without them, the votes stored in the datasets are analysed.
        clean (`Dataset`, *optional*):
            Labeled rows on which precision is measured. Defaults to the rows of `dataset` that have a label.
        text_column, label_column (`str`, *optional*):
            Where the usual names are not used. `columns` names all that a [`Columns`] can.
        schema (`Schema`, *optional*):
            The task, where it is known already.
        num_examples (`int`, *optional*, defaults to 3):
            How many hits and misses to quote for each rule.

    Returns:
        A `pandas.DataFrame` indexed by rule. `coverage`, `overlap` and `conflict` are shares of the rows (for tagging,
        the words), as in Snorkel's `LFAnalysis`. `precision`, between `precision_low` and `precision_high`, is that of
        rows or exact spans. `dead` marks a rule without a vote, and `duplicate_of` names an earlier one with the very
        same votes. `attrs` holds figures for the whole set, among them `labels_without_rule`.
    """
    if not isinstance(dataset, Dataset) or not isinstance(rules, RuleSet | None):
        raise InputError(
            "analyze_rules takes a datasets.Dataset, then a RuleSet. Of a stream, collect some rows first."
        )
    if rules is None and stored_votes(dataset) is None:
        raise InputError("There are no rules to analyse, and the data hold no votes. Give the rules (--rules_file).")
    names = rules.names if rules is not None else (stored_votes(dataset) or ((), ()))[0]
    splits = {"train": dataset} if clean is None else {"train": clean, "unlabeled": dataset}
    schema = schema or infer_schema(
        splits, columns=columns or Columns(text=text_column, label=label_column), rules=rules
    )
    tagging = schema.task == TAGGING
    kinds = (OUTSIDE, *types_of(schema.labels, schema.scheme)) if tagging else schema.labels
    if tagging:  # boundaries count here, even where the data's tags have no prefix
        schema = replace(schema, labels=tag_set(kinds), scheme="iob2")

    title = "The dataset" if clean is None else "The clean rows"
    found = _prepare(dataset, rules, schema, names, "The dataset")
    judged = found if clean is None else _prepare(clean, rules, schema, names, title)
    gold = gold_labels(judged.dataset, schema, title)

    voted_for = np.zeros((len(names), len(kinds)), bool)
    for part in (found, judged):
        voted_for[part.rule, part.kind] = True
    dead = voted_for.sum(1) == 0
    first_with: dict[tuple[bytes, bytes], str] = {}
    twins = [first_with.setdefault((found.signature(i), judged.signature(i)), name) for i, name in enumerate(names)]
    meant = {item.name: [item.label] for item in rules or () if item.label}
    hits = [_spread(found.of(i), num_examples) for i in range(len(names))]
    accuracy = _accuracy(judged, gold, num_examples)
    table = {
        "labels": [list(compress(kinds, voted_for[i])) or meant.get(name, []) for i, name in enumerate(names)],
        **_agreement(found),
        **{name: values for name, values in accuracy.items() if name != "misses"},
        "dead": dead,
        "duplicate_of": [None if dead[i] or twins[i] == name else twins[i] for i, name in enumerate(names)],
        "hits": [[found.quote(found.start[hit], found.end[hit]) for hit in chosen] for chosen in hits],
        "misses": accuracy["misses"],
    }
    frame = pd.DataFrame(table, index=pd.Index(names, name="rule"))
    covered = found.votes.counts > 0
    uncovered = () if tagging else _spread(np.flatnonzero(~covered), num_examples)
    frame.attrs = {
        "task": schema.task,
        "rows": len(dataset),
        "clean_rows": len(np.unique(np.searchsorted(judged.offsets, np.flatnonzero(gold >= 0), "right"))),
        "coverage": float(covered.sum() / max(1, len(covered))),
        "labels_without_rule": [kind for k, kind in enumerate(kinds) if k >= tagging and not voted_for[:, k].any()],
        "uncovered": [found.quote(row, row + 1) for row in uncovered],
    }
    return frame
