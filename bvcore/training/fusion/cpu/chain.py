"""Runs the kernels of one chain, in one step."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.cpu.convolution import convolve, taps, weight_gradient
from bvcore.training.fusion.cpu.ending import Ending, end
from bvcore.training.fusion.cpu.norm import BatchNorm
from bvcore.training.fusion.cpu.tasks import HAS_BFLOAT16, LANES, Array
from bvcore.training.fusion.layout import batch_last
from bvcore.training.fusion.stretch import ChainMaker, Link, Slope

TO_MEMORY, FROM_MEMORY = (2, 3, 1, 0), (3, 2, 0, 1)


def _numbers(tensor: Tensor) -> Array:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _array(images: Tensor) -> Array:
    """Shares their memory."""
    return _numbers(images).transpose(TO_MEMORY).reshape(-1, images.shape[1], images.shape[0])


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.empty_permuted(shape, TO_MEMORY, dtype=like.dtype)


@cache
def _present(batch: int, places: int, dtype: torch.dtype) -> Array:
    return _numbers((torch.arange(places) < batch).to(dtype))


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
        (places, _, *sides), window = x.shape, layer.window
        self._layer, self._x, self._source = layer, x, _array(x)
        self._forward, self._backward = taps(*sides, window)
        self._present = _present(batch, places, x.dtype)
        weight = _numbers(layer.weight.to(x.dtype)).transpose(0, 2, 3, 1)
        self._weight = weight.reshape(layer.groups, -1, window.size**2, weight.shape[3])

        shape = places, len(weight), *(len(window.starts(side)) for side in sides)
        self._raw, self.output = _array(_empty(shape, x)), _empty(shape, x)
        how, output = Ending.summing(self._raw, self._present), _array(self.output)
        convolve(self._raw, self._source, self._weight, self._forward, how)
        self._norm = BatchNorm(self._raw, self._present, len(output) * batch)
        self._norm.forward(output, how.sums, layer.norm, None if shortcut is None else _array(shortcut), layer.relu)
        self._gate = output if layer.relu else None
        layer.batches += 1

    def _completing(self) -> Ending:
        return Ending.summing(self._raw, self._present, self._gate)

    def completed(self, slope: Tensor) -> Slope:
        values, how = torch.empty_like(slope) if self._layer.relu else slope, self._completing()
        end(_array(values), _array(slope), how)
        return Slope(values, how.sums)

    def norm_gradients(self, slope: Slope) -> tuple[Tensor, Tensor]:
        of_shift, of_scale = map(torch.from_numpy, self._norm.backward(_array(slope.values), slope.sums))
        return of_scale, of_shift

    def weight_gradient(self) -> Tensor:
        gradient, size = weight_gradient(self._raw, self._source, self._weight, self._forward), self._layer.window.size
        return torch.from_numpy(gradient.reshape(-1, size, size, gradient.shape[3]).transpose(0, 3, 1, 2))

    def input_slope(self, earlier: Slope | None, maker: "Chain | None") -> Slope:
        slope = _empty(self._x.shape, self._x)
        target = _array(slope)
        how = maker._completing() if maker else Ending.summing(target, self._present)
        how = how._replace(earlier=_array(earlier.values), adds=True) if earlier else how
        convolve(target, self._raw, self._weight.swapaxes(1, 3), self._backward, how)
        del self._raw, self._norm  # the next slope then gets memory that is in the cache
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
