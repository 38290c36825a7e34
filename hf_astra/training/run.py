"""What a method sees of the trainer: data, the student's view, phases and rounds.

A method is plain code that calls `train` and `end_round`. To resume, it is simply run again: calls that the history
already records do nothing, and since each phase's seed follows from its place, the rest goes as it would have.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast, set_seed

from ..errors import TrainingError
from ..methods.phase import Method, Phase
from ..students.inference import View
from ..tasks import Instances, Tagging, Task
from ..teacher import AstraConfig, RANTeacher
from ..teacher.fitting import Sources, fit_teacher
from .arguments import EXTRA_ROUNDS
from .corpus import Corpus
from .phases import PhaseTrainer

PROBE_ROWS = (8, 128)  # clean rows, and unlabeled rows, on which two different answers are sought: few, then more


@dataclass
class History:
    """What one run of a method has done so far. It is stored in the checkpoint as JSON."""

    phases: list[dict[str, Any]] = field(default_factory=list)
    rounds: list[dict[str, Any]] = field(default_factory=list)
    teacher_scores: dict[str, float] | None = None  # of the round under way
    notes: list[str] = field(default_factory=list)
    ended: bool = False


class _Stop(Exception):
    """A callback asked for the end."""


@dataclass
class Run:
    """One run of a method: the real one, or a short one on a fold.

    Args:
        score: Scores the student's logits on the validation table.
        on_progress: Called with "phase" or "round" when one has ended.
        restart: Gives the student the weights that it began with.
        untrained_features: What the student made of each unlabeled row before any training, if anything.
    """

    trainer: PhaseTrainer
    task: Task
    corpus: Corpus
    teacher_config: AstraConfig
    history: History
    num_rounds: int
    sample_size: int
    score: Callable[[Any, Instances], dict[str, float]]
    on_progress: Callable[[str], None]
    restart: Callable[[], None]
    untrained_features: Callable[[], torch.Tensor | None]
    fold: int | None = None
    phase: int = 0
    round: int = 0

    def __post_init__(self) -> None:
        self.args = self.trainer.args
        self.clean, self.unlabeled = self.corpus.clean, self.corpus.unlabeled
        self._view: tuple[int, View] | None = None
        self._sources: tuple[int, Sources] | None = None

    @property
    def seed(self) -> int:
        """The seed of the phase that is being built."""
        base = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return int(np.random.default_rng([base, self.phase, (self.fold or 0)]).integers(2**31))

    @property
    def title(self) -> str:
        return f"round {self.round}" if self.fold is None else f"fold {self.fold}, round {self.round}"

    def execute(self, method: Method) -> None:
        """Run the method. Training that fails ends the run with the rounds that it has, and leaves a note."""
        try:
            if not self.history.ended:
                method.train(self)
        except _Stop:
            self.history.notes.append(f"A callback stopped training in {self.title}.")
        except TrainingError as error:
            self.history.notes.append(f"{error} That round was dropped." if self.history.rounds else str(error))
        self.history.ended, self.phase = True, len(self.history.phases)

    def sample_rows(self) -> np.ndarray:
        """Return which unlabeled rows this round has. Rounds take turns through the corpus."""
        total = len(self.unlabeled.rows)
        size = min(self.sample_size, total)
        return (np.arange(size) + (self.round - 1) * size) % total

    def sample(self) -> Instances:
        return self.unlabeled.take(self.sample_rows())

    def view(self, table: Instances, embed: np.ndarray | None = None) -> View:
        self.trainer.progress.begin(f"{self.title}: reading {len(table.rows):,} rows")
        return self.trainer.view(table, embed)

    def embedding_width(self) -> int:
        first = self.clean.take(np.arange(1))
        return self.view(first, np.ones(len(first), bool)).embeddings.shape[1]

    def sources(self, table: Instances) -> Sources:
        """Return the teacher's inputs for a table, from one pass of the student."""
        return Sources.of(self.view(table, self.teacher_config.needs_embeddings(table.votes)), table)

    def round_sources(self) -> Sources:
        """Return the teacher's inputs for this round's sample and then the clean rows, read once for each phase."""
        if self._sources is None or self._sources[0] != self.phase:
            self._sources = self.phase, self.sources(Instances.concat([self.sample(), self.clean]))
        return self._sources[1]

    def fit_teacher(self, sources: Sources) -> RANTeacher:
        """Fit a teacher. Every process ends with the first one's weights."""
        args, started = self.args, time.perf_counter()
        teacher = fit_teacher(
            self.teacher_config,
            sources,
            steps=args.teacher_steps,
            learning_rate=args.teacher_learning_rate,
            batch_size=args.teacher_batch_size,
            seed=self.seed,
        )
        if args.world_size > 1:
            teacher.load_state_dict(broadcast(dict(teacher.to(args.device).state_dict())))
        self.teacher_seconds = time.perf_counter() - started
        return teacher.cpu()

    def score_teacher(self, teacher: RANTeacher) -> None:
        """Record the teacher's validation score for the round under way."""
        if (table := self.corpus.validation) is not None and self.fold is None and len(table.votes.rule):
            logits = Sources.of(self._validation_view(table), table).label(teacher).logits
            self.history.teacher_scores = self.task.score(self.task.decode(logits, table), table)

    def _validation_view(self, table: Instances) -> View:
        """Read the validation rows once for each state of the student."""
        if self._view is None or self._view[0] != self.phase:
            self._view = self.phase, self.view(table, self.teacher_config.needs_embeddings(table.votes))
        return self._view[1]

    def recorded(self) -> str | None:
        """Return the next phase's name if a resumed run has done it, so that no choice is made twice."""
        return self.history.phases[self.phase]["name"] if self.phase < len(self.history.phases) else None

    def train(self, name: str, build: Callable[[], Phase]) -> None:
        """Build a phase and train on it, unless a resumed run has done so already."""
        if self.recorded():
            self.phase += 1
            return
        started, self.teacher_seconds = time.perf_counter(), 0.0
        set_seed(self.seed)  # for an objective's own parameters
        phase = replace(build(), brief=self.fold is not None)
        built = time.perf_counter()
        self.trainer.marks = {"round": self.round, "phase": self.phase, **({"fold": self.fold} if self.fold else {})}
        steps, loss = self.trainer.run_phase(phase, f"{self.title}: {name}", self.seed)
        seconds = {"labelling": built - started - self.teacher_seconds, "teacher": self.teacher_seconds}
        seconds["training"] = time.perf_counter() - built
        self.history.phases.append(
            {"round": self.round, "name": name, "steps": steps, "loss": loss, "doubt": phase.doubt, "seconds": seconds}
        )
        self.phase += 1
        self.on_progress("phase")
        if self.trainer.control.should_training_stop:  # what has been trained so far becomes the last round
            self.end_round()

    def end_round(self, mendable: bool = False) -> None:
        """Score the student as a candidate for keeping.

        Args:
            mendable: Go on even if the student gives one answer to everything. Such a round is never kept.
        """
        history = self.history
        if self.round >= len(history.rounds):
            started = time.perf_counter()
            record: dict[str, Any] = {"round": self.round, "student": None, "teacher": history.teacher_scores}
            if collapse := self._collapse():
                if not mendable:
                    raise TrainingError(collapse)
                record["collapse"] = collapse
            if (table := self.corpus.validation) is not None:
                logits = self._validation_view(table).logits
                record |= {"logits": logits.double().numpy().round(4).tolist(), "student": self.score(logits, table)}
            spent = sum(sum(p["seconds"].values()) for p in history.phases if p["round"] == self.round)
            history.rounds.append(record | {"seconds": spent + time.perf_counter() - started})
            history.teacher_scores = None
            self.on_progress("round")
            if self.trainer.control.should_training_stop:
                raise _Stop
        self.round += 1

    def rounds(self) -> Iterator[int]:
        """Count the self-training rounds, until `num_rounds` or until patience runs out."""
        while (self.round <= self.num_rounds or self._earned_another()) and len(self.unlabeled):
            if self.round - 1 - self.best_round(self.round) >= self.args.patience:
                return
            yield self.round

    def _earned_another(self) -> bool:
        """Taggers level off later than classifiers, so by default one goes on while each round sets a new best."""
        free = self.args.num_rounds is None and isinstance(self.task, Tagging) and self._validated
        if not free or self.round > self.num_rounds + EXTRA_ROUNDS:
            return False
        *earlier, last = map(self._standing, self.history.rounds[: self.round])
        return last > max(earlier)

    def best_round(self, among: int | None = None) -> int:
        """Return the round with the best validation score. With no score, or a tie, later is better."""
        rounds = self.history.rounds[:among]
        return max(reversed(rounds), key=self._standing)["round"] if self._validated else len(rounds) - 1

    @property
    def _validated(self) -> bool:
        return self.fold is None and self.corpus.validation is not None

    def _standing(self, record: dict[str, Any]) -> tuple[bool, float]:
        name = (self.args.metric_for_best_model or self.task.metric).removeprefix("eval_")
        sign = -1 if self.args.greater_is_better is False else 1
        return "collapse" not in record, sign * record["student"][name]

    def _collapse(self) -> str | None:
        """Return what to tell the user if the student gives one answer to everything."""
        for size in PROBE_ROWS:
            probe = Instances.concat([table.take(_probe_rows(table, size)) for table in (self.clean, self.unlabeled)])
            logits = self.view(probe).logits
            if len(predicted := logits.argmax(1).unique()) > 1 and logits.isfinite().all():
                return None
        return (
            f"After {self.title} the student answers {self.task.labels[predicted[0]]!r} to everything. "
            "Give it more steps, another learning rate, or clean rows and rules for every class."
        )


def _probe_rows(table: Instances, size: int) -> np.ndarray:
    """Return rows from all over the table, and a few for each label that is given or voted, however rare it is."""
    rows = [np.arange(len(table.rows))[:: len(table.rows) // size + 1]]
    for labels, row in ((table.labels, table.row), (table.votes.label, table.row[table.votes.instance])):
        rows += [row[labels == label][:4] for label in np.unique(labels)]
    return np.unique(np.concatenate(rows))
