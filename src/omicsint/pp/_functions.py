"""The public `pp` functions: filters, transformations and the ANOVA screen."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.extract import LayerSelection
from omicsint.pp._runner import Mods, run_screen, run_step
from omicsint.preprocessing import (
    CLR,
    AnovaScreen,
    BoxCox,
    Impute,
    Log,
    MissingnessFilter,
    Normalize,
    Scale,
    VarianceFilter,
)
from omicsint.preprocessing._base import Selector, Step
from omicsint.preprocessing._normalize import ScaleChoice
from omicsint.preprocessing._transforms import Strategy

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SHARED_PARAMETERS = {
    "mdata": "The cohort. It is unchanged if any modality fails.",
    "mods": "The modalities, by default all.",
    "layer": "The layer to use, or a mapping from modality to layer. By default X.",
    "mask_obs": "The samples to fit on, as booleans or a column's name. By default all.",
    "copy": "Modify a copy and return it.",
}
_FILTERED_SLOTS = "mdata[mod], mdata.var\n    Lose the dropped features, in X and every layer."
_TRANSFORMED_SLOTS = "mdata[mod].X or mdata[mod].layers[layer]\n    The new values, for all samples."
_RETURNS = """Returns
-------
The copy if `copy`, else None. These are written:

{slots}
mdata[mod].uns["omicsint_steps"]
    The fitted step, which `tl.predict` repeats on new samples.

"""


def _document_step(step_class: type[Step]) -> Callable[[_Function], _Function]:
    """Add the sections Parameters and Returns to the docstring of a function that applies `step_class`."""
    returns = _RETURNS.format(slots=_FILTERED_SLOTS if issubclass(step_class, Selector) else _TRANSFORMED_SLOTS)

    def complete_docstring(function: _Function) -> _Function:
        function.__doc__ = (inspect.getdoc(function) or "").replace("Examples\n", f"{returns}Examples\n")
        return document_parameters(_SHARED_PARAMETERS, step_class)(function)

    return complete_docstring


@_document_step(MissingnessFilter)
def filter_missing(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    max_missing: float = 0.2,
    count_zeros: bool = False,
) -> MuData | None:
    """Drop features that are missing in too many of the samples that have the modality.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.filter_missing(mdata, mods="mirna", max_missing=0.1, count_zeros=True)
    """
    return run_step(MissingnessFilter(max_missing, count_zeros=count_zeros), mdata, mods, layer, mask_obs, copy)


@_document_step(VarianceFilter)
def filter_variance(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    min_variance: float = 0.0,
    quantile: float | None = None,
    k: int | None = None,
) -> MuData | None:
    """Drop features with a low variance. Use it before `scale`. A kept feature meets every condition given.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.filter_variance(mdata, mods="rna", k=50)
    """
    return run_step(VarianceFilter(min_variance, quantile=quantile, k=k), mdata, mods, layer, mask_obs, copy)


@_document_step(Log)
def log(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    pseudocount: float = 1.0,
    base: float | None = None,
) -> MuData | None:
    """Compute log(x + pseudocount) of non-negative values.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.log(mdata, mods=["rna", "mirna"], base=2)
    """
    return run_step(Log(pseudocount, base=base), mdata, mods, layer, mask_obs, copy)


@_document_step(BoxCox)
def box_cox(
    mdata: MuData, *, mods: Mods = None, layer: LayerSelection = None, mask_obs: Any = None, copy: bool = False
) -> MuData | None:
    """Raise each feature to the power that makes it most nearly normal, as `preprocessing.BoxCox` describes.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.box_cox(mdata, mods="rna")
    """
    return run_step(BoxCox(), mdata, mods, layer, mask_obs, copy)


@_document_step(CLR)
def clr(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    pseudocount: float | None = None,
) -> MuData | None:
    """Compute the centred log-ratio of compositions: log x, minus its mean over the sample's observed features.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.clr(mdata, mods="mirna")
    """
    return run_step(CLR(pseudocount), mdata, mods, layer, mask_obs, copy)


@_document_step(Normalize)
def normalize(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    scale: ScaleChoice = "auto",
) -> MuData | None:
    """Remove each sample's sequencing depth or protein loading now, in place of the default inside every fit.

    With `scale=None` no value changes, and later tools do not normalise these modalities either.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.normalize(mdata, mods="mirna", scale=None)
    """
    return run_step(Normalize(scale), mdata, mods, layer, mask_obs, copy)


@_document_step(Scale)
def scale(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    center: bool = True,
    max_value: float | None = None,
) -> MuData | None:
    """Give each feature mean 0 and variance 1. A constant feature is only centred.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.scale(mdata, mask_obs=mdata.obs["age"] < 60, max_value=5)
    """
    return run_step(Scale(center=center, max_value=max_value), mdata, mods, layer, mask_obs, copy)


@_document_step(Impute)
def impute(
    mdata: MuData,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    strategy: Strategy = "median",
) -> MuData | None:
    """Fill missing entries. A sample whose entries are all missing lacks the modality, and is not filled.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.impute(mdata, mods="protein", strategy="minimum")
    """
    return run_step(Impute(strategy), mdata, mods, layer, mask_obs, copy)


@document_parameters(_SHARED_PARAMETERS, AnovaScreen)
def anova_screen(
    mdata: MuData,
    label: str | None = None,
    *,
    mods: Mods = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    copy: bool = False,
    p_value: float = 0.05,
    k: int | None = None,
) -> MuData | None:
    """Test each feature for a difference between classes, and make every later fit screen by the same test.

    Nothing is removed: features selected with a sample's label would make any later test on that sample optimistic.
    Each fit repeats the screen on its own training samples instead. If features are removed manually after this call,
    fits raise an error.

    Parameters
    ----------
    label
        A column of `mdata.obs`, or "mod:column". By default the recorded label, else the only categorical column.
    mask_obs
        The samples whose labels may be read, as booleans or a column's name. By default all.

    Returns
    -------
    The copy if `copy`, else None. These are written:

    mdata[mod].var["anova_f"], ["anova_p_value"], ["anova_selected"]
        The F statistic, its p-value, and whether the feature passed, for inspection only.
    mdata[mod].uns["omicsint_screen"]
        The screen's parameters, which replace any earlier ones, and the samples whose labels were read.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.pp.anova_screen(mdata, "subtype", mods="rna", k=20)
    """
    return run_screen(AnovaScreen(p_value, k=k), mdata, label, mods, layer, mask_obs, copy)
