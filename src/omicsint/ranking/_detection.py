"""Tests of whether a feature is detected more often in a class than the class's overall rate of detection explains."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import COVARIATES, Block
from omicsint._importance.replicates import ReplicateSampler
from omicsint._targets.classes import require_classes
from omicsint.ranking._fdr import MAX_Q
from omicsint.ranking._two_sample import compute_excess_p_values

MIN_MISSING_COUNT = 3
"""A feature's detection is tested if at least this many of the samples that have the modality lack it."""
MIN_WIDTH_FOR_LIMIT = 50
"""In a narrower modality, a sample's lowest value says little about its limit of detection."""
CHI_SQUARED_MEDIAN = 0.455
NULL_RANGE_SD = 2
MAX_NULL_RATIO = 3
"""A null feature's log odds ratio is within `NULL_RANGE_SD` of the modality's, and at most this multiple of it."""


class DetectionTests(NamedTuple):
    """One modality's (K, p) p-values and shifts, for each class against the others."""

    p_values: np.ndarray
    """Corrected for the number of classes, and infinite for a column that is not tested."""
    shifts: np.ndarray
    """Each class's rate of detection minus that of the other samples, in standard deviations."""


def run_detection_tests(sampler: ReplicateSampler, mod: str, samples: np.ndarray, seed: int) -> DetectionTests:
    """Test the columns of `mod` among the `samples` that have it. A missing covariate is no measurement."""
    block = sampler.blocks[mod]
    target = require_classes(sampler.dataset.target)
    shape = target.n_outputs, len(block.features)
    tests = DetectionTests(np.full(shape, np.inf), np.zeros(shape))
    rows = np.random.default_rng([seed, 6]).permutation(samples[block.is_present[samples]])
    if mod == COVARIATES or not len(rows):
        return tests

    # A subject counts once on each side of a comparison, with a random one of its samples.
    selections = np.zeros((target.n_outputs, 2, len(rows)), dtype=np.float32)
    for code, selection in enumerate(selections):
        sides = (target.codes[rows] != code).astype(np.intp)
        indices = np.unique(2 * sampler.dataset.groups[rows] + sides, return_index=True)[1]
        selection[sides[indices], indices] = 1
    sizes = selections.sum(2, keepdims=True)
    detected = _count_detected(block, rows, selections, -np.inf)
    is_tested = (sizes - detected).sum(1).max(0) >= MIN_MISSING_COUNT
    is_tested[is_tested] = ~_is_binary_coded(block, rows, np.flatnonzero(is_tested))
    if not is_tested.any():
        return tests
    above_limit = _count_detected(block, rows, selections, _estimate_detection_limit(block, rows, target.codes[rows]))
    test_count = 2 * target.n_outputs if target.n_outputs > 2 else 2
    for code in np.flatnonzero(sizes.all(axis=(1, 2))).tolist():
        low, high = _estimate_null_range(above_limit[code], sizes[code])[:, is_tested]
        # A difference must show in the missing values as they are, and remain at a common limit of detection.
        plain = _compute_tail_p_values(detected[code][:, is_tested], sizes[code], 0 * low, 0 * high)
        adjusted = _compute_tail_p_values(above_limit[code][:, is_tested], sizes[code], low, high)
        tests.p_values[code, is_tested] = (test_count * np.maximum(plain, adjusted).min(0)).clip(max=1)
        rate = detected[code].sum(0) / sizes[code].sum()
        tests.shifts[code] = np.subtract(*detected[code] / sizes[code]) / np.sqrt(rate * (1 - rate)).clip(1e-6)
    return tests


def _is_binary_coded(block: Block, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether each column has two values, or only zeros. It then records absence, and NaN means not assayed."""
    is_binary = np.zeros(len(columns), dtype=bool)
    for chunk in iter_chunks(len(columns), len(rows)):
        values = block.read_dense(rows, columns[chunk])
        low = np.fmin.reduce(values)
        high = np.fmax.reduce(values)
        is_binary[chunk] = ~((low < values) & (values < high)).any(axis=0) & ((low < high) | (low == 0))
    return is_binary


def _compute_tail_p_values(counts: np.ndarray, sizes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the (2, p) p-values for a log odds ratio above `high`, and for one below `low`."""
    excess = compute_excess_p_values(counts, sizes, high)
    return np.array([excess, compute_excess_p_values(counts[::-1], sizes[::-1], -low)])


def _count_detected(block: Block, rows: np.ndarray, selections: np.ndarray, limit: float) -> np.ndarray:
    """Return the (K, 2, p) counts of values of at least `limit`, in the (K, 2, n) `selections` of `rows`."""
    counts = np.zeros((*selections.shape[:2], len(block.features)))
    for chunk in iter_chunks(len(rows), len(block.features)):
        counts += selections[:, :, chunk] @ (block.read_dense(rows[chunk]) >= limit)
    return counts


def _estimate_detection_limit(block: Block, rows: np.ndarray, codes: np.ndarray) -> float:
    """Return the highest of the classes' median limits of detection. A sample's limit is its lowest value."""
    if len(block.features) < MIN_WIDTH_FOR_LIMIT:
        return -np.inf
    chunks = iter_chunks(len(rows), len(block.features))
    limits = np.concatenate([np.fmin.reduce(block.read_dense(rows[chunk]), axis=1) for chunk in chunks])
    return float(pd.Series(limits).groupby(codes).median().max())


def _estimate_null_range(detected: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the (2, p) limits of the log odds ratio of detection that a difference between whole samples explains.

    A class with less material loses some features more than others, and some not at all. So the range goes from 0 to
    beyond the mean of the other features, by a multiple of the standard deviation of their true log odds ratios.
    """
    pseudocounts = sizes / sizes.sum()  # With these, a feature that is never missing has a log odds ratio of 0.
    entries = np.array([detected, sizes - detected]) + pseudocounts
    log_ratios = np.subtract(*np.log(entries[0] / entries[1]))
    weights = detected.any(axis=0) / (1 / entries).sum((0, 1))
    other_weights = (weights.sum() - weights).clip(1e-6)
    means = (weights @ log_ratios - weights * log_ratios) / other_weights
    # The median keeps true markers out of the dispersion.
    dispersion = np.median((weights * (log_ratios - means) ** 2)[weights > 0]) / CHI_SQUARED_MEDIAN
    sd = np.sqrt(max(dispersion - 1, 0) / weights[weights > 0].mean())
    limits = means + np.sign(means) * np.minimum(NULL_RANGE_SD * sd, (MAX_NULL_RATIO - 1) * np.abs(means))
    standard_errors = 1 / np.sqrt(other_weights)
    return np.array([np.minimum(limits - standard_errors, 0), np.maximum(limits + standard_errors, 0)])


def add_detection_importances(
    sampler: ReplicateSampler, mod: str, samples: np.ndarray, tests: DetectionTests, importances: np.ndarray
) -> np.ndarray:
    """Return (B, p) `importances`, raised for the columns whose detection differs between the classes.

    Replicates score measured values alone. Detection is put on their scale by its association with the label: at the
    same statistic as the modality's strongest values, it has each replicate's largest importance.
    """
    p_values = tests.p_values.min(0).clip(max=1)
    columns = np.flatnonzero(false_discovery_control(p_values) <= MAX_Q)
    if not len(columns):
        return importances
    block = sampler.blocks[mod]
    rows = samples[block.is_present[samples]]
    target = sampler.dataset.target.take(rows)
    subsets = np.ones((1, len(rows)), dtype=bool)
    chunks = iter_chunks(len(p_values), len(rows))
    strongest = max(target.compute_association(sampler.read_standardized(mod, rows, c), subsets).max() for c in chunks)
    scales = np.nan_to_num(importances).max(1, keepdims=True).clip(1e-9) / max(strongest, 1)
    statistics = target.compute_association(block.read_missing_mask(rows, columns), subsets)
    raised = importances.copy()
    raised[:, columns] = np.fmax(importances[:, columns], scales * statistics)
    return raised
