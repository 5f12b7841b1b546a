"""Predictions are those of the plain network, on our CPU kernels and in whatever memory there is."""

import numpy as np
import pytest
import torch

from bvcore.study.catalog import DATASETS
from bvcore.study.model import Recipe, Setup
from bvcore.training.hardware import Hardware
from bvcore.training.prediction import Predictor
from bvcore.training.state import initial_state, new_network
from bvcore.training.ways import trace_for_predicting
from tests.training.plain_loop import FLOAT64, problem

OWN = "tests.training.own_networks"
MANY = 10**12


def _weights(model):
    """With batch norms that do something, as those of a new network do not."""
    weights, draws = initial_state(model).weights, torch.Generator().manual_seed(model.split)
    for name, tensor in weights.items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5 if name.endswith(("weight", "running_var")) else -0.5, 1, generator=draws)
    return weights


def _assert_predicts_as_plain(arch, width, side, examples, hardware, tolerance):
    models, data = problem(arch, width, models=2, side=side, train_size=examples, batch_size=32)
    predictor, plain = Predictor(models[0].setup, data.scaling, hardware, MANY), new_network(models[0].setup)
    assert predictor.on_kernels
    plain.double().eval()
    x = data.train_x[:examples]
    for weights in map(_weights, models):
        plain.load_state_dict(weights)
        expected = plain((torch.tensor(x).double() - torch.tensor(data.mean)) / torch.tensor(data.std)).detach().numpy()
        assert np.abs(predictor(weights, x) - expected).max() <= tolerance * np.abs(expected).max()
        assert expected.std(0).min() > 100 * tolerance * np.abs(expected).max()  # so the images matter


@pytest.mark.parametrize(
    ("arch", "width", "side", "examples"),
    [
        ("resnet18", 2, 18, 3),
        ("resnet26b", 2, 16, 3),
        ("resnext29", 8, 8, 3),
        ("vgg9", 2, 32, 3),
        (f"{OWN}:Residual", 4, 7, 258),
        (f"{OWN}:IdleBranches", 4, 7, 3),
        (f"{OWN}:TwoFaced", 4, 7, 3),
        (f"{OWN}:Unusual", 3, 18, 64),
    ],
)
def test_one_model_after_another_gets_the_logits_of_its_plain_network(arch, width, side, examples):
    _assert_predicts_as_plain(arch, width, side, examples, FLOAT64, 1e-12)


def test_they_stay_in_float32_after_training_in_bfloat16():
    _assert_predicts_as_plain("resnet18", 10, 32, 70, Hardware(torch.device("cpu"), bfloat16=True), 1e-5)


def test_weights_that_are_not_finite_show_in_the_logits():
    (model,), data = problem(f"{OWN}:Residual", 4, models=1, side=7, batch_size=32)
    weights = _weights(model)
    weights["stem.0.weight"][0, 0, 0, 0] = torch.nan
    assert np.isnan(Predictor(model.setup, data.scaling, FLOAT64, MANY)(weights, data.test_x)).all()


def test_batch_statistics_are_of_all_kinds_of_example_though_those_are_sorted():
    (model,), data = problem(f"{OWN}:batch_statistics", 4, models=1, side=7, train_size=512, batch_size=64)
    x, weights, plain = data.train_x.copy(), _weights(model), new_network(model.setup)
    x[:256] //= 4
    plain.load_state_dict(weights)
    at_once = plain.double().eval()((torch.tensor(x) - torch.tensor(data.mean)) / torch.tensor(data.std)).detach()
    predictor = Predictor(model.setup, data.scaling, FLOAT64, 0)
    errors = [np.abs(predictor(weights, x, may_be_sorted=flag) - at_once.numpy()).mean() for flag in (True, False)]
    assert errors[0] < errors[1] / 5


def _predict_with_room_for(examples, batch_size):
    """The logits of 49 examples, and the batches that fitted."""
    (model,), data = problem("resnet18", models=1, side=4, train_size=49, batch_size=batch_size)
    predictor, sizes = Predictor(model.setup, data.scaling, FLOAT64, 0), []

    def allocate(_, inputs):
        if len(inputs[0]) > examples:
            raise torch.OutOfMemoryError
        sizes.append(len(inputs[0]))

    predictor.network.register_forward_pre_hook(allocate)
    return predictor(_weights(model), data.train_x[:49]), sizes


def test_a_cpus_batches_stay_near_those_of_training_and_leave_no_example_alone():
    assert _predict_with_room_for(99, batch_size=8)[1] == [16, 16, 17]


def test_batches_shrink_until_they_fit():
    logits, sizes = _predict_with_room_for(7, batch_size=128)
    np.testing.assert_allclose(logits, _predict_with_room_for(99, batch_size=128)[0], atol=1e-12)
    assert sizes == [6] * 7 + [7]
    with pytest.raises(torch.OutOfMemoryError):
        _predict_with_room_for(0, batch_size=128)


@pytest.mark.parametrize(
    ("arch", "width", "batch_size", "examples", "taken"),
    [
        ("resnet34", 2, 128, 750_000, True),
        ("resnet34", 2, 100, 750_000, True),
        ("resnet34", 2, 128, 35_000, False),
        ("resnet34", 2, 8, MANY, False),
        ("vgg9", 68, 128, MANY, False),
        ("mlp", 8, 128, MANY, False),
        (f"{OWN}:Textbook", 4, 128, MANY, False),
        (f"{OWN}:AlwaysDropping", 4, 128, MANY, False),
        (f"{OWN}:batch_statistics", 4, 128, MANY, False),
    ],
)
def test_the_kernels_are_for_many_examples_that_each_have_one_prediction(arch, width, batch_size, examples, taken):
    setup = Setup(DATASETS["cifar10"], arch, width, 25_000, Recipe(batch_size=batch_size))
    assert bool(trace_for_predicting(setup, examples)) == taken
