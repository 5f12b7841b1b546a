"""Winograd's method, here forced on layers that are too narrow to gain from it."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bvcore.training.engine import train
from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu import winograd
from bvcore.training.fusion.cpu.rewriting import use_kernels
from bvcore.training.group import Way
from tests.training.branches import assert_same_gradients
from tests.training.plain_loop import FLOAT64, assert_independent, assert_matches_plain, problem


@pytest.fixture(scope="class")
def everywhere():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_saving", lambda *_: math.inf)
        yield


@pytest.mark.usefixtures("everywhere")
class TestForced:
    def test_it_matches_the_plain_loop(self):
        models, data = problem("resnet18", 2, models=2, side=18)
        assert_matches_plain(models, train(models, data, FLOAT64, Way(2, batch_last=True)), data)

    @given(
        st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(1, 3), st.just(3), st.just(1), st.integers(0, 4)),
        st.tuples(st.integers(2, 140), st.just(2), st.integers(3, 13), st.integers(3, 13)),
    )
    def test_any_padding_and_size_gives_torchs_gradients(self, shape, images):
        assert_same_gradients(use_kernels, "cpu", shape, images)

    def test_it_keeps_models_apart(self):
        assert_independent(*problem("resnet18", side=16), FLOAT64, Way(3, batch_last=True))


@pytest.mark.parametrize(
    ("channels", "window", "side", "dtype", "taken"),
    [
        ((64, 64), (3, 1, 1), 16, torch.float32, True),
        ((64, 64), (3, 1, 1), 16, torch.bfloat16, False),
        ((64, 64), (3, 2, 1), 16, torch.float32, False),
        ((64, 64), (5, 1, 2), 16, torch.float32, False),
        ((64, 64), (3, 1, 1), 2, torch.float32, False),
        ((64, 3), (3, 1, 1), 32, torch.float32, False),
    ],
    ids=str,
)
def test_it_is_for_wide_layers_of_3_by_3_on_whole_tiles(channels, window, side, dtype, taken):
    weight = torch.empty(1, channels[0], window[0] ** 2, channels[1], dtype=dtype)
    assert winograd.Winograd.is_faster(weight, Window(*window), (side, side)) == taken
