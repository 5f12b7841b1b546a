"""The transforms of Winograd's F(4×4, 3×3), between a tile of pixels and its 36 points.

Along a line, a convolution is the transposed product of two polynomials, which follows from their values at 0, ±a, ±b
and infinity.
"""

from typing import Any

import numpy as np

from bvcore.training.fusion.cpu.arrays import LANES, Array
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.vectors import load, store, zeros

_A, _B = 5 / 8, 3 / 2  # they round less than the usual 1 and 2
_FINITE = np.array([0, _A, -_A, _B, -_B])
_SPREADS = (_FINITE[:, None] - _FINITE + np.eye(5)).prod(1, keepdims=True)
_ALONG_TAPS = np.vstack([np.vander(_FINITE, 3, increasing=True) / _SPREADS, [0, 0, 1]])
TAPS_TO_POINTS = np.kron(_ALONG_TAPS, _ALONG_TAPS)


@inner
def _inputs_at_points(x: Any, a: float, b: float) -> Any:
    aa, bb = a * a, b * b
    even_a, odd_a, even_b, odd_b = x[4] - x[2] * bb, x[3] - x[1] * bb, x[4] - x[2] * aa, x[3] - x[1] * aa
    first, last = x[4] - x[2] * (aa + bb) + x[0] * (aa * bb), x[5] - x[3] * (aa + bb) + x[1] * (aa * bb)
    return first, even_a + odd_a * a, even_a - odd_a * a, even_b + odd_b * b, even_b - odd_b * b, last


@inner
def _slopes_at_points(x: Any, a: float, b: float) -> Any:
    aa, bb = a * a, b * b
    even_a, odd_a, even_b, odd_b = x[0] + x[2] * aa, x[1] + x[3] * aa, x[0] + x[2] * bb, x[1] + x[3] * bb
    return x[0], even_a + odd_a * a, even_a - odd_a * a, even_b + odd_b * b, even_b - odd_b * b, x[3]


@inner
def _outputs(x: Any, a: float, b: float) -> Any:
    aa, bb = a * a, b * b
    even_a, odd_a, even_b, odd_b = x[1] + x[2], (x[1] - x[2]) * a, x[3] + x[4], (x[3] - x[4]) * b
    return x[0] + even_a + even_b, odd_a + odd_b, even_a * aa + even_b * bb, x[5] + odd_a * aa + odd_b * bb


def _transforming(along_line: Any, before: int, after: int) -> Any:
    """``to`` and ``of`` each hold a tile's pixels or points, with -1 for none, and the first channel and example."""
    between = before * after

    @inner
    def transform(target: Array, to: Any, source: Array, of: Any, channels: int, examples: int) -> None:
        (writes, target_channel, target_example), (reads, source_channel, source_example) = to, of
        a, b, half = source.dtype.type(_A), source.dtype.type(_B), zeros(source, between, LANES)
        for c in range(channels):
            for e in range(0, examples, LANES):
                for j in range(before):
                    line = zeros(source, before, LANES)
                    for i in range(before):
                        at = reads[i * before + j]
                        if at >= 0:
                            line[i] = load(source, (at, source_channel + c, source_example + e), LANES)
                    results = along_line(line, a, b)
                    for k in range(after):
                        half[k * before + j] = results[k]
                for i in range(after):
                    line = zeros(source, before, LANES)
                    for j in range(before):
                        line[j] = half[i * before + j]
                    results = along_line(line, a, b)
                    for k in range(after):
                        at = writes[i * after + k]
                        if at >= 0:
                            store(target, (at, target_channel + c, target_example + e), results[k])

    return transform


inputs_to_points = _transforming(_inputs_at_points, 6, 6)
slopes_to_points = _transforming(_slopes_at_points, 4, 6)
points_to_outputs = _transforming(_outputs, 6, 4)
