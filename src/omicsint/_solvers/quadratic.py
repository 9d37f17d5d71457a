"""Quadratic problems: under a zero-sum constraint, over the non-negative orthant and over the simplex."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs
from scipy.optimize import nnls


def compute_cholesky(matrix: np.ndarray, diagonal: np.ndarray | float = 0.0) -> np.ndarray:
    """Factor `matrix + diag(diagonal)` as LL', with the ridge that a singular or slightly indefinite matrix needs."""
    scale = max(float(np.abs(matrix.diagonal()).max()), 1e-150)
    for ridge in 10.0 ** np.arange(-14, 7, 2):
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += diagonal + ridge * scale
        factor, error_code = dpotrf(shifted.T, lower=1, overwrite_a=1, clean=0)
        if not error_code:
            return factor
    raise np.linalg.LinAlgError("A kernel is not finite. Check the kernels for NaN and overflow.")


def solve_definite(factor: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solve `LL'x = rhs` for a `factor` L from `compute_cholesky`."""
    return dpotrs(factor, rhs, lower=1)[0]


class ZeroSumSystem:
    """The equations `(gram + diag(diagonal)) x + b = rhs` and `sum(x) = 0`, factored once for any `rhs`."""

    def __init__(self, gram: np.ndarray, diagonal: np.ndarray) -> None:
        self._factor = compute_cholesky(gram, diagonal)
        self._whitened_ones = dtrtrs(self._factor, np.ones(len(gram)), lower=1)[0]

    def _project_whitened(self, rhs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `L⁻¹(rhs - b)` and `b`."""
        whitened = dtrtrs(self._factor, rhs, lower=1)[0]
        b = self._whitened_ones @ whitened / (self._whitened_ones @ self._whitened_ones)
        whitened -= np.multiply.outer(self._whitened_ones, b)
        return whitened, b

    def solve(self, rhs: np.ndarray) -> tuple[np.ndarray, float]:
        """Return `x` and `b`."""
        whitened, b = self._project_whitened(rhs)
        return dtrtrs(self._factor, whitened, lower=1, trans=1)[0], float(b)

    def compute_bilinear_form(self, vectors: np.ndarray) -> np.ndarray:
        """Return the matrix of `u @ solve(v)[0]` over all pairs of rows of `vectors`."""
        whitened, _ = self._project_whitened(vectors.T)
        return whitened.T @ whitened


def minimize_nonnegative(hessian: np.ndarray, linear: np.ndarray, *, simplex: bool = False) -> np.ndarray:
    """Minimise `x'Hx / 2 - linear'x` over `x >= 0`, and with `simplex` subject to `sum(x) = 1`."""
    factor = np.tril(compute_cholesky(hessian))
    target = dtrtrs(factor, linear, lower=1)[0]
    max_iter = 30 * len(linear) + 100
    if not simplex:
        return nnls(factor.T, target, maxiter=max_iter)[0]
    # On the simplex the objective is |(L' - target 1')x|², which is homogeneous: a least-squares row for the sum
    # changes only the norm of the solution.
    vertices = factor.T - target[:, None]
    vertices /= max(np.linalg.norm(vertices, axis=0).min(), 1e-150)
    x = nnls(np.vstack([vertices, np.ones(len(linear))]), np.append(np.zeros(len(linear)), 1.0), maxiter=max_iter)[0]
    return x / x.sum()
