"""A digest of rules that is the same in every process and changes with any edit."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from datasets.fingerprint import Hasher

from .base import Rule

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def digest(value: Any) -> str:
    """Return a digest of a value. A function counts with its code and all that it refers to."""
    hasher = hashlib.sha256()
    for part in _parts(value, {}):
        hasher.update(part.encode(errors="replace") + b"\0")
    return hasher.hexdigest()[:32]


def _is_users(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return not file.startswith(_LIBRARIES) if file else module not in sys.builtin_module_names


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    # datasets' own hasher takes an imported function by its name alone, so it would miss an edit to one.
    if value is None or isinstance(value, str | bytes | int | float):
        yield repr(value)
    elif isinstance(value, list | tuple | set | frozenset) and set(map(type, value)) <= {str}:
        yield repr(sorted(value) if isinstance(value, set | frozenset) else list(value))
    elif id(value) not in seen:
        seen[id(value)] = value
        yield type(value).__name__
        for inner in _inside(value):
            yield from _parts(inner, seen)
        yield "end"


def _inside(value: Any) -> list[Any]:
    match value:
        case Rule():
            return [value.content()]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(digest, value))
        case Mapping():
            return [list(value.keys()), list(value.values())]
        case re.Pattern():
            return [value.pattern, value.flags]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType() if not value.__code__.co_filename.startswith((*_LIBRARIES, "<frozen")):
            used = sorted(_names(value.__code__) & value.__globals__.keys())
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, *map(value.__globals__.get, used)]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case ModuleType():
            file = getattr(value, "__file__", None)
            return [value.__name__, Path(file).read_bytes() if file and _is_users(value.__name__) else None]
        case _ if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        case type() if _is_users(value.__module__):
            own = {name: item for name, item in vars(value).items() if callable(item) or not name.startswith("__")}
            return [own, value.__bases__]
        case _ if _is_users(type(value).__module__) or type(value).__module__.startswith("snorkel."):
            return [type(value), getattr(value, "__dict__", None)]
    try:
        return [Hasher.hash(value)]
    except Exception:  # a lock or a connection has no content to edit
        return []
