"""The functions that the R package calls, and the conversion of their arguments."""

import re
from collections.abc import Iterable, Sequence
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

import omicsint as oi
from omicsint import get, pl, tl
from omicsint._errors import InputError, InputTypeError, Ref, format_names, format_template
from omicsint._frontends.r import conversion
from omicsint._frontends.r.conversion import R_NAMES, RList, cohort_from_r, format_level, format_r_ref, table_to_r
from omicsint._io.mudata.extract import check_container
from omicsint._io.mudata.results import remove_results
from omicsint._runtime.files import write_atomically
from omicsint._targets.class_names import describe_positive_class
from omicsint.models._registry import make_model
from omicsint.pl._figure import draw_off_screen

FIT_PARAMETERS = ("label", "mods", "layer", "mask_obs", "groups", "covariates", "positive", "key_added")
"""The parameters of `tl.fit` that `oi_fit` takes besides those of the estimator."""


def convert_setting(value: Any, seed: int | None = None) -> Any:
    """Convert integral doubles to integers, and `oi_spec` lists to objects. A method gets `seed` as `random_state`."""
    if isinstance(value, list):
        return [convert_setting(item, seed) for item in value]
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if "oi_kind" not in value:
        return {name: convert_setting(item, seed) for name, item in value.items()}
    if value["oi_kind"] == "cohort":
        return cohort_from_r(value["settings"])
    return _build_from_spec(value["oi_kind"], value["name"], convert_setting(value["settings"] or {}, seed), seed)


def _build_from_spec(kind: str, name: str, settings: RList, seed: int | None) -> Any:
    if kind == "method":
        model = make_model(name, seed)
        _check_names(name, settings, model.get_params(deep=False))
        return model.set_params(**settings)
    module, base = (oi.kernels, oi.kernels.Kernel) if kind == "kernel" else (oi.preprocessing, oi.preprocessing.Step)
    classes = {key: cls for key, cls in vars(module).items() if isinstance(cls, type) and base in cls.__mro__[1:]}
    if name not in classes:
        raise InputError(f"There is no {kind} {name!r}.", f"Choose from {format_names(classes, 20)}.")
    _check_names(name, settings, signature(classes[name]).parameters)
    return classes[name](**settings)


def _check_names(function_name: str | Ref, settings: RList, parameters: Iterable[str]) -> None:
    accepted = [name for name in parameters if name not in ("mdata", "copy", "verbose", "key", "ax", "save")]
    unknown = [name for name in settings if name not in accepted]
    if unknown:
        hint = f"It takes {', '.join(R_NAMES.get(name, name) for name in accepted)}."
        raise InputTypeError(f"{function_name} has no argument {format_names(unknown)}.", hint, parameter=unknown[0])


def read_cohort(path: str | None) -> RList:
    """Return the cohort in an h5mu file, or the bundled one, without any stored results."""
    mdata = oi.datasets.acc() if path is None else oi.read_h5mu(path)
    check_container(mdata)
    empty_mods = [mod for mod, adata in mdata.mod.items() if adata.X is None]
    if empty_mods:
        hint = "Set it to one of the layers, and write the file again."
        raise InputError(f"{path!r} has no X in {format_names(empty_mods)}.", hint, parameter="mdata", value=path)
    remove_results(mdata)
    return conversion.cohort_to_r(mdata)


def run_tool(tool: str, cohort: RList, subset: list[str] | None, settings: RList, results: Sequence[RList]) -> RList:
    """Run a function of `tl` on a cohort with earlier `results`, and return the new result."""
    mdata = cohort_from_r(cohort, results)
    settings = convert_setting(settings, convert_setting(settings.get("random_state")))
    previous_keys = {slot: set(getattr(mdata, slot)) for slot in ("uns", "obs", "obsm")}
    if subset is not None:
        settings["mask_obs"] = mdata.obs_names.isin(subset)
    if tool == "fit":
        _fit_model(mdata, **settings)
    else:
        parameters = signature(getattr(tl, tool)).parameters
        _check_names(Ref(f"tl.{tool}"), settings, parameters)
        getattr(tl, tool)(mdata, **settings, **({"verbose": False} if "verbose" in parameters else {}))
    (key,) = set(mdata.uns) - previous_keys["uns"]
    entry = dict(mdata.uns[key])
    model_fields = conversion.model_to_r(get.model(mdata, key)) if entry.pop("model", None) else {}
    obsm = {name: values for name, values in mdata.obsm.items() if name not in previous_keys["obsm"]}
    obs = mdata.obs.drop(columns=previous_keys["obs"])
    notes = [*describe_positive_class(entry["positive"] if tool == "rank_features" else None), *entry.get("notes", [])]
    conclusion = entry.get("conclusion_template", "\n".join(notes) or None)
    return model_fields | {
        "name": key,
        "state": conversion.encode_hdf5({"entry": entry, "obs": obs, "obsm": obsm}),
        "conclusion": conclusion and format_template(conclusion, format_r_ref),
        "tables": {name: table_to_r(table) for name, table in _get_tables(tool, mdata, key).items()},
    }


def _fit_model(mdata: MuData, model: str, **settings: Any) -> None:
    """Fit a method by name. `settings` mixes `FIT_PARAMETERS` with the estimator's parameters."""
    estimator = make_model(model, 0)
    _check_names(model, settings, dict.fromkeys(FIT_PARAMETERS) | estimator.get_params(deep=False))
    if model == "mkl":  # That tool adds its `method` and `engine` to the key.
        tl.mkl(mdata, **settings)
        return
    settings.setdefault("key_added", model)
    arguments = {name: settings.pop(name) for name in [*FIT_PARAMETERS, "progress"] if name in settings}
    tl.fit(mdata, model=estimator.set_params(**settings), **arguments)


def _get_tables(tool: str, mdata: MuData, key: str) -> dict[str, pd.DataFrame]:
    """Return a result's tables, the main one first."""
    entry = mdata.uns[key]
    if tool == "audit":
        messages = [format_template(template, format_r_ref) for template in entry["findings"]["message_template"]]
        return {"findings": get.audit(mdata, key).assign(message=pd.Series(messages, dtype=object))}
    if tool == "rank_features":
        return {"ranking": get.ranking(mdata, key)}
    if tool == "evaluate":
        tables = {"scores": get.scores(mdata, key), "differences": get.differences(mdata, key)}
        if entry["params"].get("modality_model") is not None and len(entry["mods"]) > 1:
            tables["modality_gains"] = get.modality_gains(mdata, key)
        tables = {name: table.reset_index() for name, table in tables.items()}
        tables["out_of_fold"] = get.out_of_fold(mdata, key).rename(columns={"repeat": "repetition"})
        tables["out_of_fold"][["repetition", "fold"]] += 1
        return {name: _rename_columns(table) for name, table in tables.items()}
    stored_tables = {name: table for name, table in entry.items() if isinstance(table, pd.DataFrame)}
    if tool == "enrich":
        return stored_tables
    if np.shape(entry.get("weights")) == (len(entry["mods"]),):
        stored_tables["weights"] = pd.DataFrame({"modality": entry["mods"], "weight": entry["weights"]})
    panel_tables = {name: stored_tables[name] for name in ("features", "curve") if tool == "panel"}
    return panel_tables | _get_prediction_tables(mdata, key) | stored_tables


def _get_prediction_tables(mdata: MuData, key: str) -> dict[str, pd.DataFrame]:
    embedding = pd.DataFrame(mdata.obsm[f"X_{key}"], mdata.obs_names, mdata.uns[key]["embedding"])
    tables = {"predictions": _rename_columns(get.predictions(mdata, key)), "embedding": embedding}
    return {name: table.rename_axis("sample").reset_index() for name, table in tables.items()}


def _rename_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Remove the parentheses from column names, and order the probability columns as the levels."""
    levels = table["pred"].cat.categories if "pred" in table else []
    new_names = {f"p({level})": f"prob_{format_level(level)}" for level in levels if f"p({level})" in table}
    ordered_names = iter(new_names)
    table = table[[next(ordered_names) if name in new_names else name for name in table]]
    return table.rename(columns=lambda name: new_names.get(name) or re.sub(r"^recall\((.*)\)", r"recall_\1", name))


def predict(model: bytes, cohort: RList, settings: RList) -> dict[str, list[RList]]:
    """Return the predictions and the embedding of new samples."""
    mdata = cohort_from_r(cohort)
    _check_names(Ref("tl.predict"), settings, ["layer", "replay", "coverage"])
    tl.predict(mdata, conversion.model_from_r(model), key_added="omicsint_predict", **convert_setting(settings or {}))
    return {name: table_to_r(table) for name, table in _get_prediction_tables(mdata, "omicsint_predict").items()}


def save_plot(kind: str, cohort: RList, results: Sequence[RList], path: str, settings: RList) -> None:
    """Save a plot of the last of `results`."""
    plot = getattr(pl, kind)
    _check_names(f"The plot {kind!r}", settings, signature(plot).parameters)
    with draw_off_screen():
        plot(cohort_from_r(cohort, results), key=results[-1]["name"], save=path, **convert_setting(settings or {}))


def write_report(cohort: RList, results: Sequence[RList], path: str, settings: RList) -> None:
    """Write the HTML report of `results`."""
    _check_names("`oi_report()`", settings, signature(oi.report).parameters)
    oi.report(cohort_from_r(cohort, results), path, **convert_setting(settings))


def write_h5mu(cohort: RList, results: Sequence[RList], path: str) -> None:
    """Write a cohort and its `results` to an h5mu file."""
    with write_atomically(path) as temporary_path:
        cohort_from_r(cohort, results).write_h5mu(temporary_path)
