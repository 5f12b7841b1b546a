"""The four estimators, on inputs that have been checked. ``docs/science.md`` gives their formulas.

They work on a few examples at a time, in float64, laid out as (seeds, splits, classes, examples): memory stays
bounded, and every sum over models or classes is vectorised across examples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bvcore.decomposition.estimate import Decomposition, Estimate

Kind = Literal["logits", "probabilities", "classes", "values"]
_CHUNK_NUMBERS = 2**16
_MASKED = -1e6  # subtracting a lower log-probability from a sum would not bring the other terms back


def _log_sum_exp(scores: np.ndarray) -> np.ndarray:
    top = scores.max(-2, keepdims=True)
    return np.log(np.exp(scores - top).sum(-2)) + top[..., 0, :]


def _sum_of_others(terms: np.ndarray, axis: int) -> np.ndarray:
    if not (terms < _MASKED).any():
        return terms.sum(axis, keepdims=True) - terms
    places = np.arange(terms.shape[axis])
    return np.stack([terms.compress(places != place, axis).sum(axis) for place in places], axis)


def squared_length(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...cn,...cn->...n", vectors, vectors)


@dataclass
class Chunk:
    kind: Kind
    scores: np.ndarray
    labels: np.ndarray

    def at_label(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[..., self.labels, np.arange(len(self.labels))]

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        if self.kind == "logits":
            return self.scores - _log_sum_exp(self.scores)[..., None, :]
        with np.errstate(divide="ignore"):
            return np.log(self.outputs)

    @cached_property
    def outputs(self) -> np.ndarray:
        if self.kind == "logits":
            return np.exp(self.log_probabilities)
        return self.scores / self.scores.sum(-2, keepdims=True) if self.kind == "probabilities" else self.scores

    @property
    def targets(self) -> np.ndarray:
        return self.labels.T if self.kind == "values" else np.arange(self.scores.shape[-2])[:, None] == self.labels


def _renumbered(labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each example, only the classes that it meets get a number. Of a thousand, those are a handful."""
    classes = np.vstack([labels, predicted.reshape(-1, len(labels))])
    order = classes.argsort(0)
    ordered = np.take_along_axis(classes, order, 0)
    np.put_along_axis(classes, order, (np.diff(ordered, axis=0, prepend=ordered[:1]) > 0).cumsum(0), 0)
    return classes[0], classes[1:].reshape(predicted.shape)


def chunks(labels: np.ndarray, predictions: np.ndarray, kind: Kind) -> Iterator[Chunk]:
    """``predictions`` is (seeds, splits, examples, classes), or (seeds, splits, examples) of class numbers."""
    if kind == "classes" and max(predictions.max(), labels.max()) > predictions[:, :, 0].size:
        labels, predictions = _renumbered(labels, predictions)
    classes = np.arange(max(predictions.max(), labels.max()) + 1) if kind == "classes" else predictions[0, 0, 0]
    size = max(32, _CHUNK_NUMBERS // (predictions[:, :, 0].size * (len(classes) if kind == "classes" else 1)))
    for start in range(0, len(labels), size):
        part = predictions[:, :, start : start + size]
        scores = part[:, :, None] == classes[:, None] if kind == "classes" else part.swapaxes(2, 3)
        yield Chunk(kind, np.ascontiguousarray(scores, np.float64), labels[start : start + size])


class _Terms(NamedTuple):
    risk: np.ndarray  # (seeds, splits, examples)
    variance: np.ndarray  # (examples,)
    left_out: np.ndarray  # (units, examples): the variance without each seed, or with one seed without each split
    disagreement: float = np.nan


def _by_unit(per_model: np.ndarray) -> tuple[np.ndarray, int]:
    """Sums over the units that the jackknife leaves out, and the number of models that then remain."""
    seeds, splits = per_model.shape[:2]
    return (per_model.sum(1), (seeds - 1) * splits) if seeds > 1 else (per_model[0], splits - 1)


def _without_each_seed(by_seed: np.ndarray) -> np.ndarray:
    return _sum_of_others(by_seed, 0) / (len(by_seed) - 1)


def _mse(chunk: Chunk) -> _Terms:
    outputs = chunk.outputs
    seeds, splits = outputs.shape[:2]
    # Within each seed only: models of different seeds share training examples, and are not independent.
    spread = squared_length(outputs - outputs.mean(1, keepdims=True))
    by_seed = spread.sum(1) / (splits - 1)
    if seeds > 1:
        left_out = _without_each_seed(by_seed)
    else:
        left_out = (spread[0].sum(0) - spread[0] * splits / (splits - 1)) / max(1, splits - 2)
    return _Terms(squared_length(outputs - chunk.targets), by_seed.mean(0), left_out)


def _kl(chunk: Chunk) -> _Terms:
    # The mean KL divergence from the normalised geometric mean is minus the log of its normaliser.
    logs = chunk.log_probabilities
    units, remaining = _by_unit(logs)
    left_out = -_log_sum_exp(_sum_of_others(units, 0) / remaining)
    return _Terms(-chunk.at_label(logs), -_log_sum_exp(logs.mean((0, 1))), left_out)


def _kl_jackknife(chunk: Chunk) -> _Terms:
    logs = chunk.log_probabilities
    seeds, splits = logs.shape[:2]
    by_seed = splits * -_log_sum_exp(logs.mean(1))
    if splits == 2:  # one model alone has no variance
        without_each = np.zeros_like(logs[:, :, 0])
    else:
        without_each = -_log_sum_exp(_sum_of_others(logs, 1) / (splits - 1))
    by_seed -= (splits - 1) * without_each.mean(1)
    # With one seed: the correction's leading factor, since a second jackknife would cost splits² passes.
    left_out = _without_each_seed(by_seed) if seeds > 1 else without_each[0] * (splits - 1) / max(1, splits - 2)
    return _Terms(-chunk.at_label(logs), by_seed.mean(0), left_out)


def _winners(scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Tied classes share the win, so that no result depends on how classes are numbered."""
    top = scores >= scores.max(-2, keepdims=True) - tolerance
    return top / top.sum(-2, keepdims=True)


def _zero_one(chunk: Chunk) -> _Terms:
    votes = _winners(chunk.scores)
    errors = 1 - chunk.at_label(votes)
    counts = votes.sum((0, 1))
    unit_errors, remaining = _by_unit(errors)

    def vote_error(tally: np.ndarray) -> np.ndarray:
        return 1 - chunk.at_label(_winners(tally, tolerance=1e-9))

    left_out = _sum_of_others(unit_errors, 0) / remaining - vote_error(counts - _by_unit(votes)[0])
    disagreement = (1 - counts.max(0) / errors[..., 0].size).sum()
    variance = errors.mean((0, 1)) - vote_error(counts)
    return _Terms(errors, variance.round(13), left_out.round(13), disagreement)  # models that agree give exactly 0


ESTIMATORS: dict[str, Callable[[Chunk], _Terms]] = {
    "mse": _mse,
    "kl": _kl,
    "kl_jackknife": _kl_jackknife,
    "zero_one": _zero_one,
}


def estimate(labels: np.ndarray, predictions: np.ndarray, kind: Kind, losses: Sequence[str]) -> list[Decomposition]:
    """One decomposition for each loss, in one pass over the predictions."""
    examples, models = len(labels), predictions.shape[0] * predictions.shape[1]
    parts: dict[str, list] = {loss: [] for loss in losses}
    for chunk in chunks(labels, predictions, kind):
        for loss in losses:
            risk, variance, left_out, disagreement = ESTIMATORS[loss](chunk)
            parts[loss].append((risk.mean((0, 1)), variance, risk.sum(2), left_out.sum(1), disagreement))

    results = []
    for loss in losses:
        risks, variances, by_model, left_outs, disagreements = zip(*parts[loss], strict=True)
        units, remaining = _by_unit(np.sum(by_model, axis=0) / examples)
        known = slice(None if models > 2 else 0)  # leaving one of two models out leaves nothing to compare
        risk_estimate = Estimate(np.concatenate(risks), (_sum_of_others(units, 0) / remaining)[known])
        variance_estimate = Estimate(np.concatenate(variances), np.sum(left_outs, axis=0)[known] / examples)
        if loss == "zero_one" and models == 2:  # it would be 0 whatever they predict
            variance_estimate *= np.nan
        results.append(Decomposition(loss, models, risk_estimate, variance_estimate, sum(disagreements) / examples))
    return results
