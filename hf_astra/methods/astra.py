"""ASTRA's Algorithm 1, and plain self-training, which is the same without a teacher."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances
from ..teacher import RANTeacher
from . import trust
from .phase import Objective, Phase
from .weak import clean_only, finetune, weak_phase, weak_targets, with_clean, with_rare_repeated

if TYPE_CHECKING:
    from ..training.run import Run

MISLEADING = 0.5  # from this doubt on, a fine-tune on the clean rows would undo what the rules taught
FINAL_ROWS, FINAL_INSTANCES = 1024, 12_000  # the most that the saved teacher is fitted on


def astra(run: "Run") -> None:
    first = "weak" if not len(run.clean) else "clean and weak" if len(scarce_kinds(run)) else "clean"
    run.train(first, lambda: first_phase(run))
    run.end_round(mendable=_has_both(run))
    for _ in islice(run.rounds(), 1):
        if rules_teach(run):
            run.train("rule labels", lambda: rule_phase(run))
            if not trust.rules_are_precise(run.task, run.clean, run.unlabeled):
                finetune(run)
            run.end_round()
    rounds(run, teacher_phase)


def self_train(run: "Run") -> None:
    clean_only(run)
    rounds(run, student_phase)


def rounds(run: "Run", build: Callable[["Run"], Phase]) -> None:
    for _ in run.rounds():
        run.train("pseudo-labels", partial(build, run))
        if max(phase.get("doubt", 0) for phase in run.history.phases[: run.phase]) < MISLEADING:
            finetune(run)
        run.end_round()


def student_phase(run: "Run") -> Phase:
    sample = run.sample()
    return pseudo_phase(run, sample, run.view(sample).logits / run.teacher_config.student_temperature)


def teacher_phase(run: "Run") -> Phase:
    """Steps 2.1 and 2.2: fit a teacher to the student's view of the sample and the clean rows, and label."""
    sources, (sample, logits), doubt = run.round_sources(), sample_logits(run), 0.0
    teacher = run.fit_teacher(sources)
    if teacher.config.aggregation == "evidence":
        doubt, face_values = trust.doubt(run.task, run.clean, sample, logits)
        teacher.doubt_student(doubt, face_values)
    run.score_teacher(teacher)
    return pseudo_phase(run, sample, sources.label(teacher).logits[: len(sample)], doubt)


def pseudo_phase(run: "Run", sample: Instances, logits: torch.Tensor, doubt: float = 0.0) -> Phase:
    targets = run.task.posterior(logits / run.args.pseudo_label_temperature, sample)
    if not run.args.soft_labels:
        targets = torch.eye(targets.shape[1])[targets.argmax(1)]
    if len(run.clean):  # where no rule voted there is only the student's word, so the doubted share is left out
        unvoted = np.flatnonzero(sample.votes.counts == 0)
        targets[unvoted[: int(doubt * len(unvoted))]] = 0
    if run.args.clean_share:  # Eq. 1's first term
        sample, targets = with_clean(run, sample, targets, run.args.clean_share)
    return Phase(sample, Objective(targets), "pseudo", doubt=doubt)


def rules_teach(run: "Run") -> bool:
    """Return whether round 1 should train on the rules' vote, which it does where the student cannot judge them."""
    if (recorded := run.recorded()) is not None:
        return recorded == "rule labels"
    if not _has_both(run):
        return False
    return "collapse" in run.history.rounds[0] or trust.rules_are_precise(run.task, run.clean, run.unlabeled)


def _has_both(run: "Run") -> bool:
    """Return whether there are clean rows and votes. With no clean rows, round 0 is the rules' own."""
    return bool(len(run.clean) and len(run.unlabeled.votes.rule))


def sample_logits(run: "Run") -> tuple[Instances, torch.Tensor]:
    sample = run.sample()
    return sample, run.round_sources().student_logits[: len(sample)]


def rule_phase(run: "Run") -> Phase:
    vote = partial(trust.weighted_vote, trust.rule_weights(run.task, *sample_logits(run)))
    table, targets = with_clean(run, run.unlabeled, weak_targets(run, vote), run.args.clean_share)
    return Phase(table, Objective(targets), "pseudo")


def final_teacher(run: "Run") -> RANTeacher:
    rows = np.flatnonzero(run.unlabeled.row_offsets[:-1] < FINAL_INSTANCES)[: min(FINAL_ROWS, run.sample_size)]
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
