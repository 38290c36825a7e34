"""Tag sequences and the spans that they mark. A span is `(start, end, type)` in words, end exclusive."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

OUTSIDE = "O"
UNTYPED = "ENTITY"  # the type of bare B/I/O tags
_PREFIXED = re.compile(r"([BIESLUM])(?:-(.+))?|([BI])_(.+)")

Span = tuple[int, int, str]


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """Return a tag's prefix and type: `("B", "PER")`, `("", "Dish")` without a prefix, and `("O", "")` outside."""
    if tag == OUTSIDE:
        return OUTSIDE, ""
    if match := _PREFIXED.fullmatch(tag):
        return match[1] or match[3], match[2] or match[4] or UNTYPED
    return "", tag


def scheme_of(tags: Iterable[str]) -> str:
    """Return `"plain"` for tags without prefixes, and `"iob2"` for those that `to_iob2` should rewrite."""
    prefixes = {split_tag(tag)[0] for tag in tags}
    return "plain" if "" in prefixes and not prefixes & {"B", "I"} else "iob2"


def types_of(tags: Iterable[str], scheme: str | None = None) -> tuple[str, ...]:
    """Return the entity types of some tags, in order of first appearance."""
    return tuple(dict.fromkeys(tag if scheme == "plain" else split_tag(tag)[1] for tag in tags if tag != OUTSIDE))


def tags_to_spans(tags: Iterable[str], scheme: str | None = None) -> list[Span]:
    """Return the entities in IOB1, IOB2, BIOES, BILOU, bare B/I/O or unprefixed tags.

    An `I-` tag that continues nothing starts an entity. A run of one unprefixed tag is one entity. With
    `scheme="plain"`, nothing counts as a prefix, so that `E-mail` can be a type.
    """
    spans: list[Span] = []
    open_type = None
    for position, tag in enumerate(tags):
        if tag == OUTSIDE:
            open_type = None
            continue
        prefix, kind = ("", tag) if scheme == "plain" else split_tag(tag)
        start = spans.pop()[0] if kind == open_type and prefix not in ("B", "S", "U") else position
        spans.append((start, position + 1, kind))
        open_type = None if prefix in ("E", "L", "S", "U") else kind
    return spans


def spans_to_tags(spans: Iterable[Span], length: int, scheme: str | None = "iob2") -> list[str]:
    """Return one tag per word. Of spans that overlap, the longest is kept; of equally long ones, the first."""
    tags = [OUTSIDE] * length
    for start, end, kind in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if start < end and all(tag == OUTSIDE for tag in tags[start:end]):
            first, rest = (kind, kind) if scheme == "plain" else (f"B-{kind}", f"I-{kind}")
            tags[start:end] = [first] + [rest] * (end - start - 1)
    return tags


def to_iob2(tags: Sequence[str]) -> list[str]:
    """Rewrite tags of any scheme that `tags_to_spans` reads as IOB2.

    Example:

    ```python
    >>> to_iob2(["I-PER", "I-PER", "O", "S-LOC"])
    ['B-PER', 'I-PER', 'O', 'B-LOC']

    ```
    """
    return spans_to_tags(tags_to_spans(tags), len(tags))


def tag_set(types: Iterable[str], scheme: str | None = "iob2") -> tuple[str, ...]:
    """Return all tags for some entity types, with `O` first."""
    prefixes = ("",) if scheme == "plain" else ("B-", "I-")
    return (OUTSIDE, *(prefix + kind for kind in types if kind != OUTSIDE for prefix in prefixes))
