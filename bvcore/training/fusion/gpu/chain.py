"""Launches the kernels of one chain, in one step."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bvcore.training.fusion.gpu import convolution, norm, tiling
from bvcore.training.fusion.gpu.tiling import LINE, Convolution
from bvcore.training.fusion.stretch import Link, Slope

TO_MEMORY, FROM_MEMORY = (1, 2, 3, 0), (3, 0, 1, 2)
_MOST_SUMS = 1024  # of a channel, for each program to add up again
_SMALL_NORM = {"block": 16, "most": 64, "num_warps": 4}
_LARGE_NORM = {"block": 64, "most": _MOST_SUMS, "num_warps": 8}
_SUMMED_LINES = 32


def _empty_totals(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.promote_types(like.dtype, torch.float32))


def _empty_sums(images: Tensor) -> Tensor:
    channels = images.shape[1]
    return _empty_totals(images, channels, images.numel() // (channels * LINE), 2)


def _convolve(c: Convolution, backward: bool, source: Tensor, *arguments: Any) -> None:
    t = tiling.for_convolving(c, backward)
    inputs = max(16, t.block.inputs * 2 // source.itemsize)
    kernel = convolution.convolve[t.blocks[0], t.product.tiles, c.groups]
    kernel(source, *arguments, *t.product, t.block.outputs, inputs, **t.block.options)


class Chain:
    """The convolution's ``matrices`` are for the forward and the backward pass."""

    def __init__(
        self, link: Link, c: Convolution, matrices: Sequence[Tensor], x: Tensor, shortcut: Tensor | None, batch: int
    ) -> None:
        self._link, self._convolution, self._matrices, self._x, self._batch = link, c, matrices, x, batch
        bias, own = link.layer.bias, link.norm
        shape = len(x), own.num_features, c.outputs.rows, c.outputs.columns
        self._raw = torch.empty_permuted(shape, TO_MEMORY, dtype=x.dtype, device=x.device)
        self.output, sums = torch.empty_like(self._raw), _empty_sums(self._raw)
        self._statistics = _empty_totals(x, own.num_features, 2)
        _convolve(c, False, x, matrices[0], self._raw, sums, None, None, None, 0, 0, 1)
        # What is absent has a stand-in and a flag, so that one compiled kernel serves all chains.
        self._by_channel(
            norm.normalise,
            sums,
            x if shortcut is None else shortcut,
            self.output,
            self._statistics,
            own.weight,
            own.bias,
            own.bias if bias is None else bias,
            own.running_mean,
            own.running_var,
            own.num_batches_tracked,
            *map(int, (shortcut is not None, link.relu, bias is not None)),
            eps=own.eps,
            momentum=own.momentum,
        )

    def _by_channel(self, kernel: Any, sums: Tensor, *arguments: Any, **constants: Any) -> None:
        channels, lines, _ = sums.shape
        sums = sums if lines <= _MOST_SUMS else sums.sum(1, keepdim=True)
        size = _SMALL_NORM if lines <= _SMALL_NORM["most"] else _LARGE_NORM
        counts = lines, sums.shape[1], self._convolution.lines, self._batch
        grid = math.ceil(lines / size["block"]), channels
        kernel[grid](self._raw, sums, *arguments, *counts, **constants, **size)

    def completed(self, slope: Tensor) -> Slope:
        whole, lines = Slope(torch.empty_like(slope), _empty_sums(slope)), slope.numel() // LINE
        kernel = norm.sum_slopes[math.ceil(lines / _SUMMED_LINES),]
        kernel(slope, *whole, self.output, self._raw, int(self._link.relu), lines, _SUMMED_LINES)
        return whole

    def norm_gradients(self, slope: Slope) -> tuple[Tensor, Tensor]:
        scale = self._link.norm.weight
        gradients = torch.empty_like(scale), torch.empty_like(scale)
        self._by_channel(norm.normalise_backward, slope.sums, slope.values, self._statistics, scale, *gradients)
        return gradients

    def weight_gradient(self) -> Tensor:
        c, x = self._convolution, self._x
        t, examples = tiling.for_gradient(c), 128 // x.itemsize
        count = tiling.shares(t, c)
        shares = _empty_totals(x, count, c.groups, t.blocks[0] * t.block.outputs, t.blocks[1] * t.block.inputs)
        steps = math.ceil(t.product.tiles * LINE / examples / count)
        kernel = convolution.matrix_gradient[math.prod(t.blocks), count, c.groups]
        kernel(x, self._raw, shares, steps, *t.product, t.block.outputs, t.block.inputs, examples, **t.block.options)
        return tiling.folded(shares, c, t.product)

    def input_slope(self, earlier: Slope | None, maker: "Chain | None") -> Slope:
        slope, sums = torch.empty_like(self._x), _empty_sums(self._x)
        images = earlier.values if earlier else slope, self._x, maker._raw if maker else slope
        flags = earlier is not None, maker is not None and maker._link.relu, maker is not None
        _convolve(self._convolution, True, self._raw, self._matrices[1], slope, sums, *images, *map(int, flags))
        return Slope(slope, sums if maker else None)
