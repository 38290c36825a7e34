"""How often a round's labels give each class. Left alone, self-training lets a rare class dwindle or swell."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances
from . import voting
from .probe import SHARPNESS

if TYPE_CHECKING:
    from ..training.run import Run


def settled(logits: torch.Tensor, student: torch.Tensor, opinion: torch.Tensor, clean: Instances) -> torch.Tensor:
    """The student, a second opinion and the clean rows can each be far off on a class's share: take the middle one."""
    answers = student.argmax(1), opinion.argmax(1), torch.from_numpy(clean.labels) if len(clean) else opinion.argmax(1)
    counts = torch.stack([torch.bincount(labels, minlength=logits.shape[1]) + 0.5 for labels in answers])
    return _with_shares(logits, (counts / counts.sum(1, keepdim=True)).median(0).values)


def of_relations(run: "Run", sample: Instances, logits: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """Relations have no probe, so the rules' vote is the second opinion. Other logits are returned as they are."""
    if not (run.task.schema.relation and len(run.clean) and len(sample.votes.rule)):
        return logits
    vote = run.task.weak_targets(sample, lambda votes: voting.weighted_vote(np.ones(len(votes.rules)), votes))
    return settled(logits, student, vote[vote.sum(1) > 0], run.clean)


def _with_shares(logits: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Shift each class's logits until the classes win about these shares of the rows."""
    shift = torch.zeros_like(shares)
    for _ in range(200):
        shift += (shares / shares.sum() / (SHARPNESS * logits + shift).softmax(1).mean(0).clamp(min=1e-6)).log()
    return logits + shift / SHARPNESS
