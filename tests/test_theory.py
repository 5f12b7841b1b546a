"""Each closed form against a computation that shares nothing with it."""

import numpy as np
import pytest

from bvcore import BvcoreError, theory


@pytest.mark.parametrize(
    ("lambda0", "gamma", "bias2", "variance"),
    [
        (0.01, 0.5, 0.259715, 0.240642),
        (0.1, 0.25, 0.605998, 0.148033),
        (1, 0.1, 0.904875, 0.022029),
        (1, 0.5, 0.609612, 0.064826),
        (1, 1.5, 0.25, 0.05),
        (0.1, 3, 0.002170, 0.000943),
    ],
)
def test_theorem_1(lambda0, gamma, bias2, variance):
    limit = theory.two_layer_limit(gamma, lambda0)
    assert (limit.bias2, limit.variance) == pytest.approx((bias2, variance), abs=1e-6)
    # With unlimited examples, each eigenvalue s of WᵀW leaves λ₀ / (s + λ₀) of its direction unlearnt.
    first = np.random.default_rng(0).normal(size=(round(gamma * 400), 400)) / 20
    unlearnt = lambda0 / (np.linalg.eigvalsh(first.T @ first) + lambda0)
    assert (limit.bias2, limit.variance) == pytest.approx((unlearnt.mean() ** 2, unlearnt.var()), abs=0.003)


def test_theorem_1_survives_cancellation_and_broadcasts():
    limit = theory.two_layer_limit([[1e3], [1e6]], [1e-9, 1e-12])
    gamma, lambda0 = np.broadcast_arrays([[1e3], [1e6]], [1e-9, 1e-12])
    np.testing.assert_allclose(limit.bias2, (lambda0 / (gamma - 1)) ** 2, rtol=1e-6)
    np.testing.assert_allclose(limit.variance, limit.bias2 / (gamma - 1), rtol=1e-6)


def test_corollary_1_is_the_slope_of_the_bias():
    gamma = np.linspace(0.1, 3, 30)
    rise = theory.two_layer_limit(gamma + 1e-6, 0.1).bias2 - theory.two_layer_limit(gamma - 1e-6, 0.1).bias2
    np.testing.assert_allclose(theory.bias_slope(gamma, 0.1), rise / 2e-6, rtol=1e-5)


def test_corollary_2_holds_to_first_order():
    gamma = [0.2, 0.5, 0.7, 1.5]
    exact, first_order = theory.two_layer_limit(gamma, 1e-4), theory.small_ridge_limit(gamma, 1e-4)
    np.testing.assert_allclose([first_order.variance, first_order.risk], [exact.variance, exact.risk], atol=2e-6)
    assert theory.variance_peak(1e-4) == pytest.approx(theory.small_ridge_peak(1e-4), abs=2e-6)
    assert [theory.variance_peak(0.01), theory.variance_peak(0.1)] == pytest.approx([0.492, 0.478], abs=5e-4)


@pytest.mark.parametrize("simulate", [theory.two_layer_finite, theory.two_layer_gradient_descent])
def test_simulations_approach_the_limit(simulate):
    found, limit = simulate([0.3, 1.5], 0.1, 800, 30, trials=200), theory.two_layer_limit([0.3, 1.5], 0.1)
    np.testing.assert_allclose([found.bias2, found.variance], [limit.bias2, limit.variance], atol=0.02)


@pytest.mark.parametrize("simulate", [theory.two_layer_finite, theory.two_layer_gradient_descent])
def test_simulations_do_not_round_gamma_to_a_whole_width(simulate):
    gamma = [0.01, 0.02, 0.05]
    found, limit = simulate(gamma, 0.1, 800, 30, trials=200), theory.two_layer_limit(gamma, 0.1)
    np.testing.assert_allclose(found.variance, limit.variance, rtol=0.1)


def test_both_designs_match_fitting_noisy_labels():
    rng, examples, dimension, width, problems, fits = np.random.default_rng(0), 6, 8, 4, 2000, 20

    def fitted(design):
        fresh = fits if design == "random" else 1
        x, first = (rng.normal(size=(problems, fresh, rows, dimension)) / dimension**0.5 for rows in (examples, width))
        theta = rng.normal(size=(problems, 1, dimension, 1))
        y, features = x @ theta + 0.5 * rng.normal(size=(problems, fits, examples, 1)), x @ first.mT
        second = np.linalg.solve(features.mT @ features + 0.1 * examples / dimension * np.eye(width), features.mT @ y)
        return np.square(first.mT @ second - theta).mean(), (first.mT @ second).var(1, ddof=1).mean()

    found = {}
    for design in ("random", "fixed"):
        found[design] = theory.two_layer_finite(0.5, 0.1, examples, dimension, noise=0.5, design=design, trials=2000)
        assert (found[design].risk, found[design].variance) == pytest.approx(fitted(design), rel=0.04)
    assert found["fixed"].bias2 > found["random"].bias2


@pytest.mark.parametrize(("columns", "penalty"), [([0], 0), ([0, 1], 0), ([0, 1, 2], 0), ([0, 1, 2], 8)])
def test_classical_estimators(columns, penalty):
    rng = np.random.default_rng(0)
    x, beta = rng.normal(size=(15, 3)) + 0.5, np.array([1.0, -2.0, 0.0])
    y, used = (x @ beta)[:, None] + 1.5 * rng.normal(size=(15, 200_000)), x[:, columns]
    estimates = np.zeros((3, y.shape[1]))
    estimates[columns] = np.linalg.solve(used.T @ used + penalty * np.eye(len(columns)), used.T @ y)
    exact = theory.ridge(x, beta, 1.5, penalty) if penalty else theory.least_squares(x, beta, 1.5, columns)
    np.testing.assert_allclose(exact.bias, estimates.mean(1) - beta, atol=0.005)
    np.testing.assert_allclose(exact.covariance, np.cov(estimates), atol=0.005)


def test_ridge_with_more_features_than_examples_tends_to_the_shortest_fit():
    x, beta = np.random.default_rng(0).normal(size=(20, 100)), np.ones(100)
    found, shortest = theory.ridge(x, beta, 1.0, 1e-10), np.linalg.pinv(x)
    np.testing.assert_allclose(found.bias, shortest @ x @ beta - beta, atol=1e-9)
    np.testing.assert_allclose(found.covariance, shortest @ shortest.T, atol=1e-9)


def test_impossible_arguments_are_refused():
    with pytest.raises(BvcoreError, match="gamma must be"):
        theory.two_layer_limit(-1, 0.1)
    with pytest.raises(BvcoreError, match="linearly dependent"):
        theory.least_squares(np.ones((5, 2)), [1, 1], 1)
