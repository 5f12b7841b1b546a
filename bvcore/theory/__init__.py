"""The paper's two-layer linear model, and the classical trade-off. Needs no data and no training."""

from bvcore.theory.classical import CoefficientError, least_squares, ridge
from bvcore.theory.limit import Terms, bias_slope, small_ridge_limit, small_ridge_peak, two_layer_limit, variance_peak
from bvcore.theory.simulation import two_layer_finite, two_layer_gradient_descent

__all__ = [
    "CoefficientError",
    "Terms",
    "bias_slope",
    "least_squares",
    "ridge",
    "small_ridge_limit",
    "small_ridge_peak",
    "two_layer_finite",
    "two_layer_gradient_descent",
    "two_layer_limit",
    "variance_peak",
]
