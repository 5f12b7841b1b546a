"""Bias and variance of a scikit-learn estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing, get_tags, indexable  # the first is documented, despite its name
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel, delayed

from bvcore.data import partition
from bvcore.decomposition.arrays import decompose
from bvcore.decomposition.checking import as_labels, require_none_ignored, require_same_columns, require_unmasked
from bvcore.decomposition.clones import declares_classifier, require_trainable, seeded_clone
from bvcore.decomposition.estimate import Decomposition
from bvcore.decomposition.estimators import Kind
from bvcore.errors import BvcoreError, choices
from bvcore.study.schema import LOSSES

_DECLARE = "Derive the model from ClassifierMixin or RegressorMixin, and list that before BaseEstimator."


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
    # A rare class may turn up only in the test set, about as often as classes of one example do in training.
    unseen, expected = in_test[in_train == 0].sum(), (1 + (in_train == 1).sum()) * len(test_y) / len(train_y)
    if not in_test.all() and unseen > min(3 + 3 * expected, len(test_y) - 1):
        raise BvcoreError(
            f"Only train_y has the label {names[in_test == 0][0].item()!r}, and only test_y has "
            f"{names[in_train == 0][0].item()!r}. Name the classes alike."
        )
    return names


def _inputs(estimator: Any, train_x: Any, test_x: Any, rows: np.ndarray, tested: int) -> list[Any]:
    """Both are copies, as an estimator may transform them in place."""
    both = [_safe_indexing(train_x, rows), _safe_indexing(test_x, np.arange(tested))]
    is_kernel = get_tags(estimator).input_tags.pairwise  # with a column for each training example
    return [_safe_indexing(x, rows, axis=1) for x in both] if is_kernel else both


def _predictions(fresh: Any, x: Any, test_x: Any, y: Any, kind: Kind, names: Any) -> tuple[Any, np.ndarray]:
    """With the classes that it has learnt."""
    fresh.fit(x, y)
    if kind == "values":
        return fresh.predict(test_x), np.empty(0)
    learnt = as_labels(getattr(fresh, "classes_", y), "classes_")
    if kind == "classes":
        return np.ravel(fresh.predict(test_x)), learnt
    if not hasattr(fresh, "predict_proba"):  # some have it only once they are fitted
        raise BvcoreError(f"{type(fresh).__name__} has no predict_proba. Use loss='zero_one'.")
    if not hasattr(fresh, "classes_"):
        raise BvcoreError(f"{type(fresh).__name__} has predict_proba, but no classes_ after fit. {_DECLARE}")
    seen = fresh.predict_proba(test_x)
    probabilities = np.zeros((len(seen), len(names)))  # a class that the split lacks gets 0
    probabilities[:, np.searchsorted(names, learnt)] = seen
    return probabilities, learnt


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
    each of its parts, gets a seed of its own, so the result includes training randomness. It repeats
    unless the estimator also draws from elsewhere, as a ``cv`` that shuffles without a seed does.

    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.arange(20.0)[:, None]
    >>> round(measure(LinearRegression(), x, 2 * x[:, 0], x, 2 * x[:, 0]).risk, 9)
    0.0
    """
    require_trainable(estimator)
    train_x, train_y = _indexable("train", train_x, train_y)
    test_x, test_y = _indexable("test", test_x, test_y)
    require_same_columns(train_y, test_y, "The columns of train_y and test_y")
    declared, has_probabilities = declares_classifier(estimator), hasattr(estimator, "predict_proba")
    is_doubtful = declared is None and "continuous" not in type_of_target(train_y)
    classifies = declared or (is_doubtful and has_probabilities)
    loss = loss or ("zero_one" if classifies and not has_probabilities else "mse")
    if loss not in (possible := LOSSES if classifies else ("mse",)):
        mend = _DECLARE if is_doubtful and not classifies else choices(loss, possible)
        raise BvcoreError(f"{type(estimator).__name__} cannot give loss={loss!r}. {mend}")
    labels = as_labels(train_y, "train_y") if classifies else train_y
    names = _class_names(labels, as_labels(test_y, "test_y")) if classifies else None

    kind: Kind = "values" if not classifies else "classes" if loss == "zero_one" else "probabilities"
    strata = stratify if np.ndim(stratify) else labels if stratify else None
    rows = partition.splits(len(train_y), splits, seeds, train_size, strata)
    fitted = Parallel(n_jobs)(
        delayed(_predictions)(
            seeded_clone(estimator, partition.random_stream(partition.Purpose.WEIGHTS, *model)),
            *_inputs(estimator, train_x, test_x, rows[model], len(test_y)),
            _safe_indexing(train_y, rows[model]),
            kind,
            names,
        )
        for model in np.ndindex(seeds, splits)
    )
    predictions, learnt = zip(*fitted, strict=True)
    if classifies:
        require_none_ignored(as_labels(test_y, "test_y"), np.concatenate(learnt), "test_y")
    elif is_doubtful and np.isin(predictions, train_y).all():
        raise BvcoreError(f"{type(estimator).__name__} predicts only labels, which may be classes. {_DECLARE}")
    stacked: Any = {kind: np.reshape(predictions, (seeds, splits, *np.shape(predictions[0])))}
    return decompose(test_y, loss=loss, class_names=names, **stacked)
