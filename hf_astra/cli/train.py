"""`hf-astra train`, which is also `recipes/run_astra.py`."""

import logging
from dataclasses import replace
from pathlib import Path

from ..data.arguments import DataArguments
from ..data.checks import check_splits
from ..data.sources import Splits, load_splits
from ..methods import method_named
from ..training import folder
from ..training.arguments import AstraTrainingArguments
from ..training.results import headline
from ..training.trainer import WeakSupervisionTrainer
from .settings import ModelArguments, parse

logger = logging.getLogger(__name__)

EXAMPLE = Path(__file__).parents[1] / "examples" / "tickets"


def main(argv: list[str]) -> None:
    model, data, args = parse(argv)
    sources = (data.train_file, data.unlabeled_file, data.validation_file, data.test_file, data.rules_file)
    example = not any((*sources, data.data_dir, data.dataset_name))
    if example:
        files = {f"{split}_file": [str(EXAMPLE / f"{split}.csv")] for split in ("train", "validation", "test")}
        data = replace(data, rules_file=str(EXAMPLE / "rules.yaml"), **files)  # type: ignore[arg-type]
        if args.process_index == 0:
            print(f"No data were named, so this trains on the example in {EXAMPLE}.")
    if not (args.overwrite_output_dir or args.resume_from_checkpoint):
        folder.refuse_overwrite(Path(args.output_dir))
    trainer, splits = train(model, data, args)
    trainer.save_model()
    if trainer.is_world_process_zero():
        print(f"Saved the model, results.json and report.html in {args.output_dir}.")
        if example and splits.test is not None:
            texts = splits.test["text"][:5]
            print("\nSample predictions:")
            for text, answer in zip(texts, trainer.predictor(texts), strict=True):
                print(f"  {answer['label']:<10} {answer['score']:.2f}  {text}")
    trainer.end()


def train(
    model: ModelArguments, data: DataArguments, args: AstraTrainingArguments
) -> tuple[WeakSupervisionTrainer, Splits]:
    """Train, and then score the test rows, which the trainer has not been given until every choice is made."""
    method_named(args.method)
    teacher_config = model.teacher()
    splits = load_splits(data, args.seed, reveal_labels=args.method == "full_clean")
    trainer = WeakSupervisionTrainer(
        model.model_name_or_path,
        args,
        train_dataset=splits.train,
        unlabeled_dataset=splits.unlabeled,
        eval_dataset=splits.validation,
        rules=splits.rules,
        teacher_config=teacher_config,
        peft_config=model.peft(),
        columns=splits.columns,
        exemplars=splits.exemplars,
        titles=splits.titles,
    )
    warnings = trainer.setup.warnings
    if splits.test is not None:
        for warning in check_splits(splits.datasets, trainer.task.schema, splits.titles):
            if warning not in warnings and trainer.is_world_process_zero():
                logger.warning(warning)
                warnings.append(warning)
    trainer.train()
    if splits.test is not None:
        trainer.evaluate(splits.test, metric_key_prefix="test")
        listed = ", ".join(f"{name} {100 * value:.1f}" for name, value in headline(trainer.results["test"]).items())
        trainer.progress.say(f"Test, {len(splits.test):,} rows: {listed}")
    return trainer, splits
