"""Tries ways of training on a few throwaway steps."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bvcore.data.dataset import Dataset
from bvcore.study.model import Model
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer

logger = logging.getLogger(__name__)

_TIMED_STEPS = 20


def _trial(models: Sequence[Model], data: Dataset, way: Way, hardware: Hardware) -> tuple[float, list[Tensor]]:
    """Time per model, and the first model's first gradient, layer by layer."""
    models = models[: way.in_flight]
    states = [initial_state(model) for model in models]
    trainer = Trainer(models, states, data, way, hardware)
    trainer.advance(1)
    trainer.save()
    first = {name.removeprefix("first/"): m for name, m in states[0].moments.items() if name.startswith("first/")}
    if not models[0].setup.recipe.momentum:  # SGD then keeps none
        start = initial_state(models[0]).weights
        first = {name: start[name] - states[0].weights[name] for name in first}
    # The short last batch is captured on its own, so a way needs the memory for both.
    for step, steps in ((trainer.setup.steps_per_epoch - 1, 1), (0, _TIMED_STEPS)):
        trainer.step, began = step, time.perf_counter()
        trainer.advance_by(steps)
    return (time.perf_counter() - began) / len(models), list(first.values())


def _agree(found: list[Tensor], expected: list[Tensor], bfloat16: bool) -> bool:
    """Catches a broken way; the tests hold the exact match."""

    def difference(layers: slice) -> float:
        ours, theirs = (torch.cat([layer.flatten() for layer in each[layers]]) for each in (found, expected))
        return float((ours - theirs).norm() / theirs.norm())

    if not bfloat16:
        return difference(slice(None)) <= 0.05
    # Rounding to bfloat16 alone moves a deep network's first gradient by up to twice its length, and that of the last
    # two parameters (in a fused ResNet, its last batch norm's) by up to 0.07. It changes the length for a matrix of 64
    # or more weights by a factor of up to 1.8.
    lengths = [(a.norm(), b.norm()) for a, b in zip(found, expected, strict=True) if a.ndim > 1 and a.numel() >= 64]
    keeps_lengths = all(max(pair) <= 3 * min(pair) for pair in lengths)
    return keeps_lengths and difference(slice(-2, None)) <= 0.2 and difference(slice(None)) <= 3


class Trials:
    """A way becomes the ``best`` only if it runs here, repeats the plain way's first step, and is faster."""

    def __init__(self, models: Sequence[Model], data: Dataset, hardware: Hardware, plain: Way) -> None:
        self._models, self._data, self.hardware, self.best = models, data, hardware, plain
        self._best_seconds, self._expected = _trial(models, data, plain, hardware)

    def attempt(self, *changes: dict[str, Any]) -> None:
        """Each is a change to the way that was best before this call."""
        start = self.best
        for way in (changed for change in changes if (changed := replace(start, **change)) != start):
            try:
                seconds, gradient = _trial(self._models, self._data, way, self.hardware)
            except Exception as error:  # no memory, no C compiler, a network that cannot be captured
                logger.info("Not taken (%s): %s: %s", way, type(error).__name__, str(error).partition("\n")[0])
                continue
            if not _agree(gradient, self._expected, self.hardware.bfloat16):
                logger.info("Not taken (%s): its first step differs from the plain one", way)
                continue
            logger.info("Tried (%s): %.3g ms a step", way, 1000 * seconds / _TIMED_STEPS, extra={"quiet": True})
            if seconds < self._best_seconds:
                self.best, self._best_seconds = way, seconds
