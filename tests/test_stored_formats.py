"""Results that earlier releases wrote. Never regenerate the files in tests/stored: add a folder for a new version."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import bvcore
from bvcore.data.partition import training_set
from bvcore.networks import build
from bvcore.run.opening import open_run
from bvcore.store.predictions import FORMAT_VERSION
from bvcore.training.feed import epoch_draws
from tests.study_folder import CHECKOUT, TABLE, StudyFolder

STORED = Path(__file__).with_name("stored")
every_version = pytest.mark.parametrize("folder", [STORED / f"format-{v + 1}" for v in range(FORMAT_VERSION)], ids=str)


@every_version
def test_stored_results_open_whole(folder):
    results = bvcore.load(folder)
    labels, logits = results.predictions(width=2)
    row = results.table().iloc[0]
    assert bvcore.decompose(labels, logits=logits).variance == pytest.approx(row["variance"])
    assert results.predictions(width=2, epoch=1).logits.shape == logits.shape == (1, 2, 6, 2)
    assert results.predictions(width=2, test_set="shifted").logits.shape == (1, 2, 4, 2)

    model, network = results.folders(width=2)[0][0], build("mlp", 2, (3,), 2)
    network.load_state_dict(torch.load(model / "weights.pt"))
    with h5py.File(model / "predictions.h5") as file, np.load(folder / "my.npz") as data:
        x = (data["test_x"] - file["input/mean"][:]) / file["input/std"][:]
        np.testing.assert_array_equal(file["train_indices"], bvcore.splits(12)[0, 0])
    np.testing.assert_allclose(network(torch.tensor(x).float()).detach(), logits[0, 0], atol=1e-6)


@every_version
def test_stored_models_are_not_trained_again(folder, tmp_path):
    study = StudyFolder(shutil.copytree(folder, tmp_path / "study"))
    assert study.trains(TABLE) == []
    pd.testing.assert_frame_equal(study.table(), pd.read_csv(folder / TABLE))


def test_results_open_while_the_user_holds_a_file_open():
    results = bvcore.load(STORED / "format-1")
    with h5py.File(results.folders(width=2)[0][0] / "predictions.h5") as file:
        np.testing.assert_array_equal(results.predictions(width=2).logits[0, 0], file["test/logits"])


def test_an_experiment_opens_under_the_new_name_of_its_folder(tmp_path):
    folder = shutil.copytree(STORED / "format-1/results", tmp_path / "results")
    (folder / "main").rename(folder / "kept")
    assert bvcore.load(folder).predictions("kept", width=2).logits.shape == (1, 2, 6, 2)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    study = StudyFolder(shutil.copytree(STORED / "format-1", tmp_path / "study"))
    with h5py.File(study.files()[0], "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(bvcore.BvcoreError, match="Upgrade bvcore"):
        bvcore.load(study.path).predictions()


def test_folder_names_and_random_draws_are_pinned(study):
    points = open_run([CHECKOUT / "config/paper.yaml"]).plan.points
    mainline, noisy = points["mainline"][0].models[-1], points["label_noise"][-1].models[0]
    assert mainline.name == "cifar10/resnet34/width-2/n25000-seed2-split1-c259c281708b"
    assert noisy.name == "cifar10/resnet34/width-64/n10000-noise0.2-seed0-split0-806899b35989"
    rows, labels = training_set(noisy, np.zeros(50_000, int))
    draws = epoch_draws(mainline, 7)
    assert [rows[0], labels.sum(), draws.order[0], *draws.crops[:, 0]] == [41261, 9042, 13588, 6, 7, 1]


@pytest.mark.parametrize("name", ["decomposition.csv", "settings.json"])
@pytest.mark.parametrize("kept", [0, -3])
def test_a_file_that_was_cut_short_is_named(tmp_path, name, kept):
    results = bvcore.load(shutil.copytree(STORED / "format-1", tmp_path / "study"))
    path = results.folder / "main" / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(bvcore.BvcoreError, match=f"{name} is (truncated|damaged)"):
        results.table(), results.predictions()


@pytest.mark.parametrize("folder", ["results", "results/models"])
def test_models_behind_a_broken_link_are_not_taken_for_missing(study, folder):
    (study.path / folder).parent.mkdir(exist_ok=True)
    (study.path / folder).symlink_to("unmounted")
    with pytest.raises(bvcore.BvcoreError, match=f"{folder} links to unmounted"):
        study.write().open()
