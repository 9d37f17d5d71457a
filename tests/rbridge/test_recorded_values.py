"""The Python engine against what RMKL and mixKernel returned. These tests need no R."""

import pytest
from numpy.testing import assert_allclose
from support.r_reference.cases import GRAMS, RECORDED, SIGNS, SUPERVISED, UNSUPERVISED

from omicsint.kernels import fuse_weights, learn_weights

pytestmark = pytest.mark.parametrize("case", GRAMS)


@pytest.mark.parametrize("name", ["simplemkl", "semkl"])
def test_svm_objective_equals_that_of_semkl(case, name):
    fit = learn_weights(GRAMS[case], SIGNS, **SUPERVISED[name], tol=1e-6)
    recorded_objective = RECORDED[case]["semkl"]["objective"]
    assert recorded_objective * (1 - 1e-4) <= fit.objective <= recorded_objective * (1 + 1e-6)
    # J is flat near its minimum, and RMKL stops early.
    assert_allclose(fit.weights, RECORDED[case][name]["weights"], atol=0.02)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_dalmkl_equals_spicymkl(case, loss):
    fit = learn_weights(GRAMS[case], SIGNS, **SUPERVISED[loss], tol=1e-6)
    recorded = RECORDED[case][loss]
    assert recorded["objective"] * (1 - 1e-3) <= fit.objective <= recorded["objective"] * (1 + 1e-6)
    assert_allclose(fit.weights, recorded["weights"], atol=2e-3)
    assert_allclose(fit.intercept, recorded["b"], atol=2e-3)


@pytest.mark.parametrize("method", UNSUPERVISED)
def test_fusion_weights_equal_those_of_mixkernel(case, method):
    assert_allclose(fuse_weights(GRAMS[case], method=method).weights, RECORDED[case][method]["weights"], atol=1e-6)
