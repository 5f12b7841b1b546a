"""Chooses how to train and predict: by rule on a CPU, so that runs repeat exactly, and by trial on a GPU."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from bvcore import __version__
from bvcore.data.dataset import Dataset
from bvcore.files import digest, read_notes, write_json
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Model, Setup
from bvcore.training.fusion.chains import convolutions, starts_chain
from bvcore.training.fusion.rewriting import require_fusable
from bvcore.training.fusion.tracing import NotFusableError, Traced
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import new_network
from bvcore.training.trials import Trials

logger = logging.getLogger(__name__)

_CPU_GROUP_NUMBERS = 2**29  # activations and weights of a group; beyond this, fusing gains nothing on a CPU
_WIDEST_FOR_CPU_KERNELS, _WIDEST_WHERE_TORCH_LAGS = 384, 1536  # channels × kernel size
# Activations over a whole job, to repay compiling the CPU kernels.
_NUMBERS_WORTH_TRAINING, _NUMBERS_WORTH_PREDICTING = 10**10, 2 * 10**10
_LEAST_BATCH_TO_PREDICT = 32  # after training on smaller ones, the kernels' batch may not fit in the job's memory
_MAX_FUSED = 32
_MAX_FUSED_ON_A_GPU = 12
_MAX_STREAMS = 6
# Steps over all of a job's models.
_STEPS_WORTH_TRIALS, _STEPS_WORTH_GPU_KERNELS, _STEPS_WORTH_TORCH_COMPILE = 1_000, 10_000, 150_000


def _fusable_trace(setup: Setup, training: bool = True) -> Traced | None:
    try:
        traced = Traced(new_network(setup), setup.data.input_shape, training)
        require_fusable(traced)
    except NotFusableError as reason:
        if training:
            logger.info("%s cannot be fused: %s", setup.arch, reason)
        return None
    return traced


def _even_groups(models: int, largest: int) -> int:
    return -(-models // -(-models // max(1, min(largest, _MAX_FUSED))))


def _can_pad(setup: Setup) -> bool:
    return setup.arch in NETWORKS and NETWORKS[setup.arch].family in ("resnet", "bottleneck", "vgg")


def _suits_cpu_kernels(traced: Traced, bfloat16: bool) -> bool:
    layers, cpu = convolutions(traced.module), torch.cpu.get_capabilities()
    torch_lags = not cpu.get("amx_bf16") if bfloat16 else cpu.get("avx2")
    widest = _WIDEST_WHERE_TORCH_LAGS if torch_lags else _WIDEST_FOR_CPU_KERNELS
    return bool(layers) and all(
        starts_chain(traced.module, node) and layer.out_channels * layer.kernel_size[0] <= widest
        for node, layer in layers
    )


def trace_for_predicting(setup: Setup, examples: int) -> Traced | None:
    """In eval mode, if that many examples are predicted sooner on our CPU kernels."""
    if setup.recipe.batch_size < _LEAST_BATCH_TO_PREDICT or not (traced := _fusable_trace(setup, training=False)):
        return None
    is_long = traced.activations * examples >= _NUMBERS_WORTH_PREDICTING
    return traced if is_long and _suits_cpu_kernels(traced, bfloat16=False) else None


def _cpu_way(traced: Traced, setup: Setup, models: int, hardware: Hardware) -> Way:
    numbers = traced.activations * setup.recipe.batch_size + 16 * sum(p.numel() for p in traced.module.parameters())
    fused = _even_groups(models, _CPU_GROUP_NUMBERS // numbers)
    batch = setup.largest_batch
    is_long = traced.activations * batch * setup.steps * models >= _NUMBERS_WORTH_TRAINING
    if is_long and batch % 64 == 0 and _suits_cpu_kernels(traced, hardware.bfloat16):  # 64 fills vectors on any CPU
        return Way(fused, batch_last=True)
    # Timed in bfloat16: padding these widths saves up to a quarter, and padding others costs as often as it saves.
    return Way(fused, padded=8 if hardware.bfloat16 and _can_pad(setup) and 2 < setup.width < 8 else 1)


def _forms(setup: Setup, fused: int) -> Iterator[dict[str, int]]:
    """How torch's layers might compute the convolutions of ``fused`` models."""
    yield {}
    if setup.arch == "mlp" or len(setup.data.input_shape) != 3:
        return
    if _can_pad(setup) and setup.width % 8:
        yield {"padded": 8}
    yield from ({"dense": most} for most in (128, 512) if fused > 1 and fused * setup.width <= most)


def try_gpu_ways(trials: Trials, traced: Traced | None, setup: Setup, models: int) -> Way:
    """Each is tried only if the job is long enough to repay its trial."""
    trials.attempt({"captured": True})
    steps = setup.steps * models
    if steps < _STEPS_WORTH_TRIALS:
        return trials.best
    if traced:
        largest = _even_groups(models, _MAX_FUSED_ON_A_GPU)
        sizes = sorted({1, -(-largest // 2), largest})
        groupings = [{"fused": size, "streams": min(models // size, _MAX_STREAMS)} for size in sizes]
        has_chains = any(starts_chain(traced.module, node) for node, _ in convolutions(traced.module))
        if has_chains and trials.hardware.bfloat16 and steps >= _STEPS_WORTH_GPU_KERNELS:
            trials.attempt(*({**grouping, "triton": True} for grouping in groupings))
        if trials.best.triton:
            return trials.best
        trials.attempt(*({**grouping, **form} for grouping in groupings for form in _forms(setup, grouping["fused"])))
    if steps >= _STEPS_WORTH_TORCH_COMPILE:
        trials.attempt({"compiled": True})
    return trials.best


def shared_way(question: Any, folder: Path, search: Callable[[], Way]) -> Way:
    """Of jobs with the same ``question``, the first searches. The others wait, and find its compiled code cached."""
    for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):  # by default, not shared between nodes
        os.environ[variable] = str(folder.absolute() / variable.lower())
    note = folder / f"{digest(question)}.json"
    with FileLock(note.with_suffix(".lock")):
        if not (answer := read_notes(note)):
            write_json(note, answer := asdict(search()))
    return Way(**answer)


def choose_way(models: Sequence[Model], data: Dataset, hardware: Hardware, cache: Path | None = None) -> Way:
    setup = models[0].setup
    traced = _fusable_trace(setup)
    if not hardware.is_cuda:
        return _cpu_way(traced, setup, len(models), hardware) if traced else Way(0)

    def search() -> Way:
        return try_gpu_ways(Trials(models, data, hardware, Way(1 if traced else 0)), traced, setup, len(models))

    if not cache or setup.steps * len(models) < _STEPS_WORTH_GPU_KERNELS:
        return search()
    free_gigabytes = torch.cuda.mem_get_info()[0] >> 30
    node = [hardware.name, hardware.precision, free_gigabytes, shutil.which("gcc"), torch.__version__, __version__]
    work = [setup.arch, setup.code, setup.width, setup.data.name, setup.recipe.batch_size, setup.steps, len(models)]
    return shared_way([node, work], cache, search)
