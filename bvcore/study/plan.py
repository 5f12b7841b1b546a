"""A study, expanded into its models."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from bvcore.errors import BvcoreError
from bvcore.study import checks
from bvcore.study.catalog import CORRUPTIONS, POOLED_CORRUPTIONS, SEVERITIES, DataFacts
from bvcore.study.model import Model, Recipe, Setup, TestPart, TestSet
from bvcore.study.schema import Experiment, Study

MAX_MODELS = 50_000


@dataclass(frozen=True)
class Facts:
    """What a study's files held when it was read."""

    data: dict[str, DataFacts]  # by experiment
    own_tests: dict[str, dict[str, TestPart]] = field(default_factory=dict)  # by experiment and name
    code: dict[str, str] = field(default_factory=dict)  # the fingerprints of users' networks


@dataclass(frozen=True)
class Point:
    """One width of one curve of an experiment, and the models that measure it."""

    columns: dict[str, Any]  # what identifies its rows in a table
    setup: Setup
    by_seed: list[list[Model]]  # seeds × splits
    crossed: list[list[Model]]  # the first seed's splits × replicates; empty unless asked for
    test_sets: tuple[TestSet, ...]

    @property
    def models(self) -> list[Model]:
        return list(itertools.chain.from_iterable(self.by_seed))

    @property
    def main_test(self) -> TestSet:
        return main_test(self.setup.data)

    @property
    def replicates(self) -> list[Model]:
        return list(itertools.chain.from_iterable(self.crossed))


@dataclass(frozen=True)
class Pack:
    """The models of one job. They differ only in seed, split and replicate, and the same tables need them."""

    models: tuple[Model, ...]

    @property
    def name(self) -> str:
        return f"{self.models[0].name}+{len(self.models)}"

    @property
    def setup(self) -> Setup:
        return self.models[0].setup


def main_test(data: DataFacts) -> TestSet:
    key = f"test-{data.test_fingerprint}" if data.test_fingerprint else "test"
    return TestSet("test", (TestPart("test", key, data.test_size),))


def _corruptions(experiment: Experiment, data: DataFacts) -> TestSet:
    names = [name for name in CORRUPTIONS if name in (experiment.corruptions or POOLED_CORRUPTIONS)]
    parts = tuple(TestPart(f"cifar10c/{name}", f"cifar10c-{name}", SEVERITIES * data.test_size, name) for name in names)
    # Any other choice than the paper's pool says so wherever its numbers appear.
    return TestSet("cifar10c" if tuple(names) == POOLED_CORRUPTIONS else f"cifar10c:{'+'.join(names)}", parts)


def _model_count(experiment: Experiment) -> int:
    points = len(experiment.widths) * math.prod(map(len, experiment.axes.values()))
    replicates = experiment.replicates or 0
    return points * (experiment.splits * (experiment.seeds + replicates) - min(experiment.splits, replicates))


def check_size(study: Study) -> None:
    counts = {name: _model_count(experiment) for name, experiment in study.experiments.items()}
    if sum(counts.values()) > MAX_MODELS:
        raise BvcoreError(
            f"experiments.{max(counts, key=counts.__getitem__)}: the study asks for {sum(counts.values()):,} models, "
            f"and the limit is {MAX_MODELS:,}. Use fewer widths, splits or seeds, or several study files."
        )


class Plan:
    """Every point and model of a study. Raises ``BvcoreError`` if an experiment cannot be run."""

    def __init__(self, study: Study, facts: Facts) -> None:
        self.study, self.facts = study, facts
        self.points = {name: list(self._expand(name)) for name in study.experiments}
        self._check_shared_models()

    def _check_shared_models(self) -> None:
        """A model has one name, and so one ``test``, however many files hold its training examples."""
        for (name, data), (other, others) in itertools.combinations(self.facts.data.items(), 2):
            if data.name == others.name and data.key != others.key:
                first, second = ({model.name for model in self.models((each,))} for each in (name, other))
                if first & second:
                    raise BvcoreError(
                        f"experiments.{other}.dataset: it has the training examples of {name}, and so the same models, "
                        "but other test examples. Give both one dataset, and list the other file under test_sets."
                    )

    def test_sets(self, name: str) -> tuple[TestSet, ...]:
        experiment, data = self.study.experiments[name], self.facts.data[name]
        built_in = {"test": main_test(data), "cifar10c": _corruptions(experiment, data)}
        return tuple(
            built_in[entry]
            if isinstance(entry, str)
            else TestSet(entry.name, (self.facts.own_tests[name][entry.name],))
            for entry in experiment.test_sets
        )

    def test_set(self, key: str) -> TestSet:
        every = (found for name in self.points for found in (main_test(self.facts.data[name]), *self.test_sets(name)))
        return next(test_set for test_set in every if test_set.key == key)

    def own_files(self) -> Iterator[tuple[str, str]]:
        """The key and the path of each of the user's data sets and test sets."""
        for name, experiment in self.study.experiments.items():
            if not isinstance(experiment.dataset, str):
                yield self.facts.data[name].key, experiment.dataset.path
            for entry in experiment.test_sets:
                if not isinstance(entry, str):
                    yield self.facts.own_tests[name][entry.name].key, entry.path

    def _expand(self, name: str) -> Iterator[Point]:
        def refuse(problems: checks.Problems) -> None:
            for setting, problem in problems:
                raise BvcoreError(f"experiments.{name}.{setting}: {problem}")

        experiment, data = self.study.experiments[name], self.facts.data[name]
        refuse(checks.experiment_problems(experiment, data))
        axes, splits, test_sets = experiment.axes, range(experiment.splits), self.test_sets(name)
        sizes = {pool: checks.pool_size(data, pool) // experiment.splits for pool in experiment.pool}
        follows_pool = ["train_size"] * (not experiment.train_size and len(set(sizes.values())) > 1)
        for *values, width in itertools.product(*axes.values(), experiment.widths):
            chosen = {**dict(experiment.training), **dict(zip(axes, values, strict=True))}
            chosen["augment"] = data.augment if chosen["augment"] is None else chosen["augment"]
            chosen["train_size"] = chosen["train_size"] or sizes[chosen["pool"]]
            setup = Setup(
                data,
                chosen["arch"],
                width,
                chosen["train_size"],
                Recipe(**{setting.name: chosen[setting.name] for setting in fields(Recipe)}),
                chosen["label_noise"],
                chosen["pool"],
                experiment.stratify,
                self.facts.code.get(chosen["arch"], ""),
            )
            refuse(checks.setup_problems(setup, experiment.splits))
            shown = {setting: chosen[setting] for setting in ("arch", "label_noise", *experiment.swept, *follows_pool)}
            replicates = range(experiment.replicates or 0)
            yield Point(
                {"experiment": name, **shown, "width": width},
                setup,
                [[Model(setup, seed, split, split) for split in splits] for seed in range(experiment.seeds)],
                [[Model(setup, 0, split, replicate) for replicate in replicates] for split in splits if replicates],
                test_sets,
            )

    def points_at(self, name: str, width: int) -> list[Point]:
        return [point for point in self.points[name] if point.setup.width == width]

    def models(self, names: tuple[str, ...]) -> list[Model]:
        """The models of these experiments, each once."""
        points = [point for name in names for point in self.points[name]]
        return list(dict.fromkeys(model for point in points for model in point.models + point.replicates))

    @cached_property
    def keep_epochs(self) -> dict[Model, set[int]]:
        """The epochs before the last after which any experiment wants a model's predictions."""
        wanted: dict[Model, set[int]] = defaultdict(set)
        for name, experiment in self.study.experiments.items():
            for point in self.points[name] if experiment.keep_epochs else ():
                for model in point.models:
                    wanted[model] |= set(experiment.keep_epochs or ()) - {point.setup.recipe.epochs}
        return dict(wanted)

    def packs(self, size: int | None) -> list[Pack]:
        """Packs of up to ``size`` models. One that fails then stops only tables that need the failing model."""
        users: dict[Model, set[tuple[str, bool]]] = defaultdict(set)
        for name, points in self.points.items():
            for point in points:
                for model in point.models + point.replicates:
                    users[model].add((name, model.split == model.replicate))
        alike = defaultdict(list)
        for model, tables in users.items():
            alike[model.setup, frozenset(tables)].append(model)
        return [
            Pack(tuple(models[start : start + (size or len(models))]))
            for models in alike.values()
            for start in range(0, len(models), size or len(models))
        ]
