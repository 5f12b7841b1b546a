"""An experiment's stored predictions, read one point and one part of a test set at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bvcore.decomposition.estimate import Decomposition, pooled
from bvcore.decomposition.estimators import Kind, estimate
from bvcore.errors import BvcoreError
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.catalog import SEVERITIES
from bvcore.study.model import Model, TestPart, TestSet
from bvcore.study.plan import Point
from bvcore.study.run import Run
from bvcore.study.schema import LOSSES, Experiment


@dataclass(frozen=True)
class StoredExperiment:
    results: Results
    settings: Experiment
    points: list[Point]

    @classmethod
    def of(cls, run: Run, name: str, widths: Collection[int] | None = None) -> "StoredExperiment":
        points = [point for point in run.plan.points[name] if widths is None or point.setup.width in widths]
        return cls(Results.of(run.study), run.study.experiments[name], points)

    @property
    def kind(self) -> Kind:
        return "values" if self.points[0].setup.data.regression else "logits"

    @property
    def losses(self) -> tuple[str, ...]:
        return ("mse",) if self.kind == "values" else LOSSES

    def grouped(self, along: str) -> list[list[Point]]:
        """The points, in curves within which only the column ``along`` changes."""
        curves: dict[tuple, list[Point]] = {}
        for point in self.points:
            curves.setdefault(tuple(v for name, v in point.columns.items() if name != along), []).append(point)
        return list(curves.values())

    def read(self, grid: list[list[Model]], part: TestPart, epoch: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Labels, and predictions whose first two axes are those of ``grid``."""
        models = [model for row in grid for model in row]
        labels, logits = zip(
            *(predictions.read_outputs(self.results, model, part, epoch) for model in models),
            strict=True,
        )
        for model, own in zip(models, labels, strict=True):
            if not np.array_equal(own, labels[0]):
                folders = (self.results.folder(m) for m in (models[0], model))
                raise BvcoreError(
                    f"{' and '.join(map(str, folders))} were tested on different labels. Delete the wrong one."
                )
        return labels[0], np.reshape(logits, (len(grid), -1, *logits[0].shape))

    def read_test(self, point: Point, crossed: bool = False, epoch: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self.read(point.crossed if crossed else point.by_seed, point.main_test.parts[0], epoch)

    def by_version(
        self, point: Point, test_set: TestSet, losses: Sequence[str], seeds: int | None = None
    ) -> dict[tuple[str, int], list[Decomposition]]:
        """By corruption and severity, one decomposition for each loss."""
        results = {}
        for part in test_set.parts:
            labels, outputs = self.read(point.by_seed[:seeds], part)
            severities = SEVERITIES if part.corruption else 1
            versions = zip(np.split(labels, severities), np.split(outputs, severities, axis=2), strict=True)
            for severity, version in enumerate(versions, 1):
                results[part.corruption, severity] = estimate(*version, self.kind, losses)
        return results

    def decompose(
        self, point: Point, test_set: TestSet, losses: Sequence[str], seeds: int | None = None
    ) -> list[Decomposition]:
        return [
            pooled(versions) for versions in zip(*self.by_version(point, test_set, losses, seeds).values(), strict=True)
        ]

    def headline(self, point: Point, test_set: TestSet) -> Decomposition:
        return self.decompose(point, test_set, [self.settings.loss])[0]
