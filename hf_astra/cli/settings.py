"""The training flags, from a YAML config and the command line."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

import yaml
from transformers import HfArgumentParser

from ..data.arguments import DataArguments, flag
from ..data.files import read_text
from ..errors import InputError, nearest
from ..teacher import AstraConfig
from ..training.arguments import AstraTrainingArguments

_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class ModelArguments:
    """The student's starting point, LoRA, and the teacher's settings."""

    model_name_or_path: str | None = flag("The encoder to fine-tune. Default: all-MiniLM-L6-v2.")
    use_peft: bool = flag("Train LoRA adapters, which are merged when the model is saved.", False)
    lora_r: int = flag("LoRA's rank.", 16)
    lora_alpha: int = flag("LoRA's scale.", 32)
    lora_dropout: float = flag("Dropout in the adapters.", 0.05)
    lora_target_modules: list[str] | None = flag("The layers to adapt. Default: every linear layer.")
    teacher_config: str | None = flag('AstraConfig\'s settings as a mapping: "{aggregation: average}".')

    def peft(self) -> Any:
        from peft import LoraConfig

        settings = {name: getattr(self, f"lora_{name}") for name in ("r", "target_modules")}
        return (
            LoraConfig(lora_alpha=self.lora_alpha, lora_dropout=self.lora_dropout, **settings)
            if self.use_peft
            else None
        )

    def teacher(self) -> AstraConfig:
        given = parse_yaml(self.teacher_config or "{}", "teacher_config")
        defaults = AstraConfig()
        for name, value in given.items():
            kind = type(getattr(defaults, name, ""))
            try:
                given[name] = {"true": True, "false": False}[value.lower()] if kind is bool else kind(value)
            except (KeyError, ValueError, TypeError, AttributeError):
                raise InputError(f"teacher_config: {name} must be of type {kind.__name__}, not {value!r}.") from None
        return AstraConfig(**given)


KINDS = (ModelArguments, DataArguments, AstraTrainingArguments)
NAMES = [item.name for kind in KINDS for item in fields(kind) if item.init]


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, for the flags' own types to read: YAML takes `no` for false and `2e-5` for text."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{repeated[0]!r} is set twice.")
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: object) -> dict[str, Any]:
    try:
        settings = yaml.load(text, _Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{source} must hold `name: value` lines.")
    return settings


def read_config(path: str | Path) -> dict[str, Any]:
    return parse_yaml(read_text(path), path)


def as_flags(settings: dict[str, Any], source: object) -> list[str]:
    """Turn a config's settings into flags. Placed before the real ones, they are overridden by them."""
    flags = []
    for name, value in settings.items():
        if name not in NAMES:
            raise InputError(f"{source}: there is no setting {name!r}. {nearest(name, NAMES)}")
        if isinstance(value, list):
            flags += [f"--{name}", *map(str, value)] * bool(value)
        elif value not in _NULLS:
            flags.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse(argv: list[str]) -> tuple[ModelArguments, DataArguments, AstraTrainingArguments]:
    """Parse `[CONFIG.yaml] [--flags]`."""
    if argv and not argv[0].startswith("-"):
        argv = as_flags(read_config(argv[0]), argv[0]) + argv[1:]
    parser = _Parser(KINDS, prog="hf-astra train", usage="%(prog)s [CONFIG.yaml] [--flags]", allow_abbrev=False)
    parser.set_defaults(output_dir="astra-output")
    parsed, unknown = parser.parse_known_args(argv)
    if unknown:
        name = unknown[0].partition("=")[0]
        raise InputError(f"There is no flag {name}. {nearest(name, [f'--{known}' for known in NAMES])}")
    try:
        return _filled(ModelArguments, parsed), _filled(DataArguments, parsed), _filled(AstraTrainingArguments, parsed)
    except ValueError as error:
        raise InputError(str(error)) from error


def _filled(kind: Any, parsed: Any) -> Any:
    return kind(**{item.name: getattr(parsed, item.name) for item in fields(kind) if item.init})
