import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import bvcore
from bvcore.cli import app

LABELS, LOGITS = np.arange(20) % 4, np.random.default_rng(0).normal(size=(2, 3, 20, 4))


def printed(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_decompose_prints_a_table_or_writes_csv_or_json(study):
    np.savez("my.npz", labels=LABELS, logits=LOGITS)
    with h5py.File("my.h5", "w") as file:
        file["labels"], file["logits"] = LABELS, LOGITS
    expected = bvcore.decompose(LABELS, logits=LOGITS, loss="kl")

    assert f"kl   {expected.risk:.3f} ± " in printed("decompose", "my.npz")
    printed("decompose", "my.h5", "-o", "out.csv")
    assert study.table("out.csv")["loss"].tolist() == ["mse", "kl", "kl_jackknife", "zero_one"]
    (row,) = json.loads(printed("decompose", "my.h5", "--loss", "kl", "--format", "json"))
    assert (row["variance"], row["variance_low"]) == (expected.variance, expected.intervals["variance"].low)


def test_decompose_leaves_out_a_loss_that_would_be_infinite(study):
    np.savez("my.npz", labels=LABELS, probabilities=np.eye(4)[LOGITS.argmax(-1)])
    rows = json.loads(printed("decompose", "my.npz", "--format", "json"))
    assert [row["loss"] for row in rows] == ["mse", "zero_one"]


def test_decompose_loads_no_pickle(study):
    np.savez("my.npz", labels=LABELS.astype(object), logits=LOGITS)
    output = study.call("bvcore", "decompose", "my.npz", fails=True)
    assert output.startswith("Error: my.npz: labels holds Python objects")


def test_decompose_names_the_file(study):
    np.savez("my.npz", labels=LABELS, predictions=LOGITS)
    with pytest.raises(bvcore.BvcoreError, match=r"my\.npz: Give the predictions as exactly one of logits"):
        printed("decompose", "my.npz")


def test_status_estimates_the_cost_before_anything_is_submitted(study):
    study.write(dataset="cifar10", arch="resnet34", seeds=3, training={})
    text = printed("status", "--cluster")
    assert "this much GPU time" in text
    assert "in 6 training jobs  (this run)" in text
    assert "in 1 training job\nSpent on training steps: 0.00 GPU hours" in text
    assert not study.has("results")


def test_status_lays_study_files_over_each_other(study):
    Path("base.yaml").write_text("experiments: {main: {dataset: digits, arch: mlp, widths: 2, seeds: 1}}")
    Path("more.yaml").write_text("experiments: {main: {seeds: 4}}")
    assert "0 done, 8 to do" in printed("status", "--configfile", "base.yaml", "--configfile", "more.yaml")


def test_status_needs_no_room_to_write(study):
    np.savez("my.npz", train_x=LOGITS[0, 0], train_y=LABELS, test_x=LOGITS[0, 1], test_y=LABELS)
    study.write(dataset="my.npz")
    Path("results").mkdir()
    Path("results/.cache").touch()  # unlike permissions, this also stops root
    assert "0 done, 2 to do" in printed("status")


def test_a_terminal_without_unicode_and_a_folder_that_cannot_be_made_give_no_traceback(study):
    study.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    np.savez("my.npz", labels=LABELS, logits=LOGITS)
    assert "variance" in study.call("bvcore", "decompose", "my.npz")
    assert study.call("bvcore", "init", "my.npz/study", fails=True).startswith("Error: ")
