"""An experiment's main table, cut down to what a person reads at a glance."""

import pandas as pd

from bvcore.decomposition.estimate import TERMS

_NOT_SETTINGS = ("experiment", "width", "loss")


def distinguishing(table: pd.DataFrame) -> list[str]:
    """The settings, all of which stand before ``loss``, that differ between rows."""
    settings = table.columns[: table.columns.get_loc("loss")]
    return [name for name in settings if name not in _NOT_SETTINGS and table[name].nunique() > 1]


def _number(value: float, half_width: float = float("nan")) -> str:
    if pd.isna(value):
        return "–"
    form = ".3f" if 0.01 <= abs(value) < 1000 or value == 0 else ".3g"
    return f"{value:{form}}" + ("" if pd.isna(half_width) else f" ± {half_width:{form}}")


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with each interval as ± its half-width."""
    settings = [*distinguishing(table), "width"] if "width" in table else ["loss"]
    text = table[settings].astype(str)
    for term in TERMS:
        text[term.replace("2", "²")] = list(map(_number, table[term], table[f"{term}_high"] - table[term]))
    for name in ("train_error", "test_error"):
        if name in table:
            text[name] = table[name].map(_number)
    return text.rename(columns=lambda name: name.replace("_", " "))
