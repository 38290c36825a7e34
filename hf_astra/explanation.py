"""Why the teacher answered as it did: the votes, and the weight of each source."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset

from .data.arrow import to_list
from .tasks import Instances, Task
from .teacher import RANTeacher
from .teacher.fitting import Sources


@dataclass(frozen=True)
class Source:
    """One source's say. `weight` is its attention, from 0 to 1.

    `evidence` is how far its vote moves the log odds of its label against the others' mean, weight included. It is
    None for the student, and for a teacher that averages.
    """

    name: str
    label: str
    weight: float
    evidence: float | None = None


@dataclass(frozen=True)
class Decision:
    """The answers for a row, or for one word of it. `sources` starts with the student."""

    word: str | None
    student: str
    student_score: float
    teacher: str
    teacher_score: float
    sources: list[Source]


@dataclass(frozen=True)
class Explanation:
    """A row's decisions: one for a classifier; for a tagger, one for each word that was voted on or tagged.

    `student` and `teacher` are their answers, as `Predictor` gives them.
    """

    text: str
    student: dict[str, Any]
    teacher: dict[str, Any]
    decisions: list[Decision]

    def __str__(self) -> str:
        lines = [self.text]
        for decision in self.decisions:
            word = f"{decision.word}: " if decision.word is not None else ""
            lines.append(
                f"  {word}teacher {decision.teacher} ({decision.teacher_score:.2f}), "
                f"student {decision.student} ({decision.student_score:.2f})"
            )
            for source in decision.sources:
                evidence = "" if source.evidence is None else f"  evidence {source.evidence:+.2f}"
                lines.append(f"    {source.name:<24} {source.label:<16} weight {source.weight:.2f}{evidence}")
        return "\n".join(lines)


def explain(task: Task, teacher: RANTeacher, rows: Dataset, table: Instances, sources: Sources) -> list[Explanation]:
    output, votes, names = sources.label(teacher), table.votes, task.labels
    logits = (sources.student_logits, output.logits)
    student, taught = (task.decode(values, table) for values in logits)
    scores = [values.softmax(1).amax(1).tolist() for values in logits]
    weights, evidence = output.rule_attention.tolist(), teacher.vote_evidence(votes, output.rule_attention)
    tagging = task.schema.task == "tagging"
    words = [word for row in to_list(rows, "tokens") for word in row] if tagging else [None] * len(table)
    decisions: list[list[Decision]] = [[] for _ in table.rows]
    for i in np.flatnonzero((votes.counts > 0) | (student > 0) | (taught > 0) | (not tagging)):
        said = [Source("student", names[student[i]], float(output.student_attention[i]))]
        for v in range(votes.offsets[i], votes.offsets[i + 1]):
            strength = None if evidence is None else float(evidence[v])
            said.append(Source(votes.rules[votes.rule[v]], names[votes.label[v]], weights[v], strength))
        decision = Decision(words[i], names[student[i]], scores[0][i], names[taught[i]], scores[1][i], said)
        decisions[table.row[i]].append(decision)
    answers = (task.answers(values, table, rows) for values in logits)
    return [Explanation(*row) for row in zip(row_texts(task, rows), *answers, decisions, strict=True)]


def row_texts(task: Task, rows: Dataset) -> list[str]:
    """Return each standardized row as one text, which a tagger's entity offsets point into."""
    if task.schema.task == "tagging" and "word_offsets" not in rows.column_names:
        return [" ".join(words) for words in to_list(rows, "tokens")]
    names = [name for name in ("text", "text_pair") if getattr(task.schema.columns, name)]
    cells = [to_list(rows, name) for name in names or task.schema.columns.features]
    return [" | ".join(map(str, row)) for row in zip(*cells, strict=True)]
