"""The calibrator, on classes and on another likelihood."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support.cohorts import make_likelihood

from omicsint._calibration.calibrator import Calibrator
from omicsint._targets.base import Likelihood


@dataclass
class GaussianLikelihood(Likelihood):
    """Unit variance and a diagonal Hessian, for which the calibration has a closed form."""

    values: np.ndarray
    n_outputs = 1

    @property
    def effective_size(self):
        return len(self.values)

    def take(self, indices):
        return replace(self, values=self.values[indices])

    select_rows = take

    def compute_log_likelihood(self, scores):
        return (self.values * scores - scores**2 / 2).sum((-2, -1))

    def compute_gradient(self, scores):
        return self.values - scores

    def compute_hessian_diagonal(self, scores):
        return -np.ones_like(scores)

    def fit_offsets(self, scores, mask):
        return -scores[:, mask].mean(1)

    refine_offsets = find_exact_predictions = summarize_scores = make_predictions = None


def test_gaussian_calibration_is_least_squares_for_each_pattern(rng):
    signals = rng.normal(size=(2, 3000, 1))
    values = signals.sum(0) + rng.normal(size=(3000, 1))
    contributions = 5 * signals + 3
    is_present = np.ones((3000, 2), dtype=bool)
    calibrator = Calibrator.from_contributions(GaussianLikelihood(values), contributions, is_present, null_gain=0.0)
    for pattern in [True, True], [True, False], [False, True]:
        total = contributions[pattern].sum(0)
        expected = np.polyfit(total[:, 0], values[:, 0], 1)[0] * (total - total.mean())
        np.testing.assert_allclose(calibrator.predict_scores(contributions, is_present & pattern), expected, atol=1e-6)


@pytest.mark.parametrize("method", ["joint", "blend", "stack"])
def test_validation_scores_are_those_of_the_same_samples_as_new_ones(method, rng):
    codes = np.arange(90) % 3
    is_present = rng.random((90, 2)) < 0.7
    contributions = (rng.normal(size=(2, 90, 3)) + np.eye(3)[codes]) * is_present.T[..., None]
    calibrator = Calibrator.from_contributions(make_likelihood(codes), contributions, is_present, method=method)
    scores = calibrator.predict_scores(contributions, is_present)
    np.testing.assert_allclose(calibrator.predict_validation_scores(), scores, atol=1e-12)
    assert scores.any(axis=1).tolist() == is_present.any(axis=1).tolist()
