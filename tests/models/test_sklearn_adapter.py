"""The adapter for scikit-learn classifiers."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from support.cohorts import flatten_tables, make_tables

from omicsint.models._registry import make_model
from omicsint.preprocessing import AnovaScreen


def test_adapter_returns_the_classifiers_probabilities_and_labels():
    X, y = make_tables((28, 12), shift=0.7)
    X["rna"].iloc[::4, 0] = np.nan
    X["protein"].iloc[::5] = np.nan
    low_threshold = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    pipeline = make_pipeline(SimpleImputer(add_indicator=True), low_threshold)
    model = make_model(pipeline, 0).fit(X, y)
    reference = clone(pipeline).fit(flatten_tables(X), y)
    assert model.estimator_.feature_names_in_.tolist() == flatten_tables(X).columns.tolist()
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(flatten_tables(X)), atol=1e-9)
    assert model.predict(X).tolist() == reference.predict(flatten_tables(X)).tolist()
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(1)]).any()
    rna_only = reference.predict_proba(flatten_tables({**X, "protein": X["protein"] * np.nan}))
    np.testing.assert_allclose(model.predict_proba({"rna": X["rna"]}), rna_only, atol=1e-9)


def test_adapter_seeds_and_screens_the_classifier():
    X, y = make_tables(shift=4)
    model = make_model(make_pipeline(RandomForestClassifier(3)), 5).set_params(preprocess={"rna": AnovaScreen(k=4)})
    forest = model.fit(X, y).estimator_[-1]
    assert forest.random_state == 5
    assert forest.feature_names_in_[:5].tolist() == ["rna:g0", "rna:g1", "rna:g3", "rna:g4", "protein:g0"]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
def test_adapter_passes_groups_only_to_a_group_splitter(cv, routing):
    X, y = make_tables(shift=4)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=cv)
    with config_context(enable_metadata_routing=routing):
        for method in search, make_pipeline(SimpleImputer(), search):
            assert make_model(method, 0).fit(X, y, np.arange(40) // 2).score(X, y) == 1
