"""What is left to do, as it stands when a run begins."""

import math
from collections import defaultdict
from collections.abc import Collection
from itertools import product, starmap

from bvcore.errors import BvcoreError, count, duration
from bvcore.files import is_present
from bvcore.run import cost
from bvcore.store import forcing, predictions
from bvcore.store.layout import Results
from bvcore.store.progress import read_progress
from bvcore.study.model import Model, TestPart, TestSet
from bvcore.study.plan import Pack
from bvcore.study.rehearsal import LABEL
from bvcore.study.run import Run

_TIME_OF = {"cuda": "GPU time", "cpu": "CPU time"}


class Backlog:
    def __init__(self, run: Run) -> None:
        self.run, self.results = run, Results.of(run.study)
        self._finished: dict[Model, bool] = {}
        self._lacking: dict[tuple[Model, str], list[TestPart]] = {}

    def is_finished(self, model: Model) -> bool:
        if model not in self._finished:
            self._finished[model] = predictions.is_finished(self.results, model)
        return self._finished[model]

    def must_train(self, model: Model) -> bool:
        return not self.is_finished(model) or model.name in self.run.redo

    def mark_forced(self, trained: list[Model]) -> None:
        if names := [model.name for model in trained if model.name in self.run.redo]:
            forcing.mark_all(self.results.models, names, self.run.id)

    def lacking(self, model: Model, test_set: TestSet) -> list[TestPart]:
        """The parts of a test set that the model will have to predict from its stored weights."""
        if self.must_train(model):
            return [part for part in test_set.parts if part.group != "test"]
        if (model, test_set.key) not in self._lacking:
            try:
                parts = [p for p in test_set.parts if not is_present(predictions.locate(self.results, model, p))]
            except BvcoreError:  # a damaged file stops only its own tables, which name it
                parts = []
            self._lacking[model, test_set.key] = parts
        return self._lacking[model, test_set.key]

    def is_pending(self, models: list[Model], test_set: TestSet) -> bool:
        return any(self.must_train(model) or self.lacking(model, test_set) for model in models)

    def check_kept_epochs(self) -> None:
        for name in self.run.study.selected:
            wanted = set(self.run.study.experiments[name].keep_epochs or ())
            for point in self.run.plan.points[name] if wanted else ():
                for model in filter(self.is_finished, point.models):
                    tested = predictions.locate(self.results, model, point.main_test.parts[0])
                    same_test = tested == self.results.predictions(model)
                    kept = predictions.kept_epochs(self.results, model) if same_test else set()
                    if lacking := wanted - {model.setup.recipe.epochs} - kept:
                        raise BvcoreError(
                            f"{', '.join(self.run.files)}: experiments.{name}.keep_epochs: the finished model "
                            f"{model.name} did not keep epoch {min(lacking)} for these test examples. "
                            f"{predictions.EPOCHS_ADVICE}"
                        )

    def check_only_copies(self, prepared: Collection[str]) -> None:
        """Snakemake deletes the copy of any data that is ``prepared`` again, as under ``--forceall``."""
        for key, path in self.run.plan.own_files():
            from bvcore.data.fingerprints import source_files  # slow to import, and most studies do without

            if key in prepared and self.results.data(key).exists() and not source_files(path):
                raise BvcoreError(
                    f"{path} is gone, and preparing it again would delete the copy in {self.results.data(key)}. "
                    "Restore it, or force only later rules, as with --forcerun train."
                )

    def training_seconds(self, pack: Pack) -> float:
        """What the pack's job still has to do."""
        models = list(filter(self.must_train, pack.models))
        if not models:
            return 0
        steps_taken = sum(read_progress(self.results.folder(model)).step for model in models)
        each = cost.training_seconds(self.run, pack.setup, len(models)) * self.run.pace
        return cost.START_SECONDS[self.run.device] + each * (len(models) - steps_taken / pack.setup.steps)

    def stopped_at(self, pack: Pack) -> int:
        """The steps that its models had taken when a job of this run last ended on request, or 0."""
        notes = (read_progress(self.results.folder(model)) for model in pack.models)
        return sum(note.step for note in notes if note.run == self.run.id and note.cause and note.stopped)

    def summary(self, trained: Collection[Model] | None = None, evaluated: Collection[Model] = ()) -> list[str]:
        """The lines that open a run. Its targets may need only some models ``trained`` and ``evaluated``."""
        run, selected = self.run, self.run.study.selected
        models = run.plan.models(selected)
        to_do = set(filter(self.must_train, models))
        lines = [
            f"Study {', '.join(run.files)}{f' (a rehearsal on {LABEL})' if run.study.rehearsal else ''}: "
            + (", ".join(selected) if len(selected) < 5 else count(len(selected), "experiment")),
            f"{count(len(models), 'model')}: {len(models) - len(to_do):,} done, {len(to_do):,} to do",
        ]
        if left := sum(not self.is_finished(model) and self.results.predictions(model).exists() for model in to_do):
            lines.append(f"An earlier run forced {left:,} of those. {forcing.how_to_unmark(self.results.root)}")
        if trained is None:
            trained, evaluated = to_do, models
        elif to_do != set(trained):
            lines[1] += f", and your targets need {len(trained):,}"
        return lines + self._own_data() + self._estimate(set(trained), set(evaluated))

    def _own_data(self) -> list[str]:
        """How it was understood, so that a misreading shows before anything trains."""
        lines = {}
        for name in self.run.study.selected:
            source, data = self.run.study.experiments[name].dataset, self.run.facts.data[name]
            if not isinstance(source, str):
                outputs = (
                    count(data.num_outputs, "regression target") if data.regression else f"{data.num_outputs:,} classes"
                )
                sizes = f"{data.pool_size:,} training and {data.test_size:,} test examples"
                shape = " × ".join(map(str, data.input_shape))
                if not source.standardize:
                    shape += ", divided by 255" if data.bytes_per_number == 1 else ", not scaled"
                lines[data.key] = f"{source.path}: {sizes} of size {shape}, {outputs}"
        return list(lines.values())

    def _estimate(self, to_do: set[Model], evaluated: set[Model]) -> list[str]:
        run = self.run
        later: dict[Model, set[TestPart]] = defaultdict(set)  # to be predicted from stored weights
        for point in (point for name in run.study.selected for point in run.plan.points[name]):
            for model, test_set in product(evaluated.intersection(point.models), point.test_sets):
                later[model].update(self.lacking(model, test_set))
        examples = [(model.setup, part.size) for model, parts in later.items() for part in parts]
        if not to_do and not examples:
            return []

        disk = sum(cost.model_bytes(model.setup, len(run.plan.keep_epochs.get(model, ()))) for model in to_do)
        disk += sum(starmap(cost.prediction_bytes, examples))
        needed = {model.setup.data for model in to_do}
        disk += sum(data.input_bytes for data in needed if not self.results.data(data.key).exists())
        predicting = run.pace * sum(cost.prediction_seconds(run, setup, size) for setup, size in examples)
        on_disk = f"{disk / 1e9:,.1f} GB" if disk >= 1e9 else f"{math.ceil(disk / 1e6)} MB"
        lines = [f"Estimated to remain: {on_disk} of disk, and this much {_TIME_OF[run.device]}"]
        labels = {run.models_per_job: f"{run.models_per_job} per job:", 1: "one model per job:", None: "packed:"}
        for size, label in labels.items():
            packs = [pack for pack in run.plan.packs(size) if not to_do.isdisjoint(pack.models)]
            seconds = predicting + sum(map(self.training_seconds, packs))
            chosen = "  (this run)" if size == run.models_per_job else ""
            lines.append(f"  {label:<19}{duration(seconds)} in {count(len(packs), 'training job')}{chosen}")
        if run.pace == 1 and any(model.setup.code for model in to_do):
            lines.append("  For a network of your own, that is a guess until some of its models are done.")
        return lines
