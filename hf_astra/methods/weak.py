"""The baselines that train on clean labels, on a label model's labels, or on both."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..label_models import GenerativeModel, MajorityVote
from ..tasks import Instances
from ..tasks.base import LabelModel
from ..votes import Votes
from .phase import Objective, Phase, clean_phase

if TYPE_CHECKING:
    from ..training.run import Run


def majority(votes: Votes) -> np.ndarray:
    return MajorityVote(len(votes.labels)).predict_proba(votes)


def snorkel(votes: Votes) -> np.ndarray:
    return GenerativeModel(len(votes.labels)).fit(votes).predict_proba(votes)


def weak_phase(
    run: "Run", label_model: LabelModel = majority, objective: Callable[[torch.Tensor], Objective] = Objective
) -> Phase:
    """Train on as many unlabeled rows, for as many steps, as all of ASTRA's rounds would."""
    table = run.unlabeled
    return Phase(table, objective(run.task.weak_targets(table, label_model)), "pseudo", max(1, run.num_rounds))


def with_clean(run: "Run", phase: Phase, share: float) -> Phase:
    """Mix in the clean rows, repeated until they are `share` times as many as the phase's own, and at least once."""
    if not len(run.clean):
        return phase
    copies = [run.clean] * max(1, round(share * len(phase.table.rows) / len(run.clean.rows)))
    targets = [phase.objective.targets * phase.objective.weights[:, None], *(part.one_hot() for part in copies)]
    return Phase(Instances.concat([phase.table, *copies]), Objective(torch.cat(targets)), phase.kind, phase.rounds)


def finetune(run: "Run") -> None:
    run.train("clean fine-tune", lambda: clean_phase(run.clean, "finetune"))


def clean_only(run: "Run") -> None:
    run.train("clean", lambda: clean_phase(run.clean))
    run.end_round()


def weak_only(run: "Run", label_model: LabelModel) -> None:
    run.train("weak", lambda: weak_phase(run, label_model))
    run.end_round()


def clean_and_weak(run: "Run", label_model: LabelModel) -> None:
    run.train("clean and weak", lambda: with_clean(run, weak_phase(run, label_model), run.args.clean_share))
    run.end_round()


def weak_then_clean(run: "Run", label_model: LabelModel) -> None:
    run.train("weak", lambda: weak_phase(run, label_model))
    run.train("clean", lambda: clean_phase(run.clean))
    run.end_round()
