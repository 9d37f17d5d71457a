"""Scatter plots of discriminant scores and kernel principal components."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from pl.helpers import (
    MODS,
    get_legend_colors,
    get_points,
    get_stored_scores,
    get_texts,
    make_cohort,
    make_prediction_result,
)
from scipy.stats import pearsonr
from support.cohorts import make_mudata, make_tables

from omicsint import pl, tl
from omicsint.pl._figure import COLORS, GREY


@pytest.mark.parametrize(
    ("options", "numbers"), [({}, [1, 2]), ({"components": (3, 1)}, [3, 1]), ({"projection": "3d"}, [1, 2, 3])]
)
def test_discriminants_separates_training_and_new_samples_with_shared_limits(four_class_fit, options, numbers):
    training_subfigure, new = pl.discriminants(four_class_fit, **options).subfigs
    assert "not performance" in training_subfigure.get_suptitle()
    assert new.get_suptitle() == f"New samples ({(~four_class_fit.obs['k_train']).sum()})"
    for mod, *axes in zip(MODS, training_subfigure.axes, new.axes, strict=True):
        for ax, train in zip(axes, [True, False], strict=True):
            expected = get_stored_scores(four_class_fit, [f"{mod}:{number}" for number in numbers], train)
            assert_allclose(get_points(ax)[0], expected)
            assert ax.get_title() == f"{mod}, n = {len(expected)}"
            for axis, name in zip("xyz", expected, strict=False):
                low, high = getattr(ax, f"get_{axis}lim")()
                assert (low, high) == getattr(axes[0], f"get_{axis}lim")()
                assert expected[name].between(low, high).all()


@pytest.mark.parametrize(("projection", "panels"), [("2d", [(0, 1), (0, 2)]), ("3d", [(0, 1, 2)])])
def test_discriminants_plots_modalities_against_each_other_for_two_classes(binary_fit, projection, panels):
    for ax, panel in zip(pl.discriminants(binary_fit, projection=projection).subfigs[1].axes, panels, strict=True):
        assert_allclose(
            get_points(ax)[0], get_stored_scores(binary_fit, [f"{MODS[index]}:1" for index in panel], False)
        )


def test_discriminants_draws_strips_for_one_modality(binary_fit):
    ax = pl.discriminants(binary_fit, mods="_p").subfigs[1].axes[0]
    expected = get_stored_scores(binary_fit, ["_p:1"], False)
    points = get_points(ax)[0]
    strips = np.array(get_texts(ax.get_yticklabels()))
    assert strips.tolist() == ["yes", "no", "unlabelled"]
    assert_allclose(points[:, 0], expected["_p:1"])
    labels = binary_fit.obs["y"][expected.index].cat.add_categories("unlabelled").fillna("unlabelled")
    assert strips[points[:, 1].round().astype(int)].tolist() == labels.tolist()


def test_color_accepts_categorical_and_numeric_columns(four_class_fit):
    figure = pl.discriminants(four_class_fit, color="k_train")
    assert [set(get_points(subfigure.axes[0])[1]) for subfigure in figure.subfigs] == [
        {get_legend_colors(figure)[k]} for k in ("True", "False")
    ]
    figure = pl.discriminants(four_class_fit, color="age")
    ages = four_class_fit.obs["age"][get_stored_scores(four_class_fit, ["$m$:1"], True).index]
    expected = [
        get_legend_colors(figure)["missing"] if np.isnan(age) else to_hex(plt.cm.viridis(age / 95)) for age in ages
    ]
    assert get_points(figure.axes[0])[1] == expected


def test_discriminants_merges_few_unlabelled_samples_with_training_samples():
    mdata = make_cohort(["a", "b"])
    tl.ida(mdata, cv=2)
    (subfigure,) = pl.discriminants(mdata, mods="$m$").subfigs
    assert subfigure.get_suptitle().startswith("Training samples (88), and unlabelled ones in grey")
    assert len(get_points(subfigure.axes[0])[0]) == 96
    # With `color` they would not be grey, and a correlation must not pool the groups.
    assert len(pl.discriminants(mdata, color="age").subfigs) == len(pl.correlation(mdata).subfigs) == 2


def test_large_scatter_plot_is_rasterised(tmp_path):
    figure = pl.discriminants(make_prediction_result(20_000, 3, 1), save=tmp_path / "many.svg")
    assert [len(ax.collections[0].get_offsets()) for ax in figure.axes] == [10_000] * 2
    assert (tmp_path / "many.svg").read_text().count("<image") == 2


def test_correlation_uses_samples_with_both_modalities(four_class_fit):
    figure = pl.correlation(four_class_fit, component=2)
    assert "inflates" in figure.subfigs[0].get_suptitle()
    for subfigure, train in zip(figure.subfigs, [True, False], strict=True):
        for ax, pair in zip(subfigure.axes, combinations(MODS, 2), strict=True):
            expected = get_stored_scores(four_class_fit, [f"{mod}:2" for mod in pair], train).to_numpy()
            assert_allclose(get_points(ax)[0], expected)
            assert ax.get_title() == f"n = {len(expected)}, r = {pearsonr(*expected.T)[0]:.2f}"


def test_correlation_is_undefined_for_two_samples(four_class_fit):
    titles = [ax.get_title() for ax in pl.correlation(four_class_fit[[1, 90, 95]]).subfigs[1].axes]
    assert titles == ["not measured", "n = 2, r undefined", "not measured"]


def test_kernel_pca_colors_by_label_and_separates_projected_samples(fusion):
    figure = pl.kernel_pca(fusion, components=(3, 1))
    ratio = fusion.uns["kernel_pca"]["variance_ratio"][2]
    for subfigure, rows in zip(figure.subfigs, (fusion.obs["train"], ~fusion.obs["train"]), strict=True):
        (scatter,) = subfigure.axes[0].collections
        points = fusion.obsm["X_kernel_pca"][rows][:, [2, 0]]
        drawn_order = np.argsort(scatter.get_offsets()[:, 0])
        order = np.argsort(points[:, 0])
        assert_allclose(scatter.get_offsets()[drawn_order], points[order])
        colors = [COLORS[int(label == "_x")].lower() for label in fusion.obs["label"][rows].iloc[order]]
        assert [to_hex(color) for color in scatter.get_facecolor()[drawn_order]] == colors
        assert subfigure.axes[0].get_xlabel() == f"component 3 ({ratio:.1%} of variance)"
    assert get_texts(figure.legends[0].get_texts()) == ["$\\frac$", "_x"]
    assert pl.kernel_pca(fusion, components=(1, 2, 3)).subfigs[0].axes[0].name == "3d"
    assert pl.kernel_pca(fusion, color="age").subfigs[0].axes[1].get_ylabel() == "age"


def test_kernel_pca_needs_no_label_and_omits_unmeasured_samples():
    X, y = make_tables()
    mdata = make_mudata(X | {"protein": X["protein"][4:]}, y)
    del mdata.uns["omicsint"]
    with pytest.warns(UserWarning, match="none of the fused"):
        tl.fuse_kernels(mdata, mods="protein")
    tl.kernel_pca(mdata)
    (subfigure,) = pl.kernel_pca(mdata).subfigs
    assert [to_hex(color) for color in subfigure.axes[0].collections[0].get_facecolor()] == [GREY.lower()] * 36
