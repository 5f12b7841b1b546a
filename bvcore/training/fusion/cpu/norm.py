"""Batch norm, with the shortcut and the ReLU after it. Its sums come from the convolutions' endings."""

from typing import Any

import numpy as np

from bvcore.training.fusion.cpu.arrays import Array
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.ending import Combining, end
from bvcore.training.fusion.cpu.parallel import in_parallel


@inner
def _add_up(sums: Array, by_pixel: Array) -> None:
    for pixel in range(len(by_pixel)):
        for kind in range(2):
            for c in range(by_pixel.shape[2]):
                sums[kind, c] += by_pixel[pixel, kind, c]


@in_parallel
def _forward_terms(_: int, terms: Array, statistics: Array, by_pixel: Array, count: int, *own: Any) -> None:
    """Leaves each channel's mean and inverse deviation. A ``bias`` cancels, and shows only in the running mean."""
    scale, shift, running_mean, running_variance, bias, eps, momentum = own
    _add_up(statistics, by_pixel)
    for c in range(len(scale)):
        mean = statistics[0, c] / count
        variance = max(statistics[1, c] / count - mean**2, 0.0)
        statistics[0, c], statistics[1, c] = mean, 1 / np.sqrt(variance + eps)
        factor = scale[c] * statistics[1, c]
        terms[c, 0], terms[c, 1], terms[c, 2] = factor, shift[c] - mean * factor, 1
        running_mean[c] += momentum * (mean + bias[c] - running_mean[c])
        running_variance[c] += momentum * (variance * count / (count - 1) - running_variance[c])


@in_parallel
def _backward_terms(_: int, terms: Array, gradients: Array, statistics: Array, by_pixel: Array, count: int) -> None:
    """Takes the place of the forward ``terms``. The ``gradients`` are of shift and scale."""
    _add_up(gradients, by_pixel)
    for c in range(len(terms)):
        factor, mean, inverse_deviation = terms[c, 0], statistics[0, c], statistics[1, c]
        gradients[1, c] = (gradients[1, c] - mean * gradients[0, c]) * inverse_deviation
        raw_factor = -factor * inverse_deviation * gradients[1, c] / count
        offset = -factor * gradients[0, c] / count - mean * raw_factor
        terms[c, 0], terms[c, 1], terms[c, 2] = raw_factor, offset, factor


class BatchNorm:
    """Of the ``raw`` images of a convolution, with ``count`` numbers to a channel."""

    def __init__(self, raw: Array, present: Array, count: int) -> None:
        self._raw, self._present, self._count = raw, present, count
        self._terms = np.empty((raw.shape[1], 3), np.promote_types(raw.dtype, np.float32))
        self._statistics = np.zeros((2, raw.shape[1]))

    def _combine(self, target: Array, other: Array | None, relu: bool) -> None:
        how = Combining(self._raw if other is None else other, self._terms, self._present, other is not None, relu)
        end(target, self._raw, how)

    def forward(self, output: Array, sums: Array, own: tuple[Any, ...], shortcut: Array | None, relu: bool) -> None:
        _forward_terms(1, self._terms, self._statistics, sums, self._count, *own)
        self._combine(output, shortcut, relu)

    def backward(self, slope: Array, sums: Array) -> Array:
        """The gradients of shift and scale. The slope of the raw images takes their place."""
        gradients = np.zeros(self._statistics.shape)
        _backward_terms(1, self._terms, gradients, self._statistics, sums, self._count)
        self._combine(self._raw, slope, False)
        return gradients.astype(self._terms.dtype)
