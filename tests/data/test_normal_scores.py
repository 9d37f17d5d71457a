"""The normal transform against exact ranks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import norm, rankdata

from omicsint._data import normal_scores
from omicsint._data.inputs import as_cohort
from omicsint._data.normal_scores import NormalScoreStandardizer, fit_normal_scores


def transform_matrix(matrix):
    cohort = as_cohort({"rna": matrix})
    standardizer = fit_normal_scores(cohort)["rna"]
    return standardizer, standardizer(cohort.blocks["rna"], slice(None))


@pytest.fixture
def matrix():
    rng = np.random.default_rng(0)
    n = 200
    zero_inflated = rng.gamma(2, size=n) * (rng.random(n) < 0.4)
    return np.column_stack(
        [rng.standard_t(2, n), rng.random(n), zero_inflated, rng.integers(3, size=n), np.arange(n) < 2]
    )


def test_scores_approximate_the_normal_quantiles_of_the_middle_ranks(matrix):
    _, scores = transform_matrix(matrix)
    expected = norm.ppf(rankdata(matrix, axis=0) / (len(matrix) + 1))
    assert min(np.corrcoef(pair)[0, 1] for pair in zip(scores.T, expected.T, strict=True)) > 0.97
    assert_allclose(scores.mean(0), 0, atol=1e-5)
    assert_allclose(scores.std(0), 1, atol=1e-5)
    assert (np.diff(np.take_along_axis(scores, matrix.argsort(0), 0), axis=0) >= 0).all()


def test_missing_values_are_zero_and_do_not_move_the_other_scores(matrix):
    incomplete = np.column_stack([matrix, np.ones(len(matrix))])
    incomplete[100:, :2] = np.nan
    _, scores = transform_matrix(incomplete)
    assert not scores[100:, :2].any()
    assert not scores[:, -1].any()
    assert_allclose(scores[:100, :2], transform_matrix(matrix[:100])[1][:, :2], atol=1e-5)


def test_sparse_and_dense_matrices_have_the_same_scores(matrix):
    assert_allclose(transform_matrix(sparse.csr_array(matrix))[1], transform_matrix(matrix)[1], atol=1e-6)


def test_no_knot_is_a_measurement():
    matrix = np.random.default_rng(0).random((30, 50))
    standardizer, _ = transform_matrix(matrix)
    knots = standardizer.knots * standardizer.sd + standardizer.mean
    assert np.isclose(knots[:, None], matrix, rtol=0, atol=1e-6).any(1).mean() < 0.01


def test_few_samples_and_large_modalities_are_only_standardized(matrix, monkeypatch):
    assert isinstance(transform_matrix(matrix[:30])[0], NormalScoreStandardizer)
    assert not isinstance(transform_matrix(matrix[:29])[0], NormalScoreStandardizer)
    monkeypatch.setattr(normal_scores, "MAX_ENTRIES", matrix.size - 1)
    assert not isinstance(transform_matrix(matrix)[0], NormalScoreStandardizer)


@pytest.mark.parametrize(("n_samples", "is_transformed"), [(1000, True), (1001, False)])
def test_tall_modality_keeps_the_gap_between_its_modes(rng, n_samples, is_transformed):
    cohort = as_cohort({"adt": rng.normal(size=(n_samples, 2)) + 20 * (np.arange(n_samples) % 2)[:, None]})
    values = fit_normal_scores(cohort)["adt"](cohort.blocks["adt"], slice(None))
    assert (np.abs(values).min() < 0.4) == is_transformed


def test_gap_of_a_strong_marker_is_kept():
    is_case = np.arange(200) < 60
    marker = np.random.default_rng(0).normal(size=200) + 8 * is_case
    scores = transform_matrix(marker[:, None])[1][:, 0]
    ranks = norm.ppf(rankdata(marker) / 201)
    assert np.corrcoef(scores, is_case)[0, 1] > 0.85 > 0.8 > np.corrcoef(ranks, is_case)[0, 1]
