"""The elastic-net path against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support.cohorts import make_tables, take_rows

from omicsint._targets.classes import compute_balanced_weights
from omicsint.models import SIDA, ElasticNet
from omicsint.models._elastic_net import path as path_module
from omicsint.models._elastic_net.path import LogisticPath, Rotation


@pytest.mark.parametrize("sizes", [(25, 15), (20, 12, 10)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 0.95])
def test_coefficients_match_scikit_learn_in_each_split(sizes, l1_ratio, monkeypatch):
    X, y = make_tables(sizes, [("rna", 30)])
    monkeypatch.setattr(path_module, "MIN_WORKING_SET_GROWTH", 3)
    x = X["rna"].to_numpy()
    y = pd.factorize(y, sort=True)[0]
    trains = [np.arange(30), np.arange(10, len(y))]
    supports = np.arange(x.shape[1]) % [[99], [3]] != 1
    weights = np.zeros((2, len(y)))
    for row, train in zip(weights, trains, strict=True):
        row[train] = compute_balanced_weights(y[train])
    path = LogisticPath(x.T.copy(), y, weights, supports, tol=1e-5)
    for penalty in 0.3, 0.05:
        solution = path.solve_penalty(penalty * l1_ratio, penalty * (1 - l1_ratio))
    coef = np.zeros((*solution.coef.shape[:2], x.shape[1]))
    coef[..., solution.features] = solution.coef
    for split, train in enumerate(trains):
        ratio = {"l1_ratio": l1_ratio}
        if LogisticRegression().get_params().get("penalty") == "l2":  # Before scikit-learn 1.8.
            ratio["penalty"] = "elasticnet"
        reference = LogisticRegression(
            C=1 / penalty / len(train), class_weight="balanced", solver="saga", tol=1e-6, max_iter=10**5, **ratio
        ).fit((x * supports[split])[train], y[train])
        np.testing.assert_allclose(coef[:, split], reference.coef_, atol=2e-3)


@pytest.mark.parametrize("width", [10, 70])
def test_ridge_on_principal_axes_is_ridge(width):
    X, y = make_tables((15, 15, 10), [("rna", width)])
    x = X["rna"].to_numpy()
    y = pd.factorize(y, sort=True)[0]
    rotation = Rotation(x.T)
    solution = LogisticPath(rotation.coordinates, y, compute_balanced_weights(y)[None], None, tol=1e-6).solve_penalty(
        0, 0.1
    )
    reference = LogisticRegression(C=10 / len(y), class_weight="balanced", tol=1e-9).fit(x, y)
    np.testing.assert_allclose(
        rotation.to_feature_space(solution.coef[..., solution.features.argsort()])[:, 0], reference.coef_, atol=1e-4
    )


def test_sparse_methods_beat_ridge_on_a_sparse_signal():
    X, y = make_tables((200, 200), [("rna", 600)])
    train = take_rows(X, slice(80))
    test = take_rows(X, slice(80, None))
    ridge, net, sida = (model.fit(train, y) for model in (ElasticNet(l1_ratio=0), ElasticNet(), SIDA()))
    assert min(net.score(test, y), sida.score(test, y)) > ridge.score(test, y) + 0.1
    assert net._get_tuned_params()["l1_ratio"] > 0
    assert {"g0", "g1", "g3", "g4"} <= set(sida.selected_["rna"])
    assert len(sida.selected_["rna"]) <= 16
