"""Fits do not depend on torch's default dtype."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from support.cohorts import PAPER, QUICK, make_tables

from omicsint._engine import workspace
from omicsint.models import IDA, SIDA, DeepIDA
from omicsint.ranking import FeatureRanker


@contextmanager
def use_float64_by_default():
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(previous_dtype)


def assert_predictions_ignore_default_dtype(model, X, y):
    expected = clone(model).fit(X, y).predict_proba(X)
    with use_float64_by_default():
        np.testing.assert_array_equal(clone(model).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("model", [DeepIDA(**QUICK), DeepIDA(**PAPER), IDA(cv=2), SIDA(cv=2)], ids=repr)
def test_predictions_ignore_default_dtype(model):
    assert_predictions_ignore_default_dtype(model, *make_tables((15, 15, 15), (("rna", 60), ("protein", 6))))


def test_subsampled_fit_ignores_default_dtype(monkeypatch):
    monkeypatch.setattr(workspace, "MAX_DECOMPOSED_SAMPLES", 100)
    assert_predictions_ignore_default_dtype(DeepIDA(**QUICK), *make_tables((2600, 2600)))


@pytest.mark.parametrize(
    ("params", "options"), [(QUICK, {}), (PAPER, {"score": "accuracy"}), (QUICK, {"method": "teacher_student"})]
)
def test_ranking_ignores_default_dtype(params, options):
    X, y = make_tables()
    ranker = FeatureRanker(DeepIDA(**params), n_bootstraps=2, **options)
    expected = ranker.fit(X, y).ranking_
    with use_float64_by_default():
        pd.testing.assert_frame_equal(ranker.fit(X, y).ranking_, expected, check_exact=True)
