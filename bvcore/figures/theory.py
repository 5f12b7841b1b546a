"""The theory's figures. Each computes the table that it plots, with fixed seeds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bvcore import theory
from bvcore.figures import style
from bvcore.figures.curves import legend_below
from bvcore.figures.style import PALETTE, TERM_NAMES, TERM_STYLES, Drawing

_GAMMA = "γ = width / dimension"
_SMOOTH = np.linspace(0, 2, 201)


def _table(terms: Any, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame({**columns, **{term: getattr(terms, term) for term in TERM_NAMES}})


def _term_lines(axes: Axes, rows: pd.DataFrame, x: str, dots: bool = False) -> None:
    for term, name in TERM_NAMES.items():
        look: dict[str, Any] = {"linestyle": ""} if dots else {"marker": "", "label": name}
        axes.plot(rows[x], rows[term], **TERM_STYLES[term] | look)
    axes.set_ylim(bottom=0)


def risk_shapes() -> Drawing:
    width = np.linspace(0, 1, 101)
    bias2, bump = 0.1 + 0.9 * np.exp(-6 * width), (width / 0.42) ** 4 * np.exp(4 - 4 * width / 0.42)
    early_bump = width / 0.25 * np.exp(1 - width / 0.25)
    shapes = {"Monotone": 0.12 * early_bump, "Double descent": 0.55 * bump, "Unimodal": 1.5 * early_bump}
    table = pd.concat(
        _table(theory.Terms(bias2, variance), shape=name, width=width) for name, variance in shapes.items()
    )
    figure, panels = style.new_figure(len(shapes))
    for axes, (name, rows) in zip(panels, table.groupby("shape", sort=False), strict=True):
        _term_lines(axes, rows, "width")
        axes.set(title=name, xlabel="Width (schematic)", xticks=[], yticks=[])
    panels[0].legend()
    return Drawing(figure, table)


def finite_sizes(lambda0: float = 0.01, dimension: int = 60) -> Drawing:
    gamma, ratios = np.linspace(0, 2, 31), (0.15, 0.25, 0.35, 0.5, 0.75, 1.0, 1.5)
    parts = [
        _table(
            theory.two_layer_finite(gamma, lambda0, round(ratio * dimension), dimension), n_over_d=ratio, gamma=gamma
        )
        for ratio in ratios
    ]
    parts.append(_table(theory.two_layer_limit(_SMOOTH, lambda0), n_over_d=np.inf, gamma=_SMOOTH))
    labels = [*(f"n/d = {ratio:g}" for ratio in ratios), "Theorem 1"]
    figure, panels = style.new_figure(3)
    for axes, (term, name) in zip(panels, TERM_NAMES.items(), strict=True):
        for rows, colour, label in zip(parts, [*style.colours(len(ratios)), PALETTE[1]], labels, strict=True):
            axes.plot(
                rows["gamma"], rows[term], color=colour, label=label, linestyle="--" if rows is parts[-1] else "-"
            )
        axes.set(xlabel=_GAMMA, ylabel=name, title=f"λ₀ = {lambda0}, d = {dimension}", ylim=(0, None))
    legend_below(figure, panels[0].get_lines())
    return Drawing(figure, pd.concat(parts).assign(lambda0=lambda0, dimension=dimension))


def gradient_descent(lambda0: float = 0.1, examples: int = 800, dimension: int = 30) -> Drawing:
    gamma = np.arange(2, 2 * dimension + 1, 4) / dimension
    trained = _table(
        theory.two_layer_gradient_descent(gamma, lambda0, examples, dimension), source="trained", gamma=gamma
    )
    limit = _table(theory.two_layer_limit(_SMOOTH, lambda0), source="Theorem 1", gamma=_SMOOTH)
    figure, (axes,) = style.new_figure(1)
    _term_lines(axes, limit, "gamma")
    _term_lines(axes, trained, "gamma", dots=True)
    axes.legend(
        handles=[*axes.get_lines()[:3], Line2D([], [], color="0.4", marker="o", linestyle="", label="Gradient descent")]
    )
    axes.set(xlabel=_GAMMA, ylabel="Squared error", title=f"λ₀ = {lambda0}, n = {examples}, d = {dimension}")
    return Drawing(figure, pd.concat([trained, limit]).assign(lambda0=lambda0))


def corollaries() -> Drawing:
    figure, (slope, variance) = style.new_figure(2)
    parts = []
    for lambda0, colour in zip((0.01, 0.1), PALETTE, strict=False):
        rows = _table(theory.two_layer_limit(_SMOOTH, lambda0), lambda0=lambda0, gamma=_SMOOTH).assign(
            bias2_slope=theory.bias_slope(_SMOOTH, lambda0),
            first_order_variance=theory.small_ridge_limit(_SMOOTH, lambda0).variance,
            peak=(peak := theory.variance_peak(lambda0)),
            first_order_peak=float(theory.small_ridge_peak(lambda0)),
        )
        parts.append(rows)
        slope.plot(_SMOOTH, rows["bias2_slope"], color=colour, label=f"λ₀ = {lambda0}")
        variance.plot(_SMOOTH, rows["variance"], color=colour)
        variance.plot(_SMOOTH[_SMOOTH < 1], rows["first_order_variance"][_SMOOTH < 1], color=colour, linestyle=":")
        variance.plot(peak, theory.two_layer_limit(peak, lambda0).variance, "o", color=colour)
    slope.set(xlabel=_GAMMA, ylabel="Slope of bias²", title="Corollary 1")
    slope.legend()
    variance.set(xlabel=_GAMMA, ylabel="Variance", title="Corollary 2", ylim=(0, None))
    looks: dict[str, Any] = {"Exact, with its peak": {"marker": "o"}, "First order in λ₀": {"linestyle": ":"}}
    variance.legend(handles=[Line2D([], [], color="0.3", label=name, **look) for name, look in looks.items()])
    return Drawing(figure, pd.concat(parts))


def designs(lambda0: float = 0.01, examples: int = 30, dimension: int = 60, noise: float = 0.3) -> Drawing:
    gamma = np.linspace(0, 2, 61)
    figure, panels = style.new_figure(2)
    parts = []
    for axes, design in zip(panels, ("random", "fixed"), strict=True):
        terms = theory.two_layer_finite(gamma, lambda0, examples, dimension, noise=noise, design=design)  # type: ignore[arg-type]
        parts.append(_table(terms, design=design, gamma=gamma))
        _term_lines(axes, parts[-1], "gamma")
        axes.set(xlabel=_GAMMA, ylabel="Squared error", title=f"{design.capitalize()} design")
    panels[0].legend()
    figure.supxlabel(f"λ₀ = {lambda0}, n = {examples}, d = {dimension}, label noise σ = {noise}", fontsize=8)
    return Drawing(
        figure, pd.concat(parts).assign(lambda0=lambda0, examples=examples, dimension=dimension, noise=noise)
    )


def classical(examples: int = 40, features: int = 20, relevant: int = 5, noise: float = 2.0) -> Drawing:
    x = np.random.default_rng(0).normal(size=(examples, features))
    beta = np.maximum(relevant - np.arange(features), 0) / relevant * 1.5
    counts, penalties = np.arange(1, features + 1), np.geomspace(0.1, 1000, 61)
    fits: dict[str, dict[Any, Any]] = {
        "least squares": {count: theory.least_squares(x, beta, noise, range(count)) for count in counts},
        "ridge": {penalty: theory.ridge(x, beta, noise, penalty) for penalty in penalties},
    }
    table = pd.concat(_table(fit, method=method, setting=[at]) for method in fits for at, fit in fits[method].items())
    figure, (subsets, ridge) = style.new_figure(2)
    for axes, (_, rows) in zip((subsets, ridge), table.groupby("method", sort=False), strict=True):
        _term_lines(axes, rows, "setting")
        axes.set_ylabel("Squared error of the coefficients")
    subsets.get_lines()[0].set_linewidth(3)  # the risk, which the variance would otherwise hide
    subsets.axvline(relevant, color="0.5", linewidth=0.8, linestyle="--")
    subsets.set(xlabel=f"Columns fitted ({relevant} matter)", title="Least squares", xticks=range(0, features + 1, 5))
    subsets.legend(loc="upper center")
    ridge.set(title="Ridge regression")
    style.x_axis(ridge, "penalty", [0.1, 1, 10, 100, 1000])
    return Drawing(figure, table)


FIGURES: dict[str, Callable[[], Drawing]] = {
    "figure-01": risk_shapes,
    "figure-06": finite_sizes,
    "figure-22": gradient_descent,
    "theory-corollaries": corollaries,
    "theory-designs": designs,
    "theory-classical": classical,
}
