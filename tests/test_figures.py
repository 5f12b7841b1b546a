import itertools

import pandas as pd

from bvcore.figures import style
from bvcore.figures.curves import styled_curves


def test_no_two_curves_look_alike():
    table = pd.DataFrame(itertools.product(range(5), range(3), range(3)), columns=["width", "lr", "epochs"])
    looks = [look for _, look in styled_curves(style.new_figure(1)[0], table, list(table.columns))]
    assert len({tuple(look.items()) for look in looks}) == len(table)


def test_small_values_beside_zero_get_ticks_of_their_own():
    _, (axes,) = style.new_figure(1)
    style.x_axis(axes, "weight_decay", [0, 1e-4, 1e-2])
    assert axes.get_xticks().tolist() == [0, 1e-4, 1e-2]
