import itertools

import pandas as pd

from bvcore.figures import style
from bvcore.figures.curves import curves, styled_curves
from bvcore.report.summary import readable
from bvcore.study.outputs import View


def test_no_two_curves_look_alike():
    table = pd.DataFrame(itertools.product(range(5), range(3), range(3)), columns=["width", "lr", "epochs"])
    looks = [look for _, look in styled_curves(style.new_figure(1)[0], table, list(table.columns))]
    assert len({tuple(look.items()) for look in looks}) == len(table)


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
