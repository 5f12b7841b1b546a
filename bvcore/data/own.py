"""A user's data, brought into the form that training reads, or refused with the cause."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bvcore.data.array_files import read_arrays
from bvcore.data.dataset import Dataset, Examples, pool_statistics
from bvcore.data.image_folder import read_classes, read_folder
from bvcore.errors import BvcoreError
from bvcore.study.schema import OwnData

_MAX_CHANNELS = 4  # an axis no longer than this is taken for the channels
_LEAST_SPREAD, _LARGEST_SIZE = 0.1, 3  # of regression targets: standard deviation, and root mean square


def _channels_last(shape: tuple[int, ...], spec: OwnData) -> bool:
    first, last = shape[1] <= _MAX_CHANNELS, shape[3] <= _MAX_CHANNELS
    if spec.channels is None and first == last:
        raise BvcoreError(
            f"{spec.path}: which axis of {shape} holds the channels? Set dataset.channels: first or last."
        )
    return spec.channels == "last" if spec.channels else last


def _inputs(x: np.ndarray, spec: OwnData, where: str) -> np.ndarray:
    if x.dtype.kind not in "biuf" or not 1 <= x.ndim <= 4 or x.size == 0:
        raise BvcoreError(f"{where} must hold numbers, as feature rows or images, not {x.dtype} of shape {x.shape}.")
    if x.ndim in (1, 3):  # one feature, or grey images
        x = x[:, None]
    elif x.ndim == 4 and _channels_last(x.shape, spec):
        x = x.transpose(0, 3, 1, 2)
    are_bytes = x.ndim == 4 and x.dtype.kind in "iu" and 0 <= x.min() <= x.max() <= 255
    return _finite(x, np.uint8 if are_bytes else np.float32, where)


def _finite(values: np.ndarray, dtype: type, where: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, dtype)
    if not (fine := np.isfinite(values).reshape(len(values), -1).all(1)).all():
        raise BvcoreError(f"{where} has NaN or infinity in example {fine.argmin()}. Remove or fill in such examples.")
    return values


def _is_one_hot(y: np.ndarray) -> bool:
    return y.ndim == 2 and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def _is_regression(y: np.ndarray, spec: OwnData) -> bool:
    if spec.task:
        return spec.task == "regression"
    if y.dtype.kind not in "iuf" or _is_one_hot(y):
        return False
    if (y != np.round(y)).any():
        return True
    distinct = len(np.unique(y))
    if y.size > len(y) or distinct > (20 if y.dtype.kind == "f" else max(20, len(y) // 10)):
        raise BvcoreError(
            f"{spec.path}: train_y holds {distinct} different whole numbers in shape {y.shape}, which could be classes "
            "or quantities. Set dataset.task: classification or regression."
        )
    return False


def _labels(y: np.ndarray, where: str) -> np.ndarray:
    if _is_one_hot(y):
        return y.argmax(1)
    if y.size != len(y):
        raise BvcoreError(f"{where} must hold one label for each example, not shape {y.shape}.")
    if y.dtype.kind == "f" and (_finite(y, np.float64, where) == np.round(y)).all():
        y = y.astype(np.int64)
    return y.ravel()


def _numbered(class_names: Iterable[object]) -> dict[str, int]:
    return {str(name): number for number, name in enumerate(class_names)}


def _targets(y: np.ndarray, numbers: dict[str, int], where: str) -> np.ndarray:
    if not numbers:
        if y.dtype.kind not in "biuf":
            raise BvcoreError(f"{where} must hold numbers for regression, not {y.dtype}.")
        return _finite(y.reshape(len(y), -1), np.float32, where)
    labels = _labels(y, where).astype(str)
    if unknown := sorted(set(labels) - set(numbers)):
        raise BvcoreError(f"{where} has the class {str(unknown[0])!r}, which no training example has. Mend the labels.")
    return np.array([numbers[label] for label in labels], np.int64)


def _examples(arrays: dict[str, np.ndarray], part: str, spec: OwnData, numbers: dict[str, int], path: Path) -> Examples:
    spec = spec.model_copy(update={"channels": "first"}) if path.is_dir() else spec
    x, y = _inputs(arrays[f"{part}_x"], spec, f"{path}: {part}_x"), np.atleast_1d(arrays[f"{part}_y"])
    if len(x) != len(y):
        raise BvcoreError(f"{path}: {part}_x has {len(x)} examples and {part}_y has {len(y)}. They must agree.")
    return Examples(x, _targets(y, numbers, f"{path}: {part}_y"))


def _like(test: Examples, train: Examples, path: Path) -> Examples:
    for name, ours, theirs in (("x", test.x, train.x), ("y", test.y, train.y)):
        if ours.shape[1:] != theirs.shape[1:]:
            raise BvcoreError(
                f"{path}: an example of test_{name} has shape {ours.shape[1:]}, and one of train_{name} has "
                f"{theirs.shape[1:]}. They must agree."
            )
    if test.x.dtype != train.x.dtype:
        raise BvcoreError(
            f"{path}: of the training and test images, one set holds bytes and the other does not, so their scales "
            "may differ. Save both in the same way."
        )
    if len(test.y) < 2:
        raise BvcoreError(f"{path}: a test set needs at least 2 examples.")
    return test


def _about_one(targets: np.ndarray) -> bool:
    """Initial weights and learning rates are made for such targets. On others, a network diverges or learns little."""
    mean, std = pool_statistics(targets)
    return bool((std >= _LEAST_SPREAD).all() and (np.hypot(mean, std) <= _LARGEST_SIZE).all())


def read_own_data(spec: OwnData) -> Dataset:
    path = Path(spec.path).expanduser()
    if not path.exists():
        raise BvcoreError(f"{path}: there is no such file or folder.")
    if spec.image_size and not path.is_dir():
        raise BvcoreError("image_size scales the images of a folder, not arrays. Remove it.")
    names = ("train_x", "train_y", "test_x", "test_y")
    arrays = read_folder(path, spec.image_size) if path.is_dir() else read_arrays(path, names)
    y = np.atleast_1d(arrays["train_y"])
    if y.dtype.kind == "f" and y.size:
        _finite(y, np.float64, f"{path}: train_y")
    class_names = (
        np.array([], str) if _is_regression(y, spec) else np.unique(_labels(y, f"{path}: train_y")).astype(str)
    )
    if len(class_names) == 1:
        raise BvcoreError(f"{path}: every training example has the same class. Classification needs at least 2.")
    train = _examples(arrays, "train", spec, _numbered(class_names), path)
    test = _like(_examples(arrays, "test", spec, _numbered(class_names), path), train, path)
    scale = 255.0 if train.x.dtype == np.uint8 else 1.0
    mean, std = pool_statistics(train.x) if spec.standardize else (np.zeros(1), np.full(1, scale))
    standardize_targets = spec.standardize is True and not class_names.size and not _about_one(train.y)
    return Dataset(train.x, train.y, test.x, test.y, mean, std, class_names, standardize_targets)


def read_own_test_set(location: str, source: OwnData | str, dataset: Dataset) -> Examples:
    """A further test set for ``dataset``. The classes of a built-in ``source`` may be given by name or by number."""
    path, numbers = Path(location).expanduser(), _numbered(dataset.class_names)
    if isinstance(source, str):
        spec, numbers = OwnData(path=location), numbers | _numbered(range(len(numbers)))
    else:
        spec = source
    if path.is_dir():
        arrays = dict(zip(("test_x", "test_y"), read_classes(path, spec.image_size), strict=True))
        if dataset.train_x.shape[1] == 1:
            arrays["test_x"] = arrays["test_x"].mean(1).round().astype(np.uint8)
    else:
        arrays = read_arrays(path, ("test_x", "test_y"))
    test = _examples(arrays, "test", spec, numbers, path)
    return _like(test, Examples(dataset.train_x, dataset.train_y), path)
