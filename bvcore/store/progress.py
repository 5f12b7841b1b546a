"""How far an unfinished model has come, and whether a job is training it now."""

import fcntl
from dataclasses import asdict, dataclass
from pathlib import Path

from bvcore.files import read_notes, write_notes

_FILE = "progress.json"


@dataclass
class Progress:
    run: str = ""
    step: int = 0
    seconds: float = 0.0
    on_gpu: bool = False
    cause: str = ""  # of the last failure
    stopped: bool = False  # that cause was a request to stop, as at a time limit
    failures: int = 0  # in this run
    hopeless: bool = False  # another try in this run would end the same way


def read_progress(folder: Path) -> Progress:
    return Progress(**read_notes(folder / _FILE))


def write_progress(folder: Path, progress: Progress) -> None:
    write_notes(folder / _FILE, asdict(progress))  # a full disk must not end training that is still going well


def clear_progress(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)


def model_lock(folder: Path) -> Path:
    return folder / ".lock"


def is_held(lock: Path) -> bool:
    """The operating system releases a lock when its holder dies, however it dies."""
    try:
        with lock.open("rb") as file:  # FileLock would need permission to write
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
