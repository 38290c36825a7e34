"""The usual names of columns, and how names match: whatever their letter case and the spaces around them."""

import unicodedata
from collections.abc import Iterable

TEXT = ("text", "sentence", "content", "document", "body", "message", "comment", "review", "question", "tweet")
PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
)
TOKENS = ("tokens", "words")
FEATURES = ("feature", "features")
CLASSES = ("label", "labels", "class", "category", "target", "intent", "sentiment")
TAGS = ("ner_tags", "tags", "ner")
SPANS = ("spans", "entities")
USUAL = (*TEXT, *(name for pair in PAIRS for name in pair), *TOKENS, *CLASSES, *TAGS, *SPANS, "id", "name", "pattern")


def fold(name: str) -> str:
    """Return the form in which two spellings of one column or label name are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "").casefold().split())


def find_column(columns: Iterable[str], *wanted: str) -> str | None:
    """Return the column that bears the first of the wanted names that any bears. An exact match goes first."""
    exact = list(columns)
    folded = {fold(column): column for column in reversed(exact)}
    return next((name if name in exact else folded[fold(name)] for name in wanted if fold(name) in folded), None)
