"""The host memory that jobs need, in megabytes. ``docs/speed.md`` compares it with what they have used."""

import math
from pathlib import Path

from bvcore.files import digest, read_notes, write_notes
from bvcore.run.cost import prediction_bytes, size_of
from bvcore.store.layout import Results
from bvcore.study.model import Setup, TestSet
from bvcore.study.plan import Pack, Point
from bvcore.study.run import Run

_WITH_TORCH, _WITHOUT_TORCH = 4000, 1000
_MOST_AT_ONCE = 32  # models
_CPU_GROUP_BYTES = 4e9  # of activations; a CPU fuses no more models than fit in this


def _note(run: Run, setup: Setup) -> Path:
    network = [setup.arch, setup.code, setup.width, setup.data.input_shape, setup.data.num_outputs]
    return Results.of(run.study).cache / "networks" / f"{digest(network)}.json"


def note_parameters(run: Run, setup: Setup, parameters: int) -> None:
    """Of a user's network, which only a job can build."""
    write_notes(_note(run, setup), {"parameters": parameters})


def _networks_bytes(run: Run, setup: Setup, models: int) -> float:
    """Copies of the weights and their moments, and on a CPU the activations."""
    size, data = size_of(setup), setup.data
    parameters = (read_notes(_note(run, setup)) if setup.code else {}).get("parameters", size.parameters)
    by_layer = setup.largest_batch * (math.prod(data.input_shape) + setup.width + data.num_outputs)
    activations = 16 * (size.activations or by_layer) * (run.device == "cpu")
    return 40 * parameters * models + min(activations * models, max(activations, _CPU_GROUP_BYTES))


def for_training(run: Run, pack: Pack) -> float:
    setup, data, models = pack.setup, pack.setup.data, min(len(pack.models), _MOST_AT_ONCE)
    kept = max(len(run.plan.keep_epochs.get(model, ())) for model in pack.models) * data.test_size
    targets = data.regression * (data.pool_size + data.test_size + models * setup.train_size)
    outputs = 3 * (setup.train_size + data.test_size + targets) + (1 + 2 * models) * kept
    total = 3 * data.input_bytes + prediction_bytes(setup, outputs) + _networks_bytes(run, setup, models)
    return _WITH_TORCH + total / 1e6


def for_evaluation(run: Run, setup: Setup, test_set: TestSet) -> float:
    data, examples = setup.data, max(part.size for part in test_set.parts)
    inputs = max(data.input_bytes, examples * math.prod(data.input_shape) * data.bytes_per_number)
    return _WITH_TORCH + (3 * inputs + 3 * prediction_bytes(setup, examples) + _networks_bytes(run, setup, 1)) / 1e6


def for_analysis(points: list[Point]) -> float:
    """The predictions of one point at a time, and the per-example terms of all."""
    point = points[0]
    sizes = [max(part.size for part in test_set.parts) for test_set in (point.main_test, *point.test_sets)]
    numbers = len(point.models + point.replicates) * max(sizes) * point.setup.data.num_outputs
    return _WITHOUT_TORCH + (16 * numbers + 24 * len(points) * sum(sizes) + 400 * max(sizes)) / 1e6
