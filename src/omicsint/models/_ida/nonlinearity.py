"""A cheap test of whether networks may improve on a modality's linear candidates.

On the modality's leading principal components, a linear ridge leaves residuals. If its nearest neighbours' residuals
predict a sample's own, the label depends on those components nonlinearly. An interaction of two features need not show
in the leading components, so neighbours are also sought in the pair whose product best predicts the residuals.
"""

from collections.abc import Iterator, Sequence
from math import comb

import numpy as np
from scipy.special import chdtrc

from omicsint._calibration.averaging import calibrate_candidates
from omicsint._data.scaling import compute_spread_factors
from omicsint._engine.krylov import compute_krylov_axes
from omicsint._engine.operators import FeatureOperator
from omicsint._engine.workspace import SplitWorkspace
from omicsint._model_selection.splits import subsample_stratified

MIN_STATISTIC = 3.0
"""Networks are trained if some modality has at least this statistic."""
MIN_EXCESS_NATS = 3.0
MIN_RELATIVE_EXCESS = 0.05
"""The statistic is 0 unless the neighbours' log-likelihood ratio exceeds that of the linear candidates by both.

Least squares leaves a pattern in the residuals of well-separated classes too, which calibration alone removes.
"""
MIN_SAMPLES = 20
MAX_SAMPLES = 1500
MAX_FEATURES = 2000
MAX_PAIRED_FEATURES = 300
"""Pairs of features are tested in a modality of at most this many. In a wider one, networks would not find them."""
MAX_PAIR_P_VALUE = 0.001
"""After a Bonferroni correction."""
COMPONENT_COUNTS = (2, 4, 8, 20)
NEIGHBOR_COUNTS = (5, 15)
NEIGHBOR_WEIGHT = 0.7
"""The fraction of the neighbours' mean residual that corrects a prediction."""
RIDGES = (0.1, 0.003)


def compute_nonlinearity(workspace: SplitWorkspace, index: int, groups: np.ndarray, linear_gain: float) -> float:
    """Return the largest paired z statistic by which neighbours reduce the leave-one-out squared error of a ridge.

    A sample's neighbours belong to other subjects in `groups`. `linear_gain` is the validation log-likelihood ratio of
    the linear candidates of modality `index`, for each effective sample.
    """
    rows = np.flatnonzero(workspace.blocks[index].is_present)
    rows = subsample_stratified(rows, workspace.target.get_strata(), MAX_SAMPLES, workspace.rng)
    subjects = np.unique(groups[rows], return_inverse=True)[1]
    if subjects.max(initial=0) + 1 < MIN_SAMPLES:
        return 0.0
    target = workspace.target.take(rows)
    weights = target.get_sample_weights()
    responses = target.get_basis() - weights @ target.get_basis()
    components = _compute_components(workspace, index, rows)
    counts = sorted({min(count, components.shape[1]) for count in COMPONENT_COUNTS})
    linear_residuals = [_compute_loo_residuals(components[:, :count], responses, weights) for count in counts]
    residuals = min(np.concatenate(linear_residuals), key=lambda values: weights @ np.square(values).sum(1))

    point_sets = [components[:, :count] for count in counts]
    point_sets += _find_interacting_pair(workspace, index, rows, weights[:, None] * residuals)
    corrected = np.array([*_iter_corrected_residuals(point_sets, residuals, weights, subjects)])
    reductions = weights * (np.square(residuals) - np.square(corrected)).sum(-1)
    by_subject = np.array([np.bincount(subjects, values) for values in reductions])
    statistic = float(np.max(by_subject.mean(1) / (by_subject.std(1) + 1e-15)) * np.sqrt(by_subject.shape[1]))
    if statistic < MIN_STATISTIC:
        return statistic
    likelihood = target.fit_likelihood(subjects)
    logits = calibrate_candidates(responses - corrected, likelihood, np.ones(len(rows), dtype=bool))[2]
    linear_nats = linear_gain * likelihood.effective_size
    excess_nats = likelihood.compute_log_likelihood_ratio(logits).max() - linear_nats
    return statistic if excess_nats >= max(MIN_EXCESS_NATS, MIN_RELATIVE_EXCESS * linear_nats) else 0.0


def _iter_corrected_residuals(
    point_sets: Sequence[np.ndarray], residuals: np.ndarray, weights: np.ndarray, subjects: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the (n, K) `residuals` less a fraction of the neighbours' mean, for each set and neighbour count."""
    penalties = np.where(subjects == subjects[:, None], np.float32(np.inf), np.float32(0))
    for points in point_sets:
        neighbors = _find_neighbors(points.astype(np.float32), penalties)
        for n_neighbors in NEIGHBOR_COUNTS:
            indices = neighbors[:, :n_neighbors]
            means = (weights[indices, None] * residuals[indices]).sum(1) / weights[indices, None].sum(1)
            yield residuals - NEIGHBOR_WEIGHT * means


def _find_interacting_pair(
    workspace: SplitWorkspace, index: int, rows: np.ndarray, residuals: np.ndarray
) -> list[np.ndarray]:
    """Return the (n, 2) features whose product best predicts the weighted `residuals`, if it is significant.

    The score statistic of each product has a sandwich variance, and under the null a tail no heavier than chi-squared.
    """
    masks = workspace.feature_masks[index]
    columns = np.arange(workspace.blocks[index].n_features) if masks is None else np.flatnonzero(masks.any(0))
    if not 2 < len(columns) <= MAX_PAIRED_FEATURES:
        return []
    values = workspace.blocks[index].read_rows(rows, columns)
    squares = np.square(values)
    residuals = residuals.astype(np.float32)
    numerators = sum(np.square(values.T * column @ values) for column in residuals.T)
    statistics = np.triu(numerators / (squares.T * np.square(residuals).sum(1) @ squares + 1e-30), 1)
    if chdtrc(1, statistics.max()) * comb(len(columns), 2) > MAX_PAIR_P_VALUE:
        return []
    return [values[:, np.unravel_index(statistics.argmax(), statistics.shape)]]


def _compute_components(workspace: SplitWorkspace, index: int, rows: np.ndarray) -> np.ndarray:
    """Return (n, ≤ 20) leading principal components of the features of largest variance that any split may read."""
    block = workspace.blocks[index]
    masks = workspace.feature_masks[index]
    factors = compute_spread_factors(block.standardizer.sd, "center") * (True if masks is None else masks.any(0))
    columns = None if len(factors) <= MAX_FEATURES else np.sort(np.argpartition(-factors, MAX_FEATURES)[:MAX_FEATURES])
    weights = np.square(factors if columns is None else factors[columns])
    operator = FeatureOperator(block.read_rows(rows, columns), weights[None, None] / max(weights.sum(), 1e-30))
    start = workspace.rng.standard_normal((1, 10, len(rows)))
    axes = compute_krylov_axes([operator], start, np.full((1, len(rows)), 1 / len(rows)), n_steps=5)
    return axes.coordinates[0, 0, ::-1][: min(max(COMPONENT_COUNTS), len(weights))].T


def _compute_loo_residuals(components: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (n_ridges, n, K) leave-one-out residuals of weighted ridge regressions."""
    centered = components - weights @ components
    variances, vectors = np.linalg.eigh(centered.T * weights @ centered)
    coordinates = centered @ vectors
    scaled = coordinates / (variances + np.array(RIDGES)[:, None, None] * variances.sum() + 1e-30)
    leverages = weights * (1 + (scaled * coordinates).sum(-1))
    return (responses - scaled @ (coordinates.T * weights @ responses)) / (1 - leverages[..., None]).clip(1e-6)


def _find_neighbors(points: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return each point's nearest neighbours in order, by squared distance plus the (n, n) `penalties`."""
    distances = penalties + np.square(points).sum(1) - 2 * points @ points.T
    indices = np.argpartition(distances, max(NEIGHBOR_COUNTS))[:, : max(NEIGHBOR_COUNTS)]
    return np.take_along_axis(indices, np.take_along_axis(distances, indices, 1).argsort(1), 1)
