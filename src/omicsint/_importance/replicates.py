"""Bootstrap replicates: resampled subjects, and a subset of the features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from omicsint._data.cohort import Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.standardizer import Standardizer
from omicsint._model_selection.resampling import draw_bootstrap_sample

N_FEATURE_FOLDS = 5
"""The features are partitioned into this many folds, and consecutive replicates each exclude one fold."""

Importances = dict[str, np.ndarray]
"""For each modality, one number for each column."""


@dataclass(frozen=True)
class BootstrapReplicate:
    """One replicate's samples, with repeats in `in_bag_indices`, and the columns that it drew from each modality."""

    in_bag_indices: np.ndarray
    oob_indices: np.ndarray
    feature_masks: dict[str, np.ndarray]
    rng: np.random.Generator

    def get_training_indices(self, score: str) -> np.ndarray:
        """Return the samples to fit on. Only the published score, "accuracy", keeps the repeats."""
        return self.in_bag_indices if score == "accuracy" else np.unique(self.in_bag_indices)

    def mask_importances(self, importances: Importances) -> Importances:
        """Set the importances of the features that were not drawn to NaN."""
        return {mod: np.where(self.feature_masks[mod], values, np.nan) for mod, values in importances.items()}


class ReplicateSampler:
    """Draws replicates of a dataset that has had the unsupervised preprocessing, and standardises its features."""

    def __init__(self, dataset: SupervisedDataset) -> None:
        self.dataset = dataset
        self.blocks = dataset.cohort.blocks
        self.standardizers = {mod: Standardizer.fit(block, robust=True) for mod, block in self.blocks.items()}
        self._codes = {mod: get_source_features(block).factorize(sort=True)[0] for mod, block in self.blocks.items()}

    def read_standardized(self, mod: str, samples: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return standardised entries in float32, with 0 for missing ones."""
        return self.standardizers[mod].transform_compact(self.blocks[mod], samples, columns)

    def draw_replicate(self, seed: int, index: int) -> BootstrapReplicate:
        """Return a replicate that depends only on `seed`, `index`, and the names of the samples and features."""
        partition_rng = np.random.default_rng([seed, 1, index // N_FEATURE_FOLDS])
        masks = {}
        for mod, codes in self._codes.items():
            n_features = codes.max() + 1
            folds = partition_rng.permutation(n_features) // max(n_features // N_FEATURE_FOLDS, 1)
            masks[mod] = (folds[codes] != index % N_FEATURE_FOLDS) | (n_features < N_FEATURE_FOLDS)
        rng = np.random.default_rng([seed, 0, index])
        indices = draw_bootstrap_sample(self.dataset.target.get_strata(), self.dataset.groups, rng)
        return BootstrapReplicate(*indices, masks, rng)

    def mask_features(self, replicate: BootstrapReplicate, *, permute: bool) -> SupervisedDataset:
        """Return all samples, with the features that were not drawn set to zero, or with their rows permuted."""
        blocks = {}
        for mod, block in self.blocks.items():
            values = block.get_measured_rows()
            is_drawn = replicate.feature_masks[mod]
            masked = values * is_drawn
            if permute:
                masked = masked + values[replicate.rng.permutation(values.shape[0])] * ~is_drawn
                masked = masked if sparse.issparse(masked) else np.where(is_drawn, values, masked)
            blocks[mod] = block.replace_measured_rows(masked, block.features)
        return replace(self.dataset, cohort=replace(self.dataset.cohort, blocks=blocks))


def get_source_features(block: Block) -> pd.Index:
    """Return each column's feature: its own name, or that of the categorical feature that it indicates."""
    return block.features.map(lambda name: block.indicators.get(name, name)) if block.indicators else block.features
