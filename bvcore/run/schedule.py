"""The answers that the rules need: each job's inputs and messages. ``job`` is anything with the job's wildcards."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from bvcore.errors import BvcoreError
from bvcore.files import write_bytes
from bvcore.run.backlog import Backlog
from bvcore.run.products import Products
from bvcore.store.layout import SNAPSHOT, Results
from bvcore.study.model import Model, TestSet
from bvcore.study.outputs import THEORY_FIGURES, analyses
from bvcore.study.plan import Facts
from bvcore.study.rehearsal import LABEL
from bvcore.study.run import Run

Inputs = dict[str, list[str]]


def _names(paths: Iterable[Path]) -> list[str]:
    return list(map(str, dict.fromkeys(paths)))


class Schedule:
    theory_figures = tuple(THEORY_FIGURES)

    def __init__(self, run: Run) -> None:
        self.run, self.results = run, Results.of(run.study)
        self.snapshot = self.results.runs / run.id / SNAPSHOT
        self.receipts = self.results.runs / run.id / "receipts"
        self.products = Products(run.plan)
        self.backlog = Backlog(run)

    @staticmethod
    def pattern(names: Iterable[str]) -> str:
        return "|".join(map(re.escape, names))

    @property
    def analyses(self) -> list[str]:
        return list(
            dict.fromkeys(table for name in self.run.study.experiments for table in analyses(self.run.plan, name))
        )

    def targets(self) -> list[str]:
        """Every file by name: Snakemake would overlook a missing one if only the report were asked for."""
        products = self.products.by_path
        return _names(
            path
            for first in (*products[self.results.report].needs, self.results.report)
            for path in products[first].paths
        )

    def theory_targets(self) -> list[str]:
        return _names(
            path for name in THEORY_FIGURES for path in self.products.by_path[self.results.figure(name, "pdf")].paths
        )

    def save(self, outputs: Collection[Path]) -> None:
        """Write the snapshot for the jobs, and the settings of each experiment that has tables or is about to."""
        run, facts, products = self.run, self.run.facts, self.products.by_path
        write_bytes(self.snapshot, run.model_dump_json(indent=1).encode())
        under_way = {products[path].owner for path in outputs if path in products}
        for name, experiment in run.study.experiments.items():
            if name not in under_way and not self.results.settings(name).exists():
                continue
            study = run.study.model_copy(update={"experiments": {name: experiment}, "run": None, "figures": {}})
            own = Facts({name: facts.data[name]}, {name: facts.own_tests[name]}, facts.code)
            alone = Run(id=run.id, files=run.files, study=study, facts=own)
            write_bytes(self.results.settings(name), alone.model_dump_json(indent=1).encode())

    # Inputs

    @cached_property
    def _trained_by(self) -> dict[Model, str]:
        return {model: name for name, pack in self.run.training_packs.items() for model in pack.models}

    @cached_property
    def _evaluated_by(self) -> dict[Model, str]:
        return {model: name for name, pack in self.run.evaluation_packs.items() for model in pack.models}

    @cached_property
    def by_predictions_path(self) -> dict[Path, Model]:
        return {self.results.predictions(model): model for model in self._trained_by}

    def model_input(self, model: Model) -> Path:
        """A model's file if it stands, and else the receipt of the job that will write it."""
        if self.backlog.must_train(model):
            return self.receipts / f"train/{self._trained_by[model]}"
        return self.results.predictions(model)

    def _prediction_inputs(self, model: Model, test_set: TestSet) -> list[Path]:
        if self.backlog.lacking(model, test_set):
            return [self.receipts / f"evaluate/{test_set.key}/{self._evaluated_by[model]}"]
        later = (
            [] if self.backlog.must_train(model) else [self.results.later_predictions(model, p) for p in test_set.parts]
        )
        return [self.model_input(model), *filter(Path.exists, later)]

    def _reads(self, path: Path) -> list[str]:
        if path not in self.products.by_path:  # the input of a user's own rule
            raise BvcoreError(f"{', '.join(self.run.files)} does not ask for {path}. Add that width or analysis to it.")
        reads = self.products.by_path[path].reads
        return _names(
            p for models, test_set in reads for model in models for p in self._prediction_inputs(model, test_set)
        )

    def predictions_for_width(self, job: Any) -> list[str]:
        return self._reads(self.results.width_table(job.experiment, job.width))

    def predictions_for_table(self, table: str) -> Callable[[Any], list[str]]:
        return lambda job: self._reads(self.results.table(job.experiment, table))

    def training_inputs(self, job: Any) -> Inputs:
        setup = self.run.training_packs[job.pack].setup
        tried = [self.receipts / "networks"] if self.run.facts.code else []
        return {"data": _names([self.results.data(setup.data.key)]), "networks": _names(tried)}

    def evaluation_inputs(self, job: Any) -> Inputs:
        pack, part = self.run.evaluation_packs[job.pack], self.run.plan.test_set(job.key).parts[0]
        copy = self.results.data(pack.setup.data.key if part.group == "test" else part.key)
        data = self.receipts / "corruptions" / job.key if part.corruption else copy
        return {"models": _names(map(self.model_input, pack.models)), "data": [str(data)]}

    def width_tables(self, job: Any) -> list[str]:
        return _names(self.products.by_path[self.results.table(job.experiment)].needs)

    def figure_inputs(self, job: Any) -> Inputs:
        view = self.products.views[job.figure]
        images = [self.results.data(self.run.facts.data[view.experiment].key)] if view.kind == "ranking" else []
        return {"table": _names([self.results.table(view.experiment, view.table)]), "images": _names(images)}

    def report_inputs(self, job: Any) -> list[str]:
        return [target for target in self.targets() if target != str(self.results.report)]

    # What people read

    def models_to_train(self, job: Any) -> str:
        models = filter(self.backlog.must_train, self.run.training_packs[job.pack].models)
        return "\n".join(f"    {self.results.predictions(model)}" for model in models)

    def category(self, job: Any) -> str:
        return self.products.views[job.figure].experiment

    def caption(self, job: Any) -> str:
        """Escaped, as Snakemake's report reads it as reStructuredText."""
        text = THEORY_FIGURES.get(job.figure) or self.products.views[job.figure].caption or job.figure
        labelled = text + (f" From {LABEL}." if self.run.study.rehearsal and job.figure not in THEORY_FIGURES else "")
        return re.sub(r"([^\w\s]|_)", r"\\\1", " ".join(labelled.split()))
