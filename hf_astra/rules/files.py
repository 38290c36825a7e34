"""Rules files: YAML, tables and Python, and word lists."""

import sys
import traceback
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ..data.files import find_files, suffix_of
from ..data.names import find_column, fold
from ..data.tables import read_table, read_text
from ..errors import InputError, nearest
from .base import Rule
from .declarative import DeclarativeRule, KeywordRule, RegexRule

VERSION = 1
MAX_CHARACTERS, MAX_DEPTH, MAX_ALIASED = 2**24, 20, 10**7
INLINE_KEYWORDS = 200  # a longer list is saved as a file of its own
FILE_KEYS = ("version", "task", "labels", "rules")
RULE_KEYS = ("name", "label", "keywords", "keywords_file", "regex", "unless", "column", "ignore_case")
NOTES = ("description", "note", "notes", "comment")
_BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)

Contents = tuple[list[Rule], Sequence[str] | None, str | None]  # rules, labels, task


def read_rules(path: Path) -> Contents:
    """Return what a rules file of any kind holds."""
    path, *more = find_files(path)
    if more:
        raise InputError("the pattern names several files. Put all the rules in one.")
    suffix = suffix_of(path)
    if suffix == ".py":
        return _read_python(path)
    if suffix in (".yaml", ".yml") or suffix == ".json" and '"rules"' in read_text(path):
        return _read_yaml(path)
    return _read_table(path)


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Builds only strings, lists and dicts, so that `no`, `null` and `007` stay the words that they are."""

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        # The line break that ends a `|` or `>` block is no part of a regex.
        return node.value.rstrip("\n") if node.style in ("|", ">") else node.value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            twice = next(key for i, (key, _) in enumerate(node.value) if key.value in keys[:i])
            raise yaml.MarkedYAMLError(None, None, f"the key {twice.value!r} is given twice", twice.start_mark)
        return mapping


def _load_yaml(path: Path) -> Any:
    text, depth = read_text(path), 0
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it has over {MAX_CHARACTERS:,} characters. Move long lists to a keywords_file.")
    try:
        for event in yaml.parse(text, _Loader):  # building recurses, so the depth is checked first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"it is nested more than {MAX_DEPTH} deep. A rules file is a flat list of rules.")
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        quoted = "".join(text.split("\n")[line - 1 : line])[:80]
        raise InputError(
            f"{path}, line {line}: {error.problem}, in {quoted!r}. Use plain spaces, and put regexes in single quotes."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"it is not YAML: {str(error).splitlines()[0]}.") from None


def _known_keys(entry: dict[str, Any], known: Sequence[str], where: str) -> dict[str, Any]:
    found = {fold(key): value for key, value in entry.items() if fold(key) not in NOTES}
    if unknown := [key for key in found if key not in known]:
        fix = " In {...}, quote any value that holds a comma." if found[unknown[0]] == "" else ""
        raise InputError(f"{where}there is no key {unknown[0]!r}. {nearest(unknown[0], known)}{fix}")
    return found


def _strings(value: Any, what: str) -> list[str]:
    if isinstance(value, str) and "," not in value and "\n" not in value:
        return [value] if value else []
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{what} must be a list such as [one, two]. Quote any item that holds a colon or a comma.")
    return value


def _read_yaml(path: Path) -> Contents:
    document = _load_yaml(path)
    if not isinstance(document, dict):
        raise InputError("a rules file has the keys `labels` and `rules`, each with a list.")
    document = _known_keys(document, FILE_KEYS, "")
    if document.get("version", str(VERSION)) != str(VERSION):
        raise InputError(f"this release reads rules files of version {VERSION}. Upgrade hf_astra, or drop `version`.")
    entries, labels, task = document.get("rules"), document.get("labels"), document.get("task")
    if not isinstance(entries, list | str) or isinstance(entries, str) and entries:
        raise InputError("`rules` must be a list, as in: - {name: refund, label: billing, keywords: [refund]}")
    if not isinstance(task, str | None):
        raise InputError("`task` is classification or tagging.")
    rules, listed = [], 0
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise InputError(f"rule {number} must have keys, as in {{name: refund, label: billing, keywords: [...]}}.")
        listed += sum(len(value) for value in entry.values() if isinstance(value, list))
        if listed > MAX_ALIASED:
            raise InputError(f"its aliases repeat over {MAX_ALIASED:,} keywords. Merge the rules that share them.")
        rules.append(_build(entry, f"rule {number}", path.parent))
    labels = None if labels is None else [label.strip() for label in _strings(labels, "`labels`")]
    return rules, labels, fold(task) if task else None


def _build(entry: dict[str, Any], place: str, folder: Path) -> Rule:
    named = entry.get("name")
    where = f"Rule {named.strip()!r}: " if isinstance(named, str) and named.strip() else f"{place}: "
    entry = _known_keys(entry, RULE_KEYS, where)
    for key, value in entry.items():
        if key not in ("keywords", "unless") and not isinstance(value, str):
            raise InputError(f"{where}`{key}` must be one value. Put it in single quotes if it starts with [ or {{.")
    if missing := [key for key in ("name", "label") if not entry.get(key, "").strip()]:
        raise InputError(f"{where}it has no {missing[0]}.")
    if ("regex" in entry) == ("keywords" in entry or "keywords_file" in entry):
        raise InputError(f"{where}it needs either a pattern (`regex`), or `keywords` or a `keywords_file`.")
    if (ignore_case := _BOOLEANS.get(fold(entry.get("ignore_case", "true")))) is None:
        raise InputError(f"{where}ignore_case is true or false, not {entry['ignore_case']!r}.")
    name, label = (unicodedata.normalize("NFC", entry[key].strip()) for key in ("name", "label"))
    unless = _strings(entry.get("unless", []), f"{where}`unless`")
    options: dict[str, Any] = {"unless": unless, "column": entry.get("column") or None, "ignore_case": ignore_case}
    if "regex" in entry:
        return RegexRule(name, label, entry["regex"], **options)
    keywords = _strings(entry.get("keywords", []), f"{where}`keywords`")
    if "keywords_file" in entry:
        keywords = keywords + _read_word_list(folder / Path(entry["keywords_file"].strip()).expanduser(), where)
    return KeywordRule(name, label, keywords, **options)


def _read_word_list(path: Path, where: str) -> list[str]:
    if not path.is_file():
        raise InputError(f"{where}there is no file {path}. A keywords_file is looked for beside the rules file.")
    lines = read_text(path).splitlines()
    if table := next((number for number, line in enumerate(lines, 1) if "\t" in line.strip()), None):
        raise InputError(f"{where}{path}, line {table} has several columns. Put one keyword on each line.")
    # A spreadsheet quotes the lines that hold a comma or a quote.
    return [line[1:-1].replace('""', '"') if line[:1] == '"' == line[1:][-1:] else line for line in lines]


def _read_table(path: Path) -> Contents:
    frame = read_table(path, expect=RULE_KEYS)
    columns = {key: find_column(frame.columns, *(["pattern", key] if key == "regex" else [key])) for key in RULE_KEYS}
    if not (columns["name"] and columns["label"] and any(map(columns.get, ["regex", "keywords", "keywords_file"]))):
        raise InputError(f"a table of rules has the columns name, label and pattern, not {', '.join(frame.columns)}.")
    rules = []
    for number, row in enumerate(frame.iter_rows(named=True), 1):
        entry = {}
        for key, column in columns.items():
            if column and (cell := row[column]) is not None and str(cell).strip():
                listed = key in ("keywords", "unless")
                entry[key] = cell if isinstance(cell, list) else str(cell).split(",") if listed else str(cell)
        rules.append(_build(entry, f"row {number}", path.parent))
    return rules, None, None


def _read_python(path: Path) -> Contents:
    # As for a script, modules beside the file can be imported. They are then forgotten, so that edits are seen.
    folder, before, writes = path.resolve().parent, set(sys.modules), sys.dont_write_bytecode
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True  # cached bytecode misses an edit of the same size within the same second
    namespace: dict[str, Any] = {"__name__": f"rules_file_{path.stem}", "__file__": str(path)}
    try:
        exec(compile(read_text(path), str(path), "exec", dont_inherit=True), namespace)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise InputError(f"{path}, line {line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writes
        for name in set(sys.modules) - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == folder:
                del sys.modules[name]
    sets = [value for value in namespace.values() if isinstance(getattr(value, "rules", None), tuple)]
    if sets:
        return list(sets[-1].rules), sets[-1].labels if sets[-1].labels_declared else None, sets[-1].task
    values = [item for value in namespace.values() for item in (value if isinstance(value, list | tuple) else [value])]
    if not (rules := list(dict.fromkeys(value for value in values if isinstance(value, Rule)))):
        raise InputError("it defines no rule. Put @rule above each function that is one.")
    return rules, namespace.get("LABELS", namespace.get("labels")), namespace.get("TASK")


def write_rules(folder: Path, rules: Sequence[Rule], labels: Sequence[str], task: str | None) -> list[str]:
    """Write `rules.yaml` and its word lists. Return the names of the rules that a file cannot hold."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = [item.content() for item in rules if isinstance(item, DeclarativeRule)]
    for number, entry in enumerate(entries):
        if len(entry.get("keywords", ())) > INLINE_KEYWORDS:
            entry["keywords_file"] = f"keywords-{number}.txt"
            lines = ('"' + word.replace('"', '""') + '"' if word[0] == '"' else word for word in entry.pop("keywords"))
            (folder / entry["keywords_file"]).write_text("\n".join(lines) + "\n", encoding="utf-8")
    document = {"version": VERSION, **({"task": task} if task else {}), "labels": list(labels), "rules": entries}
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=10**6)
    (folder / "rules.yaml").write_text(text, encoding="utf-8")
    return [item.name for item in rules if not isinstance(item, DeclarativeRule)]
