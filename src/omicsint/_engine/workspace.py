"""The standardised training data of one fit, with its inner splits."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block
from omicsint._data.offset_sparse import is_large_and_sparse
from omicsint._data.standardizer import Standardizer
from omicsint._model_selection.splits import MAX_CROSS_VALIDATED, Splits, subsample_stratified
from omicsint._runtime.backend import HOST, Array, ArrayBackend, get_backend, get_namespace, to_numpy
from omicsint._runtime.progress import make_progress_bar
from omicsint._targets.base import Target

MAX_CACHED_ENTRIES = 2**26
MAX_FLOAT32_READ_ENTRIES = 2**25
MAX_DECOMPOSED_SAMPLES = 5000
"""The linear candidates are computed from at most this many training samples."""
MAX_EXACT_SAMPLES = 3000
"""And full eigendecompositions, whose cost is cubic, from at most this many."""


class StandardizedBlock:
    """One modality's standardised samples: cached, or if there are many, standardised for each batch.

    Cross-validation reads a wide block too often to standardise each batch. With `compact` it is cached in
    float16, which is accurate to 0.001 standard deviations, and saves memory unless `read_rows` converts all rows.
    A dense block is standardised and cached on `backend`.
    """

    def __init__(
        self,
        block: Block,
        standardizer: Standardizer | None = None,
        *,
        robust: bool = True,
        compact: bool = False,
        backend: ArrayBackend = HOST,
    ) -> None:
        self.block = block
        self.is_present = block.is_present
        self.n_features = len(block.features)
        self._source = block.to_backend(backend)
        self.standardizer = standardizer or Standardizer.fit(self._source, robust=robust)
        self._compact = compact
        self._cache = None
        samples = np.arange(len(self.is_present))
        is_small = len(samples) * self.n_features <= MAX_CACHED_ENTRIES
        if is_small or len(samples) <= MAX_CROSS_VALIDATED:
            dtype = np.float16 if compact and not is_small else np.float32
            self._cache = self.standardizer.transform_compact(self._source, samples, dtype=dtype)
            self._source = block  # Frees the device's copy.

    def read_rows(self, samples: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return float32 values, which must not be modified; zeros for a sample that lacks the modality."""
        return to_numpy(self.read_stored_rows(samples, columns)).astype(np.float32, copy=False)

    def read_stored_rows(self, samples: np.ndarray, columns: np.ndarray | None = None) -> Array:
        """Return the values of `read_rows` on the block's backend; with `compact`, in float16 if they are many."""
        if self._cache is None:
            selection = slice(None) if columns is None else columns
            is_large = self._compact and columns is None and len(samples) * self.n_features > MAX_FLOAT32_READ_ENTRIES
            dtype = np.float16 if is_large else np.float32
            return self.standardizer.transform_compact(self._source, samples, selection, dtype)
        to_backend = get_backend(self._cache).asarray
        if columns is not None:
            return self._cache[tuple(map(to_backend, np.ix_(samples, columns)))]
        if np.array_equal(samples, np.arange(len(self._cache))):
            return self._cache
        return self._cache[to_backend(samples)]

    def compute_stratum_means(self, samples: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Return each stratum's float32 means over those of `samples` that have the modality, or else zeros."""
        samples = samples[self.is_present[samples]]
        counts = np.bincount(strata[samples], minlength=strata.max() + 1)
        sums = np.zeros((len(counts), self.n_features))
        is_sparse = self._cache is None and is_large_and_sparse(self.block)
        n_stored = self.block.values.nnz // self.block.values.shape[0] if is_sparse else self.n_features
        for chunk in iter_chunks(len(samples), n_stored):
            indicators = (strata[samples[chunk]] == np.arange(len(counts))[:, None]).astype(np.float32)
            if is_sparse:
                sums += indicators @ self.standardizer.transform_sparse(self.block, samples[chunk])
            else:
                values = self.read_stored_rows(samples[chunk])
                xp = get_namespace(values)
                sums += to_numpy(get_backend(values).asarray(indicators) @ xp.astype(values, xp.float32, copy=False))
        return (sums / counts.clip(1)[:, None]).astype(np.float32)


@dataclass
class SplitWorkspace:
    """The standardised blocks, the target and the splits that all candidates of one fit share."""

    blocks: list[StandardizedBlock]
    target: Target
    splits: Splits
    feature_masks: list[np.ndarray | None]
    """For each modality, None or (n_splits, n_features) booleans: the features that a split may use."""
    rng: np.random.Generator
    update_progress: Callable[..., object] = lambda n_steps=1: None
    is_exact: bool = False
    """Whether `decomposition_subsample` is for full eigendecompositions."""
    projections: dict[tuple[int, str], Any] = field(default_factory=dict, init=False)
    """The networks' cached principal components of each modality index and scaling."""
    _mean_shifts: dict[StandardizedBlock, np.ndarray] = field(default_factory=dict, init=False)

    def track_progress(self, description: str, enabled: bool, n_steps: int) -> AbstractContextManager[object]:
        """Return a progress bar that `update_progress` advances."""
        bar = make_progress_bar(description, enabled, total=n_steps)
        self.update_progress = bar.update
        return bar

    def select_splits(self, selection: slice) -> Self:
        """Return the workspace of some of the splits."""
        splits = Splits(self.splits.train[selection], self.splits.validation[selection])
        masks = [None if mask is None else mask[selection] for mask in self.feature_masks]
        return replace(self, splits=splits, feature_masks=masks)

    @cached_property
    def exact_workspace(self) -> Self:
        """The workspace whose `decomposition_subsample` is small enough for full eigendecompositions."""
        return replace(self, is_exact=True)

    @cached_property
    def decomposition_subsample(self) -> tuple[np.ndarray, Splits]:
        """The samples from which principal axes are computed, and the splits as indices into those."""
        strata = self.target.get_strata()
        limit = min(MAX_DECOMPOSED_SAMPLES, MAX_EXACT_SAMPLES) if self.is_exact else MAX_DECOMPOSED_SAMPLES
        train = [subsample_stratified(rows, strata, limit, self.rng) for rows in self.splits.train]
        samples = np.unique(np.concatenate([*train, *self.splits.validation]))
        validation = [np.searchsorted(samples, rows) for rows in self.splits.validation]
        return samples, Splits([np.searchsorted(samples, rows) for rows in train], validation)

    def compute_weights(self, block: StandardizedBlock, samples: np.ndarray) -> np.ndarray:
        """Return the target's sample weights among `samples`, with zero for those that lack the modality."""
        return self.target.take(samples).get_sample_weights() * block.is_present[samples]

    def read_subsample(
        self, block: StandardizedBlock, columns: np.ndarray | None = None, backend: ArrayBackend = HOST
    ) -> Array:
        """Return `read_stored_rows` for the samples of `decomposition_subsample`, on `backend`.

        If those are a subset of the training set, each stratum is shifted to its mean in the full set. A few thousand
        samples estimate the within-class covariance well enough, but not small differences between class means.
        """
        samples, splits = self.decomposition_subsample
        values = backend.asarray(block.read_stored_rows(samples, columns))
        if len(splits) > 1 or len(splits.train[0]) == len(self.splits.train[0]):
            return values
        strata = self.target.get_strata()
        if block not in self._mean_shifts:
            full_means = block.compute_stratum_means(self.splits.train[0], strata)
            self._mean_shifts[block] = full_means - block.compute_stratum_means(samples[splits.train[0]], strata)
        shifts = self._mean_shifts[block][:, slice(None) if columns is None else columns]
        rows = splits.train[0][block.is_present[samples[splits.train[0]]]]
        for chunk in iter_chunks(len(rows), values.shape[1]):
            values[backend.asarray(rows[chunk])] += backend.asarray(shifts[strata[samples[rows[chunk]]]])
        return values
