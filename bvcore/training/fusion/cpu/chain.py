"""Runs the kernels of one chain, in one step."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.arrays import HAS_BFLOAT16, LANES, Array, numbers
from bvcore.training.fusion.cpu.direct import Direct
from bvcore.training.fusion.cpu.ending import Summing, end
from bvcore.training.fusion.cpu.norm import BatchNorm
from bvcore.training.fusion.cpu.winograd import Winograd
from bvcore.training.fusion.layout import batch_last
from bvcore.training.fusion.stretch import ChainMaker, Link, Slope

TO_MEMORY, FROM_MEMORY = (2, 3, 1, 0), (3, 2, 0, 1)


def as_array(images: Tensor) -> Array:
    """Shares their memory."""
    return numbers(images).transpose(TO_MEMORY).reshape(-1, images.shape[1], images.shape[0])


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.empty_permuted(shape, TO_MEMORY, dtype=like.dtype)


def results_of(x: Tensor, channels: int, window: Window) -> Tensor:
    """Room for those of a convolution."""
    return _empty((len(x), channels, *(len(window.starts(side)) for side in x.shape[2:])), x)


@cache
def presence(batch: int, places: int, dtype: torch.dtype) -> Array:
    return numbers((torch.arange(places) < batch).to(dtype))


def convolution(weight: Tensor, groups: int, window: Window, x: Tensor) -> Direct:
    weight = weight.to(x.dtype).permute(0, 2, 3, 1).reshape(groups, -1, window.size**2, weight.shape[1])
    sides = x.shape[2], x.shape[3]
    return (Winograd if Winograd.is_faster(weight, window, sides) else Direct)(weight, window, sides)


class _Layer:
    """A link's parameters and buffers as arrays that share their memory. Looking them up at each step is slow."""

    def __init__(self, link: Link) -> None:
        layer, norm = link.layer, link.norm
        self.weight, self.groups, self.window, self.relu = layer.weight, layer.groups, Window.of(layer), link.relu
        bias = torch.zeros_like(norm.bias) if layer.bias is None else layer.bias
        tensors: list[Any] = [norm.weight, norm.bias, norm.running_mean, norm.running_var, bias]
        self.norm = *(tensor.detach().numpy() for tensor in tensors), norm.eps, norm.momentum
        self.batches = np.asarray(norm.num_batches_tracked)


class Chain:
    def __init__(self, layer: _Layer, x: Tensor, shortcut: Tensor | None, batch: int) -> None:
        self._layer, self._x, self._present = layer, x, presence(batch, len(x), x.dtype)
        self._convolution = convolution(layer.weight, layer.groups, layer.window, x)

        raw = results_of(x, len(layer.weight), layer.window)
        self._raw, self.output = as_array(raw), _empty(raw.shape, x)
        how, output = Summing.of(self._raw, self._present), as_array(self.output)
        self._convolution.forward(self._raw, as_array(x), how)
        self._norm = BatchNorm(self._raw, self._present, len(output) * batch)
        self._norm.forward(output, how.sums, layer.norm, None if shortcut is None else as_array(shortcut), layer.relu)
        self._gate = output if layer.relu else None
        layer.batches += 1

    def _completing(self) -> Summing:
        return Summing.of(self._raw, self._present, self._gate)

    def completed(self, slope: Tensor) -> Slope:
        values, how = torch.empty_like(slope) if self._layer.relu else slope, self._completing()
        end(as_array(values), as_array(slope), how)
        return Slope(values, how.sums)

    def norm_gradients(self, slope: Slope) -> tuple[Tensor, Tensor]:
        of_shift, of_scale = map(torch.from_numpy, self._norm.backward(as_array(slope.values), slope.sums))
        return of_scale, of_shift

    def weight_gradient(self) -> Tensor:
        gradient, size = self._convolution.weight_gradient(self._raw, as_array(self._x)), self._layer.window.size
        return torch.from_numpy(gradient.reshape(-1, size, size, gradient.shape[3]).transpose(0, 3, 1, 2))

    def input_slope(self, earlier: Slope | None, maker: "Chain | None") -> Slope:
        slope = _empty(self._x.shape, self._x)
        target = as_array(slope)
        how = maker._completing() if maker else Summing.of(target, self._present)
        how = how._replace(earlier=as_array(earlier.values), adds=True) if earlier else how
        self._convolution.backward(target, self._raw, how)
        del self._raw, self._norm, self._convolution  # the next slope then gets memory that is in the cache
        return Slope(slope, how.sums if maker else None)


class Plan:
    def __init__(self, links: Sequence[Link], given: Sequence[Tensor]) -> None:
        self._makers: list[ChainMaker] = [partial(Chain, _Layer(link)) for link in links]
        self.streams: Sequence[Any] = [torch.cpu.Stream()]

    @staticmethod
    def laid_out(images: Tensor) -> Tensor:
        if images.dtype == torch.bfloat16 and not HAS_BFLOAT16:
            images = images.float()
        return batch_last(images, TO_MEMORY, LANES)

    def chain_makers(self, dtype: torch.dtype) -> list[ChainMaker]:
        return self._makers
