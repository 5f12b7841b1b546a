"""The further tables and figures, each against the Python function that gives the same numbers."""

import re
import shutil

import numpy as np
import pytest

import bvcore
from tests.study_folder import TABLE, StudyFolder

CLASSES = np.array(["<b>$x$", "=1+1", "zoë"])


def images(rng, count, spread=40):
    y = np.arange(count) % 3
    return rng.normal(80 + 40 * np.eye(3)[y][:, None, None], spread, (count, 5, 5, 3)).clip(0, 255).astype(
        "u1"
    ), CLASSES[y]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study, rng = StudyFolder(tmp_path_factory.mktemp("study")), np.random.default_rng(0)
    arrays = (*images(rng, 90), *images(rng, 60))
    np.savez(study.path / "my.npz", **dict(zip(("train_x", "train_y", "test_x", "test_y"), arrays, strict=True)))
    np.savez(study.path / "noisy.npz", **dict(zip(("test_x", "test_y"), images(rng, 45, 120), strict=True)))
    analyses = {"replicates": 2, "keep_epochs": [1], "per_example": True, "ensembles": [3], "first_seeds": True}
    tests = ["test", {"name": "noisy", "path": "noisy.npz"}]
    study.write(dataset="my.npz", widths=[2, 6], splits=3, seeds=2, test_sets=tests, **analyses).snakemake()
    return study


def test_tables_agree_with_the_python_functions(finished):
    results = bvcore.load(finished.path)
    labels, logits = results.predictions(width=6)
    whole = bvcore.decompose(labels, logits=logits)

    def column(table, name, query="width == 6"):
        return pytest.approx(results.table(name=table).query(query)[name].tolist())

    mse = "width == 6 and loss == 'mse'"
    noisy = bvcore.decompose(labels[:45], logits=results.predictions(width=6, test_set="noisy").logits)
    assert [whole.variance, noisy.variance] == column("decomposition", "variance", mse)
    assert [noisy.risk - whole.risk] == column("ood", "added_risk")
    first_seed = bvcore.decompose(labels, logits=logits[0])
    assert [first_seed.bias2, whole.bias2] == column("seeds", "bias2", f"{mse} and test_set == 'test'")

    sources = bvcore.variance_sources(labels, logits=results.replicates(width=6).logits)
    assert [sources.sample] == column("sources", "sample")
    assert [whole.risk, whole.bias2 + whole.variance / 3] == column("ensembles", "risk_fresh_data")
    averaged_away = whole.variance * (sources.training + sources.interaction) / sources.total
    assert [whole.risk, whole.risk - averaged_away * 2 / 3] == column("ensembles", "risk_same_data")

    by_epoch = bvcore.decompose_epochs(labels, logits={1: results.predictions(width=6, epoch=1).logits, 2: logits})
    assert [result.risk for result in by_epoch.values()] == column("epochs", "risk", mse)
    assert by_epoch[1].risk > by_epoch[2].risk
    with pytest.raises(bvcore.BvcoreError, match="kept only for the test set"):
        results.predictions(width=6, epoch=1, test_set="noisy")

    assert [result.bias2 for result in bvcore.decompose_classes(labels, logits=logits).values()] == column(
        "classes", "bias2"
    )
    assert whole.per_example["variance"].tolist() == column("examples", "variance")
    top = "width == 6 and rank == 1 and term == 'bias2'"
    assert [whole.per_example["bias2"].argmax()] == column("ranking", "example", top)
    assert [bvcore.ranking_agreement(labels, 6, logits=logits)["bias2"]] == column("ranking", "agreement", top)


def test_every_analysis_is_in_the_report_and_names_stay_text(finished):
    page = (finished.path / "results/report.html").read_text(encoding="utf-8")
    kinds = {"", "-ood", "-seeds", "-sources", "-epochs", "-classes", "-examples", "-ranking", "-ensembles"}
    assert set(re.findall(r'id="figure-main(.*?)"', page)) == kinds
    titles = {f"{table} (mse) on the test set “test”" for table in ("sources", "epochs", "classes", "ensembles")}
    assert {"ood (mse)", *titles} < set(re.findall(r"Table: (.*?)<", page))
    assert "<td>&lt;b&gt;$x$</td>" in page
    assert f"trained with bvcore {bvcore.__version__}, and torch 2." in page
    assert set(finished.table("results/main/classes.csv")["class"]) == {"<b>$x$", "'=1+1", "zoë"}
    assert set(bvcore.load(finished.path).table(name="classes")["class"]) == set(CLASSES)


def test_a_half_finished_study_can_be_previewed(finished, tmp_path):
    study = StudyFolder(shutil.copytree(finished.path, tmp_path / "copy"))
    study.files()[-1].unlink()
    study.env["MPLBACKEND"] = "inline"  # as under Jupyter
    assert "results/preview/main.pdf  Incomplete. Missing widths: 6" in study.call("bvcore", "preview")
    plotted = study.table("results/preview/main.csv")
    assert (set(plotted["width"]), set(plotted["missing_widths"])) == ({2}, {6})
    study.snakemake("results/main/width-2/decomposition.csv")
    assert not study.has("results/preview")


def test_a_copy_with_a_further_test_set_needs_no_training_file(finished, tmp_path):
    study = StudyFolder(shutil.copytree(finished.path, tmp_path / "copy"))
    (study.path / "my.npz").unlink()
    assert study.open().facts == finished.open().facts


def test_regression_and_changed_test_examples(study):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x @ [[1, 0], [0, 1], [1, 1], [0, 0]] / 2
    np.savez("my.npz", train_x=x[:200], train_y=y[:200], test_x=x[200:], test_y=y[200:])
    training = {"epochs": 60, "batch_size": 16}
    study.write(dataset="my.npz", widths=[16], train_size=[10, 100], per_example=True, training=training).snakemake()
    few, many = study.table()["risk"]
    assert many < few / 3
    assert study.has("results/figures/main-train_size.pdf")

    np.savez("my.npz", train_x=x[:200], train_y=y[:200], test_x=x[200:], test_y=y[200:] + 3)
    assert study.trains(TABLE) == []
    assert study.table()["risk"][1] == pytest.approx(18, abs=0.5)


def test_kept_epochs_of_other_test_examples_are_refused_before_any_job(finished, tmp_path):
    study = StudyFolder(shutil.copytree(finished.path, tmp_path / "copy"))
    np.savez(study.path / "my.npz", **{**np.load(finished.path / "my.npz"), **np.load(finished.path / "noisy.npz")})
    assert "did not keep epoch 1 for these test examples" in study.snakemake(fails=True)
    assert study.has(TABLE)


def test_regression_gives_the_same_results_in_any_unit(study):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y, units, experiments = x @ [1, 0, 1, 0.5], {"prices": (2e4, 3e5), "tiny": (1e-6, 0)}, {}
    for name, (scale, offset) in units.items():
        targets = y * scale + offset
        np.savez(f"{name}.npz", train_x=x[:200], train_y=targets[:200], test_x=x[200:], test_y=targets[200:])
        experiments[name] = {
            "dataset": f"{name}.npz",
            "widths": 16,
            "test_sets": ["test", {"name": "later", "path": f"{name}.npz"}],
            "training": {"epochs": 20, "batch_size": 16, "lr": 0.02},
        }
    study.write(others=experiments).snakemake(*(f"results/{name}/decomposition.csv" for name in units))
    columns = ["risk", "bias2", "variance", "train_error"]
    prices, tiny = (study.table(f"results/{name}/decomposition.csv")[columns] / units[name][0] ** 2 for name in units)
    np.testing.assert_allclose(prices, tiny, rtol=1e-3)
    np.testing.assert_allclose(prices.iloc[0], prices.iloc[1], rtol=1e-6)
    assert prices["risk"][0] < y.var() / 50


def test_all_jobs_order_a_set_alike_and_draw_figures_whatever_the_shell_has_set(study):
    (study.path / "mine.py").write_text("""
from torch import nn
ORDER = [int(name) for name in {str(number) for number in range(20)}]
class Net(nn.Linear):
    def forward(self, x):
        return super().forward(x[:, ORDER])
def build(width, shape, outputs):
    return Net(20, outputs)
""")
    x = np.random.default_rng(0).normal(size=(60, 20))
    np.savez("my.npz", train_x=x[:40], train_y=x[:40, 0] > 0, test_x=x[40:], test_y=x[40:, 0] > 0)
    study.env.pop("PYTHONHASHSEED", None)
    study.env["MPLBACKEND"] = "inline"  # as under Jupyter
    study.write(dataset="my.npz", arch="mine:build", test_sets=["test", {"name": "same", "path": "my.npz"}])
    study.snakemake("results/figures/main.png")
    risks = study.table().pivot(index="loss", columns="test_set", values="risk")
    np.testing.assert_allclose(risks["same"], risks["test"], rtol=1e-5)


def test_a_recipe_that_learns_nothing_is_named(study):
    study.write(widths=[16], training={"epochs": 10, "lr": [1e-9, 1]})
    finding = "At width 16 and lr 1e-09, 2 of 2 models predict almost the same for every example."
    assert finding in study.snakemake(TABLE, "results/main/verdicts.csv")
    assert finding in study.call("bvcore", "show")
    learning = study.table("results/main/verdicts.csv").query("claim == 'The models learn'")
    assert learning[["lr", "verdict"]].to_numpy().tolist() == [[1e-9, "contradicted"]]


@pytest.mark.slow
def test_a_resnet_learns_real_cifar10_and_suffers_from_real_corruptions(study, real_data):
    shift = {"test_sets": ["test", "cifar10c"], "corruptions": ["contrast"]}
    study.write(dataset="cifar10", arch="resnet18", widths=[4], train_size=4096, training={"epochs": 8}, **shift)
    study.snakemake(TABLE)
    errors = study.table().groupby("test_set")["test_error"].first()
    assert errors["test"] < errors["cifar10c:contrast"]
    assert errors["test"] < 0.8
    assert len(bvcore.load().predictions(test_set="cifar10c", width=4).labels) == 50_000
