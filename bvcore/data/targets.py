"""What a user's targets mean: classes, however they are written, or quantities."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from bvcore.data.floats import finite
from bvcore.errors import BvcoreError
from bvcore.study.schema import OwnData

_FEW_CLASSES = 20
_MISSING = ("", "nan", "NaN", "<NA>")  # as pandas turns them into text


def composed(name: str) -> str:
    """macOS may write an accented letter as two characters."""
    return unicodedata.normalize("NFC", name)


def _is_one_hot(y: np.ndarray) -> bool:
    return y.ndim == 2 and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def is_regression(y: np.ndarray, spec: OwnData) -> bool:
    if spec.task:
        return spec.task == "regression"
    if y.dtype.kind not in "iuf" or _is_one_hot(y):
        return False
    if (y != np.round(y)).any():
        if y.ndim == 2 and y.shape[1] > 1 and y.min() >= 0 and np.allclose(y.sum(1), 1, atol=0.01):
            raise BvcoreError(
                f"{spec.path}: the rows of train_y sum to 1, as soft labels do. For classification, save y.argmax(1). "
                "Otherwise set dataset.task: regression."
            )
        return True
    distinct = len(values := np.unique(y))
    are_numbered = y.dtype.kind != "f" and any(np.array_equal(values, np.arange(distinct) + first) for first in (0, 1))
    if y.size > len(y) or distinct > max(_FEW_CLASSES, are_numbered * len(y) // 10):
        raise BvcoreError(
            f"{spec.path}: train_y holds {distinct} different whole numbers in shape {y.shape}, which could be classes "
            "or quantities. Set dataset.task: classification or regression."
        )
    return False


def as_labels(y: np.ndarray, where: str) -> np.ndarray:
    if _is_one_hot(y):
        return y.argmax(1)
    if y.size != len(y):
        raise BvcoreError(f"{where} must hold one label for each example, not shape {y.shape}.")
    if y.dtype.kind == "f" and (finite(y, np.float64, where) == np.round(y)).all():
        y = y.astype(np.int64)
    return y.ravel()


def classes_of(y: np.ndarray, where: str) -> np.ndarray:
    """Their names, in sorted order."""
    names, spellings = np.unique(as_labels(y, where)).astype(str), dict[str, str]()
    if len(names) == 1:
        raise BvcoreError(f"{where} gives every example the same class. Classification needs at least 2.")
    for name in names.tolist():
        if (bare := composed(name).strip()) in _MISSING:
            mend = "Leave those examples out or, if it is a class, number the classes."
            raise BvcoreError(f"{where} has the label {name!r}, which marks a missing one. {mend}")
        other = spellings.setdefault(bare.casefold() if len(bare) > 1 else bare, name)  # letters may differ by case
        if other != name:
            raise BvcoreError(f"{where} has the classes {other!r} and {name!r}. Spell them alike, or number them.")
    return names


def numbered(class_names: Iterable[object]) -> dict[str, int]:
    return {composed(str(name)): number for number, name in enumerate(class_names)}


def as_targets(y: np.ndarray, numbers: dict[str, int], where: str) -> np.ndarray:
    if not numbers:
        if y.dtype.kind not in "biuf":
            raise BvcoreError(f"{where} must hold numbers for regression, not {y.dtype}.")
        return y.reshape(len(y), -1)
    if _is_one_hot(y) and any(name.isdecimal() and int(name) >= y.shape[1] for name in numbers):
        raise BvcoreError(
            f"{where} is one-hot with {y.shape[1]} columns, which are too few for the classes. Save the labels instead."
        )
    labels = [*map(composed, as_labels(y, where).astype(str).tolist())]
    if unknown := sorted(set(labels) - set(numbers)):
        raise BvcoreError(f"{where} has the class {unknown[0]!r}, which no training example has. Mend the labels.")
    return np.array([numbers[label] for label in labels], np.int64)
