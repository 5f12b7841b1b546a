import itertools

import matplotlib as mpl
import pandas as pd
from matplotlib.colors import to_rgba

from bvcore.figures import style
from bvcore.figures.curves import curves, styled_curves
from bvcore.figures.shift import shift
from bvcore.report.summary import readable
from bvcore.study.outputs import View


def test_no_two_curves_look_alike():
    table = pd.DataFrame(itertools.product(range(5), range(3), range(3)), columns=["width", "lr", "epochs"])
    looks = [look for _, look in styled_curves(style.new_figure(1)[0], table, list(table.columns))]
    assert len({tuple(look.items()) for look in looks}) == len(table)


def test_of_a_users_matplotlib_settings_only_the_font_counts():
    with mpl.rc_context({"text.usetex": True, "axes.labelcolor": "white", "font.family": "serif"}):
        label = style.new_figure(1)[1][0].set_xlabel("Width")
    assert (label.get_usetex(), label.get_color(), label.get_fontfamily()) == (False, "black", ["serif"])


def test_no_two_single_points_look_alike():
    table = pd.DataFrame(itertools.product(range(3), range(2)), columns=["lr", "epochs"])
    looks = [look for _, look in styled_curves(style.new_figure(1)[0], table, list(table.columns))]
    assert len({(look["color"], look["marker"]) for look in looks}) == len(table)


def test_a_test_set_that_stands_alone_is_named_unless_it_is_the_usual_one():
    for name, shown in (("night", ["night"]), ("test", [])):
        table = pd.DataFrame({"width": [1, 2], "test_set": name, "loss": "mse", "risk": 0.5})
        figure = curves(table, View("main", "", panels=("risk",))).figure
        assert [axes.get_title() for axes in figure.axes if axes.get_title()] == shown
        assert list(readable(table).get("test set", ()))[:1] == shown


def test_small_values_beside_zero_get_ticks_of_their_own():
    _, (axes,) = style.new_figure(1)
    style.x_axis(axes, "weight_decay", [0, 1e-4, 1e-2])
    assert axes.get_xticks().tolist() == [0, 1e-4, 1e-2]


def sweep(widths):
    keys = itertools.product([0, 0.2], widths, ["test", "fog", "night"])
    return pd.DataFrame(keys, columns=["label_noise", "width", "test_set"]).assign(test_error=0.5, train_error=0.1)


def test_each_train_error_is_drawn_once_and_in_no_test_sets_colour():
    tested, trained = curves(sweep([1, 2]), View("main", "", panels=("error",))).figure.axes
    assert [line.get_linestyle() for line in trained.lines] == ["-", "--"]
    assert {line.get_color() for line in trained.lines}.isdisjoint(line.get_color() for line in tested.lines)


def test_points_at_one_width_stand_side_by_side_around_its_tick():
    drawing = curves(sweep([16]), View("main", "", panels=("error",)))
    axes = drawing.figure.axes[0]
    assert len({line.get_xdata()[0] for line in axes.lines}) == 6
    assert set(axes.get_xticks()) == set(drawing.table["width"]) == {sum(axes.get_xlim()) / 2}


def test_the_share_of_bias_is_shown_from_nothing_to_all():
    table = sweep([1, 2]).assign(corruption="all", severity="all", added_risk=0.1, bias_share=0.6)
    low, high = shift(table, View("main", "")).figure.axes[1].get_ylim()
    assert low <= 0 < 1 <= high


def test_the_legend_covers_no_curve():
    table = pd.DataFrame({"width": [1, 2, 4], "test_set": "test", "risk": 1.0, "bias2": 0.5, "variance": [0, 0.9, 0.1]})
    figure = curves(table, View("main", "", panels=("decomposition",))).figure
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert axes.get_legend().get_window_extent().y0 > axes.transData.transform((1, 1.0))[1]


def test_a_train_error_is_not_credited_to_a_shifted_test_set():
    foggy = sweep([1, 2]).query("test_set == 'fog'")
    panels = curves(foggy, View("main", "", panels=("error",))).figure.axes
    assert {axes.get_ylabel(): axes.get_title() for axes in panels} == {"Test error": "fog", "Train error": ""}
    (asked,) = curves(foggy, View("main", "", panels=("error",), where={"test_set": "fog"})).figure.axes
    assert asked.get_ylabel() == "Test error"


def test_corruptions_are_drawn_to_one_scale_in_colours_that_no_network_has():
    parts = [("all", "all"), ("fog", "all"), ("all", "1")]
    table = pd.DataFrame(
        [(arch, 2, "cifar10c", *part, added) for arch, added in (("a", 0.1), ("b", 0.5)) for part in parts],
        columns=["arch", "width", "test_set", "corruption", "severity", "added_risk"],
    ).eval("added_bias2 = added_risk / 2\nadded_risk_low = added_risk\nadded_risk_high = added_risk\nbias_share = 0.5")
    risk, _, *bars = shift(table, View("main", "")).figure.axes
    ((_, high),) = {axes.get_xlim() for axes in bars}
    assert high >= 0.5
    assert {to_rgba(line.get_color()) for line in risk.lines}.isdisjoint(bar.get_facecolor() for bar in bars[0].patches)


def test_the_panels_of_a_sweep_from_zero_have_one_axis():
    table = pd.DataFrame({"lr": [0, 0.05, 1], "width": 2, "test_set": "test", "risk": 1, "bias2": 0.5, "variance": 0.5})
    figure = curves(table, View("main", "", x="lr", panels=("decomposition", "variance"))).figure
    assert len({axes.get_xlim() for axes in figure.axes}) == 1


def test_an_empty_panel_says_why():
    table = pd.DataFrame({"width": [1, 2], "test_set": "test", "variance": float("nan")})
    (axes,) = curves(table, View("main", "", loss="zero_one", panels=("variance",))).figure.axes
    assert [text.get_text() for text in axes.texts] == ["Variance needs three models"]
