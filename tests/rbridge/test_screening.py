"""Validation and screening of kernels before R is called. These tests need no R."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.errors import raises_input_error
from support.r_reference.cases import GRAMS, SIGNS

from omicsint import _rbridge
from omicsint._errors import ExecutionError
from omicsint._rbridge.screening import screen_kernels
from omicsint._rbridge.session import RResponse
from omicsint.kernels import fuse_weights, learn_weights

RBF = GRAMS["rbf"]


def make_grams_with_entry(row, column, value):
    grams = RBF.copy()
    grams[1, row, column] = value
    return grams


@pytest.mark.parametrize(
    ("grams", "signs", "C", "message"),
    [
        (RBF[0], SIGNS, 1, r"shape \(40, 40\)"),
        (RBF[:0], SIGNS, 1, r"shape \(0, 40, 40\)"),
        (make_grams_with_entry(0, 0, np.nan), SIGNS, 1, r"grams\[1\] holds nan"),
        (make_grams_with_entry(0, 1, 5), SIGNS, 1, r"grams\[1\] is not symmetric"),
        (0 * RBF, SIGNS, 1, "Every kernel is zero or constant"),
        (RBF, SIGNS[1:], 1, "each of 40 samples"),
        (RBF, np.abs(SIGNS), 1, "only the class"),
        (RBF, np.r_[np.nan, SIGNS[1:]], 1, "missing labels"),
        (RBF, SIGNS, 0, "is 0. Give a number above 0"),
        (RBF, SIGNS, np.nan, "is nan. Give a number above 0"),
    ],
)
def test_invalid_problems_are_refused_before_calling_r(grams, signs, C, message):
    for method, parameter in ("simplemkl", "C"), ("semkl", "C"), ("dalmkl", "penalty"):
        with pytest.raises(ValueError, match=message):
            learn_weights(grams, signs, method=method, engine="r", **{parameter: C})


def test_invalid_settings_are_refused_before_calling_r():
    with pytest.raises(ValueError, match="'Hinge'"):
        learn_weights(RBF, SIGNS, method="dalmkl", loss="Hinge", penalty=1, engine="r")
    for name, value in ("method", "STATIS"), ("knn", 0), ("knn", 2.5), ("rho", 0.5):
        with raises_input_error(name) as caught:
            fuse_weights(RBF, engine="r", **{"method": "full", name: value})
        assert caught.value.value == value
    with raises_input_error("grams", match="negative diagonal"):
        _rbridge.combine_kernels(make_grams_with_entry(0, 0, -1), method="statis")


def test_valid_kernels_are_not_copied():
    assert screen_kernels(RBF).grams is RBF


def test_weights_are_normalized_and_divided_among_duplicates():
    kernels = screen_kernels(np.stack([RBF[0], 0 * RBF[0], RBF[1], RBF[0], RBF[2]]))
    assert_array_equal(kernels.grams, RBF)

    def make_result(*weights):
        return kernels.make_result(np.array(weights), RResponse(None, "", {}, 0), {}, name="Solver", hint="Try less.")

    assert make_result(1, -1e-17, 1).weights.tolist() == [0.25, 0, 0, 0.25, 0.5]
    assert make_result(1, 0, 1).returned["sent"].tolist() == [0, 2, 4]
    with pytest.raises(ExecutionError, match=r"all zero\. Try less"):
        make_result(0, 0, 0)
    with pytest.raises(ExecutionError, match=r"not finite\. Try less"):
        make_result(1, np.nan, 0)
