"""The audit's checks of values."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from support.assays import simulate_assay
from support.cohorts import make_mudata, make_tables

import omicsint as oi


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix])
def test_sentinel_values_are_reported(tables, to_matrix, run_audit):
    X, y = tables
    X["rna"].iloc[:20, 1] = 9999
    X["rna"].iloc[[3, 4], 2] = [-999, 9999]
    X["rna"].iloc[5, 3] = 4321.5
    X["rna"].iloc[0, 4] = -999  # Outside the mask.
    mdata = make_mudata(X, y, age=np.r_[30:89, 999], dose=np.r_[940:1000])
    mdata.mod["rna"].X = to_matrix(mdata.mod["rna"].X)
    table = run_audit(mdata, mask_obs=np.arange(60) > 0, covariates=["age", "dose"]).query("check == 'gross_values'")
    assert [list(names) for names in table["affected"]] == [["g1", "g2", "g3"], ["age"]]
    assert "'-999', '4321.5', '9999'" in table["message"].iloc[0]


def test_long_tail_passes_and_sentinel_in_counts_is_reported(get_affected_names):
    rng = np.random.default_rng(0)
    X, y = make_tables((100, 100), (("rna", 1000),))
    counts = np.round(rng.lognormal(2, 3, (200, 1000))) * (rng.random((200, 1000)) < 0.1)
    counts[:, 0] = np.r_[999, np.arange(199) % 3]

    def find_sentinels(values):
        return get_affected_names(make_mudata({"rna": X["rna"] * 0 + values}, y)).get(("warning", "gross_values"), [])

    assert not any(map(len, map(find_sentinels, [counts, (counts - counts.mean(axis=0)) / counts.std(axis=0)])))
    counts[0, 1] = -99
    assert list(find_sentinels(counts)) == ["g1"]
    genotypes = rng.integers(3, size=counts.shape)
    genotypes[0, :2] = 99, -9
    assert list(find_sentinels(genotypes)) == ["g0", "g1"]


def test_rare_mutations_are_not_duplicates_counts_or_label(tables, get_affected_names):
    X, y = tables
    X["rna"] = pd.DataFrame(np.random.default_rng(0).random((60, 40)) < 0.02, y.index, X["rna"].columns).astype(float)
    y.iloc[:2] = "C"
    X["rna"]["coincidental"] = [1.0, 1.0] + [0.0] * 58
    assert {check for _, check in get_affected_names(make_mudata(X, y))} == {"class_size", "imbalance"}


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_value_checks_agree_for_dense_and_sparse(tables, to_matrix, run_audit):
    X, y = tables
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(np.where(y == "A", 1, 3), rng.lognormal(1, 2, 40))).astype(float)
    counts[:, 0] = 7
    counts[:40, 1] = np.nan
    counts[:, 2] = y == "A"
    counts[5, 3:] = np.nan
    counts[9] = counts[8]
    mdata = make_mudata(X, y)
    mdata["rna"].layers["counts"] = to_matrix(counts)
    table = run_audit(mdata, layer={"rna": "counts"})
    affected = table.groupby("check").affected.sum()
    assert {"raw_counts", "depth"} <= set(table.check)
    assert "g0" in affected["constant_features"]
    assert sorted(affected["missing_values"]) == ["g1", "s5"]
    assert affected["duplicates"] == ["s8", "s9"]


def test_sparse_modality_is_not_densified(run_audit, make_raw_mudata):
    matrix = sparse.random_array((3000, 100_000), density=2e-4, format="csr", rng=0)
    mdata = make_raw_mudata(pd.Series(["A", "B"] * 1500, map(str, range(3000))), rna=AnnData(matrix))
    tracemalloc.start()
    try:
        run_audit(mdata)
        assert tracemalloc.get_traced_memory()[1] < 3000 * 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e95, 0), (1e-95, 0)])
def test_findings_do_not_depend_on_unit_or_offset(tables, factor, offset, get_affected_names):
    X, y = tables
    X["rna"]["g5"] = 0.7 * (y == "A")
    X["rna"]["g6"] = X["rna"]["g6"] + 8 * (y == "A")
    expected = get_affected_names(make_mudata(X, y))
    assert list(expected["error", "label_in_features"]) == ["g5"]
    result = get_affected_names(make_mudata({mod: table * factor + offset for mod, table in X.items()}, y))
    assert {key: list(names) for key, names in result.items()} == {key: list(names) for key, names in expected.items()}


@pytest.mark.parametrize("factor", [1e160, 1e-170])
def test_extreme_magnitude_is_an_error(tables, factor, run_audit, make_raw_mudata):
    X, y = tables
    table = run_audit(make_raw_mudata(y, rna=X["rna"] * factor, protein=X["protein"]))
    assert table.query("severity == 'error'")[["check", "modality"]].to_numpy().tolist() == [["values", "rna"]]


@pytest.mark.parametrize(("n_features", "severity"), [(300, "note"), (50, "warning")])
def test_depth_is_a_warning_only_where_fits_do_not_remove_it(n_features, severity, run_audit):
    table, labels, _ = simulate_assay("counts", n_features=n_features, depth_ratio=3)
    findings = run_audit(make_mudata({"rna": table}, labels)).set_index("check")["severity"]
    assert findings[["raw_counts", "depth"]].tolist() == [severity] * 2


def test_depth_is_a_warning_if_normalisation_is_off(get_affected_names):
    table, labels, _ = simulate_assay("counts", depth_ratio=3)
    mdata = make_mudata({"rna": table}, labels)
    assert not get_affected_names(mdata)
    oi.pp.normalize(mdata, scale=None)
    assert ("warning", "depth") in get_affected_names(mdata)
