"""Layers that serve several models at once, and keep them apart.

Images are laid out as (batch, models × channels, height, width), and features as (models, batch, features).
Every parameter holds the models one after another along its first axis.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_GOLDEN = 0x61C88647  # its multiples spread evenly over 32 bits


def merge_images(x: Tensor, channels: int) -> Tensor:
    """From (models, batch, channels, height, width) to channels-last images, zero-padded to ``channels``."""
    x = x.permute(1, 3, 4, 0, 2)
    if channels > x.shape[-1]:
        x = F.pad(x, (0, channels - x.shape[-1]))
    return x.contiguous().flatten(3).permute(0, 3, 1, 2)


def flatten_images(x: Tensor, models: int, channels: int) -> Tensor:
    return x.unflatten(1, (models, -1))[:, :, :channels].flatten(2).transpose(0, 1)


def padded_average(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """On a GPU its gradient is wrong for channels-last images: https://github.com/pytorch/pytorch/issues/188344."""
    return F.avg_pool2d(x.clone(memory_format=torch.contiguous_format) if x.is_cuda else x, *args, **kwargs)


class _FiniteSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Tensor:
        return slopes[0].nan_to_num()


class BlockDiagonal(nn.Conv2d):
    """A grouped convolution computed as one dense one, which cuDNN does faster where the groups are tiny."""

    def forward(self, x: Tensor) -> Tensor:
        own = torch.eye(self.groups, dtype=torch.bool, device=x.device).view(self.groups, 1, self.groups, 1, 1, 1)
        dense = torch.where(own, self.weight.unflatten(0, (self.groups, -1))[:, :, None], 0).flatten(2, 3).flatten(0, 1)
        # Zero times NaN is NaN, so a diverging model would otherwise take the others with it, forward and backward.
        return _FiniteSlope.apply(F.conv2d(x.nan_to_num(), dense, self.bias, self.stride, self.padding, self.dilation))


def convolution(layer: nn.Conv2d, models: int, inputs: int, outputs: int, most_dense: int) -> nn.Module:
    is_dense = models > 1 and models * max(inputs, outputs) <= most_dense and layer.padding_mode == "zeros"
    fused = (BlockDiagonal if is_dense else nn.Conv2d)(
        models * inputs,
        models * outputs,
        layer.kernel_size,  # type: ignore[arg-type]
        layer.stride,  # type: ignore[arg-type]
        layer.padding,  # type: ignore[arg-type]
        layer.dilation,  # type: ignore[arg-type]
        models * layer.groups,
        layer.bias is not None,
        layer.padding_mode,
    )
    # Other modes than zeros pad by this, which does not follow a later change of the padding.
    fused._reversed_padding_repeated_twice = layer._reversed_padding_repeated_twice
    return fused


class FeatureNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(0, 1).flatten(1)).unflatten(1, (len(x), -1)).transpose(0, 1)


class Linear(nn.Module):
    def __init__(self, layer: nn.Linear, models: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(models * layer.out_features, layer.in_features))
        self.bias = None if layer.bias is None else nn.Parameter(torch.empty(models * layer.out_features))

    def forward(self, x: Tensor) -> Tensor:
        # Weights on the left: up to twice as fast for narrow layers, and the gradient needs no transposing.
        weight = self.weight.unflatten(0, (len(x), -1))
        if self.bias is None:
            return torch.bmm(weight, x.mT).mT
        return torch.baddbmm(self.bias.view(len(x), -1, 1), weight, x.mT).mT


def dropout(x: Tensor, keys: Tensor, rate: float, layer: int, whole_channels: bool) -> Tensor:
    """The mask is a hash of each model's key for this step, so it is the same however models are packed or resumed."""
    models = len(keys)
    apart = x.unflatten(1, (models, -1)).transpose(0, 1) if x.ndim == 4 else x
    shape = (*apart.shape[1:3], 1, 1) if whole_channels else apart.shape[1:]
    # All layers draw from one sequence, at places far apart. Triton would overflow if arange began there.
    start = (0x3C6EF372 + (layer - 1) * _GOLDEN**2) % 2**32
    bits = torch.arange(math.prod(shape), device=x.device) * _GOLDEN + (keys[:, None] + start)
    for _ in range(2):
        bits = bits & 0xFFFFFFFF
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    kept = ((bits & 0xFFFFFFFF) >= int(rate * 2**32)).view(models, *shape)
    return x * (kept.transpose(0, 1).flatten(1, 2) if x.ndim == 4 else kept) * (1 / (1 - rate) if rate < 1 else 0)
