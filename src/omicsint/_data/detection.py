"""Detection as evidence: features whose missing values depend on the target, beyond the samples' overall rates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, expit, logit, xlogy

from omicsint._arrays import iter_chunks, subsample_features
from omicsint._data.cohort import Block
from omicsint._storable import storable
from omicsint._targets.base import Target
from omicsint.preprocessing._matrix import compute_moments
from omicsint.preprocessing._value_scale import is_call_data

MAX_SAMPLES = 2000
MIN_COUNT = 4
"""A feature is tested if it has this many missing and this many measured values."""
FALSE_DISCOVERY_RATE = 0.05
MIN_RATE_DIFFERENCE = 0.25
"""A smaller difference in detection can come from the misfit of the model of the overall rates."""
FILL_SD = 3.0
RATE_MARGIN = 0.15
N_RATE_BINS = 100


@storable("DetectionFill")
@dataclass
class DetectionFill:
    """Replaces the missing values of some features by a low value, so that every method can use their detection."""

    columns: np.ndarray
    values: np.ndarray
    max_missing_rate: float
    """In a sample that lacks a larger share of the modality, a missing value is no evidence, and stays missing."""

    @classmethod
    def fit(cls, block: Block, target: Target, groups: np.ndarray) -> Self | None:
        """Select the features on the training samples. Return None if there are none.

        The selection reads all training labels, the inner validation samples' too. Its false discovery rate limits
        that leak: without signal, 19 of 20 fits select nothing.
        """
        entries = block.values.data if sparse.issparse(block.values) else block.values
        if entries.dtype.kind != "f" or not np.isnan(entries.min(initial=0)):
            return None
        rows = block.subsample_present(MAX_SAMPLES)
        if is_call_data(block.read_dense(rows[:100], subsample_features(block.features, 100))):
            return None  # A missing genotype or mutation call is unknown, not low.
        is_missing = block.read_missing_mask(rows)
        columns = _select_features(is_missing, target.get_basis()[rows], groups[rows])
        if not len(columns):
            return None
        max_missing_rate = round(float(np.quantile(is_missing.mean(axis=1), 0.95)) + RATE_MARGIN, 2)
        return cls(columns, _compute_low_values(block.read_dense(rows, columns)), max_missing_rate)

    def __call__(self, block: Block) -> Block:
        """Return the block with the values filled in."""
        values = block.get_measured_rows()
        if values.dtype.kind != "f":
            return block
        fill = np.full(values.shape[1], np.nan)
        fill[self.columns] = self.values
        for rows in iter_chunks(*values.shape):
            is_sparse = sparse.issparse(values)
            is_missing = np.isnan(values[rows].toarray() if is_sparse else values[rows])
            is_typical = is_missing.mean(axis=1) <= self.max_missing_rate
            row_indices, columns = np.nonzero(is_missing & is_typical[:, None] & ~np.isnan(fill))
            values[rows.start + row_indices, columns] = fill[columns]
        return block.replace_measured_rows(values, block.features)


def _compute_low_values(values: np.ndarray) -> np.ndarray:
    """Return each column's mean less `FILL_SD` standard deviations, on the log scale if its values are positive."""
    minimum = np.fmin.reduce(values)
    is_positive = minimum > 0
    values[:, is_positive] = np.log(values[:, is_positive])
    mean, variance = compute_moments(values)
    low = mean - np.where(variance > 0, FILL_SD * np.sqrt(variance), 1)
    low[is_positive] = np.exp(low[is_positive])
    return np.where(minimum == 0, 0, low)


def _fit_missing_rates(is_missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a Rasch model, logit P(missing) = sample effect + feature effect, to features binned by their rate.

    Return the (n_samples, n_bins) probabilities and each feature's bin. The sample effects are shrunk, or a few
    markers in an otherwise complete modality would count as a difference in the overall rate.
    """
    rates = is_missing.mean(axis=0)
    _, bins, sizes = np.unique(np.rint(rates * N_RATE_BINS), return_inverse=True, return_counts=True)
    bin_rates = (np.bincount(bins, rates) / sizes).clip(1e-4, 1 - 1e-4)
    missing_counts = is_missing.sum(axis=1)
    prior_precision = 2 + len(rates) / 100
    feature_effects = logit(bin_rates)
    sample_effects = np.zeros(len(is_missing))
    for _ in range(8):
        proba = expit(sample_effects[:, None] + feature_effects)
        gradient = missing_counts - proba @ sizes - prior_precision * sample_effects
        sample_effects += (gradient / ((proba - proba**2) @ sizes + prior_precision)).clip(-1, 1)
        proba = expit(sample_effects[:, None] + feature_effects)
        feature_effects += ((bin_rates - proba.mean(axis=0)) / (proba - proba**2).mean(axis=0)).clip(-1, 1)
    return expit(sample_effects[:, None] + feature_effects), bins


def _select_features(is_missing: np.ndarray, basis: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the columns whose residual from the Rasch model depends on a column of the target's `basis`."""
    counts = is_missing.sum(axis=0)
    tested = np.flatnonzero(np.minimum(counts, len(is_missing) - counts) >= MIN_COUNT)
    contrasts = (basis - basis.mean(axis=0))[:, basis.std(axis=0) > 0]
    if not len(tested) or not contrasts.size:
        return tested[:0]
    proba, bins = _fit_missing_rates(is_missing)
    norms = np.square(contrasts).sum(axis=0)[:, None]
    sums = np.hstack([contrasts.T @ is_missing[:, tested[chunk]] for chunk in iter_chunks(len(tested), len(basis))])
    scores = sums - (contrasts.T @ proba)[:, bins[tested]]
    variances = (np.square(contrasts).T @ (proba - proba**2))[:, bins[tested]]
    statistics = (np.square(scores) / variances * (np.abs(scores) >= MIN_RATE_DIFFERENCE * norms)).max(axis=0)

    n_tests = len(tested) * np.linalg.matrix_rank(contrasts)
    p_values = np.ones(len(tested))
    for index in np.flatnonzero(chdtrc(1, statistics) < FALSE_DISCOVERY_RATE / 10):
        mask = is_missing[:, tested[index]]
        residuals = mask - proba[:, bins[tested[index]]]
        design_effect = max(np.square(np.bincount(groups, residuals)).sum() / np.square(residuals).sum(), 1)
        # The score test is too liberal for small counts, and the likelihood ratio ignores the overall rates.
        deviance = _compute_deviance(mask, contrasts * (sums[:, [index]] / norms).T)
        p_values[index] = chdtrc(1, min(statistics[index], deviance) / design_effect)
    ordered = np.sort(p_values)
    passing = ordered[ordered <= FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / n_tests]
    return tested[p_values <= passing.max(initial=-1)]


def _compute_deviance(mask: np.ndarray, deviations: np.ndarray) -> float:
    """Return the largest likelihood ratio statistic of the rates `mask.mean() + deviations[:, k]` against the mean."""
    rate = mask.mean()
    fitted = (rate + deviations).clip(1e-9, 1 - 1e-9)
    log_ratios = xlogy(mask[:, None], fitted / rate) + xlogy(~mask[:, None], (1 - fitted) / (1 - rate))
    return float(2 * log_ratios.sum(axis=0).max())
