"""What a finished run writes: the student, its card, the teacher, the results and the report."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from .cards import model_card
from .report import report_page
from .students.transformer import quietly

if TYPE_CHECKING:
    from .training.trainer import WeakSupervisionTrainer


def write_public(trainer: "WeakSupervisionTrainer", folder: Path, with_rules: bool) -> None:
    """Write what may be shared: the student, its card and the teacher. None of it quotes the data."""
    rules, teacher = trainer.setup.rules, trainer.teacher
    with quietly():
        trainer.student.save(folder)
        if teacher is not None:
            teacher.save_pretrained(folder / "teacher")
    stored = bool(with_rules and teacher is not None and rules)
    complete = stored and rules is not None and not rules.save(folder / "teacher")
    (folder / "README.md").write_text(model_card(trainer, rules_included=complete), encoding="utf-8")


def write_model(trainer: "WeakSupervisionTrainer", folder: Path) -> None:
    """Write all of it. Before training has ended there are no results to report."""
    write_public(trainer, folder, with_rules=True)
    if trainer.args.save_adapter and trainer.student.lora:
        trainer.model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    if "rounds" in trainer.results:
        (folder / "results.json").write_text(json.dumps(trainer.results, indent=1) + "\n", encoding="utf-8")
        (folder / "report.html").write_text(report_page(trainer), encoding="utf-8")
