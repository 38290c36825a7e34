"""Gold loss correction (Hendrycks et al., 2018): learn how the weak labels are corrupted, and train through that."""

from typing import TYPE_CHECKING

import torch

from ..students.inference import Output
from .phase import Objective, Phase, Student
from .weak import long_phase, majority, weak_targets, with_clean

if TYPE_CHECKING:
    from ..training.run import Run

CLEAN_SHARE = 0.5


def corruption_matrix(probabilities: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return P(weak label | true label): the weak model's mean answer on the clean instances of each true label.

    Each label also counts one uncorrupted instance, so one with no clean row is taken to be uncorrupted.
    """
    sums = torch.eye(probabilities.shape[1]).index_add(0, labels, probabilities)
    return sums / sums.sum(1, keepdim=True)


class CorrectedLoss(Objective):
    """Plain cross-entropy on clean instances. On the others, the student's answer is corrupted before it is scored."""

    def __init__(self, targets: torch.Tensor, clean: torch.Tensor, corruption: torch.Tensor) -> None:
        super().__init__(targets)
        self.register_buffer("clean", clean)
        self.register_buffer("corruption", corruption)

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        corrupted = (output.logits.softmax(1) @ self.corruption).clamp(min=1e-8).log()
        weak = -(self.targets[instances] * corrupted).sum(1)
        return torch.where(self.clean[instances], super().forward(output, instances, student), weak)


def glc(run: "Run") -> None:
    def weak() -> Phase:
        sample = run.sample()
        return Phase(sample, Objective(run.task.weak_targets(sample, majority)), "pseudo")

    def corrected() -> Phase:
        corruption = corruption_matrix(run.view(run.clean).logits.softmax(1), torch.from_numpy(run.clean.labels))
        run.restart()
        table, targets = with_clean(run, run.unlabeled, weak_targets(run), CLEAN_SHARE)
        return long_phase(run, table, CorrectedLoss(targets, torch.from_numpy(table.labels >= 0), corruption))

    run.train("weak", weak)
    run.train("corrected", corrected)
    run.end_round()
