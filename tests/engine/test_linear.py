"""Linear candidates against ridge regression and the exact IDA solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.linear_model import Ridge

from omicsint._data.cohort import make_block
from omicsint._data.scaling import SCALINGS
from omicsint._engine import linear
from omicsint._engine.linear import fit_linear_candidates
from omicsint._engine.objective import IdaProblem, WeightedBasis
from omicsint._engine.workspace import SplitWorkspace, StandardizedBlock
from omicsint._model_selection.splits import make_splits
from omicsint._runtime.backend import ArrayBackend, to_numpy
from omicsint._targets.classes import ClassTarget, compute_balanced_weights


def make_workspace(widths, n_classes=2, n_samples=50):
    rng = np.random.default_rng(0)
    y = np.minimum(np.arange(n_samples) % (n_classes + 1), n_classes - 1)
    shared = rng.normal(size=(n_samples, 1))
    matrices = [rng.normal(size=(n_samples, p)) + rng.normal(size=(n_classes, p))[y] / 2 + shared for p in widths]
    blocks = [StandardizedBlock(make_block("m", m, pd.RangeIndex(n_samples)), robust=False) for m in matrices]
    splits = make_splits(y, np.arange(n_samples), n_folds=2, rng=rng)
    return SplitWorkspace(blocks, ClassTarget(np.arange(n_classes), y), splits, [None] * len(widths), rng)


@pytest.mark.parametrize(("width", "n_samples"), [(6, 50), (80, 50), (300, 400), (1000, 400)])
def test_linear_ida_of_one_modality_is_ridge_regression(backend, width, n_samples):
    workspace = make_workspace([width], n_samples=n_samples)
    (candidates,) = fit_linear_candidates(workspace, ["standard"], [0.05], rho=0.5, backend=backend)
    values = workspace.blocks[0].read_rows(np.arange(n_samples))
    y = workspace.target.codes
    train = workspace.splits.train[0]
    validation = workspace.splits.validation[0]
    weights = compute_balanced_weights(y[train])
    variance = np.cov(values[train].T, aweights=weights, ddof=0).trace()
    expected = Ridge(0.05 * variance).fit(values[train], y[train], weights).predict(values[validation])
    assert np.corrcoef(expected, candidates.validation_scores[0, : len(validation), 1])[0, 1] > 1 - 1e-6


def test_coupled_modalities_have_the_exact_discriminants(backend):
    workspace = make_workspace([8, 8], n_classes=3)
    train = workspace.splits.train[0]
    values = [block.read_rows(np.arange(50)) for block in workspace.blocks]
    basis = WeightedBasis.from_target(workspace.target.take(train))

    def get_largest_angle(rho):
        candidates = fit_linear_candidates(workspace, ["standard"], [1e-8], rho=rho, backend=backend)[0]
        scores = to_numpy(candidates.predict_splits(np.array([1.0, 0.0])))[0]
        expected = (values[0] - basis.weights @ values[0][train]) @ loadings
        return subspace_angles(scores[:, :2], expected).max()

    problem = IdaProblem([matrix[train] for matrix in values], basis, [True, True], rho=0.5, ridge=0)
    loadings = problem.compute_discriminants()[0][0]
    assert get_largest_angle(0.5) < 0.02
    assert get_largest_angle(1.0) > 0.1


@pytest.mark.parametrize("screens", [False, True])
@pytest.mark.parametrize("max_batch_entries", [0, 2**23])
def test_affine_map_is_the_mean_of_the_splits(backend, monkeypatch, screens, max_batch_entries):
    workspace = make_workspace([90, 7], n_classes=3)
    if screens:
        workspace.feature_masks[0] = workspace.rng.random((len(workspace.splits), 90)) < 0.1
    arguments = workspace, list(SCALINGS), [0.1, 0.001]
    expected = fit_linear_candidates(*arguments, rho=1, backend=ArrayBackend())
    monkeypatch.setattr(linear, "MAX_BATCH_ENTRIES", max_batch_entries)
    for d, candidates in enumerate(fit_linear_candidates(*arguments, rho=1, backend=backend)):
        assert_allclose(candidates.validation_scores, expected[d].validation_scores, atol=2e-3)
        factors = workspace.rng.random(len(candidates.names))
        weight, bias = candidates.compute_affine_map(factors)
        by_split = to_numpy(candidates.predict_splits(factors))
        assert_allclose(workspace.blocks[d].read_rows(np.arange(50)) @ weight + bias, by_split.mean(0), atol=1e-3)
        validation = [scores[rows] for scores, rows in zip(by_split, workspace.splits.validation, strict=True)]
        assert_allclose(np.tensordot(factors, candidates.validation_scores, 1), np.concatenate(validation), atol=1e-9)


def test_validation_labels_do_not_change_their_scores(backend):
    workspace = make_workspace([90, 7]).select_splits(slice(1))
    arguments = list(SCALINGS), [0.01]
    expected = fit_linear_candidates(workspace, *arguments, rho=0.9, backend=backend)[0].validation_scores
    workspace.target.codes[workspace.splits.validation[0]] ^= 1
    actual = fit_linear_candidates(workspace, *arguments, rho=0.9, backend=backend)[0].validation_scores
    assert_allclose(actual, expected, atol=1e-12)
