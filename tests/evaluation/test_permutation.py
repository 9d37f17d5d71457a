"""The permutation test."""

import pytest
from sklearn.dummy import DummyClassifier
from support.cohorts import make_mudata, make_tables
from support.evaluation import Centroid, run_evaluation

from omicsint import get


@pytest.mark.parametrize("cv", [2, "train"])
def test_permutation_test_separates_signal_from_noise(cv):
    mdata = make_mudata(*make_tables((30, 30), (("rna", 6),), shift=3))
    scores = get.scores(run_evaluation(mdata, methods=[Centroid(), DummyClassifier()], cv=cv, n_permutations=19))
    assert scores["p_value"].tolist() == scores["p_adjusted"].tolist() == [0.05, 1]
    assert "\nCentroid beats chance in that test" in get.conclusion(mdata)
