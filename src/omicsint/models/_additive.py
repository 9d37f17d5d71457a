"""The base class of classifiers whose decision function is a sum of one contribution for each modality."""

from abc import abstractmethod

import numpy as np

from omicsint._arrays import iter_chunks
from omicsint._calibration.calibrator import Calibrator
from omicsint._data.cohort import Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._model_selection.splits import Splits, subsample_stratified
from omicsint._validation import check_integer
from omicsint.models._base import MultimodalClassifier
from omicsint.models._fit_context import FitContext

MAX_STACKED_ENTRIES = 2**29


class AdditiveClassifier(MultimodalClassifier):
    """Calibrates the sum of the contributions of a sample's modalities. The contributions are the embedding."""

    cv: int
    calibrator_: Calibrator

    @abstractmethod
    def _compute_contributions(self, cohort: Cohort) -> np.ndarray:
        """Return (D, n, K) contributions in the order of `schemas_`, zero where a sample lacks the modality."""

    def _check_params(self, mods: list[str]) -> None:
        check_integer("cv", self.cv, 2, required=True)

    def _fit_calibrator(self, context: FitContext, splits: Splits, contributions: np.ndarray) -> None:
        """Calibrate the (D, m, K) contributions of the validation samples."""
        is_present = context.cohort.is_present[splits.validation_indices]
        self.calibrator_ = Calibrator.from_contributions(context.fit_likelihood(splits), contributions, is_present)
        context.set_oof_scores(splits, self.calibrator_.predict_validation_scores())

    def _get_embedding_map(self) -> np.ndarray:
        """Return the matrix that maps a contribution to its columns of the embedding."""
        return np.array([[-1.0], [1.0]]) if len(self.classes_) == 2 else np.eye(len(self.classes_))

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        mods = list(self.schemas_)
        contributions = self._compute_contributions(cohort)
        is_present = self._get_presence_mask(cohort)
        logits = self.calibrator_.predict_scores(contributions, is_present)
        modality_logits = self.calibrator_.predict_modality_scores(contributions, is_present)
        embedding = np.hstack([contributions[mods.index(mod)] @ self._get_embedding_map() for mod in self.mods_])
        return ModelOutput(logits, embedding, dict(zip(mods, modality_logits, strict=True)))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: each modality's contribution, for each class if there are more than two."""
        return self._name_embedding_columns(self._get_embedding_map().shape[1])


def get_feature_slices(standardizers: dict[str, Standardizer]) -> list[slice]:
    """Return each modality's slice of the stacked features."""
    stops = np.cumsum([len(standardizer.sd) for standardizer in standardizers.values()]).tolist()
    return list(map(slice, [0, *stops], stops))


def stack_features(cohort: Cohort, standardizers: dict[str, Standardizer], fill_value: float = 0.0) -> np.ndarray:
    """Return the (n_features, n_samples) standardised values in float32, with `fill_value` for missing ones."""
    slices = get_feature_slices(standardizers)
    values = np.full((slices[-1].stop, len(cohort)), fill_value, dtype=np.float32)
    for (mod, standardizer), features in zip(standardizers.items(), slices, strict=True):
        block = cohort.get_block(mod)
        for chunk in iter_chunks(len(cohort) if block.is_present.any() else 0, len(block.features) // 4):
            values[features, chunk] = standardizer(block, chunk).T
            if fill_value:
                values[features, chunk][block.read_missing_mask(chunk).T] = fill_value
    return values


def stack_screens(context: FitContext, subsets: list[np.ndarray]) -> np.ndarray | None:
    """Return which stacked features the screens keep in each subset of the samples, or None without screens."""
    if not context.screens:
        return None
    masks = [np.ones((len(subsets), len(block.features)), dtype=bool) for block in context.cohort.blocks.values()]
    supports = [context.fit_screen(mod, subsets) for mod in context.cohort.blocks]
    return np.hstack([mask if support is None else support for mask, support in zip(masks, supports, strict=True)])


def limit_training_size(context: FitContext, splits: Splits) -> tuple[np.ndarray, Splits]:
    """Return the samples to stack, and the splits as indices among those. A single split is subsampled if too large."""
    if len(splits) > 1:
        return np.arange(len(context.dataset)), splits
    limit = max(MAX_STACKED_ENTRIES // context.cohort.shape[1], 2000)
    train = subsample_stratified(splits.train[0], context.target.get_strata(), limit, context.rng)
    indices = np.union1d(train, splits.validation[0])
    return indices, Splits([np.searchsorted(indices, train)], [np.searchsorted(indices, splits.validation[0])])
