"""Which tables and figures a study gets. They follow from its settings, so users write no plotting code."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bvcore.errors import BvcoreError, choices
from bvcore.study.catalog import NETWORKS
from bvcore.study.plan import Plan
from bvcore.study.published import is_published
from bvcore.study.schema import Experiment, Figure

THEORY_FIGURES = {
    "figure-01": "The three shapes of risk that a falling bias and a unimodal variance can add up to (schematic).",
    "figure-06": "The two-layer linear model at finite sizes, and its limit by Theorem 1.",
    "figure-22": "The two-layer linear network trained by gradient descent (dots), against Theorem 1 (lines).",
    "theory-corollaries": "The slope of bias² by Corollary 1, and the variance and its peak by Corollary 2.",
    "theory-designs": "One model and one risk, decomposed with the training inputs random or held fixed.",
    "theory-classical": "The classical trade-off in least squares and in ridge regression.",
}
_OF_THE_MAIN_TEST = ("sources", "epochs", "classes", "examples", "ranking", "ensembles")


@dataclass(frozen=True)
class View:
    """A figure of an experiment: how to draw it, and from which of the experiment's tables."""

    experiment: str
    caption: str
    kind: str = "curves"
    table: str = "decomposition"
    loss: str = "mse"
    x: str = "width"
    panels: tuple[str, ...] | None = None
    where: dict[str, Any] = field(default_factory=dict)


def depth_order(experiment: Experiment) -> list[str]:
    """The networks from shallow to deep, if they are several of one family."""
    families = {NETWORKS[arch].family if arch in NETWORKS else arch for arch in experiment.arch}
    comparable = len(experiment.arch) > 1 and len(families) == 1
    return sorted(experiment.arch, key=lambda arch: NETWORKS[arch].depth) if comparable else []


def analyses(plan: Plan, name: str) -> list[str]:
    """An experiment's tables besides ``decomposition``."""
    experiment = plan.study.experiments[name]
    wanted = {
        "verdicts": True,
        "depth": depth_order(experiment),
        "ood": set(experiment.test_sets) - {"test"},
        "seeds": experiment.first_seeds,
        "sources": experiment.replicates,
        "epochs": experiment.keep_epochs,
        "classes": experiment.per_example and not plan.facts.data[name].regression,
        "examples": experiment.per_example,
        "ranking": experiment.per_example,
        "ensembles": experiment.ensembles,
    }
    return [table for table, asked in wanted.items() if asked]


def tested_on(experiment: Experiment, table: str) -> str:
    """Words for a title, where the experiment has a test set that the table does not use."""
    is_unclear = table in _OF_THE_MAIN_TEST and experiment.test_sets != ("test",)
    return " on the test set “test”" if is_unclear else ""


def _own_views(plan: Plan, name: str) -> Iterator[tuple[str, View]]:
    experiment, tables = plan.study.experiments[name], analyses(plan, name)
    main = View(name, "Risk, bias² and variance against width, with 95% intervals.", loss=experiment.loss)
    yield name, main
    for setting in experiment.swept:
        if setting not in ("arch", "pool"):
            figure = f"{name}-{setting}-swept" if setting in tables else f"{name}-{setting}"
            yield figure, replace(main, x=setting, caption=f"The decomposition against {setting}.")
    if any(is_published(point.setup) for point in plan.points[name]) and "test" in experiment.test_sets:
        caption = "Beside the values read off the plots of Yang et al. (2020), which are good to about 0.002."
        yield f"{name}-published", View(name, caption, "published")
    further = {
        "depth": replace(main, x="depth", caption="The decomposition against depth."),
        "ood": replace(
            main, kind="ood", caption="The risk that a shifted test set adds, and the share of bias² in it."
        ),
        "seeds": replace(main, caption="Estimates from the first 1, 2, … seeds."),
        "sources": View(
            name, "The first seed's variance, from the sample, from training randomness and from both.", "sources"
        ),
        "epochs": replace(main, kind="epochs", caption="Bias² and variance over training time."),
        "classes": View(name, "Bias² and variance of each class, at the greatest width.", "classes"),
        "examples": View(name, "Bias² against variance of each test example, at the greatest width.", "examples"),
        "ranking": View(name, "The test images highest in bias² and in variance, at the greatest width.", "ranking"),
        "ensembles": View(name, "The risk to expect of an ensemble.", "ensembles"),
    }
    for table, view in further.items():
        if table in tables and (table != "ranking" or len(plan.facts.data[name].input_shape) == 3):
            caption = f"{view.caption.removesuffix('.')}{tested_on(experiment, table)}."
            yield f"{name}-{table}", replace(view, table=table, caption=caption)


def _asked_view(plan: Plan, name: str, figure: Figure) -> View:
    experiment = plan.study.experiments[figure.experiment]
    if figure.first_seeds and not experiment.first_seeds:
        raise BvcoreError(f"figures.{name}.first_seeds: set first_seeds: true in {figure.experiment} as well.")
    if plan.facts.data[figure.experiment].regression and figure.loss not in (None, "mse"):
        raise BvcoreError(f"figures.{name}.loss: regression has only mse. Remove it.")
    points, where = plan.points[figure.experiment], {}
    columns = {column: {point.columns[column] for point in points} for column in points[0].columns}
    columns["test_set"] = {test_set.name for test_set in points[0].test_sets}
    for column, text in figure.where.items():
        if column not in columns:
            raise BvcoreError(f"figures.{name}.where: the table has no column {column}. {choices(column, columns)}")
        matches = [value for value in columns[column] if _spells(text, value)]
        if not matches:
            known = sorted(map(str, columns[column]))
            raise BvcoreError(f"figures.{name}.where: no row has {column} {text}. {choices(text, known)}")
        where[column] = matches[0]
    table = "seeds" if figure.first_seeds else "decomposition"
    loss = figure.loss or experiment.loss
    return View(figure.experiment, figure.caption, "curves", table, loss, panels=figure.panels, where=where)


def _spells(text: str, value: Any) -> bool:
    if isinstance(value, str):
        return text in (value, value.partition(":")[0])  # cifar10c also finds a part of cifar10c
    try:
        return float(text) == value
    except ValueError:
        return False


def views(plan: Plan) -> dict[str, View]:
    """By file name."""
    found = [pair for name in plan.study.experiments for pair in _own_views(plan, name)]
    found += [(name, _asked_view(plan, name, figure)) for name, figure in plan.study.figures.items()]
    taken = set(THEORY_FIGURES)
    for name, _ in found:
        if name.lower() in taken:
            raise BvcoreError(f"two figures would be called {name}. Rename that experiment or figure.")
        taken.add(name.lower())
    return dict(found)
