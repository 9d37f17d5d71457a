"""The accuracy score against a slow loop, and the hooks through which estimators supply scorers."""

import numpy as np
import pytest
from support.cohorts import PAPER, QUICK, QUICK_MKL, make_tables, take_rows

from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import as_cohort
from omicsint._importance.scorers import (
    RankingContext,
    RefitScorer,
    WeightedScorer,
    compute_accuracy_decreases,
    draw_permutations,
)
from omicsint._parallel.runner import Runner
from omicsint._targets.classes import ClassTarget
from omicsint.models import IDA, SIDA, AutoClassifier, DeepIDA, MKLClassifier
from omicsint.models._ida.scorers import CandidateScorer, PublishedScorer
from omicsint.ranking import FeatureRanker


@pytest.mark.parametrize(
    "model", [DeepIDA(**PAPER), DeepIDA(**QUICK, hidden=(8,), head="svm"), DeepIDA(**QUICK), MKLClassifier(**QUICK_MKL)]
)
def test_accuracy_decreases_equal_slow_loop(model):
    X, y = make_tables(sizes=(30, 25, 20), shift=1)
    X["protein"].iloc[::7] = np.nan
    train = take_rows(X, slice(45))
    test = take_rows(X, slice(45, None))
    model.fit(train, y[:45])
    oob = SupervisedDataset(
        as_cohort(test), ClassTarget(model.classes_, np.searchsorted(model.classes_, y[45:])), np.arange(30)
    )
    drawn = {mod: np.arange(table.shape[1]) != 2 for mod, table in X.items()}
    decreases = compute_accuracy_decreases(model, oob, drawn, np.random.default_rng(1))

    rng = np.random.default_rng(1)
    for mod, table in test.items():
        present = np.flatnonzero(table.notna().any(axis=1))
        expected = np.zeros(table.shape[1])
        for features, orders in draw_permutations(np.flatnonzero(drawn[mod]), len(present), rng):
            for feature, order in zip(features, orders, strict=True):
                permuted = table.copy()
                permuted.iloc[present, feature] = table.iloc[present[order], feature].to_numpy()
                expected[feature] = model.score(test, y) - model.score(test | {mod: permuted}, y)
        np.testing.assert_allclose(decreases[mod], expected, atol=1e-12)
    assert np.count_nonzero(decreases["rna"]) > 1


@pytest.mark.parametrize(
    ("model", "score", "expected"),
    [
        (IDA(cv=2), "margin", CandidateScorer),
        (IDA(cv=2), "accuracy", RefitScorer),
        (DeepIDA(**QUICK), "margin", CandidateScorer),
        (DeepIDA(**PAPER), "accuracy", PublishedScorer),
        (DeepIDA(**PAPER, head="svm"), "margin", RefitScorer),
        (AutoClassifier(members=["elastic_net"], cv=2), "margin", WeightedScorer),
        (AutoClassifier(members=["elastic_net"], cv=2), "accuracy", RefitScorer),
    ],
)
def test_estimator_supplies_its_scorer(make_sampler, model, score, expected):
    sampler = make_sampler(*make_tables())
    with Runner(sampler) as runner:
        assert type(model._make_replicate_scorer(RankingContext(sampler, score, {}, runner, 0))) is expected


def test_default_scorer_fixes_tuned_parameters_and_skips_fit_without_any(make_sampler):
    context = RankingContext(make_sampler(*make_tables()), "margin", {}, None, 0)
    tunable = SIDA(cv=2)
    assert tunable._make_replicate_scorer(context).model.ridge == tunable.ridge_
    untunable = DeepIDA(**PAPER, head="svm")
    untunable._make_replicate_scorer(context)
    assert not hasattr(untunable, "classes_")


def test_ranker_uses_scorer_of_custom_estimator():
    class ColumnIndexScorer:
        batch_size = 2

        def __call__(self, sampler, replicates):
            for _ in replicates:
                yield {mod: np.arange(len(block.features)) for mod, block in sampler.blocks.items()}

    class CustomClassifier(IDA):
        def _make_replicate_scorer(self, context):
            return ColumnIndexScorer()

    table = FeatureRanker(CustomClassifier(), n_bootstraps=3).fit(*make_tables(widths=[("rna", 6)])).ranking_
    assert table["score"].tolist() == [5, 4, 3, 2, 1, 0]
