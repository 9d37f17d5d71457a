"""Calibration and refits of the elastic net, the forest, the stacked SVM and SIDA."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from support.cohorts import make_dataset, make_tables, take_rows

import omicsint as oi
from omicsint.models import SIDA, ElasticNet, RandomForest, StackedSVM
from omicsint.preprocessing import AnovaScreen

MODELS = {
    "elastic net": ElasticNet(cv=3),
    "forest": RandomForest(n_trees=20, cv=3),
    "svm": StackedSVM(cv=3, C=(1, 10)),
    "sida": SIDA(cv=3),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def fit_with_context(model, X, y):
    """Fit, and return the context with the out-of-fold logits."""
    context = model._prepare_fit(make_dataset(X, y))
    model._fit_prepared(context)
    return context


def test_probabilities_are_calibrated_and_oof_loss_estimates_test_loss(model):
    X, y = make_tables((300, 300, 300), shift=1)
    context = fit_with_context(model, take_rows(X, slice(180)), y)
    samples, logits = context.oof_scores
    test_loss = log_loss(y[180:], model.predict_proba(take_rows(X, slice(180, None))))
    assert sorted(set(samples)) == list(range(180))
    assert test_loss < 0.75
    assert log_loss(context.target.codes[samples], softmax(logits, axis=1)) == pytest.approx(test_loss, abs=0.15)


def test_screen_on_noise_gives_chance_oof_loss(model):
    X, y = make_tables((30, 30), [("rna", 1000)], shift=0)
    context = fit_with_context(model.set_params(preprocess=AnovaScreen(k=10)), X, y)
    samples, logits = context.oof_scores
    assert log_loss(context.target.codes[samples], softmax(logits, axis=1)) > 0.62


def test_modality_presence_does_not_shift_probabilities(model):
    X, y = make_tables((400, 400), shift=0)
    is_missing = np.random.default_rng(1).random(800) < np.where(y == "A", 0.8, 0.1)
    X["protein"][is_missing] = np.nan
    proba = model.fit(take_rows(X, slice(200)), y).predict_proba(take_rows(X, slice(200, None)))[:, 0]
    assert abs(proba[is_missing[200:]].mean() - proba[~is_missing[200:]].mean()) < 0.05


def test_saved_model_and_tuned_refit_match_the_original(model, tmp_path):
    X, y = make_tables((20, 20, 20), shift=3)
    X["rna"].iloc[::7, 1] = np.nan
    X["protein"].iloc[::5] = np.nan
    oi.save_model(model.fit(X, y), tmp_path / "model.omicsint")
    np.testing.assert_array_equal(oi.load_model(tmp_path / "model.omicsint").predict_proba(X), model.predict_proba(X))
    refit = clone(model).set_params(**model._get_tuned_params()).fit(X, y)
    assert refit._get_tuned_params().keys() == model._get_tuned_params().keys()
    assert (refit.predict(X) == model.predict(X)).mean() > 0.95


def test_constant_data_give_the_priors(model):
    X, y = make_tables()
    X = {mod: table * 0 + 3 for mod, table in X.items()}
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), 0.5, atol=1e-6)


@pytest.mark.parametrize("model", [ElasticNet(), RandomForest(n_trees=5), SIDA()])
def test_large_cohort_has_one_split_and_is_subsampled(model, monkeypatch):
    monkeypatch.setattr("omicsint.models._additive.MAX_STACKED_ENTRIES", 1)
    X, y = make_tables((1700, 1700), shift=2)
    context = fit_with_context(model, X, y)
    samples, logits = context.oof_scores
    assert len(samples) == 680
    assert min((logits.argmax(1) == context.target.codes[samples]).mean(), model.score(X, y)) > 0.95


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ElasticNet(l1_ratio=2), "`l1_ratio` is 2"),
        (ElasticNet(penalty=[1, 0]), "`penalty` is 0"),
        (ElasticNet(penalty=[]), r"`penalty` is \[\]"),
        (RandomForest(n_trees=0), "`n_trees` is 0"),
        (RandomForest(max_features="all"), "`max_features` is 'all'"),
        (RandomForest(max_features=1.5), "`max_features` is 1.5"),
        (SIDA(n_features=0), "`n_features` is 0"),
        (SIDA(n_features={"dna": 3}), "`n_features` names 'dna'"),
    ],
)
def test_invalid_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_tables())
