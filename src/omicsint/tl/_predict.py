"""Applying a fitted model to new samples."""

import warnings

import numpy as np
import pandas as pd
from mudata import MuData
from sklearn.utils.validation import check_is_fitted

from omicsint._calibration.conformal import DEFAULT_COVERAGE
from omicsint._data.cohort import COVARIATES, Block, Cohort
from omicsint._data.schema import Schema
from omicsint._diagnostics.novelty import warn_of_outliers
from omicsint._docs import document_parameters
from omicsint._errors import InputError, InputTypeError, Ref, format_names, warn
from omicsint._io.mudata.columns import find_column, read_column
from omicsint._io.mudata.extract import LayerSelection, check_container
from omicsint._io.mudata.input_spec import InputSpec
from omicsint._io.mudata.repeats import check_repeats
from omicsint._io.mudata.results import MODEL_KINDS, check_result_key, list_results, write_result
from omicsint._targets.class_names import infer_positive_class
from omicsint._targets.classes import ClassTarget
from omicsint.models import MultimodalClassifier
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._runner import tabulate_results

MIN_COHORT_SIZE = 5
"""A feature that fewer new samples all lack may well be undetected in each."""


@document_parameters(TOOL_PARAMETERS)
def predict(
    mdata: MuData,
    model: MultimodalClassifier,
    *,
    layer: LayerSelection = None,
    replay: bool = True,
    coverage: float = DEFAULT_COVERAGE,
    key_added: str = "predict",
    copy: bool = False,
) -> MuData | None:
    """Predict every sample with a fitted model. A sample gets the same result alone as in any batch.

    Parameters
    ----------
    mdata
        The new samples. Modalities, features and covariates are matched by name, and any modality may be absent.
    model
        From `get.model`, `load_model`, or an estimator's `fit`.
    layer
        A layer for all modalities, or a mapping by modality in which None means X. By default, as in training.
    replay
        Repeat the `pp` steps that the training data had and these have not. Turn it off for data that were processed
        elsewhere. Data that match the training data before the steps, and not after them, are refused.
    coverage
        The nominal probability that a prediction set contains the true class.

    Returns
    -------
    Writes the slots of `tl.deep_ida`, without the model. `obs[f"{key}_train"]` marks the training samples, which are
    recognised by their values under any name; other samples of the training subjects are listed as `untestable`. A
    warning names the samples that lie far outside the training data, which `obs[f"{key}_outlier"]` marks.

    Examples
    --------
    >>> import omicsint as oi
    >>> model = oi.get.model(oi.tl.fit(oi.datasets.acc(), mods=["rna", "cnv"], model="ridge", copy=True))
    >>> new_samples = oi.tl.predict(oi.datasets.acc(), model, copy=True)
    """
    check_container(mdata, writing=not copy, copying=copy)
    if not isinstance(model, MultimodalClassifier):
        hint = f"Pass the result of {Ref('get.model')} or `load_model`."
        raise InputTypeError(f"`model` is a {type(model).__name__}.", hint, parameter="model")
    check_is_fitted(model)
    check_result_key(mdata, key_added, "prediction")
    if key_added in list_results(mdata, *MODEL_KINDS):
        detail = "which holds a fitted model that would be lost"
        raise InputError.from_value("key_added", key_added, "Choose another.", detail=detail)

    input_spec = model.input_spec_ or _make_default_input_spec(model)
    raw_cohort = input_spec.read_cohort(mdata, layer=layer)
    check_repeats(mdata, input_spec.repeats, {mod: schema.features for mod, schema in model.schemas_.items()})
    cohort = raw_cohort
    if replay:  # The features that a panel dropped help to recognise its training samples.
        cohort = input_spec.replay_steps(mdata, raw_cohort, layer=layer, keep_extra=model._selects_features)
    predictions = model.predict_all(cohort, coverage=coverage)
    if replay:
        _check_unprocessed(raw_cohort, model, input_spec, predictions.novelty)
    warn_of_outliers(predictions.novelty[~predictions.seen])
    is_related = model.fingerprints_.match_subjects(read_new_subjects(mdata, input_spec.groups))

    entry, slots = tabulate_results(key_added, model, input_spec, predictions, predictions.seen, is_related, coverage)
    caveats = [
        caveat
        for mod, schema in model.schemas_.items()
        for caveat in _describe_unmeasured_markers(mod, schema, cohort.get_block(mod))
    ]
    for caveat in caveats:
        warn(caveat)
    entry["caveats"] = np.array(caveats, dtype=object)
    return write_result(mdata, key_added, "prediction", entry, outcome=ClassTarget.outcome, copy=copy, **slots)


def read_new_subjects(mdata: MuData, groups: str | None) -> pd.Series:
    """Return each new sample's subject, from the training column `groups` or else the recorded one, or NaN."""
    name = find_column(mdata, groups, "groups")
    return read_column(mdata, name, "groups") if name else pd.Series(np.nan, mdata.obs_names)


def _describe_unmeasured_markers(mod: str, schema: Schema, block: Block) -> list[str]:
    """Name the features whose detection the model uses, if no new sample has them: they may not have been assayed."""
    if schema.detection is None or block.is_present.sum() < MIN_COHORT_SIZE:
        return []
    features = schema.features
    for step in schema.steps:
        features = step.get_feature_names_out(features)
    markers = features[schema.detection.columns]
    block = schema.zeros.mask_missing_values(block.select_features(block.features.get_indexer(markers)))
    names = markers[block.read_missing_mask().all(axis=0)]
    problem = f"No new sample has a value for {format_names(names)} in {mod!r}, which the model takes as undetected."
    hint = "If these features were not assayed, the predictions are biased: fit the model again without them."
    return [f"{problem} {hint}"] if len(names) else []


def _check_unprocessed(
    cohort: Cohort, model: MultimodalClassifier, input_spec: InputSpec, novelty: pd.DataFrame
) -> None:
    """Refuse a `cohort` that was processed without a record, given its `novelty` after the steps were replayed."""
    outlying = [mod for mod in novelty if input_spec.steps.get(mod) and (novelty[mod].dropna() > 1).mean() > 0.5]
    if not outlying:
        return
    with warnings.catch_warnings(action="ignore"):
        try:
            raw_novelty = model.predict_all(cohort).novelty
        except ValueError:
            return
    processed = [mod for mod in outlying if (raw_novelty[mod].dropna() > 1).mean() < 0.5]
    if processed:
        raise InputError(
            f"The modalities {format_names(processed)} seem to be processed already: they match the training data as "
            "they are, and not after the model's `pp` steps.",
            f"Pass raw data, or set {Ref('replay', False)}.",
        )


def _make_default_input_spec(model: MultimodalClassifier) -> InputSpec:
    """Return the `InputSpec` for a model that was fitted on matrices: it reads each modality's X."""
    classes = model.classes_.tolist()
    covariates = model.schemas_[COVARIATES].features.tolist() if COVARIATES in model.mods_ else []
    layers: dict[str, str | None] = dict.fromkeys(mod for mod in model.mods_ if mod != COVARIATES)
    return InputSpec(None, None, classes, False, infer_positive_class(classes), layers, covariates, {})
