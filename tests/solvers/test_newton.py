"""The inner problems of the Newton solver, against finite differences and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.solver_problems import fit_svc, simulate_kernels

from omicsint._solvers import newton
from omicsint._solvers.problem import MKLProblem
from omicsint._solvers.stack import KernelStack


@pytest.mark.parametrize(("loss", "fit_class"), [("hinge", newton.HingeFit), ("logistic", newton.LogisticFit)])
def test_derivatives_equal_finite_differences(loss, fit_class):
    grams, signs, costs, _ = simulate_kernels()
    problem = MKLProblem(KernelStack.from_grams(grams), signs, costs, penalty=1.0, loss=loss)
    eta = np.array([0.3, 0.5, 0.4])
    h = 1e-3

    def compute_value_and_gradient(eta):
        inner_fit = fit_class(problem, eta, 1e-9)
        return np.r_[inner_fit.objective, -grams @ inner_fit.dual @ inner_fit.dual / 2]

    differences = np.array(
        [
            (compute_value_and_gradient(eta + step) - compute_value_and_gradient(eta - step)) / (2 * h)
            for step in h * np.eye(3)
        ]
    )
    previous_fit = fit_class(problem, eta, 1e-9)
    previous_fit._factored_eta = 0 * eta  # So that the next inner_fit factors at the solution
    inner_fit = fit_class(problem, eta, 1e-9, previous_fit)
    assert_allclose(compute_value_and_gradient(eta)[1:], differences[:, 0], rtol=1e-3)
    assert_allclose(inner_fit.compute_hessian(grams @ inner_fit.dual), differences[:, 1:], rtol=0.01)


def test_warm_started_svm_equals_a_cold_start(monkeypatch):
    grams, signs, costs, _ = simulate_kernels(n=150)
    problem = MKLProblem(KernelStack.from_grams(grams), signs, costs, C=2.0)
    first_fit = newton.HingeFit(problem, np.array([0.6, 0.7, 0.7]), 1e-4)
    first_fit.compute_hessian(grams @ first_fit.dual)
    monkeypatch.delattr(newton, "run_libsvm")
    eta = np.array([0.75, 0.6, 0.65])
    second_fit = newton.HingeFit(problem, eta, 1e-4, first_fit)
    coef, intercept, objective = fit_svc(np.tensordot(eta, grams, 1), signs, costs)
    assert_allclose(second_fit.dual, coef, atol=1e-4)
    assert (second_fit.intercept, second_fit.objective) == pytest.approx((intercept, objective), abs=1e-5)
