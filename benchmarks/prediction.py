"""The engine's predictions beside tuned PyTorch's, from images as they are stored to logits on the host."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.baselines import tuned_prediction
from benchmarks.problems import problem
from benchmarks.timing import Epoch, milliseconds, warm
from bvcore.training.prediction import Predictor
from bvcore.training.state import initial_state

_NETWORKS = [
    *(("resnet34", width) for width in (2, 10, 24)),
    *((arch, 12) for arch in ("resnet26b", "resnext29", "vgg11")),
]
_EXAMPLES = {"cpu": 4096, "cuda": 49_152}
_JOB = 750_000  # examples, as for one model on CIFAR-10-C


def rows(networks: Sequence[tuple[str, int]]) -> Iterator[dict[str, str]]:
    print("\nMicroseconds to predict one image")
    for arch, width in networks or _NETWORKS:
        (model, *_), data, hardware = problem(arch, width)
        x = np.resize(data.train_x, (_EXAMPLES[hardware.device.type], *data.train_x.shape[1:]))
        predictor = Predictor(model.setup, data.scaling, hardware, _JOB)
        engine: Epoch = partial(predictor, initial_state(model).weights, x)
        kinds = (False, True) if shutil.which("g++") else (False,)
        tuned = [tuned_prediction(model.setup, data, x, hardware, compiled) for compiled in kinds]
        ours, *theirs = milliseconds([warm(epoch, len(x)) for epoch in [engine, *tuned]], hardware)
        yield {
            "Network": f"{arch}, width {width}",
            "Tuned (eager, compiled)": ", ".join(f"{1000 * each:.4g}" for each in theirs),
            "Ours": f"{1000 * ours:.4g}",
            "× best tuned": f"{min(theirs) / ours:.1f}",
        }
