"""The audit's checks of batches, subjects and missingness."""

import numpy as np
import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables

import omicsint as oi


@pytest.mark.parametrize("simulate", [oi.datasets.simulate_linear, oi.datasets.simulate_nonlinear])
def test_unrelated_columns_give_no_warning(simulate, get_affected_names):
    for seed in range(3):
        mdata = simulate(120, n_features=100, random_state=seed)
        rng = np.random.default_rng(seed)
        for index in range(20):
            mdata.obs[f"batch{index}"] = rng.integers(2 + 2 * index, size=120)
            mdata.obs[f"score{index}"] = rng.normal(size=120)
        assert get_affected_names(mdata) == {}


def test_batches_associated_with_label_are_reported(tables, run_audit, get_affected_names):
    X, y = tables
    plate = np.where((y == "A") ^ (np.arange(60) % 8 == 0), 1, 2)
    mdata = make_mudata(
        X, y, PlateID=plate, platelets=plate, freezer=(y == "A") * 2 + np.arange(60) % 2, site=[1, 2, 3] * 20
    )
    table = run_audit(mdata).set_index("check")
    assert table.affected.to_dict() == {
        "batch": ["PlateID"],
        "confounder": ["freezer"],
        "related_columns": ["platelets"],
    }
    fractions = (y[plate == 1] == "A").mean(), (y[plate == 2] == "B").mean()
    assert any(f"makes up {fraction:.0%} of one batch" in table.message["batch"] for fraction in fractions)
    assert get_affected_names(mdata, batch=["freezer", "site"])["error", "batch"] == ["freezer"]
    mdata = make_mudata(X, y, run_date=pd.Timestamp("2020") + pd.to_timedelta((y == "A") * 40 + np.arange(60), "D"))
    assert get_affected_names(mdata) == {("warning", "batch"): ["run_date"]}


def test_samples_of_one_subject_count_once(get_affected_names):
    X, y = make_tables((40, 40))
    subject = np.arange(80) // 10
    y[:] = np.array(list("AAAABBBB"))[subject]
    mdata = make_mudata(X, y, subject=subject, site=np.array([1, 1, 1, 2, 1, 2, 2, 2])[subject])
    assert ("warning", "batch") in get_affected_names(mdata, groups=False)
    for groups in "subject", None:
        assert ("warning", "batch") not in get_affected_names(mdata, groups=groups)


def test_missingness_associated_with_label_is_reported(tables, get_affected_names):
    X, y = tables
    incomplete = X["rna"].mask((np.random.default_rng(0).random((60, 40)) < 0.2) & (y == "A").to_numpy()[:, None])
    assert set(get_affected_names(make_mudata(X | {"rna": incomplete}, y))) == {("warning", "missing_rate")}
    absent = y.index[y == "B"][:20]
    affected_names = get_affected_names(make_mudata(X | {"protein": X["protein"].drop(absent)}, y))
    assert affected_names == {("warning", "missing_modality"): sorted(absent)}
    assert get_affected_names(make_mudata(X | {"protein": X["protein"].iloc[20:]}, y)) == {}


def test_subject_identifier_columns_are_reported(tables, run_audit):
    X, y = tables
    trios = y + (y.groupby(y).cumcount() // 3).astype(str)
    uneven = (y == "A") * 100 + (y.groupby(y).cumcount() ** 0.7).astype(int)
    age = np.random.default_rng(0).integers(30, 60, 60)
    mdata = make_mudata(X, y, PatientID=[0, *range(59)], who=trios, number=uneven, age=age, patient_age=age.astype(str))
    assert run_audit(mdata).query("check == 'subjects'")[["severity", "affected"]].sum().tolist() == [
        "note",
        ["PatientID"],
    ]
    table = run_audit(mdata, groups=False)
    assert table[table.check == "subjects"].affected.sum() == ["PatientID", "who", "number"]
    assert "subjects" not in set(run_audit(mdata, groups="who").check)


def test_results_and_copies_of_label_are_no_confounders(tables, get_affected_names):
    X, y = tables
    mdata = make_mudata(X, y)
    mdata["rna"].obs["dx"] = mdata["protein"].obs["dx"] = mdata.obs.pop("label")
    oi.tl.ida(mdata, "rna:dx", key_added="panel", cv=2)
    assert get_affected_names(mdata, label="rna:dx") == {}
    mdata.obs["panel_version"] = y.map({"A": 1, "B": 2})
    assert get_affected_names(mdata, label="rna:dx") == {("warning", "confounder"): ["panel_version"]}
