"""Grids of scatter plots, repeated for each group of samples and coloured by class or by another column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from mudata import MuData

from omicsint._errors import InputError
from omicsint._io.mudata.columns import read_column
from omicsint.pl import _figure
from omicsint.pl._figure import GREY, LITERAL_TEXT, MARKERS, Save, truncate_name
from omicsint.pl._predictions import ClassLabels, get_categories

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DISTINCT_NUMBERS = 10
"""A numeric column with more distinct values gets a colour bar."""
MAX_CATEGORIES = 200


@dataclass
class ScatterPanel:
    """The (n_samples, 2 or 3) `points` of one axes. `row_names` label the vertical axis of a strip plot."""

    points: np.ndarray
    axis_labels: Sequence[str]
    title: str = ""
    row_names: Sequence[str] = ()

    @property
    def finite_mask(self) -> np.ndarray:
        """The samples that have every coordinate. The others are not drawn."""
        return np.asarray(np.isfinite(self.points).all(axis=1))


class SampleStyles:
    """Each sample's colour and marker, from the column `color` or else from its class."""

    def __init__(self, mdata: MuData, labels: ClassLabels, color: str | None) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize, to_rgba_array

        values = labels.labels if color is None else read_column(mdata, color, "color")
        self.title = color or "True class"
        self.legend_entries: list[tuple[str, tuple[str, str]]] = []
        self.color_scale = None
        names = [labels.format_class(value) for value in values.dropna().drop_duplicates().tolist()]
        are_classes = set(names) <= set(labels.classes)
        if not are_classes and values.dtype.kind in "iuf" and len(names) > MAX_DISTINCT_NUMBERS:
            numbers = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan))
            self.color_scale = ScalarMappable(Normalize(numbers.min(), numbers.max()), "viridis")
            codes = np.full(len(values), -1)
            self.is_missing = np.ma.getmaskarray(numbers)
        elif len(names) > MAX_CATEGORIES:
            hint = f"Choose a column with {MAX_CATEGORIES} or fewer."
            raise InputError.from_value("color", color, hint, detail=f"with {len(names)} values")
        else:
            values = labels.format_column(values)
            categories = labels.classes if are_classes else get_categories(values)
            styles = labels.styles if are_classes else {name: _figure.get_style(i) for i, name in enumerate(categories)}
            order = [name for name in categories if name in names]
            self.legend_entries = [(name, styles[name]) for name in order]
            codes = values.cat.set_categories(order).cat.codes.to_numpy()
            self.is_missing = codes < 0
        missing_style = GREY, MARKERS[0]
        colors, markers = zip(*(style for _, style in self.legend_entries), missing_style, strict=True)
        self.colors = to_rgba_array(list(colors))[codes]
        self.markers = np.array(markers)[codes]
        if self.color_scale is not None:
            self.colors[~self.is_missing] = self.color_scale.to_rgba(numbers.compressed())
        if self.is_missing.any():
            self.legend_entries.append(("unlabelled" if color is None else "missing", missing_style))

    def draw_points(self, ax: Any, points: np.ndarray, rows: np.ndarray) -> None:
        """Draw `points[rows]` in random order, so that no colour occludes the others, with missing values first."""
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(~self.is_missing[rows], kind="stable")]
        style = {"alpha": 0.85, "linewidths": 0, "rasterized": len(rows) > _figure.MAX_VECTOR_POINTS}
        style |= {"depthshade": False} if ax.name == "3d" else {}
        for marker in MARKERS:
            indices = rows[self.markers[rows] == marker]
            if len(indices):
                size = np.clip(300 / np.sqrt(len(rows)), 1, 24)
                ax.scatter(*points[indices].T, c=self.colors[indices], marker=marker, s=size, **style)

    def add_legends(self, figure: Figure) -> None:
        """Add the legend, the colour bar, or both."""
        from matplotlib.lines import Line2D

        if self.color_scale is not None:
            figure.set_figwidth(figure.get_figwidth() + 1)
            for subfigure in figure.subfigs:
                pad = 0.08 if subfigure.axes[0].name == "3d" else 0.02
                colorbar = subfigure.colorbar(self.color_scale, ax=subfigure.axes, pad=pad, fraction=0.08)
                colorbar.set_label(self.title, **LITERAL_TEXT)
        if self.legend_entries:
            names, styles = zip(*self.legend_entries, strict=True)
            handles = [Line2D([], [], color=color, marker=marker, linestyle="") for color, marker in styles]
            legend = _figure.add_legend(figure, handles, names, self.title, loc="outside right center")
            _figure.enlarge_for_legend(figure, legend)


def plot_scatter_grid(
    panels: Sequence[ScatterPanel],
    masks: dict[str, np.ndarray],
    styles: SampleStyles,
    save: Save,
    format_statistic: Callable[[np.ndarray], str] | None = None,
) -> Figure:
    """Plot `panels` in a subfigure for each heading in `masks` that has samples. `format_statistic` ends each title."""
    masks = {heading: mask for heading, mask in masks.items() if mask.any()}
    n_rows, n_columns = _figure.compute_grid_shape(len(panels), max(5, ceil(sqrt(2 * len(panels)))))
    is_3d = len(panels[0].axis_labels) == 3
    row_names = panels[0].row_names
    side = 4.0 if is_3d or n_columns == 1 else 2.9
    height = 1 + max(1.5, 0.22 * len(row_names)) if row_names else min(side, 3.8)
    width = side * n_columns + 0.08 * max(map(len, row_names), default=0)
    with _figure.open_figure((width, len(masks) * (height * n_rows + 0.5)), save) as figure:
        subfigures = figure.subfigures(len(masks), squeeze=False, hspace=0.1 / n_rows)[:, 0]
        for subfigure, (heading, mask) in zip(subfigures, masks.items(), strict=True):
            subfigure.suptitle(heading, fontweight="bold", fontsize="medium")
            for index, panel in enumerate(panels):
                ax = subfigure.add_subplot(n_rows, n_columns, index + 1, projection="3d" if is_3d else None)
                rows = np.flatnonzero(mask & panel.finite_mask)
                styles.draw_points(ax, panel.points, rows)
                summary = f"n = {len(rows):,}" if len(rows) else "not measured"
                summary += format_statistic(panel.points[rows]) if format_statistic and len(rows) else ""
                _figure.set_title(ax, f"{truncate_name(panel.title)}, {summary}" if panel.title else summary)
                _format_axes(ax, panel)
        styles.add_legends(figure)
    return figure


def _format_axes(ax: Any, panel: ScatterPanel) -> None:
    """Label the axes, and set limits that contain the samples of all groups."""
    for axis, label, values in zip("xyz", panel.axis_labels, panel.points[panel.finite_mask].T, strict=False):
        getattr(ax, f"set_{axis}label")(truncate_name(label), fontsize="small", **LITERAL_TEXT)
        low, high = (values.min(), values.max()) if len(values) else (0, 0)
        margin = 0.06 * (high - low) or 1
        getattr(ax, f"set_{axis}lim")(low - margin, high + margin)
    ax.locator_params(nbins=4)
    ax.ticklabel_format(style="plain", useOffset=False)  # The offset text would overlap the title.
    ax.tick_params(labelsize="small")
    if ax.name == "3d":
        ax.set_box_aspect(None, zoom=0.8)  # Layout engines reserve no space for the labels of 3-D axes.
    else:
        _figure.hide_spines(ax)
    if panel.row_names:
        ax.set_yticks(range(len(panel.row_names)), list(map(truncate_name, panel.row_names)), **LITERAL_TEXT)
        ax.set_ylim(len(panel.row_names) - 0.5, -0.5)
