"""An evaluation that several test files read."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from support.cohorts import make_mudata, make_tables
from support.evaluation import Centroid, run_evaluation


@pytest.fixture(scope="module")
def evaluated():
    """rna has all the signal, a fifth of the samples lack protein, and names contain a slash or end in `_low`."""
    X, y = make_tables((50, 50), shift=2.5)
    rng = np.random.default_rng(1)
    X["protein"] = pd.DataFrame(rng.normal(size=(80, 4)), y.index[:80], list("abcd"))
    mdata = make_mudata(X, y.map({"A": "a/b", "B": "a/b_low"}), age=rng.normal(size=100))
    methods = {"near/est": Centroid(), "dummy": DummyClassifier()}
    return run_evaluation(mdata, methods=methods, modality_model=Centroid(), covariates="age", cv=3, n_repeats=2)
