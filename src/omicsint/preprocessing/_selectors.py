"""Steps that select features: by missingness, by variance, and by one-way analysis of variance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from omicsint._errors import InputError
from omicsint._storable import storable
from omicsint._validation import check_integer, check_number
from omicsint.preprocessing._base import Selector
from omicsint.preprocessing._matrix import compute_moments, count_entries, find_measured_rows, reduce_columns


@storable("MissingnessFilter")
class MissingnessFilter(Selector):
    """Drop features that are missing in too many of the training samples that have the modality.

    Parameters
    ----------
    max_missing
        The largest fraction of missing entries that a kept feature may have.
    count_zeros
        Count zeros as missing too, for assays that write 0 for "not detected".

    Attributes
    ----------
    support_
        (n_features,) the mask of the kept features.
    """

    def __init__(self, max_missing: float = 0.2, *, count_zeros: bool = False) -> None:
        self.max_missing = max_missing
        self.count_zeros = count_zeros

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("max_missing", self.max_missing, 0, 1, required=True)
        n_measured = max(find_measured_rows(matrix).sum(), 1)
        n_observed = count_entries(matrix, lambda entries: abs(entries) > 0 if self.count_zeros else ~np.isnan(entries))
        missing_rate = (n_measured - n_observed) / n_measured
        self.support_ = missing_rate <= self.max_missing
        if not self.support_.any():
            detail = f"which would remove every feature: each is missing in {missing_rate.min():.1%} of samples or more"
            raise InputError.from_value("max_missing", self.max_missing, "Raise it.", detail=detail)


@storable("VarianceFilter")
class VarianceFilter(Selector):
    """Drop features with a low variance over the training samples. Use it before scaling.

    A kept feature meets every condition given. The variance is over the observed entries, divided by their number.

    Parameters
    ----------
    min_variance
        Keep variances above this. The default drops constant features only.
    quantile
        Drop variances below this quantile of the modality's variances.
    k
        Keep at most this many of the modality's features, those of highest variance. Ties go to the lower index.

    Attributes
    ----------
    support_
        (n_features,) the mask of the kept features.
    """

    _squares_values = True

    def __init__(self, min_variance: float = 0.0, *, quantile: float | None = None, k: int | None = None) -> None:
        self.min_variance = min_variance
        self.quantile = quantile
        self.k = k

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("min_variance", self.min_variance, 0, required=True)
        check_number("quantile", self.quantile, 0, 1)
        check_integer("k", self.k, 1)
        _, variance = reduce_columns(matrix, compute_moments)
        self.support_ = variance > self.min_variance
        if self.quantile is not None:
            self.support_ &= variance >= np.quantile(variance, self.quantile)
        if self.k is not None:
            self.support_[np.argsort(-variance, kind="stable")[self.k :]] = False
        if not self.support_.any():
            maximum = f"the largest variance, with n_samples={matrix.shape[0]}, is {variance.max():.3g}"
            detail = f"which would remove every feature: {maximum}"
            hint = "Lower it, or leave out a constant modality."
            raise InputError.from_value("min_variance", self.min_variance, hint, detail=detail)


@storable("AnovaScreen")
class AnovaScreen(Selector):
    """Keep the features whose mean differs between classes by an F-test, and always at least the most significant.

    It reads the labels, so it must be fitted inside each fold. Each feature is tested on the labelled samples in which
    it is observed, and on the classes of those. A feature that cannot be tested gets F = 0 and p = 1.

    Parameters
    ----------
    p_value
        Keep features with a p-value below this, or else the smallest. There is no correction for multiple testing.
    k
        Instead keep this many of the modality's features, those with the smallest p-values, or all if there are fewer.

    Attributes
    ----------
    statistics_, p_values_
        (n_features,) the F statistics, infinite where the classes differ and each is constant, and their p-values.
    support_
        (n_features,) the mask of the kept features.
    """

    reads_labels = True
    _squares_values = True
    statistics_: np.ndarray
    p_values_: np.ndarray

    def __init__(self, p_value: float = 0.05, *, k: int | None = None) -> None:
        self.p_value = p_value
        self.k = k

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("p_value", self.p_value, 0, 1, strict=True, required=True)
        check_integer("k", self.k, 1)
        hint = f"Give one label for each of the {matrix.shape[0]} samples."
        if y is None:
            raise InputError("AnovaScreen requires y to be passed, but the target y is None.", hint, parameter="y")
        labels = np.asarray(y, dtype=object)
        if labels.shape != matrix.shape[:1]:
            raise InputError(f"`y` has shape {labels.shape}.", hint, parameter="y", value=y)
        codes, _ = pd.factorize(labels)
        if (codes < 0).all():
            raise InputError("Every label in `y` is missing.", hint, parameter="y", value=y)
        class_indices = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
        self.statistics_, self.p_values_ = reduce_columns(matrix, lambda chunk: _compute_anova(chunk, class_indices))
        self.support_ = self.p_values_ < self.p_value if self.k is None else np.zeros(matrix.shape[1], dtype=bool)
        # F breaks ties between p-values that underflow to 0.
        self.support_[np.lexsort((-self.statistics_, self.p_values_))[: self.k or 1]] = True


def _compute_anova(chunk: np.ndarray, class_indices: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return F and p for each column. scikit-learn's `f_classif` does not accept missing entries."""
    class_chunks = [chunk.take(indices, axis=0) for indices in class_indices]
    counts = np.array([(~np.isnan(rows)).sum(axis=0) for rows in class_chunks])
    means, variances = np.stack([compute_moments(rows) for rows in class_chunks], axis=1)
    n_observed = counts.sum(axis=0)
    n_classes = (counts > 0).sum(axis=0)
    grand_mean = (counts * means).sum(axis=0) / np.maximum(n_observed, 1)
    ss_between = (counts * (means - grand_mean) ** 2).sum(axis=0)
    ss_within = (counts * variances).sum(axis=0)
    has_variance = ss_between + ss_within > n_observed * (10 * np.finfo(float).eps * grand_mean) ** 2
    is_testable = has_variance & (n_classes > 1) & (n_observed > n_classes)
    df_between = np.maximum(n_classes - 1, 1)
    df_within = np.maximum(n_observed - n_classes, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(is_testable, (ss_between / df_between) / (ss_within / df_within), 0)
    return statistic, fdtrc(df_between, df_within, statistic)
