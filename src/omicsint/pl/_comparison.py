"""Plots of cross-validated scores with their intervals: by method, by modality, and by panel size."""

from __future__ import annotations

from collections.abc import Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._evaluation.metrics import METRIC_TITLES, get_null_value
from omicsint._io.mudata.readers import find_evaluation, resolve_metric
from omicsint._io.mudata.results import find_result
from omicsint._validation import check_choice
from omicsint.get import modality_gains, scores
from omicsint.pl import _figure
from omicsint.pl._figure import COLORS, LITERAL_TEXT, PLOT_PARAMETERS, REFERENCE_LINE, Save, truncate_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = METRIC_TITLES | {
    "accuracy": "Accuracy",
    "f1": "F1",
    "f1_macro": "Macro F1",
    "f1_weighted": "Weighted F1",
    "log_loss": "Log loss",
}
PANEL_METRICS = {"balanced_accuracy": "balanced accuracy", "auc": "AUC"}


@document_parameters(PLOT_PARAMETERS)
def comparison(
    mdata: MuData, key: str | None = None, *, metric: str | None = None, ax: Axes | None = None, save: Save = None
) -> Figure:
    """Plot each method's score in a result of `tl.evaluate`, with its 95% interval, best first.

    Methods whose intervals overlap may still differ clearly, since they share their folds: see `get.differences`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods=["ridge", "ida"], cv=2, n_repeats=1, verbose=False)
    >>> figure = oi.pl.comparison(mdata, metric="auc")
    """
    result = find_evaluation(mdata, key)
    metric = resolve_metric(result, metric)
    table = scores(mdata, key).sort_values(metric, ascending=metric == "log_loss", kind="stable")
    with _figure.open_figure(_compute_figure_size(table.index, 4.2, 1.1), save, ax) as figure:
        ax = ax or figure.add_subplot()
        _draw_intervals(ax, table, metric, f"{AXIS_LABELS.get(metric, metric)}, with 95% interval")
        _label_intervals(ax, table.index, result, metric)
    return figure


@document_parameters({"method": "As in `get.modality_gains`."}, PLOT_PARAMETERS)
def modality_gain(
    mdata: MuData, key: str | None = None, *, metric: str | None = None, method: str | None = None, save: Save = None
) -> Figure:
    """Plot each modality's score alone, and its gain over the others, with 95% intervals. See `get.modality_gains`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods=["rna", "protein"], methods="ridge", cv=2, n_repeats=1, verbose=False)
    >>> figure = oi.pl.modality_gain(mdata)
    """
    result = find_evaluation(mdata, key)
    metric = resolve_metric(result, metric)
    table = modality_gains(mdata, key, metric=metric, method=method)
    names = table.index
    if table["n_alone"].nunique() > 1:
        names = pd.Index([f"{mod} (n = {count:,})" for mod, count in table["n_alone"].items()])
    xlabel = AXIS_LABELS.get(metric, metric)
    gain_label = f"Change in {xlabel if xlabel.isupper() else xlabel[0].lower() + xlabel[1:]}"
    with _figure.open_figure(_compute_figure_size(names, 7.2, 1.7), save) as figure:
        score_ax, gain_ax = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.06})
        handles = [_draw_intervals(score_ax, table, "alone", xlabel)]
        handles += score_ax.plot(table["all"], np.arange(len(table)), "|", color=COLORS[1], markersize=14, mew=2)
        _draw_intervals(gain_ax, table, "gain", gain_label)
        gain_ax.axvline(0, **REFERENCE_LINE)
        gain_ax.locator_params(axis="x", nbins=4)
        _label_intervals(score_ax, names, result, metric)
        _figure.set_title(score_ax, "Alone")
        _figure.set_title(gain_ax, "Added to the others")
        method = method or result["params"]["modality_model"]
        entries = [f"{method}, with 95% interval", "All modalities, on the same samples"]
        _figure.add_legend(figure, handles, entries, loc="outside lower center")
    return figure


@document_parameters({"metric": '`"balanced_accuracy"` or `"auc"`.'}, PLOT_PARAMETERS)
def panel(
    mdata: MuData,
    key: str | None = None,
    *,
    metric: str = "balanced_accuracy",
    ax: Axes | None = None,
    save: Save = None,
) -> Figure:
    """Plot each panel size's held-out score with its 95% interval, beside all features and chance. See `get.panel`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.panel(mdata, mods=["rna", "cnv"], model="ridge", sizes=[2, 8], cv=2, n_bootstraps=2)
    >>> figure = oi.pl.panel(mdata)
    """
    check_choice("metric", metric, list(PANEL_METRICS))
    result = find_result(mdata, key, "panel")[1]
    curve = result["curve"]
    sizes = curve["size"].to_numpy()
    values = curve[metric].to_numpy()
    # The last row, for all features, gets a fixed offset however close its size is to that of the largest panel.
    x = np.log(sizes)
    x[-1] = x[-2] + max(0.14 * (x[-2] - x[0]), 0.3)
    with _figure.open_figure((6.4, 4.4), save, ax) as figure:
        ax = ax or figure.add_subplot()
        ax.vlines(x, curve[f"{metric}_low"], curve[f"{metric}_high"], color=COLORS[0], alpha=0.4, linewidth=2)
        ax.plot(x[:-1], values[:-1], "o-", color=COLORS[0], markersize=4, label="Panels, with 95% intervals")
        ax.plot(x[-1], values[-1], "s", color="black", markersize=5)
        ax.axhline(values[-1], color="black", linewidth=0.8, linestyle="--", label="All features")
        ax.axhline(0.5 if metric == "auc" else result["chance"], color="0.5", linestyle=":", label="Chance")
        if result["beats_chance"]:
            is_selected = curve["chosen"].to_numpy(bool)
            style: dict[str, Any] = {"color": COLORS[1], "markersize": 12, "mfc": "none", "mew": 2, "clip_on": False}
            ax.plot(x[is_selected], values[is_selected], "o", label="Chosen", **style)
        has_tick = _select_ticks(x)
        ax.set_xticks(x[has_tick], [*(f"{size:,}" for size in sizes[has_tick][:-1]), f"all\n{sizes[-1]:,}"])
        ax.set(xlabel="Features", ylabel=f"Held-out {PANEL_METRICS[metric]}")
        ax.set_ylim(top=min(ax.get_ylim()[1], 1.02))
        if curve["n_modalities"].iloc[-1] > 1:
            top_axis = ax.secondary_xaxis("top")
            top_axis.set_xticks(x[has_tick], curve["n_modalities"][has_tick].map("{:.2g}".format), fontsize="small")
            top_axis.set_xlabel("Modalities, mean over the folds", fontsize="small")
        ax.set_title(fill(result["conclusion"], 85), fontsize="small", pad=10)
        _figure.hide_spines(ax)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=4, fontsize="small", frameon=False)
    return figure


def _select_ticks(positions: np.ndarray) -> np.ndarray:
    """Return a mask of increasing `positions` whose tick labels do not overlap. It always includes the last."""
    has_tick = np.zeros(len(positions), dtype=bool)
    for index in reversed(range(len(positions))):
        has_tick[index] = positions[has_tick].min(initial=np.inf) - positions[index] > np.ptp(positions) / 18
    return has_tick


def _compute_figure_size(names: pd.Index, width: float, height: float) -> tuple[float, float]:
    return width + 0.08 * max(len(truncate_name(name)) for name in names), height + 0.36 * len(names)


def _draw_intervals(ax: Axes, table: pd.DataFrame, column: str, xlabel: str) -> Any:
    """Draw each row's value and interval, or the reason why it has none. Return the legend handle."""
    rows = np.arange(len(table))
    ax.hlines(rows, table[f"{column}_low"], table[f"{column}_high"], color=COLORS[0])
    (handle,) = ax.plot(table[column], rows, "o", color=COLORS[0])
    for row in rows[table[column].isna()]:
        reason = "failed" if "error" in table and table["error"].iloc[row] else "undefined"
        ax.text(0.5, row, reason, transform=ax.get_yaxis_transform(), ha="center", va="center", color="0.4")
    ax.set_xlabel(xlabel, **LITERAL_TEXT)
    _figure.hide_spines(ax)
    return handle


def _label_intervals(ax: Axes, names: pd.Index, result: Mapping[str, Any], metric: str) -> None:
    """Label the rows with `names`, and mark the chance level of `metric` if it has one."""
    ax.set_yticks(range(len(names)), [truncate_name(name) for name in names], **LITERAL_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.8)
    if metric in METRIC_TITLES:
        null_value = get_null_value(metric, result["tested"]["label"].nunique())
        ax.axvline(null_value, **REFERENCE_LINE)
        style: dict[str, Any] = {"textcoords": "offset points", "va": "top", "fontsize": "small", "color": "0.4"}
        ax.annotate("chance", (null_value, 1), (3, 0), xycoords=ax.get_xaxis_transform(), **style)
