"""The output folder: one run at a time, no model replaced unasked, no file half written, and no stranger's touched."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError

CHECKPOINT = "checkpoint"
MANIFEST = ".astra-files.json"  # the files that the last save wrote
_MODEL_FILES = ("config.json", "model*.safetensors", "pytorch_model*.bin", "adapter_model.*")
# What another program's model may have left, which transformers would load together with ours.
_LEFTOVERS = (
    "adapter_config.json adapter_model.* model*.safetensors* pytorch_model*.bin* "
    "added_tokens.json merges.txt special_tokens_map.json vocab.json vocab.txt"
)
_DOCUMENTS = ("README.md", "results.json", "report.html")


def refuse_overwrite(folder: Path, checkpoint: bool = True) -> None:
    """Raise if the folder holds a model or, with `checkpoint`, a run that could be resumed."""
    if found := next((path.name for pattern in _MODEL_FILES for path in folder.glob(pattern)), None):
        raise InputError(
            f"{folder} already holds a model ({found}). Choose another output_dir, or set --overwrite_output_dir."
        )
    if checkpoint and (folder / CHECKPOINT / "state.json").exists():
        raise InputError(
            f"{folder} holds an earlier run's checkpoint. Go on with --resume_from_checkpoint true, choose another "
            "output_dir, or set --overwrite_output_dir."
        )


def lock(folder: Path) -> FileLock:
    """Take the folder for this process. The system releases it if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = FileLock(folder.resolve() / ".astra.lock", timeout=0, is_singleton=True, thread_local=False)
    try:
        taken.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another output_dir.") from None
    return taken


def commit(written: Path, target: Path) -> None:
    """Put a finished file in its place, so that a crash leaves the old file or the new one."""
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    target.parent.mkdir(parents=True, exist_ok=True)
    written.replace(target)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to write into. Only once all is written do its files replace those of the last save.

    A README.md, results.json or report.html that no save wrote is the user's: ours goes beside it as `astra-*`.
    """
    staging, manifest = folder / ".astra-staging", folder / MANIFEST
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        old = set(json.loads(manifest.read_text())) if manifest.exists() else set()
        if not old and (folder / "config.json").exists():
            old = {path.name for pattern in _LEFTOVERS.split() for path in folder.glob(pattern)}
        moves = {}
        for path in sorted(path for path in staging.rglob("*") if path.is_file()):
            name = path.relative_to(staging).as_posix()
            foreign = name in _DOCUMENTS and name not in old and (folder / name).exists()
            moves[f"astra-{name}" if foreign else name] = path
        _write_manifest(staging, manifest, old | moves.keys())
        for name, path in moves.items():
            commit(path, folder / name)
        for name in old - moves.keys():
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        _write_manifest(staging, manifest, set(moves))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_manifest(staging: Path, manifest: Path, names: set[str]) -> None:
    (staging / MANIFEST).write_text(json.dumps(sorted(names)))
    commit(staging / MANIFEST, manifest)
