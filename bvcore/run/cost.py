"""Estimates of time and disk. ``docs/speed.md`` says where the constants come from."""

import math
import statistics
from contextlib import suppress
from typing import NamedTuple

from bvcore.errors import BvcoreError
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Setup
from bvcore.study.plan import Point
from bvcore.study.run import Run
from bvcore.study.schema import Experiment

START_SECONDS = {"cpu": 4, "cuda": 30}  # of a job, before its first step
_PACE_SAMPLE = 9
# On any CPU. The engine finds these widths from the network itself, which takes torch.
CPU_KERNELS_WIDTHS = {"resnet": 16, "vgg": 16, "bottleneck": 12, "resnext": 32, "mlp": math.inf}
_CPU_KERNELS_GAIN, _CPU_KERNELS_COMPILING_SECONDS = 3, 10


class Size(NamedTuple):
    layers: int
    parameters: float
    multiplies: float  # per step
    activations: float  # of convolutions, per step


def size_of(setup: Setup) -> Size:
    """A user's network is taken for an MLP or a ResNet18."""
    shape, batch = setup.data.input_shape, setup.largest_batch
    if setup.arch == "mlp" or len(shape) != 3:
        weights = setup.width * (math.prod(shape) + setup.data.num_outputs)
        return Size(2, weights, weights * batch, 0)
    network = NETWORKS.get(setup.arch, NETWORKS["resnet18"])
    width = setup.width if setup.arch in NETWORKS else min(setup.width, 64)
    images = batch * shape[1] * shape[2] / 32**2
    per_image = network.multiplies * width**2, network.activations * width
    return Size(network.depth + 2, network.parameters * width**2, *(images * count for count in per_image))


def _step_on_torchs_layers(size: Size, device: str, packed: int = 1) -> float:
    if device == "cuda":
        calls, arithmetic = 7.9e-5 * size.layers, 5.7e-9 * math.sqrt(size.multiplies)  # wide layers use the card better
    elif size.layers == 2:
        calls, arithmetic = 6e-4, 4.5e-11 * size.multiplies
    else:
        calls, arithmetic = 1.3e-3 * size.layers, 4.5e-11 * size.multiplies + 3e-6 * math.sqrt(size.multiplies)
    return calls / packed + arithmetic


def _step_on_gpu_kernels(size: Size, packed: int) -> float:
    return (3.1e-4 + 8.9e-6 * size.layers) / packed + 9.8e-12 * size.activations + 1.16e-14 * size.multiplies


def training_seconds(run: Run, setup: Setup, packed: int = 1) -> float:
    """For one of ``packed`` models, on an H100 or on one CPU core, before the run's ``pace`` corrects it."""
    size = size_of(setup)
    if setup.arch not in NETWORKS:  # it may be one that cannot be fused
        return _step_on_torchs_layers(size, run.device) * setup.steps
    if run.device == "cuda" and size.activations and run.study.precision == "auto" and not setup.data.regression:
        return _step_on_gpu_kernels(size, packed) * setup.steps
    seconds = _step_on_torchs_layers(size, run.device, packed) * setup.steps
    narrow = setup.width <= CPU_KERNELS_WIDTHS[NETWORKS[setup.arch].family]
    if run.device == "cpu" and narrow and setup.recipe.batch_size % 64 == 0:
        return min(seconds, seconds / _CPU_KERNELS_GAIN + _CPU_KERNELS_COMPILING_SECONDS / packed)
    return seconds


def prediction_seconds(run: Run, setup: Setup, examples: int) -> float:
    return _step_on_torchs_layers(size_of(setup), run.device) * examples / setup.recipe.batch_size / 2


def analysis_seconds(experiment: Experiment, points: list[Point]) -> float:
    """For the table that goes through the predictions most often."""
    point = points[0]
    examples = sum(part.size for test_set in {point.main_test, *point.test_sets} for part in test_set.parts)
    passes = max(1 + len(experiment.keep_epochs or ()), experiment.first_seeds * (experiment.seeds + 1) / 2)
    numbers = len(point.models + point.replicates) * examples * point.setup.data.num_outputs
    return len(points) * (5 + 1e-7 * passes * numbers)


def prediction_bytes(setup: Setup, examples: int) -> float:
    return examples * (4 * setup.data.num_outputs + 8)


def model_bytes(setup: Setup, kept_epochs: int) -> float:
    """Weights, training rows, test predictions, and the files' own overhead."""
    predicted = prediction_bytes(setup, (1 + kept_epochs) * setup.data.test_size)
    return 4 * size_of(setup).parameters + 8 * setup.train_size + predicted + 40_000


def measured_pace(run: Run) -> float:
    """How much longer than estimated a few of the study's finished models took, on this kind of device."""
    results = Results.of(run.study)
    done = [
        pack
        for pack in run.training_packs.values()
        if pack.setup.steps >= 500 and results.predictions(pack.models[0]).exists()  # short ones are all start-up
    ]
    ratios = []
    for pack in done[:: len(done) // _PACE_SAMPLE + 1]:
        with suppress(BvcoreError):
            facts = predictions.attributes(results, pack.models[0])
            if (facts["device"] == "cpu") == (run.device == "cpu"):
                packed = facts.get("packed", len(pack.models))
                ratios.append(facts["seconds"] / training_seconds(run, pack.setup, packed))
    return float(statistics.median(ratios)) if ratios else 1.0
