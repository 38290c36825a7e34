"""One call of `train()`: the method's run, the folds, the choice of a student, and the checkpoints between."""

import copy
import uuid
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data.splits import folds
from ..errors import TrainingError
from ..methods.phase import Method, clean_phase
from ..students.inference import pooled
from ..students.transformer import quietly
from ..tasks import Instances, Task
from ..teacher import AstraConfig, RANTeacher
from . import checkpoint, judging
from .corpus import Corpus
from .folder import CHECKPOINT, staged
from .phases import PhaseTrainer
from .run import History, Run
from .setup import Setup

FEWEST_FOR_FOLDS = 12  # clean rows; on fewer, a held-out score says nothing
# Settings that may differ when a run is resumed, since they do not change what is learned.
_FREE = (
    "output_dir overwrite_ resume_ logging_ log_ report_ disable_tqdm run_name project trackio_ hub_ push_ save_ "
    "do_ local_rank dataloader_ ddp_ per_device_eval_ activation_ gradient_checkpointing skip_memory torch_empty "
    "accelerator_config use_cpu bf16 fp16 tf32"
)


class HeldOut(NamedTuple):
    """Labeled rows that were not trained on, with the first student's logits and a later one's."""

    table: Instances
    first: torch.Tensor
    final: torch.Tensor


class Session:
    """Holds what must survive a crash: each run's history, and the current, best and first students' weights."""

    def __init__(
        self,
        trainer: PhaseTrainer,
        setup: Setup,
        task: Task,
        method: Method,
        teacher_config: AstraConfig,
        score: Callable[[torch.Tensor, Instances], dict[str, float]],
        initial: checkpoint.Weights,
    ) -> None:
        self.trainer, self.setup, self.task, self.method = trainer, setup, task, method
        self.teacher_config, self.score, self.initial = teacher_config, score, initial
        self.args, self.student = trainer.args, setup.student
        self.histories: dict[str, History] = {}
        self.weights: dict[str, tuple[str, checkpoint.Weights]] = {}
        self.folder = Path(self.args.output_dir) / CHECKPOINT
        settings = {k: v for k, v in self.args.to_dict().items() if not k.startswith(tuple(_FREE.split()))}
        self.fingerprints = {
            **setup.fingerprints,
            "the model": str([(name, *weight.shape) for name, weight in self.student.trainable().items()]),
            "teacher_config": teacher_config.to_json_string().partition('"transformers_version"')[0],
            **{name: str(value) for name, value in settings.items()},
            "num_rounds": str(self.args.planned_rounds),
        }

    def resume(self, folder: Path) -> None:
        state, self.weights = checkpoint.load(folder, self.fingerprints)
        self.histories = {name: History(**history) for name, history in state["histories"].items()}
        for name, value in state["trainer_state"].items():
            setattr(self.trainer.state, name, value)

    def train(self) -> tuple[dict[str, Any], RANTeacher | None]:
        """Train, leave the student that is kept in the live model, and return what happened and its teacher."""
        corpus = self.setup.corpus
        run = self._run("main", corpus, self.args.planned_rounds, self.setup.sample_size)
        rounds, notes = run.history.rounds, list(run.history.notes)
        if not rounds:
            raise TrainingError(notes[-1])
        kept = run.best_round()
        if "collapse" in rounds[kept]:
            raise TrainingError(rounds[kept]["collapse"])
        if corpus.validation is not None:  # where no round helped, the last one shows by how much
            held_out: HeldOut | None = HeldOut(corpus.validation, _logits(rounds[0]), _logits(rounds[kept or -1]))
        else:
            held_out = self._cross_validate(notes) if len(rounds) > 1 else None
        verdict = None
        if held_out and len(rounds) > 1:
            verdict = judging.compare(self.task, *held_out)
            low, high = verdict["interval"]
            # Folds are short runs on few labels: only a clear loss counts.
            if corpus.validation is None and high < 0 and "collapse" not in rounds[0]:
                kept = 0
            verdict["answer"] = "no" if kept == 0 else "yes" if low > 0 else "unclear"
            verdict["source"] = "folds" if corpus.validation is None else "validation"
            verdict["baseline"] = run.history.phases[0]["name"]
        self.student.restore(self.weights["best" if kept else "first"][1])
        if self.args.train_on_validation and corpus.validation is not None:
            both = Instances.concat([corpus.clean, corpus.validation])
            self.trainer.run_phase(clean_phase(both, "finetune"), "fine-tune with validation", run.seed)
        outcome: dict[str, Any] = {
            "rounds": [{k: v for k, v in record.items() if k != "logits"} for record in rounds],
            "best_round": kept,
            "did_rules_help": verdict,
            "calibration": None,
            "phases": [{**phase, "run": name} for name, done in self.histories.items() for phase in done.phases],
            "notes": notes,
        }
        if held_out:
            logits = held_out.final if kept else held_out.first
            outcome["confusion"] = judging.confusion(self.task, held_out.table, logits)
            outcome["calibration"] = self._calibrate(held_out.table, logits)
            run.teacher_config = copy.copy(self.teacher_config)  # the student is that much less sure of itself already
            softer = self.teacher_config.student_temperature / outcome["calibration"]["temperature"]
            run.teacher_config.student_temperature = max(1.0, softer)
        run.round = kept
        return outcome, self.method.teacher(run) if self.method.teacher else None

    def _run(self, name: str, corpus: Corpus, num_rounds: int, sample_size: int, fold: int | None = None) -> Run:
        history = self.histories.setdefault(name, History())
        if not history.ended:
            self.student.restore(self.weights["current"][1] if history.phases else self.initial)
        score = self.score if fold is None else lambda logits, table: {}
        run = Run(
            self.trainer,
            self.task,
            corpus,
            self.teacher_config,
            history,
            num_rounds,
            sample_size,
            score,
            fold=fold,
            on_progress=lambda event: self._keep(run, event),
            restart=lambda: self.student.restore(self.initial),
            untrained_features=lambda: self.untrained_features,
        )
        run.execute(self.method)
        return run

    @cached_property
    def untrained_features(self) -> torch.Tensor | None:
        """Read the unlabeled rows once, for the main run and the folds. A student with no pretraining has no view."""
        student, table = self.student, self.setup.corpus.unlabeled
        if student.source in ("features", "frozen"):
            return torch.from_numpy(np.stack([example.inputs["features"] for example in table.examples])).float()
        if not student.pretrained:
            return None
        self.trainer.progress.begin(f"reading {len(table.rows):,} rows for the probe")
        trained = student.snapshot()
        student.restore(self.initial)
        try:
            return self.trainer.view(table, np.ones(len(table), bool), pooled).embeddings
        finally:
            student.restore(trained)

    def _cross_validate(self, notes: list[str]) -> HeldOut | None:
        """With no validation set, start again on each fold for one short round."""
        corpus, args = self.setup.corpus, self.args
        if not args.num_folds or len(corpus.clean.rows) < FEWEST_FOR_FOLDS:
            return None
        parts = folds(self.setup.datasets["train"], self.student.schema, args.num_folds, args.seed)
        histories = []
        for number, rows in enumerate(parts, 1):
            if self.trainer.control.should_training_stop:
                return None
            run = self._run(f"fold {number}", corpus.without(rows), 1, self.setup.sample_size // 4 + 1, number)
            if not run.history.rounds:
                notes.append(f"The folds gave no score. {run.history.notes[-1]}")
                return None
            histories.append(run.history)
        first, final = (torch.cat([_logits(history.rounds[i]) for history in histories]) for i in (0, -1))
        return HeldOut(corpus.clean.take(np.concatenate(parts)), first, final)

    def _calibrate(self, table: Instances, logits: torch.Tensor) -> dict[str, Any]:
        temperature = judging.fit_temperature(logits, table.labels) if self.args.calibrate else 1.0
        self.student.divide_logits(temperature, table)
        return {"temperature": temperature, "thresholds": judging.coverage_table(logits / temperature, table.labels)}

    def _keep(self, run: Run, event: str) -> None:
        """Record the end of a phase or of a round, in memory and on disk."""
        if event == "phase":
            self.weights["current"] = uuid.uuid4().hex[:8], self.student.snapshot()
        best = event == "round" and run.fold is None and run.best_round() == run.round
        if best:
            self.weights["best"] = self.weights["current"]
            self.weights.setdefault("first", self.weights["current"])
        trainer = self.trainer
        if event == "round":
            trainer.progress.say(_round_line(run, self.task.metric))
        if self.args.save_strategy == "no":
            return
        if trainer.args.should_save:
            kept = ("global_step", "epoch", "log_history", "best_metric", "total_flos")
            state = {
                "fingerprints": self.fingerprints,
                "histories": {name: asdict(history) for name, history in self.histories.items()},
                "trainer_state": {name: getattr(trainer.state, name) for name in kept},
            }
            if best and "collapse" not in run.history.rounds[-1]:
                with staged(self.folder / "best") as staging, quietly():
                    self.student.save(staging)
            checkpoint.save(self.folder, state, self.weights)
        trainer.control = trainer.callback_handler.on_save(self.args, trainer.state, trainer.control)


def _logits(record: dict[str, Any]) -> torch.Tensor:
    return torch.tensor(record["logits"])


def _round_line(run: Run, metric: str) -> str:
    record = run.history.rounds[-1]
    score = f", validation {metric} {100 * record['student'][metric]:.1f}" if record["student"] else ""
    return f"{run.title}: {record['seconds']:.0f} s{score}"
