"""Scatter plots of the samples' discriminant scores and kernel principal components."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_names
from omicsint._io.mudata.columns import find_column, read_column
from omicsint._io.mudata.results import find_result
from omicsint._validation import as_name_list, check_choice
from omicsint.pl._figure import PLOT_PARAMETERS, Save
from omicsint.pl._predictions import ClassLabels, StoredPredictions
from omicsint.pl._scatter import SampleStyles, ScatterPanel, plot_scatter_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_UNLABELLED_SAMPLES = 10
"""New samples that are all unlabelled get a separate subfigure only if a panel would show this many."""


@document_parameters(PLOT_PARAMETERS)
def discriminants(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: str | Sequence[str] | None = None,
    components: int | Sequence[int] | None = None,
    projection: str = "2d",
    color: str | None = None,
    save: Save = None,
) -> Figure:
    """Plot the discriminant scores of a classifier, such as `tl.deep_ida`, or of `tl.predict`.

    Training samples and new samples each have a subfigure, with the same limits. A panel shows the samples that have
    all of its modalities, and its title counts them.

    Parameters
    ----------
    mods
        The modalities to show, in order; by default all that any sample has.
    components
        The discriminants, counting from 1. One for each axis gives a panel for each modality. A single one plots the
        modalities against each other, two or three in a panel, or a single modality as strips by class. By default
        the first two (three in 3-D) if there are as many, else the first: two classes have only one.
    projection
        `"2d"` or `"3d"`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.ida(mdata, mods=["rna", "cnv"], cv=2)
    >>> figure = oi.pl.discriminants(mdata, color="sex")
    """
    check_choice("projection", projection, ["2d", "3d"])
    n_axes = int(projection[0])
    stored = StoredPredictions(mdata, key)
    scores = _read_scores(stored, mods)
    rank = min(block.shape[1] for block in scores.values())
    if components is None:
        components = range(1, n_axes + 1) if rank >= n_axes else 1
    numbers = np.ravel(components).tolist()
    _check_components("components", components, numbers, scores)
    if len(numbers) == n_axes:
        labels = [f"discriminant {number}" for number in numbers]
        panels = [ScatterPanel(block[:, np.subtract(numbers, 1)], labels, mod) for mod, block in scores.items()]
    elif len(numbers) != 1:
        raise InputError.from_value("components", components, f"Give 1 or {n_axes} with `projection={projection!r}`.")
    elif len(scores) >= n_axes:
        # The last chunk of modalities is padded with the first ones.
        names = list(scores)
        chunks = [names[start : start + n_axes] for start in range(0, len(names), n_axes)]
        panels = [_make_modality_panel(scores, names[: n_axes - len(chunk)] + chunk, numbers[0]) for chunk in chunks]
    elif n_axes == 2:
        panels = [_make_strip_panel(stored, mod, block, numbers[0]) for mod, block in scores.items()]
    else:
        detail = f"which needs three discriminants or three modalities, and there are {rank} and {len(scores)}"
        raise InputError.from_value("projection", projection, "Use `projection='2d'`.", detail=detail)
    masks = _split_samples(stored, panels, "Their separation is not performance", merge_unlabelled=color is None)
    return plot_scatter_grid(panels, masks, SampleStyles(mdata, stored, color), save)


@document_parameters(PLOT_PARAMETERS)
def correlation(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: Sequence[str] | None = None,
    component: int = 1,
    color: str | None = None,
    save: Save = None,
) -> Figure:
    """Plot the discriminant scores of each pair of modalities, with a subfigure each for training and new samples.

    Each title gives Pearson's r over the samples that have both modalities, pooled over the classes.

    Parameters
    ----------
    mods
        Two or more modalities; by default all that any sample has.
    component
        The discriminant, counting from 1.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.ida(mdata, mods=["rna", "cnv"], cv=2)
    >>> figure = oi.pl.correlation(mdata)
    """
    stored = StoredPredictions(mdata, key)
    scores = _read_scores(stored, mods)
    if len(scores) < 2:
        detail = f"which selects only {format_names(scores)}, and a correlation needs two modalities"
        raise InputError.from_value("mods", mods, "Use `pl.discriminants` for one.", detail=detail)
    _check_components("component", component, [component], scores)
    panels = [_make_modality_panel(scores, pair, component) for pair in combinations(scores, 2)]
    masks = _split_samples(stored, panels, "The fit inflates their correlation", merge_unlabelled=False)
    return plot_scatter_grid(panels, masks, SampleStyles(mdata, stored, color), save, _format_correlation)


@document_parameters({"components": "Two or three components, counting from 1."}, PLOT_PARAMETERS)
def kernel_pca(
    mdata: MuData,
    key: str | None = None,
    *,
    components: Sequence[int] = (1, 2),
    color: str | None = None,
    save: Save = None,
) -> Figure:
    """Plot a result of `tl.kernel_pca`, with a subfigure each for training and projected samples, on the same limits.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.kernel_pca(mdata)
    >>> figure = oi.pl.kernel_pca(mdata, color="stage")
    """
    key, result = find_result(mdata, key, "kernel_pca")
    numbers = np.ravel(components).tolist()
    ratios = result["variance_ratio"]
    if len(numbers) not in (2, 3) or not _are_valid_components(numbers, len(ratios)):
        hint = f"Choose two or three of them, counting from 1, or raise `n_components` in {Ref('tl.kernel_pca')}."
        raise InputError.from_value("components", components, hint, detail=f"and {key!r} has {len(ratios)}")
    points = np.asarray(mdata.obsm[f"X_{key}"])[:, np.subtract(numbers, 1)]
    panel = ScatterPanel(points, [f"component {number} ({ratios[number - 1]:.1%} of variance)" for number in numbers])
    is_train = mdata.obs_names.isin(result["train"])
    is_new = ~is_train & ~mdata.obs_names.isin(result["unmeasured"])
    masks = {"Training samples": is_train, "Projected samples": is_new} if is_new.any() else {"Kernel PCA": is_train}
    label = find_column(mdata, None, "label")
    values = read_column(mdata, label, "label") if label else pd.Series(np.nan, mdata.obs_names)
    labels = ClassLabels(values, sorted(values.dropna().drop_duplicates().tolist()))
    return plot_scatter_grid([panel], masks, SampleStyles(mdata, labels, color), save)


def _read_scores(stored: StoredPredictions, mods: str | Sequence[str] | None) -> dict[str, np.ndarray]:
    """Return each modality's (n_samples, n_discriminants) scores, with NaN where a sample lacks the modality."""
    is_present = {mod: stored.mdata.obs[f"{stored.key}_pred_{mod}"].notna().to_numpy() for mod in stored.result["mods"]}
    measured = [mod for mod in is_present if is_present[mod].any()]
    selected = as_name_list(mods, measured)
    if not selected or not set(selected) <= set(measured):
        hint = f"Choose modalities of {stored.key!r} that these samples have: {format_names(measured, 20)}."
        raise InputError.from_value("mods", mods, hint)
    column_mods = np.array([name.rpartition(":")[0] for name in stored.result["embedding"]])
    embedding = np.asarray(stored.mdata.obsm[f"X_{stored.key}"])
    return {mod: np.where(is_present[mod][:, None], embedding[:, column_mods == mod], np.nan) for mod in selected}


def _are_valid_components(numbers: Sequence[object], n_components: int) -> bool:
    return all(isinstance(number, Integral) and 1 <= int(number) <= n_components for number in numbers)


def _check_components(parameter: str, value: object, numbers: Sequence[object], scores: dict[str, np.ndarray]) -> None:
    """Require `numbers` to be one-based indices of discriminants that every modality has."""
    for mod, block in scores.items():
        if not _are_valid_components(numbers, block.shape[1]):
            detail = f"but {mod!r} has {block.shape[1]} discriminant(s)"
            raise InputError.from_value(parameter, value, "Choose among those, counting from 1.", detail=detail)


def _make_modality_panel(scores: dict[str, np.ndarray], mods: Sequence[str], component: int) -> ScatterPanel:
    """Return a panel with one discriminant of each of `mods` as its axes."""
    points = np.column_stack([scores[mod][:, component - 1] for mod in mods])
    return ScatterPanel(points, [f"{mod}\ndiscriminant {component}" for mod in mods])


def _make_strip_panel(labels: ClassLabels, mod: str, block: np.ndarray, component: int) -> ScatterPanel:
    """Return a strip plot of one discriminant, with a row for each class and one for unlabelled samples."""
    codes = labels.class_codes
    names = [*labels.classes, "unlabelled"] if (codes < 0).any() else labels.classes
    y = codes % len(names) + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    return ScatterPanel(np.c_[block[:, component - 1], y], [f"discriminant {component}", "True class"], mod, names)


def _split_samples(
    stored: StoredPredictions, panels: Sequence[ScatterPanel], caveat: str, *, merge_unlabelled: bool
) -> dict[str, np.ndarray]:
    """Return each subfigure's sample mask by its heading. That of the training samples ends with `caveat`.

    It includes the other samples of their subjects and, with `merge_unlabelled`, a few new samples without labels.
    """
    is_train, is_new = (stored.table[column].to_numpy(bool) for column in ("train", "held_out"))
    is_measured = stored.mdata.obs[[f"{stored.key}_pred_{mod}" for mod in stored.result["mods"]]].notna().any(axis=1)
    is_related = is_measured.to_numpy() & ~is_train & ~is_new
    suffix = f", and {is_related.sum():,} of the same subjects" if is_related.any() else ""
    heading = f"Training samples ({is_train.sum():,}{suffix})"
    max_new = max((is_new & panel.finite_mask).sum() for panel in panels)
    if merge_unlabelled and max_new < MIN_UNLABELLED_SAMPLES and is_train.any() and stored.labels[is_new].isna().all():
        heading += ", and unlabelled ones in grey" if max_new else ""
        return {f"{heading}\n{caveat}": is_train | is_related | is_new}
    return {f"{heading}\n{caveat}": is_train | is_related, f"New samples ({is_new.sum():,})": is_new}


def _format_correlation(points: np.ndarray) -> str:
    """Format Pearson's r of (n, 2) `points`. It needs n >= 3, since two points are always collinear."""
    if len(points) < 3 or not np.ptp(points, axis=0).all():
        return ", r undefined"
    return f", r = {np.corrcoef(points.T)[0, 1]:.2f}"
