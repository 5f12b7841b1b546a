"""Reference values, the definitions written out slowly, and properties that every loss must have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

import bvcore
from bvcore.study.schema import LOSSES

every_loss = pytest.mark.parametrize("loss", LOSSES)


def terms(result):
    return [result.risk, result.bias2, result.variance]


def numbers(result):
    return pytest.approx([*terms(result), *np.ravel([*result.intervals.values()])], abs=1e-9, nan_ok=True)


@st.composite
def problems(draw):
    """Whole-number logits give many ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = [draw(st.integers(*bounds)) for bounds in ((1, 3), (3, 5), (6, 40), (2, 5))]
    logits = rng.normal(size=shape) * draw(st.sampled_from([0.7, 3, 60]))
    return rng.integers(shape[-1], size=shape[2]), logits.round() if draw(st.booleans()) else logits, rng


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("mse", (0.17666149, 0.10279444, 0.07386706)),
        ("kl", (0.43531283, 0.29681276, 0.13850008)),
        ("kl_jackknife", (0.43531283, 0.23173370, 0.20357913)),
        ("zero_one", (0.109675, 0.08605, 0.023625)),
    ],
)
def test_reference_values_of_four_resnets(real_data, loss, expected):
    if not (path := real_data / "resnet34-width10-logits.npz").exists():
        pytest.skip(f"there is no {path}")
    with np.load(path) as file:
        assert terms(bvcore.decompose(file["labels"], logits=file["logits"], loss=loss)) == pytest.approx(
            expected, abs=1e-8
        )


def kl_variance(logits):
    centre = log_softmax(log_softmax(logits, -1).mean(0), -1)
    return (np.exp(centre) * (centre - log_softmax(logits, -1))).sum(-1).mean()


def by_definition(labels, logits, loss):
    one_hot, models = np.eye(logits.shape[-1])[labels], logits.reshape(-1, *logits.shape[2:])
    if loss == "mse":
        outputs = softmax(logits, -1)
        return np.square(outputs - one_hot).sum(-1).mean(), outputs.var(1, ddof=1).sum(-1).mean()
    if loss == "zero_one":
        votes = models.argmax(-1)
        tally = np.eye(logits.shape[-1])[votes].sum(0)
        winners = tally == tally.max(1, keepdims=True)
        risk = (votes != labels).mean()
        return risk, risk - (1 - (winners * one_hot).sum(1) / winners.sum(1)).mean()
    risk, splits = -(one_hot * log_softmax(logits, -1)).sum(-1).mean(), logits.shape[1]
    if loss == "kl":
        return risk, kl_variance(models)
    without = np.mean([kl_variance(np.delete(seed, j, 0)) for seed in logits for j in range(splits)])
    return risk, splits * np.mean([kl_variance(seed) for seed in logits]) - (splits - 1) * without


@every_loss
@pytest.mark.parametrize("design", [(1, 4), (3, 2), (2, 5)])
def test_matches_the_definition(loss, design):
    rng = np.random.default_rng(0)
    labels, logits = rng.integers(4, size=9000), 2 * rng.normal(size=(*design, 9000, 4))  # several chunks
    result = bvcore.decompose(labels, logits=logits, loss=loss)
    assert (result.risk, result.variance) == pytest.approx(by_definition(labels, logits, loss), abs=1e-12)


@every_loss
@given(problems())
def test_terms_add_up_for_every_example(loss, problem):
    labels, logits, _ = problem
    result = bvcore.decompose(labels, logits=logits, loss=loss)
    each = result.per_example
    np.testing.assert_allclose(each["bias2"] + each["variance"], each["risk"], atol=1e-9)
    assert [values.mean() for values in each.values()] == pytest.approx(terms(result), abs=1e-9)


@every_loss
@given(problems())
def test_the_order_of_models_and_examples_and_the_numbers_of_classes_do_not_matter(loss, problem):
    labels, logits, rng = problem
    seeds, splits, examples, classes = map(rng.permutation, logits.shape)
    shuffled = logits[np.ix_(seeds, splits, examples, classes)] + 5  # nor does a constant added to all logits
    result = bvcore.decompose(np.argsort(classes)[labels[examples]], logits=shuffled, loss=loss)
    assert numbers(result).expected == numbers(bvcore.decompose(labels, logits=logits, loss=loss))


@every_loss
@given(problems())
def test_identical_models_have_no_variance(loss, problem):
    labels, logits, _ = problem
    copies = np.broadcast_to(logits[0, 0], logits.shape)
    assert bvcore.decompose(labels, logits=copies, loss=loss).variance == pytest.approx(0, abs=1e-9)


@every_loss
def test_probabilities_give_what_their_logits_give(loss):
    rng = np.random.default_rng(1)
    labels, logits = rng.integers(3, size=50), rng.normal(size=(2, 3, 50, 3))
    result = bvcore.decompose(labels, probabilities=softmax(logits, -1), loss=loss)
    assert numbers(result).expected == numbers(bvcore.decompose(labels, logits=logits, loss=loss))


@given(problems())
def test_predicted_classes_give_what_their_logits_give(problem):
    labels, logits, rng = problem
    logits = logits + rng.uniform(0, 0.1, logits.shape)  # without ties
    result = bvcore.decompose(labels, classes=logits.argmax(-1))
    assert numbers(result).expected == numbers(bvcore.decompose(labels, logits=logits, loss="zero_one"))


def test_a_logit_gap_of_thousands_gives_a_finite_answer():
    logits = np.array([[[2000, 0]], [[0, 2000]]], np.float32)
    result = bvcore.decompose([0], logits=logits, loss="kl")
    assert terms(result) == pytest.approx([1000, np.log(2), 1000 - np.log(2)])


@pytest.mark.parametrize("design", [(2, 2), (1, 3)])
def test_one_tie_hardly_moves_the_zero_one_interval(design):
    skill = np.arange(np.prod(design)).reshape(*design, 1, 1)
    logits = np.random.default_rng(0).normal(size=(*design, 1000, 3)) + skill * np.eye(3)[0]
    untied = bvcore.decompose(np.zeros(1000), logits=logits, loss="zero_one")
    logits[0, 0, :2] = 0
    tied = bvcore.decompose(np.zeros(1000), logits=logits, loss="zero_one")
    assert tied.intervals["variance"] == pytest.approx(untied.intervals["variance"], abs=0.02)


def test_two_models_give_no_interval_and_no_zero_one_variance():
    result = bvcore.decompose([0, 1, 1], classes=[[0, 1, 0], [0, 0, 0]])
    assert result.risk == 0.5
    assert result.disagreement == pytest.approx(1 / 6)
    assert np.isnan([result.variance, result.bias2, *result.intervals["risk"]]).all()


@every_loss
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min])
def test_it_does_not_matter_how_low_a_masked_logit_is(loss, seeds, mask):
    labels, logits = np.arange(50) % 3, np.random.default_rng(0).normal(size=(seeds, 3, 50, 4))

    def masked(value):
        logits[0, 0, :, 3] = value
        return bvcore.decompose(labels, logits=logits, loss=loss)

    assert numbers(masked(mask)) == numbers(masked(-1000)).expected
