"""The results in a MuData: the slots of each kind, and the functions that write, find and remove them.

A result is an entry of `uns` whose header has `kind`, `outcome`, `format` and `versions`, plus the slots of its kind.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import COVARIATES
from omicsint._errors import InputError, Ref, format_names
from omicsint._io.migrations import migrate_result
from omicsint._io.mudata.editing import edit_mudata, get_writable_modality
from omicsint._io.serialization import FORMAT_VERSION, make_version_error

LIBRARIES = ("omicsint", "numpy", "scipy", "scikit-learn", "torch", "anndata", "mudata")
RESULT_TOOLS = {
    "fit": "tl.deep_ida",
    "prediction": "tl.predict",
    "panel": "tl.panel",
    "evaluation": "tl.evaluate",
    "ranking": "tl.rank_features",
    "enrichment": "tl.enrich",
    "audit": "tl.audit",
    "fusion": "tl.fuse_kernels",
    "kernel_pca": "tl.kernel_pca",
}
"""The kinds of result, each with a tool that writes it."""
PREDICTION_KINDS = ("fit", "prediction", "panel")
"""The kinds that have a prediction for each sample. They have the same slots, and may replace one another."""
MODEL_KINDS = ("fit", "panel")
"""The kinds that contain a fitted model."""
_PREDICTION_SLOTS: dict[str, tuple[str, ...]] = {
    "obs": ("{key}_pred", "{key}_train", "{key}_outlier", "{key}_pred_{mod}"),
    "obsm": ("{key}_proba", "{key}_set", "{key}_novelty", "X_{key}"),
}
RESULT_SLOTS: dict[str, dict[str, tuple[str, ...]]] = {
    **dict.fromkeys(PREDICTION_KINDS, _PREDICTION_SLOTS),
    "ranking": {"var": ("{key}_score", "{key}_rank", "{key}_frequency", "{key}_q_value")},
    "fusion": {"obsp": ("{key}",)},
    "kernel_pca": {"obsm": ("X_{key}",)},
}
"""The names that a kind may write besides `uns[key]`, by attribute. `var` is that of each modality."""


@cache  # `version` searches the installed packages, which takes longer than a prediction.
def get_library_versions() -> dict[str, str]:
    """Return the versions that every result records."""
    return {library: version(library) for library in LIBRARIES}


def make_result_header(kind: str, outcome: str | None) -> dict[str, Any]:
    """Return the fields that every result has in `uns`."""
    return {"kind": kind, "outcome": outcome, "format": FORMAT_VERSION, "versions": dict(get_library_versions())}


def to_uns_value(value: Any) -> Any:
    """Convert an argument to a value that h5mu and zarr can store: a scalar, a flat array, or else its `repr`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        items = [to_uns_value(item) for item in value]
        if all(isinstance(item, int) for item in value) or all(isinstance(item, str) for item in value):
            return np.array(items, dtype=object if items and isinstance(items[0], str) else int)
    return repr(value)


def to_uns_params(**params: Any) -> dict[str, Any]:
    """Return a tool's arguments as the `params` of its result."""
    return {name: to_uns_value(value) for name, value in params.items()}


def get_result(mdata: MuData, key: str) -> Mapping[str, Any]:
    """Return `uns[key]` with the header of the current format, or an empty mapping if it is not omicsint's result."""
    entry = mdata.uns.get(key, {})
    versions = entry.get("versions") if isinstance(entry, Mapping) else None
    if not isinstance(versions, Mapping) or "omicsint" not in versions:
        return {}
    result = entry if isinstance(entry.get("format"), Integral) else migrate_result(entry)
    return result if result.get("kind") else {}


def list_results(mdata: MuData, *kinds: str, field: str = "kind") -> list[str]:
    """Return the keys of the results of the given `kinds` that have `field`."""
    results = {key: get_result(mdata, key) for key in mdata.uns}
    return [key for key, result in results.items() if result.get("kind") in kinds and field in result]


def find_result(mdata: MuData, key: str | None, *kinds: str, field: str = "kind") -> tuple[str, Mapping[str, Any]]:
    """Return the key and the `uns` entry of one of `list_results`: `key`, or the only one."""
    keys = list_results(mdata, *kinds, field=field)
    description = f"of kind {kinds[0]!r}" if field == "kind" else f"with {field!r}"
    if not keys:
        raise InputError(f"{Ref('mdata')} holds no result {description}.", f"Run {Ref(RESULT_TOOLS[kinds[0]])} first.")
    if key is None and len(keys) == 1:
        key = keys[0]
    if key is None or key not in keys:
        raise InputError.from_value("key", key, f"Choose one of the results {description}: {format_names(keys, 20)}.")
    result = get_result(mdata, key)
    if result["format"] > FORMAT_VERSION:
        raise make_version_error(f"The result {key!r}", result["format"])
    return key, result


def check_result_key(mdata: MuData, key: str, kind: str) -> None:
    """Refuse a key that files cannot store, or whose slots hold anything but a result that `kind` may replace."""
    if not isinstance(key, str) or not key.strip(".") or key.startswith("__") or any(char in key for char in "/\\:\0"):
        raise InputError.from_value("key_added", key, "Give a plain name, without slashes or colons.")
    if get_result(mdata, key).get("kind") in (PREDICTION_KINDS if kind in PREDICTION_KINDS else (kind,)):
        return
    conflicts = [key] if key in mdata.uns else []
    conflicts += [name for _, name in _iter_slots(mdata, key, kind, [*mdata.mod, COVARIATES])]
    if conflicts:
        problem = f"{Ref('mdata')} has {format_names(dict.fromkeys(conflicts))} already, and not from this tool."
        raise InputError(problem, f"Choose another {Ref('key_added')}.", parameter="key_added", value=key)


def write_result(
    mdata: MuData,
    key: str,
    kind: str,
    entry: Mapping[str, Any],
    *,
    outcome: str | None,
    copy: bool,
    obs: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
    obsp: Mapping[str, Any] | None = None,
    var: Mapping[str, Mapping[str, Any]] | None = None,
) -> MuData | None:
    """Store a result in place of any earlier one under `key`. An error or interrupt leaves `mdata` unchanged.

    To write several results atomically, call it with `copy=False` inside `edit_mudata`.

    Parameters
    ----------
    key, kind
        The result's key, which has passed `check_result_key`, and one of `RESULT_TOOLS`.
    entry
        The fields of `uns[key]`, without the header.
    outcome
        `Target.outcome`, or None if no label was read.
    copy
        Write to a copy of `mdata`.
    obs, obsm, obsp
        Values over the samples of `mdata.obs` by their full names, as in `obsm={f"X_{key}": scores}`. Each name must
        be in `RESULT_SLOTS[kind]`, or it will not be removed with the result.
    var
        Such a mapping for each modality that gets columns, with values over its features.

    Returns
    -------
    The copy if `copy`, else None: the return value of every tool.
    """
    with edit_mudata(mdata, copy=copy) as output:
        _remove_slots(output, key, retained=obs or ())  # A replaced column keeps its position.
        updates: list[tuple[Any, Any]] = [(output.obs, obs), (output.obsm, obsm), (output.obsp, obsp)]
        updates += [(get_writable_modality(output, mod).var, columns) for mod, columns in (var or {}).items()]
        for container, values_by_name in updates:
            for name, values in (values_by_name or {}).items():
                container[name] = values
        output.uns[key] = {**entry, **make_result_header(kind, outcome)}
    return output if copy else None


def remove_results(mdata: MuData) -> list[str]:
    """Remove all results with their slots, and return their keys."""
    keys = [key for key in mdata.uns if get_result(mdata, key)]
    for key in keys:
        _remove_slots(mdata, key)
        del mdata.uns[key]
    return keys


def list_slot_names(mdata: MuData, key: str) -> list[str]:
    """Return the names of the slots that the result under `key` has, besides `uns[key]`."""
    result = get_result(mdata, key)
    return [name for _, name in _iter_slots(mdata, key, result.get("kind", ""), result.get("mods", mdata.mod))]


def _remove_slots(mdata: MuData, key: str, retained: Collection[str] = ()) -> None:
    """Delete the slots of the result under `key`, if there is one, except those named in `retained`."""
    result = get_result(mdata, key)
    for container, name in _iter_slots(mdata, key, result.get("kind", ""), result.get("mods", mdata.mod)):
        if name not in retained:
            del container[name]


def _iter_slots(mdata: MuData, key: str, kind: str, mods: Collection[str]) -> Iterator[tuple[Any, str]]:
    """Yield the container and the name of each slot of `kind` that is in use, for a result on the modalities `mods`."""
    for attribute, templates in RESULT_SLOTS.get(kind, {}).items():
        names = dict.fromkeys(template.format(key=key, mod=mod) for template in templates for mod in mods)
        slots = [(getattr(mdata, attribute), name) for name in names]
        if attribute == "var":  # MuData copies a modality's columns to its own table, with or without a prefix.
            slots += [(adata.var, name) for adata in mdata.mod.values() for name in names]
            slots += [(mdata.var, f"{mod}:{name}") for mod in mdata.mod for name in names]
        yield from ((container, name) for container, name in slots if name in container)


def get_held_out_mask(mdata: MuData, key: str) -> pd.Series:
    """Return the mask of the test samples: measured, and with neither them nor their subject in the training set."""
    is_training = mdata.obs[f"{key}_train"]  # It is missing for samples that were added after the fit.
    return is_training.eq(False).fillna(False).astype(bool) & ~mdata.obs_names.isin(mdata.uns[key]["untestable"])
