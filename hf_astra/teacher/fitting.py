"""Fit a teacher to one student's view of clean and unlabeled instances."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..votes import Votes
from .config import AstraConfig
from .model import RANTeacher, TeacherOutput

if TYPE_CHECKING:
    from ..students.inference import View
    from ..tasks import Instances

CHUNK = 8192  # instances labelled at a time


@dataclass(frozen=True)
class Sources:
    """What the sources say about some instances. The fields are the teacher's inputs, and the labels."""

    student_logits: torch.Tensor
    embeddings: torch.Tensor
    embedded: torch.Tensor
    votes: Votes
    labels: np.ndarray  # -1 on unlabeled instances

    @classmethod
    def of(cls, view: "View", table: "Instances") -> "Sources":
        return cls(view.logits, view.embeddings, view.embedded, table.votes, table.labels)

    @cached_property
    def _slots(self) -> torch.Tensor:
        return torch.full((len(self.votes),), -1).index_copy(0, self.embedded, torch.arange(len(self.embedded)))

    def ask(self, teacher: RANTeacher, instances: np.ndarray) -> TeacherOutput:
        """Run the teacher on the given instances."""
        slots = self._slots[instances]
        embedded = (slots >= 0).nonzero()[:, 0]
        votes = self.votes.take(instances)
        embeddings = self.embeddings[slots[embedded]].reshape(len(embedded), teacher.config.hidden_size)
        return teacher(self.student_logits[instances], embeddings, votes, embedded)

    @torch.no_grad()
    def label(self, teacher: RANTeacher) -> TeacherOutput:
        """Run the teacher on every instance."""
        chunks = np.array_split(np.arange(len(self.votes)), len(self.votes) // CHUNK + 1)
        outputs = [self.ask(teacher, chunk) for chunk in chunks]
        return TeacherOutput(**{key: torch.cat([output[key] for output in outputs]) for key in outputs[0]})


def semi_supervised_loss(log_probs: torch.Tensor, labels: torch.Tensor, config: AstraConfig) -> torch.Tensor:
    """Return each instance's term of Eq. 4: cross-entropy where it has a label, and entropy where that is -1."""
    cross_entropy = -log_probs.gather(1, labels.clamp(min=0)[:, None])[:, 0]
    entropy = -(log_probs.exp() * log_probs).sum(1)
    return torch.where(labels >= 0, config.clean_weight * cross_entropy, config.entropy_weight * entropy)


def fit_teacher(
    config: AstraConfig, sources: Sources, *, steps: int, learning_rate: float, batch_size: int, seed: int
) -> RANTeacher:
    """Return a new teacher for these sources. It is small, so it is fitted on the CPU."""
    votes = sources.votes
    config = copy.deepcopy(config)
    config.hidden_size = sources.embeddings.shape[1]
    config.rule_names = list(votes.rules)
    config.id2label = dict(enumerate(votes.labels))
    config.label2id = {label: i for i, label in enumerate(votes.labels)}
    if config.aggregation == "evidence":
        config.vote_kinds = np.unique(votes.rule.astype(np.int64) * len(votes.labels) + votes.label).tolist()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        teacher = RANTeacher(config)
        if config.aggregation == "evidence":
            _fit_evidence(teacher, sources)
        weighed = sources.embedded.numpy()
        clean, unlabeled = weighed[sources.labels[weighed] >= 0], weighed[sources.labels[weighed] < 0]
        pools = [pool for pool, on in ((unlabeled, config.entropy_weight), (clean, config.clean_weight)) if on]
        pools = [pool for pool in pools if len(pool)]
        for stage in [[pool] for pool in pools] if config.staged else [pools] * bool(pools):
            _fit_attention(teacher, sources, stage, steps, learning_rate, batch_size, np.random.default_rng(seed))
    return teacher.eval()


def _fit_evidence(teacher: RANTeacher, sources: Sources) -> None:
    """Regress the clean labels, and the student's belief elsewhere, on all the votes at once.

    Rules that repeat each other share their evidence, and a rule that says nothing about the label gets none.
    """
    votes, config = sources.votes, teacher.config
    beliefs = teacher.student_log_probs(sources.student_logits).exp()
    clean = sources.labels >= 0
    beliefs[clean] = config.clean_weight * torch.eye(config.num_labels)[sources.labels[clean]]
    # Instances with the same votes are one case of the regression; a random number per kind of vote finds them.
    marks = np.random.default_rng(0).random(len(teacher.evidence))[teacher.kinds(votes).numpy()]
    signatures = np.bincount(votes.instance, marks, len(votes))
    _, first, case = np.unique(signatures, return_index=True, return_inverse=True)
    counts = torch.zeros(len(first), config.num_labels).index_add(0, torch.from_numpy(case), beliefs)
    cases = votes.take(first)
    teacher.log_prior = ((counts.sum(0) + 1e-3) / (counts.sum() + 1e-3)).log()
    teacher.bias.data = teacher.log_prior.clone()
    optimizer = torch.optim.LBFGS([teacher.evidence, teacher.bias], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        penalty = config.evidence_penalty / 2 * teacher.evidence.square().sum()
        total = penalty - (counts * teacher.rule_log_probs(cases)).sum()
        total.backward()
        return total

    optimizer.step(loss)


def _fit_attention(
    teacher: RANTeacher,
    sources: Sources,
    pools: list[np.ndarray],
    steps: int,
    learning_rate: float,
    batch_size: int,
    rng: np.random.Generator,
) -> None:
    """Minimise Eq. 4 over the pools. Each step draws from every pool and weighs the draws by the pool's size."""
    config = teacher.config
    optimizer = torch.optim.Adam(
        [*teacher.projection.parameters(), teacher.source_embeddings.weight], learning_rate, fused=True
    )
    sizes = [min(batch_size, len(pool)) for pool in pools]
    weights = torch.cat([torch.full((n,), len(pool) / n) for pool, n in zip(pools, sizes, strict=True)])
    weights /= weights.sum()
    teacher.train()
    for step in range(steps):
        drawn = np.concatenate([rng.choice(pool, n, replace=False) for pool, n in zip(pools, sizes, strict=True)])
        output = sources.ask(teacher, drawn)
        losses = semi_supervised_loss(output.logits, torch.from_numpy(sources.labels[drawn]), config)
        if config.aggregation == "evidence":  # unchecked, low entropy is had by counting the student twice
            strayed = (2 * output.student_attention - 1).square()
            instance = torch.from_numpy(sources.votes.take(drawn).instance)
            strayed = strayed.index_add(0, instance, (2 * output.rule_attention - 1).square())
            losses = losses + config.attention_penalty * strayed
        optimizer.zero_grad()
        (losses * weights).sum().backward()
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - step / steps)
        optimizer.step()
