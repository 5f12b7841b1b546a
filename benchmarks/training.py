"""The engine beside its alternatives: whole epochs, with augmentation and the short last batch."""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from benchmarks import baselines
from bvcore.data import stand_in
from bvcore.data.dataset import Dataset
from bvcore.study.catalog import DATASETS
from bvcore.study.model import Model, Recipe, Setup
from bvcore.training.hardware import Hardware, find_hardware
from bvcore.training.state import initial_state
from bvcore.training.trainer import Trainer
from bvcore.training.ways import choose_way

_NARROW = [(arch, width) for arch in ("resnet26b", "resnext29", "vgg11") for width in (3, 12)]
_ON_A_CPU = [("mlp", 7), ("mlp", 100), ("mlp", 1000), *(("resnet34", width) for width in (2, 5, 10)), *_NARROW]
_ON_A_GPU = [*_ON_A_CPU, ("resnet34", 32), ("resnet34", 64)]


def _engine(models: Sequence[Model], data: Dataset, hardware: Hardware) -> tuple[baselines.Epoch, int, str]:
    """An epoch of as many models as it trains at once, their number, and the way."""
    way = choose_way(models, data, hardware)
    models = models[: way.in_flight]
    trainer = Trainer(models, [initial_state(model) for model in models], data, way, hardware)

    def epoch() -> None:
        trainer.advance()
        while trainer.step % trainer.setup.steps_per_epoch:
            trainer.advance()

    return epoch, len(models), str(way)


def _best_seconds(epochs: Sequence[baselines.Epoch], hardware: Hardware) -> list[float]:
    """The contestants take turns, so that a busy spell of the machine hits all alike. The first turn warms up."""
    best, began, turn = [math.inf] * len(epochs), 0.0, 0
    while turn <= 3 or (time.perf_counter() - began < 10 and turn < 30):
        for index, epoch in enumerate(epochs):
            start = time.perf_counter()
            epoch()
            if hardware.is_cuda:
                torch.cuda.synchronize()
            best[index] = min(best[index], time.perf_counter() - start) if turn else math.inf
        began, turn = began or time.perf_counter(), turn + 1
    return best


def rows(networks: Sequence[tuple[str, int]]) -> Iterator[dict[str, str]]:
    on_gpu = torch.cuda.is_available()
    device = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    print(f"\nMilliseconds per step of one model, on {device} with torch {torch.__version__}")
    for arch, width in networks or (_ON_A_GPU if on_gpu else _ON_A_CPU):
        # A CPU would take minutes over a full epoch of a convolutional network.
        name, size, count = ("mnist", 10_000, 5) if arch == "mlp" else ("cifar10", 25_000 if on_gpu else 1000, 6)
        facts = replace(DATASETS[name], pool_size=size * 2, test_size=1)
        setup = Setup(facts, arch, width, size, Recipe(augment=facts.augment))
        models = [Model(setup, *divmod(number, 2), number % 2) for number in range(count)]
        data, hardware = stand_in.generate(facts), find_hardware(setup)

        torch.compiler.reset()
        alone, _, _ = _engine(models[:1], data, hardware)
        packed, in_flight, way = _engine(models, data, hardware)
        forms = [False, True] if shutil.which("g++") else [False]
        tuned = [baselines.tuned(models[0], data, hardware, compiled) for compiled in forms]
        seconds = _best_seconds([baselines.data_loader(models[0], data, hardware), alone, packed, *tuned], hardware)
        loader_ms, alone_ms, packed_ms, *tuned_ms = (1000 * each / setup.steps_per_epoch for each in seconds)
        packed_ms /= in_flight
        yield {
            "Network": f"{arch}, width {width}",
            "DataLoader": f"{loader_ms:.3g}",
            "Tuned (eager, compiled)": ", ".join(f"{ms:.3g}" for ms in tuned_ms),
            "Ours, alone": f"{alone_ms:.3g}",
            "Ours, packed": f"{packed_ms:.3g}",
            "× DataLoader": f"{loader_ms / packed_ms:.1f}",
            "× best tuned": f"{min(tuned_ms) / packed_ms:.1f}",
            "Way": way,
        }
