"""From the user's datasets to the tables that a method trains on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from datasets import Dataset, IterableDataset, concatenate_datasets

from ..data.arrow import column_types, from_table, take_rows, to_table, with_columns
from ..data.inputs import input_columns
from ..data.schema import Schema, hide_labels, standardize
from ..errors import InputError
from ..rules import RuleSet, drop_votes, is_vote_column, stored_votes
from ..tasks import Instances

STREAM_BUFFER = 10_000


@dataclass(frozen=True)
class Corpus:
    """What a method may train on. The unlabeled rows are in random order and have no labels."""

    clean: Instances
    unlabeled: Instances
    validation: Instances | None
    exemplars: dict[int, int]  # rule -> the clean row that it was written from

    def without(self, held_out: np.ndarray) -> "Corpus":
        """Return the corpus of a fold: the given clean rows become its validation set."""
        kept = np.setdiff1d(np.arange(len(self.clean.rows)), held_out)
        return replace(self, clean=self.clean.take(kept), validation=self.clean.take(held_out), exemplars={})

    def fingerprints(self) -> dict[str, str]:
        """Return digests of the votes and the labels."""
        rules, labels = hashlib.sha256(), hashlib.sha256()
        for table in (self.clean, self.unlabeled, self.validation):
            if table is not None:
                votes = table.votes
                rules.update(repr(votes.rules).encode() + np.r_[votes.offsets, votes.rule, votes.label].tobytes())
                labels.update(repr(votes.labels).encode() + table.labels.tobytes())
        return {"the rules' votes": rules.hexdigest(), "the labels": labels.hexdigest()}


def input_digest(datasets: Mapping[str, Dataset], schema: Schema) -> str:
    """Return a digest of all that the student reads."""
    digest = hashlib.sha256()
    for name, rows in datasets.items():
        for column in to_table(rows, list(input_columns(column_types(rows), schema, name))).columns:
            for start in range(0, len(column), 1000):
                digest.update(repr(column[start : start + 1000].to_pylist()).encode())
    return digest.hexdigest()


def prepare(dataset: Dataset, schema: Schema, rules: RuleSet | None, name: str) -> Dataset:
    """Standardize rows and vote on them afresh, so that the stored votes of an edited rule are never used."""
    dataset = standardize(dataset, schema, name)
    if rules is None:
        return dataset
    try:
        voted = rules.apply(hide_labels(dataset, schema), task=schema.task)  # a Python rule sees every other column
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__
    votes = [column for column in voted.column_names if is_vote_column(column)]
    return with_columns(drop_votes(dataset), {column: to_table(voted, [column])[0] for column in votes})


def draw_pool(
    parts: list[Dataset | IterableDataset], size: int, schema: Schema, rules: RuleSet | None, seed: int, name: str
) -> Dataset | None:
    """Return at most `size` unlabeled rows in random order, prepared. No other row is read, and no label."""
    sources = [
        Dataset.from_list(list(part.with_format(None).shuffle(seed=seed, buffer_size=STREAM_BUFFER).take(size)))
        if isinstance(part, IterableDataset)
        else part
        for part in parts
    ]
    rng, total = np.random.default_rng(seed), sum(map(len, sources))
    chosen, drawn = np.sort(rng.choice(total, min(size, total), replace=False)), []
    for source in sources:
        rows, chosen = chosen[chosen < len(source)], chosen[chosen >= len(source)] - len(source)
        if len(rows):
            source = hide_labels(source, schema)
            try:
                drawn.append(prepare(take_rows(source, rows), schema, rules, name))
            except InputError:
                prepare(source, schema, rules, name)  # fails the same way, with the row's number in the corpus
                raise
    if not drawn:
        return None
    shared = [
        name for name in drawn[0].column_names if all(p.features.get(name) == drawn[0].features[name] for p in drawn)
    ]
    pool = concatenate_datasets([part.select_columns(shared) for part in drawn]) if len(drawn) > 1 else drawn[0]
    return from_table(to_table(pool, rows=rng.permutation(len(pool))), pool.features)


def rule_names(datasets: Mapping[str, Dataset | IterableDataset], rules: RuleSet | None) -> tuple[str, ...]:
    """Return the run's rules, after checking that any stored votes are theirs."""
    found = {f"the {name} set": stored[0] for name, rows in datasets.items() if (stored := stored_votes(rows))}
    source, names = ("the rule set", rules.names) if rules is not None else next(iter(found.items()), ("", ()))
    for place, stored_names in found.items():
        others = set(stored_names) - set(names) if rules is not None else set(stored_names) ^ set(names)
        if others:
            raise InputError(
                f"The votes in {place} were made by other rules than {source}: only one has {min(others)!r}. "
                "Apply the same rules everywhere, or remove the stored votes with hf_astra.rules.drop_votes."
            )
    if found and rules is None and "unlabeled" in datasets and "the unlabeled set" not in found:
        raise InputError(f"The unlabeled set holds no votes, though {source} does. Pass the rules, or add its votes.")
    return tuple(names)
