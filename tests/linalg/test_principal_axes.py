"""Principal axes against scikit-learn's PCA."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from omicsint._linalg.principal_axes import compute_principal_axes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("width", [6, 80])
def test_principal_axes_match_pca(rng, width):
    values = rng.normal(3, 1, (40, width)).astype("f4")
    factors = rng.uniform(0.5, 2, width).astype("f4")
    weights = torch.full((30,), 1 / 30, dtype=torch.float64)
    axes = compute_principal_axes(torch.tensor(values), torch.tensor(factors), torch.arange(30), weights)
    weight, bias = axes.to_feature_space(torch.eye(3, dtype=torch.float64))
    expected = PCA(3).fit(values[:30] * factors).transform(values * factors)
    np.testing.assert_allclose(np.abs(values @ weight.numpy() + bias.numpy()), np.abs(expected), atol=5e-3)
