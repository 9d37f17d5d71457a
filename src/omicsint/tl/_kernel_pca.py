"""Principal components of a fused kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_names, get_template
from omicsint._io.mudata.editing import edit_mudata
from omicsint._io.mudata.extract import check_container, choose_modalities, extract_cohort
from omicsint._io.mudata.results import check_result_key, find_result, list_results, write_result
from omicsint._io.serialization import deserialize_with_checksum
from omicsint._validation import check_choice, check_integer
from omicsint.kernels._functions import Custom, KernelFunction, attach_function
from omicsint.kernels._fusion import (
    KernelFusion,
    compute_eigenpairs,
    compute_gradient_importance,
    compute_permutation_importance,
)
from omicsint.kernels._specification import BaseKernelSpec
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._fuse_kernels import FUSION_KEY, compute_fusion

REFIT_HINT = f"Run {Ref('tl.fuse_kernels')} again."


@document_parameters(TOOL_PARAMETERS)
def kernel_pca(
    mdata: MuData,
    key: str | None = None,
    *,
    n_components: int = 2,
    importance: str | None = None,
    functions: KernelFunction | Sequence[KernelFunction] = (),
    key_added: str | None = None,
    random_state: int | None = 0,
    copy: bool = False,
    progress: bool = True,
) -> MuData | None:
    """Find the principal components of a fused kernel on its training samples, and project all samples.

    Parameters
    ----------
    mdata
        The cohort. If it holds no result of `tl.fuse_kernels`, that runs with its defaults and is stored too.
    key
        The fusion's key. It may be omitted if there is only one.
    n_components
        The number of components. The importance is that for all of them together.
    importance
        `"permutation"` scores a feature by the Crone-Crosby distance between the components before and after it is
        permuted (Mariette and Villa-Vialaneix, 2018). `"gradient"` scores it by the mean norm of the derivative of a
        sample's position with respect to the standardised feature (KPCA-IG; Briscik et al., 2023).
    functions
        The functions of the fusion's `Custom` kernels, which it does not store. They are matched by name. Without them
        there is no importance, and changes to the data are not detected.
    random_state
        The seed of the permutations.

    Returns
    -------
    None, or the copy. The slots, under `key_added`:

    `obsm["X_kernel_pca"]`
        (n_samples, n_components) scores. Over the training samples, a column's sum of squares is its eigenvalue.
    `uns["kernel_pca"]`
        `eigenvalues`, `variance_ratio`, `train` and `unmeasured` (sample names), `mods`, `params`, `versions`, and if
        requested, `importance` (modality, feature, score), largest first within each modality.

    Raises
    ------
    InputError
        If the data no longer give the fused kernel.

    References
    ----------
    Schölkopf B, Smola A, Müller KR (1997). Kernel principal component analysis. ICANN'97, 583–588.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.kernel_pca(mdata, n_components=3)
    >>> mdata.obsm["X_kernel_pca"].shape
    (92, 3)
    """
    check_container(mdata, writing=not copy, copying=copy)
    result_key = "kernel_pca" if key_added is None else key_added
    check_result_key(mdata, result_key, "kernel_pca")
    check_integer("n_components", n_components, 1, required=True)
    check_integer("random_state", random_state, 0)
    check_choice("importance", importance, [None, "permutation", "gradient"])
    fusion: Mapping[str, Any]
    is_new_fusion = key is None and not list_results(mdata, "fusion")
    if is_new_fusion:
        key = FUSION_KEY
        check_result_key(mdata, key, "fusion")
        if result_key == key:
            raise InputError.from_value("key_added", key, "Choose another.", detail="which the fusion needs")
        fused, fusion = compute_fusion(mdata)
    else:
        key, fusion = find_result(mdata, key, "fusion")
        if key not in mdata.obsp:
            raise _make_changed_error(key, "its kernel is missing from `obsp`")
        fused = np.asarray(mdata.obsp[key])
    train = mdata.obs_names.get_indexer(fusion["train"])
    if (train < 0).any():
        raise _make_changed_error(key, f"the training samples {format_names(fusion['train'][train < 0])} are missing")
    specs = _refit_specs(mdata, key, fusion, fused, functions, importance) if importance or not is_new_fusion else []

    gram = fused[np.ix_(train, train)]
    values, vectors = compute_eigenpairs(gram, min(n_components, len(train)))
    rank = int((values > max(1e-9 * values[0], 0)).sum())
    if rank < n_components:
        hint = f"Give at most {rank}." if rank else "Fuse features that vary."
        detail = f"but the fused kernel has {rank} component(s)"
        raise InputError.from_value("n_components", n_components, hint, detail=detail)
    coef = vectors / np.sqrt(values)
    entry = {
        "eigenvalues": values,
        "variance_ratio": values / gram.trace(),
        **{field: fusion[field].copy() for field in ("train", "unmeasured", "mods")},
        "params": {"key": key, "n_components": n_components, "importance": importance, "random_state": random_state},
    }
    weights = fusion["kernel_weights"]["weight"].to_numpy()
    if importance == "gradient":
        entry["importance"] = _make_table(compute_gradient_importance(specs, weights, coef))
    elif importance:
        rng = np.random.default_rng(random_state)
        scores = compute_permutation_importance(specs, weights, gram, vectors, rng=rng, progress=progress)
        entry["importance"] = _make_table(scores)

    obsm = {f"X_{result_key}": fused[:, train] @ coef}
    with edit_mudata(mdata, copy=copy) as output:
        if is_new_fusion:
            write_result(output, key, "fusion", fusion, outcome=None, copy=False, obsp={key: fused})
        write_result(output, result_key, "kernel_pca", entry, outcome=None, copy=False, obsm=obsm)
    return output if copy else None


def _refit_specs(
    mdata: MuData, key: str, fusion: Mapping[str, Any], fused: np.ndarray, functions: Any, importance: str | None
) -> list[BaseKernelSpec]:
    """Refit the fusion's kernels, and check that they still sum to `fused`. Return none if a function is missing."""
    config = deserialize_with_checksum(fusion["recipe"], "fusion", f"The fusion {key!r}", REFIT_HINT)
    functions = [functions] if callable(functions) else functions
    by_name = {Custom(function).function_name: function for function in functions}
    for kernels in config["kernels"].values():
        kernels[:] = [attach_function(kernel, by_name) for kernel in kernels]
        missing = [kernel.function for kernel in kernels if isinstance(getattr(kernel, "function", None), str)]
        if missing and not importance:
            return []
        if missing:
            problem = f"The fusion stores only the name of the kernel function {format_names(missing)}."
            hint = "Pass the function in `functions`, with `importance='permutation'`: it has no gradient."
            raise InputError(problem, hint, parameter="functions")
    weights = fusion["kernel_weights"]["weight"].to_numpy()
    try:
        choose_modalities(mdata, list(config["layers"]))
        cohort = extract_cohort(mdata, config["layers"], config["covariates"])
        refit = KernelFusion(cohort, mdata.obs_names.get_indexer(fusion["train"]), config)
        difference = refit.compute_fused_kernel(weights) - fused if len(refit.specs) == len(weights) else np.inf
    except (KeyError, ValueError) as error:
        raise _make_changed_error(key, f"its data cannot be read ({get_template(error)})") from error
    if not np.abs(difference).max() <= 1e-7 * fused.max():
        raise _make_changed_error(key, f"the data{' or `functions`' if by_name else ''} now give another kernel")
    return refit.specs


def _make_changed_error(key: str, reason: str) -> InputError:
    return InputError(f"{Ref('mdata')} has changed since the fusion {key!r}: {reason}.", REFIT_HINT, parameter="mdata")


def _make_table(scores: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Concatenate the modalities' scores, each in descending order."""
    ranked = {mod: series.sort_values(ascending=False, kind="stable") for mod, series in scores.items()}
    return pd.concat(ranked, names=["modality", "feature"]).reset_index(name="score")
