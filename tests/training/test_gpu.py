import copy
import os
import subprocess
import sys

import pytest
import torch

from bvcore.errors import BvcoreError
from bvcore.training.engine import train
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware, find_hardware
from bvcore.training.odd_groups import even_out_groups
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way
from tests.study_folder import CHECKOUT
from tests.training.plain_loop import assert_matches_plain, needs_gpu, problem

WAYS = [
    Way(0),
    Way(0, captured=True),
    Way(1, captured=True),
    Way(3, captured=True),
    Way(1, streams=3, captured=True),
    Way(3, padded=8, captured=True),
    Way(3, dense=128, captured=True),
    Way(3, triton=True, captured=True),
    Way(3, compiled=True, captured=True),
]


@needs_gpu
@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("arch", ["mlp", "resnet18", "vgg9"])
def test_every_gpu_way_matches_the_plain_loop(arch, way):
    # On a GPU the learning rate is a float32, so these are rates that a float32 holds exactly.
    models, data = problem(arch, 3, lr=2**-6, schedule="cosine")
    hardware = Hardware(torch.device("cuda"), dtype=torch.float64)
    assert_matches_plain(models, train(models, data, hardware, way), data)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_fused_pools_with_padding_match_the_plain_loop(device):
    models, data = problem("tests.training.own_networks:PaddedPools", 4, side=8, lr=2**-6, schedule="cosine")
    hardware = Hardware(torch.device(device), dtype=torch.float64)
    assert_matches_plain(models, train(models, data, hardware, Way(3)), data)


@needs_gpu
def test_the_host_does_not_wait_within_an_epoch():
    models, data = problem("resnet18", models=1, train_size=64)
    hardware = find_hardware(models[0].setup)
    way = choose_way(models, data, hardware)
    trainer = Trainer(models, [initial_state(models[0])], data, way, hardware)
    trainer.advance(1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.advance(10)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.step == 11


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_jobs_that_start_together_on_nodes_without_a_c_compiler_train_the_same_fast_way(device, tmp_path):
    script = f"""if True:
        from pathlib import Path
        from tests.training.test_gpu import *
        torch.cuda.mem_get_info = lambda *_: (2**33, 2**33)  # as on two cards
        models, data = problem("resnet18", batch_size=128, train_size=128, epochs=4000)
        hardware = find_hardware(models[0].setup, {device!r})
        way = choose_way(models, data, hardware, Path({str(tmp_path)!r}))
        trainer = Trainer(models, list(map(initial_state, models)), data, way, hardware)
        trainer.advance_by(3)
        assert not trainer.finished and (way.captured or way.batch_last)
        print(way)
    """
    bare = {name: value for name, value in os.environ.items() if name not in ("CC", "CXX")} | {"PATH": str(tmp_path)}
    options = {"cwd": CHECKOUT, "env": bare, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]
    ways = {job.communicate()[0] for job in jobs}
    assert [job.returncode for job in jobs] == [0, 0]
    assert len(ways) == 1


def test_regression_takes_no_tf32_whatever_the_default(monkeypatch):
    monkeypatch.setattr("bvcore.training.hardware._require_cuda", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    models, _ = problem("mlp", side=8, regression=True)
    torch.backends.cuda.matmul.allow_tf32 = True
    with torch.backends.cudnn.flags(allow_tf32=True):
        assert not find_hardware(models[0].setup, "cuda").bfloat16
        assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_cannot_use_its_gpu_fails_at_once():
    models, _ = problem("mlp", side=8)
    with pytest.raises(BvcoreError, match="needs a GPU"):
        find_hardware(models[0].setup, "cuda")


@pytest.mark.parametrize(
    "settings", [{"bias": False}, {"stride": 2, "dilation": 2}, {"padding": "same", "padding_mode": "reflect"}], ids=str
)
def test_a_convolution_with_its_first_group_apart_is_the_same_function(settings):
    plain, x = torch.nn.Conv2d(20, 15, 3, groups=5, **settings).double(), torch.randn(2, 20, 7, 6).double()
    even_out_groups(apart := copy.deepcopy(plain))
    assert type(apart) is not type(plain)
    torch.testing.assert_close(apart(x), plain(x))


@needs_gpu
@pytest.mark.parametrize("groups", range(1, 8))
def test_a_grouped_convolution_writes_over_no_other_tensor(groups, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    layer = torch.nn.Conv2d(4 * groups, 4 * groups, 3, padding=1, groups=groups)
    x = torch.randn(128, 4 * groups, 32, 32)
    layer, x = (each.to("cuda", torch.bfloat16, memory_format=torch.channels_last) for each in (layer, x))
    even_out_groups(layer)

    def step():
        torch.autograd.grad(y := layer(x), (x, layer.weight), y)

    x.requires_grad_()
    step()
    torch.cuda.empty_cache()
    # Each small allocation then finds a gap of its own size, with a guard behind it.
    pairs = [[torch.ones(128 * (n + more), device="cuda") for more in (0, 1)] for n in [*range(1, 260)] * 3]
    guards = [guard for _, guard in pairs]
    del pairs
    step()
    assert (torch.cat(guards) == 1).all()
