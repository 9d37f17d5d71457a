"""The state of one fit: its dataset, its inner splits and its out-of-fold scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.standardizer import Standardizer
from omicsint._diagnostics.related_samples import merge_near_copies
from omicsint._engine.workspace import SplitWorkspace, StandardizedBlock
from omicsint._model_selection.splits import Splits, make_splits
from omicsint._targets.base import Likelihood, Target
from omicsint.preprocessing import Step


@dataclass
class FitContext:
    """What a method's `_fit` receives. The dataset is preprocessed, and its modalities are sorted by name."""

    dataset: SupervisedDataset
    screens: dict[str, Step]
    """For each modality that has one, the unfitted preprocessing step that reads labels."""
    rng: np.random.Generator
    oof_scores: tuple[np.ndarray, np.ndarray] | None = None
    """The validation indices and scores from `set_oof_scores`."""
    is_refit: bool = False
    """Whether the model is discarded after predicting, so that it needs no prediction sets."""

    @property
    def cohort(self) -> Cohort:
        """The dataset's cohort."""
        return self.dataset.cohort

    @property
    def target(self) -> Target:
        """The dataset's target."""
        return self.dataset.target

    def fit_screen(self, mod: str, subsets: list[np.ndarray]) -> np.ndarray | None:
        """Fit a modality's screen on each subset of the samples, and return its (n_subsets, n_features) support."""
        if mod not in self.screens:
            return None
        supports = np.ones((len(subsets), len(self.cohort.blocks[mod].features)), dtype=bool)
        for support, indices in zip(supports, subsets, strict=True):
            block = self.cohort.blocks[mod].take(indices)
            strata = self.target.get_strata()[indices][block.is_present]
            if len(strata) > len(np.unique(strata)) > 1:
                support[:] = clone(self.screens[mod]).fit(block.get_measured_rows(), strata).get_support()
        return supports

    def make_splits(self, n_folds: int) -> tuple[Splits, Likelihood]:
        """Return inner splits that keep subjects and replicates together, and their validation likelihood."""
        self.dataset = merge_near_copies(self.dataset)
        splits = make_splits(self.target.get_strata(), self.dataset.groups, n_folds=n_folds, rng=self.rng)
        return splits, self.fit_likelihood(splits)

    def fit_likelihood(self, splits: Splits) -> Likelihood:
        """Return the likelihood of the concatenated validation samples."""
        indices = splits.validation_indices
        return self.target.take(indices).fit_likelihood(self.dataset.groups[indices])

    def make_workspace(
        self, splits: Splits, standardizers: Mapping[str, Standardizer] | None = None, **options: Any
    ) -> SplitWorkspace:
        """Fit the screens on each split, and make a `StandardizedBlock` with `options` for each modality."""
        blocks = self.cohort.blocks
        standardized = [StandardizedBlock(blocks[mod], (standardizers or {}).get(mod), **options) for mod in blocks]
        masks = [self.fit_screen(mod, splits.train) for mod in blocks]
        return SplitWorkspace(standardized, self.target, splits, masks, self.rng)

    def set_oof_scores(self, splits: Splits, scores: np.ndarray) -> None:
        """Record the calibrated (m, K) scores of the concatenated validation samples."""
        self.oof_scores = splits.validation_indices, scores
