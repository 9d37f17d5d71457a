"""Factories for the ranking tests."""

import numpy as np
import pandas as pd
import pytest

from omicsint.models import IDA
from omicsint.ranking import FeatureRanker


@pytest.fixture
def rank_features():
    def fit_ranking(X, y, groups=None, **params):
        defaults = {"model": IDA(cv=2, scaling="standard"), "n_bootstraps": 5}
        return FeatureRanker(**defaults | params).fit(X, y, groups).ranking_

    return fit_ranking


@pytest.fixture
def make_noise():
    def draw_table(n, p, seed=0):
        values = np.random.default_rng(seed).normal(size=(n, p))
        return pd.DataFrame(values, [f"s{i}" for i in range(n)], [f"g{j}" for j in range(p)])

    return draw_table
