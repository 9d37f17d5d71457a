"""Tests of association with the class codes that keep their significance level in small samples."""

from itertools import accumulate

import numpy as np
import pandas as pd
from scipy import stats

from omicsint._arrays import iter_chunks
from omicsint._audit.context import BlockStatistics
from omicsint._data.cohort import Block

ALPHA = 0.005
"""The family-wise error rate, which is divided equally between the tests of a family (Bonferroni)."""
RANDOM_TABLE_COUNT = 10_000
LABEL_VARIANCE_RATIO = 0.999
"""A feature with this fraction of its variance between the classes is a function of the label."""
NEAR_LABEL_VARIANCE_RATIO = 0.9
MIN_RELATIVE_RANGE = 1e-3


def make_contingency_table(values: pd.Series | np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Count the samples by their value, unless it is missing, and their class."""
    levels = pd.factorize(values)[0]
    is_known = levels >= 0
    return stats.contingency.crosstab(levels[is_known], codes[is_known]).count if is_known.any() else np.zeros((1, 1))


def has_table_association(table: np.ndarray, level: float, rng: np.random.Generator) -> bool:
    """Test independence by Pearson's χ², and confirm it on random tables where small counts make χ² inexact."""
    if min(table.shape) < 2:
        return False
    statistic, p_value, _, expected = stats.chi2_contingency(table, correction=False)
    if p_value >= level or expected.min() >= 10:
        return bool(p_value < level)
    distribution = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=rng)

    def draw_statistics(count: int) -> np.ndarray:
        return ((distribution.rvs(count) - expected) ** 2 / expected).sum(axis=(1, 2))

    if table.size > 2000:  # Draws are slow, and with so many entries the statistic is close to normal.
        null = draw_statistics(100)
        return bool(statistic > null.mean() + 2 * stats.norm.isf(level) * null.std() + 1e-6)
    exceedance_counts = ((draw_statistics(RANDOM_TABLE_COUNT // 10) >= statistic - 1e-9).sum() for _ in range(10))
    return all(total <= level * RANDOM_TABLE_COUNT for total in accumulate(exceedance_counts))


def has_rank_association(values: np.ndarray, codes: np.ndarray, level: float, rng: np.random.Generator) -> bool:
    """Test numbers by Kruskal-Wallis. That is inexact if most are tied, so then test the tied value's indicator."""
    codes = codes[~np.isnan(values)]
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2 or len(np.unique(codes)) < 2:
        return False
    if counts.max() > 0.75 * len(values):
        return has_table_association(make_contingency_table(values == distinct[counts.argmax()], codes), level, rng)
    return bool(stats.kruskal(*(values[codes == code] for code in np.unique(codes))).pvalue < level)


def find_label_features(
    block: Block, statistics: BlockStatistics, indices: np.ndarray, codes: np.ndarray, level: float
) -> tuple[pd.Index, pd.Index]:
    """Return the features that the class determines, and others that it nearly does or whose classes do not overlap.

    All but the last stratum of `statistics` are the classes `codes` of the samples `indices`.
    """
    ratios = _compute_variance_ratios(statistics)
    origins = np.fmin.reduce(statistics.minima)
    ranges = np.fmax.reduce(statistics.maxima) - origins
    # Sums of squares cancel for a feature with a large offset, so those features are summed again without it.
    offset_columns = np.flatnonzero(statistics.is_variable & (ranges < MIN_RELATIVE_RANGE * np.abs(origins)))
    for chunk in iter_chunks(len(offset_columns), len(indices)):
        columns = offset_columns[chunk]
        shifted = Block.from_array(block.read_dense(indices, columns) - origins[columns])
        ratios[columns] = _compute_variance_ratios(BlockStatistics(shifted, codes, len(statistics.counts)))
    order = np.argsort(statistics.minima[:-1], axis=0)
    minima, maxima = (np.take_along_axis(extrema, order, 0) for extrema in (statistics.minima, statistics.maxima))
    is_disjoint = (minima[1:] > maxima[:-1]).all(axis=0)
    candidates = np.flatnonzero(statistics.is_variable & (is_disjoint | (ratios >= NEAR_LABEL_VARIANCE_RATIO)))
    chunks = (block.read_dense(indices, candidates[chunk]) for chunk in iter_chunks(len(candidates), len(indices)))
    p_values = np.array([_compute_separation_p_value(values, codes) for chunk in chunks for values in chunk.T])
    columns = candidates[p_values < level]
    is_exact = ratios[columns] >= LABEL_VARIANCE_RATIO
    return block.features[columns[is_exact]], block.features[columns[~is_exact]]


def _compute_variance_ratios(statistics: BlockStatistics) -> np.ndarray:
    """Return the fraction of each feature's variance that lies between all but the last stratum."""
    counts = statistics.counts[:-1]
    sums = statistics.sums[:-1]
    with np.errstate(all="ignore"):
        correction = sums.sum(axis=0) ** 2 / counts.sum(axis=0)
        between = (sums**2 / np.maximum(counts, 1)).sum(axis=0) - correction
        return between / (statistics.square_sums[:-1].sum(axis=0) - correction)


def _compute_separation_p_value(values: np.ndarray, codes: np.ndarray) -> float:
    """Bound the probability that unrelated numbers split the classes as well, at the widest gap between their means."""
    codes = np.unique(codes[~np.isnan(values)], return_inverse=True)[1]
    values = values[~np.isnan(values)]
    means = np.bincount(codes, values) / np.bincount(codes)
    if len(means) < 2:
        return 1.0
    sorted_means = np.sort(means)
    is_upper_class = means[codes] > sorted_means[np.diff(sorted_means).argmax()]
    is_high = values >= np.sort(values)[-max(is_upper_class.sum(), 1)]
    p_value = stats.hypergeom.sf((is_upper_class & is_high).sum() - 1, len(codes), is_upper_class.sum(), is_high.sum())
    return float(p_value * (2.0 ** len(means) - 2))
