"""Numbers that are not measurements: zero or a sentinel as the code for missing, and all-zero failed runs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks, subsample_features, subsample_rows
from omicsint._data.cohort import COVARIATES, Block, Cohort
from omicsint._errors import format_count, warn
from omicsint._storable import storable
from omicsint.preprocessing._matrix import compute_moments
from omicsint.preprocessing._value_scale import MIN_FEATURE_VALUES, is_call_data, is_integral

MAX_SAMPLES = 100
MAX_FEATURES = 200
MAX_COUNTED_ENTRIES = 2**24
"""Non-zero values are counted in as many samples as have this many entries, and in at least `MAX_SAMPLES`."""
MAX_MISSING_SHARE = 0.75
MIN_LOG_INTENSITY = 2.0
MIN_GAP_SD = 2.0
"""Zero lies at least this many standard deviations below the smallest value of a typical log intensity."""
MIN_LINEAR_INTENSITY = 100.0
MAX_TIED_SHARE = 0.02
"""In counts, however they were scaled, more of a sample's non-zero values tie for the smallest: one count."""
MIN_NONZERO_VALUES = 5
SENTINELS = (-9, *(sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)))
SENTINEL_DISTANCE = 8
"""How far a sentinel must lie from the other values, in units of their range."""
MIN_SENTINEL_COUNT = 3


@storable("ZeroCoding")
@dataclass
class ZeroCoding:
    """What zeros and sentinels mean in one modality. The default is that all are measurements."""

    marks_missing_value: bool = False
    marks_failed_run: bool = False
    """Whether a sample without any non-zero value lacks the modality."""
    sentinels: list[float] = field(default_factory=list)
    """The numbers, such as -999, that stand for missing values."""

    @classmethod
    def fit(cls, block: Block) -> Self:
        """Infer the coding from the non-zero values, so that it also holds for new samples if these have no zeros."""
        rows = np.flatnonzero(block.is_present & ~_find_zero_rows(block))
        if not len(rows):
            return cls()
        sample = block.read_dense(
            subsample_rows(rows, MAX_SAMPLES, block.strata), subsample_features(block.features, MAX_FEATURES)
        )
        sentinels = _find_sentinels(sample)
        sample[np.isin(sample, sentinels)] = np.nan
        if is_call_data(sample):
            return cls(sentinels=sentinels)
        # An all-zero sample must be apart from the others, and not the end of a range, as a genome without gains is.
        rows = subsample_rows(rows, max(MAX_COUNTED_ENTRIES // len(block.features), MAX_SAMPLES), block.strata)
        low, median = np.quantile(_count_nonzero_values(block.take(rows)), [0.05, 0.5])
        return cls(_is_zero_missing(sample), bool(low >= max(MIN_NONZERO_VALUES, median / 10)), sentinels)

    def find_failed_runs(self, block: Block) -> np.ndarray:
        """Mark the samples whose row is a failed run."""
        if not self.marks_failed_run:
            return np.zeros(len(block.row_indices), dtype=bool)
        return _find_zero_rows(block)

    def drop_failed_runs(self, mod: str, block: Block) -> Block:
        """Return the block as if the failed runs lacked the modality, and warn of them."""
        is_failed = self.find_failed_runs(block)
        if not is_failed.any():
            return block
        count = format_count(int(is_failed.sum()), "sample")
        warn(f"Modality {mod!r} is all zero in {count}, as after a failed run, and counts as missing there.")
        return replace(block, row_indices=np.where(is_failed, -1, block.row_indices))

    def mask_missing_values(self, block: Block) -> Block:
        """Return the block with NaN for the numbers that stand for missing values. If zero does, it becomes dense."""
        if self.sentinels and block.is_present.any():
            values = block.get_measured_rows().astype(np.result_type(block.values.dtype, np.float32))
            entries = values.data if sparse.issparse(values) else values
            entries[np.isin(entries, self.sentinels)] = np.nan
            block = block.replace_measured_rows(values, block.features)
        if not self.marks_missing_value or not block.is_present.any() or not has_zeros(block):
            return block
        values = block.get_measured_rows()
        values = values.toarray() if sparse.issparse(values) else values
        return block.replace_measured_rows(np.where(values == 0, np.nan, values), block.features)


def drop_failed_runs(cohort: Cohort, mask: np.ndarray) -> Cohort:
    """Return the cohort without the rows that are failed runs, as judged by the samples in `mask`."""
    blocks = dict(cohort.blocks)
    for mod, block in blocks.items():
        if mod != COVARIATES and not block.levels and _find_zero_rows(block).any():
            blocks[mod] = ZeroCoding.fit(block.take(np.flatnonzero(mask))).drop_failed_runs(mod, block)
    return replace(cohort, blocks=blocks)


def has_zeros(block: Block) -> bool:
    """Return whether any sample that has the modality has a zero."""
    if not sparse.issparse(block.values) and not (block.values == 0).any():
        return False
    indices = np.flatnonzero(block.is_present)
    return not all(block.read_dense(indices[chunk]).all() for chunk in iter_chunks(len(indices), len(block.features)))


def _find_zero_rows(block: Block) -> np.ndarray:
    """Mark the samples that have the modality, but no value that is neither zero nor missing.

    Its first stored values rule out nearly every sample, which saves a pass over the matrix.
    """
    is_zero = block.is_present
    rows = block.row_indices[is_zero]
    if not sparse.issparse(block.values):
        is_zero[is_zero.copy()] = ~(np.abs(block.values[rows, :32]) > 0).any(axis=1)
    elif block.values.nnz:
        starts = block.values.indptr[rows]
        is_nonzero = np.abs(block.values.data.take(starts, mode="clip")) > 0
        is_zero[is_zero.copy()] = ~is_nonzero | (starts == block.values.indptr[rows + 1])
    candidates = np.flatnonzero(is_zero)
    is_zero[candidates] = _count_nonzero_values(block.take(candidates)) == 0
    return is_zero


def _count_nonzero_values(block: Block) -> np.ndarray:
    """Return each sample's number of values that are neither zero nor missing."""
    counts = np.zeros(len(block.row_indices), dtype=int)
    for samples, rows in block.iter_stored_rows():
        counts[samples] = (abs(rows) > 0).sum(axis=1)
    return counts


def _find_sentinels(sample: np.ndarray) -> list[float]:
    """Return the `SENTINELS` that recur, and lie far from all other values or are the only negative ones."""
    extremes = np.fmin.reduce(sample, axis=None), np.fmax.reduce(sample, axis=None)
    codes = [float(code) for code in extremes if code in SENTINELS and (sample == code).sum() >= MIN_SENTINEL_COUNT]
    if not codes:
        return []
    others = sample[~np.isin(sample, codes) & ~np.isnan(sample)]
    if not len(others) or not np.ptp(others):
        return []
    margin = SENTINEL_DISTANCE * np.ptp(others)
    return [code for code in codes if code < 0 <= others.min() or abs(code - others).min() > margin]


def _is_zero_missing(sample: np.ndarray) -> bool:
    """Return whether the values are intensities, on the log or linear scale, that cannot be zero."""
    is_positive = sample > 0
    is_zero = sample == 0
    if (sample < 0).any() or not is_positive.any() or is_zero.mean() > MAX_MISSING_SHARE:
        return False
    positive = sample[is_positive]
    floor = np.quantile(positive, 0.001)
    if floor < (MIN_LINEAR_INTENSITY if is_integral(positive) else MIN_LOG_INTENSITY):
        return False
    values = np.where(is_positive, sample, np.nan)
    tie_counts = (values == np.fmin.reduce(values, axis=1, keepdims=True)).sum(axis=1) - 1
    if np.median(tie_counts) > MAX_TIED_SHARE * np.median(is_positive.sum(axis=1)) + 1:
        return False
    is_judged = is_positive.sum(axis=0) >= MIN_FEATURE_VALUES
    if (is_judged & is_zero.any(axis=0)).any():
        is_judged &= is_zero.any(axis=0)
    values = values[:, is_judged]
    sd = np.sqrt(compute_moments(values)[1])
    has_gap = (np.fmin.reduce(values) > MIN_GAP_SD * sd) & (sd > 0)
    return bool(floor >= MIN_LINEAR_INTENSITY or 2 * has_gap.sum() > len(has_gap))
