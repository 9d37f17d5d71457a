"""Index arithmetic that the numerical packages share."""

import weakref
from collections.abc import Iterator

import numpy as np
import pandas as pd

CHUNK_ENTRY_COUNT = 2**20
_NAME_HASHES: dict[int, np.ndarray] = {}
"""By the `id` of an index of names, for as long as that exists. An index is immutable."""


def iter_chunks(count: int, width: int) -> Iterator[slice]:
    """Slice `count` rows or columns of `width` entries each into chunks of about `CHUNK_ENTRY_COUNT` entries."""
    step = max(1, CHUNK_ENTRY_COUNT // max(width, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def pad_split_indices(splits: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Pad each split's indices to one length by repetition. Return the matrix, and a mask of the original entries."""
    sizes = np.array([len(indices) for indices in splits])
    return np.array([np.resize(indices, sizes.max()) for indices in splits]), np.arange(sizes.max()) < sizes[:, None]


def rank_by_first_occurrence(codes: np.ndarray) -> np.ndarray:
    """Return each code's rank in order of first occurrence, which does not depend on how the classes are named."""
    first_indices = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first_indices, codes, np.arange(len(codes)))
    return first_indices.argsort(kind="stable").argsort()


def hash_feature_names(names: pd.Index | np.ndarray) -> np.ndarray:
    """Return a pseudorandom key for each name. Sorting by it gives an order that does not depend on the input's."""
    return pd.util.hash_array(np.asarray(names, dtype=str).astype(object), categorize=False)


def subsample_features(names: pd.Index, limit: int) -> np.ndarray:
    """Return the sorted indices of at most `limit` pseudorandom features, which depend only on the `names`."""
    if len(names) <= limit:
        return np.arange(len(names))
    if id(names) not in _NAME_HASHES:
        _NAME_HASHES[id(names)] = hash_feature_names(names)
        weakref.finalize(names, _NAME_HASHES.pop, id(names), None)
    return np.sort(np.argpartition(_NAME_HASHES[id(names)], limit)[:limit])


def subsample_rows(indices: np.ndarray, limit: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Return at most `limit` of the indices, drawn with a fixed seed, for estimating a modality's statistics.

    `strata`, which `indices` index, keep their proportions, except that a tenth of `limit` is shared equally.
    """
    if len(indices) <= limit:
        return indices
    shuffled = np.random.default_rng(0).permutation(indices)
    codes = np.zeros(len(indices), dtype=int) if strata is None else strata[shuffled]
    sizes = np.bincount(codes)
    ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    priorities = np.where(ranks < limit / (10 * np.count_nonzero(sizes)), 0, ranks / sizes[codes])
    return np.sort(shuffled[np.argsort(priorities, kind="stable")[:limit]])
