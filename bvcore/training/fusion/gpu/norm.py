"""The kernels of batch norm, with the shortcut and the ReLU after it.

Whichever kernel makes the images also leaves two sums for each line, and those here add up a channel's. No sum is
atomic, so a run repeats exactly. Examples past the end of the batch are zeros, and so are their slopes.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from bvcore.training.fusion.gpu import tiling

LINE = constexpr(tiling.LINE)
_SIZES = ["channel_lines", "summed", "lines", "batch"]


@triton.jit
def store_with_sums(
    values: tensor,
    at: tensor,
    inside: tensor,
    target: tensor,
    sums: tensor,
    earlier: tensor,
    output: tensor,
    raw: tensor,
    adds: tensor,
    relu: tensor,
    sums_wanted: tensor,
) -> None:
    """Forward, the sums are of the values and of their squares.

    Backward, where ``raw`` is given, the values are slopes of a chain's ``output``. They join an ``earlier`` slope, and
    go back through the ReLU. The sums are then of the slopes, and of their products with ``raw``.
    """
    places, exists = at[:, None] * LINE + tl.arange(0, LINE), inside[:, None]
    partner = values
    if raw is not None:
        before = tl.load(earlier + places, exists & (adds != 0), 0.0)
        gate = tl.load(output + places, exists & (relu != 0), 1.0)
        partner = tl.load(raw + places, exists & (sums_wanted != 0), 0.0)
        values = tl.where(gate <= 0, 0.0, values + before)
    tl.store(target + places, values, exists)
    wide = values.to(sums.dtype.element_ty)
    tl.store(sums + 2 * at, tl.sum(wide, 1), inside & (sums_wanted != 0))
    tl.store(sums + 2 * at + 1, tl.sum(wide * partner, 1), inside & (sums_wanted != 0))


@triton.jit(do_not_specialize=["relu", "count"])
def sum_slopes(
    slope: tensor,
    target: tensor,
    sums: tensor,
    output: tensor,
    raw: tensor,
    relu: tensor,
    count: tensor,
    block: constexpr,
) -> None:
    """For slopes that no convolution of ours has made."""
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(slope + (at[:, None] * LINE + tl.arange(0, LINE)), (at < count)[:, None], 0.0)
    store_with_sums(values, at, at < count, target, sums, slope, output, raw, 0, relu, 1)


@triton.jit
def _block(channel_lines: tensor, lines: tensor, batch: tensor, block: constexpr) -> tuple[tensor, tensor, tensor]:
    """The program's places in its channel, whether each exists, and whether it holds an example."""
    at = tl.program_id(0) * block + tl.arange(0, block)
    places = (tl.program_id(1) * channel_lines + at)[:, None] * LINE + tl.arange(0, LINE)
    return places, (at < channel_lines)[:, None], tl.arange(0, LINE) < (batch - at % lines * LINE)[:, None]


@triton.jit
def _totals(sums: tensor, summed: tensor, most: constexpr) -> tuple[tensor, tensor]:
    at = tl.arange(0, most)[:, None]
    pairs = tl.load(sums + 2 * (tl.program_id(1) * summed + at) + tl.arange(0, 2), at < summed, 0.0)
    return tl.split(tl.sum(pairs, 0))


@triton.jit(do_not_specialize=["adds", "relu", "biased", *_SIZES])
def normalise(
    raw: tensor,
    sums: tensor,
    shortcut: tensor,
    output: tensor,
    statistics: tensor,
    scale: tensor,
    shift: tensor,
    bias: tensor,
    running_mean: tensor,
    running_variance: tensor,
    batches: tensor,
    adds: tensor,
    relu: tensor,
    biased: tensor,
    channel_lines: tensor,
    summed: tensor,
    lines: tensor,
    batch: tensor,
    eps: constexpr,
    momentum: constexpr,
    block: constexpr,
    most: constexpr,
) -> None:
    """The convolution's ``bias`` cancels in the output, and shows only in the running mean."""
    channel, count = tl.program_id(1), channel_lines // lines * batch
    dtype: constexpr = scale.dtype.element_ty
    places, exists, is_example = _block(channel_lines, lines, batch, block)
    values, others = tl.load(raw + places, exists), tl.load(shortcut + places, exists & (adds != 0), 0.0)
    own_scale, own_shift = tl.load(scale + channel), tl.load(shift + channel)
    total, squares = _totals(sums, summed, most)
    mean = total / count
    variance = tl.maximum(squares / count - mean * mean, 0.0)
    inverse = 1 / tl.sqrt(variance + tl.full((), eps, dtype))
    values = (values - mean) * (inverse * own_scale) + own_shift + others
    is_zero = ~is_example | ((values < 0) & (relu != 0))  # unlike maximum, this lets a NaN through
    tl.store(output + places, tl.where(is_zero, 0.0, values), exists)

    if tl.program_id(0) == 0:
        old_mean, old_variance = tl.load(running_mean + channel), tl.load(running_variance + channel)
        new_mean, rate = mean + tl.load(bias + channel, biased != 0, 0.0), tl.full((), momentum, dtype)
        tl.store(running_mean + channel, old_mean + rate * (new_mean - old_mean))
        tl.store(running_variance + channel, old_variance + rate * (variance * count / (count - 1) - old_variance))
        tl.store(statistics + 2 * channel, mean)
        tl.store(statistics + 2 * channel + 1, inverse)
        if channel == 0:
            tl.atomic_add(batches, 1, sem="relaxed")


@triton.jit(do_not_specialize=_SIZES)
def normalise_backward(
    raw: tensor,
    sums: tensor,
    slope: tensor,
    statistics: tensor,
    scale: tensor,
    scale_gradient: tensor,
    shift_gradient: tensor,
    channel_lines: tensor,
    summed: tensor,
    lines: tensor,
    batch: tensor,
    block: constexpr,
    most: constexpr,
) -> None:
    """Replaces ``raw`` by its slope."""
    channel, count = tl.program_id(1), channel_lines // lines * batch
    places, exists, is_example = _block(channel_lines, lines, batch, block)
    values, slopes = tl.load(raw + places, exists), tl.load(slope + places, exists)
    mean, inverse = tl.load(statistics + 2 * channel), tl.load(statistics + 2 * channel + 1)
    gain = inverse * tl.load(scale + channel)
    total, products = _totals(sums, summed, most)
    tilt = (products - mean * total) * inverse
    values = (slopes - total / count - (values - mean) * (inverse * tilt / count)) * gain
    tl.store(raw + places, tl.where(is_example, values, 0.0), exists)
    if tl.program_id(0) == 0:
        tl.store(scale_gradient + channel, tilt)
        tl.store(shift_gradient + channel, total)
