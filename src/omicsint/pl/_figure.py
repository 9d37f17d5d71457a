"""Figure creation and saving, and the styles, drawing primitives and parameters that all plots share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from math import ceil
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsint._errors import InputError, InputNotFoundError, InputTypeError, format_names
from omicsint._runtime.files import write_atomically
from omicsint._validation import check_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage
    from matplotlib.legend import Legend

Save = str | PathLike[str] | None

PLOT_PARAMETERS = {
    "mdata": "The cohort that holds the result.",
    "key": "The result's key in `mdata.uns`. It may be omitted if only one result suits the plot.",
    "label": """For a classifier, the column with the true classes. By default the one that it was trained on, else the
        recorded one.""",
    "method": "The method of an evaluation. By default all, or with more than two classes the highest-scoring one.",
    "metric": "A metric of `get.scores`; by default that of the evaluation's conclusion.",
    "mods": "The modalities to show, in order; by default all.",
    "n_top": "The maximum number of features to show for each modality.",
    "max_q": "Features with a larger q-value are grey.",
    "color": 'A column of `mdata.obs`, or `"mod:column"`, to colour by instead of the label.',
    "ax": "The axes to draw on; by default those of a new figure.",
    "save": "A file to write the figure to, in the format of its suffix.",
}

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without the yellow, which has low contrast on white."""
GREY = "#B8B8B8"
MARKERS = "o^sDvPX*"
HATCHES = ("", "////", "....", "xxxx")
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 0}
"""The properties of a line that marks the chance level or perfect calibration."""
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The properties of any text that contains a name from the user's data."""
SLANTED_TEXT: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
BAR_INCHES = 0.24
MAX_VECTOR_POINTS = 2000
"""A scatter plot with more points is rasterised."""


@contextmanager
def open_figure(size: tuple[float, float], save: Save, ax: Axes | None = None) -> Iterator[Figure]:
    """Yield the figure of `ax`, or a new one of `size` inches, and write it to `save` on exit."""
    import matplotlib.pyplot as plt
    from matplotlib.backend_bases import FigureCanvasBase

    if ax is not None and not isinstance(ax, plt.Axes):
        hint = "Pass one matplotlib Axes, or omit it."
        raise InputTypeError(f"`ax` is a {type(ax).__name__}.", hint, parameter="ax", value=ax)
    if save is not None:
        formats = FigureCanvasBase.get_supported_filetypes()
        if not isinstance(save, str | PathLike) or Path(save).suffix[1:].lower() not in formats:
            raise InputError.from_value("save", save, f"Give a path that ends in one of {format_names(formats, 20)}.")
        if not Path(save).expanduser().parent.is_dir():
            detail = "whose directory does not exist"
            raise InputNotFoundError.from_value("save", str(save), "Create it first.", detail=detail)
    figure = plt.figure(figsize=size, layout="constrained") if ax is None else ax.figure.figure
    vars(figure)["_repr_mimebundle_"] = partial(_close_if_inline, figure)
    yield figure
    if save is not None:
        with write_atomically(save, "save") as temporary_path, freeze_layout(figure) if ax is None else nullcontext():
            # The layout does not cover titles and labels that are wider than the figure.
            bbox = figure.get_tightbbox().padded(0.1) if ax is None else "tight"
            figure.savefig(temporary_path, dpi=200, bbox_inches=bbox)


@contextmanager
def freeze_layout(figure: Figure) -> Iterator[None]:
    """Run the layout engine once and disable it. Otherwise `savefig` draws twice, the first time for the layout."""
    from matplotlib import rc_context

    engine = figure.get_layout_engine()
    if engine is not None:
        engine.execute(figure)
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        try:
            yield
        finally:
            figure.set_layout_engine(engine)


@contextmanager
def draw_off_screen() -> Iterator[None]:
    """Disable interactive mode, and close every figure that the block opens, even after an exception."""
    import matplotlib.pyplot as plt

    open_numbers = set(plt.get_fignums())
    try:
        with plt.ioff():
            yield
    finally:
        for number in set(plt.get_fignums()) - open_numbers:
            plt.close(number)


def _close_if_inline(figure: Figure, **_: object) -> None:
    """Close a figure that a notebook is displaying, or pyplot would display it again at the end of the cell."""
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend():
        plt.close(figure)


def check_max_q(max_q: float) -> None:
    """Require a q-value threshold from 0 to 1."""
    check_number("max_q", max_q, 0, 1, required=True)


def get_style(index: int) -> tuple[str, str]:
    """Return a colour and a marker. The marker changes with each cycle of `COLORS`, which gives 56 styles."""
    cycle, color_index = divmod(index, len(COLORS))
    return COLORS[color_index], MARKERS[cycle % len(MARKERS)]


def compute_grid_shape(n_panels: int, max_columns: int) -> tuple[int, int]:
    """Return the numbers of rows and columns that distribute `n_panels` evenly over the fewest rows."""
    n_rows = ceil(n_panels / max_columns)
    return n_rows, ceil(n_panels / n_rows)


def truncate_name(name: str, limit: int = 50) -> str:
    """Replace the middle of a name of more than `limit` characters by an ellipsis."""
    n_trailing = max(1, 3 * limit // 10)
    return name if len(name) <= limit else f"{name[: limit - n_trailing - 1]}…{name[-n_trailing:]}"


def set_title(ax: Axes, text: str, size: str = "medium") -> None:
    """Add a literal title. `y` is fixed, since automatic placement measures every tick label in each layout pass."""
    ax.set_title(text, y=1, fontsize=size, **LITERAL_TEXT)


def hide_spines(ax: Axes) -> None:
    """Hide the top and right spines."""
    ax.spines[["top", "right"]].set_visible(False)


def label_rows(ax: Axes, names: Sequence[str], xlabel: str) -> None:
    """Label the vertical axis with `names`, from the top down, and the horizontal axis with `xlabel`."""
    ax.set_yticks(range(len(names)), names, **LITERAL_TEXT)
    ax.set(xlabel=xlabel, ylim=(max(len(names), 1) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=4)
    ax.tick_params(labelsize="small")
    hide_spines(ax)


def draw_bars(ax: Axes, names: Sequence[str], series: Sequence[np.ndarray], xlabel: str) -> list[Any]:
    """Draw a horizontal bar for each name in each series, and return a legend handle for each series."""
    thickness = 0.8 / len(series)
    rows = np.arange(len(names))
    handles = []
    for index, values in enumerate(series):
        hatch = HATCHES[index // len(COLORS) % len(HATCHES)]
        style: dict[str, Any] = {"facecolor": get_style(index)[0], "edgecolor": "white", "linewidth": 0, "hatch": hatch}
        handles.append(ax.barh(rows - 0.4 + (index + 0.5) * thickness, values, thickness, **style))
    for row in rows[1::2] if len(series) > 1 else []:
        ax.axhspan(row - 0.5, row + 0.5, color="0.94", linewidth=0, zorder=0)
    label_rows(ax, names, xlabel)
    ax.set_xlim(0, None)
    return handles


def draw_matrix(ax: Axes, matrix: Any, cmap: str, vmin: float, vmax: float) -> AxesImage:
    """Draw a matrix as an image, with missing entries in grey. Colour mapping precedes resampling, which is faster."""
    from matplotlib import colormaps

    ax.grid(False)
    scale: dict[str, Any] = {"cmap": colormaps[cmap].with_extremes(bad=GREY), "vmin": vmin, "vmax": vmax}
    return ax.imshow(matrix, aspect="auto", interpolation="nearest", interpolation_stage="rgba", **scale)


def add_legend(
    parent: Figure | Axes, handles: Sequence[Any], names: Sequence[str], title: str = "", **placement: Any
) -> Legend:
    """Add a legend with literal `names`, in columns of at most 17."""
    # The names are set afterwards, since matplotlib before 3.10 drops those that start with an underscore.
    style: dict[str, Any] = {"ncols": ceil(len(names) / 17), "fontsize": "small", "frameon": False}
    legend = parent.legend(handles, [" "] * len(names), title=title, **style, **placement)
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=truncate_name(name, 80), **LITERAL_TEXT)
    return legend


def enlarge_for_legend(figure: Figure, legend: Legend) -> None:
    """Enlarge a figure by the size of a legend at its side, so that the axes keep their size."""
    width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
    figure.set_size_inches(figure.get_figwidth() + width, max(figure.get_figheight(), height + 0.3))
