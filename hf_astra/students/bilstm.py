"""The BiLSTM student's vocabulary and word vectors."""

from collections import Counter

import numpy as np
import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from ..data.arrow import to_list
from ..data.files import read_lines
from ..data.schema import Schema
from ..errors import InputError
from .encoders import token_encoder
from .small_models import BiLSTMConfig, BiLSTMModel
from .student import Student
from .transformer import LONGEST_WINDOW, label_maps

SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "mask_token": "[MASK]"}
COMMON_WORDS = 50_000  # vectors kept for words that training never saw; GloVe's files list common words first


def read_vectors(path: str, wanted: set[str]) -> dict[str, np.ndarray]:
    """Read the wanted words, and the commonest others, from lines of a word and its numbers."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(read_lines(path), 1):
        fields = line.rstrip("\r\n\t ").replace("\t", " ").split(" ")
        if fields == [""] or not width and len(fields) == 2 and all(map(str.isdigit, fields)):  # word2vec's header
            continue
        width = width or len(fields) - 1
        word = " ".join(fields[:-width]).lower()
        if word not in vectors and (word in wanted or len(vectors) < COMMON_WORDS):
            try:
                vectors[word] = np.array(fields[-width:], np.float32)
            except ValueError:
                word = ""
            if not word or not np.isfinite(vectors[word]).all():
                raise InputError(f"{path}, line {number}: expected a word and {width or 'its'} numbers.")
    if not vectors:
        raise InputError(f"{path} holds no word vectors.")
    return vectors


def build(schema: Schema, datasets: list[Dataset], vectors_file: str | None, max_length: int | None) -> Student:
    """Build a BiLSTM over the training words. Without vectors, a word seen once reads as unknown."""
    splitter = Tokenizer(models.WordLevel())
    splitter.normalizer, splitter.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    names = ["tokens"] if schema.task == "tagging" else ["text", "text_pair"]
    cells = [cell for rows in datasets for name in names if name in rows.column_names for cell in to_list(rows, name)]
    texts = (cell if isinstance(cell, str) else " ".join(cell) for cell in cells)
    counts = Counter(word for text in texts for word, _ in splitter.pre_tokenizer.pre_tokenize_str(text.lower()))
    vectors = read_vectors(vectors_file, set(counts)) if vectors_file else {}
    words = list(dict.fromkeys([*SPECIAL.values(), *vectors, *sorted(w for w, n in counts.items() if n > 1)]))
    splitter.model = models.WordLevel({word: i for i, word in enumerate(words)}, SPECIAL["unk_token"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=splitter,
        model_max_length=max_length or LONGEST_WINDOW,
        model_input_names=["input_ids", "attention_mask"],
        **SPECIAL,
    )
    width = len(next(iter(vectors.values()))) if vectors else 100
    per_token = schema.task == "tagging"
    model = BiLSTMModel(
        BiLSTMConfig(vocab_size=len(words), embedding_size=width, per_token=per_token, **label_maps(schema))
    )
    if vectors:
        model.embeddings.weight.data[len(SPECIAL) :][: len(vectors)] = torch.from_numpy(np.stack([*vectors.values()]))
        model.embeddings.requires_grad_(False)
    return Student(model, token_encoder(tokenizer, schema), schema, pretrained=False)
