"""Printing users' text."""


def printable(text: str) -> str:
    """Keep users' text from steering the terminal."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)
