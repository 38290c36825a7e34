import json
import subprocess
import sys

import numpy as np
import pytest
from datasets import Dataset

from hf_astra.cli.rules import main
from hf_astra.errors import InputError
from hf_astra.rules import KeywordRule, RuleSet, add_votes, analyze_rules


def test_figures_agree_with_snorkel():
    labeling = pytest.importorskip("snorkel.labeling")
    rng = np.random.default_rng(0)
    matrix, gold = np.where(rng.random((300, 6)) < 0.3, rng.integers(0, 3, (300, 6)), -1), rng.integers(0, 3, 300)
    rows = Dataset.from_dict({"text": [f"row {i}" for i in range(300)], "label": ["abc"[i] for i in gold]})
    ours = analyze_rules(add_votes(rows, matrix, list("uvwxyz"), list("abc")).shuffle(seed=0))
    theirs = labeling.LFAnalysis(matrix).lf_summary(gold)
    assert ours[["coverage", "overlap", "conflict", "correct", "incorrect", "precision"]].to_numpy() == pytest.approx(
        theirs[["Coverage", "Overlaps", "Conflicts", "Correct", "Incorrect", "Emp. Acc."]].to_numpy()
    )


def test_findings_and_examples():
    keywords = {"cash": "cash", "twin": "CASH", "never": "zebra"}
    rules = RuleSet([KeywordRule(name, "spam", [word]) for name, word in keywords.items()], ["ham", "spam"])
    unlabeled = Dataset.from_dict({"text": ["tea", "more\ncash"]})
    clean = Dataset.from_dict({"text": ["cash"] * 8 + ["cash back"] * 3, "label": ["spam"] * 8 + ["ham"] * 2 + [None]})
    frame = analyze_rules(unlabeled, rules, clean=clean, num_examples=1)
    cash = frame.loc["cash"]
    assert [cash.coverage, cash.precision, cash.precision_low, cash.precision_high] == pytest.approx(
        [0.5, 0.8, 0.4902, 0.9433], abs=1e-4
    )
    assert (cash.hits, cash.misses) == (["more cash"], ["cash back (true: ham)"])
    assert frame.dead.tolist() == [False, False, True] and np.isnan(frame.precision["never"])
    assert frame.duplicate_of.dropna().to_dict() == {"twin": "cash"}
    assert (frame.attrs["labels_without_rule"], frame.attrs["uncovered"]) == (["ham"], ["tea"])
    assert frame.attrs["clean_rows"] == 10
    assert analyze_rules(unlabeled, rules).precision.isna().all()
    assert analyze_rules(unlabeled, rules.subset([])).attrs["coverage"] == 0
    with pytest.raises(InputError, match="no rules"):
        analyze_rules(unlabeled)


@pytest.mark.parametrize("tags", ["O B-LOC I-LOC O B-LOC", "O LOC LOC O LOC"])
def test_span_rules_are_judged_by_exact_spans_and_by_words(tags):
    rows = Dataset.from_dict({"tokens": [["in", "New", "York", "or", "Rome"]], "ner_tags": [tags.split()]})
    keywords = [("whole", "LOC", ["New York", "Rome"]), ("part", "LOC", ["New", "York"]), ("stop", "O", ["in", "new"])]
    frame = analyze_rules(rows, RuleSet([KeywordRule(*entry) for entry in keywords], ["LOC", "PER"]))
    assert frame[["votes", "coverage", "conflict", "precision", "word_precision"]].to_numpy().tolist() == [
        [2, 0.6, 0.2, 1, 1],
        [2, 0.4, 0.2, 0, 1],
        [2, 0.4, 0.2, 0.5, 0.5],
    ]
    assert frame.hits["whole"][0] == "in [New York] or Rome"
    assert frame.misses["part"][1] == "in New [York] or Rome (true: I-LOC)"
    assert frame.attrs["labels_without_rule"] == ["PER"]


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\nwin cash,spam\ncash back,ham\ncash\x1b[2J now,\ntea,\n")
    (tmp_path / "rules.yaml").write_text(
        "labels: [ham, spam]\nrules: [{name: cash, label: spam, keywords: [cash]}, {name: z, label: spam, regex: z}]"
    )
    return ["--train_file", str(tmp_path / "rows.csv"), "--rules_file", str(tmp_path / "rules.yaml")]


def test_the_command_prints_a_table_without_importing_torch(flags):
    code = "import sys; from hf_astra.cli.rules import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", code, *flags], text=True)
    assert "cash spam 1 50.0% 0.0% 0.0% 1/2 50.0% 9%-91%" in " ".join(output.split())
    assert "never vote: z" in output and "no rule votes for: ham" in output
    assert "cash\\x1b[2J now" in output


def test_the_command_prints_json_and_can_leave_text_out(flags, capsys):
    main([*flags, "--json", "--examples", "0"])
    output = capsys.readouterr().out
    assert [(row["rule"], row["precision"]) for row in json.loads(output)["rules"]] == [("cash", 0.5), ("z", None)]
    assert "back" not in output and "tea" not in output
