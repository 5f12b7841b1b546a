"""What people bring gives the clean result, or a message that names the cause."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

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
        (LABELS[None], {"logits": LOGITS}),  # as MATLAB saves them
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
        *(
            (np.where(np.arange(12), LABELS, mark), given, f"holds {mark}, .* an example to ignore")
            for mark in (-1, 255)
            for given in ({"classes": LOGITS.argmax(-1)}, {"logits": LOGITS})
        ),
        (np.where(np.arange(12), LABELS + 1, -1), {"classes": LOGITS.argmax(-1) + 1}, "an example to ignore"),
        (LABELS % 2, {"logits": LOGITS[..., 0]}, "put zeros before it"),
        (LABELS, {"values": FRAME}, "transpose it"),
        (LABELS, {"logits": dict(enumerate(LOGITS))}, "not a dict"),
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


@pytest.mark.parametrize(
    ("labels", "predicted", "names"),
    [([-1, 1], [1, 1], None), ([-1, 0, 1, 1], [1, 0, 1, 0], [-1, 0, 1]), ([254, 255], [254, 254], None)],
)
def test_a_class_that_no_model_predicts_may_have_the_number_of_a_mark(labels, predicted, names):
    assert bvcore.decompose(labels, classes=[predicted] * 3, class_names=names).risk == 0.5


def test_estimates_refuse_what_has_no_meaning():
    two_seeds, one_seed = (bvcore.decompose(LABELS, logits=each).risk_estimate for each in (LOGITS, LOGITS[0]))
    with pytest.raises(bvcore.BvcoreError, match="same test examples and seeds"):
        two_seeds - one_seed
    with pytest.raises(bvcore.BvcoreError, match="between 0 and 1"):
        two_seeds.interval(95)


def test_models_may_predict_a_class_that_the_test_set_lacks():
    assert bvcore.decompose([1, 2, 3, 4], classes=[[1, 2, 0, 0]] * 3).risk == 0.5


def test_analysis_imports_no_torch_and_planning_no_matplotlib():
    code = """
import sys, bvcore, bvcore.run.opening, bvcore.run.schedule, bvcore.run.status, bvcore.cli
[getattr(bvcore, name) for name in dir(bvcore)]
print("matplotlib" in sys.modules)
import bvcore.run.preview, bvcore.report.page, bvcore.tables.own_predictions
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
