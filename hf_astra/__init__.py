"""Train a classifier or tagger from a few clean labels, noisy rules and unlabeled text."""

from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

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


def _register_models(_: Any) -> None:
    """Make the teacher and the small students known to `AutoModel`, as soon as transformers itself is imported."""
    import_module(f"{__name__}.teacher")
    import_module(f"{__name__}.students.small_models")


register_post_import_hook(_register_models, "transformers")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
