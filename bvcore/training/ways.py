"""Chooses how to train: by rule on a CPU, so that runs repeat exactly, and by trial on a GPU."""

import gc
import logging
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from bvcore.data.dataset import Dataset
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Model, Setup
from bvcore.training.fusion import NotFusableError, Traced, fuse
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state, new_network
from bvcore.training.trainer import Trainer

logger = logging.getLogger(__name__)

# Ways beyond a captured step have not been timed on a GPU, so they are tried only when this variable is 1.
ALL_WAYS_VARIABLE = "BVCORE_ALL_GPU_WAYS"
_CPU_GROUP_NUMBERS = 2**27  # activations and weights of a group; beyond this, fusing gains nothing on a CPU
_MAX_FUSED = 32
_STEPS_WORTH_TUNING = 30_000  # compiling takes about a minute, and saves under a millisecond a step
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


def _improvements(way: Way, setup: Setup, models: int) -> Iterator[list[dict[str, int | bool]]]:
    """Rounds of changes to try. Each round starts from the best way so far."""
    if way.fused:
        if (
            setup.arch in NETWORKS
            and NETWORKS[setup.arch].family in ("resnet", "bottleneck", "vgg")
            and setup.width % 8
        ):
            yield [{"padded": True}]
        sizes = sorted({_even_groups(models, largest) for largest in (1, 2, 3, 6, 12)})
        pairs = [(size, streams) for size in sizes for streams in {1, min(models // size, 6)}]
        yield [{"fused": size, "streams": streams} for size, streams in pairs if size * streams > 1]
    yield [{"compiled": True}]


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
    began = time.perf_counter()
    while trainer.step <= _TIMED_STEPS and not trainer.finished:
        trainer.advance(_TIMED_STEPS + 1 - trainer.step)
    if hardware.is_cuda:
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / len(models), gradient


def fastest_way(models: Sequence[Model], data: Dataset, hardware: Hardware, plain: Way, tune: bool) -> Way:
    """A way is taken only if it runs here, repeats the plain way's first step, and is faster."""
    best, (best_seconds, expected) = plain, _trial(models, data, plain, hardware)
    rounds: list[list[dict]] = [[{"captured": True}]] if hardware.is_cuda else []
    for changes in rounds + (list(_improvements(plain, models[0].setup, len(models))) if tune else []):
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
            elif seconds < best_seconds:
                best, best_seconds = way, seconds
    return best


def choose_way(models: Sequence[Model], data: Dataset, hardware: Hardware) -> Way:
    setup = models[0].setup
    numbers = _numbers_per_model(setup)
    if not hardware.is_cuda:
        return Way(fused=_even_groups(len(models), _CPU_GROUP_NUMBERS // numbers) if numbers else 0)
    tune = os.environ.get(ALL_WAYS_VARIABLE) == "1" and setup.steps * len(models) >= _STEPS_WORTH_TUNING
    return fastest_way(models, data, hardware, Way(fused=1 if numbers else 0), tune)
