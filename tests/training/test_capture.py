"""The bookkeeping around CUDA graphs and streams, with stand-ins for CUDA. test_gpu.py tests the real thing."""

import re
import weakref
from unittest.mock import MagicMock, create_autospec

import pytest
import torch

from bvcore.training import group, ways
from bvcore.training.capture import CapturedStep
from bvcore.training.engine import train
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from tests.training.plain_loop import assert_matches_plain, problem


class PretendGpu(Hardware):
    is_cuda, name = True, "stand-in"


class Replayed(CapturedStep):
    def __init__(self, step, *arguments):
        super().__init__(step, *arguments)
        self._graph = MagicMock(replay=lambda: step(*self._inputs))


@pytest.fixture
def gpu(monkeypatch):
    for name in ("Stream", "CUDAGraph", "current_stream", "stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    for name in ("set_sync_debug_mode", "synchronize", "mem_get_info"):
        monkeypatch.setattr(torch.cuda, name, create_autospec(getattr(torch.cuda, name), return_value=(2**33, 2**33)))
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", MagicMock(), raising=False)
    monkeypatch.setattr(group, "CapturedStep", Replayed)
    return PretendGpu(torch.device("cpu"), dtype=torch.float64)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("way", [Way(0, captured=True), Way(1, streams=2, captured=True)], ids=str)
def test_warming_up_leaves_no_trace(gpu, way, optimizer):
    models, data = problem("resnet18", models=2, side=16, optimizer=optimizer, lr=0.002)
    assert_matches_plain(models, train(models, data, gpu, way), data)


def test_nor_does_it_in_a_buffer_that_is_not_saved(gpu):
    models, data = problem("tests.training.unusual_networks:CountingInAnUnsavedBuffer", side=8)
    assert_matches_plain(models, train(models, data, gpu, Way(0, captured=True)), data)


@pytest.mark.parametrize(("arch", "width", "way"), [("resnext29", 3, Way(1)), ("resnet18", 2, Way(3))], ids=str)
def test_cudnn_gets_no_odd_number_of_groups_of_four_channels(gpu, monkeypatch, arch, width, way):
    models, data = problem(arch, width, side=16, lr=0.002)
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "conv2d", calls := MagicMock(wraps=torch.conv2d))
        states = train(models, data, gpu, way)
    steps = [call.args for call in calls.call_args_list if call.args[0].dtype == gpu.dtype]  # tracing takes float32
    assert {groups for _, weight, *_, groups in steps if weight.shape[:2] == (4 * groups, 4)} == {1, 2}
    assert_matches_plain(models, states, data)


def test_no_graph_outlives_its_wave(gpu, monkeypatch):
    alive, counts = weakref.WeakSet(), []

    def capture(*arguments):
        alive.add(step := Replayed(*arguments))
        counts.append(len(alive))
        return step

    monkeypatch.setattr(group, "CapturedStep", capture)
    train(*problem("mlp", side=8), gpu, Way(1, captured=True))
    assert counts == [1, 2] * 3  # for the full batch and the short one


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("own_networks:Counting", "Python code may do something different"),
        ("unusual_networks:CountingInADict", "Python code may do something different"),
        ("unusual_networks:CountingInAScalar", "Python code may do something different"),
        ("unusual_networks:CountingInAHostTensor", "Python code may do something different"),
        ("unusual_networks:OwnGenerator", "Python code may do something different"),
        ("unusual_networks:FreshGenerator", "Python code may do something different"),
        ("unusual_networks:ReplacingAnUnsavedBuffer", "replaces a weight or a buffer"),
        ("unusual_networks:MaxNorm", "replaces a weight or a buffer"),
        ("unusual_networks:RunningMean", "replaces a weight or a buffer"),
    ],
)
def test_a_network_whose_step_a_graph_would_freeze_is_not_captured(gpu, caplog, name, reason):
    caplog.set_level("INFO", "bvcore")
    models, data = problem(f"tests.training.{name}", side=8)
    assert ways.choose_way(models, data, gpu) == Way(0)
    assert re.search(rf"captured\): RuntimeError: .*{reason}", caplog.text)


def test_a_way_without_memory_for_the_short_batch_is_passed_over(gpu, monkeypatch, caplog):
    def capture(step, inputs, *others):
        if inputs[0].shape[1] == 1:
            raise torch.OutOfMemoryError("full")
        return Replayed(step, inputs, *others)

    caplog.set_level("INFO", "bvcore")
    monkeypatch.setattr(group, "CapturedStep", capture)
    assert not ways.choose_way(*problem("mlp", side=8, batch_size=2, train_size=99), gpu).captured
    assert "captured): OutOfMemoryError" in caplog.text


def test_long_jobs_try_every_way_and_share_their_choice(gpu, monkeypatch, tmp_path):
    trials = MagicMock(best=Way())
    monkeypatch.setattr(ways, "Trials", lambda *_: trials)
    monkeypatch.setattr("os.environ", {})
    models, data = problem("resnet18", side=16, epochs=20_000)

    def tried(run="first"):
        trials.attempt.reset_mock()
        ways.choose_way(models, data, gpu, tmp_path, run)
        return [call.args for call in trials.attempt.call_args_list]

    assert tried()[-1:] == [({"compiled": True},)]
    assert tried() == []
    assert tried("second")[-1:] == [({"compiled": True},)]
    for name, compiles in (("Unusual", True), ("PaddedPools", False)):
        models, data = problem(f"tests.training.own_networks:{name}", side=18, epochs=20_000)
        assert (({"compiled": True},) in tried()) == compiles
    models, data = problem("resnet18", side=16)
    assert tried() == [({"captured": True},)]
