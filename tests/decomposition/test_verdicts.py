import numpy as np
import pytest

import bvcore
from bvcore.decomposition import verdicts
from bvcore.decomposition.estimate import Estimate
from bvcore.decomposition.verdicts import Curve


def curve(heights, rng=None, design=(3, 4)):
    """The variance of models whose true variance is ``heights``, with a strength of its own for each model."""
    rng = rng or np.random.default_rng(0)
    difficulty = rng.exponential(size=400)

    def variance(height):
        values = rng.normal(size=(*design, 400)) * np.sqrt(height * difficulty) * rng.normal(1, 0.03, (*design, 1))
        return bvcore.decompose(np.zeros(400), values=values).variance_estimate

    return Curve([2**power for power in range(len(heights))], list(map(variance, heights)))


@pytest.mark.parametrize(
    ("heights", "verdict", "finding"),
    [
        ([1, 3, 9, 3, 1], "supported", "peaks at width 4."),
        ([1, 9, 9.5, 1], "supported", "peaks at width 4, and is not significantly lower at 2."),
        ([1, 9, 2, 9, 1], "contradicted", "dips"),
        ([1, 3, 9, 27], "inconclusive", "No inner width"),
        ([5], "inconclusive", "only one width"),
    ],
)
def test_unimodal(heights, verdict, finding):
    found = verdicts.unimodal(curve(heights))
    assert found.verdict == verdict
    assert finding in found.finding


@pytest.mark.parametrize(
    ("heights", "verdict"), [([9, 3, 3, 1], "supported"), ([9, 2, 6, 1], "contradicted"), ([2, 2, 2], "inconclusive")]
)
def test_falls(heights, verdict):
    assert verdicts.monotone(curve(heights), -1).verdict == verdict


@pytest.mark.parametrize(
    ("heights", "verdict", "finding"),
    [
        ([27, 9, 3, 1], "supported", "Monotone"),
        ([27, 3, 9, 1], "supported", "Double descent"),
        ([3, 9, 1], "supported", "Unimodal"),
        ([9, 1, 9], "contradicted", "no second descent"),
        ([1, 9, 1, 9], "contradicted", "rises again"),
        ([3, 3, 3], "inconclusive", "None of the three"),
    ],
)
def test_shape_of_the_risk(heights, verdict, finding):
    found = verdicts.risk_shape(curve(heights))
    assert found.verdict == verdict
    assert finding in found.finding


@pytest.mark.parametrize("design", [(3, 2), (1, 5)])
def test_flat_noise_is_not_called_unimodal(design):
    rng = np.random.default_rng(1)
    found = [verdicts.unimodal(curve([1] * 8, rng, design)).verdict for _ in range(200)]
    assert found.count("inconclusive") >= 0.97 * len(found)


def bias_curve(rng, means, seeds, luck):
    """Each seed has ``luck`` of its own, which moves all examples alike."""

    def estimate(mean):
        by_seed = rng.normal(mean, luck, seeds)
        return Estimate(by_seed.mean() + rng.normal(0, 0.1, 500), (by_seed.sum() - by_seed) / (seeds - 1))

    return Curve(range(len(means)), list(map(estimate, means)))


@pytest.mark.parametrize("seeds", [2, 3])
def test_seeds_that_agree_by_chance_contradict_nothing(seeds):
    rng = np.random.default_rng(2)
    found = [verdicts.monotone(bias_curve(rng, [1] * 13, seeds, 0.05), -1).verdict for _ in range(100)]
    assert found.count("contradicted") <= 2


def test_a_rise_that_two_seeds_cannot_prove_still_bars_the_opposite_claim():
    rising = bias_curve(np.random.default_rng(3), [2, 1, 1.2, *[0.5] * 10], 2, 0.002)
    assert verdicts.monotone(rising, -1) == ("inconclusive", "It may rise (1 → 2). More seeds would tell.")
    assert "may fall, rise and fall" in verdicts.risk_shape(rising).finding


def test_ends_that_differ_the_other_way_are_not_called_alike():
    flat = np.zeros(10)
    rising = Curve(range(8), [Estimate(flat + step / 7, np.array([-0.05, 0, 0.05]) * step / 7) for step in range(8)])
    assert verdicts.monotone(rising, 1).verdict == "supported"
    assert verdicts.monotone(rising, -1) == ("inconclusive", "It may rise (0 → 7). More seeds would tell.")


def test_two_models_decide_nothing():
    assert verdicts.unimodal(curve([1, 9, 1], design=(1, 2))) == (
        "inconclusive",
        "There are no intervals: that needs a second seed or a third split.",
    )


def test_a_gap_that_the_table_shows_is_not_denied():
    added = Estimate(16 + np.tile([-20.0, 20.0], 200), np.array([14.7, 17.3]))
    assert added.interval().low > 0
    assert "may be higher than on the clean test set (by 16)" in verdicts.mostly_bias(added, added).finding
    assert "not significantly higher" in verdicts.mostly_bias(added * -1, added).finding
    assert verdicts.monotone(Curve("ab", [added * 0, added]), 1).finding.startswith("It may rise (a → b)")
    untested = Estimate(added.per_example, np.array([]))
    assert "no intervals" in verdicts.mostly_bias(untested, untested).finding


def test_a_peak_that_two_seeds_cannot_prove_is_not_denied():
    peak = Estimate(16 + np.tile([-20.0, 20.0], 200), np.array([14.7, 17.3]))
    found = verdicts.unimodal(Curve([1, 2, 4], [peak * 0, peak, peak * 0]))
    assert found == ("inconclusive", "It may peak (1 → 2 → 4). More seeds would tell.")
    assert verdicts.risk_shape(Curve([1, 2], [peak, peak * 0])).finding.startswith("It may fall (1 → 2)")


@pytest.mark.parametrize(("bias", "verdict"), [(9, "supported"), (1, "contradicted"), (5, "inconclusive")])
def test_the_gap_is_mostly_bias(bias, verdict):
    added_risk, added_bias = curve([10, bias]).estimates
    found = verdicts.mostly_bias(added_risk, added_bias)
    assert found.verdict == verdict
    assert ("more or less than half" in found.finding) == (verdict == "inconclusive")
