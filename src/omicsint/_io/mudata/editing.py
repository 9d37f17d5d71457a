"""Changing a MuData atomically, with its own tables consistent with its modalities."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData


@contextmanager
def suppress_mudata_warnings() -> Iterator[None]:
    """Suppress mudata's warnings on every update: deprecations, and that modalities share feature names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="mudata")
        warnings.filterwarnings("ignore", message=".*var_names")
        yield


def copy_mudata(mdata: MuData) -> MuData:
    """Return a copy, without mudata's warnings."""
    with suppress_mudata_warnings():
        return mdata.copy()


@contextmanager
def edit_mudata(mdata: MuData, *, copy: bool) -> Iterator[MuData]:
    """Yield `mdata` or, if `copy`, a copy. Restore that and its modalities if the block raises or is interrupted.

    No matrix is copied, so the block must replace slots and columns, and never write into their values. This restores
    the instance dictionaries, because the public setters refuse a container whose shapes are inconsistent.
    """
    output = copy_mudata(mdata) if copy else mdata
    snapshots: list[tuple[dict, dict]] = []
    for container in output, *output.mod.values():
        attributes = dict(vars(container))
        for name, value in attributes.items():
            store = getattr(value, "__dict__", {}).get("_data", value)
            if type(value) is pd.DataFrame:
                attributes[name] = value.copy(deep=False)
            elif isinstance(store, dict):
                snapshots.append((store, dict(store)))
        snapshots.append((vars(container), attributes))
    try:
        yield output
    except (Exception, KeyboardInterrupt, SystemExit):  # Not GeneratorExit, which may come long after the block.
        for store, snapshot in snapshots:
            store.clear()
            store.update(snapshot)
        raise


def get_writable_modality(mdata: MuData, mod: str) -> AnnData:
    """Return a modality, first replacing a view by a copy, since writing to a view can change its parent."""
    if mdata.mod[mod].is_view:
        mdata.mod[mod] = mdata.mod[mod].copy()
    return mdata.mod[mod]


def keep_features(mdata: MuData, supports: Mapping[str, np.ndarray]) -> None:
    """Subset modalities in place, and `var`, `varm`, `varp` and `varmap` with them.

    MuData has no public way to do this: where modalities share feature names, `update_var` fails on mudata 0.3.
    """
    if any((_find_var_rows(mdata, mod) < 0).any() for mod in mdata.mod):
        with suppress_mudata_warnings():
            mdata.update_var()
    rows = {mod: _find_var_rows(mdata, mod)[supports.get(mod, slice(None))] for mod in mdata.mod}
    retained_rows = np.unique(np.concatenate(list(rows.values())))
    varm = {key: getattr(value, "iloc", value)[retained_rows] for key, value in mdata.varm.items()}
    varp = {key: value[retained_rows][:, retained_rows] for key, value in mdata.varp.items()}
    varmap = {mod: np.zeros(len(retained_rows), dtype=np.uint32) for mod in rows}
    for mod, columns in varmap.items():
        columns[np.searchsorted(retained_rows, rows[mod])] = np.arange(1, len(rows[mod]) + 1)
        varm[mod] = columns > 0

    for mod, support in supports.items():
        adata = get_writable_modality(mdata, mod)
        if not support.all():
            adata._inplace_subset_var(support)
    for store in mdata.varm, mdata.varp, mdata._varmap:
        store.clear()
    mdata._var = mdata.var.iloc[retained_rows].copy()
    mdata.varm.update(varm)
    mdata.varp.update(varp)
    mdata._varmap.update(varmap)


def _find_var_rows(mdata: MuData, mod: str) -> np.ndarray:
    """Return each feature's row of `mdata.var`, or -1. It matches by name, since `varmap` may be stale."""
    columns = np.ravel(mdata.varmap.get(mod, []))
    rows = np.flatnonzero(columns)
    rows = rows[np.argsort(columns[rows])]
    mapped_names = mdata.var_names[rows]
    names = mdata.mod[mod].var_names
    if mapped_names.equals(names):
        return rows
    if mapped_names.has_duplicates or names.has_duplicates:
        return np.full(len(names), -1)
    return np.append(rows, -1)[mapped_names.get_indexer(names)]
