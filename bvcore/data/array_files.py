"""Named arrays from a user's ``.npz`` or HDF5 file. No pickle is ever loaded."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib.npyio import NpzFile

from bvcore.errors import BvcoreError


def _parts(stored: h5py.Dataset) -> Iterator[tuple[Path, str]]:
    """The files and arrays of which a virtual array is made."""
    own, sources = Path(stored.file.filename), stored.virtual_sources() if stored.is_virtual else ()
    for name, array in {(source.file_name, source.dset_name) for source in sources if source.file_name != "."}:
        searched = own.parent / name, Path(name), own.parent / Path(name).name  # as HDF5 does
        yield next(filter(Path.is_file, searched), searched[0]), array


def linked_files(path: Path) -> set[Path]:
    """The file, and those from which it takes arrays if it is an HDF5 file."""
    found = {path}
    with suppress(OSError), h5py.File(path, locking=False) as file:  # reading it names any fault
        for stored in (each for each in file.values() if isinstance(each, h5py.Dataset)):
            found |= {Path(stored.file.filename), *(part for part, _ in _parts(stored) if part.is_file())}
    return found


def _require_whole(path: Path, name: str, stored: h5py.Dataset) -> None:
    """HDF5 would read zeros in place of whatever it cannot find."""
    if stored.size and not stored.is_virtual and stored.id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
        raise BvcoreError(f"{path}: part of {name} was never written. Save it again, with any zeros.")
    for part, array in _parts(stored):
        with suppress(OSError), h5py.File(part, locking=False) as file:
            if array in file:
                continue
        raise BvcoreError(f"{path}: part of {name} is missing, as {array} cannot be read from {part}. Restore it.")


def _read(path: Path, file: Any, name: str) -> np.ndarray:
    try:
        stored = file[name]
    except KeyError:
        raise BvcoreError(f"{path}: {name} links to a file or an array that is missing. Restore it.") from None
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise BvcoreError(
            f"{path}: {name} holds Python objects, which only a pickle could load. "
            f"Save it as np.asarray({name}, dtype=str) for labels, or dtype=float for numbers."
        ) from None
    if isinstance(stored, h5py.Group):
        raise BvcoreError(f"{path}: {name} is an HDF5 group, and must be one array. Write it with h5py.")
    if isinstance(stored, h5py.Dataset):
        _require_whole(path, name, stored)
    array = np.asarray(stored)
    return np.char.decode(array.astype(bytes), "utf-8") if array.dtype.kind in "SO" else array


def read_arrays(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, np.ndarray]:
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".h5", ".hdf5"):
        raise BvcoreError(f"{path}: this must be an .npz or .h5 file. Save the arrays with np.savez.")
    if not path.is_file():
        raise BvcoreError(f"{path}: there is no such file.")
    try:
        # HDF5 needs the path, to follow links to other files.
        with path.open("rb") as raw, NpzFile(raw) if suffix == ".npz" else h5py.File(path, locking=False) as file:
            if missing := [name for name in required if name not in file]:
                raise BvcoreError(f"{path} has no array named {missing[0]}. It holds: {', '.join(file) or 'nothing'}.")
            return {name: _read(path, file, name) for name in (*required, *optional) if name in file}
    except BvcoreError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BvcoreError(f"{path} is truncated, or is no {suffix} file ({error}). Save it again.") from None
