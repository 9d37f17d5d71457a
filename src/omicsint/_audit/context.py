"""The data that the checks read, and its summary statistics. Unlike a fit, an audit accepts invalid labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block, Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._diagnostics.related_samples import find_relatives
from omicsint._diagnostics.subject_identifiers import encode_subjects
from omicsint._targets.classes import MAX_CLASSES, ClassTarget, require_classes


def iter_row_chunks(block: Block, indices: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield chunks of the samples `indices` that have the modality, with their rows in float64. Sparse stays sparse."""
    indices = indices[block.is_present[indices]]
    values = block.values
    for chunk in iter_chunks(len(indices), values.size // values.shape[0]):
        rows = values[block.row_indices[indices[chunk]]].astype(np.float64)
        if sparse.issparse(rows):
            rows.sum_duplicates()
            rows.eliminate_zeros()
        yield indices[chunk], rows


class BlockStatistics:
    """Statistics of a modality's non-missing entries, from one pass over the samples whose stratum is not negative.

    Attributes
    ----------
    counts, sums, square_sums, minima, maxima
        (n_strata, n_features).
    missing_rates, depths
        For each sample, the fraction of its entries that are missing and the sum of the others. NaN if it was not read.
    """

    def __init__(self, block: Block, strata: np.ndarray, n_strata: int) -> None:
        self.counts, self.sums, self.square_sums = np.zeros((3, n_strata, len(block.features)))
        self.minima, self.maxima = np.full((2, n_strata, len(block.features)), np.nan)
        self.missing_rates, self.depths = np.full((2, len(strata)), np.nan)
        self.is_integral = True
        for stratum in range(n_strata):
            for indices, rows in iter_row_chunks(block, np.flatnonzero(strata == stratum)):
                self._add_rows(stratum, indices, rows)

    def _add_rows(self, stratum: int, indices: np.ndarray, rows: Any) -> None:
        entries = rows.data if sparse.issparse(rows) else rows
        is_missing = missing_mask = np.isnan(entries)
        if sparse.issparse(rows):
            missing_mask = sparse.csr_array((is_missing, rows.indices, rows.indptr), rows.shape)
            minima, maxima = (reduce(axis=0).toarray().ravel() for reduce in (rows.nanmin, rows.nanmax))
        else:
            minima, maxima = (ufunc.reduce(rows) for ufunc in (np.fmin, np.fmax))
        entries[is_missing] = 0
        self.minima[stratum] = np.fmin(self.minima[stratum], minima)
        self.maxima[stratum] = np.fmax(self.maxima[stratum], maxima)
        self.counts[stratum] += len(indices) - missing_mask.sum(axis=0)
        self.sums[stratum] += rows.sum(axis=0)
        self.square_sums[stratum] += (rows * rows).sum(axis=0)
        self.missing_rates[indices] = missing_mask.sum(axis=1) / rows.shape[1]
        self.depths[indices] = rows.sum(axis=1)
        self.is_integral = self.is_integral and bool((entries == np.rint(entries)).all())

    @property
    def is_variable(self) -> np.ndarray:
        """Which features have at least two distinct values."""
        return np.fmax.reduce(self.maxima) > np.fmin.reduce(self.minima)

    @property
    def is_count_data(self) -> bool:
        """Whether there are many non-negative integer features with a long tail, unlike genotypes, scores or pixels."""
        if not self.is_integral or self.is_variable.sum() < 20 or np.nanmin(self.minima) < 0:
            return False
        return bool(np.nanmax(self.maxima) >= max(20, 10 * (self.sums.sum() / self.counts.sum())))


@dataclass
class AuditContext:
    """The input of every check. Arrays and series over samples are in the order of `cohort`."""

    cohort: Cohort
    mask: np.ndarray
    groups: np.ndarray
    """A code for each sample's subject."""
    dataset: SupervisedDataset
    """The labelled and measured samples inside `mask`. It is empty if the labels do not form classes."""
    columns: dict[str, pd.Series]
    """The other columns that describe the samples, among them the `batches` and `covariates`."""
    rng: np.random.Generator
    labels: pd.Series | None = None
    """As given, but missing outside `mask`."""
    subjects: pd.Series | None = None
    batches: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    sample_names: dict[str, pd.Index] = field(default_factory=dict)
    """Each modality's sample names, with any repeats."""
    unmeasured_names: pd.Index = field(default_factory=lambda: pd.Index([]))
    """The rows of the sample table that are in no modality."""

    @classmethod
    def from_labels(
        cls, cohort: Cohort, mask: np.ndarray, labels: pd.Series | None, subjects: pd.Series | None, **fields: Any
    ) -> Self:
        """Encode labels that `SupervisedDataset.from_labels` may refuse. A sample without a subject gets its own."""
        indices = np.arange(len(cohort))
        groups = indices if subjects is None else encode_subjects(subjects)
        indices = indices[:0] if labels is None else indices[labels.notna().to_numpy() & cohort.is_measured]
        codes, classes = pd.factorize(indices if labels is None else labels.iloc[indices])
        target = ClassTarget(np.array([str(name) for name in classes], dtype=object), codes)
        dataset = SupervisedDataset(cohort.take(indices), target, groups[indices])
        if not 2 <= len(classes) <= min(MAX_CLASSES, len(indices) / 2):
            dataset = dataset.take(indices[:0])
        return cls(cohort, mask, groups, dataset, labels=labels, subjects=subjects, **fields)

    @cached_property
    def readable_blocks(self) -> dict[str, Block]:
        """The modalities whose values can be checked."""
        blocks = self.cohort.blocks.items()
        return {mod: block for mod, block in blocks if len(block.features) and block.is_present[self.mask].any()}

    @cached_property
    def copy_codes(self) -> np.ndarray:
        """A code that each sample shares with its subject's samples, its replicates and its near-copies."""
        if self.dataset.has_final_groups:
            return self.groups
        n_strata = len(np.unique(self.dataset.target.get_strata()))
        return find_relatives(replace(self.cohort, blocks=self.readable_blocks), self.groups, n_strata)

    @cached_property
    def independent_samples(self) -> tuple[np.ndarray, ClassTarget]:
        """The indices and the target for tests: in each class, one sample for each subject or set of copies."""
        target = require_classes(self.dataset.target)
        indices = self.cohort.samples.get_indexer(self.dataset.cohort.samples)
        order = self.dataset.cohort.samples.argsort()
        units = pd.DataFrame({"unit": self.copy_codes[indices[order]], "code": target.codes[order]})
        order = order[~units.duplicated()]
        return indices[order], target.take(order)

    @cached_property
    def statistics(self) -> dict[str, BlockStatistics]:
        """For each readable block, with a stratum for each class of `independent_samples` and a last for the rest."""
        indices, target = self.independent_samples
        class_count = target.n_outputs if len(target) else 0
        strata = np.where(self.mask, class_count, -1)
        strata[indices] = target.codes
        return {mod: BlockStatistics(block, strata, class_count + 1) for mod, block in self.readable_blocks.items()}

    def iter_modalities(self) -> Iterator[tuple[str, Block, BlockStatistics]]:
        """Yield the name, the block and the statistics of each readable modality."""
        return ((mod, block, self.statistics[mod]) for mod, block in self.readable_blocks.items())
