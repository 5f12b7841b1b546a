"""Where variance comes from, which examples carry it, and what an ensemble would gain. All by squared error."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from bvcore.decomposition import examples
from bvcore.decomposition.estimators import estimate
from bvcore.decomposition.sources import analyse
from bvcore.store import predictions
from bvcore.study.plan import Point
from bvcore.tables.files import Row
from bvcore.tables.stored import StoredExperiment

_TOP = 100


def _class_names(experiment: StoredExperiment, point: Point) -> list[str]:
    return predictions.class_names(experiment.results, point.models[0], point.main_test.parts[0])


def _class_columns(experiment: StoredExperiment, point: Point, labels: np.ndarray) -> list[Row]:
    names = _class_names(experiment, point)
    return [{"class": names[label]} if names else {} for label in labels]


def sources_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        sources = analyse(*experiment.read_test(point, crossed=True), experiment.kind)
        design = {"splits": len(point.crossed), "replicates": len(point.crossed[0])}
        yield {**point.columns, **asdict(sources), "total": sources.total, **design}


def ensembles_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        (result,) = experiment.decompose(point, point.main_test, ["mse"])
        # The replicates give only the sample's share, as their one seed may have more variance than the others.
        staying = np.nan
        if point.crossed:
            sources = analyse(*experiment.read_test(point, crossed=True), experiment.kind)
            staying = result.variance * sources.sample / (sources.total or 1)
        for size in sorted({1, *(experiment.settings.ensembles or ())}):
            fresh = result.ensemble(size)
            yield {
                **point.columns,
                "members": size,
                **fresh.columns("risk_fresh_data"),
                "risk_same_data": fresh.value + staying * (1 - 1 / size),
                "bias2": result.bias2,
            }


def classes_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        names = _class_names(experiment, point)
        for number, result in examples.by_class(*experiment.read_test(point), experiment.kind, "mse").items():
            numbers = {name: value for name, value in result.row().items() if name != "disagreement"}
            yield {
                **point.columns,
                "class": names[number],
                "examples": len(result.risk_estimate.per_example),
                **numbers,
            }


def examples_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        labels, outputs = experiment.read_test(point)
        terms = estimate(labels, outputs, experiment.kind, ["mse"])[0].per_example
        for example, named in enumerate(_class_columns(experiment, point, labels)):
            yield {
                **point.columns,
                "example": example,
                **named,
                **{t: float(values[example]) for t, values in terms.items()},
            }


def ranking_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        labels, outputs = experiment.read_test(point)
        top = min(_TOP, max(1, len(labels) // 10))
        terms = estimate(labels, outputs, experiment.kind, ["mse"])[0].per_example
        named = _class_columns(experiment, point, labels)
        for term, chosen in examples.top_by_seed(labels, outputs, experiment.kind, "mse", top).items():
            agreement = {"agreement": examples.agreement(chosen), "chance": top / len(labels)}
            for rank, example in enumerate(examples.highest(terms[term], top).tolist(), 1):
                yield {
                    **point.columns,
                    "term": term,
                    "rank": rank,
                    "example": example,
                    **named[example],
                    "value": float(terms[term][example]),
                    "seeds_in_top": round(chosen[:, example].sum()),
                    **agreement,
                }
