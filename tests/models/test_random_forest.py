"""The stored forest against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from support.cohorts import flatten_tables, make_tables

import omicsint as oi
from omicsint.models import RandomForest
from omicsint.models._random_forest import FlatForest


def test_flat_forest_matches_scikit_learn_and_averages_over_missing_values():
    X, y = make_tables((20, 20, 20))
    x = flatten_tables(X).to_numpy("f4")
    y = pd.factorize(y)[0]
    forest = RandomForestClassifier(7, class_weight="balanced_subsample", random_state=0).fit(x[:40], y[:40])
    trees = FlatForest.from_sklearn(forest, np.arange(18), 3)
    slices = [slice(0, 12), slice(12, 18)]
    start = trees.proba[trees.roots].mean(0)
    np.testing.assert_allclose(
        start + trees.compute_contributions(x.T, slices).sum(0), forest.predict_proba(x), atol=1e-6
    )

    def compute_vote(tree, row, node=0):
        left = tree.children_left[node]
        right = tree.children_right[node]
        weight = tree.weighted_n_node_samples
        if left < 0:
            return tree.value[node, 0]
        if tree.feature[node] >= 12:
            return (
                weight[left] * compute_vote(tree, row, left) + weight[right] * compute_vote(tree, row, right)
            ) / weight[node]
        return compute_vote(tree, row, left if row[tree.feature[node]] <= tree.threshold[node] else right)

    x[:, 12:] = np.nan
    rna, protein = trees.compute_contributions(x.T, slices)
    expected = [np.mean([compute_vote(tree.tree_, row) for tree in forest.estimators_], axis=0) for row in x]
    np.testing.assert_allclose(start + rna, expected, atol=1e-6)
    assert not protein.any()


@pytest.mark.parametrize(("field", "value"), [("children", 0), ("children", 1), ("children", 10**6), ("feature", 99)])
def test_a_damaged_forest_is_refused(field, value, tmp_path):
    X, y = make_tables()
    model = RandomForest(n_trees=2, cv=2).fit(X, y)
    getattr(model.trees_, field)[0] = value
    oi.save_model(model, tmp_path / "model.omicsint")
    with pytest.raises(ValueError, match="forest is damaged"):
        oi.load_model(tmp_path / "model.omicsint").predict(X)


def test_coarsened_thresholds_keep_splits_between_calls_and_clusters():
    rng = np.random.default_rng(0)
    y = (np.arange(63) < 7).astype(int)
    x = np.c_[y, 1 - y, rng.normal(size=63) + 20 * y].astype("f4")
    trees = FlatForest.from_sklearn(RandomForestClassifier(20, random_state=0).fit(x, y), np.arange(3), 2)
    expected = trees.compute_contributions(x.T, [slice(0, 3)])
    trees.coarsen_thresholds(x.T)
    np.testing.assert_array_equal(trees.compute_contributions(x.T, [slice(0, 3)]), expected)
