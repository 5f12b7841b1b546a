"""The mark on a model that the user has forced to train again. It outlives the run, so old and new models never mix."""

import shlex
from pathlib import Path

from bvcore.files import is_present, read_notes, write_json

_FILE = "forced.json"


def mark(folder: Path, run_id: str) -> None:
    if is_present(folder):  # or there is nothing to replace
        write_json(folder / _FILE, {"run": run_id})


def mark_all(root: Path, names: list[str], run_id: str) -> None:
    """They are listed first, so that the next run completes the marks if this one is cut short."""
    write_json(root / _FILE, {"run": run_id, "models": names})
    complete_marks(root)


def complete_marks(root: Path) -> None:
    listed = read_notes(root / _FILE)
    for name in listed.get("models", ()):
        mark(root / name, listed["run"])
    unmark(root)


def forced_by(folder: Path) -> str | None:
    """The run that forced the model, until its successor is stored."""
    return read_notes(folder / _FILE).get("run")


def unmark(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)


def how_to_unmark(root: Path) -> str:
    return f"To keep the old models instead: find {shlex.quote(str(root))} -name {_FILE} -delete"
