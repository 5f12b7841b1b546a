"""Examples in the one form that training reads, whatever their source."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from bvcore.data.scaling import Scaling, target_statistics
from bvcore.errors import BvcoreError
from bvcore.files import replacing


class _Arrays:
    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as arrays:
                return cls(**arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise BvcoreError(f"{path} is damaged ({error}). Delete it, and the next run makes it again.") from None


@dataclass(frozen=True)
class Examples(_Arrays):
    x: np.ndarray  # (examples, channels, height, width) or (examples, features); uint8, float32 or float64
    y: np.ndarray  # class numbers (examples,), or regression targets (examples, outputs)
    class_names: np.ndarray = field(default_factory=lambda: np.array([], str))  # where known


@dataclass(frozen=True)
class Dataset(_Arrays):
    """A training pool and a test set."""

    train_x: np.ndarray
    train_y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    mean: np.ndarray  # in the units of x, shaped to broadcast against one example
    std: np.ndarray
    class_names: np.ndarray  # empty in regression
    standardize_targets: bool = False

    @property
    def scaling(self) -> Scaling:
        of_targets = target_statistics(self.train_y) if self.standardize_targets else ()
        return Scaling(self.mean, self.std, *(each.astype(self.train_y.dtype) for each in of_targets))

    @property
    def test(self) -> Examples:
        return Examples(self.test_x, self.test_y, self.class_names)
