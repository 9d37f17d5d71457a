"""The optimality test of the null model. These tests need no R."""

import numpy as np
import pytest
from support.r_reference.cases import GRAMS, SIGNS

from omicsint._rbridge.rmkl import is_null_model_optimal

RBF = GRAMS["rbf"]


@pytest.mark.parametrize(
    ("x", "signs", "loss", "threshold"),
    [
        ([1, 2, -1, -3], [1, 1, -1, -1], "hinge", 7),
        ([1, 2, -1, -3], [1, 1, -1, -1], "logistic", 3.5),
        ([1, -1, -3, -8], [1, -1, -1, -1], "hinge", 2),
        ([1, -1, -3, -8], [1, -1, -1, -1], "logistic", 3.75),
    ],
)
def test_null_model_is_optimal_above_the_steepest_slope_of_the_loss(x, signs, loss, threshold):
    grams = np.outer(x, x)[None].astype(float)
    is_optimal = [
        is_null_model_optimal(grams, np.array(signs, float), loss, threshold * factor) for factor in (0.98, 1.02)
    ]
    assert is_optimal == [False, True]


def test_null_model_is_optimal_at_the_threshold():
    # The least largest norm of a dual vector, which is also the penalty equivalent to any small enough cost.
    is_optimal = [is_null_model_optimal(RBF, SIGNS.astype(float), "hinge", penalty) for penalty in (9.28, 9.3015)]
    assert is_optimal == [False, True]
