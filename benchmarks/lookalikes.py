"""What lookalikes do to the labels of a tagger's round 0, on data sets in WRENCH's layout.

python benchmarks/lookalikes.py DATA_ROOT

Each cell is the entity F1 of the labels against the rows' true tags, without lookalikes and then with them. Besides a
set's own rules, it is given keyword lists made from its commonest one-word entities, and a list that misses nothing.
"""

import argparse
import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from hf_astra import AstraTrainingArguments, WeakSupervisionTrainer
from hf_astra.data.arguments import DataArguments
from hf_astra.data.sources import load_splits
from hf_astra.methods import lookalikes, voting
from hf_astra.tasks import Instances, Tagging
from hf_astra.votes import ABSTAIN, Votes

ROWS = {"mitr": 2048, "conll": 2048, "wikigold": 1024, "laptopreview": 2048, "ncbi": 200}
COMPLETE = {
    "conll": "monday tuesday wednesday thursday friday saturday sunday",
    "wikigold": "january february march april june july august september october november december",
    "laptopreview": "mac macbook dell toshiba acer hp asus sony apple gateway lenovo samsung",
    "ncbi": "brca1 brca2 p53 atm apc",
}


def with_lists(task: Tagging, table: Instances, words: np.ndarray, lists: dict[int, list[str]]) -> Instances:
    """Return the table with one keyword rule for each of these entity types, and no other rule."""
    cast = [np.where(np.isin(words, keywords), task.opening[kind], ABSTAIN) for kind, keywords in lists.items()]
    return replace(table, votes=Votes.from_matrix(np.stack(cast, 1), [*map(str, lists)], task.labels))


def cases(name: str, task: Tagging, table: Instances, words: np.ndarray) -> Iterator[tuple[str, Instances]]:
    yield "The set's own rules", table
    if name not in COMPLETE:
        return
    counts, truth = Counter(), task.kinds[table.labels]
    for start, spans in zip(table.row_offsets, task.spans(table.labels, table), strict=False):
        counts.update((words[start + first], truth[start + first]) for first, end, _ in spans if end == first + 1)
    precise = [(word, kind) for (word, kind), _ in counts.most_common() if (truth[words == word] == kind).mean() > 0.6]
    for size in (10, 40):
        lists = {kind: [word for word, its in precise if its == kind][:size] for kind in range(1, len(task.types))}
        yield f"{size} keywords a type", with_lists(task, table, words, lists)
    listed = COMPLETE[name].split()
    complete = with_lists(task, table, words, {1: listed})
    yield "A complete list", replace(complete, labels=task.opening[np.isin(words, listed).astype(int)])


def scores(trainer: WeakSupervisionTrainer, table: Instances) -> str:
    task, vote = trainer.task, partial(voting.seconded_vote, 1 / voting.copies(table.votes))
    run = SimpleNamespace(trainer=trainer, task=task, unlabeled=table, clean=(), title="")
    if (extended := lookalikes.extended(run, vote)) is vote:
        return "Not lists"
    labels = (task.decode(task.weak_targets(table, model), table) for model in (vote, extended))
    return " → ".join(f"{100 * task.score(answers, table)['entity_f1']:.1f}" for answers in labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root")
    root = parser.parse_args().data_root
    logging.disable(logging.WARNING)
    for name, rows in ROWS.items():
        train = load_splits(DataArguments(data_dir=f"{root}/{name}", num_clean=rows), 0).train
        with tempfile.TemporaryDirectory() as scratch:
            args = AstraTrainingArguments(scratch, method="clean", disable_tqdm=True)
            trainer = WeakSupervisionTrainer(None, args, train_dataset=train)
        words = np.array([word.lower() for row in trainer.setup.datasets["train"]["tokens"] for word in row])
        for case, table in cases(name, trainer.task, trainer.setup.corpus.clean, words):
            print(f"{name:<13} {case:<20} {scores(trainer, table)}", flush=True)


if __name__ == "__main__":
    main()
