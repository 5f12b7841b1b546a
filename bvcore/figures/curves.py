"""Risk, bias², variance and errors along one axis, with a curve for each value of whatever else varies."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bvcore.errors import count
from bvcore.figures import style
from bvcore.figures.style import DASHES, LOSS_NAMES, MARKERS, TERM_NAMES, TERM_STYLES, Drawing
from bvcore.study.outputs import View
from bvcore.study.published import PUBLISHED_TABLE

_ERRORS = {"test_error": "Test error", "train_error": "Train error"}
_NEUTRAL = "0.3"

Styled = list[tuple[pd.DataFrame, dict[str, Any]]]


def varying(table: pd.DataFrame, but: Sequence[str] = ("width",)) -> list[str]:
    """The columns that tell one curve from another."""
    names = [*table.columns[: table.columns.get_loc("width") + 1], "test_set", "seeds"]
    return [name for name in names if name in table and name not in but and table[name].nunique() > 1]


def label(columns: Sequence[str], values: Sequence[Any]) -> str:
    def one(name: str, value: Any) -> str:
        if name in ("seeds", "members"):
            return count(value, name[:-1])
        return value.replace("_half", " half") if isinstance(value, str) else f"{name.replace('_', ' ')} {value:g}"

    return ", ".join(map(one, columns, values))


def each_curve(table: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    if not columns:
        yield "", table
    else:
        yield from ((label(columns, values), rows) for values, rows in table.groupby(list(columns), sort=False))


def legend_below(figure: Figure, handles: Sequence[Any]) -> None:
    longest = max(len(handle.get_label()) for handle in handles)
    rows = -(-len(handles) // max(1, int(figure.get_figwidth() / (0.5 + 0.062 * longest))))
    style.make_room(figure, 0.1 + 0.18 * rows)
    figure.legend(handles=handles, loc="outside lower center", ncols=-(-len(handles) // rows), columnspacing=1.2)


def _by_variety(table: pd.DataFrame, columns: list[str]) -> list[str]:
    return sorted(columns, key=lambda name: -table[name].nunique())


def styled_curves(figure: Figure, table: pd.DataFrame, columns: list[str], beside_terms: bool = False) -> Styled:
    """The column with most values picks the colour, and the others pick the dashes. Adds the legend.

    Markers go with the colours, unless the dashes run out. ``beside_terms`` spares the colours of bias² and variance.
    """
    if not columns:
        return [(table, {"color": style.colours(1, beside_terms)[0], "marker": MARKERS[0]})]
    first, *others = _by_variety(table, columns)
    names = [name for name, _ in each_curve(table, others)]
    kinds: list[dict[str, Any]] = [{"linestyle": dash} for dash in DASHES]
    if 1 < len(names) <= len(MARKERS) and not table.duplicated(columns).any():  # single points show no dashes
        kinds = [{"linestyle": ""}]
    if needs_markers := len(names) > len(kinds):
        kinds = [{**kind, "marker": marker} for marker in MARKERS for kind in kinds]
    dashes = dict(zip(names, itertools.cycle(kinds)))
    curves, handles = [], []
    for number, (colour, (name, rows)) in enumerate(
        zip(style.colours(table[first].nunique(), beside_terms), each_curve(table, [first]), strict=True)
    ):
        look = {"color": colour, "marker": "" if needs_markers else MARKERS[number % len(MARKERS)]}
        handles.append(Line2D([], [], label=name, **look))
        curves += [(part, look | dashes[key]) for key, part in each_curve(rows, others)]
    handles += [Line2D([], [], color=_NEUTRAL, label=name, **kind) for name, kind in dashes.items() if name]
    legend_below(figure, handles)
    return curves


def _side_by_side(styled: Styled, x: str) -> Styled:
    """Single points at one ``x`` would hide each other."""
    return [
        (rows.assign(**{x: rows[x] + (place + 0.5) / len(styled) - 0.5}), look)
        for place, (rows, look) in enumerate(styled)
    ]


def _of_one_test_set(styled: Styled, table: pd.DataFrame, columns: list[str]) -> Styled:
    """For what is the same on all of them."""
    neutral = {"color": _NEUTRAL} if _by_variety(table, columns)[0] == "test_set" else {}
    return [(rows, look | neutral) for rows, look in styled if rows["test_set"].iloc[0] == table["test_set"].iloc[0]]


def terms_panel(axes: Axes, rows: pd.DataFrame, x: str, loss: str, terms: Sequence[str] = tuple(TERM_NAMES)) -> None:
    for term in terms:
        style.line(axes, rows, x, term, label=TERM_NAMES[term], **TERM_STYLES[term])
    name = LOSS_NAMES[loss]
    axes.set_ylabel(name.capitalize() if len(terms) > 1 else f"{TERM_NAMES[terms[0]]} ({name})")
    if len(terms) > 1:
        style.from_zero(axes, rows[list(terms)])


def _errors_panel(axes: Axes, rows: pd.DataFrame, x: str) -> None:
    for (column, name), colour, marker, dash in zip(_ERRORS.items(), style.PALETTE[2:], "Dv", DASHES, strict=False):
        style.line(axes, rows, x, column, label=name, color=colour, marker=marker, linestyle=dash)
    axes.set_ylabel("Error")
    style.legend_on_top(axes)


def _unusual_test_set(table: pd.DataFrame) -> str:
    """No legend names it if it is the only one."""
    only, *others = table["test_set"].unique()
    return "" if others or only == "test" else only


def curves(table: pd.DataFrame, view: View) -> Drawing:
    columns = varying(table, but=(view.x, "arch") if view.x == "depth" else (view.x,))
    asked = view.panels or ((*TERM_NAMES, "error") if columns else ("decomposition", "variance", "error"))
    panels: list[tuple[str, str, pd.DataFrame]] = []
    for panel in asked:
        if panel == "decomposition":
            panels += [(panel, title, rows) for title, rows in each_curve(table, columns)]
        elif panel != "error":
            panels.append((panel, "", table))
        elif "test_error" in table:
            is_about_a_shift = columns == ["test_set"] or view.where.get("test_set", "test") != "test"
            errors = [panel] if not columns else ["test_error"] if is_about_a_shift else _ERRORS
            panels += [(name, "", table) for name in errors]
    figure, all_axes = style.new_figure(len(panels), columns=2 if len(panels) == 4 else 3)
    overlaid = columns and any(panel != "decomposition" for panel, _, _ in panels)
    styled = styled_curves(figure, table, columns, "decomposition" in asked) if overlaid else []
    if table[view.x].nunique() == 1:
        styled = _side_by_side(styled, view.x)
    for axes, (panel, title, rows) in zip(all_axes, panels, strict=True):
        if panel == "decomposition":
            terms_panel(axes, rows, view.x, view.loss)
            style.legend_on_top(axes)
        elif panel == "error":
            _errors_panel(axes, rows, view.x)
        elif not columns:
            terms_panel(axes, rows, view.x, view.loss, [panel])
        else:
            for curve, look in _of_one_test_set(styled, table, columns) if panel == "train_error" else styled:
                style.line(axes, curve, view.x, panel, **look)
            axes.set_ylabel(_ERRORS.get(panel) or f"{TERM_NAMES[panel]} ({LOSS_NAMES[view.loss]})")
        if view.loss == "zero_one" and panel in TERM_NAMES and rows[panel].isna().all():
            style.explain_empty(axes, f"{TERM_NAMES[panel]} needs three models")
            axes.set_axis_off()
        tested_on = "" if panel == "train_error" else _unusual_test_set(table)
        axes.set_title(", ".join(filter(None, [tested_on, title])), wrap=True)
        style.x_axis(axes, view.x, rows[view.x])
    return Drawing(figure, table)


def beside_published(table: pd.DataFrame, view: View) -> Drawing:
    """``table`` holds only rows whose setup is the paper's, with their ``train_size``."""
    keys = ["arch", "train_size", "label_noise", "width"]
    published = pd.read_csv(PUBLISHED_TABLE)[[*keys, *TERM_NAMES]]
    table = table.merge(published, on=keys, suffixes=("", "_published"))
    parts = list(each_curve(table, varying(table)))
    figure, all_axes = style.new_figure(len(parts))
    for axes, (title, rows) in zip(all_axes, parts, strict=True):
        for term, look in TERM_STYLES.items():
            axes.plot(rows["width"], rows[f"{term}_published"], "x", color=look["color"], markersize=6)
        axes.plot([], [], "x", color="0.4", markersize=6, label="Published")
        terms_panel(axes, rows, "width", view.loss)
        axes.set_title(title)
        style.x_axis(axes, "width", rows["width"])
    legend_below(figure, axes.get_legend_handles_labels()[0])
    return Drawing(figure, table)
