"""Reading h5mu files, those that R writes from a MultiAssayExperiment included."""

import os
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import mudata
import numpy as np
import pandas as pd
from anndata import AnnData, OldFormatWarning
from anndata.io import read_elem
from mudata import MuData

from omicsint._errors import InputError, InputNotFoundError, InputTypeError, Ref, format_names, warn
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.mudata.editing import suppress_mudata_warnings

# R has no mask for a missing integer or logical, and writes the minimum of the dtype.
_R_NA_BY_DTYPE = {np.dtype("int32"): -(2**31), np.dtype("int8"): -(2**7)}


def read_h5mu(path: str | os.PathLike[str], *, backed: bool = False) -> MuData:
    """Read an `.h5mu` file with mudata, or raise an error that gives the reason why it cannot be read.

    In a file that the R package MuData wrote from a MultiAssayExperiment, each assay has its own sample names, and a
    map links them to the patients. mudata ignores that map and loses the patients' columns. Here the samples take
    the patients' names, each modality keeps its own in `obs["assay_name"]`, and R's `NA` is missing.

    Parameters
    ----------
    path
        The file.
    backed
        Leave each modality's `X` in the file, which stays open read-only. A MultiAssayExperiment is never backed.

    Raises
    ------
    OSError
        If the file does not exist or cannot be opened.
    InputError
        If it is truncated or corrupt, is not an HDF5 file, or contains no MuData.

    Examples
    --------
    >>> import omicsint as oi
    >>> oi.datasets.simulate_linear(30, n_features=20).write_h5mu("cohort.h5mu")
    >>> oi.read_h5mu("cohort.h5mu").shape
    (30, 40)
    """
    if not isinstance(backed, bool):
        raise InputTypeError.from_value("backed", backed, "Give True or False; the file is never opened for writing.")
    path = Path(path).expanduser()
    with _open_hdf5(path) as file, warnings.catch_warnings(), suppress_mudata_warnings():
        warnings.simplefilter("ignore", OldFormatWarning)
        if not isinstance(file.get("mod"), h5py.Group):
            hint = "If it is an .h5ad file, wrap it: MuData({'rna': anndata.read_h5ad(path)})."
            raise InputError(f"{path} is an HDF5 file, but contains no modalities.", hint, parameter="path", value=path)
        try:
            if file.attrs.get("origin-class") == "MultiAssayExperiment":
                return _read_multi_assay_experiment(file)
            return mudata.read_h5mu(path, backed=backed)
        except (MemoryError, Warning):
            raise
        except Exception as error:  # h5py, anndata and pandas each raise their own types for an invalid element.
            writer = " ".join(str(file.attrs.get(key, "")) for key in ("encoder", "encoder-version")).strip()
            cause = " ".join(" ".join([str(error), *getattr(error, "__notes__", [])]).split())
            subject = f"{path}, written by {writer or 'an unknown program'},"
            problem = f"{subject} cannot be read by mudata {version('mudata')} ({cause})."
            hint = "If the file is intact, upgrade mudata and anndata, or export CSV files for read_tables."
            raise InputError(problem, hint, parameter="path", value=path) from error


def _open_hdf5(path: Path) -> h5py.File:
    if not path.is_file():
        hint = "It is a directory: read a zarr store with mudata.read_zarr." if path.is_dir() else "Check the path."
        raise InputNotFoundError(f"There is no file {path}.", hint, parameter="path", value=path)
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno:
            hint = "Check its read permission, and that no program is writing to it."
            raise OSError(error.errno, f"{path} cannot be opened ({os.strerror(error.errno)}). {hint}") from error
        with path.open("rb") as stream:
            if stream.read(6) != b"MuData" and not h5py.is_hdf5(path):
                hint = "Read tables with read_tables, unpack an archive first, or download the file again."
                raise InputError(f"{path} is not an HDF5 file.", hint, parameter="path", value=path) from None
        problem = f"{path} is truncated or corrupt: {error}."
        raise InputError(problem, "Copy or write it again.", parameter="path", value=path) from None


def _read_multi_assay_experiment(file: h5py.File) -> MuData:
    patients = _read_r_frame(file["obs"])
    mods = {}
    for name in _decode_names(file["mod"].attrs.get("order", list(file["mod"]))):
        group = file["mod"][name]
        obs = _read_r_frame(group["obs"])
        obs["assay_name"] = obs.index
        rows = file["obsmap"][name][()].ravel()  # Each patient's row, from 1, or 0 if the assay lacks the patient.
        names = obs.index.to_numpy(object, copy=True)
        names[rows[rows > 0] - 1] = patients.index[rows > 0]
        unmapped = np.delete(names, rows[rows > 0] - 1)
        if len(unmapped):
            warn(
                f"The file maps {format_names(unmapped)} in {name!r} to no patient, as happens with replicates. They "
                f"keep these names and have no label: remove them, or name their patient in the {Ref('groups')} column."
            )
        obs.index = pd.Index(names.tolist())
        mods[name] = AnnData(
            _read_r_matrix(group["X"]) if "X" in group else None,
            obs=obs,
            var=_read_r_frame(group["var"]),
            layers={key: _read_r_matrix(layer) for key, layer in group.get("layers", {}).items()},
            **{slot: read_elem(group[slot]) for slot in ("obsm", "varm", "obsp", "varp", "uns") if slot in group},
        )
    mdata = assemble_mudata(mods, patients)
    mdata.uns.update(read_elem(file["uns"]) if "uns" in file else {})
    return mdata


def _decode_names(attribute: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in np.atleast_1d(attribute)]


def _is_r_na(values: Any) -> np.ndarray:
    has_na_code = isinstance(values, np.ndarray) and values.dtype in _R_NA_BY_DTYPE
    return values == _R_NA_BY_DTYPE[values.dtype] if has_na_code else np.zeros((), dtype=bool)


def _read_r_matrix(element: Any) -> Any:
    matrix = read_elem(element)
    missing_mask = _is_r_na(matrix)
    return np.where(missing_mask, np.nan, matrix) if missing_mask.any() else matrix


def _read_r_frame(group: h5py.Group) -> pd.DataFrame:
    columns = {name: _read_r_column(group[name]) for name in _decode_names(group.attrs["column-order"])}
    return pd.DataFrame(columns, index=pd.Index(read_elem(group[_decode_names(group.attrs["_index"])[0]]).tolist()))


def _read_r_column(element: Any) -> Any:
    """Read a column. anndata rejects R's masks, which are integers, and reads R's `NA` codes as data."""
    if isinstance(element, h5py.Group) and "mask" in element:
        return _read_masked_array(element["values"], element["mask"][()] != 0)
    if "categories" in element.attrs:
        return pd.Categorical.from_codes(element[()].clip(-1), read_elem(element.file[element.attrs["categories"]]))
    values = read_elem(element)
    return _read_masked_array(element, _is_r_na(values)) if isinstance(values, np.ndarray) else values


def _read_masked_array(element: h5py.Dataset, missing_mask: np.ndarray) -> Any:
    if h5py.check_string_dtype(element.dtype):
        texts = np.where(missing_mask, "", element.asstr()[()])
        return pd.Categorical([None if text in ("", "NA") else text for text in texts])
    values = element[()]
    if values.dtype in (np.int8, np.bool_):
        values = values != 0
    return pd.Series(pd.array(values)).mask(missing_mask).array if missing_mask.any() else values
