"""The least-squares kernel machine of the method "evidence", for any `Target` and `Likelihood`.

Each kernel has its own machines, one for each candidate and cost, which are averaged by validation likelihood; and the
kernels' averages are stacked. That cancels each kernel's own nuisance variation. One more machine, on the weighted sum
of the kernels, finds what shows only across them. The model averages the two, again by likelihood.

In shapes, M counts kernels, C a kernel's candidates, R costs, Q decision rules, S splits, n samples, m validation
samples and K outputs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from omicsint._calibration import stacking
from omicsint._calibration.averaging import calibrate_candidates
from omicsint._engine.operators import KernelOperator
from omicsint._engine.ridge_path import RidgePath, count_axes, fit_ridge_paths
from omicsint._model_selection.selection import ToleranceSelector, select_simplest_within_tolerance
from omicsint._model_selection.splits import Splits
from omicsint._runtime.backend import Array, to_numpy
from omicsint._targets.base import Likelihood, Target
from omicsint.models._mkl.operators import SumOperator

LEAST_SQUARES_COSTS = (0.03, 0.3, 3.0, 30.0, 300.0)
TUNING_NULL_GAIN = 2.0
"""The validation log-likelihood ratio, in nats, that tuning a kernel reaches on pure noise."""
MIN_KERNEL_GAIN = 0.1
"""It is added to each kernel's gain, so that the weights are equal if no kernel is informative."""
MIN_SHARE_RATIO = 0.05
"""A candidate is dropped if its share is below this fraction of the largest, as each costs time in prediction."""
MAX_BATCH_ENTRIES = 2**24
"""Candidates are fitted together until their matrices and Krylov bases have this many entries."""


class Option(NamedTuple):
    """A kernel's candidate that may enter the fused kernel, and its validation log-likelihood ratio."""

    candidate_index: int
    operator: KernelOperator
    gain: float


class KernelScores(NamedTuple):
    """The average of one kernel's machines, and the candidates that may represent it in the fused kernel."""

    factors: np.ndarray
    """(C, R, Q), which multiply the engine's scores."""
    logits: np.ndarray
    """(m, K), calibrated."""
    scores: np.ndarray
    """`logits` without their offsets, which the model's calibrator fits again."""
    options: list[Option]
    is_present: np.ndarray


@dataclass
class KernelMachine:
    """What the validation samples determined. `fit_coefficients` applies it to any training samples."""

    ridges: Sequence[float]
    kernel_factors: list[np.ndarray]
    """For each kernel, the (C, R, Q) factors of its own machines."""
    selected: list[int]
    """For each kernel, the index of its candidate in the fused kernel."""
    weights: np.ndarray
    """(M,), the weights of those."""
    fused_factors: np.ndarray
    """(1, R, Q)."""
    fused_share: float
    gain: float
    """The validation log-likelihood ratio."""

    def get_candidate_indices(self, kernel: int) -> list[int]:
        """Return the sorted indices of the candidates of `kernel` that the model uses."""
        is_used = self.kernel_factors[kernel].any(axis=(1, 2))
        return sorted({self.selected[kernel], *np.flatnonzero(is_used).tolist()})

    def fit_coefficients(
        self,
        operators: Sequence[Sequence[KernelOperator]],
        is_present: Sequence[np.ndarray],
        target: Target,
        splits: Splits,
    ) -> list[Array]:
        """Return each kernel's (C, S, K, n) coefficients, given `operators` for its `get_candidate_indices`."""
        coefs = []
        positions = []
        for m, (candidates, mask) in enumerate(zip(operators, is_present, strict=True)):
            indices = self.get_candidate_indices(m)
            path = _fit_path(candidates, mask, target, splits, self.ridges)
            coefs.append(path.compute_expansions(self.kernel_factors[m][indices])[0])
            positions.append(indices.index(self.selected[m]))
        fused = SumOperator(
            [row[index] for row, index in zip(operators, positions, strict=True)], self.weights.tolist()
        )
        path = _fit_path([fused], np.any(is_present, axis=0), target, splits, self.ridges)
        (fused_coef,), _ = path.compute_expansions(self.fused_factors)
        for coef, position, weight in zip(coefs, positions, fused.weights, strict=True):
            coef[position] += weight * fused_coef
        return coefs


class MachineSearch(NamedTuple):
    """A tuned machine, and how it fared on the validation samples."""

    machine: KernelMachine
    contributions: np.ndarray
    """(M, m, K)."""
    settings: list[list[int]]
    """The candidate indices of each fused kernel that was scored."""
    gains: np.ndarray
    """(n_settings, R)."""
    cost: float
    """That of the best machine on the fused kernel."""


@dataclass
class RidgeSearch:
    """Kernel ridge regression on the inner splits. The squared errors have the weight `cost` against ‖f‖²."""

    target: Target
    splits: Splits
    likelihood: Likelihood
    costs: Sequence[float]

    @property
    def ridges(self) -> list[float]:
        """The engine's penalties, which correspond to `costs` for a kernel whose mean diagonal is one."""
        return [1 / (cost * len(self.target)) for cost in self.costs]

    def fuse_kernels(self, kernels: Sequence[KernelScores]) -> MachineSearch:
        """Select the best sum of the kernels' options, and average its machines with the stack of their own."""
        is_present = np.any([kernel.is_present for kernel in kernels], axis=0)
        settings = list(product(*(kernel.options for kernel in kernels)))
        setting_gains = []
        selector: ToleranceSelector[tuple] = ToleranceSelector()
        for setting in settings:
            fused = SumOperator([option.operator for option in setting], compute_weights(setting).tolist())
            path = _fit_path([fused], is_present, self.target, self.splits, self.ridges)
            slopes, _, logits, gains = self.calibrate_path(path, is_present)
            setting_gains.append(gains[0].max(1))
            selector.add_candidate(gains.max(), (setting, path, slopes, logits, gains))
        setting, path, slopes, logits, gains = selector.selected_candidate
        shares = softmax(stacking.AVERAGING_POWER * gains)
        own_logits = np.array([kernel.logits for kernel in kernels])
        stacking_weights = stacking.fit_stacking_weights(self.likelihood, own_logits)
        alternatives = np.array([np.tensordot(shares, logits, 3), np.tensordot(stacking_weights, own_logits, 1)])
        fused_share, stacked_share = stacking.compute_averaging_weights(self.likelihood, alternatives)

        weights = compute_weights(setting)
        fused_factors = fused_share * shares * slopes
        fused_coef = path.compute_expansions(fused_factors)[0]
        contributions = stacked_share * stacking_weights[:, None, None] * [kernel.scores for kernel in kernels]
        for total, option, kernel, weight in zip(contributions, setting, kernels, weights, strict=True):
            decisions = to_numpy(option.operator.multiply(fused_coef))[0]
            decisions -= compute_centers(decisions, kernel.is_present, self.target, self.splits)[..., None]
            total += weight * np.hstack([decisions[s][:, rows] for s, rows in enumerate(self.splits.validation)]).T
        machine = KernelMachine(
            ridges=self.ridges,
            kernel_factors=[stacked_share * w * k.factors for w, k in zip(stacking_weights, kernels, strict=True)],
            selected=[option.candidate_index for option in setting],
            weights=weights,
            fused_factors=fused_factors,
            fused_share=float(fused_share),
            gain=float(
                self.likelihood.compute_log_likelihood_ratio(
                    np.tensordot([fused_share, stacked_share], alternatives, 1)
                )
            ),
        )
        cost = select_simplest_within_tolerance(zip(gains[0].max(1), self.costs, strict=True))
        indices = [[option.candidate_index for option in setting] for setting in settings]
        return MachineSearch(machine, contributions, indices, np.array(setting_gains), cost)

    def calibrate_path(self, path: RidgePath, is_present: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the (C, R, Q) slopes, the (C, R, Q, m, K) raw and calibrated scores, and the (C, R, Q) gains."""
        scores = path.predict_validation(self.splits)
        mask = is_present[self.splits.validation_indices]
        slopes, _, logits = calibrate_candidates(scores.reshape(-1, *scores.shape[3:]), self.likelihood, mask)
        gains = self.likelihood.compute_log_likelihood_ratio(logits)
        shape = scores.shape[:3]
        return slopes.reshape(shape), scores * mask[:, None], logits.reshape(scores.shape), gains.reshape(shape)


@dataclass
class CandidateSearch:
    """The machines on one kernel's candidates. Its options are all of those for a `grid`, and otherwise the best."""

    search: RidgeSearch
    is_present: np.ndarray
    grid: bool = False
    gains: list[float] = field(default_factory=list, init=False)
    """Each candidate's validation log-likelihood ratio at its best cost."""
    _results: list[tuple[np.ndarray, ...]] = field(default_factory=list, init=False)
    _options: list[Option] = field(default_factory=list, init=False)
    _selector: ToleranceSelector[Option] = field(default_factory=ToleranceSelector, init=False)

    def add_candidates(self, operators: Iterable[KernelOperator]) -> Self:
        """Score `operators`, in batches of about `MAX_BATCH_ENTRIES`."""
        n_samples = len(self.search.target)
        n_basis_rows = 16 * len(self.search.splits) * count_axes(self.search.target)  # With the engine's copies.
        batch: list[KernelOperator] = []
        for operator in operators:
            batch.append(operator)
            if sum(n_samples * (n_samples * op.diagonal.shape[1] + n_basis_rows) for op in batch) >= MAX_BATCH_ENTRIES:
                self._score_batch(batch)
                batch = []
        if batch:
            self._score_batch(batch)
        return self

    def _score_batch(self, batch: list[KernelOperator]) -> None:
        search = self.search
        path = _fit_path(batch, self.is_present, search.target, search.splits, search.ridges)
        for operator, *result in zip(batch, *search.calibrate_path(path, self.is_present), strict=True):
            option = Option(len(self.gains), operator, float(result[-1].max()))
            self.gains.append(option.gain)
            self._results.append(tuple(result))
            self._selector.add_candidate(option.gain, option)
            if self.grid:
                self._options.append(option)

    @property
    def options(self) -> list[Option]:
        """The candidates that may represent the kernel in the fused kernel."""
        return self._options or [self._selector.selected_candidate]

    def average_machines(self) -> KernelScores:
        """Average over the candidates and costs by validation likelihood, and shrink a weak average to zero."""
        slopes, scores, logits, gains = map(np.array, zip(*self._results, strict=True))
        shares = softmax(stacking.AVERAGING_POWER * gains)
        totals = shares.sum((1, 2))
        shares[totals < MIN_SHARE_RATIO * totals.max()] = 0
        shares /= shares.sum()
        mean_logits = np.tensordot(shares, logits, 3)
        shrinkage = stacking.compute_shrinkage_factor(self.search.likelihood, mean_logits)
        factors = shrinkage * shares * slopes
        mean_scores = np.tensordot(factors, scores, 3)
        return KernelScores(factors, shrinkage * mean_logits, mean_scores, self.options, self.is_present)


def compute_weights(options: Sequence[Option]) -> np.ndarray:
    """Return kernel weights in proportion to the validation log-likelihood ratios, less that of pure noise."""
    weights = np.array([max(option.gain - TUNING_NULL_GAIN, 0) + MIN_KERNEL_GAIN for option in options])
    return weights / weights.sum()


def compute_centers(decisions: np.ndarray, is_present: np.ndarray, target: Target, splits: Splits) -> np.ndarray:
    """Return the (S, K) weighted means of (S, K, n) `decisions` over the training samples in `is_present`."""
    centers = np.zeros(decisions.shape[:2])
    for center, values, train in zip(centers, decisions, splits.train, strict=True):
        weights = target.take(train).get_sample_weights() * is_present[train]
        center[:] = values[:, train] @ weights / max(weights.sum(), 1e-300)
    return centers


def _fit_path(
    operators: Sequence[KernelOperator], is_present: np.ndarray, target: Target, splits: Splits, ridges: Sequence[float]
) -> RidgePath:
    return fit_ridge_paths(
        [operators], target, splits, is_present=[is_present], max_ranks=[len(target)], ridges=ridges
    )[0]
