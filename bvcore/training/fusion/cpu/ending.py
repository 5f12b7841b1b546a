"""What is done to a convolution's results while they are still in the cache."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from bvcore.training.fusion.cpu.tasks import LANES, Array, Kernel, depth_of, in_parallel
from bvcore.training.fusion.cpu.vectors import add_product, load, masked, store, totals, widen, zeros


class Ending(NamedTuple):
    """The results join ``earlier`` ones, and go back through the ReLU that made ``gate``. Each pixel and channel then
    gets two ``sums``: of the results, and of their products with ``partner``.

    What is absent has a stand-in and a flag, so that one compiled kernel serves all.
    """

    earlier: Array
    gate: Array
    partner: Array
    sums: Array
    present: Array  # 1 for each example of the batch, and 0 past its end
    adds: bool
    relu: bool

    @classmethod
    def summing(cls, partner: Array, present: Array, gate: Array | None = None) -> "Ending":
        sums = np.empty((len(partner), 2, partner.shape[1]), np.promote_types(partner.dtype, np.float32))
        return cls(partner, partner if gate is None else gate, partner, sums, present, False, gate is not None)


@cache
def ending(depth: int) -> Any:
    lanes = LANES // depth

    @njit(error_model="numpy")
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


@cache
def _ending_alone(depth: int) -> Kernel:
    return in_parallel(ending(depth).py_func)


def end(images: Array, results: Array, how: Ending) -> None:
    """For results that no convolution of ours has made. They go into ``images`` only if they change."""
    _ending_alone(depth_of(images))(len(images), images, results, *how)
