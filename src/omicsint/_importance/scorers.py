"""Replicate scorers, which fit a model to bootstrap replicates and compute its feature importances out of bag."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from sklearn.base import clone

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._importance import margin
from omicsint._importance.replicates import BootstrapReplicate, Importances, ReplicateSampler, get_source_features
from omicsint._nn.layers import Encoder
from omicsint._parallel.runner import Runner
from omicsint._targets.classes import require_classes
from omicsint.preprocessing import Step

MIN_MEMBER_WEIGHT = 0.1
"""An ensemble's member is scored if it has at least this fraction of the largest weight."""

PermutedPredictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps F features and their (F, m) permutations to the (F, m) class indices predicted with each permuted in turn."""


class ReplicateScorer(Protocol):
    """Fits and scores replicates. It is pickled for the workers and hashed for checkpoints."""

    @property
    def batch_size(self) -> int:
        """The number of replicates that it fits at once."""

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances, with NaN for the features that it did not draw."""


@dataclass(frozen=True)
class RankingContext:
    """What an estimator needs to make its scorer. `runner` holds `sampler` as its data, and may be used for tuning."""

    sampler: ReplicateSampler
    score: str
    screens: dict[str, Step]
    runner: Runner
    seed: int


class Classifier(Protocol):
    """What the scorers need of an estimator. `ImportanceMixin` implements and documents the hooks."""

    classes_: np.ndarray
    mods_: list[str]
    _permutes_masked_features: ClassVar[bool]
    predict: Callable[[Cohort], np.ndarray]
    predict_proba: Callable[[Cohort], np.ndarray]

    def _fit_dataset(self, dataset: SupervisedDataset) -> Self: ...
    def _refit_dataset(self, dataset: SupervisedDataset) -> Self: ...
    def _get_tuned_params(self) -> dict[str, Any]: ...
    def _get_encoders(self) -> Mapping[str, Encoder]: ...
    def _make_permuted_predictor(self, cohort: Cohort, mod: str) -> PermutedPredictor: ...
    def _make_replicate_scorer(self, context: RankingContext) -> ReplicateScorer: ...


class ImportanceMixin:
    """The hooks through which a ranking uses an estimator. The defaults need only its fit and its predictions."""

    _permutes_masked_features: ClassVar[bool] = False
    """Whether the features that a replicate excludes are permuted and not zeroed, as it may refuse constant ones."""

    def _check_rankable(self, mods: list[str]) -> None:
        """Raise `InputError` if a modality has no features to rank."""

    def _get_tuned_params(self) -> dict[str, Any]:
        """Return parameters that fix what this fit tuned, so that a refit on a resample need not search again."""
        return {}

    def _get_encoders(self) -> Mapping[str, Encoder]:
        """Return encoders whose logits sum to the model's, for exact gradients; or none, for finite differences."""
        return {}

    def _make_permuted_predictor(self: Classifier, cohort: Cohort, mod: str) -> PermutedPredictor:
        """Return the predictor for permuted features of `mod`, which every sample of `cohort` has."""
        return partial(_predict_permuted_copies, self, cohort, mod)

    def _make_replicate_scorer(self: Classifier, context: RankingContext) -> ReplicateScorer:
        """Tune once for all replicates, and return their scorer. This may fit the estimator."""
        is_tunable = type(self)._get_tuned_params is not ImportanceMixin._get_tuned_params
        if is_tunable and not hasattr(self, "classes_"):
            self._refit_dataset(context.sampler.dataset)
        return RefitScorer(clone(self).set_params(**self._get_tuned_params()), context.score)


@dataclass(frozen=True)
class RefitScorer:
    """Fits a clone of `model` to each replicate."""

    model: Classifier
    score: str
    batch_size: ClassVar[int] = 1

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances."""
        for replicate in replicates:
            dataset = sampler.mask_features(replicate, permute=self.model._permutes_masked_features)
            model = clone(self.model).set_params(random_state=int(replicate.rng.integers(2**31)))
            # Copies of a sample share its subject, and so its inner fold.
            model._refit_dataset(dataset.take(replicate.get_training_indices(self.score)))
            yield compute_importances(model, self.score, sampler, dataset, replicate)


class WeightedScorer:
    """Averages the importances of an ensemble's fitted `members` by their `weights`."""

    def __init__(self, members: Mapping[str, Classifier], weights: dict[str, float], context: RankingContext) -> None:
        names = [name for name, weight in weights.items() if weight >= MIN_MEMBER_WEIGHT * max(weights.values())]
        self.weights = [weights[name] for name in names]
        self.scorers = [members[name]._make_replicate_scorer(context) for name in names]
        self.batch_size = max(scorer.batch_size for scorer in self.scorers)

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances."""
        for results in zip(*(list(scorer(sampler, replicates)) for scorer in self.scorers), strict=True):
            yield {mod: np.average([result[mod] for result in results], 0, self.weights) for mod in sampler.blocks}


def compute_importances(
    model: Classifier, score: str, sampler: ReplicateSampler, dataset: SupervisedDataset, replicate: BootstrapReplicate
) -> Importances:
    """Score a replicate's fitted `model` on its out-of-bag samples, with the values that they have in `dataset`."""
    if score == "accuracy":
        oob = dataset.take(replicate.oob_indices)
        decreases = compute_accuracy_decreases(model, oob, replicate.feature_masks, replicate.rng)
        return replicate.mask_importances(decreases)
    encoders = model._get_encoders()
    if encoders:
        paths = margin.InterpolationPaths(dataset.target, replicate)
        slopes = margin.compute_encoder_slopes(paths, encoders, dataset.cohort)
    else:
        paths = margin.InterpolationPaths(dataset.target, replicate, margin.N_FINITE_DIFFERENCE_PATHS)
        slopes = margin.estimate_slopes(paths, model.predict_proba, dataset.cohort, replicate.rng)
    return replicate.mask_importances(margin.compute_margin_scores(sampler, paths, slopes))


def compute_accuracy_decreases(
    model: Classifier, oob: SupervisedDataset, feature_masks: dict[str, np.ndarray], rng: np.random.Generator
) -> Importances:
    """Return the decrease in accuracy when each feature is permuted. A category's indicators are permuted together."""
    decreases = {}
    for mod, block in oob.cohort.blocks.items():
        codes, names = get_source_features(block).factorize()
        subset = oob.take(np.flatnonzero(block.is_present))
        extra_errors = np.zeros(len(names))
        if len(subset) >= 2 and mod in model.mods_:
            expected = require_classes(subset.target).codes
            predict = model._make_permuted_predictor(subset.cohort, mod)
            n_correct = (predict(np.array([0]), np.arange(len(subset))[None]) == expected).sum()
            for features, orders in draw_permutations(np.unique(codes[feature_masks[mod]]), len(subset), rng):
                extra_errors[features] = n_correct - (predict(features, orders) == expected).sum(1)
        decreases[mod] = extra_errors[codes] / len(oob)
    return decreases


def draw_permutations(
    features: np.ndarray, n_samples: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of `features`, with an independent permutation of `n_samples` for each feature."""
    for chunk in iter_chunks(len(features), n_samples * 4):
        yield features[chunk], rng.permuted(np.tile(np.arange(n_samples), (len(features[chunk]), 1)), axis=1)


def _predict_permuted_copies(
    model: Classifier, cohort: Cohort, mod: str, features: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    block = cohort.blocks[mod]
    values = block.read_dense()
    codes = get_source_features(block).factorize()[0]
    labels = []
    for chunk in iter_chunks(len(features), len(cohort) * cohort.shape[1] // 8):
        copies = np.tile(values, (len(features[chunk]), 1, 1))
        for copy, feature, order in zip(copies, features[chunk], orders[chunk], strict=True):
            copy[:, codes == feature] = values[:, codes == feature][order]
        stacked = cohort.take(np.tile(np.arange(len(cohort)), len(copies)))
        permuted = replace(block, values=copies.reshape(len(stacked), -1), row_indices=np.arange(len(stacked)))
        labels.append(model.predict(replace(stacked, blocks=stacked.blocks | {mod: permuted})))
    return np.searchsorted(model.classes_, np.concatenate(labels)).reshape(-1, len(cohort))
