"""RMKL's SimpleMKL, SEMKL and SpicyMKL, on (M, n, n) positive semi-definite `grams` and (n,) `signs` of ±1.

References
----------
Wilson, Li, Yu, Kuan and Wang (2019). BMC Bioinformatics 20(1). doi:10.1186/s12859-019-2992-1
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from omicsint._rbridge.screening import RResult, screen_kernels
from omicsint._rbridge.session import call_r

_CLASSIFICATION_SOURCE = "function(k, y, C) RMKL::{}.classification(k, y, C)[c('gamma', 'alpha', 'b', 'iters')]"
_SINGLE_KERNEL_SOURCE = "function(...) list(gamma = 1, iters = 0)"
# RMKL's default tolerance stops far from the optimum. Its n x M `alpha` is outer(rho, weight), and is not returned.
_SPICY_SOURCE = """function(K, y, loss, C) {
  RMKL::SpicyMKL(K, y, loss, C, tolOuter = 1e-6, OuterMaxiter = 30)[c('weight', 'rho', 'b')]
}"""
_NULL_MODEL_TOLERANCE = 1e-3


def run_simple_mkl(grams: np.ndarray, signs: np.ndarray, C: float) -> RResult:
    """Learn kernel weights with `SimpleMKL.classification`, at the SVM cost `C`.

    `returned` has R's `gamma`, `alpha`, `b` and `iters`. That `b` is often wrong or NaN, and the weights can be
    suboptimal: refit the SVM at the weights, and compute the gap. A single kernel, on which SimpleMKL fails, has
    weight one after no iteration, and no `alpha` or `b`.
    """
    return _run_classification("SimpleMKL", grams, signs, C)


def run_semkl(grams: np.ndarray, signs: np.ndarray, C: float) -> RResult:
    """Learn kernel weights with `SEMKL.classification`. `returned` has R's `gamma`, `alpha`, `b` and `iters`."""
    return _run_classification("SEMKL", grams, signs, C)


def run_spicy_mkl(grams: np.ndarray, signs: np.ndarray, *, loss: str, penalty: float) -> RResult:
    """Minimise the summed "hinge" or "logistic" `loss` plus `penalty * sum(block norms)` with `SpicyMKL`.

    `returned` has R's `weight`, `rho` and `b`; the decision values are `sum(weights * grams) @ rho + b`. If `penalty`,
    which is RMKL's `C`, makes every block zero, then `rho` is zero, the weights are equal, and `b` is the optimal
    constant instead of RMKL's incorrect one.
    """
    kernels = screen_kernels(grams)
    name = f"RMKL's SpicyMKL with penalty={penalty:g}"
    hint = (
        "It fails at a large penalty, and with hinge loss on low-rank kernels. "
        f"Use a smaller penalty, {'' if loss == 'logistic' else 'logistic loss, '}or engine='python'."
    )
    arguments = {"K": kernels.grams.T, "y": signs, "loss": loss, "C": penalty}
    response = call_r(_SPICY_SOURCE, arguments, packages=["RMKL"], name=name, hint=hint)
    returned = _flatten_values(response.value)
    weights = returned["weight"]
    if not weights.any() and is_null_model_optimal(kernels.grams, signs, loss, penalty):
        weights = np.ones_like(weights)
        intercept = np.sign(signs.mean()) if loss == "hinge" else np.log((1 + signs.mean()) / (1 - signs.mean()))
        returned |= {"rho": np.zeros_like(signs), "b": float(intercept)}
    if not np.isfinite([*returned["rho"], returned["b"]]).all():
        weights = np.full_like(weights, np.nan)
    return kernels.make_result(weights, response, returned, name=name, hint=hint)


def _run_classification(routine: str, grams: np.ndarray, signs: np.ndarray, C: float) -> RResult:
    kernels = screen_kernels(grams)
    is_trivial = routine == "SimpleMKL" and len(kernels.grams) == 1
    source = _SINGLE_KERNEL_SOURCE if is_trivial else _CLASSIFICATION_SOURCE.format(routine)
    name = f"RMKL's {routine} with C={C:g}"
    hint = (
        "It is unstable on low-rank, unscaled or nearly equal kernels, and at a large C. "
        "Normalise the kernels, lower C, or use engine='python'."
    )
    arguments = {"k": list(kernels.grams), "y": signs, "C": C}
    response = call_r(source, arguments, packages=["RMKL", "kernlab"], name=name, hint=hint)
    returned = _flatten_values(response.value)
    return kernels.make_result(returned["gamma"], response, returned, name=name, hint=hint)


def _flatten_values(values: dict[str, np.ndarray]) -> dict[str, Any]:
    """Convert RMKL's one-column matrices to vectors, and its scalars to Python numbers."""
    types = {"b": float, "iters": int}
    return {key: types[key](value.item()) if key in types else value.ravel() for key, value in values.items()}


def is_null_model_optimal(grams: np.ndarray, signs: np.ndarray, loss: str, penalty: float) -> bool:
    """Return whether a dual vector `a` of the constant classifier has `a'Ka <= penalty**2` for every kernel.

    SpicyMKL returns zero weights both in that case and when it fails to converge.
    """
    dual = (signs - signs.mean()) / 2 if loss == "logistic" else _find_hinge_dual(grams, signs, penalty)
    return bool((grams @ dual @ dual).max() <= (penalty * (1 + _NULL_MODEL_TOLERANCE)) ** 2)


def _find_hinge_dual(grams: np.ndarray, signs: np.ndarray, penalty: float) -> np.ndarray:
    """Search for a dual vector within `penalty`. The majority class is on the margin, so its entries are free."""
    is_free = signs == np.sign(signs.mean())
    if not is_free.any():
        return signs

    def compute_violation(alpha: np.ndarray) -> tuple[float, np.ndarray]:
        products = grams @ (alpha * signs) / penalty**2
        excess = np.maximum(products @ (alpha * signs) - 1, 0)
        imbalance = alpha @ signs
        return excess @ excess + imbalance**2, (4 * excess @ products + 2 * imbalance) * signs

    alpha = initial_alpha = np.where(is_free, np.sum(~is_free) / np.sum(is_free), 1.0)
    bounds = [(0 if free else 1, 1) for free in is_free]
    for _ in range(5):  # L-BFGS-B can stall where a kernel's excess becomes zero or nonzero, so it is restarted.
        alpha = minimize(compute_violation, alpha, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-14).x
    alpha[is_free] *= np.sum(~is_free) / max(alpha[is_free].sum(), _NULL_MODEL_TOLERANCE)
    return signs * (alpha if alpha.max() <= 1 + _NULL_MODEL_TOLERANCE and alpha[is_free].any() else initial_alpha)
