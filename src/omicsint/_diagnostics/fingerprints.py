"""Recognition of a model's training samples and subjects, without storing their measurements or names."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from omicsint._data.cohort import COVARIATES, Cohort, format_category
from omicsint._data.dataset import SupervisedDataset
from omicsint._diagnostics.checksums import TOLERANCES, Checksums, PhaseComparison
from omicsint._model_selection.splits import subsample_stratified
from omicsint._storable import storable

MAX_FIT_SAMPLES = 256
NAMED_MATCH_RATE = 1e-3
"""Checksums confirm a training sample's name at this p-value, or at the smallest that their number allows."""
NAME_HASH_EXTRA_BITS = 12
"""A name's hash has this many more bits than are needed to number the samples, so many other names share it."""


@dataclass
class SubjectFingerprints:
    """The sorted hashes of the training subjects' names."""

    subject_hashes: np.ndarray

    def match_subjects(self, subjects: pd.Series) -> np.ndarray:
        """Mark the samples that belong to a subject of the training samples.

        A subject that was read as the number 1.1 may have been spelled 1.10, so it matches either.
        """
        is_match = np.isin(_hash_names(subjects), self.subject_hashes)
        if subjects.dtype.kind == "f":
            for zeros in "", "0", "00":
                is_match |= np.isin(_hash_names([f"{value}{zeros}" for value in subjects]), self.subject_hashes)
        return is_match & subjects.notna().to_numpy()


@storable("TrainingFingerprints")
@dataclass
class TrainingFingerprints(SubjectFingerprints):
    """For each training sample, a short hash of its name and checksums of its measurements. Covariates are not read."""

    name_hashes: np.ndarray
    """Sorted. The checksums are in this order too."""
    checksums: list[Checksums]

    @classmethod
    def from_dataset(cls, dataset: SupervisedDataset, selected: Cohort | None = None) -> Self:
        """Summarise the training samples. The features of `selected`, which a panel keeps, get their own checksums."""
        cohort = dataset.cohort
        name_hashes = _shorten_hashes(_hash_names(cohort.samples), len(cohort))
        order = np.argsort(name_hashes, kind="stable")
        strata = dataset.target.get_strata()[order]
        checksums = []
        for mod, block in cohort.take(order).blocks.items():
            if mod == COVARIATES or not block.is_present.any():
                continue
            rng = np.random.default_rng(0)
            rows = subsample_stratified(np.flatnonzero(block.is_present), strata, MAX_FIT_SAMPLES, rng)
            is_numeric = ~block.features.isin(list(block.levels))
            is_selected = is_numeric if selected is None else block.features.isin(selected.get_block(mod).features)
            for mask in is_selected, ~is_selected:
                checksums.append(Checksums.fit(mod, block, np.flatnonzero(is_numeric & mask), rows))
        subject_hashes = np.unique(_hash_names([] if dataset.subjects is None else dataset.subjects))
        return cls(subject_hashes, name_hashes[order], [item for item in checksums if item is not None])

    @classmethod
    def make_empty(cls) -> Self:
        """Return fingerprints that match no sample."""
        return cls(_hash_names([]), _hash_names([]), [])

    def match_samples(self, cohort: Cohort, *, use_names: bool = True) -> np.ndarray:
        """Mark the samples that have, up to rounding, a training sample's values in one modality or over all.

        With `use_names`, also mark those that have a training sample's name, if their checksums agree with its own but
        are too few to identify it, or if they have none.
        """
        comparisons = [item.compare_samples(cohort.get_block(item.mod)) for item in self.checksums]
        empty = PhaseComparison(
            np.empty((len(cohort), 0), "f4"), np.empty((len(self.name_hashes), 0), "u1"), np.empty(0)
        )
        pooled = PhaseComparison(*map(np.hstack, zip(empty, *comparisons, strict=True)))
        is_match = np.zeros(len(cohort), dtype=bool)
        if use_names and cohort.has_names:
            is_match = self._match_names(cohort.samples, pooled)
        for comparison in [*comparisons, pooled] if len(comparisons) > 1 else comparisons:
            rows = np.flatnonzero(~is_match & ~np.isnan(comparison.phases).all(axis=1))
            is_match[rows] = comparison._replace(phases=comparison.phases[rows]).match_any_row()
        return is_match

    def _match_names(self, samples: pd.Index, comparison: PhaseComparison) -> np.ndarray:
        hashes = _shorten_hashes(_hash_names(samples), len(self.name_hashes))
        starts = np.searchsorted(self.name_hashes, hashes, side="left")
        ends = np.searchsorted(self.name_hashes, hashes, side="right")
        rows = np.flatnonzero(starts < ends)
        smallest_p_values = (2 * TOLERANCES[0]) ** (~np.isnan(comparison.phases[rows])).sum(axis=1)
        is_match = np.zeros(len(samples), dtype=bool)
        for training_rows in starts[rows], ends[rows] - 1:  # Two training names may share a hash.
            p_values = comparison.compute_p_values(rows, training_rows)
            is_match[rows] |= p_values <= np.maximum(1.01 * smallest_p_values, NAMED_MATCH_RATE)
        return is_match


@storable("ValueSumFingerprints")
@dataclass
class ValueSumFingerprints(SubjectFingerprints):
    """The fingerprints of format 1: each sample's hashed name, and three sums of each preprocessed modality."""

    name_hashes: np.ndarray
    value_sums: dict[str, np.ndarray]

    def match_samples(self, cohort: Cohort) -> np.ndarray:
        """Mark the samples with a training sample's name and, up to rounding, its values in each shared modality."""
        hashes = _hash_names(cohort.samples)
        order = np.argsort(self.name_hashes)
        indices = order[np.searchsorted(self.name_hashes, hashes, sorter=order).clip(max=len(order) - 1)]
        max_difference = np.full(len(cohort), np.nan)
        for mod in [mod for mod in cohort.blocks if mod != COVARIATES] or cohort.blocks:
            values = cohort.blocks[mod].read_dense(columns=slice(60))
            sums = np.column_stack([np.nansum(values[:, start::3], axis=1) for start in range(3)])
            sums[~cohort.blocks[mod].is_present] = np.nan
            sd = np.nanstd(self.value_sums[mod], axis=0) + 1e-300
            differences = np.abs(sums - self.value_sums[mod][indices]) / sd
            max_difference = np.fmax(max_difference, differences.max(axis=1))
        return (self.name_hashes[indices] == hashes) & (max_difference < 0.02)


def _hash_names(names: pd.Index | pd.Series | list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array([format_category(name) for name in names], dtype=object))


def _shorten_hashes(hashes: np.ndarray, n_samples: int) -> np.ndarray:
    return hashes >> np.uint64(64 - n_samples.bit_length() - NAME_HASH_EXTRA_BITS)
