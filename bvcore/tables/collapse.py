"""Notices a recipe under which the models learn next to nothing. Their numbers are right, and easily misread."""

import numpy as np

from bvcore.decomposition.estimators import chunks
from bvcore.study import rehearsal
from bvcore.study.plan import Point
from bvcore.tables.stored import StoredExperiment

CLAIM = "The models learn"
_LEAST_SPREAD = 0.02  # of a model's outputs over the examples, as a share of the targets' variance
_EXAMPLES = 2000
_MANY_CLASSES = 10


def collapse(experiment: StoredExperiment, point: Point) -> str:
    """What is wrong, if most of the point's models give almost one prediction for all examples."""
    data = point.setup.data
    if data.name.startswith(rehearsal.PREFIX):
        return ""
    labels, predictions = experiment.read_test(point)
    some = np.random.default_rng(0).permutation(len(labels))[:_EXAMPLES]
    parts = list(chunks(labels[some], predictions[:, :, some], experiment.kind))
    spread, wanted = (
        np.concatenate([getattr(part, name) for part in parts], -1).var(-1).sum(-1) for name in ("outputs", "targets")
    )
    if (constant := np.count_nonzero(spread < _LEAST_SPREAD * wanted)) <= spread.size / 2:
        return ""
    is_slow = not data.regression and point.setup.recipe.loss == "mse" and data.num_outputs > _MANY_CLASSES
    mend = "With this many classes, try training.loss: cross_entropy" if is_slow else "Try another training.lr"
    where = " and ".join(f"{name} {point.columns[name]}" for name in ("width", *experiment.settings.swept))
    found = f"{constant} of {spread.size} models predict almost the same for every example"
    return f"At {where}, {found}. {mend}, or more epochs."
