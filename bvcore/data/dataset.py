"""Examples in the one form that training reads, whatever their source."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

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
    x: np.ndarray  # (examples, channels, height, width) or (examples, features); uint8 or float32
    y: np.ndarray  # class numbers (examples,), or regression targets (examples, outputs)
    class_names: np.ndarray = field(default_factory=lambda: np.array([], str))  # where known


class Scaling(NamedTuple):
    """A network sees ``(x - input_mean) / input_std``, and predicts ``its outputs * output_std + output_mean``."""

    input_mean: np.ndarray
    input_std: np.ndarray
    output_mean: np.ndarray = np.zeros(1)
    output_std: np.ndarray = np.ones(1)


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
        return Scaling(self.mean, self.std, *(pool_statistics(self.train_y) if self.standardize_targets else ()))

    @property
    def test(self) -> Examples:
        return Examples(self.test_x, self.test_y, self.class_names)


def pool_statistics(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each channel or feature. A constant one is left unscaled."""
    axes = (0, *range(2, x.ndim))
    mean = x.mean(axes, dtype=np.float64, keepdims=True)
    squares = sum(np.square(part - mean).sum(axes, keepdims=True) for part in np.array_split(x, 1 + x.size // 2**22))
    std = np.sqrt(squares / (x.size / x.shape[1]))
    return mean[0], np.where(std > 0, std, 1.0)[0]
