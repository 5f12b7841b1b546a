"""Our Triton kernels: on the GPU where there is one, and else in Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from bvcore.training.engine import train
from bvcore.training.group import Group, Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state
from tests.study_folder import CHECKOUT
from tests.training.plain_loop import assert_independent, assert_matches_plain, problem

pytest.importorskip("triton")
HARDWARE = Hardware(torch.device("cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"), dtype=torch.float64)
RESIDUAL = "tests.training.own_networks:Residual"


@pytest.mark.parametrize(
    ("arch", "width", "side", "way"),
    [
        (RESIDUAL, 4, 7, Way(2, narrow=64)),
        (RESIDUAL, 4, 7, Way(1, narrow=4)),
        *(
            pytest.param(arch, 3, side, Way(2, narrow=128), marks=pytest.mark.slow)
            for arch, side in (("resnet18", 16), ("resnet26b", 16), ("resnext29", 8), ("vgg9", 32))
        ),
    ],
    ids=str,
)
def test_the_kernels_match_the_plain_loop(arch, width, side, way):
    models, data = problem(arch, width, models=way.fused, side=side, train_size=7, lr=2**-6, schedule="cosine")
    assert_matches_plain(models, train(models, data, HARDWARE, way), data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_kernels_keep_models_apart():
    assert_independent(*problem(RESIDUAL, 2, side=4, train_size=4), HARDWARE, Way(3, narrow=64))


@pytest.mark.parametrize(("arch", "layers"), [("resnet34", 36), ("resnext29", 31), ("vgg11", 8)])
def test_every_convolution_takes_its_norm_shortcut_and_relu_along(arch, layers):
    models, _ = problem(arch)
    code = Group(models[0].setup, [initial_state(models[0])], Way(narrow=64), HARDWARE).network.code
    assert code.count("narrow_layer(") == layers
    assert ".relu(" not in code


def test_the_kernels_compile_for_an_h100():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.training.compile_kernels"]
    compiled = subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True).split()
    assert set(compiled) == {"convolve", "add_weight_gradient", "normalise", "normalise_backward"}
