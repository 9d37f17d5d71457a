"""Inputs that are well formed, but would leak labels or give a wrong result."""

import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from support.cohorts import make_mudata, make_tables
from support.estimators import LINEAR_IDA

import omicsint as oi

EVALUATION_SETTINGS = {
    "methods": LINEAR_IDA,
    "modality_model": None,
    "n_repeats": 1,
    "progress": False,
    "verbose": False,
}


@pytest.mark.parametrize("chosen_on", ["all", "train"])
def test_evaluation_warns_if_the_tested_labels_chose_the_features(chosen_on):
    X, y = make_tables((60, 60), [("rna", 2000)], shift=0)
    is_screened = make_mudata(X, y).obs["train"] | (chosen_on == "all")
    mdata = make_mudata(
        {"rna": X["rna"].iloc[:, np.argsort(-f_classif(X["rna"][is_screened], y[is_screened])[0])[:60]]}, y
    )
    with pytest.warns(UserWarning, match="'rna' seem to have been chosen with the labels"):
        oi.tl.evaluate(mdata, cv=2, **EVALUATION_SETTINGS)
    assert "cross-validation included" in oi.get.conclusion(mdata)
    if chosen_on == "train":
        oi.tl.evaluate(mdata, cv="train", **EVALUATION_SETTINGS)
        assert "chosen" not in oi.get.conclusion(mdata)


@pytest.mark.filterwarnings("ignore:.*(is all zero in|none of (its|the model.s) modalities)")
def test_copies_are_found_in_a_cohort_too_large_to_compare_every_pair(monkeypatch):
    monkeypatch.setattr("omicsint._diagnostics.similarity.MAX_EXHAUSTIVE_SAMPLES", 20)
    monkeypatch.setattr("omicsint._diagnostics.similarity.MAX_LEAF_SIZE", 20)
    X, y = make_tables(widths=[("rna", 30)])
    X["rna"].loc["s0"] = X["rna"].loc["s1"]
    y["s0"] = y["s1"]
    X["rna"].loc[["s4", "s5"]] = 0
    mdata = make_mudata(X, y)
    with pytest.warns(UserWarning, match="outside `mask_obs`; the samples 's0' are"):
        oi.tl.fit(mdata, model=LINEAR_IDA, mask_obs="train", key_added="fit")
    assert mdata.uns["fit"]["untestable"].tolist() == ["s0", "s4", "s5"]


def test_altered_record_of_pp_is_refused():
    mdata = make_mudata()
    oi.pp.scale(mdata)
    mdata["rna"].uns["omicsint_steps"]["0"]["arrays"]["0"] += 1
    with pytest.raises(ValueError, match="`pp` in modality 'rna' is damaged"):
        oi.tl.fit(mdata, model=LINEAR_IDA)
