"""What is done to a convolution's results while they are still in the cache.

In each kind of ending, what is absent has a stand-in and a flag, so that one compiled kernel serves all.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from bvcore.training.fusion.cpu.arrays import LANES, Array, depth_of
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.parallel import Kernel, in_parallel
from bvcore.training.fusion.cpu.vectors import add_product, load, masked, rectified, store, totals, widen, zeros


class Summing(NamedTuple):
    """The results join ``earlier`` ones, and go back through the ReLU that made ``gate``. Each pixel and channel then
    gets two ``sums``: of the results, and of their products with ``partner``."""

    earlier: Array
    gate: Array
    partner: Array
    sums: Array
    present: Array  # 1 for each example of the batch, and 0 past its end
    adds: bool
    relu: bool

    @classmethod
    def of(cls, partner: Array, present: Array, gate: Array | None = None) -> "Summing":
        sums = np.empty((len(partner), 2, partner.shape[1]), np.promote_types(partner.dtype, np.float32))
        return cls(partner, partner if gate is None else gate, partner, sums, present, False, gate is not None)


class Combining(NamedTuple):
    """Each channel's ``terms`` are a factor for the results, an offset, and a factor for the ``other`` images."""

    other: Array
    terms: Array
    present: Array
    adds: bool
    relu: bool


Ending = Summing | Combining


@cache
def _summing(depth: int) -> Any:
    lanes = LANES // depth

    @inner
    def end(pixel: int, images: Array, results: Array, *how: Any) -> None:
        earlier, gate, partner, by_pixel, present, adds, relu = how
        for c in range(images.shape[1]):
            sums = zeros(images, 2, lanes)
            for example in range(0, images.shape[2], LANES):
                at = pixel, c, example
                values = load(results, at, LANES)
                if adds:
                    store(images, at, widen(values) + widen(load(earlier, at, LANES)))
                    values = load(images, at, LANES)
                if relu:
                    values = masked(values, load(gate, at, LANES))
                    store(images, at, values)
                sums[0] = add_product(sums[0], values, load(present, (example,), LANES))
                sums[1] = add_product(sums[1], values, load(partner, at, LANES))
            by_pixel[pixel, 0, c], by_pixel[pixel, 1, c] = totals(sums, 2)

    return end


@partial(inner, inline="always")
def widened(images: Array, at: tuple[int, ...]) -> Any:
    return widen(load(images, at, LANES))


@inner
def _combining(pixel: int, images: Array, results: Array, *how: Any) -> None:
    other, terms, present, adds, relu = how
    for c in range(images.shape[1]):
        factor, offset, other_factor = terms[c, 0], terms[c, 1], terms[c, 2]
        for example in range(0, images.shape[2], LANES):
            at = pixel, c, example
            values = widened(results, at) * factor + offset
            if adds:
                values = values + widened(other, at) * other_factor
            store(images, at, masked(rectified(values) if relu else values, widened(present, (example,))))


def at_one_pixel(how: Ending, images: Array) -> Any:
    return _summing(depth_of(images)) if isinstance(how, Summing) else _combining


@cache
def _alone(at_pixel: Any) -> Kernel:
    return in_parallel(at_pixel.py_func)


def end(images: Array, results: Array, how: Ending) -> None:
    """As a pass of its own. In summing, the results go into ``images`` only if they change."""
    _alone(at_one_pixel(how, images))(len(images), images, results, *how)
