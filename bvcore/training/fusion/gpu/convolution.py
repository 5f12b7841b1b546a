"""The kernels of a convolution. Their shapes are the fields of a ``tiling.Product``."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from bvcore.training.fusion.gpu.norm import LINE, store_with_sums
from bvcore.training.fusion.gpu.tiling import Product


@triton.jit
def _reciprocal(divisor: tensor) -> tensor:
    return tl.full((), 2**31, tl.uint32) // divisor.to(tl.uint32)


@triton.jit
def _divide(number: tensor, divisor: tensor, reciprocal: tensor) -> tuple[tensor, tensor]:
    """Quotient and remainder, in a few instructions. Exact while ``number * divisor`` is below 2**30."""
    quotient = tl.umulhi(tl.cast(2 * number + 1, tl.uint32), reciprocal).to(tl.int32)
    return quotient, number - quotient * divisor


@triton.jit
def _position(number: tensor, columns: tensor, channels: tensor) -> tuple[tensor, tensor, tensor]:
    pixel, channel = _divide(number, channels, _reciprocal(channels))
    row, column = _divide(pixel, columns, _reciprocal(columns))
    return row, column, channel


@triton.jit
def gather(weights: tensor, places: tensor, matrices: tensor, count: tensor, block: constexpr) -> None:
    entries = tl.program_id(0) * block + tl.arange(0, block)
    exists = entries < count
    place = tl.load(places + entries, exists, -1)
    tl.store(matrices + entries, tl.load(weights + place, place >= 0, 0.0), exists)


@triton.jit(do_not_specialize=["adds", "relu", "sums_wanted", *Product._fields])
def convolve(
    source: tensor,
    matrices: tensor,
    target: tensor,
    sums: tensor,
    earlier: tensor,
    output: tensor,
    raw: tensor,
    adds: tensor,
    relu: tensor,
    sums_wanted: tensor,
    channels: tensor,
    rows: tensor,
    columns: tensor,
    source_channels: tensor,
    source_rows: tensor,
    source_columns: tensor,
    tile_rows: tensor,
    window_rows: tensor,
    step_rows: tensor,
    tile_columns: tensor,
    window_columns: tensor,
    step_columns: tensor,
    origin: tensor,
    lines: tensor,
    outputs: constexpr,
    inputs: constexpr,
) -> None:
    """Forward or backward, as the matrices have it. ``store_with_sums`` explains the other arguments."""
    block, group = tl.program_id(0), tl.program_id(2)
    down, across, line = _position(tl.program_id(1), tl.cdiv(columns, tile_columns), lines)
    # Only the part of the window that lies on the image is visited, which saves a third at 4 × 4 pixels.
    top, left = down * step_rows + origin, across * step_columns + origin
    first_row, first_column = tl.maximum(top, 0), tl.maximum(left, 0)
    height = tl.minimum(top + window_rows, source_rows) - first_row
    width = tl.minimum(left + window_columns, source_columns) - first_column
    depth = tl.maximum(height, 0) * tl.maximum(width, 0) * source_channels

    plane, matrix = source_rows * source_columns, group * tl.num_programs(0) + block
    first_pixel = group * source_channels * plane + first_row * source_columns + first_column
    first_input = ((matrix * window_rows + first_row - top) * window_columns + first_column - left) * source_channels
    source += (first_pixel * lines + line) * LINE
    matrices += first_input * outputs
    by_channels, by_width = _reciprocal(source_channels), _reciprocal(tl.maximum(width, 1))
    total = tl.zeros((outputs, LINE), sums.dtype.element_ty)
    for start in range(0, depth, inputs):
        number = start + tl.arange(0, inputs)
        pixel, channel = _divide(number, source_channels, by_channels)
        row, _ = _divide(pixel, width, by_width)
        in_matrix = (number + row * ((window_columns - width) * source_channels)) * outputs
        in_source = (channel * plane + pixel + row * (source_columns - width)) * lines * LINE
        exists = (number < depth)[:, None]
        weights = tl.load(matrices + (in_matrix[:, None] + tl.arange(0, outputs)), exists, 0.0)
        values = tl.load(source + (in_source[:, None] + tl.arange(0, LINE)), exists, 0.0)
        total = tl.dot(weights.T, values, total, input_precision="ieee", out_dtype=total.dtype)

    tile_row, tile_column, own = _position(block * outputs + tl.arange(0, outputs), tile_columns, channels)
    target_row, target_column = down * tile_rows + tile_row, across * tile_columns + tile_column
    inside = (tile_row < tile_rows) & (target_row < rows) & (target_column < columns)
    at = (((group * channels + own) * rows + target_row) * columns + target_column) * lines + line
    rounded = total.to(target.dtype.element_ty)
    if raw is not None:
        # Loads nothing, and has Triton lay the values out like the three loads that follow. That saves 60 registers.
        rounded = tl.load(earlier + (at[:, None] * LINE + tl.arange(0, LINE)), lines < 0, rounded)
    store_with_sums(rounded, at, inside, target, sums, earlier, output, raw, adds, relu, sums_wanted)


@triton.jit(do_not_specialize=["steps", *Product._fields])
def matrix_gradient(
    source: tensor,
    slope: tensor,
    shares: tensor,
    steps: tensor,
    channels: tensor,
    rows: tensor,
    columns: tensor,
    source_channels: tensor,
    source_rows: tensor,
    source_columns: tensor,
    tile_rows: tensor,
    window_rows: tensor,
    step_rows: tensor,
    tile_columns: tensor,
    window_columns: tensor,
    step_columns: tensor,
    origin: tensor,
    lines: tensor,
    outputs: constexpr,
    inputs: constexpr,
    examples: constexpr,
) -> None:
    """Each share sums over its own ``steps``. A step is some examples of one tile."""
    input_blocks = tl.cdiv(window_rows * window_columns * source_channels, inputs)
    own_outputs = tl.program_id(0) // input_blocks * outputs + tl.arange(0, outputs)
    own_inputs = tl.program_id(0) % input_blocks * inputs + tl.arange(0, inputs)
    share, group, batch = tl.program_id(1), tl.program_id(2), lines * LINE

    row, column, channel = _position(own_outputs, tile_columns, channels)
    in_slope = (((group * channels + channel) * rows + row) * columns + column) * batch
    row = tl.where(row < tile_rows, row, rows)
    source_row, source_column, channel = _position(own_inputs, window_columns, source_channels)
    source_row = tl.where(source_row < window_rows, source_row + origin, source_rows)
    source_column += origin
    in_source = (
        ((group * source_channels + channel) * source_rows + source_row) * source_columns + source_column
    ) * batch

    tiles_across, parts = tl.cdiv(columns, tile_columns), batch // examples
    by_tiles, by_parts = _reciprocal(tiles_across), _reciprocal(parts)
    total = tl.zeros((outputs, inputs), shares.dtype.element_ty)
    tl.assume(steps > 0)  # or ptxas makes each matrix instruction wait for the last
    for step in range(steps):
        tile, part = _divide(share * steps + step, parts, by_parts)
        down, across = _divide(tile, tiles_across, by_tiles)
        taken = part * examples + tl.arange(0, examples)
        top, left = down * tile_rows, across * tile_columns
        inside = (row < rows - top) & (column < columns - left)
        at = in_slope + (top * columns + left) * batch
        slopes = tl.load(slope + (at[:, None] + taken), inside[:, None], 0.0)
        top, left = down * step_rows, across * step_columns
        inside = ((source_row + top).to(tl.uint32) < source_rows) & (
            (source_column + left).to(tl.uint32) < source_columns
        )
        at = in_source + (top * source_columns + left) * batch
        values = tl.load(source + (at[:, None] + taken), inside[:, None], 0.0)
        total = tl.dot(slopes, values.T, total, input_precision="ieee", out_dtype=total.dtype)

    shares += (share * tl.num_programs(2) + group) * tl.num_programs(0) * outputs * inputs
    tl.store(shares + (own_outputs[:, None] * (input_blocks * inputs) + own_inputs), total)
