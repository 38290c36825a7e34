"""The teacher's settings."""

from dataclasses import fields
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from ..errors import InputError, check_format, nearest
from ..votes import Votes

_CHOICES = {"aggregation": ("evidence", "average"), "student_vote": ("soft", "hard", "none")}
_SAVED_BY_TRANSFORMERS = {"model_type", "num_labels", "name_or_path", "attn_implementation"}


class AstraConfig(PreTrainedConfig):
    """Configures a `RANTeacher`. The trainer fills in the sizes, the rules and the labels.

    Args:
        aggregation: "evidence" multiplies the student's probabilities by the rules' joint evidence, each vote scaled
            by its attention. "average" is the paper's Eq. 2.
        student_vote: How the student takes part: with its probabilities, with its best class, or not at all.
        rule_embedding_size: The width of the rule embeddings and of the projection's hidden layer.
        dropout: Dropout in the projection.
        clean_weight: The weight of Eq. 4's cross-entropy on clean instances.
        entropy_weight: The weight of Eq. 4's entropy on unlabeled instances.
        staged: Minimise the entropy first and the cross-entropy second, as the paper's experiments do, not their sum.
        student_temperature: For "evidence", what the student's logits are divided by. A student fine-tuned on a few
            rows is too sure of itself for any rule to change its mind.
        evidence_penalty: For "evidence", the L2 penalty on each vote's evidence.
        attention_penalty: For "evidence", the cost of moving one source's attention on one instance away from 0.5.
        hidden_size: The width of the student's embeddings.
        rule_names: The rules, in the order of their embeddings.
        vote_kinds: For "evidence", each `rule * num_labels + label` that has learned evidence, ascending.

    Example:

    ```python
    >>> paper = AstraConfig(aggregation="average", staged=True)
    ```
    """

    model_type = "astra_ran"

    aggregation: str = "evidence"
    student_vote: str = "soft"
    rule_embedding_size: int = 128
    dropout: float = 0.3
    clean_weight: float = 1.0
    entropy_weight: float = 1.0
    staged: bool = False
    student_temperature: float = 2.0
    evidence_penalty: float = 2.0
    attention_penalty: float = 1.0
    hidden_size: int = 768
    rule_names: list[str] | None = None
    vote_kinds: list[int] | None = None
    format_version: int = 1

    def __post_init__(self, **kwargs: Any) -> None:
        check_format("teacher", self.format_version, 1)
        for name in kwargs.keys() - _SAVED_BY_TRANSFORMERS:
            if not name.startswith("_") and not self.transformers_version:  # a saved config may hold more
                known = [field.name for field in fields(self)]
                raise InputError(f"AstraConfig has no setting {name!r}. {nearest(name, known)}")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"AstraConfig's {name} cannot be {value!r}. {nearest(str(value), choices)}")
        if self.student_temperature <= 0:
            raise InputError(f"AstraConfig's student_temperature must be above 0, not {self.student_temperature}.")
        super().__post_init__(**kwargs)

    def needs_embeddings(self, votes: Votes) -> np.ndarray:
        """Return which instances' embeddings the teacher reads. Evidence needs weighing only where there is some."""
        return (votes.counts > 0) | (self.aggregation == "average")
