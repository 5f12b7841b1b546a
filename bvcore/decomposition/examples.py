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


def top_by_seed(labels: np.ndarray, predictions: np.ndarray, kind: Kind, loss: str, top: int) -> dict[str, np.ndarray]:
    """The examples that each seed alone ranks highest, shaped (seeds, top)."""
    terms = [estimate(labels, one_seed[None], kind, [loss])[0].per_example for one_seed in predictions]
    return {term: np.stack([highest(seed[term], top) for seed in terms]) for term in RANKED_TERMS}


def agreement(chosen: np.ndarray) -> float:
    """The share that two seeds' choices have in common, averaged over all pairs of seeds."""
    seeds, top = chosen.shape
    votes = np.bincount(chosen.ravel())
    return float((votes * (votes - 1)).sum() / (seeds * (seeds - 1) * top)) if seeds > 1 else np.nan
