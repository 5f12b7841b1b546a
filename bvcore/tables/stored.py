"""An experiment's stored predictions, read one point and one block of examples at a time."""

from collections.abc import Collection, Iterator, Sequence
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
class Block:
    """The examples that are decomposed together: a whole test set, or one severity of one corruption."""

    part: TestPart
    rows: slice
    severity: int


def blocks(test_set: TestSet) -> Iterator[Block]:
    for part in test_set.parts:
        size = part.size // SEVERITIES if part.corruption else part.size
        for start in range(0, part.size, size):
            yield Block(part, slice(start, start + size), start // size + 1)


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

    def read(self, grid: list[list[Model]], block: Block, epoch: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Labels, and predictions whose first two axes are those of ``grid``."""
        models = [model for row in grid for model in row]
        labels, logits = zip(
            *(predictions.read_outputs(self.results, model, block.part, block.rows, epoch) for model in models),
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
        return self.read(point.crossed if crossed else point.by_seed, next(blocks(point.main_test)), epoch)

    def by_block(
        self, point: Point, test_set: TestSet, losses: Sequence[str], seeds: int | None = None
    ) -> dict[tuple[str, int], list[Decomposition]]:
        """By corruption and severity, one decomposition for each loss."""
        return {
            (block.part.corruption, block.severity): estimate(
                *self.read(point.by_seed[:seeds], block), self.kind, losses
            )
            for block in blocks(test_set)
        }

    def decompose(
        self, point: Point, test_set: TestSet, losses: Sequence[str], seeds: int | None = None
    ) -> list[Decomposition]:
        return [
            pooled(versions) for versions in zip(*self.by_block(point, test_set, losses, seeds).values(), strict=True)
        ]

    def headline(self, point: Point, test_set: TestSet) -> Decomposition:
        return self.decompose(point, test_set, [self.settings.loss])[0]
