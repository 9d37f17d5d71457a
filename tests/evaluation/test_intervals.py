"""The jackknife intervals."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk
from support.evaluation import make_label_dataset, make_oof_predictions

from omicsint._evaluation.conclusion import describe_methods
from omicsint._evaluation.intervals import ClassMetricEstimates, JackknifeEstimates, get_interval
from omicsint._evaluation.metrics import CLASS_METRIC_NAMES, Metric, OutOfFoldPredictions
from omicsint._model_selection.folds import concatenate_test_indices, draw_folds


def test_jackknife_equals_leave_one_subject_out():
    rng = np.random.default_rng(0)
    groups = np.arange(12).repeat(3)
    predictions = make_oof_predictions(rng.integers(2, size=36), rng.dirichlet([1, 1], 36), groups % 2, groups)
    expected = [ClassMetricEstimates(predictions.take(groups != subject), 1).values for subject in range(12)]
    assert_allclose(ClassMetricEstimates(predictions, 1)._without_subject, expected, atol=1e-5)


@pytest.mark.parametrize("correct_count", [200, 180, 100])
def test_accuracy_interval_on_one_split_equals_wilson(correct_count):
    y = np.arange(200) % 2
    interval = get_interval(
        ClassMetricEstimates(
            make_oof_predictions(y, np.eye(2)[np.where(np.arange(200) < correct_count, y, 1 - y)])
        ).compute_intervals(),
        "accuracy",
    )
    assert_allclose(interval[1:], stats.binomtest(correct_count, 200).proportion_ci(method="wilson"), atol=2e-3)


@pytest.mark.parametrize("proba", [np.eye(2)[np.arange(40) % 2], np.full((40, 2), 0.5)], ids=["perfect", "constant"])
def test_intervals_have_positive_width_within_bounds(proba):
    estimate = ClassMetricEstimates(make_oof_predictions(np.arange(40) % 2, proba, np.arange(40) // 8), 1)
    value, low, high = estimate.compute_intervals().T
    assert ((low >= 0) & (low <= value) & (value <= high) & (high - low > 0.03)).all()
    assert (np.delete(high, CLASS_METRIC_NAMES.index("log_loss")) <= 1).all()
    difference = get_interval(estimate.compute_differences(estimate), "balanced_accuracy")
    assert difference.low < -0.03 < 0.03 < difference.high


def test_repeated_rows_do_not_narrow_intervals():
    rng = np.random.default_rng(0)
    predictions = make_oof_predictions(np.arange(60) % 2, rng.dirichlet([1, 1], 60), np.arange(60) // 2)
    repeated = predictions.take(np.tile(np.arange(60), 3))
    assert_allclose(
        ClassMetricEstimates(repeated, 1).compute_intervals(),
        ClassMetricEstimates(predictions, 1).compute_intervals(),
        atol=1e-6,
    )


def test_intervals_cover_chance_on_screened_noise():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    results = []
    for _ in range(80):
        X = rng.normal(size=(60, 200))
        folds = draw_folds(make_label_dataset(y), 5, 2, rng)
        scores = []
        for fold in folds:
            first, second = (X[fold.train][y[fold.train] == code].mean(axis=0) for code in (0, 1))
            weights = np.where(abs(second - first) > 0.4, second - first, 0)
            scores.append((X[fold.test] - (first + second) / 2) @ weights)
        indices = np.concatenate([fold.test for fold in folds])
        proba = softmax(np.outer(scores, [0, 1]), axis=1)
        intervals = ClassMetricEstimates(
            make_oof_predictions(y[indices], proba, np.arange(10).repeat(12), indices)
        ).compute_intervals()
        results.append([get_interval(intervals, "balanced_accuracy"), get_interval(intervals, "auc")])
    value, low, high = np.transpose(results)
    assert_allclose(value.mean(axis=1), 0.5, atol=0.03)
    assert ((low <= 0.5) & (high >= 0.5)).mean() >= 0.9
    assert ((high - low).mean(axis=1) < 1.4 * 3.92 * value.std(axis=1)).all()


def test_intervals_allow_for_overlap_of_training_sets():
    """A nearest-centroid rule on noise: 98% of these intervals cover chance, and 90% without the overlap factor."""
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    signs = 2 * y - 1
    folds = draw_folds(make_label_dataset(y), 10, 5, rng)
    indices, fold = concatenate_test_indices(folds)
    covered = []
    for _ in range(200):
        X = rng.normal(size=(100, 100))
        scores = np.concatenate([X[split.test] @ (signs[split.train] @ X[split.train]) for split in folds])
        predictions = make_oof_predictions(y[indices], softmax(np.outer(scores / 100, [0, 1]), axis=1), fold, indices)
        _, low, high = ClassMetricEstimates(predictions).compute_interval()
        covered.append(low <= 0.5 <= high)
    assert 0.95 <= np.mean(covered) < 1


class SquaredErrorMetric(Metric):
    """The mean squared error and R² of a continuous outcome, from the sums of 1, y, y² and the squared error."""

    titles: ClassVar = {"r2": "R²"}
    loss_name = "mse"
    primary_name = "r2"

    def get_bounds(self):
        return {"mse": (0, np.inf), "r2": (-np.inf, 1)}

    def compute_contributions(self, predictions):
        y = predictions.y
        return np.column_stack([np.ones(len(y)), y, y**2, (y - predictions.pred) ** 2])

    def reduce_contributions(self, sums):
        count, total, square_sum, error_sum = np.moveaxis(sums, -1, 0)
        return np.stack([error_sum / count, 1 - error_sum / (square_sum - total**2 / count)], axis=-1)

    def get_null_value(self, name, predictions):
        return 0.0

    def compute_extreme_subjects(self, predictions, contributions):
        extremes = np.tile(contributions.mean(axis=0), (2, 1, 1))
        extremes[:, 0, -1] = contributions[:, -1].max(), 0
        return extremes


def make_regression_estimates(y, pred):
    predictions = OutOfFoldPredictions(y, np.arange(len(y)), np.zeros(len(y), dtype=int), pred, np.empty((len(y), 0)))
    return JackknifeEstimates(predictions, SquaredErrorMetric())


def test_intervals_of_custom_metric_match_normal_theory():
    y, noise = np.random.default_rng(0).normal(size=(2, 4000))
    estimates = make_regression_estimates(y, y + noise / 2)
    value, low, high = estimates.compute_intervals()[0]
    assert value == pytest.approx(sk.mean_squared_error(y, y + noise / 2))
    assert estimates.get_value("r2") == pytest.approx(sk.r2_score(y, y + noise / 2))
    assert low < 0.25 < high
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(noise**2 / 4), rel=0.2)


def test_custom_metric_supports_differences_and_conclusion():
    y, noise = np.random.default_rng(0).normal(size=(2, 200))
    estimates = {"good": make_regression_estimates(y, y + noise / 2), "bad": make_regression_estimates(y, noise)}
    assert estimates["good"].compute_difference(estimates["bad"]).low > 0
    scores, verdict, recommendation = describe_methods(estimates, None, 0)
    assert scores.startswith("R², with 95% intervals, where chance is 0.00: good 0.7")
    assert verdict.startswith("good beats chance")
    assert recommendation.startswith("Use good")
