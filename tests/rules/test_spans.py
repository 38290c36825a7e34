import re

import numpy as np
import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_astra.data.tags import spans_to_tags, tag_set
from hf_astra.errors import InputError
from hf_astra.rules import KeywordRule, RegexRule, RuleSet, rule, vote_matrix
from hf_astra.rules.base import paint

TYPES = ["LOC", "PER"]
NAMES = [*tag_set(TYPES), "-"]


def tags(item, *rows):
    """The rule's vote on each word, with - for abstain. A row is a list of words, or raw text."""
    dataset = Dataset.from_dict({"text" if isinstance(rows[0], str) else "tokens": rows})
    return " ".join(NAMES[vote] for vote in vote_matrix(RuleSet([item], TYPES, "tagging").apply(dataset)).ravel())


@pytest.mark.parametrize("form", [str, str.split])
def test_gazetteers_take_the_longest_match(form):
    places = KeywordRule("places", "LOC", ["New York", "York", "New York City", "Paris", "City Hall"])
    assert (
        tags(places, form("in new york city hall"), form(""), form("York Paris"))
        == "- B-LOC I-LOC I-LOC - B-LOC B-LOC"
    )
    assert tags(places, form("New"), form("York")) == "- B-LOC"
    cased = KeywordRule("cased", "LOC", ["US", "York"], ignore_case=False, unless=["York Times"])
    assert tags(cased, form("US us York Times York")) == "B-LOC - - - B-LOC"


def test_keywords_match_whole_tokens_however_those_were_cut():
    places = KeywordRule("places", "LOC", ["U.S.", "York"])
    assert tags(places, ["U.S.", " ", "U", ".", "S", ".", "York-based", "", "York"]) == (
        "B-LOC - B-LOC I-LOC I-LOC I-LOC - - B-LOC"
    )


@pytest.mark.parametrize("form", [str, str.split])
def test_regexes_mark_the_words_that_they_touch(form):
    titled = RegexRule("titled", "PER", r"Dr (?P<span>[A-Z]\w+( [A-Z])?)", ignore_case=False)
    assert tags(titled, form("no one"), form(""), form("see Dr Ann Lee now")) == "- - - - B-PER I-PER -"
    assert tags(RegexRule("spaces", "PER", r"\s|x*"), form("a b")) == "- -"


def test_offsets_hold_with_emoji_and_combining_marks():
    text = "👩‍👩‍👧 Zoe\u0308 😀 met Zoë."

    @rule(label="PER")
    def by_characters(row):
        yield from re.finditer(r"Zo\w", row["text"])

    for item in [by_characters, RegexRule("r", "PER", r"Zo\w"), KeywordRule("k", "PER", ["zoë"])]:
        assert tags(item, "😀", text) == "- - B-PER - - B-PER -"
    (row,) = RuleSet([by_characters], TYPES).apply(Dataset.from_dict({"text": [text]}))
    assert [text[start:end] for start, end in row["word_offsets"]] == row["tokens"]


def test_outside_is_a_vote_and_never_covers_the_same_rules_entity():
    @rule
    def everything(row):
        yield 0, len(row.tokens) - 1, "O"
        yield 1, 2, "PER"

    assert tags(everything, list("abcd")) == "O B-PER O -"
    stop = KeywordRule("stop", "O", ["of the"])
    assert tags(stop, "of the sea") == "O O -"
    assert RuleSet([stop], TYPES).task == RuleSet([everything], TYPES).task == "tagging"


@pytest.mark.parametrize("form", [str, str.split])
def test_a_functions_spans_count_whatever_it_read(form):
    def words(row):
        return [(i, i + 1, "PER") for i, word in enumerate(row["tokens"]) if word == "Ann"]

    def characters(row):
        return [(*match.span(), "PER") for match in re.finditer("Ann", row.text)]

    def both(row):
        return words(row) if "Ann" in row.text else None

    batched = rule(lambda rows: [words({"tokens": tokens}) for tokens in rows["tokens"]], batched=True)
    for item in [words, characters, rule(both, unit="words"), batched]:
        assert tags(item, form("x"), form("I met Ann")) == "- - - B-PER"
    with pytest.raises(InputError, match="'both'.*words or characters"):
        tags(both, form("I met Ann"))


@pytest.mark.parametrize(
    ("span", "message"),
    [((0, 3, "PER"), "outside the row's 2 words"), ((0, 1, "PERS"), "Did you mean 'PER'"), ((0, 1), "A span is")],
)
def test_a_bad_span_names_its_rule_and_row(span, message):
    faulty = rule(lambda row: [span] if len(row.tokens) == 2 else [], name="faulty")
    with pytest.raises(InputError, match=f"Rule 'faulty': on row 2, .*{message}"):
        tags(faulty, ["a"], ["a", "b"])


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 4), st.integers(0, 1)), max_size=7))
def test_overlaps_are_settled_as_in_gold_data(drawn):
    spans = np.array([(start, start + size, kind) for start, size, kind in drawn], int).reshape(-1, 3)
    expected = spans_to_tags([(start, end, TYPES[kind]) for start, end, kind in spans], 16)
    assert [NAMES[max(vote, 0)] for vote in paint(16, *spans.T)] == expected


def test_a_large_gazetteer():
    places = KeywordRule("places", "LOC", [f"p{i % 1000} q{i // 1000}" for i in range(200_000)])
    assert tags(places, "P999 q199 p1 q200 q0 p0") == "B-LOC I-LOC - - - -"


def test_a_stream_of_raw_text_is_tagged():
    rules = RuleSet([KeywordRule("k", "PER", ["Ann"])], TYPES, "tagging")
    stream = rules.apply(Dataset.from_dict({"text": ["Hi, Ann"]}).to_iterable_dataset())
    assert vote_matrix(Dataset.from_list(list(stream))).ravel().tolist() == [-1, -1, 3]


def test_rules_for_rows_are_refused():
    with pytest.raises(InputError, match="'k' votes on whole rows"):
        tags(KeywordRule("k", "PER", ["Ann"], column="title"), "Ann")
