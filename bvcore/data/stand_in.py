"""Generated images with the shapes of the built-in data sets, for rehearsals. Their numbers mean nothing."""

import zlib

import numpy as np

from bvcore.data.dataset import Dataset, Examples
from bvcore.data.scaling import pool_statistics
from bvcore.study.catalog import SEVERITIES, DataFacts


def _noisy(images: np.ndarray, spread: float, stream: np.random.RandomState) -> np.ndarray:
    return np.clip(stream.normal(images, spread), 0, 255).astype(np.uint8)


def generate(facts: DataFacts) -> Dataset:
    stream, pool = np.random.RandomState(zlib.crc32(facts.name.encode())), facts.pool_size
    y = stream.randint(facts.num_outputs, size=pool + facts.test_size)
    x = _noisy(stream.uniform(64, 192, (facts.num_outputs, *facts.input_shape))[y], 32, stream)
    names = np.arange(facts.num_outputs).astype(str)
    return Dataset(x[:pool], y[:pool], x[pool:], y[pool:], *pool_statistics(x[:pool]), names)


def corrupt(facts: DataFacts, corruption: str) -> Examples:
    test, stream = generate(facts).test, np.random.RandomState(zlib.crc32(corruption.encode()))
    x = np.concatenate([_noisy(test.x, 20 * severity, stream) for severity in range(1, SEVERITIES + 1)])
    return Examples(x, np.tile(test.y, SEVERITIES))
