"""Everything that is made from predictions, and which of it no longer matches the study.

A ledger records the settings under which each file was made. A launch removes the files that differ from it before
any job starts, so a stale table survives neither a changed study nor a failed training.
"""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bvcore import __version__
from bvcore.errors import BvcoreError
from bvcore.files import digest, is_present, read_notes, write_json
from bvcore.store.layout import Results
from bvcore.study import outputs
from bvcore.study.model import Model, TestSet
from bvcore.study.plan import Plan, Point
from bvcore.study.run import Run

FIGURE_SUFFIXES = ("pdf", "png", "csv")
Reads = list[tuple[list[Model], TestSet]]


@dataclass(frozen=True)
class Product:
    paths: tuple[Path, ...]
    owner: str  # the experiment, if it belongs to one
    settings: Any
    needs: tuple[Path, ...] = ()  # other products
    reads: Reads | tuple[()] = ()  # predictions


def reads_of(points: list[Point], table: str) -> Reads:
    if table == "sources":
        return [(point.replicates, point.main_test) for point in points]
    reads = [(point.models, point.main_test) for point in points]
    if table == "ensembles":
        reads += [(point.replicates, point.main_test) for point in points]
    if table in ("decomposition", "verdicts", "depth", "ood", "seeds"):
        reads += [(point.models, test_set) for point in points for test_set in point.test_sets]
    return reads


class Products:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._results = plan, Results.of(plan.study)
        self._ledger = self._results.ledger
        self.views = outputs.views(plan)
        self.by_path: dict[Path, Product] = {}  # in an order in which they could be made
        for product in self._all():
            self.by_path[product.paths[0]] = product

    def _figure(self, name: str) -> tuple[Path, ...]:
        return tuple(self._results.figure(name, suffix) for suffix in FIGURE_SUFFIXES)

    def _all(self) -> Iterator[Product]:
        plan, results, study = self._plan, self._results, self._plan.study
        for name, experiment in study.experiments.items():
            for width in experiment.widths:
                points = plan.points_at(name, width)
                rows = [[p.columns, [m.name for m in p.models], [(t.name, t.key) for t in p.test_sets]] for p in points]
                yield Product((results.width_table(name, width),), name, rows, reads=reads_of(points, "decomposition"))
            widths = tuple(results.width_table(name, width) for width in experiment.widths)
            yield Product((results.table(name),), name, None, widths)
            settings = [experiment.model_dump(mode="json"), [self._signature(self.by_path[path]) for path in widths]]
            for table in outputs.analyses(plan, name):
                yield Product((results.table(name, table),), name, settings, reads=reads_of(plan.points[name], table))
        for name, view in self.views.items():
            plotted = results.table(view.experiment, view.table)
            yield Product(self._figure(name), view.experiment, asdict(view), (plotted,))
        for name in outputs.THEORY_FIGURES:
            yield Product(self._figure(name), "", None)
        shown = [path for path, product in self.by_path.items() if self._is_selected(product)]
        yield Product(
            (results.report,), "", [study.experiments[n].model_dump(mode="json") for n in study.selected], tuple(shown)
        )

    def _is_selected(self, product: Product) -> bool:
        return product.owner in self._plan.study.selected if product.owner else self._plan.study.theory

    def _signature(self, product: Product) -> str:
        needs = [(str(path), self._signature(self.by_path[path])) for path in product.needs]
        return digest([__version__, product.settings, needs])

    def stale(self, is_pending: Callable[[list[Model], TestSet], bool], rebuilt: Collection[Path] = ()) -> set[Path]:
        """Files made under other settings, or from predictions or files that are about to be made again."""
        ledger, stale = read_notes(self._ledger), set[Path]()
        unrecorded = self._unrecorded(ledger)
        for path, product in self.by_path.items():
            entry = ledger.get(str(path), {})
            if (
                entry.get("signature") != self._signature(product)
                or product.owner in unrecorded
                or any(own in rebuilt for own in product.paths)
                or not stale.isdisjoint(product.needs)
                or any(is_pending(*read) for read in product.reads)
                or self._predates_a_copied_model(product)
            ):
                stale.update(product.paths)
        return stale

    def _predates_a_copied_model(self, product: Product) -> bool:
        """``rsync -a`` keeps a file's time, so Snakemake would miss a model that was retrained elsewhere."""
        with suppress(OSError):
            made = product.paths[0].stat()
            if made.st_mtime_ns == made.st_ctime_ns:  # or it came in a copy too
                models = {model for models, _ in product.reads for model in models}
                stored = (self._results.predictions(model).stat() for model in models)
                return any(file.st_mtime_ns <= made.st_mtime_ns < file.st_ctime_ns for file in stored)
        return False

    def _stored_plans(self, experiments: Iterable[str]) -> Iterator[tuple[str, Plan]]:
        for name in experiments:
            with suppress(BvcoreError):  # its own study writes damaged settings anew
                yield name, Run.load(self._results.settings(name)).plan

    def _describes(self, name: str, plan: Plan) -> bool:
        """The settings in a renamed folder describe the experiment that it was copied from."""
        return name in plan.points and Results.of(plan.study) == self._results

    def _made_under(self, name: str, plan: Plan) -> Iterator[Path]:
        """What the settings in this experiment's folder made. Of a renamed folder, only the files that it holds."""
        folder, original = self._results.settings(name).parent, Results.of(plan.study).settings(*plan.points).parent
        for path in Products(plan)._of_experiments():
            if path.is_relative_to(original):
                yield folder / path.relative_to(original)
            elif self._describes(name, plan):
                yield path

    def _others_sharing(self, models: Collection[Model]) -> Iterator[Plan]:
        """Of each experiment of another study file that has a table from any of these models."""
        results, names = self._results, {model.name for model in models}
        for name, plan in self._stored_plans(set(results.experiments()) - set(self._plan.points) if names else ()):
            if not self._describes(name, plan):
                continue
            analysed = any(is_present(results.table(name, table)) for table in outputs.analyses(plan, name))
            tabled = (p for p in plan.points[name] if is_present(results.width_table(name, p.setup.width)) or analysed)
            if any(model.name in names for point in tabled for model in point.models + point.replicates):
                yield plan

    def _unrecorded(self, ledger: dict[str, Any]) -> set[str]:
        """Experiments whose folder was copied in from elsewhere: a run writes the ledger and the settings together."""
        results = self._results
        recorded = {name: ledger.get(str(results.table(name)), {}).get("run") for name in self._plan.points}
        return {name for name, run in recorded.items() if read_notes(results.settings(name)).get("id", run) != run}

    def _of_experiments(self) -> Iterator[Path]:
        return (path for product in self.by_path.values() if product.owner for path in product.paths)

    def sweep(self, stale: Collection[Path], trained: Collection[Model], run: str) -> None:
        """Remove stale files, those of no study or of a deleted folder, and other studies' that rest on ``trained``."""
        earlier = self._results.cache / "products.json"  # where results from before 0.7.0 have theirs
        ledger, owners, stale = read_notes(self._ledger) or read_notes(earlier), set(self._plan.points), list(stale)
        for other in self._others_sharing(trained):
            owners.update(other.points)
            stale += Products(other)._of_experiments()  # the ledger names these too, unless it was deleted
        for name, stored in self._stored_plans(self._unrecorded(ledger)):
            stale += self._made_under(name, stored)
        named = {entry["owner"] for entry in ledger.values()} - {""}
        owners.update(name for name in named if not is_present(self._results.settings(name).parent))
        gone = [path for path, entry in ledger.items() if entry["owner"] in owners and Path(path) not in self.by_path]
        for path in (*stale, *(Path(file) for key in gone for file in ledger.pop(key)["files"])):
            path.unlink(missing_ok=True)
            if path.parent.name.startswith("width-"):
                with suppress(OSError):
                    path.parent.rmdir()
        shutil.rmtree(self._results.preview, ignore_errors=True)
        for path, product in self.by_path.items():
            files, signature = list(map(str, product.paths)), self._signature(product)
            ledger[str(path)] = {"signature": signature, "owner": product.owner, "files": files, "run": run}
        write_json(self._ledger, ledger)
