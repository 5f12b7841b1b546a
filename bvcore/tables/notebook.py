"""A study's results, opened for a notebook."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bvcore.errors import BvcoreError, choices
from bvcore.store.layout import Results
from bvcore.study.plan import Point
from bvcore.study.run import Run
from bvcore.tables.files import read_table
from bvcore.tables.stored import StoredExperiment

if TYPE_CHECKING:
    import pandas as pd


class Predictions(NamedTuple):
    labels: np.ndarray
    logits: np.ndarray  # (seeds, splits, examples, classes); in regression, the predicted values


@dataclass(frozen=True)
class StudyResults:
    """Wherever an experiment is asked for, it can be left out if there is only one."""

    folder: Path
    experiments: list[str]

    def _name(self, experiment: str | None) -> str:
        if experiment is None and len(self.experiments) == 1:
            return self.experiments[0]
        if experiment is None or experiment not in self.experiments:
            raise BvcoreError(f"Name an experiment of {self.folder}. {choices(experiment or '', self.experiments)}")
        return experiment

    def _stored(self, experiment: str | None) -> StoredExperiment:
        results = Results(self.folder)
        run = Run.load(results.settings(self._name(experiment)))
        (name,) = run.study.experiments  # its folder may have been renamed
        return StoredExperiment(results, run.study.experiments[name], run.plan.points[name])

    @staticmethod
    def _point(stored: StoredExperiment, where: dict[str, Any]) -> Point:
        points = [point for point in stored.points if where.items() <= point.columns.items()]
        if len(points) != 1:
            columns = {name: sorted({p.columns[name] for p in stored.points}) for name in stored.points[0].columns}
            offer = "; ".join(f"{name} from {values}" for name, values in columns.items() if name != "experiment")
            raise BvcoreError(f"{len(points)} points match {where}, and one must. Choose {offer}.")
        return points[0]

    def table(self, experiment: str | None = None, name: str = "decomposition") -> "pd.DataFrame":
        """``name`` is that of a CSV file in the experiment's folder, such as ``verdicts`` or ``sources``."""
        return read_table(Results(self.folder).table(self._name(experiment), name))

    def predictions(
        self, experiment: str | None = None, *, test_set: str = "test", epoch: int | None = None, **where: Any
    ) -> Predictions:
        """Of the point that ``where`` picks out by table columns, such as ``width=8, arch="resnet18"``.

        ``test_set`` can also be one corruption, such as ``cifar10c/fog``.
        """
        stored = self._stored(experiment)
        point = self._point(stored, where)
        every = {own.name: own.parts for own in (point.main_test, *point.test_sets)}
        every |= {name.partition(":")[0]: parts for name, parts in every.items()}  # cifar10c, for cifar10c:fog+snow
        every |= {part.group: (part,) for parts in every.values() for part in parts if part.corruption}
        if test_set not in every:
            raise BvcoreError(f"There is no test set {test_set}. {choices(test_set, every)}")
        labels, logits = zip(*(stored.read(point.by_seed, part, epoch) for part in every[test_set]), strict=True)
        return Predictions(np.concatenate(labels), np.concatenate(logits, axis=2))

    def replicates(self, experiment: str | None = None, **where: Any) -> Predictions:
        """With logits shaped (splits, replicates, examples, classes), for ``bvcore.variance_sources``."""
        stored = self._stored(experiment)
        if not stored.settings.replicates:
            raise BvcoreError("This experiment has no replicates. Set replicates: 3 in it, and run the workflow.")
        return Predictions(*stored.read_test(self._point(stored, where), crossed=True))

    def folders(self, experiment: str | None = None, **where: Any) -> list[list[Path]]:
        """The models' folders, by seed and split."""
        stored = self._stored(experiment)
        return [list(map(stored.results.folder, row)) for row in self._point(stored, where).by_seed]


def load(folder: str | PathLike[str] = ".") -> StudyResults:
    """Open a study's folder, or its ``results/``. Needs neither the study file, nor the data, nor torch."""
    for root in (Path(folder).expanduser() / "results", Path(folder).expanduser()):
        if names := Results(root).experiments():
            return StudyResults(root, names)
    raise BvcoreError(f"{folder} holds no results. Give the folder in which the workflow ran.")
