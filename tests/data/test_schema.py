import json

import numpy as np
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from hf_astra.data.checks import check_splits
from hf_astra.data.schema import Columns, Schema, gold_labels, hide_labels, infer_schema, standardize
from hf_astra.data.splits import draw_clean, folds
from hf_astra.errors import InputError
from hf_astra.rules import KeywordRule, RuleSet, add_votes


def rows(**columns):
    return Dataset.from_dict(columns)


def labeled(labels):
    return rows(text=[f"text {i}" for i in range(len(labels))], label=labels)


def spanned(text, *spans):
    return rows(text=[text], spans=[[dict(zip(("start", "end", "label", "text"), s, strict=False)) for s in spans]])


def read(dataset, **options):
    """Return the gold labels by name."""
    schema = infer_schema({"train": dataset}, **options)
    once = standardize(dataset, schema, "train")
    assert repr(standardize(once, schema, "train").to_dict()) == repr(once.to_dict())
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema
    return [schema.labels[index] if index >= 0 else None for index in gold_labels(once, schema, "train")]


@pytest.mark.parametrize(
    ("labels", "rule_labels", "expected"),
    [
        (["Spam", " spam ", "spam", "", None, "NA"], None, ["spam", "spam", "spam", None, None, "NA"]),
        ([1.0, float("nan"), 0.0], ["z", "a"], ["a", None, "z"]),
        (["1.0", "Z"], ["z", "a"], ["a", "z"]),
        ([1, 2], ["2", "1"], ["1", "2"]),
        ([-1, 0, 1], None, ["-1", "0", "1"]),
        ([True, False], ["false", "true"], ["true", "false"]),
        ([["a"], [], ["b"]], None, ["a", None, "b"]),
    ],
)
def test_class_labels(labels, rule_labels, expected):
    assert read(labeled(labels), rule_labels=rule_labels) == expected


def test_label_order():
    def order(dataset, **options):
        return infer_schema({"train": dataset}, **options).labels

    named = labeled([0, -1]).cast_column("label", ClassLabel(names=["z", "a"]))
    assert order(named, rule_labels=["a", "z"]) == ("z", "a")
    assert read(named) == ["z", None]
    assert order(labeled([10, 9])) == ("9", "10")
    assert order(add_votes(labeled([0, 1]), [[0], [1]], ["r"], ["z", "a"])) == ("z", "a")
    assert order(labeled(["a", "b"]), model_labels=["B", "A"]) == ("B", "A")
    assert order(labeled(["a", "b"]), model_labels=["neutral", "entailment"]) == ("a", "b")
    assert order(labeled(["ham", "spam"]), rules=RuleSet([KeywordRule("r", "spam", ["x"])])) == ("spam", "ham")


def test_test_and_unlabeled_labels_are_not_read():
    splits = {"train": labeled(["a", "b"]), "test": labeled(["c"]), "unlabeled": labeled([["d", "e"]])}
    schema = infer_schema(splits)
    assert schema.labels == ("a", "b")
    wide = rows(text=["x"], Label=["a"], label_text=["a"], category=["a rule may read this"])
    assert hide_labels(wide, schema).column_names == ["text", "category"]


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (labeled(["ham", "spamm"]), {"rule_labels": ["ham", "spam"]}, "row 2 .*Did you mean 'spam'"),
        (labeled(["ham", "spamm"]), {"model_labels": ["ham", "spam"]}, "model does not know .*'spam'"),
        (labeled([-1, 0, 1]), {"rule_labels": ["a", "b", "c"]}, "row 1 .*not an index"),
        (labeled([0, 1]), {"rules": RuleSet([KeywordRule("r", "spam", ["x"])])}, "no stated order"),
        (labeled(["a", "b", "a; b"]), {}, "row 3 .*several labels"),
        (labeled([["a"], ["a", "b"]]), {}, "row 2 .*several labels"),
        (rows(v1=["a"], v2=["b"]), {}, "--text_column"),
        (labeled(["a"]), {"columns": Columns(label="lable")}, "Did you mean 'label'"),
        (labeled(["a"]), {"columns": Columns(features=("label",))}, "cannot be a feature"),
        (rows(text=["ab"], span1=[[0, 1]], span2=[[1, 3]], label=["a"]), {}, "row 1: span2"),
        (rows(tokens=[["a"], ["a", "b"]], ner_tags=[["O"], ["B-X"]]), {}, "row 2 .*2 words but 1 tags"),
        (rows(tokens=[["a", "b"]], ner_tags=[["B-PER", "IPER"]]), {}, "row 1 .*'IPER' has no B-"),
        (rows(tokens=[["a"]], ner_tags=[[1]]), {}, "ClassLabel"),
        (rows(tokens=[["a"]], ner_tags=[["B-PERS"]]), {"rule_labels": ["PER"]}, "row 1 .*Did you mean 'PER'"),
        (
            rows(tokens=["a b"], ner_tags=["O O"]),
            {"task": "tagging", "columns": Columns("tokens", label="ner_tags")},
            "lists",
        ),
        (spanned("ab", (1, 3, "X")), {}, "row 1 .*outside the text"),
        (spanned("a  b", (1, 3, "X")), {}, "holds no word"),
        (spanned("😀 Oslo now", (3, 7, "X", "Oslo")), {}, "UTF-16"),
    ],
)
def test_bad_data_are_named(dataset, options, message):
    with pytest.raises(InputError, match=message):
        read(dataset, **options)


def test_standard_columns():
    def standard(dataset, **columns):
        schema = infer_schema({"train": dataset}, columns=Columns(**columns))
        return standardize(standardize(dataset, schema, "train"), schema, "train")

    shuffled = rows(CONTENT=["a", None, "c"], CLASS=[0, 1, 0]).select([2, 1, 2])
    assert list(standard(shuffled)["text"]) == ["c", "", "c"]
    pair = standard(rows(premise=["p"], hypothesis=["h"], label=[0]))[0]
    assert (pair["text"], pair["text_pair"]) == ("p", "h")
    pair = standard(rows(title=["t"], text=["b"], label=[0]), text="title", text_pair="text")[0]
    assert (pair["text"], pair["text_pair"]) == ("t", "b")
    assert standard(rows(text=["a b"], span1=["[0, 1]"], span2=["(2,3)"], label=[0]))[0]["span2"] == [2, 3]
    assert infer_schema({"train": rows(feature=[[0.5]], age=[3], label=[0])}).columns.features == ("feature",)


def test_tags():
    words = [["a", "b", "c"], ["d"]]
    assert read(rows(tokens=words, ner_tags=[["I-X", "E-X", "o"], []])) == ["B-X", "I-X", "O", None]
    assert read(rows(words=words, labels=[["ORG", "ORG", "O"], ["LOC"]])) == ["ORG", "ORG", "O", "LOC"]
    assert read(rows(tokens=words, tags=[["B", "I", "O"], None]), rule_labels=["G"]) == ["B-G", "I-G", "O", None]
    features = Features(tokens=List(Value("string")), ner_tags=List(ClassLabel(names=["S-X", "O"])))
    dataset = Dataset.from_dict({"tokens": words, "ner_tags": [[0, 0, 1], [1]]}, features)
    assert read(dataset) == ["B-X", "B-X", "O", "O"]


def test_spans_nest_overlap_and_cut_words():
    dataset = spanned("👩\u200d💻 Bank of Malmo\u0308 pays", (12, 18, "LOC"), (4, 17, "ORG"), (12, 23, "X"))
    assert read(dataset) == ["O", "B-ORG", "I-ORG", "I-ORG", "O"]
    warnings = " ".join(check_splits({"train": dataset}, infer_schema({"train": dataset})))
    assert "spans overlap in row 1" in warnings and "inside a word in row 1" in warnings
    assert read(rows(text=["a", "b"], entities=[[], None]), rule_labels=["X"]) == ["O", None]


def test_splits_may_mix_raw_text_and_word_lists():
    train = rows(tokens=[["New York"]], ner_tags=[["B-X"]])
    stream = rows(text=["to Oslo!"]).to_iterable_dataset()
    schema = infer_schema({"train": train, "unlabeled": stream})
    assert next(iter(standardize(stream, schema, "unlabeled")))["word_offsets"] == [[0, 2], [3, 7], [7, 8]]
    test = standardize(spanned("to Oslo", (3, 7, "x")), schema, "test")
    assert gold_labels(test, schema, "test").tolist() == [0, 1]


def test_warnings():
    splits = {
        "train": rows(text=["a", "b", "A ", "", "f", "g"], label=["ham", "spam", "spam", "ham", "spam", "spam."]),
        "unlabeled": rows(text=["c", "d"]),
        "test": rows(text=["e", "D"], label=["ham", "spam"]),
    }
    warnings = check_splits(splits, infer_schema(splits))
    expected = ["empty in row 4", "'spam.' in row 6", "two labels, as in rows 1, 3", "(row 2) are also among the unl"]
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": labeled(["a", "A"])}, "one class only"),
        ({"train": labeled(["a", "b"]), "test": labeled(["c"])}, "test, row 1"),
        ({"train": labeled(["a", "b"]), "validation": rows(text=["x"])}, "validation: no column is named 'label'"),
        ({"train": labeled(["a", "b"]), "unlabeled": rows(x=["x"])}, "unlabeled: no column is named 'text'"),
        ({"test": labeled(["a", "b"]), "validation": labeled(["a", "b"])}, "no rows to train on"),
    ],
)
def test_fatal_faults(splits, message):
    with pytest.raises(InputError, match=message):
        check_splits(splits, infer_schema(splits))


def test_clean_draws_are_stratified_nested_and_seeded():
    dataset = labeled(["a"] * 150 + ["b"] * 49 + ["rare"] + [""] * 50)
    schema = infer_schema({"train": dataset})
    draws = set()
    for seed in range(5):
        clean, rest = draw_clean(dataset, schema, 21, seed)
        assert [list(clean["label"]).count(label) for label in ("a", "b", "rare")] == pytest.approx([15, 5, 1], abs=1)
        assert {*clean["label"]} == {"a", "b", "rare"}
        assert sorted([*clean["text"], *rest["text"]]) == sorted(dataset["text"])
        assert {*draw_clean(dataset, schema, 8, seed)[0]["text"]} < {*clean["text"]}
        draws.add(tuple(clean["text"]))
    assert len(draws) == 5
    with pytest.raises(InputError, match="200 labeled rows"):
        draw_clean(dataset, schema, 201, 0)


def test_a_tagging_draw_has_every_type():
    dataset = rows(tokens=[["w"]] * 100, ner_tags=[["O"]] * 90 + [["B-X"]] * 9 + [["B-Y"]])
    clean, _ = draw_clean(dataset, infer_schema({"train": dataset}), 4, 0)
    assert list(clean["ner_tags"]) == [["O"], ["O"], ["B-X"], ["B-Y"]]


def test_folds_are_stratified_and_keep_groups():
    dataset = labeled(["a"] * 24 + ["b"] * 6).add_column("user", [i // 2 for i in range(30)])
    held = folds(dataset, infer_schema({"train": dataset}, columns=Columns(group="user")), 3, 0)
    assert sorted(np.concatenate(held)) == list(range(30))
    assert [(len(fold), (fold >= 24).sum(), len({*fold // 2})) for fold in held] == [(10, 2, 5)] * 3
    twins = rows(text=["x", "y", "x"], label=["a", "b", "a"])
    assert [fold.tolist() for fold in folds(twins, infer_schema({"train": twins}), 5, 0)] == [[0, 2], [1]]
