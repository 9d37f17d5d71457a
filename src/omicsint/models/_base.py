"""The base class of all estimators: input handling, preprocessing, priors, and predictions from logits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from omicsint._calibration.calibrator import Calibrator
from omicsint._calibration.conformal import DEFAULT_COVERAGE, ConformalPredictor
from omicsint._calibration.table import CalibrationTable
from omicsint._data.categories import match_categories, respell_categories
from omicsint._data.cohort import Cohort, check_overlap
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import align_labels_and_subjects, align_to_samples, as_cohort
from omicsint._data.schema import Schema, parse_steps
from omicsint._diagnostics.fingerprints import TrainingFingerprints, ValueSumFingerprints
from omicsint._diagnostics.missingness import MissingnessProfile, ModelOutput, apply_with_missing_correction
from omicsint._diagnostics.novelty import NoveltyDetector, warn_of_outliers
from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._importance.scorers import ImportanceMixin
from omicsint._runtime.backend import call_with_cpu_fallback
from omicsint._runtime.memory import check_memory, translate_memory_errors
from omicsint._runtime.threads import limit_blas_threads
from omicsint._targets.class_names import mask_placeholders
from omicsint._targets.classes import ClassLikelihood, require_classes
from omicsint._validation import broadcast_to_modalities, check_choice, check_integer, check_number
from omicsint.models._fit_context import FitContext
from omicsint.models._predictions import Predictions
from omicsint.models._refit import FittedModality, Refit

MAX_BALANCED_RATIO = 1.25
"""Classes whose sizes are within this factor get equal priors, so that the most probable class is predicted."""
MAX_SHORTFALL = 0.25
"""With a larger shortfall of measured features, a sample is not exchangeable with the validation samples."""
MEMORY_HINT = (
    f"Use fewer features ({Ref('pp.filter_variance')}), modalities ({Ref('mods')}) or samples ({Ref('mask_obs')}), or "
    "a machine with more memory."
)


class MultimodalClassifier(ImportanceMixin, ClassifierMixin, TransformerMixin, BaseEstimator, ABC):
    """The base of omicsint's classifiers.

    Attributes
    ----------
    classes_
        The classes, sorted.
    mods_
        The modalities in use, in the order given.
    priors_
        The class frequencies that the probabilities assume.
    n_samples_, n_unlabelled_
        How many samples the fit used, and how many it excluded because their label is missing.
    conformal_
        The calibration of the prediction sets, or None if the method has no validation samples.
    """

    class_weight: Any
    preprocess: Any
    random_state: int | None
    classes_: np.ndarray
    priors_: np.ndarray
    costs_: np.ndarray
    mods_: list[str]
    n_samples_: int
    n_unlabelled_: int
    schemas_: dict[str, Schema]
    fingerprints_: TrainingFingerprints | ValueSumFingerprints
    missingness_: dict[str, MissingnessProfile]
    novelty_: dict[str, NoveltyDetector | None]
    conformal_: ConformalPredictor | None
    input_spec_: Any
    """The `InputSpec` with which a tool read the MuData, or None."""
    _selects_features: ClassVar[bool] = False
    """Whether the model keeps only some features, so that a matrix without names may be wider than its schema."""

    @abstractmethod
    def _check_params(self, mods: list[str]) -> None:
        """Raise `InputError` for an invalid parameter."""

    @abstractmethod
    def _fit(self, context: FitContext) -> None:
        """Set the method's fitted attributes."""

    @abstractmethod
    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        """Apply the method to a preprocessed cohort, which omits the modalities that no sample has."""

    @abstractmethod
    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`."""

    def _name_embedding_columns(self, count: int | Mapping[str, int]) -> np.ndarray:
        """Return the names `"rna:1"`, `"rna:2"` and so on, for `count` columns of each modality."""
        counts = broadcast_to_modalities("count", count, self.mods_)
        return np.array([f"{mod}:{index + 1}" for mod in self.mods_ for index in range(counts[mod])], dtype=object)

    def _get_presence_mask(self, cohort: Cohort) -> np.ndarray:
        """Return (n, D) booleans: whether each sample has each modality, in the order of `schemas_`."""
        return np.column_stack([cohort.get_block(mod).is_present for mod in self.schemas_])

    def _select_inputs(self, cohort: Cohort) -> Cohort:
        """Drop the training features that new samples need not have."""
        return cohort

    def _estimate_min_memory(self, context: FitContext) -> int:
        """Return a lower bound on the peak bytes of `_fit`. An overestimate would refuse a fit that is possible.

        The default is a float32 copy of the features for 2,000 samples, below which no method subsamples.
        """
        blocks = [block for mod, block in context.cohort.blocks.items() if mod not in context.screens]
        return sum(4 * min(int(block.is_present.sum()), 2000) * len(block.features) for block in blocks)

    def _compute_priors(self, counts: np.ndarray) -> np.ndarray:
        is_balanced = counts.max() <= MAX_BALANCED_RATIO * counts.min()
        return np.full(len(counts), 1 / len(counts)) if is_balanced else counts / counts.sum()

    def get_stored_overrides(self) -> dict[str, Any]:
        """Store the fitted calibration in place of the validation samples' scores."""
        calibrator = vars(self).get("calibrator_")
        table = CalibrationTable.from_calibrator(calibrator) if isinstance(calibrator, Calibrator) else None
        return {} if table is None else {"calibrator_": table}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.dict = True
        return tags

    @cached_property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in `fit`, with their modality as a prefix. A stored model has only those it uses."""
        return np.array([f"{mod}:{name}" for mod in self.mods_ for name in self.schemas_[mod].features], dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The length of `feature_names_in_`."""
        return len(self.feature_names_in_)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on the labelled samples. If that fails, the estimator is unchanged.

        Parameters
        ----------
        X
            A mapping from modality to matrix, or one DataFrame with `"modality:feature"` columns. DataFrames in a
            mapping are joined by sample name. NaN is a missing value, and a row of NaN a missing modality.
        y
            The classes; a Series is matched by sample name. Samples whose label is missing are left out.
        groups
            Each sample's subject, whose samples stay together in every inner split, as detected replicates do. False
            declares all samples independent.
        """
        with translate_memory_errors(f"Preparing the data for {type(self).__name__}", MEMORY_HINT):
            cohort = as_cohort(X)
            if isinstance(X, Mapping):
                check_overlap(cohort)
            self._fit_dataset(SupervisedDataset.from_labels(cohort, *align_labels_and_subjects(y, groups, X, cohort)))
        names = [f"{mod}:{name}" for mod, block in cohort.blocks.items() for name in block.features]
        self.feature_names_in_ = np.array(X.columns if isinstance(X, pd.DataFrame) else names, dtype=object)
        return self

    def _fit_dataset(self, dataset: SupervisedDataset, refit: Refit | None = None) -> Self:
        """Fit on labels that are encoded already. Tools, folds and replicates call this in place of `fit`."""
        fitted = call_with_cpu_fallback(lambda: self._fit_copy(dataset, refit))
        self.__dict__ = {name: value for name, value in vars(self).items() if name.startswith("_")} | vars(fitted)
        return self

    def _refit_dataset(self, dataset: SupervisedDataset) -> Self:
        """Fit a model that is discarded after predicting, and that shares nothing with other fits."""
        return self._fit_dataset(dataset, Refit())

    def _fit_copy(self, dataset: SupervisedDataset, refit: Refit | None) -> Self:
        fitted = type(self)(**self.get_params(deep=False))
        with translate_memory_errors(f"Preparing the data for {type(self).__name__}", MEMORY_HINT):
            context = fitted._prepare_fit(dataset, refit, fill_undetected=True)
        n_samples, n_features = context.cohort.shape
        with limit_blas_threads() if n_samples <= 1000 and n_samples * n_features <= 10**7 else nullcontext():
            fitted._fit_prepared(context)
        return fitted

    def _prepare_fit(
        self, dataset: SupervisedDataset, refit: Refit | None = None, *, fill_undetected: bool = False
    ) -> FitContext:
        """Check the parameters, fit the schemas, and set the attributes that all methods have.

        A ranking does not `fill_undetected`, as it tests the missing values themselves.
        """
        dataset = dataset.prepare_fit()
        mods = list(dataset.cohort.blocks)
        check_integer("random_state", self.random_state, 0)
        self._check_params(mods)
        preprocess = broadcast_to_modalities("preprocess", self.preprocess, mods)
        steps = {mod: parse_steps(value) for mod, value in preprocess.items()}
        target = require_classes(dataset.target)
        self.classes_ = target.classes
        self.priors_ = self._compute_priors(np.bincount(target.codes))
        self.costs_ = self._compute_costs()
        self.n_samples_ = len(dataset)
        self.n_unlabelled_ = dataset.n_unlabelled
        self.input_spec_ = None

        cohort = self._select_inputs(dataset.cohort)
        self.mods_ = [mod for mod, block in cohort.blocks.items() if block.is_present.sum() > 1]
        if not self.mods_:
            raise InputError("No modality has more than one training sample.")
        if len(self.mods_) < len(cohort.blocks):
            names = format_names(mod for mod in cohort.blocks if mod not in self.mods_)
            warn(f"Left out of the fit, as fewer than two training samples have them: the modalities {names}.")
        self.fingerprints_ = (
            TrainingFingerprints.make_empty() if refit else TrainingFingerprints.from_dataset(dataset, cohort)
        )
        fit_modality = (refit or Refit(detects_outliers=True)).fit_modality
        fitted = {}
        for mod in sorted(self.mods_):
            unsupervised_steps = [step for step in steps[mod] if not step.reads_labels]
            fitted[mod] = fit_modality(
                dataset, mod, cohort.blocks[mod], unsupervised_steps, fill_undetected=fill_undetected
            )
        self._set_modalities(fitted)
        blocks = {mod: modality.prepared.training_block for mod, modality in fitted.items()}
        dataset = replace(dataset, cohort=replace(cohort, blocks=blocks))
        screens = {mod: step for mod in blocks for step in steps[mod] if step.reads_labels}
        return FitContext(dataset, screens, np.random.default_rng(self.random_state), is_refit=refit is not None)

    def _set_modalities(self, fitted: Mapping[str, FittedModality]) -> None:
        self.schemas_ = {mod: modality.prepared.schema for mod, modality in fitted.items()}
        self.missingness_ = {mod: modality.missingness for mod, modality in fitted.items()}
        self.novelty_ = {mod: modality.novelty for mod, modality in fitted.items()}
        for mod, profile in self.missingness_.items():
            if not profile.has_class.all():
                warn(
                    f"Fewer than two training samples of class {format_names(self.classes_[~profile.has_class])} have "
                    f"the modality {mod!r}, so it can only help to tell the other classes apart."
                )

    def _fit_prepared(self, context: FitContext) -> None:
        description = "Fitting {} on {:,} samples × {:,} features".format(type(self).__name__, *context.cohort.shape)
        check_memory(self._estimate_min_memory(context), description, MEMORY_HINT)
        with translate_memory_errors(description, MEMORY_HINT):
            self._fit(context)
        oof_scores = None if context.is_refit else context.oof_scores
        self.conformal_ = None if oof_scores is None else ConformalPredictor.fit(context.dataset, *oof_scores)

    def _compute_costs(self) -> np.ndarray:
        """Return the cost of misclassifying a sample of each class."""
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, ["balanced", None])
            return 1 / self.priors_ if self.class_weight else np.ones(len(self.classes_))
        classes = self.classes_.tolist()
        costs = np.ones(len(classes))
        for name, weight in self.class_weight.items():
            (index,) = match_categories([name], classes)
            if index < 0:
                problem = f"`class_weight` names {name!r}, but the classes are {classes}."
                raise InputError(problem, parameter="class_weight", value=self.class_weight)
            check_number(f"class_weight[{name!r}]", weight, 1e-6, 1e6)
            costs[index] = weight
        return costs

    def predict_all(self, X: Any, *, coverage: float = DEFAULT_COVERAGE) -> Predictions:
        """Return the classes, probabilities, sets, embedding and per-modality results, from one pass over `X`.

        Modalities and features are matched by name. Rows are in the order of `X`; for tables that differ in their rows,
        in order of first appearance. `coverage` is that of the sets. A warning names samples that lie far outside the
        training data.
        """
        check_is_fitted(self)
        check_number("coverage", coverage, 0.5, 0.9999, required=True)
        predictions = self._predict_cohort(as_cohort(X), coverage)
        if not isinstance(X, Cohort):  # Only tools pass a Cohort, and they issue their own warnings.
            self._check_raw_input(predictions)
        return predictions

    def _predict_cohort(self, cohort: Cohort, coverage: float) -> Predictions:
        raw_cohort = cohort
        with translate_memory_errors("Predicting {:,} samples × {:,} features".format(*cohort.shape), MEMORY_HINT):
            cohort = self._apply_schemas(cohort)
            output, shortfall = apply_with_missing_correction(self._compute_output, cohort, self.missingness_)
        is_measured = cohort.is_measured
        if not is_measured.all():
            warn(
                f"{(~is_measured).sum()} sample(s) have none of the model's modalities, so they get the class "
                f"frequencies and the commonest class: {format_names(cohort.samples[~is_measured])}."
            )
        codes, proba = self._decode_output(output, is_measured)
        modality_codes = {mod: np.full(len(cohort), -1) for mod in self.mods_}
        novelty = {mod: np.full(len(cohort), np.nan) for mod in self.mods_}
        for mod, block in cohort.blocks.items():
            is_informative = block.is_present & output.modality_logits[mod].any(axis=1)
            logits = output.modality_logits[mod][is_informative]
            modality_codes[mod][is_informative] = self._predict_class_indices(logits)
            detector = self.novelty_[mod]
            if detector is not None:
                novelty[mod] = detector.score_samples(block)
        by_modality = {mod: pd.Categorical.from_codes(modality_codes[mod], self.classes_) for mod in self.mods_}
        is_format_1 = isinstance(self.fingerprints_, ValueSumFingerprints)
        predictions = Predictions(
            samples=cohort.samples,
            labels=self.classes_[codes],
            proba=proba,
            embedding=output.embedding,
            by_modality=pd.DataFrame(by_modality, index=cohort.samples),
            seen=self.fingerprints_.match_samples(cohort if is_format_1 else raw_cohort),
            measured=is_measured,
            sets=np.ones(output.logits.shape, dtype=bool),
            novelty=pd.DataFrame(novelty, index=cohort.samples),
        )
        if self.conformal_ is not None:
            is_present = self._get_presence_mask(cohort)
            sets = self.conformal_.predict_sets(
                output.logits, is_present, shortfall <= MAX_SHORTFALL, self.priors_, coverage
            )
            predictions.sets = sets | (predictions.outlier | ~is_measured)[:, None]
        return predictions

    def _decode_output(self, output: ModelOutput, is_measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the predicted classes, and the (n, K) probabilities."""
        codes = np.where(is_measured, self._predict_class_indices(output.logits), self.priors_.argmax())
        return codes, ClassLikelihood.make_predictions(output.logits, self.priors_)

    def _predict_prepared(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """Return only the results of `_decode_output`, for a cohort that has been through `_apply_schemas`."""
        output, _ = apply_with_missing_correction(self._compute_output, cohort, self.missingness_)
        return self._decode_output(output, cohort.is_measured)

    def _apply_schemas(self, cohort: Cohort) -> Cohort:
        """Match and preprocess those of the model's modalities that any sample has."""
        missing = [mod for mod in self.mods_ if mod not in cohort.blocks]
        unknown = [mod for mod in cohort.blocks if mod not in self.mods_]
        if missing and unknown:
            problem = f"The data lack the modalities {format_names(missing)}"
            warn(f"{problem}; the model ignores {format_names(unknown)}. Check the names.")
        if len(missing) == len(self.mods_):
            raise InputError(f"The data have none of the model's modalities, which are {format_names(self.mods_, 20)}.")
        blocks = {
            mod: schema(mod, cohort.blocks[mod], allow_extra=self._selects_features)
            for mod, schema in self.schemas_.items()
            if cohort.get_block(mod).is_present.any()
        }
        return replace(cohort, blocks={mod: block for mod, block in blocks.items() if block.is_present.any()})

    def _check_raw_input(self, predictions: Predictions) -> None:
        """Refuse matrices that evidently lack the training data's `pp` steps, and warn of outliers."""
        steps = {} if self.input_spec_ is None else self.input_spec_.steps
        novelty = predictions.novelty
        raw_mods = [mod for mod in novelty if steps.get(mod) and (novelty[mod].dropna() > 1).mean() > 0.5]
        prefix = "The training data had been through `pp`, and"
        if raw_mods:
            problem = f"{prefix} {format_names(raw_mods)} in `X` lie far outside them, as raw data would."
            raise InputError(problem, f"Use {Ref('tl.predict')}, which repeats the steps.", parameter="X")
        if any(steps.values()):
            warn(f"{prefix} `X` is taken as processed. {Ref('tl.predict')} takes raw data.")
        warn_of_outliers(novelty[~predictions.seen])

    def _predict_class_indices(self, logits: np.ndarray) -> np.ndarray:
        return (logits + np.log(self.priors_ * self.costs_)).argmax(axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class whose probability, times its `class_weight`, is largest."""
        return self.predict_all(X).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (n_samples, n_classes) probabilities, in the order of `classes_`."""
        return self.predict_all(X).proba

    def predict_sets(self, X: Any, *, coverage: float = DEFAULT_COVERAGE) -> np.ndarray:
        """Return (n_samples, n_classes) booleans, in the order of `classes_`: the classes that cannot be ruled out.

        For samples like the training samples, a set contains the true class about `coverage` of the time, in each
        class. It may be empty. docs/fitting.md gives the assumptions.
        """
        check_is_fitted(self)
        if self.conformal_ is None:
            problem = "Prediction sets are calibrated on samples that the fit held out, and this model held none out."
            raise InputError(problem, 'Fit one that cross-validates, such as `DeepIDA` with `preset="auto"`.')
        return self.predict_all(X, coverage=coverage).sets

    def transform(self, X: Any) -> np.ndarray:
        """Return the embedding."""
        return self.predict_all(X).embedding

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over the labelled samples, with `y` matched by name as in `fit`."""
        check_is_fitted(self)
        cohort = as_cohort(X)
        classes = self.classes_.tolist()
        labels = mask_placeholders(respell_categories(align_to_samples(y, X, cohort, "y"), classes), classes)
        weights = labels.notna().to_numpy(float)
        if sample_weight is not None:
            weights = weights * align_to_samples(sample_weight, X, cohort, "sample_weight").to_numpy()
        predictions = self._predict_cohort(cohort, DEFAULT_COVERAGE)
        self._check_raw_input(predictions)
        return float(np.average(labels.to_numpy(object, na_value=None) == predictions.labels, weights=weights))
