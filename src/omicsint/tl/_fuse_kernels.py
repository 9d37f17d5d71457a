"""Unsupervised multiple kernel learning on a MuData."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import Cohort, check_overlap
from omicsint._data.inputs import argsort_sample_names
from omicsint._data.zeros import drop_failed_runs
from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._io.mudata.columns import read_sample_mask
from omicsint._io.mudata.extract import (
    LayerSelection,
    check_container,
    choose_layers,
    extract_cohort,
)
from omicsint._io.mudata.results import check_result_key, to_uns_params, write_result
from omicsint._io.serialization import serialize_with_checksum
from omicsint._validation import as_name_list, check_choice
from omicsint.kernels import RBF, fuse_weights
from omicsint.kernels._fusion import KernelFusion, resolve_default_candidates
from omicsint.kernels._gram import NORMALIZATIONS
from omicsint.kernels._specification import check_gram_size, parse_kernels
from omicsint.kernels._weights import check_engine
from omicsint.models._kernel_model import KERNEL_PARAMETERS
from omicsint.tl._docs import TOOL_PARAMETERS

FUSION_KEY = "fuse_kernels"


@document_parameters(TOOL_PARAMETERS, KERNEL_PARAMETERS, fuse_weights)
def fuse_kernels(
    mdata: MuData,
    *,
    method: str = "statis",
    kernels: Any = None,
    mods: str | Sequence[str] | None = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    covariates: str | Sequence[str] | None = None,
    normalize: str | None = "cosine",
    standardize: str = "robust",
    knn: int = 5,
    rho: float = 20.0,
    engine: str = "python",
    key_added: str | None = None,
    copy: bool = False,
) -> MuData | None:
    """Fuse the modalities' kernels into one, without labels.

    Parameters
    ----------
    method
        `"statis"` favours the kernels that agree with the others. `"sparse"` and `"full"` preserve their joint
        nearest-neighbour graph. `"average"` weights them equally.
    kernels
        A kernel, its name, a function, a list of those, or a mapping of those by modality; by default `RBF(width=1)`.
        Nothing is tuned: an unset `width` or `slope` is 1, an unset `degree` is 2, and a list of values is refused.
    mask_obs
        The samples to fit on, as booleans or the name of a column. The result is applied to all.
    covariates
        Columns of `mdata.obs` that are added as one more modality, with the clinical kernel.
    normalize
        `"cosine"`, `"trace"` or None, for each kernel in the sum. The weights do not depend on it.
    standardize
        `"robust"` prepares the values as a fit does: it normalises samples, logs skewed modalities and clips outliers.
        `"standard"` only standardises the features, as mixKernel does.

    Returns
    -------
    None, or the copy. The slots:

    `obsp[key]`
        The dense fused kernel, centred on the training samples.
    `uns[key]`
        `kernels` (modality, kernel, function), `kernel_weights` (modality, kernel, class, weight), `similarity` (the
        kernels' RV coefficients), `weights` (summed for each of `mods`), `train` and `unmeasured` (sample names), `r`
        (what R returned), `recipe` (for `tl.kernel_pca`), `notes`, `params` and `versions`.

    References
    ----------
    Mariette J, Villa-Vialaneix N (2018). Unsupervised multiple kernel learning for heterogeneous data integration.
    Bioinformatics 34(6):1009–1015. doi:10.1093/bioinformatics/btx682

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.fuse_kernels(mdata)
    >>> mdata.obsp["fuse_kernels"].shape
    (92, 92)
    """
    arguments = {name: value for name, value in locals().items() if name not in ("mdata", "key_added", "copy")}
    check_container(mdata, writing=not copy, copying=copy)
    key = FUSION_KEY if key_added is None else key_added
    check_result_key(mdata, key, "fusion")
    fused, entry = compute_fusion(mdata, **arguments)
    return write_result(mdata, key, "fusion", entry, outcome=None, copy=copy, obsp={key: fused})


def compute_fusion(mdata: MuData, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Return what `fuse_kernels` stores in `obsp` and in `uns`, for its `arguments`, with its defaults."""
    args = SimpleNamespace(**(fuse_kernels.__kwdefaults__ or {}) | arguments)
    check_choice("method", args.method, ["statis", "full", "sparse", "average"])
    check_choice("normalize", args.normalize, NORMALIZATIONS)
    check_choice("standardize", args.standardize, ["robust", "standard"])
    check_engine(args.method, args.engine)
    covariates = as_name_list(args.covariates)
    layers = choose_layers(mdata, args.mods, args.layer)
    cohort = extract_cohort(mdata, layers, covariates)
    check_overlap(cohort)
    kernels = parse_kernels(args.kernels, list(cohort.blocks), RBF())
    mask = read_sample_mask(mdata, args.mask_obs)
    cohort = drop_failed_runs(cohort, mask)
    mods, train, is_measured = _select_training_data(cohort, mask)
    check_gram_size(len(cohort), 4, f"use {Ref('tl.deep_ida')}")
    config = {
        "layers": {mod: name for mod, name in layers.items() if mod in mods},
        "covariates": covariates,
        "kernels": {mod: [resolve_default_candidates(kernel) for kernel in kernels[mod]] for mod in mods},
        "normalize": args.normalize,
        "robust": args.standardize == "robust",
        "prepare": args.standardize == "robust",
    }

    fusion = KernelFusion(cohort, train, config)
    check_gram_size(len(train), len(fusion.specs), f"use {Ref('tl.deep_ida')}")
    grams = np.empty((len(fusion.specs), len(train), len(train)))
    for gram, spec in zip(grams, fusion.specs, strict=True):
        gram[:] = spec.builder.compute_raw_gram(spec.kernel)
    method = "statis" if args.method == "average" else args.method
    solution = fuse_weights(grams, method=method, knn=args.knn, rho=args.rho, engine=args.engine)
    weights = np.full(len(grams), 1 / len(grams)) if args.method == "average" else solution.weights

    rows = [(spec.builder.name, spec.name, spec.kernel.describe()) for spec in fusion.specs]
    table = pd.DataFrame(rows, columns=["modality", "kernel", "function"])
    params = {name: getattr(args, name) for name in ("method", "normalize", "standardize", "knn", "rho", "engine")}
    return fusion.compute_fused_kernel(weights), {
        "kernels": table,
        "kernel_weights": table[["modality", "kernel"]].assign(**{"class": "", "weight": weights}),
        "similarity": solution.similarity,
        "weights": np.array([weights[table["modality"] == mod].sum() for mod in mods]),
        "mods": np.array(mods, dtype=object),
        "train": cohort.samples[train].to_numpy(dtype=object),
        "unmeasured": cohort.samples[~is_measured].to_numpy(dtype=object),
        "notes": np.array(fusion.describe_preparation(), dtype=object),
        "r": solution.r,
        "recipe": serialize_with_checksum(config, "fusion"),
        "params": params | to_uns_params(layer=args.layer, covariates=covariates),
    }


def _select_training_data(cohort: Cohort, mask: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the modalities to fuse, the training indices in name order, and the mask of samples with any of them."""
    mods = [mod for mod, block in cohort.blocks.items() if block.is_present[mask].sum() > 1]
    if not mods:
        problem = f"No modality has more than one sample inside {Ref('mask_obs')}."
        raise InputError(problem, "Select more samples.", parameter="mask_obs")
    if len(mods) < len(cohort.blocks):
        names = format_names(mod for mod in cohort.blocks if mod not in mods)
        warn(f"Left out of the fusion, as fewer than two training samples have them: the modalities {names}.")
    is_measured = np.any([cohort.blocks[mod].is_present for mod in mods], axis=0)
    if not is_measured.all():
        names = format_names(cohort.samples[~is_measured])
        warn(f"The fused kernel is zero for the samples that have none of the fused modalities: {names}.")
    order = argsort_sample_names(cohort)
    return mods, order[(mask & is_measured)[order]], is_measured
