"""`report.html`: one self-contained page on a run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .data.arrow import take_rows
from .explanation import Explanation, explain
from .rules import analyze_rules, stored_votes
from .templating import render
from .training.results import headline, verdict

if TYPE_CHECKING:
    from .training.trainer import WeakSupervisionTrainer

SAMPLE_ROWS, EXAMPLES, LEAST_TRUSTED, MOST_CLASSES = 200, 6, 10, 30


def report_page(trainer: "WeakSupervisionTrainer") -> str:
    results = trainer.results
    trust, examples = _teacher_findings(trainer)
    rules = _rule_findings(trainer)
    metric = results["metric"]
    points = {
        who: [(r["round"], r[who][metric]) for r in results["rounds"] if r[who]] for who in ("student", "teacher")
    }
    values = [value for line in points.values() for _, value in line] or [0, 1]
    return render(
        "report.html",
        results=results,
        verdict=verdict(results),
        test=headline(results.get("test", {})),
        points=points,
        floor=max(0, np.floor(min(values) * 20 - 0.2) / 20),
        ceiling=min(1, np.ceil(max(values) * 20 + 0.2) / 20),
        confusion=_confusion(results),
        rules=rules,
        least_trusted=[{**rules.get(name, {}), "name": name, "trust": value} for name, value in trust[:LEAST_TRUSTED]],
        evidence=trainer.teacher is not None and trainer.teacher.config.aggregation == "evidence",
        examples=[(example, _highlight(example)) for example in examples] if trainer.args.report_examples else [],
    )


def _confusion(results: dict[str, Any]) -> dict[str, Any] | None:
    """Return the test rows' confusion matrix or else the held-out rows', cut down to the commonest classes."""
    source = "test" if "test_confusion" in results else "held-out"
    if not (found := results.get("test_confusion") or results.get("confusion")):
        return None
    counts = np.array(found["counts"])
    kept = np.sort(np.argsort(-counts.sum(1), kind="stable")[:MOST_CLASSES])
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    rows = [(found["labels"][i], list(zip(counts[i, kept], shares[i, kept], strict=True))) for i in kept]
    return {"source": source, "rows": rows}


def _rule_findings(trainer: "WeakSupervisionTrainer") -> dict[str, dict[str, Any]]:
    """Return each rule's coverage, and its precision on the validation rows or else on the clean ones."""
    voted = {name: rows for name, rows in trainer.setup.datasets.items() if stored_votes(rows)}
    if not voted:
        return {}
    source = next((name for name in ("validation", "train") if name in voted), None)
    rows = voted.get("unlabeled") or voted[source or "train"]
    frame = analyze_rules(rows, clean=voted.get(source or ""), schema=trainer.task.schema, num_examples=0)
    found = frame.assign(source=source).to_dict("index")
    return {name: found[name] for name in trainer.setup.rule_names}


def _teacher_findings(trainer: "WeakSupervisionTrainer") -> tuple[list[tuple[str, float]], list[Explanation]]:
    """Return the rules by the teacher's mean trust in their votes, least first, and some rows explained."""
    teacher, setup = trainer.teacher, trainer.setup
    name, whole = (
        ("unlabeled", setup.corpus.unlabeled) if len(setup.corpus.unlabeled) else ("train", setup.corpus.clean)
    )
    votes = whole.votes
    if teacher is None or not len(votes.rule):
        return [], []
    # A few rows of every rule, and then any rows with a vote.
    order = np.argsort(votes.rule, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(votes.rule[order], votes.rule[order])
    candidates = whole.row[votes.instance[order[np.argsort(rank, kind="stable")]]]
    rows = candidates[np.sort(np.unique(candidates, return_index=True)[1])]
    rows = rows[: max(EXAMPLES, min(SAMPLE_ROWS, int(20 * SAMPLE_ROWS / whole.lengths.mean())))]
    table = whole.take(rows)
    sources = trainer.predictor.sources(table)
    attention = sources.label(teacher).rule_attention
    evidence = teacher.vote_evidence(table.votes, attention)
    totals = np.bincount(table.votes.rule, (attention if evidence is None else evidence).numpy())
    counts = np.bincount(table.votes.rule)
    trust = sorted(((votes.rules[i], totals[i] / counts[i]) for i in np.flatnonzero(counts)), key=lambda item: item[1])
    explained = explain(trainer.task, teacher, take_rows(setup.datasets[name], rows), table, sources)
    overruled = [e for e in explained if any(d.student != d.teacher for d in e.decisions)][: EXAMPLES // 2]
    return trust, [*overruled, *(e for e in explained if e not in overruled)][:EXAMPLES]


def _highlight(example: Explanation) -> list[tuple[str, str | None]]:
    """Cut a text into pieces, each with the type that the teacher gave it, if any."""
    pieces: list[tuple[str, str | None]] = []
    done = 0
    for entity in example.teacher.get("entities", ()):
        pieces += [(example.text[done : entity["start"]], None), (entity["text"], entity["label"])]
        done = entity["end"]
    return [*pieces, (example.text[done:], None)]
