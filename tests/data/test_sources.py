import gzip
import json
from pathlib import Path

import pytest
from datasets import Dataset, DatasetDict, IterableDataset

import hf_astra
from hf_astra.data import arrow, hub
from hf_astra.data.arguments import DataArguments
from hf_astra.data.checks import check_splits
from hf_astra.data.schema import gold_labels, infer_schema, standardize
from hf_astra.data.sources import load_splits
from hf_astra.errors import InputError
from hf_astra.rules import read_votes, stored_votes, vote_matrix


def load(seed=0, reveal=False, **flags):
    return load_splits(DataArguments(**flags), seed, reveal_labels=reveal)


def sizes(splits):
    return {name: len(rows) for name, rows in splits.datasets.items()}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for stem, content in files.items():
        content = dict(enumerate(content)) if isinstance(content, list) else content
        (folder / f"{stem}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    return str(folder)


@pytest.fixture
def wrench(tmp_path):
    def rows(name, count):
        return [{"data": {"text": f"{name} {i}"}, "label": i % 2, "weak_labels": [i % 2, -1]} for i in range(count)]

    splits = {name: rows(name, count) for name, count in [("train", 20), ("clean", 4), ("valid", 6), ("test", 8)]}
    return write(tmp_path / "classification" / "toy", **splits, label=["z", "a"], exemplar={"1": 3})


def test_wrench_hides_train_labels(wrench):
    splits = load(data_dir=wrench)
    assert sizes(splits) == {"train": 4, "unlabeled": 20, "validation": 6, "test": 8}
    assert "label" not in splits.unlabeled.column_names
    assert vote_matrix(splits.unlabeled)[:2].tolist() == [[0, -1], [1, -1]]
    assert infer_schema(splits.datasets).labels == ("z", "a")
    assert splits.exemplars == {"rule_1": 3}
    assert sizes(load(data_dir=wrench, reveal=True)) == {"train": 24, "validation": 6, "test": 8}
    Path(wrench, "clean.json.gz").unlink()
    assert load(data_dir=wrench).train is None


def test_draws_and_caps(wrench):
    flags = {"num_clean": 6, "max_unlabeled_samples": 9, "max_validation_samples": 0, "max_test_samples": 3}
    first, second = load(0, data_dir=wrench, **flags), load(1, data_dir=wrench, **flags)
    assert sizes(first) == {"train": 6, "unlabeled": 9, "test": 3}
    assert first.exemplars is None and "label" not in first.unlabeled.column_names
    assert not {*first.train["text"]} & {*first.unlabeled["text"]}
    assert list(first.train["text"]) != list(second.train["text"])
    assert list(first.test["text"]) == list(second.test["text"])
    assert vote_matrix(first.unlabeled)[:, 0].tolist() == [int(text[-1]) % 2 for text in first.unlabeled["text"]]


def test_a_rules_file_replaces_wrench_votes(wrench, tmp_path):
    (rules := tmp_path / "rules.csv").write_text("name,label,pattern\nrule_1,a,3\n")
    splits = load(data_dir=wrench, rules_file=str(rules))
    assert stored_votes(splits.unlabeled) is None and splits.exemplars == {"rule_1": 3}


def test_wrench_from_the_hub(wrench, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda repo, **options: asked.append(options) or tmp_path)
    assert sizes(load(dataset_name="jieyuz2/WRENCH", dataset_config_name="toy"))["unlabeled"] == 20
    assert all("toy/" in pattern for pattern in asked[0]["allow_patterns"])
    with pytest.raises(InputError, match="no set named 'other'"):
        load(dataset_name="jieyuz2/WRENCH", dataset_config_name="other")


def test_wrench_tagging_tells_abstain_from_outside(tmp_path):
    row = {"data": {"text": ["a", "b"]}, "label": ["B-X", "O"], "weak_labels": [["B-X", "O"], ["O", "O"]]}
    meta, explicit = {"entity_types": ["X"], "lf": ["finds", "stops"]}, {"train": {"1": {"stops": [1]}}}
    folder = write(tmp_path, train=[row, row], meta=meta, explicit_o_votes=explicit)
    splits = load(data_dir=folder)
    assert "ner_tags" not in splits.unlabeled.column_names
    assert vote_matrix(splits.unlabeled).tolist() == [[1, -1], [-1, -1], [1, -1], [-1, 0]]
    write(tmp_path, train=[row, {**row, "label": ["O"]}])
    with pytest.raises(InputError, match="row 2: 2 words, but 1"):
        load(data_dir=folder)


def test_walnut(tmp_path):
    for name in ("clean", "weak"):
        lines = [json.dumps({"text": f"{name} {i}", "label": i, "lf": [-1, 2 * i]}) for i in range(2)]
        (tmp_path / f"{name}.json").write_text("\n".join(lines))
    splits = load(train_file=[tmp_path / "clean.json"], unlabeled_file=[tmp_path / "weak.json"])
    assert infer_schema(splits.datasets).labels == ("0", "1", "2")
    assert vote_matrix(splits.unlabeled).tolist() == [[-1, 0], [-1, 2]]
    assert "label" not in splits.unlabeled.column_names


@pytest.mark.parametrize("in_memory", [1, 2**20])
def test_empty_labels_join_the_unlabeled_files(in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "IN_MEMORY", in_memory)
    monkeypatch.setattr(arrow.config, "HF_DATASETS_CACHE", tmp_path)
    (train := tmp_path / "train.csv").write_text("id,Body,Gold\n1,a,x\n2,b,\n3,c,y\n4,d, \n")
    (more := tmp_path / "more.jsonl").write_text('{"id": 5, "text": "e", "gold": "x"}')
    splits = load(train_file=train, unlabeled_file=more, label_column="gold")
    assert splits.unlabeled.to_dict() == {"id": ["2", "4", "5"], "Body": ["b", "d", "e"]}
    schema = infer_schema(splits.datasets, columns=splits.columns)
    assert list(standardize(splits.unlabeled, schema, "unlabeled")["text"]) == ["b", "d", "e"]
    revealed = load(train_file=train, unlabeled_file=more, label_column="gold", reveal=True)
    assert list(revealed.train["Gold"]) == ["x", "y", "x"]
    with pytest.raises(InputError, match="train.csv: no column is named 'label'"):
        load(train_file=train)


def test_messages_count_the_rows_of_the_file(tmp_path):
    (train := tmp_path / "train.csv").write_text("text,label\na,\nb,ham\nc,\nd,spma\n")
    (rules := tmp_path / "rules.yaml").write_text("labels: [ham, spam]\nrules: []\n")
    with pytest.raises(InputError, match=r"train.csv, row 4 \('d'\).*Did you mean 'spam'"):
        load(train_file=train, rules_file=rules)


def test_named_datasets_and_streams(tmp_path, monkeypatch):
    rows = Dataset.from_dict({"text": [f"row {i}" for i in range(10)], "label": ["a", "b"] * 5})
    DatasetDict(train=rows, dev=rows.take(2), unsupervised=rows).save_to_disk(tmp_path / "saved")
    assert sizes(load(dataset_name=str(tmp_path / "saved"))) == {"train": 10, "unlabeled": 10, "validation": 2}
    monkeypatch.setattr(hub, "STREAM_HEAD", 4)
    monkeypatch.setattr(hub.datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    rows.to_json(tmp_path / "repository" / "train.jsonl")
    splits = load(dataset_name=str(tmp_path / "repository"), streaming=True, num_clean=2, max_unlabeled_samples=7)
    assert isinstance(splits.unlabeled, IterableDataset)
    streamed = list(splits.unlabeled)
    assert len(streamed) == 7 and streamed[-1] == {"text": "row 8"}
    assert check_splits(splits.datasets, infer_schema(splits.datasets)) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "no data"),
        ({"data_dir": "a", "dataset_name": "b"}, "not both"),
        ({"data_dir": "nowhere"}, "no train.json"),
        ({"num_clean": -1}, "0 or more"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(InputError, match=message):
        load(**flags)


@pytest.mark.parametrize(("example", "counts"), [("tickets", [40, 500, 80, 80]), ("tagging", [30, 300, 50, 50])])
def test_shipped_examples_are_clean_and_their_rules_noisy(example, counts):
    folder = Path(hf_astra.__file__).parent / "examples" / example
    files = {f"{name}_file": list(folder.glob(f"{name}.*")) for name in ("train", "unlabeled", "validation", "test")}
    splits = load(rules_file=folder / "rules.yaml", **files)
    schema = infer_schema(splits.datasets, columns=splits.columns, rules=splits.rules)
    assert list(sizes(splits).values()) == counts
    assert check_splits(splits.datasets, schema) == []
    validation = splits.rules.apply(standardize(splits.validation, schema, "validation"))
    votes, gold = read_votes(validation, schema.labels), gold_labels(validation, schema, "validation")
    assert 0.3 < (votes.counts > 0).mean() < 0.9
    assert 0.6 < (gold[votes.instance] == votes.label).mean() < 0.98
