"""Our Triton kernels: on the GPU where there is one, and else in Triton's interpreter."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import triton
from hypothesis import given
from hypothesis import strategies as st
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, interpreter_builder

from bvcore.training.engine import train
from bvcore.training.fusion.gpu import tiling
from bvcore.training.fusion.gpu.rewriting import use_kernels
from bvcore.training.fusion.stretch import Stretch
from bvcore.training.group import Group, Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state
from bvcore.training.trials import Trials
from tests.study_folder import CHECKOUT
from tests.training.branches import AWKWARD, Tangle, assert_same_gradients
from tests.training.plain_loop import (
    assert_independent,
    assert_matches_plain,
    assert_rounds_no_worse_than_torch,
    needs_gpu,
    problem,
)

HARDWARE = Hardware(torch.device("cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"), dtype=torch.float64)
BFLOAT16 = Hardware(HARDWARE.device, bfloat16=True)
RESIDUAL = "tests.training.own_networks:Residual"
# Compute capability, and kilobytes of shared memory for a block.
CARDS = {"A100": (80, 163), "RTX 3090": (86, 99), "H100": (90, 227), "B200": (100, 227), "RTX 5090": (120, 99)}


@pytest.fixture
def interpreter(monkeypatch):
    if HARDWARE.is_cuda:
        return
    if triton.__version__.startswith("3.6."):
        pytest.skip("Triton 3.6 interprets a loop of variable length only with NumPy below 2.4")

    def splat(_, block, scalar):
        return TensorHandle(np.full(block.shape, scalar.data), scalar.dtype.scalar)

    # Triton's own turns a comparison of two scalars into integers, which 3.9 then refuses as a mask.
    monkeypatch.setattr(InterpreterBuilder, "create_splat", splat)
    # It spends half of its time on checks for overflow, and then discards their results.
    monkeypatch.setattr(interpreter_builder, "options", replace(interpreter_builder.options, sanitize_overflow=False))


@pytest.fixture
def small_card(interpreter, monkeypatch):
    """Small layers then get the large tiles and the many shares that real ones get."""
    monkeypatch.setattr(tiling, "_PROGRAMS_AT_ONCE", 1)
    monkeypatch.setattr(tiling, "_LEAST_TILES_IN_A_SHARE", 1)
    monkeypatch.setattr(tiling, "for_convolving", cache(tiling.for_convolving.__wrapped__))


@pytest.mark.parametrize(
    ("arch", "width", "side", "way"),
    [
        (RESIDUAL, 4, 7, Way(2, triton=True)),
        ("tests.training.own_networks:Unusual", 3, 18, Way(1, triton=True)),
        *(
            pytest.param(arch, *size, marks=mark)
            for arch, side in (("resnet18", 16), ("resnet26b", 16), ("resnext29", 8), ("vgg9", 32))
            for *size, mark in (
                (1, side, Way(2, triton=True), pytest.mark.slow),
                (12, side, Way(2, triton=True), needs_gpu),
            )
        ),
    ],
    ids=str,
)
def test_the_kernels_match_the_plain_loop(arch, width, side, way, small_card):
    models, data = problem(arch, width, models=way.fused, side=side, train_size=7, lr=2**-6, schedule="cosine")
    assert_matches_plain(models, train(models, data, HARDWARE, way), data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_kernels_keep_models_apart(small_card):
    assert_independent(*problem(RESIDUAL, 2, side=4, train_size=4), HARDWARE, Way(3, triton=True))


def test_the_kernels_pass_their_trial(small_card, caplog):
    caplog.set_level("INFO", "bvcore")
    Trials(*problem(RESIDUAL, models=1, side=4, train_size=4), HARDWARE, Way(1)).attempt({"triton": True})
    assert f"Tried ({Way(triton=True)})" in caplog.text


@pytest.mark.parametrize(
    ("shape", "images"),
    [
        *AWKWARD,
        pytest.param((70, 150, 2, 3, 2, 1), (300, 2, 9, 7), marks=needs_gpu),
        pytest.param((3, 5, 1, 7, 2, 3), (200, 2, 40, 33), marks=needs_gpu),
    ],
    ids=str,
)
def test_any_window_and_batch_gives_torchs_gradients(shape, images, small_card):
    assert_same_gradients(use_kernels, HARDWARE.device, shape, images)


@pytest.mark.slow
def test_any_wiring_gives_torchs_gradients(small_card):
    for seed in range(20):
        assert_same_gradients(use_kernels, HARDWARE.device, (seed,), (3, 2, 4, 3), Tangle)


@needs_gpu
@given(
    st.tuples(*(st.integers(1, most) for most in (40, 40, 3, 5, 3)), st.integers(0, 3)),
    st.tuples(st.integers(2, 300), st.just(2), st.integers(5, 20), st.integers(5, 20)),
)
def test_random_shapes_give_torchs_gradients(shape, images):
    assert_same_gradients(use_kernels, HARDWARE.device, shape, images)


@needs_gpu
@pytest.mark.parametrize(("arch", "width"), [(RESIDUAL, 10), ("resnet18", 3), ("resnet18", 40), ("vgg9", 12)])
def test_bfloat16_costs_no_more_than_in_torchs_layers(arch, width):
    assert_rounds_no_worse_than_torch(arch, width, HARDWARE.device, Way(3, triton=True))


@needs_gpu
@pytest.mark.parametrize("width", [3, 24])
def test_a_captured_run_on_streams_repeats_an_uncaptured_one_to_the_bit(width):
    models, data = problem("resnet18", width, models=4, batch_size=128, train_size=1000)
    runs = (train(models, data, BFLOAT16, Way(2, 1 + fast, captured=fast, triton=True)) for fast in (False, True))
    torch.testing.assert_close(*([state.weights for state in states] for states in runs), rtol=0, atol=0)


@pytest.mark.parametrize(("arch", "lengths"), [("resnet34", [36]), ("resnext29", [31]), ("vgg11", [1, 1, 2, 2, 2])])
def test_only_a_pool_ends_a_stretch(arch, lengths):
    models, _ = problem(arch)
    network = Group(models[:1], [initial_state(models[0])], Way(triton=True), HARDWARE).network
    assert [len(module.links) for module in network.children() if isinstance(module, Stretch)] == lengths
    assert ".relu(" not in network.code


@pytest.mark.parametrize(
    ("card", "work"),
    [
        ("H100", [RESIDUAL, "10"]),
        *(pytest.param(card, ["resnet18", "2", "10", "64"], marks=pytest.mark.slow) for card in CARDS),
    ],
)
def test_the_kernels_compile_and_fit_in_shared_memory(card, work):
    capability, kilobytes = CARDS[card]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TRITON_")}
    command = [sys.executable, "-Werror::UserWarning", "-m", "tests.training.compile_kernels", str(capability), *work]
    words = subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True).split()
    expected = {"gather", "convolve", "matrix_gradient", "sum_slopes", "normalise", "normalise_backward"}
    assert set(words[::2]) == expected
    assert 0 < max(map(int, words[1::2])) <= 1024 * kilobytes
