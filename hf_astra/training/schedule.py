"""How long, how fast and in which batches a phase trains, where the user has not said."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..methods.phase import Phase
from .arguments import AstraTrainingArguments

# Batches are sorted by log length, blurred this much. Where length goes with the label, as in spam, sharply sorted
# clean rows give batches of one class each.
LENGTH_NOISE = {"pseudo": 0.5, "clean": 1.0, "finetune": 1.0}


@dataclass(frozen=True)
class Schedule:
    """A phase's learning rate, and its examples step by step, over all devices."""

    learning_rate: float
    steps: list[np.ndarray]


def default_learning_rate(config: Any, *, pretrained: bool, lora: bool) -> float:
    """Narrow transformers take higher rates: 4e-5 at a width of 768, 1.6e-4 at 384."""
    if not pretrained:
        return 2e-3
    return min(2e-3, max(1e-5, 4e-5 * (768 / config.hidden_size) ** 2) * (8 if lora else 1))


def plan(
    phase: Phase, args: AstraTrainingArguments, default_rate: float, pretrained: bool, rng: np.random.Generator
) -> Schedule:
    """Plan a phase. Examples with no target are left out, so every step has something to learn from."""
    table = phase.table
    examples = np.flatnonzero(np.add.reduceat(phase.objective.weights.numpy(), table.example_offsets[:-1]))
    tagging = table.examples[0].positions is not None
    length = table.lengths[examples].mean()
    if phase.kind == "pseudo":
        usual, floor = 8 if tagging or phase.brief else 16, 60 if phase.brief else 120
        per_device = args.per_device_train_batch_size or _batch_size(usual, length, tagging, pretrained)
        size = per_device * args.gradient_accumulation_steps * args.world_size
        epoch = len(examples) / size
        # Small data needs a floor on steps, not on epochs; the cap keeps a handful of rows from being drilled.
        default = max(epoch * (1 if pretrained else 4), min(floor * phase.rounds, 8 * epoch))
        wanted = epoch * args.num_train_epochs if args.num_train_epochs else default
        count = args.max_steps * phase.rounds if args.max_steps > 0 else wanted
        rate = args.learning_rate or default_rate
    else:
        size = args.clean_batch_size or _batch_size(8, length, tagging, pretrained)
        epoch = len(examples) / size
        count = args.clean_steps or max(160 if tagging or not pretrained else 80, min(8 * epoch, 400), 3 * epoch)
        rate = args.clean_learning_rate or default_rate
        if phase.kind == "finetune":
            count, rate = args.clean_finetune_steps or max(count / 4, epoch), rate / 3
    steps: list[np.ndarray] = []
    while len(steps) < count:
        keys = np.log(table.lengths[examples]) + rng.normal(0, LENGTH_NOISE[phase.kind], len(examples))
        batches = np.array_split(examples[np.argsort(keys)], math.ceil(len(examples) / size))
        steps += [batches[i] for i in rng.permutation(len(batches))]
    return Schedule(rate, steps[: math.ceil(count)])


def _batch_size(usual: int, length: float, tagging: bool, pretrained: bool) -> int:
    """Long texts take smaller batches, so that a floor on steps costs less. To a tagger, each is many examples."""
    size = int(np.clip(usual * 40 / length, 2, usual) if tagging else np.clip(usual * 64 / length, 8, usual))
    return size if pretrained else 4 * size
