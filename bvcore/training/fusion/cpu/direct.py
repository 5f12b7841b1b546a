"""Convolutions and their gradients, product by product. Weights are shaped (groups, outputs, taps, inputs)."""

import math
from functools import cache, cached_property
from typing import Any

import numpy as np
from torch import Tensor

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.arrays import LANES, REGISTER_LANES, REGISTERS, Array, depth_of, numbers
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.ending import Ending, at_one_pixel
from bvcore.training.fusion.cpu.parallel import Kernel, in_parallel
from bvcore.training.fusion.cpu.vectors import add_product, in_order, interleave, load, store, totals, zeros

_USABLE = REGISTERS * 3 // 4  # LLVM spills the vectors of a loop that has more
_SHORT_VECTORS = REGISTERS == 16
LARGEST_BLOCK = 6 if _SHORT_VECTORS else 5  # of channels whose sums fit in the registers
_LINES = 64  # short vectors take one cache line of each channel, and the nearest cache holds this many at that stride
_SHARE = 8  # pixels of a weight gradient's task; with more, a block's channels leave the nearest cache


def window_pixels(rows: int, columns: int, size: int, tops: range, lefts: range) -> Array:
    """For each corner, the pixels of its window, or -1 outside the image."""
    down, across = np.add.outer(tops, range(size))[:, None, :, None], np.add.outer(lefts, range(size))[:, None]
    inside = (down >= 0) & (down < rows) & (across >= 0) & (across < columns)
    return np.where(inside, down * columns + across, -1).reshape(-1, size**2)


@cache
def taps(rows: int, columns: int, window: Window) -> tuple[Array, Array]:
    """Forward and backward: for each pixel and each tap, the pixel that it reads, or -1 for none."""
    forward = window_pixels(rows, columns, window.size, window.starts(rows), window.starts(columns))
    backward, (pixel, tap) = np.full((rows * columns, window.size**2), -1), np.nonzero(forward >= 0)
    backward[forward[pixel, tap], tap] = pixel
    return forward, backward


@cache
def block_of(channels: int) -> int:
    """How many channels to take at a time, for the least work. The last block may overlap the one before it."""
    return min(range(1, LARGEST_BLOCK + 1), key=lambda block: math.ceil(channels / block) * (block + 1))


@cache
def convolving(block: int, depth: int, copies: bool) -> Any:
    """With ``copies``, the first block of channels leaves its window in one piece for the others."""

    @inner
    def convolve(pixel: int, target: Array, source: Array, weight: Array, reads: Array) -> None:
        groups, outputs, size, steps = weight.shape
        inputs = source.shape[1] // groups
        if copies:
            window = np.empty((size, steps, LANES), source.dtype)
        for group in range(groups):
            for example in range(0, target.shape[2], LANES):
                for start in range(0, outputs, block):
                    first = max(0, min(start, outputs - block))  # max() spares each index the check for a negative one
                    sums = zeros(target, block, LANES)
                    for tap in range(size):
                        at = reads[pixel, tap]
                        for c in range(steps if at >= 0 else 0):
                            if copies and start:
                                values = load(window, (tap, c, 0), LANES)
                            else:
                                values = load(source, (at, group * inputs + depth * c, example), LANES)
                                if copies:
                                    store(window, (tap, c, 0), values)
                            if depth == 2:
                                second = group * inputs + min(2 * c + 1, inputs - 1)
                                values = interleave(values, load(source, (at, second, example), LANES))
                            for k in range(block):
                                sums[k] = add_product(sums[k], values, weight[group, first + k, tap, c])
                    for k in range(block):
                        result = in_order(sums[k]) if depth == 2 else sums[k]
                        store(target, (pixel, group * outputs + first + k, example), result)

    return convolve


@cache
def _convolution(block: int, depth: int, copies: bool, end: Any) -> Kernel:
    convolve = convolving(block, depth, copies)

    @in_parallel
    def kernel(pixel: int, target: Array, source: Array, weight: Array, reads: Array, *how: Any) -> None:
        convolve(pixel, target, source, weight, reads)
        end(pixel, target, target, *how)

    return kernel


def _laid_out(weight: Array) -> Array:
    """In one piece. In bfloat16, each number stands for two inputs."""
    if depth_of(weight) == 1:
        return np.ascontiguousarray(weight)
    filled = np.zeros((*weight.shape[:3], weight.shape[3] + weight.shape[3] % 2), weight.dtype)
    filled[..., : weight.shape[3]] = weight
    return filled.view(np.uint32)


def _convolve(target: Array, source: Array, weight: Array, reads: Array, how: Ending) -> None:
    _, outputs, size, steps = weight.shape
    block = block_of(outputs)
    copies = _SHORT_VECTORS and outputs > 2 * block and size * steps > _LINES
    kernel = _convolution(block, depth_of(source), copies, at_one_pixel(how, target))
    kernel(len(target), target, source, weight, reads, *how)


@cache
def _gradient_blocks(outputs: int, inputs: int) -> tuple[int, int]:
    """How many of each to take at a time. Registers hold a sum for each pair, the inputs and one output."""

    def work(blocks: tuple[int, int]) -> int:
        return math.ceil(outputs / blocks[0]) * math.ceil(inputs / blocks[1]) * (math.prod(blocks) + sum(blocks))

    return min(((a, b) for a in range(1, 7) for b in range(1, 6) if (a + 1) * b < REGISTERS), key=work)


@cache
def _correlation(block: int, source_block: int, depth: int) -> Kernel:
    pairs = block * source_block
    registers = 4 if pairs <= _USABLE // 6 else 2 if pairs <= _USABLE * 3 // 8 else 1  # few sums wait on each other
    lanes = min(LANES // depth, REGISTER_LANES * registers)
    step = lanes * depth

    @in_parallel
    def kernel(task: int, parts: Array, slope: Array, source: Array, reads: Array) -> None:
        _, groups, blocks, _, size, inputs = parts.shape
        outputs = slope.shape[1] // groups
        (share, group), number = divmod(task // blocks, groups), task % blocks
        part, output = parts[share, group, number], group * outputs + max(0, min(number * block, outputs - block))
        for start in range(0, inputs, source_block):
            first = max(0, min(start, inputs - source_block))
            for tap in range(size):
                sums = zeros(slope, pairs, lanes)
                for pixel in range(share * _SHARE, min(len(slope), (share + 1) * _SHARE)):
                    at = reads[pixel, tap]
                    for example in range(0, slope.shape[2] if at >= 0 else 0, step):
                        for k in range(block):
                            slopes = load(slope, (pixel, output + k, example), step)
                            for c in range(source_block):
                                values = load(source, (at, group * inputs + first + c, example), step)
                                sums[k * source_block + c] = add_product(sums[k * source_block + c], slopes, values)
                each = totals(sums, pairs)
                for k in range(block):
                    for c in range(source_block):
                        part[k, tap, first + c] = each[k * source_block + c]

    return kernel


class Direct:
    def __init__(self, weight: Tensor, window: Window, sides: tuple[int, int]) -> None:
        self._weight, self._window, self._sides = weight, window, sides
        self._forward_taps, self._backward_taps = taps(*sides, window)

    @cached_property
    def _forward_weight(self) -> Array:
        return _laid_out(numbers(self._weight))

    def forward(self, target: Array, source: Array, how: Ending) -> None:
        _convolve(target, source, self._forward_weight, self._forward_taps, how)

    def backward(self, target: Array, slope: Array, how: Ending) -> None:
        _convolve(target, slope, _laid_out(numbers(self._weight).swapaxes(1, 3)), self._backward_taps, how)

    def weight_gradient(self, slope: Array, source: Array) -> Array:
        groups, outputs, size, inputs = self._weight.shape
        block, source_block = _gradient_blocks(outputs, inputs)
        tasks = math.ceil(len(slope) / _SHARE), groups, math.ceil(outputs / block)
        parts = np.empty((*tasks, block, size, inputs), np.promote_types(slope.dtype, np.float32))
        kernel = _correlation(block, source_block, depth_of(source))
        kernel(math.prod(tasks), parts, slope, source, self._forward_taps)
        whole = (parts.sum(0) if len(parts) > 1 else parts).reshape(groups, -1, size, inputs)
        whole[:, outputs - block : outputs] = whole[:, -block:]
        return whole[:, :outputs]
