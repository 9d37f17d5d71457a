"""Quadratic problems, against a general-purpose optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from omicsint._solvers.quadratic import minimize_nonnegative


@pytest.mark.parametrize("simplex", [False, True])
def test_nonnegative_minimum_equals_slsqp(simplex):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(9, 8))
    linear = 3 * rng.normal(size=8)
    hessian = root.T @ root
    expected = minimize(
        lambda x: x @ hessian @ x / 2 - linear @ x,
        np.ones(8) / 8,
        method="SLSQP",
        bounds=[(0, None)] * 8,
        constraints=[{"type": "eq", "fun": lambda x: x.sum() - 1}] * simplex,
        options={"ftol": 1e-13},
    )
    actual = minimize_nonnegative(hessian, linear, simplex=simplex)
    assert_allclose(actual, expected.x, atol=1e-5)
    assert (actual == 0).any()
