"""What people bring gives the clean result, or a message that names the cause."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import coo_matrix
from scipy.special import softmax
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import bvcore

LABELS = np.arange(12) % 3
LOGITS = np.random.default_rng(0).normal(size=(2, 3, 12, 3))
PROBABILITIES = softmax(LOGITS, -1)
NAMES = np.array(["cat", "dog", "eel"])
FRAME = pd.DataFrame(LOGITS[0, 0], columns=NAMES)


def spoilt(array, value):
    array = array.copy()
    array[0, 1, 4, 1] = value
    return array


@pytest.mark.parametrize(
    ("labels", "arguments"),
    [
        (LABELS.tolist(), {"logits": LOGITS.tolist()}),
        (torch.tensor(LABELS), {"logits": torch.tensor(LOGITS)}),
        (LABELS.astype(float)[:, None], {"logits": LOGITS.astype(np.float16)}),
        (pd.Series(LABELS, dtype="Int64", index=LABELS), {"probabilities": PROBABILITIES.astype(np.float16)}),
        (pd.Series(NAMES[LABELS], dtype="category"), {"logits": LOGITS, "class_names": pd.Index(NAMES)}),
        (LABELS, {"probabilities": [[pd.DataFrame(model) for model in seed] for seed in PROBABILITIES]}),
        (LABELS + 1, {"logits": LOGITS, "class_names": [1, 2, 3]}),
        (LABELS * 10, {"logits": LOGITS[..., ::-1], "class_names": [20, 10, 0]}),
        (LABELS, {"logits": np.log(PROBABILITIES)}),
    ],
)
def test_accepted(labels, arguments):
    clean, result = bvcore.decompose(LABELS, logits=LOGITS), bvcore.decompose(labels, **arguments)
    assert (result.risk, result.variance) == pytest.approx((clean.risk, clean.variance), abs=5e-4)


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (LABELS + 1, {"logits": LOGITS}, "run from 1 to 3.*class_names"),
        (NAMES[LABELS], {"logits": LOGITS}, "class_names"),
        (LABELS + 1, {"classes": LOGITS.argmax(-1)}, "Name them alike"),
        (LABELS + 1, {"classes": [LABELS % 2] * 3}, "Name them alike"),
        (LABELS % 2 * 2 - 1, {"classes": [LABELS % 2] * 3}, "Name them alike"),
        (LABELS % 2, {"classes": [LABELS % 2 * 2 - 1] * 3}, "Name them alike"),
        (np.where(LABELS, LABELS, -100), {"classes": LOGITS.argmax(-1)}, "an example to ignore"),
        (LABELS, {"logits": [FRAME, FRAME.iloc[::-1]]}, "in different orders"),
        (LABELS, {"logits": [[FRAME, FRAME], [FRAME, FRAME[NAMES[::-1]]]]}, "in different orders"),
        (FRAME[NAMES[::-1]], {"values": [FRAME, FRAME]}, "in different orders"),
        (LABELS, {"logits": LOGITS, "class_names": NAMES}, "If the labels are column numbers, leave it out"),
        (np.ma.masked_equal(LABELS, 2), {"logits": LOGITS}, "masked values"),
        (LABELS, {"logits": [list(seed) for seed in np.ma.masked_less(LOGITS, -2)]}, "masked values"),
        (LABELS, {"logits": torch.tensor(LOGITS).bfloat16()}, r"BFloat16.*\.float\(\)"),
        (LABELS**2, {"classes": LOGITS.argmax(-1), "class_names": [0, 1, 4]}, "not column numbers"),
        (LABELS % 2, {"logits": LOGITS[..., :1]}, "put zeros before it"),
        (LABELS, {"logits": PROBABILITIES}, "Pass them as probabilities="),
        (LABELS, {"probabilities": LOGITS}, "as logits="),
        (LABELS, {"logits": LOGITS[0, 0]}, "one model"),
        (LABELS, {"logits": LOGITS[:, :1]}, "one model"),
        (LABELS[:-1], {"logits": LOGITS}, "with 11 examples"),
        (LABELS, {"logits": [LOGITS[0, 0], LOGITS[0, 1, :, :2]]}, "same examples and classes"),
        (LABELS, {"logits": spoilt(LOGITS, np.nan)}, r"NaN or infinity at \(0, 1, 4, 1\)"),
        (pd.Series([*NAMES[LABELS[1:]], None]), {"logits": LOGITS}, "missing values"),
        (np.eye(3)[LABELS], {"logits": LOGITS}, "one-hot"),
        (LABELS + 0.5, {"logits": LOGITS}, "values="),
        (LABELS, {"logits": LOGITS, "probabilities": PROBABILITIES}, "exactly one.*not logits and probabilities"),
        (LABELS, {"logits": LOGITS, "loss": "mae"}, "Choose from mse"),
        (LABELS, {"logits": spoilt(LOGITS, -np.inf), "loss": "kl"}, "exactly 0 to the true class of example 4"),
        ([], {"values": [[], []]}, "empty"),
    ],
)
def test_refused(labels, arguments, message):
    with pytest.raises(bvcore.BvcoreError, match=message):
        bvcore.decompose(labels, **arguments)


@pytest.mark.parametrize("loss", ["mse", "kl", "kl_jackknife", "zero_one"])
def test_probabilities_of_exactly_zero_are_the_limit_of_small_ones(loss):
    logits = spoilt(LOGITS, -1e5)
    exact = bvcore.decompose(LABELS * 0, probabilities=softmax(logits, -1), loss=loss)
    nearly = bvcore.decompose(LABELS * 0, logits=logits, loss=loss)
    assert [exact.variance, *exact.intervals["variance"]] == pytest.approx(
        [nearly.variance, *nearly.intervals["variance"]]
    )


def test_measure_equals_fitting_by_hand_on_the_splits():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(90, 3)), rng.normal(size=90)
    values = [[LinearRegression().fit(x[r], y[r]).predict(x[60:]) for r in seed] for seed in bvcore.splits(60)]
    estimator = LinearRegression()
    result = bvcore.measure(estimator, pd.DataFrame(x[:60]), pd.Series(y[:60]), pd.DataFrame(x[60:]), y[60:])
    assert result.variance == pytest.approx(bvcore.decompose(y[60:], values=values).variance)
    assert not hasattr(estimator, "coef_")


def test_models_may_predict_a_class_that_the_test_set_lacks():
    assert bvcore.decompose([1, 2, 3, 4], classes=[[1, 2, 0, 0]] * 3).risk == 0.5


def test_measure_keeps_the_members_of_an_ensemble_apart():
    x, y = load_diabetes(return_X_y=True)
    tree = ExtraTreeRegressor(random_state=0)
    forest = VotingRegressor([(f"tree{number}", tree) for number in range(10)])
    one, many = (bvcore.measure(each, coo_matrix(x[:300]), y[:300], x[300:], y[300:]) for each in (tree, forest))
    assert many.variance < one.variance / 3


def test_measure_copes_with_a_class_that_a_split_lacks():
    x, y = np.array([[0.0]] * 7 + [[9.0]]), np.array(["common"] * 7 + ["rare"])
    result = bvcore.measure(DecisionTreeClassifier(), x, y, x[-2:], y[-2:], seeds=2)
    assert result.per_example["variance"].tolist() == [0, 1]


def test_measure_takes_a_rare_class_that_only_the_test_set_has():
    x, y = load_iris(return_X_y=True)
    assert bvcore.measure(DecisionTreeClassifier(), x, y, x[:4], [0, 0, 0, 7]).per_example["risk"].tolist() == [
        0,
        0,
        0,
        2,
    ]


@pytest.mark.parametrize("loss", ["mse", "kl", "zero_one"])
@pytest.mark.parametrize("renamed", [NAMES.__getitem__, lambda y: y + 1, lambda y: (y / 1).astype(str)])
def test_measure_refuses_test_labels_that_are_named_otherwise(loss, renamed):
    x, y = load_iris(return_X_y=True)
    with pytest.raises(bvcore.BvcoreError, match="only test_y has"):
        bvcore.measure(DecisionTreeClassifier(), x, y, x, renamed(y), loss=loss)


@pytest.mark.parametrize("loss", ["mse", "zero_one"])
def test_measure_takes_a_test_set_with_a_further_class(loss):
    x, y = load_iris(return_X_y=True)
    risks = bvcore.measure(DecisionTreeClassifier(), x[:100], y[:100], x, y, loss=loss).per_example["risk"]
    assert risks[100:].min() >= 1 > risks[:100].max()


def test_measure_keeps_the_index_that_ties_labels_to_their_rows():
    class Aligned(DecisionTreeClassifier):
        def fit(self, x, y):
            return super().fit(x, y[x.index])

    x, y = load_iris(return_X_y=True, as_frame=True)
    assert bvcore.measure(Aligned(), x, y, x, y).risk == bvcore.measure(DecisionTreeClassifier(), x, y, x, y).risk


@pytest.mark.parametrize(
    "form",
    [torch.tensor, pd.DataFrame, lambda y: pd.Series(NAMES[y], dtype="category"), lambda y: NAMES[y].astype("T")],
)
def test_measure_takes_labels_and_strata_in_any_form(form):
    x, y = load_iris(return_X_y=True)
    clean = bvcore.measure(DecisionTreeClassifier(), x, y, x, y, stratify=y)
    assert bvcore.measure(DecisionTreeClassifier(), x, form(y), x, form(y), stratify=True).intervals == clean.intervals


def test_measure_names_what_is_wrong_with_its_arguments():
    x, y = load_iris(return_X_y=True)
    with pytest.raises(bvcore.BvcoreError, match=r"must agree.*150, 149"):
        bvcore.measure(DecisionTreeClassifier(), x, y[1:], x, y)
    with pytest.raises(bvcore.BvcoreError, match="one-hot"):
        bvcore.measure(DecisionTreeClassifier(), x, np.eye(3)[y], x, np.eye(3)[y])
    with pytest.raises(bvcore.BvcoreError, match="train_y has missing values"):
        bvcore.measure(DecisionTreeClassifier(), x, pd.Series([None, *NAMES[y[1:]]]), x, NAMES[y])
    with pytest.raises(bvcore.BvcoreError, match="in different orders"):
        bvcore.measure(LinearRegression(), x[:12], FRAME, x[:12], FRAME[NAMES[::-1]])
    with pytest.raises(bvcore.BvcoreError, match="train_y has masked values"):
        bvcore.measure(LinearRegression(), x, np.ma.masked_equal(y, 0), x, y)
    with pytest.raises(bvcore.BvcoreError, match="stratify has missing labels"):
        bvcore.measure(LinearRegression(), x, y, x, y, stratify=pd.Series([None, *NAMES[y[1:]]]))
    with pytest.raises(bvcore.BvcoreError, match=r"not 10\.0"):
        bvcore.measure(DecisionTreeClassifier(), x, y, x, y, train_size=1e1)


def test_measure_without_probabilities_gives_the_zero_one_loss():
    x, y = load_iris(return_X_y=True)
    assert bvcore.measure(SVC(), x[::2], y[::2], x[1::2], y[1::2], stratify=True).loss == "zero_one"


def test_analysis_imports_no_torch_and_planning_no_matplotlib():
    code = """
import sys, bvcore, bvcore.run.opening, bvcore.run.schedule, bvcore.run.status, bvcore.cli
[getattr(bvcore, name) for name in dir(bvcore)]
print("matplotlib" in sys.modules)
import bvcore.run.preview, bvcore.report.page, bvcore.tables.own_predictions
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
