"""Batch norm, with the shortcut and the ReLU after it."""

import math
from typing import Any

import numpy as np
from numba import njit

from bvcore.training.fusion.cpu.tasks import LANES, Array, in_parallel
from bvcore.training.fusion.cpu.vectors import gated, load, store, total, widen, zeros


@njit(inline="always")
def _read(images: Array, at: tuple[int, ...]) -> Any:
    return widen(load(images, at, LANES))


@in_parallel
def _sum(pixel: int, by_pixel: Array, left: Array, right: Array, gate: Array, relu: bool) -> None:
    row, column = divmod(pixel, left.shape[1])
    for c in range(left.shape[2]):
        sums = zeros(left, 2, LANES)
        for example in range(0, left.shape[3], LANES):
            at = row, column, c, example
            values = gated(_read(left, at), _read(gate, at)) if relu else _read(left, at)
            sums[0] = sums[0] + values
            sums[1] = sums[1] + values * _read(right, at)
        by_pixel[pixel, 0, c], by_pixel[pixel, 1, c] = total(sums[0]), total(sums[1])


@in_parallel
def _forward(pixel: int, output: Array, raw: Array, shortcut: Array, adds: bool, relu: bool, terms: Array) -> None:
    row, column = divmod(pixel, raw.shape[1])
    for c in range(raw.shape[2]):
        factor, offset = terms[0, c], terms[1, c]
        for example in range(0, raw.shape[3], LANES):
            at = row, column, c, example
            values = _read(raw, at) * factor + offset
            if adds:
                values = values + _read(shortcut, at)
            store(output, at, gated(values, values) if relu else values)


@in_parallel
def _backward(
    pixel: int, raw: Array, slope: Array, output: Array, shortcut_slope: Array, adds: bool, relu: bool, terms: Array
) -> None:
    row, column = divmod(pixel, raw.shape[1])
    for c in range(raw.shape[2]):
        factor, raw_factor, offset = terms[0, c], terms[1, c], terms[2, c]
        for example in range(0, raw.shape[3], LANES):
            at = row, column, c, example
            slopes = gated(_read(slope, at), _read(output, at)) if relu else _read(slope, at)
            if adds:
                store(shortcut_slope, at, slopes)
            store(raw, at, slopes * factor + (_read(raw, at) * raw_factor + offset))


class BatchNorm:
    """Of one ``batch`` of raw images. Any examples past it are zeros, and so are their slopes."""

    @np.errstate(all="ignore")  # a diverged model is found by its loss
    def __init__(self, raw: Array, batch: int, scale: Array, eps: float, relu: bool) -> None:
        self._raw, self._output, self._relu, self._dtype = raw, raw, relu, scale.dtype
        self._pixels = math.prod(raw.shape[:2])
        self.count = self._pixels * batch
        self.mean, square = self._sums(raw, gate=False) / self.count
        self.variance = np.maximum(square - self.mean**2, 0)
        self._inverse_deviation = (self.variance + eps) ** -0.5
        self._factor = scale * self._inverse_deviation

    def _sums(self, images: Array, gate: bool) -> Array:
        """By channel: of the images, and of their product with the raw ones."""
        by_pixel = np.empty((self._pixels, 2, images.shape[2]))
        _sum(self._pixels, by_pixel, images, self._raw, self._output, gate)
        return by_pixel.sum(0)

    @np.errstate(all="ignore")
    def forward(self, output: Array, shift: Array, shortcut: Array | None) -> None:
        self._output, adds = output, shortcut is not None
        terms = np.array([self._factor, shift - self.mean * self._factor], self._dtype)
        _forward(self._pixels, output, self._raw, shortcut if adds else output, adds, self._relu, terms)

    @np.errstate(all="ignore")
    def backward(self, slope: Array, shortcut_slope: Array | None) -> tuple[Array, Array]:
        """The slope of the raw images, which takes their place, and the gradients of scale and shift."""
        shift_gradient, product = self._sums(slope, self._relu)
        scale_gradient = (product - self.mean * shift_gradient) * self._inverse_deviation
        raw_factor = -self._factor * self._inverse_deviation * scale_gradient / self.count
        offset = -self._factor * shift_gradient / self.count - self.mean * raw_factor
        terms, adds = np.array([self._factor, raw_factor, offset], self._dtype), shortcut_slope is not None
        images = self._raw, slope, self._output, shortcut_slope if adds else slope
        _backward(self._pixels, *images, adds, self._relu, terms)
        return self._raw, np.array([scale_gradient, shift_gradient], self._dtype)
