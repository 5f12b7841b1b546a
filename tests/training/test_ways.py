import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from bvcore.training.fusion.tracing import Traced
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import new_network
from bvcore.training.trials import Trials
from bvcore.training.ways import shared_way, try_gpu_ways
from tests.training.plain_loop import FLOAT64, problem

BFLOAT16 = Hardware(torch.device("cpu"), bfloat16=True)


def _after_trying_to_compile(models, data, hardware):
    trials = Trials(models, data, hardware, Way(1))
    trials.attempt({"compiled": True})
    return trials.best


def test_annotations_that_only_a_type_checker_knows_do_not_stop_the_trace():
    class Annotated(torch.nn.Flatten):
        def forward(self, x: Unknown) -> Unknown:  # noqa: F821
            return super().forward(x)

    assert Traced(Annotated(), (2, 3)).module(torch.ones(4, 2, 3)).shape == (4, 6)


def test_a_way_that_cannot_run_is_passed_over(monkeypatch, caplog):
    def no_compiler(*_, **__):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(torch, "compile", no_compiler)
    models, data = problem("mlp", 5, side=8)
    with caplog.at_level(logging.INFO, "bvcore"):
        way = _after_trying_to_compile(models, data, FLOAT64)
    assert not way.compiled
    assert "compiled): RuntimeError: no C compiler" in caplog.text


@pytest.mark.parametrize("hardware", [FLOAT64, BFLOAT16])
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_way_that_gives_other_gradients_is_refused(hardware, momentum, monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda losses, **_: lambda *batch: 2 * losses(*batch))
    models, data = problem("mlp", 5, side=8, momentum=momentum)
    with caplog.at_level(logging.INFO, "bvcore"):
        assert not _after_trying_to_compile(models, data, hardware).compiled
    assert "its first step differs" in caplog.text


def test_a_way_that_loses_one_early_gradient_is_refused_in_bfloat16(monkeypatch, caplog):
    def breaking(losses, **_):
        losses.__self__.network.get_parameter("4.weight").register_hook(torch.zeros_like)
        return losses

    monkeypatch.setattr(torch, "compile", breaking)
    with caplog.at_level(logging.INFO, "bvcore"):
        assert not _after_trying_to_compile(*problem("vgg9"), BFLOAT16).compiled
    assert "its first step differs" in caplog.text


@pytest.mark.parametrize("change", [{"streams": 2}, {"fused": 2}, {"fused": 2, "dense": 128}, {"padded": 8}], ids=str)
def test_a_sound_way_passes_the_check(change, caplog):
    models, data = problem("vgg9", models=2, train_size=4)
    with caplog.at_level(logging.INFO, "bvcore"):
        Trials(models, data, FLOAT64, Way(1)).attempt(change)
    assert f"Tried ({Way(**change)})" in caplog.text


def test_jobs_that_start_together_search_once(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    searches = []

    def search():
        searches.append(1)
        time.sleep(0.1)
        return Way(3, compiled=True)

    with ThreadPoolExecutor(4) as jobs:
        assert set(jobs.map(lambda _: shared_way("width 2", tmp_path, search), range(4))) == {Way(3, compiled=True)}
    assert len(searches) == 1
    assert shared_way("width 3", tmp_path, Way) == Way()
    assert os.environ["TORCHINDUCTOR_CACHE_DIR"].startswith(str(tmp_path))


class Predestined:
    """Trials that every way wins, unless it has the ``failing`` setting."""

    hardware = BFLOAT16

    def __init__(self, failing):
        self.best, self.failing, self.tried = Way(1), failing, set()

    def attempt(self, *changes):
        self.tried.update(*changes)
        self.best = replace(self.best, **next((change for change in changes if self.failing not in change), {}))


@pytest.mark.parametrize(("failing", "streams"), [(None, 6), ("captured", 1)])
def test_our_kernels_take_several_streams_only_in_graphs(failing, streams):
    (model, *_), _ = problem("vgg11", train_size=4, epochs=98_000)
    way = try_gpu_ways(Predestined(failing), Traced(new_network(model.setup), (3, 32, 32)), model.setup, 6)
    assert (way.triton, way.streams) == (True, streams)


@pytest.mark.parametrize(
    ("arch", "steps", "failing", "tried"),
    [
        ("resnet18", 100, None, set()),
        ("resnet18", 1000, None, {"padded", "dense"}),
        ("resnet18", 98_000, None, {"triton"}),
        ("resnet18", 98_000, "triton", {"triton", "padded", "dense", "compiled"}),
        ("mlp", 98_000, None, {"compiled"}),
    ],
)
def test_a_gpu_compiles_only_what_a_job_can_repay(arch, steps, failing, tried):
    (model, *_), _ = problem(arch, train_size=4, epochs=steps)
    trials = Predestined(failing)
    try_gpu_ways(trials, Traced(new_network(model.setup), model.setup.data.input_shape), model.setup, 6)
    assert trials.tried - {"fused", "streams"} == {"captured", *tried}
