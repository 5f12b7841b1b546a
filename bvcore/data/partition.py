"""Which examples a model trains on, and with which labels. Both follow from the data and the seed alone."""

from enum import IntEnum
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bvcore.errors import BvcoreError
from bvcore.study.model import Model


class Purpose(IntEnum):
    """Keeps the random streams apart. Stored models depend on these numbers."""

    PARTITION = 1
    HALVES = 2
    LABEL_NOISE = 3
    WEIGHTS = 4
    EPOCH = 5
    HOLD_OUT = 6
    PREDICTION = 7


def random_stream(purpose: Purpose, *numbers: int) -> np.random.RandomState:
    # NumPy promises that RandomState's draws never change; it does not promise that of Generator.
    return np.random.RandomState(np.random.PCG64([purpose, *numbers]))


def _shuffled(pool_size: int, seed: int, classes: np.ndarray | None) -> np.ndarray:
    """The pool in the order in which splits are cut from it. With ``classes``, every stretch has their proportions."""
    stream = random_stream(Purpose.PARTITION, seed)
    order = stream.permutation(pool_size)
    if classes is None:
        return order
    _, numbers, counts = np.unique(classes[order], return_inverse=True, return_counts=True)
    evenly_spaced = [(np.arange(count) + stream.random_sample()) / count for count in counts]
    place = np.empty(pool_size)
    place[np.argsort(numbers, kind="stable")] = np.concatenate(evenly_spaced)
    return order[np.argsort(place, kind="stable")]


def splits(
    pool_size: int, splits: int = 2, seeds: int = 3, train_size: int | None = None, stratify: ArrayLike | None = None
) -> np.ndarray:
    """The row numbers to train on, shaped (seeds, splits, train_size). They are the ones that a study uses.

    The splits of one seed are disjoint. ``stratify`` takes the pool's labels, and keeps their proportions.

    >>> splits(100, splits=4, seeds=3).shape
    (3, 4, 25)
    """
    for number in (pool_size, splits, seeds, train_size or 0):
        if not isinstance(number, Integral):
            raise BvcoreError(f"Sizes and counts must be whole numbers of type int, not {number!r}.")
    if splits < 2 or seeds < 1:
        raise BvcoreError(f"Variance needs at least 2 splits and 1 seed, not {splits} and {seeds}.")
    size = pool_size // splits if train_size is None else train_size
    if not 1 <= size <= pool_size // splits:
        raise BvcoreError(
            f"{splits} splits of {size} do not fit in a pool of {pool_size}. Use fewer or smaller splits."
        )
    classes = None if stratify is None else np.asarray(stratify)
    if classes is not None and classes.shape != (pool_size,):
        raise BvcoreError(f"stratify needs one label for each of the {pool_size} examples, not shape {classes.shape}.")
    try:
        orders = [_shuffled(pool_size, seed, classes) for seed in range(seeds)]
    except TypeError:  # they cannot be sorted
        raise BvcoreError("stratify has missing labels, or mixes text with numbers. Fill in or convert them.") from None
    return np.stack([order[: splits * size].reshape(splits, size) for order in orders])


def training_set(model: Model, pool_targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A model's row numbers in the pool, and the targets that it trains on."""
    setup, rows = model.setup, np.arange(len(pool_targets))
    if setup.pool != "all":
        rows, half = random_stream(Purpose.HALVES).permutation(rows), len(rows) // 2
        rows = rows[:half] if setup.pool == "first_half" else rows[half : 2 * half]
    order = _shuffled(len(rows), model.seed, pool_targets[rows] if setup.stratify else None)
    rows = rows[order[model.split * setup.train_size :][: setup.train_size]]
    if setup.label_noise:
        stream = random_stream(Purpose.LABEL_NOISE, model.seed)
        redrawn = stream.random_sample(len(pool_targets)) < setup.label_noise
        pool_targets = np.where(redrawn, stream.randint(setup.data.num_outputs, size=len(redrawn)), pool_targets)
    return rows, pool_targets[rows]
