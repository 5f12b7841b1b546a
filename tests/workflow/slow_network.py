"""A network that crawls for as long as the study folder holds a file named ``hold``."""

import math
import time
from pathlib import Path

from torch import nn


def _crawl(*_):
    if Path("hold").exists():
        time.sleep(0.1)


def build(width, input_shape, num_outputs):
    network = nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(input_shape), width), nn.Dropout(0.1), nn.Linear(width, num_outputs)
    )
    network.register_forward_hook(_crawl)
    return network
