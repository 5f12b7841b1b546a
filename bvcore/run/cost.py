"""Estimates of time, memory and disk. ``docs/speed.md`` says where the constants come from."""

import math
import statistics
from contextlib import suppress

from bvcore.errors import BvcoreError
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.catalog import NETWORKS
from bvcore.study.model import Setup
from bvcore.study.run import Run

START_SECONDS = {"cpu": 4, "cuda": 30}  # of a job, before its first step
_PACE_SAMPLE = 9
# The engine finds these widths from the network itself, which takes torch.
CPU_KERNELS_WIDTHS = {"resnet": 16, "vgg": 16, "bottleneck": 12, "resnext": 32, "mlp": 0}
_CPU_KERNELS_GAIN, _CPU_KERNELS_COMPILING_SECONDS = 3, 10


def _size(setup: Setup) -> tuple[int, float, float]:
    """Layers, parameters, and multiplications per example. A user's network is taken for an MLP or a ResNet18."""
    shape = setup.data.input_shape
    if setup.arch == "mlp" or len(shape) != 3:
        weights = setup.width * (math.prod(shape) + setup.data.num_outputs)
        return 2, weights, weights
    network = NETWORKS.get(setup.arch, NETWORKS["resnet18"])
    squared = (setup.width if setup.arch in NETWORKS else min(setup.width, 64)) ** 2
    return network.depth + 2, network.parameters * squared, network.multiplies * squared * shape[1] * shape[2] / 32**2


def _step_seconds(setup: Setup, device: str, packed: int = 1) -> float:
    """With torch's own layers."""
    layers, _, multiplies = _size(setup)
    work = multiplies * min(setup.recipe.batch_size, setup.train_size)
    if device == "cuda":
        calls, arithmetic = 7.9e-5 * layers, 5.7e-9 * math.sqrt(work)  # wider layers use the card better
    elif layers == 2:
        calls, arithmetic = 6e-4 / packed, 4.5e-11 * work
    else:
        calls, arithmetic = 1.3e-3 * layers / packed, 4.5e-11 * work + 3e-6 * math.sqrt(work)
    return calls + arithmetic


def training_seconds(setup: Setup, device: str, packed: int = 1) -> float:
    """For one of ``packed`` models, on an H100 or on one CPU core, before the run's ``pace`` corrects it."""
    seconds = _step_seconds(setup, device, packed) * setup.steps
    narrow = setup.arch in NETWORKS and setup.width <= CPU_KERNELS_WIDTHS[NETWORKS[setup.arch].family]
    if device == "cpu" and narrow and setup.recipe.batch_size % 64 == 0:
        return min(seconds, seconds / _CPU_KERNELS_GAIN + _CPU_KERNELS_COMPILING_SECONDS / packed)
    return seconds


def prediction_seconds(setup: Setup, device: str, examples: int) -> float:
    return _step_seconds(setup, device) * examples / setup.recipe.batch_size / 2


def memory_mb(setup: Setup, device: str, models: int) -> int:
    """Host memory: the libraries, a few copies of the data, the models' states, and on a CPU the activations."""
    layers, parameters, _ = _size(setup)
    numbers = math.prod(setup.data.input_shape)
    data = (setup.data.pool_size + setup.data.test_size) * numbers * (12 if setup.data.test_fingerprint else 4)
    activations = (device == "cpu") * 4 * layers * setup.recipe.batch_size * numbers * min(setup.width, 128)
    return round(4000 + (data + 32 * parameters * min(models, 32) + activations) / 1e6)


def prediction_bytes(setup: Setup, examples: int) -> float:
    return examples * (4 * setup.data.num_outputs + 8)


def model_bytes(setup: Setup) -> float:
    """Weights, training rows, test predictions, and the files' own overhead."""
    return 4 * _size(setup)[1] + 8 * setup.train_size + prediction_bytes(setup, setup.data.test_size) + 40_000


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
                ratios.append(facts["seconds"] / training_seconds(pack.setup, run.device, len(pack.models)))
    return float(statistics.median(ratios)) if ratios else 1.0
