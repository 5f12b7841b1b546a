"""Chooses how to train and predict: by rule on a CPU, so that runs repeat exactly, and by trial on a GPU."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import nn

from bvcore.data.dataset import Dataset
from bvcore.files import digest, read_notes, write_json
from bvcore.networks import BUILDERS
from bvcore.study.model import Model, Setup
from bvcore.training.cpu_ways import cpu_way, predicts_sooner_on_kernels
from bvcore.training.fusion.chains import convolutions, starts_chain
from bvcore.training.fusion.rewriting import require_fusable
from bvcore.training.fusion.tracing import NotFusableError, Traced
from bvcore.training.group import Way, can_pad, even_groups
from bvcore.training.hardware import Hardware
from bvcore.training.overhanging_pools import has_overhanging_pools
from bvcore.training.state import initial_network, new_network
from bvcore.training.trials import Trials

logger = logging.getLogger(__name__)

_MAX_FUSED_ON_A_GPU = 12
_MAX_STREAMS = 6
# Steps over all of a job's models.
_STEPS_WORTH_TRIALS, _STEPS_WORTH_GPU_KERNELS, _STEPS_WORTH_TORCH_COMPILE = 1_000, 10_000, 150_000


def _fusable_trace(setup: Setup, networks: Iterable[nn.Module], training: bool = True) -> Traced | None:
    traces = (Traced(network, setup.data.input_shape, training) for network in networks)
    try:
        require_fusable(traced := next(traces))
        if any(str(other.module) != str(traced.module) for other in traces):
            raise NotFusableError("each model draws settings of its own")
    except NotFusableError as reason:
        if training:
            logger.info("%s cannot be fused: %s", setup.arch, reason)
        return None
    return traced


def trace_for_predicting(setup: Setup, examples: int) -> Traced | None:
    """In eval mode, if that many examples are predicted sooner on our CPU kernels."""
    traced = _fusable_trace(setup, [new_network(setup)], training=False)
    return traced if traced and predicts_sooner_on_kernels(traced, setup, examples) else None


def _forms(setup: Setup, fused: int) -> Iterator[dict[str, int]]:
    """How torch's layers might compute the convolutions of ``fused`` models."""
    yield {}
    if setup.arch == "mlp" or len(setup.data.input_shape) != 3:
        return
    if can_pad(setup) and setup.width % 8:
        yield {"padded": 8}
    yield from ({"dense": most} for most in (128, 512) if fused > 1 and fused * setup.width <= most)


def try_gpu_ways(trials: Trials, traced: Traced | None, setup: Setup, models: int) -> Way:
    """Each is tried only if the job is long enough to repay its trial."""
    trials.attempt({"captured": True})
    steps = setup.steps * models
    if steps < _STEPS_WORTH_TRIALS:
        return trials.best
    if traced:
        largest = even_groups(models, _MAX_FUSED_ON_A_GPU)
        sizes = sorted({1, -(-largest // 2), largest})
        groupings = [{"fused": size, "streams": min(models // size, _MAX_STREAMS)} for size in sizes]
        has_chains = any(starts_chain(traced.module, node) for node, _ in convolutions(traced.module))
        if has_chains and trials.hardware.bfloat16 and steps >= _STEPS_WORTH_GPU_KERNELS:
            # Torch has 32 streams. Outside a graph, groups that share a side stream would reuse each other's memory.
            kernels = {"triton": True} if trials.best.captured else {"triton": True, "streams": 1}
            trials.attempt(*(grouping | kernels for grouping in groupings))
        if trials.best.triton:
            return trials.best
        trials.attempt(*({**grouping, **form} for grouping in groupings for form in _forms(setup, grouping["fused"])))
    if steps >= _STEPS_WORTH_TORCH_COMPILE and (setup.arch in BUILDERS or not has_overhanging_pools(setup)):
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


def choose_way(
    models: Sequence[Model], data: Dataset, hardware: Hardware, cache: Path | None = None, run: str = ""
) -> Way:
    """Only the jobs of one ``run`` share a choice, so that one forced by a busy card does not last."""
    setup = models[0].setup
    traced = _fusable_trace(setup, map(initial_network, models[:1] if setup.arch in BUILDERS else models))
    if not hardware.is_cuda:
        return cpu_way(traced, setup, len(models), hardware) if traced else Way(0)

    def search() -> Way:
        return try_gpu_ways(Trials(models, data, hardware, Way(1 if traced else 0)), traced, setup, len(models))

    if not cache or setup.steps * len(models) < _STEPS_WORTH_GPU_KERNELS:
        return search()
    free_gigabytes = torch.cuda.mem_get_info()[0] >> 30
    node = [hardware.name, hardware.precision, free_gigabytes, shutil.which("gcc")]
    work = [setup.arch, setup.code, setup.width, setup.data.name, setup.recipe.batch_size, setup.steps, len(models)]
    return shared_way([run, node, work], cache, search)
