"""Plots of what a fit or a fusion records: the training loss, and the weights and similarity of its kernels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from mudata import MuData

from omicsint._data.cohort import format_category
from omicsint._docs import document_parameters
from omicsint._io.mudata.results import find_result
from omicsint._validation import check_integer
from omicsint.pl import _figure
from omicsint.pl._figure import LITERAL_TEXT, PLOT_PARAMETERS, Save, truncate_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KERNEL_PARAMETERS = PLOT_PARAMETERS | {"n_top": "The maximum number of kernels, by their mean weight over the classes."}
MAX_ANNOTATED_KERNELS = 12


@document_parameters(PLOT_PARAMETERS)
def loss(mdata: MuData, key: str | None = None, *, ax: Axes | None = None, save: Save = None) -> Figure:
    """Plot the training loss by epoch, with a line for each network that `tl.deep_ida` or `tl.deep_mkl` trained.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.deep_ida(mdata, mods=["rna", "cnv"], preset="paper", hidden=(16,), epochs=5)
    >>> figure = oi.pl.loss(mdata)
    """
    result = find_result(mdata, key, "fit", field="history")[1]
    histories = dict(list(result["history"].groupby("network", sort=False, observed=True)))
    with _figure.open_figure((5.5, 3.8), save, ax) as figure:
        ax = ax or figure.add_subplot()
        lines = []
        for index, rows in enumerate(histories.values()):
            marker = "o" if len(rows) == 1 else ""
            lines += ax.plot(rows["epoch"], rows["loss"], color=_figure.get_style(index)[0], marker=marker)
        ax.set(xlabel="Epoch", ylabel="Training loss")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        _figure.hide_spines(ax)
        if histories:
            _figure.add_legend(ax, lines, list(histories), "Network", loc="upper right")
        else:
            ax.set(xticks=[], yticks=[])
            ax.text(0.5, 0.5, "The fit trained no network.", ha="center", va="center", transform=ax.transAxes)
    return figure


@document_parameters(KERNEL_PARAMETERS)
def kernel_weights(
    mdata: MuData, key: str | None = None, *, n_top: int = 20, ax: Axes | None = None, save: Save = None
) -> Figure:
    """Plot the kernel weights of `tl.fuse_kernels` or `tl.mkl`, largest first, by class if the classes differ in them.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.fuse_kernels(mdata)
    >>> figure = oi.pl.kernel_weights(mdata)
    """
    result = find_result(mdata, key, "fusion", "fit", field="kernel_weights")[1]
    all_names, weights, indices, title = _select_top_kernels(result, n_top)
    names = [all_names[index] for index in indices]
    if not np.ptp(list(weights.values()), axis=0).any():
        weights = {"": next(iter(weights.values()))}
    height = 1.1 + _figure.BAR_INCHES * max(1, len(weights) / 2) * len(names)
    with _figure.open_figure((4 + 0.08 * max(map(len, names)), height), save, ax) as figure:
        axes = ax or figure.add_subplot()
        handles = _figure.draw_bars(axes, names, [values[indices] for values in weights.values()], "Weight")
        _figure.set_title(axes, title)
        if len(weights) > 1 and ax is None:
            legend = _figure.add_legend(figure, handles, list(weights), "Class", loc="outside right center")
            _figure.enlarge_for_legend(figure, legend)
        elif len(weights) > 1:
            _figure.add_legend(axes, handles, list(weights), "Class", loc="lower right")
    return figure


@document_parameters(KERNEL_PARAMETERS)
def kernel_similarity(
    mdata: MuData, key: str | None = None, *, n_top: int = 20, ax: Axes | None = None, save: Save = None
) -> Figure:
    """Plot the RV coefficients between the kernels of `tl.fuse_kernels` or `tl.mkl`, in their stored order.

    The coefficient is 1 for kernels that give the samples the same geometry, and near 0 for unrelated ones.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.fuse_kernels(mdata)
    >>> figure = oi.pl.kernel_similarity(mdata)
    """
    result = find_result(mdata, key, "fusion", "fit", field="similarity")[1]
    all_names, _, indices, title = _select_top_kernels(result, n_top)
    indices = np.sort(indices)
    names = [all_names[index] for index in indices]
    matrix = np.asarray(result["similarity"])[np.ix_(indices, indices)]
    is_annotated = len(names) <= MAX_ANNOTATED_KERNELS
    side = max(2.4, len(names) * (0.45 if is_annotated else 0.22))
    margin = 0.08 * max(map(len, names))
    with _figure.open_figure((side + margin + 1.3, side + 0.7 * margin + 0.7), save, ax) as figure:
        ax = ax or figure.add_subplot()
        image = _figure.draw_matrix(ax, matrix, "Blues", 0, 1)
        if is_annotated:
            for (row, column), value in np.ndenumerate(matrix):
                color = "white" if value > 0.6 else "black"
                ax.text(column, row, f"{value:z.2f}", color=color, ha="center", va="center", fontsize="small")
        ax.set_xticks(range(len(names)), names, **_figure.SLANTED_TEXT, **LITERAL_TEXT)
        ax.set_yticks(range(len(names)), names, **LITERAL_TEXT)
        ax.tick_params(labelsize="small")
        _figure.set_title(ax, title)
        ax.figure.colorbar(image, ax=ax, label="RV coefficient", pad=0.03)
    return figure


def _select_top_kernels(
    result: Mapping[str, Any], n_top: int
) -> tuple[list[str], dict[str, np.ndarray], np.ndarray, str]:
    """Return all kernels' names, their weights by class, the indices of the `n_top` largest, and a title."""
    check_integer("n_top", n_top, 1, required=True)
    kernels = list(zip(result["kernels"]["modality"], result["kernels"]["kernel"], strict=True))
    weights = {
        format_category(name): rows.set_index(["modality", "kernel"])["weight"].reindex(kernels).to_numpy(float)
        for name, rows in result["kernel_weights"].groupby("class", sort=False, observed=True)
    }
    means = np.mean(list(weights.values()), axis=0)
    indices = np.argsort(-means, kind="stable")[:n_top]
    title = f"Largest {len(indices)} of {len(means)} kernels\n{means[indices].sum():.0%} of the weight"
    names = [f"{truncate_name(mod, 30)}: {truncate_name(kernel)}" for mod, kernel in kernels]
    return names, weights, indices, title if len(indices) < len(means) else ""
