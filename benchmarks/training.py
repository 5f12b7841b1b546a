"""The engine beside its alternatives: whole epochs, with augmentation and the short last batch."""

import multiprocessing
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import torch
import yaml

from benchmarks import baselines
from benchmarks.problems import problem, warm_trainer
from benchmarks.timing import Contestant, milliseconds, warm
from bvcore.bundled import BUNDLE
from bvcore.data.dataset import Dataset
from bvcore.study.model import Model
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware

_NARROW = [(arch, width) for arch in ("resnet26b", "resnext29", "vgg11") for width in (3, 12)]
_ON_A_CPU = [("mlp", width) for width in (7, 100, 300, 1000)]
_ON_A_CPU += [*(("resnet34", width) for width in (2, 5, 10, 24)), *_NARROW, ("vgg11", 32)]
_ON_A_GPU = [("mlp", 7), ("mlp", 1000), *(("resnet34", width) for width in (2, 10, 32, 64)), *_NARROW]
_LOADER_EXAMPLES = {"cpu": 10_000, "cuda": 2600}  # at most, as its epochs are slow


def _engine(models: Sequence[Model], data: Dataset, hardware: Hardware) -> tuple[Contestant, Way]:
    trainer, way = warm_trainer(models, data, hardware)
    steps = trainer.setup.steps_per_epoch
    return Contestant(partial(trainer.advance_by, steps), steps * way.in_flight), way


def _alternatives(model: Model, data: Dataset, hardware: Hardware, device_in_use: Any) -> list[Contestant]:
    steps = model.setup.steps_per_epoch
    with device_in_use:  # cuDNN now times its kernels
        tuned = [warm(baselines.tuned(model, data, hardware, compiled=False), steps)]
        hardware.wait()
    if shutil.which("g++"):
        tuned.append(warm(baselines.tuned(model, data, hardware, compiled=True), steps))
    short = replace(model.setup, train_size=min(model.setup.train_size, _LOADER_EXAMPLES[hardware.device.type]))
    return [warm(baselines.data_loader(short, data, hardware), short.steps_per_epoch), *tuned]


def _row(arch: str, width: int, precision: str, all_compiled: Any, device_in_use: Any) -> dict[str, str]:
    try:
        models, data, hardware = problem(arch, width, precision)
        alternatives = _alternatives(models[0], data, hardware, device_in_use)
        hardware.wait()
    finally:
        all_compiled.wait()
    with device_in_use:
        (alone, _), (packed, way) = _engine(models[:1], data, hardware), _engine(models, data, hardware)
        alone_ms, packed_ms, loader_ms, *tuned_ms = milliseconds([alone, packed, *alternatives], hardware)
    return {
        "Network": f"{arch}, width {width}",
        "DataLoader": f"{loader_ms:.3g}",
        "Tuned (eager, compiled)": ", ".join(f"{ms:.3g}" for ms in tuned_ms),
        "Ours, alone": f"{alone_ms:.3g}",
        "Ours, packed": f"{packed_ms:.3g}",
        "× DataLoader": f"{loader_ms / packed_ms:.1f}",
        "× best tuned": f"{min(tuned_ms) / packed_ms:.1f}",
        "Way": str(way),
    }


def rows(networks: Sequence[tuple[str, int]], jobs: int, precision: str) -> Iterator[dict[str, str]]:
    """``jobs`` processes compile side by side, and are then timed one at a time."""
    on_gpu, context = torch.cuda.is_available(), multiprocessing.get_context("spawn")
    device = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    print(f"\nMilliseconds per step of one model, on {device} with torch {torch.__version__}")
    networks = networks or (_ON_A_GPU if on_gpu else _ON_A_CPU)
    for batch in batched(networks, jobs):
        with context.Manager() as manager, ProcessPoolExecutor(len(batch), context) as pool:
            turns = manager.Barrier(len(batch)), manager.Lock()
            for row in [pool.submit(_row, *network, precision, *turns) for network in batch]:
                yield row.result()


def figure_rows() -> Iterator[dict[str, str]]:
    """The paper's Figure 2, from the time of a step at each of its widths."""
    total = 0.0
    for width in yaml.safe_load((BUNDLE / "config/paper.yaml").read_text())["experiments"]["mainline"]["widths"]:
        models, data, hardware = problem("resnet34", width)
        packed, way = _engine(models, data, hardware)
        (step,) = milliseconds([packed], hardware)
        total += (hours := step * models[0].setup.steps * len(models) / 3.6e6)
        yield {"Width": str(width), "Ours, packed": f"{step:.3g}", "Hours": f"{hours:.3f}", "Way": str(way)}
    yield {"Width": "All", "Ours, packed": "", "Hours": f"{total:.2f}", "Way": ""}
