"""The shipped profile on a real Slurm. Start one with tests/slurm-sandbox; a site's own Slurm is never used."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.study_folder import CHECKOUT, TABLE, StudyFolder, assert_same_logits, wait_until
from tests.workflow import held

SETTINGS = Path(os.environ.get("SLURM_CONF", "/no/slurm"))
pytestmark = [
    pytest.mark.skipif(
        not (shutil.which("sbatch") and SETTINGS.exists() and "ClusterName=sandbox" in SETTINGS.read_text()),
        reason="needs tests/slurm-sandbox",
    )
]
PROFILE = CHECKOUT / "profiles/slurm"
SLURM = ("--profile", PROFILE, "--slurm-init-seconds-before-status-checks", 2)


def jobs(study):
    """Slurm's records of the jobs that were submitted from the study's folder."""
    fields = ["JobID", "Comment", "AllocTRES", "State", "Partition", "Account", "Timelimit", "WorkDir"]
    lines = study.call("sacct", "-XnP", "--duplicates", "--starttime=now-1day", f"--format={','.join(fields)}")
    records = [dict(zip(fields, line.split("|"), strict=True)) for line in lines.splitlines()]
    return [record for record in records if record["WorkDir"] == str(study.path)]


def training_jobs(study):
    return [job for job in jobs(study) if job["Comment"].startswith("rule_train")]


def queue(study):
    rows = [line.split("|") for line in study.call("squeue", "-h", "--format=%i|%Z").splitlines()]
    return [job for job, folder in rows if folder == str(study.path)]


def site_profile(study, defaults, gpu_jobs=None):
    profile = yaml.safe_load((PROFILE / "config.yaml").read_text())
    profile["default-resources"] |= defaults
    profile["set-resources"]["train"] = gpu_jobs or profile["set-resources"]["train"]
    (study.path / "site").mkdir()
    (study.path / "site/config.yaml").write_text(yaml.safe_dump(profile))
    return ("--profile", "site", *SLURM[2:])


def test_one_gpu_job_per_model_and_the_table_of_a_local_run(tmp_path):
    study = StudyFolder(tmp_path / "Zoë's étude").write({"device": "cpu"}, seeds=2)
    study.snakemake(*SLURM)
    assert study.has("results/report.html")
    wait_until(lambda: all(job["State"] == "COMPLETED" for job in jobs(study)))
    training, others = training_jobs(study), [job for job in jobs(study) if job not in training_jobs(study)]
    assert [(job["Partition"], "gres/gpu=1," in job["AllocTRES"]) for job in training] == [("gpu", True)] * 4
    assert sorted(job["Comment"].split("_")[1] for job in others) == ["decompose", "verdicts"]
    assert not any("gpu" in job["AllocTRES"] + job["Partition"] for job in others)

    local = StudyFolder(tmp_path / "local").write({"device": "cpu", "models_per_job": 1}, seeds=2)
    local.snakemake(TABLE)
    assert_same_logits(study.logits(), local.logits())
    assert study.table().equals(local.table())


def test_a_folder_name_that_a_shell_would_read_is_refused(tmp_path):
    assert "Rename it" in StudyFolder(tmp_path / "$HOME").write().snakemake(*SLURM, fails=True)


@pytest.mark.parametrize(
    ("gpu_jobs", "asked"),
    [({"slurm_partition": "gpu,urgent"}, 60), ({"slurm_partition": "gpu", "time_limit": 5}, 5)],
)
def test_no_job_asks_for_more_time_than_its_partition_allows(study, gpu_jobs, asked):
    profile = site_profile(study, {}, gpu_jobs | {"slurm_extra": "'--hold'"})
    study.write({"device": "cpu", "models_per_job": 2}, training={"epochs": 10**6})
    controller = study.start(*study.command(TABLE, *profile))
    try:
        (job,) = wait_until(lambda: queue(study))
        assert f"TimeLimit={asked // 60:02}:{asked % 60:02}:00 " in study.call("scontrol", "show", "job", job)
        assert f"asks for up to {asked} minutes and " in held.output(study)
    finally:
        controller.send_signal(signal.SIGINT)
        controller.wait(60)


def test_a_job_that_could_never_start_is_named_by_the_run_and_by_status(study):
    profile = site_profile(study, {}, {"slurm_partition": "small"})
    controller = study.write({"device": "cpu", "models_per_job": 2}).start(*study.command(TABLE, *profile))
    try:
        wait_until(lambda: "Set mem_mb in the profile" in held.output(study))
        assert "Slurm holds 1 job in its queue (MaxMemPerLimit)" in study.call("bvcore", "status")
    finally:
        controller.send_signal(signal.SIGINT)
        controller.wait(60)


@pytest.mark.parametrize("typed", ["4:00:00", "7-00", "4h"])
def test_a_time_limit_that_is_not_in_minutes_is_refused(study, typed):
    (study.path / "site.yaml").write_text((PROFILE / "config.yaml").read_text().replace("1440", typed))
    assert f"time_limit is {typed}." in study.write().snakemake("-n", "--profile", "site.yaml", fails=True)


def test_a_refused_submission_is_named_at_the_end(study):
    profile = site_profile(study, {}, {"slurm_partition": "f'no{wildcards.pack[:0]}where'"})
    output = study.write({"device": "cpu", "models_per_job": 2}).snakemake(TABLE, *profile, fails=True)
    assert "Slurm refused jobs (invalid partition specified: nowhere" in output.rpartition("Error: ")[2]


@pytest.mark.slow
def test_a_site_with_an_account_gres_and_packed_jobs(study):
    gpu_jobs = {"slurm_partition": "gpu", "gres": "'gpu:fake:1'"}
    profile = site_profile(study, {"slurm_account": "lab", "slurm_partition": "cpu"}, gpu_jobs)
    study.write({"device": "cpu", "models_per_job": 2}, seeds=2).snakemake(TABLE, *profile)
    assert [(job["Account"], "gres/gpu=1," in job["AllocTRES"]) for job in training_jobs(study)] == [("lab", True)] * 2


@pytest.mark.slow
def test_a_hopeless_model_is_not_submitted_again_and_again(study):
    study.write({"device": "cpu"}, {"calm": {}}, training={"epochs": 2, "lr": 1e30})
    output = study.snakemake(TABLE, "results/calm/decomposition.csv", *SLURM, fails=True)
    assert "diverged in epoch 1" in output.rpartition("Error: ")[2]
    assert len(training_jobs(study)) == 2 + 2 * 2
    assert study.has("results/calm/decomposition.csv")


@pytest.mark.slow
def test_a_model_longer_than_the_time_limit_finishes_over_several_jobs(study):
    controller = held.start(study, *site_profile(study, {"time_limit": 1}), running=2)
    wait_until(lambda: held.logs(study).count("resuming at step") == 2, 400)
    held.release(study)
    assert controller.wait(600) == 0, held.output(study)
    assert [job["State"] for job in training_jobs(study)].count("TIMEOUT") == 2
    held.assert_as_if_undisturbed(study)


@pytest.mark.slow
def test_preemption(study):
    controller = held.start(study, *SLURM, running=2)
    subprocess.run(["sbatch", "--wait", "-p", "urgent", "--gpus=2", "-o", os.devnull, "--wrap=true"], check=True)
    held.release(study)
    assert controller.wait(600) == 0, held.output(study)
    assert held.logs(study).count("resuming at step") == 2
    held.assert_as_if_undisturbed(study)


def test_a_cancelled_job_has_time_to_save_and_is_submitted_again(study):
    controller = held.start(study, *SLURM, running=2)
    study.call("scancel", *queue(study))
    wait_until(lambda: len(study.files("checkpoint-*")) == 2)
    held.release(study)
    assert controller.wait(600) == 0, held.output(study)
    assert held.logs(study).count("resuming at step") == 2
    assert len({job["AllocTRES"] for job in training_jobs(study)}) == 1, "a stop is no reason for more memory"
    held.assert_as_if_undisturbed(study)


@pytest.mark.slow
def test_a_restarted_controller_and_a_study_edited_while_jobs_are_queued(study):
    controller = held.start(study, *SLURM, running=2, splits=3)  # the sandbox has two GPUs, so one job waits
    wait_until(lambda: len(queue(study)) == 3)
    controller.kill()
    controller.wait()
    controller = study.start(*study.command(TABLE, *SLURM))
    wait_until(lambda: "Waiting for 3 jobs of an earlier run" in held.output(study))
    held.write(study, splits=3, training={"epochs": 3})
    held.release(study)
    assert controller.wait(600) == 0, held.output(study)
    assert len(training_jobs(study)) == 3
    held.assert_as_if_undisturbed(study, splits=3)
