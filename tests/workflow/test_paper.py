import re

import numpy as np
import pandas as pd
import pytest

from bvcore.figures import style
from bvcore.figures.views import draw
from bvcore.run.opening import open_run
from bvcore.study.outputs import THEORY_FIGURES, views
from bvcore.study.published import PUBLISHED_TABLE
from bvcore.study.rehearsal import LABEL
from tests.study_folder import CHECKOUT

PAPER = CHECKOUT / "config/paper.yaml"


def test_a_rehearsal_of_the_paper_yields_every_figure_and_the_report(study):
    study.snakemake("--configfile", PAPER, "--config", "rehearsal=true")
    results = study.path / "rehearsal"
    assert not study.has("results")

    page = (results / "report.html").read_text(encoding="utf-8")
    assert f"A rehearsal on {LABEL}" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    for claim in ("Bias falls", "Variance is unimodal", "Risk is monotone", "Depth lowers bias", "gap is mostly bias"):
        assert claim in page

    documented = re.findall(r"`(figure-\w+)`", (CHECKOUT / "docs/paper.md").read_text())
    assert set(documented) == {path.stem for path in results.glob("figures/figure-*.pdf")}
    assert {int(name[7:9]) for name in documented} == set(range(1, 23))
    for pdf in results.glob("figures/*.pdf"):
        assert pdf.with_suffix(".png").exists()
        assert f'id="figure-{pdf.stem}"' in page
    for path in results.rglob("*.csv"):
        table = pd.read_csv(path)
        assert path.stem in THEORY_FIGURES or set(table["data"]) == {LABEL}, path
        assert table.filter(regex="^(risk|bias2|variance)").dtypes.eq(float).all(), path
    assert {path.name for path in (results / "models").iterdir()} == {
        f"stand-in-{name}" for name in ("cifar10", "cifar100", "mnist", "fashion_mnist")
    }

    by_part = pd.read_csv(results / "ood/ood.csv").query("arch == 'resnet34' and width == 2")
    whole = study.table("rehearsal/ood/decomposition.csv").query("arch == 'resnet34' and width == 2 and loss == 'mse'")
    blocks = by_part.query("corruption != 'all' and severity != 'all'")
    assert len(blocks) == 15 * 5
    assert blocks["variance"].mean() == pytest.approx(whole["variance"].iloc[1])
    assert blocks["added_risk"].mean() == pytest.approx(whole["risk"].diff().iloc[1])


def test_the_dry_run_needs_no_data_and_writes_no_results(study):
    study.env["BVCORE_DATA_DIR"] = "nowhere"
    plan = study.snakemake("-n", "-q", "rules", "--configfile", PAPER)
    assert "15 experiments\n2,464 models: 0 done, 2,464 to do" in plan
    assert len(plan.splitlines()) < 90
    assert not study.has("results")
    assert not study.has("nowhere")


def test_published_values_are_overlaid_on_the_papers_setups_alone(study):
    run = open_run([PAPER])
    ours = pd.DataFrame([point.columns for point in run.plan.points["depth"]])
    ours = ours.assign(test_set="test", loss="mse", risk=0.3, bias2=0.2, variance=0.1)
    drawing = draw(run, views(run.plan)["depth-published"], ours)
    style.save(drawing, study.path / "overlay.pdf")
    published = pd.read_csv(PUBLISHED_TABLE).query("train_size == 25000")
    assert set(drawing.table["arch"]) == {"resnet34"}
    np.testing.assert_array_equal(drawing.table["variance_published"], published["variance"])
