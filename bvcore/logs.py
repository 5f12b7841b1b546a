"""Log files. A message logged with ``extra={"quiet": True}`` goes to files only, and not to the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_logger = logging.getLogger("bvcore")


def log_to_terminal() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: not getattr(record, "quiet", False))
    _logger.addHandler(handler)
    _logger.setLevel(logging.INFO)
    _logger.propagate = False  # to handlers that a user's module sets up
    logging.raiseExceptions = False  # a full disk must not bury the one message that says so


def enable_loggers() -> None:
    """``logging.config``, called in a user's module, turns off all that exist."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == _logger.name:
            logging.getLogger(name).disabled = False


@contextmanager
def also_log_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()
