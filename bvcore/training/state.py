"""A model's training state, in the terms of its plain network."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from bvcore.data.partition import Purpose, random_stream
from bvcore.networks import build, builder
from bvcore.networks.counters import Counters
from bvcore.networks.randomness import leaving_generators_alone, seed_globally
from bvcore.study.model import Model, Setup


@dataclass
class State:
    """All that is needed to carry on. Random draws follow from the step, so they need no state."""

    weights: dict[str, Tensor]
    loss_sums: np.ndarray  # over the examples of each epoch
    step: int = 0
    moments: dict[str, Tensor] = field(default_factory=dict)  # the optimiser's
    kept: dict[int, np.ndarray] = field(default_factory=dict)  # test logits, by epoch
    counters: Counters = field(default_factory=dict)
    seconds: float = 0.0  # this model's share of its jobs' time

    @property
    def diverged_epoch(self) -> int | None:
        finite = np.isfinite(self.loss_sums)
        return None if finite.all() else int(finite.argmin()) + 1


def new_network(setup: Setup) -> nn.Module:
    return build(setup.arch, setup.width, setup.data.input_shape, setup.data.num_outputs)


def initial_network(model: Model) -> nn.Module:
    """With the model's own draws, also those that its state dict leaves out."""
    builder(model.setup.arch)  # imports a user's module, which may set a seed, before ours is set
    with leaving_generators_alone():
        seed_globally(random_stream(Purpose.WEIGHTS, model.seed, model.replicate).randint(2**31))
        return new_network(model.setup)


def initial_state(model: Model) -> State:
    return State(initial_network(model).state_dict(), np.zeros(model.setup.recipe.epochs))
