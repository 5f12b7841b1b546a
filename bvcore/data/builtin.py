"""The built-in data sets, read from a folder laid out as torchvision does."""

import gzip
import hashlib
import zlib
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from bvcore.data.dataset import Dataset
from bvcore.data.download import damaged, download, ensure_extracted
from bvcore.data.partition import Purpose, random_stream
from bvcore.data.scaling import pool_statistics
from bvcore.files import is_present
from bvcore.study.catalog import DATASETS

# Mean and standard deviation of each channel, after scaling to [0, 1].
NORMALISATION = {
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    "cifar100": ((0.507, 0.487, 0.441), (0.267, 0.256, 0.276)),
    "mnist": ((0.1307,), (0.3081,)),
    "fashion_mnist": ((0.0,), (1.0,)),
}

# Of the unpacked files, because copies such as Debian's differ from the publishers' in the gzip header.
IDX_MD5 = {
    "mnist": {
        "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
        "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
        "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
        "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
    },
    "fashion_mnist": {
        "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
        "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
        "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
    },
}


def _dataset(name: str, arrays: Sequence[np.ndarray], class_names: Sequence[str]) -> Dataset:
    train_x, train_y, test_x, test_y = arrays
    mean, std = (255 * np.reshape(values, (-1, 1, 1)) for values in NORMALISATION[name])
    return Dataset(train_x, train_y.astype(np.int64), test_x, test_y.astype(np.int64), mean, std, np.array(class_names))


def _digits() -> Dataset:
    # Importing scikit-learn for its load_digits would take over a second.
    file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    rows = np.loadtxt(str(file), np.uint8, delimiter=",")
    # The file is ordered by writer. One fixed shuffle gives the pool and the test set the same distribution.
    pool, test = np.split(random_stream(Purpose.HOLD_OUT).permutation(len(rows)), [DATASETS["digits"].pool_size])
    x, y = rows[:, :-1].reshape(-1, *DATASETS["digits"].input_shape), rows[:, -1].astype(np.int64)
    return Dataset(x[pool], y[pool], x[test], y[test], *pool_statistics(x[pool]), np.unique(y).astype(str))


def _idx(name: str, data_dir: Path, mirror: str | None) -> Dataset:
    from torchvision.datasets import MNIST, FashionMNIST

    source = MNIST if name == "mnist" else FashionMNIST
    arrays = []
    for file, expected in IDX_MD5[name].items():
        path = data_dir / source.__name__ / "raw" / file
        if not is_present(path):
            path = path.with_suffix(".gz")
        if not is_present(path):
            folder = mirror and f"{mirror.rstrip('/')}/{source.__name__}"  # the two sets' files have the same names
            download(source.mirrors[0] + path.name, path, f"md5:{dict(source.resources)[path.name]}", folder)
        try:
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise damaged(path) from None
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != expected:
            raise damaged(path)
        values = np.frombuffer(content, np.uint8)
        arrays.append(values[16:].reshape(-1, *DATASETS[name].input_shape) if "images" in file else values[8:])
    return _dataset(name, arrays, source.classes)


def _cifar(name: str, data_dir: Path, mirror: str | None) -> Dataset:
    from torchvision.datasets import CIFAR10, CIFAR100

    source = CIFAR10 if name == "cifar10" else CIFAR100
    files = [*source.train_list, *source.test_list, (source.meta["filename"], source.meta["md5"])]
    members = {f"{source.base_folder}/{file}": md5 for file, md5 in files}
    ensure_extracted(source.url, f"md5:{source.tgz_md5}", members, data_dir, mirror)  # before any pickle is opened
    parts = [source(data_dir, train=train) for train in (True, False)]
    arrays = [np.ascontiguousarray(a) for part in parts for a in (part.data.transpose(0, 3, 1, 2), part.targets)]
    return _dataset(name, arrays, parts[0].classes)


def load_builtin(name: str, data_dir: Path, mirror: str | None = None) -> Dataset:
    """Read and check a data set, and first download the files that ``data_dir`` lacks."""
    if name == "digits":
        return _digits()
    return (_idx if name in IDX_MD5 else _cifar)(name, data_dir, mirror)
