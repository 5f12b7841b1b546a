import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.trials import fastest_way
from bvcore.training.ways import improvements, shared_way
from tests.training.plain_loop import FLOAT64, problem

BFLOAT16 = Hardware(torch.device("cpu"), bfloat16=True)
COMPILING = [[{"compiled": True}]]


def test_a_way_that_cannot_run_is_passed_over(monkeypatch, caplog):
    def no_compiler(*_, **__):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(torch, "compile", no_compiler)
    models, data = problem("mlp", 5, side=8)
    with caplog.at_level(logging.INFO, "bvcore"):
        way = fastest_way(models, data, FLOAT64, Way(1), COMPILING)
    assert not way.compiled
    assert "compiled): RuntimeError: no C compiler" in caplog.text


@pytest.mark.parametrize("hardware", [FLOAT64, BFLOAT16])
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_way_that_gives_other_gradients_is_refused(hardware, momentum, monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda losses, **_: lambda *batch: 2 * losses(*batch))
    models, data = problem("mlp", 5, side=8, momentum=momentum)
    with caplog.at_level(logging.INFO, "bvcore"):
        assert not fastest_way(models, data, hardware, Way(1), COMPILING).compiled
    assert "its first step differs" in caplog.text


def test_every_kind_of_way_is_tried_and_passes_the_check(monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda losses, **_: losses)
    models, data = problem("tests.training.own_networks:Residual", models=2, side=4, train_size=4)
    with caplog.at_level(logging.INFO, "bvcore"):
        fastest_way(models, data, FLOAT64, Way(1), improvements(Way(1), models[0].setup, 2))
    tried = "".join(message for message in caplog.messages if message.startswith("Tried"))
    interpreted = ["own kernels"] * ("TRITON_INTERPRET" in os.environ and sys.platform == "linux")
    assert all(kind in tried for kind in ("2 streams", "2 models fused", "block-diagonal", "compiled", *interpreted))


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
