"""Sharing out a workstation's GPUs. A script stands in for nvidia-smi, and for the training that would use them."""

import shutil

import pytest

from bvcore.run.gpus import local_gpus
from tests.study_folder import CHECKOUT, TABLE, StudyFolder

LOCAL = ("--profile", CHECKOUT / "profiles/local")
RECORDER = """\
import os, time
from bvcore.run.jobs import job

with job(on_device=True):
    for event in ("begin", "end"):
        with open("events", "a") as events:
            print(event, os.environ["CUDA_VISIBLE_DEVICES"], file=events)
        deadline = time.monotonic() + 60
        while open("events").read().count("begin") < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
"""


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf 'GPU-aaa\\nGPU-bbb\\nGPU-ccc\\n'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for the locks


@pytest.mark.parametrize(
    ("visible", "usable"),
    [(None, "abc"), ("2,0", "ca"), ("GPU-b", "b"), ("0, 7, 1", "a"), ("", ""), ("-1", "")],
)
def test_cuda_visible_devices_is_respected(three_gpus, monkeypatch, visible, usable):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(card[-1] for card in local_gpus.__wrapped__()) == usable


def test_each_gpu_is_kept_busy_with_one_job(three_gpus, tmp_path):
    study = StudyFolder(tmp_path / "clone", tmp_path / "clone/Snakefile")
    shutil.copytree(CHECKOUT / "workflow", study.path / "workflow")
    shutil.copy(CHECKOUT / "Snakefile", study.path)
    (study.path / "workflow/scripts/train.py").write_text(RECORDER)
    study.env["CUDA_VISIBLE_DEVICES"] = "0,2"
    study.write(widths=[1, 2, 3, 4, 5]).snakemake(TABLE, *LOCAL, "--cores", 4, "--until", "train")
    events = [line.split() for line in (study.path / "events").read_text().splitlines()]
    assert len(events) == 10
    assert sorted(events[:2]) == [["begin", "0"], ["begin", "2"]]
    for gpu in "02":
        own = [event for event, used in events if used == gpu]
        assert own == ["begin", "end"] * (len(own) // 2)


def test_the_local_profile_without_a_gpu(study):
    assert "needs a GPU" in study.write({"device": "cuda"}).snakemake(TABLE, *LOCAL, fails=True)
    assert len(study.write().trains(TABLE, *LOCAL)) == 2
