"""Where variance comes from: a two-way analysis of variance over splits and replicates."""

from dataclasses import dataclass

import numpy as np

from bvcore.decomposition.estimators import Kind, chunks, squared_length

SOURCES = ("sample", "training", "interaction")


@dataclass(frozen=True)
class VarianceSources:
    """Unbiased estimates, so a small one can come out below zero."""

    sample: float  # which examples were drawn
    training: float  # what one replicate's draws do alike on every sample: mostly the initial weights
    interaction: float  # what they do differently on each, as batch order and augmentation do

    @property
    def total(self) -> float:
        return self.sample + self.training + self.interaction

    def same_data_excess(self, size: int) -> float:
        """By how much the risk of an ensemble of ``size`` is higher if its members share one training set."""
        return self.sample * (1 - 1 / size)


def analyse(labels: np.ndarray, predictions: np.ndarray, kind: Kind) -> VarianceSources:
    """``predictions`` has the axes (splits, replicates, examples, ...)."""
    splits, replicates = predictions.shape[:2]
    squares = np.zeros(3)
    for chunk in chunks(labels, predictions, kind):
        centred = chunk.outputs - chunk.outputs.mean((0, 1))
        by_split, by_replicate = centred.mean(1, keepdims=True), centred.mean(0, keepdims=True)
        squares += [squared_length(part).sum() for part in (by_split, by_replicate, centred - by_split - by_replicate)]
    between_splits, between_replicates, residual = (
        squares / len(labels) / [splits - 1, replicates - 1, (splits - 1) * (replicates - 1)]
    ).tolist()
    return VarianceSources(between_splits - residual / replicates, between_replicates - residual / splits, residual)
