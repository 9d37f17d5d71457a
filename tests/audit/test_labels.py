"""The audit's checks of the label."""

import numpy as np
from support.cohorts import make_mudata, make_tables

import omicsint as oi


def test_class_spellings_and_sizes_are_reported(tables, run_audit):
    X, y = tables
    y[:] = ["ER+"] * 42 + ["ER-"] * 10 + ["er+ "] * 4 + ["Unknown"] * 4
    table = run_audit(make_mudata(X, y))
    assert table[table.check == "label_spelling"].affected.tolist() == [["Unknown"], ["ER+", "er+ "]]
    assert table[table.check == "class_size"].affected.item() == ["er+ "]
    assert table[table.check == "imbalance"].severity.item() == "warning"


def test_features_and_covariates_encoding_label_are_reported(tables, get_affected_names):
    X, y = tables
    X["rna"]["marker"] = X["rna"]["g20"] + 9 * (y == "A")
    columns = {"code": y.map({"A": "x", "B": "y"}), "score": X["rna"]["marker"], "age": X["rna"]["g0"]}
    assert get_affected_names(make_mudata(X, y, **columns), covariates=list(columns)) == {
        ("error", "label_in_covariates"): ["code"],
        ("warning", "label_in_covariates"): ["score"],
        ("warning", "label_in_features"): ["marker"],
    }
    assert get_affected_names(make_mudata(X, y), mods="protein", covariates="label") == {
        ("error", "label_in_covariates"): ["label"]
    }


def test_preselected_features_are_reported(run_audit, get_affected_names):
    X, y = make_tables((40, 40), (("rna", 3000),), shift=0)
    train = np.arange(80) % 4 > 0
    for rows, phrase in (slice(None), "of these samples"), (train, "samples that 'train' defines"):
        support = oi.preprocessing.AnovaScreen(k=60).fit(X["rna"][rows], y[rows]).support_
        table = run_audit(make_mudata({"rna": X["rna"].loc[:, support]}, y))
        assert (table.severity.item(), phrase in table.message.item()) == ("warning", True)
    broad = X["rna"].iloc[:, :100] + np.outer(y == "A", np.linspace(0.3, 3, 100))
    assert get_affected_names(make_mudata({"rna": broad}, y)) == {}
    mdata = make_mudata(X, y)
    oi.pp.anova_screen(mdata, k=10)
    assert get_affected_names(mdata) == {}
    assert ("error", "preselected") in get_affected_names(mdata[:, :20].copy())
