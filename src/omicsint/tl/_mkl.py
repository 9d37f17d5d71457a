"""The tools of the multiple kernel learning family."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.columns import GroupsArgument
from omicsint._io.mudata.extract import LayerSelection
from omicsint.kernels._functions import Tunable
from omicsint.models import DeepMKL, MKLClassifier
from omicsint.models._deep_mkl.classifier import Counts
from omicsint.models._low_rank import Rank
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._runner import make_loss_table, run_estimator


@document_parameters(TOOL_PARAMETERS, MKLClassifier)
def mkl(
    mdata: MuData,
    label: str | None = None,
    *,
    mods: str | Sequence[str] | None = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    groups: GroupsArgument = None,
    covariates: str | Sequence[str] | None = None,
    key_added: str | None = None,
    random_state: int | None = 0,
    copy: bool = False,
    positive: Any = None,
    method: str | None = None,
    engine: str = "python",
    kernels: Any = None,
    C: Tunable | None = None,
    penalty: Tunable | None = None,
    loss: str = "hinge",
    search: str = "stepwise",
    normalize: str | None = "trace",
    standardize: str = "robust",
    rank: Rank = "auto",
    tol: float = 1e-3,
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    device: str = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fuse kernels, fit a support vector machine on the labelled samples inside `mask_obs`, and predict every sample.

    The default key is `"mkl"`, followed by any `method` that was given and by `"r"` for that engine: `"mkl_semkl_r"`.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`). `obsm[f"X_{key}"]` holds each modality's
    contribution to the decision. `uns[key]` also has

    `kernels`, `kernel_weights`, `similarity`
        Each kernel's tuned function; its weight, by class if there are more than two; and the kernels' RV coefficients.
    `weights`
        The weights summed by modality, in the order of `mods`: (n_mods,), or (n_classes, n_mods).
    `fused_share`
        The weight of the SVM on the fused kernel. With `"evidence"`, one for each kernel has the remainder.
    `method`, `algorithm`, `C`, `penalty`, `objective`, `gap`, `converged`
        The solver, its hyperparameters and its convergence.
    `rank`
        The number of landmarks per modality in the low-rank approximation, or 0 for exact kernels.
    `search`
        The hyperparameters that were tried, and their validation log-likelihood ratios.
    `r`
        With `engine="r"`, the packages' versions and what R returned.

    References
    ----------
    Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches for
    multi-omics data integration. Preprint.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.mkl(oi.datasets.acc(), mods=["rna", "cnv"], kernels="linear", C=1, cv=2, copy=True)
    >>> weights = mdata.uns["mkl"]["kernel_weights"]
    """
    arguments = locals().copy()
    default_key = "_".join(str(name) for name in ("mkl", method, engine == "r" and "r") if name)
    return run_estimator(MKLClassifier, _summarize_mkl, default_key, **arguments)


@document_parameters(TOOL_PARAMETERS, DeepMKL)
def deep_mkl(
    mdata: MuData,
    label: str | None = None,
    *,
    mods: str | Sequence[str] | None = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    groups: GroupsArgument = None,
    covariates: str | Sequence[str] | None = None,
    key_added: str | None = None,
    random_state: int | None = 0,
    copy: bool = False,
    positive: Any = None,
    preset: str = "auto",
    cross_modal: bool = False,
    kernels: Any = None,
    width: Tunable | None = None,
    scaling: str | Sequence[str] | None = None,
    n_components: Counts = None,
    dropout: Tunable | None = None,
    epochs: Counts = None,
    n_trials: int = 12,
    hidden: Sequence[int] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    normalize: str | None = "trace",
    standardize: str = "robust",
    rank: Rank = "auto",
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    device: str = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fit Deep MKL, or its cross-modal form, on the labelled samples inside `mask_obs`, and predict every sample.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`). `obsm[f"X_{key}"]` holds the contrasts between the
    classes by each modality alone. `uns[key]` also has `search`, `chosen`, `history`, and `rank`: the number of
    landmarks, or 0 for exact kernels.

    References
    ----------
    Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches for
    multi-omics data integration. Preprint.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.deep_mkl(oi.datasets.acc(), mods=["rna", "cnv"], n_trials=1, epochs=5, cv=2, copy=True)
    >>> hyperparameters = mdata.uns["deep_mkl"]["chosen"]
    """
    return run_estimator(DeepMKL, _summarize_deep_mkl, "deep_mkl", **locals())


def _summarize_mkl(model: MKLClassifier) -> dict[str, Any]:
    kernels = pd.DataFrame(model.kernels_, columns=["modality", "kernel", "function"])
    classes = [""] if len(model.classes_) == 2 else [str(name) for name in model.classes_]
    tables = [
        kernels[["modality", "kernel"]].assign(**{"class": name, "weight": weights})
        for name, weights in zip(classes, np.atleast_2d(model.kernel_weights_), strict=True)
    ]
    kernel_mods = [model.maps_[name].input_transformer.standardizers for name in kernels["modality"]]
    reads_modality = np.array([[mod in mods for mod in model.mods_] for mods in kernel_mods])
    return model.solution_ | {
        "method": model.method_,
        "rank": model.rank_ or 0,
        "kernels": kernels,
        "kernel_weights": pd.concat(tables, ignore_index=True),
        "weights": model.kernel_weights_ @ (reads_modality / reads_modality.sum(axis=1, keepdims=True)),
        "fused_share": model.fused_share_,
        "similarity": model.similarity_,
        "search": pd.DataFrame(model.search_),
    }


def _summarize_deep_mkl(model: DeepMKL) -> dict[str, Any]:
    return {
        "rank": model.rank_ or 0,
        "search": pd.DataFrame(model.search_),
        "chosen": dict(model.chosen_),
        "history": make_loss_table(model.losses_),
    }
