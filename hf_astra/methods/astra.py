"""ASTRA's Algorithm 1, and plain self-training, which is the same without a teacher."""

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances
from ..teacher import RANTeacher
from .phase import Objective, Phase
from .weak import clean_only, finetune, majority, weak_phase, weak_targets, with_clean, with_rare_repeated

if TYPE_CHECKING:
    from ..training.run import Run

FINAL_ROWS, FINAL_INSTANCES = 1024, 12_000  # the most that the saved teacher is fitted on
PRECISE, FEWEST_VOTES = 0.95, 20


def astra(run: "Run") -> None:
    first = "weak" if not len(run.clean) else "clean and weak" if len(scarce_kinds(run)) else "clean"
    run.train(first, lambda: first_phase(run))
    run.end_round()
    if rules_are_precise(run):
        for _ in islice(run.rounds(), 1):
            run.train("rule labels", lambda: rule_phase(run))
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
    """Steps 2.1 and 2.2: fit a teacher to the student's view of the sample and the clean rows, and label."""
    sources = run.sources(Instances.concat([sample, run.clean]))
    teacher = run.fit_teacher(sources)
    run.score_teacher(teacher)
    return sources.label(teacher).logits[: len(sample)]


def rules_are_precise(run: "Run") -> bool:
    """Return whether the rules alone, with every class among them, are nearly always right and nearly never at odds.

    The teacher judges rules by the student, so it cannot mend a student that is sure and wrong. Rules this good can.
    Clean rows alone cannot show it, since rules are often written from them: the unlabeled rows must agree too.
    """
    kinds, votes = run.task.kinds, run.unlabeled.votes
    if len(run.clean.votes.label) < FEWEST_VOTES or len(np.unique(kinds[votes.label])) < len(run.task.types):
        return False
    weak = run.task.weak_targets(run.clean, majority).numpy()
    answered = weak.any(1)
    answers, truth = kinds[weak.argmax(1)][answered], kinds[run.clean.labels][answered]
    recall = min((answers[truth == kind] == kind).mean() for kind in np.unique(truth))
    disputed = np.unique(votes.instance[kinds[votes.label] != kinds[votes.label[votes.offsets[votes.instance]]]])
    overlapping = (votes.counts > 1).sum()
    return bool(recall >= PRECISE and overlapping >= FEWEST_VOTES and len(disputed) <= (1 - PRECISE) * overlapping)


def rule_phase(run: "Run") -> Phase:
    table, targets = with_clean(run, run.unlabeled, weak_targets(run), run.args.clean_share)
    return Phase(table, Objective(targets), "pseudo")


def final_teacher(run: "Run") -> RANTeacher:
    rows = np.flatnonzero(run.unlabeled.row_offsets[:-1] < FINAL_INSTANCES)[:FINAL_ROWS]
    return run.fit_teacher(run.sources(Instances.concat([run.unlabeled.take(rows), run.clean])))


def scarce_kinds(run: "Run") -> np.ndarray:
    """Return the classes, or entity types, that rules vote for and that one clean row has, or none."""
    kinds, clean = run.task.kinds, run.clean
    voted = np.unique(kinds[run.unlabeled.votes.label])
    return voted[np.array([len(np.unique(clean.row[kinds[clean.labels] == kind])) < 2 for kind in voted], bool)]


def first_phase(run: "Run") -> Phase:
    """Step 1. A student never predicts a class that it has hardly seen, so the rules supply rows of any such."""
    if not len(run.clean):
        return weak_phase(run)
    tables = [with_rare_repeated(run)]
    targets = [tables[0].one_hot()]
    weak = weak_targets(run)
    for kind in scarce_kinds(run):
        chosen = (run.task.kinds[weak.argmax(1)] == kind) & (run.unlabeled.votes.counts > 0)
        share = len(run.clean.rows) // len(np.unique(run.task.kinds[run.clean.labels]))
        rows = np.unique(run.unlabeled.row[chosen])[: max(4, share)]
        tables.append(run.unlabeled.take(rows))
        targets.append((weak * torch.from_numpy(chosen)[:, None])[np.isin(run.unlabeled.row, rows)])
    return Phase(Instances.concat(tables), Objective(torch.cat(targets)), "clean")
