"""Steps that change values: logarithms, the Box-Cox transformation, scaling and imputation."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import boxcox

from omicsint._arrays import iter_chunks
from omicsint._storable import storable
from omicsint._validation import check_choice, check_number
from omicsint.preprocessing import _matrix
from omicsint.preprocessing._base import Step

Strategy = Literal["median", "mean", "minimum", "half_minimum", "zero"]
_MAX_POWER = 3.0
# Powers are also bounded so that no training value is raised beyond e³⁰, which is well within the range of float32.
_MAX_EXPONENT = 30.0
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
_SEARCH_ITERATION_COUNT = 20


class _LogarithmicStep(Step):
    _positive_only = True
    pseudocount: Any

    def _check_domain(self, matrix: Any) -> None:
        self._check_non_negative(matrix)
        if self.pseudocount == 0:
            hint = "Zero has no logarithm: set `pseudocount` above 0."
            self._reject_entries(matrix, lambda entries: entries == 0, hint)


@storable("Log")
class Log(_LogarithmicStep):
    """Compute log(x + pseudocount) of non-negative values.

    Parameters
    ----------
    pseudocount
        Added to every value first. Sparse input stays sparse only if it is 1.
    base
        The base of the logarithm, by default e.
    """

    def __init__(self, pseudocount: float = 1.0, *, base: float | None = None) -> None:
        self.pseudocount = pseudocount
        self.base = base

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("pseudocount", self.pseudocount, 0, required=True)
        check_number("base", self.base, 1, strict=True)
        self._check_domain(matrix)

    def _compute_output(self, matrix: Any) -> Any:
        self._check_domain(matrix)
        log_base = 1.0 if self.base is None else math.log(self.base)
        if self.pseudocount != 1:
            return _matrix.map_columns(matrix, lambda chunk, _: np.log(chunk + self.pseudocount) / log_base)
        if not sparse.issparse(matrix):
            return np.log1p(matrix) / log_base
        result = matrix.copy()
        result.data = np.log1p(result.data) / log_base
        return result


@storable("CLR")
class CLR(_LogarithmicStep):
    """Compute the dense centred log-ratio of compositions: log x, minus its mean over the sample's observed features.

    Parameters
    ----------
    pseudocount
        Added to every value first. By default nothing is added, and zeros are replaced by half the smallest positive
        training value, which suits both counts and proportions.

    Attributes
    ----------
    zero_
        The value that replaces a zero before any pseudocount is added.

    References
    ----------
    Aitchison (1982). The statistical analysis of compositional data.
    """

    mixes_features = True
    normalizes_samples = True
    zero_: float

    def __init__(self, pseudocount: float | None = None) -> None:
        self.pseudocount = pseudocount

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("pseudocount", self.pseudocount, 0)
        self._check_domain(matrix)
        self.zero_ = 0.0
        if self.pseudocount is None:
            minimum = float(_matrix.compute_min_positive(matrix.data if sparse.issparse(matrix) else matrix, axis=None))
            self.zero_ = minimum / 2 if math.isfinite(minimum) else 1.0

    def _compute_output(self, matrix: Any) -> np.ndarray:
        self._check_domain(matrix)
        result = _matrix.allocate_dense(matrix)
        for rows in iter_chunks(matrix.shape[0], matrix.shape[1] * _matrix.CHUNK_DIVISOR):
            chunk = _matrix.copy_dense(matrix[rows])
            logs = np.log(chunk + self.pseudocount if self.pseudocount else np.where(chunk == 0, self.zero_, chunk))
            means = logs.mean(axis=1)
            has_nan = np.isnan(means)
            if has_nan.any():
                incomplete = logs[has_nan]
                means[has_nan] = np.nansum(incomplete, axis=1) / np.maximum((~np.isnan(incomplete)).sum(axis=1), 1)
            result[rows] = logs - means[:, None]
        return result


@storable("BoxCox")
class BoxCox(Step):
    """Raise each feature to the power λ that makes it most nearly normal: (u^λ − 1) / λ, or log u if λ = 0.

    Here u = (x + shift) / scale. Dividing by the geometric mean changes the usual result only by an affine map, and
    prevents large values from rounding to one number when λ < 0.

    Training values must not be negative. Below the training minimum the function is extrapolated along its tangent,
    so it is finite and increasing for all new values. The output is dense.

    Attributes
    ----------
    power_
        (n_features,) the maximum-likelihood λ between −3 and 3, to within 0.001. It is 1 for a constant feature.
    shift_
        (n_features,) half the smallest positive training value, rounded down to a power of two, if the feature has
        zeros; else 0.
    scale_, minimum_
        (n_features,) the geometric mean of the shifted training values, and the smallest training value of u, rounded
        down to a power of two.

    References
    ----------
    Box and Cox (1964). An analysis of transformations.
    """

    _positive_only = True
    power_: np.ndarray
    shift_: np.ndarray
    scale_: np.ndarray
    minimum_: np.ndarray

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        self._check_non_negative(matrix)
        self.power_, self.shift_, self.scale_, self.minimum_ = _matrix.reduce_columns(matrix, _estimate_box_cox)

    def _compute_output(self, matrix: Any) -> np.ndarray:
        def transform_chunk(chunk: np.ndarray, columns: slice) -> np.ndarray:
            power = self.power_[columns]
            minimum = self.minimum_[columns]
            scaled = (chunk + self.shift_[columns]) / self.scale_[columns]
            return boxcox(np.maximum(scaled, minimum), power) + np.minimum(scaled / minimum - 1, 0) * minimum**power

        with np.errstate(over="ignore"):
            return _matrix.map_columns(matrix, transform_chunk)


def _estimate_box_cox(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the power, shift, scale and minimum of each column."""
    shift = np.where((chunk == 0).any(axis=0), np.nan_to_num(_matrix.compute_min_positive(chunk) / 2, posinf=1.0), 0)
    shift = _round_down_to_power_of_two(shift)
    logs = np.log(chunk + shift)
    mean, variance = _matrix.compute_moments(logs)
    count = np.maximum((~np.isnan(chunk)).sum(axis=0), 1)
    logs = np.nan_to_num(logs - mean)

    def compute_sum_of_squares(power: np.ndarray) -> np.ndarray:
        # With centred logs the Jacobian is constant, so maximising the likelihood is minimising the variance.
        # A missing entry has the log 0, and adds nothing to either sum.
        power = np.where(abs(power) < 1e-9, 1e-9, power)
        transformed = np.expm1(logs * power)
        return (np.einsum("ij,ij->j", transformed, transformed) - transformed.sum(axis=0) ** 2 / count) / power**2

    min_log = logs.min(axis=0)
    lower = _MAX_EXPONENT / np.minimum(min_log, -_MAX_EXPONENT / _MAX_POWER)
    upper = _MAX_EXPONENT / np.maximum(logs.max(axis=0), _MAX_EXPONENT / _MAX_POWER)
    power = _search_minimum(compute_sum_of_squares, lower, upper)
    return np.where(variance > 0, power, 1), shift, np.exp(mean), _round_down_to_power_of_two(np.exp(min_log))


def _round_down_to_power_of_two(values: np.ndarray) -> np.ndarray:
    """Coarsen a minimum, which would disclose one sample's measurement. Zero stays zero."""
    return np.ldexp(np.sign(values), np.frexp(values)[1] - 1)


def _search_minimum(objective: Callable[[np.ndarray], np.ndarray], start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Run one golden-section search for each element. `best` is always the inner point nearer to `end`."""
    best = start + _INVERSE_GOLDEN_RATIO * (end - start)
    best_value = objective(best)
    for _ in range(_SEARCH_ITERATION_COUNT):
        trial = end + _INVERSE_GOLDEN_RATIO * (start - end)
        trial_value = objective(trial)
        is_better = trial_value < best_value
        start = np.where(is_better, start, end)
        end = np.where(is_better, best, trial)
        best = np.where(is_better, trial, best)
        best_value = np.where(is_better, trial_value, best_value)
    return best


@storable("Scale")
class Scale(Step):
    """Give each feature mean 0 and variance 1 over the observed entries of the training samples.

    Parameters
    ----------
    center
        Subtract the mean. Sparse input stays sparse only if this is False.
    max_value
        Clip the result to the range from `-max_value` to `max_value`.

    Attributes
    ----------
    mean_
        (n_features,) the values that are subtracted: zeros without `center`.
    scale_
        (n_features,) the standard deviation with divisor n, or 1 for a constant feature.
    """

    _squares_values = True
    mean_: np.ndarray
    scale_: np.ndarray

    def __init__(self, *, center: bool = True, max_value: float | None = None) -> None:
        self.center = center
        self.max_value = max_value

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_number("max_value", self.max_value, 0, strict=True)
        mean, variance = _matrix.reduce_columns(matrix, _matrix.compute_moments)
        self.mean_ = mean if self.center else np.zeros_like(mean)
        self.scale_ = np.where(variance > 0, np.sqrt(variance), 1)

    def _compute_output(self, matrix: Any) -> Any:
        limit = float(np.finfo(matrix.dtype).max) if self.max_value is None else self.max_value

        def scale_entries(entries: np.ndarray, columns: Any) -> np.ndarray:
            return ((entries - self.mean_[columns]) / self.scale_[columns]).clip(-limit, limit)

        if self.center or not sparse.issparse(matrix):
            return _matrix.map_columns(matrix, scale_entries)
        result = matrix.copy()
        result.data[:] = scale_entries(result.data, result.indices)
        return result


_FILL_STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "median": _matrix.compute_median,
    "mean": lambda chunk: _matrix.compute_moments(chunk)[0],
    "minimum": lambda chunk: np.fmin.reduce(chunk, axis=0),
    "half_minimum": lambda chunk: _matrix.compute_min_positive(chunk) / 2,
    "zero": lambda chunk: np.zeros(chunk.shape[1]),
}


@storable("Impute")
class Impute(Step):
    """Fill each feature's missing entries with one statistic of the training samples.

    An all-NaN row lacks the modality, and stays NaN. Sparse input stays sparse, and its zeros are observed values.

    Parameters
    ----------
    strategy
        "median", "mean", "minimum", "zero", or "half_minimum": half the smallest positive value, for raw intensities
        that are missing because they are below the limit of detection.

    Attributes
    ----------
    fill_
        (n_features,) the fill values, 0 for a feature whose statistic is undefined.
    """

    fill_: np.ndarray

    def __init__(self, strategy: Strategy = "median") -> None:
        self.strategy = strategy

    @property
    def _positive_only(self) -> bool:  # type: ignore[override]
        return self.strategy == "half_minimum"

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        check_choice("strategy", self.strategy, list(_FILL_STATISTICS))
        if self._positive_only:
            self._check_non_negative(matrix, "'half_minimum' is for raw intensities, so choose 'minimum'")
        self.fill_ = np.nan_to_num(_matrix.reduce_columns(matrix, _FILL_STATISTICS[self.strategy]), posinf=0.0)

    def _compute_output(self, matrix: Any) -> Any:
        result = matrix.copy()
        is_measured = _matrix.find_measured_rows(matrix)
        if sparse.issparse(result):
            mask = np.isnan(result.data) & np.repeat(is_measured, np.diff(result.indptr))
            result.data[mask] = self.fill_[result.indices[mask]]
        else:
            np.copyto(result, self.fill_, where=np.isnan(result) & is_measured[:, None])
        return result
