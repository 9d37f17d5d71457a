"""The SVM on stacked features."""

import numpy as np
from support.cohorts import make_tables

from omicsint.models import MKLClassifier, StackedSVM


def test_stacked_svm_equals_concat_mkl():
    X, y = make_tables()
    expected = MKLClassifier(method="concat", cv=2).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(StackedSVM(cv=2).fit(X, y).predict_proba(X), expected)
