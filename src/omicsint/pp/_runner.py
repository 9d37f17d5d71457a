"""The implementation that the `pp` functions share: validate, fit every modality, and only then write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse
from sklearn.base import clone

from omicsint._data.cohort import Block
from omicsint._data.zeros import ZeroCoding
from omicsint._errors import InputError, Ref, format_names
from omicsint._io.mudata.columns import read_label, read_sample_mask
from omicsint._io.mudata.editing import edit_mudata, get_writable_modality, keep_features
from omicsint._io.mudata.extract import LayerSelection, check_container, choose_layers, choose_modalities, read_modality
from omicsint._io.mudata.step_factors import compute_hidden_factors
from omicsint._io.mudata.steps import apply_step, record_screen, record_step
from omicsint.preprocessing import AnovaScreen
from omicsint.preprocessing._base import Selector, Step

Mods = str | Sequence[str] | None
_MASK_HINT = f"Widen {Ref('mask_obs')}, or leave the modality out with {Ref('mods')}."


def run_step(step: Step, mdata: MuData, mods: Mods, layer: LayerSelection, mask_obs: Any, copy: bool) -> MuData | None:
    """Fit `step` to each modality on the samples in `mask_obs`, apply it to all samples, and record it."""
    layers = _select_layers(mdata, mods, layer, copy=copy, modifies_matrix=True)
    obs_mask = read_sample_mask(mdata, mask_obs)
    fitted_steps = {}
    matrices = {}
    records = {}
    for mod, layer_name in layers.items():
        block = read_modality(mdata, mod, layer_name)
        row_mask = _get_training_mask(mdata, mod, block, obs_mask)
        zeros = ZeroCoding.fit(block.take(np.flatnonzero(row_mask)))
        measured = _mask_zeros(block, zeros)
        with _prefix_errors(mod):
            fitted_steps[mod] = _fit_step(step, measured, row_mask & measured.is_present)
            matrix = apply_step(fitted_steps[mod], zeros, block.values)
        if not isinstance(step, Selector):
            matrices[mod] = matrix
        result = replace(measured, values=matrix, features=pd.Index(fitted_steps[mod].get_feature_names_out()))
        log_factors = None if step.normalizes_samples else compute_hidden_factors(mod, measured, result)
        records[mod] = zeros, row_mask | ~block.is_present, log_factors

    with edit_mudata(mdata, copy=copy) as output:
        if isinstance(step, Selector):
            keep_features(output, {mod: selector.get_support() for mod, selector in fitted_steps.items()})
        for mod, matrix in matrices.items():
            _replace_matrix(get_writable_modality(output, mod), layers[mod], matrix)
        for mod, layer_name in layers.items():
            record_step(output.mod[mod], layer_name, fitted_steps[mod], *records[mod])
    return output if copy else None


def run_screen(
    screen: AnovaScreen, mdata: MuData, label: str | None, mods: Mods, layer: LayerSelection, mask_obs: Any, copy: bool
) -> MuData | None:
    """Fit `screen` to each modality on the labelled samples in `mask_obs`, and record it and its statistics."""
    layers = _select_layers(mdata, mods, layer, copy=copy, modifies_matrix=False)
    obs_mask = read_sample_mask(mdata, mask_obs)
    labels = read_label(mdata, label).astype(object).where(obs_mask)
    results = {}
    for mod, layer_name in layers.items():
        block = read_modality(mdata, mod, layer_name)
        row_mask = _get_training_mask(mdata, mod, block, labels.notna().to_numpy())
        samples = mdata.mod[mod].obs_names[row_mask]
        with _prefix_errors(mod):
            _check_classes(labels.loc[samples])
            results[mod] = _fit_step(screen, block, row_mask, labels.loc[samples]), samples

    with edit_mudata(mdata, copy=copy) as output:
        for mod, (fitted_screen, samples) in results.items():
            adata = get_writable_modality(output, mod)
            record_screen(adata, screen, samples)
            adata.var["anova_f"] = fitted_screen.statistics_
            adata.var["anova_p_value"] = fitted_screen.p_values_
            adata.var["anova_selected"] = fitted_screen.get_support()
    return output if copy else None


def _check_classes(labels: pd.Series) -> None:
    sizes = labels.value_counts()
    if len(sizes) < 2:
        detail = f"which has only the class {format_names(sizes.index)} among the samples to fit on"
        raise InputError.from_value("label", labels.name, _MASK_HINT, detail=detail)
    if sizes.max() == 1 or len(sizes) > max(len(labels) / 3, 10):
        detail = f"which has {len(sizes)} distinct values in {len(labels)} samples, so it looks continuous"
        raise InputError.from_value("label", labels.name, "Give classes, not measurements or IDs.", detail=detail)


def _select_layers(
    mdata: MuData, mods: Mods, layer: LayerSelection, *, copy: bool, modifies_matrix: bool
) -> dict[str, str | None]:
    """Validate `mdata`, and return the layer of each selected modality that has samples."""
    check_container(mdata, writing=not copy)
    names = [name for name in choose_modalities(mdata, mods) if mdata.mod[name].n_obs]
    if not names:
        raise InputError(f"{Ref('mods')} selects no modality that has samples.", parameter="mods", value=mods)
    if (copy or modifies_matrix) and (mdata.isbacked or any(mdata.mod[name].isbacked for name in names)):
        problem = f"{Ref('mdata')} is backed by a file, which `pp` neither changes nor copies."
        hint = "Read it without `backed`, or give the steps to the tool that fits, as `preprocess=`."
        raise InputError(problem, hint, parameter="mdata")
    return choose_layers(mdata, names, layer)


def _get_training_mask(mdata: MuData, mod: str, block: Block, obs_mask: np.ndarray) -> np.ndarray:
    """Convert a mask over `mdata.obs` into one over the modality's rows, excluding all-NaN rows."""
    row_mask = block.is_present & mdata.mod[mod].obs_names.isin(mdata.obs_names[obs_mask])
    if not row_mask.any():
        raise InputError(f"Modality {mod!r} has no sample to fit on.", _MASK_HINT)
    return row_mask


def _mask_zeros(block: Block, zeros: ZeroCoding) -> Block:
    """Return a modality with its rows in place, NaN for zero-coded missing values, and its failed runs as absent."""
    rows = np.arange(len(block.row_indices))
    is_measured = block.is_present & ~zeros.find_failed_runs(block)
    masked = zeros.mask_missing_values(replace(block, row_indices=rows))
    return replace(masked, row_indices=np.where(is_measured, rows, -1))


def _fit_step(step: Step, block: Block, row_mask: np.ndarray, y: Any = None) -> Step:
    """Fit a clone of `step` to the rows in `row_mask`, which are copied only if some are excluded."""
    return clone(step).fit(block.values if row_mask.all() else block.values[row_mask], y, features=block.features)


@contextmanager
def _prefix_errors(mod: str) -> Iterator[None]:
    """Name the modality in a step's errors."""
    try:
        yield
    except InputError as error:
        raise error.with_prefix(f"Modality {mod!r} cannot be processed, so nothing was changed. ") from error


def _replace_matrix(adata: Any, layer: str | None, matrix: Any) -> None:
    """Replace X or a layer, keeping its sparse format. The old matrix may be shared, so it is not modified."""
    if sparse.issparse(matrix):
        matrix = type(adata.X if layer is None else adata.layers[layer])(matrix)
    if layer is None:
        adata.X = matrix
    else:
        adata.layers[layer] = matrix
