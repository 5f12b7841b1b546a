"""A training job in a process of its own, under everything that a cluster does to it."""

import logging
import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from unittest.mock import MagicMock

import h5py
import numpy as np
import pytest
import torch
from filelock import FileLock

from bvcore.data.dataset import Dataset
from bvcore.data.sources import prepare
from bvcore.errors import BvcoreError
from bvcore.logs import log_to_terminal
from bvcore.networks import build
from bvcore.run import status
from bvcore.store import forcing, predictions
from bvcore.store.layout import Results
from bvcore.store.progress import model_lock
from bvcore.study.model import TestPart
from bvcore.tables.stored import StoredExperiment
from bvcore.training import checkpoints, cpu_ways, job
from bvcore.training.evaluation import evaluate
from bvcore.training.hardware import find_hardware
from bvcore.training.job import TrainingJob
from bvcore.training.prediction import Predictor
from bvcore.training.recording import DivergedError, record_later
from tests.study_folder import StudyFolder, assert_same_logits, wait_until
from tests.training.plain_loop import needs_gpu

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])  # torch is imported once
SHORT = {"arch": "resnet18", "train_size": 22, "keep_epochs": 1, "training": {"epochs": 2, "batch_size": 12}}
LONG = {"widths": [8], "splits": 3, "training": {"epochs": 300, "batch_size": 32, "augment": True}}


def prepared(folder, minutes=1e-9, device="cpu", **settings):
    run = folder.write({"checkpoint_minutes": minutes, "device": device}, **settings).open()
    prepare(run.plan, "digits", folder.path / Results().data("digits"))
    return run


def work(run, die_at_write=None, largest_file=None):
    def fsync(_, writes=iter(range(10**9))):  # noqa: B008
        if next(writes) == die_at_write:
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = fsync
    log_to_terminal()
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    for pack in run.training_packs.values():
        TrainingJob(run, pack).run()


def started(run, **options):
    process = PROCESSES.Process(target=work, args=(run,), kwargs=options)
    process.start()
    return process


def exit_code(process):
    process.join(300)
    return process.exitcode


def undisturbed(tmp_path, **settings):
    folder = StudyFolder(tmp_path / "undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder.path)
        assert exit_code(started(prepared(folder, 10, **settings))) == 0
    return folder.logits()


@contextmanager
def out_of_reach(path):
    """It is there and cannot be opened, even by root."""
    aside = path.rename(path.with_name("aside"))
    path.mkdir()
    yield
    path.rmdir()
    aside.rename(path)


def states(run):
    return [standing.state for standing in status.standings(run).values()]


def assert_tidy(folder):
    assert {path.name for path in folder.files("*") if path.is_file()} - {".lock"} == {
        "predictions.h5",
        "weights.pt",
        "train.log",
    }


@pytest.mark.parametrize("write", [1, 2, 3, 7, *range(14, 20)])  # progress, checkpoints, weights and predictions
def test_killed_while_a_file_is_being_written(study, tmp_path, write):
    run = prepared(study, **SHORT)
    assert exit_code(started(run, die_at_write=write)) == -signal.SIGKILL
    assert study.files(".*.partial")
    assert exit_code(started(study.open())) == 0
    assert_same_logits(study.logits(), undisturbed(tmp_path, **SHORT))
    assert_tidy(study)


def test_killed_at_random_moments(study, tmp_path):
    run, rng, kills = prepared(study, 0.0003, **LONG), random.Random(0), 0
    while len(study.files()) < 3 and kills < 20:  # on a slow machine, each life gets little done
        before, process = set(study.files("checkpoint-*")), started(run)
        wait_until(lambda: set(study.files("checkpoint-*")) - before or not process.is_alive())  # noqa: B023
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        kills += exit_code(process) == -signal.SIGKILL
    assert kills >= 2
    assert exit_code(started(prepared(study, 10, **LONG))) == 0
    assert_same_logits(study.logits(), undisturbed(tmp_path, **LONG))


def test_sigterm_twice_saves_and_resumes(study, tmp_path):
    run = prepared(study, 10, **LONG)
    process = started(run)
    wait_until(lambda: states(run) == ["running"] * 3)
    process.terminate()
    process.terminate()
    assert exit_code(process) == 1
    assert len(study.files("checkpoint-*")) == 3
    assert all("time limit" in standing.detail for standing in status.standings(run).values())
    assert exit_code(started(run)) == 0
    assert_same_logits(study.logits(), undisturbed(tmp_path, **LONG))
    assert_tidy(study)


def resumed_after_damage(study, damaged):
    run = prepared(study, **SHORT)
    exit_code(started(run, die_at_write=13))
    paths = study.files("checkpoint-*")
    assert len(paths) == 4
    for number, path in enumerate(paths[damaged]):
        content = bytearray(path.read_bytes())
        content[len(content) // 2 :] = b"" if number % 2 else bytes(64) + content[len(content) // 2 + 64 :]
        path.write_bytes(content)
    assert exit_code(started(run)) == 0
    return study.logits()


@pytest.mark.parametrize("damaged", [slice(0, 1), slice(1, 2), slice(None)], ids=["older", "newer", "all"])
def test_damaged_checkpoints(study, tmp_path, damaged):
    assert_same_logits(resumed_after_damage(study, damaged), undisturbed(tmp_path, **SHORT))


def test_a_model_that_lost_both_its_checkpoints_starts_again_alone(study, tmp_path):
    ours, calm = resumed_after_damage(study, slice(0, 2)), undisturbed(tmp_path, **SHORT)
    assert (
        "1 model on cpu in float32 (one model at a time), resuming at step 3" in study.files("train.log")[1].read_text()
    )
    np.testing.assert_allclose([*ours.values()], [*calm.values()], atol=1e-4)  # apart, they round differently


def test_a_checkpoint_that_cannot_be_opened_is_not_passed_over(study):
    run = prepared(study, **SHORT)
    exit_code(started(run, die_at_write=13))
    paths = study.files("checkpoint-*")
    with out_of_reach(paths[1]), pytest.raises(BvcoreError, match="Cannot reach"):
        TrainingJob(run, *run.training_packs.values()).run()
    assert study.files("checkpoint-*") == paths


def test_no_room_to_write_loses_nothing(study, tmp_path):
    run = prepared(study, **SHORT)
    exit_code(started(run, die_at_write=13))
    saved = study.files("checkpoint-*")
    assert exit_code(started(run, largest_file=20_000)) == 1
    assert all("Free some space" in standing.detail for standing in status.standings(run).values())
    assert study.files("checkpoint-*") == saved
    assert exit_code(started(run)) == 0
    assert_same_logits(study.logits(), undisturbed(tmp_path, **SHORT))


def test_a_duplicate_job_trains_nothing_twice(study):
    run = prepared(study, 10, **LONG)
    assert [exit_code(process) for process in (started(run), started(run))] == [0, 0]
    assert [log.read_text().count("finished in") for log in study.files("train.log")] == [1, 1, 1]


def test_a_model_that_another_job_holds_is_left_alone(study, monkeypatch):
    monkeypatch.setattr(job, "LOCK_WAIT_SECONDS", 0)
    run = prepared(study)
    (pack,) = run.training_packs.values()
    with FileLock(model_lock(Results().folder(pack.models[0]))), pytest.raises(BvcoreError, match="another job"):
        TrainingJob(run, pack).run()
    assert states(run) == ["waiting", "done"]


def test_one_diverging_model_fails_by_name_and_its_pack_mates_finish(study, monkeypatch):
    def poisoned(model, initial_state=checkpoints.initial_state):
        state = initial_state(model)
        state.weights["1.weight"] *= torch.nan if model.split == 1 else 1
        return state

    monkeypatch.setattr(checkpoints, "initial_state", poisoned)
    run = prepared(study, splits=3)
    with pytest.raises(BvcoreError, match=r"^results/models/\S+-split1-\w+: diverged in epoch 1\. Lower[^\n]*$"):
        TrainingJob(run, *run.training_packs.values()).run()
    assert states(run) == ["done", "failed", "done"]


def test_a_forced_run_does_not_resume_an_earlier_runs_checkpoint(study):
    run = prepared(study, **SHORT)
    exit_code(started(run, die_at_write=13))
    folders = {model: Results().folder(model) for model in run.plan.models(("main",))}
    assert {state.step for state in checkpoints.resume(folders, {})[0].values()} != {0}
    for folder in folders.values():
        forcing.mark(folder, study.open().id)
    assert {state.step for state in checkpoints.resume(folders, {})[0].values()} == {0}


@pytest.mark.parametrize(
    ("kept_before", "test_rows", "kept_after", "resumes"),
    [(1, 10, 1, False), (None, 0, 1, False), (1, 10, None, True), (1, 0, 1, True)],
    ids=["other test examples", "a new epoch", "no longer wanted", "unchanged"],
)
def test_a_checkpoint_serves_only_with_the_kept_epochs_that_the_study_now_wants(
    study, monkeypatch, kept_before, test_rows, kept_after, resumes
):
    x = np.random.default_rng(0).normal(size=(60, 4))

    def train(keep_epochs, first):
        np.savez("my.npz", train_x=x[:40], train_y=x[:40, 0] > 0, test_x=x[40:][first:][:10], test_y=x[:10, 0] > 0)
        run = study.write({"device": "cpu"}, dataset="my.npz", keep_epochs=keep_epochs).open()
        prepare(run.plan, key := run.facts.data["main"].key, Results().data(key))
        TrainingJob(run, *run.training_packs.values()).run()

    def kept():
        with h5py.File(study.files()[0]) as file:
            return {epoch: group["logits"][:].tolist() for epoch, group in file.get("epochs", {}).items()}

    with monkeypatch.context() as patch, pytest.raises(BvcoreError, match="cut off"):
        patch.setattr(job, "record", MagicMock(side_effect=BvcoreError("cut off")))
        train(kept_before, 0)
    log = study.files("train.log")[0]
    train(kept_after, test_rows)
    assert ("Passing over" not in log.read_text()) == resumes
    resumed = kept()
    shutil.rmtree("results/models")
    train(kept_after, test_rows)
    assert resumed == kept()


def test_a_forced_model_keeps_the_epochs_that_the_old_one_kept(study):
    for settings in ({"keep_epochs": 1}, {}):
        run = prepared(study, **settings)
        (pack,) = run.training_packs.values()
        forcing.mark(Results().folder(pack.models[0]), run.id)
        TrainingJob(run, pack).run()
    assert predictions.attributes(Results(), pack.models[0])["run"] == run.id
    assert predictions.kept_epochs(Results(), pack.models[0]) == {1}


def test_code_that_is_edited_while_a_job_imports_it_trains_nothing(study):
    (study.path / "edited_meanwhile.py").write_text(
        "from torch import nn\nopen(__file__, 'a').write('A = 1')\nbuild = nn.Linear\n"
    )
    run = prepared(study, arch="edited_meanwhile:build")
    with pytest.raises(BvcoreError, match="has changed since this run began"):
        TrainingJob(run, *run.training_packs.values()).run()
    assert not study.files()


def test_a_network_predicts_with_the_counters_that_it_trained_to(study, monkeypatch):
    monkeypatch.setattr(cpu_ways, "_NUMBERS_WORTH_PREDICTING", 0)
    run = prepared(study, arch="tests.training.unusual_networks:Growing", keep_epochs=1)
    (pack,), data = run.training_packs.values(), Dataset.load(Results().data("digits"))
    TrainingJob(run, pack).run()
    model, part = pack.models[0], TestPart("more", "more", len(data.test_y))
    predictor = Predictor(pack.setup, data.scaling, find_hardware(pack.setup, "cpu"), part.size)
    record_later(Results().later_predictions(model, part), model, part, data.test, predictor)
    untrained_counter = predictor(torch.load(Results().folder(model) / "weights.pt"), data.test_x)
    for each in (run.plan.points["main"][0].main_test.parts[0], part):
        np.testing.assert_allclose(
            predictions.read_outputs(Results(), model, each)[1], 2 * untrained_counter, atol=1e-4
        )


def test_only_a_file_whose_content_cannot_be_read_is_called_damaged(study):
    run = prepared(study)
    (pack,), data = run.training_packs.values(), Dataset.load(Results().data("digits"))
    TrainingJob(run, pack).run()
    model, part = pack.models[0], TestPart("more", "more", len(data.test_y))
    failing = MagicMock(side_effect=RuntimeError("CUDA error"))
    arguments = Results().later_predictions(model, part), model, part, data.test, failing
    with pytest.raises(RuntimeError, match="CUDA error"):
        record_later(*arguments)
    weights = Results().folder(model) / "weights.pt"
    for path in (weights, Results().predictions(model)):
        with out_of_reach(path), pytest.raises(BvcoreError, match="Cannot reach"):
            record_later(*arguments)
    shutil.copy(Results().folder(pack.models[1]) / "weights.pt", weights)
    with pytest.raises(BvcoreError, match="or from another training"):
        record_later(*arguments)
    with h5py.File(Results().predictions(model), "r+") as file:
        del file.attrs["weights_sha256"]
    os.truncate(weights, 100)
    with pytest.raises(BvcoreError, match="missing or damaged"):
        record_later(*arguments)


def test_later_predictions_that_cannot_be_reached_are_not_written_over(study):
    images = np.random.default_rng(0).integers(17, size=(5, 8, 8), dtype=np.uint8)
    np.savez("more.npz", test_x=images, test_y=np.arange(5))
    run = prepared(study, test_sets=[{"name": "more", "path": "more.npz"}])
    (pack,), (test_set,) = run.training_packs.values(), run.plan.points["main"][0].test_sets
    prepare(run.plan, key := test_set.parts[0].key, Results().data(key))
    TrainingJob(run, pack).run()
    path = Results().later_predictions(pack.models[0], *test_set.parts)
    path.symlink_to(path.name)  # fails for root too, like a stale handle on NFS
    with pytest.raises(BvcoreError, match="Cannot reach"):
        evaluate(run, pack, test_set)
    assert path.is_symlink()


def test_later_predictions_do_not_pass_for_those_of_a_model_that_was_copied_over_theirs(study):
    run, data = prepared(study), Dataset.load(Results().data("digits"))
    TrainingJob(run, pack := next(iter(run.training_packs.values()))).run()
    model, part = pack.models[0], TestPart("more", "more", len(data.test_y))
    predictor = Predictor(model.setup, data.scaling, find_hardware(model.setup, "cpu"), 1)
    record_later(Results().later_predictions(model, part), model, part, data.test, predictor)
    predictions.read_outputs(Results(), model, part)
    with h5py.File(Results().predictions(model), "r+") as file:
        file.attrs["run"] = "on another machine"
    with pytest.raises(BvcoreError, match=r"predictions-more\.h5 was predicted from other weights"):
        predictions.read_outputs(Results(), model, part)


def test_the_old_model_does_not_stand_in_for_a_forced_one_that_failed(study, monkeypatch):
    run = prepared(study)
    (pack,), (point,) = run.training_packs.values(), run.plan.points["main"]
    TrainingJob(run, pack).run()
    forcing.mark(Results().folder(pack.models[1]), "later")
    monkeypatch.setattr(job, "record", MagicMock(side_effect=DivergedError(1)))
    with pytest.raises(BvcoreError, match="diverged"):
        TrainingJob(run, pack).run()
    assert states(run) == ["done", "failed"]
    with pytest.raises(BvcoreError, match=r"forced to train again.*diverged") as error:
        StoredExperiment.of(run, "main").read_test(point)
    study.call("sh", "-c", str(error.value).rpartition(": ")[2])
    assert states(run) == ["done", "done"]


@pytest.mark.parametrize(("device", "rounding"), [("cpu", 1e-5), pytest.param("cuda", 1e-2, marks=needs_gpu)])
def test_saved_weights_reproduce_the_stored_logits_in_the_plain_network(study, device, rounding):
    run = prepared(study, device=device, **SHORT)
    TrainingJob(run, *run.training_packs.values()).run()
    test_x = Dataset.load(Results().data("digits")).test_x
    assert len(study.files()) == 2
    for path in study.files():
        network = build("resnet18", 2, (1, 8, 8), 10).eval()
        network.load_state_dict(torch.load(path.with_name("weights.pt")))
        with h5py.File(path) as file, torch.no_grad():
            x = torch.tensor((test_x - file["input/mean"][:]) / file["input/std"][:]).float()
            np.testing.assert_allclose(network(x), file["test/logits"][:], atol=rounding)


def test_a_kept_epoch_predicted_on_our_kernels_has_the_logits_of_a_plain_run_that_ends_there(
    study, tmp_path, monkeypatch, caplog
):
    recipe = {"batch_size": 32, "lr_decay_every": 5}
    settings = {"arch": "resnet18", "train_size": 40}
    plain = undisturbed(tmp_path, **settings, training={**recipe, "epochs": 2})
    monkeypatch.setattr(cpu_ways, "_NUMBERS_WORTH_PREDICTING", 0)
    run = prepared(study, **settings, keep_epochs=2, training={**recipe, "epochs": 3})
    with caplog.at_level(logging.INFO, "bvcore"):
        TrainingJob(run, *run.training_packs.values()).run()
    assert "predicting on own CPU kernels" in caplog.text
    for path, expected in zip(study.files(), plain.values(), strict=True):
        with h5py.File(path) as file:
            np.testing.assert_allclose(file["epochs/2/logits"][:], expected, atol=1e-5)


def test_each_model_records_how_many_trained_at_once(study):
    run = prepared(study, splits=3)
    (pack,) = run.training_packs.values()
    TrainingJob(run, pack).run()
    assert [predictions.attributes(Results(), model)["packed"] for model in pack.models] == [3, 3, 3]
