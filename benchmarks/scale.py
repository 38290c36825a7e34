"""Time and peak memory of a run as the corpus grows. Each size runs in a fresh process, on made-up text.

python benchmarks/scale.py [--model NAME] [--sizes ROWSxRULESxCLASSES ...]
"""

import argparse
import builtins
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import yaml

WORDS = sorted(name for name in dir(builtins) if name.isalpha() and name.islower())  # one for each class


def write_task(folder: Path, rows: int, rules: int, classes: int) -> None:
    """Write rows that start with some rule's keyword, and have that rule's class as their label."""
    rng = np.random.default_rng(0)
    phrases = pl.Series([f"{WORDS[i % classes]} {i // classes}" for i in range(rules)])
    entries = [
        {"name": f"r{i}", "label": f"c{i % classes}", "keywords": [f"{text} !"]} for i, text in enumerate(phrases)
    ]
    (folder / "rules.yaml").write_text(yaml.safe_dump({"rules": entries}))
    for name, size in {"train": 4 * classes, "unlabeled": rows}.items():
        rule = np.arange(size) % rules if name == "train" else rng.integers(rules, size=size)
        text = phrases.gather(rule) + " ! order " + pl.Series(rng.integers(10**6, size=size)).cast(pl.String)
        frame = pl.DataFrame({"text": text, "label": "c" + pl.Series(rule % classes).cast(pl.String)})
        frame.write_csv(folder / f"{name}.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sizes", nargs="+", default=["100000x100x4", "1000000x100x4", "100000x1200x56"])
    flags, others = parser.parse_known_args()
    print(
        "| Rows | Rules | Classes | Set-up, s | Round, s | Whole process, s | Peak memory, GB |\n" + "|---" * 7 + "|"
    )
    for size in flags.sizes:
        rows, rules, classes = map(int, size.split("x"))
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_task(folder, rows, rules, classes)
            command = [sys.executable, "-m", "hf_astra", "train", "--model_name_or_path", flags.model, *others]
            command += ["--train_file=train.csv", "--unlabeled_file=unlabeled.csv", "--rules_file=rules.yaml"]
            command += ["--output_dir=out", "--num_rounds=1", "--num_folds=0", "--disable_tqdm=true"]
            started = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
            seconds = time.perf_counter() - started
            if status:
                sys.exit(f"The run of size {size} failed.")
            results = json.loads((folder / "out" / "results.json").read_text())
        times = (results["seconds"]["setup"], results["rounds"][1]["seconds"], seconds)
        cells = [f"{rows:,}", f"{rules:,}", str(classes), *(f"{t:.0f}" for t in times), f"{usage.ru_maxrss / 1e6:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
