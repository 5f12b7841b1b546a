"""``report.html``: one page that needs no network and no other file."""

import base64
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bvcore import __version__
from bvcore.errors import duration
from bvcore.report.summary import distinguishing, readable
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.outputs import THEORY_FIGURES, analyses, tested_on, views
from bvcore.study.rehearsal import LABEL
from bvcore.study.run import Run
from bvcore.tables.files import read_table
from bvcore.tables.shift import ALL

_MOST_ROWS = 1000


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _figure(results: Results, name: str, caption: str) -> dict[str, Any]:
    png = results.figure(name, "png")
    pixels = int.from_bytes(png.read_bytes()[16:20])  # the width, from the header
    return {"name": name, "caption": caption, "png": _encoded(png), "width": pixels // 2}


def _cost(facts: list[dict[str, Any]]) -> str:
    seconds: Counter[str] = Counter()
    for model in facts:
        seconds[f"{model['device']} in {model['precision']}"] += model["seconds"]
    spent = " and ".join(f"{duration(total)} on {device}" for device, total in seconds.items())
    return f"{len(facts):,} models, trained in {spent}"


def _versions(facts: Iterable[dict[str, Any]], package: str) -> str:
    return " or ".join(dict.fromkeys(model[f"{package}_version"] for model in facts))


def _plain(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {name: _plain(value) for name, value in settings.items() if value is not None}
    return settings[0] if isinstance(settings, list) and len(settings) == 1 else settings


def _tables(run: Run, name: str) -> dict[str, pd.DataFrame]:
    """By title. Those with a row for each example, or too many rows to read, are only named."""
    results, experiment = Results.of(run.study), run.study.experiments[name]
    main = read_table(results.table(name)).groupby("loss", sort=False)
    tables = {f"decomposition ({loss})": rows for loss, rows in main}
    for analysis in analyses(run.plan, name):
        if analysis not in ("verdicts", "examples", "ranking"):
            table = read_table(results.table(name, analysis))
            if analysis in ("seeds", "epochs"):
                table = table[table["loss"] == experiment.loss]
            loss = table["loss"].iloc[0] if "loss" in table else "mse"
            title = f"{analysis} ({loss}){tested_on(experiment, analysis)}"
            tables[title] = table[table["severity"] == ALL] if analysis == "ood" else table
    return {title: readable(table) for title, table in tables.items() if len(table) <= _MOST_ROWS}


def _experiment(run: Run, name: str, figures: list[dict[str, Any]], cost: str) -> dict[str, Any]:
    results, experiment = Results.of(run.study), run.study.experiments[name]
    verdicts = read_table(results.table(name, "verdicts"))
    settings, setup = experiment.model_dump(mode="json"), run.plan.points[name][0].setup
    settings["train_size"] = sorted({point.setup.train_size for point in run.plan.points[name]})
    settings["training"]["augment"] = setup.recipe.augment
    return {
        "name": name,
        "loss": experiment.loss,
        "cost": cost,
        "figures": figures,
        "verdicts": verdicts.to_dict("records"),
        "verdict_columns": distinguishing(verdicts),
        "tally": Counter(verdicts["verdict"]),
        "tables": _tables(run, name),
        "files": [results.table(name, table) for table in ("decomposition", *analyses(run.plan, name))],
        "settings": yaml.safe_dump(_plain(settings), sort_keys=False, default_flow_style=None, allow_unicode=True),
    }


def render(run: Run) -> str:
    results, study, all_views = Results.of(run.study), run.study, views(run.plan)
    facts = {model: predictions.attributes(results, model) for model in run.plan.models(study.selected)}
    figures = {
        name: _figure(results, name, view.caption)
        for name, view in all_views.items()
        if view.experiment in study.selected
    }
    named = {name: figure for name, figure in figures.items() if name in study.figures}
    if study.theory:
        named |= {name: _figure(results, name, caption) for name, caption in THEORY_FIGURES.items()}
    experiments = [
        _experiment(
            run,
            name,
            [figure for key, figure in figures.items() if all_views[key].experiment == name and key not in named],
            _cost([facts[model] for model in run.plan.models((name,))]),
        )
        for name in study.selected
    ]
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html").render(
        files=", ".join(run.files),
        stand_in=LABEL if study.rehearsal else "",
        cost=_cost(list(facts.values())),
        trained_with={name: _versions(facts.values(), name) for name in ("bvcore", "torch")},
        version=__version__,
        experiments=experiments,
        named_figures=[named[name] for name in sorted(named)],
    )
