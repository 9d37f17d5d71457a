"""The published methods' SVMs on low-rank kernels, for cohorts too large for exact ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from omicsint._model_selection.selection import select_simplest_within_tolerance
from omicsint._model_selection.splits import subsample_stratified
from omicsint._solvers.mkl import fit_binary
from omicsint._solvers.primal import PrimalSolution, solve_primal
from omicsint.kernels._gram import GramMatrixBuilder
from omicsint.kernels._kernel_map import KernelMap
from omicsint.kernels._landmarks import NystromApproximation
from omicsint.kernels._specification import BaseKernelSpec, get_builders, select_builder_kernels
from omicsint.kernels._weights import fuse_weights
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import make_supervisions
from omicsint.models._mkl.search import KernelSearch, to_class_scores
from omicsint.models._mkl.settings import TuningResult, make_search_table

MAX_PATH_SAMPLES = 10_000
"""The costs are compared on at most this many training samples."""


def fit_kernel_weights(search: KernelSearch, tuned: TuningResult) -> tuple[np.ndarray, np.ndarray]:
    """Return one weight for each tuned kernel, averaged over the classes, and the kernels' RV coefficients."""
    stack = np.array([next(search.iter_grams(spec))[0] for spec in tuned.specs])
    weights = tuned.weights
    if weights is None:
        params: dict[str, Any] = {**search.solver_params, "C": tuned.value, "sample_weight": search.sample_weight}
        fits = [fit_binary(stack, signs, rows=search.splits.train[0], **params) for signs in search.signs]
        weights = np.mean([fit.weights for fit in fits], axis=0)
    return weights, fuse_weights(stack, method="statis").similarity


@dataclass
class LowRankKernels:
    """Each builder's weighted sum of kernels at low rank, fitted on the samples `train`."""

    specs: list[BaseKernelSpec]
    weights: np.ndarray
    approximations: dict[GramMatrixBuilder, NystromApproximation]
    train: np.ndarray

    @classmethod
    def fit(
        cls, context: FitContext, specs: list[BaseKernelSpec], weights: np.ndarray, train: np.ndarray, rank: int
    ) -> Self:
        """Find each builder's landmarks, for `specs` with one candidate each."""
        approximations = {}
        for builder in get_builders(specs):
            (supervision,) = make_supervisions(context, builder, [train])
            kernels = select_builder_kernels(specs, weights, builder)
            approximations[builder] = NystromApproximation.fit(builder, kernels, supervision, rank, context.rng)
        return cls(specs, weights, approximations, train)

    def get_scores(self, rows: np.ndarray | slice = slice(None)) -> list[np.ndarray]:
        """Return each builder's component scores for the samples `rows`."""
        return [approximation.scores[rows] for approximation in self.approximations.values()]

    def solve_svms(self, blocks: list[np.ndarray], *args: Any, **kwargs: Any) -> PrimalSolution:
        """Call `solve_primal` on `blocks` from `get_scores`, with the kernels' weights summed by builder."""
        sums = np.array([self.weights @ [spec.builder is b for spec in self.specs] for b in self.approximations])
        variances = [approximation.variances for approximation in self.approximations.values()]
        return solve_primal(blocks, variances, sums, *args, **kwargs)


@dataclass
class LowRankSearch:
    """The SVMs on `kernels`, for a `search` that has one split."""

    search: KernelSearch
    kernels: LowRankKernels

    def tune_cost(self, costs: Sequence[float], tol: float) -> tuple[TuningResult, PrimalSolution]:
        """Select the cost, and fit the SVMs with it on the split's training samples."""
        specs = self.kernels.specs
        fits = self._fit_path(costs)
        blocks = self.kernels.get_scores(self.search.splits.validation[0])
        decisions = np.array([sum(map(np.matmul, blocks, fit.coefs)) + fit.intercept for fit in fits])
        gains = self.search.compute_gains(to_class_scores(decisions))
        best = select_simplest_within_tolerance((gain, index) for index, gain in enumerate(gains))
        solution = self.fit_svms(costs[best], tol, fits[best])
        terms = zip(self.kernels.approximations, blocks, solution.coefs, strict=True)
        contributions = np.array([block @ coef + self._compute_bias(builder, coef) for builder, block, coef in terms])
        table = make_search_table([[spec.kernel for spec in specs]], "C", costs, gains)
        return TuningResult(specs, self.kernels.weights, costs[best], to_class_scores(contributions), table), solution

    def _fit_path(self, values: Sequence[float]) -> list[PrimalSolution]:
        strata = self.search.target.get_strata()
        train = self.kernels.train
        rows = subsample_stratified(train, strata, MAX_PATH_SAMPLES, np.random.default_rng(0))
        # Each stratum of the subsample keeps its share of the total cost.
        shares = np.bincount(strata[train], self.search.sample_weight[train]) / len(train)
        costs = len(rows) * shares[strata[rows]] / np.bincount(strata[rows])[strata[rows]]
        blocks = self.kernels.get_scores(rows)
        fits: list[PrimalSolution] = []
        for value in values:
            start = fits[-1] if fits else None
            fits.append(
                self.kernels.solve_svms(blocks, self.search.signs[:, rows], value * costs, tol=1e-2, start=start)
            )
        return fits

    def fit_svms(self, cost: float, tol: float, start: PrimalSolution | None = None) -> PrimalSolution:
        """Return the SVMs on all of `kernels.train`."""
        costs = cost * self.search.sample_weight * np.isin(np.arange(len(self.search.target)), self.kernels.train)
        return self.kernels.solve_svms(self.kernels.get_scores(), self.search.signs, costs, tol=tol, start=start)

    def make_maps(self, solution: PrimalSolution) -> dict[str, KernelMap]:
        """Return each builder's contribution to the decision values, as a function of new samples."""
        return {
            builder.name: approximation.kernel_map.compose_affine(coef, self._compute_bias(builder, coef))
            for (builder, approximation), coef in zip(self.kernels.approximations.items(), solution.coefs, strict=True)
        }

    def _compute_bias(self, builder: GramMatrixBuilder, coef: np.ndarray) -> np.ndarray:
        decisions = self.kernels.approximations[builder].scores @ coef.astype(np.float32)
        return -self.search.compute_center(decisions, builder, self.kernels.train)
