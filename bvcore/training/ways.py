"""Chooses how to train: by rule on a CPU, so that runs repeat exactly, and by trial on a GPU."""

import gc
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from bvcore import __version__
from bvcore.data.dataset import Dataset
from bvcore.files import digest, read_notes, write_json
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Model, Setup
from bvcore.training.fusion.rewriting import NotFusableError, Traced, fuse
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state, new_network
from bvcore.training.trainer import Trainer

logger = logging.getLogger(__name__)

# Ways beyond a captured step have not been timed on a GPU, so they are tried only when this variable is 1.
ALL_WAYS_VARIABLE = "BVCORE_ALL_GPU_WAYS"
_CPU_GROUP_NUMBERS = 2**29  # activations and weights of a group; beyond this, fusing gains nothing on a CPU
_MAX_FUSED = 32
_MAX_FUSED_ON_A_GPU = 12
_MAX_STREAMS = 6
_STEPS_WORTH_TUNING = 75_000  # compiling takes minutes, and saves about a millisecond a step
_TIMED_STEPS = 20


def _numbers_per_model(setup: Setup) -> int | None:
    """How much one model holds during a step, or None if the network cannot be fused."""
    network = new_network(setup)
    try:
        traced = Traced(network, setup.data.input_shape)
        fuse(traced, 1)
    except NotFusableError as reason:
        logger.info("%s cannot be fused: %s", setup.arch, reason)
        return None
    return traced.activations * setup.recipe.batch_size + 16 * sum(p.numel() for p in network.parameters())


def _even_groups(models: int, largest: int) -> int:
    return -(-models // -(-models // max(1, min(largest, _MAX_FUSED))))


def _can_pad(setup: Setup) -> bool:
    return setup.arch in NETWORKS and NETWORKS[setup.arch].family in ("resnet", "bottleneck", "vgg")


def _forms(setup: Setup, fused: int) -> Iterator[dict[str, int]]:
    """How the convolutions of ``fused`` models might be computed."""
    yield {}
    if setup.arch == "mlp" or len(setup.data.input_shape) != 3:
        return
    if _can_pad(setup) and setup.width % 8:
        yield {"padded": 8}
    yield from ({"dense": most} for most in (128, 512) if fused > 1 and fused * setup.width <= most)
    yield from ({"narrow": most} for most in (32, 128) if setup.width <= most)


def _improvements(way: Way, setup: Setup, models: int) -> list[list[dict[str, Any]]]:
    """Rounds of changes to try. Each round starts from the best way so far."""
    largest = _even_groups(models, _MAX_FUSED_ON_A_GPU)
    groupings = [
        {"fused": size, "streams": min(models // size, _MAX_STREAMS), **form}
        for size in (sorted({1, -(-largest // 2), largest}) if way.fused else ())
        for form in _forms(setup, size)
    ]
    return [groupings, [{"compiled": True}]]


def _trial(models: Sequence[Model], data: Dataset, way: Way, hardware: Hardware) -> tuple[float, Tensor]:
    """Seconds per model and step, and the first model's first gradient. Works on throwaway states."""
    models = models[: way.in_flight]
    states = [initial_state(model) for model in models]
    trainer = Trainer(models, states, data, way, hardware)
    trainer.advance(1)
    trainer.save()
    gradient = torch.cat([moment.flatten() for name, moment in states[0].moments.items() if name.startswith("first")])
    if not gradient.any():  # SGD without momentum keeps none
        start = initial_state(models[0]).weights
        gradient = torch.cat([(start[n] - w).flatten() for n, w in states[0].weights.items() if w.is_floating_point()])
    per_epoch = trainer.setup.steps_per_epoch
    # Timed are the last steps. If they would include the short batch, its capture comes before them.
    for steps in (per_epoch if per_epoch <= _TIMED_STEPS + 1 else 0, _TIMED_STEPS):
        began, goal = time.perf_counter(), trainer.step + steps
        while trainer.step < goal and not trainer.finished:
            trainer.advance(goal - trainer.step)
        if hardware.is_cuda:
            torch.cuda.synchronize()
    return (time.perf_counter() - began) / len(models), gradient


def fastest_way(models: Sequence[Model], data: Dataset, hardware: Hardware, plain: Way, tune: bool) -> Way:
    """A way is taken only if it runs here, repeats the plain way's first step, and is faster."""
    best, (best_seconds, expected) = plain, _trial(models, data, plain, hardware)
    rounds: list[list[dict]] = [[{"captured": True}]] if hardware.is_cuda else []
    for changes in rounds + (_improvements(plain, models[0].setup, len(models)) if tune else []):
        for way in [replace(best, **change) for change in changes]:
            try:
                seconds, gradient = _trial(models, data, way, hardware)
            except Exception as error:  # no memory, no C compiler, a network that cannot be captured
                logger.info("Not taken (%s): %s: %s", way, type(error).__name__, str(error).partition("\n")[0])
                continue
            finally:
                gc.collect()
                torch.cuda.empty_cache()
            # Loose, because bfloat16 kernels differ in rounding and depth amplifies it. Tests hold the exact match.
            if not (gradient - expected).norm() <= (0.5 if hardware.bfloat16 else 0.05) * expected.norm():
                logger.info("Not taken (%s): its first step differs from the plain one", way)
                continue
            logger.info("Tried (%s): %.2f of the best time so far", way, seconds / best_seconds, extra={"quiet": True})
            if seconds < best_seconds:
                best, best_seconds = way, seconds
    return best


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
    numbers = _numbers_per_model(setup)
    if not hardware.is_cuda:
        # Timed in bfloat16: padding these widths saves up to a quarter, and padding others costs as often as it saves.
        padded = 8 if hardware.bfloat16 and _can_pad(setup) and 2 < setup.width < 8 else 1
        return Way(_even_groups(len(models), _CPU_GROUP_NUMBERS // numbers), padded=padded) if numbers else Way(0)
    tune = os.environ.get(ALL_WAYS_VARIABLE) == "1" and setup.steps * len(models) >= _STEPS_WORTH_TUNING
    search = partial(fastest_way, models, data, hardware, Way(fused=1 if numbers else 0), tune)
    if not (tune and cache):
        return search()
    free_gigabytes = torch.cuda.mem_get_info()[0] >> 30
    node = [hardware.name, hardware.precision, free_gigabytes, shutil.which("gcc"), torch.__version__, __version__]
    work = [setup.arch, setup.code, setup.width, setup.data.name, setup.recipe.batch_size, len(models)]
    return shared_way([node, work], cache, search)
