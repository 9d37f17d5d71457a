"""Support vector machines on explicit features, at a cost linear in the number of samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize

HINGE_SMOOTHING = 0.5  # The width of the range of margins in which the hinge is quadratic, to make it differentiable
INTERCEPT_WEIGHT = 100.0  # The intercept is a constant feature with this kernel weight, so almost unpenalised.
N_ITER_NO_CHANGE = 5
CHUNK_ROWS = 2048  # Few enough to remain in the CPU cache between the loss and the gradient


@dataclass(frozen=True)
class PrimalSolution:
    """Classifiers with decision values `Σ_m blocks[m] @ coefs[m] + intercept`, a column for each problem."""

    coefs: list[np.ndarray]
    intercept: np.ndarray
    objective: np.ndarray
    converged: bool


def solve_primal(
    blocks: Sequence[np.ndarray],
    variances: Sequence[np.ndarray],
    weights: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    *,
    tol: float,
    max_iter: int = 1000,
    start: PrimalSolution | None = None,
) -> PrimalSolution:
    """Minimise Σ_m ‖coefs[m]‖² / (2 weights[m]) + Σ_i costs[i] hinge(margin_i), for all problems at once, by L-BFGS.

    That is the SVM on the kernel Σ_m weights[m] blocks[m] blocks[m]', except for the `HINGE_SMOOTHING` of the hinge.

    Parameters
    ----------
    blocks, variances
        (n, k_m) float32 features, which converge fastest if they are uncorrelated, and their (k_m,) variances.
    weights, costs
        (M,) and (n,), non-negative.
    signs
        (n_problems, n) labels of ±1.
    tol
        The relative decrease of the objective over `N_ITER_NO_CHANGE` iterations at which to stop.
    """
    blocks = [*blocks, np.ones((len(costs), 1), dtype=np.float32)]
    weights = np.append(weights, INTERCEPT_WEIGHT)
    widths = [block.shape[1] for block in blocks]
    prior = np.repeat(weights, widths)[:, None]
    boundaries = np.cumsum(widths)[:-1]
    # The variables are scaled by the curvature that a tenth of the samples in the quadratic range would give.
    ridge = 1 / (1 + prior * np.concatenate([*variances, [1]])[:, None] * costs.sum() / HINGE_SMOOTHING / 10)
    scaling = np.sqrt(prior * ridge)
    active = np.flatnonzero(weights).tolist()
    signs = np.ascontiguousarray(signs.T, dtype=np.float32)
    costs = costs.astype(np.float32)[:, None]

    def compute_objectives(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = x.reshape(len(scaling), -1)
        coefs = np.split((scaling * x).astype(np.float32), boundaries)
        losses = np.zeros(x.shape[1])
        gradient = np.zeros(x.shape)
        block_gradients = np.split(gradient, boundaries)
        for rows in (slice(offset, offset + CHUNK_ROWS) for offset in range(0, len(costs), CHUNK_ROWS)):
            slack = 1 + HINGE_SMOOTHING / 2 - signs[rows] * sum(blocks[m][rows] @ coefs[m] for m in active)
            slope = (slack / HINGE_SMOOTHING).clip(0, 1)
            losses += (costs[rows] * slope * (slack - HINGE_SMOOTHING / 2 * slope)).sum(0, dtype=float)
            slope *= signs[rows] * costs[rows]
            for m in active:
                block_gradients[m] -= (slope.T @ blocks[m][rows]).T
        return losses + (ridge * x**2).sum(0) / 2, (ridge * x + scaling * gradient).ravel()

    def sum_objectives(x: np.ndarray) -> tuple[float, np.ndarray]:
        objectives, gradient = compute_objectives(x)
        return float(objectives.sum()), gradient

    history: list[float] = []

    def check_convergence(intermediate_result: OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        if len(history) > N_ITER_NO_CHANGE and history[-1 - N_ITER_NO_CHANGE] - history[-1] <= tol * history[-1]:
            raise StopIteration

    x0 = np.zeros((len(scaling), signs.shape[1]))
    if start is not None:
        np.divide(np.vstack([*start.coefs, start.intercept]), scaling, out=x0, where=scaling > 0)
    options = {"maxiter": max_iter}
    x = minimize(sum_objectives, x0.ravel(), jac=True, method="L-BFGS-B", callback=check_convergence, options=options).x
    *coefs, (intercept,) = np.split(scaling * x.reshape(x0.shape), boundaries)
    return PrimalSolution(coefs, intercept, compute_objectives(x)[0], len(history) < max_iter)
