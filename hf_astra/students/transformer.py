"""Pretrained transformers as students, with or without LoRA."""

import copy
import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)
from transformers.utils import logging

from ..data.schema import Schema
from ..errors import InputError
from .encoders import token_encoder
from .student import Student

LONGEST_WINDOW = 512


@contextmanager
def quietly(source: object = None) -> Iterator[None]:
    """Load or save without progress bars and reports of a new head. A failure to load names its `source`."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(verbosity if verbosity < logging.WARNING else logging.ERROR)
    hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
    try:
        yield
    except (OSError, ValueError) as error:
        if source is None or isinstance(error, InputError):
            raise
        raise InputError(f"The model {str(source)!r} cannot be loaded: {' '.join(str(error).split())}") from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def auto_class(schema: Schema) -> Any:
    return AutoModelForTokenClassification if schema.task == "tagging" else AutoModelForSequenceClassification


def load_config(model: Any) -> Any:
    if not isinstance(model, str | os.PathLike):
        return model.config
    with quietly(model):
        return AutoConfig.from_pretrained(model)


def load_tokenizer(config: Any, given: Any, max_length: int | None) -> Any:
    """Return a tokenizer of our own, whose `model_max_length` is the student's window."""
    if given is None and not config.name_or_path:
        raise InputError("The model was not loaded from a name or folder. Pass its tokenizer as processing_class.")
    with quietly(config.name_or_path):
        tokenizer = AutoTokenizer.from_pretrained(config.name_or_path) if given is None else copy.deepcopy(given)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{config.name_or_path} holds no tokenizer. Save one there, or pass processing_class.")
    positions = max(0, getattr(config, "max_position_embeddings", None) or 0) or LONGEST_WINDOW  # XLNet says -1
    positions -= 2 * (config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"))  # they count from 2
    if max_length and max_length > positions:
        raise InputError(f"max_length is {max_length}, but this model reads at most {positions} tokens.")
    tokenizer.model_max_length = max_length or min(tokenizer.model_max_length, positions, LONGEST_WINDOW)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def label_maps(schema: Schema) -> dict[str, Any]:
    return {"id2label": dict(enumerate(schema.labels)), "label2id": {name: i for i, name in enumerate(schema.labels)}}


def build(model: Any, schema: Schema, tokenizer: Any, freeze_embeddings: bool, peft_config: Any) -> Student:
    """Load a name or folder with a head for the task, or check that a given model has one."""
    config = load_config(model)
    if schema.task != "tagging" and getattr(config, "summary_type", None) == "last":
        raise InputError(
            f"The model type {config.model_type!r} classifies by the last position, which is padding in a batch. "
            "Choose another encoder."
        )
    known = [config.id2label[i] for i in range(config.num_labels)]
    new: set[str] = set()
    if isinstance(model, str | os.PathLike):
        with quietly(model):
            model, report = auto_class(schema).from_pretrained(
                model,
                **label_maps(schema),
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                use_kernels=False,  # or else a GPU fetches code from the Hub, and fails without it
            )
        new = {key.rpartition(".")[0] for key in report["missing_keys"]}
    else:
        bare = model.get_base_model() if hasattr(model, "peft_config") else model
        wanted = auto_class(schema).__name__.removeprefix("AutoModel")
        if not any(kind.__name__.endswith(wanted) for kind in type(bare).__mro__) or len(known) != len(schema.labels):
            raise InputError(
                f"The data need a model {wanted} with {len(schema.labels)} labels, not a {type(bare).__name__} with "
                f"{len(known)}. Pass the model's name or folder, and the right head is added."
            )
        bare.use_kernels = False
    if len(known) == len(schema.labels) and known != list(schema.labels):
        _fit_head(model, known, schema.labels)
    model.config.update({**label_maps(schema), "pad_token_id": tokenizer.pad_token_id, "problem_type": None})
    if freeze_embeddings:  # most of a small model's weights, and the optimiser's main cost
        model.get_input_embeddings().requires_grad_(False)
    if peft_config is not None:
        model = _with_adapters(model, peft_config, schema, new)
    return Student(model, token_encoder(tokenizer, schema), schema, pretrained=True)


@torch.no_grad()
def _fit_head(model: Any, known: list[str], labels: tuple[str, ...]) -> None:
    """Reorder a trained head's outputs by name, and start afresh those that stood for other labels."""
    head = [m for m in model.modules() if isinstance(m, torch.nn.Linear) and m.out_features == len(labels)][-1]
    for weight in head.parameters():
        fresh = torch.randn_like(weight) * 0.02
        rows = [weight[known.index(name)] if name in known else fresh[i] for i, name in enumerate(labels)]
        weight.copy_(torch.stack(rows))


def _with_adapters(model: Any, config: Any, schema: Schema, new: set[str]) -> Any:
    """Add adapters to the encoder's linear layers. The head, and all else that the checkpoint lacked, trains whole."""
    from peft import get_peft_model
    from transformers.pytorch_utils import Conv1D

    if config.is_prompt_learning:
        raise InputError(f"{type(config).__name__} cannot be merged into a plain model. Use LoRA or one of its kin.")
    heads = [name for name, child in model.named_children() if child is not model.base_model and [*child.parameters()]]
    whole = heads + sorted(name for name in new if name.startswith(model.base_model_prefix + "."))
    changes: dict[str, Any] = {
        "task_type": "TOKEN_CLS" if schema.task == "tagging" else "SEQ_CLS",
        "modules_to_save": [*(config.modules_to_save or ()), *whole],
    }
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D) and not any(f"{name}.".startswith(f"{top}.") for top in whole)
    }
    if config.target_modules in (None, "all-linear", {"all-linear"}):
        changes["target_modules"] = list(layers)
    if hasattr(config, "fan_in_fan_out"):
        changes["fan_in_fan_out"] = any(isinstance(layer, Conv1D) for layer in layers.values())
    try:
        return get_peft_model(model, dataclasses.replace(config, **changes))
    except ValueError as error:
        raise InputError(f"The adapters cannot be added: {error}") from error
