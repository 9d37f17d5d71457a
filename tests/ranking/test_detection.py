"""Detection as evidence in a ranking, and missing values that are no evidence."""

import numpy as np
import pandas as pd
import pytest

from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import as_cohort
from omicsint.models import IDA
from omicsint.ranking import FeatureRanker

MARKERS = ["g0", "g1", "g2"]


@pytest.fixture
def make_intensities(make_noise):
    def draw_table(y, missing_rates, width=120):
        is_missing = np.random.default_rng(1).random((len(y), width)) < np.array(missing_rates)[y, None]
        return (20 + make_noise(len(y), width)).mask(is_missing)

    return draw_table


@pytest.mark.parametrize(
    ("missing_rates", "width"),
    [((0.15, 0.15), 120), ((0, 0), 120), ((0.3, 0.1), 120), ((0.1, 0.3), 120), ((0.1, 0.1), 40), ((0.1,) * 3, 120)],
)
def test_features_detected_in_one_class_rank_first(missing_rates, width, make_intensities, rank_features):
    y = np.arange(90) % len(missing_rates)
    X = make_intensities(y, missing_rates, width)
    X.loc[y != y.max(), MARKERS] = np.nan
    X["g9"] += y == 0
    top = rank_features({"protein": X}, y).head(3)
    assert sorted(top["feature"]) == MARKERS
    assert (top["q_value"] < 0.01).all()
    assert (top["effect"] > 1).all()
    assert top[["class", "direction", "frequency"]].to_numpy().tolist() == [[y.max(), "detected", 1]] * 3


@pytest.mark.parametrize("score", ["margin", "accuracy"])
def test_selection_without_tests_ranks_detection_first(score, make_intensities):
    y = np.arange(60) % 2
    X = make_intensities(y, (0.1, 0.1))
    X.loc[y == 1, MARKERS] = np.nan
    dataset = SupervisedDataset.from_labels(as_cohort({"protein": X}), pd.Series(y, X.index))
    ranker = FeatureRanker(IDA(cv=2), n_bootstraps=2, score=score)
    table = ranker.rank_dataset(dataset)
    assert table["direction"].head(3).tolist() == ["undetected"] * 3
    pd.testing.assert_frame_equal(ranker.rank_dataset(dataset, scores_only=True), table.iloc[:, :3])


@pytest.mark.parametrize("missing_rates", [(0.05, 0.5), (0, 0.3), (0.1, 0.1, 0.6)])
def test_class_with_more_missing_values_has_no_discoveries(missing_rates, make_intensities, rank_features):
    y = np.arange(120) % len(missing_rates)
    assert rank_features({"protein": make_intensities(y, missing_rates)}, y)["q_value"].min() > 0.05


@pytest.mark.parametrize("limit", [17, 20])
def test_class_with_higher_limit_of_detection_has_no_discoveries(limit, make_noise, rank_features):
    y = np.arange(200) % 2
    X = make_noise(200, 150) + np.linspace(17, 27, 150)
    assert rank_features({"protein": X.where(X.gt(limit + 1.5 * y, axis=0))}, y)["q_value"].min() > 0.05


def test_missing_modality_and_missing_covariate_are_no_discoveries(make_intensities, make_noise, rank_features):
    y = np.arange(90) % 2
    covariates = make_noise(90, 4, seed=2)
    covariates.loc[y == 0, "g0"] = np.nan
    X = {"protein": make_intensities(y, (0.1, 0.1))[(y == 1) | (np.arange(90) < 20)], "covariates": covariates}
    assert rank_features(X, pd.Series(y, covariates.index))["q_value"].min() > 0.05


def test_detection_counts_subjects_once(make_intensities, make_noise, rank_features):
    subjects = np.arange(96) // 8
    X = make_noise(96, 60, seed=2) + make_intensities(np.arange(12) % 2, (0.4, 0.4), 60).to_numpy()[subjects]
    assert rank_features({"protein": X}, subjects % 2)["direction"].str.contains("detected").sum() > 5
    assert rank_features({"protein": X}, subjects % 2, subjects)["q_value"].min() > 0.1
