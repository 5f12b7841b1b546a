"""The paper's claims, tested on an experiment's numbers."""

import logging
from collections.abc import Iterator

from bvcore.decomposition import verdicts
from bvcore.decomposition.estimate import TERMS, Decomposition, mean
from bvcore.decomposition.verdicts import Curve, Verdict
from bvcore.study.model import TestSet
from bvcore.study.outputs import depth_order
from bvcore.study.plan import Point
from bvcore.tables import collapse
from bvcore.tables.decomposition import shallow_to_deep
from bvcore.tables.files import Row
from bvcore.tables.shift import ALL, added
from bvcore.tables.stored import StoredExperiment

logger = logging.getLogger(__name__)


def verdict_rows(experiment: StoredExperiment) -> Iterator[Row]:
    known: dict[tuple, Decomposition] = {}

    def result(point: Point, test_set: TestSet) -> Decomposition:
        if (point.setup, test_set) not in known:
            known[point.setup, test_set] = experiment.headline(point, test_set)
        return known[point.setup, test_set]

    def row(point: Point, test_set: TestSet, claim: str, verdict: Verdict) -> Row:
        columns = {name: value for name, value in point.columns.items() if name != "width"}
        return {
            **columns,
            "test_set": test_set.name,
            "loss": experiment.settings.loss,
            "claim": claim,
            **verdict._asdict(),
        }

    for points in experiment.grouped("width"):
        first, widths = points[0], [point.setup.width for point in points]
        if finding := collapse.collapse(experiment, points[-1]):  # narrow networks may well learn nothing
            logger.warning("%s: %s", first.columns["experiment"], finding)
            yield row(first, first.main_test, collapse.CLAIM, Verdict(verdicts.CONTRADICTED, finding))
        for test_set in first.test_sets:
            curves = {
                term: Curve(widths, [result(point, test_set).estimates[term] for point in points]) for term in TERMS
            }
            yield row(first, test_set, "Bias falls with width", verdicts.monotone(curves["bias2"], -1))
            yield row(first, test_set, "Variance is unimodal in width", verdicts.unimodal(curves["variance"]))
            yield row(
                first, test_set, "Risk is monotone, double-descent or unimodal", verdicts.risk_shape(curves["risk"])
            )
            if test_set.name != "test":
                risk, bias2 = (
                    mean([added(result(p, test_set), result(p, p.main_test), test_set, term) for p in points])
                    for term in ("risk", "bias2")
                )
                yield row(
                    first, test_set, "The out-of-distribution gap is mostly bias", verdicts.mostly_bias(risk, bias2)
                )

    if networks := depth_order(experiment.settings):
        by_setting: dict[tuple, list[list[Point]]] = {}
        for points in shallow_to_deep(experiment):
            setting = tuple(value for name, value in points[0].columns.items() if name != "width")
            by_setting.setdefault(setting, []).append(points)
        for by_width in by_setting.values():
            first = by_width[0][0]
            for test_set in first.test_sets:
                for claim, term, direction in (
                    ("Depth lowers bias", "bias2", -1),
                    ("Depth raises variance", "variance", 1),
                ):
                    by_depth = [
                        mean([result(p, test_set).estimates[term] for p in points])
                        for points in zip(*by_width, strict=True)
                    ]
                    verdict = verdicts.monotone(Curve(networks, by_depth), direction)
                    yield row(first, test_set, f"{claim}, averaged over widths", verdict) | {"arch": ALL}
