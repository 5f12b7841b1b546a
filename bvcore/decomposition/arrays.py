"""Bias and variance of predictions from any framework."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bvcore.decomposition.checking import checked
from bvcore.decomposition.estimate import Decomposition
from bvcore.decomposition.estimators import estimate
from bvcore.decomposition.examples import agreement, by_class, top_by_seed
from bvcore.decomposition.sources import VarianceSources, analyse
from bvcore.errors import BvcoreError


def decompose(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    values: ArrayLike | None = None,
    loss: str | None = None,
    class_names: ArrayLike | None = None,
) -> Decomposition:
    """Split the risk of models trained on disjoint data into bias² and variance.

    The keyword says what the predictions are. The seeds axis is optional. Models of one seed must have trained on
    disjoint examples, each with training randomness of its own; models of different seeds may share examples.

    Args:
        labels: (examples,) true classes, or (examples,) or (examples, outputs) regression targets.
        logits: (seeds, splits, examples, classes) scores before softmax, or log-probabilities.
        probabilities: (seeds, splits, examples, classes).
        classes: (seeds, splits, examples) predicted labels, for ``zero_one`` only.
        values: (seeds, splits, examples) or (seeds, splits, examples, outputs), for ``mse`` only.
        loss: ``mse`` (the default), whose variance is Σ‖f − mean f‖² / (splits − 1) within each seed; ``kl``, the
            paper's estimator for cross-entropy; ``kl_jackknife``, which corrects its underestimate; or ``zero_one``.
        class_names: The label of each column, unless the labels are column numbers.

    >>> result = decompose([1.0, 2.0], values=[[0.0, 2.0], [2.0, 4.0]])
    >>> result.risk, result.bias2, result.variance
    (1.5, -0.5, 2.0)
    """
    given = {"logits": logits, "probabilities": probabilities, "classes": classes, "values": values}
    targets, predictions, kind, loss = checked(labels, loss, class_names, **given)
    return estimate(targets, predictions, kind, [loss])[0]


def decompose_epochs(labels: ArrayLike, **arguments: Any) -> dict[int, Decomposition]:
    """``decompose`` over training time. The predictions are a mapping from epoch to array.

    >>> by_epoch = decompose_epochs([1.0], values={1: [[0.0], [2.0]], 5: [[1.0], [1.0]]})
    >>> {epoch: result.variance for epoch, result in by_epoch.items()}
    {1: 2.0, 5: 0.0}
    """
    kinds = [name for name, value in arguments.items() if isinstance(value, Mapping)]
    if len(kinds) != 1:
        raise BvcoreError("Give the predictions as one mapping from epoch to array, such as logits={10: z, 20: w}.")
    by_epoch = arguments.pop(kinds[0])
    return {epoch: decompose(labels, **{kinds[0]: by_epoch[epoch]}, **arguments) for epoch in sorted(by_epoch)}


def decompose_classes(labels: ArrayLike, **arguments: Any) -> dict[Any, Decomposition]:
    """``decompose`` on the test examples of each class.

    >>> by_class = decompose_classes(["a", "b"], classes=[["a", "a"], ["a", "b"], ["a", "b"]])
    >>> round(by_class["b"].variance, 3)
    0.333
    """
    targets, predictions, kind, loss = checked(labels, **arguments)
    if kind == "values":
        raise BvcoreError("Regression targets have no classes. Use decompose(...).per_example.")
    names = dict(zip(targets.tolist(), np.ravel(labels).tolist(), strict=True))
    return {names[number]: result for number, result in by_class(targets, predictions, kind, loss).items()}


def ranking_agreement(labels: ArrayLike, top: int = 100, **arguments: Any) -> dict[str, float]:
    """For bias² and variance, the share of their ``top`` highest examples that two seeds have in common.

    Takes the arguments of ``decompose``. By chance the share would be top / examples. It is NaN with one seed, and
    for ``zero_one`` with two splits.
    """
    targets, predictions, kind, loss = checked(labels, **arguments)
    if not 1 <= top <= len(targets):
        raise BvcoreError(f"top must lie between 1 and the {len(targets)} examples, not {top}.")
    return {term: agreement(chosen) for term, chosen in top_by_seed(targets, predictions, kind, loss, top).items()}


def variance_sources(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    values: ArrayLike | None = None,
    class_names: ArrayLike | None = None,
) -> VarianceSources:
    """Split the MSE variance into the training ``sample``, the ``training`` randomness and their ``interaction``.

    The predictions have the axes (splits, replicates, examples, ...). A replicate is one choice of initial weights
    and batch order, and is used on every split.

    >>> variance_sources([0.0], values=[[[0.0], [0.0]], [[2.0], [2.0]]])
    VarianceSources(sample=2.0, training=0.0, interaction=0.0)
    """
    given = {"logits": logits, "probabilities": probabilities, "values": values}
    targets, predictions, kind, _ = checked(labels, "mse", class_names, **given)
    if len(predictions) < 2:
        raise BvcoreError("Sources of variance need at least 2 splits and 2 replicates, as the first two axes.")
    return analyse(targets, predictions, kind)
