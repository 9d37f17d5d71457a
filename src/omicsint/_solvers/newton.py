"""Projected Newton steps on the kernel weights η, and the inner problem G(η) with its Hessian for each loss."""

import numpy as np
from scipy.special import expit

from omicsint._solvers.problem import Iterate, MKLProblem
from omicsint._solvers.quadratic import ZeroSumSystem, minimize_nonnegative
from omicsint._solvers.stack import multiply_symmetric, take_submatrix
from omicsint._solvers.svm import run_libsvm


class HingeFit:
    """The SVM at `eta`: warm-started from `previous` if that converges quickly, and otherwise solved by libsvm."""

    def __init__(self, problem: MKLProblem, eta: np.ndarray, tol: float, previous: "InnerFit | None" = None) -> None:
        self.eta = eta
        self.tol = tol
        self._gram = problem.stack.sum_kernels(eta)
        self._system: ZeroSumSystem | None = None
        tol = max(tol / 20, 1e-9)
        solution = previous._warm_start(problem, self._gram, eta, tol) if isinstance(previous, HingeFit) else None
        self.dual, self.intercept, self.converged = solution or run_libsvm(
            self._gram, problem.signs, problem.costs, tol
        )
        self._free_indices = np.flatnonzero((self.dual != 0) & (np.abs(self.dual) < problem.costs))
        self.objective = float(np.abs(self.dual).sum() - self.dual @ multiply_symmetric(self._gram, self.dual) / 2)

    def compute_hessian(self, products: np.ndarray) -> np.ndarray:
        """Differentiate the conditions that keep the free support vectors on the margin."""
        if len(self._free_indices) < 2:
            return np.zeros((len(products), len(products)))
        gram = take_submatrix(self._gram, self._free_indices)
        self._system = ZeroSumSystem(gram, 1e-9 * gram.diagonal())
        return self._system.compute_bilinear_form(products[:, self._free_indices])

    def _warm_start(
        self, problem: MKLProblem, gram: np.ndarray, eta: np.ndarray, tol: float
    ) -> tuple[np.ndarray, float, bool] | None:
        """Solve for a nearby `gram` by projected steps, preconditioned by the factorisation from `compute_hessian`.

        libsvm has no warm start. These steps need not converge, so None is returned once the residual decays slowly.
        """
        if self._system is None or gram.diagonal().min() <= 0:
            return None
        lower = np.minimum(problem.signs * problem.costs, 0)
        upper = np.maximum(problem.signs * problem.costs, 0)
        scale = self.eta.sum() / eta.sum()
        dual = self.dual.copy()
        dual[self._free_indices] *= scale
        max_error = np.inf
        for n_steps in range(30):
            for _ in range(5):
                dual = dual.clip(lower, upper)
                is_free = (dual > lower) & (dual < upper)
                if not is_free.any():
                    return None
                dual[is_free] -= dual.sum() / is_free.sum()
                if (dual >= lower).all() and (dual <= upper).all():
                    break
            else:
                return None
            residual = problem.signs - multiply_symmetric(gram, dual)
            intercept = float(residual[is_free].mean())
            residual -= intercept
            is_movable = np.where(residual > 0, dual < upper, dual > lower)
            residual *= is_movable
            if np.abs(residual).max() <= tol / 2:
                return dual, intercept, True
            error = float(np.linalg.norm(residual))
            if error > max_error:
                return None
            max_error = 0.75 * max_error if n_steps else 2 * error
            direction = residual / gram.diagonal()
            direction[self._free_indices] = scale * self._system.solve(residual[self._free_indices])[0]
            direction *= is_movable
            direction[is_movable] -= direction.sum() / is_movable.sum()
            curvature = direction @ multiply_symmetric(gram, direction)
            if not curvature > 0:
                return None
            dual += direction * (direction @ residual / curvature)
        return None


class LogisticFit:
    """Kernel logistic regression at `eta`, by Newton steps that reuse a factorisation while the residual decays."""

    converged = True
    _system: ZeroSumSystem
    _curvature: np.ndarray  # Of the loss, when `_system` was factored
    _factored_eta: np.ndarray

    def __init__(self, problem: MKLProblem, eta: np.ndarray, tol: float, previous: "InnerFit | None" = None) -> None:
        self.eta = eta
        self.tol = tol
        gram = problem.stack.sum_kernels(eta)
        self.dual = self._decision = np.zeros(len(gram))  # The decision values exclude the intercept.
        self.intercept = problem.null_solution[1]
        self.objective = problem.compute_loss(self.intercept)
        last_error = 0.0  # Forces a factorisation in the first step.
        if isinstance(previous, LogisticFit):
            dual = previous.dual * (previous.eta.sum() / eta.sum())
            self._accept_if_lower(problem, dual, multiply_symmetric(gram, dual), previous.intercept)
            if np.abs(eta - previous._factored_eta).sum() < 0.2 * eta.sum():
                self._system = previous._system
                self._curvature = previous._curvature
                self._factored_eta = previous._factored_eta
                last_error = np.inf
        step = 1.0
        for n_steps in range(200):
            error_proba = expit(-problem.signs * (self._decision + self.intercept))
            residual = problem.signs * problem.costs * error_proba - self.dual
            error = np.abs(residual).sum() / max(problem.costs @ error_proba, 1e-300)
            if n_steps and error <= max(tol / 20, 1e-12):
                break
            needs_factorization = error >= 0.7 * last_error or step < 1
            if needs_factorization:
                self._curvature = problem.costs * np.maximum(error_proba * (1 - error_proba), 1e-14)
                self._factored_eta = eta
                self._system = ZeroSumSystem(gram, 1 / self._curvature)
            last_error = error
            d_dual, d_intercept = self._system.solve(residual / self._curvature)
            d_decision = multiply_symmetric(gram, d_dual)
            for step in 0.5 ** np.arange(40):
                dual = self.dual + step * d_dual
                decision = self._decision + step * d_decision
                if self._accept_if_lower(problem, dual, decision, self.intercept + step * d_intercept):
                    break
            if needs_factorization and step < 1e-9:
                break

    def _accept_if_lower(self, problem: MKLProblem, dual: np.ndarray, decision: np.ndarray, intercept: float) -> bool:
        objective = problem.compute_loss(decision + intercept) + float(dual @ decision) / 2
        is_lower = objective <= self.objective * (1 + 1e-13)
        if is_lower:
            self.dual = dual
            self._decision = decision
            self.intercept = intercept
            self.objective = objective
        return is_lower

    def compute_hessian(self, products: np.ndarray) -> np.ndarray:
        """Differentiate the stationarity conditions, with the last factorisation."""
        return self._system.compute_bilinear_form(products)


InnerFit = HingeFit | LogisticFit


def solve_newton(problem: MKLProblem, eta: np.ndarray, tol: float, max_iter: int) -> tuple[Iterate, int]:
    """Descend from `eta` to a gap of `tol` or a failed line search. Return the best iterate and the iteration count."""
    fit_class = HingeFit if problem.loss == "hinge" else LogisticFit
    # Far from the optimum, an inexact inner solution gives as good a direction as an exact one.
    fit = fit_class(problem, eta, tol if len(eta) == 1 else max(tol, 0.1))
    best = iterate = problem.make_iterate(eta, fit.dual, fit.intercept)
    damping = 1e-3
    n_iter = 1
    while best.gap > tol and n_iter < max_iter and fit.converged:
        direction = _compute_direction(problem, fit, iterate, damping)
        fit, step = _search_line(problem, fit, iterate, direction, max(tol, min(iterate.gap**2, fit.tol)))
        if step > 0:
            damping = max(damping / 5, 1e-8) if step == 1 else min(max(damping, 1e-3) * 4 / step, 1e3)
        elif fit.tol > tol:
            fit = fit_class(problem, fit.eta, tol, fit)
        else:
            break
        iterate = problem.make_iterate(fit.eta, fit.dual, fit.intercept)
        n_iter += 1
        best = min(iterate, best, key=lambda candidate: candidate.gap)
    return best, n_iter


def _search_line(
    problem: MKLProblem, fit: InnerFit, iterate: Iterate, direction: np.ndarray, tol: float
) -> tuple[InnerFit, float]:
    """Backtrack to a sufficient decrease. Return the fit there and the step size, or `fit` and 0 on failure."""
    eta_cost = problem.penalty**2 / 2 if problem.is_penalized else 0.0
    slope = float((eta_cost - iterate.squared_norms / 2) @ direction)
    objective = fit.objective + eta_cost * fit.eta.sum()
    step = 1.0
    for _ in range(8 if slope < 0 else 0):
        trial = type(fit)(problem, np.maximum(fit.eta + step * direction, 0), tol, fit)
        change = trial.objective + eta_cost * trial.eta.sum() - objective
        if change <= 0.01 * step * slope + 1e-13 * abs(objective) or not trial.converged:
            return trial, step
        step *= np.clip(slope * step / (2 * (slope * step - change)), 0.1, 0.6)
    return fit, 0.0


def _compute_direction(problem: MKLProblem, fit: InnerFit, iterate: Iterate, damping: float) -> np.ndarray:
    """Minimise a damped quadratic model of the objective, in units in which Σ η and the weighted mean of q are one."""
    eta_sum = fit.eta.sum()
    weights = fit.eta / eta_sum
    mean_q = max(float(weights @ iterate.squared_norms), 1e-12 * float(iterate.squared_norms.max()), 1e-150)
    q = iterate.squared_norms / mean_q
    curvature = fit.compute_hessian(iterate.products) * (eta_sum / mean_q)
    hessian = curvature + np.diag(damping * (1 + q))
    if not problem.is_penalized:
        return eta_sum * (minimize_nonnegative(hessian, hessian @ weights + (q - 1) / 2, simplex=True) - weights)

    # q decays as a power of Σ η, which a quadratic approximates only locally. The model is therefore first rescaled
    # to the Σ η at which the mean of q would be penalty².
    level = problem.penalty**2 / mean_q
    exponents = (2 * curvature @ weights / np.maximum(q, 1e-12)).clip(0, 2)
    mean_exponent = float(weights @ (q * exponents))
    for scale in (float(np.exp(np.clip(-np.log(level) / max(mean_exponent, 0.3), -2, 2))), 1.0):
        scaled_hessian = hessian * scale ** (-mean_exponent - 1)
        linear = scaled_hessian @ (scale * weights) + (q * scale**-exponents - level) / 2
        direction = minimize_nonnegative(scaled_hessian, linear) - weights
        if (level - q) @ direction < 0:
            break
    growth = direction.sum()
    return eta_sum * direction / max(1, growth / 10, -growth / 0.9)
