"""Fisher's and Welch's tests against scipy's."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from omicsint.ranking._permutation import PermutationDesign
from omicsint.ranking._two_sample import compute_excess_p_values, compute_welch_p_values


def run_welch_tests(values, codes, blocks):
    signs = np.sign(values[codes == 0].mean(0) - values[codes == 1].mean(0)) * np.array([[1], [-1]])
    return compute_welch_p_values(values, ~np.isnan(values), PermutationDesign(codes, 2, blocks), signs)[0]


def test_excess_p_values_match_noncentral_hypergeometric_tails():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 40, (2, 30))
    successes = rng.integers(1, sizes + 1)
    log_odds = rng.normal(size=30)
    expected = stats.nchypergeom_fisher.sf(successes[0] - 1, sizes.sum(0), sizes[0], successes.sum(0), np.exp(log_odds))
    assert_allclose(compute_excess_p_values(successes, sizes, log_odds), expected, rtol=1e-5, atol=1e-9)


def test_single_column_has_p_value_of_welch_or_paired_test():
    codes = np.repeat([0, 1], 12)
    values = np.random.default_rng(0).normal(codes, 1 + 2 * codes)[:, None]
    welch = stats.ttest_ind(values[:9], values[12:], equal_var=False).pvalue
    rows = np.r_[:9, 12:24]
    assert_allclose(run_welch_tests(values[rows], codes[rows], np.zeros(21, dtype=int)), welch, rtol=1e-5)
    paired = stats.ttest_rel(values[:12], values[12:]).pvalue
    assert_allclose(run_welch_tests(values, codes, 1 + np.arange(24) % 12), paired, rtol=1e-5)


def test_small_class_borrows_degrees_of_freedom_only_if_variance_ratios_agree():
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1], [60, 4])
    noise = rng.normal(size=(64, 2000))
    blocks = np.zeros(64, dtype=int)
    shifted = noise + 3 * codes[:, None]
    assert (stats.ttest_ind(shifted[:60], shifted[60:], equal_var=False).pvalue < 1e-3).mean() < 0.4
    assert (run_welch_tests(shifted, codes, blocks) < 1e-3).mean() > 0.8
    heteroscedastic = noise * np.exp(rng.normal(size=2000) * codes[:, None])
    assert (run_welch_tests(heteroscedastic, codes, blocks) < 0.05).mean() < 0.06
