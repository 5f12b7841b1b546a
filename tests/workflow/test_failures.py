"""Bad input, failing models and lost controllers, on one machine."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from bvcore.store.layout import Results
from tests.study_folder import TABLE, StudyFolder, assert_same_logits, wait_until
from tests.workflow import held


def errors(output):
    return [line for line in output.splitlines() if line.startswith("Error: ")]


def test_bad_input_gets_one_message_and_loses_nothing(study):
    study.write().finish()
    for settings, message in [({"splts": 3}, "Did you mean splits?"), ({"train_size": 601}, "Use at most 600")]:
        (error,) = errors(study.write(**settings).snakemake(fails=True))
        assert error.startswith("Error: config/config.yaml: experiments.main")
        assert message in error
    (error,) = errors(study.write(keep_epochs=1).snakemake(fails=True))
    assert "did not keep epoch 1" in error
    assert study.has(TABLE)
    assert len(study.files()) == 2


def test_a_truncated_data_file_is_named(study):
    (path := study.path / "data/MNIST/raw/train-images-idx3-ubyte").parent.mkdir(parents=True)
    path.write_bytes(bytes(99))
    study.write({"data_dir": "data", "mirror": "http://127.0.0.1:0"}, dataset="mnist")
    (error,) = errors(study.snakemake(fails=True))
    assert "data/MNIST/raw/train-images-idx3-ubyte is truncated" in error


def test_a_faulty_network_is_found_before_any_training_job(study):
    (study.path / "mine.py").write_text("def build(width, input_shape, num_outputs):\n    return 1 / 0\n")
    output = study.write(arch="mine:build").snakemake(fails=True)
    assert re.search(r"ZeroDivisionError.*mine\.py, line 2", *errors(output))
    assert not study.has("results/models")


def test_a_module_that_sets_up_logging_and_starts_workers(study):
    (study.path / "mine.py").write_text(
        "import logging.config, multiprocessing\n"
        "from torch import nn\n"
        "logging.config.dictConfig({'version': 1})\n"
        "logging.basicConfig(level=logging.INFO)\n"
        "with multiprocessing.Pool(1) as pool:\n"
        "    PIXELS = pool.apply(abs, [-64])\n"
        "def build(width, shape, outputs):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, outputs))\n"
    )
    output = study.write(arch="mine:build").snakemake(TABLE)
    assert output.count("2 models on cpu") == 1
    assert "Warning" not in output
    assert "2 models on cpu" in held.logs(study)


@pytest.mark.parametrize("models_per_job", ["auto", 1])
def test_a_diverging_model_stops_only_its_own_tables(study, models_per_job):
    top, both = {"models_per_job": models_per_job}, (TABLE, "results/calm/decomposition.csv")
    study.write().finish()
    study.write(top, {"calm": {}}, training={"epochs": 2, "lr": 1e30})
    found = errors(study.snakemake(*both, fails=True))
    assert [bool(re.search(r"width-2/n600-seed0-split\d-\w+: diverged in epoch 1", e)) for e in found] == [True] * 2
    assert list(map(study.has, both)) == [False, True]
    status = study.call("bvcore", "status")
    assert re.search(r"main +2 +0 +0 +2 +0\s+calm +2 +2 +0 +0 +0", status)
    assert all(study.has(log) for log in re.findall(r"diverged.*\n  log: (.*)", status) or ["none"])


def test_a_truncated_or_foreign_file_is_named_with_the_command_that_mends_it(study):
    study.write(widths=[2, 3]).finish()
    original, (cut, source, _, foreign) = study.table(), study.files()
    cut.write_bytes(cut.read_bytes()[:5000])
    shutil.copy(source, foreign)
    found = sorted(errors(study.snakemake(TABLE, fails=True)))
    assert not study.has(TABLE)
    assert "is truncated or damaged" in found[0]
    assert "belongs to another model" in found[1]
    for error in found:
        study.call("sh", "-c", error.rpartition(": ")[2])
    assert len(study.trains(TABLE)) == 2
    assert study.table()["risk"].tolist() == pytest.approx(original["risk"].tolist(), rel=1e-4)


def test_a_model_that_the_file_system_cannot_reach_is_not_taken_for_missing(study):
    run = study.write(others={"other": {"widths": [3]}}).open()
    path = Results.of(run.study).predictions(run.plan.models(["main"])[0])
    path.parent.mkdir(parents=True)
    path.symlink_to(path.name)  # fails for root too, like a stale handle on NFS
    assert f"Cannot reach {path}" in study.snakemake(TABLE, "--config", "run=other", fails=True)
    assert f"Cannot reach {path}" in study.call("bvcore", "status", fails=True)
    assert path.is_symlink()


def test_a_results_folder_that_cannot_be_written_gets_one_message(study):
    (study.path / "results/logs/runs/.controller.lock").mkdir(parents=True)  # stops root too
    (error,) = errors(study.write().snakemake(fails=True))
    assert "results/logs/runs" in error


@pytest.mark.slow
def test_a_killed_controller_a_second_one_and_an_edited_study(study):
    controller = held.start(study, "--cores", 1)
    assert "Another run is at work" in study.snakemake(TABLE, fails=True)
    assert re.search(r"Running:\n\S+: epoch \d+/400", study.call("bvcore", "status"))

    controller.kill()  # its job lives on
    controller.wait()
    controller = study.start(*study.command(TABLE, "--cores", 1))
    wait_until(lambda: "Waiting for 1 job of an earlier run" in held.output(study))
    held.write(study, training={"epochs": 3})
    held.release(study)
    assert controller.wait(300) == 0, held.output(study)
    assert held.logs(study).count("2,000 steps") == 2
    held.assert_as_if_undisturbed(study)


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGHUP, marks=pytest.mark.slow)])
def test_an_interrupted_run_carries_on(study, stop):
    controller = held.start(study, "--cores", 1)
    os.killpg(controller.pid, stop)
    assert controller.wait(120)
    held.release(study)
    study.snakemake(TABLE)
    assert "resuming at step" in held.logs(study)
    held.assert_as_if_undisturbed(study)


@pytest.mark.slow
def test_an_interrupted_forced_run_carries_on_without_being_forced_again(study):
    held.write(study).finish()
    original, stamps = study.logits(), study.stamps()
    controller = held.start(study, "--cores", 1, "--forcerun", "train")
    os.killpg(controller.pid, signal.SIGINT)
    assert controller.wait(120)
    held.release(study)
    assert study.stamps() == stamps
    assert study.trains(TABLE) == list(stamps)
    assert "0 done, 2 to do\nAn earlier run forced 2 of those" in study.output
    assert "resuming at step" in held.logs(study)
    assert_same_logits(study.logits(), original)
    assert not study.files("forced.json")


@pytest.mark.slow
def test_a_disk_that_fills_up(study):
    (results := study.path / "results").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", results]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        controller = held.start(study, "--cores", 1)
        subprocess.run(["dd", "if=/dev/zero", f"of={results}/filler"])
        held.release(study)
        assert controller.wait(300)
        assert "No space left on device. Free some space" in held.output(study)
        assert "Traceback" not in held.output(study), held.output(study)
        (results / "filler").unlink()
        study.snakemake(TABLE)
        held.assert_as_if_undisturbed(study)
    finally:
        subprocess.run(["umount", "--lazy", results], check=True)


def test_spaces_and_accents(tmp_path):
    study = StudyFolder(tmp_path / "Zoë's study (1) $HOME").write({"run": "größe.v2+"}, {"größe.v2+": {}})
    study.snakemake()
    assert set(study.table("results/größe.v2+/decomposition.csv")["experiment"]) == {"größe.v2+"}
    assert "größe.v2+" in (study.path / "results/report.html").read_text(encoding="utf-8")
    assert not study.has("results/main")
