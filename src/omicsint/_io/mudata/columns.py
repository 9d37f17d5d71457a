"""Per-sample columns of a MuData: the label, the groups, the mask and the covariates, in the order of `mdata.obs`."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.categories import respell_categories
from omicsint._errors import InputError, InputTypeError, Ref, format_names
from omicsint._io.mudata.results import PREDICTION_KINDS, list_results
from omicsint._targets.class_names import list_masked_labels, mask_placeholders

DESIGN_KEY = "omicsint"
"""The entry of `uns` in which a reader or dataset records the default `label` and `groups`."""
MAX_CATEGORIES = 100
Role = Literal["label", "groups"]
GroupsArgument = str | Literal[False] | None


def get_recorded_column(mdata: MuData, role: Role) -> str | None:
    """Return the name of the column that was recorded for `role`, if any."""
    name = mdata.uns.get(DESIGN_KEY, {}).get(role)
    return None if name is None or isinstance(name, bool | np.bool_) else str(name)


def has_declined_groups(mdata: MuData, groups: GroupsArgument) -> bool:
    """Return whether `groups`, or by default what was recorded, is False: all samples are independent."""
    value = mdata.uns.get(DESIGN_KEY, {}).get("groups") if groups is None else groups
    return isinstance(value, bool | np.bool_) and not value


def find_column(mdata: MuData, name: str | None, role: Role) -> str | None:
    """Return `name` if that column exists, else the recorded one for `role` if it exists, else None."""
    candidates = (name, get_recorded_column(mdata, role))
    return next((candidate for candidate in candidates if candidate and has_column(mdata, candidate)), None)


def has_column(mdata: MuData, name: str) -> bool:
    """Return whether `read_column` would find `name`."""
    return name in mdata.obs or _get_modality_column(mdata, name) is not None


def is_unalignable(mdata: MuData, name: object) -> bool:
    """Return whether a column belongs to a modality that repeats sample names, so that it cannot be aligned."""
    values = _get_modality_column(mdata, name) if isinstance(name, str) else None
    return values is not None and values.index.has_duplicates


def _get_modality_column(mdata: MuData, name: str) -> pd.Series | None:
    mod, _, column = name.partition(":")
    return mdata.mod[mod].obs.get(column) if mod in mdata.mod else None


def read_column(mdata: MuData, name: str, parameter: str) -> pd.Series:
    """Return a column of `mdata.obs`, or "mod:column" from the modality itself, since pulled copies may be stale."""
    if not isinstance(name, str):
        problem = f"{Ref(parameter)} takes the name of a column of {Ref('mdata.obs')}, not a {type(name).__name__}."
        raise InputTypeError(problem, parameter=parameter, value=name)
    values = _get_modality_column(mdata, name)
    if values is not None:
        # Nullable dtypes preserve integers and booleans where samples lack the modality.
        return (values.convert_dtypes() if values.dtype.kind in "biu" else values).reindex(mdata.obs_names).rename(name)
    if name in mdata.obs:
        return mdata.obs[name]
    matches = [f"{mod}:{name}" for mod, adata in mdata.mod.items() if name in adata.obs]
    hint = f"Did you mean {format_names(matches)}?" if matches else f"The columns: {format_names(mdata.obs, 20)}."
    raise InputError.from_value(parameter, name, hint, detail=f"which is no column of {Ref('mdata.obs')}")


def read_label(mdata: MuData, label: str | None, classes: Sequence[Any] = ()) -> pd.Series:
    """Return `read_raw_label` with its placeholders missing. Values that match a model's `classes` become those."""
    values = read_raw_label(mdata, label)
    values = respell_categories(values, classes) if classes else values
    is_kept = values.name == get_recorded_column(mdata, "label") and mdata.uns[DESIGN_KEY].get("keep_placeholders")
    return values if is_kept else mask_placeholders(values, classes)


def list_placeholders(mdata: MuData, labels: pd.Series, mask: np.ndarray) -> list[Any]:
    """Return the placeholders inside `mask` that `read_label` made missing in `labels`."""
    return list_masked_labels(read_raw_label(mdata, str(labels.name))[mask], labels[mask])


def list_reader_placeholders(mdata: MuData, label: str | None) -> list[str]:
    """Return the placeholders that `read_tables` made missing, if `label` is the column that it read as the label."""
    is_recorded = label == get_recorded_column(mdata, "label")
    return list(mdata.uns.get("read_tables", {}).get("placeholders", [])) if is_recorded else []


def read_raw_label(mdata: MuData, label: str | None) -> pd.Series:
    """Return the label: the one given, else the one recorded, else the only categorical column."""
    label = get_recorded_column(mdata, "label") if label is None else label
    if label is not None:
        values = read_column(mdata, label, "label")
        has_intervals = isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex)
        return values.cat.rename_categories(str) if has_intervals else values
    modality_columns = [f"{mod}:{name}" for mod, adata in mdata.mod.items() for name in adata.obs]
    result_prefixes = tuple(f"{key}_pred" for key in list_results(mdata, *PREDICTION_KINDS))
    candidates = [
        name
        for name in dict.fromkeys([*map(str, mdata.obs.columns), *modality_columns])
        if not name.startswith(result_prefixes)
        and name != get_recorded_column(mdata, "groups")
        and read_column(mdata, name, "label").dtype.kind == "O"
    ]
    if len(candidates) != 1:
        hint = f"Categorical columns: {format_names(candidates, 20)}."
        raise InputError(f"Name the column to predict with {Ref('label')}.", hint, parameter="label")
    return read_column(mdata, candidates[0], "label")


def read_groups(mdata: MuData, groups: GroupsArgument) -> pd.Series | None:
    """Return each sample's subject: the column given, else the one recorded, else None."""
    name = get_recorded_column(mdata, "groups") if groups is None else groups
    return None if name is None or name is False else read_column(mdata, name, "groups")


def read_sample_mask(mdata: MuData, mask_obs: Any) -> np.ndarray:
    """Resolve `mask_obs`: None for all samples, a column's name, a Series matched by name, or booleans in order."""
    if mask_obs is None:
        return np.ones(mdata.n_obs, dtype=bool)
    mask = read_column(mdata, mask_obs, "mask_obs") if isinstance(mask_obs, str) else mask_obs
    if isinstance(mask, pd.Series) and not isinstance(mask.index, pd.RangeIndex):
        invalid_names = mask.index[~mask.index.isin(mdata.obs_names) | mask.index.duplicated()]
        if len(invalid_names):
            problem = f"{Ref('mask_obs')} has unknown or repeated sample names: {format_names(invalid_names)}."
            raise InputError(problem, parameter="mask_obs", value=mask_obs)
        mask = mask.astype(object).reindex(mdata.obs_names)
    values = np.asarray(mask, dtype=object)
    if values.shape != (mdata.n_obs,) or pd.api.types.infer_dtype(values[pd.notna(values)]) != "boolean":
        problem = f"{Ref('mask_obs')} must be {Ref('True')} or {Ref('False')} for each of the {mdata.n_obs} samples."
        hint = f"Name a boolean column of {Ref('mdata.obs')}, or compare a column with a value."
        raise InputError(problem, hint, parameter="mask_obs", value=mask_obs)
    return np.where(pd.isna(values), False, values).astype(bool)


def read_covariates(mdata: MuData, names: Sequence[str]) -> pd.DataFrame:
    """Return the covariates, each numeric or categorical."""
    return pd.DataFrame({name: _convert_covariate(read_column(mdata, name, "covariates")) for name in names})


def _convert_covariate(values: pd.Series) -> pd.Series:
    def make_error(problem: str, hint: str) -> InputError:
        return InputError(f"The covariate {values.name!r} {problem}.", hint, parameter="covariates", value=values.name)

    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind != "O":
        raise make_error(f"holds {values.dtype} values", "Make it a number or a category.")
    observed = values.dropna().astype(object)
    numbers = pd.to_numeric(observed, errors="coerce")
    if numbers.nunique() > 10 and numbers.notna().mean() > 0.5 and numbers.isna().any():
        sample = numbers.index[numbers.isna()][0]
        problem = f"is mostly numbers, but is {observed[sample]!r} in sample {sample!r}"
        raise make_error(problem, "Make such entries missing, and the column numeric.")
    if numbers.notna().all() and not isinstance(values.dtype, pd.CategoricalDtype):
        return numbers.reindex(values.index).astype(float)
    if observed.nunique() > MAX_CATEGORIES:
        problem = f"has {observed.nunique()} categories, and the limit is {MAX_CATEGORIES}"
        raise make_error(problem, "Merge them, or leave it out if it is an identifier.")
    return values.astype("category")


def read_annotation_columns(
    mdata: MuData, requested: dict[str, list[str]], excluded: list[Any]
) -> dict[str, pd.Series]:
    """Return the `requested` columns, listed by parameter, and all others but `excluded` and those of results."""
    keys = list_results(mdata, *PREDICTION_KINDS)
    result_pattern = re.compile(f"({'|'.join(map(re.escape, keys))})_(pred(_.*)?|train|outlier)")
    names = [name for name in mdata.obs if isinstance(name, str)]
    names += [f"{mod}:{name}" for mod, adata in mdata.mod.items() for name in adata.obs if name not in mdata.obs]
    # Each modality may hold its own copy of an excluded column, or of a result.
    excluded_stems = {name.rpartition(":")[2] for name in excluded if isinstance(name, str)}
    stems = {name: name.rpartition(":")[2] for name in names}
    names = [name for name, stem in stems.items() if stem not in excluded_stems and not result_pattern.fullmatch(stem)]
    sources = [(name, "obs") for name in names if has_column(mdata, name)]
    sources += [(name, parameter) for parameter in requested for name in requested[parameter]]
    columns = {name: read_column(mdata, name, source) for name, source in sources if not is_unalignable(mdata, name)}
    # Entries may be lists, which are not hashable.
    return {
        name: values.map(str, na_action="ignore") if values.dtype == object else values
        for name, values in columns.items()
        if isinstance(values, pd.Series)
    }
