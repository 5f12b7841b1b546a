"""What a job asks the scheduler for. Requests grow with each attempt."""

import math

_SAFETY = 3  # most cards are slower than the one that the estimates come from
_SPARE_MINUTES = 10
_RETRIES = 10
_LONG_CPU_SECONDS = 600


def minutes(seconds: float, attempt: int, limit: int) -> int:
    return min(limit, math.ceil(_SAFETY * seconds / 60 + _SPARE_MINUTES) * 2 ** (attempt - 1))


def grown(megabytes: float, attempt: int) -> int:
    """Bounded, since a long model's many attempts must not grow past what a node has."""
    return round(megabytes * min(attempt + 1, 6) / 2)


def threads(seconds: float, device: str) -> int:
    """Short jobs on a CPU gain more from running side by side."""
    return 4 if device == "cpu" and seconds > _LONG_CPU_SECONDS else 1


def retries(longest_seconds: float, limit: int) -> int:
    """Enough for the longest job to finish in pieces, and for mishaps besides."""
    return _RETRIES + math.floor(_SAFETY * longest_seconds / 60 / limit)
