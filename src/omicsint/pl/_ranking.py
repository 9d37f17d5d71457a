"""Bar charts of ranked features and gene sets, with a panel for each modality."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.extract import ModalitySelection
from omicsint._io.mudata.readers import StoredRanking, split_by_modality
from omicsint._io.mudata.results import find_result
from omicsint._validation import check_integer
from omicsint.pl import _figure
from omicsint.pl._figure import COLORS, GREY, PLOT_PARAMETERS, Save, truncate_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

IMPORTANCE_LABELS = {"permutation": "Crone-Crosby distance", "gradient": "Mean gradient norm"}


@document_parameters(PLOT_PARAMETERS)
def ranking(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 15,
    max_q: float = 0.1,
    save: Save = None,
) -> Figure:
    """Plot the top features' scores and q-values, with a panel for each modality on one scale. See `get.ranking`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> figure = oi.pl.ranking(mdata, n_top=8)
    """
    tables, names, titles = _read_ranking(mdata, key, mods, n_top, max_q)
    scores = np.nan_to_num(np.concatenate([table["score"].head(n_top) for table in tables]))
    low = min(scores.min(), 0)
    high = max(scores.max(), 0)
    with _open_bar_grid(names, titles, save, panel_width=3.2, max_q=max_q) as axes:
        for ax, table, row_names in zip(axes, tables, names, strict=True):
            _draw_q_bars(ax, row_names, table["score"].head(n_top), table["q_value"].head(n_top), max_q, "Score")
            ax.set_xlim(1.05 * low, 1.05 * high if high > low else 1)
    return axes[0].figure


@document_parameters(PLOT_PARAMETERS)
def stability(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 15,
    max_q: float = 0.1,
    save: Save = None,
) -> Figure:
    """Plot the top features' ranks with their 90% intervals, and their selection frequencies. See `get.ranking`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> figure = oi.pl.stability(mdata, n_top=8)
    """
    from matplotlib.ticker import LogLocator

    tables, names, titles = _read_ranking(mdata, key, mods, n_top, max_q)
    with _open_bar_grid(names, titles, save, panel_width=3.2, max_q=max_q) as axes:
        for ax, table, row_names in zip(axes, tables, names, strict=True):
            rows = table.head(n_top)
            colors = _get_q_colors(rows["q_value"], max_q)
            ax.hlines(range(len(rows)), rows["rank_low"], rows["rank_high"], colors=colors, linewidth=2)
            ax.scatter(rows["rank"], range(len(rows)), c=colors, s=24, zorder=3)
            _figure.label_rows(ax, row_names, "Rank, with 90% interval")
            ax.set(xscale="log", xlim=(0.85, 1.15 * max(len(table), 2)))
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if len(table) <= 100 else (1,)))
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.minorticks_off()
            _annotate_rows(ax, rows["frequency"], "{:.0%}")
            ax.set_ylabel("Frequency", fontsize="small", labelpad=32)
            ax.yaxis.set_label_position("right")
    return axes[0].figure


@document_parameters(PLOT_PARAMETERS)
def enrichment(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 10,
    max_q: float = 0.1,
    save: Save = None,
) -> Figure:
    """Plot the most significant gene sets, each with its numbers of top and of measured genes. See `get.enrich`.

    Parameters
    ----------
    n_top
        The maximum number of sets to show for each modality. Sets without a top gene are omitted.
    max_q
        Sets with a larger q-value are grey.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.rank_features(mdata, mods="rna", model="ridge", n_bootstraps=5)
    >>> oi.tl.enrich(mdata, {"PI3K": ["PIK3CA", "PTEN", "AKT1", "MTOR", "TSC1", "TSC2"]}, n_top=50, max_q=None)
    >>> figure = oi.pl.enrichment(mdata)
    """
    check_integer("n_top", n_top, 1, required=True)
    _figure.check_max_q(max_q)
    key, result = find_result(mdata, key, "enrichment")
    by_modality = split_by_modality(result["enrichment"], mods, key)
    gene_lists = result["lists"].set_index("modality").loc[list(by_modality)].itertuples()
    titles = [f"{truncate_name(row.Index, 30)}\ntop {row.n_top:,} of {row.n_measured:,} genes" for row in gene_lists]
    tables = [table[table["overlap"] > 0].head(n_top) for table in by_modality.values()]
    names = [[f"{truncate_name(row.set)} ({row.overlap}/{row.size})" for row in table.itertuples()] for table in tables]
    lengths = [-np.log10(table["p_value"].to_numpy().clip(1e-300)) for table in tables]
    with _open_bar_grid(names, titles, save, panel_width=3.6, max_q=max_q) as axes:
        for ax, table, row_names, bar_lengths in zip(axes, tables, names, lengths, strict=True):
            _draw_q_bars(ax, row_names, bar_lengths, table["q_value"], max_q, "−log₁₀ p")
            ax.set_xlim(0, 1.05 * np.concatenate(lengths).max(initial=2))
            if table.empty:
                ax.text(0.5, 0.5, "No set holds a top gene", transform=ax.transAxes, ha="center", color="0.4")
    return axes[0].figure


@document_parameters(PLOT_PARAMETERS)
def kernel_importance(
    mdata: MuData, key: str | None = None, *, mods: ModalitySelection = None, n_top: int = 10, save: Save = None
) -> Figure:
    """Plot the largest feature importances of `tl.kernel_pca`, with a panel for each modality on one scale.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.kernel_pca(mdata, importance="gradient")
    >>> figure = oi.pl.kernel_importance(mdata, mods=["rna", "protein"], n_top=5)
    """
    check_integer("n_top", n_top, 1, required=True)
    key, result = find_result(mdata, key, "kernel_pca", field="importance")
    by_modality = split_by_modality(result["importance"], mods, key)
    tables = {mod: table.nlargest(n_top, "score") for mod, table in by_modality.items()}
    titles = [f"{truncate_name(mod, 30)}, {len(table)} of {len(by_modality[mod]):,}" for mod, table in tables.items()]
    names = [table["feature"].map(truncate_name).tolist() for table in tables.values()]
    max_score = max(table["score"].max() for table in tables.values()) or 1
    xlabel = IMPORTANCE_LABELS[result["params"]["importance"]]
    with _open_bar_grid(names, titles, save, panel_width=2.6) as axes:
        for ax, table, row_names in zip(axes, tables.values(), names, strict=True):
            _figure.draw_bars(ax, row_names, [table["score"].to_numpy()], xlabel)
            ax.set_xlim(0, 1.05 * max_score)
    return axes[0].figure


def _read_ranking(
    mdata: MuData, key: str | None, mods: ModalitySelection, n_top: int, max_q: float
) -> tuple[list[pd.DataFrame], list[list[str]], list[str]]:
    """Check the arguments. Return each modality's table in rank order, its first `n_top` names, and its title."""
    _figure.check_max_q(max_q)
    tables = StoredRanking(mdata, key, mods).tables
    check_integer("n_top", n_top, 1, required=True)
    names = [table["feature"].head(n_top).map(truncate_name).tolist() for table in tables.values()]
    titles = []
    for mod, table in tables.items():
        summary = f"{(table['q_value'] <= max_q).sum():,} of {len(table):,} with q ≤ {max_q:g}"
        titles.append(f"{truncate_name(mod, 30)}\n{summary if table['q_value'].notna().any() else 'no q-values'}")
    return list(tables.values()), names, titles


@contextmanager
def _open_bar_grid(
    names: list[list[str]], titles: list[str], save: Save, *, panel_width: float, max_q: float | None = None
) -> Iterator[list[Any]]:
    """Yield axes for each list of row `names`, all with the same row height. `max_q` adds the legend of the colours."""
    from matplotlib.patches import Patch

    panel_width += 0.07 * max((len(name) for row_names in names for name in row_names), default=0)
    n_rows, n_columns = _figure.compute_grid_shape(len(names), 3 if panel_width < 6.5 else 2)
    n_bars = [max(3, *map(len, names[row * n_columns : (row + 1) * n_columns])) for row in range(n_rows)]
    size = max(5, n_columns * panel_width), 0.3 + n_rows + _figure.BAR_INCHES * sum(n_bars)
    with _figure.open_figure(size, save) as figure:
        grid = figure.add_gridspec(n_rows, n_columns, height_ratios=n_bars, wspace=0.08, hspace=0.05)
        axes = [figure.add_subplot(grid[index]) for index in range(len(names))]
        yield axes
        for index, ax in enumerate(axes):
            ax.set_ylim(n_bars[index // n_columns] - 0.4, -0.6)
            _figure.set_title(ax, titles[index])
        if max_q is not None:
            handles = [Patch(color=COLORS[0], label=f"q ≤ {max_q:g}"), Patch(color=GREY, label="Could be chance")]
            figure.legend(handles=handles, loc="outside lower center", ncols=2, fontsize="small", frameon=False)


def _get_q_colors(q_values: pd.Series, max_q: float) -> list[str]:
    return [COLORS[0] if q_value <= max_q else GREY for q_value in q_values]


def _draw_q_bars(ax: Axes, names: Sequence[str], lengths: Any, q_values: pd.Series, max_q: float, xlabel: str) -> None:
    """Draw bars, whose `lengths` may be negative or NaN, coloured and annotated by their q-values."""
    ax.barh(range(len(names)), lengths, 0.8, color=_get_q_colors(q_values, max_q), linewidth=0)
    _figure.label_rows(ax, names, xlabel)
    _annotate_rows(ax, q_values, "q = {:.2g}")


def _annotate_rows(ax: Axes, values: pd.Series, template: str) -> None:
    """Write each value, unless it is NaN, to the right of its row."""
    for row, value in enumerate(values):
        text = "" if np.isnan(value) else template.format(value)
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="x-small", color="0.3")
