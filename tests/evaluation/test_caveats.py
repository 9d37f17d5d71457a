"""What undermines a score is in the conclusion, without any audit."""

import numpy as np
import pytest
from support.cohorts import make_mudata, make_tables
from support.evaluation import run_evaluation

import omicsint as oi


def test_clean_cohort_has_no_caveat_and_names_positive_class():
    X, y = make_tables(shift=1)
    mdata = run_evaluation(make_mudata(X, y.map({"A": "case", "B": "control"})), cv=2)
    assert len(mdata.uns["evaluate"]["caveats"]) == 0
    assert oi.get.conclusion(mdata).endswith("\nThe positive class is 'case'.")


def test_confounder_is_named_without_its_entries():
    X, y = make_tables(shift=1)
    mdata = make_mudata(X, y, TMT_plex=y.map({"A": "secret1", "B": "secret2"}))
    run_evaluation(mdata, cv=2)
    oi.tl.panel(mdata, model=oi.models.IDA(cv=2), sizes=4, cv=2, n_bootstraps=2)
    for key in "evaluate", "panel":
        assert "The column 'TMT_plex' all but determines the label" in mdata.uns[key]["conclusion"]
        assert "secret" not in mdata.uns[key]["conclusion"]


def test_audit_warnings_that_bear_on_score_are_in_conclusion():
    X, y = make_tables((30, 30), shift=0)
    X["rna"]["leak"] = (y == "A") * 1.0
    X["protein"] = X["protein"].drop(y.index[y == "B"][:20])
    mdata = make_mudata(X, y, freezer=(y == "A") ^ (np.arange(60) % 6 == 0))
    conclusion = oi.get.conclusion(run_evaluation(mdata, cv=2))
    assert "is in 'rna' as 1 feature: 'leak'" in conclusion
    assert "Lacking 'protein' predicts the label" in conclusion
    assert "freezer" not in conclusion
    oi.tl.audit(mdata, batch="freezer", verbose=False)
    assert "The batch 'freezer' predicts the label" in oi.get.conclusion(run_evaluation(mdata, cv=2))


@pytest.mark.parametrize(("offset", "is_named"), [(0, False), (30, True)])
def test_external_cohort_in_other_units_is_named(offset, is_named):
    X, y = make_tables(shift=1, seed=1)
    test = make_mudata(X | {"rna": X["rna"] + offset}, y, tube=y.map({"A": 1, "B": 2}))
    conclusion = oi.get.conclusion(run_evaluation(make_mudata(*make_tables(shift=1)), test=test))
    assert ("40 of 40 test samples lie far outside the training data in 'rna':" in conclusion) == is_named
    assert "In `test`: The column 'tube'" in conclusion


def test_outlier_in_cross_validation_is_named():
    X, y = make_tables(shift=1)
    X["rna"].loc["s7"] += 30
    conclusion = oi.get.conclusion(run_evaluation(make_mudata(X, y), n_repeats=2))
    assert "1 of 40 test samples lies far outside the training data in 'rna': 's7'." in conclusion


def test_restated_label_is_a_note_and_no_caveat():
    X, y = make_tables(shift=1)
    labels = y.map({"A": "case", "B": "control"})
    mdata = make_mudata(X, labels, status=labels.str.upper())
    run_evaluation(mdata, cv=2)
    oi.tl.panel(mdata, model=oi.models.IDA(cv=2), sizes=4, cv=2, n_bootstraps=2)
    for key in "evaluate", "panel":
        assert "The column 'status' all but determines the label" in mdata.uns[key]["conclusion"]
        assert len(mdata.uns[key]["caveats"]) == 0
