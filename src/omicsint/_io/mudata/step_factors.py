"""The check that no `pp` step has hidden a sequencing depth or loading that follows the label.

A fit cannot normalise values that were centred, or a modality that was filtered to a few features. Such a step
therefore records each sample's scale factor.
"""

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._audit.association import has_rank_association
from omicsint._data.cohort import Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.scale_factors import MAX_P_VALUE
from omicsint._data.schema import Schema
from omicsint._errors import InputError, Ref
from omicsint._io.mudata.extract import is_normalized_by_pp
from omicsint._io.mudata.steps import iter_step_factors

MIN_NONCENTRALITY = 2.0
"""Factors that add less to a typical feature's χ² statistic give next to no false discoveries."""


def compute_hidden_factors(mod: str, before: Block, after: Block) -> np.ndarray | None:
    """Return each row's log scale factor, if a fit would normalise the modality `before` a step but not `after` it.

    The unit is the standard deviation of a typical reference feature.
    """
    normalizer = Schema.fit_automatic_steps(mod, before).normalizer
    if normalizer is None or Schema.fit_automatic_steps(mod, after).normalizer:
        return None
    precision = np.median(normalizer.weight_[normalizer.weight_ > 0])
    return np.where(before.is_present, normalizer.compute_log_factors(before.values) * np.sqrt(precision), np.nan)


def check_step_factors(mdata: MuData, mod: str, layer: str | None, dataset: SupervisedDataset) -> None:
    """Refuse a modality whose recorded scale factors differ between the strata, unless it was normalised since."""
    if is_normalized_by_pp(mdata, mod, layer):
        return
    strata = dataset.target.get_strata()
    for step, log_factors in iter_step_factors(mdata, mod, layer):
        values = log_factors.reindex(dataset.cohort.samples).to_numpy()
        means = pd.Series(values).groupby(strata).transform("mean")[~np.isnan(values)]
        is_large = ((means - means.mean()) ** 2).sum() >= MIN_NONCENTRALITY
        if is_large and has_rank_association(values, strata, MAX_P_VALUE, np.random.default_rng(0)):
            raise InputError(
                f"In modality {mod!r}, sequencing depth or loading follows the label, and a fit cannot remove it after "
                f"{step!r}. It would pass for biomarkers.",
                f"Start again from the raw data, and call {Ref('pp.normalize')} first or give the step as "
                f"{Ref('preprocess')}. If the difference is biological, call {Ref('pp.normalize')} with `scale=None`.",
            )
