"""Panels: the order of entry, the choice of a size, and prediction from the panel alone."""

import io

import matplotlib
import matplotlib.pyplot as plt
import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support.cohorts import make_dataset, make_mudata, make_tables, take_snapshot
from support.errors import raises_input_error

import omicsint as oi
from omicsint._evaluation.intervals import JackknifeEstimates
from omicsint._evaluation.metrics import ClassMetric, OutOfFoldPredictions
from omicsint.models import IDA
from omicsint.preprocessing import CLR
from omicsint.ranking import FeatureRanker
from omicsint.ranking._panel import order_features, select_size

matplotlib.use("agg")

QUICK = {"model": IDA(cv=2, scaling="standard", ridge=1.0), "cv": 2, "n_bootstraps": 3, "sizes": [2, 4]}
QUICK["progress"] = False


def make_raw_tables():
    """Two features of `rna` are needed to separate the classes, and `protein` is noise."""
    X, y = make_tables((20, 20, 20), shift=0)
    X["rna"].loc[y == "B", "g2"] += 10
    X["rna"].loc[y == "C", "g7"] += 10
    return {mod: np.exp(table) for mod, table in X.items()}, y


def make_processed_mudata(X, y):
    mdata = make_mudata(X, y, site=np.resize(list("abc"), len(y)))
    oi.pp.log(mdata)
    oi.pp.scale(mdata, mask_obs="train")
    return mdata


@pytest.fixture(scope="module")
def fitted_mudata():
    mdata = make_processed_mudata(*make_raw_tables())
    oi.tl.panel(mdata, mask_obs="train", covariates="site", **QUICK)
    return mdata


def test_panel_selects_signals_and_predicts_from_them_alone(fitted_mudata, tmp_path):
    fitted_mudata.write_h5mu(tmp_path / "m.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "m.h5mu")
    curve = oi.get.panel(mdata)
    features = oi.get.panel_features(mdata)
    assert curve[["size", "chosen"]].to_numpy().tolist() == [[2, True], [4, False], [19, False]]
    assert curve["n_modalities"].iloc[[0, -1]].tolist() == [1, 2]
    assert sorted(features["modality"] + ":" + features["feature"]) == ["rna:g2", "rna:g7"]
    assert features["frequency"].tolist() == [1, 1]

    oi.save_model(oi.get.model(mdata, "panel"), tmp_path / "panel.omicsint")
    X, y = make_raw_tables()
    new = make_mudata({"rna": X["rna"][["g7", "g2"]]}, y)
    oi.tl.predict(new, oi.load_model(tmp_path / "panel.omicsint"))
    assert_allclose(new.obsm["predict_proba"], mdata.obsm["panel_proba"], atol=1e-6)
    assert new.obs["predict_train"].tolist() == mdata.obs["train"].tolist()


def test_rankings_exclude_masked_samples_and_test_folds(fitted_mudata, monkeypatch):
    ranked_samples = []
    original_rank = FeatureRanker.rank_dataset

    def record_samples(self, dataset, **options):
        ranked_samples.append(set(dataset.cohort.samples))
        return original_rank(self, dataset, **options)

    monkeypatch.setattr(FeatureRanker, "rank_dataset", record_samples)
    X, y = make_raw_tables()
    mdata = make_processed_mudata(X, y.where(fitted_mudata.obs["train"], "other"))
    result = oi.tl.panel(mdata, mask_obs="train", covariates="site", copy=True, **QUICK)
    assert "panel" not in mdata.uns
    pd.testing.assert_frame_equal(oi.get.panel(result), oi.get.panel(fitted_mudata))
    all_samples, first, second = ranked_samples
    assert all_samples == first | second == set(y.index[fitted_mudata.obs["train"]])
    assert not first & second


def test_panel_keeps_all_features_of_noise():
    mdata = make_mudata(*make_tables(widths=[("rna", 60)], shift=0))
    with pytest.warns(UserWarning, match="Nothing beats chance"):
        oi.tl.panel(mdata, **QUICK)
    assert oi.get.panel(mdata)["chosen"].tolist() == [False, False, True]
    assert len(oi.get.panel_features(mdata)) == 60


def test_panel_score_includes_samples_without_its_modality():
    X, y = make_tables((40, 40), shift=0)
    X["rna"].loc[y == "B", ["g2", "g7"]] += 6
    mdata = make_mudata(X | {"rna": X["rna"].iloc[:40]}, y)
    with pytest.warns(UserWarning, match="none of .* modalities"):
        oi.tl.panel(mdata, **QUICK | {"sizes": 1, "tolerance": 0.2})
    assert 0.65 < oi.get.panel(mdata)["balanced_accuracy"][0] < 0.85


@pytest.mark.parametrize("in_model", [False, True])
def test_feature_mixing_step_warns_or_is_restricted_to_panel(in_model):
    X, y = make_raw_tables()
    mdata = make_mudata({"rna": X["rna"]}, y)
    if in_model:
        oi.tl.panel(mdata, **QUICK | {"sizes": 2, "model": clone(QUICK["model"]).set_params(preprocess={"rna": CLR()})})
        new = oi.tl.predict(make_mudata({"rna": X["rna"][["g2", "g7"]]}, y), oi.get.model(mdata), copy=True)
        assert_allclose(new.obsm["predict_proba"], mdata.obsm["panel_proba"])
    else:
        oi.pp.clr(mdata)
        with pytest.warns(UserWarning, match="CLR.* need them all"):
            oi.tl.panel(mdata, **QUICK | {"sizes": 2})


def test_order_defers_redundant_features():
    y = np.arange(50) % 2
    a, b, c = np.random.default_rng(0).normal(size=(3, 50)) + y
    X = {"x": pd.DataFrame({"a": a, "b": b, "c": c}), "z": pd.DataFrame({"copy": -3 * a, "unscored": b})}
    ranking = pd.DataFrame({"modality": list("zzxxx"), "feature": ["unscored", "copy", "c", "b", "a"]})
    order = order_features(ranking.assign(score=[np.nan, 0.9, -1, 0.4, 1]), make_dataset(X, y), 5)
    assert order["feature"].tolist() == ["a", "b", "copy", "c", "unscored"]


def test_order_prefers_a_feature_that_separates_the_remaining_class():
    y = np.arange(300) % 3
    noise = np.random.default_rng(0).normal(size=(4, 300))
    table = pd.DataFrame({"first": noise[0] + 4 * (y == 0), "same": noise[1] + 2 * (y == 0)})
    table = table.assign(other=noise[2] + 2 * (y == 1), null=noise[3])
    ranking = pd.DataFrame({"modality": "x", "feature": table.columns, "score": [1.0, 0.9, 0.4, 0.9]})
    order = order_features(ranking, make_dataset({"x": table}, y), 4)
    assert order["feature"].tolist() == ["first", "other", "same", "null"]


@pytest.mark.parametrize(
    ("shifts", "expected"),
    [
        ([0.5, 2, 2, 2], (1, True)),
        ([2, 1, 2, 2, 2], (2, True)),  # The next size does not confirm the first.
        ([1, 1, 3, 3, 1], (2, True)),  # Smaller panels beat all features.
        ([0.5, 1, 2], (2, True)),
        ([0, 0, 0], (2, False)),
    ],
)
def test_select_size_returns_smallest_acceptable_size(shifts, expected):
    rows = np.arange(400)
    y = rows % 2
    noise = np.random.default_rng(0).normal(size=400)
    estimates = []
    for shift in shifts:
        second = 1 / (1 + np.exp(-noise - shift * (y - 0.5)))
        predictions = OutOfFoldPredictions(y, rows, rows % 5, (second > 0.5) * 1, np.c_[1 - second, second])
        estimates.append(JackknifeEstimates(predictions, ClassMetric(np.arange(2))))
    assert select_size(estimates, 2, 0.02) == expected


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc"])
def test_plot_shows_curve(fitted_mudata, metric):
    figure = oi.pl.panel(fitted_mudata, metric=metric)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    curve = oi.get.panel(fitted_mudata)
    ax = figure.axes[0]
    assert_allclose(ax.lines[0].get_ydata(), curve[metric][:-1])
    assert_allclose([segment[0, 1] for segment in ax.collections[0].get_segments()], curve[f"{metric}_low"])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["2", "4", "all\n19"]
    plt.close(figure)


@pytest.mark.parametrize(
    "invalid", [{"sizes": []}, {"sizes": [0.5]}, {"sizes": 18}, {"cv": 1}, {"tolerance": -1}, {"n_bootstraps": 0}]
)
def test_invalid_parameter_is_named_and_mudata_is_unchanged(invalid):
    mdata = make_mudata()
    before = take_snapshot(mdata)
    with raises_input_error(next(iter(invalid)), match="is"):
        oi.tl.panel(mdata, **QUICK | invalid)
    assert take_snapshot(mdata) == before
