"""The differences between classes that a limit of detection causes in the measured values.

A class that lacks more of a feature's low values has a higher mean, and a smaller spread, in those that remain.
"""

import numpy as np
from scipy.stats import norm

from omicsint.ranking._permutation import sum_by_class

SLOPE_FACTOR = 2
MAX_SLOPE = 1.25
"""A column may have `SLOPE_FACTOR` times the average multiple of its predicted bias, up to this multiple."""
ABSOLUTE_DEVIATION_RATIO = 1.32
"""The mean of a normal variable's absolute deviations, over their standard deviation."""


def predict_censoring_biases(counts: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Return the (2, K, p) class means of standardised levels and spreads, if each class lacked its lowest values.

    They are those of a truncated normal distribution, for the (K, p) `counts` of measured entries.
    """
    rates = (counts / class_sizes[:, None].clip(1)).clip(1e-3, 1 - 1e-9)
    quantiles = norm.ppf(rates)
    means = norm.pdf(quantiles) / rates
    variances = 1 - means * (means + quantiles)
    weights = counts / counts.sum(0).clip(1)
    biases = np.array([means, ABSOLUTE_DEVIATION_RATIO * np.sqrt(variances)])
    biases -= (weights * biases).sum(1, keepdims=True)
    return biases / np.sqrt((weights * (variances + biases[0] ** 2)).sum(0)).clip(1e-6)


def subtract_bias(values: np.ndarray, is_measured: np.ndarray, codes: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Subtract the multiple of the (K, p) `bias` that brings each standardised column's class means closest together.

    The multiple is limited by the slope of all columns' class means on `bias`, which is 0 if entries are missing at
    random, or if all classes have one limit of detection.
    """
    sums, counts = (sum_by_class(codes[None], len(bias), entries)[0] for entries in (values, is_measured))
    products = (sums * bias).sum(0)
    squares = (counts * bias**2).sum(0) + 1e-9
    limit = np.clip(SLOPE_FACTOR * products.sum() / squares.sum(), 0, MAX_SLOPE)
    return values - ((products / squares).clip(0, limit) * bias).astype(values.dtype)[codes] * is_measured
