"""Run the manual's code, page by page, with a tiny encoder and short phases in place of the defaults."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from toys import QUICK, save_tiny

from hf_astra import AstraTrainingArguments, WeakSupervisionTrainer
from hf_astra.benchmark.grid import cells
from hf_astra.cli.main import main
from hf_astra.cli.settings import parse, read_config

ROOT = Path(__file__).parents[1]
PAGES = ["tutorial", "tagging", "snorkel", "data", "rules"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    text = " ".join(path.read_text() for path in ROOT.glob("hf_astra/examples/*/train.*"))
    return save_tiny("bert", tmp_path_factory.mktemp("encoder"), more_words=re.findall(r"[a-z]+", text.lower()))


@pytest.mark.parametrize("page", PAGES)
def test_the_pages_code_runs(page, encoder, tmp_path, monkeypatch):
    construct = WeakSupervisionTrainer.__init__

    def quick(self, model, args, **given):
        vars(args).update(QUICK)
        construct(self, encoder, args, **given)

    monkeypatch.setattr(WeakSupervisionTrainer, "__init__", quick)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(python|bash)\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
    assert blocks
    scope = {}
    for language, code in blocks:
        if language == "python":
            exec(code, scope)
            continue
        for program, *argv in map(shlex.split, code.splitlines()):
            main(argv) if program == "hf-astra" else subprocess.run([sys.executable, *argv], check=True)


def test_the_reference_names_every_setting():
    text = (ROOT / "docs" / "reference.md").read_text()
    ours = {field.name for field in fields(AstraTrainingArguments)} & AstraTrainingArguments.__annotations__.keys()
    assert {name for name in ours if f"`{name}`" not in text} <= {
        "bf16",
        "logging_steps",
        "warmup_steps",
        "per_device_eval_batch_size",
    }


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page,
                    anchor,
                )


def test_every_recipe_parses(monkeypatch):
    from accelerate.commands.config.config_args import load_config_from_file

    monkeypatch.chdir(ROOT)
    for path in Path("recipes/configs").iterdir():
        assert parse([str(path)])[0].teacher()
    for path in Path("recipes/benchmarks").iterdir():
        assert cells(read_config(path), {"seeds": ["0"], "datasets": ["youtube"]}, [], None)
    assert sorted(load_config_from_file(str(path)).num_processes for path in Path("recipes/accelerate").iterdir()) == [
        1,
        2,
        16,
    ]
