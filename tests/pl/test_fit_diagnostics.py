"""Plots of the training loss, kernel weights and kernel similarity."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pl.helpers import SPECIAL_NAMES, get_bar_values, get_legend_colors, get_texts
from support.cohorts import make_mudata

from omicsint import pl
from omicsint._io.mudata.results import make_result_header


def make_mkl_result(n_kernels, classes):
    """Return a MuData with the kernel tables of an MKL fit, and its (n_classes, n_kernels) weights."""
    mdata = make_mudata()
    rng = np.random.default_rng(0)
    kernels = pd.DataFrame({"modality": "rna", "kernel": [f"set {m}" for m in range(n_kernels)], "function": "RBF"})
    weights = rng.dirichlet(np.full(n_kernels, 0.1), len(classes))
    tables = [kernels.iloc[:, :2].assign(**{"class": c, "weight": w}) for c, w in zip(classes, weights, strict=True)]
    similarity = np.corrcoef(rng.normal(size=(n_kernels, 5))) ** 2
    table = pd.concat(tables, ignore_index=True)
    mdata.uns["mkl"] = {
        "kernels": kernels,
        "kernel_weights": table,
        "similarity": similarity,
        **make_result_header("fit", "classes"),
    }
    return mdata, weights


def test_loss_draws_each_network(four_class_fit):
    mdata = four_class_fit.copy()
    first = four_class_fit.uns["k"]["history"]
    second = first.head(3).assign(network="_other", loss=[3.0, 2.0, 1.0])
    mdata.uns["k"] = dict(four_class_fit.uns["k"], history=pd.concat([first, second]))
    figure = pl.loss(mdata)
    assert list(get_legend_colors(figure)) == [first["network"][0], "_other"]
    for line, rows in zip(figure.axes[0].lines, [first, second], strict=True):
        assert_allclose(line.get_xydata(), rows[["epoch", "loss"]])


def test_kernel_weights_are_sorted_in_descending_order(fusion):
    ax = pl.kernel_weights(fusion).axes[0]
    table = fusion.uns["fuse_kernels"]["kernel_weights"].sort_values("weight", ascending=False)
    assert_allclose(get_bar_values(ax), [table["weight"]])
    assert get_texts(ax.get_yticklabels()) == (table["modality"] + ": " + table["kernel"]).tolist()


def test_kernel_plots_show_top_kernels_for_each_class():
    mdata, weights = make_mkl_result(500, SPECIAL_NAMES[:3])
    top = np.argsort(-weights.mean(0))[:20]
    figure = pl.kernel_weights(mdata)
    assert_allclose(get_bar_values(figure.axes[0]), weights[:, top])
    assert figure.axes[0].get_title().startswith("Largest 20 of 500")
    assert get_texts(figure.legends[0].get_texts()) == SPECIAL_NAMES[:3]
    ax = pl.kernel_similarity(mdata).axes[0]
    top = np.sort(top)
    assert_allclose(ax.images[0].get_array(), mdata.uns["mkl"]["similarity"][np.ix_(top, top)])
    assert get_texts(ax.get_xticklabels()) == [f"rna: set {m}" for m in top]


@pytest.mark.parametrize("plot", [pl.kernel_weights, pl.kernel_similarity])
def test_kernel_plots_draw_on_given_axes(plot):
    figure, (unused_ax, given_ax) = plt.subplots(1, 2)
    assert plot(make_mkl_result(4, list("abc"))[0], ax=given_ax) is figure
    assert given_ax.has_data()
    assert not unused_ax.has_data()


def test_loss_says_that_a_fit_trained_no_network(four_class_fit):
    mdata = four_class_fit.copy()
    mdata.uns["k"] = dict(four_class_fit.uns["k"], history=four_class_fit.uns["k"]["history"].head(0))
    (ax,) = pl.loss(mdata).axes
    assert not ax.lines
    assert [text.get_text() for text in ax.texts] == ["The fit trained no network."]
