"""The two-class support vector machine on a precomputed kernel."""

from collections.abc import Sequence

import numpy as np
from sklearn.svm import _libsvm

from omicsint._solvers.interior import solve_interior_point
from omicsint._solvers.problem import MKLProblem
from omicsint._solvers.stack import KernelStack, take_submatrix


def run_libsvm(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, tol: float) -> tuple[np.ndarray, float, bool]:
    """Return the signed dual variables, the intercept and whether SMO converged, for positive costs and two classes.

    The iteration limit stops the ill-conditioned problems that would take millions of steps. scikit-learn's private
    binding is used because the input checks of `SVC.fit` take longer than a small problem. The tests compare the two.
    """
    _libsvm.set_verbosity_wrap(0)
    support, _, _, dual_coef, intercept, _, _, fit_status, *_ = _libsvm.fit(
        np.ascontiguousarray(gram, dtype=np.float64),
        (signs > 0).astype(np.float64),
        kernel="precomputed",
        C=1.0,
        sample_weight=np.ascontiguousarray(costs, dtype=np.float64),
        tol=tol,
        max_iter=2000 + 100 * len(signs),
    )
    coef = np.zeros(len(signs))
    coef[support] = -dual_coef[0]  # libsvm's positive class is the first.
    return coef, -float(intercept[0]), fit_status == 0


def solve_svm(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, tol: float) -> tuple[np.ndarray, float]:
    """Maximise Σ α − (α∘y)'K(α∘y) / 2 subject to 0 ≤ α ≤ costs and α'y = 0. The input is not checked.

    Parameters
    ----------
    gram
        (n, n), positive semi-definite.
    signs, costs
        (n,) labels of ±1, and their costs. Samples of zero cost are excluded; a sole remaining class is predicted.
    tol
        libsvm's tolerance on the margins, or the relative duality gap of the interior-point fallback.

    Returns
    -------
    `coef` and `intercept`, for the decision values `gram @ coef + intercept`.
    """
    rows = np.flatnonzero(costs)
    coef = np.zeros(len(signs))
    if abs(signs[rows].sum()) == len(rows):
        return coef, float(np.sign(signs[rows].sum()))
    if len(rows) < len(signs):
        gram = take_submatrix(gram, rows)
    coef[rows], intercept, converged = run_libsvm(gram, signs[rows], costs[rows], tol)
    if not converged:
        problem = MKLProblem(KernelStack.from_grams(gram[None]), signs[rows], costs[rows], C=1.0)
        iterate, _ = solve_interior_point(problem, tol, 100)
        coef[rows] = iterate.dual
        intercept = iterate.intercept
    return coef, intercept


def solve_svm_path(
    gram: np.ndarray, signs: np.ndarray, sample_weight: np.ndarray, Cs: Sequence[float], *, tol: float = 1e-3
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (len(Cs), n) coefficients and the intercepts at the costs `C * sample_weight`, for `Cs` in any order.

    Once no dual variable is at its upper bound, larger costs have exactly the same solution.
    """
    coefs = np.empty((len(Cs), len(signs)))
    intercepts = np.empty(len(Cs))
    order = np.argsort(Cs)
    for rank, index in enumerate(order):
        costs = Cs[index] * sample_weight
        coefs[order[rank:]], intercepts[order[rank:]] = solve_svm(gram, signs, costs, tol)
        if not (np.abs(coefs[index]) > 0.99 * costs).any():
            break
    return coefs, intercepts
