"""Outer folds: stratified, repeated, and with each subject's samples on one side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicsint._data.dataset import SupervisedDataset
from omicsint._errors import InputError, Ref, format_names
from omicsint._model_selection.splits import assign_folds, get_subject_strata
from omicsint._targets.base import count_subjects_per_stratum

REPEATS_BY_MAX_SAMPLES = {100: 5, 200: 4, 400: 3, 1000: 2}
"""The default number of repeats. In a larger cohort, the choice of folds adds little variance."""
MAX_DRAWS = 50
SCARCE_CLASS_HINT = f"Merge it with another class, or leave it out with {Ref('mask_obs')}."
INDEPENDENT_SAMPLES_HINT = f"If all samples are independent, set {Ref('groups', False)}."


@dataclass(frozen=True)
class Fold:
    """The indices of the training and the test samples. No sample is tested twice in one `repeat`."""

    train: np.ndarray
    test: np.ndarray
    repeat: int = 0


def get_default_repeat_count(n_samples: int) -> int:
    """Return how often to repeat a cross-validation."""
    return next((count for limit, count in REPEATS_BY_MAX_SAMPLES.items() if n_samples <= limit), 1)


def draw_folds(dataset: SupervisedDataset, n_folds: int, n_repeats: int, rng: np.random.Generator) -> list[Fold]:
    """Return the folds of all repeats.

    There are fewer than `n_folds` if a stratum has fewer subjects: a fold that tests none of a class trains on more of
    it than the others do, which biases the scores downwards.
    """
    strata = dataset.target.get_strata()
    subject_counts = count_subjects_per_stratum(strata, dataset.groups)
    if subject_counts.min() < 3:
        names = format_names(dataset.target.get_stratum_names()[subject_counts < 3])
        problem = f"Class {names} has only {subject_counts.min()} subjects, and cross-validation needs 3"
        has_related_samples = (subject_counts < np.bincount(strata))[subject_counts < 3].any()
        hint = f"{SCARCE_CLASS_HINT} {INDEPENDENT_SAMPLES_HINT}" if has_related_samples else SCARCE_CLASS_HINT
        raise InputError(f"{problem}: two to fit on and one to test.", hint, parameter="label")
    n_folds = min(n_folds, int(subject_counts.min()))
    subject_strata = get_subject_strata(strata, dataset.groups)
    folds = []
    for repeat in range(n_repeats):
        for _ in range(MAX_DRAWS):  # Only subjects with samples in several strata can make a second draw necessary.
            assignment = assign_folds(subject_strata, n_folds, rng)[dataset.groups]
            masks = [assignment == index for index in np.unique(assignment)]
            scarce = [name for mask in masks for name in find_scarce_classes(dataset, np.flatnonzero(~mask))]
            if not scarce:
                break
        else:
            problem = f"a fold is left with fewer than 2 subjects of class {format_names(scarce[:1])} to fit on."
            hint = f"Raise {Ref('cv')}, merge the class with another, or leave it out with {Ref('mask_obs')}."
            raise InputError(f"With {Ref('cv', n_folds)}, {problem}", hint, parameter="cv", value=n_folds)
        folds += [Fold(np.flatnonzero(~mask), np.flatnonzero(mask), repeat) for mask in masks]
    return folds


def find_scarce_classes(dataset: SupervisedDataset, train: np.ndarray) -> np.ndarray:
    """Return the names of the strata in which the samples `train` have fewer than the two subjects that a fit needs."""
    names = dataset.target.get_stratum_names()
    counts = count_subjects_per_stratum(dataset.target.get_strata()[train], dataset.groups[train])
    return names[np.pad(counts, (0, len(names) - len(counts))) < 2]


def concatenate_test_indices(folds: Sequence[Fold]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sample index and the fold index of each row of the out-of-fold predictions."""
    tests = [fold.test for fold in folds]
    return np.concatenate(tests), np.repeat(np.arange(len(folds)), [len(test) for test in tests])
