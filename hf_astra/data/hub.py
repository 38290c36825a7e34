"""The splits of a dataset on the Hub, or of one saved on disk."""

from pathlib import Path

import datasets
from datasets import Dataset, IterableDataset

from ..errors import InputError

STREAM_HEAD = 50_000  # rows of a streamed train split that are held in memory, and whose labels count
SPLITS = {
    "train": ("train",),
    "unlabeled": ("unlabeled", "unlabelled", "unsupervised"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test",),
}


def _hold(stream: IterableDataset) -> Dataset:
    return Dataset.from_list(list(stream), features=stream.features)


def load_named(name: str, config: str | None, streaming: bool) -> dict[str, Dataset | IterableDataset]:
    """Return a dataset's splits under our names. A streamed train split's rows past `STREAM_HEAD` are its `tail`."""
    if any((Path(name) / file).is_file() for file in ("dataset_dict.json", "state.json")):
        loaded = datasets.load_from_disk(name)
    else:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # that request goes to a host that the user did not name
        loaded = datasets.load_dataset(name, config, streaming=streaming)
    loaded = loaded if isinstance(loaded, dict) else {"train": loaded}
    found = {ours: loaded[theirs] for ours in SPLITS for theirs in reversed(SPLITS[ours]) if theirs in loaded}
    if not found.keys() & {"train", "unlabeled"}:
        raise InputError(f"{name} has no split named train or unlabeled, only {', '.join(map(str, loaded))}.")
    for split, rows in list(found.items()):
        if isinstance(rows, IterableDataset) and split != "unlabeled":
            found[split] = _hold(rows.take(STREAM_HEAD) if split == "train" else rows)
            if split == "train" and len(found[split]) == STREAM_HEAD:
                found["tail"] = rows.skip(STREAM_HEAD)
    return found
