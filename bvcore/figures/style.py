"""The one style of all figures, and how they are saved."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bvcore.files import replacing
from bvcore.tables.files import write_rows

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers differ too, for print in grey.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^Dv<>P"
DASHES = ("-", "--", ":", "-.")
TERM_NAMES = {"risk": "Risk", "bias2": "Bias²", "variance": "Variance"}
TERM_STYLES: dict[str, dict[str, Any]] = {
    "risk": {"color": "black", "marker": "o"},
    "bias2": {"color": PALETTE[0], "marker": "s"},
    "variance": {"color": PALETTE[1], "marker": "^"},
}
LOSS_NAMES = {
    "mse": "squared error",
    "kl": "cross-entropy",
    "kl_jackknife": "cross-entropy, jackknife",
    "zero_one": "0-1 loss",
}
_PANEL_INCHES = (3.2, 2.6)
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.06,
    "grid.color": "0.92",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a user's class name is text
    "savefig.dpi": 200,
}


class Drawing(NamedTuple):
    figure: Figure
    table: pd.DataFrame  # what it plots


def new_figure(panels: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    fonts = mpl.rcParams.find_all(r"^font\.(family|serif|sans-serif)$")  # a user's may have letters that ours lacks
    mpl.rcdefaults()
    mpl.rcParams.update({**fonts, **_SETTINGS})
    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure((_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows), layout="constrained")
    halves, axes = figure.add_gridspec(rows, 2 * columns), []
    for row, column in (divmod(place, columns) for place in range(panels)):
        left = 2 * column + (rows * columns - panels) * (row == rows - 1)  # a short last row is centred
        axes.append(figure.add_subplot(halves[row, left : left + 2]))
    return figure, axes


def make_room(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)


def colours(count: int, beside_terms: bool = False) -> list[Any]:
    """More curves than the palette has colours are ordered ones, such as widths."""
    taken = [look["color"] for look in TERM_STYLES.values() if beside_terms]
    free = [colour for colour in PALETTE if colour not in taken]
    return free[:count] if count <= len(free) else list(mpl.colormaps["viridis"](np.linspace(0, 0.92, count)))


def line(axes: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """With its 95% band, if the table has one."""
    table = table.sort_values(x)
    axes.plot(table[x], table[y], **style)
    if f"{y}_low" in table:
        low, high = table[f"{y}_low"], table[f"{y}_high"]
        if len(table) > 1:
            axes.fill_between(table[x], low, high, color=style["color"], alpha=0.15, linewidth=0)
        else:
            axes.vlines(table[x], low, high, color=style["color"], alpha=0.4)


def x_axis(axes: Axes, name: str, values: Sequence[float]) -> None:
    """Ticks at measured values. Logarithmic for widths, and for whatever else spans a wide range."""
    values = sorted(set(values))
    if len(values) == 1:
        axes.set_xlim(values[0] - 1, values[0] + 1)
    elif values[0] > 0 and (name == "width" or values[-1] >= 8 * values[0]):
        axes.set_xscale("log")
    elif len(values) > 2 and values[0] == 0 and values[-1] >= 20 * values[1]:
        axes.set_xscale("symlog", linthresh=values[1])
    axes.autoscale_view(scaley=False)  # limits that were read before this are those of a linear scale
    place = dict(zip(values, axes.xaxis.get_transform().transform(np.array(values, float)), strict=True))
    letter = 0.033 * (place[values[-1]] - place[values[0]])
    ticks: list[float] = []
    # The ends come first, then powers of 2, and no label may touch an earlier one.
    for value in (values[-1], values[0], *(v for v in values if math.frexp(v)[0] == 0.5), *values):
        if all(abs(place[value] - place[tick]) > letter * (1 + len(f"{value:g}{tick:g}") / 2) for tick in ticks):
            ticks.append(value)
    axes.xaxis.set_major_locator(ticker.FixedLocator(sorted(ticks)))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.set_xlabel("Learning rate" if name == "lr" else name.replace("_", " ").capitalize())


def from_zero(axes: Axes, values: pd.Series | pd.DataFrame) -> None:
    """Start at 0, unless an unbiased estimate has fallen below it."""
    if not (np.asarray(values, float) < 0).any():
        axes.set_ylim(bottom=0)


def legend_on_top(axes: Axes) -> None:
    """In room of its own, as curves and bands may fill the panel."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.1 * (high - low))
    axes.legend(loc="upper center", ncols=3, borderaxespad=0, columnspacing=1, handletextpad=0.4)


def explain_empty(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.7, reason, ha="center", color="0.4", transform=axes.transAxes)


def add_note(figure: Figure, note: str) -> None:
    make_room(figure, 0.2 * (1 + note.count("\n")))
    figure.suptitle(note, color=PALETTE[1], fontsize=8, fontweight="bold", wrap=True)


def save(drawing: Drawing, pdf: Path) -> None:
    """As PDF, as PNG, and as the table that it plots."""
    with replacing(pdf) as file:
        drawing.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    drawing.figure.set_layout_engine("none")  # laying out takes as long as drawing, and is done
    with replacing(pdf.with_suffix(".png")) as file:
        drawing.figure.savefig(file, format="png")
    names, rows = list(drawing.table), drawing.table.itertuples(index=False, name=None)
    write_rows(pdf.with_suffix(".csv"), (dict(zip(names, row, strict=True)) for row in rows))
