"""Calibrating one modality's candidates, and averaging them by their validation likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from omicsint._calibration.stacking import (
    MIN_SLOPE,
    NULL_GAIN,
    compute_averaging_weights,
    compute_shrinkage_factor,
    fit_slopes,
)
from omicsint._targets.base import Likelihood

NETWORK_LOG_PRIOR = -2.0
"""The prior log odds of one network against all linear candidates together."""
MIN_NETWORK_SHARE = 0.03


class CandidateWeights(NamedTuple):
    """One modality's calibrated logits are the sum of `factors * (logits + offsets)` over its candidates."""

    shares: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    validation_logits: np.ndarray


def calibrate_candidates(
    scores: np.ndarray, likelihood: Likelihood, is_present: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slopes, offsets and calibrated logits of (C, m, K) validation `scores` of one modality."""
    slopes, offsets = fit_slopes(likelihood, scores, is_present)
    slopes = slopes.clip(MIN_SLOPE)  # An uninformative modality still has discriminant scores to plot.
    return slopes, offsets, slopes[:, None, None] * (scores + offsets[:, None]) * is_present[:, None]


def fit_candidate_weights(
    scores: np.ndarray,
    is_linear: np.ndarray,
    likelihood: Likelihood,
    is_present: np.ndarray,
    *,
    linear_log_priors: np.ndarray | float = 0.0,
    null_gain: float = NULL_GAIN,
) -> CandidateWeights:
    """Calibrate and average the (C, m, K) validation `scores` of one modality's candidates.

    `linear_log_priors` holds the relative prior of each linear candidate. `null_gain` sets the average's shrinkage.
    """
    slopes, offsets, logits = calibrate_candidates(scores.astype(np.float64), likelihood, is_present)
    log_priors = np.full(len(scores), NETWORK_LOG_PRIOR)
    if is_linear.any():
        log_priors[is_linear] = log_softmax(np.zeros(is_linear.sum()) + linear_log_priors)
    if likelihood.find_exact_predictions(logits[is_linear])[:, is_present].all(axis=1).any():
        log_priors[~is_linear] = -np.inf  # Linearly separable classes need no network.
    shares = compute_averaging_weights(likelihood, logits, log_priors)
    shares[~is_linear & (shares < MIN_NETWORK_SHARE)] = 0
    shares /= shares.sum()
    mean_logits = np.tensordot(shares, logits, 1)
    shrinkage = compute_shrinkage_factor(likelihood, mean_logits, null_gain)
    return CandidateWeights(shares, shrinkage * shares * slopes, offsets, shrinkage * mean_logits)
