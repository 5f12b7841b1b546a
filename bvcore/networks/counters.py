"""Numbers that a network keeps as attributes and changes as it trains, such as the position of a schedule.

Its state dict lacks them, so they are stored beside it.
"""

import torch
from torch import nn

from bvcore.study.model import Setup

Counters = dict[str, float]


def own_numbers(network: nn.Module) -> Counters:
    return {
        f"{owner}.{name}": value
        for owner, module in network.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float) and name != "training"
    }


def changed_numbers(network: nn.Module, as_built: Counters) -> Counters:
    return dict(own_numbers(network).items() - as_built.items())


@torch.no_grad()
def restore_counters(network: nn.Module, counters: Counters, setup: Setup) -> None:
    """Into a new network. Load its state dict afterwards."""
    if counters:  # some may describe a cache, which one pass fills
        network(next(network.parameters()).new_ones(setup.largest_batch, *setup.data.input_shape))
    for path, value in counters.items():
        owner, _, name = path.rpartition(".")
        setattr(network.get_submodule(owner), name, value)
