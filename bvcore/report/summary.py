"""Tables, cut down to what a person reads at a glance."""

import pandas as pd

_HIDDEN = ("experiment", "parameters", "models", "data")
_FORMATS = ((0.005, 0.1, ".4f"), (0.1, 1000, ".3f"), (1000, 10**6, ",.1f"))


def _says_something(column: pd.Series) -> bool:
    return column.nunique() > 1 or (column.name == "test_set" and (column != "test").any())


def distinguishing(table: pd.DataFrame) -> list[str]:
    """The settings, all of which stand before ``loss``, that differ between rows or name another test set."""
    return [name for name in table.columns[: table.columns.get_loc("loss")] if _says_something(table[name])]


def _numbers(table: pd.DataFrame, name: str) -> list[str]:
    """A column shares one format, which suits its largest value."""
    values, largest = table[name], table[name].abs().max()
    form = next((form for least, most, form in _FORMATS if least <= (largest or 1) < most), ".3g")
    return [
        "–" if pd.isna(value) else f"{value:{form}}" + ("" if pd.isna(half) else f" ± {half:{form}}")
        for value, half in zip(values, table.get(f"{name}_high", float("nan")) - values, strict=True)
    ]


def readable(table: pd.DataFrame, always: str = "width") -> pd.DataFrame:
    """As text, with each interval as ± its half-width. Of the labels, ``always`` and the telling ones are kept."""
    settings, text = table.columns[: table.columns.get_loc(always)], {}
    for name, column in table.items():
        if name in _HIDDEN or name.endswith(("_low", "_high")) or column.isna().all():
            continue
        if column.dtype == float and name not in settings:
            text[name] = _numbers(table, name)
        elif name == always or _says_something(column):
            text[name] = column.astype(str).tolist()
    return pd.DataFrame(text).rename(columns=lambda name: name.replace("_", " ").replace("bias2", "bias²"))
