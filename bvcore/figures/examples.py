"""Figures of classes and single examples, at the greatest width."""

import textwrap

import numpy as np
import pandas as pd

from bvcore.figures import style
from bvcore.figures.beyond import panels_per_curve
from bvcore.figures.curves import each_curve, legend_below, varying
from bvcore.figures.style import PALETTE, TERM_NAMES, TERM_STYLES, Drawing
from bvcore.study.outputs import View

_MOST_CLASSES = 20
_IMAGES_PER_ROW = 10
_MOST_DOTS = 20_000  # that a PDF draws one by one


def _widest(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["width"] == table["width"].max()]


def _short(name: str, letters: int) -> str:
    """Both ends stay, as names often share one of them."""
    return name if len(name) <= letters else f"{name[: letters // 2]}…{name[-((letters - 1) // 2) :]}"


def classes(table: pd.DataFrame, view: View) -> Drawing:
    figure, curves = panels_per_curve(_widest(table), 1, columns=3)
    shown = []
    for rows, (axes,) in curves:
        shown.append(worst := rows.nlargest(_MOST_CLASSES, "risk"))
        places = -np.arange(len(worst))
        for term, offset in (("bias2", 0.15), ("variance", -0.15)):
            axes.plot(worst[term], places + offset, linestyle="", label=TERM_NAMES[term], **TERM_STYLES[term])
            axes.hlines(places + offset, worst[f"{term}_low"], worst[f"{term}_high"], color=TERM_STYLES[term]["color"])
        axes.set_yticks(places, [_short(name, 18) for name in worst["class"]], fontsize=8 if len(worst) <= 12 else 6)
        some = f", the {len(worst)} classes of highest risk" if len(worst) < len(rows) else ""
        axes.set_xlabel(textwrap.fill(f"Squared error at width {rows['width'].iloc[0]}{some}", 34))
    legend_below(figure, axes.get_lines())
    return Drawing(figure, pd.concat(shown))


def examples(table: pd.DataFrame, view: View) -> Drawing:
    table = _widest(table)
    figure, curves = panels_per_curve(table, 1, columns=3)
    for rows, (axes,) in curves:
        opacity = float(np.clip(2000 / len(rows), 0.15, 0.6))
        dots = axes.scatter(rows["bias2"], rows["variance"], s=4, color=PALETTE[0], alpha=opacity, linewidths=0)
        dots.set_rasterized(len(rows) > _MOST_DOTS)
        # The label leaves room for a multiplier such as 1e6.
        axes.set(xlabel=f"Bias² of an example,\nat width {rows['width'].iloc[0]}", ylabel="Variance of an example")
    return Drawing(figure, table)


def _agreement(rows: pd.DataFrame) -> str:
    share, chance = rows[["agreement", "chance"]].iloc[0]
    if np.isnan(share):
        return "With one seed, how far this ranking repeats is unknown."
    return f"Two seeds share {share:.0%} of their top {len(rows)}; by chance it would be {chance:.0%}."


def ranking(table: pd.DataFrame, images: np.ndarray) -> Drawing:
    """``images`` is the test set, shaped (examples, channels, height, width)."""
    table = _widest(table)
    strips = [
        (name, term, rows)
        for name, curve in each_curve(table, varying(table))
        for term, rows in curve.groupby("term", sort=False)
    ]
    figure, (placeholder,) = style.new_figure(1)
    placeholder.remove()
    figure.set_size_inches(7.5, 1.3 * len(strips))
    low, high = (0, 255) if images.dtype == np.uint8 and images.shape[1] >= 3 else (images.min(), images.max())
    for strip, (name, term, rows) in zip(figure.subfigures(len(strips), squeeze=False).flat, strips, strict=True):
        where = ", ".join(filter(None, [name, f"width {rows['width'].iloc[0]}"]))
        strip.suptitle(f"Highest {TERM_NAMES[term].lower()} ({where}). {_agreement(rows)}", fontsize=8)
        panels = strip.subplots(1, _IMAGES_PER_ROW)
        for axes in panels:
            axes.set_axis_off()
        for axes, row in zip(panels, rows.to_dict("records"), strict=False):
            pixels = (images[row["example"]].astype(float) - low) / ((high - low) or 1)
            axes.imshow(
                pixels[:3].transpose(1, 2, 0) if len(pixels) >= 3 else pixels[0],
                cmap="gray",
                vmin=0,
                vmax=1,
                interpolation="nearest",
            )
            axes.set_title(f"{_short(row.get('class', ''), 12)}\n{row['value']:.2f}", fontsize=7)
    return Drawing(figure, table[table["rank"] <= _IMAGES_PER_ROW])
