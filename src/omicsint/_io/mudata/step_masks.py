"""The check that no `pp` step was fitted on a mask that follows the label.

A fitted step treats the samples that it saw differently: a variance filter keeps the features in which they happen to
vary most. A model can detect that, and so learns the mask. The raw values are gone, so no fold can refit the step.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from mudata import MuData
from scipy.stats import hypergeom

from omicsint._audit.association import has_table_association, make_contingency_table
from omicsint._data.dataset import SupervisedDataset
from omicsint._errors import InputError, Ref
from omicsint._io.mudata.steps import iter_step_masks

ALPHA = 0.01
SINGLE_STRATUM_ALPHA = 0.05
"""The significance level for a mask that lies within one stratum, which may be too small to reach `ALPHA`."""
MAX_COVERAGE_DIFFERENCE = 0.05
"""A mask that covers the strata equally to within this can add at most half as much to a balanced accuracy."""


def check_step_masks(
    mdata: MuData,
    layers: Mapping[str, str | None],
    dataset: SupervisedDataset,
    training_sets: Sequence[np.ndarray] | None = None,
) -> None:
    """Refuse a step whose mask is associated with the target in the `training_sets`, by default all of `dataset`.

    A training set that lies wholly inside or outside the mask cannot teach it to a model.
    """
    strata = dataset.target.get_strata()
    for mod, layer in layers.items():
        is_present = dataset.cohort.get_block(mod).is_present
        sets = [np.arange(len(dataset))] if training_sets is None else training_sets
        sets = [indices[is_present[indices]] for indices in sets]
        for step, fitted_samples in iter_step_masks(mdata, mod, layer):
            mask = dataset.cohort.samples.isin(fitted_samples)
            if all(mask[indices].all() or not mask[indices].any() for indices in sets):
                continue
            # A subject counts once, since masks are often drawn by subject.
            rows = np.unique(np.column_stack([dataset.groups, strata, mask])[np.concatenate(sets)], axis=0)
            codes, sizes = np.unique(rows[:, 1], return_counts=True)
            coverage = np.bincount(rows[:, 1], rows[:, 2])[codes] / sizes
            if np.ptp(coverage) > MAX_COVERAGE_DIFFERENCE and _is_associated(rows[:, 2] > 0, rows[:, 1]):
                names = dataset.target.get_stratum_names()[codes].tolist()
                most, least = (f"{coverage[i]:.0%} of {names[i]!r}" for i in (coverage.argmax(), coverage.argmin()))
                raise InputError(
                    f"In modality {mod!r}, {step!r} was fitted on a mask that follows the label: {most}, and {least}. "
                    "A model could tell the samples that the step saw from the others, and score well on noise.",
                    "Start again from the raw data. Call the `pp` function without `mask_obs`, or with one that "
                    f"ignores the label; or give the step as {Ref('preprocess')}, which every fold fits again.",
                    parameter="mask_obs",
                )


def _is_associated(mask: np.ndarray, strata: np.ndarray) -> bool:
    if np.ptp(strata[mask]) == 0:
        stratum_size = (strata == strata[mask][0]).sum()
        return bool(hypergeom.pmf(mask.sum(), len(mask), stratum_size, mask.sum()) < SINGLE_STRATUM_ALPHA)
    return has_table_association(make_contingency_table(mask, strata), ALPHA, np.random.default_rng(0))
