"""Our Numba kernels."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import fx, nn

from bvcore.run.cost import CPU_KERNELS_WIDTHS
from bvcore.study.catalog import DATASETS, NETWORKS
from bvcore.study.model import Model, Recipe, Setup
from bvcore.training.engine import train
from bvcore.training.fusion.cpu.arrays import HAS_BFLOAT16
from bvcore.training.fusion.cpu.chain import Plan
from bvcore.training.fusion.cpu.parallel import in_parallel
from bvcore.training.fusion.cpu.pooling import max_pool, replace_max_pools
from bvcore.training.fusion.cpu.rewriting import use_kernels
from bvcore.training.fusion.stretch import Link, Stretch
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.trials import Trials
from bvcore.training.ways import choose_way
from tests.study_folder import CHECKOUT
from tests.training.branches import AWKWARD, Tangle, assert_same_gradients
from tests.training.plain_loop import (
    FLOAT64,
    assert_independent,
    assert_matches_plain,
    assert_rounds_no_worse_than_torch,
    problem,
)

OWN = "tests.training.own_networks"
BFLOAT16 = Hardware(torch.device("cpu"), bfloat16=True)
COPIED_WINDOW = (14, 14, 2, 3, 2, 1), (20, 2, 5, 4)  # by short vectors, forward and backward


@pytest.mark.parametrize(
    ("arch", "width", "side", "batch"),
    [
        ("resnet18", 2, 18, 4),
        ("resnet26b", 2, 16, 4),
        ("resnext29", 8, 8, 4),
        ("vgg9", 2, 32, 4),
        (f"{OWN}:Residual", 4, 7, 128),
        (f"{OWN}:IdleBranches", 4, 7, 4),
        (f"{OWN}:Siamese", 4, 7, 4),
        (f"{OWN}:Misnamed", 4, 7, 4),
        (f"{OWN}:Adapted", 4, 7, 4),
        (f"{OWN}:Unusual", 3, 18, 64),
    ],
)
def test_the_kernels_match_the_plain_loop(arch, width, side, batch):
    models, data = problem(arch, width, models=2, side=side, batch_size=batch, train_size=2 * batch + 3)
    assert_matches_plain(models, train(models, data, FLOAT64, Way(2, batch_last=True)), data)


@pytest.mark.parametrize(("shape", "images"), [*AWKWARD, ((7, 11, 2, 3, 2, 1), (70, 2, 9, 7)), COPIED_WINDOW], ids=str)
def test_any_window_and_batch_gives_torchs_gradients(shape, images):
    assert_same_gradients(use_kernels, "cpu", shape, images)


@given(
    st.tuples(*(st.integers(1, most) for most in (2, 2, 2, 5, 3)), st.integers(0, 3)),
    st.tuples(st.integers(2, 140), st.just(2), st.integers(5, 12), st.integers(5, 12)),
)
def test_random_shapes_give_torchs_gradients(shape, images):
    assert_same_gradients(use_kernels, "cpu", shape, images)


def test_any_wiring_gives_torchs_gradients():
    for seed in range(200):
        assert_same_gradients(use_kernels, "cpu", (seed,), (3, 2, 4, 3), Tangle)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(64, 3, 4, 6), (70, 2, 5, 3)])
def test_a_max_pool_breaks_ties_and_keeps_nan_as_torchs_does(dtype, shape):
    x = torch.randint(-2, 2, shape, generator=torch.manual_seed(0)).to(dtype).requires_grad_()
    ours, torchs = max_pool(x).to(dtype), F.max_pool2d(x, 2)
    slope = torch.randn_like(torchs)
    assert ours.equal(torchs)
    assert torch.autograd.grad(ours.relu_(), x, slope)[0].equal(torch.autograd.grad(torchs.relu(), x, slope)[0])
    x = x.detach().where(torch.rand(shape) > 0.1, torch.nan)
    assert max_pool(x).isnan().equal(F.max_pool2d(x, 2).isnan())


@pytest.mark.parametrize(
    ("pool", "taken"),
    [
        (nn.MaxPool2d(2), True),
        (nn.MaxPool2d((2, 2), 2), True),
        (lambda x: F.max_pool2d(x, kernel_size=2), True),
        (lambda x: F.max_pool2d(x, 2, 1), False),
        (lambda x: F.max_pool2d(x, 2, ceil_mode=True), False),
        (nn.MaxPool2d((2, 1)), False),
        (nn.MaxPool2d(2, padding=1), False),
        (nn.MaxPool2d(2, dilation=2), False),
    ],
)
def test_other_max_pools_stay_torchs(pool, taken):
    network = fx.symbolic_trace(nn.Sequential(pool) if isinstance(pool, nn.Module) else pool)
    replace_max_pools(network)
    assert any(node.target is max_pool for node in network.graph.nodes) == taken


def test_the_kernels_keep_models_apart():
    assert_independent(*problem("resnet18", side=16), FLOAT64, Way(3, batch_last=True))


def test_the_number_of_threads_changes_no_bit():
    models, data = problem(f"{OWN}:Residual", 4, side=18, regression=True)  # torch's softmax does depend on them
    runs = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        runs.append([state.weights for state in train(models, data, FLOAT64, Way(3, batch_last=True))])
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_task_without_memory_fails_its_kernel():
    @in_parallel
    def kernel(task, sizes):
        sizes[task] = np.zeros(sizes[task])[task]

    kernel(3, sizes := np.full(3, 5))
    assert not sizes.any()
    with pytest.raises(MemoryError):
        kernel(3, np.array([5, 5, 2**50]))


def one_chain(layer, norm, relu, x, shortcut):
    return Stretch([Link(layer, norm, relu, 0, 1)], 2, [2], Plan)(x, shortcut)[0]


def _layer_results(run, dtype, inputs, outputs, groups, stride):
    """The output, every gradient and the running statistics, from numbers that bfloat16 holds exactly."""
    torch.manual_seed(0)
    full = torch.promote_types(dtype, torch.float32)
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, groups=groups, bias=False).bfloat16().to(full)
    norm = nn.BatchNorm2d(outputs).to(full)
    shapes = (70, inputs, 7, 8), *[(70, outputs, -(-7 // stride), 8 // stride)] * 2
    x, shortcut, slope = (torch.randn(shape).bfloat16().to(dtype).requires_grad_() for shape in shapes)
    output = run(layer, norm, False, x, shortcut)
    gradients = torch.autograd.grad(output, [x, shortcut, layer.weight, norm.weight, norm.bias], slope)
    return [tensor.double() for tensor in (output, *gradients, norm.running_mean, norm.running_var)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2**-8)])
@pytest.mark.parametrize("layer", [(6, 10, 2, 2), (4, 7, 1, 2), (80, 80, 1, 1)], ids=["grouped", "odd", "winograd"])
def test_lower_precision_costs_no_more_than_its_rounding(dtype, tolerance, layer):
    def plain(layer, norm, relu, x, shortcut):
        return norm(layer(x)) + shortcut

    ours, exact = _layer_results(one_chain, dtype, *layer), _layer_results(plain, torch.float64, *layer)
    for found, expected in zip(ours, exact, strict=True):
        assert (found - expected).norm() <= tolerance * expected.norm()


def test_bfloat16_costs_no_more_than_in_torchs_layers():
    assert_rounds_no_worse_than_torch(f"{OWN}:Residual", 10, BFLOAT16.device, Way(3, batch_last=True))


@pytest.mark.parametrize("arch", ["resnet18", "vgg9"])
def test_a_whole_network_in_bfloat16_repeats_the_first_gradient_of_torchs_layers(arch, caplog):
    models, data = problem(arch, 4, models=1, batch_size=64, train_size=64)
    with caplog.at_level(logging.INFO, "bvcore"):
        Trials(models, data, BFLOAT16, Way(1)).attempt({"batch_last": True})
    assert "Tried (one model at a time, own CPU kernels)" in caplog.text


@pytest.mark.skipif(not HAS_BFLOAT16, reason="this CPU is the lesser one already")
def test_a_cpu_with_short_vectors_and_one_thread_gets_what_it_can_run():
    script = """if True:
        import numba, torch
        from tests.training.test_cpu_kernels import *
        test_the_kernels_match_the_plain_loop(f"{OWN}:Residual", 4, 7, 32)
        test_any_window_and_batch_gives_torchs_gradients(*COPIED_WINDOW)
        assert not HAS_BFLOAT16 and torch.get_num_threads() == numba.get_num_threads() == 1
        x = torch.ones(16, 1, 2, 2, dtype=torch.bfloat16)
        assert one_chain(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), True, x, x).allclose(x.float(), 0, 1e-3)
    """
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, env=environment, check=True)


@pytest.mark.parametrize(
    ("arch", "width", "recipe", "taken"),
    [
        ("resnet34", 2, {}, True),
        (f"{OWN}:Residual", 8, {}, True),
        (f"{OWN}:Adapted", 8, {}, True),
        *(
            (arch, CPU_KERNELS_WIDTHS[NETWORKS[arch].family] + more, {}, not more)  # as the estimates assume
            for arch in ("resnet18", "resnet26b", "resnext29", "vgg11")
            for more in (0, 4)
        ),
        ("resnet34", 2, {"epochs": 1}, False),
        ("resnet34", 2, {"batch_size": 8}, False),
        (f"{OWN}:Textbook", 8, {}, False),
        ("mlp", 8, {}, False),
    ],
    ids=str,
)
def test_they_are_for_long_runs_of_narrow_networks_with_batch_norm(arch, width, recipe, taken, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    setup = Setup(DATASETS["cifar10"], arch, width, 25_000, Recipe(**{"epochs": 500, **recipe}))
    assert choose_way([Model(setup, 0, 0, 0)], None, FLOAT64).batch_last == taken


@pytest.mark.parametrize(
    ("features", "hardware", "widest"),
    [
        ("avx2", FLOAT64, 64),
        ("avx2 avx512_f amx_bf16", FLOAT64, 64),
        ("neon", FLOAT64, 16),
        ("avx2 avx512_f avx512_bf16", BFLOAT16, 64),
        ("avx2 avx512_f avx512_bf16 amx_bf16", BFLOAT16, 16),
    ],
)
def test_they_take_wider_networks_where_torchs_layers_lag(features, hardware, widest, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), True))
    setups = (Setup(DATASETS["cifar10"], "vgg9", width, 25_000, Recipe()) for width in (widest, widest + 4))
    assert [choose_way([Model(setup, 0, 0, 0)], None, hardware).batch_last for setup in setups] == [True, False]
