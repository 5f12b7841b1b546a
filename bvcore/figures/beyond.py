"""Figures of the sources of variance, of training time, and of ensembles. Each curve gets a row of panels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bvcore.decomposition.sources import SOURCES
from bvcore.figures import style
from bvcore.figures.curves import each_curve, legend_below, styled_curves, varying
from bvcore.figures.style import LOSS_NAMES, MARKERS, PALETTE, TERM_NAMES, TERM_STYLES, Drawing
from bvcore.study.outputs import View

_SOURCE_NAMES = {"sample": "Training sample", "training": "Training randomness", "interaction": "Interaction"}


def panels_per_curve(
    table: pd.DataFrame, panels: int, columns: int
) -> tuple[Figure, Iterator[tuple[pd.DataFrame, list[Axes]]]]:
    parts = list(each_curve(table, varying(table)))
    figure, axes = style.new_figure(panels * len(parts), columns)
    for number, own in enumerate(axes):
        own.set_title(parts[number // panels][0])
    return figure, ((rows, axes[number * panels :][:panels]) for number, (_, rows) in enumerate(parts))


def sources(table: pd.DataFrame, view: View) -> Drawing:
    figure, curves = panels_per_curve(table, 2, columns=2)
    for rows, (amounts, shares) in curves:
        style.line(amounts, rows, "width", "total", label="Total", **TERM_STYLES["risk"])
        for source, colour, marker in zip(SOURCES, PALETTE[2:], MARKERS[1:], strict=False):
            style.line(amounts, rows, "width", source, label=_SOURCE_NAMES[source], color=colour, marker=marker)
            style.line(
                shares, rows.assign(share=rows[source] / rows["total"]), "width", "share", color=colour, marker=marker
            )
        amounts.set_ylabel("Variance (squared error)")
        shares.set_ylabel("Share of the total")
        for axes in (amounts, shares):
            style.x_axis(axes, "width", rows["width"])
    legend_below(figure, amounts.get_legend_handles_labels()[0])
    return Drawing(figure, table)


def _map(axes: Axes, rows: pd.DataFrame, term: str) -> None:
    grid = rows.pivot(index="width", columns="epoch", values=term)
    mesh = axes.pcolormesh(grid.to_numpy(float), cmap="viridis")
    for axis, values, most in ((axes.xaxis, grid.columns, 8), (axes.yaxis, grid.index, 13)):
        shown = np.arange(len(values))[:: -(-len(values) // most)]
        axis.set_ticks(shown + 0.5, values[shown], fontsize=8)
    axes.set(xlabel="Epoch", ylabel="Width")
    axes.grid(False)
    axes.figure.colorbar(mesh, label=TERM_NAMES[term], location="bottom", aspect=30, ticks=ticker.MaxNLocator(4))


def epochs(table: pd.DataFrame, view: View) -> Drawing:
    figure, curves = panels_per_curve(table, 4, columns=2)
    figure.set_figheight(1.1 * figure.get_figheight())  # for the colour bars
    looks = {rows["width"].iloc[0]: look for rows, look in styled_curves(figure, table, ["width"])}
    for rows, panels in curves:
        for term, lines, heat in zip(("bias2", "variance"), panels[:2], panels[2:], strict=True):
            for width, part in rows.groupby("width"):
                style.line(lines, part, "epoch", term, **looks[width])
            lines.set_ylabel(f"{TERM_NAMES[term]} ({LOSS_NAMES[view.loss]})")
            style.x_axis(lines, "epoch", rows["epoch"])
            _map(heat, rows, term)
    return Drawing(figure, table)


def ensembles(table: pd.DataFrame, view: View) -> Drawing:
    kinds = {"risk_fresh_data": "Members trained on fresh data", "risk_same_data": "Members trained on the same data"}
    kinds = {column: name for column, name in kinds.items() if table[column].notna().any()}
    figure, curves = panels_per_curve(table, len(kinds), columns=2)
    looks = {rows["members"].iloc[0]: look for rows, look in styled_curves(figure, table, ["members"])}
    for rows, panels in curves:
        for axes, (column, name) in zip(panels, kinds.items(), strict=True):
            for members, part in rows.groupby("members"):
                style.line(axes, part, "width", column, **looks[members])
            alone = rows[rows["members"] == 1]
            style.line(axes, alone, "width", "bias2", color="black", linestyle="--", marker="x", label="Bias²")
            axes.set(ylabel="Risk (squared error)", title="\n".join(filter(None, [axes.get_title(), name])))
            axes.legend()
            style.x_axis(axes, "width", rows["width"])
            if 0 < 5 * rows["bias2"].min() < rows[column].max():  # the gains of wide networks would be lost to sight
                axes.set_yscale("log")
                axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set(major_formatter="{x:g}", minor_locator=ticker.NullLocator())
        panels[-1].set_ylim(panels[0].get_ylim())
    return Drawing(figure, table)
