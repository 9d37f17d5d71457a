"""Slopes, averaging weights and stacking weights."""

import numpy as np
import pytest
from support.cohorts import make_likelihood

from omicsint._calibration.stacking import compute_averaging_weights, fit_slopes, fit_stacking_weights


@pytest.mark.parametrize("n_classes", [2, 10, 50])
@pytest.mark.parametrize("error", [0, 0.03, 0.5])
def test_calibration_finds_the_best_slope_for_near_certain_votes(rng, n_classes, error):
    y = np.arange(2000) % n_classes
    votes = np.eye(n_classes)[np.where(rng.random(2000) < error, rng.integers(n_classes, size=2000), y)]
    likelihood = make_likelihood(y)
    (slope,), (offset,) = fit_slopes(likelihood, votes[None], np.ones(2000, dtype=bool))
    best = max(likelihood.compute_log_likelihood_ratio(factor * (votes + offset)) for factor in np.linspace(0, 20, 81))
    assert likelihood.compute_log_likelihood_ratio(slope * (votes + offset)) > best - 0.01


def draw_log_likelihoods(rng, y, distance):
    """Return the exact log likelihoods of two unit normals."""
    x = rng.normal(size=len(y)) + distance * (y - 0.5)
    return np.c_[-x, x] * distance / 2


def test_calibration_recovers_the_likelihood_ratio(rng):
    y = (rng.random(20_000) < 0.2).astype(int)
    truth = draw_log_likelihoods(rng, y, 1.5)
    distorted = 7 * truth + [3, -1]
    (slope,), (offset,) = fit_slopes(make_likelihood(y), distorted[None], np.ones(len(y), dtype=bool))
    np.testing.assert_allclose(np.diff(slope * (distorted + offset)), np.diff(truth), rtol=0.05, atol=0.06)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_better_candidate_gets_the_weight_in_either_order(rng, order):
    y = np.arange(400) % 2
    logits = np.array([draw_log_likelihoods(rng, y, 2), draw_log_likelihoods(rng, y, 1)])[order]
    assert compute_averaging_weights(make_likelihood(y), logits, np.zeros(2))[order.index(0)] > 0.99


def test_stacking_adds_independent_scores_and_counts_a_duplicate_once(rng):
    y = np.arange(8000) % 2
    first = draw_log_likelihoods(rng, y, 1.5)
    second = draw_log_likelihoods(rng, y, 1)
    weights = fit_stacking_weights(make_likelihood(y), np.array([first, first, second]))
    np.testing.assert_allclose(weights, [0.5, 0.5, 1], atol=0.08)
