"""Prediction sets."""

from contextlib import nullcontext

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.special import logsumexp
from sklearn.base import clone
from support.cohorts import PAPER, QUICK_DEEP_MKL, QUICK_MKL, make_mudata, make_tables

import omicsint as oi
from omicsint._calibration.conformal import ConformalPredictor, compute_log_odds
from omicsint.models import IDA, DeepIDA, DeepMKL, MKLClassifier

LINEAR = {"cv": 3, "scaling": "standard", "ridge": 0.1}
MODELS = {
    "ida": IDA(**LINEAR),
    "svm": IDA(**LINEAR, head="svm"),
    "mkl": MKLClassifier(**QUICK_MKL),
    "deep_mkl": DeepMKL(**QUICK_DEEP_MKL),
}


def is_covered(model, X, y, **settings):
    sets = model.predict_sets(X, **settings)
    return pd.Series(sets[np.arange(len(y)), np.searchsorted(model.classes_, y)], y.index)


def make_predictor(odds, subjects=None):
    subjects = np.arange(len(odds)) if subjects is None else subjects
    return ConformalPredictor(odds, np.zeros(len(odds), int), subjects, np.ones((len(odds), 1), bool))


@pytest.mark.parametrize("n", [9, 14, 40])
def test_the_threshold_covers_a_new_subject_as_often_as_asked(n):
    rng = np.random.default_rng(0)
    mask = np.ones(n, bool)
    thresholds = [make_predictor(rng.random(n))._compute_threshold(mask, 0.9) for _ in range(1000)]
    assert np.mean(thresholds) == pytest.approx(0.1, abs=0.008)


def test_repeating_a_subject_adds_no_certainty():
    odds = np.tile(np.arange(8.0), 5)
    subjects = np.tile(np.arange(8), 5)
    assert make_predictor(odds, subjects)._compute_threshold(np.ones(40, bool), 0.9) == -np.inf
    assert make_predictor(odds)._compute_threshold(np.ones(40, bool), 0.9) >= -1e-6


@pytest.mark.parametrize("name", MODELS)
def test_sets_cover_each_class_and_grow_with_the_coverage(name):
    model = clone(MODELS[name]).fit(*make_tables(sizes=(280, 80), shift=0.6))
    X, y = make_tables(sizes=(1000, 1000), shift=0.6, seed=1)
    assert is_covered(model, X, y).groupby(y).mean().between(0.83, 0.97).all()
    narrow, wide = (model.predict_sets(X, coverage=level) for level in (0.6, 0.97))
    assert (narrow <= wide).all()
    assert narrow.sum(1).mean() < 1 < wide.sum(1).mean() < 2


def test_class_with_too_few_subjects_is_in_every_set():
    X, y = make_tables(sizes=(30, 30, 5))
    sets = IDA(**LINEAR).fit(X, y).predict_sets(X)
    assert sets.all(axis=0).tolist() == [False, False, True]


@pytest.mark.parametrize("missing", ["modality", "values"])
def test_missing_data_widen_the_sets(missing):
    def draw_tables(sizes, seed):
        X, y = make_tables(sizes=sizes, shift=0.5, seed=seed)
        X["rna"].iloc[:, 0] += 6 * (y == "A")
        return X, y

    model = IDA(**LINEAR).fit(*draw_tables((60, 60), 0))
    (X, y) = draw_tables((300, 300), 1)
    assert 0.8 < is_covered(model, X, y).mean() < 0.98
    if missing == "values":
        X["rna"].iloc[:, :-1] = np.nan
    else:
        del X["rna"]
    assert is_covered(model, X, y).mean() > 0.88
    assert model.predict_sets(X).any(axis=1).all()


def test_model_without_validation_samples_has_no_sets():
    X, y = make_tables()
    with pytest.raises(ValueError, match="held none out"):
        DeepIDA(**PAPER).fit(X, y).predict_sets(X)
    mdata = make_mudata(X, y)
    oi.tl.ida(mdata, key_added="fit", **LINEAR)
    oi.tl.deep_ida(mdata, key_added="fit", **PAPER)
    assert "fit_set" not in mdata.obsm
    assert oi.get.predictions(mdata)[["set", "set_size"]].isna().all(axis=None)


@pytest.mark.parametrize("coverage", [90, 1, 0, None, "high"])
def test_invalid_coverage_is_refused(coverage):
    mdata = make_mudata()
    oi.tl.ida(mdata, **LINEAR)
    with pytest.raises(ValueError, match="`coverage` is"):
        oi.tl.predict(mdata, oi.get.model(mdata), coverage=coverage)
    assert "predict" not in mdata.uns


def test_sets_and_flags_are_stored_and_survive_new_samples_and_files(tmp_path):
    X, y = make_tables(sizes=(30, 30), shift=0.6)
    mdata = make_mudata(X, y)
    oi.tl.ida(mdata, **LINEAR)
    model = oi.get.model(mdata)
    oi.tl.predict(mdata, model, coverage=0.7)
    np.testing.assert_array_equal(mdata.obsm["ida_set"], model.predict_sets(X))
    np.testing.assert_array_equal(mdata.obsm["predict_set"], model.predict_sets(X, coverage=0.7))
    assert (mdata.uns["ida"]["coverage"], mdata.uns["predict"]["coverage"]) == (0.9, 0.7)
    table = oi.get.predictions(mdata, "ida")
    assert table["set"].str.contains("A").tolist() == mdata.obsm["ida_set"][:, 0].tolist()
    assert set(table["set"][table["set_size"] == 2]) == {"A | B"}

    with mudata.set_options(pull_on_update=False) if hasattr(mudata, "set_options") else nullcontext():  # Before 0.4.
        mdata.mod["rna"] = AnnData(pd.concat([X["rna"], X["rna"][:1].set_axis(["late"])]))
        mdata.update()
        mdata.write_h5mu(tmp_path / "cohort.h5mu")
        after = oi.get.predictions(mudata.read_h5mu(tmp_path / "cohort.h5mu"), "ida")
    pd.testing.assert_frame_equal(after.loc[table.index], table)
    assert after.loc["late", ["set", "set_size"]].isna().all()


def test_log_odds_are_those_against_all_other_classes():
    logits = np.random.default_rng(0).normal(size=(40, 5)) * np.geomspace(1e-3, 1e3, 40)[:, None]
    logits[0] = 0
    logits[1, :2] = 9
    others = [logsumexp(np.delete(logits, k, axis=1), axis=1) for k in range(5)]
    np.testing.assert_allclose(compute_log_odds(logits), logits - np.column_stack(others), rtol=1e-12, atol=1e-12)
