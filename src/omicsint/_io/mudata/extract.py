"""Extracting aligned, named matrices from a MuData."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from mudata import MuData

from omicsint._data.cohort import COVARIATES, Block, Cohort, align_blocks, make_block
from omicsint._errors import InputError, InputTypeError, Ref, format_names
from omicsint._io.mudata.columns import read_covariates
from omicsint._io.mudata.steps import get_applied_steps
from omicsint._runtime.memory import check_memory, translate_memory_errors
from omicsint._validation import as_name_list, broadcast_to_modalities

ModalitySelection = str | Sequence[str] | None
LayerSelection = str | Mapping[str, str | None] | None


def check_container(mdata: MuData, *, writing: bool = False, copying: bool = False) -> None:
    """Refuse a container that tools would misread, or whose results would be lost."""
    if not isinstance(mdata, MuData):
        hint = "Wrap it: MuData({'rna': adata})." if isinstance(mdata, AnnData) else ""
        raise InputTypeError(f"{Ref('mdata')} must be a MuData, not a {type(mdata).__name__}.", hint, parameter="mdata")
    if mdata.axis == 1:
        hint = "Build it with axis=0, one modality for each assay of the same samples."
        raise InputError("This MuData has axis=1, so its modalities have different samples.", hint, parameter="mdata")
    if writing and mdata.is_view:
        hint = f"Pass the whole MuData with {Ref('mask_obs')}, or a `.copy()` of the view, or set `copy=True`."
        raise InputError(f"{Ref('mdata')} is a view, and results written to it would be lost.", hint, parameter="mdata")
    if copying and mdata.isbacked:
        problem = f"{Ref('mdata')} is backed by a file, and cannot be copied."
        raise InputError(problem, "Leave `copy=False`: results stay in memory.", parameter="copy", value=True)
    for mod, container in {**mdata.mod, "obs": mdata}.items():
        names = container.obs_names
        if names.has_duplicates:
            problem = f"{mod!r} repeats the sample names {format_names(names[names.duplicated()].unique())}."
            raise InputError(problem, f"Give each sample a unique name, and name its subject with {Ref('groups')}.")
        unknown = names[~names.isin(mdata.obs_names)]
        if len(unknown):
            problem = f"Modality {mod!r} has samples that {Ref('mdata.obs')} lacks: {format_names(unknown)}."
            raise InputError(problem, "Call `mdata.update()`.")


def choose_modalities(mdata: MuData, mods: ModalitySelection) -> list[str]:
    """Resolve `mods`: None means all."""
    names = list(dict.fromkeys(as_name_list(mods, mdata.mod)))
    unknown = [name for name in names if name not in mdata.mod]
    if unknown:
        problem = f"{Ref('mods')} names {format_names(unknown)}, but the modalities are {format_names(mdata.mod, 20)}."
        raise InputError(problem, parameter="mods", value=mods)
    return [str(name) for name in names]


def choose_layers(mdata: MuData, mods: ModalitySelection, layer: LayerSelection) -> dict[str, str | None]:
    """Resolve `layer`, one name or a mapping by modality, to a layer or None (for X) for each of `mods`."""
    names = choose_modalities(mdata, mods)
    layers = broadcast_to_modalities("layer", layer, list(mdata.mod))
    return {mod: layers[mod] for mod in names}


def read_modality(mdata: MuData, mod: str, layer: str | None) -> Block:
    """Read and check one modality, in the order of its own rows."""
    matrix = load_matrix(mdata, mod, layer)
    if matrix is None:
        raise InputError(f"Modality {mod!r} has no X.", f"Choose a {Ref('layer')}, or leave it out with {Ref('mods')}.")
    block = make_block(mod, matrix, mdata.mod[mod].obs_names, mdata.mod[mod].var_names)
    return replace(block, is_normalized=is_normalized_by_pp(mdata, mod, layer))


def is_normalized_by_pp(mdata: MuData, mod: str, layer: str | None) -> bool:
    """Return whether a recorded `pp` step replaces the default per-sample normalisation."""
    return any(record.step.normalizes_samples for record in get_applied_steps(mdata, mod, layer))


def load_matrix(mdata: MuData, mod: str, layer: str | None) -> Any:
    """Return X or a layer in memory, sparse if it is sparse. A backed matrix that exceeds the memory is refused."""
    adata = mdata.mod[mod]
    if layer is not None and layer not in adata.layers:
        hint = f"Its layers: {format_names(filter(None, adata.layers))}."
        raise InputError(f"Modality {mod!r} has no layer {layer!r}.", hint, parameter="layer", value=layer)
    matrix: Any = adata.X if layer is None else adata.layers[layer]
    if not isinstance(matrix, h5py.Dataset | CSRDataset | CSCDataset):
        return matrix
    is_dense = isinstance(matrix, h5py.Dataset)
    task = f"Loading the backed modality {mod!r} of {matrix.shape[0]:,} × {matrix.shape[1]:,}"
    hint = f"Leave it out with {Ref('mods')}, write a file with fewer samples or features, or use more memory."
    check_memory(sum(array.nbytes for array in ([matrix] if is_dense else matrix.group.values())), task, hint)
    with translate_memory_errors(task, hint):
        return matrix[...] if is_dense else matrix.to_memory()


def extract_cohort(mdata: MuData, layers: Mapping[str, str | None], covariates: Sequence[str] = ()) -> Cohort:
    """Return the modalities in `layers`, and the covariates as one more, over the samples of `mdata.obs`."""
    mods = [mod for mod in layers if mdata.mod[mod].n_obs]
    if not mods and not covariates:
        raise InputError(f"{Ref('mods')} selects no modality that has samples.", parameter="mods")
    indexed_blocks = {mod: (mdata.mod[mod].obs_names, read_modality(mdata, mod, layers[mod])) for mod in mods}
    blocks = align_blocks(indexed_blocks, mdata.obs_names).blocks if mods else {}
    if covariates:
        if COVARIATES in blocks:
            problem = f"{Ref('covariates')} are added as the modality {COVARIATES!r}, which exists already."
            raise InputError(problem, "Rename that one.", parameter="covariates", value=covariates)
        blocks[COVARIATES] = make_block(COVARIATES, read_covariates(mdata, covariates), mdata.obs_names)
    return Cohort(mdata.obs_names, blocks)
