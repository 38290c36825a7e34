"""CoNLL files: a word and its tag on each line, and a blank line after each sentence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ..errors import InputError
from .files import read_lines
from .tags import split_tag

DOCUMENT = "-DOCSTART-"


@dataclass(frozen=True)
class Layout:
    tabs: bool
    width: int
    word: int = 0
    tag: int | None = None


def _fields(line: str, tabs: bool) -> list[str]:
    # Only ASCII spaces part fields: a no-break space may be a word, or in one.
    line = line.rstrip(" \t\n")
    return (
        [field.strip(" ") for field in line.split("\t")]
        if tabs
        else list(filter(None, line.replace("\t", " ").split(" ")))
    )


def sniff(lines: Sequence[str]) -> Layout | None:
    """Return the layout of a file's first lines if they are in CoNLL's format. The tag is `None` for bare words."""
    body = [line for line in lines if line.strip() and not line.startswith("#") and DOCUMENT not in line]
    if not body:
        return None
    tabs = all("\t" in line.strip() for line in body)
    rows = [_fields(line, tabs) for line in body]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if count < 0.7 * len(rows):
        return None
    if width == 1:
        return Layout(tabs, width)
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    shares = [
        sum(cell in ("O", "B", "I") or bool(split_tag(cell)[0]) and len(cell) > 2 for cell in column) / count
        for column in columns
    ]
    # The last column goes first: CoNLL-2003 has chunk tags before its entity tags.
    tag = next((index for index in (width - 1, *range(width - 1)) if shares[index] >= 0.25), None)
    if tag is None:
        return None
    others = [index for index in range(width) if index != tag]
    word = next((index for index in others if not all(map(str.isdigit, columns[index]))), others[0])
    return Layout(tabs, width, word, tag)


def _sentences(path: Path, layout: Layout) -> Iterator[tuple[list[str], list[str]]]:
    words: list[str] = []
    tags: list[str] = []
    for number, line in enumerate(chain(read_lines(path), [""]), 1):
        fields = _fields(line, layout.tabs)
        if not line.strip() or DOCUMENT in fields:
            if words:
                yield words, tags
            words, tags = [], []
        elif not words and line.startswith("#") and not _is_word(fields, layout):
            continue
        elif len(fields) != layout.width:
            raise InputError(
                f"{path}, line {number}: {len(fields)} field(s) in {line.strip()!r:.60}, but other lines have "
                f"{layout.width}. Give each line one word and its tag."
            )
        else:
            words.append(fields[layout.word])
            tags.append("" if layout.tag is None else fields[layout.tag])


def _is_word(fields: list[str], layout: Layout) -> bool:
    """Tell a sentence that starts with a hashtag from a comment."""
    if len(fields) != layout.width:
        return False
    return layout.tag is None or layout.tabs or fields[0] != "#" or bool(split_tag(fields[layout.tag])[0])


def read_conll(path: Path, layout: Layout, size: int) -> Iterator[pl.DataFrame]:
    """Yield sentences in batches, as the columns `tokens` and `ner_tags`. Tags stay as they were written."""
    sentences = _sentences(path, layout)
    while batch := list(islice(sentences, size)):
        frame = pl.DataFrame(batch, schema=dict.fromkeys(("tokens", "ner_tags"), pl.List(pl.String)), orient="row")
        yield frame.drop("ner_tags") if layout.tag is None else frame
