"""Where the words of a raw text are. Rules, gold spans and the tagger all use this one definition."""

import re
import unicodedata
from itertools import chain, groupby


def _combining_marks() -> str:
    """Return the body of a character class for Unicode's marks, which `re` leaves out of `\\w`."""
    points = chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0))
    marks = [point for point in points if unicodedata.category(chr(point))[0] == "M"]
    runs = ([point for _, point in run] for _, run in groupby(enumerate(marks), lambda pair: pair[1] - pair[0]))
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)


_IDEOGRAPHS = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
_LETTER = rf"[^\W_{_IDEOGRAPHS}]"
# Joiners, skin tones and flag tags extend a character, as marks do. The first test spares plain text the long class.
_EXTENDER = f"(?:(?=[^ -~])[{_combining_marks()}\xad\u200c\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f])"
_JOINED_EMOJI = "\u200d[\u2190-\u2bff\U0001f000-\U0001faff]"
_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_VISIBLE = "[^\\s\\x00-\\x1f\x7f-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"

WORD = f"{_LETTER}+(?:{_EXTENDER}{_LETTER}*)*|{_FLAG}|{_VISIBLE}(?:{_JOINED_EMOJI}|{_EXTENDER})*"
_WORD = re.compile(WORD)


def split_words(text: str) -> list[tuple[int, int]]:
    """Return the character offsets of each word, end exclusive.

    As in BERT, each punctuation mark and each Chinese character is a word of its own. Combining marks stay with their
    letter, and an emoji sequence is one word.

    Example:

    ```python
    >>> split_words("Wi-Fi is down!")
    [(0, 2), (2, 3), (3, 5), (6, 8), (9, 13), (13, 14)]

    ```
    """
    return [match.span() for match in _WORD.finditer(text)]
