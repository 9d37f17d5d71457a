"""Correlations between samples, after the structure that many samples share has been suppressed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from omicsint._arrays import iter_chunks, subsample_features, subsample_rows
from omicsint._data.cohort import COVARIATES, Block, Cohort
from omicsint._data.standardizer import Standardizer

MIN_SAMPLES = 12
MIN_FEATURES = 3
MIN_INFORMATIVE_ENTRIES = 20
MAX_FEATURES = 1000
"""The size of each modality's random feature subset. It is smaller where the profiles would exceed `MAX_ENTRIES`."""
MAX_ENTRIES = 40_000_000
MAX_POOLED_FEATURES = 100
"""Modalities with fewer features than this are also compared jointly."""
MAX_DISCRETE_SPREAD = 0.075
"""Discrete features must amount to about 180 independent ones, as genotypes do. Copy-number calls recur by chance."""
MAX_STATISTIC_ROWS = 1000
MAX_CLIPPED_COMPONENTS = 24
MAX_EXHAUSTIVE_SAMPLES = 8192
MAX_LEAF_SIZE = 1024


@dataclass(frozen=True)
class Profiles:
    """Unit vectors of the samples that have a modality. Their inner product is the correlation of two samples."""

    indices: np.ndarray
    """The samples' indices in the cohort."""
    values: np.ndarray
    center: float
    spread: float
    """The median and the robust standard deviation of the Fisher-transformed correlations of all pairs."""

    @classmethod
    def from_values(cls, indices: np.ndarray, values: np.ndarray) -> Self:
        """Normalise the rows of `values` in place, and summarise the correlations of a random subset of the pairs."""
        values /= np.sqrt(np.einsum("ij,ij->i", values, values)).clip(1e-30)[:, None]
        rows = subsample_rows(np.arange(len(values)), MAX_STATISTIC_ROWS)
        queries = subsample_rows(rows, 100)
        scores = _transform_fisher((values[queries] @ values[rows].T)[queries[:, None] != rows])
        low, center, high = np.quantile(scores, [0.25, 0.5, 0.75]).tolist()
        # The lower bound is half the standard deviation for independent features.
        return cls(indices, values, center, max((high - low) / 1.349, 0.5 / np.sqrt(values.shape[1])))

    def compute_z_scores(self, correlations: np.ndarray) -> np.ndarray:
        """Express correlations in standard deviations above that of a typical pair."""
        return (_transform_fisher(correlations) - self.center) / self.spread


def _transform_fisher(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(correlations.clip(-0.999, 0.999))


def compute_profiles(cohort: Cohort) -> list[Profiles]:
    """Return the profiles of each modality, and of the narrow ones together. Covariates recur, so they are ignored."""
    profiles = []
    narrow = []
    for mod, block in sorted(cohort.blocks.items()):
        if mod != COVARIATES and len(block.features) and block.is_present.sum() >= MIN_SAMPLES:
            values, is_continuous = _standardize_features(block)
            is_discrete = 2 * is_continuous.sum() <= len(is_continuous)
            if len(is_continuous) < MAX_POOLED_FEATURES or is_discrete:
                narrow.append(values[:, is_continuous])
            max_spread = MAX_DISCRETE_SPREAD if is_discrete else np.inf
            profiles += [result for result in _iter_profiles(values) if result.spread < max_spread]
    if len(narrow) > 1:
        profiles += _iter_profiles(np.hstack(narrow))
    return profiles


def _standardize_features(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return a feature subset for all samples, and whether each feature is continuous.

    Discrete features with one value in most samples are dropped, since a rare mutation would dominate a correlation.
    A sample with the median in nearly all features, such as a diploid genome, identifies nobody and gets zeros.
    """
    present = np.flatnonzero(block.is_present)
    rows = subsample_rows(present, MAX_STATISTIC_ROWS)
    limit = int(np.clip(MAX_ENTRIES // len(block.row_indices), MAX_POOLED_FEATURES, MAX_FEATURES))
    columns = subsample_features(block.features, limit)
    subsample = Block.from_array(block.read_dense(rows, columns))
    standardizer = Standardizer.fit(subsample, robust=True)
    ordered = standardizer.transform_compact(subsample, np.arange(len(rows)))
    ordered.sort(axis=0)
    is_continuous = (ordered[1:] != ordered[:-1]).sum(axis=0) > 5
    is_used = is_continuous | (ordered[len(rows) // 10] < ordered[-1 - len(rows) // 10])
    standardizer = Standardizer(**{name: statistic[is_used] for name, statistic in vars(standardizer).items()})
    columns = columns[is_used]
    values = np.zeros((len(block.row_indices), len(columns)), dtype=np.float32)
    for chunk in iter_chunks(len(present), len(is_used)):
        values[present[chunk]] = standardizer(Block.from_array(block.read_dense(present[chunk], columns)), slice(None))
    informative_counts = ((values != ordered[len(rows) // 2, is_used]) & (values != 0)).sum(axis=1)
    values[informative_counts < min(MIN_INFORMATIVE_ENTRIES, values.shape[1] / 2)] = 0
    return values, is_continuous[is_used]


def _iter_profiles(values: np.ndarray) -> Iterator[Profiles]:
    """Shrink the leading principal components of `values`, in place, to the variance of the last, and yield the result.

    Subtypes, doses, batches and sequencing depth span few components, while replicates span one for each specimen. If
    those few hold nearly all variance, they may be many copies of few specimens, so the unchanged values come first.
    """
    indices = np.flatnonzero(values.any(axis=1))
    if len(indices) < MIN_SAMPLES or values.shape[1] < MIN_FEATURES:
        return
    values = values if len(indices) == len(values) else values[indices]
    subset = values[subsample_rows(np.arange(len(values)), MAX_STATISTIC_ROWS)]
    count = 1 + min(len(values) // 12, values.shape[1] // 5, MAX_CLIPPED_COMPONENTS)
    _, singular_values, components = randomized_svd(subset, count, n_iter=3, random_state=0)
    if np.linalg.norm(singular_values) ** 2 > 0.95 * np.linalg.norm(subset) ** 2:
        yield Profiles.from_values(indices, values.copy())
    shrinkage = 1 - singular_values[-1] / singular_values.clip(1e-30)
    for chunk in iter_chunks(*values.shape):
        values[chunk] -= (values[chunk] @ components.T * shrinkage) @ components
    yield Profiles.from_values(indices, values)


def iter_neighbors(values: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ever better (n, count) indices of each row's nearest neighbours, and their descending correlations.

    Up to `MAX_EXHAUSTIVE_SAMPLES` rows, the only result is exact. Beyond, each adds one random projection tree.
    """
    neighbors = np.full((len(values), count), -1)
    correlations = np.full(neighbors.shape, -1, dtype=np.float32)
    is_exhaustive = len(values) <= MAX_EXHAUSTIVE_SAMPLES
    rng = np.random.default_rng(0)
    while True:
        for leaf in [np.arange(len(values))] if is_exhaustive else _draw_leaves(values, rng):
            candidates = values[leaf]
            for chunk in iter_chunks(len(leaf), len(leaf)):
                rows = leaf[chunk]
                products = candidates[chunk] @ candidates.T
                np.fill_diagonal(products[:, chunk], -1)
                columns = np.argpartition(products, -count, axis=1)[:, -count:]
                is_known = (leaf[columns][:, :, None] == neighbors[rows][:, None]).any(axis=2)
                new_scores = np.where(is_known, -1, np.take_along_axis(products, columns, 1))
                scores = np.hstack([correlations[rows], new_scores])
                order = np.argsort(-scores, axis=1)[:, :count]
                neighbors[rows] = np.take_along_axis(np.hstack([neighbors[rows], leaf[columns]]), order, 1)
                correlations[rows] = np.take_along_axis(scores, order, 1)
        yield neighbors, correlations
        if is_exhaustive:
            return


def _draw_leaves(values: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Halve the rows at the median of a random projection until no part exceeds `MAX_LEAF_SIZE`."""
    depth = int(np.ceil(np.log2(len(values) / MAX_LEAF_SIZE)))
    leaves = [np.arange(len(values))]
    for projection in rng.standard_normal((depth, values.shape[1]), dtype=np.float32) @ values.T:
        leaves = [half for leaf in leaves for half in np.array_split(leaf[np.argsort(projection[leaf])], 2)]
    return leaves
