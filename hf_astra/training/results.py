"""`results.json`, and the summary that ends a run."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..methods.weak import majority
from ..tasks import Instances, Task
from . import judging
from .arguments import AstraTrainingArguments
from .setup import Setup

FORMAT_VERSION = 1
_BASELINES = {
    "clean": "on the clean rows alone",
    "weak": "on the rules' labels",
    "clean and weak": "on the clean rows (and on rules for classes with under two of them)",
}


def collect(
    args: AstraTrainingArguments, setup: Setup, task: Task, outcome: dict[str, Any], seconds: dict[str, float]
) -> dict[str, Any]:
    corpus = setup.corpus
    spent: Counter[str] = Counter()
    for phase in outcome["phases"]:
        spent.update(phase["seconds"] if phase["run"] == "main" else {"folds": sum(phase["seconds"].values())})
    model = setup.model_name
    return {
        "format_version": FORMAT_VERSION,
        "method": args.method,
        "task": task.schema.task,
        "student": setup.kind,
        "model": model if model and not Path(model).exists() else None,  # a local path stays on this machine
        "seed": args.seed,
        "labels": list(task.labels),
        "metric": task.metric,
        **({"entity_mode": "seqeval strict IOB2, by word"} if task.schema.task == "tagging" else {}),
        "labels_used": {
            "train": len(corpus.clean.rows),
            "validation": 0 if corpus.validation is None else len(corpus.validation.rows),
            "trained_on_validation": args.train_on_validation and corpus.validation is not None,
        },
        "unlabeled_rows": len(corpus.unlabeled.rows),
        "num_rules": len(setup.rule_names),
        **outcome,
        "warnings": setup.warnings,
        "seconds": {**spent, **seconds},
    }


def test_scores(
    task: Task, table: Instances, scores: dict[str, float], student: torch.Tensor, teacher: torch.Tensor | None
) -> dict[str, Any]:
    """Return the student's test scores with an interval, and those of the teacher and of the rules' majority vote."""
    predicted = task.decode(student, table)
    found: dict[str, Any] = {
        "test": scores,
        "test_confusion": judging.confusion(task, table, student),
        "test_rows": len(table.rows),
        "test_intervals": {task.metric: judging.interval(judging.bootstrap(task.tallies(predicted, table))[0])},
    }
    if "accuracy" in scores:
        hits = np.c_[predicted == table.labels, np.ones(len(table))][:, None]
        found["test_intervals"]["accuracy"] = judging.interval(judging.bootstrap(hits)[0])
    if teacher is not None:
        found["test_teacher"] = task.score(task.decode(teacher, table), table)
    if len(table.votes.rule):  # as in the papers, ties and rows with no vote fall at random
        votes = task.weak_targets(table, majority)
        votes += 1e-3 * torch.from_numpy(np.random.default_rng(0).random(votes.shape))
        found["test_majority_vote"] = task.score(task.decode(votes, table), table)
    return found


def headline(scores: dict[str, float]) -> dict[str, float]:
    """Return the overall scores, without those of each class."""
    names = ("accuracy", "macro_f1", "entity_f1", "entity_precision", "entity_recall", "token_macro_f1")
    return {name: scores[name] for name in names if name in scores}


def verdict(results: dict[str, Any]) -> str:
    """Say in a sentence or two whether the rules helped."""
    found = results["did_rules_help"]
    if found is None and len(results["rounds"]) < 2:
        return "No self-training round was run, so there is nothing to compare with the first student."
    if found is None:
        return "Whether the rules helped was not measured: that takes a validation set, or folds of 12 or more rows."
    answer = {"yes": "Yes", "no": "No", "unclear": "Not clearly: the difference is within the noise"}[found["answer"]]
    ruled = results["num_rules"] and results["method"] == "astra" and found["baseline"] != "weak"
    question, baseline = "the rules and unlabeled rows" if ruled else "self-training", _BASELINES[found["baseline"]]
    rows = (
        f"{found['rows']} {'validation rows' if found['source'] == 'validation' else 'clean rows, held out in folds'}"
    )
    low, high = (100 * bound for bound in found["interval"])
    kept = " The first student was kept." if results["best_round"] == 0 else ""
    return (
        f"Did {question} help? {answer}. {found['metric']} went from {100 * found['before']:.1f}, trained {baseline}, "
        f"to {100 * found['after']:.1f} on {rows} "
        f"({100 * found['gain']:+.1f}, 95% interval {low:+.1f} to {high:+.1f}).{kept}"
    )


def summary(results: dict[str, Any]) -> str:
    """Return the table of rounds, where they have scores, and then the verdict and any notes."""
    table = _rounds(results) if results["labels_used"]["validation"] else []
    return "\n".join([*table, "", verdict(results), *results["notes"]])


def _rounds(results: dict[str, Any]) -> list[str]:
    metric = results["metric"]
    lines = ["", f"round  student  teacher  seconds   (validation {metric})"]
    for record in results["rounds"]:
        scores = (f"{100 * record[who][metric]:.1f}" if record[who] else "-" for who in ("student", "teacher"))
        kept = "   kept" if record["round"] == results["best_round"] else ""
        lines.append(f"{record['round']:>5}  {'  '.join(f'{s:>7}' for s in scores)}  {record['seconds']:>7.0f}{kept}")
    return lines
