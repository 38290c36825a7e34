"""Finding words and phrases, from a handful to millions, in many texts at a time.

Texts and phrases are cut into the same words, each distinct word is looked at once, and the rest is
arithmetic on word numbers. The phrases form a trie that all the places in the texts descend together, level by level.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.words import WORD
from ..votes import expand, offsets_of

_find_words = re.compile(WORD).findall


def _fold(chunk: str, ignore_case: bool) -> list[str]:
    """Return a chunk's words, with accents and apostrophes written one way."""
    if ignore_case:
        chunk = unicodedata.normalize("NFD", chunk).casefold()
    return _find_words(unicodedata.normalize("NFC", chunk).replace("\u2019", "'"))


class Words:
    """Rows of chunks (a dataset's tokens, or text cut at spaces) as one flat array of word numbers."""

    def __init__(self, chunks: pa.Array, ignore_case: bool) -> None:
        encoded = chunks.flatten().fill_null("").dictionary_encode()
        distinct = encoded.dictionary
        plain = pc.ascii_is_alnum(distinct)  # most chunks are one word as they stand
        simple = distinct.filter(plain)
        pieces = [_fold(chunk, ignore_case) for chunk in distinct.filter(pc.invert(plain)).to_pylist()]
        others = pa.array([word for words in pieces for word in words], distinct.type)
        words = pa.concat_arrays([pc.ascii_lower(simple) if ignore_case else simple, others]).dictionary_encode()
        self.vocabulary = dict(zip(words.dictionary.to_pylist(), count()))
        sizes = np.concatenate([np.ones(len(simple), np.int64), np.fromiter(map(len, pieces), np.int64)])
        rank = np.argsort(np.argsort(~plain.to_numpy(zero_copy_only=False), kind="stable"))  # plain chunks first
        which = rank[encoded.indices.to_numpy()]
        self.codes = words.indices.to_numpy()[expand(offsets_of(sizes), which)]  # (words,)
        self.chunk_offsets = offsets_of(sizes[which])  # (chunks + 1,)
        self.row_offsets = self.chunk_offsets[offsets_of(pc.list_value_length(chunks).fill_null(0).to_numpy())]

    @classmethod
    def from_texts(cls, texts: pa.Array, ignore_case: bool) -> "Words":
        return cls(pc.ascii_split_whitespace(texts), ignore_case)

    @cached_property
    def row(self) -> np.ndarray:
        """The row of each word."""
        return np.repeat(np.arange(len(self.row_offsets) - 1, dtype=np.int32), np.diff(self.row_offsets))

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.sort(self.codes.astype(np.int64) << 32 | np.arange(len(self.codes))) & 0xFFFFFFFF  # a fast argsort
        return order, offsets_of(np.bincount(self.codes, minlength=len(self.vocabulary)))

    def places(self, codes: np.ndarray) -> np.ndarray:
        """Return everywhere that these words occur. The index is shared, so a rule costs only what it finds."""
        order, offsets = self._index
        return order[expand(offsets, codes)]

    @cached_property
    def _chunk_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """For each gap between words: the chunk that starts there, and the end of the one that stops there, or -1."""
        chunks = np.flatnonzero(np.diff(self.chunk_offsets))
        starts, ends = np.full((2, len(self.codes) + 1), -1)
        starts[self.chunk_offsets[chunks]], ends[self.chunk_offsets[chunks + 1]] = chunks, chunks + 1
        return starts, ends

    def whole_chunks(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, in chunks, those runs of words that begin and end where a chunk does."""
        first, last = self._chunk_edges[0][start], self._chunk_edges[1][end]
        whole = (first >= 0) & (last >= 0)
        return first[whole], last[whole]


class Lexicon:
    """A set of phrases. `_levels[k]` holds the sorted edges (parent node, word) at depth k, and which end a phrase."""

    def __init__(self, phrases: Sequence[str], ignore_case: bool) -> None:
        words = Words.from_texts(pa.array(phrases, pa.large_string()), ignore_case)
        self._vocabulary = words.vocabulary
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []
        at, end = words.row_offsets[:-1], words.row_offsets[1:]
        node = np.zeros(len(at), np.int64)
        while (going := at < end).any():
            at, end, node = at[going], end[going], node[going]
            edges, node = np.unique(node * len(self._vocabulary) + words.codes[at], return_inverse=True)
            at = at + 1
            self._levels.append((edges, np.bincount(node[at == end], minlength=len(edges)) > 0))

    def find(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """Return the first word and the end of every occurrence of a phrase, overlapping ones included."""
        shared = list(self._vocabulary.keys() & words.vocabulary.keys())
        theirs = np.fromiter(map(words.vocabulary.get, shared), np.int64)
        ours = np.full(len(words.vocabulary), -1, np.int64)
        ours[theirs] = np.fromiter(map(self._vocabulary.get, shared), np.int64)
        start = words.places(theirs[np.argsort(ours[theirs])])  # in the trie's order, which suits the cache
        limit, node = words.row_offsets[words.row[start] + 1], np.zeros(len(start), np.int64)
        starts, ends = [start[:0]], [start[:0]]
        for depth, (edges, complete) in enumerate(self._levels):
            if not len(start):
                break
            word = ours[words.codes[np.minimum(start + depth, limit - 1)]]
            edge = node * len(self._vocabulary) + word
            node = np.minimum(np.searchsorted(edges, edge), len(edges) - 1)
            going = (start + depth < limit) & (word >= 0) & (edges[node] == edge)
            start, limit, node = start[going], limit[going], node[going]
            starts.append(start[complete[node]])
            ends.append(starts[-1] + depth + 1)
        return np.concatenate(starts), np.concatenate(ends)
