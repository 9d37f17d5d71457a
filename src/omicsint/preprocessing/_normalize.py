"""Per-sample normalisation: the removal of sequencing depth or protein loading."""

import math
from copy import copy
from typing import Any, Literal

import numpy as np
from scipy import sparse

from omicsint._arrays import hash_feature_names, iter_chunks, subsample_rows
from omicsint._errors import InputError
from omicsint._storable import storable
from omicsint._validation import check_choice
from omicsint.preprocessing import _matrix
from omicsint.preprocessing._base import Step
from omicsint.preprocessing._value_scale import ValueScale, find_count_log_base, infer_value_scale

ScaleChoice = Literal["auto", "linear", "log"] | None
MIN_FEATURES = 100
"""A narrower modality is a targeted panel, most of whose features may have been chosen because they change."""
MAX_SAMPLES = 200
MAX_CANDIDATES = 500
MIN_REFERENCES = 5
MAX_ZERO_SHARE = 0.1
"""A feature with more zeros is a poor reference on the log scale."""
N_COMPONENTS = 3
HUBER_SD = 2.0
MAX_RELATIVE_ERROR = 0.3
MIN_SPLIT_CORRELATION = 1 / 3
"""A factor with a larger error needs this correlation between halves of the features, at which half of it is noise."""
MAX_EXTRA_SHIFT = math.log(20)
"""A sample is corrected by at most this plus four training standard deviations, so that other units stay outliers."""


@storable("Normalize")
class Normalize(Step):
    """Remove each sample's scale factor, such as its sequencing depth or protein loading.

    Every fit does this by default, before the steps of `preprocess`, unless those include `Normalize` or `CLR`. The
    factor is a robust mean ratio of the sample to the training samples, over reference features. Those are the half of
    the well-measured features that vary least along the leading principal components, so that a minority of changed
    features does not bias it. No label is read. Sparse input stays sparse, unless it is log values without zeros.

    Parameters
    ----------
    scale
        `"linear"` divides counts or intensities by the factor, and `"log"` subtracts its logarithm. `"auto"` infers
        which, and leaves alone fewer than 100 features, centred values, proportions, calls, and equal totals.
        It also leaves alone counts so sparse that the factors would be noise. None turns the default normalisation off.

    Attributes
    ----------
    scale_
        `"linear"`, `"log"`, or None if the values are left unchanged.
    log_base_
        The base, if log values are those of counts or have zeros, and so are log(x + 1), whose x is divided; or None.
    uses_logs_
        Whether the factor is a mean of log ratios. If most features have many zeros, it is a mean of ratios.
    center_, weight_
        (n_features,) a reference feature's typical value, and the inverse variance of its ratio; 0 for the others.
    is_constant_
        (n_features,) whether the feature was constant in training, in which case it is left unchanged.
    max_shift_
        The largest absolute log factor that is removed.

    References
    ----------
    Anders S, Huber W (2010). Differential expression analysis for sequence count data. Genome Biology 11:R106.
    """

    normalizes_samples = True
    scale_: ValueScale | None
    log_base_: float | None
    uses_logs_: bool
    center_: np.ndarray
    weight_: np.ndarray
    is_constant_: np.ndarray
    max_shift_: float

    def __init__(self, scale: ScaleChoice = "auto") -> None:
        self.scale = scale

    @property
    def mixes_features(self) -> bool:  # type: ignore[override]
        """Whether the step changes values, each of which then depends on the sample's reference features."""
        return getattr(self, "scale_", self.scale) is not None

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_choice("scale", self.scale, ["auto", "linear", "log", None])
        n_features = matrix.shape[1]
        self.scale_ = None
        self.log_base_ = None
        self.uses_logs_ = True
        self.center_, self.weight_ = np.zeros((2, n_features))
        self.is_constant_ = np.zeros(n_features, dtype=bool)
        self.max_shift_ = np.inf
        if self.scale is None or (self.scale == "auto" and n_features < MIN_FEATURES):
            return
        rows = matrix[subsample_rows(np.flatnonzero(_matrix.find_measured_rows(matrix)), MAX_SAMPLES)]
        order = np.argsort(hash_feature_names(getattr(self, "feature_names_in_", np.arange(n_features))))
        sample = _matrix.copy_dense(rows[:, order[:MAX_CANDIDATES]])
        self.scale_ = infer_value_scale(sample) if self.scale == "auto" else self.scale
        if self.scale_ is None or (self.scale == "auto" and _has_equal_totals(rows)):
            self.scale_ = None
            return
        self.is_constant_ = _matrix.find_constant_columns(matrix)
        if self.scale_ == "log" and not (sample < 0).any():
            has_zeros = (sample[:, ~self.is_constant_[order[:MAX_CANDIDATES]]] == 0).any()
            self.log_base_ = find_count_log_base(sample) or (2.0 if has_zeros else None)

        detected_counts = _matrix.count_entries(rows, lambda entries: np.abs(entries) > 0) * ~self.is_constant_
        order = order[np.argsort(-detected_counts[order].clip(max=0.8 * rows.shape[0]), kind="stable")]
        columns = order[detected_counts[order] > 1][:MAX_CANDIDATES]
        if len(columns) >= MIN_REFERENCES and self._fit_references(_matrix.copy_dense(rows[:, columns]), columns):
            self.max_shift_ = MAX_EXTRA_SHIFT + 4 * float(self.compute_log_factors(rows).std())
        elif self.scale == "auto":
            self.scale_ = None
        else:
            problem = f"Normalize needs at least {MIN_REFERENCES} features that vary and are measured in most samples."
            raise InputError(problem, "Leave it out.", parameter="scale", value=self.scale)

    def _fit_references(self, sample: np.ndarray, columns: np.ndarray) -> bool:
        """Choose the references among `columns`, whose training values are `sample`. Return whether there are any."""
        # A feature that loses its low values varies little, and would bias the factor by the limit of detection.
        missing_counts = np.isnan(sample).sum(axis=0)
        quartile = np.quantile(missing_counts, 0.25)
        is_complete = missing_counts <= quartile + 2 * np.sqrt(quartile)
        sample = self.undo_log(sample[:, is_complete])
        columns = columns[is_complete]
        is_dense = (sample <= 0).sum(axis=0) <= MAX_ZERO_SHARE * len(sample)
        self.uses_logs_ = bool(not self.is_multiplicative or is_dense.sum() >= max(len(columns) / 4, MIN_REFERENCES))
        if self.uses_logs_ and self.is_multiplicative:
            sample = sample[:, is_dense]
            columns = columns[is_dense]
        if self.uses_logs_:
            center, residuals = _fit_additive_model(self._take_logs(sample))
        else:
            center, residuals = _fit_multiplicative_model(sample)
        variance = np.square(residuals).sum(axis=0) / (residuals != 0).sum(axis=0).clip(1)
        variance = variance.clip(max(np.quantile(variance, 0.1), 1e-30))
        is_reference = _find_stable_features(residuals, np.sqrt(variance)) & (self.uses_logs_ | (center > 0))
        self.center_[columns[is_reference]] = center[is_reference]
        self.weight_[columns[is_reference]] = 1 / variance[is_reference]
        if not self.uses_logs_ and self.scale == "auto" and self.weight_.sum() < MAX_RELATIVE_ERROR**-2:
            return bool(is_reference.any()) and _has_common_factor(sample)
        return bool(is_reference.any())

    @property
    def is_multiplicative(self) -> bool:
        return self.scale_ == "linear" or self.log_base_ is not None

    def undo_log(self, values: np.ndarray) -> np.ndarray:
        return values if self.log_base_ is None else np.expm1((values * math.log(self.log_base_)).clip(max=200))

    def _take_logs(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.where(values > 0, values, np.nan)) if self.is_multiplicative else values

    def compute_log_factors(self, matrix: Any) -> np.ndarray:
        """Return each row's log factor, which is 0 if it has too few measured references.

        `matrix` is an array or a CSR matrix of the training features. For log values the unit is theirs.
        """
        columns = np.flatnonzero(self.weight_)
        center = self.center_[columns]
        weight = self.weight_[columns]
        shifts = np.zeros(matrix.shape[0])
        for rows in iter_chunks(len(shifts), matrix.size // max(len(shifts), 1)) if len(columns) else ():
            values = self.undo_log(_matrix.copy_dense(matrix[rows][:, columns]))
            ratios = self._take_logs(values) - center if self.uses_logs_ else values / center
            is_measured = ~np.isnan(ratios)
            total_weight = (is_measured @ weight).clip(1e-300)
            if self.uses_logs_:
                median = np.nan_to_num(_matrix.compute_median(ratios.T))
                limit = HUBER_SD / np.sqrt(weight)
                deviations = (ratios - median[:, None]).clip(-limit, limit)
                estimates = median + np.where(is_measured, deviations, 0) @ weight / total_weight
            else:
                means = np.where(is_measured, ratios, 0) @ weight / total_weight
                estimates = np.log(np.where(means > 0, means, 1))
            shifts[rows] = estimates * (is_measured.sum(axis=1) >= min(MIN_REFERENCES, len(columns)))
        return shifts.clip(-self.max_shift_, self.max_shift_)

    def remove_log_factors(self, matrix: Any, shifts: np.ndarray, *, copy_indices: bool = True) -> Any:
        """Return a copy of a float array or CSR matrix, without the log factor `shifts` of each row.

        Without `copy_indices`, a sparse result shares them with `matrix`, which halves its size.
        """

        def correct_entries(entries: np.ndarray, entry_shifts: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
            values = entries.astype(np.float64, copy=False)
            values = self.undo_log(values) * np.exp(-entry_shifts) if self.is_multiplicative else values - entry_shifts
            if self.log_base_ is not None:
                values = np.log1p(values.clip(-0.5)) / math.log(self.log_base_)
            return np.where(is_constant, entries, values) if is_constant.any() else values

        if sparse.issparse(matrix) and self.is_multiplicative:
            result = matrix.copy() if copy_indices else copy(matrix)
            result.data = result.data if copy_indices else np.empty_like(matrix.data)
            for rows in iter_chunks(len(shifts), matrix.nnz // max(len(shifts), 1)):
                bounds = matrix.indptr[rows.start : rows.stop + 1]
                chunk = slice(bounds[0], bounds[-1])
                entry_shifts = np.repeat(shifts[rows], np.diff(bounds))
                is_constant = self.is_constant_[matrix.indices[chunk]]
                result.data[chunk] = correct_entries(matrix.data[chunk], entry_shifts, is_constant)
            return result
        result = _matrix.allocate_dense(matrix)
        for rows in iter_chunks(*matrix.shape):
            entries = matrix[rows].toarray() if sparse.issparse(matrix) else matrix[rows]
            result[rows] = correct_entries(entries, shifts[rows, None], self.is_constant_)
        return result

    def _compute_output(self, matrix: Any) -> Any:
        if self.scale_ is None:
            return matrix.copy()
        return self.remove_log_factors(matrix, self.compute_log_factors(matrix))


def _has_equal_totals(matrix: Any) -> bool:
    """Return whether the rows' totals vary far less than independent features would make them, as in TPM."""
    totals = np.asarray(matrix.sum(axis=1, dtype=np.float64)).ravel()
    if not totals.std() < 0.01 * abs(totals.mean()):
        return False
    return bool(totals.var() < 0.05 * _matrix.reduce_columns(matrix, _matrix.compute_moments)[1].sum())


def _has_common_factor(counts: np.ndarray) -> bool:
    """Return whether the rows' sums of log counts over the even and over the odd columns are correlated.

    If a sample has only a few reads in the references, its factor can be sampling noise, which division would add to
    every feature.
    """
    logs = np.log1p(counts.clip(0) / _matrix.compute_min_positive(counts, axis=None))
    covariance = np.cov([np.nansum(logs[:, start::2], axis=1) for start in range(2)])
    return bool(covariance[0, 1] > MIN_SPLIT_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1]))


def _fit_additive_model(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a centre for each feature and an offset for each sample. Return the centres, and residuals with 0 for NaN."""
    is_measured = ~np.isnan(logs)
    counts = is_measured.sum(axis=0).clip(1)
    center = np.where(is_measured, logs, 0).sum(axis=0) / counts
    residuals = logs - center
    offsets = np.nan_to_num(_matrix.compute_median(residuals.T))
    residuals = np.where(is_measured, residuals - (offsets - offsets.mean())[:, None], 0)
    correction = residuals.sum(axis=0) / counts
    return center + correction, (residuals - correction) * is_measured


def _fit_multiplicative_model(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a mean for each feature and a factor for each sample. Return the means, and the relative residuals."""
    is_measured = ~np.isnan(counts)
    counts = np.where(is_measured, counts, 0).clip(0)
    ratios = counts / counts.mean(axis=0).clip(1e-300)
    detection_rates = (counts > 0).mean(axis=0)
    factors = ratios @ detection_rates / (is_measured @ detection_rates).clip(1e-300)
    center = counts.sum(axis=0) / (factors @ is_measured).clip(1e-300)
    expected = factors[:, None] * center * is_measured
    return center, (counts - expected) / np.where(expected > 0, expected, 1) * np.sqrt(factors / factors.mean())[
        :, None
    ]


def _find_stable_features(residuals: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Mark the features, half by precision, whose loadings on the leading components are nearest to the mode.

    Features that change together, as between classes, pull the initial factors. That gives the unchanged majority a
    common non-zero loading, which is the mode.
    """
    z_scores = (residuals / sd).clip(-4, 4)
    scores = np.random.default_rng(0).normal(size=(len(z_scores), N_COMPONENTS + 2))
    for _ in range(4):  # Subspace iteration.
        scores = np.linalg.qr(z_scores @ (z_scores.T @ scores))[0]
    _, singular_values, axes = np.linalg.svd(scores.T @ z_scores, full_matrices=False)
    # The weakest of these components estimates the noise, so that only those above it decide.
    strengths = np.sqrt(np.square(singular_values) - singular_values[-1] ** 2 * (1 - 1e-6))
    loadings = (strengths[:, None] * axes)[:N_COMPONENTS] * sd
    weights = sd**-2.0
    distances = np.square(loadings.T - [_estimate_mode(row, weights) for row in loadings]).sum(axis=1)
    return np.asarray(distances <= np.quantile(distances, 0.5, weights=weights, method="inverted_cdf"))


def _estimate_mode(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the middle of the shortest interval that holds half of the weight."""
    order = np.argsort(values)
    ordered = values[order]
    cumulative = np.cumsum(weights[order])
    stops = np.searchsorted(cumulative, cumulative - weights[order] + cumulative[-1] / 2)
    start = np.argmin(np.append(ordered, np.inf)[stops] - ordered)
    return float(ordered[start] + ordered[stops[start]]) / 2
