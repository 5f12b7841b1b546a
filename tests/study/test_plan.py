import numpy as np
import pytest

from bvcore.errors import BvcoreError
from bvcore.run.opening import open_run
from bvcore.study.outputs import THEORY_FIGURES, views
from tests.study_folder import CHECKOUT


def names(folder):
    run = folder.open()
    return {model.name for model in run.plan.models(run.study.selected)}


@pytest.mark.parametrize(
    "change",
    [
        {"dataset": "mnist", "train_size": 600},
        {"widths": [3]},
        {"train_size": 100},
        {"label_noise": 0.1},
        {"stratify": True},
        {"pool": "first_half"},
        *(
            {"training": {"epochs": 2, name: value}}
            for name, value in {
                "epochs": 3,
                "lr": 0.2,
                "loss": "cross_entropy",
                "lr_decay_every": 1,
                "momentum": 0,
                "weight_decay": 0,
                "batch_size": 7,
                "optimizer": "adamw",
                "schedule": "cosine",
                "augment": True,
            }.items()
        ),
    ],
    ids=str,
)
def test_whatever_determines_a_model_changes_its_name(study, change):
    assert names(study.write()).isdisjoint(names(study.write(**change)))


@pytest.mark.parametrize(
    "change",
    [
        {"top": {"device": "cuda", "models_per_job": 1, "data_dir": "elsewhere"}},
        {"train_size": 600},
        {"keep_epochs": [1], "per_example": True, "ensembles": [2], "first_seeds": True},
        {"others": {"twin": {}}},
    ],
    ids=str,
)
def test_nothing_else_does(study, change):
    assert names(study.write()) == names(study.write(**change))


def test_replicates_reuse_the_ordinary_models_and_stay_out_of_their_estimate(study):
    ordinary = names(study.write(splits=4))
    assert len(names(study.write(splits=4, replicates=3)) - ordinary) == 4 * 3 - 3
    (point,) = study.open().plan.points["main"]
    assert {model.name for model in point.models} == ordinary


def test_a_pack_holds_only_models_that_the_same_tables_need(study):
    run = study.write(seeds=3, others={"fewer": {"seeds": 1}}).open()
    assert [len(pack.models) for pack in run.training_packs.values()] == [2, 4]
    assert len(study.open(cluster=True).training_packs) == 6


def test_the_paper_has_every_experiment_and_figure(study):
    run = open_run([CHECKOUT / "config/paper.yaml"])
    assert len(run.study.experiments) == 15
    numbered = {name[7:9] for name in (*views(run.plan), *THEORY_FIGURES) if name.startswith("figure-")}
    assert numbered == {f"{number:02}" for number in range(1, 23)}
    assert set(run.plan.models(("mainline",))) < set(run.plan.models(("depth",))) == set(run.plan.models(("ood",)))
    assert [name for name in views(run.plan) if name.endswith("published")] == [
        f"{name}-published" for name in ("mainline", "label_noise", "depth", "ood")
    ]


@pytest.mark.parametrize(("pools", "sizes"), [("all, first_half", [600, 300]), ("first_half, second_half", [None] * 2)])
def test_a_training_size_that_changes_with_the_pool_gets_a_column(study, pools, sizes):
    assert [point.columns.get("train_size") for point in study.write(pool=pools).open().plan.points["main"]] == sizes


def test_images_that_zeros_would_swamp_are_not_augmented(study):
    def opened(offset):
        x, y = np.random.default_rng(0).random((8, 6, 6)) + offset, np.arange(8) % 2
        np.savez("my.npz", train_x=x, train_y=y, test_x=x.mT, test_y=y)
        return study.write(dataset="my.npz", training={"augment": True}).open()

    assert all(opened(offset).training_packs for offset in (-0.5, 0, 1))
    for offset in (280, -280):
        with pytest.raises(BvcoreError, match="augment: it pads with zeros"):
            opened(offset)


def test_swept_epochs_and_kept_epochs_each_get_a_figure(study):
    found = views(study.write(keep_epochs=1, training={"epochs": [2, 4]}).open().plan)
    assert (found["main-epochs"].table, found["main-epochs-swept"].x) == ("epochs", "epochs")
