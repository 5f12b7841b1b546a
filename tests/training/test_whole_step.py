"""The CPU kernels that take the whole step of an MLP."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bvcore.study.catalog import DATASETS
from bvcore.study.model import Model, Recipe, Setup
from bvcore.training.engine import train
from bvcore.training.fusion.rewriting import fuse
from bvcore.training.fusion.stacks import linear_stack
from bvcore.training.fusion.tracing import Traced
from bvcore.training.group import Way
from bvcore.training.ways import choose_way
from tests.training.plain_loop import (
    FLOAT64,
    assert_independent,
    assert_matches_plain,
    assert_rounds_no_worse_than_torch,
    problem,
)

DEEP = "tests.training.own_networks:deep"
WAY = Way(3, whole_step=True)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "cross_entropy"},
        {"optimizer": "adamw", "weight_decay": 0.1, "schedule": "cosine", "epochs": 3},
        {"momentum": 0, "weight_decay": 0, "augment": False},
        {"regression": True, "lr": 0.001},
    ],
    ids=str,
)
@pytest.mark.parametrize("arch", ["mlp", DEEP])
def test_every_recipe_matches_the_plain_loop(arch, settings):
    models, data = problem(arch, 13, side=8, **settings)
    assert_matches_plain(models, train(models, data, FLOAT64, WAY), data)


@given(st.sampled_from(["mlp", DEEP]), st.integers(1, 70), st.integers(1, 9), st.integers(1, 140))
def test_any_width_input_and_batch_matches_the_plain_loop(arch, width, side, batch):
    models, data = problem(arch, width, 2, side, train_size=batch + 3, batch_size=batch, epochs=1, augment=False)
    assert_matches_plain(models, train(models, data, FLOAT64, Way(2, whole_step=True)), data)


def test_bfloat16_costs_no_more_than_in_torchs_layers():
    assert_rounds_no_worse_than_torch(DEEP, 31, FLOAT64.device, WAY)


def test_models_stay_apart():
    assert_independent(*problem(DEEP, 5, side=8), FLOAT64, WAY)


def test_neither_packing_nor_threads_change_a_bit():
    models, data = problem(DEEP, 25, side=8)
    runs = []
    for threads, size in ((1, 1), (2, 3)):
        torch.set_num_threads(threads)
        runs.append([state.weights for state in train(models, data, FLOAT64, Way(size, whole_step=True))])
    torch.testing.assert_close(*runs, rtol=0, atol=0)


class TwoLayers(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.first, self.relu, self.second, self.formula = nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4), formula

    def forward(self, x):
        return self.formula(self, x)


@pytest.mark.parametrize(
    ("formula", "is_stack"),
    [
        (lambda net, x: net.second(net.first(x.view(x.size(0), -1)).relu()), True),
        (lambda net, x: net.second(net.relu(net.first(x))), False),
        (lambda net, x: net.second(net.first(x)), False),
        (lambda net, x: net.second(net.first(x).relu()).relu(), False),
        (lambda net, x: net.second(net.first(x.relu()).relu()), False),
        (lambda net, x: net.second(net.first(x).relu() + x), False),
        (lambda net, x: net.second(net.first(net.first(x).relu()).relu()), False),
        (lambda net, x: (net.first(x).relu(), net.second(x))[1], False),
    ],
)
def test_only_linear_layers_with_a_relu_between_each_two_are_a_stack(formula, is_stack):
    assert linear_stack(fuse(Traced(TwoLayers(formula), (4,)), 2)) == ["first", "second"] * is_stack


@pytest.mark.parametrize(
    ("arch", "width", "recipe", "features", "taken"),
    [
        ("mlp", 100, {}, "avx2", True),
        (DEEP, 1000, {"epochs": 50}, "avx2", True),
        ("mlp", 100, {"epochs": 50}, "avx2", False),
        ("mlp", 100, {"batch_size": 2048, "epochs": 5000}, "avx2", False),
        ("mlp", 100, {}, "neon", False),
        ("mlp", 10, {}, "neon", True),
        ("tests.training.own_networks:fixed_features", 100, {}, "avx2", False),
    ],
    ids=str,
)
def test_it_is_for_long_runs_in_which_torchs_layers_lag(arch, width, recipe, features, taken, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {features: True})
    setup = Setup(DATASETS["mnist"], arch, width, 10_000, Recipe(**recipe))
    assert choose_way([Model(setup, 0, split, split) for split in range(5)], None, FLOAT64).whole_step == taken
