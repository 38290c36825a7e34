"""Students on fixed features: table columns, a bag of words, or a frozen encoder's embeddings."""

import hashlib
from typing import Any

import numpy as np
import polars as pl
import torch
from datasets import Dataset
from transformers import AutoModel

from ..data.arrow import to_list, to_table
from ..data.schema import Schema
from ..errors import InputError
from ..tasks import Example, Instances
from .encoders import Encoder, token_encoder
from .inference import TOKEN_BUDGET, batches_by_length
from .small_models import FeatureConfig, FeatureModel
from .student import Student
from .transformer import label_maps, quietly

WORD_BUCKETS = 2**13
MOST_CATEGORIES = 256  # in one column; rarer values read as none of them
CACHE_BYTES = 2**29


def _rows(matrix: np.ndarray) -> list[list[Example]]:
    return [[Example({"features": row})] for row in matrix]


class ColumnEncoder(Encoder):
    """Numbers and vectors as they are, with a flag where a number is missing, and categories one-hot."""

    def __init__(self, categories: dict[str, list[str] | None]) -> None:
        self.categories = categories

    @classmethod
    def fit(cls, datasets: list[Dataset], names: tuple[str, ...]) -> "ColumnEncoder":
        categories: dict[str, list[str] | None] = {}
        for name in names:
            cells = pl.concat([_cells(dataset, name) for dataset in datasets], how="vertical_relaxed").to_series()
            numeric = cells.dtype.is_nested() or _numbers(cells).null_count() == cells.null_count()
            counts = [] if numeric else cells.drop_nulls().alias("value").value_counts().rows()
            commonest = sorted(counts, key=lambda pair: (-pair[1], pair[0]))[:MOST_CATEGORIES]
            categories[name] = [value for value, _ in commonest] or None
        return cls(categories)

    def encode(self, dataset: Dataset) -> list[list[Example]]:
        parts = []
        for name, known in sorted(self.categories.items()):  # a saved config sorts them too
            cells = _cells(dataset, name).to_series()
            if known is not None:
                parts.append(cells.fill_null("").to_numpy()[:, None] == np.array(known, object))
            elif cells.dtype.is_nested():
                sizes = cells.list.len().fill_null(-1).to_numpy()
                _refuse(name, cells, (sizes != sizes[:1]) | (sizes < 1), "a vector as long as the others")
                parts.append(cells.explode().cast(pl.Float32, strict=False).to_numpy().reshape(len(cells), -1))
                _refuse(name, cells, ~np.isfinite(parts[-1]).all(1), "a vector of finite numbers")
            else:
                numbers = _numbers(cells)
                _refuse(name, cells, (numbers.is_null() & cells.is_not_null()).to_numpy(), "a number, or nothing")
                values = numbers.to_numpy()
                parts.append(np.c_[np.where(np.isfinite(values), values, 0), ~np.isfinite(values)])
        return _rows(np.hstack(parts, dtype=np.float32))


def _cells(dataset: Dataset, name: str) -> pl.DataFrame:
    """Return a column as lists, or else as text, since a CSV file holds its numbers as text."""
    cells = pl.Series(name, to_table(dataset, [name])[0])
    if cells.dtype.is_nested():
        return cells.cast(pl.List(pl.Float32), strict=False).to_frame()
    return cells.cast(pl.String).str.strip_chars().replace("", None).to_frame()


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"^(?i:na|n/a|null|\?)$", "nan").cast(pl.Float32, strict=False)


def _refuse(name: str, cells: pl.Series, bad: np.ndarray, wanted: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"Row {row + 1}: the feature {name!r} is {str(cells.to_list()[row])[:60]}. It must be {wanted}."
        )


class BagOfWords(Encoder):
    """Which words and word pairs a text has, hashed, so that the saved model holds none of them."""

    def encode(self, dataset: Dataset) -> list[list[Example]]:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            n_features=WORD_BUCKETS, ngram_range=(1, 2), binary=True, norm=None, alternate_sign=False, dtype=np.float32
        )
        parts = [to_list(dataset, name) for name in ("text", "text_pair") if name in dataset.column_names]
        counts = hasher.transform(map(" ".join, zip(*parts, strict=True)))
        return _rows(counts.astype(np.uint8).toarray().view(bool))


class FrozenEncoder(Encoder):
    """The encoder's middle and last layers side by side: averaged over a row, or taken at each word's first piece."""

    # Shared by the whole process, so that a benchmark's seeds and methods embed each text once.
    _cache: dict[bytes, np.ndarray] = {}

    def __init__(self, network: Any, tokenizer: Any, schema: Schema) -> None:
        self.network, self.tokenizer, self.schema = network.requires_grad_(False), tokenizer, schema
        self.tokens = token_encoder(tokenizer, schema)
        self.identity = hashlib.sha256(b"".join(w.cpu().numpy().tobytes() for w in network.parameters())).digest()

    def _key(self, example: Example) -> bytes:
        return hashlib.sha256(
            self.identity
            + repr(example.positions is None).encode()
            + b"|".join(
                array.tobytes() for array in (*example.inputs.values(), example.positions) if array is not None
            )
        ).digest()

    def encode(self, dataset: Dataset) -> list[list[Example]]:
        rows = self.tokens.encode(dataset)
        if sum(features.nbytes for features in self._cache.values()) > CACHE_BYTES:
            self._cache.clear()
        self._embed({key: e for row in rows for e in row if (key := self._key(e)) not in self._cache})
        return [
            [
                Example(
                    {"features": self._cache[self._key(e)]}, e.positions if e.positions is None else np.arange(e.size)
                )
                for e in row
            ]
            for row in rows
        ]

    @torch.no_grad()
    def _embed(self, examples: dict[bytes, Example]) -> None:
        keys, table = list(examples), Instances.of([[e] for e in examples.values()], (), self.tokens.pad_id)
        self.network.eval()
        for indices in batches_by_length(table.lengths, TOKEN_BUDGET["cpu"]):
            batch = table.batch(indices)
            inputs = {k: v.to(self.network.device) for k, v in batch.items() if k not in ("positions", "instances")}
            layers = self.network(**inputs, output_hidden_states=True).hidden_states
            states = torch.cat([layers[len(layers) // 2], layers[-1]], 2).float().cpu().numpy()
            for i, row in zip(indices, states, strict=True):
                positions = table.examples[i].positions
                features = row[: table.lengths[i]].mean(0) if positions is None else row[positions]
                self._cache[keys[i]] = features.astype(np.float16)


def encoder_of(model: FeatureModel, tokenizer: Any, schema: Schema) -> Encoder:
    """Return the encoder of a saved student."""
    if model.config.source == "frozen":
        return FrozenEncoder(model.encoder, tokenizer, schema)
    return BagOfWords() if model.config.source == "bag_of_words" else ColumnEncoder(model.config.categories)


def build(
    source: str,
    model: Any,
    tokenizer: Any,
    schema: Schema,
    datasets: list[Dataset],
    hidden: list[int] | None,
    device: Any,
) -> Student:
    """Build an MLP for the training datasets, standardizing each feature that is not a flag."""
    if source != "frozen" and schema.task == "tagging":
        raise InputError(f"The {source} student cannot tag words. Use the transformer, frozen or bilstm student.")
    settings: dict[str, Any] = {}
    encoder: Encoder = BagOfWords()
    if source == "frozen":
        with quietly(model):
            given = isinstance(model, torch.nn.Module)
            network = model.base_model if given else AutoModel.from_pretrained(model, use_kernels=False)
        settings["encoder"] = network.config.to_diff_dict()
        encoder = FrozenEncoder(network.float().to(device), tokenizer, schema)
    elif source == "features":
        encoder = ColumnEncoder.fit(datasets, schema.columns.features)
        settings["categories"] = encoder.categories
    rows = [row for dataset in datasets for row in encoder.encode(dataset.take(min(512, len(dataset))))]
    sample = np.vstack([example.inputs["features"] for row in rows for example in row], dtype=np.float32)
    hidden = ([] if source == "bag_of_words" else [256]) if hidden is None else [size for size in hidden if size]
    student = FeatureModel(
        FeatureConfig(input_size=sample.shape[1], hidden_sizes=hidden, source=source, **settings, **label_maps(schema))
    )
    flags = np.isin(sample, (0, 1)).all(0)
    student.shift = torch.from_numpy(np.where(flags, 0, sample.mean(0)))
    student.scale = torch.from_numpy(np.where(flags | (sample.std(0) == 0), 1, sample.std(0)))
    if isinstance(encoder, FrozenEncoder):
        student.encoder = encoder.network
    return Student(student, encoder, schema, pretrained=False)
