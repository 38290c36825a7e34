import pytest

from hf_astra.data.tags import spans_to_tags, tag_set, tags_to_spans, to_iob2
from hf_astra.data.words import split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("don't re_do it!!", ["don", "'", "t", "re", "_", "do", "it", "!", "!"]),
        ("cafe\u0301s हिन्दी", ["cafe\u0301s", "हिन्दी"]),
        ("hi👩🏽\u200d💻🇫🇷🇩🇪1\ufe0f\u20e3", ["hi", "👩🏽\u200d💻", "🇫🇷", "🇩🇪", "1\ufe0f\u20e3"]),
        ("北京ok", ["北", "京", "ok"]),
        ("\ufeffa\xa0b\u200b", ["a", "b"]),
        ("", []),
    ],
)
def test_words(text, words):
    assert [text[start:end] for start, end in split_words(text)] == words


@pytest.mark.parametrize(
    "tags",
    [
        "B-X I-X B-X O B-Y",
        "I-X I-X B-X O I-Y",
        "B-X E-X S-X O S-Y",
        "B-X L-X U-X O U-Y",
        "B_X I_X B_X O B_Y",
    ],
)
def test_every_scheme_becomes_iob2(tags):
    assert to_iob2(tags.split()) == ["B-X", "I-X", "B-X", "O", "B-Y"]


def test_tags_without_a_type_or_a_prefix():
    assert tags_to_spans(["B", "I", "B", "O"]) == [(0, 2, "ENTITY"), (2, 3, "ENTITY")]
    assert tags_to_spans(["ORG", "ORG", "LOC"]) == [(0, 2, "ORG"), (2, 3, "LOC")]
    assert tags_to_spans(["E-mail", "E-mail"], "plain") == [(0, 2, "E-mail")]
    assert tag_set(["X"], "plain") == ("O", "X")


def test_the_longest_then_the_first_span_is_kept():
    assert spans_to_tags([(1, 2, "A"), (2, 5, "C"), (0, 3, "B")], 5) == ["B-B", "I-B", "I-B", "O", "O"]
