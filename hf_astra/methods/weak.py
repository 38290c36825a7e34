"""The baselines that train on clean labels, on a label model's labels, or on both."""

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


def weak_targets(run: "Run", label_model: LabelModel = majority) -> torch.Tensor:
    return run.task.weak_targets(run.unlabeled, label_model)


def long_phase(run: "Run", table: Instances, objective: Objective) -> Phase:
    """A baseline gets the unlabeled rows, and the steps, of all ASTRA's planned rounds at once."""
    return Phase(table, objective, "pseudo", max(1, run.num_rounds))


def weak_phase(run: "Run", label_model: LabelModel = majority) -> Phase:
    return long_phase(run, run.unlabeled, Objective(weak_targets(run, label_model)))


def with_clean(run: "Run", table: Instances, targets: torch.Tensor, share: float) -> tuple[Instances, torch.Tensor]:
    """Add the clean rows, repeated until they are `share` times the rows that have a target, and at least once."""
    rows = len(np.unique(table.row[targets.sum(1).numpy() > 0]))
    copies = max(1, round(share * rows / max(1, len(run.clean.rows))))
    return Instances.concat([table, *[run.clean] * copies]), torch.cat([targets, *[run.clean.one_hot()] * copies])


def pseudo_phase(run: "Run", sample: Instances, logits: torch.Tensor, left_out: float = 0.0) -> Phase:
    """Train on these labels, without a share `left_out` of the instances that have no vote."""
    targets = run.task.posterior(logits / run.args.pseudo_label_temperature, sample)
    if not run.args.soft_labels:
        targets = torch.eye(targets.shape[1])[targets.argmax(1)]
    unvoted = np.flatnonzero(sample.votes.counts == 0)
    targets[unvoted[: int(left_out * len(unvoted))]] = 0
    if run.args.clean_share:  # Eq. 1's first term
        sample, targets = with_clean(run, sample, targets, run.args.clean_share)
    return Phase(sample, Objective(targets), "pseudo")


def with_rare_repeated(run: "Run") -> Instances:
    """Return the clean rows, with those of a rare class repeated up to half of an even share.

    One row among dozens is too seldom in a batch to be learned, and self-training then forgets its class for good.
    """
    clean, kinds = run.clean, run.task.kinds[run.clean.labels]
    groups = [np.unique(clean.row[kinds == kind]) for kind in np.unique(kinds)]
    wanted = len(clean.rows) / len(groups) / 2
    repeats = [np.tile(rows, int(np.ceil(wanted / len(rows))) - 1) for rows in groups]
    return clean.take(np.concatenate([np.arange(len(clean.rows)), *repeats]))


def train_clean(run: "Run") -> None:
    run.train("clean", lambda: clean_phase(with_rare_repeated(run)))


def finetune(run: "Run") -> None:
    if len(run.clean) and run.args.clean_finetune_steps != 0:
        run.train("clean fine-tune", lambda: clean_phase(with_rare_repeated(run), "finetune"))


def clean_only(run: "Run") -> None:
    train_clean(run)
    run.end_round()


def weak_only(run: "Run", label_model: LabelModel) -> None:
    run.train("weak", lambda: weak_phase(run, label_model))
    run.end_round()


def clean_and_weak(run: "Run", label_model: LabelModel) -> None:
    def phase() -> Phase:
        table, targets = with_clean(run, run.unlabeled, weak_targets(run, label_model), run.args.clean_share)
        return long_phase(run, table, Objective(targets))

    run.train("clean and weak", phase)
    run.end_round()


def weak_then_clean(run: "Run", label_model: LabelModel) -> None:
    run.train("weak", lambda: weak_phase(run, label_model))
    clean_only(run)
