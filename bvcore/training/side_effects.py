"""What a forward pass may change in Python. A trace or a captured graph would freeze it."""

import pickle
import random
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn


def _counters_and_generators(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Number):
            yield value
        elif isinstance(value, torch.Tensor) and value.is_cpu and value.ndim == 0:  # a GPU takes it as a constant
            yield repr(value.item())  # as NaN would differ from itself
        elif isinstance(value, torch.Generator):
            yield value.get_state().tolist()
        elif isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
            yield pickle.dumps(value)
        elif isinstance(value, list | dict):
            yield from _counters_and_generators(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)):
            yield from _counters_and_generators(getattr(value, "__dict__", {}).values())


def _namespaces(network: nn.Module) -> Iterator[Mapping[str, Any]]:
    """Those of its layers, and of the user's classes and their files."""
    yield from map(vars, network.modules())
    for kind in dict.fromkeys(base for module in network.modules() for base in type(module).__mro__[:-1]):
        if kind.__module__.partition(".")[0] not in ("torch", "bvcore"):
            yield vars(kind)
            yield vars(sys.modules.get(kind.__module__, kind))


def host_state(network: nn.Module) -> list[Any]:
    named = (pair for namespace in _namespaces(network) for pair in namespace.items())
    values = [value for name, value in named if not name.startswith("__") and name not in ("_parameters", "_buffers")]
    own = _counters_and_generators([torch.default_generator, *values])
    return [random.getstate(), pickle.dumps(np.random.get_state()), *own]
