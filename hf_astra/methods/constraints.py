"""Baselines that treat each vote as a constraint on the student, starting from the clean student."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from ..students.inference import Output
from ..tasks import Instances
from .phase import Objective, Phase, Student
from .weak import long_phase, train_clean, weak_targets, with_clean

if TYPE_CHECKING:
    from ..training.run import Run

CLEAN_SHARE = 0.5


class _VoteObjective(Objective):
    """An objective on a table of clean instances and of unlabeled ones that rules voted on."""

    def __init__(self, table: Instances, targets: torch.Tensor) -> None:
        super().__init__(targets)
        self.votes = table.votes
        self.register_buffer("labels", torch.from_numpy(table.labels))

    def cast(self, instances: torch.Tensor) -> list[torch.Tensor]:
        """Return each vote's place in the batch, its rule and its label."""
        votes = self.votes.take(instances.cpu().numpy())
        return [
            torch.from_numpy(part).long().to(instances.device) for part in (votes.instance, votes.rule, votes.label)
        ]


class PosteriorRegularization(_VoteObjective):
    """Hu et al. (2016): the student imitates itself, with each vote multiplying its label's odds by e^strength."""

    def __init__(self, table: Instances, targets: torch.Tensor, kinds: np.ndarray, strength: float = 1.0) -> None:
        super().__init__(table, targets)
        self.register_buffer("pull", strength * torch.from_numpy(kinds[:, None] == kinds).float())

    def projected(self, logits: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        place, _, label = self.cast(instances)
        return logits.detach().index_add(0, place, self.pull[label]).softmax(1)

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        clean = self.labels[instances, None] >= 0
        targets = torch.where(clean, self.targets[instances], self.projected(output.logits, instances))
        return nn.functional.cross_entropy(output.logits, targets, reduction="none")


class ImplyLoss(_VoteObjective):
    """Awasthi et al. (2020): a network learns where each rule holds, and there the rule implies its label.

    Args:
        clean_row: (instances,) the clean row that each instance is from.
        exemplar_of: (rules,) the clean row that each rule was written from, or -1.
    """

    GAMMA, Q = 0.1, 0.6  # the implication's weight, and the exponent of the noise-tolerant loss

    def __init__(
        self, table: Instances, targets: torch.Tensor, clean_row: np.ndarray, exemplar_of: np.ndarray, width: int
    ) -> None:
        super().__init__(table, targets)
        self.register_buffer("row", torch.from_numpy(clean_row))
        self.register_buffer("exemplar_of", torch.from_numpy(exemplar_of))
        self.instance_layer, self.rule_layer = nn.Linear(width, 128), nn.Embedding(len(exemplar_of), 128)
        self.holds_layer = nn.Linear(128, 1)

    def learned(self) -> list[nn.Parameter]:
        return list(self.parameters())

    def holds(self, embeddings: torch.Tensor, rule: torch.Tensor) -> torch.Tensor:
        """Return the probability that each rule holds on its instance."""
        hidden = self.instance_layer(nn.functional.layer_norm(embeddings, embeddings.shape[1:])) + self.rule_layer(
            rule
        )
        return self.holds_layer(hidden.relu())[:, 0].sigmoid().clamp(1e-6, 1 - 1e-6)

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        place, rule, label = self.cast(instances)
        holds, truth = self.holds(output.embeddings.detach()[place], rule), self.labels[instances][place]
        # A rule holds on its exemplar, fails where a clean label contradicts it, and probably holds where they agree.
        exemplar = self.row[instances][place] == self.exemplar_of[rule]
        agreeing = torch.where(exemplar, -holds.log(), (1 - holds**self.Q) / self.Q)
        on_clean = torch.where(truth == label, agreeing, -(1 - holds).log())
        implied = -self.GAMMA * (1 - holds * (1 - output.logits.softmax(1)[place, label])).log()
        supervised = super().forward(output, instances, student) * (self.labels[instances] >= 0)
        return supervised.index_add(0, place, torch.where(truth >= 0, on_clean, implied))


def _constrained(run: "Run", name: str, objective: Callable[[Instances, torch.Tensor], Objective]) -> None:
    def phase() -> Phase:
        voted = weak_targets(run) * torch.from_numpy(run.unlabeled.votes.counts > 0)[:, None]
        table, targets = with_clean(run, run.unlabeled, voted, CLEAN_SHARE)
        return long_phase(run, table, objective(table, targets))

    train_clean(run)
    run.train(name, phase)
    run.end_round()


def posterior_reg(run: "Run") -> None:
    _constrained(run, "regularised", lambda table, targets: PosteriorRegularization(table, targets, run.task.kinds))


def imply_loss(run: "Run") -> None:
    def objective(table: Instances, targets: torch.Tensor) -> Objective:
        exemplar_of = np.array([run.corpus.exemplars.get(rule, -1) for rule in range(len(table.votes.rules))])
        # The clean rows follow the unlabeled ones, several times over.
        clean_row = np.where(table.labels >= 0, (table.row - len(run.unlabeled.rows)) % len(run.clean.rows), -2)
        return ImplyLoss(table, targets, clean_row, exemplar_of, run.embedding_width())

    _constrained(run, "implication", objective)
