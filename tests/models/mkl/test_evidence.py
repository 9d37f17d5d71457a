"""The least-squares kernel machine of the default method."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer, StandardScaler
from support.cohorts import make_tables, take_rows

from omicsint.kernels import RBF, Clinical, Linear, Polynomial, Sigmoid
from omicsint.kernels._functions import Euclidean
from omicsint.models import MKLClassifier
from omicsint.models._mkl.evidence import FURTHER_KERNELS


def compute_log_odds(model, X):
    return np.diff(np.log(model.predict_proba(X)))[:, 0]


@pytest.mark.parametrize(("C", "gamma"), [(0.3, 0.05), (10, 0.05), (1, 1e-8)])
def test_one_kernel_gives_kernel_ridge_regression(C, gamma):
    X, y = make_tables(sizes=(40, 40), widths=[("rna", 12)], shift=2)
    model = MKLClassifier(kernels=RBF(gamma=gamma), C=C, standardize="standard").fit(take_rows(X, slice(60)), y)
    values = StandardScaler().fit(X["rna"][:60]).transform(X["rna"])
    gram = rbf_kernel(values, values[:60], gamma=gamma)
    gram = KernelCenterer().fit(gram[:60]).transform(gram)
    gram /= gram[:60].diagonal().mean()
    signs = np.where(y[:60] == "B", 1, -1)
    weights = 30 / np.where(signs > 0, (signs > 0).sum(), (signs < 0).sum())
    system = np.block([[gram[:60] + np.diag(1 / (C * weights)), np.ones((60, 1))], [np.ones(60), 0]])
    coef = np.linalg.solve(system, np.append(signs, 0))[:60]
    assert np.corrcoef(compute_log_odds(model, take_rows(X, slice(60, None))), gram[60:] @ coef)[0, 1] > 0.9999


@pytest.mark.parametrize("rank", [None, 30])
@pytest.mark.parametrize("normalize", ["trace", "cosine"])
def test_backends_give_equal_predictions(backend, rank, normalize, monkeypatch):
    X, y = make_tables(sizes=(40, 30, 30), shift=2)
    X["protein"] = X["protein"][10:]
    X["rna"].iloc[::7, 2] = np.nan
    kernels = {"rna": [RBF((2, 1), scaling=("center", "soft")), Polynomial(2)], "protein": [Sigmoid(1), Clinical()]}
    model = MKLClassifier(kernels=kernels, rank=rank, normalize=normalize, cv=3)
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr("omicsint.models._mkl.classifier.choose_backend", lambda *_: backend)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-3)


@pytest.mark.parametrize("rank", [None, 60])
def test_new_samples_have_the_scores_of_validation_samples(rank):
    """With unequal classes and many features, the training samples' scores would put the boundary elsewhere."""
    widths = [("rna", 200), ("protein", 100)]
    X, y = make_tables(sizes=(180, 30), widths=widths, shift=3)
    model = MKLClassifier(rank=rank).fit(X, y)
    new, labels = make_tables(sizes=(300, 300), widths=widths, shift=3, seed=1)
    recalls = (model.predict(new) == labels).groupby(labels).mean()
    assert recalls.min() > 0.8


def test_weights_follow_the_informative_modality():
    X, y = make_tables(sizes=(60, 60), shift=3)
    X["protein"] = make_tables(sizes=(60, 60), shift=0, seed=1)[0]["protein"]
    model = MKLClassifier().fit(X, y)
    weights = dict(zip((mod for mod, _, _ in model.kernels_), model.kernel_weights_, strict=True))
    assert weights["rna"] > 0.95


def test_fused_kernel_cancels_variation_that_modalities_share():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    nuisance = rng.uniform(-8, 8, size=(400, 1))
    X = {"a": nuisance + 3 * y[:, None] + 0.3 * rng.normal(size=(400, 3)), "b": nuisance + rng.normal(size=(400, 3))}
    model = MKLClassifier(kernels="linear").fit({mod: values[:200] for mod, values in X.items()}, y[:200])
    assert model.fused_share_ > 0.99
    assert model.score({mod: values[200:] for mod, values in X.items()}, y[200:]) > 0.95


def test_default_compares_samples_once_per_scaling_and_split(monkeypatch):
    comparisons = []
    compare = Euclidean.compare_rows
    monkeypatch.setattr(Euclidean, "compare_rows", lambda *args: comparisons.append(args[0]) or compare(*args))
    X, y = make_tables(sizes=(200, 200), widths=[("rna", 100)], shift=4)
    model = MKLClassifier().fit(X, y)
    assert [kernel.scaling for kernel in comparisons].count("sparse") == 5 + 1
    assert len(comparisons) == 2 + 5 + 1
    assert not any(term.kernel in FURTHER_KERNELS for term in model.maps_["rna"].expansions)


def test_default_tries_further_widths_for_a_nonlinear_signal():
    rng = np.random.default_rng(0)
    values = rng.uniform(-2, 2, size=(600, 2))
    y = np.floor(values).sum(1).astype(int) % 2
    model = MKLClassifier().fit({"a": values[:400]}, y[:400])
    assert "width 0.2" in model.kernels_[0][2]
    assert model.score({"a": values[400:]}, y[400:]) > 0.85


def test_grid_scores_every_fused_kernel_at_every_cost():
    X, y = make_tables(shift=3)
    model = MKLClassifier(kernels=RBF(width=(0.01, 2, 1)), C=(1, 5), search="grid").fit(X, y)
    assert len(set(zip(model.search_["kernels"], model.search_["C"], strict=True))) == 3 * 3 * 2
    assert "width 0.01" not in dict(kernel[::2] for kernel in model.kernels_)["rna"]


def test_batches_do_not_change_the_model(monkeypatch):
    X, y = make_tables(sizes=(30, 30, 30))
    expected = MKLClassifier().fit(X, y).predict_proba(X)
    monkeypatch.setattr("omicsint.models._mkl.machine.MAX_BATCH_ENTRIES", 1)
    np.testing.assert_allclose(MKLClassifier().fit(X, y).predict_proba(X), expected, atol=1e-4)


def test_supervised_scaling_has_no_validation_gain_on_noise():
    X, y = make_tables(sizes=(40, 40), widths=[("rna", 1000)], shift=0)
    model = MKLClassifier(kernels=Linear(scaling="sparser"))
    model.fit(X, y)
    assert model.solution_["objective"] < 2


def test_large_map_predicts_in_float32_with_equal_results(monkeypatch):
    X, y = make_tables(widths=[("rna", 100)], shift=3)
    expected = MKLClassifier().fit(X, y).predict_proba(X)
    monkeypatch.setattr("omicsint.kernels._gram.MIN_FLOAT32_ENTRIES", 1)
    model = MKLClassifier().fit(X, y)
    assert {term.dtype for term in model.maps_["rna"].expansions} == {"float32"}
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


def test_default_tries_a_sparser_scaling_among_many_features(monkeypatch):
    X, y = make_tables(sizes=(40, 40), widths=[("rna", 1000)], shift=0)
    X["rna"]["g0"] += 1.5 * (y == "A")
    assert "sparser" not in MKLClassifier().fit(X, y).kernels_[0][2]
    monkeypatch.setattr("omicsint.models._mkl.evidence.MIN_SPARSER_FEATURES", 1000)
    assert "sparser" in MKLClassifier().fit(X, y).kernels_[0][2]
