"""Estimates of time, and what jobs ask the scheduler for."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from bvcore.run import cost, memory, partitions
from bvcore.run.backlog import Backlog
from bvcore.run.resources import Requests
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.store.progress import Progress, write_progress
from bvcore.study.catalog import DATASETS
from bvcore.study.model import Recipe, Setup

MAINLINE = {"dataset": "cifar10", "arch": "resnet34", "training": {}}


def on_cifar(arch, width, **recipe):
    return Setup(DATASETS["cifar10"], arch, width, 25_000, Recipe(**recipe))


def test_requests_follow_the_model_and_grow_up_to_the_sites_limit(study):
    study.write(**MAINLINE, widths=[2, 64])
    backlog = Backlog(study.open(cluster=True))
    requests = Requests(backlog, {"train": 120})
    narrow, _, wide, _ = (SimpleNamespace(pack=name) for name in backlog.run.training_packs)
    assert requests.training_minutes(narrow, 1) < requests.training_minutes(wide, 1)
    assert requests.training_minutes(wide, 1) < requests.training_minutes(wide, 2) < requests.training_minutes(wide, 9)
    assert requests.training_minutes(wide, 9) == 120
    assert requests.training_memory(narrow, 1) < requests.training_memory(wide, 1) < requests.training_memory(wide, 2)
    assert Requests(backlog, {"train": 1}).training_retries > requests.training_minutes(wide, 1) - 10


def test_memory_grows_after_a_mishap_and_stays_after_a_stop(study):
    backlog = Backlog(study.write().open(cluster=True))
    (name, pack), _ = backlog.run.training_packs.items()
    requests, job, asked = Requests(backlog, {}), SimpleNamespace(pack=name), []
    # Attempt 4 dies before it can note anything.
    for attempt, (step, cause) in enumerate([(0, ""), (5, "stop"), (6, ""), (8, "stop"), (8, "stop"), (9, "fault")], 1):
        progress = Progress(backlog.run.id, step, cause=cause, stopped=cause != "fault")
        write_progress(backlog.results.folder(pack.models[0]), progress)
        asked.append(requests.training_memory(job, attempt))
    assert asked == pytest.approx([4000, 4000, 6000, 6000, 8000, 10_000], abs=20)


@pytest.mark.parametrize(
    ("asked", "limits"), [("", [20]), ("gpu", [240]), ("long,gpu", [240, 3630]), ("open", []), ("unknown", [])]
)
def test_slurms_ways_of_writing_a_time_limit(monkeypatch, asked, limits):
    listing = "debug* 20:00\ngpu 4:00:00\nlong 2-12:30:00\nopen infinite\n"
    monkeypatch.setattr(partitions, "_listing", lambda: listing)
    assert partitions.limits_in_minutes(asked) == limits


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_memory_and_disk_follow_the_size_of_the_data(study, dtype):
    x, y = np.random.default_rng(0).integers(256, size=(1000, 3, 64, 64)).astype(dtype), np.arange(1000) % 2
    np.savez(study.path / "own.npz", train_x=x[:800], train_y=y[:800], test_x=x[800:], test_y=y[800:])
    run = study.write({"device": "cuda", "models_per_job": 2}, dataset="own.npz").open()
    assert memory.for_training(run, *run.training_packs.values()) - 4000 == pytest.approx(3e-6 * x.nbytes, abs=2)
    megabytes = re.search(r"(\d+) MB of disk", "".join(Backlog(run).summary()))[1]
    assert int(megabytes) == pytest.approx(1e-6 * x.nbytes, abs=2)


def asked(study, rule, **settings):
    """For the first attempt of the last job."""
    run = study.write({"device": "cpu"}, **settings).open(cluster=True)
    packs = run.evaluation_packs if rule == "evaluation" else run.training_packs
    job = SimpleNamespace(pack=[*packs][-1], experiment="main", key=run.plan.test_sets("main")[-1].key)
    return getattr(Requests(Backlog(run), {}), f"{rule}_memory")(job, 1)


def test_memory_covers_the_predictions(study):
    def examples(part, count):
        return {f"{part}_x": np.random.default_rng(count).normal(size=(count, 1)), f"{part}_y": np.arange(count) % 1000}

    np.savez("own.npz", **examples("train", 10_000), **examples("test", 20_000))
    np.savez("large.npz", **examples("test", 200_000))
    own = {"dataset": "own.npz", "test_sets": ["test", {"name": "large", "path": "large.npz"}]}
    assert asked(study, "evaluation", **own) > 4000 + 2 * 800  # MB of logits, and their file
    kept = asked(study, "training", **own, keep_epochs=list(range(1, 11)), training={"epochs": 11})
    assert kept - asked(study, "training", **own) > 2 * 10 * 80


def test_memory_on_a_cpu_follows_the_batch_that_is_trained_on(study):
    def for_batch(size):
        return asked(study, "training", widths=[10**5], training={"batch_size": size})

    assert for_batch(60) + 400 < for_batch(600) == for_batch(10**6)


def test_memory_covers_a_users_network_once_it_has_been_tried(study):
    (study.path / "mine.py").write_text(
        "from torch import nn\n"
        "def build(width, shape, outputs):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(64, 1000), nn.Linear(1000, 5000), nn.Linear(5000, outputs))\n"
    )
    guessed = asked(study, "training", arch="mine:build")
    study.snakemake("--until", "try_networks")
    assert asked(study, "training", arch="mine:build") - guessed == pytest.approx(200, abs=10)


def test_an_analysis_gets_time_for_each_pass_over_its_predictions(study):
    def minutes(job, **settings):
        run = study.write(dataset="cifar100", widths=[2, 3], splits=50, training={}, **settings).open(cluster=True)
        return Requests(Backlog(run), {"decompose": 1440}).analysis_minutes(job, 1)

    whole, one_width = SimpleNamespace(experiment="main"), SimpleNamespace(experiment="main", width="2")
    kept = {"keep_epochs": list(range(1, 100))}
    assert minutes(whole) < minutes(one_width, **kept) < minutes(whole, **kept)


def test_estimates_credit_the_cpu_kernels_with_training_alone(study):
    def seconds(batch_size, device):
        run, setup = study.write({"device": device}).open(), on_cifar("resnet34", 4, batch_size=batch_size)
        return np.array([cost.training_seconds(run, setup), cost.prediction_seconds(run, setup, 10_000)])

    assert seconds(128, "cpu") / seconds(127, "cpu") == pytest.approx([1 / 3, 1], rel=0.02)
    assert seconds(128, "cuda") / seconds(127, "cuda") == pytest.approx([1, 1], rel=0.02)


@pytest.mark.parametrize(
    ("arch", "width", "alone", "packed"),
    [
        ("resnet34", 2, 0.644, 0.152),
        ("resnet34", 10, 0.941, 0.351),
        ("resnet34", 64, 3.78, 3.02),
        ("resnet26b", 12, 1.03, 0.619),
        ("resnext29", 12, 0.985, 0.575),
        ("vgg11", 12, 0.437, 0.137),
    ],
)
def test_gpu_estimates_give_the_milliseconds_that_they_were_fitted_to(study, arch, width, alone, packed):
    run, setup = study.write({"device": "cuda"}).open(), on_cifar(arch, width)
    estimates = [1000 * cost.training_seconds(run, setup, models) / setup.steps for models in (1, 6)]
    assert estimates == pytest.approx([alone, packed], rel=0.2)


def test_gpu_estimates_do_not_count_on_what_a_job_may_not_get(study):
    usual, exact = (study.write({"device": "cuda", "precision": name}).open() for name in ("auto", "float32"))
    built_in, own = on_cifar("resnet18", 4), on_cifar("mine:build", 4)
    assert cost.training_seconds(exact, built_in) > 2 * cost.training_seconds(usual, built_in)
    assert cost.training_seconds(usual, own, 6) == cost.training_seconds(exact, built_in)


@pytest.mark.parametrize("packed", [1, 6])
def test_the_pace_is_the_same_however_the_next_run_is_packed(study, packed):
    def opened(models_per_job):
        return study.write({"device": "cuda", "models_per_job": models_per_job}, **MAINLINE, seeds=3).open()

    run = opened(packed)
    for model in run.plan.models(["main"]):
        facts = {"device": "A100", "packed": packed, "seconds": 2 * cost.training_seconds(run, model.setup, packed)}
        predictions.write(study.path / Results().predictions(model), model, {}, facts)
    assert [opened(size).pace for size in (1, 2, 6)] == pytest.approx([2, 2, 2])
