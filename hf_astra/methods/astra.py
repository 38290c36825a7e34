"""ASTRA's Algorithm 1, and plain self-training, which is the same without a teacher."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances
from ..teacher import RANTeacher
from . import lookalikes, probe, shares, trust, voting
from .phase import Objective, Phase
from .start import first_phase, scarce_kinds
from .weak import clean_only, finetune, pseudo_phase, weak_targets, with_clean

if TYPE_CHECKING:
    from ..training.run import Run

MISLEADING = 0.15  # from this doubt on, a clean fine-tune would undo what the rules taught
MOST_SAY = 0.75  # of the probe, beside the teacher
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
    sources, (sample, logits), doubt, opinion = run.round_sources(), sample_logits(run), 0.0, None
    teacher = run.fit_teacher(sources)
    if teacher.config.aggregation == "evidence":
        doubt, face_values, opinion = judge_student(run)
        if opinion is None or len(run.clean):  # with no clean rows, the probe is all the correction that helps
            teacher.doubt_student(doubt, face_values)
    run.score_teacher(teacher)
    taught = lookalikes.kept(run, sample, sources.label(teacher).logits[: len(sample)], logits)
    if teacher.config.aggregation == "evidence":
        taught = shares.of_relations(run, sample, taught, logits)
    if opinion is None:  # where no rule voted there is only the student's word, so the doubted share is left out
        phase = pseudo_phase(run, sample, probe.smooth(run, taught), doubt * bool(len(run.clean)))
    else:
        mixed = probe.combine(taught, opinion, min(MOST_SAY, 2 * doubt) if len(run.clean) else doubt)
        phase = pseudo_phase(run, sample, shares.settled(probe.smooth(run, mixed), logits, opinion, run.clean))
    return replace(phase, doubt=doubt)


def judge_student(run: "Run") -> tuple[float, np.ndarray, torch.Tensor | None]:
    """Return the doubt, each rule's face value, and the probe's logits on the sample if it knows better."""
    task, clean, (sample, logits) = run.task, run.clean, sample_logits(run)
    on_columns = run.trainer.student.source == "features"
    least = max(trust.TABLE_DOUBT * on_columns, trust.LOPSIDED_DOUBT * trust.is_lopsided(clean, logits))
    doubt, face_values = trust.doubt(task, clean, sample, logits, least)
    if not doubt:
        return doubt, face_values, None
    say, rows = trust.rule_weights(task, sample, logits), run.sample_rows()
    if (opinion := probe.ask(run, say)) is None:
        return doubt, face_values, None
    probes, students = (
        trust.Agreement.of(task, sample.votes, answers.argmax(1).numpy()).kappa(say)
        for answers in (opinion.held_out[rows], logits)
    )
    # With no clean rows the student has trained on these very votes, and proves nothing by agreeing with them.
    if probes > (students if len(clean) else 0):
        return doubt, face_values, opinion.logits[rows]
    # The probe foresees the votes no better, so the doubt stands only if the clean rows alone vouch for the rules.
    stands = not len(clean) or trust.Agreement.of(task, clean.votes, clean.labels).deviations(say) >= trust.SIGNIFICANT
    return doubt * stands, face_values * stands, None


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
    vote = partial(voting.weighted_vote, trust.rule_weights(run.task, *sample_logits(run)))
    table, targets = with_clean(run, run.unlabeled, weak_targets(run, vote), run.args.clean_share)
    return Phase(table, Objective(targets), "pseudo")


def final_teacher(run: "Run") -> RANTeacher:
    rows = np.flatnonzero(run.unlabeled.row_offsets[:-1] < FINAL_INSTANCES)[: min(FINAL_ROWS, run.sample_size)]
    return run.fit_teacher(run.sources(Instances.concat([run.unlabeled.take(rows), run.clean])))
