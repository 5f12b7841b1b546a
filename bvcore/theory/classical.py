"""The classical trade-off: estimating β from y = Xβ + noise, for a fixed X."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bvcore.errors import BvcoreError
from bvcore.theory.limit import not_negative


@dataclass(frozen=True)
class CoefficientError:
    """Of the estimated coefficients. The three totals are squared distances from β."""

    bias: np.ndarray
    covariance: np.ndarray

    @property
    def bias2(self) -> float:
        return float(self.bias @ self.bias)

    @property
    def variance(self) -> float:
        return float(np.trace(self.covariance))

    @property
    def risk(self) -> float:
        return self.bias2 + self.variance


def _problem(x: ArrayLike, beta: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, beta = np.asarray(x, float), np.asarray(beta, float)
    if x.ndim != 2 or beta.shape != x.shape[1:]:
        raise BvcoreError(f"x must be (examples, features) and beta (features,), not {x.shape} and {beta.shape}.")
    return x, beta


def _check_rank(x: np.ndarray) -> None:
    if np.linalg.matrix_rank(x) < x.shape[1]:
        raise BvcoreError("The fitted columns are linearly dependent. Drop some, or use ridge with a penalty above 0.")


def least_squares(
    x: ArrayLike, beta: ArrayLike, noise: float, columns: Sequence[int] | None = None
) -> CoefficientError:
    """Fit only ``columns``; the other coefficients are estimated as 0. ``noise`` is a standard deviation.

    Leaving out a column that matters biases the rest by (X₁ᵀX₁)⁻¹ X₁ᵀX₂ β₂. Fitting one that does not adds variance.
    """
    x, beta = _problem(x, beta)
    chosen = list(range(len(beta)) if columns is None else columns)
    _check_rank(x[:, chosen])
    estimator = np.zeros(x.T.shape)
    estimator[chosen] = np.linalg.pinv(x[:, chosen])
    return CoefficientError(estimator @ (x @ beta) - beta, noise**2 * estimator @ estimator.T)


def ridge(x: ArrayLike, beta: ArrayLike, noise: float, penalty: float) -> CoefficientError:
    """Along an eigenvector of XᵀX with eigenvalue s, the bias is −λ/(s + λ) of β and the variance σ² s/(s + λ)².

    >>> ridge([[1.0]], [2.0], noise=1.0, penalty=1.0).risk
    1.25
    """
    x, beta = _problem(x, beta)
    if not_negative("penalty", penalty) == 0:
        _check_rank(x)
    # Not from XᵀX itself, whose rounding a small penalty would blow up.
    _, roots, vectors = np.linalg.svd(x, full_matrices=False)
    estimator = vectors.T * roots / (roots**2 + penalty)
    return CoefficientError(estimator @ (roots * (vectors @ beta)) - beta, noise**2 * estimator @ estimator.T)
