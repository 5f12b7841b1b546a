"""Where the engine's step goes: by kernel on a GPU, and by torch's operations on a CPU."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.problems import problem, warm_trainer
from bvcore.data.dataset import Dataset
from bvcore.study.model import Model
from bvcore.training.hardware import Hardware

_ON_A_CPU = [("resnet34", 10), ("resnet26b", 12)]  # an MLP's kernels lie outside torch's operations
_ON_A_GPU = [*(("resnet34", width) for width in (2, 10, 32, 64)), ("resnet26b", 12)]
_STEPS, _LARGEST = 20, 6


def _short(name: str) -> str:
    """Without the namespaces, templates and arguments of C++."""
    return re.split("[<(]", name.replace("(anonymous namespace)", ""))[0].split("::")[-1].removeprefix("void ").strip()


def _columns(models: Sequence[Model], data: Dataset, hardware: Hardware) -> dict[str, str]:
    trainer, way = warm_trainer(models, data, hardware)
    for _ in range(2):  # the first time, the profiler sets itself up
        with profile(activities=[ProfilerActivity.CUDA if hardware.is_cuda else ProfilerActivity.CPU]) as profiler:
            began = time.perf_counter()
            trainer.advance_by(_STEPS)
            seconds = time.perf_counter() - began
    microseconds: Counter[str] = Counter()
    calls, steps = 0, _STEPS * way.in_flight
    for event in profiler.key_averages():
        if own := event.self_device_time_total if hardware.is_cuda else event.self_cpu_time_total:
            microseconds[_short(event.key)] += own
            calls += event.count
    busy = microseconds.total()
    return {
        "Step, ms": f"{1000 * seconds / steps:.3g}",
        "Sum of its parts, ms": f"{busy / 1000 / steps:.3g}",
        "Calls": f"{calls / steps:.0f}",
        "Largest parts": ", ".join(f"`{name}` {own / busy:.0%}" for name, own in microseconds.most_common(_LARGEST)),
        "Way": str(way),
    }


def rows(networks: Sequence[tuple[str, int]]) -> Iterator[dict[str, str]]:
    print("\nPer step of one model, under the profiler. Parts that run side by side add up to more than the step")
    for arch, width in networks or (_ON_A_GPU if torch.cuda.is_available() else _ON_A_CPU):
        models, data, hardware = problem(arch, width)
        for packing, taken in (("alone", models[:1]), ("packed", models)):
            yield {"Network": f"{arch}, width {width}, {packing}", **_columns(taken, data, hardware)}
