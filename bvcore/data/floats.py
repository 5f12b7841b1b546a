"""A user's numbers as floats that lose nothing that matters."""

import numpy as np

from bvcore.data.scaling import needs_float64
from bvcore.errors import BvcoreError


def as_floats(values: np.ndarray, standardized: bool, in_training: np.ndarray | None, where: str) -> np.ndarray:
    """Test examples get the precision of the training examples."""
    single = finite(values, np.float32, where)
    precise = standardized and needs_float64(values) if in_training is None else in_training.dtype == np.float64
    return np.ascontiguousarray(values, np.float64) if precise else single


def finite(values: np.ndarray, dtype: type, where: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, dtype)
    if not (fine := np.isfinite(values).reshape(len(values), -1).all(1)).all():
        raise BvcoreError(f"{where} has NaN or infinity in example {fine.argmin()}. Remove or fill in such examples.")
    return values
