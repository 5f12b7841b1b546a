"""Tables as CSV files."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from bvcore.errors import BvcoreError
from bvcore.files import remove_partial, replacing
from bvcore.study.rehearsal import LABEL

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_ROWS_AT_ONCE = 200_000
_TEXT_COLUMNS = ("experiment", "arch", "test_set", "class", "severity")
# Text that a spreadsheet would run, such as the class name =A1. A number is not.
_FORMULA = r"(?![+-][\d.]+(e[+-]?\d+)?$)[=+\-@\t\r]"


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if re.match(_FORMULA, value) else value
    return "" if value != value else value


def write_csv(text: IO[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(text, lineterminator="\n")
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow(map(_cell, row.values()))


def labelled(rows: Iterable[Row], stand_in: bool) -> Iterable[Row]:
    return ({**row, "data": LABEL} for row in rows) if stand_in else rows


def write_rows(path: Path, rows: Iterable[Row], stand_in: bool = False) -> None:
    """As they come, since a row for each example can add up to gigabytes."""
    remove_partial(path.parent, path.name)
    with replacing(path) as file:
        write_csv(text := io.TextIOWrapper(file, "utf-8", newline=""), labelled(rows, stand_in))
        text.detach()


def _whole(path: Path) -> Path:
    with path.open("rb") as file:
        if not (file.readline() and file.readline() and file.seek(-1, os.SEEK_END) and file.read() == b"\n"):
            raise BvcoreError(f"{path} is truncated. Delete it, and the next run makes it again.")
    return path


def concatenate(path: Path, parts: Sequence[Path]) -> None:
    """Join single-width tables, so that each curve's widths follow each other."""
    rows = [row for part in parts for row in csv.DictReader(_whole(part).read_text(encoding="utf-8").splitlines())]
    curves: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        names = list(row)[: list(row).index("risk")]
        curves.setdefault(tuple(row[name] for name in names if name != "width"), []).append(row)
    write_rows(path, (row for curve in curves.values() for row in curve))


def read_table(path: Path, width: int | None = None) -> "pd.DataFrame":
    """All rows, or those of one ``width``."""
    import pandas as pd  # the jobs that only write tables do without it

    if not path.exists():
        raise BvcoreError(f"{path} has not been made. Run the workflow; `bvcore status` shows what it waits for.")
    text = dict.fromkeys(_TEXT_COLUMNS, str)
    with pd.read_csv(_whole(path), dtype=text, keep_default_na=False, na_values=[""], chunksize=_ROWS_AT_ONCE) as parts:
        table = pd.concat([part[part["width"] == width] if width else part for part in parts], ignore_index=True)
    return table.fillna({"class": ""}).replace({"class": f"^'(?={_FORMULA})"}, "", regex=True)
