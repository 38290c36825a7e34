"""Make many phases look like one run to callbacks and loggers, and show its progress."""

from typing import Any

from tqdm.auto import tqdm
from transformers import DefaultFlowCallback, TrainerCallback, TrainerControl
from transformers.trainer_callback import CallbackHandler


class OneRunHandler(CallbackHandler):
    """Reports the start of the first phase and the end of the last, as loggers close their run at each end."""

    begun = False

    def on_train_begin(self, args: Any, state: Any, control: TrainerControl, **kwargs: Any) -> TrainerControl:
        begun, self.begun = self.begun, True
        return control if begun else super().on_train_begin(args, state, control, **kwargs)

    def on_train_end(self, args: Any, state: Any, control: TrainerControl, **kwargs: Any) -> TrainerControl:
        return control

    def end_run(self, args: Any, state: Any, control: TrainerControl) -> None:
        if self.begun:
            self.begun = False
            super().on_train_end(args, state, control)


class PhaseFlow(DefaultFlowCallback):
    """The usual logging and evaluation, but a phase's last step does not ask to stop: only a user's callback does."""

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **kwargs: Any) -> TrainerControl:
        stop = control.should_training_stop
        super().on_step_end(args, state, control, **kwargs)
        control.should_training_stop = stop
        control.should_log |= state.global_step == state.max_steps and args.logging_strategy != "no"
        return control


class Progress(TrainerCallback):
    """One bar that says what the run is doing now."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.bar: tqdm | None = None
        self.steps = 1

    def begin(self, activity: str, steps: int = 1) -> None:
        if self.bar is None:
            layout = "{desc:<38} {percentage:3.0f}%|{bar:24}| {elapsed}<{remaining}{postfix}"
            self.bar = tqdm(desc=activity, total=1.0, bar_format=layout, leave=False, disable=not self.shown or None)
        self.steps = steps
        self.bar.set_description_str(activity, refresh=False)
        self.bar.set_postfix_str("", refresh=False)
        self.bar.reset()

    def advance(self, share: float) -> None:
        if self.bar is not None:
            self.bar.update(min(share, 1 - self.bar.n))

    def say(self, line: str) -> None:
        """Print a line above the bar. In a log file, where there is no bar, these lines are the progress."""
        if self.shown:
            tqdm.write(line)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.advance(1 / self.steps)

    def on_log(self, *args: Any, logs: dict[str, float], **kwargs: Any) -> None:
        if self.bar is not None and "loss" in logs:
            self.bar.set_postfix_str(f"loss {logs['loss']:.3f}", refresh=False)
