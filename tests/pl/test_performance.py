"""ROC, precision-recall and calibration curves, and the confusion matrix."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from pl.helpers import CLASSES, get_counts, get_legend_colors, get_test_mask, get_texts, make_cohort
from sklearn.metrics import (
    auc,
    average_precision_score,
    balanced_accuracy_score,
    brier_score_loss,
    confusion_matrix,
    recall_score,
    roc_auc_score,
    roc_curve,
)
from support.cohorts import make_mudata, make_tables
from support.errors import raises_input_error
from support.evaluation import run_evaluation

from omicsint import get, pl, tl
from omicsint._evaluation.curves import compute_mean_roc
from omicsint.pl._figure import GREY


def get_legend_texts(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_confusion_counts_labelled_held_out_samples(four_class_fit):
    figure = pl.confusion(four_class_fit)
    obs = four_class_fit.obs[get_test_mask(four_class_fit)]
    ax = figure.axes[0]
    expected = confusion_matrix(obs["y"], obs["k_pred"], labels=CLASSES)
    assert_array_equal(get_counts(figure), expected)
    assert_allclose(ax.images[0].get_array(), expected / expected.sum(axis=1, keepdims=True))
    assert get_texts(ax.get_xticklabels()) == get_texts(ax.get_yticklabels()) == CLASSES
    score = balanced_accuracy_score(obs["y"], obs["k_pred"])
    assert ax.get_title() == f"{len(obs)} labelled held-out samples\nBalanced accuracy {score:.3f}"


@pytest.mark.parametrize(("fixture", "classes"), [("four_class_fit", CLASSES), ("binary_fit", ["yes"])])
def test_roc_matches_scikit_learn(request, fixture, classes):
    mdata = request.getfixturevalue(fixture)
    figure = pl.roc(mdata)
    rows = get_test_mask(mdata)
    assert figure.axes[0].get_title() == f"{rows.sum()} labelled held-out samples"
    for name, entry, line in zip(classes, get_legend_colors(figure), figure.axes[0].lines[:-1], strict=True):
        is_member = mdata.obs["y"][rows] == name
        proba = mdata.obsm["k_proba"][rows, list(mdata.uns["k"]["classes"]).index(name)]
        assert entry == f"{name} (n = {is_member.sum()}): AUC {roc_auc_score(is_member, proba):.3f}"
        assert_allclose(line.get_xydata().T, roc_curve(is_member, proba)[:2])


def test_absent_and_unknown_classes_are_annotated(four_class_fit):
    new = make_cohort([*CLASSES[:3], "other"], seed=1)
    tl.predict(new, get.model(four_class_fit))
    obs = new.obs.dropna(subset="y")
    figure = pl.confusion(new)
    assert get_texts(figure.axes[0].get_yticklabels()) == [*CLASSES[:3], "$a$ (no sample)", "other (not in model)"]
    labels = obs["y"].tolist()
    predicted = obs["predict_pred"].tolist()
    assert_array_equal(get_counts(figure), confusion_matrix(labels, predicted, labels=[*CLASSES, "other"])[:, :4])
    score = recall_score(labels, predicted, labels=CLASSES[:3], average="macro")
    count = f"{len(obs) - labels.count('other')} labelled held-out samples"
    title = f"{count}\nNot scored: {labels.count('other')} of classes not in the model"
    assert figure.axes[0].get_title() == f"{title}\nBalanced accuracy {score:.3f}, over 3 of 4 classes"
    (image,) = figure.axes[0].images
    assert {to_hex(rgba) for rgba in image.to_rgba(image.get_array())[3]} == {GREY.lower()}
    assert "Balanced" not in pl.confusion(new[new.obs["y"] == "other"]).axes[0].get_title()
    figure = pl.roc(new)
    assert list(get_legend_colors(figure))[3] == "$a$ (no sample)"
    assert figure.axes[0].get_title() == title


@pytest.mark.parametrize("plot", [pl.confusion, pl.roc])
def test_performance_plot_rejects_training_samples(four_class_fit, plot):
    with pytest.raises(ValueError, match=r"no labelled held-out sample.*`mask_obs`.*`tl.predict`"):
        plot(four_class_fit[four_class_fit.obs["train"].to_numpy()])


def test_roc_requires_two_classes(binary_fit):
    with pytest.raises(ValueError, match="held-out samples have 'no'"):
        pl.roc(binary_fit[binary_fit.obs["y"].isin(["no"]).to_numpy()])


def test_roc_area_equals_evaluation_auc(binary_evaluation):
    figure = pl.roc(binary_evaluation)
    scores = get.scores(binary_evaluation)["auc"].dropna()
    assert get_legend_texts(figure) == [f"{name}: AUC {area:.3f}" for name, area in scores.items()]
    assert_allclose([auc(*line.get_xydata().T) for line in figure.axes[0].lines[:2]], scores)


def test_mean_roc_of_noise_is_diagonal_for_folds_of_two():
    is_member = np.arange(8) % 2 == 0
    fold = np.arange(8) // 2
    assert_allclose(*compute_mean_roc(is_member, np.array([0, 1, 1, 0] * 2), fold))


def test_precision_calibration_and_confusion_match_scikit_learn(binary_evaluation):
    table = get.out_of_fold(binary_evaluation, method="ridge")
    is_member = table["label"] == "A"
    proba = table["p(A)"]
    assert get_legend_texts(pl.precision_recall(binary_evaluation, method="ridge")) == [
        f"A: AP {average_precision_score(is_member, proba):.3f}"
    ]
    figure = pl.calibration(binary_evaluation, method="ridge", n_bins=2)
    is_low = proba <= proba.median()
    assert get_legend_texts(figure) == [f"A: Brier {brier_score_loss(is_member, proba):.3f}"]
    assert_allclose(
        figure.axes[0].lines[0].get_xydata(),
        [[proba[mask].mean(), is_member[mask].mean()] for mask in (is_low, ~is_low)],
    )
    counts = [int(text.get_text()) for text in pl.confusion(binary_evaluation, method="ridge").axes[0].texts]
    assert_array_equal(counts, confusion_matrix(table["label"], table["pred"]).ravel())


def test_roc_draws_one_curve_per_class():
    mdata = run_evaluation(make_mudata(*make_tables((8, 8, 8))), cv=2)
    assert [entry[0] for entry in get_legend_texts(pl.roc(mdata))] == ["A", "B", "C"]


def test_default_key_selects_result_with_held_out_samples(binary_evaluation):
    mdata = binary_evaluation.copy()
    tl.ida(mdata, cv=2, progress=False)
    assert len(get_legend_texts(pl.roc(mdata))) == 2
    tl.ida(mdata, cv=2, mask_obs="train", progress=False)
    with raises_input_error("key", "'evaluate', 'ida'"):
        pl.roc(mdata)
    for plot in pl.precision_recall, pl.calibration:
        assert plot(mdata, "ida").axes[0].get_title() == "13 labelled held-out samples"
    with raises_input_error("label", "keeps the labels"):
        pl.roc(mdata, "evaluate", label="label")
