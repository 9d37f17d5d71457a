"""Zeros that stand for missing intensities or a failed run."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.assays import simulate_assay
from support.cohorts import make_mudata

import omicsint as oi
from omicsint._data.cohort import make_block
from omicsint._data.zeros import ZeroCoding
from omicsint.models import IDA

SHAPE = 60, 200
TRUE_ZEROS = {
    "counts": lambda rng: rng.poisson(rng.lognormal(2, 2, 200), SHAPE) * 1.0,
    "counts_per_million": lambda rng: rng.poisson(0.7, SHAPE) * rng.normal(7000, 100, (60, 1)),
    "log_counts_per_million": lambda rng: np.log2(1 + rng.poisson(0.7, SHAPE) * rng.normal(7000, 100, (60, 1))),
    "abundances": lambda rng: rng.lognormal(-3, 2, SHAPE) * (rng.random(SHAPE) < 0.5),
    "allele_fractions": lambda rng: rng.uniform(0.3, 0.5, SHAPE) * (rng.random(SHAPE) < 0.3),
    "copy_numbers": lambda rng: rng.choice([0.0, 2, 3], SHAPE),
}


def fit_zero_coding(values):
    return ZeroCoding.fit(make_block("m", values, pd.RangeIndex(len(values))))


@pytest.mark.parametrize("name", TRUE_ZEROS)
def test_true_zeros_stay_measurements(name, rng):
    assert not fit_zero_coding(TRUE_ZEROS[name](rng)).marks_missing_value


@pytest.mark.parametrize("assay", ["intensities", "log_intensities"])
@pytest.mark.parametrize(("n_features", "to_matrix"), [(8, np.asarray), (150, sparse.csr_array)])
def test_zero_coded_intensities_equal_missing_ones(assay, n_features, to_matrix, rng):
    table, labels, _ = simulate_assay(assay, n_features=n_features, n_changed=3)
    is_missing = rng.random(table.shape) < 0.2
    inputs = [{"m": np.where(is_missing, np.nan, table)}, {"m": to_matrix(np.where(is_missing, 0, table))}]
    expected, result = (IDA(cv=2).fit(X, labels.to_numpy()).predict_proba(X) for X in inputs)
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_sample_without_calls_is_a_measurement(rng):
    calls = rng.choice([-1.0, 0, 1], SHAPE)
    assert not fit_zero_coding(calls).marks_failed_run
    segment_means = rng.normal(size=SHAPE) * (rng.random(SHAPE) < rng.random((60, 1)) ** 3)
    assert not fit_zero_coding(segment_means).marks_failed_run


@pytest.mark.parametrize("assay", ["counts", "sparse_counts", "log_intensities"])
def test_failed_run_counts_as_a_missing_modality(assay):
    table, labels, _ = simulate_assay(assay, n_changed=30)
    X = {"a": table.copy(), "b": simulate_assay("counts", n_features=10, seed=1)[0]}
    X["a"].loc["s7"] = 0
    without = X | {"a": table.drop("s7")}
    expected = IDA(cv=2).fit(without, labels).predict_all(without)
    with pytest.warns(UserWarning, match="'a' is all zero in 1 sample"):
        result = IDA(cv=2).fit(X, labels).predict_all(X)
    np.testing.assert_allclose(result.proba, expected.proba[expected.samples.get_indexer(result.samples)], atol=1e-6)


def test_single_new_failed_run_gets_every_class():
    table, labels, _ = simulate_assay("intensities", n_changed=30)
    model = IDA(cv=2).fit({"a": table}, labels)
    with pytest.warns(UserWarning, match="all zero|none of the model's modalities"):
        predictions = model.predict_all({"a": table.iloc[:1] * 0})
    assert predictions.sets.all()
    np.testing.assert_allclose(predictions.proba, 0.5)


def test_audit_names_failed_runs_and_counts_zeros_as_missing():
    table, labels, _ = simulate_assay("log_intensities")
    table.loc["s7"] = 0
    table.iloc[20:, 3] = 0
    mdata = make_mudata({"a": table}, labels)
    oi.tl.audit(mdata, verbose=False)
    affected = oi.get.audit(mdata).groupby("check")["affected"].sum()
    assert affected["failed_runs"] == ["s7"]
    assert affected["missing_values"] == ["g3"]
    assert "zeros" in affected


@pytest.mark.parametrize("make_matrix", [np.asarray, sparse.csr_array])
def test_failed_run_is_judged_by_all_features(make_matrix):
    values = np.zeros((6, 50))
    values[0, 0] = 1
    values[1, -1] = -1
    values[2, [0, -1]] = np.nan, 1
    values[3, 0] = np.nan
    values[4] = np.nan
    block = make_block("rna", make_matrix(values), pd.RangeIndex(6))
    assert np.flatnonzero(ZeroCoding(marks_failed_run=True).find_failed_runs(block)).tolist() == [3, 5]


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("assay", "code"), [("log_intensities", 9999), ("log_intensities", -999), ("counts", -9)])
def test_recurring_sentinel_gives_the_model_of_missing_values(assay, code, to_matrix, rng):
    table, labels, _ = simulate_assay(assay, n_changed=10)
    is_missing = rng.random(table.shape) < 0.1
    tables = [{"m": to_matrix(np.where(is_missing, value, table))} for value in (code, np.nan)]
    actual, expected = (IDA(cv=2).fit(X, labels.to_numpy()).predict_proba(X) for X in tables)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_sentinel_is_recognised_in_calls_but_not_within_the_range_of_counts(rng):
    calls = rng.choice([0.0, 1, 2, -9], SHAPE)
    assert fit_zero_coding(calls).sentinels == [-9]
    assert fit_zero_coding(TRUE_ZEROS["counts"](rng).clip(max=99)).sentinels == []
    assert fit_zero_coding(rng.normal(0, 4, SHAPE).clip(min=-9)).sentinels == []
