"""Builds a user's network, so that each model has weights of its own."""

import copy
import importlib
import itertools
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bvcore.errors import BvcoreError
from bvcore.logs import enable_loggers
from bvcore.networks.randomness import leaving_generators_alone

Builder = Callable[[int, tuple[int, ...], int], nn.Module]


def _parts(network: nn.Module) -> set[object]:
    if not isinstance(network, nn.Module):
        raise BvcoreError(f"it returns {type(network).__name__}. Return an nn.Module.")
    return {*network.modules(), *network.parameters()}


@cache
def shared_parts(build: Builder, width: int, input_shape: tuple[int, ...], num_outputs: int) -> set[object]:
    """The layers and parameters that every call returns again, as when its module loads a backbone once."""
    with leaving_generators_alone():
        return _parts(build(width, input_shape, num_outputs)) & _parts(build(width, input_shape, num_outputs))


def _with_own_parts(network: nn.Module, shared: set[object]) -> nn.Module:
    """Only what is shared is copied, as a copy lacks hooks on gradients, and its closures lead to the original."""
    if network in shared:
        return copy.deepcopy(network)
    copies: dict[int, Any] = {}
    for module in [module for module in network.modules() if module not in shared]:
        for name, part in [*module._modules.items(), *module._parameters.items()]:
            if part in shared:
                setattr(module, name, copy.deepcopy(part, copies))
    return network


def _spell_out_pairs(network: nn.Module) -> None:
    """Torch accepts ``conv.stride = 1``, set afterwards. The engine expects pairs, as the constructor makes them."""
    for layer, name in itertools.product(network.modules(), ("stride", "padding", "dilation")):
        if type(layer) is nn.Conv2d and not isinstance(value := getattr(layer, name), str):
            setattr(layer, name, tuple(np.broadcast_to(value, 2).tolist()))


def _make_lazy_weights(network: nn.Module, input_shape: tuple[int, ...]) -> None:
    """Lazy layers get theirs on first use."""
    network.eval()
    before = {weights: weights.clone() for weights in network.parameters() if not nn.parameter.is_lazy(weights)}
    network(torch.zeros(2, *input_shape))
    if not all(weights.equal(earlier) for weights, earlier in before.items()):
        raise BvcoreError(
            "it has lazy layers, and weights that its first batch sets. Give the lazy layers their sizes."
        )
    network.train()


def build_own(build: Builder, width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    shared = shared_parts(build, width, tuple(input_shape), num_outputs)
    network = _with_own_parts(build(width, input_shape, num_outputs), shared)
    _spell_out_pairs(network)
    if any(map(nn.parameter.is_lazy, network.state_dict().values())):
        _make_lazy_weights(network, input_shape)
    # Its tensors may be constants of the user's module, which training would overwrite for all later models.
    network._apply(lambda tensor: tensor.to("cpu", copy=True))
    return network


def import_builder(arch: str) -> Builder:
    module, _, function = arch.partition(":")
    if (study_folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, study_folder)
    build = getattr(importlib.import_module(module), function)
    enable_loggers()
    return build
