import csv
import json
import subprocess
import sys

import polars as pl
import pytest
import yaml
from toys import QUICK_FLAGS, TOPICS, topic_rules, topics

from hf_astra import Predictor, RuleSet
from hf_astra.benchmark import grid
from hf_astra.cli import serving
from hf_astra.cli.main import main
from hf_astra.cli.settings import parse


def run(*argv):
    main([str(part) for part in argv])


def fails(capsys, *argv):
    with pytest.raises(SystemExit) as stopped:
        run(*argv)
    assert stopped.value.code == 2
    return capsys.readouterr().err


@pytest.fixture
def files(tmp_path, tiny):
    """The flags of a quick run on CSV files."""
    flags = [*QUICK_FLAGS, "--model_name_or_path", tiny(), "--rules_file", tmp_path / "rules.yaml"]
    for seed, (name, rows) in enumerate({"train": 24, "unlabeled": 90, "validation": 30, "test": 30}.items()):
        topics(rows, seed).to_polars().write_csv(tmp_path / f"{name}.csv")
        flags += [f"--{name}_file", tmp_path / f"{name}.csv"]
    topic_rules().save(tmp_path)
    return flags


def test_train_writes_all_it_promises_and_test_labels_change_nothing(files, tmp_path, capsys):
    run("train", *files, "--output_dir", tmp_path / "a", "--disable_tqdm=false")
    printed = capsys.readouterr().out
    assert "round  student  teacher  seconds" in printed and "help?" in printed
    names = {path.name for path in (tmp_path / "a").iterdir()}
    assert {"config.json", "model.safetensors", "README.md", "teacher", "report.html", "checkpoint"} <= names
    results = json.loads((tmp_path / "a" / "results.json").read_text())
    assert 0.7 < results["test"]["accuracy"] <= 1 and 0.7 < results["test"]["macro_f1"] <= 1
    assert results["labels_used"] == {"train": 24, "validation": 30, "trained_on_validation": False}
    assert "already holds a model" in fails(capsys, "train", *files, "--output_dir", tmp_path / "a")
    for name in ("test", "unlabeled"):
        rows = pl.read_csv(tmp_path / f"{name}.csv")
        rows.with_columns(pl.col("label").reverse()).write_csv(tmp_path / f"{name}.csv")
    run("train", *files, "--output_dir", tmp_path / "b")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"}) == 1


def test_flags_override_the_config_and_yaml_values_keep_their_meaning(tmp_path):
    (config := tmp_path / "run.yaml").write_text(
        "learning_rate: 2e-5\nsave_strategy: no\nseed: 1\nsoft_labels: false\nmax_length: null\n"
        "train_file: [a.csv, b.csv]\nteacher_config: {aggregation: average, staged: true, entropy_weight: 0}\n"
    )
    model, data, args = parse([str(config), "--seed", "7"])
    assert (args.learning_rate, args.save_strategy, args.seed, args.soft_labels) == (2e-5, "no", 7, False)
    assert (args.max_length, data.train_file) == (None, ["a.csv", "b.csv"])
    assert (model.teacher().staged, model.teacher().entropy_weight) == (True, 0)


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ("num_round: 1", [], "Did you mean 'num_rounds'"),
        ("", ["--num_round", "1"], "Did you mean '--num_rounds'"),
        ("num_rounds: 1.5", [], "num_rounds"),
        ("seed: 1\nseed: 2", [], "set twice"),
        ("teacher_config: {agregation: average}", [], "Did you mean 'aggregation'"),
        ("", ["--train_file", "missing.csv"], "missing.csv"),
    ],
)
def test_a_wrong_setting_is_an_error(tmp_path, capsys, config, flags, message):
    (tmp_path / "run.yaml").write_text(config)
    assert message in fails(capsys, "train", tmp_path / "run.yaml", *flags, "--output_dir", tmp_path / "out")


def test_predict_streams_in_order_keeps_columns_and_writes_no_formula(classifier, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(serving, "BATCH_ROWS", 4)
    texts = [*topics(9, 8)["text"], "=1+1 soup", "NA", ""]
    rows = {"=id": [f"{i:03}" for i in range(12)], "Body": texts, "amount": ["-3.5"] * 11 + ["@SUM(A1)"]}
    pl.DataFrame(rows).write_csv(source := tmp_path / "in.csv", separator=";")
    flags = ["predict", "--model", classifier, "--input_file", source, "--text_column", "body", "--output_file"]
    run(*flags, tmp_path / "out.csv")
    written = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["'=id"] for row in written] == rows["=id"]
    assert (written[9]["Body"], written[0]["amount"], written[11]["amount"]) == ("'=1+1 soup", "-3.5", "'@SUM(A1)")
    for row, answer in zip(written, Predictor.from_pretrained(classifier)(texts), strict=True):
        assert row["predicted_label"] == answer["label"]
        assert float(row["probability_food"]) == pytest.approx(answer["probabilities"]["food"], abs=1e-5)
    assert "exists" in fails(capsys, *flags, tmp_path / "out.csv")
    scores = [answer["score"] for answer in Predictor.from_pretrained(classifier)(texts, use_teacher=True)]
    threshold = (min(scores) + max(scores)) / 2
    run(*flags, tmp_path / "out.parquet", "--use_teacher", "--threshold", threshold)
    taught = pl.read_parquet(tmp_path / "out.parquet")
    assert taught["Body"][9] == "=1+1 soup"
    assert 0 < taught["predicted_label"].null_count() == (taught["predicted_score"] < threshold).sum() < 12
    again = ["--input_file", tmp_path / "out.parquet", "--text_column", "Body", "--output_file", tmp_path / "2.csv"]
    assert "would be lost" in fails(capsys, "predict", "--model", classifier, *again)
    assert not (tmp_path / "2.csv").exists()


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_predict_gives_entity_offsets(tagger, tmp_path, suffix):
    (tmp_path / "in.txt").write_text("we saw\nwe like  New York\n")
    run(
        "predict",
        "--model",
        tagger,
        "--input_file",
        tmp_path / "in.txt",
        "--output_file",
        out := tmp_path / f"o.{suffix}",
    )
    lines = out.read_text().splitlines()
    cells = [
        row["predicted_entities"] for row in (csv.DictReader(lines) if suffix == "csv" else map(json.loads, lines))
    ]
    none, (found,) = map(json.loads, cells) if suffix == "csv" else cells
    assert (none, found["label"], found["start"], found["end"]) == ([], "CITY", 9, 17)


def test_explain_shows_each_vote_with_its_weight(classifier, tagger, capsys):
    run("explain", "--model", classifier, "--json", "bread and a ball")
    (decision,) = json.loads(capsys.readouterr().out)["decisions"]
    assert [(s["name"], s["label"]) for s in decision["sources"][1:]] == [
        ("food_words", "food"),
        ("sport_words", "sport"),
    ]
    assert all(0 < source["weight"] < 1 for source in decision["sources"])
    assert decision["teacher"] == Predictor.from_pretrained(classifier)("bread and a ball", use_teacher=True)["label"]
    run("explain", "--model", tagger, "we saw oslo \x1b[2J")
    printed = capsys.readouterr().out
    assert "oslo: teacher B-CITY" in printed and "\x1b" not in printed


def test_a_python_rule_is_never_run_unless_named(files, tmp_path, capsys):
    (rules := tmp_path / "rules.py").write_text(
        "from hf_astra import rule\n\n@rule(label='food')\ndef tasty(row):\n    return 'soup' in row['text']\n"
    )
    run("train", *files, "--rules_file", rules, "--output_dir", tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.py"))
    assert "needs the rule 'tasty'" in fails(capsys, "explain", "--model", tmp_path / "out", "soup")
    run("explain", "--model", tmp_path / "out", "--rules_file", rules, "soup")
    assert "tasty" in capsys.readouterr().out


def test_suggested_rules_are_ready_yaml_for_the_words_that_no_rule_has(classifier, tmp_path, capsys):
    topics(300, 9).to_polars().select("text").write_csv(tmp_path / "in.csv")
    run("suggest", "rules", "--model", classifier, "--input_file", tmp_path / "in.csv", "--count", 3)
    (tmp_path / "new.yaml").write_text(text := "rules:\n" + capsys.readouterr().out)
    assert len(RuleSet.from_file(tmp_path / "new.yaml")) == 3
    assert all(item["keywords"][0] in TOPICS[item["label"]][3:] for item in yaml.safe_load(text)["rules"])


def test_suggested_rows_are_unsure_ones_and_can_be_fed_back(classifier, files, tmp_path):
    unsure = ["soup ball", "chip goal", "cake wire", "we saw", "team disk"]
    pl.DataFrame({"text": [*topics(200, 9)["text"], *unsure]}).write_csv(tmp_path / "in.csv")
    todo = tmp_path / "todo.csv"
    run(
        "suggest",
        "rows",
        "--model",
        classifier,
        "--input_file",
        tmp_path / "in.csv",
        "--count",
        4,
        "--output_file",
        todo,
    )
    chosen, predictor = pl.read_csv(todo), Predictor.from_pretrained(classifier)

    def margins(rows):
        ranked = [sorted(answer["probabilities"].values()) for answer in predictor(rows["text"].to_list())]
        return sorted(row[-1] - row[-2] for row in ranked)

    assert margins(chosen)[-1] < margins(pl.read_csv(tmp_path / "in.csv"))[30]
    chosen.with_columns(label=pl.Series(["food", "tech", "sport", None])).write_csv(todo)
    run("train", *files, "--train_file", tmp_path / "train.csv", todo, "--output_dir", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "results.json").read_text())["labels_used"]["train"] == 27


def test_benchmark_tabulates_resumes_and_notices_changed_files(files, tmp_path, capsys):
    out = tmp_path / "bench"
    flags = ["benchmark", "--methods", "clean", "imply_loss", "--seeds", 0, 1, "--output_dir", out, *files]
    run(*flags, "--sweep", "num_clean", 9, 18)
    records = [json.loads(path.read_text()) for path in (out / "cells").glob("*num_clean=9*")]
    mean = 50 * sum(record["results"]["test"]["macro_f1"] for record in records)
    table = (out / "table.md").read_text()
    assert f"| clean | num_clean=9 | macro_f1 | {mean:.1f} |" in table and "needs exemplars" in table
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")
    run(*flags, "--sweep", "num_clean", 9)
    assert "4 cells, 2 of them done before" in capsys.readouterr().out
    topics(30, 99).to_polars().write_csv(tmp_path / "test.csv")
    run(*flags, "--sweep", "num_clean", 9, "--methods", "clean", "--jobs", 2)
    assert "2 cells, 0 of them done before" in capsys.readouterr().out
    assert len(list((out / "cells").iterdir())) == 6


def test_a_benchmarks_own_settings_stand_where_it_lists_no_models_or_seeds(tmp_path):
    (rows := tmp_path / "rows.csv").touch()
    config = {"datasets": {"mine": {"model_name_or_path": "my/model", "train_file": rows}}}
    (cell,) = grid.cells(config | {"settings": {"seed": "7"}}, {}, [], None)
    assert "--model_name_or_path=my/model" in cell.flags and cell.place["seed"] == "7"


def test_help_imports_no_heavy_library_and_auto_model_knows_the_teacher(classifier):
    code = f"""
import sys, hf_astra
from hf_astra.cli.main import main
main(["--help"])
assert not {{"torch", "transformers", "datasets"}} & sys.modules.keys()
from transformers import AutoModel
assert type(AutoModel.from_pretrained({str(classifier / "teacher")!r})).__name__ == "RANTeacher"
"""
    subprocess.run([sys.executable, "-c", code], check=True)
