import logging
import random
import shutil

import numpy as np
import pytest
import torch

from bvcore.errors import BvcoreError
from bvcore.networks.randomness import leaving_generators_alone, seed_globally
from bvcore.training import feed
from bvcore.training.engine import train
from bvcore.training.fusion import layers
from bvcore.training.group import Way
from bvcore.training.side_effects import host_state
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way
from tests.training.plain_loop import FLOAT64, assert_independent, assert_matches_plain, problem

OWN = "tests.training.own_networks"
FAMILIES = [("mlp", 5, 8), ("resnet18", 2, 16), ("resnet26b", 2, 16), ("resnext29", 8, 8), ("vgg9", 2, 32)]
WAYS = {
    "packed": Way(3),
    "alone": Way(1),
    "as written": Way(0),
    "two groups": Way(2, streams=2),
    "block-diagonal": Way(3, dense=256),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("arch", "width", "side"), FAMILIES)
def test_every_family_matches_the_plain_loop(arch, width, side, way):
    models, data = problem(arch, width, side=side)
    assert_matches_plain(models, train(models, data, FLOAT64, way), data)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(("arch", "side"), [("resnet18", 16), ("resnet26b", 16), ("vgg9", 32)])
def test_padded_channels_change_nothing(arch, side, optimizer):
    models, data = problem(arch, 3, models=2, side=side, optimizer=optimizer, lr=0.002)
    assert_matches_plain(models, train(models, data, FLOAT64, Way(2, padded=8)), data)


def test_padded_models_stay_apart():
    models, data = problem("resnet18", 3, side=16)
    assert_independent(models, data, FLOAT64, Way(3, padded=8))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_a_compiled_step_matches_the_plain_loop():
    models, data = problem("vgg9", models=2)
    assert_matches_plain(models, train(models, data, FLOAT64, Way(2, compiled=True)), data)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "cross_entropy"},
        {"optimizer": "adamw", "weight_decay": 0.1},
        {"schedule": "cosine", "epochs": 3},
        {"momentum": 0.0},
        {"augment": False},
        {"batch_size": 64},
        {"regression": True, "lr": 0.001},
    ],
    ids=str,
)
def test_every_recipe_matches_the_plain_loop(settings):
    models, data = problem("mlp", 5, side=8, **settings)
    assert_matches_plain(models, train(models, data, FLOAT64, Way(3)), data)


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("Textbook", 3),
        ("MeanPool", 3),
        ("lazy", 3),
        ("Adapted", 3),
        ("repadded", 3),
        ("DividedByBatch", 0),
        ("layer_norm", 0),
        ("Branching", 0),
        ("Aliasing", 0),
        ("Overwriting", 0),
        ("OverwritingShortcut", 0),
        ("FrozenNorm", 0),
    ],
)
def test_a_users_network_trains_correctly_whether_or_not_it_fuses(name, fused, caplog):
    models, data = problem(f"{OWN}:{name}", 4, side=8)
    with caplog.at_level(logging.INFO, "bvcore"):
        assert choose_way(models, data, FLOAT64).fused == fused
    assert ("cannot be fused" in caplog.text) == (not fused)
    assert_matches_plain(models, train(models, data, FLOAT64), data)


def test_data_too_large_for_the_device_gives_the_same_models(monkeypatch):
    monkeypatch.setattr(feed, "_room", lambda hardware: 0)
    models, data = problem("mlp", 5, side=8, augment=False)
    assert_matches_plain(models, train(models, data, FLOAT64), data)


def test_dropout_draws_do_not_depend_on_packing():
    models, data = problem(f"{OWN}:dropout", 16, side=8)
    packed, alone = (train(models, data, FLOAT64, Way(size)) for size in (3, 1))
    for ours, theirs in zip(packed, alone, strict=True):
        torch.testing.assert_close(ours.weights, theirs.weights, rtol=0, atol=1e-12)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_masks_are_independent_and_keep_the_mean(rate):
    ones, keys = torch.ones(2, 200, 500), torch.tensor([7, 8])
    masks = torch.cat([layers.dropout(ones, keys, rate, layer, False) for layer in range(1, 7)]).flatten(1)
    assert (masks == 0).float().mean(1) == pytest.approx([rate] * 12, abs=0.01)
    assert masks.mean(1) == pytest.approx([1] * 12, abs=0.02)
    spectra = torch.fft.rfft((masks - masks.mean(1, keepdim=True)) / masks.std(1, keepdim=True))
    at_every_shift = torch.fft.irfft(spectra[:, None] * spectra.conj()) / masks.shape[1]
    at_every_shift[..., 0] -= torch.eye(12)
    assert at_every_shift.abs().max() < 0.02


@pytest.mark.parametrize(
    ("arch", "settings", "way"),
    [
        ("resnet18", {}, Way(1)),
        ("resnet18", {}, Way(1, batch_last=True)),
        ("mlp", {"optimizer": "adamw"}, Way(1)),
        ("mlp", {"optimizer": "adamw"}, Way(1, whole_step=True)),
        (f"{OWN}:dropout", {}, Way(1)),
        (f"{OWN}:unfusable_dropout", {}, Way(0)),
    ],
    ids=str,
)
def test_stopping_after_every_step_changes_no_bit(arch, settings, way):
    models, data = problem(arch, 4, models=1, side=16, **settings)
    states = [initial_state(models[0])]
    while states[0].step < models[0].setup.steps:
        trainer = Trainer(models, states, data, way, FLOAT64)
        trainer.advance(1)
        trainer.save()
    (undisturbed,) = train(models, data, FLOAT64, way)
    torch.testing.assert_close(states[0].weights, undisturbed.weights, rtol=0, atol=0)
    np.testing.assert_array_equal(states[0].loss_sums, undisturbed.loss_sums)


@pytest.mark.parametrize("way", [Way(3), Way(3, dense=256)], ids=str)
@pytest.mark.parametrize(("arch", "width", "side"), FAMILIES)
def test_a_diverging_model_leaves_its_pack_mates_as_they_would_have_been(arch, width, side, way):
    assert_independent(*problem(arch, width, side=side), FLOAT64, way)


def test_initial_weights_leave_the_callers_generators_alone():
    models, _ = problem("mlp", side=8)
    before = host_state(torch.nn.Identity())
    initial_state(models[0])
    assert host_state(torch.nn.Identity()) == before


def test_numpy_torch_and_python_draw_independently_from_one_seed():
    def draws(seed):
        seed_globally(seed)
        return np.random.randint(2), torch.randint(2, ()).item(), np.random.rand(), random.random(), random.random()

    with leaving_generators_alone():
        assert np.abs(np.corrcoef(np.transpose([*map(draws, range(1000))])) - np.eye(5)).max() < 0.15


def test_models_of_two_setups_are_refused():
    (narrow, data), (wide, _) = problem("mlp", 2, side=8), problem("mlp", 3, side=8)
    with pytest.raises(BvcoreError, match="one setup"):
        train(narrow + wide, data)
