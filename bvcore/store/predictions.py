"""The HDF5 files of a model. ``docs/results.md`` describes the format."""

import io
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bvcore.data.scaling import Scaling
from bvcore.errors import BvcoreError
from bvcore.files import is_present, open_result, write_bytes
from bvcore.store.forcing import forced_by, how_to_unmark
from bvcore.store.layout import Results
from bvcore.store.progress import read_progress
from bvcore.study.model import Model, TestPart

FORMAT_VERSION = 1
SCALING = ("input/mean", "input/std", "output/mean", "output/std")
EPOCHS_ADVICE = (
    "Only training can make those, and nothing is retrained unasked: "
    "remove the epoch from keep_epochs, or retrain with --forcerun train."
)


def write(path: Path, model: Model, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> None:
    # Built in memory: HDF5 then needs no file locks, which fail on NFS and Lustre, and never meets a full disk.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update({"format_version": FORMAT_VERSION, "model": model.name, **model.settings, **attributes})
        for name, array in arrays.items():
            if array.dtype.kind == "U":
                file.create_dataset(name, data=array.tolist(), dtype=h5py.string_dtype(), shape=array.shape)
            else:
                chunks = (min(len(array), 10_000), *array.shape[1:])
                file.create_dataset(name, data=array, chunks=chunks, fletcher32=True)
    write_bytes(path, buffer.getbuffer())


def _unusable(path: Path, problem: str) -> BvcoreError:
    return BvcoreError(
        f"{path} {problem}. Restore it from a backup, or have the next run make it again: rm {shlex.quote(str(path))}"
    )


def _why_unfinished(folder: Path) -> str:
    cause = read_progress(folder).cause
    return f"Its model failed: {cause}" if cause else "Run the workflow."


@contextmanager
def opened(path: Path, model: Model) -> Iterator[h5py.File]:
    """Open one of a model's files, and name it if it is missing, damaged or another model's."""
    if not is_present(path):
        raise BvcoreError(f"{path} is missing. {_why_unfinished(path.parent)}")
    try:
        # Through a Python file, HDF5 takes no locks, and cannot clash with a user's own handle on the same file.
        with open_result(path) as raw, h5py.File(raw) as file:
            if file.attrs.get("format_version", 0) > FORMAT_VERSION:
                raise BvcoreError(f"{path} was written by a newer bvcore. Upgrade bvcore to read it.")
            if (owner := file.attrs.get("model")) != model.name:
                raise _unusable(path, f"belongs to another model ({owner})" if owner else "was not written by bvcore")
            yield file
    except (OSError, KeyError, RuntimeError):
        raise _unusable(path, "is truncated or damaged") from None


def is_finished(results: Results, model: Model) -> bool:
    return is_present(results.predictions(model)) and not forced_by(results.folder(model))


def attributes(results: Results, model: Model) -> dict[str, Any]:
    with opened(results.predictions(model), model) as file:
        return dict(file.attrs)


def locate(results: Results, model: Model, part: TestPart) -> Path:
    """The file that holds, or will hold, a model's predictions on ``part``."""
    main = results.predictions(model)
    # Only a user's test examples can have changed since the model was trained.
    if part.group == "test" and (
        part.key == "test" or not is_present(main) or attributes(results, model)["test_key"] == part.key
    ):
        return main
    return results.later_predictions(model, part)


def read_outputs(
    results: Results, model: Model, part: TestPart, epoch: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and logits (targets and values, in regression), when training ended or after ``epoch``."""
    if forced_by(folder := results.folder(model)):
        raise BvcoreError(
            f"{folder} was forced to train again, and has not finished. {_why_unfinished(folder)} "
            f"{how_to_unmark(results.root)}"
        )
    path = locate(results, model, part)
    earlier = epoch not in (None, model.setup.recipe.epochs)
    with opened(path, model) as file:
        if path != results.predictions(model) and "run" in file.attrs:
            with opened(results.predictions(model), model) as main:  # attributes() would read them all, slowly
                if file.attrs["run"] != main.attrs["run"]:
                    raise _unusable(path, "was predicted from other weights than those beside it")
        if earlier and part.group != "test":
            raise BvcoreError(f"Earlier epochs are kept only for the test set `test`, not for {part.group}.")
        if earlier and f"epochs/{epoch}" not in file:
            raise BvcoreError(f"{path} has no predictions from epoch {epoch}. {EPOCHS_ADVICE}")
        logits = file[f"epochs/{epoch}/logits" if earlier else f"{part.group}/logits"][:]
        labels = file[f"{part.group}/labels"][:]
    if not np.isfinite(logits).all():
        raise _unusable(path, "holds predictions that are not finite")
    return labels, logits


def scaling(results: Results, model: Model) -> Scaling:
    with opened(results.predictions(model), model) as file:
        return Scaling(*(file[name][:] for name in SCALING if name in file))  # older files lack the outputs'


def kept_epochs(results: Results, model: Model) -> set[int]:
    with opened(results.predictions(model), model) as file:
        return set(map(int, file.get("epochs", ())))


def class_names(results: Results, model: Model, part: TestPart) -> list[str]:
    with opened(locate(results, model, part), model) as file:
        return file["class_names"].asstr()[:].tolist()
