"""An experiment's main table, cut down to what a person reads at a glance."""

import pandas as pd

from bvcore.decomposition.estimate import TERMS

_NOT_SETTINGS = ("experiment", "width", "loss")


def distinguishing(table: pd.DataFrame) -> list[str]:
    """The settings, all of which stand before ``loss``, that differ between rows."""
    settings = table.columns[: table.columns.get_loc("loss")]
    return [name for name in settings if name not in _NOT_SETTINGS and table[name].nunique() > 1]


def _numbers(table: pd.DataFrame, name: str) -> list[str]:
    """A column shares one format, which suits its largest value."""
    values, largest = table[name], table[name].abs().max()
    form = ".3f" if 0.1 <= largest < 1000 or largest == 0 else ".4f" if 0.005 <= largest < 0.1 else ".3g"
    return [
        "–" if pd.isna(value) else f"{value:{form}}" + ("" if pd.isna(half) else f" ± {half:{form}}")
        for value, half in zip(values, table.get(f"{name}_high", float("nan")) - values, strict=True)
    ]


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with each interval as ± its half-width."""
    settings = [*distinguishing(table), "width"] if "width" in table else ["loss"]
    text = table[settings].astype(str)
    for name in (*TERMS, "train_error", "test_error"):
        if name in table:
            text[name.replace("2", "²")] = _numbers(table, name)
    return text.rename(columns=lambda name: name.replace("_", " "))
