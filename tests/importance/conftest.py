"""Factories for the importance tests."""

import pytest
from support.cohorts import make_dataset

from omicsint._importance.replicates import ReplicateSampler


@pytest.fixture
def make_sampler():
    return lambda X, y: ReplicateSampler(make_dataset(dict(sorted(X.items())), y))
