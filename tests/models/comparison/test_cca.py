"""The objectives and solvers of Deep CCA, Deep GCCA and randomised kernel CCA."""

import itertools

import numpy as np
import pytest
import torch
from scipy import linalg
from scipy.spatial.distance import pdist
from support.cohorts import make_tables

from omicsint._data.inputs import as_cohort
from omicsint.models import DeepCCA, DeepGCCA, RandomizedKCCA
from omicsint.models._comparison import cca


def make_correlated_views(widths, n=60):
    """Return centred matrices that share two factors, and their whitened forms."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n, 2))
    views = [factors @ rng.normal(size=(2, width)) + rng.normal(size=(n, width)) for width in widths]
    whitened = [
        cca.whiten_outputs(torch.from_numpy(view + 5), torch.full((n,), 1 / n).double(), 1e-12)[0] for view in views
    ]
    return [view - view.mean(0) for view in views], whitened


def test_canonical_correlations_equal_cosines_of_principal_angles():
    views, whitened = make_correlated_views([4, 4])
    expected = np.cos(linalg.subspace_angles(*views))[::-1]
    assert cca.compute_total_correlation(whitened).item() == pytest.approx(expected.sum())
    for generalized in False, True:
        first, second = map(torch.matmul, whitened, cca.solve_directions(whitened, 3, generalized=generalized))
        np.testing.assert_allclose(first.T @ second, np.diag(expected[:3]), atol=1e-8)


def test_objectives_match_their_definitions_for_three_modalities():
    views, whitened = make_correlated_views([3, 3, 3])
    pairs = [np.cos(linalg.subspace_angles(a, b)).sum() for a, b in itertools.combinations(views, 2)]
    assert cca.compute_total_correlation(whitened).item() == pytest.approx(np.mean(pairs))
    shared = np.linalg.eigh(sum(view @ np.linalg.pinv(view) for view in views))[1][:, -3:]
    error = sum(np.linalg.lstsq(view, shared, rcond=None)[1].sum() for view in views)
    assert cca.compute_shared_variance(whitened).item() == pytest.approx(3 - error / 3)


@pytest.mark.parametrize("estimator_class", [DeepCCA, DeepGCCA])
def test_deep_cca_finds_nonlinear_relation(estimator_class):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    X = {"a": np.c_[x, rng.normal(size=400)], "b": np.c_[x**2, rng.normal(size=400)]}
    model = estimator_class(hidden=(16,), n_latent=1, noise=0, epochs=60, learning_rate=0.05, cv=2)
    model.fit({mod: values[:310] for mod, values in X.items()}, np.abs(x[:310]) > 0.5)
    assert np.corrcoef(model.transform(X)[310:].T)[0, 1] > 0.9
    assert -1 <= model.losses_[-1] < -0.9


def test_fourier_features_approximate_rbf_kernel():
    X, y = make_tables(sizes=(10, 10))
    model = RandomizedKCCA(n_random_features=8000, width=1.5, ridge=0.1, cv=2).fit(X, y)
    values = ((X["rna"] - X["rna"].mean()) / X["rna"].std(ddof=0)).to_numpy()
    features = model.maps_["rna"].networks[0].layers[0](values)[0]
    distances = pdist(values, "sqeuclidean")
    products = (features @ features.T / 4000)[np.triu_indices(20, 1)]
    np.testing.assert_allclose(products, np.exp(-distances / 1.5**2 / distances.mean()), atol=0.08)


def test_encoder_logits_sum_to_model_logits():
    X, y = make_tables()
    model = DeepCCA(hidden=(16,), n_latent=4, epochs=8, cv=2).fit(X, y)
    blocks = as_cohort(X).blocks
    contributions = sum(encoder(blocks[mod])[1] for mod, encoder in model.encoders_.items())
    assert np.ptp(np.diff(np.log(model.predict_proba(X)) - contributions)) < 1e-8 < np.ptp(np.diff(contributions))
    kernel_model = RandomizedKCCA(n_random_features=64, n_latent=4, width=2, ridge=0.1, cv=2)
    assert not hasattr(kernel_model.fit(X, y), "encoders_")
