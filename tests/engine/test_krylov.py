"""Krylov axes against a full eigendecomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from omicsint._engine.krylov import compute_krylov_axes
from omicsint._engine.operators import FeatureOperator, GramOperator
from omicsint._runtime.backend import to_numpy


def make_problem(n_features, n_splits=2):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, n_features)).astype(np.float32)
    feature_weights = rng.random((3, n_splits, n_features), dtype=np.float32)
    sample_weights = rng.random((2, 30)) * (rng.random((2, 30)) < 0.8) / 12
    return values, feature_weights, sample_weights, rng.normal(size=(2, 2, 30))


@pytest.mark.parametrize("n_splits", [1, 2])
@pytest.mark.parametrize("n_features", [5, 80])
def test_full_subspace_has_the_principal_axes(backend, n_features, n_splits):
    values, feature_weights, sample_weights, start = make_problem(n_features, n_splits)
    operator = FeatureOperator(backend.asarray(values), backend.asarray(feature_weights))
    axes = compute_krylov_axes([operator], backend.asarray(start), backend.asarray(sample_weights), n_steps=15)
    for kernel, split in np.ndindex(3, 2):
        weights = sample_weights[split]
        scaled = values * np.sqrt(feature_weights[kernel, split % n_splits])
        centered = scaled - np.average(scaled, 0, weights)
        variances, vectors = np.linalg.eigh(centered.T * weights @ centered)
        assert_allclose(to_numpy(axes.variances)[kernel, split, -5:], variances[-5:], rtol=1e-4)
        assert_allclose(to_numpy(axes.total_variances)[kernel, split], variances.sum(), rtol=1e-5)
        coordinates = to_numpy(axes.coordinates)[kernel, split, -1]
        assert_allclose(np.abs(coordinates), np.abs(centered @ vectors[:, -1]), atol=1e-3)


def test_truncated_axes_are_uncorrelated_and_their_expansion_reproduces_them(backend):
    values, feature_weights, sample_weights, start = make_problem(80)
    grams = (values * feature_weights[:, :, None]) @ values.T
    operator = GramOperator(backend.asarray(grams))
    axes = compute_krylov_axes([operator], backend.asarray(start), backend.asarray(sample_weights), n_steps=3)
    coordinates = to_numpy(axes.coordinates)
    covariances = (coordinates * sample_weights[:, None]) @ coordinates.mT
    assert_allclose(covariances, to_numpy(axes.variances)[..., None] * np.eye(6), atol=1e-5)
    coefficients, biases = map(to_numpy, axes.to_expansion(backend.asarray(np.tile(np.eye(6), (3, 2, 1, 1)))))
    assert_allclose(coefficients @ grams + biases[..., None], coordinates, atol=1e-4)
    assert not (coefficients * (sample_weights == 0)[:, None]).any()


def test_zero_kernel_and_empty_split_give_zero_coordinates(backend):
    values, feature_weights, sample_weights, start = make_problem(5)
    feature_weights[0] = sample_weights[1] = 0
    operator = FeatureOperator(backend.asarray(values), backend.asarray(feature_weights))
    axes = compute_krylov_axes([operator], backend.asarray(start), backend.asarray(sample_weights), n_steps=4)
    assert to_numpy(axes.coordinates).any(axis=(2, 3)).tolist() == [[False, False], [True, False], [True, False]]
