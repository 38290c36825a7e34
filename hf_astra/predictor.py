"""Raw text in, labels or entities out."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from datasets import Dataset

from .data.schema import hide_labels, standardize
from .errors import InputError
from .explanation import explain
from .rules import RuleSet, stored_votes
from .students.inference import infer
from .students.loading import open_student
from .students.student import Student
from .students.transformer import quietly
from .tasks import Instances, task_for
from .teacher import RANTeacher
from .teacher.fitting import Sources

Inputs: TypeAlias = str | dict[str, Any] | Sequence[Any] | Dataset


class Predictor:
    """Serves any student that hf_astra trained, alone or through its teacher.

    Example:

    ```python
    >>> predictor = Predictor.from_pretrained("out")
    >>> predictor("I was charged twice")
    {'label': 'billing', 'score': 0.98, 'probabilities': {...}}
    ```
    """

    def __init__(self, student: Student, teacher: RANTeacher | None = None, rules: RuleSet | None = None) -> None:
        self.student, self.teacher, self.rules = student, teacher, rules
        self.task = task_for(student.schema)

    @classmethod
    def from_pretrained(
        cls, source: str | os.PathLike[str], rules: RuleSet | str | Path | None = None, device: str | None = None
    ) -> "Predictor":
        """Load a run's output folder or a Hub repository.

        Args:
            rules: The rules for the teacher. Keyword and regex rules are stored with it; Python rules never are.
            device: By default an accelerator if there is one.
        """
        from transformers.utils import cached_file

        source = os.fspath(source)
        student, teacher = open_student(source), None
        student.model.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        if cached_file(source, "teacher/config.json", _raise_exceptions_for_missing_entries=False):
            if not Path(source).is_dir():
                from huggingface_hub import snapshot_download

                source = snapshot_download(source, allow_patterns="teacher/*")
            with quietly(source):
                teacher = RANTeacher.from_pretrained(Path(source) / "teacher", use_safetensors=True)
            if rules is None and (stored := Path(source) / "teacher" / "rules.yaml").exists():
                rules = stored
        return cls(student, teacher, RuleSet.from_file(rules) if isinstance(rules, str | Path) else rules)

    def __call__(self, inputs: Inputs, *, use_teacher: bool = False, threshold: float = 0.0) -> Any:
        """Return an answer for each input, or one answer for a single text or dict.

        A classifier's answer has `label`, `score` and `probabilities`. A tagger's has `entities` (each with `label`,
        `text`, `start`, `end` and `score`), `words` and `tags`.

        Args:
            inputs: A text, or a list of texts, of word lists, of text pairs or of dicts by column; or a `Dataset`.
            use_teacher: Combine the student with the rules.
            threshold: Below this score a label is None, and an entity is left out.
        """
        rows, table = self.encode(inputs, use_teacher)
        if not len(table):
            logits = torch.zeros(0, len(self.task.labels))
        elif use_teacher:
            logits = self.sources(table).label(self.teacher).logits
        else:
            logits = infer(self.student.model, table).logits
        answers = self.task.answers(logits, table, rows, threshold) if len(rows) else []
        return answers[0] if isinstance(inputs, str | dict) else answers

    def explain(self, inputs: Inputs) -> Any:
        """Return the votes, each source's weight, and both answers. Print an `Explanation` to read it."""
        rows, table = self.encode(inputs, with_votes=True)
        found = (
            explain(self.task, self.teacher, rows, table, self.sources(table)) if self.teacher and len(rows) else []
        )
        return found[0] if isinstance(inputs, str | dict) and found else found

    def sources(self, table: Instances) -> Sources:
        """Return the student's view of a table with its votes, as the teacher takes them."""
        embed = self.teacher.config.needs_embeddings(table.votes) if self.teacher else None
        return Sources.of(infer(self.student.model, table, embed), table)

    def encode(self, inputs: Inputs, with_votes: bool) -> tuple[Dataset, Instances]:
        """Return the inputs as standardized rows, and as a table."""
        schema = self.student.schema
        if not isinstance(inputs, Dataset):
            records = [self._record(item) for item in ([inputs] if isinstance(inputs, str | dict) else inputs)]
            inputs = Dataset.from_list(records)
        if not len(inputs):
            return inputs, Instances.of([], ())
        rows = standardize(hide_labels(inputs, schema), schema, "input")
        if not with_votes:
            return rows, self.student.table(rows)
        if self.teacher is None:
            raise InputError("This model has no teacher. Only the method 'astra' saves one.")
        names = tuple(self.teacher.config.rule_names or ())
        runnable = set(self.rules.names if self.rules else ())
        if self.rules is not None and runnable >= set(names):
            rows = self.rules.subset(names).apply(rows, task=schema.task)
        elif missing := set(names) - set((stored_votes(rows) or [()])[0]):
            raise InputError(
                f"The teacher needs the rule {min(missing - runnable or missing)!r}, which is not stored with it. "
                "Name the rules that it was trained with (--rules_file), or give rows that hold their votes."
            )
        return rows, self.student.table(rows, names)

    def _record(self, item: Any) -> dict[str, Any]:
        columns = self.student.schema.columns
        if isinstance(item, dict):
            return item
        if isinstance(item, str) and columns.text and not columns.text_pair:
            return {"text": item}
        if isinstance(item, list | tuple | np.ndarray):
            if self.student.schema.task == "tagging":
                return {"tokens": list(item)}
            if columns.text and columns.text_pair and len(item) == 2:
                return {columns.text: item[0], columns.text_pair: item[1]}
            if len(columns.features) == 1:
                return {columns.features[0]: list(item)}
        wanted = [name for name in (columns.text, columns.text_pair, *columns.features) if name]
        raise InputError(f"This model reads {', '.join(wanted)}. Give each row as a dict of them, not {item!r:.60}.")
