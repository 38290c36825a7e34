"""The checkpoint: JSON and safetensors only, so that loading one runs no code.

`state.json` is replaced last and names the weight files that belong to it, so a crash at any moment leaves a whole
checkpoint. `best/` holds the best student so far as a plain model.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..errors import InputError, check_format
from .folder import CHECKPOINT, commit

FORMAT_VERSION = 1
Weights = dict[str, torch.Tensor]


def find(source: str | bool, output_dir: Path) -> Path | None:
    """Return the checkpoint to resume from. `True` means output_dir's, or none if no phase had ended there."""
    if source is True or str(source).lower() == "true":
        return output_dir / CHECKPOINT if (output_dir / CHECKPOINT / "state.json").exists() else None
    for folder in (Path(str(source)) / CHECKPOINT, Path(str(source))):
        if (folder / "state.json").exists():
            return folder
    raise InputError(f"{source} holds no checkpoint of hf_astra (state.json).")


def save(folder: Path, state: dict[str, Any], weights: dict[str, tuple[str, Weights]]) -> None:
    """Write a checkpoint. `weights` maps a role to a name that is unique to those weights, and to the weights."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {role: f"weights-{name}.safetensors" for role, (name, _) in weights.items()}
    partial = folder / "partial"
    try:
        for role, (_, tensors) in weights.items():
            if not (folder / files[role]).exists():
                save_file(tensors, partial)
                commit(partial, folder / files[role])
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION, **state, "weights": files}))
        commit(partial, folder / "state.json")
    finally:
        partial.unlink(missing_ok=True)
    for path in folder.glob("weights-*.safetensors"):
        if path.name not in files.values():
            path.unlink()


def load(folder: Path, fingerprints: dict[str, Any]) -> tuple[dict[str, Any], dict[str, tuple[str, Weights]]]:
    """Read a checkpoint, if it is of this very run."""
    try:
        state = json.loads((folder / "state.json").read_text())
        check_format("checkpoint", state["format_version"], FORMAT_VERSION)
        if changed := [
            name for name, value in state["fingerprints"].items() if fingerprints.get(name, value) != value
        ]:
            raise InputError(
                f"Cannot resume from {folder}: these changed since it was written: {', '.join(changed)}. "
                "Restore them, or start again with --overwrite_output_dir."
            )
        paths = {role: folder / Path(name).name for role, name in state["weights"].items()}
        return state, {role: (path.stem.removeprefix("weights-"), load_file(path)) for role, path in paths.items()}
    except (OSError, KeyError, json.JSONDecodeError, SafetensorError) as error:
        raise InputError(f"The checkpoint in {folder} is damaged ({error!r}). Start the run again.") from error
