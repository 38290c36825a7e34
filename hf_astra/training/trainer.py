"""The public trainer."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from datasets import Dataset, IterableDataset
from transformers import (
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
    EvalPrediction,
    TrainerControl,
    TrainerState,
)
from transformers.trainer_utils import PredictionOutput, TrainOutput, speed_metrics

from ..data.arrow import column_types
from ..data.columns import label_column
from ..data.schema import Columns
from ..errors import InputError, TrainingError, nearest
from ..methods import method_named
from ..predictor import Predictor
from ..rules import RuleSet
from ..tasks import Instances, task_for
from ..teacher import AstraConfig, RANTeacher
from ..teacher.fitting import Sources
from . import checkpoint, folder, results
from .arguments import AstraTrainingArguments
from .corpus import prepare
from .phases import PhaseTrainer
from .session import Session
from .setup import set_up


class WeakSupervisionTrainer(PhaseTrainer):
    """Trains a classifier or tagger from a few clean rows, rules and unlabeled rows. The task follows from the data.

    Args:
        model: A name, a folder or a model. A name or folder gets a new head for the data's labels.
        args: The settings. See [`AstraTrainingArguments`].
        train_dataset: The clean rows: `text` and `label`, or `tokens` and `ner_tags`. Rows with no label count as
            unlabeled. It may be None.
        unlabeled_dataset: Rows for the rules to vote on; a `Dataset` or a stream. Their labels are never read.
        eval_dataset: Labeled rows that choose the best round and calibrate it. Of a dict, the first does.
        rules: A `RuleSet` or a rules file. Optional where the datasets hold votes.
        teacher_config: The teacher's settings. See [`AstraConfig`].
        peft_config: Train adapters, such as LoRA's, which are merged when the model is saved.
        columns: The data's columns, where they do not have the usual names.
        exemplars: For `imply_loss`, the clean row that each rule was written from, by the rule's name.
        titles: What messages call the "train", "unlabeled" and "validation" data, such as their file names.
        **kwargs: Trainer's `processing_class`, `model_init`, `compute_metrics`, `callbacks`,
            `optimizer_cls_and_kwargs` and `preprocess_logits_for_metrics`.

    Attributes:
        results: What `results.json` holds, once `train` has ended.
        teacher: The teacher that is fitted to the final student.
    """

    control: TrainerControl

    def __init__(
        self,
        model: Any = None,
        args: AstraTrainingArguments | None = None,
        *,
        train_dataset: Dataset | None = None,
        unlabeled_dataset: Dataset | IterableDataset | None = None,
        eval_dataset: Dataset | dict[str, Dataset] | None = None,
        rules: RuleSet | str | Path | None = None,
        teacher_config: AstraConfig | None = None,
        peft_config: Any = None,
        columns: Columns | None = None,
        exemplars: Mapping[str, int] | None = None,
        titles: Mapping[str, str] | None = None,
        processing_class: Any = None,
        model_init: Callable[[], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        started = time.perf_counter()
        args = _own_arguments(args)
        _refuse_replaced(kwargs)
        self.method = method_named(args.method)
        self.teacher_config = teacher_config or AstraConfig()
        if model is None and model_init is not None:
            torch.manual_seed(args.seed)
            model = model_init()
        rules = RuleSet.from_file(rules) if isinstance(rules, str | Path) else rules
        validation = next(iter(eval_dataset.values()), None) if isinstance(eval_dataset, dict) else eval_dataset
        splits = {"train": train_dataset, "unlabeled": unlabeled_dataset, "validation": validation}
        self.setup = set_up(
            model, args, self.method, splits, rules, columns, exemplars, titles or {}, processing_class, peft_config
        )
        self.task = task_for(self.setup.student.schema)
        if args.metric_for_best_model is None:
            args.metric_for_best_model, args.greater_is_better = self.task.metric, True
        super().__init__(self.setup.student, args, train_dataset=train_dataset, eval_dataset=eval_dataset, **kwargs)
        self.unlabeled_dataset = unlabeled_dataset
        self.teacher: RANTeacher | None = None
        self.results: dict[str, Any] = {}
        self._initial: checkpoint.Weights = {}
        self._unfit = False  # training began and gave no model
        self._folders: set[Path] = set()  # those whose model is ours to replace
        self._setup_seconds = time.perf_counter() - started

    def train(self, resume_from_checkpoint: str | bool | None = None, trial: None = None, **_: Any) -> TrainOutput:
        """Run the method, and leave the best student in `self.model`.

        Args:
            resume_from_checkpoint: `True` for the checkpoint in `output_dir`, or a checkpoint's folder.
        """
        if trial is not None:
            raise InputError("hyperparameter_search is not supported. Compare settings with `hf-astra benchmark`.")
        args, started = self.args, time.perf_counter()
        output_dir = Path(args.output_dir)
        source = args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        self.state = TrainerState(
            is_local_process_zero=self.is_local_process_zero(), is_world_process_zero=self.is_world_process_zero()
        )
        self.control = TrainerControl()
        if not self._initial or not (self._unfit or source):  # a second try starts where the first one did
            self._initial = self.student.snapshot()
        session = Session(
            self, self.setup, self.task, self.method, self.teacher_config, self._score_round, self._initial
        )
        with self._holding(output_dir):
            found = checkpoint.find(source, output_dir) if source and str(source).lower() != "false" else None
            if found is None or found.resolve() != session.folder.resolve():
                self._on_main(lambda: self._claim(output_dir, checkpoint=True))
            if found is not None:
                session.resume(found)
            self._folders.add(output_dir.resolve())
            if args.eval_on_start and self.eval_dataset is not None and found is None:
                self.evaluate()
            self._unfit = True
            try:
                outcome, self.teacher = session.train()
                self._unfit = False
                seconds = {"setup": self._setup_seconds, "total": self._setup_seconds + time.perf_counter() - started}
                self.results = results.collect(args, self.setup, self.task, outcome, seconds)
                phases = outcome["phases"]
                loss = float(np.average([p["loss"] for p in phases], weights=[p["steps"] for p in phases]))
                metrics = {**speed_metrics("train", time.time() - seconds["total"]), "train_loss": loss}
                self.log(metrics)
            finally:
                self.is_in_train = False
                self.progress.close()
                self.callback_handler.end_run(args, self.state, self.control)
        self.progress.say(results.summary(self.results))
        return TrainOutput(self.state.global_step, loss, metrics)

    def evaluate(
        self,
        eval_dataset: Dataset | dict[str, Dataset] | str | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, float]:
        """Score the student. With the prefix "test", its scores and the teacher's are kept for `results.json`."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        if dataset is None:
            raise InputError("There is nothing to evaluate. Pass eval_dataset.")
        if isinstance(dataset, dict):
            parts = [self.evaluate(rows, None, f"{metric_key_prefix}_{name}") for name, rows in dataset.items()]
            return {name: value for part in parts for name, value in part.items()}
        started = time.time()
        table = self._table(dataset, metric_key_prefix, labeled=True)
        table = table.take(np.unique(table.row[table.labels >= 0]))
        if not len(table):
            raise InputError(f"{metric_key_prefix}: no row has a label, so nothing can be scored.")
        teacher = self.teacher if metric_key_prefix == "test" and len(table.votes.rule) else None
        view = self.view(table, teacher.config.needs_embeddings(table.votes) if teacher else None)
        scores = self._score(view.logits, table)
        if metric_key_prefix == "test":
            taught = Sources.of(view, table).label(teacher).logits if teacher else None
            self.results |= results.test_scores(self.task, table, scores, view.logits, taught)
        return self._announce(scores, metric_key_prefix, speed_metrics(metric_key_prefix, started, len(table.rows)))

    def predict(
        self, test_dataset: Dataset, ignore_keys: list[str] | None = None, metric_key_prefix: str = "test"
    ) -> PredictionOutput:
        """Return logits in the rows' order: (rows, labels), or (rows, words, labels) padded with -100 for tagging."""
        started = time.time()
        labeled = label_column(column_types(test_dataset), self.task.schema) is not None
        table = self._table(test_dataset, metric_key_prefix, labeled)
        logits = self.view(table).logits
        known = table.labels >= 0
        scores = self._score(logits[known], table.take(np.unique(table.row[known]))) if known.any() else {}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        metrics |= speed_metrics(metric_key_prefix, started, len(table.rows))
        self.control = self.callback_handler.on_predict(self.args, self.state, self.control, metrics)
        labels = self.task.by_row(np.where(known, table.labels, -100), table) if known.any() else None
        return PredictionOutput(self.task.by_row(logits.numpy(), table), labels, metrics)

    @property
    def predictor(self) -> Predictor:
        """A `Predictor` on the live student and its teacher."""
        return Predictor(self.student, self.teacher, self.setup.rules)

    def explain(self, texts: str | Sequence[Any] | Dataset) -> Any:
        """Show the votes, each source's weight, and the student's and teacher's answers. See `Predictor.explain`."""
        return self.predictor.explain(texts)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Write the student, its card, the teacher, `results.json` and `report.html`; push if `args.push_to_hub`."""
        from ..export import write_model

        self._refuse_unfit()
        target = Path(output_dir or self.args.output_dir)

        def write() -> None:
            self._claim(target, checkpoint=False)
            with folder.staged(target) as staging:
                write_model(self, staging)

        with self._holding(target):
            self._on_main(write)
        self._folders.add(target.resolve())
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def push_to_hub(self, commit_message: str = "Train with hf_astra", **kwargs: Any) -> Any:
        """Upload the student, its card and the teacher, to a private repository by default. See `hub.push`."""
        from ..hub import push

        self._refuse_unfit()
        return self._on_main(lambda: push(self, commit_message, **kwargs))

    def create_model_card(self, **_: Any) -> None:
        """Write the card, which describes the model beside it and so is saved with it."""
        self.save_model(_internal_call=True)

    def _table(self, dataset: Dataset, name: str, labeled: bool) -> Instances:
        validation = self.setup.corpus.validation
        if dataset is self.eval_dataset and validation is not None and len(validation.rows) == len(dataset):
            return validation
        rows = prepare(dataset, self.task.schema, self.setup.rules if name == "test" else None, name)
        return self.student.table(rows, self.setup.rule_names if name == "test" else (), name if labeled else None)

    def _score(self, logits: torch.Tensor, table: Instances) -> dict[str, float]:
        labels = torch.from_numpy(table.labels)
        scores = self.task.score(self.task.decode(logits, table), table)
        scores["loss"] = torch.nn.functional.cross_entropy(logits, labels).item()
        if self.compute_metrics is not None:
            predictions, references = (self.task.by_row(values.numpy(), table) for values in (logits, labels))
            if (shrink := self.preprocess_logits_for_metrics) is not None:
                predictions = shrink(torch.from_numpy(predictions), torch.from_numpy(references)).numpy()
            own = self.compute_metrics(EvalPrediction(predictions, references))
            scores |= {name.removeprefix("eval_"): np.asarray(value).tolist() for name, value in own.items()}
        return scores

    def _score_round(self, logits: torch.Tensor, table: Instances) -> dict[str, float]:
        scores = self._score(logits, table)
        if (name := str(self.args.metric_for_best_model).removeprefix("eval_")) not in scores:
            raise InputError(f"metric_for_best_model is {name!r}, which is not computed. {nearest(name, scores)}")
        self._announce(scores, "eval", {})
        best = max if self.args.greater_is_better else min
        self.state.best_metric = best(v for v in (scores[name], self.state.best_metric) if v is not None)
        return scores

    def _announce(self, scores: dict[str, float], prefix: str, timing: dict[str, float]) -> dict[str, float]:
        metrics = {f"{prefix}_{name}": value for name, value in scores.items()} | timing
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _refuse_unfit(self) -> None:
        if self._unfit and not self.callback_handler.begun:
            best = Path(self.args.output_dir) / folder.CHECKPOINT / "best"
            hint = f" The best student so far is in {best}." if best.exists() else ""
            raise TrainingError(f"Training did not finish, so this model is not fit to save.{hint}")

    def _claim(self, target: Path, checkpoint: bool) -> None:
        if not self.args.overwrite_output_dir and (checkpoint or target.resolve() not in self._folders):
            folder.refuse_overwrite(target, checkpoint)

    @contextmanager
    def _holding(self, target: Path) -> Iterator[None]:
        locks = []
        self._on_main(lambda: locks.append(folder.lock(target)))
        try:
            yield
        finally:
            for lock in locks:
                lock.release()

    def _on_main(self, action: Callable[[], Any]) -> Any:
        """Act in the first process. If that fails, the others fail too, where they would otherwise wait for it."""
        failure: list[str | None] = [None]
        try:
            return action() if self.is_world_process_zero() else None
        except Exception as error:
            failure = [str(error)]
            raise
        finally:
            if broadcast_object_list(failure)[0] is not None and not self.is_world_process_zero():
                raise InputError(failure[0])


def _own_arguments(args: Any) -> AstraTrainingArguments:
    if args is None:
        return AstraTrainingArguments(output_dir="astra-output")
    if not isinstance(args, AstraTrainingArguments):
        raise InputError(f"args must be AstraTrainingArguments, which has every setting of {type(args).__name__}.")
    return copy.copy(args)


def _refuse_replaced(kwargs: dict[str, Any]) -> None:
    """Refuse Trainer's arguments that would otherwise be ignored. A padding collator does what ours does."""
    if isinstance(kwargs.get("data_collator"), DataCollatorWithPadding | DataCollatorForTokenClassification):
        del kwargs["data_collator"]
    reasons = {
        "data_collator": "rows are tokenised and padded by the trainer",
        "compute_loss_func": "the method sets the loss",
        "optimizers": "each phase starts a new optimiser; pass optimizer_cls_and_kwargs",
    }
    for name, reason in reasons.items():
        if kwargs.get(name) not in (None, (None, None)):
            raise InputError(f"{name} is not supported: {reason}.")
