"""What shifted test sets add to the risk."""

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from bvcore.figures import style
from bvcore.figures.curves import each_curve, styled_curves, varying
from bvcore.figures.style import LOSS_NAMES, TERM_STYLES, Drawing
from bvcore.study.outputs import View
from bvcore.tables.shift import ALL


def _bars(axes: Axes, rows: pd.DataFrame, names: pd.Series) -> None:
    axes.barh(names, rows["added_bias2"], color=TERM_STYLES["bias2"]["color"], label="Bias²")
    variance = rows["added_risk"] - rows["added_bias2"]
    start = rows["added_bias2"].where(rows["added_bias2"] * variance > 0, 0)  # opposite signs do not stack
    axes.barh(names, variance, left=start, color=TERM_STYLES["variance"]["color"], label="Variance")
    axes.hlines(names, rows["added_risk_low"], rows["added_risk_high"], color="black", linewidth=1)
    axes.set_xlabel("Added risk")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
    axes.tick_params(axis="y", labelsize=7 if len(rows) > 8 else None)
    axes.grid(axis="y", visible=False)
    style.legend_on_top(axes)


def shift(table: pd.DataFrame, view: View) -> Drawing:
    whole = table[(table["corruption"] == ALL) & (table["severity"] == ALL)]
    widest = table[
        (table["width"] == table["width"].max()) & ((table["corruption"] == ALL) != (table["severity"] == ALL))
    ]
    corrupted = list(each_curve(widest, varying(widest))) if len(widest) else []
    figure, (risk, share, *bars) = style.new_figure(2 + 2 * len(corrupted), columns=2)

    for rows, look in styled_curves(figure, whole, varying(whole), beside_terms=bool(bars)):
        style.line(risk, rows, "width", "added_risk", **look)
        style.line(share, rows, "width", "bias_share", **look)
    risk.set_ylabel(f"Added risk ({LOSS_NAMES[view.loss]})")
    share.set_ylabel("Share of it that is bias²")
    if whole["bias_share"].isna().all():
        style.explain_empty(share, "No added risk is significant")
    share.axhline(0.5, color="0.5", linewidth=0.8, linestyle="--")
    share.update_datalim([(whole["width"].min(), 0), (whole["width"].min(), 1)])
    share.autoscale_view()
    share.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    for axes in (risk, share):
        style.x_axis(axes, "width", whole["width"])
        axes.set_title(whole["test_set"].iloc[0] if whole["test_set"].nunique() == 1 else "", wrap=True, fontsize=8)

    share.set_xlim(risk.get_xlim())

    for axes in bars[1:]:
        axes.sharex(bars[0])
    for (title, rows), left, right in zip(corrupted, bars[::2], bars[1::2], strict=True):
        kinds, levels = rows[rows["severity"] == ALL].sort_values("added_risk"), rows[rows["corruption"] == ALL]
        _bars(left, kinds, kinds["corruption"].str.replace("_", " "))
        _bars(right, levels, "severity " + levels["severity"])
        for axes in (left, right):
            axes.set_title(", ".join(filter(None, [title, f"width {rows['width'].iloc[0]}"])))
    return Drawing(figure, pd.concat([whole, widest]))
