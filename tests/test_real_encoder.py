"""The shipped examples on a real small encoder, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import hf_astra
from hf_astra.cli.main import main

ROOT = Path(__file__).parents[1]
EXAMPLES = Path(hf_astra.__file__).parent / "examples"
SHORT = ["--num_rounds=1", "--max_steps=20", "--clean_finetune_steps=5", "--unlabeled_sample_size=160"]
PLAIN = """
import csv, json, sys
from transformers import pipeline
rows = list(csv.DictReader(open(sys.argv[2], encoding="utf-8")))
answers = pipeline("text-classification", model=sys.argv[1])([row["text"] for row in rows])
assert "hf_astra" not in sys.modules
print(sum(answer["label"] == row["label"] for answer, row in zip(answers, rows)) / len(rows))
"""


def test_the_bare_recipe_trains_the_example_and_plain_transformers_loads_it(tmp_path):
    recipe = [sys.executable, ROOT / "recipes" / "run_astra.py", *SHORT, "--clean_steps=40", "--bf16=false"]
    assert "Sample predictions" in subprocess.check_output(recipe, cwd=tmp_path, text=True)
    out = tmp_path / "astra-output"
    results = json.loads((out / "results.json").read_text())
    plain = subprocess.check_output([sys.executable, "-c", PLAIN, out, EXAMPLES / "tickets" / "test.csv"], text=True)
    assert float(plain) == results["test"]["accuracy"] > results["test_majority_vote"]["accuracy"]


def test_with_no_clean_rows_the_student_beats_the_rules(tmp_path):
    folder = EXAMPLES / "tickets"
    files = [f"--{split}_file={folder / split}.csv" for split in ("train", "test")]
    settings = [f"--rules_file={folder / 'rules.yaml'}", "--num_clean=0", "--num_rounds=1", "--max_steps=30"]
    main(["train", *files, *settings, f"--output_dir={tmp_path}"])
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["labels_used"]["train"] == 0
    assert results["test"]["accuracy"] > results["test_majority_vote"]["accuracy"] + 0.1


def test_the_tagging_example_learns_from_raw_text_and_its_rules(tmp_path):
    folder = EXAMPLES / "tagging"
    files = [f"--{split}_file={folder / split}.jsonl" for split in ("train", "unlabeled", "validation")]
    main(
        [
            "train",
            *files,
            f"--rules_file={folder / 'rules.yaml'}",
            f"--output_dir={tmp_path}",
            *SHORT,
            "--clean_steps=50",
        ]
    )
    rounds = json.loads((tmp_path / "results.json").read_text())["rounds"]
    assert rounds[1]["teacher"]["entity_f1"] > rounds[0]["student"]["entity_f1"] > 0.4
