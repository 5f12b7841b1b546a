"""The losses of ``group.model_losses`` and their slopes, from outputs shaped (models, outputs, batch)."""

from functools import cache
from typing import Any

import numpy as np

from bvcore.study.model import Setup
from bvcore.training.fusion.cpu.arrays import Array
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.parallel import Kernel, in_parallel
from bvcore.training.fusion.cpu.vectors import load, store, widen

# Each takes one example's outputs, leaves the slopes in their place, and returns the loss.


@inner
def _of_values(outputs: Array, targets: Array) -> float:
    total = 0.0
    for n in range(len(outputs)):
        error = outputs[n] - targets[n]
        total, outputs[n] = total + error * error, 2 * error / len(outputs)
    return total / len(outputs)


@inner
def _softmax(outputs: Array) -> float:
    """In place. Returns the logarithm of the sum that it divides by."""
    largest, total = outputs[0], 0.0
    for output in outputs:
        largest = max(largest, output)
    for n in range(len(outputs)):
        outputs[n] = np.exp(outputs[n] - largest)
        total += outputs[n]
    share = 1 / total
    for n in range(len(outputs)):
        outputs[n] *= share
    return largest + np.log(total)


@inner
def _cross_entropy(outputs: Array, label: int) -> float:
    logit = outputs[label]
    loss = _softmax(outputs) - logit
    outputs[label] -= 1
    return loss


@inner
def _of_probabilities(outputs: Array, label: int) -> float:
    _softmax(outputs)
    total, common, share = 0.0, 0.0, 1 / len(outputs)
    for n in range(len(outputs)):
        error = outputs[n] - (n == label)
        total, common = total + error * error, common + error * outputs[n]
    for n in range(len(outputs)):
        outputs[n] *= 2 * share * (outputs[n] - (n == label) - common)
    return share * total


@cache
def _judging(loss: Any, dtype: Any) -> Kernel:
    @in_parallel
    def kernel(model: int, slopes: Array, sums: Array, outputs: Array, count: int, targets: Array) -> None:
        batch, total, own = targets.shape[1], 0.0, np.empty(count, dtype)
        for example in range(slopes.shape[2]):
            for n in range(count):
                store(own, (n,), widen(load(outputs, (model, n, example), 1)))
            if example < batch:
                total += loss(own, targets[model, example])
            share = dtype((example < batch) / batch)  # the places beyond a short batch get no slope
            for n in range(count):
                store(slopes, (model, n, example), load(own, (n,), 1) * share)
        sums[model] += total

    return kernel


def judging(setup: Setup, dtype: Any) -> Kernel:
    of_classes = _cross_entropy if setup.recipe.loss == "cross_entropy" else _of_probabilities
    return _judging(_of_values if setup.data.regression else of_classes, dtype)
