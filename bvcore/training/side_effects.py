"""What a forward pass may change in Python. A trace or a captured graph would freeze it, and a state dict lacks it."""

import pickle
import random
from collections.abc import Iterable, Iterator
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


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


def own_numbers(network: nn.Module) -> dict[str, float]:
    """Those that its modules keep as attributes, such as the position of a schedule."""
    return {
        f"{owner}.{name}": value
        for owner, module in network.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float)
    }


@torch.no_grad()
def restore_numbers(network: nn.Module, numbers: dict[str, float], batch: Tensor) -> None:
    """Some may describe a cache, which a pass over ``batch`` fills first. Load the state dict afterwards."""
    network(batch)
    for path, value in numbers.items():
        owner, _, name = path.rpartition(".")
        setattr(network.get_submodule(owner), name, value)
