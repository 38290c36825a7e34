"""ASTRA's Algorithm 1, and plain self-training, which is the same without a teacher."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances
from ..teacher import RANTeacher
from .phase import Objective, Phase
from .weak import clean_only, finetune, weak_phase, weak_targets, with_clean

if TYPE_CHECKING:
    from ..training.run import Run

FINAL_SAMPLE = 1024  # rows that the saved teacher is fitted on


def astra(run: "Run") -> None:
    run.train("clean" if len(run.clean) else "weak", lambda: first_phase(run))
    run.end_round()
    rounds(run, teacher_logits)


def self_train(run: "Run") -> None:
    clean_only(run)
    rounds(run, lambda run, sample: run.view(sample).logits / run.teacher_config.student_temperature)


def rounds(run: "Run", label: Callable[["Run", Instances], torch.Tensor]) -> None:
    for _ in run.rounds():
        run.train("pseudo-labels", lambda: pseudo_phase(run, label))
        finetune(run)
        run.end_round()


def pseudo_phase(run: "Run", label: Callable[["Run", Instances], torch.Tensor]) -> Phase:
    sample = run.sample()
    targets = run.task.posterior(label(run, sample) / run.args.pseudo_label_temperature, sample)
    if not run.args.soft_labels:
        targets = torch.eye(targets.shape[1])[targets.argmax(1)]
    if run.args.clean_share:  # Eq. 1's first term
        sample, targets = with_clean(run, sample, targets, run.args.clean_share)
    return Phase(sample, Objective(targets), "pseudo")


def teacher_logits(run: "Run", sample: Instances) -> torch.Tensor:
    """Steps 2.1 and 2.2: fit a teacher to the student's view of the clean rows and the sample, and label the sample."""
    sources = run.sources(Instances.concat([sample, run.clean]))
    teacher = run.fit_teacher(sources)
    run.score_teacher(teacher)
    return sources.label(teacher).logits[: len(sample)]


def final_teacher(run: "Run") -> RANTeacher:
    rows = np.arange(min(FINAL_SAMPLE, len(run.unlabeled.rows)))
    return run.fit_teacher(run.sources(Instances.concat([run.unlabeled.take(rows), run.clean])))


def unseen_kinds(run: "Run") -> np.ndarray:
    """Return the classes, or entity types, that rules vote for and no clean row has."""
    return np.setdiff1d(run.task.kinds[run.unlabeled.votes.label], run.task.kinds[run.clean.labels])


def first_phase(run: "Run") -> Phase:
    """Step 1. A student never predicts a class that it has not seen, so the rules stand in where clean rows lack one."""
    if not len(run.clean):
        return weak_phase(run)
    tables, targets = [run.clean], [run.clean.one_hot()]
    weak = weak_targets(run)
    for kind in unseen_kinds(run):
        chosen = (run.task.kinds[weak.argmax(1)] == kind) & (run.unlabeled.votes.counts > 0)
        share = len(run.clean.rows) // len(np.unique(run.task.kinds[run.clean.labels]))
        rows = np.unique(run.unlabeled.row[chosen])[: max(4, share)]
        tables.append(run.unlabeled.take(rows))
        targets.append((weak * torch.from_numpy(chosen)[:, None])[np.isin(run.unlabeled.row, rows)])
    return Phase(Instances.concat(tables), Objective(torch.cat(targets)), "clean")
