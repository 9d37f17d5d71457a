"""The steps that the tools which fit a classifier share: validate, extract, fit, store."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._calibration.conformal import DEFAULT_COVERAGE
from omicsint._diagnostics.novelty import warn_of_outliers
from omicsint._diagnostics.related_samples import find_relatives
from omicsint._diagnostics.subject_identifiers import encode_subjects
from omicsint._errors import InputTypeError, Ref, format_names, warn
from omicsint._io.model_file import serialize_model
from omicsint._io.mudata.extract import check_container
from omicsint._io.mudata.input_spec import ExtractedData, InputSpec, make_input_params
from omicsint._io.mudata.results import check_result_key, to_uns_params, write_result
from omicsint._targets.classes import ClassTarget
from omicsint.models import MultimodalClassifier, Predictions
from omicsint.models._registry import get_model_name
from omicsint.models._sklearn_adapter import SklearnAdapter

INPUT_PARAMETERS = ("label", "mods", "layer", "mask_obs", "groups", "covariates", "positive")


def run_estimator(
    estimator_class: type[MultimodalClassifier],
    summarize_model: Callable[[Any], dict[str, Any]],
    default_key: str,
    *,
    mdata: MuData,
    key_added: str | None,
    copy: bool,
    **params: Any,
) -> MuData | None:
    """Fit an estimator, predict all samples, and store the result with the fields from `summarize_model`.

    `params` holds the `INPUT_PARAMETERS` and the estimator's parameters.
    """
    check_container(mdata, writing=not copy, copying=copy)
    key = default_key if key_added is None else key_added
    check_result_key(mdata, key, "fit")
    inputs = {name: params.pop(name) for name in INPUT_PARAMETERS}
    extracted = ExtractedData.from_mudata(mdata, **inputs)

    model = estimator_class(**params)
    extracted.add_screens(model)
    model._fit_dataset(extracted.dataset)
    model.input_spec_ = extracted.input_spec

    params = to_uns_params(**params) | make_input_params(extracted.input_spec, inputs["layer"])
    entry = {"params": params, **summarize_model(model)}
    return store_fit(mdata, key, "fit", entry, extracted=extracted, model=model, copy=copy)


def store_fit(
    mdata: MuData, key: str, kind: str, entry: dict[str, Any], *, extracted: ExtractedData, model: Any, copy: bool
) -> MuData | None:
    """Predict all samples with a fitted `model` that has its `input_spec_`, and store that, the model and `entry`."""
    is_training = extracted.cohort.samples.isin(extracted.dataset.cohort.samples)
    predictions = model.predict_all(extracted.cohort)
    is_related = _find_related_samples(extracted, is_training, extracted.is_labelled & predictions.measured)
    warn_of_outliers(predictions.novelty[~is_training])
    entry = entry | {"model": serialize_model(model), "n_train": model.n_samples_, "n_unlabelled": model.n_unlabelled_}
    entry["notes"] = np.array(extracted.notes, dtype=object)
    fields, slots = tabulate_results(key, model, model.input_spec_, predictions, is_training, is_related)
    return write_result(mdata, key, kind, fields | entry, outcome=ClassTarget.outcome, copy=copy, **slots)


def tabulate_results(
    key: str,
    model: MultimodalClassifier,
    input_spec: InputSpec,
    predictions: Predictions,
    is_training: np.ndarray,
    is_related: np.ndarray,
    coverage: float = DEFAULT_COVERAGE,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the fields of `uns[key]` that all classifiers write, and the `obs` and `obsm` of `write_result`.

    `is_related` marks the samples that share a subject with a training sample, or are near-copies of one.
    """
    fields = {
        "classes": model.classes_.copy(),
        "positive": input_spec.positive,
        "priors": model.priors_.copy(),
        "label": input_spec.label,
        "mods": np.array(model.mods_, dtype=object),
        "embedding": model.get_feature_names_out(),
        "untestable": predictions.samples[is_related & ~is_training | ~predictions.measured].to_numpy(dtype=object),
    }
    # Nullable booleans: `update()` would turn plain ones into objects, on which h5mu fails and destroys the file.
    obs = {
        f"{key}_pred": pd.Categorical(predictions.labels, input_spec.categories, input_spec.ordered),
        f"{key}_train": pd.array(is_training, dtype="boolean"),
        f"{key}_outlier": pd.array(predictions.outlier, dtype="boolean"),
    }
    for mod, labels in predictions.by_modality.items():
        obs[f"{key}_pred_{mod}"] = labels.array.set_categories(input_spec.categories, ordered=input_spec.ordered)
    obsm = {f"{key}_proba": predictions.proba, f"{key}_novelty": predictions.novelty.to_numpy(copy=True)}
    if model.conformal_ is not None:
        obsm[f"{key}_set"] = predictions.sets
        fields["coverage"] = float(coverage)
    return fields, {"obs": obs, "obsm": obsm | {f"X_{key}": predictions.embedding}}


def _find_related_samples(extracted: ExtractedData, is_training: np.ndarray, is_scorable: np.ndarray) -> np.ndarray:
    """Mark the other samples of the training subjects, and scorable replicates of training samples, and warn."""
    subjects = extracted.subjects
    overlap = f"both inside and outside {Ref('mask_obs')}"
    hint = f"Make {Ref('mask_obs')} constant within each subject."
    is_related = np.zeros(len(is_training), dtype=bool)
    if subjects is not None:
        is_related = subjects.isin(subjects[is_training].dropna()).to_numpy() & ~is_training
        excluded = subjects[is_related & is_scorable]
        if len(excluded):
            count = "1 sample is" if len(excluded) == 1 else f"{len(excluded):,} samples are"
            names = format_names(excluded.unique())
            warn(f"Subjects {names} have samples {overlap}; {count} excluded from the test metrics. {hint}")
    is_test = is_scorable & ~is_training & ~is_related
    if is_test.any() and not extracted.is_independent:
        groups = np.arange(len(is_test)) if subjects is None else encode_subjects(subjects)
        codes = find_relatives(extracted.cohort, groups, extracted.dataset.target.get_strata().max() + 1)
        is_copy = is_test & np.isin(codes, codes[is_training])
        if is_copy.any():
            names = format_names(extracted.cohort.samples[is_copy])
            warn(f"Near-copies lie {overlap}; the samples {names} are excluded from the test metrics. {hint}")
            is_related |= is_copy
    return is_related


def check_storable(model: MultimodalClassifier) -> None:
    """Refuse, before it is fitted, a `model` that cannot be serialised."""
    if isinstance(model, SklearnAdapter):
        problem = f"`model` is a {get_model_name(model)}, which cannot be stored with the result."
        alternative = f"{Ref('tl.evaluate')} and {Ref('tl.rank_features')} take any classifier."
        hint = f"Give a method's name or one of omicsint's estimators. {alternative}"
        raise InputTypeError(problem, hint, parameter="model")
    serialize_model(model)


def make_loss_table(losses: Mapping[str, Iterable[float]]) -> pd.DataFrame:
    """Return the training losses of each network as one long table."""
    rows = [(name, epoch, loss) for name, values in losses.items() for epoch, loss in enumerate(values, start=1)]
    return pd.DataFrame(rows, columns=["network", "epoch", "loss"])
