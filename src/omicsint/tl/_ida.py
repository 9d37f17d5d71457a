"""The tools of the integrative discriminant analysis family."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.columns import GroupsArgument
from omicsint._io.mudata.extract import LayerSelection
from omicsint.models import IDA, SIDA, DeepIDA
from omicsint.models._ida.deep_ida import HiddenWidths, LatentWidth
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._runner import make_loss_table, run_estimator


@document_parameters(TOOL_PARAMETERS, DeepIDA)
def deep_ida(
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
    hidden: HiddenWidths = None,
    n_latent: LatentWidth = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    noise: float | None = None,
    scaling: str | None = None,
    ridge: float | None = None,
    rho: float | None = None,
    head: str = "centroid",
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    device: str = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fit Deep IDA on the labelled samples inside `mask_obs`, and predict every sample.

    Returns
    -------
    The copy if `copy`, else None. If the fit succeeds, it writes these slots, where `key` is `key_added`:

    `obs[f"{key}_pred"]`, `obs[f"{key}_pred_{mod}"]`
        The predicted class, from all modalities and from each alone.
    `obs[f"{key}_train"]`
        Whether the sample is in the training set. Such a prediction says nothing about performance.
    `obsm[f"{key}_proba"]`, `obsm[f"{key}_set"]`
        Class probabilities and prediction sets, in the order of `uns[key]["classes"]`.
    `obs[f"{key}_outlier"]`, `obsm[f"{key}_novelty"]`
        Whether the sample lies far outside the training data, and its novelty score in each modality.
    `obsm[f"X_{key}"]`
        The discriminant scores, named in `uns[key]["embedding"]`; zero where a sample lacks the modality.
    `uns[key]`
        `classes`, `positive`, `priors`, `label`, `mods`, `n_train`, `n_unlabelled`, `untestable`, `params` and `model`,
        which every classifier stores; and `weights`, `candidates`, `nonlinearity`, `trained_networks` and `history`.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA: a deep learning approach for integrative discriminant analysis of multi-omics data
    with feature ranking—an application to COVID-19. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.deep_ida(oi.datasets.acc(), mods=["rna", "cnv"], epochs=3, cv=2, copy=True)
    >>> mdata.obsm["deep_ida_proba"].shape
    (92, 2)
    """
    return run_estimator(DeepIDA, _summarize_deep_ida, "deep_ida", **locals())


@document_parameters(TOOL_PARAMETERS, IDA)
def ida(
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
    scaling: str | None = None,
    ridge: float | None = None,
    rho: float | None = None,
    head: str = "centroid",
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    device: str = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fit linear integrative discriminant analysis, and predict every sample.

    This is `tl.deep_ida` without its networks. It writes the same slots, except the three on networks.

    References
    ----------
    Safo SE, Min EJ, Haine L (2021). Sparse linear discriminant analysis for multiview structured data. Biometrics.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.ida(oi.datasets.acc(), mods=["rna", "cnv"], cv=2, copy=True)
    >>> predictions = oi.get.predictions(mdata)
    """
    return run_estimator(IDA, _summarize_ida, "ida", **locals())


@document_parameters(TOOL_PARAMETERS, SIDA)
def sida(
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
    n_features: int | Mapping[str, int] | None = None,
    ridge: float | None = None,
    rho: float | None = None,
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    progress: bool = True,
) -> MuData | None:
    """Fit sparse integrative discriminant analysis, which selects features in each modality, and predict every sample.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`). `uns[key]` also has

    `loadings`
        A row for each selected feature and discriminant score: `modality`, `feature`, `component` (from 1) and the
        `loading` of the standardised feature. Selection is no test: a modality of noise also keeps some features.
    `n_selected`, `weights`
        Each modality's number of features, and its weight in the decision, in the order of `mods`.
    `ridge`
        The ridge that was given or chosen.

    References
    ----------
    Safo SE, Min EJ, Haine L (2021). Sparse linear discriminant analysis for multiview structured data. Biometrics.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.sida(oi.datasets.acc(), mods=["rna", "cnv"], n_features=5, cv=2, copy=True)
    >>> loadings = mdata.uns["sida"]["loadings"]
    """
    return run_estimator(SIDA, _summarize_sida, "sida", **locals())


def _summarize_ida(model: IDA | DeepIDA) -> dict[str, Any]:
    rows = [(mod, name, share) for mod in model.mods_ for name, share in model.shares_[mod].items()]
    candidates = pd.DataFrame(rows, columns=["modality", "candidate", "share"])
    return {"weights": model.weights_.copy(), "candidates": candidates}


def _summarize_deep_ida(model: DeepIDA) -> dict[str, Any]:
    return _summarize_ida(model) | {
        "nonlinearity": np.array([model.nonlinearity_.get(mod, np.nan) for mod in model.mods_]),
        "trained_networks": bool(model.losses_),
        "history": make_loss_table(model.losses_),
    }


def _summarize_sida(model: SIDA) -> dict[str, Any]:
    rows = [
        (mod, model.selected_[mod][feature], component + 1, loading)
        for mod in model.mods_
        for (feature, component), loading in np.ndenumerate(model.loadings_[mod])
    ]
    table = pd.DataFrame(rows, columns=["modality", "feature", "component", "loading"])
    return {
        "loadings": table.astype({"modality": "category", "feature": "category", "component": int, "loading": float}),
        "n_selected": np.array([len(model.selected_[mod]) for mod in model.mods_]),
        "weights": model.weights_.copy(),
        "ridge": model.ridge_,
    }
