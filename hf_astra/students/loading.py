"""Choose and build a new student, or open a saved one."""

from typing import TYPE_CHECKING, Any

from datasets import Dataset
from transformers import AutoModel, AutoTokenizer

from ..data.schema import Schema
from ..errors import InputError, check_format
from . import bilstm, features, transformer
from .encoders import token_encoder
from .small_models import BiLSTMConfig, FeatureConfig
from .student import FORMAT_VERSION, Student

if TYPE_CHECKING:
    from ..training.arguments import AstraTrainingArguments

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PRETRAINED = ("transformer", "frozen")  # the kinds that start from a model


def student_kind(chosen: str | None, schema: Schema) -> str:
    kind = chosen or ("features" if schema.columns.features else "transformer")
    if kind == "features" and not schema.columns.features:
        raise InputError("The features student needs columns to read. Name them with --feature_columns.")
    if kind != "features" and not schema.columns.text:
        raise InputError(f"The {kind} student needs a text, and the data have only features. Set --text_column.")
    return kind


def build_student(
    kind: str,
    model: Any,
    schema: Schema,
    args: "AstraTrainingArguments",
    datasets: list[Dataset],
    tokenizer: Any = None,
    peft_config: Any = None,
) -> Student:
    """Build a student. Vocabularies and feature scales come from `datasets`, the rows that it will train on."""
    if peft_config is not None and kind != "transformer":
        raise InputError(f"LoRA adapts a transformer, not the {kind} student.")
    if kind in PRETRAINED:
        tokenizer = transformer.load_tokenizer(transformer.load_config(model), tokenizer, args.max_length)
    if kind == "transformer":
        return transformer.build(model, schema, tokenizer, args.freeze_embeddings, peft_config)
    if kind == "bilstm":
        return bilstm.build(schema, datasets, args.word_vectors_file, args.max_length)
    return features.build(kind, model, tokenizer, schema, datasets, args.student_hidden_sizes, args.device)


def open_student(source: str) -> Student:
    """Load a student that hf_astra saved, from a folder or the Hub."""
    config = transformer.load_config(source)
    if (stored := getattr(config, "astra", None)) is None:
        raise InputError(f"{source} was not trained by hf_astra: its config.json has no 'astra' entry.")
    check_format("student", stored["format_version"], FORMAT_VERSION)
    schema = Schema.from_dict(stored["schema"])
    small = isinstance(config, FeatureConfig | BiLSTMConfig)
    with transformer.quietly(source):
        kind = AutoModel if small else transformer.auto_class(schema)
        model = kind.from_pretrained(source, use_safetensors=True, use_kernels=False)
        tokenizer = AutoTokenizer.from_pretrained(source) if getattr(config, "source", "frozen") == "frozen" else None
    if isinstance(config, FeatureConfig):
        return Student(model, features.encoder_of(model, tokenizer, schema), schema, pretrained=False)
    return Student(model, token_encoder(tokenizer, schema), schema, pretrained=not small)
