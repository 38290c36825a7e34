"""Time each command as a whole process, on the shipped tickets: few and many, short and long.

python benchmarks/commands.py
"""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import polars as pl
from whole_run import timed

TICKETS = Path(str(files("hf_astra") / "examples" / "tickets"))
SIZES = {"10 short": (10, 1), "5,000 short": (5000, 1), "200 long": (200, 40)}  # rows, and tickets in each


def seconds(*arguments: object) -> str:
    return f"{timed([sys.executable, '-m', 'hf_astra', *arguments])[0]:.1f}"


def main(folder: Path) -> None:
    model, texts = folder / "model", pl.read_csv(TICKETS / "train.csv")["text"]
    print(f"--help: {seconds('--help')} s. train, with no data flags: {seconds('train', '--output_dir', model)} s.\n")
    for name, (rows, length) in SIZES.items():
        parts = pl.DataFrame([texts.sample(rows, with_replacement=True, seed=i).alias(str(i)) for i in range(length)])
        numbered = pl.concat_str(pl.all(), pl.int_range(rows), separator=" ")  # so that no two rows are the same
        parts.select(text=numbered).write_csv(folder / f"{name}.csv")
    served, written = ["--model", model, "--input_file"], ["--output_file", folder / "out.csv", "--overwrite"]
    commands = {
        "rules": ["--rules_file", TICKETS / "rules.yaml", "--unlabeled_file"],
        "predict": [*written, *served],
        "predict --use_teacher": [*written, *served],
        "explain": served,
        "suggest rules": served,
        "suggest rows": [*written, *served],
    }
    print(f"| Command | {' | '.join(SIZES)} |\n" + "|---" * (len(SIZES) + 1) + "|")
    for command, flags in commands.items():
        times = [seconds(*command.split(), *flags, folder / f"{name}.csv") for name in SIZES]
        print(f"| `{command}` | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
