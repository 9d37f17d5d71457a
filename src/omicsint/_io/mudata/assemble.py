"""Building a MuData from modalities and a sample table."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData
from mudata import MuData

from omicsint._io.mudata.columns import DESIGN_KEY, GroupsArgument
from omicsint._io.mudata.editing import suppress_mudata_warnings


def assemble_mudata(
    modalities: Mapping[str, AnnData | pd.DataFrame],
    samples: pd.DataFrame | None = None,
    *,
    label: str | None = None,
    groups: GroupsArgument = None,
) -> MuData:
    """Join modalities and a sample table by sample name, in the order of first appearance in the modalities.

    Each modality has uniquely named samples in rows, which may differ in order and in membership. `samples` becomes
    `obs`, with missing values for the measured samples that it lacks. Its rows that no modality measures are dropped,
    since a MuData cannot hold them: the caller reports those. `label` and `groups` are recorded as the tools' defaults.
    """
    mods = {name: _to_anndata(data) for name, data in modalities.items()}
    with suppress_mudata_warnings():
        mdata = MuData(mods)
    if samples is not None:
        columns = {name: _to_storable_dtype(values) for name, values in samples.reindex(mdata.obs_names).items()}
        mdata.obs = pd.DataFrame({**mdata.obs, **columns}, index=mdata.obs_names)
    mdata.uns[DESIGN_KEY] = {role: name for role, name in (("label", label), ("groups", groups)) if name is not None}
    return mdata


def _to_anndata(data: AnnData | pd.DataFrame) -> AnnData:
    if isinstance(data, AnnData):
        return data
    # A list drops any nullable string dtype, and the index's name, which may not match a column's in a file.
    obs, var = (pd.DataFrame(index=pd.Index(axis.tolist())) for axis in data.axes)
    return AnnData(data.to_numpy(copy=True), obs=obs, var=var)


def _to_storable_dtype(values: pd.Series) -> pd.Series:
    """Replace the object dtype, which h5mu refuses when a value is missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories()
    if pd.api.types.is_numeric_dtype(values):
        return values
    return values.astype("boolean" if pd.api.types.infer_dtype(values) == "boolean" else "category")
