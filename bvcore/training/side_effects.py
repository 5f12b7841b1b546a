"""What a forward pass may change in Python. A trace or a captured graph would freeze it."""

import pickle
import random
from collections.abc import Iterable, Iterator
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import nn


def _counters_and_generators(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        match value:
            case Number():
                yield value
            case torch.Generator():
                yield value.get_state().tolist()
            case random.Random() | np.random.Generator() | np.random.RandomState():
                yield pickle.dumps(value)
            case list():
                yield from _counters_and_generators(value)
            case dict():
                yield from _counters_and_generators(value.values())


def host_state(network: nn.Module) -> list[Any]:
    own = _counters_and_generators([torch.default_generator, *map(vars, network.modules())])
    return [random.getstate(), pickle.dumps(np.random.get_state()), *own]
