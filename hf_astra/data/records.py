"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from ..errors import InputError
from .files import read_lines, read_text

MAX_DEPTH = 32
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)  # NaN is how pandas writes "missing"


def parse_json(text: str | bytes, name: object, first_line: int = 1) -> Any:
    """Parse JSON, naming the line of a fault."""
    try:
        return _DECODER.decode(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{name}, {place}: not valid JSON: {error.msg}.") from error
    except UnicodeError as error:
        raise InputError(f"{name}: not in UTF-8 ({error}). Save it as UTF-8.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name}, line {first_line}: nested too deeply, or a number is too long.") from error


def _depth(kind: pa.DataType, limit: int = MAX_DEPTH) -> int:
    fields = [kind.field(index).type for index in range(kind.num_fields if limit >= 0 else 0)]
    return max((1 + _depth(field, limit - 1) for field in fields), default=0)


def _as_span(item: Any) -> Any:
    """Name the parts of a `[start, end, type]` triple, whose mixed types no column can hold."""
    if isinstance(item, list) and [type(part) for part in item] == [int, int, str]:
        return dict(zip(("start", "end", "label"), item, strict=True))
    return item


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # half an emoji keeps its one place


def _as_texts(item: Any) -> Any:
    return {key: _as_text(value) for key, value in item.items()} if isinstance(item, dict) else _as_text(item)


def _readings(values: list[Any]) -> Iterator[list[Any]]:
    """Yield the values as they are, and then with what their lists hold made ever more alike."""
    kinds = set(map(type, values))
    if list in kinds and str in kinds:
        if any(value.strip() for value in values if isinstance(value, str)):
            return  # Arrow would read a string among lists as a list of its characters
        values = [None if isinstance(value, str) else value for value in values]
    yield values
    for convert in (_as_span, _as_texts) if list in kinds else ():
        yield (values := [list(map(convert, value)) if isinstance(value, list) else value for value in values])


def _column(values: list[Any], name: str) -> pa.Array:
    """Build a column. Values of mixed types become text."""
    for reading in _readings(values):
        try:
            array = pa.array(reading)
        except (pa.ArrowException, OverflowError, UnicodeError):
            continue
        if _depth(array.type) > MAX_DEPTH:
            raise InputError(f"{name} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        return array
    return pa.array([_as_text(value) for value in values], pa.string())


def to_columns(records: list[dict[str, Any]], name: object) -> dict[str, pa.Array]:
    """Build columns from objects, whose keys may differ."""
    keys = dict.fromkeys(chain.from_iterable(records))
    return {key: _column([row.get(key) for row in records], f"{name}: {key!r}") for key in keys}


def _unwrap(document: Any, name: object) -> Iterable[Any]:
    """Return the rows of a JSON document: a list, a list under one key, or one of pandas' layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return (dict(zip(document["columns"], row, strict=False)) for row in document["data"])
    if values and all(isinstance(value, dict) for value in values):
        if not all(key.isdigit() for key in values[0]):
            return values
        return ({key: column.get(row) for key, column in document.items()} for row in values[0])
    if "text" in document and isinstance(document["text"], str) or "tokens" in document and _flat(document["tokens"]):
        return [document]
    tables = [key for key, value in document.items() if value and isinstance(value, list) and not _flat(value, dict)]
    if len(tables) > 1:
        raise InputError(f"{name}: {' and '.join(map(repr, tables))} each hold rows. Save them as separate files.")
    if tables:
        return document[tables[0]]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    return [document]


def _flat(value: Any, nested: type = list) -> bool:
    return isinstance(value, list) and not any(isinstance(item, nested) for item in value[:1])


def _rows(path: Path, by_line: bool) -> Iterator[dict[str, Any]]:
    if by_line:
        lines = enumerate(read_lines(path), 1)
        rows = ((number, parse_json(line.rstrip(), path, number)) for number, line in lines if line.strip())
    else:
        rows = (row for row in enumerate(_unwrap(parse_json(read_text(path), path), path), 1))
    for number, row in rows:
        if not isinstance(row, dict | str):
            raise InputError(f'{path}, row {number}: expected an object such as {{"text": ...}}, not {row!r:.60}.')
        yield row if isinstance(row, dict) else {"text": row}


def read_json(path: Path, by_line: bool, size: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of a JSON or JSON Lines file in batches."""
    rows = _rows(path, by_line)
    while batch := list(islice(rows, size)):
        yield pl.DataFrame(to_columns(batch, path))


def is_json_lines(lines: Iterable[str], suffix: str) -> bool:
    """Tell JSON Lines from a JSON document by the first lines, since files of both kinds bear both suffixes."""
    first = [line.strip() for line in lines if line.strip()][:2]
    return (len(first) == 2 or suffix != ".json") and first[0][0] + first[0][-1] in ("{}", '""')
