"""The convex problem that SimpleMKL, SEMKL and DALMKL share, and its duality gap.

With kernel weights η ≥ 0 and K = Σ η_m K_m, let

    G(η) = min over f, b of  Σ_i cost_i loss(y_i (f(x_i) + b)) + ‖f‖²_K / 2.

SimpleMKL and SEMKL minimise G subject to Σ η = C, where the SVM's dual value is J = C·G. DALMKL minimises
G + penalty² Σ η / 2, whose minimum is that of Σ loss + penalty Σ ‖f_m‖. With f = K a, the gradient of G is −q / 2 for
q_m = a'K_m a.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from omicsint._solvers.stack import KernelStack


@dataclass(frozen=True)
class Iterate:
    """A classifier with training decision values `eta @ products + intercept`, and bounds on the optimum."""

    eta: np.ndarray  # (M,) unnormalised kernel weights
    dual: np.ndarray  # (n,) signed dual variables a
    intercept: float
    products: np.ndarray  # (M, n) K_m a
    squared_norms: np.ndarray  # (M,) q
    decision_scale: float  # The factor on the decision values at which `primal_value` was computed
    primal_value: float
    dual_value: float  # At a feasible point, so a lower bound

    @property
    def gap(self) -> float:
        """The duality gap, relative to the primal value."""
        return max(1 - self.dual_value / self.primal_value, 0.0) if self.primal_value > 0 else 0.0


@dataclass(frozen=True)
class MKLProblem:
    """Kernels, labels of ±1 with both present, positive costs, and either `C` or `penalty`."""

    stack: KernelStack
    signs: np.ndarray
    costs: np.ndarray
    C: float = np.nan
    penalty: float = np.nan
    loss: str = "hinge"

    @cached_property
    def is_penalized(self) -> bool:
        """Whether Σ η is penalised, and not fixed at `C`."""
        return not np.isnan(self.penalty)

    @cached_property
    def null_solution(self) -> tuple[np.ndarray, float]:
        """The dual variables and intercept of the best constant classifier."""
        positive = self.costs[self.signs > 0].sum()
        negative = self.costs[self.signs < 0].sum()
        if self.loss == "hinge":
            return self._make_feasible(self.signs * self.costs), float(np.sign(positive - negative))
        return self.costs * ((self.signs > 0) - positive / (positive + negative)), float(np.log(positive / negative))

    def compute_loss(self, decision: np.ndarray | float) -> float:
        """Return the cost-weighted sum of the losses at the decision values."""
        margins = self.signs * decision
        return float(self.costs @ (np.maximum(1 - margins, 0) if self.loss == "hinge" else np.logaddexp(0, -margins)))

    def compute_initial_scale(self, weights: np.ndarray) -> float:
        """Return Σ η if it is fixed, and otherwise its optimum for mutually orthogonal samples."""
        if not self.is_penalized:
            return self.C
        mean_diagonal = float(weights @ self.stack.get_diagonals().mean(axis=1))
        return float(np.sqrt(len(self.signs) / mean_diagonal) if mean_diagonal > 0 else 1.0) / self.penalty

    def make_iterate(self, eta: np.ndarray, dual: np.ndarray, intercept: float) -> Iterate:
        """Compute the primal and dual bounds of any classifier, however inexact."""
        products = self.stack.multiply_vector(dual)
        squared_norms = np.maximum(products @ dual, 0)
        decision = eta @ products + intercept

        def compute_primal_value(scale: float) -> float:
            term = self.penalty * eta @ np.sqrt(squared_norms) if self.is_penalized else scale * eta @ squared_norms / 2
            return self.compute_loss(scale * decision) + scale * float(term)

        scales = [1.0]
        if self.loss == "hinge":
            # At a large cost, margins that are rounded to below 1 would dominate the primal value.
            margins = self.signs * decision
            scales.append((1 + 1e-15) / float(margins[margins > 0.99].min(initial=1)))
        primal_value, scale = min((compute_primal_value(scale), scale) for scale in scales)
        dual_value = self._compute_dual_value(dual, squared_norms)
        if self.is_penalized:
            null_intercept = self.null_solution[1]
            null_value = self.compute_loss(null_intercept)
            if null_value <= primal_value:
                return Iterate(0 * eta, dual, null_intercept, products, squared_norms, 1.0, null_value, dual_value)
        return Iterate(eta, dual, intercept, products, squared_norms, scale, primal_value, dual_value)

    def _make_feasible(self, dual: np.ndarray) -> np.ndarray:
        """Clip `dual` to its box, and scale down the class with the larger sum so that the total is zero."""
        alpha = (self.signs * dual).clip(0, self.costs)
        is_positive = self.signs > 0
        sums = np.array([alpha[~is_positive].sum(), alpha[is_positive].sum()])
        return self.signs * alpha * (sums.min() / np.maximum(sums, 1e-300))[is_positive.astype(np.intp)]

    def _compute_dual_value(self, dual: np.ndarray, squared_norms: np.ndarray) -> float:
        feasible = self._make_feasible(dual)
        if np.abs(feasible - dual).max() > 1e-11 * np.abs(dual).max():
            squared_norms = self.stack.multiply_vector(feasible) @ feasible
        alpha = np.abs(feasible)
        max_squared_norm = max(float(squared_norms.max()), 0.0)
        if not self.is_penalized:
            return float(alpha.sum() - self.C * max_squared_norm / 2)
        alpha *= self.penalty / max(np.sqrt(max_squared_norm), self.penalty)
        if self.loss == "hinge":
            return float(alpha.sum())
        fractions = np.minimum(alpha / self.costs, 1)
        return float(self.costs @ (entr(fractions) + entr(1 - fractions)))
