"""Estimates that carry what their intervals need, so that they can be averaged and compared in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bvcore.errors import BvcoreError

TERMS = ("risk", "bias2", "variance")


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """A mean over test examples. Sums and differences pair the examples, and the seeds."""

    per_example: np.ndarray
    left_out: np.ndarray  # the estimate without each seed in turn; with one seed, without each split

    @property
    def value(self) -> float:
        return float(self.per_example.mean())

    def interval(self, level: float = 0.95, strict: bool = False) -> Interval:
        """Adds the test set's sampling error to the jackknife's, with Welch-Satterthwaite degrees of freedom.

        Those are far too many when a few seeds agree by chance, which decides the far tails. ``strict`` gives each
        error its own t quantile instead (Banerjee, 1961): wider, but it holds at any level.
        """
        from scipy.special import stdtrit  # slow to import, and training jobs never get here

        if not 0 < level < 1:
            raise BvcoreError(f"level must lie between 0 and 1, as 0.95 does, not {level}.")
        examples, units = len(self.per_example), len(self.left_out)
        if min(examples, units) < 2:
            return Interval(np.nan, np.nan)
        squares = np.array([self.per_example.var(ddof=1) / examples, self.left_out.var() * (units - 1)])
        if (total := squares.sum()) == 0:
            return Interval(self.value, self.value)
        each = np.array([examples - 1, units - 1])
        freedom = each if strict else 1 / (np.square(squares / total) / each).sum()
        half = float(np.sqrt((np.square(stdtrit(freedom, (1 + level) / 2)) * squares).sum()))
        return Interval(self.value - half, self.value + half)

    def columns(self, name: str) -> dict[str, float]:
        low, high = self.interval()
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}

    def __add__(self, other: "Estimate") -> "Estimate":
        if (len(self.per_example), len(self.left_out)) != (len(other.per_example), len(other.left_out)):
            raise BvcoreError("Estimates are compared in pairs, so they need the same test examples and seeds.")
        return Estimate(self.per_example + other.per_example, self.left_out + other.left_out)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.per_example * factor, self.left_out * factor)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def minus_unpaired(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate that the same models give on other examples."""
        deviations = np.concatenate([(e.per_example - e.value) / len(e.per_example) for e in (self, other * -1)])
        return Estimate(self.value - other.value + deviations * len(deviations), self.left_out - other.left_out)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    return sum(estimates[1:], estimates[0]) * (1 / len(estimates))


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """``risk``, ``bias2`` and ``variance``, with their 95% intervals and per-example terms.

    An interval covers what unlimited seeds and test examples would give on this training pool. What cannot be
    estimated is NaN: the intervals of one seed with two splits, and the 0-1 bias and variance of two models.
    """

    loss: str
    models: int
    risk_estimate: Estimate
    variance_estimate: Estimate
    disagreement: float = np.nan  # for the 0-1 loss: the share of models that differ from the vote

    @property
    def estimates(self) -> dict[str, Estimate]:
        risk, variance = self.risk_estimate, self.variance_estimate
        bias2, units = risk - variance, len(variance.left_out)
        if self.loss == "zero_one" and self.models * (units - 1) == 2 * units:
            # The jackknife left two models, whose variance is 0 but for ties. The risk's spread stands in for its own.
            variance = replace(variance, left_out=risk.left_out)
        return {"risk": risk, "bias2": bias2, "variance": variance}

    @property
    def risk(self) -> float:
        return self.risk_estimate.value

    @property
    def bias2(self) -> float:
        return self.risk - self.variance

    @property
    def variance(self) -> float:
        return self.variance_estimate.value

    @property
    def intervals(self) -> dict[str, Interval]:
        return {term: estimate.interval() for term, estimate in self.estimates.items()}

    @property
    def per_example(self) -> dict[str, np.ndarray]:
        return {term: estimate.per_example for term, estimate in self.estimates.items()}

    def ensemble(self, size: int) -> Estimate:
        """The risk of the mean of ``size`` models, each trained on fresh data: bias² + variance / size."""
        if self.loss != "mse" or size < 1:
            raise BvcoreError("The risk of an ensemble follows from loss='mse', for 1 or more models.")
        return self.risk_estimate - self.variance_estimate * (1 - 1 / size)

    def row(self) -> dict[str, str | float]:
        """The numbers under the names that tables use."""
        values = {term: getattr(self, term) for term in TERMS}
        ends = {f"{term}_{end}": x for term, both in self.intervals.items() for end, x in both._asdict().items()}
        return {"loss": self.loss, **values, **ends, "disagreement": self.disagreement}

    def __repr__(self) -> str:
        terms = (f"{t}={getattr(self, t):.4g} [{low:.4g}, {high:.4g}]" for t, (low, high) in self.intervals.items())
        return f"Decomposition(loss={self.loss!r}, {', '.join(terms)})"


def pooled(versions: Sequence[Decomposition]) -> Decomposition:
    """Over several versions of the same examples, which together count as one example each."""
    return replace(
        versions[0],
        risk_estimate=mean([version.risk_estimate for version in versions]),
        variance_estimate=mean([version.variance_estimate for version in versions]),
        disagreement=float(np.mean([version.disagreement for version in versions])),
    )
