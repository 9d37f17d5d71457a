"""The linear candidates of a workspace: one for each scaling of the features, penalty and decision rule.

In shapes, C counts candidates, S splits, n samples, m validation samples, p features and K outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from omicsint._data.scaling import SCALINGS, compute_split_factors
from omicsint._engine.operators import FeatureOperator
from omicsint._engine.ridge_path import RidgePath, count_axes, fit_ridge_paths
from omicsint._engine.workspace import SplitWorkspace
from omicsint._runtime.backend import Array, ArrayBackend, get_backend, to_numpy

MAX_BATCH_ENTRIES = 2**22
"""Scalings are fitted together as long as their Krylov bases have at most this many entries."""
RULE_SUFFIXES = ("", ", within-class distance")


class _ScaledFeatures(NamedTuple):
    """The `columns` of a modality that some scalings use, and their kernels."""

    columns: np.ndarray | slice
    operator: FeatureOperator


@dataclass
class LinearCandidates:
    """One modality's candidates, ordered by scaling, penalty and rule."""

    names: list[str]
    scalings: list[str]
    validation_scores: np.ndarray
    """(C, m, K)."""
    values: Array
    """The (n, p) standardised features of the workspace's subsample."""
    _batches: list[tuple[list[_ScaledFeatures], RidgePath]]

    def compute_affine_map(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (p, K) weight and (K,) bias of the splits' mean score, summed with the (C,) `factors`."""
        n_outputs = self.validation_scores.shape[-1]
        weight = np.zeros((self.values.shape[1], n_outputs), dtype=np.float32)
        bias = np.zeros(n_outputs)
        for (groups, path), path_factors in zip(self._batches, self._split_factors(factors), strict=True):
            coefficients, biases = path.compute_expansions(path_factors / path.maps.shape[3])
            bias += to_numpy(biases.sum((0, 1)))
            for columns, operator in groups:
                count = len(operator.weights)
                weight[columns] += to_numpy(operator.to_feature_space(coefficients[:count])).T
                coefficients = coefficients[count:]
        return weight, bias

    def predict_splits(self, factors: np.ndarray) -> Array:
        """Return each split's (S, n, K) scores of the workspace's subsample, summed with the (C,) `factors`."""
        pairs = zip(self._batches, self._split_factors(factors), strict=True)
        return sum(path.predict_splits(path_factors) for (_, path), path_factors in pairs)

    def _split_factors(self, factors: np.ndarray) -> list[np.ndarray]:
        shapes = [path.maps.shape[:3] for _, path in self._batches]
        return np.split(factors.reshape(-1, *shapes[0][1:]), np.cumsum([shape[0] for shape in shapes[:-1]], dtype=int))


def fit_linear_candidates(
    workspace: SplitWorkspace, scalings: Sequence[str], ridges: Sequence[float], *, rho: float, backend: ArrayBackend
) -> list[LinearCandidates]:
    """Return each modality's candidates. The modalities are coupled by the IDA objective, with weight `rho`."""
    samples, splits = workspace.decomposition_subsample
    target = workspace.target.take(samples)
    values = [workspace.read_subsample(block, backend=backend) for block in workspace.blocks]
    is_present = [block.is_present[samples] for block in workspace.blocks]
    is_train = np.zeros((len(splits), len(samples)), dtype=bool)
    for mask, train in zip(is_train, splits.train, strict=True):
        mask[train] = True
    statistics = [
        target.compute_association(matrix, is_train & mask) if any(map(SCALINGS.get, scalings)) else np.empty(0)
        for matrix, mask in zip(values, is_present, strict=True)
    ]

    batch_size = max(MAX_BATCH_ENTRIES // (is_train.size * count_axes(target)), 1)
    ranks = [block.n_features for block in workspace.blocks]
    batches: list[list[tuple[list[_ScaledFeatures], RidgePath]]] = [[] for _ in values]
    for start in range(0, len(scalings), batch_size):
        batch = scalings[start : start + batch_size]
        groups = [_scale_features(workspace, d, values[d], statistics[d], batch) for d in range(len(values))]
        operators = [[group.operator for group in modality_groups] for modality_groups in groups]
        paths = fit_ridge_paths(
            operators, target, splits, is_present=is_present, max_ranks=ranks, ridges=ridges, rho=rho
        )
        for d, path in enumerate(paths):
            batches[d].append((groups[d], path))
        workspace.update_progress(len(batch))

    candidates = []
    for matrix, modality_batches in zip(values, batches, strict=True):
        scores = np.concatenate([path.predict_validation(splits) for _, path in modality_batches])
        settings = [
            (scaling, ridge, rule) for scaling in scalings for ridge in ridges for rule in range(scores.shape[2])
        ]
        names = [f"linear, {scaling}, ridge {ridge:g}{RULE_SUFFIXES[rule]}" for scaling, ridge, rule in settings]
        scores = scores.reshape(len(names), *scores.shape[3:])
        candidates.append(LinearCandidates(names, [row[0] for row in settings], scores, matrix, modality_batches))
    return candidates


def _scale_features(
    workspace: SplitWorkspace, index: int, values: Array, statistics: np.ndarray, scalings: Sequence[str]
) -> list[_ScaledFeatures]:
    """Return the kernels of modality `index`. Scalings that read labels share an operator, and so do the others."""
    backend = get_backend(values)
    sd = workspace.blocks[index].standardizer.sd
    masks = workspace.feature_masks[index]
    groups = []
    for _, group in groupby(scalings, lambda scaling: SCALINGS[scaling] > 0):
        factors = np.array([np.atleast_2d(compute_split_factors(sd, name, statistics, masks)) for name in group])
        weights = np.square(factors, out=factors)
        weights /= weights.sum(-1, keepdims=True).clip(1e-30)
        is_used = weights.any(axis=(0, 1))
        if 0 < is_used.mean() < 0.75:  # Otherwise a copy of the columns in use would cost more than it saves.
            columns = np.flatnonzero(is_used)
            operator = FeatureOperator(values[:, backend.asarray(columns)], backend.asarray(weights[..., columns]))
            groups.append(_ScaledFeatures(columns, operator))
        else:
            groups.append(_ScaledFeatures(slice(None), FeatureOperator(values, backend.asarray(weights))))
    return groups
