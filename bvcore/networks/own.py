"""Builds a user's network, so that each model has weights of its own."""

import copy
import importlib
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch
from torch import nn

from bvcore.errors import BvcoreError
from bvcore.networks.randomness import leaving_generators_alone

Builder = Callable[[int, tuple[int, ...], int], nn.Module]


def _holders_of_state(network: nn.Module) -> set[object]:
    if not isinstance(network, nn.Module):
        raise BvcoreError(f"it returns {type(network).__name__}. Return an nn.Module.")
    return {*network.parameters(), *(layer for layer in network.modules() if list(layer.buffers(recurse=False)))}


@cache
def _shared_state(build: Builder, width: int, input_shape: tuple[int, ...], num_outputs: int) -> set[object]:
    """What every call returns again, as when its module loads a backbone once."""
    with leaving_generators_alone():
        first, second = (_holders_of_state(build(width, input_shape, num_outputs)) for _ in range(2))
    return first & second


def _complete(build: Builder, width: int, input_shape: tuple[int, ...], num_outputs: int) -> nn.Module:
    shared = _shared_state(build, width, tuple(input_shape), num_outputs)
    network = build(width, input_shape, num_outputs)
    if shared:  # its other parameters stay, as their copies would lack their hooks
        network = copy.deepcopy(network, {id(own): own for own in network.parameters() if own not in shared})
    if any(map(nn.parameter.is_lazy, network.state_dict().values())):  # lazy layers get their weights on first use
        network.eval()
        network(torch.zeros(2, *input_shape))
        network.train()
    # Its tensors may be constants of the user's module, which training would overwrite for all later models.
    network._apply(partial(torch.Tensor.to, device="cpu", copy=True))
    return network


def import_builder(arch: str) -> Builder:
    module, _, function = arch.partition(":")
    if (study_folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, study_folder)
    return partial(_complete, getattr(importlib.import_module(module), function))
