"""The escaping of text and the rendering of figures."""

import matplotlib.pyplot as plt
import numpy as np
from report.helpers import CLASSES, IMAGE_MARKUP, LONG_NAME, SCRIPT_MARKUP

from omicsint._report.blocks import Plot
from omicsint._report.formatting import escape_message, render_plot


def test_names_are_escaped_in_page_and_figures(full_page):
    assert not full_page.tags & {"script", "b", "i", "u"}
    assert all(image.keys() == {"src", "width", "height", "alt"} for image in full_page.images)
    for name in (
        SCRIPT_MARKUP,
        IMAGE_MARKUP,
        LONG_NAME,
        "<b>rna",
        "<i>mine",
        "<u>set",
        *CLASSES.values(),
        "bell\ufffd\ufffd",
    ):
        assert name in full_page.text
    assert "<bdi>שלום</bdi>" in full_page.path.read_text(encoding="utf-8")
    texts = {node.text for svg in full_page.parse_svgs() for node in svg.iter() if node.tag.endswith("}text")}
    assert {SCRIPT_MARKUP, IMAGE_MARKUP, "<i>mine", *CLASSES.values()} <= texts


def test_message_marks_up_code_and_escapes_names():
    assert (
        escape_message("Use `pp.clr` on '`a`' or `<b>`.") == "Use <code>pp.clr</code> on &#39;`a`&#39; or `&lt;b&gt;`."
    )


def test_large_scatter_plot_is_subsampled_with_caption():
    def draw_figure():
        points = np.random.default_rng(0).normal(size=(2, 50_000))
        plt.figure().add_subplot().scatter(*points, c=np.where(points[0] > 0, "red", "blue"))
        return plt.gcf()

    image = render_plot(Plot(draw_figure, "", ""))
    assert "at most 5,000" in image.caption
    assert len(image.data_url) < 500_000


def test_figure_is_rendered_when_layout_fails():
    def draw_figure():
        plt.figure(layout="constrained").add_subplot().set_yticks([0], [LONG_NAME])
        return plt.gcf()

    assert "Long names crowd this figure" in render_plot(Plot(draw_figure, "", "")).caption
