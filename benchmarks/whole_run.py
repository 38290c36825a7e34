"""Time a whole training run beside its peers: each a process of its own, from imports to the saved model's test score.

    python benchmarks/whole_run.py DATA/trec --setfit_python VENV/bin/python

The folder is in WRENCH's layout, with a `clean.json`. Download all-MiniLM-L6-v2 first.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NO_VALIDATION = ["--max_validation_samples=0", "--num_folds=0"]  # the labels that the peers have, and no more
OURS = {
    "hf_astra, defaults": [],
    "hf_astra, `--num_rounds 1`": [*NO_VALIDATION, "--num_rounds=1"],
    "hf_astra, `--method clean`": [*NO_VALIDATION, "--method=clean"],
}


def timed(command: list[object]) -> tuple[float, str]:
    """Return a process's seconds and its output."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - started, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir")
    parser.add_argument("--setfit_python", default=sys.executable, help="a Python that has setfit")
    parser.add_argument("--float32", action="store_true", help="turn bf16 off on every side")
    args = parser.parse_args()
    precision = ["--bf16=false"] * args.float32
    print("| Run | Seconds | Test accuracy |\n|---|---:|---:|")
    for name, flags in OURS.items():
        with tempfile.TemporaryDirectory() as output:
            train = [sys.executable, "-m", "hf_astra", "train", "--data_dir", args.data_dir, "--output_dir", output]
            seconds, _ = timed(train + flags + precision)
            accuracy = json.loads(Path(output, "results.json").read_text())["test"]["accuracy"]
        print(f"| {name} | {seconds:.0f} | {100 * accuracy:.1f} |", flush=True)
    peers = {"Snorkel, then `Trainer`": (sys.executable, "snorkel"), "SetFit": (args.setfit_python, "setfit")}
    for name, (python, peer) in list(peers.items())[: 1 if args.float32 else 2]:  # SetFit is float32 in any case
        with tempfile.TemporaryDirectory() as output:
            script = Path(__file__).with_name("peers.py")
            seconds, printed = timed([python, script, peer, args.data_dir, output, *precision])
        print(f"| {name} | {seconds:.0f} | {100 * float(printed.split()[-1]):.1f} |", flush=True)


if __name__ == "__main__":
    main()
