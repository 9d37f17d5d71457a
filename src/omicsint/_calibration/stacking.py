"""Slopes, averaging weights and stacking weights, fitted to validation scores under any `Likelihood`.

In shapes, C counts candidates, D modalities, m validation samples and K outputs.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from omicsint._targets.base import Likelihood

AVERAGING_POWER = 0.3
"""The power of the likelihood in a candidate's weight. It is below one, since the candidates' errors are correlated."""
STACKING_PRIOR_PRECISION = 8.0
STACKING_PRIOR_EXPONENT = -0.4
"""The prior mean of each stacking weight is the number of modalities to this power."""
SLOPE_PRIOR_SD = 200.0
"""Bounds the slope of scores that hardly vary in the validation samples."""
MIN_SLOPE = 1e-3
"""Keeps the order of the samples, and an embedding, where the scores have no information."""
NULL_GAIN = 1.0
"""The validation log-likelihood ratio, in nats, that a search reaches on pure noise."""


def fit_slopes(
    likelihood: Likelihood, scores: np.ndarray, mask: np.ndarray, prior_sd: float = SLOPE_PRIOR_SD
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (C,) slopes and (C, K) offsets that calibrate `slope * (scores + offset)` on the rows in `mask`."""
    offsets = likelihood.fit_offsets(scores, mask)
    centered = np.asfortranarray(scores[:, mask] + offsets[:, None])  # Sums over a short contiguous axis are slow.
    likelihood = likelihood.select_rows(mask)
    slopes, low = np.zeros((2, len(scores)))
    high = np.full(len(scores), np.inf)
    for _ in range(100):  # Newton's method, with bisection where a step leaves the bracket.
        first, second = likelihood.compute_directional_derivatives(slopes[:, None, None] * centered, centered)
        gradient = first - slopes / prior_sd**2
        low = np.where(gradient > 0, slopes, low)
        high = np.where(gradient > 0, high, slopes)
        proposal = slopes + gradient / (1 / prior_sd**2 - second)
        previous = slopes
        slopes = np.where((low <= proposal) & (proposal <= high), proposal, (low + high) / 2)
        if (np.abs(slopes - previous) <= 1e-5 * np.abs(previous)).all():  # The error left is that squared.
            break
    return slopes, offsets


def compute_averaging_weights(
    likelihood: Likelihood, scores: np.ndarray, log_prior: np.ndarray | float = 0.0, power: float = AVERAGING_POWER
) -> np.ndarray:
    """Return weights that sum to one for the (C, m, K) calibrated scores of alternative candidates."""
    return softmax(power * likelihood.compute_log_likelihood_ratio(scores) + log_prior)


def compute_shrinkage_factor(likelihood: Likelihood, scores: np.ndarray, null_gain: float = NULL_GAIN) -> float:
    """Return `g / (g + null_gain)`, where `g` is the log-likelihood ratio of (m, K) calibrated scores in nats."""
    gain = max(float(likelihood.compute_log_likelihood_ratio(scores)), 1e-3)
    return gain / (gain + null_gain)


def fit_stacking_weights(
    likelihood: Likelihood,
    scores: np.ndarray,
    prior_precision: float = STACKING_PRIOR_PRECISION,
    prior_exponent: float = STACKING_PRIOR_EXPONENT,
) -> np.ndarray:
    """Return the non-negative weights of maximum posterior density for the sum of (D, m, K) calibrated scores."""
    directions = np.asfortranarray(scores, dtype=float)
    flattened = scores.reshape(len(scores), -1)
    prior_mean = np.full(len(scores), len(scores) ** prior_exponent)

    def compute_log_posterior(weights: np.ndarray) -> float:
        log_likelihood = likelihood.compute_log_likelihood((weights @ flattened).reshape(scores.shape[1:]))
        return float(log_likelihood - prior_precision / 2 * np.square(weights - prior_mean).sum())

    weights = prior_mean
    for _ in range(100):  # Newton's method. Its quadratic model is maximised by non-negative least squares.
        stacked = (weights @ flattened).reshape(scores.shape[1:])
        gradient = flattened @ likelihood.compute_gradient(stacked).ravel() - prior_precision * (weights - prior_mean)
        hessian = flattened @ likelihood.multiply_hessian(stacked, directions).reshape(flattened.shape).T
        root = np.linalg.cholesky(prior_precision * np.eye(len(scores)) - hessian)
        step = nnls(root.T, root.T @ weights + np.linalg.solve(root, gradient))[0] - weights
        if gradient @ step < 1e-9:
            return weights + step
        if gradient @ step > 0.1:  # Far from the maximum, a full step can overshoot it.
            current = compute_log_posterior(weights)
            while compute_log_posterior(weights + step) < current:
                step /= 2
        weights = weights + step
    return weights
