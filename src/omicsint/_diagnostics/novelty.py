"""Detection of samples that lie far outside the training samples of a modality.

A sample's distance is the mean absolute value of its standardised features. The limits come from the training samples'
distances, each computed against the other subjects as a new sample's would be.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from omicsint._arrays import iter_chunks, subsample_features
from omicsint._data.cohort import Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.standardizer import Standardizer
from omicsint._errors import format_names, warn
from omicsint._model_selection.splits import subsample_stratified
from omicsint._storable import storable

MAX_FEATURES = 256
MAX_SAMPLES = 400
MIN_SUBJECTS = 6
MAX_Z_IN_RANGE = 3.0
MAX_Z_OUT_OF_RANGE = 12.0
"""The largest contribution of one value, in standard deviations, inside and outside the training range."""
RANGE_STEP = 0.5
"""In standard deviations. The exact range would disclose two measurements of each feature."""
MARGIN_FACTOR = 1.8
"""The limit exceeds the median distance by this many times as much as the farthest training samples do."""
MIN_RELATIVE_MARGIN = 0.3
"""It also exceeds the median by at least this fraction."""
NOISE_SCALE = 4.5
"""And by at least this over the square root of the number of values, as the mean of a few has a large variance."""
COLLAPSE_RATIO = 4.0
"""A sample this many times nearer to the centre than any training sample is on another scale."""
MIN_COLLAPSE_FEATURES = 20


@storable("NoveltyDetector")
@dataclass
class NoveltyDetector:
    """The distribution of the training samples' distances, in a subsample of the features of one modality."""

    columns: np.ndarray
    standardizer: Standardizer
    """Its bounds hold the training range, widened to multiples of `RANGE_STEP`, and are not applied."""
    min_distance: float
    median_distance: float
    margin: float
    noise_scale: float

    @classmethod
    def fit(cls, dataset: SupervisedDataset, mod: str) -> Self | None:
        """Fit to the training samples. Return None if there are too few subjects, or no numeric feature varies."""
        block = dataset.cohort.blocks[mod]
        strata = dataset.target.get_strata()
        rows = subsample_stratified(np.flatnonzero(block.is_present), strata, MAX_SAMPLES, np.random.default_rng(0))
        subject_codes, subjects = np.unique(dataset.groups[rows], return_inverse=True)
        columns = subsample_features(block.features, MAX_FEATURES + len(block.indicators))
        columns = columns[~block.features[columns].isin(list(block.indicators))]
        columns = columns[subsample_features(block.features[columns], MAX_FEATURES)]
        if len(subject_codes) < MIN_SUBJECTS or not len(columns):
            return None
        entries = block.read_dense(rows, columns)
        initial = Standardizer.fit(Block.from_array(entries), robust=True)
        values = _standardize_unclipped(initial, entries)
        filled = np.where(np.isnan(values), 0, values)
        powers = np.array([~np.isnan(values), filled, filled**2])
        high, high_of_others = _compute_maxima(values, subjects)
        negated_low, negated_low_of_others = _compute_maxima(-values, subjects)
        totals = powers.sum(axis=1)
        membership = sparse.csr_array(np.arange(len(subject_codes))[:, None] == subjects, dtype=float)
        subject_totals = np.array([membership @ power for power in powers])
        mean, sd = (moment[subjects] for moment in _compute_moments(*(totals[:, None] - subject_totals)))
        is_in_range = (values <= high_of_others) & (-values <= negated_low_of_others)
        distances, counts = _compute_distances((values - mean) / np.where(sd > 0, sd, np.nan), is_in_range)
        if not counts.any():
            return None

        mean, sd = _compute_moments(*totals)
        low, high = (np.where(sd > 0, bound - mean, 0) / np.where(sd > 0, sd, np.inf) for bound in (-negated_low, high))
        low = np.floor(low / RANGE_STEP) * RANGE_STEP
        high = np.ceil(high / RANGE_STEP) * RANGE_STEP
        standardizer = Standardizer(initial.log_unit, low, high, initial.mean + mean * initial.sd, sd * initial.sd)
        distances = distances[counts > 0]
        strata = strata[rows][counts > 0]
        median = float(np.median(distances))
        upper_quantile = max(np.quantile(distances[strata == stratum], 0.98) for stratum in np.unique(strata))
        inflation = 1 + 10 / len(subject_codes)
        margin = max(MARGIN_FACTOR * (upper_quantile - median), MIN_RELATIVE_MARGIN * median) * inflation
        return cls(columns, standardizer, float(distances.min()), median, float(margin), NOISE_SCALE * inflation)

    def score_samples(self, block: Block) -> np.ndarray:
        """Return scores that are near 0 for a typical sample and above 1 for an outlier; NaN without any value."""
        scores = np.full(len(block.row_indices), np.nan)
        rows = np.flatnonzero(block.is_present)
        for chunk in iter_chunks(len(rows), len(self.columns)):
            values = _standardize_unclipped(self.standardizer, block.read_dense(rows[chunk], self.columns))
            is_in_range = (self.standardizer.low - 1e-9 <= values) & (values <= self.standardizer.high + 1e-9)
            distances, counts = _compute_distances(values, is_in_range)
            margins = np.maximum(self.margin, self.noise_scale / np.sqrt(counts.clip(1)))
            excess = (distances - self.median_distance) / margins
            collapse = (self.min_distance - distances) / max(self.min_distance * (1 - 1 / COLLAPSE_RATIO), 1e-12)
            score = np.maximum(excess, collapse * (counts >= MIN_COLLAPSE_FEATURES)).clip(0)
            scores[rows[chunk]] = np.where(counts > 0, score, np.nan)
        return scores


def warn_of_outliers(novelty: pd.DataFrame) -> None:
    """Name, for each modality, the samples whose score is above 1."""
    outliers = {mod: novelty.index[scores.to_numpy() > 1] for mod, scores in novelty.items()}
    listing = "; ".join(
        f"{len(names)} in {mod!r} ({format_names(names)})" for mod, names in outliers.items() if len(names)
    )
    if listing:
        warn(
            f"Samples lie far outside the training data: {listing}. Do not rely on their predictions. Check that "
            "units, logs, normalisation and feature names are as in training, and the batch and tissue."
        )


def _standardize_unclipped(standardizer: Standardizer, entries: np.ndarray) -> np.ndarray:
    """Standardise without clipping, with NaN for missing values and constant features."""
    unbounded = replace(standardizer, low=standardizer.low - np.inf, high=standardizer.high + np.inf)
    values = unbounded(Block.from_array(entries), slice(None)).clip(-1e9, 1e9)
    return np.where(np.isnan(entries) | (standardizer.sd == 0), np.nan, values)


def _compute_moments(count: np.ndarray, total: np.ndarray, sum_of_squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation, which is 0 for fewer than `MIN_SUBJECTS - 1` values."""
    mean = total / count.clip(1)
    variance = sum_of_squares / count.clip(1) - mean**2
    return mean, np.sqrt(np.where((count >= MIN_SUBJECTS - 1) & (variance > 1e-9), variance, 0))


def _compute_maxima(values: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's maximum, and for each entry the maximum over the other subjects."""
    values = np.fmax(values, -np.inf)
    maxima = values.max(axis=0)
    has_maximum = subjects[:, None] == subjects[(values == maxima).argmax(axis=0)]
    return maxima, np.where(has_maximum, np.where(has_maximum, -np.inf, values).max(axis=0), maxima)


def _compute_distances(values: np.ndarray, is_in_range: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's distance, and its number of measured values."""
    counts = (~np.isnan(values)).sum(axis=1)
    capped = np.minimum(np.abs(values), np.where(is_in_range, MAX_Z_IN_RANGE, MAX_Z_OUT_OF_RANGE))
    return np.nansum(capped, axis=1) / counts.clip(1), counts
