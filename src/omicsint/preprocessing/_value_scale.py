"""Inference of what a modality's values are, from a dense subsample in which NaN is a missing entry."""

import math
from typing import Literal

import numpy as np

from omicsint.preprocessing._matrix import compute_moments

ValueScale = Literal["linear", "log"]
MAX_NEGATIVE_SHARE = 0.05
"""Values with more negative entries are centred, as log ratios and z-scores are."""
MAX_LOG_VALUE = 50.0
PROPORTION_RANGE = 0.5, 1.5
"""Values that end in this range are proportions, such as methylation or viability, whose common level is biological."""
MIN_COUNT_RANGE = 20
"""Integers that stay below this are calls, such as genotypes, mutations or copy numbers."""
MIN_FEATURE_VALUES = 5
MAX_NOISE_FEATURES = 100


def is_integral(values: np.ndarray) -> bool:
    """Return whether at least half of the 1-d `values` are integers. Estimated counts have some fractions."""
    return bool(2 * np.count_nonzero(values == np.rint(values)) >= len(values))


def is_call_data(sample: np.ndarray) -> bool:
    """Return whether the values are small integers, or copy numbers with a few amplifications, rather than counts."""
    values = sample[np.abs(sample) > 0]
    if not is_integral(values):
        return False
    share_of_ones = float(np.mean(values == 1)) if len(values) else 0.0
    is_diploid = np.count_nonzero(values == 2) > max(2 * share_of_ones, 0.25) * len(values)
    return bool(is_diploid or np.abs(values).max(initial=0) < MIN_COUNT_RANGE)


def find_count_log_base(sample: np.ndarray) -> float | None:
    """Return the base, if the values are log(count + 1)."""
    values = sample[(sample > 0) & (sample < 5)][:1000]
    if not (values % 1).any():
        return None
    for base in (2, math.e, 10):
        counts = base**values - 1
        counts = counts[counts < MIN_COUNT_RANGE]
        if len(counts) and np.mean((counts > 0.5) & (np.abs(counts - np.rint(counts)) < 0.01)) > 0.5:
            return base
    return None


def infer_value_scale(sample: np.ndarray) -> ValueScale | None:
    """Return the scale of counts or intensities. Return None for centred values, calls and proportions."""
    positive = sample[sample > 0]
    n_negative = np.count_nonzero(sample < 0)
    if not len(positive) or n_negative > MAX_NEGATIVE_SHARE * len(positive):
        return None
    high = np.quantile(positive, 0.995)
    if high <= MAX_LOG_VALUE and find_count_log_base(sample):
        return "log"
    if is_call_data(sample):
        return None
    if high > MAX_LOG_VALUE or is_integral(positive):
        return "linear"
    if len(positive) < np.count_nonzero(sample == 0):  # Relative abundances, or logarithms of normalised counts.
        return None
    if PROPORTION_RANGE[0] < high <= PROPORTION_RANGE[1]:
        return None
    if not n_negative and _has_multiplicative_noise(sample[:, :MAX_NOISE_FEATURES]):
        return "linear"
    return "log" if high > PROPORTION_RANGE[1] else None


def _has_multiplicative_noise(sample: np.ndarray) -> bool:
    """Return whether the typical feature is right-skewed, or its standard deviation grows with its mean."""
    is_positive = sample > 0
    values = np.where(is_positive, sample, np.nan)[:, is_positive.sum(axis=0) >= MIN_FEATURE_VALUES]
    mean, variance = compute_moments(values)
    is_variable = variance > 0
    if is_variable.sum() < 2:
        return False
    z_scores = (values - mean)[:, is_variable] / np.sqrt(variance[is_variable])
    covariance = np.cov(np.log(mean[is_variable]), np.log(variance[is_variable]) / 2)
    is_proportional = covariance[0, 0] > 0.1 and covariance[0, 1] > 0.7 * covariance[0, 0]
    is_skewed = np.median(np.nanmean(z_scores * z_scores * z_scores, axis=0)) > 1
    return bool(is_proportional or (is_skewed and np.median(variance[is_variable] / mean[is_variable] ** 2) > 0.05))
