"""One call of `train()`: the folds, the method's run, the choice of a student, and the checkpoints between."""

import uuid
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.splits import folds
from ..errors import TrainingError
from ..methods.phase import Method, clean_phase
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
    ) -> None:
        self.trainer, self.setup, self.task, self.method = trainer, setup, task, method
        self.teacher_config, self.score = teacher_config, score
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
        }

    def resume(self, folder: Path) -> None:
        state, self.weights = checkpoint.load(folder, self.fingerprints)
        self.histories = {name: History(**history) for name, history in state["histories"].items()}
        for name, value in state["trainer_state"].items():
            setattr(self.trainer.state, name, value)

    def train(self) -> tuple[dict[str, Any], RANTeacher | None]:
        """Train, leave the student that is kept in the live model, and return what happened and its teacher."""
        corpus, args = self.setup.corpus, self.args
        self._initial = self.student.snapshot()
        notes: list[str] = []
        held_out = self._cross_validate(notes)
        run = self._run("main", corpus, args.num_rounds, self.setup.sample_size)
        rounds, kept = run.history.rounds, run.best_round()
        if corpus.validation is not None:
            held_out = corpus.validation, _logits(rounds[0]), _logits(rounds[kept])
        verdict = None
        if held_out and len(rounds) > 1:
            table, first, final = held_out
            tried = final if kept else _logits(rounds[-1])  # where no round helped, say how the last one did
            verdict = judging.compare(self.task, table, first, tried)
            verdict["source"] = "folds" if corpus.validation is None else "validation"
            verdict["baseline"] = run.history.phases[0]["name"]
            # Folds are few labels and a shorter run, so only a clear loss overrules the rounds.
            if corpus.validation is None and verdict["interval"][1] < 0:
                kept, held_out = 0, (table, first, first)
        self.student.restore(self.weights["best" if kept == run.best_round() else "first"][1])
        if args.train_on_validation and corpus.validation is not None:
            both = Instances.concat([corpus.clean, corpus.validation])
            self.trainer.run_phase(clean_phase(both, "finetune"), "fine-tune with validation", run.seed)
        calibration = self._calibrate(held_out[0], held_out[2]) if held_out else None
        if calibration:  # the student is already that much less sure of itself
            softer = max(1.0, self.teacher_config.student_temperature / calibration["temperature"])
            run.teacher_config = type(self.teacher_config).from_dict(self.teacher_config.to_dict())
            run.teacher_config.student_temperature = softer
        run.round = kept
        teacher = self.method.teacher(run) if self.method.teacher else None
        outcome = {
            "rounds": [{k: v for k, v in record.items() if k != "logits"} for record in rounds],
            "best_round": kept,
            "did_rules_help": verdict,
            "calibration": calibration,
            "confusion": judging.confusion(self.task, held_out[0], held_out[2]) if held_out else None,
            "phases": [{**phase, "run": name} for name, done in self.histories.items() for phase in done.phases],
            "notes": notes + run.history.notes,
        }
        return outcome, teacher

    def _run(self, name: str, corpus: Corpus, num_rounds: int, sample_size: int, fold: int | None = None) -> Run:
        history = self.histories.setdefault(name, History())
        if not history.ended:
            self.student.restore(self.weights["current"][1] if history.phases else self._initial)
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
            restart=lambda: self.student.restore(self._initial),
        )
        run.execute(self.method)
        return run

    def _cross_validate(self, notes: list[str]) -> tuple[Instances, torch.Tensor, torch.Tensor] | None:
        """With no validation set, run one short round on each fold, and gather its logits before and after."""
        corpus, args = self.setup.corpus, self.args
        wanted = args.num_folds and args.num_rounds and corpus.validation is None and self.method.in_rounds
        if not wanted or len(corpus.clean.rows) < FEWEST_FOR_FOLDS or not len(corpus.unlabeled):
            return None
        parts = folds(self.setup.datasets["train"], self.student.schema, args.num_folds, args.seed)
        runs = []
        for number, rows in enumerate(parts, 1):
            try:
                runs.append(
                    self._run(f"fold {number}", corpus.without(rows), 1, self.setup.sample_size // 4 + 1, number)
                )
            except TrainingError as error:
                notes.append(f"The folds gave no score. {error}")
                return None
            if self.trainer.control.should_training_stop:
                return None
        first, final = (torch.cat([_logits(run.history.rounds[i]) for run in runs]) for i in (0, -1))
        return corpus.clean.take(np.concatenate(parts)), first, final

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
            if best:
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
