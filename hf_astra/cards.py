"""The model card."""

from typing import TYPE_CHECKING, Any

from huggingface_hub import EvalResult, ModelCardData

from .templating import render
from .training.results import headline, verdict

if TYPE_CHECKING:
    from .training.trainer import WeakSupervisionTrainer

NAME = "hf_astra model"


def model_card(trainer: "WeakSupervisionTrainer", rules_included: bool) -> str:
    """Return the card. It holds figures and label names, and no text, rule or path of the user's."""
    student, results = trainer.student, trainer.results if "rounds" in trainer.results else {}
    schema, tokenizer = student.schema, student.encoder.tokenizer
    task = "token-classification" if schema.task == "tagging" else "text-classification"
    splits: dict[str, Any] = {}
    if results:
        splits = {"validation": results["rounds"][results["best_round"]]["student"], "test": results.get("test")}
    scores = {split: headline(found) for split, found in splits.items() if found}
    metrics = [
        EvalResult(task, "custom", "the user's own data", name, round(value, 4), dataset_split=split)
        for split, found in scores.items()
        for name, value in found.items()
    ]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=task,
        base_model=results.get("model"),
        tags=["hf_astra", "weak-supervision"],
        model_name=NAME,
        eval_results=metrics or None,
    )
    backend = tokenizer.backend_tokenizer.model if tokenizer is not None else None
    return render(
        "card.md",
        metadata=metadata.to_yaml(),
        results=results,
        scores=scores,
        verdict=verdict(results) if results else None,
        schema=schema,
        plain=student.pretrained and not schema.relation,
        wordpiece=bool(getattr(backend, "continuing_subword_prefix", None)),
        window=tokenizer.model_max_length if tokenizer is not None else None,
        example=repr(_example(trainer)).replace("`", "\\x60"),
        teacher=trainer.teacher,
        rules_included=rules_included,
    )


def _example(trainer: "WeakSupervisionTrainer") -> Any:
    """Return a made-up input of the shape that this student reads."""
    schema, config = trainer.student.schema, trainer.model.config
    if schema.relation:
        return {"text": "The river feeds the lake.", "span1": [4, 9], "span2": [20, 24]}
    if trainer.setup.kind == "features":
        row = trainer.setup.datasets[next(iter(trainer.setup.datasets))].select_columns(list(config.categories))[0]
        return {name: [0.0] * len(cell) if isinstance(cell, list) else None for name, cell in row.items()}
    if schema.columns.text_pair:
        return {"text": "Your text here.", "text_pair": "The second text."}
    return "Your text here."
