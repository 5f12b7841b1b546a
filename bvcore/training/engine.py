"""Training without a workflow."""

from collections.abc import Sequence

from bvcore.data.dataset import Dataset
from bvcore.errors import BvcoreError
from bvcore.study.model import Model
from bvcore.training.group import Way
from bvcore.training.hardware import Hardware, find_hardware
from bvcore.training.state import State, initial_state
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way


def train(
    models: Sequence[Model], data: Dataset, hardware: Hardware | None = None, way: Way | None = None
) -> list[State]:
    """Train models of one setup to the end. Check each state's ``diverged_epoch``; its ``weights`` are a state dict."""
    if len({model.setup for model in models}) != 1:
        raise BvcoreError("Models that train together must have one setup. Train each setup on its own.")
    hardware = hardware or find_hardware(models[0].setup)
    way = way or choose_way(models, data, hardware)
    states = [initial_state(model) for model in models]
    for start in range(0, len(models), way.in_flight):
        wave = slice(start, start + way.in_flight)
        trainer = Trainer(models[wave], states[wave], data, way, hardware)
        while not trainer.finished:
            trainer.advance()
        trainer.save()
        del trainer  # so that the next one can reclaim it
    return states
