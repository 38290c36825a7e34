"""The errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data, rules or settings. The message names the file, row or rule, the cause and the fix."""


class TrainingError(RuntimeError):
    """Training gave no model that is fit to save."""


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of the known names, or lists them when none is close."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"Known: {', '.join(map(repr, names[:20])) or 'none'}{more}."


def check_format(what: str, found: int, supported: int) -> None:
    """Refuse a stored thing from a later release, which this one might misread."""
    if found > supported:
        raise InputError(
            f"This {what} has format {found}, and this release reads up to {supported}. Upgrade hf_astra."
        )
