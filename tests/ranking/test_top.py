"""TopFeatures: selection, calibration and storage."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support.cohorts import (
    make_mudata,
    make_tables,
)
from support.errors import raises_input_error

import omicsint as oi
from omicsint.models import IDA
from omicsint.ranking import FeatureRanker, TopFeatures

LINEAR_IDA = IDA(cv=2, scaling="standard")
SIGNALS = {"g0", "g1", "g3", "g4"}


def make_top_features(**params):
    return TopFeatures(ranker=FeatureRanker(LINEAR_IDA, n_bootstraps=5), classifier=LINEAR_IDA).set_params(**params)


def test_saved_model_predicts_from_selected_features_alone(tmp_path):
    X, y = make_tables(sizes=(40, 40))
    model = make_top_features(k={"rna": 1 / 3, "protein": 0}).fit(X, y)
    assert {mod: set(names) for mod, names in model.features_.items()} == {"rna": SIGNALS}
    oi.save_model(model, tmp_path / "top.omicsint")
    new, labels = make_tables(sizes=(40, 40), seed=1)
    selected = {"rna": new["rna"][sorted(SIGNALS)]}
    np.testing.assert_array_equal(
        oi.load_model(tmp_path / "top.omicsint").predict_proba(selected), model.predict_proba(new)
    )
    assert model.score(selected, labels) > 0.8
    assert model.get_params()["features"] is None


def test_selection_from_noise_gains_neither_accuracy_nor_confidence(make_noise):
    X = make_noise(60, 300).add_prefix("rna:")
    y = np.arange(60) % 2
    assert cross_val_score(make_top_features(k=10, cv=None), X, y, cv=3).mean() < 0.68
    new = make_noise(200, 300, seed=1).add_prefix("rna:")
    calibrated, uncalibrated = (
        make_top_features(k=10, cv=cv).fit(X, y).predict_proba(new).max(1).mean() for cv in (3, None)
    )
    assert calibrated < 0.62 < 0.7 < uncalibrated


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 2.5}, "`k` is 2.5"),
        ({"ranker": "ida"}, "Give a `FeatureRanker`"),
        ({"k": 0}, "No feature is left"),
        ({"k": {"dna": 3}}, "`k` names 'dna'"),
        ({"features": {"rna": ["g99"]}}, "`features` names 'g99'"),
    ],
)
def test_fit_refuses_invalid_parameters(params, message):
    with raises_input_error(next(iter(params)), message):
        make_top_features(**params).fit(*make_tables())


def test_tl_fit_accepts_top_features():
    mdata = make_mudata()
    model = make_top_features(k=4, cv=None)
    oi.tl.fit(mdata, model=model, mask_obs="train")
    assert set(oi.get.model(mdata, "TopFeatures").features_["rna"]) == SIGNALS
    assert not hasattr(model, "classes_")
    with pytest.raises(TypeError, match="cannot be stored"):
        oi.tl.fit(mdata, model=LogisticRegression())


def test_fit_aligns_labels_with_shuffled_integer_index():
    X, y = make_tables(sizes=(30, 30))
    table = X["rna"].add_prefix("rna:").reset_index(drop=True)
    order = np.random.default_rng(0).permutation(60)
    assert make_top_features(k=4).fit(table.iloc[order], y.to_numpy()[order]).score(table, y.to_numpy()) > 0.85


def test_calibration_excludes_class_with_too_few_subjects():
    X, y = make_tables(sizes=(20, 20, 3))
    model = make_top_features(k=4).fit(X, y)
    assert set(model.conformal_.codes) == {0, 1}
    assert model.predict_sets(X)[:, 2].all()


def test_ranker_with_log_pipeline_fits_and_saves(tmp_path):
    X, y = make_tables(sizes=(30, 30))
    ranker = FeatureRanker(make_pipeline(FunctionTransformer(np.log), LogisticRegression()), n_bootstraps=5)
    model = TopFeatures(ranker=ranker, classifier=LINEAR_IDA, k=4, cv=None).fit({"rna": X["rna"] + 9}, y)
    oi.save_model(model, tmp_path / "top.omicsint")
    assert set(oi.load_model(tmp_path / "top.omicsint").features_["rna"]) == SIGNALS


def test_selection_may_be_leading_columns_of_unnamed_matrix(make_noise):
    X = make_noise(60, 10).to_numpy()
    y = np.arange(60) % 2
    X[:, :3] += 2 * y[:, None]
    assert make_top_features(k=3, cv=None).fit({"rna": X}, y).score({"rna": X}, y) > 0.85


def test_get_model_restores_top_features_in_new_process(tmp_path):
    mdata = make_mudata()
    oi.tl.fit(mdata, model=make_top_features(k=4, cv=None))
    mdata.write_h5mu(tmp_path / "top.h5mu")
    code = "import sys, mudata, omicsint as oi; print(*oi.get.model(mudata.read_h5mu(sys.argv[1])).features_)"
    process = subprocess.run([sys.executable, "-c", code, tmp_path / "top.h5mu"], capture_output=True, text=True)
    assert process.stdout.split() == ["rna", "protein"], process.stderr


def test_refit_replaces_fitted_attributes_and_keeps_parameters():
    X, y = make_tables()
    model = make_top_features(k=2, cv=None).fit(X, y)
    model.set_params(features={"rna": "g0"}).fit(X, y)
    assert model.features == {"rna": "g0"}
    assert model.preprocess is None
    assert model.features_ == {"rna": ["g0"]}
    assert not hasattr(model, "ranking_")
