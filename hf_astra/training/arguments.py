"""The settings of a run."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from transformers import TrainingArguments

from ..data.arguments import flag
from ..errors import InputError, nearest

STUDENTS = ("transformer", "frozen", "features", "bag_of_words", "bilstm")
USUAL_ROUNDS, EXTRA_ROUNDS = 2, 2
_ABOVE_ZERO = (
    "learning_rate num_train_epochs per_device_train_batch_size per_device_eval_batch_size max_length patience "
    "unlabeled_sample_size pseudo_label_temperature clean_learning_rate clean_steps clean_batch_size "
    "teacher_learning_rate teacher_batch_size rule_share"
)
_ZERO_OR_MORE = "num_rounds num_folds clean_finetune_steps teacher_steps clean_share mask_probability"


@dataclass
class AstraTrainingArguments(TrainingArguments):
    """`TrainingArguments`, plus the settings of weak supervision. Each field's help text describes it.

    Trainer's own settings govern the phases that train on pseudo-labels; `clean_*` and `teacher_*` govern the others.
    A setting left at None adapts to the model and the data.
    """

    learning_rate: float | None = flag("Peak learning rate on pseudo-labels. Default: by the model's width.")
    num_train_epochs: float | None = flag("Passes over a round's pseudo-labels. Default: about one.")
    per_device_train_batch_size: int | None = flag("Batch size on pseudo-labels. Default: by text length.")
    per_device_eval_batch_size: int | None = flag("Most examples in an inference batch.")
    warmup_steps: float = flag("Warm-up of each phase: a number of steps, or a share of them if under 1.", 0.1)
    logging_steps: float = flag("Log the loss every this many steps.", 25)
    bf16: bool | None = flag("Use bfloat16. Default: where the GPU or CPU has instructions for it.")

    method: str = flag("The training method: astra, clean, weak_then_clean or another baseline.", "astra")
    num_rounds: int | None = flag("The most self-training rounds. Default: 2, or 4 while a tagger keeps improving.")
    patience: int = flag("Stop after this many rounds without a better validation score.", 2)
    unlabeled_sample_size: int | None = flag("Unlabeled rows labelled in each round.")
    soft_labels: bool = flag("Train on the teacher's probabilities, not on its best class.", True)
    pseudo_label_temperature: float = flag("Under 1, sharpens the teacher's probabilities.", 0.5)
    mask_probability: float = flag("The share of tokens hidden on pseudo-labels. Relations hide none.", 0.15)
    rule_share: float = flag("Use only this share of the rules, drawn by the seed.", 1.0)

    clean_learning_rate: float | None = flag("Peak learning rate on the clean rows.")
    clean_steps: int | None = flag("Steps of the first phase, on the clean rows.")
    clean_batch_size: int | None = flag("Clean examples in a step, over all devices.")
    clean_finetune_steps: int | None = flag("Steps on the clean rows after pseudo-labels; 0 for none.")
    clean_share: float = flag("Clean rows mixed into a round, as a share of its pseudo-labelled rows.", 0.15)

    teacher_steps: int = flag("Steps that fit the teacher's attention.", 40)
    teacher_learning_rate: float = flag("Peak learning rate of the teacher's attention.", 1e-3)
    teacher_batch_size: int = flag("Clean, and unlabeled, instances in a step of the teacher.", 256)

    student: str | None = flag(f"One of {', '.join(STUDENTS)}. Default: features for a table with no text.")
    student_hidden_sizes: list[int] | None = flag("Hidden layers of an MLP student; 0 for none.")
    word_vectors_file: str | None = flag("Word vectors in GloVe's format, for the bilstm student.")
    max_length: int | None = flag("Tokens in the student's window. Default: the model's, at most 512.")
    freeze_embeddings: bool = flag("Leave a transformer's word embeddings as they are.", True)

    num_folds: int = flag("With no validation set, folds that measure whether the rules helped; 0 for none.", 3)
    calibrate: bool = flag("Calibrate the probabilities on held-out labels.", True)
    train_on_validation: bool = flag("After the last choice, fine-tune on the validation labels too.", False)

    overwrite_output_dir: bool = flag("Replace a model that output_dir already holds.", False)
    save_adapter: bool = flag("With LoRA, also save the adapter alone, in adapter/.", False)
    report_examples: bool = flag("Show example texts in report.html. Turn off for sensitive data.", True)
    hub_share_rules: bool = flag("Upload the rules and their word lists with the teacher.", False)
    hub_allow_public: bool = flag("Allow a push to a repository that is already public.", False)

    if TYPE_CHECKING:
        use_cpu: bool = False
        metric_for_best_model: str | None = None
        greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        self._check()
        gpu = torch.accelerator.is_available() and not self.use_cpu
        # Without use_cpu, Accelerate refuses bf16 on a CPU and runs several processes as unconnected copies.
        self.use_cpu = not gpu
        if self.bf16 is None:
            launcher_chose = os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no"
            self.bf16 = not (self.fp16 or launcher_chose) and fast_bf16(gpu)
        if self.load_best_model_at_end:  # always true of rounds, and here only for EarlyStoppingCallback's sake
            self.save_strategy = "best"
        given = self.metric_for_best_model
        super().__post_init__()
        if given is None and self.load_best_model_at_end:
            self.metric_for_best_model = self.greater_is_better = None
        self._n_gpu: int = min(self._n_gpu, 1)  # several GPUs take `accelerate launch`, never DataParallel
        if int(os.environ.get("WORLD_SIZE", 1)) > self.world_size:
            raise InputError("The processes were not connected. Start them with `accelerate launch` or `torchrun`.")

    @property
    def planned_rounds(self) -> int:
        """The rounds for which unlabeled rows are drawn. Any extra ones use those rows again."""
        return USUAL_ROUNDS if self.num_rounds is None else self.num_rounds

    def _check(self) -> None:
        for name in _ABOVE_ZERO.split():
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}.")
        for name in _ZERO_OR_MORE.split():
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise InputError(f"{name} must be 0 or more, not {value}.")
        if self.num_folds == 1 or self.mask_probability >= 1 or self.rule_share > 1:
            raise InputError("num_folds cannot be 1, mask_probability must be under 1, and rule_share at most 1.")
        if self.student not in (None, *STUDENTS):
            raise InputError(f"There is no student {self.student!r}. {nearest(str(self.student), STUDENTS)}")
        for name in ("fsdp", "deepspeed", "parallelism_config"):
            if getattr(self, name) or os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() == "true":
                raise InputError(f"{name} is not supported. Use plain data parallelism (recipes/accelerate).")
        for name in ("auto_find_batch_size", "batch_eval_metrics", "enable_jit_checkpoint"):
            if getattr(self, name):
                raise InputError(f"{name} is not supported in training by rounds. Leave it out.")


def fast_bf16(gpu: bool) -> bool:
    """Return whether the device has bfloat16 instructions. Emulated, it is many times slower than float32."""
    if gpu:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
