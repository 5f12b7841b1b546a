"""Puts a trained model, and its predictions, into the store."""

import hashlib
import io
import json
import pickle
import platform
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bvcore import __version__
from bvcore.data.dataset import Dataset, Examples
from bvcore.data.partition import training_set
from bvcore.errors import BvcoreError
from bvcore.files import open_result, write_bytes
from bvcore.store import predictions
from bvcore.store.layout import PREDICTIONS, WEIGHTS
from bvcore.study.model import Model, TestPart
from bvcore.study.plan import main_test
from bvcore.training.optimizer import learning_rate
from bvcore.training.prediction import Predictor
from bvcore.training.state import State


class DivergedError(BvcoreError):
    def __init__(self, epoch: int) -> None:
        super().__init__(f"diverged in epoch {epoch}. Lower training.lr, as to a tenth.")


def _error(labels: np.ndarray, logits: np.ndarray) -> float:
    """The error rate, with tied classes sharing the guess. In regression, the mean squared error."""
    if labels.ndim == 2:
        return float(np.square(logits.astype(np.float64) - labels).sum(1).mean())
    best = logits == logits.max(1, keepdims=True)
    return float(1 - (best[np.arange(len(labels)), labels] / best.sum(1)).mean())


def record(
    folder: Path, model: Model, state: State, data: Dataset, predictor: Predictor, attributes: dict[str, Any]
) -> None:
    setup, recipe = model.setup, model.setup.recipe
    rows, targets = training_set(model, data.train_y)
    logits = predictor(state.weights, data.test_x, state.counters)
    train_logits = predictor(state.weights, data.train_x[rows], state.counters, may_be_sorted=False)
    if not (np.isfinite(logits).all() and np.isfinite(train_logits).all()):
        raise DivergedError(recipe.epochs)
    arrays = {
        "test/logits": logits,
        "test/labels": data.test_y,
        "class_names": data.class_names,
        "train_indices": rows,
        "history/loss": state.loss_sums / setup.train_size,
        "history/lr": np.array([learning_rate(recipe, epoch) for epoch in range(recipe.epochs)]),
        **dict(zip(predictions.SCALING, data.scaling, strict=True)),
        **{f"epochs/{epoch}/logits": kept for epoch, kept in state.kept.items()},
    }
    weights = io.BytesIO()
    torch.save(state.weights, weights)
    attributes = attributes | {
        "weights_sha256": hashlib.sha256(weights.getbuffer()).hexdigest(),
        "test_key": main_test(setup.data).parts[0].key,
        "train_error": _error(targets, train_logits),
        "test_error": _error(data.test_y, logits),
        "parameters": sum(parameter.numel() for parameter in predictor.network.parameters()),
        "counters": json.dumps(state.counters),
        "seconds": state.seconds,
        "bvcore_version": __version__,
        "torch_version": str(torch.__version__),
        "python_version": platform.python_version(),
    }
    # predictions.h5 marks a model as done, so after a forced retraining it goes first and comes back last.
    for earlier in (folder / PREDICTIONS, *folder.glob("predictions-*.h5")):
        earlier.unlink(missing_ok=True)
    write_bytes(folder / WEIGHTS, weights.getbuffer())
    predictions.write(folder / PREDICTIONS, model, arrays, attributes)


def _stored_weights(path: Path, sha256: str | None) -> dict[str, torch.Tensor]:
    """Files from before 0.13.0 have no ``sha256``."""
    try:
        with open_result(path) as raw:
            if sha256 in (None, hashlib.sha256(raw.read()).hexdigest()):
                raw.seek(0)
                return torch.load(raw, weights_only=True)
        problem = f"is damaged, or from another training than {PREDICTIONS}"
    except (OSError, EOFError, KeyError, pickle.UnpicklingError, RuntimeError) as error:
        problem = f"is missing or damaged ({type(error).__name__})"
    raise BvcoreError(
        f"{path} {problem}. Restore it from a backup, or have the next run train it again: "
        f"rm -r {shlex.quote(str(path.parent))}"
    )


def record_later(path: Path, model: Model, part: TestPart, examples: Examples, predictor: Predictor) -> None:
    """Predict further test examples from a finished model's weights."""
    with predictions.opened(path.parent / PREDICTIONS, model) as file:  # names a model that failed or is damaged
        counters, run = json.loads(file.attrs.get("counters", "{}")), file.attrs["run"]
        sha256 = file.attrs.get("weights_sha256")
    weights = _stored_weights(path.parent / WEIGHTS, sha256)
    logits = predictor(weights, examples.x, counters, may_be_sorted=not part.corruption)  # severities stay apart
    arrays = {f"{part.group}/logits": logits, f"{part.group}/labels": examples.y, "class_names": examples.class_names}
    predictions.write(path, model, arrays, {"run": run})
