"""Runs a fused network's narrow convolutions, with what follows each, on the kernels in ``kernels``.

Such a layer then takes six kernels, forward and backward. The tile sizes have not been tuned on a GPU.
"""

from typing import Any

import torch
from torch import Tensor, nn
from triton import cdiv, next_power_of_2

from bvcore.training.fusion.chains import Window
from bvcore.training.fusion.gpu import kernels
from bvcore.training.fusion.gpu.kernels import Product, Tile

_TILE_NUMBERS = 4096
_GRADIENT_PROGRAMS = 512  # to fill a large GPU, with little contention on the atomic sums


def _block(size: int, largest: int, smallest: int = 16) -> int:
    return max(smallest, min(largest, next_power_of_2(size)))  # tl.dot needs at least 16


def _product(layer: nn.Conv2d, source: Tensor, target: Tensor, transposed: bool = False) -> Product:
    if max(source.numel(), target.numel()) >= 2**31:
        raise ValueError("the kernels count with 32 bits, and a batch holds more numbers than that")
    ours, theirs = ((x.shape[2], x.shape[3], x.shape[1] // layer.groups) for x in (target, source))
    return Product(target[:, 0].numel(), *ours, *theirs, layer.groups, *Window.of(layer), transposed)


def _product_tile(p: Product) -> Tile:
    return Tile(_block(p.pixels, 128), _block(p.channels, 64), _block(p.size**2 * p.source_channels, 32))


def _convolve(p: Product, source: Tensor, weight: Tensor, target: Tensor, sums: Tensor | None) -> None:
    tile = _product_tile(p)
    grid = (p.groups * cdiv(p.pixels, tile.pixels), cdiv(p.channels, tile.channels))
    kernels.convolve[grid](source, weight, target, sums, p, tile)


def _weight_gradient(p: Product, source: Tensor, slope: Tensor, weight: Tensor) -> Tensor:
    tile, gradient = _product_tile(p), torch.zeros_like(weight)
    blocks = (cdiv(p.channels, tile.channels), cdiv(weight[0].numel(), tile.taps))
    stretches = max(1, _GRADIENT_PROGRAMS // (p.groups * blocks[0] * blocks[1]))
    tile = tile._replace(repeats=cdiv(p.pixels, tile.pixels * stretches))
    grid = (p.groups * cdiv(p.pixels, tile.pixels * tile.repeats), *blocks)
    kernels.add_weight_gradient[grid](source, slope, gradient, p, tile)
    return gradient


def _norm_tiling(p: Product) -> tuple[tuple[int, int], Tile]:
    channels = _block(p.groups * p.channels, 64, smallest=1)
    tile = Tile(_block(p.pixels, _TILE_NUMBERS // channels), channels)
    return (cdiv(p.pixels, tile.pixels), cdiv(p.groups * p.channels, channels)), tile


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool, *tensors: Any) -> Tensor:
        x, shortcut, weight, bias, scale, shift = tensors
        x, weight = _channels_last(x), _channels_last(weight)
        shortcut = shortcut if shortcut is None else _channels_last(shortcut)
        rows, columns = (len(Window.of(layer).starts(side)) for side in x.shape[2:])
        raw = x.new_empty(len(x), rows, columns, len(weight)).permute(0, 3, 1, 2)
        output, sums = torch.empty_like(raw), x.new_zeros(len(weight), 2, dtype=torch.float64)

        p = _product(layer, x, raw)
        _convolve(p, x, weight, raw, sums)
        grid, tile = _norm_tiling(p)
        running = (bias, norm.running_mean, norm.running_var, norm.num_batches_tracked)
        kernels.normalise[grid](
            raw, sums, scale, shift, shortcut, output, *running, p, tile, norm.eps, norm.momentum, relu
        )
        ctx.save_for_backward(x, weight, scale, raw, sums, output)
        ctx.settings = layer, norm.eps, relu
        return output

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, scale, raw, sums, output = ctx.saved_tensors
        (layer, eps, relu), (for_x, for_shortcut, _, for_bias) = ctx.settings, ctx.needs_input_grad[3:7]
        raw_slope, shortcut_slope = torch.empty_like(raw), torch.empty_like(raw) if for_shortcut else None
        norm_gradients = (torch.empty_like(scale), torch.empty_like(scale))

        p = _product(layer, x, raw)
        grid, tile = _norm_tiling(p)
        arguments = (
            _channels_last(*slopes),
            output,
            raw,
            sums,
            scale,
            torch.zeros_like(sums),
            raw_slope,
            shortcut_slope,
        )
        for summing in (True, False):
            kernels.normalise_backward[grid](*arguments, *norm_gradients, p, tile, eps, relu, summing)
        x_slope = torch.empty_like(x) if for_x else None
        if x_slope is not None:
            _convolve(_product(layer, raw, x, transposed=True), raw_slope, weight, x_slope, None)
        bias_gradient = torch.zeros_like(scale) if for_bias else None  # weight decay still acts on it
        weight_gradient = _weight_gradient(p, x, raw_slope, weight)
        return None, None, None, x_slope, shortcut_slope, weight_gradient, bias_gradient, *norm_gradients


def narrow_layer(layer: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool, x: Tensor, shortcut: Tensor | None) -> Tensor:
    return _Layer.apply(layer, norm, relu, x, shortcut, layer.weight, layer.bias, norm.weight, norm.bias)
