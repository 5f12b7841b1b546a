"""A user's data, brought into the form that training reads, or refused with the cause."""

from pathlib import Path

import numpy as np

from bvcore.data.array_files import read_arrays
from bvcore.data.dataset import Dataset, Examples
from bvcore.data.floats import as_floats, finite
from bvcore.data.image_folder import read_classes, read_folder
from bvcore.data.scaling import about_one, hides_a_channel, on_other_scales, pool_statistics
from bvcore.data.targets import as_targets, classes_of, is_regression, numbered
from bvcore.errors import BvcoreError
from bvcore.study.schema import OwnData

_MAX_CHANNELS = 4  # an axis no longer than this is taken for the channels
_BRIGHT = 128
_DISTINCT = 0.9  # in such a pool, about a fifth of new examples would repeat one


def _channels_last(shape: tuple[int, ...], spec: OwnData) -> bool:
    first, last = shape[1] <= _MAX_CHANNELS, shape[3] <= _MAX_CHANNELS
    could_be_small_squares = 1 < shape[2] == min(shape[1], shape[3])  # with many bands
    if spec.channels is None and (first == last or could_be_small_squares):
        raise BvcoreError(
            f"{spec.path}: which axis of {shape} holds the channels? Set dataset.channels: first or last."
        )
    return spec.channels == "last" if spec.channels else last


def _inputs(x: np.ndarray, spec: OwnData, train: Examples | None, where: str) -> np.ndarray:
    if x.dtype.kind not in "biuf" or not 1 <= x.ndim <= 4 or x.size == 0:
        raise BvcoreError(f"{where} must hold numbers, as feature rows or images, not {x.dtype} of shape {x.shape}.")
    are_sequences = x.ndim == 3 and spec.channels and (not train or train.x.shape[2:3] == (1,))
    if are_sequences:  # they become images of one row
        x = (x.swapaxes(1, 2) if spec.channels == "last" else x)[:, :, None]
    elif x.ndim in (1, 3):  # one feature, or grey images
        x = x[:, None]
    elif x.ndim == 4 and _channels_last(x.shape, spec):
        x = x.transpose(0, 3, 1, 2)
    return x


def _are_bytes(x: np.ndarray, spec: OwnData, train: Examples | None, are_pictures: bool) -> bool:
    """Those that are not standardised get divided by 255, which suits pictures but neither sequences nor codes."""
    if not (x.ndim == 4 and x.dtype.kind in "iu" and 0 <= x.min() <= x.max() <= 255):
        return False
    if spec.standardize:
        return True
    if train:  # beside fractions they stay bytes, and are refused
        return bool(train.x.dtype == np.uint8 or (train.x % 1).any())
    return are_pictures or bool(x.shape[2] > 1 and x.max() >= _BRIGHT)


def _require_as_many(arrays: dict[str, np.ndarray], part: str, path: Path) -> None:
    x, y = (np.atleast_1d(arrays[f"{part}_{name}"]) for name in "xy")
    if len(x) != len(y):
        mend = "Put the examples along the first axis." if x.shape[-1] == y.shape[-1] else "They must agree."
        raise BvcoreError(f"{path}: {part}_x has {len(x)} examples and {part}_y has {len(y)}. {mend}")


def _examples(
    arrays: dict[str, np.ndarray], spec: OwnData, numbers: dict[str, int], path: Path, train: Examples | None = None
) -> Examples:
    """The training examples; or, given those, the test examples."""
    part = "test" if train else "train"
    of_x, of_y = f"{path}: {part}_x", f"{path}: {part}_y"
    spec = spec.model_copy(update={"channels": "first"}) if path.is_dir() else spec
    x = _inputs(arrays[f"{part}_x"], spec, train, of_x)
    y = as_targets(np.atleast_1d(arrays[f"{part}_y"]), numbers, of_y)
    if _are_bytes(x, spec, train, are_pictures=path.is_dir()):
        x = np.ascontiguousarray(x, np.uint8)
    else:
        x = as_floats(x, bool(spec.standardize), train.x if train else None, of_x)
    return Examples(x, y if numbers else as_floats(y, spec.standardize is True, train.y if train else None, of_y))


def _like(test: Examples, train: Examples, path: Path) -> Examples:
    for name, ours, theirs in (("x", test.x, train.x), ("y", test.y, train.y)):
        if ours.shape[1:] != theirs.shape[1:]:
            raise BvcoreError(
                f"{path}: an example of test_{name} has shape {ours.shape[1:]}, and one of train_{name} has "
                f"{theirs.shape[1:]}. They must agree."
            )
    if test.x.dtype != train.x.dtype:
        raise BvcoreError(
            f"{path}: of the training and test images, one set holds bytes (whole numbers from 0 to 255) and the other "
            "does not, so their scales may differ. Save both as floats, on one scale."
        )
    if len(test.y) < 2:
        raise BvcoreError(f"{path}: a test set needs at least 2 examples.")
    return test


def _require_usable(train_x: np.ndarray, test_x: np.ndarray, path: Path, standardised_as_grey: bool) -> None:
    if (train_x.min(0) == train_x.max(0)).all():
        raise BvcoreError(f"{path}: all training examples have the same inputs, so nothing can be learnt from them.")
    if on_other_scales(train_x, test_x):
        raise BvcoreError(
            f"{path}: train_x and test_x are on very different scales. Scale both alike. If that shift is what you "
            "study, list those examples under test_sets, and hold out others as test_x."
        )
    if standardised_as_grey and hides_a_channel(train_x):
        raise BvcoreError(
            f"{path}: the rows or columns of train_x are on very different scales. For sequences, set "
            "dataset.channels: first or last. For grey images, save them with an axis for the channel, as x[:, None]."
        )


def _require_held_out(train: Examples, test: Examples, path: Path) -> None:
    """Examples may repeat by chance, but then they also do within the pool."""
    pool, tested = ([hash((x.tobytes(), y.tobytes())) for x, y in zip(e.x, e.y, strict=True)] for e in (train, test))
    seen = set(pool)
    if len(seen) > _DISTINCT * len(pool) and (copies := sum(each in seen for each in tested)) > len(tested) / 2:
        raise BvcoreError(
            f"{path}: {copies:,} of the {len(tested):,} test examples are also training examples. Hold them out. To "
            "measure on training examples as well, list those under test_sets."
        )


def read_own_data(spec: OwnData) -> Dataset:
    path = Path(spec.path).expanduser()
    if not path.exists():
        raise BvcoreError(f"{path}: there is no such file or folder.")
    if spec.image_size and not path.is_dir():
        raise BvcoreError("image_size scales the images of a folder, not arrays. Remove it.")
    names = ("train_x", "train_y", "test_x", "test_y")
    arrays = read_folder(path, spec.image_size) if path.is_dir() else read_arrays(path, names)
    for part in ("train", "test"):
        _require_as_many(arrays, part, path)
    y = np.atleast_1d(arrays["train_y"])
    if y.dtype.kind == "f" and y.size:
        finite(y, np.float64, f"{path}: train_y")
    class_names = np.array([], str) if is_regression(y, spec) else classes_of(y, f"{path}: train_y")
    train = _examples(arrays, spec, numbered(class_names), path)
    test = _like(_examples(arrays, spec, numbered(class_names), path, train), train, path)
    taken_for_grey = arrays["train_x"].ndim == 3 and not spec.channels and train.x.dtype != np.uint8
    _require_usable(train.x, test.x, path, standardised_as_grey=taken_for_grey and bool(spec.standardize))
    _require_held_out(train, test, path)
    scale = 255.0 if train.x.dtype == np.uint8 else 1.0
    mean, std = pool_statistics(train.x) if spec.standardize else (np.zeros(1), np.full(1, scale))
    standardize_targets = spec.standardize is True and not class_names.size and not about_one(train.y)
    return Dataset(train.x, train.y, test.x, test.y, mean, std, class_names, standardize_targets)


def read_own_test_set(location: str, source: OwnData | str, dataset: Dataset) -> Examples:
    """A further test set for ``dataset``. The classes of a built-in ``source`` may be given by name or by number."""
    path, numbers = Path(location).expanduser(), numbered(dataset.class_names)
    if isinstance(source, str):
        spec, numbers = OwnData(path=location), numbers | numbered(range(len(numbers)))
    else:
        spec = source
    if path.is_dir():
        arrays = dict(zip(("test_x", "test_y"), read_classes(path, spec.image_size), strict=True))
        if dataset.train_x.shape[1] == 1:
            arrays["test_x"] = arrays["test_x"].mean(1).round().astype(np.uint8)
    else:
        arrays = read_arrays(path, ("test_x", "test_y"))
    _require_as_many(arrays, "test", path)
    train = Examples(dataset.train_x, dataset.train_y)
    return _like(_examples(arrays, spec, numbers, path, train), train, path)
