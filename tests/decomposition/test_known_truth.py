"""Simulated problems whose bias and variance are known."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import bvcore


def shrunken_mean_study(rng, pool, seeds, splits, examples):
    """Each model predicts x · (0.7 × the mean of its split + noise of its own). The truth is x · 1."""
    rows = np.stack([rng.permutation(len(pool)).reshape(splits, -1) for _ in range(seeds)])
    weights = 0.7 * pool[rows].mean(2) + 0.1 * rng.normal(size=(seeds, splits, pool.shape[1]))
    x = rng.normal(size=(examples, pool.shape[1]))
    return bvcore.decompose(x.sum(1), values=weights @ x.T)


def truth_on(pool, splits):
    size = len(pool) // splits
    variance = (0.7**2 * pool.var(0, ddof=1) / size + 0.1**2).sum()
    risk = np.square(0.7 * pool.mean(0) - 1).sum() + variance - 0.7**2 * pool.var(0, ddof=1).sum() / len(pool)
    return {"risk": risk, "bias2": risk - variance, "variance": variance}


def test_mse_is_unbiased_although_seeds_share_data():
    rng, dimension = np.random.default_rng(0), 8
    results = [shrunken_mean_study(rng, 1 + rng.normal(size=(8, dimension)), 3, 2, 100) for _ in range(1500)]
    assert np.mean([r.variance for r in results]) == pytest.approx(dimension * (0.7**2 / 4 + 0.1**2), rel=0.03)
    assert np.mean([r.bias2 for r in results]) == pytest.approx(dimension * 0.3**2, rel=0.05)


@pytest.mark.parametrize(("splits", "seeds"), [(2, 3), (5, 4), (5, 1)])
def test_intervals_cover_the_truth(splits, seeds):
    rng = np.random.default_rng(1)
    pool = 1 + rng.normal(size=(40, 20))
    results = [shrunken_mean_study(rng, pool, seeds, splits, 500) for _ in range(1000)]
    for term, truth in truth_on(pool, splits).items():
        coverage = np.mean([r.intervals[term].low <= truth <= r.intervals[term].high for r in results])
        print(f"{splits} × {seeds}, {term}: {coverage}")
        assert 0.92 <= coverage <= (0.97 if seeds > 1 else 0.997)


@pytest.mark.parametrize("design", [(2, 2), (1, 3)])
def test_the_zero_one_variance_of_few_models_repeats_within_its_interval(design):
    rng, labels = np.random.default_rng(1), np.zeros(1000, int)

    def study():
        noise = rng.normal(size=(*design, 1000, 3)) * rng.lognormal(0, 0.3, (*design, 1, 1))
        return bvcore.decompose(labels, logits=rng.normal([2, 0, 0], size=(1000, 3)) + noise, loss="zero_one")

    results = [study() for _ in range(200)]
    typical = np.mean([r.variance for r in results])
    assert np.mean([r.intervals["variance"].low <= typical <= r.intervals["variance"].high for r in results]) >= 0.92


def test_the_jackknife_corrects_the_underestimate_of_kl():
    rng = np.random.default_rng(2)
    centre, labels = rng.normal(size=(2000, 4)), np.zeros(2000, int)
    many = log_softmax(centre + 0.7 * rng.normal(size=(200, 2000, 4)), -1)
    truth = (softmax(centre, -1) * (log_softmax(centre, -1) - many)).sum(-1).mean()
    logits = centre + 0.7 * rng.normal(size=(1, 4, 2000, 4))
    assert bvcore.decompose(labels, logits=logits, loss="kl").variance == pytest.approx(0.75 * truth, rel=0.05)
    assert bvcore.decompose(labels, logits=logits, loss="kl_jackknife").variance == pytest.approx(truth, rel=0.05)


def test_the_three_sources_are_recovered_and_add_up_to_the_total():
    rng, examples = np.random.default_rng(3), 40_000
    shapes = {0.3: (4, 1), 0.1: (1, 3), 0.2: (4, 3)}
    values = sum(np.sqrt(variance) * rng.normal(size=(*shape, examples)) for variance, shape in shapes.items())
    sources = bvcore.variance_sources(np.zeros(examples), values=values)
    assert [sources.sample, sources.training, sources.interaction] == pytest.approx([*shapes], abs=0.005)
    assert sources.total == pytest.approx(0.6, abs=0.005)
    fresh_data = bvcore.decompose(np.zeros(examples), values=values[range(3), range(3)]).ensemble(3).value
    assert fresh_data + sources.same_data_excess(3) == pytest.approx(np.square(values.mean(1)).mean(), abs=0.005)


def test_within_a_seed_the_ensemble_formula_is_an_identity():
    rng = np.random.default_rng(4)
    labels, outputs = rng.integers(3, size=60), softmax(rng.normal(size=(5, 60, 3)), -1)
    measured = np.square(outputs.mean(0) - np.eye(3)[labels]).sum(1).mean()
    assert bvcore.decompose(labels, probabilities=outputs).ensemble(5).value == pytest.approx(measured)


def test_classes_average_to_the_whole():
    rng = np.random.default_rng(5)
    labels, logits = rng.choice(["x", "y", "z"], 90), rng.normal(size=(2, 3, 90, 3))
    arguments = {"logits": logits, "class_names": ["z", "x", "y"]}
    by_class = bvcore.decompose_classes(labels, **arguments)
    weighted = sum(result.variance * (labels == name).mean() for name, result in by_class.items())
    assert weighted == pytest.approx(bvcore.decompose(labels, **arguments).variance)


def test_rankings_agree_by_chance_on_noise_and_fully_on_copies():
    noise, targets = np.random.default_rng(6).normal(size=(4, 3, 2000)), np.zeros(2000)
    assert bvcore.ranking_agreement(targets, 200, values=noise)["variance"] == pytest.approx(0.1, abs=0.03)
    assert bvcore.ranking_agreement(targets, 200, values=noise[[0, 0]]) == {"bias2": 1, "variance": 1}


def test_ties_and_unknown_terms_make_no_rankings_agree():
    rng = np.random.default_rng(7)
    labels, guesses = rng.integers(10, size=2000), rng.integers(10, size=(4, 3, 2000))
    assert bvcore.ranking_agreement(labels, 200, classes=guesses) == pytest.approx(
        {"bias2": 0.1, "variance": 0.1}, abs=0.02
    )
    assert np.isnan([*bvcore.ranking_agreement(labels, classes=guesses[:, :2]).values()]).all()
