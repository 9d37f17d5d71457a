"""Stratified inner splits and subsamples. `strata` and `groups` are codes for each sample's stratum and subject."""

from dataclasses import dataclass

import numpy as np

from omicsint._arrays import rank_by_first_occurrence
from omicsint._targets.base import Likelihood

MAX_CROSS_VALIDATED = 2500
"""A larger cohort has one validation set in place of a cross-validation."""
MAX_VALIDATION_SIZE = 4000


@dataclass(frozen=True)
class Splits:
    """The indices of each split's training and validation samples."""

    train: list[np.ndarray]
    validation: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.train)

    @property
    def validation_indices(self) -> np.ndarray:
        """The validation samples of all splits, concatenated."""
        return np.concatenate(self.validation)


def get_subject_strata(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each subject code, the rank by size of its smallest stratum."""
    size_ranks = np.lexsort((rank_by_first_occurrence(strata), np.bincount(strata))).argsort()
    subject_strata = np.full(groups.max() + 1, len(size_ranks))
    np.minimum.at(subject_strata, groups, size_ranks[strata])
    return subject_strata


def assign_folds(subject_strata: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random fold for each subject, such that each stratum is spread evenly."""
    return np.lexsort((rng.random(len(subject_strata)), subject_strata)).argsort() % n_folds


def make_splits(strata: np.ndarray, groups: np.ndarray, *, n_folds: int, rng: np.random.Generator) -> Splits:
    """Split the subjects by cross-validation, repeated if the cohort is small, or once if it is large."""
    subject_strata = get_subject_strata(strata, groups)
    masks = []
    if len(strata) <= MAX_CROSS_VALIDATED:
        for _ in range(3 if len(strata) <= 100 else 2 if len(strata) <= 300 else 1):
            folds = assign_folds(subject_strata, n_folds, rng)
            masks += [folds[groups] == fold for fold in np.unique(folds)]
    else:
        order = np.lexsort((rng.random(len(subject_strata)), subject_strata))
        is_validation = np.zeros(len(subject_strata), dtype=bool)
        for stratum in np.unique(subject_strata):
            subjects = order[subject_strata[order] == stratum]
            cumulative_sizes = np.bincount(groups)[subjects].cumsum()
            quota = min(cumulative_sizes[-1] / n_folds, MAX_VALIDATION_SIZE / (strata.max() + 1))
            is_validation[subjects[: max(1, np.searchsorted(cumulative_sizes, quota, side="right"))]] = True
        masks.append(is_validation[groups])
    return Splits([np.flatnonzero(~mask) for mask in masks], [np.flatnonzero(mask) for mask in masks])


def select_first_repeat(splits: Splits, likelihood: Likelihood) -> tuple[Splits, Likelihood]:
    """Keep the first repeat of a repeated cross-validation."""
    stops = np.cumsum([len(indices) for indices in splits.validation])
    count = min(int(np.searchsorted(stops, len(splits.train[0]) + stops[0])) + 1, len(stops))
    return Splits(splits.train[:count], splits.validation[:count]), likelihood.take(np.arange(stops[count - 1]))


def subsample_stratified(indices: np.ndarray, strata: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Keep at most `limit` of the indices, dropping samples of the largest strata first."""
    if len(indices) <= limit:
        return indices
    shuffled = rng.permutation(indices)
    order = np.argsort(strata[shuffled], kind="stable")
    sorted_strata = strata[shuffled][order]
    rank_in_stratum = np.empty(len(indices), dtype=int)
    rank_in_stratum[order] = np.arange(len(indices)) - np.searchsorted(sorted_strata, sorted_strata)
    return np.sort(shuffled[np.argsort(rank_in_stratum, kind="stable")[:limit]])
