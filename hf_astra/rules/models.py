"""Models as rules. torch is imported only when one of them is used."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, nearest
from ..votes import ABSTAIN
from .base import Rule, label_index, paint, type_index
from .batch import Batch

_PIPELINES = {
    "TextClassificationPipeline": "classes",
    "ZeroShotClassificationPipeline": "zero-shot",
    "TokenClassificationPipeline": "spans",
}


def _weights(model: Any) -> str:
    """Return a digest of a model's weights: its name does not show that it was trained further."""
    import torch

    hasher = hashlib.sha1(usedforsecurity=False)
    for tensor in model.state_dict().values():
        hasher.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy())
    return hasher.hexdigest()


def _window(model: Any, tokenizer: Any) -> int:
    """Return how many pieces the model reads at most. Some tokenizers claim no limit."""
    positions = getattr(model.config, "max_position_embeddings", 514)
    return tokenizer.model_max_length if tokenizer.model_max_length <= positions else positions - 2


def _by_length(batch: Batch, column: str | None) -> tuple[np.ndarray, list[str]]:
    """Return the rows that have text, and their texts, shortest first so that batches need little padding."""
    texts = batch.texts(column).series
    lengths = texts.str.strip_chars().str.len_chars().fill_null(0).to_numpy()
    rows = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    return rows, texts.gather(rows).to_list()


class PipelineRule(Rule):
    """A text-classification, zero-shot or token-classification pipeline that votes where it is confident.

    Args:
        name (`str`):
            The name under which the votes are stored.
        pipeline (`transformers.Pipeline`):
            The pipeline. A classifier reads the start of a long text; a tagger reads all of it.
        threshold (`float`, *optional*, defaults to 0.9):
            The least score at which it votes.
        labels (`dict[str, str]`, *optional*):
            The model's labels (for zero-shot, the candidate phrases) and the label that each votes for. Those left
            out, or mapped to `None`, abstain. By default the names must be the rule set's own.
        column (`str`, *optional*):
            The column to read in place of the text.
        batch_size (`int`, *optional*, defaults to 32):
            How many texts the model reads at a time.
        options:
            Passed to the pipeline, such as `hypothesis_template`.
    """

    def __init__(
        self,
        name: str,
        pipeline: Any,
        *,
        threshold: float = 0.9,
        labels: Mapping[str, str | None] | None = None,
        column: str | None = None,
        batch_size: int = 32,
        **options: Any,
    ) -> None:
        kinds = [_PIPELINES[base.__name__] for base in type(pipeline).__mro__ if base.__name__ in _PIPELINES]
        if not kinds:
            raise InputError(
                f"Rule {name!r}: it needs a text-classification, zero-shot-classification or token-classification "
                f"pipeline from transformers.pipeline, not a {type(pipeline).__name__}."
            )
        if not 0 <= threshold <= 1:
            raise InputError(f"Rule {name!r}: its threshold is a probability from 0 to 1, not {threshold}.")
        self.name, self.pipeline, self.kind, self.threshold = name, pipeline, kinds[0], threshold
        self.mapping, self.column, self.batch_size, self.options = labels, column, batch_size, options
        self.task = "tagging" if self.kind == "spans" else "classification"
        if self.kind == "spans" and column is not None:
            raise InputError(f"Rule {name!r}: a tagger marks words of the text, so it takes no column.")

    def content(self) -> Any:
        model = self.pipeline.model
        settings = self.threshold, self.mapping, self.column, self.options
        return self.name, self.kind, settings, model.config.id2label, _weights(model)

    def _targets(self, labels: Sequence[str]) -> dict[str, str]:
        """Return the model's labels that vote, each with the label that it votes for."""
        known = list(self.pipeline.model.config.id2label.values())
        if self.kind == "zero-shot":
            known = list(self.mapping or labels)
        elif self.kind == "spans":
            known = [tag[2:] if tag[:2] in ("B-", "I-") else tag for tag in known if tag != "O"]
        if self.mapping is None:
            try:
                return {label: labels[label_index(label, labels)] for label in known}
            except InputError as error:
                raise InputError(f"the model's label {error} Match them up with labels={{theirs: yours}}.") from None
        if unknown := [label for label in self.mapping if label not in known]:
            raise InputError(f"the model has no label {unknown[0]!r}. {nearest(unknown[0], known)}")
        return {theirs: ours for theirs, ours in self.mapping.items() if ours is not None}

    def _run(self, texts: list[str], **options: Any) -> list[Any]:
        tokenizer = self.pipeline.tokenizer
        claimed, tokenizer.model_max_length = tokenizer.model_max_length, _window(self.pipeline.model, tokenizer)
        if self.kind == "spans" and tokenizer.is_fast:
            options["stride"] = tokenizer.model_max_length // 4
        try:
            size = self.batch_size if tokenizer.pad_token else 1
            return self.pipeline(texts, batch_size=size, **(options | self.options)) if texts else []
        finally:
            tokenizer.model_max_length = claimed

    def vote(self, batch: Batch, labels: Sequence[str]) -> np.ndarray:
        codes = {theirs: label_index(ours, labels) for theirs, ours in self._targets(labels).items()}
        rows, texts = _by_length(batch, self.column)
        if self.kind == "zero-shot":
            answers = self._run(texts, candidate_labels=list(self.mapping or labels))
            best = [(answer["labels"][0], answer["scores"][0]) for answer in answers]
        else:
            best = [(answer["label"], answer["score"]) for (answer,) in self._run(texts, top_k=1, truncation=True)]
        votes = np.full(len(batch), ABSTAIN, np.int16)
        votes[rows] = [codes.get(label, ABSTAIN) if score >= self.threshold else ABSTAIN for label, score in best]
        return votes

    def tag(self, batch: Batch, types: Sequence[str]) -> np.ndarray:
        codes = {theirs: type_index(ours, types) for theirs, ours in self._targets(types).items()}
        rows, texts = _by_length(batch, None)
        spans = [
            (row, entity["start"], entity["end"], codes[entity["entity_group"]])
            for row, entities in zip(rows, self._run(texts, aggregation_strategy="first"), strict=True)
            for entity in entities
            if entity["score"] >= self.threshold and entity["entity_group"] in codes
        ]
        row, start, end, kind = np.array(spans, np.int64).reshape(-1, 4).T
        return paint(batch.offsets[-1], *batch.words_touched(row, start, end), kind)


class SimilarityRule(Rule):
    """Votes for the label whose description is nearest to the text, where it is near and clearly the nearest.

    Args:
        name (`str`):
            The name under which the votes are stored.
        model (`str` or a `SentenceTransformer`):
            An encoder's name or folder, whose outputs are averaged over the text; or any object with `encode(texts)`.
        descriptions (`dict[str, str | list[str]]`):
            For some or all labels, one or more descriptions or examples.
        threshold (`float`, *optional*, defaults to 0.3):
            The least cosine similarity at which it votes.
        margin (`float`, *optional*, defaults to 0.05):
            By how much the nearest label must beat the next.
        column (`str`, *optional*):
            The column to read in place of the text.
        batch_size (`int`, *optional*, defaults to 32):
            How many texts the model reads at a time.
    """

    task = "classification"

    def __init__(
        self,
        name: str,
        model: Any,
        descriptions: Mapping[str, str | Sequence[str]],
        *,
        threshold: float = 0.3,
        margin: float = 0.05,
        column: str | None = None,
        batch_size: int = 32,
    ) -> None:
        self.name, self.threshold, self.margin, self.column = name, threshold, margin, column
        self.model = model if hasattr(model, "encode") and not isinstance(model, str) else str(model)
        self.descriptions = {label: [s] if isinstance(s, str) else list(s) for label, s in descriptions.items()}
        self.batch_size = batch_size
        if not self.descriptions or not all(self.descriptions.values()):
            raise InputError(f"Rule {name!r}: it needs at least one label, and a description for each.")
        if not -1 <= threshold <= 1:
            raise InputError(f"Rule {name!r}: its threshold is a cosine from -1 to 1, not {threshold}.")

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModel, AutoTokenizer

        try:
            model = AutoModel.from_pretrained(self.model, use_kernels=False)
            tokenizer = AutoTokenizer.from_pretrained(self.model)
        except (OSError, ValueError) as error:
            raise InputError(f"the model {self.model!r} cannot be loaded: {str(error).splitlines()[0]}") from error
        return model.to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer

    def content(self) -> Any:
        model = self._encoder[0] if isinstance(self.model, str) else self.model
        weights = _weights(model) if hasattr(model, "state_dict") else model
        return self.name, self.descriptions, self.threshold, self.margin, self.column, weights

    def _embed(self, texts: list[str]) -> np.ndarray:
        """Return (texts, hidden) unit vectors."""
        if isinstance(self.model, str):
            import torch

            model, tokenizer = self._encoder
            limit = _window(model, tokenizer)
            inputs = tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt")
            with torch.inference_mode():
                states = model(**inputs.to(model.device)).last_hidden_state  # (texts, pieces, hidden)
            vectors = (states.float() * inputs["attention_mask"][..., None]).sum(1).cpu().numpy()
        else:
            vectors = np.asarray(self.model.encode(texts), np.float32)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def vote(self, batch: Batch, labels: Sequence[str]) -> np.ndarray:
        codes = np.array([label_index(label, labels) for label in self.descriptions])
        anchors = [self._embed(descriptions) for descriptions in self.descriptions.values()]
        rows, texts = _by_length(batch, self.column)
        votes = np.full(len(batch), ABSTAIN, np.int16)
        for start in range(0, len(texts), self.batch_size):
            vectors = self._embed(texts[start : start + self.batch_size])
            scores = np.stack([(vectors @ anchor.T).max(1) for anchor in anchors], 1)  # (texts, labels)
            ranked = np.sort(scores, 1)
            clear = ranked[:, -1] - ranked[:, -2] >= self.margin if len(anchors) > 1 else True
            sure = (ranked[:, -1] >= self.threshold) & clear
            votes[rows[start : start + self.batch_size]] = np.where(sure, codes[scores.argmax(1)], ABSTAIN)
        return votes

    def tag(self, batch: Batch, types: Sequence[str]) -> np.ndarray:
        raise InputError("it votes on whole rows, so it cannot be used for tagging.")
