"""The paper's recipe on generated images, and the engine ready to be timed on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import torch

from bvcore.data import stand_in
from bvcore.data.dataset import Dataset
from bvcore.study.catalog import DATASETS
from bvcore.study.model import Model, Recipe, Setup
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware, find_hardware
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way

_generate = cache(stand_in.generate)


def problem(arch: str, width: int, precision: str = "auto") -> tuple[list[Model], Dataset, Hardware]:
    # A CPU would take minutes over a full epoch of a convolutional network.
    images = 25_000 if torch.cuda.is_available() else 1000
    name, size, count = ("mnist", 10_000, 5) if arch == "mlp" else ("cifar10", images, 6)
    facts = replace(DATASETS[name], pool_size=size * 2, test_size=1)
    setup = Setup(facts, arch, width, size, Recipe(augment=facts.augment))
    models = [Model(setup, *divmod(number, 2), number % 2) for number in range(count)]
    return models, _generate(facts), find_hardware(setup, precision=precision)


def warm_trainer(models: Sequence[Model], data: Dataset, hardware: Hardware) -> tuple[Trainer, Way]:
    """After one epoch, of as many models as its way trains at once."""
    way = choose_way(models, data, hardware)
    models = models[: way.in_flight]
    trainer = Trainer(models, [initial_state(model) for model in models], data, way, hardware)
    trainer.advance_by(trainer.setup.steps_per_epoch)
    return trainer, way
