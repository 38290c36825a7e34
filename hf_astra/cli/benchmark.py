"""`hf-astra benchmark`: data sets x methods x models x seeds."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import InputError

AXES = ("datasets", "methods", "models", "seeds")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "hf-astra benchmark",
        usage="%(prog)s [CONFIG.yaml] [options] [any flag of hf-astra train]",
        description="Run every combination, and write a table and a plot. Run it again to resume.",
        allow_abbrev=False,
    )
    parser.add_argument("--output_dir", type=Path, default=Path("astra-benchmark"))
    parser.add_argument("--data_root", help="A folder of data sets in WRENCH's layout. Default: the Hub's copy.")
    parser.add_argument("--jobs", type=int, default=1, help="Cells to run at a time.")
    parser.add_argument("--sweep", nargs="+", metavar="SETTING VALUE", help="As in --sweep num_clean 20 40 80.")
    for axis in AXES:
        parser.add_argument(f"--{axis}", nargs="+", help=f"The {axis} to run, in place of the config's.")
    source = argv[0] if argv and not argv[0].startswith("-") else None
    flags, training_flags = parser.parse_known_args(argv[bool(source) :])
    if flags.jobs < 1:
        raise InputError(f"--jobs is {flags.jobs}. It must be 1 or more.")

    from ..benchmark import grid, running, summary
    from ..training import folder
    from .settings import read_config

    config: dict[str, Any] = (
        read_config(source) if source else {"methods": ["clean", "weak_then_clean", "astra"], "seeds": ["0", "1", "2"]}
    )
    if flags.sweep:
        config["sweep"] = {flags.sweep[0]: flags.sweep[1:]}
    cells = grid.cells(config, {axis: getattr(flags, axis) for axis in AXES}, training_flags, flags.data_root)
    lock = folder.lock(flags.output_dir)
    try:
        records = running.run_cells(cells, flags.output_dir / "cells", flags.jobs)
        scores = summary.summarize(records)
        table = summary.table(scores, records)
        if scores.empty:
            raise InputError(f"No cell could run. {records[0]['error']}")
        (flags.output_dir / "table.md").write_text(table, encoding="utf-8")
        summary.plot(scores, flags.output_dir / "plot.png")
    finally:
        lock.release()
    print(f"\n{table}\nWrote table.md, plot.png and cells/ in {flags.output_dir}.")
