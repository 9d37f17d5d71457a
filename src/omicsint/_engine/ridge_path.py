"""Regularised discriminants for every kernel, penalty and split, from one decomposition of each kernel and split.

In shapes, C counts kernels, R penalties, Q decision rules, S splits, n samples, m validation samples and K outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from omicsint._engine.krylov import KrylovAxes, compute_krylov_axes
from omicsint._engine.objective import PrincipalCoordinates, WeightedBasis, solve_ridge_path
from omicsint._engine.operators import KernelOperator
from omicsint._model_selection.splits import Splits
from omicsint._runtime.backend import Array, get_backend, get_namespace, to_numpy
from omicsint._targets.base import Target

BASE_DIMENSION = 18
DIMENSION_PER_DISCRIMINANT = 6
"""The Krylov subspace has `BASE_DIMENSION` axes, and this many more for each discriminant."""


@dataclass
class RidgePath:
    """One modality's candidates. Their scores have unit variance in training, and no intercept."""

    axes: KrylovAxes
    maps: Array
    """(C, R, Q, S, r, K), from the coordinates to the scores."""

    def predict_validation(self, splits: Splits) -> np.ndarray:
        """Return the (C, R, Q, m, K) scores of the concatenated validation samples."""
        backend = get_backend(self.maps)
        scores = [
            self.axes.coordinates[:, None, None, split][..., backend.asarray(rows)].mT @ self.maps[:, :, :, split]
            for split, rows in enumerate(splits.validation)
        ]
        return to_numpy(get_namespace(self.maps).concat(scores, axis=-2))

    def predict_splits(self, factors: np.ndarray) -> Array:
        """Return each split's (S, n, K) scores of all samples, summed over the candidates with (C, R, Q) `factors`."""
        return (self.axes.coordinates.mT @ self._sum_maps(factors)).sum(0)

    def compute_expansions(self, factors: np.ndarray) -> tuple[Array, Array]:
        """Return the (C, S, K, n) kernel coefficients and (C, S, K) biases whose sum over C gives those scores."""
        return self.axes.to_expansion(self._sum_maps(factors))

    def _sum_maps(self, factors: np.ndarray) -> Array:
        return (get_backend(self.maps).asarray(factors)[..., None, None, None] * self.maps).sum((1, 2))


def count_axes(target: Target) -> int:
    """Return the largest dimension of a Krylov subspace for `target`."""
    return BASE_DIMENSION + DIMENSION_PER_DISCRIMINANT * max(target.n_outputs - 1, 1)


def fit_ridge_paths(
    operators: Sequence[Sequence[KernelOperator]],
    target: Target,
    splits: Splits,
    *,
    is_present: Sequence[np.ndarray],
    max_ranks: Sequence[int],
    ridges: Sequence[float],
    rho: float = 1.0,
) -> list[RidgePath]:
    """Maximise the IDA objective over the modalities, for each kernel index, penalty and split.

    With one modality, or `rho` of 1, that is weighted kernel ridge regression on the target's basis.

    Parameters
    ----------
    operators
        For each modality, operators with C kernels in all.
    is_present
        For each modality, (n,) booleans.
    max_ranks
        For each modality, a bound on the rank of its kernels, such as its number of features.
    ridges
        The penalties, as fractions of a kernel's total variance.
    """
    backend = get_backend(operators[0][0].diagonal)
    weights = np.zeros((len(splits), len(target)))
    for split_weights, train in zip(weights, splits.train, strict=True):
        split_weights[train] = target.take(train).get_sample_weights()
    basis = WeightedBasis(backend.asarray(target.get_basis()), backend.asarray(weights))
    modality_bases = [basis.mask_samples(backend.asarray(mask)) for mask in is_present]
    xp = get_namespace(basis.weights)
    start = xp.broadcast_to(basis.columns.mT[: basis.rank], (len(splits), basis.rank, len(target)))

    modality_axes = []
    for modality_operators, present_basis, max_rank in zip(operators, modality_bases, max_ranks, strict=True):
        # The first block also has a component outside the range of the kernel.
        dimension = min(count_axes(target), max_rank + basis.rank, len(target))
        n_steps = ceil(dimension / basis.rank)
        modality_axes.append(compute_krylov_axes(modality_operators, start, present_basis.weights, n_steps))

    modalities = [
        PrincipalCoordinates(axes.coordinates.mT * xp.sqrt(weights)[..., None], axes.variances, axes.total_variances)
        for axes, (_, weights) in zip(modality_axes, modality_bases, strict=True)
    ]
    spaces, result = solve_ridge_path(modalities, basis, ridges=ridges, rho=rho)
    paths = []
    for d, axes in enumerate(modality_axes):
        rules = xp.stack(modality_bases[d].compute_centroid_rules(result.scores[d]))
        maps = spaces[d].factors * result.directions[d] @ rules
        paths.append(RidgePath(axes, xp.permute_dims(maps, (2, 1, 0, 3, 4, 5))))
    return paths
