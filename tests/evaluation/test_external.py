"""Evaluation on an external cohort."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.cohorts import make_mudata, make_tables
from support.errors import raises_input_error
from support.evaluation import run_evaluation

from omicsint import get, pp, tl


def test_external_cohort_matches_predict():
    X, y = make_tables(seed=1)
    mdata = make_mudata()
    new = make_mudata({"rna": X["rna"].iloc[:, ::-1], "protein": X["protein"][:30]}, y)
    pp.scale(mdata)
    table = get.out_of_fold(run_evaluation(mdata, methods="ida", test=new))
    tl.ida(mdata, progress=False)
    tl.predict(new, get.model(mdata))
    assert_allclose(table[["p(A)", "p(B)"]], new.obsm["predict_proba"], atol=1e-5)


def test_external_cohort_excludes_training_samples():
    X, y = make_tables()
    new, labels = make_tables(seed=1)
    mdata = make_mudata(X, y, patient=np.arange(40))
    for mod in X:
        new[mod].loc["s5"] = X[mod].loc["s9"]
    test = make_mudata(new, labels.mask(labels.index == "s7", "C"), patient=np.r_[3, 101:140])
    with pytest.warns(UserWarning, match="Left out of `test`") as caught:
        run_evaluation(mdata, test=test, groups="patient")
    assert len(caught) == 2
    assert set(y.index) - set(get.out_of_fold(mdata)["sample"]) == {"s0", "s5", "s7"}
    with raises_input_error("test", match="40 of the 40"):
        run_evaluation(mdata, test=mdata)
    with raises_input_error("test", match="lacks the features 'g0'"):
        run_evaluation(mdata, test=make_mudata({"rna": new["rna"].iloc[:, 1:]}, labels))


def test_external_calls_under_training_names_are_excluded_only_if_equal():
    X, y = make_tables(widths=[("mutation", 12)])
    new, labels = make_tables(widths=[("mutation", 12)], seed=1)
    new["mutation"].loc["s3"] = X["mutation"].loc["s3"]
    mdata = make_mudata({"mutation": (X["mutation"] > 0.5) * 1.0}, y)
    with pytest.warns(UserWarning, match="Left out of `test`"):
        run_evaluation(mdata, test=make_mudata({"mutation": (new["mutation"] > 0.5) * 1.0}, labels))
    assert set(y.index) - set(get.out_of_fold(mdata)["sample"]) == {"s3"}
