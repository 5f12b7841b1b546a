"""The table for a file of predictions that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from bvcore.data.array_files import read_arrays
from bvcore.decomposition.checking import LOSSES_OF, check_loss, checked
from bvcore.decomposition.estimators import estimate
from bvcore.errors import BvcoreError
from bvcore.tables.files import Row


def rows_of_file(path: Path, losses: Sequence[str] = ()) -> tuple[list[Row], list[str]]:
    """A row for each loss, and notes on what was left out. With no ``losses``, all that the predictions allow."""
    arrays = read_arrays(path, ["labels"], [*LOSSES_OF, "class_names"])
    possible, notes = [], []
    try:
        labels, predictions, kind, _ = checked(loss=None, **arrays)
        for loss in dict.fromkeys(losses or LOSSES_OF[kind]):
            try:
                check_loss(loss, labels, predictions, kind)
                possible.append(loss)
            except BvcoreError as error:
                if losses:
                    raise
                notes.append(f"{loss} is left out. {error}")
    except BvcoreError as error:
        raise BvcoreError(f"{path}: {error}") from None
    results = estimate(labels, predictions, kind, possible)
    if results[0].models == 2:
        notes.append("Two models give no intervals and no 0-1 variance. Add a split or a seed.")
    return [{**result.row(), "models": result.models} for result in results], notes
