"""What a forward pass may change in Python. A trace or a captured graph would freeze it."""

import inspect
import pickle
import random
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from numbers import Number
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

_NOT_USERS = {"bvcore", "numpy", "torch", *sys.stdlib_module_names}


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
        return list(value.values() if isinstance(value, dict) else value)
    if inspect.ismethod(value) or inspect.isbuiltin(value):
        return [value.__self__]
    if isinstance(value, ModuleType):
        return _attributes(value) if _is_users(value) else []
    definition = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    if not _is_users(home := sys.modules.get(definition.__module__)):
        return _attributes(value) if isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)) else []
    enclosed = inspect.getclosurevars(value).nonlocals.values() if inspect.isfunction(value) else ()
    return [*_attributes(value), *enclosed, type(value), home]


def _counters_and_generators(values: list[Any]) -> Iterator[Any]:
    seen = set()
    for value in values:
        if isinstance(value, Number):
            yield value
        elif isinstance(value, torch.Tensor) and value.is_cpu and value.ndim == 0:  # a GPU takes it as a constant
            yield repr(value.item())  # as NaN would differ from itself
        elif isinstance(value, torch.Generator):
            yield value.get_state().tolist()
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
def called_modules() -> Iterator[set[str]]:
    """The names of those whose Python code runs meanwhile."""
    names, before = set[str](), sys.gettrace()
    sys.settrace(lambda frame, *_: names.add(frame.f_globals.get("__name__", "")))
    try:
        yield names
    finally:
        sys.settrace(before)
