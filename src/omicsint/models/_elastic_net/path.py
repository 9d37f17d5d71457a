"""The regularisation path of logistic regression with an elastic-net penalty, for all inner splits at once.

Each split minimises, as scikit-learn and glmnet do,

    Σ_i w_i loss_i + l1 ‖W‖₁ + l2 ‖W‖² / 2,

with weights that sum to one and an unpenalised intercept. Two classes have one output, and more have one each. The
splits differ only in their weights, so an iteration for all of them is two matrix products.
"""

from typing import NamedTuple

import numpy as np

from omicsint._linalg.factored import FactoredMatrix

Matrix = np.ndarray | FactoredMatrix
MAX_ITERATIONS = 500
TOLERANCE = 0.02
MIN_WORKING_SET_GROWTH = 150
"""The working set grows by this many features at once, or by as many as have a non-zero coefficient."""


class Coefficients(NamedTuple):
    """One solution for each split."""

    features: np.ndarray
    """The indices of the features with a non-zero coefficient."""
    coef: np.ndarray
    """(n_outputs, n_splits, len(features))."""
    decisions: np.ndarray
    """(n_outputs, n_splits, n_samples), with the intercepts."""


class LogisticPath:
    """Solves for successive penalties with warm starts, by accelerated proximal gradient descent.

    Parameters
    ----------
    values
        (n_features, n_samples), roughly centred.
    sample_weights
        (n_splits, n_samples), zero for a split's validation samples.
    supports
        None, or (n_splits, n_features) booleans: the features that a split may use.
    tol
        The remaining gradient, relative to that of the penalty.
    """

    def __init__(
        self, values: Matrix, codes: np.ndarray, sample_weights: np.ndarray, supports: np.ndarray | None, tol: float
    ) -> None:
        self.values = values
        self.sample_weights = sample_weights.astype(values.dtype)
        self.supports = supports
        self.tol = tol
        classes = np.arange(codes.max() + 1) if codes.max() > 1 else np.array([1])
        self.indicators = (codes == classes[:, None, None]).astype(values.dtype)
        self.working_set = np.arange(0)
        self.coef = np.zeros((len(classes), len(sample_weights), 1), dtype=values.dtype)  # The intercept is last.
        self.max_gradient = self._compute_max_gradient(np.zeros((len(classes), *sample_weights.shape), values.dtype))
        self.max_l1 = float(self.max_gradient.max())
        """The `l1` from which all coefficients are zero."""

    def solve_penalty(self, l1: float, l2: float) -> Coefficients:
        """Solve on a working set of features, which grows until no other feature violates optimality."""
        is_first_round = True
        while True:
            is_active = self.coef[..., :-1].any(axis=(0, 1))
            is_violating = self.max_gradient > (1 + self.tol) * l1
            is_violating[self.working_set[is_active] if is_first_round else self.working_set] = False
            if not is_first_round and not is_violating.any():
                break
            growth = max(MIN_WORKING_SET_GROWTH, int(is_active.sum())) if l1 else len(is_violating)
            added = np.flatnonzero(is_violating)
            added = added[np.argsort(-self.max_gradient[added], kind="stable")[:growth]]
            retained = np.flatnonzero(is_active | (not is_first_round))
            zeros = np.zeros((*self.coef.shape[:2], len(added)), dtype=self.coef.dtype)
            self.working_set = np.r_[self.working_set[retained], added]
            self.coef = np.concatenate([self.coef[..., retained], zeros, self.coef[..., -1:]], axis=-1)
            decisions = self._optimize_working_set(l1, l2)
            self.max_gradient = self._compute_max_gradient(decisions)
            is_first_round = False
        return Coefficients(self.working_set[is_active], self.coef[..., :-1][..., is_active], decisions)

    def compute_mean_proba(self, solution: Coefficients) -> float:
        """Return the mean probability of the training samples' true classes."""
        error = np.abs(self._compute_residuals(solution.decisions)).sum() / len(self.sample_weights)
        return 1 - float(error) / min(len(self.indicators), 2)

    def _compute_residuals(self, decisions: np.ndarray) -> np.ndarray:
        """Return the gradient of the loss with respect to the decisions."""
        if len(decisions) == 1:
            proba = 0.5 + 0.5 * np.tanh(0.5 * decisions)
        else:
            proba = np.exp((decisions - decisions.max(0)).clip(-30))  # Smaller ones would be slow subnormal numbers.
            proba /= proba.sum(0)
        return (proba - self.indicators) * self.sample_weights

    def _compute_max_gradient(self, decisions: np.ndarray) -> np.ndarray:
        """Return each feature's largest absolute gradient, over the outputs and the splits."""
        gradient = np.abs(multiply_batch(self._compute_residuals(decisions), self.values.T)).max(0)
        return (gradient if self.supports is None else gradient * self.supports).max(0)

    def _optimize_working_set(self, l1: float, l2: float) -> np.ndarray:
        """Update `coef`, with a backtracking curvature estimate and momentum restarts. Return the decisions."""
        values, sums_of_squares = _select_with_intercept(self.values, self.working_set)
        preconditioner = _compute_preconditioner(values, sums_of_squares)
        is_penalized = np.r_[np.ones(len(self.working_set)), 0].astype(values.dtype)
        threshold = l1 * is_penalized
        is_free: int | np.ndarray = 1
        if self.supports is not None:
            is_free = np.c_[self.supports[:, self.working_set], np.ones(len(self.supports), dtype=bool)]
        coef = extrapolated_coef = self.coef
        decisions = extrapolated_decisions = multiply_batch(coef, values)
        curvature = 0.1
        n_since_restart = 0
        for _ in range(MAX_ITERATIONS):
            residuals = self._compute_residuals(extrapolated_decisions)
            gradient = multiply_batch(residuals, values.T)
            while True:
                scale = curvature * preconditioner
                new_coef = scale * extrapolated_coef - gradient
                new_coef -= new_coef.clip(-threshold, threshold)
                new_coef *= is_free / (scale + l2 * is_penalized)
                new_decisions = multiply_batch(new_coef, values)
                step = new_coef - extrapolated_coef
                scaled_step = step * scale
                residual_change = self._compute_residuals(new_decisions) - residuals
                observed_curvature = np.vdot(residual_change, new_decisions - extrapolated_decisions)
                if observed_curvature <= np.vdot(scaled_step, step) or curvature > 1:
                    break
                curvature *= 2
            change = new_coef - coef
            n_since_restart = n_since_restart + 1 if np.vdot(scaled_step, change) > 0 else 0
            momentum = n_since_restart / (n_since_restart + 3)
            extrapolated_coef = new_coef + momentum * change
            extrapolated_decisions = new_decisions + momentum * (new_decisions - decisions)
            coef = new_coef
            decisions = new_decisions
            curvature = max(0.9 * curvature, 1e-6)
            if l1 and np.abs(scaled_step).max() <= self.tol * l1:
                break
            if not l1 and np.linalg.norm(scaled_step) <= self.tol * l2 * np.linalg.norm(coef) + 1e-9:
                break
        self.coef = coef
        return decisions


def multiply_batch(left: np.ndarray, right: Matrix) -> np.ndarray:
    """Multiply (a, b, c) by (c, d) in one call to BLAS."""
    return (left.reshape(left.shape[0] * left.shape[1], -1) @ right).reshape(*left.shape[:2], -1)


def _select_with_intercept(values: Matrix, features: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Return the rows `features` and a row of ones, and their sums of squares."""
    if isinstance(values, FactoredMatrix):
        factored = values[features].append_ones()
        return factored, factored.sums_of_squares
    selected = values.take(np.append(features, 0), axis=0)
    selected[-1] = 1
    return selected, np.einsum("ij,ij->i", selected, selected)


def _compute_preconditioner(values: Matrix, sums_of_squares: np.ndarray) -> np.ndarray:
    """Return a diagonal that approximately bounds the second-moment matrix of the features and the intercept."""
    moments = sums_of_squares / values.shape[1] + 1e-12
    vector = np.bincount([0, len(values) // 2], minlength=len(values)).astype(values.dtype) @ values
    for _ in range(3):  # Power iterations for the largest eigenvalue of the correlation matrix.
        vector = (values @ (vector / max(float(np.linalg.norm(vector)), 1e-12)) / moments) @ values / values.shape[1]
    moments[:-1] *= max(float(np.linalg.norm(vector)), 1.0)
    return moments


class Rotation:
    """The coordinates of (n_features, n_samples) values on their principal axes, which give the same ridge fit."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.is_dual = len(values) > values.shape[1]
        gram = values.T @ values if self.is_dual else values @ values.T
        eigenvalues, vectors = np.linalg.eigh(gram.astype(np.float64))
        is_nonzero = eigenvalues >= 1e-6 * eigenvalues[-1]
        singular_values = np.sqrt(eigenvalues[is_nonzero].clip(1e-12))[:, None]
        vectors = vectors[:, is_nonzero].T
        self.axes = (vectors / singular_values if self.is_dual else vectors).astype(values.dtype)
        coordinates = vectors * singular_values if self.is_dual else self.axes @ values
        self.coordinates = np.ascontiguousarray(coordinates, values.dtype)

    def to_feature_space(self, coef: np.ndarray) -> np.ndarray:
        """Map (a, b, n_axes) coefficients to those of the features."""
        coef = multiply_batch(coef, self.axes)
        return multiply_batch(coef, self.values.T) if self.is_dual else coef
