"""The main table, and the tables that differ from it by one more column."""

import statistics
from collections.abc import Iterator

from bvcore.decomposition.estimate import TERMS
from bvcore.decomposition.estimators import estimate
from bvcore.store import predictions
from bvcore.study.catalog import NETWORKS
from bvcore.study.outputs import depth_order
from bvcore.study.plan import Point
from bvcore.tables.files import Row
from bvcore.tables.stored import StoredExperiment


def _rows(experiment: StoredExperiment, point: Point, seeds: int | None = None) -> Iterator[Row]:
    facts = [predictions.attributes(experiment.results, model) for row in point.by_seed[:seeds] for model in row]
    for test_set in point.test_sets:
        results = experiment.decompose(point, test_set, experiment.losses, seeds)
        for result in results:
            numbers = result.row()
            disagreement = numbers.pop("disagreement")
            yield {
                **point.columns,
                "test_set": test_set.name,
                **({"seeds": seeds} if seeds else {}),
                **numbers,
                "train_error": statistics.fmean(model["train_error"] for model in facts),
                "test_error": results[-1].risk,  # the 0-1 loss; in regression, the squared error
                "parameters": int(facts[0]["parameters"]),
                "models": result.models,
                "disagreement": disagreement,
            }


def decomposition_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        yield from _rows(experiment, point)


def seeds_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for seeds in range(1, experiment.settings.seeds + 1):
        for point in experiment.points:
            yield from _rows(experiment, point, seeds)


def epochs_rows(experiment: StoredExperiment) -> Iterator[Row]:
    for point in experiment.points:
        for epoch in sorted({*(experiment.settings.keep_epochs or ()), point.setup.recipe.epochs}):
            for result in estimate(*experiment.read_test(point, epoch=epoch), experiment.kind, experiment.losses):
                yield {**point.columns, "epoch": epoch, **result.row()}


def shallow_to_deep(experiment: StoredExperiment) -> list[list[Point]]:
    order = depth_order(experiment.settings)
    return [sorted(points, key=lambda point: order.index(point.setup.arch)) for points in experiment.grouped("arch")]


def depth_rows(experiment: StoredExperiment) -> Iterator[Row]:
    """Each network's terms, and their paired change from those of the shallowest network."""
    for points in shallow_to_deep(experiment):
        for test_set in points[0].test_sets:
            results = [experiment.headline(point, test_set) for point in points]
            for point, result in zip(points, results, strict=True):
                row = {**point.columns, "test_set": test_set.name, "depth": NETWORKS[point.setup.arch].depth}
                row |= result.row()
                for term in TERMS:
                    row |= (result.estimates[term] - results[0].estimates[term]).columns(f"{term}_change")
                yield row
