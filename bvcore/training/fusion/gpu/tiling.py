"""Casts a convolution as matrix products that suit tensor cores.

A product takes the lines in a window of the source to those in a tile of the target. A narrow layer fills its matrix by
taking a tile of several pixels, with a shifted copy of the filters for each.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bvcore.training.fusion.chains import Window

LINE = 128
_LARGEST_TILE_SIDE = 16


class Shape(NamedTuple):
    """Of the images of one group."""

    channels: int
    rows: int
    columns: int


class Convolution(NamedTuple):
    inputs: Shape
    outputs: Shape
    window: Window
    groups: int
    lines: int  # to a batch


class Product(NamedTuple):
    """The window of each tile lies a step further in the source. The first begins at ``origin``, on both axes."""

    channels: int
    rows: int
    columns: int
    source_channels: int
    source_rows: int
    source_columns: int
    tile_rows: int
    window_rows: int
    step_rows: int
    tile_columns: int
    window_columns: int
    step_columns: int
    origin: int
    lines: int

    @property
    def tiles(self) -> int:
        return math.ceil(self.rows / self.tile_rows) * math.ceil(self.columns / self.tile_columns) * self.lines

    @property
    def outputs(self) -> int:
        """They count (row in the tile, column, channel)."""
        return self.tile_rows * self.tile_columns * self.channels

    @property
    def inputs(self) -> int:
        """They count (row in the window, column, channel)."""
        return self.window_rows * self.window_columns * self.source_channels


class Block(NamedTuple):
    """How many of a product's outputs and inputs a program takes at once, and how it is compiled."""

    outputs: int
    inputs: int
    warps: int
    stages: int
    registers: int | None = None

    @property
    def options(self) -> dict[str, int | None]:
        return {"num_warps": self.warps, "num_stages": self.stages, "maxnreg": self.registers}


class Tiling(NamedTuple):
    product: Product
    block: Block

    @property
    def blocks(self) -> tuple[int, int]:
        return math.ceil(self.product.outputs / self.block.outputs), math.ceil(self.product.inputs / self.block.inputs)


# These follow from the registers and shared memory of an H100, and have not been tuned.
_FORWARD_BLOCKS = Block(64, 32, 4, 4), Block(128, 64, 8, 3)
_BACKWARD_BLOCKS = Block(64, 32, 4, 4), Block(128, 64, 8, 3, 128)
_GRADIENT_BLOCKS = Block(64, 64, 4, 4), Block(64, 128, 4, 4), Block(128, 64, 4, 4), Block(128, 128, 8, 3)
_PROGRAMS_AT_ONCE = 264
_STORING, _STARTING = 2.5, 6000  # what an output and a program cost, in numbers loaded
_GRADIENT_PROGRAMS, _LEAST_TILES_IN_A_SHARE = 264, 16


def require_countable(c: Convolution) -> None:
    """The kernels count with 32 bits."""
    for shape in (c.inputs, c.outputs):
        if c.groups * math.prod(shape) * c.lines * LINE >= 2**30 or (c.window.size * shape.channels) ** 2 >= 2**28:
            raise ValueError("a layer is too large for our kernels")


def products(c: Convolution, backward: bool) -> Iterator[Product]:
    """With every tile that is worth a look. Backward, the source is the slope of the convolution's output."""
    size, stride, padding = c.window
    target, source = (c.inputs, c.outputs) if backward else (c.outputs, c.inputs)
    origin, unit = (-((size - 1 - padding) // stride), stride) if backward else (-padding, 1)

    def along(side: int) -> Iterator[tuple[int, int, int]]:
        for tile in range(unit, min(side, _LARGEST_TILE_SIDE) + unit, unit):
            if backward:
                yield tile, (tile - 1 + padding) // stride - origin + 1, tile // stride
            else:
                yield tile, (tile - 1) * stride + size, tile * stride

    for down, across in itertools.product(along(target.rows), along(target.columns)):
        yield Product(*target, *source, *down, *across, origin, c.lines)


def convolving_cost(t: Tiling, c: Convolution) -> float:
    """The numbers that a program moves, times the programs that have to take turns."""
    loaded = t.blocks[1] * t.block.inputs * (t.block.outputs + LINE)
    programs = max(c.groups * t.product.tiles * t.blocks[0], _PROGRAMS_AT_ONCE)
    return (loaded + _STORING * t.block.outputs * LINE + _STARTING) * programs


@cache
def for_convolving(c: Convolution, backward: bool) -> Tiling:
    blocks = _BACKWARD_BLOCKS if backward else _FORWARD_BLOCKS
    options = itertools.starmap(Tiling, itertools.product(products(c, backward), blocks))
    return min(options, key=lambda tiling: convolving_cost(tiling, c))


def gradient_cost(t: Tiling) -> float:
    outputs, inputs, *_ = t.block
    return t.product.tiles * math.prod(t.blocks) * (outputs + inputs + outputs * inputs / 512)


@cache
def for_gradient(c: Convolution) -> Tiling:
    return min(itertools.starmap(Tiling, itertools.product(products(c, False), _GRADIENT_BLOCKS)), key=gradient_cost)


def shares(t: Tiling, c: Convolution) -> int:
    """Into which the sum over the tiles is split, so that more programs work on a matrix's gradient."""
    to_fill_the_card = _GRADIENT_PROGRAMS // (c.groups * math.prod(t.blocks))
    return max(1, min(t.product.tiles // _LEAST_TILES_IN_A_SHARE, to_fill_the_card))


def places(c: Convolution, backward: bool, device: torch.device) -> Tensor:
    """Where the matrices' entries lie in the channels-last weights, or -1 for a zero.

    The shape is (groups, blocks of outputs, inputs, outputs of a block).
    """
    (p, block), (size, stride, padding) = for_convolving(c, backward), c.window
    sides = (p.window_rows, p.window_columns, p.source_channels, p.tile_rows, p.tile_columns, p.channels)
    counters = [torch.arange(side, dtype=torch.int32, device=device) for side in (c.groups, *sides)]
    group, source_row, source_column, source_channel, row, column, channel = torch.meshgrid(counters, indexing="ij")
    down, across = (
        target + padding - (source + p.origin) * stride if backward else source - target * stride
        for source, target in ((source_row, row), (source_column, column))
    )
    output, given = (source_channel, channel) if backward else (channel, source_channel)
    place = (((group * c.outputs.channels + output) * size + down) * size + across) * c.inputs.channels + given
    place = place.where((down >= 0) & (down < size) & (across >= 0) & (across < size), -1)
    whole_blocks = F.pad(place.reshape(c.groups, p.inputs, -1), (0, -p.outputs % block.outputs), value=-1)
    return whole_blocks.unflatten(2, (-1, block.outputs)).transpose(1, 2)


def folded(shares: Tensor, c: Convolution, p: Product) -> Tensor:
    """The weights' gradient, from shares of their matrix's, shaped (shares, groups, outputs, inputs)."""
    size, stride, _ = c.window
    share, group, output, _ = shares.stride()
    window = (p.window_columns * p.source_channels, p.source_channels)
    tile = (p.tile_columns * p.channels * output + stride * window[0], p.channels * output + stride * window[1])
    copies = shares.as_strided(
        (len(shares), p.tile_rows, p.tile_columns, c.groups, p.channels, size, size, p.source_channels),
        (share, *tile, group, output, *window, 1),
    )
    total = copies.sum((0, 1, 2)) if math.prod(copies.shape[:3]) > 1 else copies[0, 0, 0].contiguous()
    return total.flatten(0, 1).permute(0, 3, 1, 2)
