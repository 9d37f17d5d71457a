"""Conversion of arrays, tables, cohorts, models and messages between Python and R."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem
from mudata import MuData
from scipy import sparse

from omicsint._data.cohort import format_category
from omicsint._errors import UserMessage, format_template
from omicsint._io.model_file import read_model, serialize_model, write_model
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.mudata.columns import get_recorded_column, has_declined_groups, read_column
from omicsint._io.mudata.repeats import REPEATS_KEY
from omicsint._io.mudata.steps import SCREEN_KEY, STEPS_KEY
from omicsint.models import MultimodalClassifier

RList = dict[str, Any]
"""A named list of R, as reticulate converts it."""
R_NAMES = {
    "mdata": "data",
    "mdata.obs": "samples",
    "mask_obs": "subset",
    "random_state": "seed",
    "key_added": "name",
    "save": "file",
    **{f"tl.{tool}": "oi_fit()" for tool in ("fit", "deep_ida")},
    **{f"tl.{tool}": f"oi_{tool}()" for tool in ("audit", "enrich", "evaluate", "panel")},
    "tl.rank_features": "oi_rank()",
    "tl.predict": "predict()",
    "get.audit": "as.data.frame()",
    "save_model": "oi_save_model()",
    "pandas.qcut": "cut()",
    "RBF()": "oi_kernel('RBF')",
    "omicsint.preprocessing": "oi_step()",
}
R_CONSTANTS = {"None": "NULL", "True": "TRUE", "False": "FALSE"}


def array_from_r(values: Any) -> Any:
    """Copy R's array to row-major doubles. NA, a signalling NaN on which NumPy warns, becomes a quiet NaN."""
    if sparse.issparse(values):
        values = values.tocsr(copy=True)
        values.data = array_from_r(values.data)
        return values
    values = np.asarray(values)
    result = np.empty(values.shape)
    # R's matrices are column-major. A chunk of 512 columns stays in the CPU cache while it is transposed.
    chunk_size = 512 if result.ndim == 2 else 2**20
    for start in range(0, result.shape[-1], chunk_size):
        chunk = result[..., start : start + chunk_size]
        chunk[...] = values[..., start : start + chunk_size]
        np.copyto(chunk, np.nan, where=np.isnan(chunk))
    return result


def _matrix_to_r(values: Any) -> Any:
    is_sparse = sparse.issparse(values)
    return sparse.csc_matrix(values, dtype=float).sorted_indices() if is_sparse else np.asarray(values, float)


def table_from_r(table: RList) -> pd.DataFrame:
    """Build a table from `rows` and `columns`. Their `values` are doubles: reticulate keeps no other type's NA."""
    columns = {}
    for column in table["columns"]:
        values = array_from_r(column["values"])
        if column["kind"] in ("factor", "ordered"):
            codes = np.nan_to_num(values).astype(int) - 1
            values = pd.Categorical.from_codes(codes, column["levels"], ordered=column["kind"] == "ordered")
        elif column["kind"] == "logical":
            values = pd.array(values, dtype="boolean")
        elif column["kind"] == "integer":
            values = pd.array(values, dtype="Int64") if np.isnan(values).any() else values.astype(int)
        columns[column["name"]] = values
    return pd.DataFrame(columns, index=table["rows"])


def table_to_r(table: pd.DataFrame) -> list[RList]:
    """Return the columns in the form that `table_from_r` reads, with the further kinds `character` and `list`."""
    return [{"name": str(name), **_column_to_r(column)} for name, column in table.items()]


def _column_to_r(column: pd.Series) -> RList:
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type in ("boolean", "integer", "floating", "mixed-integer-float"):
        kind = {"boolean": "logical", "integer": "integer"}.get(inferred_type, "double")
        return {"kind": kind, "values": column.to_numpy(float, na_value=np.nan)}
    if inferred_type == "mixed" and column.map(pd.api.types.is_list_like).all():
        return {"kind": "list", "values": [list(map(str, items)) for items in column]}
    is_factor = inferred_type == "categorical"
    kind = ("ordered" if column.cat.ordered else "factor") if is_factor else "character"
    codes, levels = (column.cat.codes, column.cat.categories) if is_factor else pd.factorize(column)
    return {"kind": kind, "values": np.where(codes < 0, np.nan, codes + 1.0), "levels": list(map(format_level, levels))}


def format_level(value: Any) -> str:
    """Format a class or a category as R's `as.character` does."""
    return str(value).upper() if isinstance(value, bool | np.bool_) else format_category(value)


def cohort_from_r(cohort: RList, results: Sequence[RList] = ()) -> MuData:
    """Build the MuData of a cohort, with the slots of `results`."""
    mods = {
        modality["name"]: AnnData(
            array_from_r(modality["values"]),
            obs=pd.DataFrame(index=modality["rows"]),
            var=table_from_r(modality["features"]),
            layers={name: array_from_r(values) for name, values in (modality["layers"] or {}).items()},
            uns=None if modality["steps"] is None else decode_hdf5(modality["steps"]),
        )
        for modality in cohort["modalities"]
    }
    mdata = assemble_mudata(mods, label=cohort["label"], groups=cohort["groups"])
    # `assemble_mudata` would drop unused levels, and R cannot compare factors whose levels differ.
    mdata.obs = table_from_r(cohort["samples"]).reindex(mdata.obs_names)
    for result in results:
        slots = decode_hdf5(result["state"])
        if result["model"] is not None:
            slots["entry"]["model"] = serialize_model(model_from_r(result["model"]))
        mdata.uns[result["name"]] = slots["entry"]
        mdata.obsm.update(slots["obsm"])
        for name, column in slots["obs"].items():
            mdata.obs[name] = column
    return mdata


def cohort_to_r(mdata: MuData) -> RList:
    """Return the matrices, layers, recorded `pp` steps and sample table of a MuData."""
    names = [*mdata.obs, *(f"{mod}:{name}" for mod, adata in mdata.mod.items() for name in adata.obs)]
    samples = pd.DataFrame({name: read_column(mdata, name, "samples") for name in names})
    modalities = [_modality_to_r(mod, adata) for mod, adata in mdata.mod.items()]
    groups = False if has_declined_groups(mdata, None) else get_recorded_column(mdata, "groups")
    design = {"label": get_recorded_column(mdata, "label"), "groups": groups}
    return {"modalities": modalities, "rows": mdata.obs_names.tolist(), "samples": table_to_r(samples), **design}


def _modality_to_r(mod: str, adata: AnnData) -> RList:
    steps = {key: adata.uns[key] for key in (STEPS_KEY, SCREEN_KEY, REPEATS_KEY) if key in adata.uns}
    return {
        "name": mod,
        "values": _matrix_to_r(adata.X),
        "rows": adata.obs_names.tolist(),
        "columns": adata.var_names.tolist(),
        "features": table_to_r(adata.var),
        "layers": {name: _matrix_to_r(values) for name, values in adata.layers.items() if name},
        "steps": encode_hdf5(steps) if steps else None,
    }


def encode_hdf5(value: Mapping[str, Any]) -> bytearray:
    """Encode a mapping as an h5mu file does, so that later versions can decode it without running any code."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        write_elem(file, "value", dict(value))
    return bytearray(buffer.getbuffer())


def decode_hdf5(content: bytes) -> dict[str, Any]:
    """Invert `encode_hdf5`."""
    with h5py.File(io.BytesIO(content)) as file:
        return read_elem(file["value"])


def model_from_r(content: bytes) -> MultimodalClassifier:
    """Read a model from the bytes of its file."""
    return read_model(io.BytesIO(content), "The model of this result")


def model_to_r(model: MultimodalClassifier) -> RList:
    """Return the bytes of a model's file, and the fields that R prints."""
    buffer = io.BytesIO()
    write_model(model, buffer)
    input_spec = model.input_spec_
    classes = model.classes_.tolist()
    levels = [level for level in input_spec.categories if level in classes] if input_spec else classes
    return {
        "model": bytearray(buffer.getbuffer()),
        "estimator": type(model).__name__,
        "classes": list(map(format_level, levels)),
        "positive": None if input_spec is None or input_spec.positive is None else format_level(input_spec.positive),
        "mods": list(map(str, model.mods_)),
        "n_train": int(model.n_samples_),
    }


def format_r_ref(name: str, *value: Any) -> str:
    """Return the text of a `Ref` in R, where an argument has its Python name unless `R_NAMES` gives another."""
    assignment = f" = {_format_r_literal(value[0])}" if value else ""
    return R_CONSTANTS.get(name) or f"`{R_NAMES.get(name, name)}{assignment}`"


def _format_r_literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"c({', '.join(map(_format_r_literal, value))})"
    if isinstance(value, dict):
        return f"list({', '.join(f'{name} = {_format_r_literal(item)}' for name, item in value.items())})"
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return R_CONSTANTS.get(text, text)


def condition_to_r(error: Exception) -> dict[str, str | None]:
    """Return the fields of the R condition for an error or a warning."""
    if not isinstance(error, UserMessage):
        return {"message": str(error) if isinstance(error, OSError | Warning) else f"{type(error).__name__}: {error}"}
    return {
        "message": error.format_message(format_r_ref),
        "parameter": error.parameter and R_NAMES.get(error.parameter, error.parameter),
        "value": error.value if isinstance(error.value, str | None) else _format_r_literal(error.value),
        "hint": format_template(error.hint_template, format_r_ref) or None,
    }
