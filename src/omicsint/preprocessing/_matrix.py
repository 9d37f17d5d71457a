"""Column statistics and searches on a dense or CSR matrix in which NaN is a missing entry."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._errors import InputError
from omicsint._runtime.memory import check_memory

# Chunks that are this many times smaller than the default stay in the CPU cache over repeated passes.
CHUNK_DIVISOR = 64
MAX_MAGNITUDE = 1e100


def copy_dense(matrix: Any) -> np.ndarray:
    """Return a dense, C-contiguous float64 copy."""
    return np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64, order="C")


def _iter_column_chunks(matrix: Any) -> Iterator[tuple[slice, np.ndarray]]:
    matrix = matrix.tocsc() if sparse.issparse(matrix) else matrix
    for columns in iter_chunks(matrix.shape[1], matrix.shape[0] * CHUNK_DIVISOR):
        yield columns, copy_dense(matrix[:, columns])


def reduce_columns(matrix: Any, statistic: Callable[[np.ndarray], Any]) -> np.ndarray:
    """Apply `statistic` to dense float64 chunks of columns, and concatenate the results along the last axis."""
    return np.concatenate([np.asarray(statistic(chunk)) for _, chunk in _iter_column_chunks(matrix)], axis=-1)


def allocate_dense(matrix: Any) -> np.ndarray:
    """Return an uninitialised array of the same shape and dtype, after checking that it fits in memory."""
    n_rows, n_columns = matrix.shape
    hint = "Leave this step out, as the models scale their input themselves, or filter first."
    check_memory(n_rows * n_columns * matrix.dtype.itemsize, f"A dense result of {n_rows:,} × {n_columns:,}", hint)
    return np.empty(matrix.shape, dtype=matrix.dtype)


def map_columns(matrix: Any, function: Callable[[np.ndarray, slice], np.ndarray]) -> np.ndarray:
    """Compute `function(chunk, columns)` in float64, into a dense matrix of the input's dtype."""
    result = allocate_dense(matrix)
    limit = np.finfo(matrix.dtype).max
    for columns, chunk in _iter_column_chunks(matrix):
        result[:, columns] = function(chunk, columns).clip(-limit, limit)
    return result


def compute_moments(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance over its observed entries. The variance of a constant is exactly 0."""
    is_observed = ~np.isnan(chunk)
    is_complete = is_observed.all()
    count = len(chunk) if is_complete else np.maximum(is_observed.sum(axis=0), 1)
    origin = np.fmax.reduce(chunk, axis=0)
    origin[np.isnan(origin)] = 0
    offsets = chunk - origin if is_complete else np.where(is_observed, chunk - origin, 0)
    mean = offsets.sum(axis=0) / count
    offsets -= mean
    variance = np.square(offsets if is_complete else offsets * is_observed).sum(axis=0) / count
    return origin + mean, np.where(np.sqrt(variance) > 10 * np.finfo(float).eps * abs(origin), variance, 0)


def compute_median(chunk: np.ndarray) -> np.ndarray:
    """Return `np.nanmedian(chunk, axis=0)`, without its loop over columns or its warning about all-NaN columns."""
    count = (~np.isnan(chunk)).sum(axis=0)
    return np.take_along_axis(np.sort(chunk, axis=0), np.stack([(count - 1) // 2, count // 2]), axis=0).mean(axis=0)


def find_constant_columns(matrix: Any) -> np.ndarray:
    """Return the mask of the columns without two distinct observed values."""
    if sparse.issparse(matrix):  # Only a column without implicit zeros is a non-zero constant, and those are few.
        counts = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
        is_constant = count_entries(matrix, lambda entries: np.abs(entries) > 0) == 0
        is_full = counts == matrix.shape[0]
        is_constant[is_full] = find_constant_columns(matrix[:, np.flatnonzero(is_full)].toarray())
        return is_constant
    return ~(np.fmax.reduce(matrix) > np.fmin.reduce(matrix))


def check_magnitudes(matrix: Any, features: Any) -> None:
    """Refuse values whose squares overflow, and features whose squares all underflow. `features` names the columns.

    A feature that is mostly zero may be tiny, as an expectation-maximisation's estimate of no reads is.
    """
    if matrix.dtype != np.float64:
        return
    entries = matrix.data if sparse.issparse(matrix) else matrix
    largest = max(np.fmax.reduce(entries, axis=None, initial=0), -np.fmin.reduce(entries, axis=None, initial=0))
    if largest > MAX_MAGNITUDE:
        column, value = find_entry(matrix, lambda entries: np.abs(entries) > MAX_MAGNITUDE) or (0, largest)
        problem = f"Feature {features[column]!r} has the value {value:g}, and the limit is ±{MAX_MAGNITUDE:g}."
        raise InputError(problem, "Divide the values by a constant, or make this one NaN if it is missing.")
    is_tiny = count_entries(matrix, lambda entries: np.abs(entries) >= 1 / MAX_MAGNITUDE) == 0
    if is_tiny.all() or (matrix.shape[0] > 1 and is_tiny.any()):
        columns = np.flatnonzero(is_tiny)
        nonzero_counts = count_entries(matrix[:, columns], lambda entries: np.abs(entries) > 0)
        for column in columns[nonzero_counts > (0 if is_tiny.all() else matrix.shape[0] / 2)][:1]:
            problem = f"Every value of feature {features[column]!r} is within ±{1 / MAX_MAGNITUDE:g} of zero."
            raise InputError(problem, "Multiply the values by a constant, or round them to zero.")


def compute_min_positive(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """Return the smallest value above zero along `axis`, or infinity if there is none."""
    return values.min(axis=axis, where=values > 0, initial=np.inf)


def find_measured_rows(matrix: Any) -> np.ndarray:
    """Return the mask of the rows with an observed entry. The other rows are samples that lack the modality."""
    if not sparse.issparse(matrix):
        return ~np.isnan(matrix).all(axis=1)
    return np.diff(np.searchsorted(np.flatnonzero(np.isnan(matrix.data)), matrix.indptr)) < matrix.shape[1]


def count_entries(matrix: Any, predicate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Count each column's entries that satisfy `predicate`, without densifying a sparse matrix."""
    n_rows, n_columns = matrix.shape
    if not sparse.issparse(matrix):
        return np.asarray(sum(predicate(matrix[rows]).sum(axis=0) for rows in iter_chunks(n_rows, n_columns)))
    if predicate(np.zeros(1))[0]:
        return n_rows - np.bincount(matrix.indices[~predicate(matrix.data)], minlength=n_columns)
    return np.bincount(matrix.indices[predicate(matrix.data)], minlength=n_columns)


def find_entry(matrix: Any, predicate: Callable[[np.ndarray], np.ndarray]) -> tuple[int, float] | None:
    """Return the column index and value of an entry that satisfies `predicate`, if there is one."""
    if not sparse.issparse(matrix):
        mask = predicate(matrix)
        row, column = divmod(int(mask.argmax()), matrix.shape[1])
        return (column, float(matrix[row, column])) if mask[row, column] else None
    for index in np.flatnonzero(predicate(matrix.data))[:1]:
        return int(matrix.indices[index]), float(matrix.data[index])
    if predicate(np.zeros(1))[0]:
        for index in np.flatnonzero(count_entries(matrix, predicate))[:1]:
            return int(index), 0.0
    return None
