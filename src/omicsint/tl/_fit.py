"""The tools that are not specific to a method: any classifier, and a combination of several."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.columns import GroupsArgument
from omicsint._io.mudata.extract import LayerSelection
from omicsint.models import IDA, SIDA, AutoClassifier, DeepIDA, DeepMKL, MKLClassifier
from omicsint.models._auto import Members
from omicsint.models._registry import get_model_name, make_model
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._ida import deep_ida, ida, sida
from omicsint.tl._mkl import deep_mkl, mkl
from omicsint.tl._runner import check_storable, run_estimator


@document_parameters(TOOL_PARAMETERS, AutoClassifier)
def auto(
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
    members: Members = None,
    budget: float | None = 300,
    class_weight: Any = "balanced",
    cv: int = 5,
    preprocess: Any = None,
    device: str = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fit several models, average those with good out-of-fold predictions, and predict every sample.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`). `uns[key]["members"]` is a table of the members:
    which were used, their weights and validation scores, and why any was not. Those scores come from the folds that
    tuned the members, so they are optimistic: `tl.evaluate` measures performance.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.auto(oi.datasets.acc(), mods=["rna", "cnv"], members=["elastic_net", "mkl"], copy=True)
    >>> members = mdata.uns["auto"]["members"]
    """
    return run_estimator(AutoClassifier, lambda model: {"members": pd.DataFrame(model.report_)}, "auto", **locals())


TOOLS = {AutoClassifier: auto, DeepIDA: deep_ida, DeepMKL: deep_mkl, IDA: ida, MKLClassifier: mkl, SIDA: sida}


@document_parameters(TOOL_PARAMETERS)
def fit(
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
    model: Any = "auto",
    progress: bool = True,
) -> MuData | None:
    """Fit a method by name, or one of omicsint's estimators, and predict every sample.

    Parameters
    ----------
    model
        A name as in `tl.evaluate`, or an estimator, which keeps its own `random_state` and is not changed.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`), by default under the method's name or the
    estimator's class name. A method that has a tool of its own also gets the fields that this tool stores.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.fit(oi.datasets.acc(), mods=["rna", "cnv"], model="ridge", copy=True)
    >>> predictions = oi.get.predictions(mdata, "ridge")
    """
    arguments = {name: value for name, value in locals().items() if name not in ("model", "random_state", "progress")}
    estimator = make_model(model, random_state)
    check_storable(estimator)
    key = get_model_name(model) if key_added is None else key_added
    tool: Any = TOOLS.get(type(estimator)) or partial(run_estimator, type(estimator), lambda _: {}, key)
    return tool(**arguments | {"key_added": key}, **estimator.get_params(deep=False) | {"progress": progress})
