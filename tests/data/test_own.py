import errno
import json
import os
import shutil
import unicodedata
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from bvcore.data.fingerprints import describe_data
from bvcore.data.own import read_own_data, read_own_test_set
from bvcore.errors import BvcoreError
from bvcore.networks.trial import try_network
from bvcore.run.backlog import Backlog
from bvcore.store import predictions
from bvcore.store.layout import Results
from bvcore.study.model import Model, Recipe, Setup
from bvcore.study.schema import OwnData
from bvcore.training.engine import train
from bvcore.training.hardware import Hardware
from bvcore.training.job import TrainingJob
from bvcore.training.prediction import Predictor
from bvcore.training.state import initial_state
from tests.training import own_networks

X = np.random.default_rng(0).integers(256, size=(30, 3, 8, 6), dtype=np.uint8)
Y = np.arange(30) % 3
ROWS = X[:, 0, 0] / 256


def save(x=X, y=Y, **changes):
    np.savez("my.npz", **{"train_x": x[:24], "train_y": y[:24], "test_x": x[24:], "test_y": y[24:], **changes})


def read(path="my.npz", **settings):
    return read_own_data(OwnData(path=path, **settings))


def model_key(path="my.npz", **settings):
    return describe_data(OwnData(path=path, **settings), read(path, **settings)).name


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.transpose(0, 2, 3, 1), Y),
        (X.astype(np.int64), Y.astype(np.uint8)),
        (X, Y + 1),
        (X, Y * 9 + 2),
        (X, Y.astype(float)[:, None]),
        (X, np.eye(3)[Y]),
        (X, np.array(["=cat", "dog", "élan"])[Y]),
        (X, np.array(["A", "None", "a"])[Y]),
        (X, np.array([b"a", b"b", b"c"])[Y]),
    ],
)
def test_other_spellings_of_the_same_data_give_the_same_models(study, x, y):
    save()
    clean = model_key()
    save(x, y)
    assert model_key() == clean


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ">f4"])
def test_feature_rows_of_any_precision(study, dtype):
    save(ROWS.astype(dtype))
    data = read()
    np.testing.assert_array_equal(data.train_x, ROWS[:24])
    np.testing.assert_allclose(((data.train_x - data.mean) / data.std).std(0), 1)


def test_hdf5_with_string_labels(study):
    with h5py.File("my.h5", "w") as file:
        for part, rows in (("train", slice(24)), ("test", slice(24, None))):
            file[f"{part}_x"], file[f"{part}_y"] = X[rows], [["a", "b", "é"][label] for label in Y[rows]]
    save()
    assert model_key("my.h5") == model_key()
    assert read("my.h5").class_names.tolist() == ["a", "b", "é"]


def test_hdf5_whose_arrays_lie_in_another_file(study):
    with h5py.File("parts.h5", "w") as parts, h5py.File("my.h5", "w") as file:
        parts["train_x"], parts["test_x"] = X[:24], X[24:]
        layout = h5py.VirtualLayout(X[:24].shape, X.dtype)
        layout[:] = h5py.VirtualSource(parts["train_x"])
        file.create_virtual_dataset("train_x", layout)
        file["test_x"], file["train_y"], file["test_y"] = h5py.ExternalLink("parts.h5", "test_x"), Y[:24], Y[24:]
    data = read("my.h5")
    np.testing.assert_array_equal(np.concatenate([data.train_x, data.test_x]), X)


def test_fractional_targets_are_regression_and_whole_ones_may_need_saying(study):
    save(ROWS, ROWS[:, 0])
    assert read().train_y.shape == (24, 1)
    save(ROWS, np.arange(30) * 1000)
    with pytest.raises(BvcoreError, match=r"Set dataset\.task"):
        read()
    assert not read(task="regression").class_names.size


def test_many_whole_numbers_are_classes_only_if_they_are_numbered_through(study):
    x, numbers = np.arange(900.0), np.arange(900) % 70
    np.savez("my.npz", train_x=x, train_y=numbers + 1, test_x=x + 0.5, test_y=numbers + 1)
    assert len(read().class_names) == 70
    np.savez("my.npz", train_x=x, train_y=numbers + 18, test_x=x + 0.5, test_y=numbers + 18)
    with pytest.raises(BvcoreError, match=r"70 different whole numbers.*Set dataset\.task"):
        read()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_timestamps_train_and_predict_as_they_would_without_their_offset(study, dtype):
    def predictions(offset):
        seconds = X[:, 0, 0].astype(dtype) + offset
        save(seconds, seconds[:, 0] + 0.5)
        data, spec = read(), OwnData(path="my.npz")
        model = Model(setup := Setup(describe_data(spec, data), "mlp", 4, 12, Recipe(epochs=3, lr=0.01)), 0, 0, 0)
        (state,) = train([model], data, hardware := Hardware(torch.device("cpu")))
        return Predictor(setup, data.scaling, hardware, 6)(state.weights, data.test_x) - offset

    np.testing.assert_allclose(predictions(1_700_000_000), predictions(0), rtol=1e-4)


def test_a_constant_output_is_scaled_like_the_smallest_other(study):
    save(ROWS, ROWS[:, :3] * [1e-4, 1, 0])
    small, _, constant = read().scaling.output_std
    assert constant == small < 1e-4


def test_a_constant_feature_stays_constant_and_needs_no_float64(study):
    save(np.c_[ROWS, np.full(30, 1_700_000_001), np.where(Y, 0.3, 0.1 + 0.2)])
    data = read()
    assert (data.train_x.dtype, data.std[-2:].tolist()) == (np.float32, [1, 1])


@pytest.mark.parametrize("channels", ["first", "last"])
def test_each_channel_of_a_sequence_is_standardised(study, channels):
    sequences = X[:, :2, 0] / 256 + [[0], [101_325]]
    save(sequences if channels == "first" else sequences.swapaxes(1, 2))
    with pytest.raises(BvcoreError, match=r"For sequences, set dataset\.channels"):
        read()
    data = read(channels=channels)
    assert data.test_x.shape == (6, 2, 1, 6)
    np.testing.assert_allclose(((data.train_x - data.mean) / data.std).std((0, 2, 3)), 1)


@pytest.mark.parametrize(
    ("x", "channels", "seen"),
    [(X, None, X / 255), (X // 16, None, X // 16), (X[:, :, 0], "first", X[:, :, :1])],
    ids=["pictures", "codes", "sequences"],
)
def test_without_standardising_only_pictures_are_scaled(study, x, channels, seen):
    save(x)
    data = read(standardize=False, channels=channels)
    np.testing.assert_allclose((np.concatenate([data.train_x, data.test_x]) - data.mean) / data.std, seen)


@pytest.mark.parametrize(("darkened", "dtype"), [({"test_x": X[24:] // 4}, "u1"), ({"train_x": X[:24] // 2}, "f4")])
def test_the_test_set_is_scaled_like_the_pool(study, darkened, dtype):
    save(**darkened)
    assert read(standardize=False).test_x.dtype == dtype


def test_predictions_between_large_whole_targets_are_not_rounded(study):
    save(ROWS, 10**7 + np.arange(30) % 7)
    data, spec = read(task="regression"), OwnData(path="my.npz")
    model = Model(setup := Setup(describe_data(spec, data), "mlp", 16, 12), 0, 0, 0)
    predictor = Predictor(setup, data.scaling, Hardware(torch.device("cpu")), 6)
    assert (predictor(initial_state(model).weights, data.test_x) % 1).all()


def test_a_file_that_was_moved_matches_what_an_earlier_release_noted_of_it(study):
    save(ROWS)
    study.write(dataset="my.npz").open()
    (note,) = (path for path in study.path.glob("results/.cache/**/*.json") if "bytes_per_number" in path.read_text())
    known = json.loads(note.read_text())
    del known["facts"]["bytes_per_number"]
    note.write_text(json.dumps(known))
    (study.path / "my.npz").rename("moved.npz")
    plan = study.write(dataset="my.npz", others={"second": {"dataset": "moved.npz"}}).open().plan
    assert len({model.name for model in plan.models(["main", "second"])}) == 2


def test_two_files_that_differ_only_in_their_test_examples_are_named(study):
    save()
    (study.path / "my.npz").rename("first.npz")
    save(test_x=255 - X[:6])
    study.write(dataset="first.npz", others={"second": {"dataset": "my.npz", "widths": 3}}).open()
    with pytest.raises(BvcoreError, match=r"experiments\.second\.dataset.*under test_sets"):
        study.write(dataset="first.npz", others={"second": {"dataset": "my.npz"}}).open()


@pytest.mark.parametrize(
    ("targets", "standardize", "taken"),
    [
        (ROWS[:, 0], True, False),
        (ROWS[:, 0] + 10, True, True),
        (ROWS[:, :2] * [1, 1e-3], True, True),
        (ROWS[:, 0] + 10, "inputs", False),
        (ROWS[:, 0] + 10, False, False),
        (Y * 50, True, False),
    ],
)
def test_regression_targets_far_from_one_are_standardised(study, targets, standardize, taken):
    save(ROWS, targets)
    data = read(standardize=standardize)
    *_, mean, std = data.scaling
    expected = (targets[:24].mean(0), targets[:24].std(0)) if taken else (0, 1)
    np.testing.assert_allclose([mean, std], np.reshape(expected, (2, -1)), rtol=1e-5)
    assert (model_key() != model_key(standardize="inputs")) == read().standardize_targets


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_y": Y[:23]}, "train_x has 24 examples and train_y has 23"),
        ({"train_x": ROWS[:24].T, "train_y": Y[None, :24]}, "along the first axis"),
        ({"test_x": X[24:, :, :5]}, "They must agree"),
        ({"test_x": X[24:] / 255}, "their scales may differ"),
        ({"test_y": Y[24:] + 1}, "the class '3', which no training example has"),
        ({"x": ROWS, "test_x": ROWS[24:] * 255}, "train_x and test_x are on very different scales"),
        ({"x": ROWS, "train_x": ROWS[:24] * -255}, "train_x and test_x are on very different scales"),
        ({"x": X[:1].repeat(30, 0)}, "the same inputs"),
        ({"y": np.array(["cat", "dog", "nan"])[Y]}, "the label 'nan', which marks a missing one"),
        ({"y": np.array(["cat", "dog", "Cat"])[Y]}, "the classes 'Cat' and 'cat'"),
        ({"y": np.array(["a", "b", "a "])[Y]}, "the classes 'a' and 'a '"),
        ({"y": np.eye(3)[Y] * 0.9 + 0.1 / 3}, "as soft labels do"),
        ({"train_y": Y[:24] * 0}, "same class"),
        ({"x": np.where(np.arange(30)[:, None] == 5, np.nan, ROWS)}, "train_x has NaN or infinity in example 5"),
        ({"x": X[:, :, :3, :3]}, "Set dataset.channels"),
        ({"x": X.swapaxes(1, 2)[..., :3]}, "Set dataset.channels"),
        ({"y": Y.astype(str).astype(object)}, "only a pickle could load"),
        ({"x": X[:0], "y": Y[:0]}, "train_x must hold numbers"),
    ],
)
def test_refused(study, changes, message):
    save(**changes)
    with pytest.raises(BvcoreError, match=message):
        read()


@pytest.mark.parametrize(
    ("x", "standardize", "scaling"), [(X, True, ""), (X, False, ", divided by 255"), (X // 4, False, ", not scaled")]
)
def test_a_run_opens_with_how_the_data_was_understood(study, x, standardize, scaling):
    save(x)
    lines = Backlog(study.write(dataset={"path": "my.npz", "standardize": standardize}).open()).summary()
    assert f"my.npz: 24 training and 6 test examples of size 3 × 8 × 6{scaling}, 3 classes" in lines


class Ending(nn.Linear):
    def forward(self, x):
        return self.last(super().forward(x))


@pytest.mark.parametrize(
    ("last", "refused"),
    [
        (nn.ReLU(inplace=True), True),
        (nn.Softplus(), True),
        (lambda x: (x.sigmoid() * 120 - 10).view(-1, 1), True),
        (lambda x: x * x.sigmoid(), False),
        (lambda x: 10 * x.tanh(), False),
    ],
)
def test_a_network_that_cannot_reach_standardised_targets_is_refused(study, monkeypatch, last, refused):
    def tried(**settings):
        facts = describe_data(OwnData(path="my.npz", **settings), read(**settings))
        try_network(Setup(facts, "tests.training.own_networks:ending", 1, 12, Recipe()))

    monkeypatch.setattr(Ending, "last", staticmethod(last), raising=False)
    monkeypatch.setattr(own_networks, "ending", lambda _, shape, outputs: Ending(*shape, outputs), raising=False)
    save(ROWS, 100 * ROWS[:, 0])
    tried(standardize="inputs")
    with pytest.raises(BvcoreError, match="bounded below") if refused else nullcontext():
        tried()


def test_the_mlp_learns_targets_of_about_one_as_well_as_those_in_another_unit(study):
    def risk(unit):
        save(ROWS, unit * (2 + ROWS[:, 0]))
        run = study.write(dataset="my.npz", widths=8, train_size=12, training={"epochs": 20, "lr": 0.02}).open()
        read().save(Results().data(run.facts.data["main"].key))
        (pack,), (point,) = run.training_packs.values(), run.plan.points["main"]
        TrainingJob(run, pack).run()
        return predictions.attributes(Results(), point.models[0])["test_error"] / unit**2

    assert risk(1) == pytest.approx(risk(100), rel=1e-3)


def test_only_the_mlp_gets_other_models_for_targets_that_are_off_centre(study):
    def models(arch, **settings):
        return Model(
            Setup(describe_data(OwnData(path="my.npz", **settings), read(**settings)), arch, 1, 12), 0, 0, 0
        ).name

    for offset in (0, ROWS[:24, 0].mean()):
        save(ROWS, ROWS[:, 0] - offset)
        assert (models("mlp") == models("mlp", standardize="inputs")) == bool(offset)
        assert models("my:own") == models("my:own", standardize="inputs")


def test_truncated_and_misnamed_files(study):
    save()
    (study.path / "cut.npz").write_bytes((study.path / "my.npz").read_bytes()[:900])
    np.savez("keras.npz", x_train=X)
    for path, message in {"cut.npz": "truncated", "keras.npz": "It holds: x_train", "no.npz": "no such file"}.items():
        with pytest.raises(BvcoreError, match=message):
            read(path)


def test_a_folder_of_images_as_a_desktop_leaves_it(study):
    for number, (image, label) in enumerate(zip(X, Y, strict=True)):
        (folder := study.path / "pets" / ("train" if number < 24 else "val") / f"kind {label}").mkdir(0o755, True, True)
        picture = Image.fromarray(image.transpose(1, 2, 0))
        picture.convert(("RGB", "RGBA", "L")[label]).save(folder / f"{number:02}.PNG")
        (folder / "Thumbs.db").write_text("")
        (folder / "._00.png").write_text("")
        (folder / "@eaDir").mkdir(exist_ok=True)
        picture.save(folder / "@eaDir/thumbnail.jpg")
    data = read("pets")
    assert data.class_names.tolist() == ["kind 0", "kind 1", "kind 2"]
    np.testing.assert_array_equal(data.test_x[:4], X[[24, 27, 25, 28]])

    picture.resize((20, 9)).save(folder / "large.jpg")
    with pytest.raises(BvcoreError, match=r"Set dataset\.image_size"):
        read("pets")
    assert read("pets", image_size=4).test_x.shape == (7, 3, 4, 4)


@pytest.mark.parametrize("labels", [[2, 0], ["eel", "cat"]])
def test_a_test_set_for_built_in_data_may_name_or_number_its_classes(study, labels):
    save(y=np.array(["cat", "dog", "eel"])[Y])
    np.savez("more.npz", test_x=X[:2].transpose(0, 2, 3, 1), test_y=labels)
    assert read_own_test_set("more.npz", "cifar10", read()).y.tolist() == [2, 0]


def test_changed_content_gives_new_models_and_a_new_name_or_test_set_does_not(study):
    def models(path="my.npz"):
        return [model.name for model in study.write(dataset={"path": path}).open().plan.models(("main",))]

    save()
    first = models()
    (study.path / "my.npz").rename("renamed.npz")
    assert models("renamed.npz") == first
    save(test_x=255 - X[:6])
    assert models() == first
    save(train_y=Y[1:25])
    assert set(models()).isdisjoint(first)


def _pictures(root, *folders, x=X):
    for number, folder in enumerate(folders):
        (root / "pets" / folder).mkdir(parents=True)
        for copy in range(5):
            Image.fromarray(x[5 * number + copy].transpose(1, 2, 0)).save(root / "pets" / folder / f"{copy}.png")


def test_a_folder_is_the_same_data_with_its_accents_written_apart(study):
    _pictures(study.path, "éléphant", "zèbre")
    before = describe_data(spec := OwnData(path="pets"), read("pets"))
    for folder in [*(study.path / "pets").iterdir()]:
        folder.rename(folder.with_name(unicodedata.normalize("NFD", folder.name)))
    assert describe_data(spec, read("pets")) == before


def test_a_study_outlives_a_purge_that_leaves_the_empty_folders(study):
    _pictures(study.path, "cat", "dog")
    facts = study.write(dataset={"path": "pets"}).open().facts
    for picture in [*study.path.rglob("*.png")]:
        picture.unlink()
    assert study.open().facts == facts


def test_dark_pictures_in_a_folder_are_not_taken_for_codes(study):
    _pictures(study.path, "cat", "dog", x=X // 4)
    assert read("pets", standardize=False).std == 255


@pytest.mark.parametrize(("train", "test"), [("Train", "Test"), ("Training", "Testing"), ("train", "VALID")])
def test_the_parts_of_a_folder_are_not_taken_for_classes(study, train, test):
    _pictures(study.path, *(f"{part}/{kind}" for part in (train, test) for kind in ("cat", "dog")))
    data = read("pets")
    assert data.class_names.tolist() == ["cat", "dog"]
    np.testing.assert_array_equal(data.train_x, X[:10])
    np.testing.assert_array_equal(data.test_x, X[10:20])


@pytest.mark.parametrize("folders", [("bus", "train"), ("bus/1", "bus/2", "tram/3"), ("bus/images", "tram/images")])
def test_a_class_may_be_called_train_or_have_folders_of_its_own(study, folders):
    _pictures(study.path, *folders)
    assert set(read("pets").class_names) == {folder.partition("/")[0] for folder in folders}


def test_beneath_train_the_outer_folders_are_the_classes(study):
    _pictures(study.path, "train/bus/red", "train/bus/blue", "train/tram/red", "train/tram/blue")
    assert read("pets").class_names.tolist() == ["bus", "tram"]


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_a_drawing_that_lies_wholly_in_its_transparency_is_refused(study, mode):
    _pictures(study.path, "cat", "dog")
    Image.fromarray(np.dstack([X[0, 0]] * 4)).convert(mode).save("pets/cat/light.png")
    read("pets")
    Image.fromarray(np.dstack([0 * X[0, 0]] * 3 + [X[0, 0]])).convert(mode).save("pets/cat/ink.png")
    with pytest.raises(BvcoreError, match=r"ink\.png is drawn in one colour"):
        read("pets")


def test_a_picture_that_cannot_be_read_is_not_left_out(study):
    _pictures(study.path, "cat", "dog")
    (study.path / "pets/cat/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(BvcoreError, match=r"phone\.HEIC cannot be read"):
        read("pets")
    shutil.copy("pets/cat/0.png", "pets/cat/phone.png")
    assert len(read("pets").train_y) + len(read("pets").test_y) == 11


def test_a_linked_folder_within_a_class_is_read(study):
    _pictures(study.path, "cat", "dog", ".store")
    (study.path / "pets/dog/more").symlink_to("../.store")
    data = read("pets")
    assert np.bincount([*data.train_y, *data.test_y]).tolist() == [5, 10]


@pytest.mark.parametrize("link", ["test", "train/bird", "train/dog/more", "train/dog/one.png"])
def test_a_link_to_nothing_does_not_shrink_the_data(study, link):
    _pictures(study.path, "train/cat", "train/dog")
    (study.path / "pets" / link).symlink_to("purged")
    with pytest.raises(BvcoreError, match=rf"pets/{link} cannot be read \(No such file"):
        study.write(dataset={"path": "pets"}).open()


def test_a_link_back_to_its_own_folder_does_not_repeat_images(study):
    _pictures(study.path, "cat", "dog")
    (study.path / "pets/dog/again").symlink_to(".")
    with pytest.raises(BvcoreError, match="Too many levels of symbolic links"):
        read("pets")


def test_a_class_that_may_not_be_listed_is_not_left_out(study, monkeypatch):
    def scandir(path, real=os.scandir):  # root may list anything
        if str(path).rstrip("/").endswith("bird"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return real(path)

    _pictures(study.path, "bird", "cat", "dog")
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(BvcoreError, match=r"pets/bird cannot be read \(Permission denied"):
        read("pets")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (("seg_train/cat", "seg_train/dog", "seg_test/cat"), "seg_test/ looks like a part"),
        (("train/cat", "train/dog", "eval/cat"), "eval/ looks like a part"),
        (("DataTrain/cat", "DataTrain/dog", "DataTest/cat"), "DataTest/ looks like a part"),
        (("learn/all/cat", "learn/all/dog", "holdout/cat", "holdout/dog"), "several folders hold cat/ and dog/"),
        (("cat/train", "cat/test", "dog/train", "dog/test"), "several folders hold test/ and train/"),
        (("train", "test"), "has test/ but no train/<class>/"),
    ],
)
def test_folders_that_could_be_parts_or_classes_are_refused(study, folders, message):
    _pictures(study.path, *folders)
    with pytest.raises(BvcoreError, match=message):
        read("pets")


@pytest.mark.parametrize("part", ["late.h5", "test.h5"])
def test_an_hdf5_file_notices_what_becomes_of_its_parts(study, part):
    def write(name, x):
        with h5py.File(f"data/{name}", "w") as file:
            file["x"] = x

    def key():
        return study.write(dataset="data/my.h5").open().facts.data["main"].key

    (study.path / "data").mkdir()
    layout = h5py.VirtualLayout(X[:24].shape, X.dtype)
    for name, rows in (("early.h5", slice(12)), ("late.h5", slice(12, 24))):
        write(name, X[rows])
        layout[rows] = h5py.VirtualSource(name, "x", X[rows].shape)
    write("test.h5", X[:12] // 2)
    with h5py.File("data/my.h5", "w") as file:
        file.create_virtual_dataset("train_x", layout)
        file["test_x"], file["train_y"], file["test_y"] = h5py.ExternalLink("test.h5", "x"), Y[:24], Y[:12]
    before = key()
    write(part, 255 - X[:12])
    assert key() != before
    (study.path / "data" / part).unlink()
    with pytest.raises(BvcoreError, match="is missing"):
        key()


@pytest.mark.parametrize("options", [{}, {"chunks": (2, *X.shape[1:]), "compression": "gzip"}])
def test_an_hdf5_array_that_was_not_written_to_its_end_is_refused(study, options):
    with h5py.File("my.h5", "w") as file:
        file["train_x"], file["train_y"], file["test_y"] = X[:24], Y[:24], Y[24:]
        test_x = file.create_dataset("test_x", X[24:].shape, X.dtype, **options)
        if options:
            test_x[:2] = X[24:26]
    with pytest.raises(BvcoreError, match="part of test_x was never written"):
        read("my.h5")
    with h5py.File("my.h5", "r+") as file:
        file["test_x"][:] = X[24:]
    np.testing.assert_array_equal(read("my.h5").test_x, X[24:])


def test_one_hot_test_labels_that_lack_a_column_are_refused(study):
    np.savez("my.npz", train_x=X[:24], train_y=np.eye(3)[Y[:24]], test_x=X[24:], test_y=np.eye(2)[Y[24:] % 2])
    with pytest.raises(BvcoreError, match="one-hot with 2 columns"):
        read()


def test_an_accent_is_the_same_however_it_is_composed(study):
    composed, decomposed = (np.array([name, "tea", "water"]) for name in ("caf\u00e9", "cafe\u0301"))
    np.savez("my.npz", train_x=X[:24], train_y=decomposed[Y[:24]], test_x=X[24:], test_y=composed[Y[24:]])
    np.testing.assert_array_equal(read().test_y, Y[24:])
    save(y=np.concatenate([composed[Y[:12]], decomposed[Y[12:]]]))
    with pytest.raises(BvcoreError, match="Spell them alike"):
        read()


def test_test_examples_that_are_also_trained_on_are_refused(study):
    np.savez("my.npz", train_x=X, train_y=Y, test_x=X[24:], test_y=Y[24:])
    with pytest.raises(BvcoreError, match="6 of the 6 test examples are also training examples"):
        read()


def test_inputs_may_repeat_by_chance_or_by_design(study):
    rng = np.random.default_rng(0)
    save(coins := rng.integers(2, size=(30, 2)), coins[:, 0])
    assert len(read().test_y) == 6
    np.savez("my.npz", train_x=ROWS, train_y=rng.normal(size=30), test_x=ROWS, test_y=rng.normal(size=30))
    assert len(read().test_y) == 30
