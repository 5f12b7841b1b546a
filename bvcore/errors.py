"""The error that users see, and the wording that its messages share."""

import difflib
import math
from collections.abc import Iterable


class BvcoreError(ValueError):
    """A problem that the user can mend. The message names the cause and the mend, and needs no traceback."""


def choices(word: str, known: Iterable[str]) -> str:
    """Suggest what a misspelt word should have been."""
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return count(math.ceil(seconds), "second")
    return count(round(seconds / 60), "minute") if seconds < 3600 else f"{seconds / 3600:,.1f} hours"
