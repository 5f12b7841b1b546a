"""``bvcore.measure``, on estimators and data as people bring them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import coo_matrix
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import bvcore
from tests.decomposition.test_inputs import FRAME, NAMES


class Wrapper(BaseEstimator):
    def fit(self, x, y):
        self.inner_ = KNeighborsClassifier().fit(x, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, x):
        return self.inner_.predict(x)


class WithProbabilities(Wrapper):
    def predict_proba(self, x):
        return self.inner_.predict_proba(x)


class MixinLast(Wrapper, ClassifierMixin):
    pass


class RegressorLast(Wrapper, RegressorMixin):
    pass


def test_measure_equals_fitting_by_hand_on_the_splits():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(90, 3)), rng.normal(size=90)
    values = [[LinearRegression().fit(x[r], y[r]).predict(x[60:]) for r in seed] for seed in bvcore.splits(60)]
    estimator = LinearRegression()
    result = bvcore.measure(estimator, pd.DataFrame(x[:60]), pd.Series(y[:60]), pd.DataFrame(x[60:]), y[60:])
    assert result.variance == pytest.approx(bvcore.decompose(y[60:], values=values).variance)
    assert not hasattr(estimator, "coef_")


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


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [
        (WithProbabilities(), "mse"),
        (make_pipeline(WithProbabilities()), "mse"),
        (MixinLast(), "zero_one"),
        (make_pipeline(MixinLast()), "zero_one"),
    ],
)
def test_measure_knows_a_classifier_that_scikit_learn_does_not(estimator, loss):
    x, y = load_iris(return_X_y=True)
    clean = bvcore.measure(KNeighborsClassifier(), x, y, x, y, loss=loss)
    assert bvcore.measure(estimator, x, y, x, y).intervals == clean.intervals


def test_measure_takes_no_class_numbers_for_values_unasked():
    x, y = load_iris(return_X_y=True)
    for loss in (None, "zero_one"):
        with pytest.raises(bvcore.BvcoreError, match="ClassifierMixin or RegressorMixin"):
            bvcore.measure(Wrapper(), x, y, x, y, loss=loss)
    assert bvcore.measure(RegressorLast(), x, y, x, y).loss == "mse"


def test_measure_gives_each_clone_a_test_set_of_its_own():
    x, y = load_diabetes(return_X_y=True)
    pipelines = (make_pipeline(StandardScaler(copy=copy), Ridge()) for copy in (True, False))
    clean, in_place = (bvcore.measure(each, x[:300], y[:300], x[300:], y[300:]) for each in pipelines)
    assert in_place.intervals == clean.intervals
    np.testing.assert_array_equal(x, load_diabetes().data)


def test_measure_refuses_test_examples_without_a_label():
    x, y = load_iris(return_X_y=True)
    partly = np.where(np.arange(150) % 5, y, -1)
    for estimator, train_y in ((DecisionTreeClassifier(), y), (SelfTrainingClassifier(KNeighborsClassifier()), partly)):
        with pytest.raises(bvcore.BvcoreError, match="test_y holds -1"):
            bvcore.measure(estimator, x, train_y, x, partly)
    assert bvcore.measure(DecisionTreeClassifier(), x, y - 1, x, y - 1).risk < 0.1


class Noise(RegressorMixin, BaseEstimator):
    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit(self, x, y):
        self.seed_ = getattr(self, "seed", self.random_state) or 0
        return self

    def predict(self, x):
        return np.random.default_rng(self.seed_).normal(size=len(x))


class OtherName(Noise):
    def __init__(self, seed=0):
        self.seed, self.random_state = seed, None


class Unlisted(Noise):
    def get_params(self, deep=True):
        return {}

    def set_params(self, **params):
        vars(self).update(params)


@pytest.mark.parametrize(
    "estimator",
    [
        OtherName(),
        Unlisted(),
        GridSearchCV(Noise(), {"random_state": [0]}, cv=2),
        GridSearchCV(Noise(), {"random_state": range(1)}, cv=2),
        GridSearchCV(make_pipeline(Noise()), [{"noise": [Noise()]}], cv=2),
    ],
)
def test_measure_finds_a_seed_wherever_it_is_kept(estimator):
    x, y = load_diabetes(return_X_y=True)
    before = repr(estimator)
    first, second = (bvcore.measure(estimator, x, y, x, y).variance for _ in range(2))
    assert first == second == pytest.approx(1, abs=0.15)
    assert repr(estimator) == before


def test_measure_refuses_what_would_hide_variance():
    class Net(Noise):
        def __init__(self, module):
            self.module = module

    x, y = load_diabetes(return_X_y=True)
    with pytest.raises(bvcore.BvcoreError, match="Pass its class"):
        bvcore.measure(make_pipeline(Net(torch.nn.Linear(10, 1))), x, y, x, y)
    with pytest.raises(bvcore.BvcoreError, match="never fitted anew"):
        bvcore.measure(FrozenEstimator(Ridge().fit(x, y)), x, y, x, y)


def test_measure_takes_a_precomputed_kernel():
    x, y = load_diabetes(return_X_y=True)
    precomputed = bvcore.measure(
        KernelRidge(kernel="precomputed"), x[:300] @ x[:300].T, y[:300], x[300:] @ x[:300].T, y[300:]
    )
    assert precomputed.variance == pytest.approx(
        bvcore.measure(KernelRidge(), x[:300], y[:300], x[300:], y[300:]).variance
    )


def test_measure_asks_a_fitted_estimator_for_probabilities():
    x, y = load_iris(return_X_y=True)
    assert bvcore.measure(StackingClassifier([("near", KNeighborsClassifier())]), x, y, x, y, loss="kl").loss == "kl"
    with pytest.raises(bvcore.BvcoreError, match="SVC has no predict_proba"):
        bvcore.measure(SVC(), x, y, x, y, loss="mse")
