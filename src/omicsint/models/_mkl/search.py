"""Validation scores of the published methods' SVMs on the inner splits.

In shapes, M counts kernels, D builders, P one-vs-rest problems, n samples, m validation samples and K outputs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsint._calibration.stacking import fit_slopes
from omicsint._model_selection.splits import Splits
from omicsint._solvers.mkl import BinaryFit, fit_binary
from omicsint._solvers.svm import solve_svm_path
from omicsint._targets.base import Likelihood, Target
from omicsint.kernels._gram import GramMatrixBuilder, GramNormalization, Supervision
from omicsint.kernels._kernel_map import KernelMap
from omicsint.kernels._specification import BaseKernelSpec, get_builders
from omicsint.models._mkl.operators import iter_split_grams

PerSplit = list[np.ndarray]
"""One array for each split: the same object each time, unless a kernel reads labels."""


@dataclass
class KernelSearch:
    """The inner cross-validation of one fit."""

    target: Target
    signs: np.ndarray
    """(P, n), the labels of the SVMs."""
    sample_weight: np.ndarray
    splits: Splits
    likelihood: Likelihood
    get_supervisions: Callable[[GramMatrixBuilder], list[Supervision]]
    """Returns a builder's supervision in each split."""
    solver_params: dict[str, Any]
    """`method`, `loss` and `tol`, for the methods that learn their weights."""
    parameter_name: str
    """The regularisation parameter that is tuned: "C" or "penalty"."""

    def iter_grams(self, spec: BaseKernelSpec) -> Iterator[PerSplit]:
        """Yield each candidate's matrices."""
        for fits in iter_split_grams(spec, self.get_supervisions(spec.builder)):
            yield [gram for gram, _ in fits] * (len(self.splits) // len(fits))

    def score_path(self, stacks: PerSplit, weights: np.ndarray | None, values: Sequence[float]) -> np.ndarray:
        """Return the validation log-likelihood ratio at each value of `parameter_name`."""
        scores = []
        for stack, train, validation, kernel_weights, coefs in self._iter_fits(stacks, weights, values):
            active = np.flatnonzero(kernel_weights.any(axis=(0, 1)))
            decisions = np.swapaxes(sum(kernel_weights[..., m, None] * (coefs @ stack[m]) for m in active), -1, -2)
            center = self.target.take(train).get_sample_weights()[None] @ decisions[:, train]
            scores.append(decisions[:, validation] - center)
        return self.compute_gains(to_class_scores(np.concatenate(scores, axis=1)))

    def predict_contributions(
        self, stacks: PerSplit, weights: np.ndarray | None, value: float, specs: Sequence[BaseKernelSpec]
    ) -> np.ndarray:
        """Return the (D, m, K) contributions of the builders to the validation scores."""
        scores = []
        for stack, train, validation, (kernel_weights,), (coefs,) in self._iter_fits(stacks, weights, [value]):
            pairs = sum_by_builder(stack, kernel_weights.T[:, :, None] * coefs, specs).items()
            scores.append([(term - self.compute_center(term, builder, train))[validation] for builder, term in pairs])
        return to_class_scores(np.concatenate(scores, axis=1))

    def _iter_fits(
        self, stacks: PerSplit, weights: np.ndarray | None, values: Sequence[float]
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each split's stack, indices, (n_values, P, M) kernel weights and (n_values, P, n) coefficients."""
        shape = len(values), len(self.signs)
        warm_starts: dict[tuple[int, int], BinaryFit] = {}
        for split, (stack, train) in enumerate(zip(stacks, self.splits.train, strict=True)):
            kernel_weights = np.zeros((*shape, len(stack)))
            coefs = np.zeros((*shape, len(self.target)))
            if weights is not None:
                if split == 0 or stack is not stacks[split - 1]:
                    fused = np.tensordot(weights, stack, 1)
                train_gram = fused[np.ix_(train, train)]
                kernel_weights[:] = weights
                for k, signs in enumerate(self.signs):
                    coefs[:, k, train] = solve_svm_path(train_gram, signs[train], self.sample_weight[train], values)[0]
            else:
                for v, k in np.ndindex(shape):
                    start = warm_starts.get((v, k), warm_starts.get((v - 1, k)))
                    params: dict[str, Any] = {**self.solver_params, self.parameter_name: values[v], "start": start}
                    fit = fit_binary(stack, self.signs[k], sample_weight=self.sample_weight, rows=train, **params)
                    warm_starts[v, k] = fit
                    kernel_weights[v, k] = fit.weights
                    coefs[v, k] = fit.coef
            yield stack, train, self.splits.validation[split], kernel_weights, coefs

    def make_maps(
        self,
        specs: Sequence[BaseKernelSpec],
        stack: np.ndarray,
        normalizations: Sequence[GramNormalization],
        coefs: np.ndarray,
    ) -> dict[str, KernelMap]:
        """Return each builder's contribution as a function of new samples, from (M, P, n) coefficients of `stack`."""
        maps = {}
        for builder, decisions in sum_by_builder(stack, coefs, specs).items():
            active = [m for m, spec in enumerate(specs) if spec.builder is builder and coefs[m].any()]
            expansions = [normalizations[m].make_expansion(coefs[m].T) for m in active]
            if expansions:
                expansions[0].bias -= self.compute_center(decisions, builder, np.arange(len(self.target)))
            maps[builder.name] = builder.make_map(expansions, coefs.shape[1])
        return maps

    def compute_center(self, decisions: np.ndarray, builder: GramMatrixBuilder, train: np.ndarray) -> np.ndarray:
        """Return the mean of the class means. It replaces the SVM's intercept, which cannot be split by modality."""
        indices = np.intersect1d(train, builder.present_indices)
        return self.target.take(indices).get_sample_weights() @ decisions[indices]

    def compute_gains(self, scores: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratios of (C, m, K) validation scores after calibration."""
        scores = scores / (scores.std(axis=(1, 2), keepdims=True) + 1e-9)
        slopes, offsets = fit_slopes(self.likelihood, scores, np.ones(scores.shape[1], dtype=bool))
        return self.likelihood.compute_log_likelihood_ratio(slopes[:, None, None] * (scores + offsets[:, None]))


def to_class_scores(decisions: np.ndarray) -> np.ndarray:
    """Convert (..., P) decision values to (..., K) scores."""
    return decisions * [-0.5, 0.5] if decisions.shape[-1] == 1 else decisions


def sum_by_builder(
    stack: np.ndarray, coefs: np.ndarray, specs: Sequence[BaseKernelSpec]
) -> dict[GramMatrixBuilder, np.ndarray]:
    """Return each builder's (n, P) contribution to the decision values, from the kernels' (M, P, n) coefficients."""
    contributions = {builder: np.zeros(coefs[0].T.shape) for builder in get_builders(specs)}
    for m in np.flatnonzero(coefs.any(axis=(1, 2))).tolist():
        contributions[specs[m].builder] += stack[m] @ coefs[m].T
    return contributions
