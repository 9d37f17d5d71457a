"""Labels and categories in the tools and the estimators: their spelling, placeholders, and the positive class."""

import numpy as np
import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables
from support.evaluation import run_evaluation

import omicsint as oi

LINEAR_IDA = oi.models.IDA(cv=2)
SPELLINGS = [(0, 1), (0.0, 1.0), ("0", "1"), ("00", "01"), (False, True), ("FALSE", "TRUE")]


def make_cohort(spelling, seed=0):
    """Return a cohort whose label, and the covariate `flag`, have the two values of `spelling`."""
    X, y = make_tables(seed=seed)
    flag = pd.Series(np.array(spelling)[((y == "A") ^ (np.arange(40) % 5 == 0)).astype(int)], y.index)
    return make_mudata(X, y.map(dict(zip("AB", spelling, strict=True))), flag=flag)


@pytest.mark.parametrize("training", SPELLINGS)
def test_new_labels_and_covariates_match_in_any_spelling(training):
    mdata = make_cohort(training)
    oi.tl.fit(mdata, model=LINEAR_IDA, covariates="flag", positive="0", key_added="fit")
    assert mdata.uns["fit"]["positive"] == training[0]
    tables = []
    for spelling in training, *SPELLINGS:
        new = make_cohort(spelling, seed=1)
        oi.tl.predict(new, oi.get.model(mdata))
        tables.append(oi.get.predictions(new).astype({"label": object}))
        pd.testing.assert_frame_equal(tables[0], tables[-1])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_external_labels_match_in_any_spelling(spelling):
    expected = oi.get.out_of_fold(run_evaluation(make_cohort((0, 1)), test=make_cohort((0, 1), seed=1)))
    actual = oi.get.out_of_fold(run_evaluation(make_cohort((0, 1)), test=make_cohort(spelling, seed=1)))
    pd.testing.assert_frame_equal(actual, expected)


def test_estimator_matches_class_weight_and_scored_labels_by_spelling():
    X, y = make_tables()
    labels = y.map({"A": 0, "B": 1})
    model = oi.models.IDA(cv=2, class_weight={"01": 3}).fit(X, labels)
    assert model.costs_.tolist() == [1, 3]
    assert model.score(X, y.map({"A": "FALSE", "B": "TRUE"})) == model.score(X, labels) > 0.8


def test_ranking_describes_disease_in_tool_and_estimator():
    X, y = make_tables()
    y = y.map({"A": "Asthma", "B": "Healthy"})
    mdata = make_mudata(X, y)
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2)
    assert mdata.uns["rank_features"]["positive"] == "Asthma"
    for table in oi.get.ranking(mdata), oi.ranking.FeatureRanker(LINEAR_IDA, n_bootstraps=2).fit(X, y).ranking_:
        assert table.query("feature == 'g0'")[["class", "direction"]].to_numpy().tolist() == [["Asthma", "up"]] * 2


def test_estimator_takes_placeholder_as_missing():
    X, y = make_tables()
    labels = y.map({"A": 0, "B": 1}).mask(np.arange(40) < 5, -999)
    with pytest.warns(UserWarning, match="'-999' counts as missing"):
        model = oi.models.IDA(cv=2).fit(X, labels)
    assert model.classes_.tolist() == [0, 1]
    assert model.classes_.dtype.kind == "i"
    assert model.n_unlabelled_ == 5


@pytest.mark.parametrize("spelling", [("case", "control", "[Not Evaluated]"), (1, 0, -999)])
def test_tools_take_placeholder_as_missing(spelling):
    X, y = make_tables((15, 15, 6))
    mdata = make_mudata(X, y.map(dict(zip("ABC", spelling, strict=True))))
    with pytest.warns(UserWarning, match="counts as missing"):
        oi.tl.fit(mdata, model=LINEAR_IDA, key_added="fit")
    assert set(mdata.uns["fit"]["classes"]) == set(spelling[:2])
    assert mdata.uns["fit"]["positive"] == spelling[0]
    assert oi.get.predictions(mdata)["label"].isna().tolist() == (y == "C").tolist()
    with pytest.warns(UserWarning, match="counts as missing"):
        run_evaluation(mdata, cv=2)
    assert f"The label '{spelling[2]}' counts as missing" in oi.get.conclusion(mdata)


def test_conclusion_states_how_reader_took_placeholder(tmp_path):
    X, y = make_tables((15, 15, 12))
    X["rna"].to_csv(tmp_path / "rna.csv")
    y.replace("C", "Unknown").to_csv(tmp_path / "samples.csv")
    arguments = {"modalities": {"rna": tmp_path / "rna.csv"}, "samples": tmp_path / "samples.csv", "label": "label"}
    with pytest.warns(UserWarning, match="counts as missing"):
        mdata = oi.read_tables(**arguments)
    assert "'Unknown' counts as missing" in oi.get.conclusion(run_evaluation(mdata, cv=2))
    mdata = run_evaluation(oi.read_tables(**arguments, options={"samples": {"missing": []}}), cv=2)
    assert mdata.uns["evaluate"]["labels"].tolist() == ["A", "B", "Unknown"]
    assert "'Unknown' counts as a class" in oi.get.conclusion(mdata)
