"""An adapter that lets any scikit-learn classifier be evaluated and ranked."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from omicsint._data.cohort import Cohort
from omicsint._diagnostics.missingness import MissingnessProfile, ModelOutput
from omicsint._errors import InputTypeError, Ref
from omicsint.models._base import MultimodalClassifier
from omicsint.models._fit_context import FitContext
from omicsint.models._predictions import Predictions


def check_sklearn_classifier(estimator: Any, parameter: str) -> None:
    """Require a scikit-learn classifier that has `predict_proba` and can be refitted."""
    name = type(estimator).__name__
    if isinstance(estimator, type):
        problem = f"is the class {estimator.__name__}."
        hint = f"Give an instance: `{estimator.__name__}()`."
    elif not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
        problem = f"is a {name}."
        hint = "Give a method's name, or a scikit-learn classifier."
    elif any(isinstance(value, FrozenEstimator) for value in (estimator, *estimator.get_params().values())):
        problem = "holds a FrozenEstimator, which may have seen the test samples."
        hint = "Unwrap it."
    elif not hasattr(estimator, "predict_proba"):
        problem = f"is a {name} without `predict_proba`, and the scores need probabilities."
        hint = "Wrap it in `sklearn.calibration.CalibratedClassifierCV`."
    else:
        return
    raise InputTypeError(f"{Ref(parameter)} {problem}", hint, parameter=parameter, value=estimator)


class SklearnAdapter(MultimodalClassifier):
    """Passes `estimator` one table of `"modality:feature"` columns, with NaN for missing values.

    The probabilities and predicted classes are the estimator's. There is no embedding and no per-modality prediction.
    """

    class_weight = None
    _permutes_masked_features = True

    def __init__(
        self, *, estimator: Any = None, preprocess: Any = None, progress: bool = False, random_state: int | None = 0
    ) -> None:
        self.estimator = estimator
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        check_sklearn_classifier(self.estimator, "estimator")

    def _fit(self, context: FitContext) -> None:
        self.features_ = {}
        for mod in self.mods_:
            features = context.cohort.blocks[mod].features
            support = context.fit_screen(mod, [np.arange(len(context.dataset))])
            self.features_[mod] = features if support is None else features[support[0]]
        for mod, profile in self.missingness_.items():  # The estimator handles missing values, so none is corrected.
            self.missingness_[mod] = MissingnessProfile(0 * profile.feature_relevance, 1.0, profile.has_class | True)
        self.estimator_ = clone(self.estimator)
        for name, value in self.estimator_.get_params().items():
            if value is None and name.split("__")[-1] == "random_state":
                self.estimator_.set_params(**{name: self.random_state})
        group_arguments = dict.fromkeys(_find_group_arguments(self.estimator_), context.dataset.groups)
        self.estimator_.fit(self._make_table(context.cohort), context.target.get_labels(), **group_arguments)

    def _make_table(self, cohort: Cohort) -> pd.DataFrame:
        tables = []
        for mod, features in self.features_.items():
            block = cohort.get_block(mod)
            columns = block.features.get_indexer(features)
            values = block.read_dense(columns=columns) if block.is_present.any() else np.nan
            tables.append(pd.DataFrame(values, range(len(cohort)), f"{mod}:" + features))
        return pd.concat(tables, axis=1).set_axis(cohort.samples if cohort.samples.is_unique else range(len(cohort)))

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        """Return the estimator's class indices as the embedding, from which `_decode_output` takes them."""
        logits = np.zeros((len(cohort), len(self.classes_)))
        codes = np.full(len(cohort), self.priors_.argmax())
        indices = np.flatnonzero(cohort.is_measured)
        if len(indices):
            table = self._make_table(cohort.take(indices))
            classes = pd.Index(self.classes_)
            proba = np.asarray(self.estimator_.predict_proba(table), dtype=float)
            logits[np.ix_(indices, classes.get_indexer(self.estimator_.classes_))] = np.log(proba.clip(1e-15))
            logits[indices] -= np.log(self.priors_)
            codes[indices] = classes.get_indexer(np.ravel(self.estimator_.predict(table)))
        return ModelOutput(logits, codes[:, None], {mod: np.zeros_like(logits) for mod in self.mods_})

    def _decode_output(self, output: ModelOutput, is_measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return output.embedding[:, 0], super()._decode_output(output, is_measured)[1]

    def _predict_cohort(self, cohort: Cohort, coverage: float) -> Predictions:
        result = super()._predict_cohort(cohort, coverage)
        return replace(result, embedding=result.proba[:, :0])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return no names."""
        return np.array([], dtype=object)


def _find_group_arguments(estimator: Any) -> list[str]:
    """Return the arguments of `fit` that pass the subjects to each step or splitter that uses them."""
    if get_config()["enable_metadata_routing"]:
        return list(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    if isinstance(estimator, Pipeline):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        return [f"{name}__{argument}" for name, step in steps for argument in _find_group_arguments(step)]
    splits_by_group = get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", ["groups"])
    return ["groups"] if splits_by_group or has_fit_parameter(estimator, "groups") else []
