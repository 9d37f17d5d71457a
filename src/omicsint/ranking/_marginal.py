"""Tests of whether a feature's level or its spread differs between the classes.

Features of similar kurtosis pool their permuted statistics, so that 1,000 permutations resolve the small p-values that
a correction for many features needs. A feature whose null distribution is unlike the pool's has an exact test.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._importance.replicates import ReplicateSampler
from omicsint._importance.scorers import RankingContext
from omicsint._model_selection.resampling import has_several_classes
from omicsint._parallel.runner import Arrays
from omicsint._targets.classes import require_classes
from omicsint.ranking._censoring import predict_censoring_biases, subtract_bias
from omicsint.ranking._permutation import BIN_COUNT, PERMUTATION_COUNT, PermutationDesign, sum_by_class
from omicsint.ranking._two_sample import compute_fisher_p_values, compute_welch_p_values

MAX_POOLS = 4
"""Features are pooled by quartile of kurtosis: a skewed feature's null has a longer tail."""
MIN_POOL_SIZE = 50
MAX_TASK_ENTRIES = 2**24
LARGE_CLASS_SIZE = 50
RARE_VALUE_COUNT = 25
"""A mostly constant feature is rare if the smallest class is expected to have fewer other values than this."""


class MarginalTests(NamedTuple):
    """The (2, p) p-values of level and spread, and the (K, p) class shifts and counts of measured entries."""

    p_values: np.ndarray
    shifts: np.ndarray
    """Each class's mean minus that of the other samples, in standard deviations."""
    counts: np.ndarray
    welch_p_values: np.ndarray
    """The (K, p) p-values of the shifts, which allow for unequal variances."""


def run_marginal_tests(context: RankingContext, samples: np.ndarray) -> dict[str, MarginalTests]:
    """Test the level and the spread of every column of every modality."""
    tasks = []
    pools = []
    tests = {}
    for mod, block in context.sampler.blocks.items():
        n_features = len(block.features)
        shape = context.sampler.dataset.target.n_outputs, n_features
        tests[mod] = MarginalTests(np.ones((2, n_features)), np.zeros(shape), np.zeros(shape), np.ones(shape))
        rows = samples[block.is_present[samples]]
        kurtosis = np.empty(n_features, dtype=np.float32)
        for chunk in iter_chunks(n_features, len(rows)):
            squares = np.square(context.sampler.read_standardized(mod, rows, chunk))
            kurtosis[chunk] = np.square(squares).sum(0) / np.square(squares.sum(0)).clip(1e-30)
        order = np.argsort(kurtosis, kind="stable")[np.count_nonzero(kurtosis == 0) :]
        step = max(MAX_TASK_ENTRIES // max(len(rows), PERMUTATION_COUNT), 1)
        for pool, columns in enumerate(np.array_split(order, np.clip(len(order) // MIN_POOL_SIZE, 1, MAX_POOLS))):
            for start in range(0, len(columns), step):
                tasks.append((mod, rows, np.sort(columns[start : start + step]), context.seed))
                pools.append((mod, pool))
    results = context.runner.map(_test_columns, tasks, "Testing")

    nulls = {key: np.zeros((2, BIN_COUNT), dtype=np.int64) for key in set(pools)}
    for key, result in zip(pools, results, strict=True):
        nulls[key] += result["histograms"]
    for (mod, _, columns, _), key, result in zip(tasks, pools, results, strict=True):
        tail_counts = nulls[key][:, ::-1].cumsum(1)[:, ::-1]
        # One bin lower, so that rounding cannot separate a statistic from its ties.
        n_extreme = np.take_along_axis(tail_counts, (result["bins"] - 1).clip(0), axis=1)
        pooled = (n_extreme + 1) / (tail_counts[:, :1] + 1)
        tests[mod].p_values[:, columns] = np.where(np.isnan(result["exact"]), pooled, result["exact"])
        for name in MarginalTests._fields[1:]:
            getattr(tests[mod], name)[:, columns] = result[name]
    return tests


def _test_columns(sampler: ReplicateSampler, task: tuple[str, np.ndarray, np.ndarray, int]) -> Arrays:
    """Return the bins of some columns' two statistics, their null histograms, and the other fields of `MarginalTests`.

    `exact` holds the p-values of the columns that cannot use the pooled null, and NaN for the others.
    """
    mod, rows, columns, seed = task
    codes = require_classes(sampler.dataset.target).codes[rows]
    n_classes = sampler.dataset.target.n_outputs
    is_measured = ~sampler.blocks[mod].read_missing_mask(rows, columns)
    levels = _standardize_measured(sampler.read_standardized(mod, rows, columns), is_measured)
    sums, counts = (sum_by_class(codes[None], n_classes, values)[0] for values in (levels, is_measured))
    shifts = sums / counts.clip(1) + sums / (counts.sum(0) - counts).clip(1)
    tied_fractions = _compute_median_fractions(levels, is_measured)
    has_two_values = _is_binary(levels, is_measured)

    # A mostly constant feature, such as a mutation, has no limit of detection.
    biases = predict_censoring_biases(counts, np.bincount(codes, minlength=n_classes)) * (tied_fractions < 0.5)
    levels = _standardize_measured(subtract_bias(levels, is_measured, codes, biases[0]), is_measured)
    spreads = subtract_bias(_standardize_measured(np.abs(levels), is_measured), is_measured, codes, biases[1])
    matrices = np.array([levels, _standardize_measured(spreads, is_measured)])
    matrices, is_measured, codes, groups = _merge_subjects(matrices, is_measured, codes, sampler.dataset.groups[rows])
    design = PermutationDesign(codes, n_classes, np.where(has_several_classes(codes, groups), groups + 1, 0))
    if design.blocks.any():
        centered = (design.center_blocks(values, is_measured) for values in matrices)
        matrices = np.array([_standardize_measured(values, is_measured) for values in centered])

    exact = np.full((2, len(columns)), np.nan)
    is_binary = np.zeros(len(columns), dtype=bool)
    if n_classes == 2 and not design.blocks.any():
        is_binary = _is_binary(matrices[0], is_measured)
        indicators = matrices[0][:, is_binary] > 0, is_measured[:, is_binary]
        exact[0, is_binary] = compute_fisher_p_values(*(sum_by_class(codes[None], 2, mask)[0] for mask in indicators))
    is_irregular = _is_irregular(design, is_measured, tied_fractions)
    is_irregular = np.array([is_irregular, is_irregular & ~has_two_values])[:, ~is_binary]
    bins = np.zeros((2, len(columns)), dtype=np.intp)
    histograms = np.zeros((2, BIN_COUNT), dtype=np.int64)
    if not is_binary.all():
        rng = np.random.default_rng([seed, 5])
        results = design.run_tests(matrices[:, :, ~is_binary], is_measured[:, ~is_binary], is_irregular, rng)
        bins[:, ~is_binary], histograms, exact[:, ~is_binary] = results

    welch = compute_welch_p_values(matrices[0], is_measured, design, np.sign(shifts))
    # The variance of a two-valued feature is a function of its mean, so the test of level suffices.
    welch[:, has_two_values] = 0
    exact[1, has_two_values | is_binary] = 1
    tests = {"shifts": shifts, "counts": counts, "welch_p_values": welch}
    return tests | {"bins": bins, "histograms": histograms, "exact": exact}


def _compute_median_fractions(values: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Return the fraction of each column's measured entries that equal its lower or upper median, if that is more."""
    counts = is_measured.sum(0).clip(1)
    ordered = np.sort(np.where(is_measured, values, np.inf), axis=0)
    medians = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0)
    return (ordered == medians[:, None]).sum(1).max(0) / counts


def _is_binary(values: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Return whether each standardised column has at most two values, up to rounding."""
    distances = np.minimum(values.max(0) - values, values - values.min(0))
    return np.asarray((distances * is_measured).max(0) < 1e-4)


def _is_irregular(design: PermutationDesign, is_measured: np.ndarray, tied_fractions: np.ndarray) -> np.ndarray:
    """Return whether each column's null is too discrete, or has too long a tail, to be estimated from other columns.

    A permutation of all samples gives a class a proportional share of the measured entries. If it has far fewer, its
    mean has a longer tail than that null.
    """
    counts = sum_by_class(design.codes[None], design.n_classes, is_measured)[0]
    expected = np.bincount(design.codes, minlength=design.n_classes)[:, None] * is_measured.mean(0)
    is_unbalanced = ((counts < 0.7 * expected) & (counts < LARGE_CLASS_SIZE)).any(axis=0)
    return is_unbalanced | ((tied_fractions >= 0.5) & (expected.min(0) * (1 - tied_fractions) < RARE_VALUE_COUNT))


def _merge_subjects(
    matrices: np.ndarray, is_measured: np.ndarray, codes: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Merge the rows of each subject that has one class, into a mean whose variance does not depend on their number.

    Cases often have more visits than controls, and permuting subjects would otherwise change the class sizes.
    """
    keys = np.where(has_several_classes(codes, groups), -1 - np.arange(len(codes)), groups)
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if len(first_rows) == len(codes):
        return matrices, is_measured, codes, groups
    membership = sparse.csr_array((np.ones(len(codes), dtype=np.float32), (inverse, np.arange(len(codes)))))
    counts = membership @ is_measured
    has_entries = counts > 0
    merged = []
    for values in matrices:
        means = membership @ values / counts.clip(1)
        within = np.square((values - means[inverse]) * is_measured).sum(0) / (counts - has_entries).sum(0).clip(1)
        variances = (1 - within).clip(1e-3) + within / counts.clip(1)
        center = (means / variances).sum(0) / (has_entries / variances).sum(0).clip(1e-30)
        merged.append(_standardize_measured((means - center) * has_entries / np.sqrt(variances), has_entries))
    return np.array(merged), has_entries, codes[first_rows], groups[first_rows]


def _standardize_measured(values: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Give each column's measured entries mean 0 and variance 1. The others are 0, before and after."""
    counts = is_measured.sum(0, dtype=np.float32).clip(1)
    centered = (values - values.sum(0) / counts) * is_measured
    sd = np.sqrt(np.square(centered).sum(0) / counts)
    return centered / np.where(sd > 1e-4, sd, np.inf)
