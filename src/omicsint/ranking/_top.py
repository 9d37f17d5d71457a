"""A classifier on the best-ranked features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from omicsint._calibration.conformal import ConformalPredictor
from omicsint._calibration.stacking import compute_shrinkage_factor, fit_slopes
from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.schema import parse_steps
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._diagnostics.related_samples import merge_near_copies
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError, InputTypeError, Ref, format_names
from omicsint._model_selection.folds import Fold, draw_folds
from omicsint._storable import storable
from omicsint._targets.base import count_subjects_per_stratum
from omicsint._validation import broadcast_to_modalities, check_integer
from omicsint.models import MultimodalClassifier
from omicsint.models._fit_context import FitContext
from omicsint.models._refit import Refit
from omicsint.models._registry import make_model
from omicsint.preprocessing._base import Selector
from omicsint.ranking._ranker import MIN_SUBJECTS, FeatureRanker

MAX_CALIBRATION_BOOTSTRAPS = 10


@storable("TopFeatures")
@document_parameters(ESTIMATOR_PARAMETERS)
class TopFeatures(MultimodalClassifier):
    """Rank the features, keep each modality's best, and fit a classifier on those, which is all that new samples need.

    The ranking is normalised per sample. The classifier cannot be, as new samples may lack the reference features; it
    is fitted on values whose scale factors were equalised between the classes, so that it does not learn those.

    The selection is part of `fit`, so a cross-validation of this estimator repeats it in every fold.

    Parameters
    ----------
    ranker
        A `FeatureRanker`; by default one with default settings.
    classifier
        A method's name, or an estimator.
    k
        How many features of a modality to keep: a number, a fraction below 1, or a mapping of those by modality. A
        modality that the mapping leaves out is kept whole, and 0 drops one.
    features
        Feature names by modality, to use in place of a ranking.
    cv
        Selected features separate the training samples better than they will new ones. So the probabilities and sets
        are calibrated on this many folds, each of which ranks again. None skips that: the predicted classes are the
        same unless `class_weight` is given, the probabilities are overconfident, and the sets contain every class.
    preprocess
        Steps from `omicsint.preprocessing`, or a mapping of those by modality. Filters and screens restrict the
        ranking, and the other steps also precede the classifier.

    Attributes
    ----------
    features_
        The names kept, by modality, best first.
    ranking_
        The ranker's table, unless `features` was given. It is not stored with the model.
    classifier_
        The fitted classifier.
    """

    _selects_features = True
    features_: dict[str, Sequence[str]]
    slope_: float
    classifier_: MultimodalClassifier

    def __init__(
        self,
        *,
        ranker: FeatureRanker | None = None,
        classifier: Any = "deep_ida",
        k: float | Mapping[str, float] = 20,
        features: Mapping[str, Sequence[str]] | None = None,
        cv: int | None = 3,
        class_weight: Any = "balanced",
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.ranker = ranker
        self.classifier = classifier
        self.k = k
        self.features = features
        self.cv = cv
        self.class_weight = class_weight
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        check_integer("cv", self.cv, 2)
        make_model(self.classifier, self.random_state, "classifier")
        if not isinstance(self.ranker, FeatureRanker | None):
            hint = "Give a `FeatureRanker`, such as FeatureRanker(model='mkl')."
            raise InputTypeError.from_value("ranker", self.ranker, hint)
        for k in broadcast_to_modalities("k", self.k, mods).values():
            is_count = isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 0
            if not (k is None or is_count or (isinstance(k, float) and 0 < k < 1)):
                raise InputError.from_value("k", k, "Give an integer number of features, or a fraction below 1.")

    def _fit_dataset(self, dataset: SupervisedDataset, refit: Refit | None = None) -> Self:
        self._check_params(list(dataset.cohort.blocks))
        if self.features is None:
            fitted = self._rank_and_fit(dataset, refit)
        else:
            fitted = self._fit_clone(self.features, dataset, refit)
        # The clone has its own `features` and `preprocess`, so only its fitted attributes replace those of `self`.
        self.__dict__ = vars(fitted) | {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return self

    def _rank_and_fit(self, dataset: SupervisedDataset, refit: Refit | None) -> Self:
        """Return a clone that is fitted on the top features, and calibrated on folds that each rank again."""
        ranker = clone(self.ranker or FeatureRanker(random_state=self.random_state))
        ranker.set_params(progress=ranker.progress and self.progress)
        if self.preprocess is not None:
            ranker.model = make_model(ranker.model, ranker.random_state).set_params(preprocess=self.preprocess)
        dataset = dataset.prepare_fit()
        merged = merge_near_copies(dataset)
        ranking = ranker.rank_dataset(merged, scores_only=refit is not None)
        fitted = self._fit_clone(self._select_top(ranking), dataset, refit)
        fitted.ranking_ = ranking
        fitted.conformal_ = None
        if self.cv is not None:
            ranker.set_params(n_bootstraps=min(ranker.n_bootstraps, MAX_CALIBRATION_BOOTSTRAPS))
            folds = _draw_calibration_folds(merged, self.cv, np.random.default_rng(self.random_state))
            logits = []
            for fold in folds:
                train = merged.take(fold.train)
                model = self._fit_clone(self._select_top(ranker.rank_dataset(train, scores_only=True)), train, Refit())
                proba = model.predict_proba(model._select_inputs(merged.cohort.take(fold.test)))
                logits.append(np.log(proba.clip(1e-300) / model.priors_))
            fitted.fit_calibration(merged, np.concatenate([fold.test for fold in folds]), np.vstack(logits))
        return fitted

    def fit_calibration(self, dataset: SupervisedDataset, indices: np.ndarray, logits: np.ndarray) -> None:
        """Fit the temperature and the prediction sets to the (m, K) out-of-fold `logits` of the samples at `indices`.

        `logits` are log probabilities minus log priors, from folds that selected their features without those samples.
        """
        logits = logits - logits.mean(1, keepdims=True)
        likelihood = dataset.target.take(indices).fit_likelihood(dataset.groups[indices])
        (slope,), _ = fit_slopes(likelihood, logits[None], np.ones(len(indices), dtype=bool))
        self.slope_ = float(np.clip(slope * compute_shrinkage_factor(likelihood, slope * logits), 1e-3, 1))
        dataset = dataset.select_modalities(self.schemas_)
        self.conformal_ = ConformalPredictor.fit(dataset, indices, self.slope_ * logits)

    def _select_top(self, ranking: pd.DataFrame) -> dict[str, list[str]]:
        top = {}
        for mod, names in ranking.groupby("modality", sort=False)["feature"]:
            k: Any = self.k.get(mod) if isinstance(self.k, Mapping) else self.k
            top[mod] = names.tolist()[: k if isinstance(k, Integral | None) else ceil(k * len(names) - 1e-9)]
        return top

    def _fit_clone(
        self, features: Mapping[str, Sequence[str]], dataset: SupervisedDataset, refit: Refit | None
    ) -> Self:
        """Return a clone that is fitted on `features`, without the steps of `preprocess` that select features."""
        broadcast_to_modalities("features", features, list(dataset.cohort.blocks))
        features = {mod: [names] if isinstance(names, str) else list(names) for mod, names in features.items()}
        features = {mod: names for mod, names in features.items() if names}
        if not features:
            parameter = "k" if self.features is None else "features"
            hint = "Raise `k`, or name some in `features`."
            raise InputError("No feature is left to fit on.", hint, parameter=parameter)
        steps = broadcast_to_modalities("preprocess", self.preprocess, list(dataset.cohort.blocks))
        steps = {mod: [step for step in parse_steps(steps[mod]) if not isinstance(step, Selector)] for mod in steps}
        model = clone(self).set_params(features=features, preprocess=steps)
        return MultimodalClassifier._fit_dataset(model, dataset, refit)

    def _select_inputs(self, cohort: Cohort) -> Cohort:
        if self.features is None:
            return cohort
        preprocess = getattr(self.classifier, "preprocess", None)
        steps = preprocess if isinstance(preprocess, Mapping) else dict.fromkeys(self.features, preprocess)
        blocks = {}
        for mod, names in self.features.items():
            block = cohort.blocks[mod]
            unknown = [name for name in names if name not in block.features]
            if unknown:
                problem = f"`features` names {format_names(unknown)}, which modality {mod!r} lacks."
                raise InputError(problem, parameter="features", value=self.features)
            is_normalized = block.is_normalized or any(step.normalizes_samples for step in parse_steps(steps.get(mod)))
            block = replace(block, is_normalized=is_normalized)
            blocks[mod] = block.select_features(np.flatnonzero(block.features.isin(names)))
        return replace(cohort, blocks=blocks)

    def _fit_prepared(self, context: FitContext) -> None:
        self._fit(context)
        self.conformal_ = self.classifier_.conformal_

    def _fit(self, context: FitContext) -> None:
        self.features_ = dict(self.features or {})
        self.slope_ = 1.0
        classifier = make_model(self.classifier, self.random_state, "classifier")
        self.classifier_ = classifier._fit_dataset(context.dataset, Refit() if context.is_refit else None)
        # A second checksum of a value, with another period, would help to recover it.
        self.classifier_.fingerprints_ = self.fingerprints_

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        blocks = {mod: self.classifier_.schemas_[mod](mod, block) for mod, block in cohort.blocks.items()}
        output = self.classifier_._compute_output(replace(cohort, blocks=blocks))
        return replace(output, logits=self.slope_ * output.logits)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`, which are the classifier's."""
        return self.classifier_.get_feature_names_out()


def _draw_calibration_folds(dataset: SupervisedDataset, n_folds: int, rng: np.random.Generator) -> list[Fold]:
    """Draw folds, and keep in the training set any class that would have too few subjects to rank on."""
    strata = dataset.target.get_strata()
    folds = []
    for fold in draw_folds(dataset, n_folds, 1, rng):
        is_scarce = count_subjects_per_stratum(strata[fold.train], dataset.groups[fold.train]) < MIN_SUBJECTS
        test = fold.test[~np.isin(dataset.groups[fold.test], dataset.groups[is_scarce[strata]])]
        if len(test):
            folds.append(Fold(np.setdiff1d(np.arange(len(dataset)), test), test))
    if not folds:
        problem = "No class has enough subjects to hold any out for calibrating the probabilities."
        raise InputError(problem, f"Set {Ref('cv', None)}.", parameter="cv", value=n_folds)
    return folds
