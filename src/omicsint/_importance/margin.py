"""The margin score: the part of the out-of-bag margin that depends on a feature's information.

An out-of-bag sample i is interpolated linearly to another, i', and the margin of i's class decreases along the path.
With G the margin's gradient on that path, δ = x_i − x_i' and Σ the in-bag correlations of the features,

    score_j = E[δ_j (Σ G)_j].

Without Σ the scores sum to the total decrease, which correlated features would divide among them. With it, the other
features change with feature j as far as they correlate with it, so each of ten copies scores as one would alone.

Σ G needs only the margin's directional derivatives towards the in-bag samples. So score_j = x_oob,j' Q x_bag,j for one
(n_oob, n_in_bag) matrix Q of slopes, which any model can supply by finite differences.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._importance.replicates import BootstrapReplicate, Importances, ReplicateSampler
from omicsint._model_selection.splits import Splits, subsample_stratified
from omicsint._nn.layers import Encoder, Network
from omicsint._runtime.backend import Array, get_backend, get_namespace, iter_column_chunks, to_numpy
from omicsint._targets.base import Target
from omicsint._targets.classes import require_classes

MAX_SCORED_SAMPLES = 1000
"""A replicate is scored on at most this many out-of-bag samples, and as many in-bag samples."""
MIN_VARIANCE = 0.25
"""The floor of a standardised feature's in-bag variance, by which its score is divided."""
N_GRADIENT_PATHS = 2000
N_FINITE_DIFFERENCE_PATHS = 500
N_DIRECTIONS = 4
"""The number of in-bag samples towards which finite differences are taken on each path."""
STEP_SIZE = 0.4
"""The step of a finite difference, as a fraction of the distance. It is large enough to cross a forest's splits."""


class InterpolationPaths:
    """About `n_paths` line segments, equally many from and to each out-of-bag sample, with a random point on each.

    Attributes
    ----------
    start_indices
        Each path's first end, as an index into `oob_indices`.
    points, differences
        (n_paths, n_oob) coefficients of the samples: for the random point, and for the start minus the other end.
    contrasts
        (n_paths, K): the map from logits to the margin of the start's class, times the path's weight.
    """

    def __init__(self, target: Target, replicate: BootstrapReplicate, n_paths: int = N_GRADIENT_PATHS) -> None:
        rng = replicate.rng
        codes = require_classes(target).codes
        self.oob_indices = subsample_stratified(replicate.oob_indices, codes, MAX_SCORED_SAMPLES, rng)
        self.in_bag_indices = subsample_stratified(np.unique(replicate.in_bag_indices), codes, MAX_SCORED_SAMPLES, rng)
        n_oob = len(self.oob_indices)
        n_rounds = ceil(n_paths / n_oob)
        self.start_indices = np.tile(np.arange(n_oob), n_rounds)
        starts = sparse.eye_array(n_oob, format="csr")[self.start_indices]
        ends = sparse.eye_array(n_oob, format="csr")[np.concatenate([rng.permutation(n_oob) for _ in range(n_rounds)])]
        fractions = (np.repeat(np.arange(n_rounds), n_oob) + rng.random(n_rounds * n_oob)) / n_rounds
        self.points = sparse.csr_array(starts * fractions[:, None] + ends * (1 - fractions)[:, None])
        self.differences = starts - ends
        self.contrasts = _compute_contrasts(target.take(self.oob_indices))[self.start_indices] / n_rounds


def compute_margin_scores(sampler: ReplicateSampler, paths: InterpolationPaths, slopes: np.ndarray) -> Importances:
    """Return each modality's scores from the matrix Q."""
    scores = {mod: np.empty(len(block.features)) for mod, block in sampler.blocks.items()}
    for mod, values in scores.items():
        for chunk in iter_chunks(len(values), len(paths.in_bag_indices) // 4):
            oob = sampler.read_standardized(mod, paths.oob_indices, chunk)
            in_bag = sampler.read_standardized(mod, paths.in_bag_indices, chunk)
            values[chunk] = compute_column_scores(slopes, oob, in_bag)
    return scores


def compute_column_scores(slopes: np.ndarray, oob: np.ndarray, in_bag: np.ndarray) -> np.ndarray:
    """Return the scores of some columns, from Q and their standardised out-of-bag and in-bag entries."""
    scores = np.empty(in_bag.shape[1])
    slopes = slopes.astype(np.float32)
    for chunk in iter_chunks(*in_bag.shape[::-1]):
        centered = in_bag[:, chunk] - in_bag[:, chunk].mean(0)
        squares = np.einsum("ij,ij->j", centered, centered).clip(MIN_VARIANCE * len(in_bag))
        scores[chunk] = np.einsum("ij,ij->j", slopes @ centered, oob[:, chunk]) / squares
    return scores


def compute_linear_margin_scores(
    target: Target, splits: Splits, logits: Sequence[Array], is_present: Sequence[np.ndarray], values: Sequence[Array]
) -> list[np.ndarray]:
    """Return each modality's (S, p) scores of S linear models, whose validation samples are the out-of-bag ones.

    A linear model's gradient is constant, so Q is the sum over the modalities of the centred out-of-bag contrasts times
    the in-bag (S, n, K) `logits`. All replicates are then scored by a few products with the (n, p) `values`.
    """
    backend = get_backend(values[0])
    xp = get_namespace(values[0])
    contrasts = np.zeros((len(splits), len(logits), target.n_outputs, len(target)), dtype=np.float32)
    in_bag = np.zeros((len(splits), len(target)), dtype=np.float32)
    for split, (train, oob) in enumerate(zip(splits.train, splits.validation, strict=True)):
        masked = _compute_contrasts(target.take(oob)).T * np.array(is_present)[:, None, oob]
        contrasts[split][..., oob] = masked - masked.mean(-1, keepdims=True)
        in_bag[split, train] = 1
    masks = backend.asarray(in_bag)
    sizes = masks.sum(-1)[:, None]
    responses = [scores.mT * backend.asarray(mask) for scores, mask in zip(logits, is_present, strict=True)]
    centered = xp.astype(xp.concat(responses, axis=1), xp.float32) * masks[:, None]
    centered -= masks[:, None] * (centered.sum(-1) / sizes)[..., None]
    left = backend.asarray(contrasts.reshape(-1, len(target)))

    def score_columns(entries: Array) -> Array:
        products = (left @ entries) * (centered.reshape(left.shape) @ entries)
        squares = masks @ (entries * entries) - (masks @ entries) ** 2 / sizes
        return products.reshape(len(splits), -1, entries.shape[1]).sum(1) / xp.maximum(squares, MIN_VARIANCE * sizes)

    chunks = [[score_columns(entries) for _, entries in iter_column_chunks(matrix)] for matrix in values]
    return [to_numpy(xp.concat(parts, axis=1)) for parts in chunks]


def _compute_contrasts(target: Target) -> np.ndarray:
    """Return the (n, K) maps from logits to the margin of each sample's class, times the sample's weight."""
    margins = (target.get_basis() * target.n_outputs - 1) / (target.n_outputs - 1)
    return margins * target.get_sample_weights()[:, None]


def compute_network_slopes(
    paths: InterpolationPaths, networks: Sequence[Network], oob: np.ndarray, in_bag: np.ndarray, is_present: np.ndarray
) -> np.ndarray:
    """Return one modality's term of Q, by back-propagation through `networks`, whose sum is its logits.

    `oob` and `in_bag` are the networks' inputs, and `is_present` marks the samples, of all, that have the modality.
    """
    slopes = np.zeros((len(oob), len(in_bag)))
    contrasts = (paths.contrasts * is_present[paths.oob_indices[paths.start_indices], None]).astype(np.float32)
    for network in networks:
        columns = slice(None) if network.columns is None else network.columns
        first, *later = network.layers
        for member, first_weight in enumerate(first.weight):
            # The first layer is linear, so the interpolation can follow it.
            units = (paths.points @ (oob[:, columns] @ first_weight) + first.bias[member]).astype(np.float32)
            derivatives = [np.where(units > 0, np.float32(1), np.float32(first.slope))]
            weights = [layer.weight[member].astype(np.float32) for layer in later]
            for layer, weight in zip(later, weights, strict=True):
                units = (units * derivatives[-1]) @ weight + layer.bias[member].astype(np.float32)
                derivatives.append(np.where(units > 0, np.float32(1), np.float32(layer.slope)))
            gradient = contrasts * derivatives.pop()
            for weight in reversed(weights):
                gradient = (gradient @ weight.T) * derivatives.pop()
            slopes += (paths.differences.T @ gradient) @ (in_bag[:, columns] @ first_weight).T / len(first.weight)
    return slopes


def compute_encoder_slopes(paths: InterpolationPaths, encoders: Mapping[str, Encoder], cohort: Cohort) -> np.ndarray:
    """Return Q for a fitted model whose logits are the sum of one encoder for each modality."""
    slopes = np.zeros((len(paths.oob_indices), len(paths.in_bag_indices)))
    for mod, encoder in encoders.items():
        block = cohort.blocks[mod]
        networks = [network.compose_affine(encoder.to_logits.weight) for network in encoder.networks]
        oob, in_bag = (encoder.standardizer(block, rows) for rows in (paths.oob_indices, paths.in_bag_indices))
        slopes += compute_network_slopes(paths, networks, oob, in_bag, block.is_present)
    return slopes


def estimate_slopes(
    paths: InterpolationPaths, predict_proba: Callable[[Cohort], np.ndarray], cohort: Cohort, rng: np.random.Generator
) -> np.ndarray:
    """Return Q for any model, by finite differences of its predictions for convex combinations of samples.

    Each path is differenced towards only `N_DIRECTIONS` samples. The logits of the in-bag samples serve as a control
    variate, which is known for all of them, so that a linear model's Q is exact.
    """
    n_paths = len(paths.start_indices)
    n_in_bag = len(paths.in_bag_indices)
    directions = np.resize(rng.permutation(n_in_bag), n_paths * N_DIRECTIONS)
    path_indices = np.repeat(np.arange(n_paths), N_DIRECTIONS)
    steps = sparse.eye_array(n_in_bag, format="csr")[directions] * STEP_SIZE
    mixtures = sparse.hstack([paths.points[path_indices] * (1 - STEP_SIZE), steps]).tocsr()
    samples = cohort.take(np.r_[paths.oob_indices, paths.in_bag_indices])
    proba = _predict_mixtures(predict_proba, samples, mixtures, paths.start_indices[path_indices])
    observed = _subtract_mean(_to_logits(proba).reshape(n_paths, N_DIRECTIONS, -1) / STEP_SIZE)
    in_bag_logits = _to_logits(predict_proba(cohort.take(paths.in_bag_indices)))
    control = _subtract_mean(in_bag_logits[directions].reshape(observed.shape))
    factor = (observed * control).sum() / max(np.square(control).sum(), 1e-300)
    residuals = np.einsum("lpk,lk->lp", observed - factor * control, paths.contrasts)
    residuals = residuals.ravel() * (n_in_bag - 1) / (N_DIRECTIONS - 1)
    sampled = paths.differences.T @ sparse.csr_array((residuals, (path_indices, directions)), (n_paths, n_in_bag))
    return sampled.toarray() + factor * (paths.differences.T @ paths.contrasts) @ in_bag_logits.T


def _predict_mixtures(
    predict_proba: Callable[[Cohort], np.ndarray], cohort: Cohort, mixtures: sparse.csr_array, starts: np.ndarray
) -> np.ndarray:
    """Predict `mixtures @ samples`. Each has the modalities of its sample in `starts`; NaN is imputed by the mean."""
    imputed = {}
    for mod, block in cohort.blocks.items():
        values = block.read_dense()
        is_missing = np.isnan(values)
        imputed[mod] = np.where(is_missing, np.nansum(values, axis=0) / (~is_missing).sum(0).clip(1), values)
    proba = []
    for chunk in iter_chunks(len(starts), cohort.shape[1] // 16):
        blocks = {}
        for mod, block in cohort.blocks.items():
            rows = np.where(block.is_present[starts[chunk]], np.arange(len(starts[chunk])), -1)
            blocks[mod] = replace(block, values=mixtures[chunk] @ imputed[mod], row_indices=rows)
        proba.append(predict_proba(Cohort(cohort.samples[starts[chunk]], blocks)))
    return np.vstack(proba)


def _to_logits(proba: np.ndarray) -> np.ndarray:
    return _subtract_mean(np.log(proba.clip(1e-12)))


def _subtract_mean(values: np.ndarray) -> np.ndarray:
    return values - values.mean(1, keepdims=True)
