"""The class target, its likelihood and its association statistic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from support.errors import raises_input_error

from omicsint._targets.classes import ClassTarget
from omicsint._targets.score_tests import compute_anova_statistic


def test_anova_statistic_follows_the_f_statistic(rng):
    y = np.arange(60) % 3
    values = rng.normal(size=(60, 20)) + 0.3 * y[:, None]
    values[:, 0] = 0
    subset = np.arange(60) < 45
    f = stats.f_oneway(*(values[subset & (y == k), 1:] for k in range(3))).statistic
    (statistic,) = compute_anova_statistic(values, y, subset[None])
    assert statistic[0] == 0
    np.testing.assert_allclose(statistic[1:], (45 - 1 - 3 / 2) * np.log1p(f * 2 / 42), rtol=1e-5)


@pytest.fixture
def likelihood(rng):
    codes = np.r_[np.arange(3), rng.integers(3, size=17)]
    return ClassTarget(np.array(list("abc")), codes).fit_likelihood(np.arange(20) // 2)


def test_log_likelihood_is_the_balanced_log_loss_of_scikit_learn(likelihood, rng):
    scores = rng.normal(size=(20, 3))
    weights = compute_sample_weight("balanced", likelihood.codes)
    loss = log_loss(likelihood.codes, softmax(scores, axis=1), sample_weight=weights)
    unsmoothed = replace(likelihood, label_smoothing=0)
    assert unsmoothed.compute_log_likelihood(scores) == pytest.approx(likelihood.effective_size * (np.log(3) - loss))
    assert likelihood.compute_log_likelihood(0 * scores) == pytest.approx(0, abs=1e-12)


def test_derivatives_match_finite_differences(likelihood, rng):
    scores, direction = rng.normal(size=(2, 20, 3))

    def compute_finite_differences(directions, step=1e-4):
        below, at, above = (likelihood.compute_log_likelihood(scores + sign * step * directions) for sign in (-1, 0, 1))
        return (above - below) / (2 * step), (above - 2 * at + below) / step**2

    first, second = compute_finite_differences(np.eye(60).reshape(60, 20, 3))
    np.testing.assert_allclose(likelihood.compute_gradient(scores).ravel(), first, atol=1e-7)
    np.testing.assert_allclose(likelihood.compute_hessian_diagonal(scores).ravel(), second, atol=1e-5)
    derivatives = likelihood.compute_directional_derivatives(scores, direction)
    np.testing.assert_allclose(derivatives, compute_finite_differences(direction), atol=1e-5)


def test_repeating_a_subject_does_not_raise_the_effective_size():
    target = ClassTarget(np.arange(2), np.arange(10) % 2)
    indices = np.tile(np.arange(10), 3)
    assert target.take(indices).fit_likelihood(indices).effective_size == pytest.approx(10)


def test_resample_is_encoded_for_its_own_classes():
    target = ClassTarget.from_labels(pd.Series(list("cabcab"))).take(np.array([0, 1, 3, 4]))
    assert target.n_outputs == 3
    prepared = target.prepare_fit(np.arange(4))
    assert (prepared.classes.tolist(), prepared.get_labels().tolist()) == (["a", "c"], list("caca"))
    with raises_input_error("groups", match="class 'c' belong to 1 subject"):
        target.prepare_fit(np.array([0, 1, 0, 2]))
