"""The paper's claims, tested by paired differences with a Bonferroni correction."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from bvcore.decomposition.estimate import Estimate

SUPPORTED, CONTRADICTED, INCONCLUSIVE = "supported", "contradicted", "inconclusive"
_ALPHA = 0.05


class Verdict(NamedTuple):
    verdict: str
    finding: str


def sign(difference: Estimate, tests: int = 1) -> int:
    """1 or −1 if the difference is significant as one of ``tests``, and else 0."""
    low, high = difference.interval(1 - _ALPHA / tests)
    return (low > 0) - (high < 0)


class Curve:
    """Estimates along ``labels`` (widths or networks, in order), compared in every pair."""

    def __init__(self, labels: Sequence[object], estimates: Sequence[Estimate]) -> None:
        self.labels, self.estimates, self.last = labels, estimates, len(labels) - 1
        pairs = list(itertools.combinations(range(len(labels)), 2))
        self.change = {(a, b): sign(estimates[b] - estimates[a], len(pairs)) for a, b in pairs}

    def find(self, *moves: int) -> str:
        """Labels between which the curve makes these significant moves in turn, or "" if it does not."""
        paths = {start: [start] for start in range(len(self.labels))}
        for move in moves:
            paths = {b: [*paths[a], b] for (a, b), change in self.change.items() if change == move and a in paths}
        return " → ".join(str(self.labels[place]) for place in next(iter(paths.values()), []))

    @property
    def exceeds_both_ends(self) -> bool:
        return any(self.change[0, inner] > 0 > self.change[inner, self.last] for inner in range(1, self.last))

    @property
    def peak(self) -> list[object]:
        """The highest point, and then the others that are not significantly below it."""
        top = max(range(len(self.labels)), key=lambda place: self.estimates[place].value)
        level = [a if b == top else b for (a, b), change in self.change.items() if top in (a, b) and not change]
        return [self.labels[place] for place in (top, *level)]

    def unclear(self, finding: str) -> Verdict:
        if math.isnan(self.estimates[0].interval().low):
            finding = "There are no intervals: that needs a second seed or a third split."
        return Verdict(INCONCLUSIVE, finding)


def monotone(curve: Curve, direction: int) -> Verdict:
    """Does the curve fall (−1) or rise (1) from its first point to its last, and never significantly turn back?"""
    moves, opposite = ("falls", "rises") if direction < 0 else ("rises", "falls")
    if against := curve.find(-direction):
        return Verdict(CONTRADICTED, f"It {opposite} significantly: {against}.")
    if curve.change.get((0, curve.last)) == direction:
        first, last = curve.estimates[0].value, curve.estimates[-1].value
        return Verdict(SUPPORTED, f"It {moves} from {first:.3g} to {last:.3g}, and nowhere {opposite} significantly.")
    return curve.unclear("The two ends do not differ significantly.")


def unimodal(curve: Curve) -> Verdict:
    if dip := curve.find(-1, 1):
        return Verdict(CONTRADICTED, f"It dips significantly: {dip}.")
    if curve.exceeds_both_ends:
        top, *level = map(str, curve.peak)
        others = f", and is not significantly lower at {', '.join(level)}" if level else ""
        return Verdict(SUPPORTED, f"It peaks at width {top}{others}.")
    return curve.unclear("No inner width is significantly above both ends.")


def risk_shape(curve: Curve) -> Verdict:
    """Does the risk have one of the three shapes of the paper's Figure 1?"""
    if other := curve.find(1, -1, 1):
        return Verdict(CONTRADICTED, f"It rises, falls and rises again: {other}.")
    if double := curve.find(-1, 1, -1):
        return Verdict(SUPPORTED, f"Double descent: it falls, rises and falls ({double}).")
    if valley := curve.find(-1, 1):
        return Verdict(CONTRADICTED, f"It falls and rises, with no second descent at these widths: {valley}.")
    if curve.exceeds_both_ends:
        return Verdict(SUPPORTED, f"Unimodal. {unimodal(curve).finding}")
    if (falls := monotone(curve, -1)).verdict == SUPPORTED:
        return Verdict(SUPPORTED, f"Monotone. {falls.finding}")
    return curve.unclear("None of the three shapes is significant.")


def mostly_bias(added_risk: Estimate, added_bias: Estimate) -> Verdict:
    """Is more than half of the risk that a shifted test set adds bias²?"""
    if sign(added_risk, tests=2) <= 0:
        return Verdict(INCONCLUSIVE, "The risk is not significantly higher than on the clean test set.")
    verdict = {1: SUPPORTED, 0: INCONCLUSIVE, -1: CONTRADICTED}[sign(added_bias - added_risk * 0.5, tests=2)]
    share = added_bias.value / added_risk.value
    return Verdict(verdict, f"Averaged over widths, {share:.0%} of the added risk of {added_risk.value:.3g} is bias².")
