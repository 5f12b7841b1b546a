"""Torch's CPU convolutions hand float32 to oneDNN, which the tests in float64 never reach."""

import pytest
import torch
from torch import nn

from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.subsampling import subsample_first
from tests.training.plain_loop import FLOAT64, first_gradients, problem

OWN = "tests.training.own_networks"


def _assert_first_gradients_agree(arch, width, side, way, tolerance):
    models, data = problem(arch, width, models=2, side=side, batch_size=16, train_size=16, weight_decay=0)
    found = first_gradients(models, data, Hardware(torch.device("cpu")), way)
    for ours, exact in zip(found, first_gradients(models, data, FLOAT64, Way(0)), strict=True):
        if exact.ndim > 1:  # a bias before a batch norm has no gradient to compare with
            assert (ours - exact).norm() <= tolerance * exact.norm()


@pytest.mark.parametrize("way", [Way(0), Way(1), Way(2)], ids=str)
@pytest.mark.parametrize(("arch", "side"), [("resnet18", 16), ("resnet26b", 16), ("resnext29", 8), ("vgg9", 32)])
def test_every_family_gets_the_gradients_of_float64(arch, side, way):
    _assert_first_gradients_agree(arch, 3, side, way, 0.2)  # rounding flips some ReLUs, which moves a layer's by 0.1


@pytest.mark.parametrize("width", [3, 4, 7, 12])
def test_so_does_a_network_that_makes_its_own_images_channels_last(width):
    _assert_first_gradients_agree(f"{OWN}:NormedOverChannels", width, 32, Way(0), 1e-4)


@pytest.mark.parametrize("size", [1, (1, 2)], ids=str)
@pytest.mark.parametrize("stride", [1, 2, (3, 1)], ids=str)
@pytest.mark.parametrize("padding", [0, 1, "valid"])
def test_subsampling_first_is_the_same_function(size, stride, padding):
    layer, x = nn.Conv2d(4, 6, size, stride, padding, groups=2).double(), torch.randn(2, 4, 7, 8).double()
    expected = layer(x)
    subsample_first(layer)
    torch.testing.assert_close(layer(x), expected, rtol=0, atol=1e-14)
