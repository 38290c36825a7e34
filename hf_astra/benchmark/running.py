"""Run the cells that have no result yet, several at a time."""

import gc
import json
import logging
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch

from ..cli.settings import parse
from ..cli.train import train
from ..errors import InputError, TrainingError
from ..training.folder import commit
from .grid import Cell

# A cell keeps no model, and the table compares methods itself. A config may set these otherwise.
_CELL_FLAGS = ["--save_strategy=no", "--disable_tqdm=true", "--num_folds=0"]


def run_cell(cell: Cell, folder: Path) -> dict[str, Any]:
    """Run a cell and store its result. A cell that cannot run is reported, and tried again the next time."""
    gc.collect()  # the last cell's trainer holds its weights in a cycle
    try:
        with tempfile.TemporaryDirectory() as scratch:
            trainer, _ = train(*parse([*_CELL_FLAGS, *cell.flags, f"--output_dir={scratch}"]))
        if "test" not in trainer.results:
            raise InputError("There are no test rows to compare on. Give --test_file.")
    except (InputError, TrainingError) as error:
        return {**cell.place, "error": str(error)}
    record = {**cell.place, "threads": torch.get_num_threads(), "results": trainer.results}
    (partial := folder / f"{cell.file_name}.partial").write_text(json.dumps(record, indent=1))
    commit(partial, folder / cell.file_name)
    return record


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    logging.disable(logging.WARNING)  # each cell's result holds its warnings


def run_cells(cells: list[Cell], folder: Path, jobs: int) -> list[dict[str, Any]]:
    """Return the record of every cell, in order."""
    folder.mkdir(parents=True, exist_ok=True)
    stored = {i: path for i, cell in enumerate(cells) if (path := folder / cell.file_name).exists()}
    records = {i: json.loads(path.read_text()) for i, path in stored.items()}
    waiting = [i for i in range(len(cells)) if i not in records]
    print(f"{len(cells)} cells, {len(records)} of them done before.", flush=True)

    def finish(i: int, record: dict[str, Any]) -> None:
        records[i] = record
        outcome = record.get("error") or f"{record['results']['seconds']['total']:.0f} s"
        print(
            f"[{len(records)}/{len(cells)}] {' '.join(filter(None, cells[i].place.values()))}: {outcome}", flush=True
        )

    if jobs == 1:
        for i in waiting:
            finish(i, run_cell(cells[i], folder))
    elif waiting:
        threads = max(1, min(os.cpu_count() or 1, torch.get_num_threads()) // jobs)
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (threads,))
        try:
            futures = {pool.submit(run_cell, cells[i], folder): i for i in waiting}
            for future in as_completed(futures):
                finish(futures[future], future.result())
        finally:
            pool.shutdown(cancel_futures=True)
    return [{**records[i], "metric": cell.metric} for i, cell in enumerate(cells)]
