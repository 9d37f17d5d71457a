"""Two-class multiple kernel learning, without input checks or warnings."""

from dataclasses import dataclass, replace

import numpy as np

from omicsint._solvers.interior import solve_interior_point
from omicsint._solvers.newton import solve_newton
from omicsint._solvers.problem import Iterate, MKLProblem
from omicsint._solvers.stack import KernelStack

MAX_ITER = 500
_MAX_NEWTON_ITER = 20  # For the hinge loss, before the interior-point fallback
_ACTIVE_SET_GROWTH = 32  # The active set grows by this many kernels, or by the number of nonzero weights if larger.


@dataclass(frozen=True)
class BinaryFit:
    """A classifier with decision values `(Σ_m weights[m] K_m) @ coef + intercept`. See `KernelWeights`."""

    weights: np.ndarray
    coef: np.ndarray
    intercept: float
    objective: float
    gap: float
    C: float
    penalty: float
    converged: bool
    n_iter: int
    algorithm: str
    scale: float  # The sum of the weights before normalisation
    bounds: tuple[float, float]  # The dual and primal values that define `gap`


def fit_binary(
    grams: np.ndarray,
    signs: np.ndarray,
    *,
    method: str,
    C: float | None = None,
    penalty: float | None = None,
    loss: str = "hinge",
    sample_weight: np.ndarray | None = None,
    tol: float = 1e-3,
    max_iter: int = MAX_ITER,
    start: BinaryFit | None = None,
    rows: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> BinaryFit:
    """Learn kernel weights and their classifier. The parameters not listed are those of `learn_weights`.

    Parameters
    ----------
    signs
        (n,) labels of ±1.
    start
        A fit to the same number of kernels, on any rows and at any cost, whose weights are the warm start.
    rows
        Distinct indices, or a mask, of the training samples. `signs`, `sample_weight` and the fit's `coef` still
        cover all n samples; `coef` is zero outside `rows`.
    weights
        Fixed kernel weights that sum to one, which `"average"` and `"statis"` require. Only the classifier is then
        fitted, and `gap` refers to it alone.

    References
    ----------
    Rakotomamonjy, Bach, Canu and Grandvalet (2008). SimpleMKL. JMLR 9:2491–2521.
    Xu, Jin, Yang, King and Lyu (2010). Simple and efficient multiple kernel learning by group lasso. ICML.
    Suzuki and Tomioka (2011). SpicyMKL. Machine Learning 85:77–108. doi:10.1007/s10994-011-5252-9
    """
    n_kernels, n = grams.shape[:2]
    rows = np.arange(n) if rows is None else np.arange(n)[rows]
    costs = np.ones(n) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    rows = np.sort(rows[costs[rows] > 0])
    stack = KernelStack.from_grams(grams, None if len(rows) == n else rows)
    signs = np.asarray(signs, dtype=np.float64)[rows]
    uniform = np.full(n_kernels, 1 / n_kernels)
    if penalty is None and loss == "hinge":
        problem = MKLProblem(stack, signs, costs[rows], C=1.0 if C is None else float(C))
    else:
        problem = MKLProblem(stack, signs, costs[rows], penalty=1.0 if penalty is None else float(penalty), loss=loss)
    if abs(signs.sum()) == len(signs):
        sign = float(np.sign(signs.sum()))
        return BinaryFit(uniform, np.zeros(n), sign, 0, 0, problem.C, problem.penalty, True, 0, "one class", 0, (0, 0))

    if weights is not None:
        combined_problem = replace(problem, stack=KernelStack.from_grams(stack.sum_kernels(weights)[None]))
        # A single kernel is cheap to fit, so the tolerance is tighter than requested.
        iterate, n_iter, used_interior = _solve_active_set(combined_problem, None, tol / 10, max_iter)
        if problem.is_penalized or method == "dalmkl":  # These need the norm of every block.
            expanded = problem.make_iterate(iterate.eta * weights, iterate.dual, iterate.intercept)
            iterate = replace(expanded, dual_value=iterate.dual_value)
        algorithm = "interior point" if used_interior else "SMO" if problem.loss == "hinge" else "Newton"
    else:
        iterate, n_iter, used_interior = _solve_active_set(problem, start, tol, max_iter)
        weights = iterate.eta / iterate.eta.sum() if iterate.eta.any() else uniform
        algorithm = "projected Newton" + (", then interior point" if used_interior else "")

    scale = float(iterate.eta.sum())
    decision_scale = iterate.decision_scale if problem.is_penalized or method == "dalmkl" else 1.0
    C = problem.C
    penalty = problem.penalty
    if problem.is_penalized:
        C = scale if loss == "hinge" else np.nan
        objective = iterate.primal_value
    elif method == "dalmkl":
        penalty = float(weights @ np.sqrt(iterate.squared_norms))
        decision = decision_scale * (iterate.eta @ iterate.products + iterate.intercept)
        objective = problem.compute_loss(decision) + decision_scale * C * penalty**2
    else:
        objective = C * float(np.abs(iterate.dual).sum() - iterate.eta @ iterate.squared_norms / 2)
    return BinaryFit(
        weights=weights,
        coef=stack.pad_vector(decision_scale * scale * iterate.dual),
        intercept=decision_scale * iterate.intercept,
        objective=objective,
        gap=iterate.gap,
        C=C,
        penalty=penalty,
        converged=iterate.gap <= tol,
        n_iter=n_iter,
        algorithm=algorithm,
        scale=scale,
        bounds=(iterate.dual_value, iterate.primal_value),
    )


def _solve_active_set(
    problem: MKLProblem, start: BinaryFit | None, tol: float, max_iter: int
) -> tuple[Iterate, int, bool]:
    """Solve on an active set of kernels, adding those that most violate the optimality conditions.

    Return the iterate, the iteration count, and whether the interior-point method was used.
    """
    n_kernels = len(problem.stack)
    eta = np.zeros(n_kernels)
    if start is not None and start.scale > 0:
        if problem.is_penalized and start.penalty > 0:
            eta = start.weights * (start.scale * start.penalty / problem.penalty)
        else:
            eta = start.weights * problem.compute_initial_scale(start.weights)
    active = np.ones(n_kernels, dtype=bool) if n_kernels <= _ACTIVE_SET_GROWTH else eta > 0
    if problem.is_penalized or not active.any():
        iterate = problem.make_iterate(np.zeros(n_kernels), *problem.null_solution)
        if problem.is_penalized and iterate.gap <= min(tol, 1e-12):
            return iterate, 0, False
        if not active.any():
            active[np.argsort(-iterate.squared_norms, kind="stable")[:_ACTIVE_SET_GROWTH]] = True

    gap = 1.0
    n_iter = 0
    used_interior = False
    max_newton_iter = _MAX_NEWTON_ITER if problem.loss == "hinge" else max_iter
    while True:
        if not eta.any():
            eta = active / active.sum() * problem.compute_initial_scale(active / active.sum())
        subproblem = replace(problem, stack=problem.stack.select_kernels(active))
        inner_tol = tol if active.all() else max(tol / 2, min(gap / 10, 0.03))
        iterate, n_steps = solve_newton(subproblem, eta[active], inner_tol, min(max_newton_iter, max_iter - n_iter))
        n_iter += n_steps
        if iterate.gap > inner_tol and problem.loss == "hinge" and n_iter < max_iter:
            fallback, n_steps = solve_interior_point(subproblem, inner_tol, min(100, max_iter - n_iter))
            n_iter += n_steps
            if fallback.gap < iterate.gap:
                iterate = fallback
                used_interior = True
        if active.all():
            return iterate, n_iter, used_interior

        cannot_tighten = iterate.gap > inner_tol or inner_tol <= tol / 2
        eta[active] = iterate.eta
        iterate = problem.make_iterate(eta.copy(), iterate.dual, iterate.intercept)
        threshold = problem.penalty**2 if problem.is_penalized else eta @ iterate.squared_norms / problem.C
        violators = np.flatnonzero(~active & (iterate.squared_norms > threshold))
        if iterate.gap <= tol or n_iter >= max_iter or (not len(violators) and cannot_tighten):
            return iterate, n_iter, used_interior
        gap = min(gap, iterate.gap) if len(violators) else 0.0
        order = np.argsort(-iterate.squared_norms[violators], kind="stable")
        active[violators[order[: max(_ACTIVE_SET_GROWTH, np.count_nonzero(eta))]]] = True
