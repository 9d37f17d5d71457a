"""Confidence intervals for cross-validated metrics, and for paired differences between them.

The variance is the jackknife's over subjects, each with all its predictions, so neither repeats nor replicates count as
more data. If the jackknife over folds gives more, as it does for an unstable method, that is used instead.

Both treat the fits as fixed. But in cross-validation, each of two subjects that are similar by chance is tested by a
fit that saw the other. Every such pair enters the score twice, which doubles the variance. Screening makes larger sets
of subjects dependent, and by simulation adds about a quarter to that.

The limits are Wilson's, generalised from a proportion to any metric: the score is moved by mixing in subjects with the
worst or the best predictions, until it is as far from the estimate as the variance of that mixture allows. So they stay
in the metric's range, and have a positive width where no error was observed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from omicsint._evaluation.metrics import CLASS_METRIC_NAMES, ClassMetric, Metric, OutOfFoldPredictions

CONFIDENCE_LEVEL = 0.95
OVERLAP_VARIANCE_FACTOR = 2.5
"""The factor on the variance for subjects that both train and test."""
REMOVED_FRACTION = 1 - 1e-6
"""The fraction of a subject that the jackknife removes, so that a metric that depends on one subject stays defined."""


class Interval(NamedTuple):
    """An estimate and its limits."""

    value: float
    low: float
    high: float


class JackknifeEstimates:
    """The `values` of a `Metric` for some predictions, in the order of `names`, and their intervals.

    `score` and `null_score` are the primary metric's value, and its value for uninformative predictions.
    `n_tests` widens intervals so that as many hold simultaneously (Bonferroni).
    """

    def __init__(self, predictions: OutOfFoldPredictions, metric: Metric) -> None:
        self.metric = metric
        self.names = list(metric.get_bounds())
        contributions = metric.compute_contributions(predictions)
        self._sums = contributions.sum(axis=0)
        self.values = metric.reduce_contributions(self._sums)
        self._primary_index = self.names.index(metric.primary_name)
        self.score = float(self.values[self._primary_index])
        self.null_score = metric.get_null_value(metric.primary_name, predictions)
        self._extreme_subjects = metric.compute_extreme_subjects(predictions, contributions)
        self._without_fold = self._run_jackknife(contributions, predictions.fold)
        contributions = metric.complete_pairs(predictions, contributions)
        self._without_subject = self._run_jackknife(contributions, predictions.groups)

    def get_value(self, name: str) -> float:
        """Return the value of one metric."""
        return float(self.values[self.names.index(name)])

    def compute_intervals(self, n_tests: int = 1) -> np.ndarray:
        """Return an (M, 3) array with an `Interval` for each of `names`."""
        limits = _solve_limits(self.values, self._without_subject, self._without_fold, self._add_extremes, n_tests)
        return limits.clip(*np.array(list(self.metric.get_bounds().values())).T[..., None])

    def compute_differences(self, other: "JackknifeEstimates", n_tests: int = 1) -> np.ndarray:
        """Return such an array for the differences from `other` predictions of the same rows."""
        return _solve_limits(
            self.values - other.values,
            self._without_subject - other._without_subject,
            self._without_fold - other._without_fold,
            lambda count: self._add_extremes(count) - other._add_extremes(count)[::-1],
            n_tests,
        )

    def compute_interval(self, n_tests: int = 1) -> Interval:
        """Return the primary metric's row of `compute_intervals`."""
        return Interval(*self.compute_intervals(n_tests)[self._primary_index].tolist())

    def compute_difference(self, other: "JackknifeEstimates", n_tests: int = 1) -> Interval:
        """Return the primary metric's row of `compute_differences`."""
        return Interval(*self.compute_differences(other, n_tests)[self._primary_index].tolist())

    def _run_jackknife(self, contributions: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Return the (n_units, M) values without each unit in turn."""
        codes = np.unique(units, return_inverse=True)[1]
        sums = np.zeros((codes.max() + 1, *self._sums.shape))
        np.add.at(sums, codes, contributions)
        return self.metric.reduce_contributions(self._sums - REMOVED_FRACTION * sums)

    def _add_extremes(self, count: float) -> np.ndarray:
        """Return the (2, n_kinds, M) values after adding `count` extreme subjects."""
        return self.metric.reduce_contributions(self._sums + count * self._extreme_subjects)


def _solve_limits(
    values: np.ndarray,
    by_subject: np.ndarray,
    by_fold: np.ndarray,
    add_extremes: Callable[[float], np.ndarray],
    n_tests: int,
) -> np.ndarray:
    """Solve Wilson's quadratic in the direction of each kind of extreme subject, and keep the farthest limits."""
    variance = np.maximum(*((len(replicates) - 1) * replicates.var(axis=0) for replicates in (by_subject, by_fold)))
    variance *= OVERLAP_VARIANCE_FACTOR if len(by_fold) > 1 else 1
    t_squared = stats.t.isf((1 - CONFIDENCE_LEVEL) / 2 / n_tests, max(len(by_subject) - 1, 1)) ** 2
    shift = (add_extremes(t_squared) - values).reshape(-1, len(values))
    full_shift = (add_extremes(1e9 * len(by_subject)) - values).reshape(-1, len(values))
    max_step = np.abs(full_shift).clip(1e-12)
    fraction = (np.abs(shift) / max_step).clip(0, 1)
    constant = (1 - fraction) * t_squared * variance
    center = (fraction * max_step - constant / max_step) / 2
    steps = np.sign(full_shift) * np.minimum(center + np.sqrt(center**2 + constant), max_step)
    return np.column_stack([values, values + steps.min(axis=0).clip(max=0), values + steps.max(axis=0).clip(min=0)])


class ClassMetricEstimates(JackknifeEstimates):
    """The estimates of a `ClassMetric` whose classes are named by their codes. `n_classes` counts the tested ones."""

    def __init__(self, predictions: OutOfFoldPredictions, positive: int | None = None) -> None:
        super().__init__(predictions, ClassMetric(np.arange(predictions.proba.shape[1]), positive))
        self.n_classes = len(np.unique(predictions.y))


def get_interval(intervals: np.ndarray, metric: str) -> Interval:
    """Return the row of one of `CLASS_METRIC_NAMES` from the intervals or differences of `ClassMetricEstimates`."""
    return Interval(*intervals[CLASS_METRIC_NAMES.index(metric)].tolist())
