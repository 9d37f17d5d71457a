"""What each modality achieves alone, and what it adds to the others, with one model on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from omicsint._evaluation.fitting import Candidate, CandidatePredictions, Failure, Modalities, cross_predict
from omicsint._evaluation.intervals import Interval, JackknifeEstimates
from omicsint._evaluation.metrics import Metric, OutOfFoldPredictions
from omicsint._model_selection.folds import Fold, concatenate_test_indices
from omicsint._parallel.runner import Runner
from omicsint.models import ElasticNet, MKLClassifier, MultimodalClassifier
from omicsint.models._mkl.tuning import LEARNED_METHODS
from omicsint.models._sklearn_adapter import SklearnAdapter


@dataclass(frozen=True)
class Contrast:
    """The model on a subset of the modalities and the full model, scored on the same samples."""

    n_samples: int
    subset: JackknifeEstimates
    full: JackknifeEstimates

    def compute_gain(self, n_tests: int = 1) -> Interval:
        """Return the full model's score, less that of the subset."""
        return self.full.compute_difference(self.subset, n_tests)


@dataclass
class ModalityContrasts:
    """One modality's contrasts, which are None if a fit failed or too few samples allow them."""

    n_samples: int
    """How many test samples have the modality."""
    alone: Contrast | None
    """On the samples that have it."""
    without: Contrast | None
    """On the samples that have it and another. For the rest, the subset has no input, or the full model's."""
    errors: list[str]


def needs_refit(model: MultimodalClassifier) -> bool:
    """Return whether hiding modalities from a fit of `model` would understate what the others achieve without them.

    It would if the modalities compete for weight, so that one that is redundant in the joint fit gets little or none.
    """
    has_sparse_weights = isinstance(model, MKLClassifier) and model.method in LEARNED_METHODS
    return has_sparse_weights or model._selects_features or isinstance(model, ElasticNet | SklearnAdapter)


def list_subsets(mods: Modalities) -> tuple[Modalities, ...]:
    """Return the distinct subsets that have one modality, or all but one."""
    return tuple(dict.fromkeys([*((mod,) for mod in mods), *(_get_complement(mods, mod) for mod in mods)]))


def _get_complement(mods: Modalities, mod: str) -> Modalities:
    return tuple(other for other in mods if other != mod)


def contrast_modalities(
    runner: Runner,
    candidate: Candidate,
    result: CandidatePredictions | Failure,
    folds: Sequence[Fold],
    metric: Metric,
) -> dict[str, ModalityContrasts]:
    """Compare a candidate's `result` with that of each modality, and of all but each.

    The subsets are cross-validated here, unless the candidate's own fits have predicted from them.
    """
    mods = candidate.mods
    if isinstance(result, Failure):
        return {mod: ModalityContrasts(0, None, None, [result.first_line]) for mod in mods}
    predictions: dict[Modalities, OutOfFoldPredictions | Failure] = dict(result.by_subset)
    if not predictions:
        candidates = [Candidate(_restrict_preprocess(candidate.model, subset), subset) for subset in list_subsets(mods)]
        for subset, refit in zip(
            list_subsets(mods), cross_predict(runner, candidates, folds, "Modalities"), strict=True
        ):
            predictions[subset] = refit if isinstance(refit, Failure) else refit.full
    indices, _ = concatenate_test_indices(folds)
    is_present = runner.data.test.cohort.is_present[indices]

    def make_contrast(mod_subset: Modalities, mask: np.ndarray) -> Contrast | str:
        """Return a contrast on the rows in `mask`, or the reason why there is none."""
        partial = predictions[mod_subset]
        if isinstance(partial, Failure):
            return partial.first_line
        sides = partial.take(mask), result.full.take(mask)
        if len(np.unique(sides[0].y)) < 2:
            return "Fewer than two classes have test samples that allow the comparison."
        return Contrast(len(set(indices[mask])), *(JackknifeEstimates(rows, metric) for rows in sides))

    contrasts = {}
    for mod, mask in zip(mods, is_present.T, strict=True):
        has_other = is_present.sum(axis=1) > 1
        pair = make_contrast((mod,), mask), make_contrast(_get_complement(mods, mod), mask & has_other)
        alone, without = (None if isinstance(contrast, str) else contrast for contrast in pair)
        errors = list(dict.fromkeys(contrast for contrast in pair if isinstance(contrast, str)))
        contrasts[mod] = ModalityContrasts(len(set(indices[mask])), alone, without, errors)
    return contrasts


def _restrict_preprocess(model: MultimodalClassifier, mods: Modalities) -> MultimodalClassifier:
    if not isinstance(model.preprocess, Mapping):
        return model
    return clone(model).set_params(preprocess={mod: steps for mod, steps in model.preprocess.items() if mod in mods})
