"""A user's network trains and predicts as it is written, also where a trace or a captured graph would miss a part."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from bvcore.networks.trial import try_network
from bvcore.training import checkpoints
from bvcore.training.engine import train
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.prediction import Predictor
from bvcore.training.state import initial_state, new_network
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way
from tests.training.plain_loop import FLOAT64, assert_matches_plain, plain_training, problem

UNUSUAL = "tests.training.unusual_networks"
SEQUENCES = "tests.training.sequence_networks"
needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("FixedFeatures", "other gradients"),
        ("OwnBackward", "other gradients"),
        ("masked_gradient", "its weights have hooks"),
        ("clipped_gradient", "its weights have hooks"),
        ("backward_hook", "it has hooks"),
        ("backward_pre_hook", "it has hooks"),
        ("patched", "forward has been replaced"),
        ("head_as_buffer", "head.weight is not as its layer's settings"),
        ("reshaped_filters", "convolution.weight is not as its layer's settings"),
        ("Clipping", "calls clamp_ on weights"),
        ("MaxNorm", "cannot be fused"),
        ("RunningMean", "calls mul on weights, buffers"),
        ("WarmingUp", "calls add_ on weights, buffers"),
        ("CountingInADict", "something different at each step"),
        ("CountingFarDownAList", "something different at each step"),
        ("CountingInAnArray", "something different at each step"),
        ("OwnGenerator", "something different at each step"),
        ("FileGenerator", "something different at each step"),
        ("FileCounter", "something different at each step"),
        ("GeneratorInAHelper", "something different at each step"),
        ("CountingInSlots", "something different at each step"),
        ("FreshGenerator", "something different at each step"),
        ("OwnPrecision", "chooses its own precision"),
        ("FrozenNormBeforeZeros", "computes something else"),
        ("DrawingItsGain", "draws settings of its own"),
        ("AliasingAZero", "changes a tensor in place"),
        ("OverwritingAView", "changes a tensor in place"),
    ],
)
def test_it_trains_as_in_the_plain_loop_and_the_log_says_why_it_is_not_fused(name, reason, caplog):
    caplog.set_level("INFO", "bvcore")
    models, data = problem(f"{UNUSUAL}:{name}", 4, models=2, side=8)
    assert_matches_plain(models, train(models, data, FLOAT64), data)
    assert reason in caplog.text


def test_what_forward_never_changes_keeps_no_network_from_being_fused():
    assert choose_way(*problem(f"{UNUSUAL}:CarryingOddments", 4, models=2, side=8), FLOAT64).fused == 2


@pytest.mark.parametrize(
    ("arch", "optimizer"),
    [
        *((f"{UNUSUAL}:{name}", "sgd") for name in ("Scheduled", "WarmingUp", "RunningMean", "MaxNorm")),
        (f"{SEQUENCES}:DroppingALayer", "adamw"),
    ],
)
def test_it_resumes_from_its_checkpoints_where_it_was(arch, optimizer, tmp_path):
    (model,), data = problem(arch, 4, models=1, side=8, optimizer=optimizer)
    for steps in (1, 1, 1, 3):
        (cohort,) = checkpoints.resume({model: tmp_path}, {})
        trainer = Trainer([model], [cohort[model]], data, Way(0), FLOAT64)
        trainer.advance_by(steps)
        trainer.save()
        checkpoints.save(tmp_path, model, cohort[model], 0)
    assert_matches_plain([model], cohort.values(), data)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", ["ScalingItsInput", "fixed_by_numpy", pytest.param("scripted", marks=needs_script)])
def test_it_passes_its_trial_and_trains_as_in_the_plain_loop(name):
    models, data = problem(f"{UNUSUAL}:{name}", 4, side=8)
    try_network(models[0].setup)
    assert_matches_plain(models, train(models, data, FLOAT64), data)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("name", ["Rotary", "sparse_and_unsaved", "time_first"])
def test_a_sequence_network_passes_its_trial_and_trains_and_predicts_as_written(name, optimizer):
    models, data = problem(f"{SEQUENCES}:{name}", 4, models=2, side=8, optimizer=optimizer)
    try_network(models[0].setup)
    assert_matches_plain(models, states := train(models, data, FLOAT64), data)
    x = (torch.tensor(data.test_x).double() - torch.tensor(data.mean)) / torch.tensor(data.std)
    predicted = Predictor(models[0].setup, data.scaling, FLOAT64, 1)(states[0].weights, data.test_x)
    np.testing.assert_allclose(predicted, plain_training(models[0], data)[0].eval()(x).detach(), atol=1e-7)


def test_a_float64_constant_stays_so_in_float32():
    models, data = problem(f"{SEQUENCES}:PreciselyScaled", 16, models=1, side=8)
    try_network(models[0].setup)
    (state,) = train(models, data, Hardware(torch.device("cpu")))
    assert state.weights["transition"].dtype == torch.float64
    np.testing.assert_allclose(state.loss_sums / models[0].setup.train_size, plain_training(models[0], data)[2], 1e-4)


def test_a_network_that_is_not_fused_gets_its_inputs_unrounded_in_bfloat16():
    models, data = problem(f"{SEQUENCES}:CountingTokens", 4, models=1, side=8)
    ids = replace(data, mean=np.full(1, -1000.0), std=np.ones(1))
    (state,) = train(models, ids, Hardware(torch.device("cpu"), bfloat16=True), Way(0))
    assert state.step == models[0].setup.steps


def test_a_layer_that_outlives_the_builder_starts_the_same_in_every_model():
    models, data = problem(f"{UNUSUAL}:SharedLayer", 4, side=8)
    try_network(models[0].setup)
    before = initial_state(models[0]).weights["stem.weight"].clone()
    first, *_ = train(models, data)
    assert torch.equal(initial_state(models[1]).weights["stem.weight"], before)
    assert 0 < (first.weights["stem.weight"] - before).abs().max() < 0.01


def test_weights_that_start_from_one_constant_are_each_models_own():
    models, data = problem(f"{UNUSUAL}:SharedConstant", 4, side=8)
    try_network(models[0].setup)
    states, pattern = train(models, data), torch.linspace(1, 2, 8)  # in float32, as a conversion would copy them
    assert torch.equal(initial_state(models[0]).weights["gain"], pattern)
    for state in states:
        assert torch.equal(state.weights["pattern"], pattern)
        assert 0 < (state.weights["gain"] - pattern).abs().max() < 0.01


@pytest.mark.parametrize(("name", "examples"), [("Caching", 1), ("Merging", 1), ("Merging", 10**12)])
def test_each_model_predicts_as_a_new_network_with_its_weights(name, examples):
    models, data = problem(f"{UNUSUAL}:{name}", 4, models=2, side=7, batch_size=32)
    predictor = Predictor(models[0].setup, data.scaling, FLOAT64, examples)
    assert bool(predictor.on_kernels) == (examples > 1)
    x = (torch.tensor(data.test_x).double() - torch.tensor(data.mean)) / torch.tensor(data.std)
    for model in models:
        weights, plain = initial_state(model).weights, new_network(model.setup).double()
        plain.load_state_dict(weights)
        np.testing.assert_allclose(predictor(weights, data.test_x), plain.eval()(x).detach(), atol=1e-12)
