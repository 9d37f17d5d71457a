"""Robust standardisation of a modality, whatever its units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks, subsample_features
from omicsint._data.cohort import Block, Indexer
from omicsint._data.offset_sparse import OffsetSparseMatrix
from omicsint._runtime.backend import HOST, Array, clip_in_place, get_backend, get_namespace, select_smallest, to_numpy
from omicsint._storable import storable
from omicsint.preprocessing._matrix import copy_dense

MAX_ROWS = 5000
"""The statistics come from at most this many samples."""
N_UNIT_VALUES = 4
"""With one, a stored `log_unit` would disclose a measurement."""
CLIP_SD = 3.0
GROSS_ERROR_FENCE = 8.0
"""A gross error is this many interdecile ranges from the middle of that range."""
GROSS_ERROR_CLIP_SD = 4.0
"""It is clipped at this many standard deviations of the other values."""
HOST_CHUNK_DIVISOR = 8
DEVICE_CHUNK_FACTOR = 32
"""Chunks are smaller than the default on a CPU, to stay in its cache over repeated passes, and larger on a GPU."""
MAX_TILE_WIDTH = 4096


@storable("Standardizer")
@dataclass
class Standardizer:
    """For each feature: log(1 + x / log_unit) if `log_unit` is positive, clipping, then mean 0 and variance 1.

    A missing value becomes 0, the mean. `Block.read_missing_mask` marks which were missing. The statistics are
    computed, and the values transformed, on the block's backend.
    """

    log_unit: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def fit(cls, block: Block, *, robust: bool, n_unit_values: int = N_UNIT_VALUES) -> Self:
        """Fit to a block's samples. `robust` takes logarithms of a skewed modality and clips outliers.

        `log_unit` is the mean of a feature's `n_unit_values` smallest positive values, padded with zeros.
        """
        rows = block.subsample_present(MAX_ROWS)
        n_features = len(block.features)
        takes_log = robust and _is_skewed(to_numpy(block.read_dense(rows, subsample_features(block.features, 500))))
        statistics = np.zeros((5, n_features))
        for columns, values in iter_dense_columns(block.take(rows)):
            xp = get_namespace(values)
            log_unit = _find_log_unit(values, n_unit_values) if takes_log else xp.zeros_like(values[:1].sum(0))
            values = _apply_log(values, log_unit) if takes_log else values
            statistics[:, columns] = to_numpy(xp.stack([log_unit, *_fit_bounds_and_moments(values, robust=robust)]))
        return cls(*statistics)

    def __call__(self, block: Block, samples: Indexer, columns: Indexer = slice(None)) -> Array:
        """Return a standardised submatrix in float64. A feature that was constant in training is 0."""
        return self.transform_compact(block, np.arange(len(block.row_indices))[samples], columns, np.float64)

    def transform_compact(
        self, block: Block, samples: np.ndarray, columns: Indexer = slice(None), dtype: type = np.float32
    ) -> Array:
        """Return the same in `dtype`, with at most one chunk in float64 at a time."""
        backend = block.backend
        xp = get_namespace(backend.asarray(samples))
        shape = len(samples), len(self.sd[columns])
        values = xp.empty(shape, dtype=getattr(xp, np.dtype(dtype).name), device=backend.device)
        if sparse.issparse(block.values):
            for rows in iter_chunks(*shape):
                self._fill_from_sparse(values[rows], block, samples[rows], columns)
            return values
        width = max(min(shape[1], MAX_TILE_WIDTH) if backend == HOST else shape[1], 1)
        for start in range(0, shape[1], width):
            tile = slice(start, start + width)
            features = _slice_indexer(columns, tile, len(self.sd))
            for rows in _iter_backend_chunks(block, len(samples), width):
                values[rows, tile] = self._transform_entries(block.read_dense(samples[rows], features), features)
        return values

    def transform_sparse(self, block: Block, samples: np.ndarray) -> OffsetSparseMatrix:
        """Return the standardised rows of a sparse block, without making them dense. All `samples` must have it."""
        matrix, entries, offset = self._transform_stored(block, samples, slice(None))
        entries -= offset.take(matrix.indices)
        return OffsetSparseMatrix(sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape), offset)

    def _fill_from_sparse(self, values: np.ndarray, block: Block, samples: np.ndarray, columns: Indexer) -> None:
        matrix, entries, offset = self._transform_stored(block, samples, columns)
        values[:] = offset.astype(values.dtype)
        indices = np.repeat(np.arange(len(values)) * len(offset), np.diff(matrix.indptr)) + matrix.indices
        values.ravel()[indices] = entries
        values[block.row_indices[samples] < 0] = 0

    def _transform_stored(
        self, block: Block, samples: np.ndarray, columns: Indexer
    ) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Return a sparse submatrix, its stored entries standardised, and each column's standardised zero."""
        matrix = block.read_sparse(samples, columns)
        matrix.sum_duplicates()
        features = np.arange(len(self.sd))[columns]
        entries = matrix.data.astype(np.float64)
        for chunk in iter_chunks(len(entries), 4 * HOST_CHUNK_DIVISOR):
            entries[chunk] = self._transform_entries(entries[chunk], features.take(matrix.indices[chunk]))
        return matrix, entries, self._transform_entries(np.zeros(len(features)), columns)

    def _transform_entries(self, entries: Array, columns: Indexer) -> Array:
        """Standardise float64 `entries`, possibly in place. `columns` are the features along their last axis."""
        to_backend = get_backend(entries).asarray
        values = _apply_log(entries, to_backend(self.log_unit[columns]))
        clip_in_place(values, to_backend(self.low[columns]), to_backend(self.high[columns]))
        values -= to_backend(self.mean[columns])
        sd = self.sd[columns]
        values /= to_backend(np.where(sd > 0, sd, np.inf))
        values[get_namespace(values).isnan(values)] = 0
        return values


def iter_dense_columns(block: Block) -> Iterator[tuple[slice, Array]]:
    """Yield slices of the features, and `read_dense` of each. All samples must have the modality."""
    # A slice of the columns of a CSR matrix would take a pass over all of its entries.
    matrix = block.get_measured_rows().tocsc() if sparse.issparse(block.values) else None
    for columns in _iter_backend_chunks(block, len(block.features), len(block.row_indices)):
        yield columns, block.read_dense(columns=columns) if matrix is None else copy_dense(matrix[:, columns])


def standardize_columns(values: Array) -> Array:
    """Return columns of mean 0 and variance 1, with 0 for a missing value or a constant column."""
    xp = get_namespace(values)
    counts, mean, deviations = _compute_deviations(values)
    sd = _compute_sd(counts, mean, deviations)
    deviations /= xp.where(sd > 0, sd, np.inf)
    return deviations


def _iter_backend_chunks(block: Block, count: int, width: int) -> Iterator[slice]:
    return iter_chunks(count, width * HOST_CHUNK_DIVISOR if block.backend == HOST else width // DEVICE_CHUNK_FACTOR)


def _slice_indexer(indexer: Indexer, part: slice, length: int) -> Indexer:
    """Return the indexer of `array[indexer][part]` for an array of `length`. A slice gives a slice."""
    if not isinstance(indexer, slice):
        return (np.flatnonzero(indexer) if indexer.dtype == bool else indexer)[part]
    indices = range(length)[indexer][part]
    return slice(indices.start, indices.stop, indices.step)


def _fit_bounds_and_moments(values: Array, *, robust: bool) -> tuple[Array, Array, Array, Array]:
    """Return each column's lower and upper bound, and its mean and standard deviation once clipped in place."""
    xp = get_namespace(values)
    counts, mean, deviations = _compute_deviations(values)
    sd = _compute_sd(counts, mean, deviations)
    low = xp.full_like(mean, -np.inf)
    high = xp.full_like(mean, np.inf)
    if not robust:
        return low, high, mean, sd
    (candidates,) = xp.nonzero(xp.abs(deviations, out=deviations).sum(0) < 0.6 * sd * counts)
    if len(candidates):
        has_error, clean_mean, clean_sd = _find_gross_errors(values[:, candidates])
        columns = candidates[has_error]
        low[columns] = clean_mean - GROSS_ERROR_CLIP_SD * clean_sd
        high[columns] = clean_mean + GROSS_ERROR_CLIP_SD * clean_sd
        values[:, columns] = clip_in_place(values[:, columns], low[columns], high[columns])
        mean[columns], sd[columns] = _compute_moments(values[:, columns])
    for _ in range(2):
        low = xp.maximum(low, mean - CLIP_SD * sd)
        high = xp.minimum(high, mean + CLIP_SD * sd)
        mean, sd = _compute_moments(clip_in_place(values, low, high))
    return low, high, mean, sd


def _compute_deviations(values: Array) -> tuple[Array, Array, Array]:
    """Return the columns' counts of measured values, their means, and the deviations from those, with 0 for NaN."""
    xp = get_namespace(values)
    mean = values.sum(0) / len(values)
    if not xp.isnan(mean).any():
        return len(values), mean, values - mean
    is_nan = xp.isnan(values)
    counts = (len(values) - is_nan.sum(0)).clip(1)
    mean = xp.where(is_nan, 0.0, values).sum(0) / counts
    return counts, mean, xp.where(is_nan, 0.0, values - mean)


def _compute_sd(counts: Array, mean: Array, deviations: Array) -> Array:
    """Return the standard deviations, with 0 for those that are rounding error."""
    xp = get_namespace(deviations)
    sd = xp.sqrt(xp.einsum("ij,ij->j", deviations, deviations) / counts)
    return xp.where(sd > 1e-12 * xp.abs(mean), sd, 0.0)


def _compute_moments(values: Array) -> tuple[Array, Array]:
    counts, mean, deviations = _compute_deviations(values)
    return mean, _compute_sd(counts, mean, deviations)


def _find_gross_errors(values: Array) -> tuple[Array, Array, Array]:
    """Return which columns have gross errors, and the mean and standard deviation of the other values of those.

    One 9999 inflates the standard deviation so much that clipping by it would leave the other samples nearly equal.
    """
    xp = get_namespace(values)
    sorted_values = xp.sort(values, axis=0, stable=False)
    last_index = (~xp.isnan(sorted_values)).sum(0) - 1
    decile_index = (last_index // 10).clip(1)
    columns = xp.arange(values.shape[1], device=values.device)
    lower = sorted_values[decile_index, columns]
    upper = sorted_values[last_index - decile_index, columns]
    is_error = (xp.abs(sorted_values - (lower + upper) / 2) > GROSS_ERROR_FENCE * (upper - lower)) & (upper > lower)
    has_error = xp.any(is_error, axis=0)
    return has_error, *_compute_moments(xp.where(is_error[:, has_error], np.nan, sorted_values[:, has_error]))


def _compute_skewness(values: np.ndarray) -> np.ndarray:
    counts, _, deviations = _compute_deviations(values)
    deviations /= np.abs(deviations).max(0, initial=1e-300)
    squares = deviations**2
    return np.einsum("ij,ij->j", squares, deviations) / counts / np.maximum(squares.sum(0) / counts, 1e-200) ** 1.5


def _is_skewed(values: np.ndarray) -> bool:
    """Return whether the non-zero values of most varying features have a skewness above 1 that a logarithm reduces."""
    nonzero = np.where(values == 0, np.nan, values)
    skewness = _compute_skewness(nonzero)
    majority = (_compute_moments(nonzero)[1] > 0).sum() / 2
    if (skewness > 1).sum() <= majority:
        return False
    log_skewness = _compute_skewness(_apply_log(nonzero, _find_log_unit(values)))
    return bool(((skewness > 1) & (np.abs(log_skewness) < skewness - 1e-6)).sum() > majority)


def _find_log_unit(values: Array, count: int = N_UNIT_VALUES) -> Array:
    """Return the value that stands for one count in each feature; 0 if it has no positive value or is signed."""
    xp = get_namespace(values)
    smallest = select_smallest(xp.where(values > 0, values, np.inf), min(count, len(values)))
    unit = xp.where(xp.isfinite(smallest), smallest, 0.0).sum(0) / count
    is_unusable = xp.any(values < 0, axis=0) | (unit == 0)
    return xp.where(is_unusable, 0.0, unit.clip(1e-200))  # A value over it must not overflow.


def _apply_log(values: Array, log_unit: Array) -> Array:
    xp = get_namespace(values)
    has_unit = log_unit > 0
    if not has_unit.any():
        return values
    logs = values.clip(0)
    logs /= xp.where(has_unit, log_unit, 1.0)
    logs += 1  # `log1p` is three times slower, and the unit is among the smallest values.
    xp.log(logs, out=logs)
    return logs if has_unit.all() else xp.where(has_unit, logs, values)
