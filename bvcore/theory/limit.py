"""Theorem 1 and its corollaries: a two-layer linear network with a random first layer and a ridge second layer.

``gamma`` is width over input dimension, and the ridge penalty is ``lambda0`` times examples over input dimension.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bvcore.errors import BvcoreError


@dataclass(frozen=True)
class Terms:
    bias2: np.ndarray
    variance: np.ndarray

    @property
    def risk(self) -> np.ndarray:
        return self.bias2 + self.variance


def not_negative(name: str, value: ArrayLike) -> np.ndarray:
    array = np.asarray(value, np.float64)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise BvcoreError(f"{name} must be finite and at least 0.")
    return array


def _roots(gamma: np.ndarray, lambda0: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Φ₂ and Φ₃ / 2, without the cancellation that the printed forms have at small λ₀ and large γ."""
    shift = gamma - 1 + lambda0
    phi2 = np.maximum(np.hypot(shift, 2 * np.sqrt(lambda0)), np.finfo(float).tiny)
    return phi2, np.where(shift >= 0, 2 * lambda0 / (phi2 + np.abs(shift)), (phi2 - shift) / 2)


def two_layer_limit(gamma: ArrayLike, lambda0: ArrayLike) -> Terms:
    """Theorem 1: bias² = Φ₃² / 4 and variance = Φ₁ / (2 Φ₂) − (γ − 1) / 2 − bias², for every γ.

    The paper prints another variance for γ ≤ 1, which simulation refutes. The arguments broadcast.

    >>> result = two_layer_limit(1.5, 1.0)
    >>> print(f"{result.bias2:.3f} {result.variance:.3f} {result.risk:.3f}")
    0.250 0.050 0.300
    """
    gamma, lambda0 = not_negative("gamma", gamma), not_negative("lambda0", lambda0)
    phi2, bias = _roots(gamma, lambda0)
    # The same variance as a product of positive factors: bias² (1 − bias) / Φ₂, with 1 − bias = γ / (bias + γ + λ₀).
    return Terms(bias**2, bias**2 * gamma / (bias + gamma + lambda0) / phi2)


def bias_slope(gamma: ArrayLike, lambda0: ArrayLike) -> np.ndarray:
    """Corollary 1: the derivative of bias² by γ, which is −Φ₃² / (2 Φ₂) and never positive."""
    phi2, bias = _roots(not_negative("gamma", gamma), not_negative("lambda0", lambda0))
    return -2 * bias**2 / phi2


def small_ridge_limit(gamma: ArrayLike, lambda0: ArrayLike) -> Terms:
    """Corollary 2: the terms to first order in λ₀. Not valid close to γ = 1."""
    gamma, lambda0 = not_negative("gamma", gamma), not_negative("lambda0", lambda0)
    variance = np.where(gamma < 1, gamma * (1 - gamma) - 2 * gamma * lambda0, 0)
    return Terms(np.maximum(1 - gamma, 0) - variance, variance)


def small_ridge_peak(lambda0: ArrayLike) -> np.ndarray:
    """Corollary 2: the γ of greatest variance, ½ − λ₀. It holds only for tiny λ₀; ``variance_peak`` is exact."""
    return 0.5 - not_negative("lambda0", lambda0)


def variance_peak(lambda0: float) -> float:
    """The γ at which Theorem 1's variance is greatest.

    >>> round(variance_peak(0.1), 3)
    0.478
    """
    from scipy.optimize import minimize_scalar

    def depth(gamma: float) -> float:
        return -float(two_layer_limit(gamma, lambda0).variance)

    return float(
        minimize_scalar(depth, bounds=(0, 1 + float(not_negative("lambda0", lambda0))), options={"xatol": 1e-9}).x
    )
