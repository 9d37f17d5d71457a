"""The classes, colours and samples that the plots read from a result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pl.helpers import (
    CLASSES,
    MODS,
    get_counts,
    get_legend_colors,
    get_points,
    get_stored_scores,
    get_test_mask,
    make_cohort,
    make_prediction_result,
)
from sklearn.metrics import confusion_matrix, roc_auc_score

from omicsint import InputError, get, pl, tl
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.serialization import FORMAT_VERSION


def test_class_order_and_color_are_equal_in_all_plots(four_class_fit):
    figure = pl.discriminants(four_class_fit)
    key = get_legend_colors(figure)
    assert list(key) == [*CLASSES, "unlabelled"]
    assert len(set(key.values())) == 5
    labels = four_class_fit.obs["y"][get_stored_scores(four_class_fit, ["_p:1"], False).index]
    assert get_points(figure.subfigs[1].axes[1])[1] == [key.get(label, key["unlabelled"]) for label in labels]
    assert get_legend_colors(pl.correlation(four_class_fit)) == key
    assert list(get_legend_colors(pl.roc(four_class_fit)).values()) == [key[name] for name in CLASSES]
    assert get_legend_colors(pl.discriminants(four_class_fit, color="k_pred")) == {name: key[name] for name in CLASSES}
    subset = four_class_fit[four_class_fit.obs["y"].isin(CLASSES[1:]).to_numpy()]
    assert list(get_legend_colors(pl.discriminants(subset)).items()) == [(name, key[name]) for name in CLASSES[1:]]


def test_new_samples_may_lack_labels_and_a_modality(four_class_fit):
    complete = make_cohort(CLASSES, n=10, seed=1)
    new = assemble_mudata({mod: complete.mod[mod] for mod in MODS[::2]})
    tl.predict(new, get.model(four_class_fit))
    figure = pl.discriminants(new)
    assert [ax.get_title() for ax in figure.axes] == [f"{mod}, n = 10" for mod in MODS[::2]]
    assert list(get_legend_colors(figure)) == ["unlabelled"]
    with pytest.raises(ValueError, match=r"10 held-out sample.*`label`"):
        pl.confusion(new)
    new.obs["truth"] = complete.obs["y"]
    assert get_counts(pl.confusion(new, label="truth")).sum() == 10


def test_samples_of_training_subjects_are_not_held_out():
    mdata = make_cohort(["a", "b"])
    mdata.obs["subject"] = np.r_[np.arange(94), 0, 1]
    with pytest.warns(UserWarning, match="both inside and outside"):
        tl.ida(mdata, mask_obs="train", groups="subject")
    assert get_counts(pl.confusion(mdata)).sum() == get_test_mask(mdata).sum() - 2
    training_subfigure = pl.discriminants(mdata, mods="$m$").subfigs[0]
    assert "and 2 of the same subjects" in training_subfigure.get_suptitle()
    assert len(get_points(training_subfigure.axes[0])[0]) == mdata.obs["ida_train"].sum() + 2


@pytest.mark.parametrize(
    ("classes", "dtype", "names"),
    [([10, 2], "float64", ["2", "10"]), ([10, 2], "Int64", ["2", "10"]), ([True, False], "boolean", ["False", "True"])],
)
def test_labels_may_be_numeric_or_boolean(classes, dtype, names):
    mdata = make_cohort(classes)
    mdata.obs["y"] = mdata.obs["y"].astype(object).astype(dtype)
    tl.ida(mdata, mask_obs="train", positive=classes[0])
    obs = mdata.obs[get_test_mask(mdata)]
    assert list(get_legend_colors(pl.discriminants(mdata))) == [*names, "unlabelled"]
    assert_array_equal(get_counts(pl.confusion(mdata)), confusion_matrix(obs["y"].tolist(), obs["ida_pred"].tolist()))
    expected_auc = roc_auc_score(obs["y"].tolist(), mdata.obsm["ida_proba"][get_test_mask(mdata), 1])
    assert next(iter(get_legend_colors(pl.roc(mdata)))).startswith(names[1])
    assert next(iter(get_legend_colors(pl.roc(mdata)))).endswith(f"AUC {expected_auc:.3f}")


def test_subset_plots_only_its_samples(four_class_fit):
    subset = four_class_fit[np.arange(95, 30, -1)[::3]]
    assert get_counts(pl.confusion(subset)).sum() == get_test_mask(subset).sum()
    assert_allclose(
        get_points(pl.discriminants(subset).subfigs[1].axes[1])[0], get_stored_scores(subset, ["_p:1", "_p:2"], False)
    )


def test_plots_support_fifty_classes_and_ten_modalities():
    mdata = make_prediction_result(400, 50, 10)
    figure = pl.discriminants(mdata)
    assert [len(get_points(ax)[0]) for ax in figure.axes] == [200] * 20
    assert len({(handle.get_color(), handle.get_marker()) for handle in figure.legends[0].legend_handles}) == 50
    assert get_counts(pl.confusion(mdata)).sum() == 200
    figure = pl.roc(mdata)
    figure.canvas.draw()
    assert len(get_legend_colors(figure)) == 50
    assert figure.bbox.contains(*figure.axes[0].get_legend().get_window_extent().max)
    assert figure.axes[0].bbox.width / figure.dpi > 3


@pytest.mark.parametrize("plot", [pl.discriminants, pl.confusion])
def test_result_in_newer_format_is_rejected(plot):
    mdata = make_prediction_result(20, 2, 1)
    mdata.uns["k"]["format"] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match="Upgrade omicsint"):
        plot(mdata)
