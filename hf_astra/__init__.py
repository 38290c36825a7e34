"""Train a classifier or tagger from a few clean labels, noisy rules and unlabeled text."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that rules and the command line's help never pay for importing torch.
_HOMES = {
    "AstraConfig": "teacher",
    "RANTeacher": "teacher",
    "AstraTrainingArguments": "training.arguments",
    "WeakSupervisionTrainer": "training.trainer",
    "Predictor": "predictor",
    "RuleSet": "rules",
    "rule": "rules",
    "analyze_rules": "rules",
    "vote_matrix": "rules",
    "add_votes": "rules",
    "InputError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
