"""Bias and variance of a scikit-learn estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, indexable  # the first is documented, despite its name
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel, delayed

from bvcore.data import partition
from bvcore.decomposition.arrays import decompose
from bvcore.decomposition.checking import as_labels, require_none_ignored, require_same_columns, require_unmasked
from bvcore.decomposition.estimate import Decomposition
from bvcore.errors import BvcoreError, choices
from bvcore.study.schema import LOSSES

_DECLARE = "Derive the model from ClassifierMixin or RegressorMixin, and list that before BaseEstimator."


def _classifies(estimator: Any) -> bool | None:
    """None if it does not say. Scikit-learn itself overlooks a mixin that is listed after ``BaseEstimator``."""
    if is_regressor(estimator) or isinstance(estimator, RegressorMixin):
        return False
    signs = is_classifier(estimator), isinstance(estimator, ClassifierMixin), hasattr(estimator, "predict_proba")
    return any(signs) or None


def _indexable(part: str, x: Any, y: Any) -> Any:
    for name, value in {f"{part}_x": x, f"{part}_y": y}.items():
        require_unmasked(value, name)
    try:
        return indexable(x, y)
    except ValueError as error:
        raise BvcoreError(f"{part}_x and {part}_y must agree. {error}") from None


def _class_names(train_y: np.ndarray, test_y: np.ndarray) -> np.ndarray:
    """Of both sets, unless these name their classes differently."""
    names, numbers = np.unique(np.concatenate([train_y, test_y]), return_inverse=True)
    in_train, in_test = (np.bincount(part, minlength=len(names)) for part in np.split(numbers, [len(train_y)]))
    require_none_ignored(names, names[in_train > 0], "test_y")
    # A rare class may turn up only in the test set, about as often as classes of one example do in training.
    unseen, expected = in_test[in_train == 0].sum(), (1 + (in_train == 1).sum()) * len(test_y) / len(train_y)
    if not in_test.all() and unseen > min(3 + 3 * expected, len(test_y) - 1):
        raise BvcoreError(
            f"Only train_y has the label {names[in_test == 0][0].item()!r}, and only test_y has "
            f"{names[in_train == 0][0].item()!r}. Name the classes alike."
        )
    return names


def _predictions(estimator: Any, x: Any, y: Any, test_x: Any, stream: Any, names: np.ndarray | None) -> Any:
    fresh = clone(estimator)
    # One random_state for all models would hide variance, and one for all members of an ensemble would make them alike.
    seeded = [name for name in fresh.get_params() if name.split("__")[-1] == "random_state"]
    fresh.set_params(**{name: stream.randint(2**31) for name in seeded})
    fresh.fit(x, y)
    if names is None:
        return fresh.predict(test_x)
    if not hasattr(fresh, "classes_"):
        raise BvcoreError(f"{type(fresh).__name__}.fit must set classes_, the label of each column of predict_proba.")
    seen = fresh.predict_proba(test_x)
    probabilities = np.zeros((len(seen), len(names)))  # a class that the split lacks gets 0
    probabilities[:, np.searchsorted(names, as_labels(fresh.classes_, "classes_"))] = seen
    return probabilities


def measure(
    estimator: Any,
    train_x: Any,
    train_y: Any,
    test_x: Any,
    test_y: Any,
    *,
    loss: str | None = None,
    splits: int = 2,
    seeds: int = 3,
    train_size: int | None = None,
    stratify: bool | ArrayLike = False,
    n_jobs: int | None = None,
) -> Decomposition:
    """Fit a fresh clone on each of ``bvcore.splits``, and decompose the clones' predictions on the test set.

    ``loss`` is ``mse`` by default, or ``zero_one`` for a classifier without ``predict_proba``. Each clone, and
    each of its parts, gets a ``random_state`` of its own, so the result includes training randomness. It repeats
    unless the estimator also draws from elsewhere, as a ``cv`` that shuffles without a seed does.

    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.arange(20.0)[:, None]
    >>> round(measure(LinearRegression(), x, 2 * x[:, 0], x, 2 * x[:, 0]).risk, 9)
    0.0
    """
    classifies, has_probabilities = _classifies(estimator), hasattr(estimator, "predict_proba")
    loss = loss or ("zero_one" if classifies and not has_probabilities else "mse")
    possible = ("mse",) if not classifies else LOSSES if has_probabilities else ("zero_one",)
    if loss not in possible:
        mend = _DECLARE if classifies is None else choices(loss, possible)
        raise BvcoreError(f"{type(estimator).__name__} cannot give loss={loss!r}. {mend}")
    train_x, train_y = _indexable("train", train_x, train_y)
    test_x, test_y = _indexable("test", test_x, test_y)
    require_same_columns(train_y, test_y, "The columns of train_y and test_y")
    labels = as_labels(train_y, "train_y") if classifies else train_y
    names = _class_names(labels, as_labels(test_y, "test_y")) if classifies else None

    kind = "values" if not classifies else "classes" if loss == "zero_one" else "probabilities"
    strata = stratify if np.ndim(stratify) else labels if stratify else None
    rows = partition.splits(len(train_y), splits, seeds, train_size, strata)
    predictions = Parallel(n_jobs)(
        delayed(_predictions)(
            estimator,
            _safe_indexing(train_x, rows[seed, split]),
            _safe_indexing(train_y, rows[seed, split]),
            _safe_indexing(test_x, np.arange(len(test_y))),  # a copy, as an estimator may transform it in place
            partition.random_stream(partition.Purpose.WEIGHTS, seed, split),
            names if kind == "probabilities" else None,
        )
        for seed, split in np.ndindex(seeds, splits)
    )
    if classifies is None and "continuous" not in type_of_target(train_y) and np.isin(predictions, train_y).all():
        raise BvcoreError(f"{type(estimator).__name__} predicts only labels, which may be classes. {_DECLARE}")
    stacked: Any = {kind: np.reshape(predictions, (seeds, splits, *np.shape(predictions[0])))}
    return decompose(test_y, loss=loss, class_names=names, **stacked)
