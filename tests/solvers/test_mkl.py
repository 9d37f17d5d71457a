"""The MKL solver, against scikit-learn and general-purpose optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize
from sklearn.linear_model import LogisticRegression
from support.solver_problems import fit_svc, simulate_kernels

from omicsint._solvers.interior import solve_interior_point
from omicsint._solvers.mkl import fit_binary
from omicsint._solvers.problem import MKLProblem
from omicsint._solvers.stack import KernelStack
from omicsint._solvers.svm import solve_svm
from omicsint.kernels import learn_weights

SETTINGS = [
    {"method": "semkl", "C": 2.0},
    {"method": "dalmkl", "penalty": 2.0},
    {"method": "dalmkl", "penalty": 1.0, "loss": "logistic"},
]


def compute_block_objective(grams, signs, fit, costs=1.0, loss="hinge"):
    margins = signs * (np.tensordot(fit.weights, grams, 1) @ fit.coef + fit.intercept)
    losses = np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
    return (costs * losses).sum() + fit.penalty * fit.weights @ np.sqrt((grams @ fit.coef @ fit.coef).clip(0))


def test_one_class_is_always_predicted():
    grams, signs, _, _ = simulate_kernels()
    fit = fit_binary(grams, signs, method="semkl", rows=signs < 0)
    for coef, intercept in solve_svm(grams[0], signs, 1.0 * (signs < 0), 1e-5), (fit.coef, fit.intercept):
        assert not coef.any()
        assert intercept == -1


@pytest.mark.parametrize("C", [0.3, 1.0, 100.0])
def test_optimum_equals_slsqp_over_svc(C):
    grams, signs, sample_weight, _ = simulate_kernels(n_kernels=4)

    def compute_objective(weights):
        coef, _, value = fit_svc(np.tensordot(weights, grams, 1), signs, C * sample_weight)
        return value, -grams @ coef @ coef / 2

    constraint = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    expected = minimize(
        compute_objective, np.ones(4) / 4, jac=True, bounds=[(0, 1)] * 4, constraints=constraint, tol=1e-10
    )
    fit = fit_binary(grams, signs, method="simplemkl", C=C, sample_weight=sample_weight, tol=1e-6)
    iterate, _ = solve_interior_point(MKLProblem(KernelStack.from_grams(grams), signs, sample_weight, C=C), 1e-7, 100)
    assert (fit.objective, C * iterate.primal_value) == pytest.approx((expected.fun,) * 2, rel=2e-6)
    assert_allclose([fit.weights, iterate.eta / C], [expected.x] * 2, atol=2e-3)
    truncated_fit = fit_binary(grams, signs, method="simplemkl", C=C, sample_weight=sample_weight, max_iter=1)
    assert 0 < 1 - expected.fun / compute_objective(truncated_fit.weights)[0] <= truncated_fit.gap


@pytest.mark.parametrize("n_kernels", [6, 80])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_dalmkl_on_rank_one_kernels_is_the_lasso(loss, n_kernels):
    _, signs, costs, features = simulate_kernels(n_kernels=1, p=n_kernels)
    x = features[0]
    n = len(signs)
    penalty = 5.0
    grams = x.T[:, :, None] * x.T[:, None, :]
    if loss == "hinge":
        design = signs[:, None] * np.c_[x, np.ones(n)]
        linear_costs = np.r_[np.full(n_kernels, penalty), 0]
        solution = linprog(np.r_[linear_costs, linear_costs, costs], -np.c_[design, -design, np.eye(n)], -np.ones(n))
        slopes = solution.x[:n_kernels] - solution.x[n_kernels + 1 : 2 * n_kernels + 1]
        optimum = solution.fun
    else:

        def compute_objective(v):
            margins = signs * (x @ (v[:n_kernels] - v[n_kernels:-1]) + v[-1])
            gradient = -signs * costs / (1 + np.exp(margins))
            value = costs @ np.logaddexp(0, -margins) + penalty * v[:-1].sum()
            return value, np.r_[penalty + gradient @ x, penalty - gradient @ x, gradient.sum()]

        bounds = [(0, None)] * (2 * n_kernels) + [(None, None)]
        solution = minimize(compute_objective, np.zeros(2 * n_kernels + 1), jac=True, bounds=bounds, tol=1e-14)
        slopes = solution.x[:n_kernels] - solution.x[n_kernels:-1]
        optimum = solution.fun
    fit = fit_binary(grams, signs, method="dalmkl", penalty=penalty, loss=loss, sample_weight=costs, tol=1e-5)
    assert fit.converged
    assert fit.objective == pytest.approx(optimum, rel=2e-5)
    assert fit.objective == pytest.approx(compute_block_objective(grams, signs, fit, costs, loss))
    assert_allclose(fit.weights, np.abs(slopes) / np.abs(slopes).sum(), atol=5e-3)


def test_logistic_on_one_kernel_is_ridge_logistic_regression():
    _, signs, costs, features = simulate_kernels()
    x = features[0]
    fit = fit_binary((x @ x.T)[None], signs, method="dalmkl", loss="logistic", sample_weight=costs, tol=1e-7)
    model = LogisticRegression(C=fit.scale, tol=1e-10).fit(x, signs, sample_weight=costs)
    assert_allclose(x @ x.T @ fit.coef + fit.intercept, model.decision_function(x), atol=1e-4)
    assert np.linalg.norm(model.coef_) / fit.penalty == pytest.approx(fit.scale, rel=1e-3)


@pytest.mark.parametrize("n_kernels", [3, 50])
@pytest.mark.parametrize("settings", [*SETTINGS, {"method": "statis"}, {"method": "average"}])
def test_fit_on_rows_equals_a_fit_on_the_submatrix(settings, n_kernels):
    grams, signs, sample_weight, _ = simulate_kernels(n_kernels=n_kernels)
    rows = np.random.default_rng(0).permutation(60)[:45]
    if settings["method"] in ("statis", "average"):
        settings = settings | {"weights": learn_weights(grams, signs, **settings).weights}
    fit = fit_binary(grams, signs, sample_weight=sample_weight, rows=rows, tol=1e-6, **settings)
    submatrix_fit = fit_binary(
        grams[:, rows][:, :, rows], signs[rows], sample_weight=sample_weight[rows], tol=1e-6, **settings
    )
    assert_allclose(fit.weights, submatrix_fit.weights, atol=1e-4)
    assert_allclose(fit.coef[rows], submatrix_fit.coef, atol=1e-3)
    assert not np.delete(fit.coef, rows).any()


@pytest.mark.parametrize("n_kernels", [3, 80])
@pytest.mark.parametrize("settings", SETTINGS)
def test_warm_start_is_faster_and_reaches_the_same_optimum(settings, n_kernels):
    grams, signs, _, _ = simulate_kernels(n_kernels=n_kernels)
    cold_fit = fit_binary(grams, signs, **settings)
    assert fit_binary(grams, signs, start=cold_fit, **settings).n_iter < cold_fit.n_iter
    for start_settings in {"method": "semkl", "C": 0.1, "rows": np.arange(20)}, {"method": "dalmkl", "penalty": 1e6}:
        warm_fit = fit_binary(grams, signs, start=fit_binary(grams, signs, **start_settings), **settings)
        assert warm_fit.converged
        assert warm_fit.objective == pytest.approx(cold_fit.objective, rel=1e-3)


def test_active_set_reaches_the_optimum_over_all_kernels():
    grams, signs, costs, _ = simulate_kernels(n_kernels=150, p=3)
    fit = fit_binary(grams, signs, method="semkl", C=10, sample_weight=costs)
    norms = grams @ fit.coef @ fit.coef
    assert (norms.max() - fit.weights @ norms) / 2 <= 1e-3 * fit.objective
    assert fit.objective == pytest.approx(fit_svc(np.tensordot(fit.weights, grams, 1), signs, 10 * costs)[2], rel=1e-5)


def test_optimum_without_free_support_vectors_is_a_vertex():
    grams, _, _, _ = simulate_kernels()
    signs = np.resize([1.0, -1.0], 60)
    fit = fit_binary(grams, signs, method="semkl", C=1e-3, tol=1e-9)
    assert_allclose(fit.coef, 1e-3 * signs)
    assert_array_equal(fit.weights, np.arange(3) == (grams @ signs @ signs).argmax())


@pytest.mark.parametrize("seed", range(120))
def test_degenerate_problems_converge(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([4, 9, 50])
    n_kernels = rng.choice([1, 3, 40])
    signs = np.r_[1, -1, np.where(rng.random(n - 2) < 0.3, 1, -1)]
    features = rng.normal(size=(n_kernels, n, rng.choice([1, 3]))) + rng.choice([0, 1]) * signs[:, None]
    if seed % 2:
        features = 1.0 * (features > 0)
    grams = features @ features.transpose(0, 2, 1) * 10 ** rng.uniform(-1, 1, (n_kernels, 1, 1))
    grams[-1] = (grams[-1], grams[0], 0, 1)[rng.integers(4)]
    strength = 10.0 ** rng.choice([-6, -2, 0, 2, 6])
    fit = fit_binary(grams, signs, method="semkl", C=strength)
    assert fit.converged
    assert np.abs(fit.coef).sum() - (grams @ fit.coef @ fit.coef).max() / 2 >= fit.objective * (1 - 2e-3)
    assert (signs * fit.coef).clip(0, strength) == pytest.approx(signs * fit.coef)
    for loss in "hinge", "logistic":
        fit = fit_binary(grams, signs, method="dalmkl", penalty=strength**-0.5, loss=loss)
        assert fit.converged
        assert fit.weights.min() >= 0
        assert fit.weights.sum() == pytest.approx(1)
        assert fit.objective == pytest.approx(compute_block_objective(grams, signs, fit, loss=loss), rel=1e-5)
