"""The figures of a half-finished study, from the widths that are complete. Safe while the workflow runs."""

import shutil
from collections.abc import Iterator
from functools import cache

import pandas as pd

from bvcore.figures import style
from bvcore.figures.views import draw
from bvcore.run.backlog import Backlog
from bvcore.run.products import reads_of
from bvcore.study.outputs import views
from bvcore.study.run import Run
from bvcore.tables.analyses import ANALYSES
from bvcore.tables.files import labelled
from bvcore.tables.stored import StoredExperiment


def preview(run: Run) -> Iterator[str]:
    """Draws into ``results/preview/``, and yields a line about each figure."""
    backlog = Backlog(run)
    folder = backlog.results.preview
    shutil.rmtree(folder, ignore_errors=True)

    @cache
    def complete_part(name: str, table: str) -> tuple[pd.DataFrame, str]:
        widths = run.study.experiments[name].widths
        reads = {width: reads_of(run.plan.points_at(name, width), table) for width in widths}
        missing = [width for width in widths if any(backlog.is_pending(*read) for read in reads[width])]
        complete = [width for width in widths if width not in missing]
        drawn = complete[-1:] if table == "examples" else complete  # the others would only fill the memory
        rows = ANALYSES[table](StoredExperiment.of(run, name, drawn))
        return pd.DataFrame(labelled(rows, run.study.rehearsal)), ", ".join(map(str, missing))

    for name, view in views(run.plan).items():
        if view.experiment in run.study.selected:
            table, missing = complete_part(view.experiment, view.table)
            note = missing and f"Incomplete. Missing widths: {missing}"
            if drawing := len(table) and draw(run, view, table, note):
                style.save(drawing._replace(table=drawing.table.assign(missing_widths=missing)), folder / f"{name}.pdf")
                yield f"{folder / name}.pdf  {note}".rstrip()
            else:
                yield f"{name}: no width is complete yet"
