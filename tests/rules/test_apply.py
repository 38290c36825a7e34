import os
import pickle
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from datasets import Dataset, DatasetDict, IterableDataset, load_from_disk
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_astra.errors import InputError
from hf_astra.rules import KeywordRule, RegexRule, RuleSet, rule, ruleset, stored_votes, vote_matrix

LABELS = ["ham", "spam"]


def votes(item, texts, labels=LABELS, **columns):
    return vote_matrix(RuleSet([item], labels).apply(Dataset.from_dict({"text": texts, **columns}))).ravel().tolist()


@pytest.mark.parametrize(
    ("keyword", "hits", "misses"),
    [
        ("refund", ["REFUND!", "(refund)", "a refund's due"], ["refunds", "prerefund", "", None]),
        ("charged twice", ["Charged\n twice.", "charged\xa0twice"], ["charged me twice", "charged", "twice"]),
        ("c++", ["I like C++."], ["c", "abc++"]),
        ("café", ["CAFÉ", "cafe\u0301"], ["cafe", "cafés"]),
        ("cafe", ["cafe"], ["cafe\u0301"]),
        ("straße", ["STRASSE"], ["strase"]),
        ("don't", ["Don’t"], ["dont"]),
        ("退款", ["我要退款。"], ["退了款"]),
        ("👍", ["ok👍"], ["👎"]),
        ("a.c", ["a.c"], ["abc"]),
    ],
)
def test_keywords_are_whole_words_in_any_case(keyword, hits, misses):
    assert votes(KeywordRule("k", "spam", [keyword]), hits + misses) == [1] * len(hits) + [-1] * len(misses)


phrases = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5).map(" ".join), min_size=1, max_size=6)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(phrases, phrases)
def test_keywords_agree_with_a_plain_search(keywords, texts):
    expected = [1 if any(keyword in text for keyword in keywords) else -1 for text in texts]
    assert votes(KeywordRule("k", "spam", keywords), texts) == expected


def test_unless_case_and_other_columns():
    crash = KeywordRule("k", "spam", ["crash"], unless=["no crash"], column="subject")
    assert votes(crash, ["crash"] * 3, subject=["Crash", "No crash", None]) == [1, -1, -1]
    assert votes(KeywordRule("k", "ham", ["US"], ignore_case=False), ["US", "us"]) == [0, -1]
    assert votes(RegexRule("r", "ham", "^U", ignore_case=False, unless=["UK"]), ["US", "us", "UK"]) == [0, -1, -1]
    assert votes(RegexRule("r", "ham", r"^5\d\d$", column="status"), ["", ""], status=[503, 200]) == [0, -1]
    assert votes(KeywordRule("k", "ham", ["b"], column="tags"), ["", ""], tags=[["a", "b"], []]) == [0, -1]
    with pytest.raises(InputError, match="Rule 'k'.*no column 'subject'.*Did you mean 'subjects'"):
        votes(crash, ["a"], subjects=["a"])


def test_python_rules_in_every_style():
    @rule
    def by_name(row):
        return "spam" if row["likes"] > 1 else None

    @rule()
    def by_index(row):
        return 0 if row.text == "hi" else -1

    @rule(label="spam", name="matched")
    def by_match(row):
        return re.search("cash", row["text"])

    @rule(label="ham", batched=True)
    def by_batch(rows):
        return np.array(rows["likes"]) == 0

    rules = RuleSet([by_name, by_index, by_match, by_batch], LABELS)
    voted = rules.apply(Dataset.from_dict({"body": ["hi", "cash"], "likes": [0, 2]}))
    assert rules.names == ("by_name", "by_index", "matched", "by_batch")
    assert vote_matrix(voted).tolist() == [[-1, 0, -1, 0], [1, -1, 1, -1]]
    assert voted.column_names[:-1] == ["body", "likes"]
    assert by_index({"text": "hi"}) == 0


def test_integers_are_names_where_the_labels_are_digits():
    assert votes(lambda row: int(row.text), ["1", "5", "-1"], labels=["1", "5"]) == [0, 1, -1]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda row: 1 / len(row.text) and None, {}, "ZeroDivisionError on row 1002"),
        (lambda row: row["txt"], {}, "KeyError on row 1.*columns text"),
        (lambda row: row.lower(), {}, "AttributeError.*given a row"),
        (lambda row: None if row.text else "spma", {}, "row 1002.*Did you mean 'spam'"),
        (lambda row: 2, {}, "returned 2"),
        (lambda row: 0.7, {}, "returned 0.7"),
        (lambda row: ["ham"], {}, r"returned \['ham'\]"),
        (lambda row: 1 if row.text else True, {}, "row 1002.*names no label"),
        (lambda row: row.text.count("a"), {"label": "ham"}, "Return True or False"),
        (lambda row: row.__setitem__("text", ""), {}, "may not change"),
        (lambda rows: ["ham"], {"batched": True}, "1 answers for 1000 rows"),
    ],
)
def test_a_faulty_function_is_named_with_its_row(function, options, message):
    with pytest.raises(InputError, match=f"Rule 'faulty'.*{message}"):
        votes(rule(function, name="faulty", **options), ["a"] * 1001 + [""])


def test_faulty_sets_are_refused():
    cash = KeywordRule("cash", "spam", ["cash"])
    with pytest.raises(InputError, match="Two rules are named 'cash'"):
        RuleSet([cash, cash], LABELS)
    with pytest.raises(InputError, match="Rule 'cash'.*Did you mean 'spams'"):
        RuleSet([cash], ["ham", "spams"])
    with pytest.raises(InputError, match="labels must be listed"):
        RuleSet([lambda row: None])
    with pytest.raises(InputError, match="from_pandas"):
        RuleSet([cash]).apply(["cash"])
    with pytest.raises(InputError, match="text_column"):
        RuleSet([cash]).apply(Dataset.from_dict({"v2": ["cash"]}))


@pytest.fixture
def rules():
    long = rule(lambda row: len(row.text) > 8, name="long", label="ham")
    return RuleSet([KeywordRule("seven", "spam", ["7"]), long, RegexRule("ones", "ham", "11")], LABELS)


@pytest.fixture
def corpus():
    return Dataset.from_dict({"text": [f"row {i} {i % 10}" for i in range(2100)]})


def expected(texts):
    return [[1 if t[-1] == "7" else -1, 0 if len(t) > 8 else -1, 0 if "11" in t else -1] for t in texts]


def test_batches_order_and_formats_change_nothing(rules, corpus, monkeypatch):
    monkeypatch.setattr(ruleset, "BATCH_BYTES", 5000)
    shuffled = corpus.shuffle(seed=0)
    assert vote_matrix(rules.apply(shuffled.with_format("numpy"))).tolist() == expected(shuffled["text"])
    assert vote_matrix(rules.apply(corpus.select([]))).shape == (0, 3)
    assert vote_matrix(rules.apply(DatasetDict(a=corpus))["a"]).tolist() == expected(corpus["text"])
    again = rules.subset(["ones", "seven"]).apply(rules.apply(corpus))
    assert stored_votes(again) == (("ones", "seven"), ("ham", "spam"))


@pytest.mark.parametrize("known_features", [True, False])
def test_streams_are_voted_on_as_they_are_read(rules, corpus, known_features):
    rows = corpus.to_list()
    stream = corpus.to_iterable_dataset() if known_features else IterableDataset.from_generator(lambda: iter(rows))
    voted = rules.apply(rules.subset(["long"]).apply(stream))
    assert stored_votes(voted) == (rules.names, rules.labels)
    assert vote_matrix(Dataset.from_list(list(voted.take(1500)))).tolist() == expected(corpus["text"][:1500])


def test_worker_processes_give_the_same_votes(rules, corpus):
    parent = os.getpid()
    elsewhere = rule(lambda row: os.getpid() != parent, name="elsewhere", label="ham")
    matrix = vote_matrix(RuleSet([*rules, elsewhere], LABELS).apply(corpus, num_proc=2))
    assert matrix.tolist() == [[*row, 0] for row in expected(corpus["text"])]

    lock = threading.Lock()
    unpicklable = RuleSet([*rules, rule(lambda row: not lock.locked(), name="locked", label="ham")], LABELS)
    assert vote_matrix(unpicklable.apply(corpus, num_proc=2)).tolist() == matrix.tolist()
    assert unpicklable.fingerprint() != rules.fingerprint()


def test_declarative_rules_can_be_pickled(rules, corpus):
    chosen = rules.subset(["seven", "ones"])
    matrix = vote_matrix(chosen.apply(corpus))
    assert (vote_matrix(pickle.loads(pickle.dumps(chosen)).apply(corpus)) == matrix).all()


def test_edits_change_the_votes_and_the_fingerprint(tmp_path):
    Dataset.from_dict({"text": ["aa", "bb"]}).save_to_disk(tmp_path / "data")
    (tmp_path / "words.txt").write_text("aa\n")
    (tmp_path / "helper.py").write_text("def wanted(text):\n    return text == 'aa'\n")
    (tmp_path / "rules.yaml").write_text("rules: [{name: k, label: x, keywords_file: words.txt}]")
    (tmp_path / "rules.py").write_text(
        "from hf_astra import rule\nfrom helper import wanted\n"
        "@rule(label='x')\ndef f(row):\n    return wanted(row.text)\n"
    )

    def look(name):
        rules = RuleSet.from_file(tmp_path / name)
        voted = rules.apply(load_from_disk(tmp_path / "data")).map(lambda row: {"more": 1})
        return rules.fingerprint(), vote_matrix(voted).ravel().tolist()

    for name, edited in [("rules.yaml", tmp_path / "words.txt"), ("rules.py", tmp_path / "helper.py")]:
        before = look(name)
        assert look(name) == before
        edited.write_text(edited.read_text().replace("aa", "bb"))
        after = look(name)
        assert (before[1], after[1]) == ([0, -1], [-1, 0])
        assert before[0] != after[0]


def test_the_fingerprint_sees_closures_and_objects():
    class Longer:
        def __init__(self, size):
            self.size = size

        def __call__(self, row):
            return len(row.text) > self.size

    def among(words):
        return lambda row: row.text in words

    functions = [Longer(1), Longer(2), among({"a"}), among({"b"}), among(np.array([1])), among(np.array([2]))]
    assert len({RuleSet([rule(f, name="f", label="x")]).fingerprint() for f in functions}) == len(functions)


def test_the_fingerprint_is_the_same_in_every_process():
    code = (
        "import re; from hf_astra.rules import *; W = set('abcdef'); P = re.compile('a')\n"
        "f = rule(lambda r: r.text in W or r.text in {'x', 'y', 1} or re.match(P, r.text), label='x')\n"
        "print(RuleSet([f, KeywordRule('k', 'x', W)]).fingerprint())"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"
    ]
    assert runs[0] == runs[1]
