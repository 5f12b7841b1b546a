"""Writing files so that a reader sees the whole of them or nothing, and naming things by their content."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from bvcore.errors import BvcoreError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write to a temporary file, which takes the place of ``path`` once it is safely on disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BvcoreError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or mend its permissions, and run again."
        ) from error


def remove_partial(folder: Path, name: str = "*") -> None:
    """What killed jobs left of files that only the caller may write now."""
    for leftover in folder.glob(f".{name}.*.partial"):
        leftover.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1).encode())


def _unreachable(error: OSError) -> BvcoreError:
    return BvcoreError(
        f"Cannot reach {error.filename}: {error.strerror}. Check its file system and permissions, and run again."
    )


def is_present(path: Path) -> bool:
    """``Path.exists`` would also say no where the file system fails, or denies access."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise _unreachable(error) from error
    return True


def open_result(path: Path) -> IO[bytes]:
    """So that a file that cannot be opened is not taken for a damaged one, which would be thrown away."""
    try:
        return path.open("rb")
    except FileNotFoundError:
        raise
    except OSError as error:
        raise _unreachable(error) from error


def read_notes(path: Path) -> dict[str, Any]:
    """Read a JSON file that is only bookkeeping, so that a missing or damaged one counts as empty."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def write_notes(path: Path, content: dict[str, Any]) -> None:
    """For what may go unsaved, as in a folder that a colleague can only read."""
    with suppress(BvcoreError):
        write_json(path, content)


def digest(content: Any) -> str:
    """Twelve hexadecimal digits that stand for anything JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
