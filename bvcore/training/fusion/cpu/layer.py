"""Runs a fused network's convolutions, with what follows each, on our CPU kernels.

Between layers, images keep torch's order of axes, and only lie in memory with the batch last.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, fx, nn

from bvcore.training.fusion.chains import Window, batch_last, change_layout, replace_chains
from bvcore.training.fusion.cpu.convolution import convolve, weight_gradient
from bvcore.training.fusion.cpu.norm import BatchNorm
from bvcore.training.fusion.cpu.tasks import HAS_BFLOAT16, LANES, Array

_TO_MEMORY, _FROM_MEMORY = (2, 3, 1, 0), (3, 2, 0, 1)


def _numbers(tensor: Tensor) -> Array:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _array(images: Tensor) -> Array:
    """Shares the memory of images that lie batch-last already."""
    return np.ascontiguousarray(_numbers(images).transpose(_TO_MEMORY))


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    return torch.empty_permuted(shape, _TO_MEMORY, dtype=like.dtype)


@np.errstate(all="ignore")
def _track(norm: Any, batch: BatchNorm, bias: Tensor | None) -> None:
    """A convolution's bias cancels in batch norm, and shows only in the running mean."""
    mean = batch.mean if bias is None else batch.mean + bias.numpy()
    variance = batch.variance * (batch.count / (batch.count - 1))
    for running, value in ((norm.running_mean.numpy(), mean), (norm.running_var.numpy(), variance)):
        running += norm.momentum * (value - running)
    norm.num_batches_tracked.numpy()[...] += 1


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool, batch: int, *tensors: Any) -> Tensor:
        x, shortcut, weight, bias, scale, shift = tensors
        window = Window.of(layer)
        shape = len(x), len(weight), *(len(window.starts(side)) for side in x.shape[2:])
        source, raw, output = _array(x), _array(_empty(shape, x)), _empty(shape, x)
        weight = _numbers(weight.to(x.dtype)).reshape(layer.groups, -1, *weight.shape[1:])
        convolve(raw, source, weight, window)
        batch_norm = BatchNorm(raw, batch, scale.numpy(), norm.eps, relu)
        batch_norm.forward(_array(output), shift.numpy(), None if shortcut is None else _array(shortcut))
        _track(norm, batch_norm, bias)
        ctx.save_for_backward(x, output if relu else None)  # so that torch notices changes in place
        ctx.arrays = source, weight, window, batch_norm
        return output

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        (slope,), (x, _), (source, weight, window, batch_norm) = slopes, ctx.saved_tensors, ctx.arrays
        del ctx.arrays  # frees the memory while it is still in the cache
        for_x, for_shortcut, _, for_bias = ctx.needs_input_grad[4:8]
        x_slope = _empty(x.shape, x) if for_x else None
        shortcut_slope = _empty(slope.shape, x) if for_shortcut else None
        into = None if shortcut_slope is None else _array(shortcut_slope)
        raw_slope, norm_gradients = batch_norm.backward(_array(slope), into)
        if x_slope is not None:
            convolve(_array(x_slope), raw_slope, weight, window, backward=True)
        gradients = map(torch.from_numpy, (weight_gradient(raw_slope, source, weight, window), *norm_gradients))
        of_weight, of_scale, of_shift = gradients
        of_bias = torch.zeros_like(of_shift) if for_bias else None  # weight decay still acts on it
        return *[None] * 4, x_slope, shortcut_slope, of_weight, of_bias, of_scale, of_shift


def _prepared(images: Tensor) -> Tensor:
    """Batch-last, and filled up with zeros to whole vectors."""
    if images.dtype == torch.bfloat16 and not HAS_BFLOAT16:
        images = images.float()
    return batch_last(images, _TO_MEMORY, LANES)


def batch_last_layer(layer: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool, x: Tensor, shortcut: Tensor | None) -> Tensor:
    images = _prepared(x)
    shortcut = None if shortcut is None else _prepared(shortcut.to(images.dtype))
    parameters = layer.weight, layer.bias, norm.weight, norm.bias
    output = _Layer.apply(layer, norm, relu, len(x), images, shortcut, *parameters)
    return output if len(output) == len(x) else output.permute(_TO_MEMORY)[..., : len(x)].permute(_FROM_MEMORY)


def batch_last_images(x: Tensor, channels: int) -> Tensor:
    """As ``merge_images``, without padding. Torch transposes a matrix three times as fast as it permutes."""
    by_pixel = x.transpose(1, 2).flatten(3).flatten(0, 2).t().contiguous()
    return by_pixel.view(*x.shape[3:], len(x) * channels, -1).permute(_FROM_MEMORY)


def as_one_image(images: Tensor) -> Tensor:
    """To a pool, batch-last images are one channels-last image, which it handles well."""
    return images.permute(_TO_MEMORY).flatten(2)[None].permute(0, 3, 1, 2)


def as_batch(image: Tensor, like: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(0).unflatten(2, (-1, len(like))).permute(_FROM_MEMORY)


def use_kernels(network: fx.GraphModule) -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # the two share OpenMP, and Numba starts it with every core
    change_layout(network, batch_last_images, as_one_image, as_batch)
    replace_chains(network, batch_last_layer)
