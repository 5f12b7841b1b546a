"""Direct convolutions and their gradients. Weights are arrays of (groups, outputs, inputs, rows, columns)."""

import math
from functools import cache

import numpy as np

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.tasks import LANES, REGISTER_LANES, REGISTERS, Array, Kernel, in_parallel
from bvcore.training.fusion.cpu.vectors import add_product, interleave, load, store, total, zeros

_USABLE = REGISTERS * 3 // 4  # LLVM spills the vectors of a loop that has more
_STRETCH = 8  # columns of a weight gradient's task; with more, a block's channels leave the nearest cache


@cache
def _taps(side: int, window: Window, backward: bool = False) -> Array:
    """For each place along a side and each tap, the place that it reads, or a negative number for none."""
    inputs = np.add.outer(window.starts(side), range(window.size))
    inputs[inputs >= side] = -1
    if not backward:
        return inputs
    outputs, (output, tap) = np.full((side, window.size), -1), np.nonzero(inputs >= 0)
    outputs[inputs[output, tap], tap] = output
    return outputs


@cache
def _block(channels: int, largest: int) -> int:
    """How many channels to take at a time, for the least work. The last block may overlap the one before it."""
    return min(range(1, largest + 1), key=lambda block: math.ceil(channels / block) * (block + 1))


def _depth(images: Array) -> int:
    """The products that one instruction adds to each sum."""
    return 2 if images.dtype == np.uint16 else 1


@cache
def _convolution(block: int, depth: int) -> Kernel:
    @in_parallel
    def kernel(pixel: int, target: Array, source: Array, weight: Array, rows: Array, columns: Array) -> None:
        groups, size, _, outputs, steps = weight.shape
        (row, column), inputs = divmod(pixel, len(columns)), source.shape[2] // groups
        for group in range(groups):
            for start in range(0, outputs, block):
                first = max(0, min(start, outputs - block))  # max() spares each index the check for a negative one
                for example in range(0, target.shape[3], LANES):
                    sums = zeros(target, block, LANES)
                    for i in range(size):
                        for j in range(size):
                            y, x = rows[row, i], columns[column, j]
                            for c in range(steps if min(y, x) >= 0 else 0):
                                values = load(source, (y, x, group * inputs + depth * c, example), LANES)
                                if depth == 2:
                                    second = group * inputs + min(2 * c + 1, inputs - 1)
                                    values = interleave(values, load(source, (y, x, second, example), LANES))
                                for k in range(block):
                                    sums[k] = add_product(sums[k], values, weight[group, i, j, first + k, c])
                    for k in range(block):
                        store(target, (row, column, group * outputs + first + k, example), sums[k])

    return kernel


def convolve(target: Array, source: Array, weight: Array, window: Window, backward: bool = False) -> None:
    """Backward, it takes the slope of the outputs to that of the inputs."""
    weight, depth = weight.transpose(0, 3, 4, *((2, 1) if backward else (1, 2))), _depth(source)
    outputs, inputs = weight.shape[3:]
    filled = np.zeros((*weight.shape[:4], inputs + inputs % depth), weight.dtype)
    filled[..., :inputs] = weight
    taps = (_taps(side, window, backward) for side in (target if backward else source).shape[:2])
    kernel = _convolution(_block(outputs, 5 if depth == 1 else 4), depth)  # interleaving takes registers
    kernel(math.prod(target.shape[:2]), target, source, filled.view(np.uint32) if depth == 2 else filled, *taps)


@cache
def _correlation(block: int, source_block: int, depth: int) -> Kernel:
    pairs = block * source_block
    registers = 4 if pairs <= _USABLE // 6 else 2 if pairs <= _USABLE * 3 // 8 else 1  # few sums wait on each other
    lanes = min(LANES // depth, REGISTER_LANES * registers)
    step = lanes * depth

    @in_parallel
    def kernel(task: int, parts: Array, slope: Array, source: Array, rows: Array, columns: Array) -> None:
        _, stretches, groups, outputs, size, _, inputs = parts.shape
        (row, stretch), group = divmod(task // groups, stretches), task % groups
        part = parts[row, stretch, group]
        for start in range(0, outputs, block):
            for source_start in range(0, inputs, source_block):
                first, source_first = min(start, outputs - block), min(source_start, inputs - source_block)
                output, channel = group * outputs + first, group * inputs + source_first
                for i in range(size):
                    for j in range(size):
                        sums = zeros(slope, pairs, lanes)
                        for column in range(stretch * _STRETCH, min(len(columns), (stretch + 1) * _STRETCH)):
                            y, x = rows[row, i], columns[column, j]
                            for example in range(0, slope.shape[3] if min(y, x) >= 0 else 0, step):
                                for k in range(block):
                                    slopes = load(slope, (row, column, output + k, example), step)
                                    for c in range(source_block):
                                        values = load(source, (y, x, channel + c, example), step)
                                        sums[c * block + k] = add_product(sums[c * block + k], slopes, values)
                        for k in range(block):
                            for c in range(source_block):
                                part[first + k, i, j, source_first + c] = total(sums[c * block + k])

    return kernel


def weight_gradient(slope: Array, source: Array, weight: Array, window: Window) -> Array:
    """Shaped and laid out as torch's channels-last weights."""
    groups, outputs, inputs, *sizes = weight.shape
    tasks = len(slope), math.ceil(slope.shape[1] / _STRETCH), groups
    parts = np.empty((*tasks, outputs, *sizes, inputs), np.promote_types(weight.dtype, np.float32))
    block = _block(outputs, math.isqrt(REGISTERS - 1))
    kernel = _correlation(block, _block(inputs, min(4, (_USABLE - block) // (block + 1))), _depth(source))
    kernel(math.prod(tasks), parts, slope, source, *(_taps(side, window) for side in source.shape[:2]))
    return parts.sum((0, 1)).reshape(-1, *sizes, inputs).transpose(0, 3, 1, 2)
