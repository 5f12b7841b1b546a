"""What a forward pass may change in Python. A trace or a captured graph would freeze it."""

import gc
import itertools
import pickle
import random
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial
from numbers import Number
from sys import monitoring
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

_NOT_USERS = {"bvcore", "numpy", "torch", *sys.stdlib_module_names}
_MOST_ITEMS = 200  # more than these are data, of which only plain numbers in a container are watched


def _attributes(owner: Any) -> list[Any]:
    named = getattr(owner, "__dict__", {}).items()
    return [value for name, value in named if not name.startswith("__") and name not in ("_parameters", "_buffers")]


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__.partition(".")[0] in _NOT_USERS:
        return False
    return not {"site-packages", "dist-packages"} & set((vars(module).get("__file__") or "").split("/"))


def _contents(value: Any) -> list[Any]:
    """Of a container, or of one of the user's objects, functions, classes or files."""
    if isinstance(value, list | tuple | dict):
        items = [*(value.values() if isinstance(value, dict) else value)]
        if len(items) > _MOST_ITEMS:
            items[_MOST_ITEMS:] = [len(items), hash(tuple(item for item in items if type(item) in (int, float, bool)))]
        return items
    if isinstance(value, MethodType | BuiltinMethodType | CellType | partial):
        return gc.get_referents(value)
    if isinstance(value, ModuleType):
        return _attributes(value) if _is_users(value) else []
    definition = value if isinstance(value, FunctionType | type) else type(value)
    if not _is_users(home := sys.modules.get(definition.__module__)):
        return _attributes(value) if isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)) else []
    if isinstance(value, FunctionType):
        return [*_attributes(value), value.__closure__, home]
    slots = (getattr(value, name, None) for name in getattr(type(value), "__slots__", ()))
    return [*_attributes(value), *slots, type(value), home]


def _is_small_array_on_host(value: Any) -> bool:
    """A graph on a GPU takes what is read from it as a constant."""
    if type(value) is torch.Tensor:
        return value.is_cpu and value.layout == torch.strided and value.numel() <= _MOST_ITEMS
    return isinstance(value, np.ndarray) and value.size <= _MOST_ITEMS


def _counters_and_generators(values: list[Any]) -> Iterator[Any]:
    seen = set()
    for value in values:
        if isinstance(value, Number):
            yield value
        elif _is_small_array_on_host(value):
            yield repr(value.tolist())  # as NaN would differ from itself
        elif isinstance(value, torch.Generator):
            yield value.get_state().tolist()
        elif isinstance(value, itertools.count | random.SystemRandom):  # neither can be pickled
            yield repr(value)
        elif isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
            yield pickle.dumps(value)
        elif id(value) not in seen:
            seen.add(id(value))
            values += _contents(value)


def host_state(network: nn.Module) -> list[Any]:
    """From its layers, their classes and those classes' files, whether these are installed or not."""
    kinds = dict.fromkeys(base for module in network.modules() for base in type(module).__mro__[:-1])
    own = [kind for kind in kinds if kind.__module__.partition(".")[0] not in ("torch", "bvcore")]
    owners = [*network.modules(), *own, *(sys.modules.get(kind.__module__) for kind in own)]
    values = [torch.default_generator, *(value for owner in owners for value in _attributes(owner))]
    return [random.getstate(), pickle.dumps(np.random.get_state()), *_counters_and_generators(values)]


@contextmanager
def calls_to(*functions: Callable[..., Any]) -> Iterator[list[Any]]:
    """Gains an entry for each. Unlike a profiler, this leaves all other code alone."""
    calls: list[Any] = []
    tool = next(number for number in (4, 3) if not monitoring.get_tool(number))
    monitoring.use_tool_id(tool, __name__)
    monitoring.register_callback(tool, monitoring.events.PY_START, lambda code, _: calls.append(code))
    try:
        for function in functions:
            monitoring.set_local_events(tool, function.__code__, monitoring.events.PY_START)
        yield calls
    finally:
        for function in functions:
            monitoring.set_local_events(tool, function.__code__, monitoring.events.NO_EVENTS)
        monitoring.free_tool_id(tool)


@contextmanager
def requiring_no_effects(network: nn.Module) -> Iterator[None]:
    before = host_state(network)
    # A generator that is made and dropped leaves no state. NumPy seeds its new ones by the first of these.
    with calls_to(random.SystemRandom.getrandbits, random.SystemRandom.random, random.Random.seed) as fresh_draws:
        yield
    if fresh_draws or host_state(network) != before:
        raise RuntimeError("its Python code may do something different at each step")
