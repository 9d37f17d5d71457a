"""Equalisation of the training samples' scale factors between the classes.

Dividing by a factor equalises the means only. A deeper library still has fewer zeros and less noise, and a heavier
loading fewer values below the detection limit. So where the factors depend on the target, the samples with the larger
ones are degraded to what the smaller would have given.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from omicsint._arrays import iter_chunks, subsample_features
from omicsint._data.cohort import Block
from omicsint._targets.base import Target
from omicsint.preprocessing import Normalize
from omicsint.preprocessing._matrix import compute_min_positive, reduce_columns
from omicsint.preprocessing._value_scale import is_integral

MAX_P_VALUE = 0.01
MIN_EXCESS = 0.05
"""A smaller difference of log factors leaves no trace after normalisation."""
MAX_THINNED_COUNT = 2**40


def equalize_scale_factors(block: Block, normalizer: Normalize, target: Target) -> Block | None:
    """Return the unnormalised block with factors that do not depend on `target`, or None if they already do not."""
    log_factors = np.zeros(len(block.row_indices))
    for samples, rows in block.iter_stored_rows():
        log_factors[samples] = normalizer.compute_log_factors(rows)
    excess = _fit_excess(log_factors[block.is_present], target.get_basis()[block.is_present])
    if excess.max() < MIN_EXCESS:
        return None
    values = block.get_measured_rows()
    dtype = np.result_type(values.dtype, np.float32)
    values = values.astype(dtype) if sparse.issparse(values) else np.ascontiguousarray(values, dtype)
    sample = block.read_dense(block.subsample_present(100), subsample_features(block.features, 300))
    if normalizer.is_multiplicative and _is_count_data(normalizer.undo_log(sample)):
        _thin_counts(values, np.exp(-excess), normalizer, np.argsort(block.features))
        return block.replace_measured_rows(values, block.features)
    return block.replace_measured_rows(_lower_intensities(values, excess, normalizer), block.features)


def _fit_excess(log_factors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the regression of the log factors on `basis`, less its minimum; or zeros unless an F test finds one."""
    centered = log_factors - log_factors.mean()
    contrasts = basis - basis.mean(axis=0)
    coef, _, rank, _ = np.linalg.lstsq(contrasts, centered, rcond=1e-9)
    fitted = contrasts @ coef
    residual_df = len(centered) - rank - 1
    if not rank or residual_df < 1:
        return np.zeros(len(centered))
    statistic = (fitted @ fitted / rank) / max(np.square(centered - fitted).sum() / residual_df, 1e-300)
    return (fitted - fitted.min()) * (fdtrc(rank, residual_df, statistic) < MAX_P_VALUE)


def _is_count_data(sample: np.ndarray) -> bool:
    """Return whether the unit is one read: the values are integers, or features with zeros start at about 1."""
    minima = compute_min_positive(sample[:, (sample == 0).any(axis=0) & (sample > 0).any(axis=0)])
    return is_integral(sample[sample > 0].round(2)) or (len(minima) > 0 and 0.5 <= np.median(minima) <= 1.5)


def _thin_counts(values: Any, retention: np.ndarray, normalizer: Normalize, order: np.ndarray) -> None:
    """Keep each read with its sample's probability `retention`, in place. Features are drawn in `order`."""
    rng = np.random.default_rng(0)
    indices = np.flatnonzero(retention < 1 - 1e-9)
    order = order[~normalizer.is_constant_[order]]
    is_sparse = sparse.issparse(values)
    entries = values.data if is_sparse else values.ravel()
    if is_sparse:  # Indexing the matrix by row and column would scan a whole row for each entry.
        offsets = sparse.csr_array((np.arange(values.nnz), values.indices, values.indptr), values.shape)
    for chunk in iter_chunks(len(indices), values.size // values.shape[0]):
        rows = indices[chunk]
        if is_sparse:
            ordered = offsets[rows][:, order].sorted_indices()
            positions = ordered.data
            proba = np.repeat(retention[rows], np.diff(ordered.indptr))
        else:
            positions = (rows[:, None] * values.shape[1] + order).ravel()
            proba = np.repeat(retention[rows], len(order))
        is_positive = entries[positions] > 0
        positions = positions[is_positive]
        counts = normalizer.undo_log(entries[positions].astype(float))
        # Each of the rounded number of reads stands for an equal part of a fractional count.
        n_reads = np.rint(counts).clip(1, MAX_THINNED_COUNT)
        counts *= rng.binomial(n_reads.astype(np.int64), proba[is_positive]) / n_reads
        base = normalizer.log_base_
        entries[positions] = counts if base is None else np.log1p(counts) / math.log(base)


def _lower_intensities(values: Any, excess: np.ndarray, normalizer: Normalize) -> Any:
    """Remove each sample's `excess` log factor, and censor the values that fall below their feature's limit."""
    limits, codes = reduce_columns(values, _find_detection_limits)
    lowered = normalizer.remove_log_factors(values, excess)
    if sparse.issparse(lowered):
        is_censored = (values.data == codes[values.indices]) | (lowered.data < limits[values.indices])
        lowered.data[is_censored] = codes[values.indices[is_censored]]
    else:
        is_coded = (values.toarray() if sparse.issparse(values) else values) == codes
        np.copyto(lowered, codes, where=is_coded | (lowered < limits), casting="same_kind")
    return lowered


def _find_detection_limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's limit, or -inf if it shows none, and the code that it has for a value below that.

    The code is the column's minimum, if that is zero or a repeated substitute, and otherwise NaN.
    """
    minima = np.fmin.reduce(values)
    codes = np.where((minima == 0) | ((values == minima).sum(axis=0) > 1), minima, np.nan)
    measured = np.where(values == codes, np.nan, values)
    return np.where(np.isnan(measured).any(axis=0), np.fmin.reduce(measured), -np.inf), codes
