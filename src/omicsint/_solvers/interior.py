"""A primal-dual interior-point method for the hinge loss.

It updates the classifier and the kernel weights jointly, so it does not need the SVM's solution to be unique or well
conditioned. Each iteration factors an n × n matrix.

The dual problem is to maximise Σ α − C·level subject to 0 ≤ α ≤ costs, α'y = 0 and q_m / 2 ≤ level. With a penalty,
level is fixed at penalty² / 2. The multipliers of the last constraints are the kernel weights.
"""

import numpy as np

from omicsint._solvers.problem import Iterate, MKLProblem
from omicsint._solvers.quadratic import ZeroSumSystem, compute_cholesky, solve_definite


def solve_interior_point(problem: MKLProblem, tol: float, max_iter: int) -> tuple[Iterate, int]:
    """Take Mehrotra predictor-corrector steps to a gap of `tol`. Return the best iterate and the iteration count."""
    state = _PrimalDualState(problem)
    best = iterate = state.make_iterate()
    n_iter = 0
    while n_iter < max_iter and state.slacks @ state.multipliers > 1e-15 * best.primal_value:
        state.take_step(iterate)
        iterate = state.make_iterate()
        n_iter += 1
        best = min(iterate, best, key=lambda candidate: candidate.gap)
        if iterate.gap <= tol:
            pruned = state.make_iterate(prune=True)
            if pruned.gap <= tol:
                return pruned, n_iter
    return best, n_iter


class _PrimalDualState:
    """`slacks` concatenates α, costs − α and level − q / 2. The last M `multipliers` are η."""

    def __init__(self, problem: MKLProblem) -> None:
        self.problem = problem
        weights = np.full(len(problem.stack), 1 / len(problem.stack))
        eta = weights * problem.compute_initial_scale(weights)
        dual = problem.null_solution[0] / 2
        max_squared_norm = max(float((problem.stack.multiply_vector(dual) @ dual).max()), 0.0)
        alpha = np.abs(dual)
        barrier = (alpha.sum() + eta.sum() * max_squared_norm) / len(alpha)
        kernel_slack = float(max(max_squared_norm, barrier / eta[0]))
        self.level = problem.penalty**2 / 2 if problem.is_penalized else kernel_slack + max_squared_norm / 2
        self.intercept = 0.0
        self.slacks = np.concatenate([alpha, problem.costs - alpha, np.full(len(eta), kernel_slack)])
        self.multipliers = np.concatenate([barrier / self.slacks[: -len(eta)], eta])

    def make_iterate(self, *, prune: bool = False) -> Iterate:
        """Return the current classifier; with `prune`, without the kernels whose weights converge to zero."""
        n = len(self.problem.signs)
        eta = self.multipliers[2 * n :]
        if prune:
            pruned = eta * (eta / eta.max() >= self.slacks[2 * n :] / max(self.level, self.slacks[2 * n :].min()))
            eta = pruned * (eta.sum() / pruned.sum()) if pruned.any() else eta
        return self.problem.make_iterate(eta, self.problem.signs * self.slacks[:n], self.intercept)

    def take_step(self, iterate: Iterate) -> None:
        """Take one step from the current `iterate`."""
        signs = self.problem.signs
        lower = slice(len(signs))
        upper = slice(len(signs), 2 * len(signs))
        kernels = slice(2 * len(signs), None)
        eta = self.multipliers[kernels]
        ratios = self.multipliers / self.slacks
        system = ZeroSumSystem(self.problem.stack.sum_kernels(eta), ratios[lower] + ratios[upper])
        schur = system.compute_bilinear_form(iterate.products) + np.diag(1 / ratios[kernels])
        scaling = 1 / np.sqrt(schur.diagonal())
        factor = compute_cholesky(schur * scaling * scaling[:, None])
        eta_per_level = scaling * solve_definite(factor, scaling)
        margins = signs * (eta @ iterate.products + self.intercept)
        margin_residual = margins - 1 - self.multipliers[lower] + self.multipliers[upper]
        level_residual = iterate.squared_norms / 2 + self.slacks[kernels] - self.level

        def solve_direction(target: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float, float]:
            """Solve the linearised KKT conditions for a change of `target` in `slacks * multipliers`.

            The last value is the step size, at most 2, at which a slack or multiplier reaches zero.
            """
            scaled_target = target / self.slacks
            rhs = signs * (scaled_target[lower] - scaled_target[upper] - margin_residual)
            reduced_rhs = iterate.products @ system.solve(rhs)[0] + target[kernels] / eta + level_residual
            d_eta = scaling * solve_definite(factor, scaling * reduced_rhs)
            d_level = 0.0 if self.problem.is_penalized else float(d_eta.sum() / eta_per_level.sum())
            d_eta -= d_level * eta_per_level
            d_dual, d_intercept = system.solve(rhs - d_eta @ iterate.products)
            d_slacks = np.hstack([signs * d_dual, -signs * d_dual, target[kernels] / eta - d_eta / ratios[kernels]])
            d_multipliers = scaled_target - ratios * d_slacks
            d_multipliers[kernels] = d_eta
            max_step = 1 / max(0.5, (-d_slacks / self.slacks).max(), (-d_multipliers / self.multipliers).max())
            return d_slacks, d_multipliers, d_intercept, d_level, float(max_step)

        complementarity = self.slacks * self.multipliers
        d_slacks, d_multipliers, _, _, max_step = solve_direction(-complementarity)
        step = min(1, max_step)
        predicted_gap = (self.slacks + step * d_slacks) @ (self.multipliers + step * d_multipliers)
        centering = np.clip((predicted_gap / complementarity.sum()) ** 2, 0.1, 0.9)
        target = centering * complementarity.mean() - complementarity - step * d_slacks * d_multipliers
        d_slacks, d_multipliers, d_intercept, d_level, max_step = solve_direction(target)
        step = min(1, 0.95 * max_step)
        self.slacks = self.slacks + step * d_slacks
        self.multipliers = self.multipliers + step * d_multipliers
        self.intercept += step * d_intercept
        self.level += step * d_level
