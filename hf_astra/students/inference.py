"""Run a student over a table, getting its logits and its embeddings in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ..tasks import Batch, Instances
from .packed import packed

TOKEN_BUDGET = {"cpu": 1024}  # on a CPU, a batch that outgrows the cache is slower
DEVICE_TOKEN_BUDGET = 16384


class Output(NamedTuple):
    """The student's reading of a batch. `logits` is `head` applied to `embeddings`."""

    logits: torch.Tensor  # (instances, labels)
    embeddings: torch.Tensor  # (instances, width)
    head: Any  # the last linear layer


@dataclass(frozen=True)
class View:
    """The student's reading of a table, on the CPU."""

    logits: torch.Tensor  # (instances, labels)
    embeddings: torch.Tensor  # (embedded, width)
    embedded: torch.Tensor  # (embedded,) the instances whose embeddings were kept, ascending


def _inputs(batch: Batch) -> Batch:
    return {key: value for key, value in batch.items() if key not in ("positions", "instances")}


def forward(model: nn.Module, batch: Batch, num_labels: int) -> Output:
    """Run the model, which may be wrapped for DDP or LoRA. Embeddings are what its last layer is given."""
    calls: list[tuple[nn.Linear, torch.Tensor]] = []
    hooks = [
        module.register_forward_pre_hook(lambda layer, inputs: calls.append((layer, inputs[0])))
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and module.out_features == num_labels and "lora_" not in name
    ]
    try:
        with packed(model, batch):
            logits = model(**_inputs(batch)).logits
    finally:
        for hook in hooks:
            hook.remove()
    head, embeddings = calls[-1]
    if "positions" in batch:
        logits, embeddings = (values.flatten(0, 1)[batch["positions"]] for values in (logits, embeddings))
    elif embeddings.ndim == 3:  # a decoder scores every token and keeps the last
        embeddings = embeddings[torch.arange(len(logits)), batch["attention_mask"].sum(1) - 1]
    return Output(logits.float(), embeddings.float(), head)


def pooled(model: Any, batch: Batch, num_labels: int) -> Output:
    """Run a transformer's body. Embeddings are its middle and last layers, at each word or averaged over a row."""
    encoder = (model.get_base_model() if hasattr(model, "peft_config") else model).base_model
    encoder = encoder.get_encoder() if model.config.is_encoder_decoder else encoder
    layers = encoder(**_inputs(batch), output_hidden_states=True, return_dict=True).hidden_states
    real = batch["attention_mask"][..., None]
    width = real.shape[1]  # a few architectures pad further, and Funnel's upper layers merge tokens
    layers = [layer[:, :width] for layer in layers if layer.shape[1] >= width]
    states = torch.cat([layers[len(layers) // 2], layers[-1]], 2).float()
    states = states.flatten(0, 1)[batch["positions"]] if "positions" in batch else (states * real).sum(1) / real.sum(1)
    return Output(states.new_zeros(len(states), num_labels), states, None)


def batches_by_length(lengths: np.ndarray, budget: int, most: int | None = None) -> list[np.ndarray]:
    """Group examples, longest first, so that no batch holds more than `budget` tokens with its padding."""
    order = np.argsort(-lengths, kind="stable")
    batches, start = [], 0
    while start < len(order):
        size = min(max(1, budget // lengths[order[start]]), most or len(order))
        batches.append(order[start : start + size])
        start += size
    return batches


@torch.no_grad()
def infer(
    model: nn.Module,
    table: Instances,
    embed: np.ndarray | None = None,
    *,
    accelerator: Any = None,
    batch_size: int | None = None,
    advance: Callable[[float], None] = lambda share: None,
    read: Callable[[nn.Module, Batch, int], Output] = forward,
) -> View:
    """Read every instance once, in any number of processes, and give each process the whole view.

    Args:
        embed: Which instances' embeddings to keep, as a mask. By default none.
        advance: Told the share of this process's work that each batch completes.
    """
    device = next(model.parameters()).device
    rank, ranks = (accelerator.process_index, accelerator.num_processes) if accelerator else (0, 1)
    kept = torch.zeros(len(table), dtype=torch.bool) if embed is None else torch.from_numpy(embed)
    slot = kept.cumsum(0) - 1
    logits = torch.zeros(len(table), len(table.votes.labels))
    embeddings = torch.zeros(0, 0)
    batches = batches_by_length(table.lengths, TOKEN_BUDGET.get(device.type, DEVICE_TOKEN_BUDGET), batch_size)
    mine = batches[rank::ranks]
    training = model.training
    model.eval()
    try:
        # A process with no share still runs one batch, and drops it, to learn the embeddings' width.
        for indices in mine or batches[:1]:
            batch = table.batch(indices)
            output = read(model, {key: value.to(device) for key, value in batch.items()}, logits.shape[1])
            if not embeddings.shape[1]:
                embeddings = torch.zeros(int(kept.sum()), output.embeddings.shape[1])
            if mine:
                instances = batch["instances"]
                logits[instances] = output.logits.cpu()
                embeddings[slot[instances[kept[instances]]]] = output.embeddings.cpu()[kept[instances]]
                advance(1 / len(mine))
    finally:
        model.train(training)
    if ranks > 1:
        logits, embeddings = (accelerator.reduce(values.to(device), "sum").cpu() for values in (logits, embeddings))
    return View(logits, embeddings, kept.nonzero()[:, 0])
