"""The conversion of numbers to text, of text to escaped HTML, and of plots to SVG images."""

from __future__ import annotations

import re
import warnings
from base64 import b64encode
from io import StringIO
from math import ceil
from typing import TYPE_CHECKING, Any

import pandas as pd
from markupsafe import Markup, escape

from omicsint._report.blocks import Image, Plot
from omicsint.pl._figure import draw_off_screen, freeze_layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
"""Characters that are invalid in XML or UTF-8, and the bidirectional controls, which would reorder subsequent text."""
RIGHT_TO_LEFT_WORD = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
RIGHT_TO_LEFT_PHRASE = re.compile(f"{RIGHT_TO_LEFT_WORD}(?: {RIGHT_TO_LEFT_WORD})*")
RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text is not converted to paths, so the browser picks fonts that cover its script.
    "svg.hashsalt": "omicsint",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "figure.max_open_warning": 0,
}
MAX_POINTS_PER_AXES = 5000
MAX_VECTOR_POINTS = 1500
"""The scatter plots of a figure with more points in total are rasterised."""
PIXELS_PER_INCH = 84
EMPTY_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
LAYOUT_WARNING = "constrained_layout not applied"


def format_number(value: Any, spec: str = "z.2f") -> str:
    """Format a number, or return a dash if it is missing."""
    return "–" if pd.isna(value) else format(value, spec)


def format_p_value(value: float) -> str:
    """Format a p-value or a q-value, without an exponent."""
    return "<0.0001" if value < 1e-4 else format_number(value, ".2g")


def format_intervals(table: pd.DataFrame, column: str, spec: str = "z.2f") -> list[str]:
    """Format `column` with its limits in `_low` and `_high`. Only a narrow screen shows the line break."""
    return [
        "–" if pd.isna(value) else f"{value:{spec}}\n({low:{spec}}\xa0to {high:{spec}})"
        for value, low, high in zip(table[column], table[f"{column}_low"], table[f"{column}_high"], strict=True)
    ]


def replace_unprintable(text: object) -> str:
    """Replace each `UNPRINTABLE` character by U+FFFD."""
    return UNPRINTABLE.sub("\ufffd", str(text))


def escape_text(text: object) -> Markup:
    """Escape text, and isolate right-to-left phrases, which would otherwise reorder adjacent numbers."""
    return Markup(RIGHT_TO_LEFT_PHRASE.sub(r"<bdi>\g<0></bdi>", str(escape(replace_unprintable(text)))))


def escape_message(text: object) -> Markup:
    """Escape text, and mark up its `code` spans. Those follow a space, whereas the user's names follow a quote."""
    return Markup(re.sub(r"(?<= )`(\w[^`<]*)`", r"<code>\1</code>", str(escape_text(text))))


def render_plot(plot: Plot) -> Image:
    """Render a plot as SVG for an `img` element, in which a browser runs no script and fetches nothing."""
    import matplotlib.pyplot as plt

    # This loads the backend. The inline backend changes rcParams as it loads, which the contexts below would undo.
    plt.draw_if_interactive()
    with plt.style.context("default"), plt.rc_context(RC_PARAMS), draw_off_screen(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(?s)Glyph .* missing from|Matplotlib currently does not support")
        figure = plot.draw()
        is_subsampled = _subsample_points(figure)
        svg, has_layout_failed = _render_svg(figure)
    width, height = (round(PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
    caption = plot.caption
    caption += f" A panel shows at most {MAX_POINTS_PER_AXES:,} of its samples, taken at random." * is_subsampled
    caption += " Long names crowd this figure, and may be cut off." * has_layout_failed
    return Image(f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}", width, height, plot.alt, caption)


def _render_svg(figure: Figure) -> tuple[str, bool]:
    """Return the figure's markup, and whether the layout engine failed for lack of space."""
    file = StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", LAYOUT_WARNING)
        try:
            with freeze_layout(figure):
                figure.savefig(file, format="svg", dpi=130, metadata=EMPTY_METADATA)
        except UserWarning as warning:
            if LAYOUT_WARNING not in str(warning):
                raise
            figure.set_layout_engine("none")
            return _render_svg(figure)[0], True
    return replace_unprintable(re.sub(r"<!DOCTYPE[^>]*>", "", file.getvalue(), count=1)), False


def _subsample_points(figure: Figure) -> bool:
    """Rasterise and subsample large scatter plots, whose points `pl` has shuffled. Return whether any were dropped."""
    from matplotlib.collections import PathCollection

    by_axes: list[Any] = [[item for item in ax.collections if isinstance(item, PathCollection)] for ax in figure.axes]
    counts = [sum(len(scatter.get_offsets()) for scatter in scatters) for scatters in by_axes]
    for scatters, count in zip(by_axes, counts, strict=True):
        step = ceil(count / MAX_POINTS_PER_AXES)
        for scatter in scatters:
            scatter.set_rasterized(sum(counts) > MAX_VECTOR_POINTS)
            if step > 1:
                scatter.set(offsets=scatter.get_offsets()[::step], facecolor=scatter.get_facecolor()[::step], sizes=[4])
    return max(counts, default=0) > MAX_POINTS_PER_AXES
