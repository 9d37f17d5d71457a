"""Low-rank approximation of a Gram matrix by its projection on a few hundred landmarks (Nyström's method).

Where features outnumber samples, the span of random samples misses directions of low variance. So each landmark is the
mean of neighbouring samples of one stratum, which keeps the stratum means in the span.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from omicsint._arrays import iter_chunks
from omicsint._model_selection.splits import subsample_stratified
from omicsint.kernels._functions import Kernel
from omicsint.kernels._gram import GramMatrixBuilder, Supervision
from omicsint.kernels._kernel_map import KernelMap, compute_cosine_norms

N_NEIGHBOR_AXES = 32
"""Neighbours are found along this many principal axes. In all features, one seed would be nearest to all samples."""


@dataclass
class NystromApproximation:
    """The principal components of a sum of kernels, within the span of the landmarks."""

    kernel_map: KernelMap
    """Maps new samples to their scores."""
    scores: np.ndarray
    """(n, k) float32, zero for a sample that lacks the modality. `scores @ scores.T` approximates the Gram matrix."""
    variances: np.ndarray
    """(k,), descending."""

    @classmethod
    def fit(
        cls,
        builder: GramMatrixBuilder,
        kernels: Sequence[tuple[Kernel, float]],
        supervision: Supervision,
        rank: int,
        rng: np.random.Generator,
    ) -> Self:
        """Fit a weighted sum of kernels on the samples of `supervision`, and project all samples of `builder`."""
        kernel_map = fit_landmark_map(builder, kernels, supervision, rank, rng)
        if not kernel_map.expansions:
            return cls(kernel_map, np.zeros((len(builder.cohort), 0), dtype=np.float32), np.zeros(0))
        return cls._fit_axes(kernel_map, builder, np.intersect1d(supervision.indices, builder.present_indices))

    @classmethod
    def _fit_axes(cls, kernel_map: KernelMap, builder: GramMatrixBuilder, train: np.ndarray) -> Self:
        """Centre the outputs of `kernel_map` on the samples `train`, and rotate them to their principal axes."""
        scores = kernel_map(builder.cohort, np.float32)
        batches = [train[chunk] for chunk in iter_chunks(len(train), scores.shape[1])]
        mean = sum(scores[rows].sum(0, dtype=float) for rows in batches) / len(train)
        centered = (scores[rows] - mean for rows in batches)
        variances, axes = np.linalg.eigh(sum(batch.T @ batch for batch in centered) / len(train))
        rank = int((variances > 1e-12 * (np.square(mean).sum() + variances.sum())).sum())  # Above rounding error.
        axes = axes[:, ::-1][:, :rank]
        for chunk in iter_chunks(len(builder.present_indices), scores.shape[1]):
            rows = builder.present_indices[chunk]
            scores[rows, :rank] = (scores[rows] - np.float32(mean)) @ axes.astype(np.float32)
        return cls(kernel_map.compose_affine(axes, -mean @ axes), scores[:, :rank], variances[::-1][:rank])


def fit_landmark_map(
    builder: GramMatrixBuilder,
    kernels: Sequence[tuple[Kernel, float]],
    supervision: Supervision,
    rank: int,
    rng: np.random.Generator,
) -> KernelMap:
    """Return the map to uncentred features whose inner products approximate a weighted sum of kernels."""
    strata = supervision.target.get_strata()
    train = np.intersect1d(supervision.indices, builder.present_indices)
    if len(train) < 2 or not kernels:
        return builder.make_map([], 0)
    seeds = subsample_stratified(train, strata, rank, rng)
    seed_builder = builder.take_subsample(seeds, supervision)
    seed_supervision = Supervision(supervision.target.take(seeds), np.arange(len(seeds)), supervision.support)
    normalizations = [next(seed_builder.iter_grams([kernel], seed_supervision))[1] for kernel, _ in kernels]
    factors = [weight / fitted.divisor for (_, weight), fitted in zip(kernels, normalizations, strict=True)]
    kernel_map = seed_builder.make_map([normalization.template for normalization in normalizations], 0)
    if True in kernel_map.training_values:  # Kernels on raw values keep the seeds, whose range they may need.
        _average_neighbors(kernel_map, builder, strata, seeds, train)

    gram = np.zeros((len(seeds), len(seeds)))
    for factor, expansion in zip(factors, kernel_map.expansions, strict=True):
        landmarks = kernel_map.get_training_input(expansion.kernel.standardised)
        matrix = replace(expansion, dtype="float64").compute_matrix(landmarks)
        if expansion.norms is not None:
            expansion.norms = compute_cosine_norms(matrix.diagonal())
            matrix = matrix / expansion.norms / expansion.norms[:, None]
        gram += factor * matrix
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_positive = eigenvalues > max(1e-9 * eigenvalues[-1], -eigenvalues[0], 1e-12)
    basis = eigenvectors[:, is_positive] / np.sqrt(eigenvalues[is_positive])
    for factor, expansion in zip(factors, kernel_map.expansions, strict=True):
        expansion.coef = factor * basis
        expansion.bias = np.zeros(basis.shape[1])
    return replace(kernel_map, n_outputs=basis.shape[1])


def _average_neighbors(
    kernel_map: KernelMap, builder: GramMatrixBuilder, strata: np.ndarray, seeds: np.ndarray, train: np.ndarray
) -> None:
    """Replace each standardised seed in `kernel_map` by the mean of the samples of its stratum nearest to it."""
    metric = next(expansion for expansion in kernel_map.expansions if expansion.kernel.standardised)
    inputs = kernel_map.get_training_input(True)
    weighted = metric.make_rows(inputs).read_values()
    n_axes = min(N_NEIGHBOR_AXES, *weighted.shape)
    axes = randomized_svd(weighted - weighted.mean(0), n_axes, n_iter=2, random_state=0)[2]
    projection = np.zeros((inputs.values.shape[1], n_axes), dtype=np.float32)
    projection[slice(None) if metric.columns is None else metric.columns] = (axes * metric.factors).T
    coordinates = inputs.values @ projection
    non_seeds = np.setdiff1d(train, seeds)
    sums = inputs.values.copy()
    counts = np.ones(len(seeds), dtype=np.float32)
    for stratum in np.unique(strata[seeds]):
        landmarks = np.flatnonzero(strata[seeds] == stratum)
        members = non_seeds[strata[non_seeds] == stratum]
        for chunk in iter_chunks(len(members), max(len(landmarks), len(projection) // 4)):
            values = builder.input_transformer(builder.cohort, members[chunk], standardized=True).values
            nearest = cdist(values @ projection, coordinates[landmarks], "sqeuclidean").argmin(1)
            assignment = sparse.eye_array(len(landmarks), dtype=np.float32, format="csr")[nearest]
            sums[landmarks] += assignment.T @ values
            counts[landmarks] += assignment.sum(0)
    kernel_map.training_values[True] = sums / counts[:, None]
    if inputs.missing_mask is not None:  # The landmarks of a stratum that was averaged count as complete.
        missing_mask = inputs.missing_mask & ~np.isin(strata[seeds], strata[non_seeds])[:, None]
        kernel_map.training_missing_mask = missing_mask if missing_mask.any() else None
