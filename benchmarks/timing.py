"""Times alternatives side by side."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bvcore.training.hardware import Hardware

Epoch = Callable[[], object]


class Contestant(NamedTuple):
    epoch: Epoch
    units: int  # of work in an epoch: steps or examples, over all of its models


def warm(epoch: Epoch, units: int) -> Contestant:
    epoch()
    return Contestant(epoch, units)


def milliseconds(contestants: Sequence[Contestant], hardware: Hardware) -> list[float]:
    """Per unit, at best. The contestants take turns, so that a busy spell of the machine hits all alike."""
    best, began, turn = [math.inf] * len(contestants), time.perf_counter(), 0
    while turn < 3 or (not hardware.is_cuda and time.perf_counter() - began < 10 and turn < 30):
        for index, (epoch, units) in enumerate(contestants):
            hardware.wait()
            start = time.perf_counter()
            epoch()
            hardware.wait()
            best[index] = min(best[index], 1000 * (time.perf_counter() - start) / units)
        turn += 1
    return best
