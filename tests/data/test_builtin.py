"""Downloads come from a server on loopback, never from the publishers."""

import functools
import gzip
import hashlib
import http.server
import pickle
import shutil
import tarfile
import threading

import numpy as np
import pytest
from sklearn.datasets import load_digits
from torchvision.datasets import CIFAR100

from bvcore.data import corruptions
from bvcore.data.builtin import load_builtin
from bvcore.errors import BvcoreError
from bvcore.study.catalog import DATASETS

NO_SERVER = "http://127.0.0.1:0"


@pytest.fixture
def served(tmp_path):
    """A folder, and its address."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def cifar100_archive(served, tmp_path, monkeypatch):
    """A small archive in CIFAR-100's format, which torchvision is told to expect."""

    def md5(path):
        return hashlib.md5(path.read_bytes()).hexdigest()

    (folder := tmp_path / CIFAR100.base_folder).mkdir()
    batch = {"data": np.repeat(np.arange(6, dtype=np.uint8), 1024).reshape(2, 3072), "fine_labels": [7, 99]}
    for name, content in {"train": batch, "test": batch, "meta": {"fine_label_names": [*map(str, range(100))]}}.items():
        (folder / name).write_bytes(pickle.dumps(content))
    with tarfile.open(archive := served[0] / CIFAR100.filename, "w:gz") as tar:
        tar.add(folder, folder.name)
    monkeypatch.setattr(CIFAR100, "tgz_md5", md5(archive))
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(folder / "meta"))
    for part in ("train", "test"):
        monkeypatch.setattr(CIFAR100, f"{part}_list", [[part, md5(folder / part)]])
    return archive


def test_the_digits_are_scikit_learns(tmp_path):
    ours, theirs = load_builtin("digits", tmp_path), load_digits()
    x, y = np.concatenate([ours.train_x, ours.test_x])[:, 0], np.concatenate([ours.train_y, ours.test_y])
    assert sorted(zip(x.tolist(), y, strict=True)) == sorted(zip(theirs.images.tolist(), theirs.target, strict=True))


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist", "cifar10"])
def test_an_existing_folder_serves_without_a_network(real_data, name):
    data, facts = load_builtin(name, real_data, NO_SERVER), DATASETS[name]
    assert data.train_x.shape == (facts.pool_size, *facts.input_shape)
    assert data.test_y.shape == (facts.test_size,)
    seen = (data.train_x[:5000] - data.mean) / data.std
    expected = {"mnist": (0, 1), "fashion_mnist": (0.286, 0.353), "cifar10": (0, 1.24)}[name]
    assert (seen.mean(), seen.std()) == pytest.approx(expected, abs=0.02)


def test_mnist_is_fetched_once(real_data, served, tmp_path):
    shutil.copytree(real_data / "MNIST/raw", served[0] / "MNIST", ignore=shutil.ignore_patterns("*-ubyte"))
    fetched = load_builtin("mnist", tmp_path / "data", served[1])
    assert fetched.train_y[:5].tolist() == [5, 0, 4, 1, 9]
    np.testing.assert_array_equal(load_builtin("mnist", tmp_path / "data", NO_SERVER).test_x, fetched.test_x)


def test_an_archive_is_fetched_and_unpacked(cifar100_archive, served, tmp_path):
    data = load_builtin("cifar100", tmp_path / "data", served[1])
    assert data.train_y.tolist() == [7, 99]
    assert data.train_x[1, :, 5, 9].tolist() == [3, 4, 5]


def test_a_damaged_download_is_not_kept(cifar100_archive, served, tmp_path):
    cifar100_archive.write_bytes(cifar100_archive.read_bytes()[:-9])
    with pytest.raises(BvcoreError, match="arrived damaged"):
        load_builtin("cifar100", tmp_path / "data", served[1])
    assert not list((tmp_path / "data").iterdir())


def test_a_failed_download_says_which_file_to_put_where(cifar100_archive, served, tmp_path):
    target = tmp_path / "data" / cifar100_archive.name
    with pytest.raises(BvcoreError, match=f"save it as {target}"):
        load_builtin("cifar100", target.parent, f"{served[1]}/nothing")
    shutil.copy(cifar100_archive, target)
    assert len(load_builtin("cifar100", target.parent, NO_SERVER).test_y) == 2


def test_a_pickle_with_another_checksum_is_never_opened(cifar100_archive, tmp_path, monkeypatch):
    (tmp_path / CIFAR100.base_folder / "train").write_bytes(pickle.dumps({}))
    monkeypatch.delattr(pickle, "load")
    with pytest.raises(BvcoreError, match="train is truncated or damaged"):
        load_builtin("cifar100", tmp_path, NO_SERVER)


def test_a_truncated_file_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "MNIST/raw/train-images-idx3-ubyte.gz").parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(bytes(1000))[:-5])
    with pytest.raises(BvcoreError, match=f"{path} is truncated"):
        load_builtin("mnist", tmp_path, NO_SERVER)
    assert path.exists()


def test_some_corruptions_do_not_pass_for_all(real_data, served, tmp_path):
    (folder := tmp_path / corruptions.FOLDER).mkdir()
    for name in ("labels", "contrast"):
        (folder / f"{name}.npy").symlink_to(real_data / corruptions.FOLDER / f"{name}.npy")
    corruptions.ensure_corruptions(["contrast"], tmp_path, served[1])
    assert corruptions.load_corruption("contrast", tmp_path).x.shape == (50_000, 3, 32, 32)
    with pytest.raises(BvcoreError, match=r"fog\.npy is missing \(to use only some parts"):
        corruptions.ensure_corruptions(["contrast", "fog"], tmp_path, served[1])
