"""Which classes and examples carry the bias and the variance, and how far seeds agree on that."""

import numpy as np

from bvcore.decomposition.estimate import Decomposition
from bvcore.decomposition.estimators import Kind, estimate

RANKED_TERMS = ("bias2", "variance")


def by_class(labels: np.ndarray, predictions: np.ndarray, kind: Kind, loss: str) -> dict[int, Decomposition]:
    members = {number: np.flatnonzero(labels == number) for number in np.unique(labels).tolist()}
    return {
        number: estimate(labels[rows], predictions[:, :, rows], kind, [loss])[0] for number, rows in members.items()
    }


def highest(values: np.ndarray, top: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:top]


def _membership(values: np.ndarray, top: int) -> np.ndarray:
    """Tied examples share the last places. Taking them in order would make any two seeds agree on them."""
    if np.isnan(values).any():
        return values
    least = values[highest(values, top)[-1]]
    above, tied = values > least, values == least
    return above + tied * (top - above.sum()) / tied.sum()


def top_by_seed(labels: np.ndarray, predictions: np.ndarray, kind: Kind, loss: str, top: int) -> dict[str, np.ndarray]:
    """How far each seed alone ranks each example among the highest, from 0 to 1, shaped (seeds, examples)."""
    terms = [estimate(labels, one_seed[None], kind, [loss])[0].per_example for one_seed in predictions]
    return {term: np.stack([_membership(seed[term], top) for seed in terms]) for term in RANKED_TERMS}


def agreement(chosen: np.ndarray) -> float:
    """The share that two seeds' choices have in common, averaged over all pairs of seeds."""
    in_common = np.square(chosen.sum(0)).sum() - np.square(chosen).sum()
    return float(in_common / ((len(chosen) - 1) * chosen.sum())) if len(chosen) > 1 else np.nan
