"""What users call, timed from start to end in a process of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np

import bvcore
from bvcore.bundled import BUNDLE
from bvcore.run.opening import open_run
from bvcore.run.schedule import Schedule
from bvcore.store import predictions
from bvcore.study.plan import main_test
from bvcore.study.schema import LOSSES

_BIN = Path(sys.executable).parent
_SNAKEMAKE = (_BIN / "snakemake", "--snakefile", BUNDLE / "Snakefile")
_PAPER = ("--configfile", BUNDLE / "config/paper.yaml")
# A process inherits its parent's peak memory, so a small one starts the command and reports on it.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _timed(work: str, *command: object) -> dict[str, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _METER, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    megabytes = int(done.stdout) / (1e6 if sys.platform == "darwin" else 1e3)
    return {"Work": work, "Seconds": f"{time.perf_counter() - began:.1f}", "Largest process, MB": f"{megabytes:.0f}"}


def _study(experiment: str) -> tuple[str, str]:
    Path("study.yaml").write_text(f"experiments: {{timed: {{{experiment}}}}}")
    return "--configfile", "study.yaml"


def _random_logits(*shape: int) -> np.ndarray:
    return 3 * np.random.default_rng(shape).standard_normal(shape, np.float32)


def _corruptions_job() -> list[object]:
    """The command that decomposes six models on CIFAR-10-C, with random predictions in the store."""
    _study("dataset: cifar10, arch: resnet34, widths: 8, test_sets: [cifar10c]")
    schedule = Schedule(open_run([Path("study.yaml")]))
    schedule.save(())
    (point,) = schedule.run.plan.points["timed"]
    for part in (*main_test(point.setup.data).parts, *point.test_sets[0].parts):
        for model, logits in zip(point.models, _random_logits(6, part.size, 10), strict=True):
            arrays = {f"{part.group}/logits": logits, f"{part.group}/labels": np.arange(part.size) % 10}
            path = predictions.locate(schedule.results, model, part)
            predictions.write(path, model, arrays, {"train_error": 0, "parameters": 0, "run": schedule.run.id})
    return [
        sys.executable,
        BUNDLE / "workflow/scripts/decompose.py",
        schedule.snapshot,
        os.devnull,
        "timed",
        8,
        "t.csv",
    ]


def _own_images(count: int) -> None:
    x = np.random.default_rng(0).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
    y = np.arange(count) % 10
    np.savez("own.npz", train_x=255 - x[:256], train_y=y[:256], test_x=x, test_y=y)


def rows() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        dry = (*_SNAKEMAKE, "-n", "-q", "rules")
        yield _timed("Dry-run of the demo", *dry)
        yield _timed("Dry-run of the paper, packed", *dry, *_PAPER)
        yield _timed("Dry-run of the paper, one job per model", *dry, *_PAPER, "--config", "models_per_job=1")
        yield _timed("`bvcore status` of the paper", _BIN / "bvcore", "status", *_PAPER)
        yield _timed("The demo: 256 models, tables, figure and report", *_SNAKEMAKE)
        yield _timed("The demo again, with nothing to do", *_SNAKEMAKE)
        yield _timed("Its figure and report again", *_SNAKEMAKE, "--forcerun", "figure")
        shutil.rmtree("results/digits/width-4")
        shutil.rmtree("results/models/digits/mlp/width-4")
        yield _timed(
            "One of its widths: a training job and a table", *_SNAKEMAKE, "results/digits/width-4/decomposition.csv"
        )
        yield _timed("`snakemake theory`", *_SNAKEMAKE, "theory")

        table = "results/timed/width-6/decomposition.csv"
        own = _study("dataset: own.npz, arch: resnet18, widths: 6, seeds: 1, training: {epochs: 1}")
        _own_images(256)
        yield _timed("Two ResNet18s of width 6 for one step, from an `.npz`", *_SNAKEMAKE, table, *own)
        _own_images(50_000)
        yield _timed("Those two on 50,000 new test images", *_SNAKEMAKE, table, *own)

        yield _timed("Decomposing 6 models on CIFAR-10-C (750,000 examples), all losses", *_corruptions_job())
        for examples in (10_000, 750_000):
            np.savez("own.npz", labels=np.arange(examples) % 10, logits=_random_logits(3, 2, examples, 10))
            yield _timed(
                f"`bvcore decompose`, 6 models, {examples:,} examples", _BIN / "bvcore", "decompose", "own.npz"
            )


def scaling_rows() -> Iterator[dict[str, str]]:
    print("\nbvcore.decompose, for each of the four losses in turn, with intervals")
    usual = {"seeds": 3, "splits": 2, "examples": 10_000, "classes": 10}
    for sizes in (usual, *({**usual, axis: 10 * size} for axis, size in usual.items())):
        labels, logits = np.arange(sizes["examples"]) % sizes["classes"], _random_logits(*sizes.values())
        seconds = []
        for traced in (False, False, False, True):  # tracing slows it down
            if traced:
                tracemalloc.start()
            began = time.perf_counter()
            for loss in LOSSES:
                bvcore.decompose(labels, logits=logits, loss=loss).row()
            seconds.append(time.perf_counter() - began)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            **{axis.capitalize(): f"{size:,}" for axis, size in sizes.items()},
            "Seconds": f"{min(seconds):.2f}",
            "MB beyond the input": f"{peak / 1e6:.0f}",
        }
