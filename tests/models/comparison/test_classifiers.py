"""Behaviour that the CCA classifiers and MOGONET share."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import log_loss
from support.cohorts import flatten_tables, make_dataset, make_tables, take_rows
from support.errors import raises_input_error

import omicsint as oi
from omicsint.models import MOGONET, DeepCCA, DeepGCCA, RandomizedKCCA
from omicsint.preprocessing import AnovaScreen

MODELS = {
    "deep_cca": DeepCCA(hidden=(16,), n_latent=4, epochs=8, cv=2),
    "deep_gcca": DeepGCCA(hidden=(16,), n_latent=4, n_components=8, epochs=4, batch_size=16, cv=2),
    "rkcca": RandomizedKCCA(n_random_features=64, n_latent=4, width=2, ridge=0.1, cv=2),
    "mogonet": MOGONET(edges=3, hidden=(8, 8), epochs=12, learning_rate=0.03, cv=2),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def test_single_modality_is_refused_by_cca_and_accepted_by_mogonet(model):
    X, y = make_tables(widths=[("rna", 12)], shift=3)
    if isinstance(model, MOGONET):
        assert model.fit(X, y).score(*make_tables(widths=[("rna", 12)], shift=3, seed=1)) > 0.9
    else:
        with raises_input_error("X", match="correlates modalities, and `X` has only 'rna'"):
            model.fit(X, y)


def test_screened_out_features_do_not_affect_predictions(model):
    X, y = make_tables(widths=[("rna", 30), ("protein", 20)], shift=6)
    expected = model.set_params(preprocess=AnovaScreen(k=4)).fit(X, y).predict_proba(X)
    X["rna"].iloc[:, 5:] = 0
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)


def test_screened_noise_gives_log_loss_near_chance(model):
    widths = [("rna", 300), ("protein", 300)]
    model.set_params(**({"n_features": 10} if isinstance(model, MOGONET) else {"preprocess": AnovaScreen(k=10)}))
    X, y = make_tables((100, 100), widths, shift=0, seed=1)
    assert log_loss(y, model.fit(*make_tables((30, 30), widths, shift=0)).predict_proba(X)) < 0.76


def test_missingness_pattern_does_not_affect_probabilities(model):
    X, y = make_tables((60, 60), shift=0)
    X["protein"] = X["protein"][(y == "A") | (np.arange(120) % 5 == 0)]
    new = make_tables((100, 100), shift=0, seed=1)[0]
    model.fit(X, y)
    assert model.predict_proba({"rna": new["rna"]})[:, 0].mean() == pytest.approx(0.5, abs=0.08)
    assert model.predict_proba(new)[:, 0].mean() == pytest.approx(0.5, abs=0.08)


def test_oof_scores_follow_context_splits(model):
    X, y = make_tables(shift=3)
    context = model._prepare_fit(make_dataset(X, y))
    expected_splits, _ = model._prepare_fit(make_dataset(X, y)).make_splits(2)
    model._fit(context)
    samples, logits = context.oof_scores
    np.testing.assert_array_equal(samples, np.concatenate(expected_splits.validation))
    assert (logits.argmax(1) == context.target.codes[samples]).mean() > 0.85


@pytest.mark.parametrize(
    ("name", "searched"), [("rkcca", {"width": (0.01, 2), "ridge": (0.1, 0.01)}), ("mogonet", {"edges": (2, 5)})]
)
def test_tuned_params_reproduce_model_without_search(name, searched):
    X, y = make_tables()
    model = clone(MODELS[name]).set_params(**searched).fit(X, y)
    assert model._get_tuned_params().keys() == searched.keys()
    assert model._get_tuned_params().get("width") != 0.01
    np.testing.assert_allclose(
        clone(model).set_params(**model._get_tuned_params()).fit(X, y).predict_proba(X), model.predict_proba(X)
    )


def test_saved_models_predict_without_torch(tmp_path):
    X, y = make_tables()
    flatten_tables(X).to_pickle(tmp_path / "X")
    for name, model in MODELS.items():
        fitted = clone(model).fit(X, y)
        oi.save_model(fitted, tmp_path / f"{name}.omicsint")
        np.save(tmp_path / f"{name}.npy", fitted.predict_proba(X))
    script = f"""
import sys, numpy as np, pandas as pd, omicsint as oi
for name in {list(MODELS)}:
    assert np.allclose(oi.load_model(name + ".omicsint").predict_proba(pd.read_pickle("X")), np.load(name + ".npy"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("estimator_class", "name", "value"),
    [
        (DeepCCA, "hidden", 8),
        (DeepCCA, "ridge", 0),
        (DeepGCCA, "scaling", "soft"),
        (RandomizedKCCA, "width", ()),
        (RandomizedKCCA, "n_random_features", 0),
        (MOGONET, "edges", 1.5),
        (MOGONET, "hidden", ()),
        (MOGONET, "dropout", 1),
    ],
)
def test_invalid_parameter_is_named(estimator_class, name, value):
    with raises_input_error(name, match=f"`{name}` is"):
        estimator_class(**{name: value}).fit(*make_tables())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("estimator_class", [DeepCCA, DeepGCCA, MOGONET])
def test_gpu_fit_is_accurate(estimator_class):
    X, y = make_tables(sizes=(60, 60), shift=3)
    assert estimator_class(device="cuda").fit(take_rows(X, slice(80)), y).score(take_rows(X, slice(80, None)), y) > 0.9


def test_fit_is_independent_of_torch_default_dtype(model):
    X, y = make_tables()
    expected = clone(model).fit(X, y).predict_proba(X)
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
    finally:
        torch.set_default_dtype(torch.float32)
