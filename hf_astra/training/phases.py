"""A Trainer that runs phases one after another, on one step axis, and reads tables."""

import copy
import gc
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import DefaultFlowCallback, PrinterCallback, ProgressCallback, Trainer, set_seed
from transformers.trainer_utils import SaveStrategy

from ..errors import TrainingError
from ..methods.phase import Phase
from ..students.inference import Output, View, forward, infer
from ..students.student import Student
from ..tasks import Batch, Instances
from .arguments import AstraTrainingArguments
from .callbacks import OneRunHandler, PhaseFlow, Progress
from .schedule import default_learning_rate, plan

HEAD_RATE = 10  # a new head learns this many times faster than the pretrained layers under it


class PhaseTrainer(Trainer):
    """Runs each phase as one epoch of the stock training loop, with a fresh optimiser."""

    loss_is_scaled_for_ga = True  # `compute_loss` divides by the whole step's weight
    args: AstraTrainingArguments
    optimizer: Any
    lr_scheduler: Any

    def __init__(self, student: Student, args: AstraTrainingArguments, **kwargs: Any) -> None:
        self.student = student
        self.marks: dict[str, int] = {}  # the round and phase, added to every log
        # The stock constructor needs numbers where ours may adapt, and would create a public repository at once.
        stock = self._stock_args(args, args.learning_rate or 0.0, 1)
        if (tokenizer := student.encoder.tokenizer) is not None:  # the stock loop would do this with a warning
            names = ("pad_token_id", "bos_token_id", "eos_token_id")
            student.model.config.update({name: getattr(tokenizer, name) for name in names})
        super().__init__(model=student.model, args=stock, processing_class=student.encoder.tokenizer, **kwargs)
        self.args = args
        self.progress = Progress(shown=self.is_world_process_zero() and not args.disable_tqdm)
        replaced = (DefaultFlowCallback, ProgressCallback, PrinterCallback)
        kept = [
            callback
            for callback in self.callback_handler.callbacks
            if not isinstance(callback, replaced) and type(callback).__name__ != "NotebookProgressCallback"
        ]
        self.callback_handler: OneRunHandler = OneRunHandler(
            [PhaseFlow(), *kept, self.progress], self.model, self.processing_class, None, None
        )
        # Wrapped now, or an evaluation before the first phase would leave each process training alone.
        self.model_wrapped = self.accelerator.prepare(self.model)

    @staticmethod
    def _stock_args(args: AstraTrainingArguments, learning_rate: float, steps: int) -> AstraTrainingArguments:
        stock = copy.copy(args)  # building new arguments would reset Accelerate's state
        stock.learning_rate, stock.max_steps, stock.num_train_epochs = learning_rate, steps, 1
        stock.per_device_train_batch_size = args.per_device_train_batch_size or 16
        stock.per_device_eval_batch_size = args.per_device_eval_batch_size or 16
        stock.push_to_hub = stock.logging_nan_inf_filter = False
        stock.eval_on_start, stock.save_strategy = False, SaveStrategy.NO
        return stock

    def run_phase(self, phase: Phase, title: str, seed: int) -> tuple[int, float]:
        """Train, and return the number of steps and their mean loss."""
        args, student = self.args, self.student
        if not phase.objective.weights.sum() > 0:
            raise TrainingError(f"{title} has nothing to train on: no rule voted on any unlabeled row.")
        rate = default_learning_rate(self.model.config, pretrained=student.pretrained, lora=student.lora)
        schedule = plan(phase, args, rate, student.pretrained, np.random.default_rng(seed))
        self._phase, self._steps, self._seed = phase, schedule.steps, seed
        self._step_weights = np.add.reduceat(phase.objective.weights.numpy(), phase.table.example_offsets[:-1])
        phase.objective.to(args.device)
        self.progress.begin(title, len(schedule.steps))
        self.args = self._stock_args(args, schedule.learning_rate, len(schedule.steps))
        self.optimizer = self.lr_scheduler = None
        set_seed(seed + args.process_index)
        if (scaler := self.accelerator.scaler) is not None:  # a resumed run must start each phase as this one does
            scaler.load_state_dict({**scaler.state_dict(), "scale": 2.0**12, "_growth_tracker": 0})
        first = self.state.global_step
        gc.freeze()  # the stock loop starts with a full collection, which takes longer than a small student's phase
        try:
            loss = Trainer.train(self).training_loss
        finally:
            gc.unfreeze()
            self.args, self.optimizer, self.lr_scheduler = args, None, None
        finite = math.isfinite(loss) and all(weight.isfinite().all() for weight in student.trainable().values())
        if self.accelerator.reduce(torch.tensor(float(not finite), device=args.device), "sum"):
            raise TrainingError(f"The loss became NaN or infinite in {title}. Lower the learning rate.")
        return self.state.global_step - first, loss

    def view(self, table: Instances, embed: np.ndarray | None = None, read: Any = forward) -> View:
        """Read a table with the student. Each process reads a share, and all get the whole view."""
        size = self.args.per_device_eval_batch_size
        # An evaluation in the middle of a phase leaves that phase's bar alone.
        advance = (lambda share: None) if self.is_in_train else self.progress.advance
        with self.accelerator.autocast():  # around all batches, so that the weights are cast once
            return infer(
                self.model, table, embed, accelerator=self.accelerator, batch_size=size, advance=advance, read=read
            )

    def get_train_dataloader(self) -> DataLoader:
        parts = range(len(self._steps) * self.args.gradient_accumulation_steps)
        return DataLoader(parts, batch_size=None, collate_fn=self._micro_batch)

    def _micro_batch(self, number: int) -> Batch:
        """Return this process's part of a step. The parts' losses add up to the step's weighted mean."""
        args = self.args
        step, part = divmod(number, args.gradient_accumulation_steps)
        examples = self._steps[step]
        mine = examples[
            part * args.world_size + args.process_index :: args.gradient_accumulation_steps * args.world_size
        ]
        batch = self._phase.table.batch(mine if len(mine) else examples[:1])  # every process must run a backward pass
        batch["scale"] = torch.tensor(bool(len(mine)) * args.world_size / float(self._step_weights[examples].sum()))
        if self._phase.kind == "pseudo" and self._phase.masked:
            noise = np.random.default_rng([self._seed, number, args.process_index])
            self.student.mask(batch, args.mask_probability, noise)
        return batch

    def compute_loss(self, model: nn.Module, inputs: Batch, *args: Any, **kwargs: Any) -> torch.Tensor:
        objective, instances = self._phase.objective, inputs["instances"]
        output = forward(model, {k: v for k, v in inputs.items() if k != "scale"}, self.model.config.num_labels)
        losses = objective(output, instances, self._read)
        if smoothing := self.args.label_smoothing_factor:
            losses = (1 - smoothing) * losses - smoothing * output.logits.log_softmax(1).mean(1)
        return (losses * objective.weights[instances]).sum() * inputs["scale"]

    def _read(self, table: Instances, examples: np.ndarray) -> tuple[Output, torch.Tensor]:
        batch = self._prepare_inputs(table.batch(examples))
        return forward(self.model, batch, self.model.config.num_labels), batch["instances"]

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        optimizer = super().create_optimizer(model)
        head = {id(weight) for weight in self.student.head_parameters()}
        for group in list(optimizer.param_groups):
            if fast := [weight for weight in group["params"] if id(weight) in head]:
                group["params"] = [weight for weight in group["params"] if id(weight) not in head]
                optimizer.add_param_group({**group, "params": fast, "lr": min(group["lr"] * HEAD_RATE, 1e-2)})
        if learned := self._phase.objective.learned():
            optimizer.add_param_group({"params": learned, "lr": 1e-3})
        return optimizer

    def set_initial_training_values(self, args: Any, dataloader: Iterable[Batch]) -> tuple[Any, ...]:
        """Count the phase as the run's next epoch."""
        _, *others = super().set_initial_training_values(args, dataloader)
        return (math.ceil(self.state.epoch or 0) + 1, *others)

    def _init_training_state(self, steps: int, _: int, epochs: int, *args: Any) -> tuple[int, int]:
        """Carry the state on, where the stock loop would start a new one."""
        self.state.compute_steps(self.args, steps)
        self.state.train_batch_size = self._train_batch_size
        self.state.init_training_references(self, self.state.global_step + steps, epochs, None)
        return epochs - 1, 0

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        """Write nothing: the run is checkpointed between phases, and without pickles."""

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if not (self.is_in_train and "train_runtime" in logs):  # that summary is given once, for the whole run
            super().log({**logs, **self.marks}, start_time)
