"""Checksums that identify a sample, tolerate rounding, and do not reveal its measurements.

A checksum is the phase of a feature: its value modulo a period that is small against its spread, quantised to
`LEVEL_COUNT` levels. Values throughout the feature's range share each level. That fails for a feature with few distinct
values, so such features are summed, with random weights, until the sum has many.

References
----------
Boufounos and Rane (2011). Secure binary embeddings for privacy preserving nearest neighbors.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block
from omicsint._storable import storable

LEVEL_COUNT = 32
MAX_CHECKSUMS = 64
MAX_FEATURES = 2048
TERM_COUNTS = (1, 2, 4, 8, 16, 64)
"""The numbers of features in one sum that are tried."""
MAX_TIE_PROBABILITY = 1 / (8 * LEVEL_COUNT)
"""Two samples have an equal sum with at most this probability, so that about 8 values or more share a level."""
MIN_VALUE_COUNT = 6
MIN_VALUE_SHARE = 0.25
"""A sum must be measured and non-zero in `MIN_VALUE_COUNT` samples, and in this fraction of them."""
MIN_KEY_VALUE_SHARE = 0.7
"""That fraction above `MAX_EXHAUSTIVE_SAMPLES`, where a lookup needs several adjacent checksums."""
PERIOD_SHARE = 0.2
"""The period is the length of the shortest interval that holds this fraction of the samples."""
TOLERANCES = (1 / LEVEL_COUNT, 1 / 8)
"""A phase agrees with a level within this distance of its centre. The second allows for coarse rounding."""
MIN_AGREEMENT = 0.5
"""A match needs this fraction of the checksums to agree, since features that repeat one another agree together."""
MIN_SUM_AGREEMENT = 0.95
"""The same for sums of several features, many of which are equal in samples with few non-zero or altered features."""
FALSE_MATCH_RATE = 1e-4
"""The probability that an independent sample matches any of the training samples."""
MAX_EXHAUSTIVE_SAMPLES = 16_384
"""With more training samples than this, candidates are looked up by exact levels, in near-linear time."""


class PhaseComparison(NamedTuple):
    """The (m, k) phases of new samples, the (n, k) levels of the training samples, and the (k,) required agreement."""

    phases: np.ndarray
    levels: np.ndarray
    min_agreement: np.ndarray

    def match_any_row(self) -> np.ndarray:
        """Mark the new samples that agree, beyond chance, with some training sample."""
        is_exhaustive = len(self.levels) <= MAX_EXHAUSTIVE_SAMPLES
        is_match = np.zeros(len(self.phases), dtype=bool)
        for rows, training_rows in self._find_nearest_rows() if is_exhaustive else self._find_rows_by_key():
            is_pending = ~is_match[rows]
            p_values = self.compute_p_values(rows[is_pending], training_rows[is_pending])
            is_match[rows[is_pending]] = p_values * len(self.levels) <= FALSE_MATCH_RATE
        return is_match

    def compute_p_values(self, rows: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
        """Return, for each pair, the probability that uniform phases agree as often, at the better of `TOLERANCES`."""
        differences = self.phases[rows] - _get_level_centers(self.levels[training_rows])
        distances = np.abs(differences - np.rint(differences))
        is_compared = ~np.isnan(distances)
        required_counts = is_compared @ self.min_agreement
        p_values = np.ones(len(rows))
        for tolerance in TOLERANCES:
            agreement_counts = (distances <= tolerance).sum(axis=1)
            tail = bdtrc(agreement_counts - 1, is_compared.sum(axis=1), 2 * tolerance)
            p_values = np.minimum(p_values, np.where(agreement_counts >= required_counts, tail, 1))
        return p_values

    def _find_nearest_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield new samples, and for each the training sample with the largest sum of cosines of the differences."""

        def embed_phases(phases: np.ndarray) -> np.ndarray:
            return np.nan_to_num(np.hstack([np.cos(2 * np.pi * phases), np.sin(2 * np.pi * phases)]))

        training_points = embed_phases(_get_level_centers(self.levels))
        rows = np.arange(len(self.phases))
        for chunk in iter_chunks(len(rows), max(training_points.shape)):
            yield rows[chunk], (embed_phases(self.phases[chunk]) @ training_points.T).argmax(axis=1)

    def _find_rows_by_key(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield new samples, and for each a training sample with the same levels in a few adjacent checksums."""
        width = int(np.ceil(np.log(len(self.levels)) / np.log(LEVEL_COUNT))) + 1
        powers = LEVEL_COUNT ** np.arange(width)
        for start in range(0, self.levels.shape[1] - width + 1, 2):
            columns = slice(start, start + width)
            keys, key_rows = np.unique(self.levels[:, columns] @ powers, return_index=True)
            indices = pd.Index(keys).get_indexer(_quantize_phases(self.phases[:, columns]) @ powers)
            rows = np.flatnonzero(indices >= 0)
            yield rows, key_rows[indices[rows]]


@storable("Checksums")
@dataclass
class Checksums:
    """The k checksums of each of n training samples, in some features of one modality."""

    mod: str
    features: np.ndarray
    """The names of the terms of all sums, in the order of `weights.ravel()`."""
    weights: np.ndarray
    """(k, n_terms), divided by the period."""
    levels: np.ndarray
    """(n, k). The level of a missing or zero sum is random, so that it does not show which features were detected."""

    @classmethod
    def fit(cls, mod: str, block: Block, columns: np.ndarray, rows: np.ndarray) -> Self | None:
        """Choose sums of the features `columns` on the samples `rows`. Return None if all have too few values."""
        features = np.empty(0, dtype=object)
        weights = np.empty((0, 1))
        min_share = MIN_VALUE_SHARE if len(block.row_indices) <= MAX_EXHAUSTIVE_SAMPLES else MIN_KEY_VALUE_SHARE
        for n_terms in TERM_COUNTS:
            n_sums = min(MAX_CHECKSUMS, min(len(columns), MAX_FEATURES) // n_terms)
            if len(weights) >= n_sums / 2:
                break
            candidates = columns[np.arange(n_sums * n_terms) * len(columns) // (n_sums * n_terms)]
            is_usable, candidate_weights = _fit_weights(block.read_dense(rows, candidates), n_terms, min_share)
            if is_usable.sum() > len(weights):
                features = block.features[candidates[is_usable.repeat(n_terms)]].to_numpy(dtype=object)
                weights = candidate_weights
        if not len(weights):
            return None
        checksums = cls(mod, features, weights, np.empty(0))
        phases = checksums._compute_phases(block)
        # The seed depends on the data: a known seed would tell the random levels from the others.
        rng = np.random.default_rng(zlib.crc32(phases.data))
        random_levels = rng.integers(LEVEL_COUNT, size=phases.shape, dtype=np.uint8)
        checksums.levels = np.where(np.isnan(phases), random_levels, _quantize_phases(phases))
        return checksums

    def compare_samples(self, block: Block) -> PhaseComparison:
        """Return the comparison of the samples of `block` with the training samples."""
        min_agreement = MIN_AGREEMENT if self.weights.shape[1] == 1 else MIN_SUM_AGREEMENT
        return PhaseComparison(self._compute_phases(block), self.levels, np.full(len(self.weights), min_agreement))

    def _compute_phases(self, block: Block) -> np.ndarray:
        """Return (n_samples, k) phases from 0 to 1; NaN where the sum is zero, or a feature is missing or absent."""
        phases = np.full((len(block.row_indices), len(self.weights)), np.nan, dtype=np.float32)
        columns = block.features.get_indexer(self.features)
        rows = np.flatnonzero(block.is_present)
        for chunk in iter_chunks(len(rows), len(columns)):
            values = block.read_dense(rows[chunk], columns.clip(0))
            values[:, columns < 0] = np.nan
            sums = _sum_terms(values, self.weights)
            with np.errstate(invalid="ignore"):
                phases[rows[chunk]] = np.where(sums == 0, np.nan, sums - np.floor(sums))
        return phases


def _quantize_phases(phases: np.ndarray) -> np.ndarray:
    """Return the level of each phase, and 0 for NaN."""
    return (np.nan_to_num(phases) * LEVEL_COUNT).astype(np.uint8) % LEVEL_COUNT


def _get_level_centers(levels: np.ndarray) -> np.ndarray:
    return (levels.astype(np.float32) + 0.5) / LEVEL_COUNT


def _sum_terms(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ikt,kt->ik", values.reshape(len(values), *weights.shape), weights)


def _fit_weights(values: np.ndarray, n_terms: int, min_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return which sums of `n_terms` adjacent columns have many distinct values, and the weights of those."""
    ranges = np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0)
    weights = np.random.default_rng(0).uniform(1, 2, len(ranges)) / np.where(ranges > 1e-300, ranges, np.inf)
    weights = weights.reshape(-1, n_terms)
    sums = _drop_copies(_sum_terms(values, weights))
    sums = np.sort(np.where(sums == 0, np.nan, sums), axis=0)
    counts = (~np.isnan(sums)).sum(axis=0)

    ranks = np.arange(len(sums))[:, None]
    is_run_start = np.diff(sums, axis=0, prepend=np.nan) != 0
    tie_counts = (ranks - np.maximum.accumulate(ranks * is_run_start, axis=0)).sum(axis=0)
    is_usable = tie_counts <= MAX_TIE_PROBABILITY * counts * (counts - 1) / 2
    is_usable &= counts >= max(MIN_VALUE_COUNT, min_share * len(sums))

    upper_ranks = ranks + np.ceil(PERIOD_SHARE * counts).astype(int)
    lengths = np.take_along_axis(sums, upper_ranks.clip(max=len(sums) - 1), axis=0) - sums
    periods = lengths.min(axis=0, where=upper_ranks < counts, initial=np.inf)
    return is_usable, weights[is_usable] / periods[is_usable, None]


def _drop_copies(sums: np.ndarray) -> np.ndarray:
    """Keep one of up to four rows that are equal in many sums. Those are copies of a sample, not ties by chance."""
    if sums.shape[1] < 8:
        return sums
    codes = pd.factorize(np.nansum(sums, axis=1))[0]
    return sums[~pd.Index(codes).duplicated() | (np.bincount(codes)[codes] > 4)]
