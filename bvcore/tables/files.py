"""Tables as CSV files."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bvcore.errors import BvcoreError
from bvcore.files import write_bytes
from bvcore.study.rehearsal import LABEL

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_TEXT_COLUMNS = ("experiment", "arch", "test_set", "class", "severity")
# Text that a spreadsheet would run, such as the class name =A1. A number is not.
_FORMULA = r"(?![+-][\d.]+(e[+-]?\d+)?$)[=+\-@\t\r]"


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if re.match(_FORMULA, value) else value
    return "" if value != value else value


def as_csv(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow(map(_cell, row.values()))
    return text.getvalue()


def labelled(rows: Iterable[Row], stand_in: bool) -> Iterable[Row]:
    return ({**row, "data": LABEL} for row in rows) if stand_in else rows


def write_rows(path: Path, rows: Iterable[Row], stand_in: bool = False) -> None:
    write_bytes(path, as_csv(labelled(rows, stand_in)).encode())


def _text(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if text.count("\n") < 2 or not text.endswith("\n"):
        raise BvcoreError(f"{path} is truncated. Delete it, and the next run makes it again.")
    return text


def concatenate(path: Path, parts: Sequence[Path]) -> None:
    """Join single-width tables, so that each curve's widths follow each other."""
    rows = [row for part in parts for row in csv.DictReader(_text(part).splitlines())]
    curves: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        names = list(row)[: list(row).index("risk")]
        curves.setdefault(tuple(row[name] for name in names if name != "width"), []).append(row)
    write_rows(path, (row for curve in curves.values() for row in curve))


def read_table(path: Path) -> "pd.DataFrame":
    import pandas as pd  # the jobs that only write tables do without it

    if not path.exists():
        raise BvcoreError(f"{path} has not been made. Run the workflow; `bvcore status` shows what it waits for.")
    text = dict.fromkeys(_TEXT_COLUMNS, str)
    table = pd.read_csv(io.StringIO(_text(path)), dtype=text, keep_default_na=False, na_values=[""])
    return table.fillna({"class": ""}).replace({"class": f"^'(?={_FORMULA})"}, "", regex=True)
