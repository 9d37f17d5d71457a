"""`tl.evaluate`: its arguments, its folds and what it stores."""

import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, LeaveOneOut, PredefinedSplit
from support.cohorts import make_mudata, make_tables, take_rows, take_snapshot
from support.errors import raises_input_error
from support.evaluation import Centroid, make_label_dataset, run_evaluation

from omicsint import get, pp
from omicsint._evaluation.metrics import CLASS_METRIC_NAMES
from omicsint._model_selection.folds import draw_folds, get_default_repeat_count


def test_folds_are_stratified_grouped_and_cover_each_repeat():
    groups = np.arange(30).repeat(2)
    dataset = make_label_dataset((groups < 10).astype(int), groups)
    folds = draw_folds(dataset, 5, 2, np.random.default_rng(0))
    for fold in folds:
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert np.bincount(dataset.target.codes[fold.test]).tolist() == [8, 4]
    for repeat in 0, 1:
        assert sorted(np.concatenate([fold.test for fold in folds if fold.repeat == repeat])) == list(range(60))
    assert set(folds[0].test) != set(folds[5].test)
    assert [get_default_repeat_count(n) for n in (40, 351, 5000)] == [5, 3, 1]


def test_tables_match_predictions(evaluated):
    scores = get.scores(evaluated)
    table = get.out_of_fold(evaluated, method="near/est")
    assert scores.index.tolist() == ["near/est", "dummy"]
    names = [*CLASS_METRIC_NAMES, "recall(a/b)", "recall(a/b_low)"]
    assert scores.columns.tolist() == [name + end for name in names for end in ("", "_low", "_high")]
    assert table["sample"].value_counts().eq(2).all()
    assert_array_equal(table["label"], evaluated.obs["label"][table["sample"]])
    assert scores["f1"].iloc[0] == pytest.approx(sk.f1_score(table["label"], table["pred"], pos_label="a/b"))
    assert_array_equal(get.out_of_fold(evaluated, method="dummy")[["sample", "fold"]], table[["sample", "fold"]])
    difference = get.differences(evaluated, metric="auc").loc["near/est", "dummy"]
    assert difference["difference"] == pytest.approx(scores["auc"].iloc[0] - 0.5)
    assert difference["clear"]
    with pytest.raises(ValueError, match="`metric` is 'mcc'"):
        get.differences(evaluated, metric="mcc")


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_results_round_trip_through_h5mu_and_zarr(evaluated, tmp_path, suffix):
    mdata = run_evaluation(evaluated.copy(), key_added="plain", cv="train", n_permutations=3)
    getattr(mdata, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    restored = getattr(mudata, f"read_{suffix}")(tmp_path / f"a.{suffix}")
    for key in "evaluate", "plain":
        assert get.conclusion(restored, key) == get.conclusion(mdata, key)
        assert restored.uns[key]["conclusion_template"] == mdata.uns[key]["conclusion_template"]
        for read in get.scores, get.differences, get.out_of_fold:
            assert_frame_equal(read(restored, key), read(mdata, key))
    assert_frame_equal(get.modality_gains(restored, "evaluate"), get.modality_gains(mdata, "evaluate"))


def test_held_out_and_masked_labels_reach_no_fit():
    X, y = make_tables()
    mask = np.arange(40) < 32
    tables = []
    for labels in y, y.where(np.arange(40) % 4 > 0, y.map({"A": "B", "B": "A"})).where(mask, "C"):
        mdata = make_mudata(X, labels)
        pp.anova_screen(mdata, k=3)
        tables.append(get.out_of_fold(run_evaluation(mdata, methods="ridge", cv="train", mask_obs=mask)))
    assert tables[0]["sample"].tolist() == y.index[:32:4].tolist()
    assert (tables[0]["label"] != tables[1]["label"]).all()
    assert_frame_equal(*(table.drop(columns="label") for table in tables))


def test_screen_is_refitted_in_each_fold():
    X, y = make_tables(widths=(("rna", 300),), shift=0)
    mdata = make_mudata(X, y)
    pp.anova_screen(mdata, k=5)
    Centroid.fits.clear()
    run_evaluation(mdata, cv=3)
    assert len(Centroid.fits) == 3
    for samples, columns in Centroid.fits:
        statistic = stats.f_oneway(*(rows for _, rows in X["rna"].loc[samples].groupby(y))).statistic
        assert set(columns) == set("rna:" + X["rna"].columns[np.argsort(-statistic)[:5]])
    mdata.mod["rna"] = mdata["rna"][:, mdata["rna"].var["anova_selected"]].copy()
    with pytest.raises(ValueError, match="would leak"):
        run_evaluation(mdata)


def test_results_are_independent_of_method_and_sample_order():
    X, y = make_tables()
    methods = {"guess": DummyClassifier(strategy="stratified"), "near": Centroid()}
    first = run_evaluation(make_mudata(X, y), methods=methods, cv=2)
    second = run_evaluation(
        make_mudata(take_rows(X, slice(None, None, -1)), y), methods=dict(reversed(methods.items())), cv=2
    )
    assert_frame_equal(get.scores(first), get.scores(second).iloc[::-1])


def test_failed_method_has_no_score_and_others_are_unaffected():
    mdata = make_mudata()
    before = take_snapshot(mdata)
    with pytest.raises(RuntimeError, match=r"Every method failed.\nCentroid: .*missing sample"):
        run_evaluation(mdata, methods=Centroid("s0"))
    assert take_snapshot(mdata) == before
    with pytest.warns(UserWarning, match="bad failed.*1 of 5 folds: ArithmeticError: missing sample"):
        run_evaluation(mdata, methods={"bad": Centroid("s0"), "good": Centroid()}, modality_model=Centroid("s0"))
    scores = get.scores(mdata)
    assert scores.loc["bad"].drop("error").isna().all()
    assert "missing sample" in scores["error"]["bad"]
    assert scores["auc"]["good"] == get.scores(run_evaluation(make_mudata()))["auc"].item()
    assert get.modality_gains(mdata)["error"].str.contains("missing sample").all()
    with pytest.raises(ValueError, match="which failed"):
        get.out_of_fold(mdata, method="bad")


def test_small_classes_reduce_folds_or_are_refused():
    assert "3 folds instead of 5" in get.conclusion(run_evaluation(make_mudata(*make_tables((12, 3))), methods="ridge"))
    with pytest.raises(ValueError, match="'B' has only 2 subjects"):
        run_evaluation(make_mudata(*make_tables((12, 2))))
    with pytest.raises(ValueError, match=r"class 'B'.*Raise `cv`"):
        run_evaluation(make_mudata(*make_tables((12, 3))), cv=2)


def test_cv_forms_give_equal_predictions():
    X, y = make_tables()
    ids = np.arange(40) // 10
    pairs = list(KFold(4).split(ids))
    forms = [KFold(4), PredefinedSplit(ids), iter(pairs), [(y.index[a], y.index[b]) for a, b in pairs], "site"]
    expected, *tables = (get.out_of_fold(run_evaluation(make_mudata(X, y, site=ids), cv=cv)) for cv in forms)
    assert_array_equal(expected["fold"], ids)
    for table in tables:
        assert_frame_equal(expected, table)
    mdata = make_mudata(X, y, split=np.where(ids > 0, "train", "test"))
    assert_frame_equal(get.out_of_fold(run_evaluation(mdata, cv="split")), expected[:10])


def test_user_splits_dividing_subject_are_repaired_or_refused():
    X, y = make_tables()
    mdata = make_mudata(X, y, once=np.r_[1, 1:40], pairs=np.arange(40) // 2)
    with pytest.warns(UserWarning, match="Not tested.*'s0'"):
        run_evaluation(mdata, cv="train", groups="once")
    assert get.out_of_fold(mdata)["sample"].tolist() == y.index[4::4].tolist()
    with pytest.raises(ValueError, match="saw their subject"):
        run_evaluation(mdata, cv="train", groups="pairs")


def test_near_copies_stay_in_one_fold():
    X, y = make_tables((10, 10), (("rna", 60),), shift=0)
    twice = pd.concat([X["rna"], X["rna"].rename(index="{}b".format) + 0.01])
    with pytest.warns(UserWarning, match="near-copies"):
        mdata = run_evaluation(make_mudata({"rna": twice}, pd.concat([y, y.rename(index="{}b".format)])))
    table = get.out_of_fold(mdata)
    assert table.groupby(table["sample"].str.rstrip("b"))["fold"].nunique().eq(1).all()


@pytest.mark.parametrize(
    ("arguments", "parameter", "message"),
    [
        ({"methods": []}, "methods", "at least one method"),
        ({"methods": [Centroid(), Centroid()]}, "methods", "more than once"),
        ({"metric": "accuracy"}, "metric", "is 'accuracy'"),
        ({"cv": 1}, "cv", "is 1"),
        ({"cv": [(range(2, 40), [0])]}, "cv", "tests only the class"),
        ({"cv": "train", "n_repeats": 3}, "n_repeats", "cannot be redrawn"),
        ({"cv": LeaveOneOut(), "metric": "auc"}, "metric", "larger folds"),
        ({"cv": 3, "test": make_mudata()}, "cv", "both given"),
        ({"test": "train"}, "test", "is a str"),
        ({"key_added": "omicsint"}, "key_added", "not from this tool"),
    ],
)
def test_invalid_argument_is_named(arguments, parameter, message):
    with raises_input_error(parameter, match=message):
        run_evaluation(make_mudata(), **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "magic"}, "`methods` names 'magic'"),
        ({"cv": 2.5}, "`cv` is a float"),
        ({"cv": "label"}, "fewer than 2 subjects of class 'A'"),
        ({"cv": "train", "mask_obs": "train"}, "no labelled sample to test"),
        ({"cv": [(range(30), range(29, 40))]}, "both trains and tests on 's29'"),
        ({"cv": [(range(30), [40])]}, "neither names nor positions"),
    ],
)
def test_unknown_method_or_invalid_split_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_evaluation(make_mudata(), **arguments)
