"""Standardisation followed by a rank-based normal transform, which is approximated by a few knots for each feature."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import COVARIATES, Block, Cohort, Indexer
from omicsint._data.standardizer import MAX_ROWS, Standardizer
from omicsint._runtime.backend import Array, get_backend, get_namespace
from omicsint._storable import storable

KNOT_SCORES = np.linspace(-2.4, 2.4, 9)
"""The normal scores of the knots. Each knot is the mean of the training values whose scores are nearest to its own."""
MIN_KNOT_SAMPLES = 3
"""A knot averages at least this many values, so that it discloses no measurement."""
MIN_KNOT_DISTANCE = 0.02
"""In standard deviations. It widens each interval between knots, so that tied values get their middle score."""
MIN_GAP = 0.9
"""In standard deviations. A wider inner interval, such as a strong marker leaves, is higher than the others."""
MIN_SAMPLES = 30
MAX_SAMPLES = 1000
"""With more, outliers hardly matter, while the transform would close the gaps between modes, as between cell types."""
MAX_ENTRIES = 2**23
"""A larger modality is only standardised: the transform would take longer than the rest of its fit."""


@storable("NormalScoreStandardizer")
@dataclass
class NormalScoreStandardizer(Standardizer):
    """Maps standardised values piecewise linearly from `knots` to normal scores, of mean 0 and variance 1."""

    knots: np.ndarray
    """(n_knots, p), non-decreasing."""
    score_mean: np.ndarray
    score_factor: np.ndarray

    @classmethod
    def from_standardizer(cls, standardizer: Standardizer, block: Block) -> "NormalScoreStandardizer":
        """Fit the knots to the samples of the `block` to which `standardizer` was fitted."""
        rows = block.subsample_present(MAX_ROWS)
        knots = np.empty((len(KNOT_SCORES), len(block.features)), dtype=np.float32)
        mean, factor = np.empty((2, len(block.features)), dtype=np.float32)
        for chunk in iter_chunks(len(block.features), 4 * len(rows)):
            values = standardizer.transform_compact(block, rows, chunk)
            is_missing = block.read_missing_mask(rows, chunk)
            counts = (len(rows) - is_missing.sum(0)).clip(1)
            knots[:, chunk] = _compute_knots(np.where(is_missing, np.inf, values), counts)
            scores = _interpolate_scores(values, knots[:, chunk]) * ~is_missing
            mean[chunk] = scores.sum(0, dtype=float) / counts
            sd = np.sqrt(np.square((scores - mean[chunk]) * ~is_missing).sum(0, dtype=float) / counts)
            factor[chunk] = 1 / np.where(sd > 1e-4, sd, np.inf)
        return cls(**vars(standardizer), knots=knots, score_mean=mean, score_factor=factor)

    def _transform_entries(self, entries: Array, columns: Indexer) -> Array:
        xp = get_namespace(entries)
        is_measured = ~xp.isnan(entries)
        scores = _interpolate_scores(super()._transform_entries(entries, columns), self.knots[:, columns])
        mean, factor = (get_backend(entries).asarray(array[columns]) for array in (self.score_mean, self.score_factor))
        return xp.astype((scores - mean) * factor * is_measured, xp.float64)


def fit_normal_scores(cohort: Cohort, standardizers: dict[str, Standardizer] | None = None) -> dict[str, Standardizer]:
    """Return each modality's robust standardiser, with the normal transform if the modality's size allows it."""
    fitted = dict(standardizers or {mod: Standardizer.fit(block, robust=True) for mod, block in cohort.blocks.items()})
    for mod, block in cohort.blocks.items():
        n_samples = block.is_present.sum()
        is_small = n_samples <= MAX_SAMPLES and n_samples * len(block.features) <= MAX_ENTRIES
        if mod != COVARIATES and n_samples >= MIN_SAMPLES and is_small:
            fitted[mod] = NormalScoreStandardizer.from_standardizer(fitted[mod], block)
    return fitted


def _compute_knots(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the knots of (n, p) `values`, of which `counts` in each column are finite and the others +inf."""
    sorted_values = np.sort(np.ascontiguousarray(values.T))
    sums = np.zeros((values.shape[1], len(values) + 1))
    np.cumsum(np.where(np.isfinite(sorted_values), sorted_values, 0), axis=1, dtype=float, out=sums[:, 1:])
    edges = counts[:, None] * np.r_[0, ndtr((KNOT_SCORES[1:] + KNOT_SCORES[:-1]) / 2), 1]
    starts = np.minimum(edges[:, :-1], counts[:, None] - MIN_KNOT_SAMPLES).clip(0).astype(int)
    stops = np.minimum(np.maximum(np.ceil(edges[:, 1:]), starts + MIN_KNOT_SAMPLES), counts[:, None]).astype(int)
    means = (np.take_along_axis(sums, stops, 1) - np.take_along_axis(sums, starts, 1)) / (stops - starts)
    return np.maximum.accumulate(means.T)


def _interpolate_scores(values: Array, knots: np.ndarray) -> Array:
    """Return, in float32, the summed heights of the intervals between `knots` below each value, and part of its own."""
    xp = get_namespace(values)
    widths = np.diff(knots, axis=0) + MIN_KNOT_DISTANCE
    heights = np.ones_like(widths)
    heights[1:-1] = np.maximum(widths[1:-1] / MIN_GAP, 1) ** 2
    lows, slopes, heights = map(
        get_backend(values).asarray, (knots[:-1] - MIN_KNOT_DISTANCE / 2, heights / widths, heights)
    )
    values = xp.astype(values, xp.float32, copy=False)
    scores = xp.zeros_like(values)
    ramp = xp.empty_like(values)
    for low, slope, height in zip(lows, slopes, heights, strict=True):
        xp.subtract(values, low, out=ramp)
        ramp *= slope
        scores += xp.minimum(ramp, height, out=ramp).clip(0)
    return scores
