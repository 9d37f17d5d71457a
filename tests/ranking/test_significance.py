"""The p-values and q-values of a ranking."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cohorts import QUICK_MKL

from omicsint.models import DeepIDA, MKLClassifier


@pytest.mark.parametrize("model", [DeepIDA(cv=2, epochs=40), MKLClassifier(**QUICK_MKL)])
def test_interaction_is_detected_with_its_partner(model, rank_features, make_noise):
    X = make_noise(400, 8)
    table = rank_features({"rna": X}, X["g2"] * X["g5"] > 0, model=model).set_index("feature")
    assert set(table.index[:2]) == set(table.query("q_value < 1e-6").index) == {"g2", "g5"}
    assert table.loc["g2", ["direction", "partner"]].tolist() == ["interaction", "rna:g5"]


def test_spread_difference_is_detected(rank_features, make_noise):
    X = make_noise(200, 6)
    y = np.arange(200) % 2
    X["g1"] *= 1 + 2 * y
    table = rank_features({"rna": X}, y).query("q_value < 0.01")
    assert table[["feature", "direction"]].to_numpy().tolist() == [["g1", "spread"]]


def test_p_values_match_anova_on_gaussian_data(rank_features, make_noise):
    X = make_noise(90, 100)
    y = np.arange(90) % 3
    table = rank_features({"rna": X}, y, n_bootstraps=1).set_index("feature")
    anova = pd.Series(stats.f_oneway(*(X[y == k] for k in range(3))).pvalue, X.columns).nsmallest(5)
    np.testing.assert_allclose(table.loc[anova.index, "p_value"], anova / 0.8, rtol=0.35)


def test_repeated_samples_give_no_false_discoveries(rank_features, make_noise):
    subjects = np.arange(96) // 8
    X = make_noise(96, 15) * 0.7 + make_noise(12, 15, seed=1).to_numpy()[subjects]
    assert (rank_features({"rna": X}, subjects % 2)["q_value"] <= 0.1).sum() > 3
    assert (rank_features({"rna": X}, subjects % 2, subjects)["q_value"] > 0.1).all()


def test_rare_events_in_small_class_give_no_false_discoveries(rank_features, make_noise):
    X = (make_noise(60, 200) > 1.9).astype(float)
    y = np.arange(60) < 4
    varying = X.loc[:, X.any()]
    assert stats.false_discovery_control(stats.f_oneway(varying[y], varying[~y]).pvalue).min() < 0.01
    assert rank_features({"rna": X}, y)["q_value"].min() > 0.1


def test_p_values_are_uniform_under_class_dependent_visits_or_missingness(rank_features, make_noise):
    subjects = np.r_[np.arange(40) // 8, 5 + np.arange(60)]
    visits = make_noise(100, 300) * 0.5 + make_noise(65, 300, seed=1).to_numpy()[subjects]
    y = np.arange(100) % 2
    incomplete = (make_noise(100, 300) > 1) * np.exp(make_noise(100, 300, seed=1))
    incomplete = incomplete.mask((make_noise(100, 300, seed=2) < 1) & (y == 1)[:, None]).assign(
        whole=np.arange(100.0) // 2
    )
    for arguments in ({"rna": visits}, subjects < 5, subjects), ({"rna": incomplete}, y):
        assert (rank_features(*arguments, n_bootstraps=1)["p_value"] < 0.01).mean() < 0.025


def test_singleton_mutation_has_no_interaction_with_strong_marker(rank_features, make_noise):
    X = make_noise(80, 10) * 0.4
    y = np.arange(80) % 2
    X["g0"] += 2 * y
    carriers = pd.DataFrame(np.eye(80), X.index).iloc[:, np.argsort((X["g0"] - 1).abs().to_numpy())[:15]]
    table = rank_features({"rna": X, "mutation": carriers}, y)
    assert table.query("q_value <= 0.1")["feature"].tolist() == ["g0"]


def test_measured_negative_zero_is_not_missing(rank_features):
    y = np.arange(60) % 2
    values = np.where(y == 0, 0.0, np.resize([1.0, 1.0, -1.0, -1.0], 60))
    X = pd.DataFrame({"centered": np.r_[values[:56], np.zeros(4)], "index": np.arange(60.0)})
    expected = rank_features({"rna": X}, y)
    assert expected.set_index("feature").loc["centered", "direction"] == "spread"
    pd.testing.assert_frame_equal(rank_features({"rna": X.where(X != 0, -0.0)}, y), expected)


@pytest.mark.parametrize("sizes", [(30, 30), (48, 12)])
def test_binary_features_have_fishers_p_value(sizes, rank_features, make_noise):
    y = np.repeat([0, 1], sizes)
    X = (make_noise(60, 40) > 1.2).astype(float).mask((make_noise(60, 40, seed=1) > -0.5) & (np.arange(40) > 10))
    X["g0"] = np.repeat([0.0, 1.0], [54, 6])
    table = rank_features({"dna": X}, y, n_bootstraps=1).set_index("feature")
    for name, values in X.loc[:, X.nunique() == 2].items():
        counts = pd.crosstab(values.to_numpy(), y).reindex(columns=[0, 1], fill_value=0)
        assert table.loc[name, "p_value"] == pytest.approx(min(stats.fisher_exact(counts).pvalue / 0.8, 1))


@pytest.mark.parametrize(
    ("n_classes", "carrier_values", "is_paired", "exact"),
    [
        (3, np.ones(6), False, 3 * comb(20, 6) / comb(60, 6)),
        (2, 1 + np.arange(8) / 10, False, 2 * comb(30, 8) / comb(60, 8)),
        (2, np.ones(7), True, 2 / 2**7),
    ],
    ids=["three classes", "zero-inflated", "paired"],
)
def test_rare_feature_has_exact_p_value(n_classes, carrier_values, is_paired, exact, rank_features, make_noise):
    y = np.arange(60) % n_classes
    X = (make_noise(60, 120) > 1.2).astype(float)
    X["g0"] = 0.0
    X.iloc[np.flatnonzero(y == 0)[: len(carrier_values)], 0] = carrier_values
    table = rank_features({"dna": X}, y, np.arange(60) // 2 if is_paired else None, n_bootstraps=1)
    assert table.set_index("feature").loc["g0", "p_value"] == pytest.approx(exact / 0.8, rel=0.3)


@pytest.mark.parametrize(("sizes", "visit_count"), [((80, 12), 1), ((50, 30, 12), 1), ((60, 12), 3)])
def test_only_shifts_are_up_or_down_under_unequal_variances(sizes, visit_count, rank_features, make_noise):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = make_noise(len(y), 200) * np.where(y == y.max(), 3, 1)[:, None]
    X.iloc[y == y.max(), :10] += np.resize([6, -6], 10)
    subjects = np.repeat(np.arange(len(y)), visit_count)
    visits = 0.1 * make_noise(len(subjects), 200, seed=1) + X.to_numpy()[subjects]
    table = rank_features({"rna": visits}, y[subjects], subjects, n_bootstraps=1).set_index("feature")
    assert table.loc[X.columns[:10], "direction"].tolist() == ["up", "down"] * 5
    directions = table.drop(X.columns[:10]).query("q_value <= 0.1")["direction"]
    assert directions.isin(["up", "down"]).sum() <= 3
    assert (directions == "spread").sum() > 150


def test_paired_shift_is_found_beside_large_differences_between_subjects(rank_features, make_noise):
    subjects = np.arange(40) // 2
    y = np.arange(40) % 2
    X = make_noise(40, 60) + make_noise(20, 60, seed=1).to_numpy()[subjects] * np.resize([10, 0], 60)
    X["g0"] += 2 * y
    table = rank_features({"rna": X}, y, subjects, n_bootstraps=1).query("q_value <= 0.05")
    assert table[["feature", "direction"]].to_numpy().tolist() == [["g0", "up"]]


def test_incomplete_binary_features_of_three_classes_are_not_below_exact_p_values(rank_features, make_noise):
    y = np.arange(60) % 3
    X = (make_noise(60, 60) > 1.1).astype(float).mask(make_noise(60, 60, seed=1) > 0)
    table = rank_features({"dna": X}, y, n_bootstraps=1).set_index("feature")
    rng = np.random.default_rng(0)
    for name, values in X.loc[:, X.nunique() == 2].items():
        membership = np.eye(3)[y[values.notna()]]
        draws = np.vstack([values.dropna(), rng.permuted(np.tile(values.dropna(), (3000, 1)), axis=1)])
        statistics = (np.square(draws @ membership) / membership.sum(0)).sum(1)
        assert table.loc[name, "p_value"] > 0.7 * np.mean(statistics > statistics[0] - 1e-9)
