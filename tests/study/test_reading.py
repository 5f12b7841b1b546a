from pathlib import Path

import pytest

from bvcore.errors import BvcoreError
from bvcore.run.opening import open_run
from bvcore.study import reference
from tests.study_folder import CHECKOUT

CLEAN = """\
experiments:
  main:
    dataset: cifar10
    arch: resnet34
    widths: [8]
    splits: 2
    train_size: 10000
    training: {weight_decay: 0.0005, lr: 1.0, loss: cross_entropy}
"""


def models(text, encoding="utf-8", **overrides):
    Path("my.yaml").write_bytes(text.encode(encoding))
    run = open_run([Path("my.yaml")], overrides)
    return [model.name for model in run.plan.models(run.study.selected)]


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.0005", "5e-4"),
        ("0.0005", "'5E-4'"),
        ("1.0", "1"),
        ("[8]", "8"),
        ("[8]", "[008,]"),
        ("[8]", "\n    - 8.0"),
        ("10000", "10_000"),
        ("10000", "1e4"),
        ("cifar10", "CIFAR-10"),
        ("resnet34", "ResNet-34"),
        ("cross_entropy", "Cross-Entropy"),
        ("splits: 2", "splits:"),
        ("splits: 2", "label_noise: -0.0"),
        ("experiments", "\ufeffexperiments"),
        ("experiments", "---\n# größe\nexperiments"),
        ("\n", "\r\n"),
        ("\n", "  \n\n"),
        ("\n", "\t\n"),
        ("splits: ", "splits:\t"),
        ("splits: ", "splits:\N{NO-BREAK SPACE}"),
        ("main", "no"),
        ("main", "2024"),
    ],
)
def test_files_as_people_type_them(study, clean, typed):
    assert models(CLEAN.replace(clean, typed)) == models(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("widths", "widhts", "experiments.main: there is no setting 'widhts'. Did you mean widths?"),
        ("    widths: [8]\n", "", "experiments.main.widths: this setting is required"),
        ("splits: 2", "epochs: 2", "epochs belongs under `training:`"),
        ("splits: 2", "splits: 1", "experiments.main.splits: variance needs at least 2"),
        ("splits: 2", "splits: 6", "train_size: 6 splits of 10,000 need 60,000 examples, and the pool has 50,000"),
        ("splits: 2", "splits: 2\n    splits: 3", "line 7: splits is given twice"),
        ("splits: 2", "seeds: 1000000000", "the limit is 50,000"),
        ("splits: 2", "label_noise: 20", "label_noise: it should be less than or equal to 1"),
        ("splits: 2", "keep_epochs: 501", "keep_epochs: training ends after epoch 500"),
        ("splits: 2", "corruptions: fog", "Add cifar10c to test_sets"),
        ("resnet34\n    widths: [8]", "resnext29\n    widths: [6]", "widths: resnext29 has no width 6"),
        ("cross_entropy", "[mse, cross_entropy]", "training.loss: this takes one value"),
        ("10000", "10.000", "train_size: does 10.000 mean thousands"),
        ("splits: 2", "seeds: [0, 1, 2]", "seeds: this takes one number, not a list"),
        ("[8]", "[0]", "widths: it should be greater than or equal to 1"),
        ("[8]", "[8, 8]", "8 is listed twice"),
        ("[8]", "[8", "line 6"),
        ("10000", "10,000", "'10,000' is not a number"),
        ("10000", "[10,000]", "train_size"),
        ("0.0005", "null", "training: weight_decay has no value. Write 0 for none, or 0.0005 for the default"),
        ("1.0", "nan", "training.lr"),
        ("cifar10", "{path: my.npz, standardize: input}", "dataset.standardize: it should be true, false or inputs"),
        ("cifar10", "cifar1", "Did you mean cifar10?"),
        ("resnet34", "nowhere:build", "Put nowhere.py in the study's folder"),
        ("resnet34", "'os;rm:x'", "is not an import path"),
        ("main", "models", "the name models is taken"),
        ("main", "../up", "cannot name a file"),
        ("main", "$(touch x)", "cannot name a file"),
        ("main", "=A1", "cannot name a file"),
        ("experiments:", "run: mian\nexperiments:", "Did you mean main?"),
        ("  main", "\tmain", "not tabs"),
        ("cifar10", "!!python/object/apply:os.getcwd []", "line 3"),
        (CLEAN, "", "needs an `experiments:` section"),
    ],
)
def test_mistakes_get_one_line_that_names_the_file(study, clean, typed, message):
    with pytest.raises(BvcoreError) as refusal:
        models(CLEAN.replace(clean, typed))
    assert str(refusal.value).startswith("my.yaml")
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_another_encoding_is_named(study):
    with pytest.raises(BvcoreError, match="Save it as UTF-8"):
        models("# größe\n" + CLEAN, "cp1252")


def test_the_reference_is_up_to_date():
    assert (CHECKOUT / "config/README.md").read_text(encoding="utf-8") == reference.markdown()


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("config/**/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_studies_are_valid(study, path):
    assert open_run([path]).training_packs


def test_a_file_that_is_named_through_a_link_moves_with_its_study(study, tmp_path):
    (tmp_path / "home").symlink_to(study.write().path)
    assert open_run([tmp_path / "home/config/config.yaml"]).files == ["config/config.yaml"]
