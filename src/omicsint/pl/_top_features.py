"""Plots of the values of a ranking's top features, in the samples that were ranked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint import get
from omicsint._data.cohort import format_category
from omicsint._docs import document_parameters
from omicsint._io.mudata.extract import ModalitySelection
from omicsint._io.mudata.readers import StoredRanking
from omicsint.get._top_features import compute_rank_correlation, read_numeric_values, read_tested_values
from omicsint.pl import _figure
from omicsint.pl._figure import LITERAL_TEXT, PLOT_PARAMETERS, Save, truncate_name
from omicsint.pl._predictions import ClassLabels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROW_INCHES = 0.17
MAX_Z_SCORE = 2.5


@document_parameters(PLOT_PARAMETERS)
def top_features(
    mdata: MuData, key: str | None = None, *, mods: ModalitySelection = None, n_top: int = 4, save: Save = None
) -> Figure:
    """Plot each top feature by class, with its q-value and a Kruskal-Wallis test. See `get.top_features`.

    A feature that was found by its detection shows how often each class has it. The test's p-value is not corrected
    for the selection of the feature on these samples. The q-value is.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> figure = oi.pl.top_features(mdata, n_top=3)
    """
    ranking = StoredRanking(mdata, key, mods)
    tests = get.top_features(mdata, key, mods=mods, n_top=n_top)
    values = read_tested_values(ranking, ranking.get_top_features(n_top))
    labels = _read_class_labels(ranking)
    # Each modality starts a new row of the grid.
    counts = tests.groupby("modality", sort=False, observed=True).size().to_numpy()
    n_columns = _figure.compute_grid_shape(counts.max(), 5)[1]
    row_counts = np.ceil(counts / n_columns).astype(int)
    starts = n_columns * (row_counts.cumsum() - row_counts)
    indices = np.concatenate([start + np.arange(count) for start, count in zip(starts, counts, strict=True)])
    names = [truncate_name(name, 30) for name in labels.classes]
    width = max(4.6, 2.7 * n_columns) + 0.08 * max(map(len, names))
    height = 0.4 + row_counts.sum() * (1.1 + 0.3 * max(3, len(names)))
    with _figure.open_figure((width, height), save) as figure:
        for index, row, (_, column) in zip(indices, tests.itertuples(), values.items(), strict=True):
            ax = figure.add_subplot(row_counts.sum(), n_columns, index + 1)
            draw_feature = _draw_stacked_bars if isinstance(column.dtype, pd.CategoricalDtype) else _draw_boxes
            draw_feature(ax, column, labels)
            if index % n_columns:
                ax.yaxis.set_visible(False)
            _figure.label_rows(ax, names, "")
            ax.set_ylim(len(names) - 0.5, -0.5)
            q_text = "" if np.isnan(row.q_value) else f", q = {row.q_value:.2g}"
            p_text = "p < 1e-300" if row.nominal_p < 1e-300 else f"p = {row.nominal_p:.2g}"
            test_text = "no test" if np.isnan(row.nominal_p) else f"{row.test} {p_text}"
            title = f"{truncate_name(row.feature, 30)}\n{truncate_name(row.modality, 18)} #{row.rank:.0f}{q_text}"
            _figure.set_title(ax, f"{title}\n{test_text}, n = {row.n_subjects:,}", "small")
        figure.suptitle("p-values ignore that these samples chose the features. Judge by q.", fontsize="small")
    return figure


@document_parameters(PLOT_PARAMETERS)
def heatmap(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 10,
    max_q: float = 0.1,
    save: Save = None,
) -> Figure:
    """Plot the top features' standardised values, with the samples grouped by class. See `get.top_values`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> figure = oi.pl.heatmap(mdata)
    """
    from matplotlib.patches import Patch

    _figure.check_max_q(max_q)
    ranking = StoredRanking(mdata, key, mods)
    features, values = read_numeric_values(ranking, n_top)
    labels = _read_class_labels(ranking)
    z_scores = (values - values.mean()) / values.std().where(values.nunique() > 1, 1)
    matrix = z_scores.to_numpy()[np.argsort(labels.class_codes, kind="stable")].T
    class_sizes = np.bincount(labels.class_codes)
    size = 6.5 + 0.07 * max(map(len, _format_feature_names(features))), max(2.6, 1.2 + ROW_INCHES * len(features))
    with _figure.open_figure(size, save) as figure:
        ax = figure.add_subplot()
        image = _figure.draw_matrix(ax, matrix, "RdBu_r", -MAX_Z_SCORE, MAX_Z_SCORE)
        _label_features(ax.yaxis, features, max_q)
        ax.set_xticks([])
        ax.set_xlabel(f"{len(values):,} samples. They chose the features, so even noise shows a pattern.", size="small")
        colors = [labels.styles[name][0] for name in labels.classes]
        class_ax = ax.inset_axes((0, 1.005, 1, 0.8 / max(len(features), 8)), xlim=ax.get_xlim())
        class_ax.barh(0, class_sizes, left=class_sizes.cumsum() - class_sizes - 0.5, color=colors)
        class_ax.set_axis_off()
        for edge in class_sizes.cumsum()[:-1]:
            ax.axvline(edge - 0.5, color="black", linewidth=0.8)
        _add_colorbar(ax, image, "Standard deviations from the mean", "both")
        names = [truncate_name(name, 30) for name in labels.classes]
        if values.isna().any(axis=None):
            colors.append(_figure.GREY)
            names.append("not measured")
        legend = _figure.add_legend(figure, [Patch(color=color) for color in colors], names, loc="outside right upper")
        _figure.enlarge_for_legend(figure, legend)
    return figure


@document_parameters(PLOT_PARAMETERS, get.feature_correlation)
def feature_correlation(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 10,
    within_class: bool = False,
    max_q: float = 0.1,
    save: Save = None,
) -> Figure:
    """Plot Spearman's correlation between the top features, across modalities too. See `get.feature_correlation`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> figure = oi.pl.feature_correlation(mdata, within_class=True)
    """
    _figure.check_max_q(max_q)
    ranking = StoredRanking(mdata, key, mods)
    features, values = read_numeric_values(ranking, n_top)
    matrix = compute_rank_correlation(values, ranking.read_labels() if within_class else None)
    side = max(2.8, ROW_INCHES * len(features)) + 0.07 * max(map(len, _format_feature_names(features)))
    with _figure.open_figure((side + 1.4, side + 0.7), save) as figure:
        ax = figure.add_subplot()
        image = _figure.draw_matrix(ax, matrix.to_numpy(), "RdBu_r", -1, 1)
        for axis in ax.xaxis, ax.yaxis:
            _label_features(axis, features, max_q)
        ax.tick_params(axis="x", rotation=90)
        _figure.set_title(ax, "Within classes" if within_class else "All classes pooled")
        _add_colorbar(ax, image, "Spearman's correlation", "neither")
    return figure


def _read_class_labels(ranking: StoredRanking) -> ClassLabels:
    labels = ranking.read_labels()
    return ClassLabels(labels, sorted(labels.cat.categories.tolist()))


def _draw_boxes(ax: Any, values: pd.Series, labels: ClassLabels) -> None:
    """Draw a numeric feature in each class as jittered points, with a box at the quartiles."""
    rng = np.random.default_rng(0)
    quartiles = np.full((len(labels.classes), 3), np.nan)
    for row, name in enumerate(labels.classes):
        x = values[labels.labels == name].dropna().to_numpy(float)
        if len(x):
            color, marker = labels.styles[name]
            style = {"alpha": 0.6, "linewidths": 0, "rasterized": len(x) > _figure.MAX_VECTOR_POINTS}
            y = row + rng.uniform(-0.25, 0.25, len(x))
            ax.scatter(x, y, c=color, marker=marker, s=np.clip(60 / np.sqrt(len(x)), 1, 12), **style)
            quartiles[row] = np.percentile(x, [25, 50, 75])
    rows = np.flatnonzero(~np.isnan(quartiles[:, 0]))
    low, median, high = quartiles[rows].T
    ax.barh(rows, high - low, 0.7, low, fill=False, linewidth=0.8)
    ax.vlines(median, rows - 0.35, rows + 0.35, color="black", linewidth=1.5)
    ax.use_sticky_edges = False


def _draw_stacked_bars(ax: Any, values: pd.Series, labels: ClassLabels) -> None:
    """Draw the fractions of a categorical feature in each class, and label those above 12%."""
    from matplotlib import colormaps

    for row, name in enumerate(labels.classes):
        fractions = values[labels.labels == name].value_counts(normalize=True, sort=False).fillna(0)
        colors = colormaps["Pastel1"](np.arange(len(fractions)) % 9)
        bars = ax.barh(row, fractions, 0.7, fractions.cumsum() - fractions, color=colors)
        texts = [
            truncate_name(format_category(category), int(30 * fraction)) if fraction > 0.12 else ""
            for category, fraction in fractions.items()
        ]
        ax.bar_label(bars, texts, label_type="center", fontsize="x-small", **LITERAL_TEXT)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter("{x:.0%}")


def _format_feature_names(features: pd.DataFrame) -> list[str]:
    return [f"{truncate_name(row.modality, 18)}: {truncate_name(row.feature, 36)}" for row in features.itertuples()]


def _label_features(axis: Any, features: pd.DataFrame, max_q: float) -> None:
    """Label an axis with the features, in grey unless q <= `max_q`, and draw a line between modalities."""
    axis.set_ticks(range(len(features)), _format_feature_names(features), fontsize="x-small", **LITERAL_TEXT)
    for text, q_value in zip(axis.get_ticklabels(), features["q_value"], strict=True):
        text.set_color("black" if q_value <= max_q else "0.55")
    mods = features["modality"].to_numpy()
    draw_line = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
    for edge in np.flatnonzero(mods[1:] != mods[:-1]):
        draw_line(edge + 0.5, color="black", linewidth=0.8)
    if axis is axis.axes.yaxis and not (features["q_value"] <= max_q).all():
        axis.set_label_text(f"Grey names: not q ≤ {max_q:g}", fontsize="small", color="0.45")


def _add_colorbar(ax: Any, image: Any, label: str, extend: str) -> None:
    shrink = min(1, 2.5 / ax.figure.get_figheight())
    colorbar = ax.figure.colorbar(image, ax=ax, pad=0.02, shrink=shrink, aspect=18, extend=extend)
    colorbar.set_label(label, fontsize="small")
    colorbar.ax.tick_params(labelsize="small")
