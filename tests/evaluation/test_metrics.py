"""The class metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneOut
from support.cohorts import make_mudata, make_tables
from support.evaluation import make_oof_predictions, run_evaluation

from omicsint import get
from omicsint._evaluation.intervals import ClassMetricEstimates


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_metrics_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=120)
    fold = np.arange(120) % 3
    proba = softmax(rng.integers(3, size=(120, n_classes)) + np.eye(n_classes)[y], axis=1)  # With ties.
    pred = proba.argmax(axis=1)
    estimates = ClassMetricEstimates(make_oof_predictions(y, proba, fold), 1)
    areas = []
    for code in range(n_classes):
        fold_data = [(y[fold == index] == code, proba[fold == index, code]) for index in range(3)]
        pairs = [member.sum() * (~member).sum() for member, _ in fold_data]
        areas.append(np.average([sk.roc_auc_score(*arrays) for arrays in fold_data], weights=pairs))
    expected = [
        sk.accuracy_score(y, pred),
        sk.balanced_accuracy_score(y, pred),
        np.mean(areas),
        sk.f1_score(y, pred, average=None)[1],
        sk.f1_score(y, pred, average="macro"),
        sk.f1_score(y, pred, average="weighted"),
        sk.log_loss(y, proba),
        *sk.recall_score(y, pred, average=None),
    ]
    assert_allclose(estimates.values, expected)


def test_constant_model_has_chance_auc_despite_fold_priors():
    scores = get.scores(run_evaluation(make_mudata(*make_tables((23, 11))), methods=DummyClassifier())).iloc[0]
    assert scores["auc"] == scores["balanced_accuracy"] == 0.5


def test_leave_one_out_has_no_auc():
    mdata = run_evaluation(make_mudata(*make_tables((5, 5))), cv=LeaveOneOut())
    assert get.scores(mdata)[["auc", "accuracy"]].isna().iloc[0].tolist() == [True, False]
    assert "There is no AUC" in get.conclusion(mdata)
