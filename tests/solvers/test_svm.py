"""The SVM solver, against scikit-learn and linear programming."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support.solver_problems import fit_svc, simulate_kernels

from omicsint._solvers import svm
from omicsint._solvers.svm import run_libsvm, solve_svm, solve_svm_path


def compute_dual_value(gram, coef):
    return np.abs(coef).sum() - coef @ gram @ coef / 2


@pytest.mark.parametrize("flip", [1, -1])
def test_private_libsvm_binding_equals_svc(flip, capfd):
    grams, signs, costs, _ = simulate_kernels()
    coef, intercept, finished = run_libsvm(grams[0], flip * signs, costs, 1e-10)
    assert capfd.readouterr() == ("", "")
    expected = fit_svc(grams[0], flip * signs, costs)
    assert finished
    assert_allclose(coef, expected[0], atol=1e-12)
    assert intercept == pytest.approx(expected[1])


def test_svm_excludes_samples_of_zero_cost():
    grams, signs, costs, _ = simulate_kernels()
    costs[:7] = 0
    actual_coef, actual_intercept = solve_svm(grams[0].astype(np.float32), signs, costs, 1e-5)
    coef, intercept, objective = fit_svc(grams[0, 7:, 7:], signs[7:], costs[7:])
    assert_allclose(actual_coef, np.r_[np.zeros(7), coef], atol=1e-3)
    assert (actual_intercept, compute_dual_value(grams[0], actual_coef)) == pytest.approx(
        (intercept, objective), abs=1e-4
    )


def test_svm_converges_at_a_cost_that_stalls_libsvm():
    _, signs, costs, features = simulate_kernels()
    x = features[0, :, :3]
    n = len(signs)
    assert not run_libsvm(x @ x.T, signs, 1e6 * costs, 1e-5)[2]
    coef, intercept = solve_svm(x @ x.T, signs, 1e6 * costs, 1e-5)
    # At this cost the SVM minimises the hinge loss alone, which is a linear programme.
    margins = np.c_[signs[:, None] * x, signs, np.eye(n)]
    min_loss = linprog(
        np.r_[np.zeros(4), costs], -margins, -np.ones(n), bounds=[(None, None)] * 4 + [(0, None)] * n
    ).fun
    assert compute_dual_value(x @ x.T, coef) == pytest.approx(1e6 * min_loss, rel=1e-4)
    assert costs @ np.maximum(1 - signs * (x @ x.T @ coef + intercept), 0) == pytest.approx(min_loss, rel=1e-4)


def test_path_equals_separate_fits_and_skips_the_hard_margin(monkeypatch):
    grams, signs, sample_weight, _ = simulate_kernels()
    calls = []
    monkeypatch.setattr(svm, "run_libsvm", lambda *arguments: calls.append(1) or run_libsvm(*arguments))
    Cs = [1000, 0.1, 100, 1, 10000]
    for C, coef, intercept in zip(Cs, *solve_svm_path(grams[0], signs, sample_weight, Cs, tol=1e-7), strict=True):
        expected = fit_svc(grams[0], signs, C * sample_weight)
        assert_allclose(coef, expected[0], atol=1e-4)
        assert intercept == pytest.approx(expected[1], abs=1e-4)
    assert len(calls) == 3
