"""The rule attention network (RAN)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from ..votes import Votes
from .config import AstraConfig


@dataclass
class TeacherOutput(ModelOutput):
    """The teacher's reading of some instances.

    Args:
        logits: Log probabilities, (instances, labels).
        rule_attention: The fidelity of each vote, (votes,).
        student_attention: The fidelity of the student, (instances,).
    """

    logits: torch.Tensor = None
    rule_attention: torch.Tensor = None
    student_attention: torch.Tensor = None


class RANTeacher(PreTrainedModel):
    """Combines the rules' votes and the student's answer, trusting each source by its fidelity on this very instance.

    Time and memory follow the number of votes cast; rules that abstain cost nothing.
    """

    config_class = AstraConfig
    main_input_name = "student_logits"

    def __init__(self, config: AstraConfig) -> None:
        super().__init__(config)
        width = config.rule_embedding_size
        self.projection = nn.Sequential(  # f in Eq. 3
            nn.LayerNorm(config.hidden_size, elementwise_affine=False),
            nn.Linear(config.hidden_size, width),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(width, width),
        )
        self.source_embeddings = nn.Embedding(len(config.rule_names or []) + 1, width)  # the student's is the last
        if config.aggregation == "evidence":
            # The last row stays zero. It serves votes of a kind that was never cast while fitting.
            self.evidence = nn.Parameter(torch.zeros(len(config.vote_kinds or []) + 1, config.num_labels))
            self.bias = nn.Parameter(torch.zeros(config.num_labels))
            self.register_buffer("log_prior", torch.zeros(config.num_labels))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.xavier_uniform_(module.weight)
            init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):  # every fidelity starts at 0.5
            init.zeros_(module.weight)

    def kinds(self, votes: Votes) -> torch.Tensor:
        """Return each vote's row in `evidence`."""
        known = np.array([*(self.config.vote_kinds or []), np.iinfo(np.int64).max])
        keys = votes.rule.astype(np.int64) * self.config.num_labels + votes.label
        rows = np.searchsorted(known, keys)
        return torch.from_numpy(np.where(known[rows] == keys, rows, len(known) - 1)).to(self.device)

    @torch.no_grad()
    def doubt_student(self, share: float, face_values: np.ndarray) -> None:
        """Take a share off the student's say, and add each rule's face value to the evidence for what it votes."""
        rule, label = np.divmod(np.array(self.config.vote_kinds, int), self.config.num_labels)
        self.evidence[np.arange(len(rule)), label] += torch.from_numpy(face_values[rule]).float()
        self.config.student_temperature /= 1 - share
        self.log_prior.mul_(1 - share)  # or a flatter student would favour the rare labels

    def student_log_probs(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the student's vote, as log probabilities."""
        if self.config.student_vote == "hard":
            logits = 16.0 * nn.functional.one_hot(logits.argmax(1), logits.shape[1])
        evidence = self.config.aggregation == "evidence"
        return (logits / (self.config.student_temperature if evidence else 1)).log_softmax(1)

    def rule_log_probs(self, votes: Votes, weights: torch.Tensor | float = 1.0) -> torch.Tensor:
        """Return log r(y | votes): what the votes alone say of each instance, each scaled by its weight."""
        instance = torch.from_numpy(votes.instance).to(self.device)
        scaled = self.evidence.index_select(0, self.kinds(votes)) * weights  # (votes, labels)
        return self.bias.repeat(len(votes), 1).index_add(0, instance, scaled).log_softmax(1)

    @torch.no_grad()
    def vote_evidence(self, votes: Votes, attention: torch.Tensor) -> torch.Tensor | None:
        """Return how far each vote moves the log odds of its label against the others' mean. Averaging has none."""
        if self.config.aggregation != "evidence":
            return None
        evidence = self.evidence[self.kinds(votes)]
        own = evidence.gather(1, torch.as_tensor(votes.label, dtype=torch.long, device=self.device)[:, None])[:, 0]
        return 2 * attention * (own - (evidence.sum(1) - own) / (self.config.num_labels - 1))

    def forward(
        self,
        student_logits: torch.Tensor,
        embeddings: torch.Tensor,
        votes: Votes,
        embedded: torch.Tensor | None = None,
    ) -> TeacherOutput:
        """Label some instances.

        Args:
            student_logits: (instances, labels).
            embeddings: The student's embeddings, (embedded, hidden_size).
            votes: The votes on the instances, with the rules and labels in the config's order.
            embedded: The instances that have embeddings; by default all. On the others every fidelity is 0.5.
        """
        instance, rule, label = (
            torch.as_tensor(array, dtype=torch.long, device=self.device)
            for array in (votes.instance, votes.rule, votes.label)
        )
        if embedded is None:
            embedded = torch.arange(len(votes), device=self.device)
        queries = self.source_embeddings.weight
        keys = queries.new_zeros(len(votes), queries.shape[1]).index_copy(0, embedded, self.projection(embeddings))
        attention = (keys.index_select(0, instance) * queries.index_select(0, rule)).sum(1).sigmoid()  # Eq. 3
        with_student = self.config.student_vote != "none"
        student_attention = (keys @ queries[-1]).sigmoid() * with_student
        student = self.student_log_probs(student_logits)
        if self.config.aggregation == "average":  # Eq. 2
            cast = torch.zeros_like(student).index_put((instance, label), attention, accumulate=True)
            trusted = cast + student_attention[:, None] * student.exp()
            sources = torch.as_tensor(votes.counts + with_student, device=self.device).clamp(min=1)[:, None]
            uniform = (sources - trusted.sum(1, keepdim=True)) / student.shape[1]
            logits = ((trusted + uniform) / sources).clamp(min=1e-8).log()
        else:  # a fidelity of 0.5 takes a source at face value, 0 ignores it and 1 counts it twice
            rules = self.rule_log_probs(votes, 2 * attention[:, None])
            logits = (rules + 2 * student_attention[:, None] * (student - self.log_prior)).log_softmax(1)
        return TeacherOutput(logits=logits, rule_attention=attention, student_attention=student_attention)


AutoConfig.register(AstraConfig.model_type, AstraConfig, exist_ok=True)
AutoModel.register(AstraConfig, RANTeacher, exist_ok=True)
