"""FeatureRanker and `tl.rank_features`: the order of the features, and the table."""

from unittest.mock import patch

import mudata
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from support.cohorts import PAPER, QUICK, QUICK_DEEP_MKL, QUICK_MKL, make_mudata, make_tables, take_snapshot
from support.errors import raises_input_error

import omicsint as oi
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import as_cohort
from omicsint._importance import scorers
from omicsint._importance.scorers import compute_accuracy_decreases
from omicsint._nn.device import choose_device
from omicsint.models import IDA, DeepIDA, DeepMKL, MKLClassifier
from omicsint.ranking import FeatureRanker, TopFeatures
from omicsint.ranking._significance import run_marginal_tests

LINEAR_IDA = IDA(cv=2, scaling="standard")
SIGNALS = {"g0", "g1", "g3", "g4"}


def get_top_features(table, count, mod="rna"):
    return set(table.query("modality == @mod and rank <= @count")["feature"])


@pytest.mark.parametrize(
    "model",
    [
        DeepIDA(**QUICK),
        DeepIDA(**PAPER),
        DeepIDA(**PAPER, head="svm"),
        MKLClassifier(**QUICK_MKL),
        DeepMKL(**QUICK_DEEP_MKL),
        "elastic_net",
        "sida",
        "svm",
        LogisticRegression(),
        TopFeatures(features={"rna": [*sorted(SIGNALS), "g5"]}, classifier=LINEAR_IDA),
    ],
    ids=lambda model: model if isinstance(model, str) else type(model).__name__,
)
def test_ranking_finds_signals_with_every_kind_of_model(model, rank_features):
    table = rank_features(*make_tables(sizes=(30, 30)), model=model, n_bootstraps=3)
    assert get_top_features(table, 4) == SIGNALS
    assert table["score"].notna().all()


def test_student_finds_signals(rank_features):
    assert get_top_features(rank_features(*make_tables(sizes=(40, 40)), method="teacher_student"), 4) == SIGNALS


def test_accuracy_score_is_fraction_of_replicates_with_decrease(monkeypatch, rank_features, make_noise):
    replicates = []

    def record_decreases(model, oob, drawn, rng):
        decreases = compute_accuracy_decreases(model, oob, drawn, rng)
        replicates.append((drawn["rna"], decreases["rna"]))
        return decreases

    monkeypatch.setattr(scorers, "compute_accuracy_decreases", record_decreases)
    X = make_noise(120, 10)
    y = np.arange(120) % 2
    X["g0"] += 6 * y
    X["g1"] += y
    scores = rank_features({"rna": X}, y, model=DeepIDA(**PAPER), score="accuracy").set_index("feature")["score"]
    drawn, decreases = np.array(replicates).swapaxes(0, 1)
    assert drawn.sum(0).tolist() == [4] * 10
    assert scores[X.columns].tolist() == ((decreases > 0).sum(0) / 4).tolist()
    assert scores["g0"] == 1
    assert scores.between(0, 1, inclusive="neither").any()


@pytest.mark.parametrize("model", [LINEAR_IDA, "elastic_net"])
def test_margin_score_ranks_all_copies_of_a_feature_first(model, rank_features, make_noise):
    X = make_noise(200, 30)
    y = np.arange(200) % 2
    X["g0"] += 1.5 * y
    X["g20"] += 0.8 * y
    for j in range(1, 12):
        X[f"g{j}"] = X["g0"] + 0.05 * X[f"g{j}"]
    table = rank_features({"rna": X}, y, model=model)
    assert get_top_features(table, 12) == {f"g{j}" for j in range(12)}
    assert table["feature"][12] == "g20"


def test_margin_score_is_low_for_suppressor_feature(rank_features, make_noise):
    X = make_noise(400, 10)
    y = np.arange(400) % 2
    X["g1"] += 2 * X["g0"]
    X["g0"] += y
    X["g2"] += 0.6 * y
    assert get_top_features(rank_features({"rna": X}, y), 2) == {"g0", "g2"}


@pytest.mark.parametrize(("score", "n_tests"), [("margin", 0), ("accuracy", 1)])
def test_scores_only_keeps_order_and_tests_only_to_break_ties(score, n_tests):
    X, y = make_tables(shift=4)
    X["rna"][["flat", "level"]] = 1.0
    dataset = SupervisedDataset.from_labels(as_cohort(X), y, None)
    ranker = FeatureRanker(LINEAR_IDA, n_bootstraps=2, score=score)
    with patch("omicsint.ranking._significance.run_marginal_tests", wraps=run_marginal_tests) as tests:
        scores = ranker.rank_dataset(dataset, scores_only=True)
    assert tests.call_count == n_tests
    pd.testing.assert_frame_equal(scores, ranker.rank_dataset(dataset)[["modality", "feature", "score"]])


def test_ranking_is_invariant_to_input_order_and_sparsity(rank_features):
    X, y = make_tables()
    table = rank_features(X, y)
    reordered = rank_features({mod: X[mod].iloc[::-1] for mod in reversed(X)}, y)
    pd.testing.assert_frame_equal(
        *(result.set_index(["modality", "feature"]).sort_index() for result in (table, reordered))
    )
    from_dense, from_sparse = (
        rank_features({mod: to_matrix(values.to_numpy()) for mod, values in X.items()}, y.to_numpy(), model="ridge")
        for to_matrix in (np.array, sparse.csr_array)
    )
    pd.testing.assert_frame_equal(from_dense, from_sparse, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [{}, {"score": "accuracy"}, {"method": "teacher_student"}, {"model": MKLClassifier(cv=2, C=1)}],
    ids=["margin", "accuracy", "student", "finite_differences"],
)
def test_tool_ranks_incomplete_data_with_covariates(params, tmp_path):
    X, y = make_tables(sizes=(40, 40))
    X["protein"] = X["protein"].iloc[15:]
    X["rna"].iloc[::9, 6] = np.nan
    X["rna"]["flat"] = 1.0
    site = pd.Categorical(np.where((y == "A") & (np.arange(80) % 8 > 0), "x", np.array(["y", "z"])[np.arange(80) % 2]))
    mdata = make_mudata(X, y, site=site, age=np.arange(80.0))
    oi.tl.rank_features(mdata, covariates=["site", "age"], **{"model": LINEAR_IDA, "n_bootstraps": 5} | params)
    mdata.write_h5mu(tmp_path / "ranked.h5mu")
    table = oi.get.ranking(mudata.read_h5mu(tmp_path / "ranked.h5mu"))

    pd.testing.assert_frame_equal(table, oi.get.ranking(mdata))
    assert table["modality"].unique().tolist() == ["rna", "protein", "covariates"]
    assert table["rank"].tolist() == [*range(1, 14), *range(1, 7), 1, 2]
    assert ((table["rank_low"] <= table["rank"]) & (table["rank"] <= table["rank_high"])).all()
    rna = table.query("modality == 'rna'").set_index("feature")
    assert rna.loc[["g0", "g1", "flat"], "direction"].tolist() == ["down", "up", "none"]
    assert (rna.loc[list(SIGNALS), "q_value"] < 0.05).all()
    assert rna.loc["flat", ["score", "q_value"]].tolist() == [0, 1]
    assert table.set_index("feature").loc["site", "q_value"] < 0.05
    assert mdata["rna"].var["rank_features_rank"].tolist() == rna["rank"][mdata["rna"].var_names].tolist()


def test_tool_ignores_masked_labels_and_positive_sets_direction():
    first = make_mudata()
    second = make_mudata()
    second.obs.loc[~second.obs["train"], "label"] = "A"
    for mdata, positive in (first, None), (second, "A"):
        oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=5, mask_obs="train", positive=positive)
    default = oi.get.ranking(first)
    flipped = oi.get.ranking(second)
    pd.testing.assert_frame_equal(default[["feature", "score", "q_value"]], flipped[["feature", "score", "q_value"]])
    np.testing.assert_allclose(default["effect"], -flipped["effect"], atol=1e-6)
    assert (set(default["class"]), set(flipped["class"])) == ({"B"}, {"A"})


def test_tool_repeats_screen_and_refuses_screened_data():
    mdata = make_mudata()
    oi.pp.anova_screen(mdata, k=4)
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=5)
    assert get_top_features(oi.get.ranking(mdata), 4) == SIGNALS
    mdata.mod["rna"] = mdata["rna"][:, :5].copy()
    mdata.update()
    with pytest.raises(ValueError, match="would leak"):
        oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=5)


@pytest.mark.parametrize(
    ("params", "parameter", "message"),
    [
        ({"model": "deepida"}, "model", "names 'deepida'"),
        ({"score": "auc"}, "score", "'auc'"),
        ({"method": "teacher_student", "score": "accuracy"}, "score", "is for"),
        ({"n_bootstraps": 0}, "n_bootstraps", "is 0"),
        ({"n_bootstraps": 10**6}, "n_bootstraps", "the limit is"),
        ({"model": DeepIDA(epochs=0)}, "epochs", "is 0"),
        ({"model": MKLClassifier(kernels="precomputed")}, None, "no features to rank"),
        ({"mask_obs": np.arange(40) < 5}, None, "a ranking needs 3"),
        ({"key_added": "mine"}, "key_added", "has 'mine_score' already"),
    ],
)
def test_tool_leaves_mudata_unchanged_on_invalid_input(params, parameter, message):
    mdata = make_mudata()
    mdata["rna"].var["mine_score"] = 1
    before = take_snapshot(mdata)
    with raises_input_error(parameter, message):
        oi.tl.rank_features(mdata, **params)
    assert take_snapshot(mdata) == before
    assert list(mdata["rna"].var) == ["mine_score"]


def test_ranking_batches_replicates_on_gpu(rank_features):
    if choose_device("auto").type != "cuda":
        pytest.skip("needs a CUDA GPU")
    for model in DeepIDA(**QUICK, hidden=(8,), device="cuda"), DeepIDA(**PAPER, device="cuda"):
        assert get_top_features(rank_features(*make_tables(sizes=(30, 30)), model=model, n_bootstraps=30), 4) == SIGNALS


def test_new_ranking_removes_stale_enrichment():
    mdata = make_mudata()
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2)
    oi.tl.enrich(mdata, {"set": sorted(SIGNALS)}, mods="rna", min_size=2)
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2, key_added="other")
    assert "enrich" in mdata.uns
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2)
    assert "enrich" not in mdata.uns


@pytest.mark.parametrize(("n", "n_errors"), [(24, 1), (200, 1), (200, 8)])
def test_ranking_is_robust_to_gross_errors(n, n_errors, rank_features, make_noise):
    X = make_noise(n, 20) + 10
    y = np.arange(n) % 2
    X["g7"] += 5 * y
    X.iloc[:n_errors, 7] = 9999
    assert rank_features({"rna": X}, y)["feature"][0] == "g7"


def test_student_ignores_pandas_transform_output(rank_features):
    X, y = make_tables()
    expected = rank_features(X, y, method="teacher_student")
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(rank_features(X, y, method="teacher_student"), expected, check_exact=True)
