from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bvcore
from bvcore.data.partition import training_set
from bvcore.study.catalog import DATASETS
from bvcore.study.model import Model, Setup

LABELS = np.arange(50_000) % 10
SETUP = Setup(DATASETS["cifar10"], "resnet34", 2, 10_000)


def trained_on(seed=0, split=0, **settings):
    return training_set(Model(replace(SETUP, **settings), seed, split, split), LABELS)


@given(st.integers(10, 200), st.integers(2, 9), st.booleans())
def test_the_splits_of_a_seed_are_disjoint(pool, splits, stratified):
    rows = bvcore.splits(pool, splits, 2, stratify=np.arange(pool) % 3 if stratified else None)
    assert [len(np.unique(seed)) for seed in rows] == [splits * (pool // splits)] * 2
    assert not np.array_equal(*rows)


def test_a_study_trains_on_the_public_splits_whatever_the_network():
    np.testing.assert_array_equal(trained_on(2, 3, arch="vgg11", width=9)[0], bvcore.splits(50_000, 5)[2, 3])


def test_stratified_splits_keep_a_rare_class():
    labels = np.repeat([0, 1], [980, 20])
    assert (labels[bvcore.splits(1000, 10, stratify=labels)].sum(2) == 2).all()


def test_the_halves_of_the_pool_never_meet():
    first, second = (
        {row for seed in range(3) for row in trained_on(seed, pool=half)[0]} for half in ("first_half", "second_half")
    )
    assert first.isdisjoint(second)


def test_noise_draws_a_uniform_class_that_may_be_the_same():
    rows, labels = trained_on(label_noise=0.2, train_size=25_000)
    assert (labels != LABELS[rows]).mean() == pytest.approx(0.18, abs=0.006)
    np.testing.assert_array_equal(labels, trained_on(label_noise=0.2, train_size=25_000, width=64)[1])
