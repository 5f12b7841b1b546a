"""The kernels of linear layers. Each array holds one matrix for each model, with its sides filled up with zeros."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bvcore.training.fusion.cpu.arrays import LANES, REGISTER_LANES, Array
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.direct import LARGEST_BLOCK, convolving
from bvcore.training.fusion.cpu.parallel import Kernel, in_parallel
from bvcore.training.fusion.cpu.vectors import load, masked, rectified, store, transpose, widen, zeros

ROWS = 2 * LARGEST_BLOCK  # of a task
AS_IT_IS, RECTIFIED, GATED = range(3)


class Rule(NamedTuple):
    """How the optimiser takes one step."""

    rate: float  # AdamW's includes the correction of the first moment
    decay: float  # AdamW's includes the learning rate
    momentum: float
    beta2: float = 0.0
    correction: float = 0.0  # of the root of the second moment
    eps: float = 0.0


@in_parallel
def transposing(task: int, target: Array, source: Array) -> None:
    model, strip = divmod(task, target.shape[1] // REGISTER_LANES)
    left = strip * REGISTER_LANES
    for top in range(0, target.shape[2], REGISTER_LANES):
        tile = zeros(source, REGISTER_LANES, REGISTER_LANES)
        for n in range(REGISTER_LANES):
            tile[n] = widen(load(source, (model, top + n, left), REGISTER_LANES))
        transpose(tile)
        for n in range(REGISTER_LANES):
            store(target, (model, left + n, top), tile[n])


@cache
def _multiplying(depth: int, dtype: Any) -> Any:
    """A product of matrices is a convolution of one pixel."""
    convolve, reads = convolving(LARGEST_BLOCK, depth, False), np.zeros((1, 1), np.intp)

    @inner
    def product(task: int, left: Array, right: Array, rows: int) -> tuple[int, int, Array]:
        """The model and the first row of a task's part, and that part."""
        model, share = divmod(task, -(-rows // ROWS))
        first = share * ROWS
        stop = max(LARGEST_BLOCK, min(first + ROWS, rows))
        start = min(first, stop - LARGEST_BLOCK)  # a convolution needs a whole block
        part, factors = np.empty((1, stop - start, right.shape[2]), dtype), left[model, start:stop]
        convolve(0, part, right[model : model + 1], factors.reshape(1, stop - start, 1, left.shape[2]), reads)
        return model, first, part[0, first - start : rows - start]

    return product


@cache
def passing(depth: int, dtype: Any) -> Kernel:
    """Through a layer, forward or backward."""
    product = _multiplying(depth, dtype)

    @in_parallel
    def kernel(task: int, left: Array, right: Array, rows: int, target: Array, ending: int, gate: Array) -> None:
        model, first, part = product(task, left, right, rows)
        for row in range(len(part)):
            for example in range(0, part.shape[1], LANES):
                values, place = load(part, (row, example), LANES), (model, first + row, example)
                if ending == RECTIFIED:
                    values = rectified(values)
                elif ending == GATED:
                    values = masked(values, widen(load(gate, place, LANES)))
                store(target, place, values)

    return kernel


# Each optimiser updates a row of weights and their moments, and leaves the new weights in the place of their slopes.


@inner
def sgd(slopes: Array, weights: Array, first: Array, _second: Array, rule: Rule) -> None:
    real = weights.dtype.type
    rate, decay, momentum = real(rule.rate), real(rule.decay), real(rule.momentum)
    for n in range(len(weights)):
        first[n] = moment = momentum * first[n] + (slopes[n] + decay * weights[n])
        slopes[n] = weights[n] = weights[n] - rate * moment


@inner
def adamw(slopes: Array, weights: Array, first: Array, second: Array, rule: Rule) -> None:
    real = weights.dtype.type
    rate, kept, correction, eps = real(rule.rate), real(1 - rule.decay), real(rule.correction), real(rule.eps)
    for n in range(len(weights)):
        first[n] += real(1 - rule.momentum) * (slopes[n] - first[n])
        second[n] = real(rule.beta2) * second[n] + real(1 - rule.beta2) * slopes[n] * slopes[n]
        slopes[n] = weights[n] = kept * weights[n] - rate * first[n] / (np.sqrt(second[n]) / correction + eps)


@cache
def updating(depth: int, dtype: Any, descend: Any) -> Kernel:
    """Applies each part of a gradient while it is in the cache, so no whole gradient is ever stored.

    ``trained`` holds the weights and their two moments, and then the same of the biases.
    """
    product = _multiplying(depth, dtype)

    @in_parallel
    def kernel(task: int, slope: Array, inputs: Array, working: Array, rule: Rule, *trained: Array) -> None:
        model, first, part = product(task, slope, inputs, trained[0].shape[1])
        for row in range(len(part)):
            at, start = (model, first + row), 0
            for n in (0, 3):
                descend(part[row, start:], trained[n][at], trained[n + 1][at], trained[n + 2][at], rule)
                start += trained[n].shape[2]
            for column in range(0, working.shape[2], REGISTER_LANES):
                store(working, (model, first + row, column), load(part, (row, column), REGISTER_LANES))

    return kernel
