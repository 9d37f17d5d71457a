"""Invariants of every estimator, on seeded irregular cohorts."""

import os
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.cohorts import make_mudata, make_tables
from support.estimators import ESTIMATOR_CLASSES, SMALL_ESTIMATORS

import omicsint as oi

ROUNDS = int(os.environ.get("OMICSINT_ROUNDS", "1"))
"""How many cohorts each estimator gets. No two estimators get the same."""
CASES = [(name, seed) for seed, name in enumerate([*SMALL_ESTIMATORS] * ROUNDS)]
CASES.append(("ida", 16))  # This seed gives classes of equal size.
ROUNDING_SENSITIVE = {"deep_mkl", "deep_mkl_low_rank", "mogonet"}
"""These minimise a float32 cross-entropy, whose sum over the classes rounds differently in another order.

Training amplifies that: Adam scales a gradient that is zero up to rounding, such as that of a bias before batch
normalisation, to a full step. docs/fitting.md states the bound.
"""
NAMES = ["né/1", "007", "a b", "$x$"]
"""Names that sort in another order than A, B, C and D, also if only the first two are used."""


def make_irregular_tables(seed):
    """Return tables and labels with uneven classes, missing data, ties, constants and extreme units."""
    rng = np.random.default_rng(seed)
    widths = [(mod, rng.integers(4, 14)) for mod in ("rna", "protein", "a b")[: 3 - seed % 2]]
    X, y = make_tables(rng.integers(12, 22, size=2 + seed % 3), widths, shift=2, seed=seed)
    for position, (mod, table) in enumerate(X.items()):
        table.iloc[:, -1] = [7.0, table.iloc[:, 0], rng.integers(3, size=len(y)).astype(float)][position]
        table = (table * 10.0 ** rng.integers(-6, 7, size=table.shape[1])).mask(rng.random(table.shape) < 0.04)
        X[mod] = table.sample(frac=0.85 if position else 1, random_state=rng)
    return X, y


def fit_model(name, X, y):
    mdata = make_mudata(X, y, site=(["x", "y", "y"] * len(y))[: len(y)])
    oi.tl.fit(mdata, model=SMALL_ESTIMATORS[name], mask_obs="train", covariates="site", key_added="fit", progress=False)
    return mdata


@cache
def get_fitted_mudata(name, seed):
    return fit_model(name, *make_irregular_tables(seed))


@pytest.fixture(params=CASES, ids="{0[0]}-{0[1]}".format)
def fitted_cohort(request):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Samples lie far outside")
        yield *request.param, get_fitted_mudata(*request.param)


def test_every_estimator_is_tested():
    assert {type(model) for model in SMALL_ESTIMATORS.values()} == ESTIMATOR_CLASSES


def test_the_order_of_samples_features_and_modalities_changes_no_prediction(fitted_cohort):
    _, seed, mdata = fitted_cohort
    rng = np.random.default_rng(seed)
    X, y = make_irregular_tables(seed)
    X = {mod: X[mod].sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng) for mod in reversed(X)}
    new = make_mudata(X, y, site=mdata.obs["site"].astype(str))
    new["rna"].X = sparse.csr_matrix(new["rna"].X)
    oi.tl.predict(new, oi.get.model(mdata), key_added="fit")
    rows = new.obs_names.get_indexer(mdata.obs_names)
    assert (rows != np.arange(len(rows))).any()
    for slot in {"X_fit", *(f"fit_{name}" for name in ("proba", "set", "novelty"))} & {*mdata.obsm}:
        np.testing.assert_allclose(new.obsm[slot][rows], mdata.obsm[slot], atol=1e-5, err_msg=slot)
    pd.testing.assert_frame_equal(new.obs.filter(like="fit_").iloc[rows], mdata.obs.filter(like="fit_"))


def test_renaming_the_classes_changes_no_prediction(fitted_cohort):
    name, seed, mdata = fitted_cohort
    X, y = make_irregular_tables(seed)
    renaming = dict(zip("ABCD", NAMES, strict=True))
    other = fit_model(name, X, y.map(renaming))
    columns = [other.uns["fit"]["classes"].tolist().index(renaming[label]) for label in mdata.uns["fit"]["classes"]]
    tolerance = 3e-3 if name in ROUNDING_SENSITIVE else 1e-4
    np.testing.assert_allclose(other.obsm["fit_proba"][:, columns], mdata.obsm["fit_proba"], atol=tolerance)
    assert other.obs["fit_pred"].tolist() == mdata.obs["fit_pred"].map(renaming).tolist()


def test_the_labels_and_values_of_test_samples_do_not_affect_the_fit(fitted_cohort):
    name, seed, mdata = fitted_cohort
    X, y = make_irregular_tables(seed)
    test = mdata.obs_names[~mdata.obs["train"]]
    y[test] = np.roll(y[test], 1)
    y[test[:2]] = None
    for table in X.values():
        table[table.index.isin(test)] *= -3
    assert fit_model(name, X, y).uns["fit"]["model"]["digest"] == mdata.uns["fit"]["model"]["digest"]


@pytest.mark.filterwarnings("ignore:.*none of the model's modalities")
@pytest.mark.filterwarnings("ignore:Modality .* is all zero in 1 sample")
def test_probabilities_are_finite_and_sum_to_one(fitted_cohort):
    _, seed, mdata = fitted_cohort
    X, y = make_irregular_tables(seed)
    for table in X.values():
        for row, factor in enumerate([0, 1e-30, 1e12, -1e12, 1e30]):
            table[table.index == f"s{row}"] *= factor
        table[table.index == "s5"] = np.nan
        table.loc[table.index == "s6", table.columns[1:]] = np.nan
    new = make_mudata(X, y, site=mdata.obs["site"].astype(object).mask(mdata.obs_names == "s5"))
    oi.tl.predict(new, oi.get.model(mdata))
    for proba in mdata.obsm["fit_proba"], new.obsm["predict_proba"]:
        assert (proba >= 0).all()
        np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-9)
        assert np.ptp(proba, axis=0).min() > 0
    assert new.obs["predict_pred"].notna().all()
