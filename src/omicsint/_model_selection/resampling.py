"""Bootstrap samples and label permutations that keep each subject's samples together."""

import numpy as np

from omicsint._errors import InputError, Ref
from omicsint._model_selection.splits import get_subject_strata
from omicsint._targets.base import count_subjects_per_stratum

MAX_DRAWS = 1000


def draw_bootstrap_sample(
    strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each stratum's subjects with replacement. Return the in-bag indices, with repeats, and the out-of-bag ones.

    Every stratum has two in-bag subjects, which a fit needs, and an out-of-bag subject if it has three.
    """
    subject_strata = get_subject_strata(strata, groups)
    counts = np.zeros(len(subject_strata), dtype=int)
    for _ in range(MAX_DRAWS):  # Only subjects with samples in several strata can make a second draw necessary.
        for stratum in np.unique(subject_strata[groups]):
            subjects = np.flatnonzero(subject_strata == stratum)
            counts[subjects] = 1
            while len(subjects) > 2 and not 2 <= np.count_nonzero(counts[subjects]) < len(subjects):
                counts[subjects] = np.bincount(rng.integers(len(subjects), size=len(subjects)), minlength=len(subjects))
        in_bag = np.repeat(np.arange(len(strata)), counts[groups])
        n_trainable_strata = np.count_nonzero(count_subjects_per_stratum(strata[in_bag], groups[in_bag]) > 1)
        if n_trainable_strata == strata.max() + 1 and not counts[groups].all():
            return in_bag, np.flatnonzero(counts[groups] == 0)
    problem = f"{Ref('groups')} has too few subjects to leave some out and keep two of each class."
    raise InputError(problem, "Merge small classes.", parameter="groups")


def has_several_classes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each sample, whether `y` varies within its subject."""
    _, first_indices, subjects = np.unique(groups, return_index=True, return_inverse=True)
    return (np.bincount(subjects, y != y[first_indices][subjects]) > 0)[subjects]


def permute_labels(y: np.ndarray, groups: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Return (count, n) permutations of `y`: between the subjects with one value, and within each of the others."""
    _, first_indices, subjects = np.unique(groups, return_index=True, return_inverse=True)
    is_mixed = has_several_classes(y, groups)[first_indices]
    subject_labels = np.tile(y[first_indices], (count, 1))
    subject_labels[:, ~is_mixed] = rng.permuted(subject_labels[:, ~is_mixed], axis=1)
    permuted = subject_labels[:, subjects]
    indices = np.flatnonzero(is_mixed[subjects])
    random_order = np.argsort(subjects[indices] + rng.random((count, len(indices))), axis=1)
    permuted[:, indices[np.argsort(subjects[indices], kind="stable")]] = y[indices[random_order]]
    return permuted
