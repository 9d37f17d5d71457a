"""The test that decides whether Deep IDA trains networks."""

import numpy as np
import pytest

from omicsint.models import DeepIDA
from omicsint.models._ida import search
from omicsint.models._ida.nonlinearity import MIN_STATISTIC


@pytest.fixture
def compute_statistic(monkeypatch):
    monkeypatch.setattr(search, "MIN_STATISTIC", np.inf)  # No network is trained.
    return lambda values, y, groups=False: DeepIDA(progress=False).fit({"rna": values}, y, groups).nonlinearity_["rna"]


@pytest.mark.parametrize("seed", range(3))
def test_interaction_of_two_features_among_many_is_detected(seed, compute_statistic):
    values = np.random.default_rng(seed).normal(size=(300, 100))
    assert compute_statistic(values, values[:, 3] * values[:, 70] > 0) > MIN_STATISTIC


def test_rings_in_the_leading_components_are_detected(compute_statistic):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(200, 2))
    values = latent @ rng.normal(size=(2, 400)) + rng.normal(size=(200, 400))
    assert compute_statistic(values, np.linalg.norm(latent, axis=1) > 1.2) > MIN_STATISTIC


@pytest.mark.parametrize("shift", [0, 2, 5])
@pytest.mark.parametrize("n_features", [3, 50])
def test_shifted_classes_need_no_network(shift, n_features, compute_statistic):
    y = np.arange(240) % 3
    values = np.random.default_rng(0).normal(size=(len(y), n_features)) + shift * np.eye(n_features)[y]
    assert compute_statistic(values, y) < MIN_STATISTIC


def test_samples_of_one_subject_are_not_neighbors(compute_statistic):
    rng = np.random.default_rng(0)
    groups = np.arange(240) // 6
    values = rng.normal(size=(40, 4))[groups] + 0.01 * rng.normal(size=(240, 4))
    assert compute_statistic(values, groups % 2, groups) < MIN_STATISTIC
    assert compute_statistic(values, groups % 2) > MIN_STATISTIC
