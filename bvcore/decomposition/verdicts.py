"""The paper's claims, tested by paired differences with a Bonferroni correction."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from bvcore.decomposition.estimate import Estimate

SUPPORTED, CONTRADICTED, INCONCLUSIVE = "supported", "contradicted", "inconclusive"
_ALPHA = 0.05
_MORE_SEEDS = "More seeds would tell."
_NO_INTERVALS = "There are no intervals: that needs a second seed or a third split."


class Verdict(NamedTuple):
    verdict: str
    finding: str


def sign(difference: Estimate, tests: int = 1, strict: bool = True) -> int:
    """1 or −1 if the difference is significant as one of ``tests``, and else 0."""
    low, high = difference.interval(1 - _ALPHA / tests, strict)
    return (low > 0) - (high < 0)


class Curve:
    """Estimates along ``labels`` (widths or networks, in order), compared in pairs."""

    def __init__(self, labels: Sequence[object], estimates: Sequence[Estimate]) -> None:
        self.labels, self.estimates, self.last = labels, estimates, len(labels) - 1
        pairs = list(itertools.combinations(range(len(labels)), 2))
        self._moves = {
            strict: {pair: self.change(*pair, len(pairs), strict) for pair in pairs} for strict in (True, False)
        }

    def change(self, start: int, end: int, tests: int = 1, strict: bool = True) -> int:
        return sign(self.estimates[end] - self.estimates[start], tests, strict)

    def find(self, *moves: int, strict: bool = True) -> str:
        """Labels between which the curve makes these significant moves in turn, or "" if it does not."""
        paths = {start: [start] for start in range(len(self.labels))}
        for move in moves:
            paths = {b: [*paths[a], b] for (a, b), made in self._moves[strict].items() if made == move and a in paths}
        return " → ".join(str(self.labels[place]) for place in next(iter(paths.values()), []))

    def suspect(self, *moves: int) -> str:
        """Moves that prove nothing, but stand in the way of saying that there are none."""
        return self.find(*moves, strict=False)

    def _exceeds(self, place: int, other: int) -> bool:
        return self.change(other, place, tests=self.last) > 0

    @property
    def exceeds_both_ends(self) -> bool:
        return any(self._exceeds(inner, 0) and self._exceeds(inner, self.last) for inner in range(1, self.last))

    @property
    def peak(self) -> list[object]:
        """The highest point, and then the others that are not significantly below it."""
        places = range(len(self.labels))
        top = max(places, key=lambda place: self.estimates[place].value)
        level = [place for place in places if place != top and not self._exceeds(top, place)]
        return [self.labels[place] for place in (top, *level)]

    def unclear(self, finding: str) -> Verdict:
        if math.isnan(self.estimates[0].interval().low):
            finding = _NO_INTERVALS
        elif not self.last:
            finding = "There is only one width."
        return Verdict(INCONCLUSIVE, finding)


def _undecided(moves: str, where: str, subject: str = "It") -> Verdict:
    return Verdict(INCONCLUSIVE, f"{subject} may {moves} ({where}). {_MORE_SEEDS}")


def monotone(curve: Curve, direction: int) -> Verdict:
    """Does the curve fall (−1) or rise (1) from its first point to its last, and never significantly turn back?"""
    move, opposite = ("fall", "rise") if direction < 0 else ("rise", "fall")
    if against := curve.find(-direction):
        return Verdict(CONTRADICTED, f"It {opposite}s significantly: {against}.")
    if against := curve.suspect(-direction):
        return _undecided(opposite, against)
    if curve.change(0, curve.last) == direction:
        first, last = curve.estimates[0].value, curve.estimates[-1].value
        return Verdict(SUPPORTED, f"It {move}s from {first:.3g} to {last:.3g}, and nowhere {opposite}s significantly.")
    if seen := curve.change(0, curve.last, strict=False):  # as the tables' intervals show
        return _undecided(move if seen == direction else opposite, f"{curve.labels[0]} → {curve.labels[-1]}")
    return curve.unclear("The two ends do not differ significantly.")


def unimodal(curve: Curve) -> Verdict:
    if dip := curve.find(-1, 1):
        return Verdict(CONTRADICTED, f"It dips significantly: {dip}.")
    if dip := curve.suspect(-1, 1):
        return _undecided("dip", dip)
    if curve.exceeds_both_ends:
        top, *level = map(str, curve.peak)
        others = f", and is not significantly lower at {', '.join(level)}" if level else ""
        return Verdict(SUPPORTED, f"It peaks at width {top}{others}.")
    for inner in range(1, curve.last):
        if min(curve.change(end, inner, strict=False) for end in (0, curve.last)) > 0:
            return _undecided("peak", " → ".join(str(curve.labels[place]) for place in (0, inner, -1)))
    return curve.unclear("No inner width is significantly above both ends.")


def risk_shape(curve: Curve) -> Verdict:
    """Does the risk have one of the three shapes of the paper's Figure 1?"""
    if other := curve.find(1, -1, 1):
        return Verdict(CONTRADICTED, f"It rises, falls and rises again: {other}.")
    if other := curve.suspect(1, -1, 1):
        return _undecided("rise, fall and rise again", other)
    if double := curve.find(-1, 1, -1):
        return Verdict(SUPPORTED, f"Double descent: it falls, rises and falls ({double}).")
    if double := curve.suspect(-1, 1, -1):
        return _undecided("fall, rise and fall", double)
    if valley := curve.find(-1, 1):
        return Verdict(CONTRADICTED, f"It falls and rises, with no second descent at these widths: {valley}.")
    shapes = {"Unimodal": unimodal(curve), "Monotone": monotone(curve, -1)}
    for shape, found in shapes.items():
        if found.verdict == SUPPORTED:
            return Verdict(SUPPORTED, f"{shape}. {found.finding}")
    undecided = (found for found in shapes.values() if found.finding.endswith(_MORE_SEEDS))
    return next(undecided, curve.unclear("None of the three shapes is significant."))


def mostly_bias(added_risk: Estimate, added_bias: Estimate) -> Verdict:
    """Is more than half of the risk that a shifted test set adds bias²?"""
    if math.isnan(added_risk.interval().low):
        return Verdict(INCONCLUSIVE, _NO_INTERVALS)
    if sign(added_risk, tests=2) <= 0:
        if sign(added_risk, strict=False) > 0:  # as the tables' intervals show
            return _undecided("be higher than on the clean test set", f"by {added_risk.value:.3g}", "The risk")
        return Verdict(INCONCLUSIVE, "The risk is not significantly higher than on the clean test set.")
    verdict = {1: SUPPORTED, 0: INCONCLUSIVE, -1: CONTRADICTED}[sign(added_bias - added_risk * 0.5, tests=2)]
    share = added_bias.value / added_risk.value
    finding = f"Averaged over widths, {share:.0%} of the added risk of {added_risk.value:.3g} is bias²."
    return Verdict(verdict, f"{finding} It may be more or less than half." if verdict == INCONCLUSIVE else finding)
