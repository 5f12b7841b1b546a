"""The two-layer model at finite size: x ~ N(0, I/d), y = xᵀθ, and a first layer W with N(0, 1/d) entries.

The width is ``gamma`` × d. Where that is not whole, the results are interpolated between the two nearest widths.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bvcore.errors import BvcoreError
from bvcore.theory.limit import Terms, not_negative


def _check(lambda0: float, examples: int, dimension: int, trials: int) -> None:
    if np.ndim(lambda0) or not (lambda0 > 0 and min(examples, dimension) >= 1 and trials >= 2):
        raise BvcoreError(
            "A simulation needs one lambda0 above 0, at least 1 example and dimension, and at least 2 trials."
        )


def _widths(gamma: ArrayLike, dimension: int) -> np.ndarray:
    return np.round(not_negative("gamma", gamma) * dimension, 9)  # or 0.14 × 50 would not be whole


def _over_widths(widths: np.ndarray, terms_at: Callable[[int], tuple[float, float]]) -> Terms:
    whole = np.union1d(np.floor(widths), np.ceil(widths))
    simulated = np.transpose([terms_at(int(width)) for width in whole])
    return Terms(*(np.interp(widths, whole, term) for term in simulated))


def _draw(rng: np.random.Generator, trials: int, rows: int, dimension: int) -> np.ndarray:
    return rng.normal(scale=dimension**-0.5, size=(trials, rows, dimension))


def _draw_gram(rng: np.random.Generator, trials: int, examples: int, dimension: int) -> np.ndarray:
    """XᵀX for each trial. All the X at once could take gigabytes."""
    return np.concatenate([x.mT @ x for x in (_draw(rng, 1, examples, dimension) for _ in range(trials))])


def two_layer_finite(
    gamma: ArrayLike,
    lambda0: float,
    examples: int,
    dimension: int = 64,
    *,
    noise: float = 0.0,
    design: Literal["random", "fixed"] = "random",
    trials: int = 100,
    seed: int = 0,
) -> Terms:
    """Ridge regression on the second layer, averaged exactly over θ ~ N(0, I), and by simulation over inputs and W.

    ``noise`` is the standard deviation of the training labels. A ``fixed`` design holds the inputs and W still, so
    that only this noise counts as variance; the risk is the same in both designs.
    """
    _check(lambda0, examples, dimension, trials)
    if design not in ("random", "fixed"):
        raise BvcoreError(f"design is 'random' or 'fixed', not {design!r}.")
    rng, identity = np.random.default_rng(seed), np.eye(dimension)
    gram, widths = _draw_gram(rng, trials, examples, dimension), _widths(gamma, dimension)
    # Narrower networks take the first rows of one draw, which makes the curves smooth.
    widest = _draw(rng, trials, math.ceil(widths.max()), dimension)

    def terms_at(width: int) -> tuple[float, float]:
        kernel = widest[:, :width].mT @ widest[:, :width]
        gain = np.linalg.solve(kernel @ gram + lambda0 * examples / dimension * identity, kernel)
        recovered = gain @ gram  # the network's weights on x are recovered @ θ, plus noise
        missed = np.square(identity - recovered).sum((1, 2)).mean() / dimension
        from_noise = noise**2 * (recovered * gain).sum((1, 2)).mean() / dimension
        if design == "fixed":
            return missed, from_noise
        shortfall = 1 - np.trace(recovered, axis1=1, axis2=2) / dimension  # by symmetry, the mean is a multiple of I
        bias2 = shortfall.mean() ** 2 - shortfall.var(ddof=1) / trials
        return bias2, missed + from_noise - bias2

    return _over_widths(widths, terms_at)


def two_layer_gradient_descent(
    gamma: ArrayLike,
    lambda0: float = 0.1,
    examples: int = 800,
    dimension: int = 30,
    *,
    trials: int = 200,
    seed: int = 0,
) -> Terms:
    """Train the second layer by gradient descent with weight decay, for one θ with ‖θ‖² = d, and measure."""
    _check(lambda0, examples, dimension, trials)
    rng, penalty = np.random.default_rng(seed), lambda0 * examples / dimension
    theta = rng.normal(size=(dimension, 1))
    theta *= np.sqrt(dimension) / np.linalg.norm(theta)

    def terms_at(width: int) -> tuple[float, float]:
        gram, first = _draw_gram(rng, trials, examples, dimension), _draw(rng, trials, width, dimension)
        moments = first @ gram
        curvature, pull = moments @ first.mT + penalty * np.eye(width), moments @ theta
        steepest = np.linalg.eigvalsh(curvature).max(initial=penalty)
        second = np.zeros_like(pull)
        for _ in range(int(np.ceil(15 * steepest / penalty))):  # the slowest direction shrinks by e¹⁵
            second -= (curvature @ second - pull) / steepest
        weights = first.mT @ second
        variance = weights.var(0, ddof=1).mean()
        return np.square(weights - theta).mean() - variance, variance

    return _over_widths(_widths(gamma, dimension), terms_at)
