"""What does and does not retrain a model, through real Snakemake."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from bvcore.files import write_bytes
from bvcore.run.backlog import Backlog
from bvcore.run.products import Products
from bvcore.store import forcing
from tests.study_folder import CHECKOUT, TABLE, StudyFolder

ONE_WIDTH = "results/main/width-3/decomposition.csv"

both_ways_if_slow = pytest.mark.parametrize(
    "top",
    [{"models_per_job": "auto"}, pytest.param({"models_per_job": 1}, marks=pytest.mark.slow)],
    ids=["packed", "one model per job"],
)


@both_ways_if_slow
def test_a_study_grows_changes_and_shrinks(study, top):
    first = study.write(top).trains(TABLE)
    assert len(first) == 2
    assert "2 models: 0 done, 2 to do" in study.output
    original = study.table()
    assert "Nothing to be done" in study.snakemake(TABLE)

    assert ["width-3" in name for name in study.write(top, widths=[2, 3]).trains(TABLE)] == [True] * 2
    assert set(study.table()["width"]) == {2, 3}
    shutil.rmtree(study.path / "results/.cache")
    assert ["seed1" in name for name in study.write(top, seeds=2).trains(TABLE)] == [True] * 2
    assert set(zip(study.table()["width"], study.table()["models"], strict=True)) == {(2, 4)}
    assert not study.has(ONE_WIDTH)

    faster = study.write(top, training={"epochs": 2, "lr": 1}).trains(TABLE)
    assert len(set(faster) - set(first)) == 2
    assert study.table()["risk"][0] != original["risk"][0]

    assert study.write(top).trains(TABLE) == []
    assert study.table().equals(original)

    assert study.write(top, {"twin": {}}).trains("results/twin/decomposition.csv") == []
    assert study.table("results/twin/decomposition.csv")["risk"].equals(original["risk"])

    shutil.rmtree(study.path / first[1])
    assert study.trains(TABLE) == [first[1]]


@both_ways_if_slow
def test_targets_and_forcing(study, top):
    study.write(top, widths=[2, 3])
    plan = study.snakemake(ONE_WIDTH, "--dry-run")
    assert "4 to do, and your targets need 2" in plan
    assert "in 1 training job" in plan
    assert not study.has("results")
    wide = study.trains(ONE_WIDTH)
    assert [f"{name}/predictions.h5" in plan and "width-3" in name for name in wide] == [True] * 2
    assert not study.has(TABLE)

    narrow = f"results/models/{study.open().plan.points['main'][0].models[0].name}"
    assert narrow in study.trains(f"{narrow}/predictions.h5")
    study.snakemake(TABLE)

    assert study.trains(ONE_WIDTH, "--forcerun", "train") == wide
    assert not study.has(TABLE), "a table made from the replaced models survived"
    assert study.trains(TABLE, "--forcerun", f"{narrow}/predictions.h5") == [narrow]
    assert "does not ask for" in study.snakemake("results/main/width-9/decomposition.csv", fails=True)


def test_retraining_removes_the_tables_of_other_study_files_that_share_the_model(study):
    tables = [*(f"results/{name}/decomposition.csv" for name in ("twin", "apart")), "results/judged/verdicts.csv"]
    study.write(others={"twin": {}, "apart": {"widths": [3]}, "judged": {}}).snakemake(*tables)
    (study.path / "results/.products.json").unlink()
    (shared := study.path / "results/twin/width-2").rename(away := study.path / "away")
    shared.symlink_to(shared.name)
    assert "Cannot reach results/twin" in study.write().snakemake(TABLE, "--forcerun", "train", fails=True)
    shared.unlink()
    away.rename(shared)
    assert len(study.trains(TABLE, "--forcerun", "train")) == 2
    assert list(map(study.has, tables)) == [False, True, False]


def test_a_run_that_is_not_to_train_forces_no_model_and_removes_no_table(study):
    study.write().finish()
    study.snakemake(TABLE, "--touch", "--forceall")
    study.snakemake(TABLE, "--forcerun", "train", "--until", "prepare_data")
    assert study.has(TABLE)
    assert "2 done, 0 to do" in study.call("bvcore", "status")


@both_ways_if_slow
def test_nothing_outside_the_study_retrains(tmp_path, top):
    clone = tmp_path / "clone"
    for part in ("bvcore", "workflow", "profiles"):
        shutil.copytree(CHECKOUT / part, clone / part)
    shutil.copy(CHECKOUT / "Snakefile", clone)
    x = np.random.default_rng(0).normal(size=(30, 4))
    np.savez(clone / "my.npz", train_x=x, train_y=x[:, 0] > 0, test_x=-x, test_y=x[:, 0] < 0)

    def folder(path):
        study = StudyFolder(path, path / "Snakefile")
        study.env["PYTHONPATH"] = str(path)
        return study

    assert len(folder(clone).write(top, dataset="my.npz").trains(TABLE)) == 2

    for path in (clone / "workflow/scripts/train.py", clone / "bvcore/training/trainer.py"):
        path.write_text(path.read_text() + "EDITED = True\n")
    rule = clone / "workflow/rules/train.smk"
    rule.write_text(rule.read_text().replace("{params.script} ", "{params.script}  "))
    (clone / "my.npz").unlink()
    shutil.rmtree(clone / ".snakemake")
    study = folder(clone.rename(tmp_path / "moved"))
    other = {"models_per_job": 1 if top["models_per_job"] == "auto" else "auto"}
    assert "my.npz is gone" in study.write(other, dataset="my.npz").snakemake(TABLE, "--forceall", fails=True)
    assert study.trains(TABLE) == []
    assert len(study.write(other, dataset="my.npz", widths=[2, 3]).trains(TABLE)) == 2


def test_a_whole_run_repeats_nothing_and_notices_what_is_missing(study):
    study.write(widths=[2, 3], splits=3).snakemake()
    assert "Nothing to be done" in study.snakemake()
    assert "results/figures/main.png" in study.call("bvcore", "show")
    for path in ("results/figures/main.pdf", ONE_WIDTH):
        (study.path / path).unlink()
    assert study.trains() == []
    assert study.has("results/figures/main.pdf")

    study.write(widths=[2], splits=3)
    assert "out of date" in study.call("bvcore", "show")
    assert "out of date" in study.snakemake("--report", "snakemake.html", fails=True)
    assert study.trains("--report", "after.zip", "--report-after-run") == []
    assert study.has("after.zip")
    assert set(study.table("results/figures/main.csv")["width"]) == {2}
    study.snakemake("--report", "snakemake.html")
    assert "with 95% intervals" in (study.path / "snakemake.html").read_text()
    assert "decompose" in study.snakemake("--dag")

    study.write(widths=[2], splits=3, headline_loss="kl")
    assert "Figure:" not in study.call("bvcore", "show")


def test_an_experiments_figures_go_with_its_folder(study):
    products = Products(study.write(others={"old": {}}).open().plan)
    products.sweep([], [], "first")
    for path in ("results/figures/old.png", "results/old/verdicts.csv"):
        write_bytes(Path(path), b"{}")
    products = Products(study.write().open().plan)
    products.sweep([], [], "second")
    assert study.has("results/figures/old.png")
    shutil.rmtree("results/old")
    products.sweep([], [], "third")
    assert not study.has("results/figures/old.png")


def test_a_study_file_brings_no_other_experiments(study, tmp_path):
    shutil.move(study.write().path / "config/config.yaml", tmp_path / "mine.yaml")
    assert "config.yaml: digits" in study.snakemake("--dry-run")
    plan = study.snakemake("--dry-run", "--configfile", tmp_path / "mine.yaml", "--directory", tmp_path / "elsewhere")
    assert "mine.yaml: main\n2 models" in plan
    assert "results/digits" not in plan


def test_tables_that_are_copied_in_from_another_study_are_made_again(study, tmp_path):
    study.write().finish()
    original, other = study.table(), StudyFolder(tmp_path / "other")
    other.write(training={"epochs": 2, "lr": 1}, ensembles=2).snakemake(TABLE, "results/main/ensembles.csv")
    shutil.copytree(other.path / "results/main", study.path / "results/main", dirs_exist_ok=True)
    assert "out of date" in study.call("bvcore", "show")
    assert study.trains(TABLE) == []
    assert study.table().equals(original)
    assert not study.has("results/main/ensembles.csv")


@pytest.mark.parametrize("copy", ["twin", "backup"])
def test_a_folder_that_is_copied_under_another_name_costs_the_original_nothing(study, copy):
    study.write().finish()
    shutil.copytree("results/main", f"results/{copy}")
    plan = study.write(others={"twin": {"widths": [3]}}).open().plan
    Products(plan).sweep([], plan.models(["twin"]), "next")
    assert study.has(TABLE)


def test_a_renamed_folder_loses_the_tables_that_its_experiment_no_longer_has(study):
    study.write().finish()
    shutil.copytree("results/main", "results/twin")
    Products(study.write(others={"twin": {"widths": [3]}}).open().plan).sweep([], [], "next")
    assert not study.has("results/twin/width-2")
    assert study.has("results/main/width-2")


def test_the_next_run_tidies_up_after_one_that_was_cut_short_while_forcing(study, monkeypatch):
    run = study.write().finish().open()
    models, marks = run.plan.models(["main"]), iter([forcing.mark])
    run.redo = {model.name for model in models}
    monkeypatch.setattr(forcing, "mark", lambda *arguments: next(marks)(*arguments))
    with pytest.raises(StopIteration):
        Backlog(run).mark_forced(models)
    (study.path / "results/.cache/data/.digits.npz.0000.partial").touch()
    assert len(study.trains(TABLE)) == 2
    assert not study.files("forced.json")
    assert not [*study.path.rglob("*.partial")]


def test_a_table_is_stale_once_a_model_is_copied_in_with_its_older_time(study):
    def is_stale():
        return Path(TABLE) in Products(run.plan).stale(Backlog(run).is_pending)

    run = study.write().finish().open()
    assert not is_stale()
    for table in Path("results/main").rglob("*.csv"):
        table.touch()  # as Snakemake leaves it
    assert not is_stale()
    shutil.copy2(study.files()[0], "elsewhere.h5")
    time.sleep(0.02)  # the file system's clock is coarse
    shutil.copy2("elsewhere.h5", study.files()[0])
    assert is_stale()
    assert study.trains(TABLE) == []
    assert not is_stale()


def test_a_ledger_in_the_cache_still_names_what_is_stale(study):
    study.write(widths=[2, 3]).finish()
    (study.path / "results/.products.json").rename(study.path / "results/.cache/products.json")
    assert study.write(widths=[2]).trains(TABLE) == []
    assert not study.has(ONE_WIDTH)


def test_an_option_that_snakemake_would_drop_is_refused(study):
    twice = "--config", "run=main", "--config", "device=cpu"
    assert "only the last --config." in study.write().snakemake("--dry-run", *twice, fails=True)
