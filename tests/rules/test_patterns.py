import re
import time

import polars as pl
import pytest
from datasets import Dataset
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from hf_astra.errors import InputError
from hf_astra.rules import RegexRule, RuleSet, patterns, vote_matrix
from hf_astra.rules.patterns import Pattern, Texts

# Characters on which engines disagree: marks, superscripts, odd spaces, and letters with unusual cases.
CHARACTERS = "aabbAiIksS1_ -\n\r\x1c\xa0\x85éÉe\u0301²٣ßẞſKıİσςΣ‿😀\u200d中"
ATOMS = [
    *map(re.escape, CHARACTERS),
    ".",
    r"\w",
    r"\W",
    r"\d",
    r"\D",
    r"\s",
    r"\S",
    "[a-k]",
    "[^a]",
    r"[^\W\d]",
    "[À-ſ]",
]
POSITIONS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", r"(?<!\w)", r"\1", "(?(1)a|b)"]
WRAPPERS = ["(%s)", "(?=%s)", "(?!%s)", "(?>%s)", "(?i:%s)", "(?-i:%s)", "(?s:%s)", "(?m:%s)"]
WRAPPERS += [f"(?:%s){repeat}" for repeat in ["*", "+", "?", "*?", "+?", "{2}", "{1,2}", "{,2}?"]]

sources = st.recursive(
    st.sampled_from(ATOMS) | st.sampled_from(POSITIONS),
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map("".join)
        | st.builds("(?:{}|{})".format, inner, inner)
        | st.builds(str.__mod__, st.sampled_from(WRAPPERS), inner)
    ),
    max_leaves=6,
)


def agree(source, flags, texts):
    ours, theirs, column = Pattern(source, flags), re.compile(source, flags), Texts(pl.Series(texts))
    assert ours.search(column).tolist() == [bool(theirs.search(text)) for text in texts]
    spans = [(row, *match.span()) for row, text in enumerate(texts) for match in theirs.finditer(text) if match[0]]
    assert ours.spans(column) == spans


@settings(max_examples=400, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(sources, st.sampled_from([0, re.I, re.I | re.A]), st.lists(st.text(CHARACTERS, max_size=6), max_size=12))
def test_any_regex_means_what_it_means_to_python(source, flags, texts):
    try:
        re.compile(source, flags)
    except re.error:
        reject()
    agree(source, flags, [*texts, *CHARACTERS, "", "aa", "ab\n"])


@pytest.mark.filterwarnings("ignore:Possible set")
@pytest.mark.parametrize("flags", [0, re.I])
@pytest.mark.parametrize(
    "source",
    [
        r"end$",
        r"end$\n",
        r"\bcafé\b",
        r"\bcafe\b",
        r"(?<!no )crash",
        r"(\w+) \1",
        r"^(?=.*a)(?=.*c)",
        r"(?x) e n d  # spaced",
        r"a*+a",
        r"[\[a&&b~~]",
        r"\N{LATIN SMALL LETTER E WITH ACUTE}|\101",
        r"a{,}{|\<",
        r"(?:\w{1,900}){1,900}!",
    ],
)
def test_known_differences_between_engines(source, flags):
    texts = [
        "the end",
        "END\n",
        "end\n\n",
        "café",
        "cafe\u0301",
        "cafés",
        "no crash",
        "a crash",
        "So so",
        "&",
        "a{",
        "<",
    ]
    agree(source, flags, texts)


def votes(regex, texts):
    rules = RuleSet([RegexRule("tricky", "a", regex)], ["a", "b"])
    return vote_matrix(rules.apply(Dataset.from_dict({"text": texts}))).ravel().tolist()


def test_many_regexes_at_once_keep_their_own_votes():
    sources, texts = ["a$", r"\bb", "(?<!a)b", "c"], ["a\n", "ab", "e\u0301b", "c b"]
    rules = RuleSet([RegexRule(source, "x", source) for source in sources])
    expected = [[0 if re.search(source, text) else -1 for source in sources] for text in texts]
    assert vote_matrix(rules.apply(Dataset.from_dict({"text": texts}))).tolist() == expected


def test_nested_repeats_run_in_linear_time():
    assert votes(r"^(a|aa)+$", ["a" * 5000 + "!", "aaa", None]) == [-1, 0, -1]


@pytest.mark.parametrize("texts", [["b", "a" * 60], ["a" * 22] * 20_000], ids=["one row", "many rows"])
def test_backtracking_is_cut_short_and_names_the_rule(texts, monkeypatch):
    monkeypatch.setattr(patterns, "SPARE_SECONDS", 0.1)
    start = time.process_time()
    with pytest.raises(InputError, match=r"Rule 'tricky'.*out of time on row \d+"):
        votes(r"^(a|aa)+\1(?=b)", texts)
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("regex", "message"),
    [
        ("(a", "not valid: missing"),
        ("(?<=a+)b", "fixed-width"),
        ("", "not empty"),
        ("\bword\b", "backspace"),
        ("(a{1000}){1000}", "parts"),
        ("a{99999999999}", "not valid"),
        ("(" * 150 + "a" + ")" * 150, "nested"),
        ("(" * 5000 + "a" + ")" * 5000, "nested"),
    ],
    ids=range(8),
)
def test_bad_regexes_are_refused(regex, message):
    with pytest.raises(InputError, match=f"Rule 'tricky'.*{message}"):
        RegexRule("tricky", "a", regex)
