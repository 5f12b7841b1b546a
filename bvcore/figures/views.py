"""Draws the figures that ``study.outputs`` lists."""

from collections.abc import Callable

import pandas as pd

from bvcore.data.dataset import Dataset
from bvcore.figures import beyond, curves, examples, shift, style
from bvcore.store.layout import Results
from bvcore.study.outputs import View, views
from bvcore.study.published import is_published
from bvcore.study.rehearsal import LABEL
from bvcore.study.run import Run
from bvcore.tables.files import read_table

_KINDS: dict[str, Callable[[pd.DataFrame, View], style.Drawing]] = {
    "curves": curves.curves,
    "published": curves.beside_published,
    "ood": shift.shift,
    "sources": beyond.sources,
    "epochs": beyond.epochs,
    "ensembles": beyond.ensembles,
    "classes": examples.classes,
    "examples": examples.examples,
}


def _published_rows(run: Run, view: View, table: pd.DataFrame) -> pd.DataFrame:
    points = [point for point in run.plan.points[view.experiment] if is_published(point.setup)]
    setups = pd.DataFrame([{**point.columns, "train_size": point.setup.train_size} for point in points])
    return table[table["test_set"] == "test"].merge(setups)


def draw(run: Run, view: View, table: pd.DataFrame, missing: str = "") -> style.Drawing | None:
    """None if the table has none of the view's rows."""
    for column, value in {"loss": view.loss, **view.where}.items():
        table = table[table[column] == value] if column in table else table
    if view.kind == "published":
        table = _published_rows(run, view, table)
    if table.empty:
        return None
    if view.kind == "ranking":
        data = Results.of(run.study).data(run.facts.data[view.experiment].key)
        drawing = examples.ranking(table, Dataset.load(data).test_x)
    else:
        drawing = _KINDS[view.kind](table, view)
    if notes := [f"Rehearsal on {LABEL}"] * run.study.rehearsal + [missing] * bool(missing):
        style.add_note(drawing.figure, "\n".join(notes))
    return drawing


def draw_stored(run: Run, name: str) -> None:
    results, view = Results.of(run.study), views(run.plan)[name]
    widest = run.study.experiments[view.experiment].widths[-1] if view.kind == "examples" else None  # spares memory
    drawing = draw(run, view, read_table(results.table(view.experiment, view.table), widest))
    assert drawing, "study.outputs lists only views that have rows"
    style.save(drawing, results.figure(name, "pdf"))
