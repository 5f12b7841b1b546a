"""3×3 convolutions by Winograd's method, which takes 36 products for a tile of 4×4 outputs in place of 144."""

from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.arrays import LANES, REGISTER_LANES, Array
from bvcore.training.fusion.cpu.direct import Direct, block_of, convolving, taps, window_pixels
from bvcore.training.fusion.cpu.ending import Ending, end
from bvcore.training.fusion.cpu.parallel import Kernel, in_parallel
from bvcore.training.fusion.cpu.tiles import TAPS_TO_POINTS, inputs_to_points, points_to_outputs, slopes_to_points

# What transforming a number costs, in products. A weight gradient's points leave the cache, so it costs more there.
_TRANSFORM_COST, _GRADIENT_TRANSFORM_COST = 12, 4 * REGISTER_LANES
_POINTS, _SAME_PIXEL = np.arange(36), np.zeros((1, 1), int)


@cache
def _tiles(rows: int, columns: int, padding: int) -> tuple[Array, Array]:
    """Of a convolution on images of this size: the pixels that each tile writes, and those that it reads."""
    after = rows + 2 * padding - 2, columns + 2 * padding - 2
    writes = window_pixels(*after, 4, *(range(0, side, 4) for side in after))
    return writes, window_pixels(rows, columns, 6, *(range(-padding, side - padding, 4) for side in after))


@cache
def _saving(outputs: int, inputs: int, window: Window, sides: tuple[int, int]) -> float:
    """In products, for each number that has to be transformed."""
    points = 36 * len(_tiles(*sides, window.padding)[0])
    return (np.count_nonzero(taps(*sides, window)[0] >= 0) / points - 1) * outputs * inputs / (outputs + inputs)


@cache
def _convolution(block: int) -> Kernel:
    """At each point of a tile, what remains is a direct 1×1 convolution."""
    convolve = convolving(block, 1, False)

    @in_parallel
    def kernel(task: int, target: Array, source: Array, weight: Array, writes: Array, reads: Array) -> None:
        groups, _, outputs, _, inputs = weight.shape
        tile, group = divmod(task // (source.shape[2] // LANES), groups)
        example, own = task * LANES % source.shape[2], (_POINTS, 0, 0)
        factors, products = np.empty((36, inputs, LANES), source.dtype), np.empty((36, outputs, LANES), source.dtype)
        inputs_to_points(factors, own, source, (reads[tile], group * inputs, example), inputs, LANES)
        convolve(0, products.reshape(1, -1, LANES), factors.reshape(1, -1, LANES), weight[group], _SAME_PIXEL)
        points_to_outputs(target, (writes[tile], group * outputs, example), products, own, outputs, LANES)

    return kernel


def _convolve(target: Array, source: Array, weight: Array, tiles: tuple[Array, Array], how: Ending) -> None:
    tasks = len(tiles[0]) * len(weight) * source.shape[2] // LANES
    _convolution(block_of(weight.shape[2]))(tasks, target, source, weight, *tiles)
    end(target, target, how)


@cache
def _gathering(to_points: Any) -> Kernel:
    @in_parallel
    def kernel(c: int, target: Array, source: Array, reads: Array, first: int) -> None:
        batch = source.shape[2]
        for tile in range(len(reads)):
            to_points(target, (_POINTS, c, tile * batch), source, (reads[tile], first + c, 0), 1, batch)

    return kernel


def _gathered(to_points: Any, images: Array, reads: Array, group: int, channels: int) -> Tensor:
    """Shaped (points, channels, tiles × batch)."""
    target = torch.from_numpy(images).new_empty(36, channels, len(reads) * images.shape[2])
    _gathering(to_points)(channels, target.numpy(), images, reads, group * channels)
    return target


@torch.autocast("cpu", enabled=False)
def _weight_at_points(weight: Tensor) -> Array:
    groups, outputs, _, inputs = weight.shape
    at_points = torch.from_numpy(TAPS_TO_POINTS).to(weight.dtype) @ weight.transpose(1, 2).flatten(2)
    return at_points.view(groups, 36, outputs, 1, inputs).numpy()


class Winograd(Direct):
    @staticmethod
    def is_faster(weight: Tensor, window: Window, sides: tuple[int, int]) -> bool:
        fits = (window.size, window.stride) == (3, 1) and weight.dtype != torch.bfloat16  # which is too coarse
        return fits and _saving(weight.shape[1], weight.shape[3], window, sides) > _TRANSFORM_COST

    @cached_property
    def _forward_weight(self) -> Array:
        return _weight_at_points(self._weight)

    def forward(self, target: Array, source: Array, how: Ending) -> None:
        _convolve(target, source, self._forward_weight, _tiles(*self._sides, self._window.padding), how)

    def backward(self, target: Array, slope: Array, how: Ending) -> None:
        tiles = _tiles(*(len(self._window.starts(side)) for side in self._sides), 2 - self._window.padding)
        _convolve(target, slope, _weight_at_points(self._weight.transpose(1, 3).flip(2)), tiles, how)

    def weight_gradient(self, slope: Array, source: Array) -> Array:
        groups, outputs, _, inputs = self._weight.shape
        if _saving(outputs, inputs, self._window, self._sides) <= _GRADIENT_TRANSFORM_COST:
            return super().weight_gradient(slope, source)
        writes, reads = _tiles(*self._sides, self._window.padding)
        at_points = self._weight.new_empty(groups, 36, outputs, inputs)
        for group, own in enumerate(at_points):  # one at a time, so that its points stay in the cache
            slopes = _gathered(slopes_to_points, slope, writes, group, outputs)
            torch.bmm(slopes, _gathered(inputs_to_points, source, reads, group, inputs).mT, out=own)
        by_tap = torch.from_numpy(TAPS_TO_POINTS.T).to(at_points.dtype) @ at_points.flatten(2)
        return by_tap.view(groups, 9, outputs, inputs).transpose(1, 2).contiguous().numpy()
