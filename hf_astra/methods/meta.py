"""Baselines that learn, by a meta-gradient, how to weigh or correct weak labels.

Each step looks ahead: it takes a trial step on the weak batch, scores the result on a clean batch, and differentiates
that score through the trial step. The trial step moves the student's last layer only. The gradient is exact for that
layer, costs one more forward pass, and works with any student, under LoRA and activation checkpointing alike.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from ..students.inference import Output
from ..tasks import Instances
from .phase import Objective, Student
from .weak import long_phase, train_clean, weak_targets

if TYPE_CHECKING:
    from ..training.run import Run

CLEAN_TOKENS = 256  # in the clean batch of a step, roughly
META_RATE = 1e-3


class LookAhead(Objective):
    """An objective that can tell how a step on some losses would change the loss on clean instances."""

    def __init__(self, targets: torch.Tensor, clean: Instances) -> None:
        super().__init__(targets)
        self.clean = clean
        self.register_buffer("clean_labels", torch.from_numpy(clean.labels))

    def clean_loss_after(
        self,
        losses_of: Callable[[torch.Tensor], torch.Tensor],
        output: Output,
        instances: torch.Tensor,
        student: Student,
    ) -> torch.Tensor:
        """Return the clean loss after a trial step on `losses_of(logits)`, differentiable through that step."""
        size = int(np.clip(CLEAN_TOKENS / self.clean.lengths.mean(), 2, 32))
        with torch.no_grad():
            clean, chosen = student(self.clean, torch.randperm(len(self.clean.examples))[:size].numpy())
        logits, embeddings = output.logits.detach().requires_grad_(), output.embeddings.detach()
        weights = self.weights[instances] / self.weights[instances].sum().clamp(min=1e-8)
        (slope,) = torch.autograd.grad((losses_of(logits) * weights).sum(), logits, create_graph=True)
        step = slope.T @ embeddings / embeddings.square().sum(1).mean()  # (labels, width), scaled to move a logit by 1
        return nn.functional.cross_entropy(clean.logits - clean.embeddings @ step.T, self.clean_labels[chosen])

    def cross_entropy(self, logits: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(logits, self.targets[instances], reduction="none")


class LearnedWeights(LookAhead):
    """L2R (Ren et al., 2018): an instance weighs as much as a little more of it would lower the clean loss."""

    def instance_weights(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        extra = output.logits.new_zeros(len(instances), requires_grad=True)
        after = self.clean_loss_after(lambda z: extra * self.cross_entropy(z, instances), output, instances, student)
        weights = (-torch.autograd.grad(after, extra)[0]).clamp(min=0)
        return weights / weights.mean().clamp(min=1e-20)

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        return self.instance_weights(output, instances, student) * self.cross_entropy(output.logits, instances)


class _MetaNetwork(LookAhead):
    """Holds a network with an optimiser of its own, stepped by the meta-gradient before the student is."""

    def __init__(self, targets: torch.Tensor, clean: Instances, network: nn.Sequential) -> None:
        super().__init__(targets, clean)
        self.network = network
        self.optimizer = torch.optim.Adam(network.parameters(), META_RATE)
        nn.init.zeros_(network[-1].weight)  # it starts by changing nothing
        nn.init.zeros_(network[-1].bias)

    def losses(self, logits: torch.Tensor, embeddings: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, output: Output, instances: torch.Tensor, student: Student) -> torch.Tensor:
        embeddings = output.embeddings.detach()
        self.optimizer.zero_grad()
        self.clean_loss_after(lambda z: self.losses(z, embeddings, instances), output, instances, student).backward()
        self.optimizer.step()
        return self.losses(output.logits, embeddings, instances)


class WeightNet(_MetaNetwork):
    """Meta-Weight-Net (Shu et al., 2019): a small network turns an instance's loss into its weight."""

    def __init__(self, targets: torch.Tensor, clean: Instances) -> None:
        super().__init__(targets, clean, nn.Sequential(nn.Linear(1, 100), nn.ReLU(), nn.Linear(100, 1)))

    def weight_of(self, losses: torch.Tensor) -> torch.Tensor:
        return self.network(losses.detach()[:, None])[:, 0].sigmoid()

    def losses(self, logits: torch.Tensor, embeddings: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        losses = self.cross_entropy(logits, instances)
        weights = self.weight_of(losses)
        return losses * weights / weights.mean().clamp(min=1e-8)


class LabelCorrection(_MetaNetwork):
    """MLC (Zheng et al., 2021): a small network rewrites the weak label, given the instance's embedding."""

    def __init__(self, targets: torch.Tensor, clean: Instances, width: int) -> None:
        labels = targets.shape[1]
        network = nn.Sequential(nn.Linear(width + labels, 128), nn.Tanh(), nn.Linear(128, labels))
        super().__init__(targets, clean, network)

    def corrected(self, embeddings: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        weak = self.targets[instances]
        change = self.network(torch.cat([nn.functional.normalize(embeddings), weak], 1))
        return (change + (weak + 0.05).log()).softmax(1)

    def losses(self, logits: torch.Tensor, embeddings: torch.Tensor, instances: torch.Tensor) -> torch.Tensor:
        return -(self.corrected(embeddings, instances) * logits.log_softmax(1)).sum(1)


def _meta_train(run: "Run", name: str, objective: Callable[[torch.Tensor], Objective]) -> None:
    """The clean rows only steer the weak phase, or their loss would soon be nothing. Then they are trained on."""
    run.train(name, lambda: long_phase(run, run.unlabeled, objective(weak_targets(run))))
    train_clean(run)
    run.end_round()


def l2r(run: "Run") -> None:
    _meta_train(run, "reweighted", lambda targets: LearnedWeights(targets, run.clean))


def meta_weight_net(run: "Run") -> None:
    _meta_train(run, "reweighted", lambda targets: WeightNet(targets, run.clean))


def mlc(run: "Run") -> None:
    _meta_train(run, "corrected", lambda targets: LabelCorrection(targets, run.clean, run.embedding_width()))
