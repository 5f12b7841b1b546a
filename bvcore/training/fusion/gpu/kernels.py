"""Triton kernels for a grouped convolution, batch norm, an optional shortcut and an optional ReLU.

Images are channels-last, so a tensor is a matrix of pixels × channels. A convolution gathers that matrix under each
tap of the filter, and multiplies it by a group's weights. Groups never mix, so neither do models.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor


class Product(NamedTuple):
    """A convolution from ``source`` images to target images, or its transpose. Channels are those of one group."""

    pixels: int  # of all target images
    rows: int
    columns: int
    channels: int
    source_rows: int
    source_columns: int
    source_channels: int
    groups: int
    size: int
    stride: int
    padding: int
    transposed: bool


class Tile(NamedTuple):
    pixels: int
    channels: int
    taps: int = 0
    repeats: int = 1


@triton.jit
def _patches(source: tensor, pixels: tensor, taps: tensor, group: tensor, p: constexpr) -> tensor:
    """What each of ``pixels`` takes from under ``taps``, which count (filter row, filter column, channel)."""
    example, row, column = pixels // (p.rows * p.columns), pixels // p.columns % p.rows, pixels % p.columns
    down, across = taps // (p.size * p.source_channels), taps // p.source_channels % p.size
    inside = (pixels < p.pixels)[:, None] & (down < p.size)[None, :]
    if p.transposed:
        top, left = row[:, None] + p.padding - down[None, :], column[:, None] + p.padding - across[None, :]
        inside &= (top >= 0) & (left >= 0) & (top % p.stride == 0) & (left % p.stride == 0)
        top, left = top // p.stride, left // p.stride
    else:
        top = row[:, None] * p.stride - p.padding + down[None, :]
        left = column[:, None] * p.stride - p.padding + across[None, :]
        inside &= (top >= 0) & (left >= 0)
    inside &= (top < p.source_rows) & (left < p.source_columns)
    place = (example[:, None] * p.source_rows + top) * p.source_columns + left
    within = (taps % p.source_channels)[None, :]
    return tl.load(source + (place * p.groups + group) * p.source_channels + within, inside, 0.0)


@triton.jit
def convolve(source: tensor, weight: tensor, target: tensor, sums: tensor, p: constexpr, tile: constexpr) -> None:
    """Unless transposed, also adds each channel's sum and sum of squares to ``sums``."""
    group = tl.program_id(0) % p.groups  # neighbouring programs then share cache lines
    pixels = tl.program_id(0) // p.groups * tile.pixels + tl.arange(0, tile.pixels)
    channels = tl.program_id(1) * tile.channels + tl.arange(0, tile.channels)
    exists = channels < p.channels
    total = tl.zeros((constexpr(tile.pixels), constexpr(tile.channels)), weight.dtype.element_ty)
    area: constexpr = p.size * p.size
    for start in range(0, area * p.source_channels, tile.taps):
        taps = start + tl.arange(0, tile.taps)
        if p.transposed:
            filters = (group * p.source_channels + taps % p.source_channels) * area + taps // p.source_channels
            places = filters[:, None] * p.channels + channels[None, :]
        else:
            places = (group * p.channels + channels)[None, :] * (area * p.source_channels) + taps[:, None]
        weights = tl.load(weight + places, (taps < area * p.source_channels)[:, None] & exists[None, :], 0.0)
        patches = _patches(source, pixels, taps, group, p)
        total = tl.dot(patches, weights.to(patches.dtype), total, input_precision="ieee", out_dtype=total.dtype)
    rounded, own = total.to(target.dtype.element_ty), group * p.channels + channels
    places = pixels[:, None] * (p.groups * p.channels) + own[None, :]
    tl.store(target + places, rounded, (pixels < p.pixels)[:, None] & exists[None, :])
    if not p.transposed:
        values = rounded.to(total.dtype)
        tl.atomic_add(sums + 2 * own, tl.sum(values, 0).to(tl.float64), exists, sem="relaxed")
        tl.atomic_add(sums + 2 * own + 1, tl.sum(values * values, 0).to(tl.float64), exists, sem="relaxed")


@triton.jit
def add_weight_gradient(source: tensor, slope: tensor, gradient: tensor, p: constexpr, tile: constexpr) -> None:
    """``slope`` is the gradient of the convolution's output."""
    group, first = tl.program_id(0) % p.groups, tl.program_id(0) // p.groups * tile.repeats
    channels = tl.program_id(1) * tile.channels + tl.arange(0, tile.channels)
    taps = tl.program_id(2) * tile.taps + tl.arange(0, tile.taps)
    own, exists = group * p.channels + channels, channels < p.channels
    total = tl.zeros((constexpr(tile.taps), constexpr(tile.channels)), gradient.dtype.element_ty)
    for repeat in range(tile.repeats):
        pixels = (first + repeat) * tile.pixels + tl.arange(0, tile.pixels)
        places = pixels[:, None] * (p.groups * p.channels) + own[None, :]
        slopes = tl.load(slope + places, (pixels < p.pixels)[:, None] & exists[None, :], 0.0)
        patches = tl.trans(_patches(source, pixels, taps, group, p))
        total = tl.dot(patches, slopes, total, input_precision="ieee", out_dtype=total.dtype)
    length: constexpr = p.size * p.size * p.source_channels
    wanted = (taps < length)[:, None] & exists[None, :]
    tl.atomic_add(gradient + own[None, :] * length + taps[:, None], total, wanted, sem="relaxed")


@triton.jit
def _tile(p: constexpr, tile: constexpr) -> tuple[tensor, tensor, tensor, tensor]:
    """The program's channels and places, across all groups, each with whether it exists."""
    pixels = tl.program_id(0) * tile.pixels + tl.arange(0, tile.pixels)
    channels = tl.program_id(1) * tile.channels + tl.arange(0, tile.channels)
    exists = channels < p.groups * p.channels
    places = pixels[:, None] * (p.groups * p.channels) + channels[None, :]
    return channels, exists, places, (pixels < p.pixels)[:, None] & exists[None, :]


@triton.jit
def _means(sums: tensor, channels: tensor, exists: tensor, p: constexpr) -> tuple[tensor, tensor]:
    first = tl.load(sums + 2 * channels, exists, 0.0)
    return first / p.pixels, tl.load(sums + 2 * channels + 1, exists, 0.0) / p.pixels


@triton.jit
def _statistics(
    sums: tensor, channels: tensor, exists: tensor, p: constexpr, eps: constexpr, dtype: constexpr
) -> tuple[tensor, tensor, tensor]:
    """Mean, variance, and one over the standard deviation."""
    mean, square = _means(sums, channels, exists, p)
    variance = tl.maximum(square - mean * mean, 0.0)
    return mean.to(dtype), variance.to(dtype), (1 / tl.sqrt(variance + tl.full((1,), eps, tl.float64))).to(dtype)


@triton.jit
def normalise(
    raw: tensor,
    sums: tensor,
    scale: tensor,
    shift: tensor,
    shortcut: tensor,
    output: tensor,
    bias: tensor,
    running_mean: tensor,
    running_variance: tensor,
    batches: tensor,
    p: constexpr,
    tile: constexpr,
    eps: constexpr,
    momentum: constexpr,
    relu: constexpr,
) -> None:
    """The convolution's ``bias`` cancels in the output, and shows only in the running mean."""
    channels, exists, places, inside = _tile(p, tile)
    dtype: constexpr = scale.dtype.element_ty
    mean, variance, inverse = _statistics(sums, channels, exists, p, eps, dtype)
    gain = inverse * tl.load(scale + channels, exists, 0.0)
    values = (tl.load(raw + places, inside, 0.0).to(dtype) - mean[None, :]) * gain[None, :]
    values += tl.load(shift + channels, exists, 0.0)[None, :]
    if shortcut is not None:
        values += tl.load(shortcut + places, inside, 0.0).to(dtype)
    if relu:
        values = tl.where(values < 0, 0.0, values)  # unlike maximum, this lets a NaN through
    tl.store(output + places, values.to(output.dtype.element_ty), inside)

    if tl.program_id(0) == 0:
        if bias is not None:
            mean += tl.load(bias + channels, exists, 0.0)
        rate, unbiased = tl.full((1,), momentum, dtype), variance * p.pixels / (p.pixels - 1)
        old_mean = tl.load(running_mean + channels, exists, 0.0)
        tl.store(running_mean + channels, old_mean + rate * (mean - old_mean), exists)
        old_variance = tl.load(running_variance + channels, exists, 0.0)
        tl.store(running_variance + channels, old_variance + rate * (unbiased - old_variance), exists)
        if tl.program_id(1) == 0:
            tl.atomic_add(batches, 1, sem="relaxed")


@triton.jit
def normalise_backward(
    slope: tensor,
    output: tensor,
    raw: tensor,
    sums: tensor,
    scale: tensor,
    slope_sums: tensor,
    raw_slope: tensor,
    shortcut_slope: tensor,
    scale_gradient: tensor,
    shift_gradient: tensor,
    p: constexpr,
    tile: constexpr,
    eps: constexpr,
    relu: constexpr,
    summing: constexpr,
) -> None:
    """Runs twice: ``summing`` into ``slope_sums``, and then writing the gradients, which need those sums."""
    channels, exists, places, inside = _tile(p, tile)
    dtype: constexpr = scale.dtype.element_ty
    mean, _, inverse = _statistics(sums, channels, exists, p, eps, dtype)
    standard = (tl.load(raw + places, inside, 0.0).to(dtype) - mean[None, :]) * inverse[None, :]
    slopes = tl.load(slope + places, inside, 0.0).to(dtype)
    if relu:
        slopes = tl.where(tl.load(output + places, inside, 0.0) <= 0, 0.0, slopes)
    if summing:
        tl.atomic_add(slope_sums + 2 * channels, tl.sum(slopes, 0).to(tl.float64), exists, sem="relaxed")
        tl.atomic_add(slope_sums + 2 * channels + 1, tl.sum(slopes * standard, 0).to(tl.float64), exists, sem="relaxed")
    else:
        level, tilt = _means(slope_sums, channels, exists, p)
        gain = inverse * tl.load(scale + channels, exists, 0.0)
        values = (slopes - level.to(dtype)[None, :] - standard * tilt.to(dtype)[None, :]) * gain[None, :]
        tl.store(raw_slope + places, values.to(raw_slope.dtype.element_ty), inside)
        if shortcut_slope is not None:
            tl.store(shortcut_slope + places, slopes.to(shortcut_slope.dtype.element_ty), inside)
        if tl.program_id(0) == 0:
            tl.store(shift_gradient + channels, (level * p.pixels).to(dtype), exists)
            tl.store(scale_gradient + channels, (tilt * p.pixels).to(dtype), exists)
