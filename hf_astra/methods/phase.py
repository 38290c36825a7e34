"""What a method hands to the trainer: phases, each a table of instances and an objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import nn

from ..students.inference import Output
from ..tasks import Instances

if TYPE_CHECKING:
    from ..teacher import RANTeacher
    from ..training.run import Run

# Runs the student, with gradients, on the given examples of a table. Returns its output and their instances.
Student = Callable[[Instances, np.ndarray], tuple[Output, torch.Tensor]]


class Objective(nn.Module):
    """Cross-entropy against fixed targets, (instances, labels). A row's sum is its weight, so zeros are ignored.

    A method with another loss overrides `forward`. Parameters listed by `learned` join the student's optimiser; a
    meta-learning objective keeps a second optimiser and steps it in `forward`.
    """

    def __init__(self, targets: torch.Tensor) -> None:
        super().__init__()
        weights = targets.sum(1)
        self.register_buffer("weights", weights)
        self.register_buffer("targets", targets / weights.clamp(min=1e-12)[:, None])

    def learned(self) -> list[nn.Parameter]:
        return []

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        """Return the loss of each instance in a batch. The trainer takes their weighted mean over the whole step."""
        return nn.functional.cross_entropy(output.logits, self.targets[instances], reduction="none")


@dataclass(frozen=True)
class Phase:
    """One stretch of training, with a fresh optimiser and schedule.

    Args:
        kind: Which settings govern it: the first "clean" phase, a "finetune" on clean rows, or "pseudo"-labels.
        rounds: For "pseudo", how many rounds' worth of steps it stands for.
        brief: For "pseudo", take fewer and smaller steps, as a fold does.
        masked: For "pseudo", hide some tokens from the student.
        doubt: How far the teacher distrusted the student. Later rounds read it from the history.
    """

    table: Instances
    objective: Objective
    kind: Literal["clean", "finetune", "pseudo"]
    rounds: int = 1
    brief: bool = False
    masked: bool = True
    doubt: float = 0.0


@dataclass(frozen=True)
class Method:
    """A way to train, and what it cannot do without.

    Args:
        train: Calls `run.train` for each phase and `run.end_round` for each model that may be kept.
        teacher: Fits the teacher that is saved with the student.
        needs: Among "clean", "unlabeled", "rules" and "exemplars".
        distributed: Whether it runs in several processes. Those that learn from whole batches do not.
    """

    train: Callable[["Run"], None]
    needs: tuple[str, ...] = ()
    teacher: "Callable[[Run], RANTeacher] | None" = None
    distributed: bool = True


def clean_phase(table: Instances, kind: Literal["clean", "finetune"] = "clean") -> Phase:
    return Phase(table, Objective(table.one_hot()), kind)
