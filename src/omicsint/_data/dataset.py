"""The labelled samples that fits, evaluations and rankings work on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from omicsint._data.cohort import Cohort
from omicsint._data.inputs import argsort_sample_names
from omicsint._data.zeros import drop_failed_runs
from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._targets.base import Target
from omicsint._targets.classes import ClassTarget


@dataclass(frozen=True)
class SupervisedDataset:
    """A cohort with its target and its subjects, sorted by sample name so that no result depends on their order."""

    cohort: Cohort
    target: Target
    groups: np.ndarray
    """A non-negative code for each sample's subject."""
    subjects: pd.Series | None = None
    """The subjects' names, if a column holds them."""
    n_unlabelled: int = 0
    """The number of samples that were excluded because their label is missing."""
    has_final_groups: bool = False
    """Whether relatives have been merged into `groups`, or the user declined that, so that no fit searches again."""

    @classmethod
    def from_labels(cls, cohort: Cohort, labels: pd.Series, subjects: pd.Series | Literal[False] | None = None) -> Self:
        """Encode and check the labelled, measured samples. `labels` and `subjects` are in the cohort's order.

        False for `subjects` declares all samples independent.
        """
        if subjects is False:
            return replace(cls.from_labels(cohort, labels), has_final_groups=True)
        is_labelled = labels.notna().to_numpy()
        cohort = drop_failed_runs(cohort, is_labelled)
        indices = _sort_measured_samples(cohort, is_labelled)
        target = ClassTarget.from_labels(labels.iloc[indices])
        subjects = None if subjects is None else subjects.iloc[indices]
        groups = np.arange(len(indices)) if subjects is None else pd.factorize(subjects)[0]
        if (groups < 0).any():
            names = format_names(cohort.samples[indices[groups < 0]])
            problem = f"{Ref('groups')} is missing for the training samples {names}."
            raise InputError(problem, "Name their subjects.", parameter="groups")
        return cls(cohort.take(indices), target.prepare_fit(groups), groups, subjects, int(labels.isna().sum()))

    def __len__(self) -> int:
        return len(self.target)

    def take(self, indices: np.ndarray) -> Self:
        """Select samples, which may repeat. The codes of the target and the subjects are unchanged."""
        subjects = None if self.subjects is None else self.subjects.iloc[indices]
        selection = self.cohort.take(indices), self.target.take(indices), self.groups[indices], subjects
        return type(self)(*selection, has_final_groups=self.has_final_groups)

    def select_modalities(self, mods: Iterable[str]) -> Self:
        """Keep `mods`, in that order. One that the cohort lacks is missing in every sample."""
        return replace(self, cohort=replace(self.cohort, blocks={mod: self.cohort.get_block(mod) for mod in mods}))

    def prepare_fit(self) -> Self:
        """Sort, encode and check a resample, with the result that `from_labels` would give for its samples."""
        dataset = self.take(_sort_measured_samples(self.cohort, np.ones(len(self), dtype=bool)))
        groups = pd.factorize(dataset.groups)[0]
        return replace(
            dataset, target=dataset.target.prepare_fit(groups), groups=groups, n_unlabelled=self.n_unlabelled
        )


def _sort_measured_samples(cohort: Cohort, mask: np.ndarray) -> np.ndarray:
    """Return the indices of the samples in `mask` that have any modality, in name order, and warn of the others."""
    is_measured = cohort.is_measured
    if (mask & ~is_measured).any():
        warn(
            f"Left out of the fit, having none of its modalities: {format_names(cohort.samples[mask & ~is_measured])}."
        )
    order = argsort_sample_names(cohort)
    return order[(mask & is_measured)[order]]
