"""Run a BERT-like encoder on a CPU with no work that the answer does not need.

The model's own modules and weights give the same logits and gradients as its stock pass. Three things are saved: the
linear layers skip padding, the last layer computes only the tokens that the head reads, and dropout draws no new
random number for each activation.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from ..tasks import Batch

_FAMILIES = ("Bert", "Roberta", "XLMRoberta", "Camembert", "Electra", "MPNet")
_MODELS = {f"{family}For{head}Classification" for family in _FAMILIES for head in ("Sequence", "Token")}
_TOKEN_STEP = 32  # in half precision each new shape compiles a kernel, so a few pads are kept to make shapes repeat
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_STARTS = 2**18  # the places in the stored noise at which a dropout mask may start


class _Tokens(NamedTuple):
    """Some tokens of a batch, which are kept as one list and laid out in rows only for attention."""

    rows: int
    width: int
    places: torch.Tensor  # (tokens,) where each lies, once rows and width are flattened

    def spread(self, values: torch.Tensor) -> torch.Tensor:
        """(tokens, size) -> (rows, width, size), with zeros for padding."""
        if len(self.places) < self.rows * self.width:
            values = values.new_zeros(self.rows * self.width, values.shape[1]).index_copy_(0, self.places, values)
        return values.view(self.rows, self.width, -1)

    def gather(self, values: torch.Tensor) -> torch.Tensor:
        """(rows, width, size) -> (tokens, size)."""
        values = values.flatten(0, 1)
        return values.index_select(0, self.places) if len(self.places) < len(values) else values


@contextmanager
def packed(model: nn.Module, batch: Batch) -> Iterator[None]:
    """Make the model's next pass over this batch a packed one. Any other model or device runs as it always does."""
    bare: Any = next(filter(_packable, model.modules()), None)
    if bare is None:
        yield
        return
    encoder, real = bare.base_model.encoder, batch["attention_mask"].bool()

    def forward(hidden: torch.Tensor, *args: Any, **kwargs: Any) -> BaseModelOutputWithPastAndCrossAttentions:
        step = _TOKEN_STEP if torch.is_autocast_enabled("cpu") else 1
        count = math.ceil(int(real.sum()) / step) * step
        every = _Tokens(len(real), real.shape[1], (~real).flatten().argsort(stable=True)[:count].sort().values)
        if type(bare).__name__.endswith("ForSequenceClassification"):
            read = _Tokens(len(real), 1, torch.arange(len(real)))
        else:
            read = every._replace(places=batch["positions"])
        # (rows, heads, queries, keys)
        bias = hidden.new_zeros(real.shape).masked_fill(~real, -torch.inf)[:, None, None]
        if hasattr(encoder, "compute_position_bias"):
            bias = bias + encoder.compute_position_bias(hidden[:1])
        hidden = every.gather(hidden)
        for layer in encoder.layer:
            hidden = _layer(layer, hidden, every, read if layer is encoder.layer[-1] else every, bias)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=read.spread(hidden))

    encoder.forward = forward
    try:
        yield
    finally:
        del encoder.forward


def _packable(model: Any) -> bool:
    if type(model).__name__ not in _MODELS or not type(model).__module__.startswith("transformers."):
        return False  # a subclass may read any token
    first = model.base_model.encoder.layer[0]
    special = getattr(first, "is_decoder", False) or getattr(first, "gradient_checkpointing", False)
    return model.device.type == "cpu" and not special


def _layer(layer: Any, hidden: torch.Tensor, every: _Tokens, read: _Tokens, bias: torch.Tensor) -> torch.Tensor:
    """Return the layer's output for the tokens that are `read`, which attend to `every` token."""
    if hasattr(layer.attention, "attn"):  # MPNet's names
        attention, after = layer.attention.attn, layer.attention
        query, key, value, merge = attention.q, attention.k, attention.v, attention.o
    else:
        attention, after = layer.attention.self, layer.attention.output
        query, key, value, merge = attention.query, attention.key, attention.value, after.dense
    own = hidden if read is every else read.gather(every.spread(hidden)[:, : read.width])
    queries, keys, values = (
        tokens.spread(_linear(linear, given)).unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)
        for tokens, linear, given in ((read, query, own), (every, key, hidden), (every, value, hidden))
    )
    bias = bias[:, :, : read.width].to(queries.dtype)
    # On a CPU, the fused kernel has no dropout, and is slow in half precision.
    if (attention.training and attention.dropout.p) or queries.dtype != torch.float32:
        scores = ((queries * queries.shape[-1] ** -0.5) @ keys.transpose(2, 3)).add_(bias)
        mixed = _dropout(attention.dropout, scores.softmax(-1)) @ values
    else:
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
    mixed = _linear(merge, read.gather(mixed.transpose(1, 2).flatten(2)))
    own = after.LayerNorm(_dropout(after.dropout, mixed) + own)
    wide, output = layer.intermediate.intermediate_act_fn(_linear(layer.intermediate.dense, own)), layer.output
    return output.LayerNorm(_dropout(output.dropout, _linear(output.dense, wide)) + own)


def _linear(layer: nn.Linear, values: torch.Tensor) -> torch.Tensor:
    """With no gradient to keep, multiply float32 by oneDNN: the default, MKL, is half as fast on AMD's AVX-512."""
    plain = type(layer) is nn.Linear and layer.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain and _ONEDNN and len(values) and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(values, layer.weight, layer.bias, "none", [], "")
    return layer(values)


def _dropout(dropout: nn.Dropout, values: torch.Tensor) -> torch.Tensor:
    """Multiply by a random stretch of stored noise."""
    if not (dropout.training and dropout.p):
        return values
    start, size = int(torch.randint(_STARTS, ())), values.numel()
    return values * _noise(dropout.p, size.bit_length(), values.dtype)[start : start + size].view(values.shape)


@cache
def _noise(probability: float, bits: int, dtype: torch.dtype) -> torch.Tensor:
    drawn = torch.rand(2**bits + _STARTS, generator=torch.Generator().manual_seed(0))
    return ((drawn >= probability) / (1 - probability)).to(dtype)
