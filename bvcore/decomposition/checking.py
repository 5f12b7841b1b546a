"""From whatever people bring to the arrays that the estimators take, or to a message that names the cause."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from bvcore.decomposition.estimators import ESTIMATORS, Kind
from bvcore.errors import BvcoreError

LOSSES_OF = {"logits": [*ESTIMATORS], "probabilities": [*ESTIMATORS], "classes": ["zero_one"], "values": ["mse"]}
_ROUNDING = 0.02  # how far from 1 probabilities may sum, after float16, bfloat16 or a few printed digits


def _parts(value: Any, depth: int = 2) -> list[Any]:
    """Of lists over seeds and splits."""
    if isinstance(value, list | tuple) and depth and value and not np.isscalar(value[0]):
        return [part for each in value for part in _parts(each, depth - 1)]
    return [value]


def _frames(value: Any) -> list[Any]:
    return [part for part in _parts(value) if hasattr(part, "axes")]


def _require_one_order(indexes: Sequence[Any], what: str) -> None:
    """Of pandas' labels. Only positions count here, where pandas would align by them."""
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and len(index) == len(indexes[0]) and index.isin(indexes[0]).all():
            raise BvcoreError(f"{what} are in different orders. Put them in one, as with reindex.")


def require_same_columns(first: Any, second: Any, what: str) -> None:
    if columns := [part.columns for part in (*_parts(first), *_parts(second)) if hasattr(part, "columns")]:
        import pandas as pd

        _require_one_order(list(map(pd.Index, columns)), what)  # polars gives lists


def require_unmasked(value: Any, name: str) -> None:
    """NumPy and scikit-learn would drop the mask, and use what lies beneath it."""
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in _parts(value)):
        raise BvcoreError(f"{name} has masked values. Remove or fill in those examples.")


def _array(value: Any, name: str, numeric: bool) -> np.ndarray:
    require_unmasked(value, name)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BvcoreError(
            f"{name} is not one array ({str(error).rstrip('.')}). Every model needs the same examples and classes, and "
            "a tensor may need .detach().float().cpu()."
        ) from None
    if array.dtype.kind == "O" and array.ndim == 0:
        raise BvcoreError(f"{name} must be an array or a list, not a {type(value).__name__}.")
    if array.dtype.kind in "OT":  # strings of any length, and pandas' columns that allow missing values
        import pandas as pd

        if pd.isna(array.astype(object, copy=False)).any():
            raise BvcoreError(f"{name} has missing values. Remove or fill in those examples.")
        array = np.array(array.tolist())
    if numeric and array.dtype.kind not in "biuf":
        raise BvcoreError(f"{name} must hold numbers, not {array.dtype}. Pass predicted labels as classes=.")
    if array.size == 0:
        raise BvcoreError(f"{name} is empty.")
    if array.dtype.kind == "f" and not (array.max() < np.inf and (name == "logits" or array.min() > -np.inf)):
        where = np.unravel_index((~np.isfinite(array)).argmax(), array.shape)
        raise BvcoreError(f"{name} has NaN or infinity at {tuple(map(int, where))}. Did a model diverge? Leave it out.")
    return array


def as_labels(value: Any, name: str) -> np.ndarray:
    labels = _array(value, name, numeric=False)
    if labels.ndim == 0 or labels.size != max(labels.shape):
        raise BvcoreError(f"{name} must have shape (examples,), not {labels.shape}. If one-hot, pass {name}.argmax(1).")
    return labels.ravel()


def require_none_ignored(labels: np.ndarray, classes: np.ndarray, name: str = "labels") -> None:
    """Torch, scikit-learn and segmentation masks each have a number for examples without a label."""
    found, known = set(np.unique(labels).tolist()), set(classes.tolist())
    for mark, stands_out in ((-100, True), (-1, not found <= {-1, 1}), (255, 254 not in found | known)):
        if mark in found - known and stands_out:
            raise BvcoreError(
                f"{name} holds {mark}, which usually marks an example to ignore. Leave those examples out, or give "
                "their class another number."
            )


def _two_classes(kind: Kind) -> str:
    return f"For one score of two classes, put {'zeros' if kind == 'logits' else '1 - p'} before it as another column."


def _with_seeds_axis(predictions: np.ndarray, kind: Kind, examples: int, trailing: tuple[str, ...]) -> np.ndarray:
    shape, axes = predictions.shape, ", ".join(("splits", "examples", *trailing))
    leading = predictions.ndim - 1 - len(trailing)
    if leading in (0, 1, 2) and shape[leading] == examples:
        if leading == 0 or shape[leading - 1] < 2:
            raise BvcoreError(
                f"{kind} of shape {shape} holds one model per seed, and variance needs at least 2, trained on disjoint "
                f"data. Stack them as ({axes}), or transpose it if its columns are the models."
            )
        return predictions if leading == 2 else predictions[None]
    mend = f" {_two_classes(kind)}" if "classes" in trailing and shape[-1:] == (examples,) else ""
    raise BvcoreError(
        f"{kind} has shape {shape}. It must be ({axes}) or (seeds, {axes}), with {examples} examples.{mend}"
    )


def _whole(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise BvcoreError(f"{name} are not whole numbers. For regression, pass the predictions as values=.")
    return labels.astype(np.int64) if labels.dtype.kind in "biuf" else labels.astype(str)


def _columns(labels: np.ndarray, classes: int, class_names: Any) -> np.ndarray:
    """The column of each label."""
    if class_names is not None:
        names = _names(class_names)
        columns = {name: column for column, name in enumerate(names.ravel().tolist())}
        if names.shape != (classes,) or len(columns) != classes:
            raise BvcoreError(f"class_names must give one name of its own to each of the {classes} columns.")
        if unknown := set(labels.astype(str).tolist()) - set(columns):
            mend = "If the labels are column numbers, leave it out." if labels.dtype.kind == "i" else "Mend either."
            raise BvcoreError(f"The label {min(unknown)!r} is not among class_names. {mend}")
        return np.array([columns[label] for label in labels.astype(str).tolist()])
    if labels.dtype.kind != "i" or labels.min() < 0 or labels.max() >= classes:
        require_none_ignored(labels, np.arange(classes))
        found = np.unique(labels).tolist()
        raise BvcoreError(
            f"The labels run from {found[0]!r} to {found[-1]!r}, and the columns are numbered 0 to {classes - 1}. "
            "Give the label of each column as class_names, in the columns' order."
        )
    return labels


def _check_scores(scores: np.ndarray, kind: Kind) -> None:
    if scores.shape[-1] < 2:
        raise BvcoreError(
            f"{kind} needs a column for every class, and has one. {_two_classes(kind)} For regression, use values=."
        )
    sums_to_one = scores.min() >= 0 and np.abs(scores.sum(-1, dtype=np.float32) - 1).max() <= _ROUNDING
    if kind == "logits" and sums_to_one:
        raise BvcoreError("These logits are not negative and sum to 1. Pass them as probabilities=.")
    if kind == "probabilities" and not sums_to_one:
        raise BvcoreError("These probabilities are negative or do not sum to 1. Pass raw scores or logs as logits=.")
    if scores.min() == -np.inf and (scores.max(-1) == -np.inf).any():
        raise BvcoreError("For some example, every logit is minus infinity. Did a model diverge? Leave it out.")


def _names(class_names: Any) -> np.ndarray:
    return _whole(_array(class_names, "class_names", numeric=False), "class_names").astype(str)


def _class_numbers(labels: np.ndarray, predicted: np.ndarray, class_names: Any) -> tuple[np.ndarray, np.ndarray]:
    true, used = np.unique(labels), np.unique(predicted)
    if class_names is not None:
        labels_named, classes_named = (np.isin(each.astype(str), _names(class_names)).all() for each in (true, used))
        if labels_named and not classes_named:
            raise BvcoreError("classes holds values that class_names lacks. Pass predicted labels, not column numbers.")

    def fits_better(shift: int) -> bool:
        only_then = np.isin(used + shift, true).all() and not np.isin(used, true).all()
        is_whole = len(used) == len(true)
        return bool(only_then and (is_whole or (predicted + shift == labels).mean() > (predicted == labels).mean()))

    shifted = true.dtype.kind == used.dtype.kind == "i" and len(true) > 1 and any(map(fits_better, (-1, 1)))
    # As with ±1 against 0 and 1.
    renamed = class_names is None and len(true) == len(used) == 2 and not np.array_equal(true, used)
    if shifted or renamed or true.dtype.kind != used.dtype.kind or not np.isin(used, true).any():
        raise BvcoreError(
            f"labels run from {true[0]} to {true[-1]}, and classes from {used[0]} to {used[-1]}. Name them alike."
        )
    if class_names is None or not labels_named:
        require_none_ignored(true, used)
    known = np.union1d(true, used)
    return np.searchsorted(known, labels), np.searchsorted(known, predicted)


def _arrays(labels: Any, given: Any, kind: Kind, class_names: Any) -> tuple[np.ndarray, np.ndarray]:
    for indexes in zip(*(frame.axes for frame in _frames(given)), strict=False):
        _require_one_order(indexes, f"The rows or columns of the frames in {kind}")
    if kind == "values":
        require_same_columns(labels, given, "The columns")
    labels = _array(labels, "labels", numeric=True) if kind == "values" else as_labels(labels, "labels")
    predictions = _array(given, kind, kind != "classes")

    if kind == "values":
        if labels.ndim not in (1, 2):
            raise BvcoreError(f"The targets must have shape (examples,) or (examples, outputs), not {labels.shape}.")
        targets = labels.reshape(len(labels), -1).astype(np.float64)
        if targets.shape[1] == 1 and predictions.shape[-1:] == (len(targets),) and predictions.ndim < 4:
            predictions = predictions[..., None]
        predictions = _with_seeds_axis(predictions, kind, len(targets), ("outputs",))
        if predictions.shape[-1] != targets.shape[1]:
            raise BvcoreError(f"values has {predictions.shape[-1]} outputs, and the targets have {targets.shape[1]}.")
        return targets, predictions

    labels = _whole(labels, "labels")
    predictions = _with_seeds_axis(predictions, kind, len(labels), () if kind == "classes" else ("classes",))
    if kind == "classes":
        return _class_numbers(labels, _whole(predictions, kind), class_names)
    _check_scores(predictions, kind)
    return _columns(labels, predictions.shape[-1], class_names), predictions


def check_loss(loss: str, labels: np.ndarray, predictions: np.ndarray, kind: Kind) -> None:
    if loss not in LOSSES_OF[kind]:
        raise BvcoreError(f"{kind} cannot give loss={loss!r}. Choose from {', '.join(LOSSES_OF[kind])}.")
    if loss.startswith("kl"):
        impossible = predictions[:, :, np.arange(len(labels)), labels] == (-np.inf if kind == "logits" else 0)
        if impossible.any():
            raise BvcoreError(
                f"A model gives probability exactly 0 to the true class of example {impossible.any((0, 1)).argmax()}, "
                "so its cross-entropy is infinite. Pass logits from before rounding, or use loss='mse'."
            )


def checked(
    labels: Any, loss: str | None = None, class_names: Any = None, **given: Any
) -> tuple[np.ndarray, np.ndarray, Kind, str]:
    """Labels, predictions with a seeds axis, what kind of numbers those are, and the loss."""
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) != 1 or kinds[0] not in LOSSES_OF:
        found = f", not {' and '.join(kinds)}" if kinds else ""
        raise BvcoreError(f"Give the predictions as exactly one of {', '.join(LOSSES_OF)}{found}.")
    kind = cast(Kind, kinds[0])
    loss = loss or LOSSES_OF[kind][0]
    targets, predictions = _arrays(labels, given[kind], kind, class_names)
    check_loss(loss, targets, predictions, kind)
    return targets, predictions, kind, loss
