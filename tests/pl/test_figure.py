"""The contract of all plots: figure handling, saving, literal text and argument checks."""

import inspect
import io
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import mudata
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from pl.helpers import CLASSES, MATHTEXT_NAME, MODS
from support.cohorts import make_mudata
from support.errors import raises_input_error

from omicsint import pl

PLOTS = [pl.discriminants, pl.correlation, pl.confusion, pl.roc, pl.loss]
KERNEL_PLOTS = [pl.kernel_weights, pl.kernel_similarity, pl.kernel_pca, pl.kernel_importance]
RANKING_PLOTS = [pl.ranking, pl.stability, pl.top_features, pl.heatmap, pl.feature_correlation, pl.enrichment]


def render_pixels(figure):
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba())


def test_save_draws_once_and_keeps_layout(four_class_fit, tmp_path, monkeypatch):
    draws = []
    draw = Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda figure, renderer: draws.append(draw(figure, renderer)))
    with matplotlib.rc_context({"figure.autolayout": True}):
        figure = pl.confusion(four_class_fit, save=tmp_path / "confusion.png")
    assert len(draws) == 1
    assert figure.get_constrained_layout()
    is_dark = plt.imread(tmp_path / "confusion.png")[..., :3] < 1
    assert is_dark.any()
    assert not any(edge.any() for edge in (is_dark[0], is_dark[-1], is_dark[:, 0], is_dark[:, -1]))


@pytest.mark.parametrize("plot", PLOTS)
def test_h5mu_round_trip_gives_identical_pixels(four_class_fit, plot, tmp_path):
    four_class_fit.copy().write(tmp_path / "four.h5mu")
    assert_array_equal(
        render_pixels(plot(mudata.read_h5mu(tmp_path / "four.h5mu"))), render_pixels(plot(four_class_fit))
    )


@pytest.mark.parametrize(
    ("plot", "options", "names"),
    [
        (pl.discriminants, {}, CLASSES + MODS),
        (pl.discriminants, {"components": 1, "projection": "3d"}, CLASSES + MODS),
        (pl.discriminants, {"components": 1, "mods": "$m$"}, [*CLASSES, "$m$"]),
        (pl.correlation, {}, CLASSES + MODS),
        (pl.confusion, {}, CLASSES),
        (pl.roc, {}, CLASSES),
    ],
)
def test_classifier_plots_render_names_literally(four_class_fit, plot, options, names):
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        plot(four_class_fit, **options).savefig(svg, format="svg")
    for name in names:
        assert ">" + name.replace("<", "&lt;").replace(">", "&gt;") in svg.getvalue()


@pytest.mark.parametrize("plot", [pl.comparison, pl.modality_gain, pl.calibration, pl.confusion])
def test_evaluation_plots_render_names_literally(binary_evaluation, plot):
    arguments = {"method": MATHTEXT_NAME} if plot is pl.confusion else {}
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot(binary_evaluation, **arguments).savefig(svg, format="svg")
    assert MATHTEXT_NAME in svg.getvalue()


@pytest.mark.parametrize("plot", KERNEL_PLOTS)
def test_kernel_plots_render_names_literally_after_round_trip(plot, fusion, tmp_path):
    fusion.copy().write_h5mu(tmp_path / "fused.h5mu")
    figure = plot(mudata.read_h5mu(tmp_path / "fused.h5mu"), save=tmp_path / "plot.png")
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert ("$\\frac$" if plot is pl.kernel_pca else "$\\m$") in svg.getvalue()
    assert (tmp_path / "plot.png").is_file()


@pytest.mark.parametrize("plot", RANKING_PLOTS)
def test_ranking_plots_accept_special_names_missing_values_and_constants(irregular_ranking, plot):
    plot(irregular_ranking, n_top=2).savefig(io.BytesIO(), format="png", dpi=30)


@pytest.mark.parametrize("plot", PLOTS)
def test_plot_opens_one_figure_and_preserves_rc_params(four_class_fit, plot, tmp_path):
    before = dict(plt.rcParams)
    figure = plot(four_class_fit, "k", save=tmp_path / "plot.png")
    assert isinstance(figure, Figure)
    assert plt.get_fignums() == [figure.number]
    assert plt.imread(tmp_path / "plot.png").std() > 0
    assert dict(plt.rcParams) == before


@pytest.mark.parametrize("plot", [pl.loss, pl.confusion, pl.roc])
def test_single_panel_plots_draw_on_given_axes(four_class_fit, plot):
    figure = plt.figure(figsize=(9, 4))
    unused_ax, given_ax = figure.subfigures(1, 2)[0].subplots(1, 2)
    assert plot(four_class_fit, ax=given_ax) is figure
    assert (unused_ax.has_data(), given_ax.has_data()) == (False, True)
    assert figure.get_size_inches().tolist() == [9, 4]
    assert plt.get_fignums() == [figure.number]


def test_inline_display_closes_figure(four_class_fit, monkeypatch):
    figure = pl.loss(four_class_fit)
    figure._repr_mimebundle_(include=None, exclude=None)
    assert plt.get_fignums() == [figure.number]
    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert plt.get_fignums() == []


def test_import_does_not_load_matplotlib():
    code = "import sys, omicsint; omicsint.pl.roc; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("plot", "options", "parameter", "message"),
    [
        (pl.discriminants, {"key": "other"}, "key", "'other'.*'k'"),
        (pl.discriminants, {"mods": ["dna"]}, "mods", "dna.*'_p'"),
        (pl.discriminants, {"mods": []}, "mods", None),
        (pl.discriminants, {"components": (1, 2)}, "components", "has 1 discriminant"),
        (pl.discriminants, {"components": 0}, "components", "counting from 1"),
        (pl.discriminants, {"components": (1, 1, 1)}, "components", "Give 1 or 2"),
        (pl.discriminants, {"projection": "4d"}, "projection", "'4d'"),
        (pl.discriminants, {"projection": "3d", "mods": MODS[:2]}, "projection", "projection='2d'"),
        (pl.discriminants, {"color": "sex"}, "color", "'sex'"),
        (pl.correlation, {"mods": ["_p"]}, "mods", "needs two modalities"),
        (pl.correlation, {"component": 1.5}, "component", "1.5"),
        (pl.loss, {}, None, "tl.deep_ida"),
        (pl.confusion, {"label": "age"}, "label", "'age'.*none of the classes"),
        (pl.confusion, {"ax": "left"}, "ax", "is a str"),
        (pl.roc, {"save": True}, "save", "True.*'png'"),
        (pl.roc, {"save": "roc.docx"}, "save", "'roc.docx'"),
        (pl.roc, {"save": "no/such/roc.png"}, "save", "directory does not exist"),
    ],
)
def test_classifier_plots_reject_invalid_arguments_before_drawing(binary_fit, plot, options, parameter, message):
    with raises_input_error(parameter, message):
        plot(binary_fit, **options)
    assert plt.get_fignums() == []


@pytest.mark.parametrize(
    ("plot", "settings", "message"),
    [
        (pl.kernel_weights, {"n_top": 0}, "is 0"),
        (pl.kernel_similarity, {"key": "kernel_pca"}, "is 'kernel_pca'"),
        (pl.kernel_pca, {"components": (1, 4)}, r"is \(1, 4\)"),
        (pl.kernel_pca, {"components": 1}, "is 1"),
        (pl.kernel_importance, {"mods": "dna"}, "is 'dna'"),
    ],
)
def test_kernel_plots_reject_invalid_arguments_before_drawing(plot, settings, message, fusion):
    with raises_input_error(next(iter(settings)), message):
        plot(fusion, **settings)
    with pytest.raises(ValueError, match=r"Run `tl\."):
        plot(make_mudata())
    assert not plt.get_fignums()


@pytest.mark.parametrize("plot", RANKING_PLOTS)
def test_ranking_plots_reject_invalid_arguments_before_drawing(irregular_ranking, plot):
    for settings in {"mods": "dna"}, {"n_top": 0}, {"n_top": None}, {"key": "other"}:
        with raises_input_error(next(iter(settings))):
            plot(irregular_ranking, **settings)
    with pytest.raises(ValueError, match="Run `tl"):
        plot(make_mudata())
    assert not plt.get_fignums()


def test_argument_errors_keep_builtin_base_classes(binary_fit, tmp_path):
    with pytest.raises(TypeError):
        pl.confusion(binary_fit, ax="left")
    with pytest.raises(FileNotFoundError):
        pl.roc(binary_fit, save=tmp_path / "absent" / "roc.png")


@pytest.mark.parametrize("name", pl.__all__)
def test_docstring_describes_every_parameter(name):
    plot = getattr(pl, name)
    assert set(inspect.signature(plot).parameters) <= set(plot.__doc__.splitlines())
