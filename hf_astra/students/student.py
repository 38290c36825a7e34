"""A student: a model, and the encoder that feeds it."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import nn

from ..data.schema import Schema, gold_labels
from ..rules import read_votes, stored_votes
from ..tasks import Batch, Instances
from .encoders import Encoder
from .inference import forward

FORMAT_VERSION = 1


@dataclass
class Student:
    """`pretrained` says that the model is a fine-tuned transformer, and not a small one trained from nothing."""

    model: Any
    encoder: Encoder
    schema: Schema
    pretrained: bool

    @property
    def lora(self) -> bool:
        return hasattr(self.model, "peft_config")

    @property
    def source(self) -> str | None:
        """Where a student on fixed features gets them: "features", "bag_of_words" or "frozen"."""
        return None if self.pretrained else getattr(self.model.config, "source", None)

    def table(self, dataset: Dataset, rules: tuple[str, ...] = (), labels_of: str | None = None) -> Instances:
        """Encode a standardized dataset. Its labels are read only where `labels_of` gives its name."""
        table = Instances.of(self.encoder.encode(dataset), self.schema.labels, self.encoder.pad_id, rules)
        if rules and stored_votes(dataset):
            table = replace(table, votes=read_votes(dataset, self.schema.labels, rules))
        return table if labels_of is None else replace(table, labels=gold_labels(dataset, self.schema, labels_of))

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def snapshot(self) -> dict[str, torch.Tensor]:
        """Copy all that training changes."""
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self.trainable().items()}

    @torch.no_grad()
    def restore(self, weights: dict[str, torch.Tensor]) -> None:
        for name, weight in self.trainable().items():
            weight.copy_(weights[name])

    def head_parameters(self) -> list[nn.Parameter]:
        """Return the parameters above the pretrained encoder."""
        model = self.model.get_base_model() if self.lora else self.model
        below = {id(weight) for weight in model.base_model.parameters()}
        return [weight for weight in model.parameters() if id(weight) not in below]

    def mask(self, batch: Batch, probability: float, rng: np.random.Generator) -> None:
        """Hide some tokens, so that the student must find the label in the rest. Special tokens stay.

        A relation stays whole: it often hangs on one word or marker, and hiding that would make its label wrong.
        """
        if self.encoder.mask_id is not None and probability and not self.schema.relation:
            ids = batch["input_ids"].numpy()
            ordinary = ~np.isin(ids, self.encoder.tokenizer.all_special_ids)
            ids[ordinary & (rng.random(ids.shape) < probability)] = self.encoder.mask_id

    @torch.no_grad()
    def divide_logits(self, temperature: float, table: Instances) -> None:
        """Fold a temperature into the last layer, which is found by running one example of the table."""
        batch = {key: value.to(self.model.device) for key, value in table.batch(np.arange(1)).items()}
        for weight in forward(self.model, batch, len(self.schema.labels)).head.parameters():
            weight /= temperature

    def save(self, folder: Path) -> None:
        """Write a plain Hugging Face model, with any LoRA weights merged. The live model is left as it is."""
        model = copy.deepcopy(self.model).merge_and_unload() if self.lora else self.model
        model.config.astra = {"format_version": FORMAT_VERSION, "schema": self.schema.to_dict()}
        model.save_pretrained(folder)
        if (tokenizer := self.encoder.tokenizer) is not None:
            tokenizer.backend_tokenizer.no_truncation()  # or else the last call's settings would be stored
            tokenizer.backend_tokenizer.no_padding()
            tokenizer.save_pretrained(folder)
