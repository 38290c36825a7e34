"""From a benchmark's config to its cells."""

import hashlib
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ..cli.settings import as_flags, parse, read_config
from ..data.files import find_files
from ..errors import InputError, nearest
from ..methods import method_named
from ..rules import RuleSet

KEYS = ("datasets", "methods", "models", "seeds", "sweep", "settings")
WRENCH = "jieyuz2/WRENCH"
_SOURCES = ("data_dir", "dataset_name", "train_file", "unlabeled_file")


@dataclass(frozen=True)
class Cell:
    """One run. `place` names its row of the table and its seed; `metric` is the score shown, if not the task's own."""

    place: dict[str, str]
    flags: list[str]
    metric: str | None
    digest: str  # of the flags and of the files that they name, so that a stale result is never reused

    @property
    def file_name(self) -> str:
        readable = re.sub(r"[^\w.=-]+", "_", "--".join(filter(None, self.place.values())))
        return f"{readable[:150]}--{self.digest[:8]}.json"


def _entries(config: dict[str, Any], key: str, setting: str | None) -> dict[str, dict[str, Any]]:
    """Read a list of names, or a mapping of names to settings. A name is the default of `setting`."""
    given = config.get(key) or [""]
    entries = given if isinstance(given, dict) else dict.fromkeys([given] if isinstance(given, str) else given)
    for name, settings in entries.items():
        if settings and not isinstance(settings, dict):
            raise InputError(f"{key}: {name!r} must be followed by a mapping of settings, not {settings!r}.")
    return {name: ({setting: name} if setting and name else {}) | (given or {}) for name, given in entries.items()}


def cells(config: dict[str, Any], only: dict[str, list[str] | None], flags: list[str], root: str | None) -> list[Cell]:
    """Return every cell, each checked.

    Args:
        only: For some of the config's keys, the entries to run in place of all of them.
        flags: Training flags, which override the config.
        root: The folder of the data sets that name no source. Without it they come from the Hub.
    """
    if unknown := [key for key in config if key not in KEYS]:
        raise InputError(f"A benchmark has no key {unknown[0]!r}. {nearest(unknown[0], KEYS)}")
    axes = {}
    for key, setting in {
        "datasets": None,
        "methods": "method",
        "models": "model_name_or_path",
        "seeds": "seed",
    }.items():
        known = _entries(config, key, setting)
        axes[key] = _entries({key: {name: known.get(name) for name in only.get(key) or known}}, key, setting)
    sweep = config.get("sweep") or {}
    if not isinstance(sweep, dict) or len(sweep) > 1 or not all(isinstance(v, list) for v in sweep.values()):
        raise InputError("sweep takes one setting and a list of its values, as in `sweep: {num_clean: [20, 40]}`.")
    axes["sweep"] = {f"{name}={v}": {name: v} for name, values in sweep.items() for v in values} or {"": {}}
    made, digests = [], {}
    for chosen in product(*(axis.items() for axis in axes.values())):
        place = dict(zip(("dataset", "method", "model", "seed", "sweep"), (name for name, _ in chosen), strict=True))
        settings = dict(config.get("settings") or {})
        for _, part in chosen:
            settings |= part
        metric, recipe = settings.pop("metric", None), settings.pop("recipe", None)
        settings = (read_config(recipe) if recipe else {}) | settings
        if (name := place["dataset"]) and not settings.keys() & set(_SOURCES):
            hub = {"dataset_name": WRENCH, "dataset_config_name": name}
            settings |= {"data_dir": str(Path(root, name))} if root else hub
        argv = as_flags(settings, "The benchmark") + flags
        model, data, args = parse(argv)
        method_named(args.method)
        model.teacher()
        files = [*(data.train_file or ()), *(data.unlabeled_file or ()), *(data.validation_file or ())]
        files += [*(data.test_file or ()), *filter(None, [data.rules_file])]
        paths = [
            *(find_files(files) if files else ()),
            *(Path(data.data_dir).glob("*.json*") if data.data_dir else ()),
        ]
        for path in paths:
            if path not in digests and path.is_file():
                with path.open("rb") as file:
                    digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
        contents = sorted(digests.get(path, "") for path in paths)
        if data.rules_file:  # for the word lists that it names
            contents.append(RuleSet.from_file(data.rules_file).fingerprint())
        place |= {"method": place["method"] or args.method, "seed": str(args.seed)}
        made.append(Cell(place, argv, metric, hashlib.sha256(repr((argv, contents)).encode()).hexdigest()))
    return made
