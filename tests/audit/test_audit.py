"""`tl.audit`: its arguments, its output and what it stores."""

import warnings

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from support.cohorts import make_mudata, take_snapshot

import omicsint as oi
from omicsint._errors import format_template


def test_clean_cohort_has_no_findings(tables, capsys, run_audit):
    mdata = make_mudata(*tables)
    before = take_snapshot(mdata)
    assert oi.get.audit(oi.tl.audit(mdata, copy=True)).empty
    assert capsys.readouterr().out == "Audit of 60 samples in 'rna', 'protein' for the label 'label': nothing found.\n"
    assert take_snapshot(mdata) == before
    assert run_audit(mdata).columns.tolist() == ["severity", "check", "modality", "message", "n_affected", "affected"]
    assert capsys.readouterr().out == ""


def test_faulty_cohort_is_reported_and_not_refused(tables, run_audit, get_affected_names, make_raw_mudata):
    X, y = tables
    X["rna"].iloc[3, 5] = -np.inf
    X["rna"]["leak"] = 1.0 * (y == "A")
    y.iloc[0] = "C"
    with warnings.catch_warnings(action="ignore"):
        rna = AnnData(X["rna"].rename(columns={"g1": "g0"}))
        protein = AnnData(X["protein"].rename(index={"s1": "s2"}))
        blank = AnnData(obs=pd.DataFrame(index=y.index), var=pd.DataFrame(index=["a"]))
    protein.obs["site"] = "x"
    mdata = make_raw_mudata(y, rna=rna, protein=protein, blank=blank)
    table = run_audit(mdata, label="label")
    errors = {(row.check, row.modality): row.affected for row in table.itertuples() if row.severity == "error"}
    assert errors == {
        ("repeated_names", "rna"): ["g0"],
        ("repeated_names", "protein"): ["s2"],
        ("values", "rna"): ["g5"],
        ("values", "blank"): [],
        ("class_size", ""): ["C"],
        ("label_in_features", "rna"): ["leak"],
    }
    assert np.isinf(mdata["rna"].X[3, 5])
    assert ("warning", "no_label") in get_affected_names(mdata, label="protein:site")


def test_label_free_checks_run_without_usable_label(tables, get_affected_names, make_raw_mudata):
    X, y = tables
    X["rna"].iloc[1] = X["rna"].iloc[0]
    assert set(get_affected_names(make_raw_mudata(**X))) == {("warning", "no_label"), ("warning", "duplicates")}
    for labels in np.linspace(0, 1, 60), "A", np.nan:
        affected_names = get_affected_names(make_raw_mudata(pd.Series(labels, y.index), **X), label="label")
        assert set(affected_names) == {("error", "class_size"), ("warning", "duplicates")}


@pytest.mark.parametrize("options", [{"label": "x"}, {"batch": "x"}, {"groups": "x"}, {"mods": "x"}, {"layer": "x"}])
def test_invalid_argument_raises_error(tables, options):
    mdata = make_mudata(*tables)
    with pytest.raises(ValueError, match="'x'"):
        oi.tl.audit(mdata, **options)
    assert "audit" not in mdata.uns


def test_findings_ignore_masked_labels_and_earlier_results(tables, run_audit):
    X, y = tables
    X["rna"].iloc[1] = X["rna"].iloc[0]
    mdata = make_mudata(X, y)
    expected = run_audit(mdata, mask_obs="train")
    with warnings.catch_warnings(action="ignore"):
        oi.tl.mkl(mdata, cv=2, C=1, kernels=oi.kernels.Linear(), mask_obs="train")
    mdata.obs["label"] = mdata.obs["label"].astype(object).where(mdata.obs["train"], "a ")
    pd.testing.assert_frame_equal(run_audit(mdata, mask_obs="train"), expected)


@pytest.mark.parametrize("is_faulty", [False, True])
def test_findings_round_trip_through_h5mu_and_zarr(tables, tmp_path, is_faulty, run_audit):
    X, y = tables
    if is_faulty:
        X["rna"]["a/b"] = 1.0
        X["rna"]["$c$"] = 1.0 * (y == "A")
    mdata = make_mudata(X, y)
    expected = run_audit(mdata)
    assert expected.affected.tolist() == [["$c$"], ["a/b"]] * is_faulty
    with warnings.catch_warnings(action="ignore"):
        mdata.write_h5mu(tmp_path / "a.h5mu")
        mdata.write_zarr(tmp_path / "a.zarr")
        copies = mudata.read_h5mu(tmp_path / "a.h5mu"), mudata.read_zarr(tmp_path / "a.zarr")
        backed = mudata.read_h5mu(tmp_path / "a.h5mu", backed="r")
    for restored in copies:
        pd.testing.assert_frame_equal(oi.get.audit(restored), expected)
    pd.testing.assert_frame_equal(run_audit(backed), expected)
    backed.file.close()


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_message_templates_are_stored_and_not_shown(tables, run_audit, tmp_path, suffix):
    mdata = make_mudata(*tables, patient=np.arange(60) // 2)
    mdata["protein"].X = None
    assert "message_template" not in run_audit(mdata)
    with warnings.catch_warnings(action="ignore"):
        getattr(mdata, f"write_{suffix}")(tmp_path / f"a.{suffix}")
        restored = getattr(mudata, f"read_{suffix}")(tmp_path / f"a.{suffix}")
    templates = restored.uns["audit"]["findings"]["message_template"]
    assert [format_template(template) for template in templates] == oi.get.audit(restored)["message"].tolist()
    text = format_template(" ".join(templates), lambda *ref: f"<{' '.join(map(str, ref))}>")
    assert "Choose a <layer>, or leave it out with <mods>." in text
    assert "or set <groups False> if all samples are independent" in text
    oi.report(mdata, tmp_path / "report.html")
    assert "\ufdd0" not in (tmp_path / "report.html").read_text(encoding="utf-8")
