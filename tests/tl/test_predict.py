"""Applying a fitted model to new samples."""

from unittest.mock import Mock

import numpy as np
import pytest
from sklearn import config_context
from support.cohorts import PAPER, make_mudata, make_tables, take_rows, take_snapshot
from support.errors import raises_input_error
from support.estimators import LINEAR_IDA

import omicsint as oi
from omicsint._io.mudata import extract


def test_predict_marks_training_samples_but_not_others_with_the_same_names():
    mdata = make_mudata()
    oi.tl.deep_ida(mdata, mask_obs="train", **PAPER)
    same_names = make_mudata(*make_tables(seed=1))
    mdata["rna"].X = mdata["rna"].X.round(3)
    for cohort in mdata, same_names:
        oi.tl.predict(cohort, oi.get.model(mdata, "deep_ida"))
    assert mdata.obs["predict_train"].tolist() == mdata.obs["train"].tolist()
    assert not same_names.obs["predict_train"].any()
    with raises_input_error("key_added", "holds a fitted model"):
        oi.tl.predict(mdata, oi.get.model(mdata), key_added="deep_ida")


def test_predict_accepts_a_directly_fitted_estimator_and_warns_of_misspelled_modalities():
    X, y = make_tables()
    model = oi.models.DeepIDA(**PAPER).fit(X, y)
    mdata = make_mudata(X, y)
    oi.tl.predict(mdata, model)
    np.testing.assert_array_equal(mdata.obsm["predict_proba"], model.predict_proba(X))
    with pytest.warns(UserWarning, match="lack the modalities 'rna'; the model ignores 'RNA'"):
        oi.tl.predict(make_mudata({"RNA": X["rna"], "protein": X["protein"]}, y), model)
    with pytest.raises(ValueError, match="none of the model's modalities"):
        oi.tl.predict(make_mudata({"RNA": X["rna"]}, y), model)


def test_predict_repeats_the_pp_steps_on_raw_samples(run_tool):
    X, y = make_tables()
    X["rna"] = np.exp(X["rna"])
    mdata = make_mudata(X, y)
    oi.pp.log(mdata, mods="rna")
    oi.pp.filter_variance(mdata, k=5)
    oi.pp.scale(mdata)
    run_tool(mdata)
    raw = make_mudata(take_rows(X, [3]), y[3:4])
    for cohort in raw, mdata:
        oi.tl.predict(cohort, oi.get.model(mdata, "fit"))
    np.testing.assert_allclose(raw.obsm["predict_proba"][0], mdata.obsm["fit_proba"][3])
    np.testing.assert_allclose(mdata.obsm["predict_proba"], mdata.obsm["fit_proba"], rtol=1e-12)
    model = oi.get.model(mdata, "fit")
    with pytest.raises(ValueError, match="'rna' in `X` lie far outside them, as raw data would"):
        model.score({**X, "rna": X["rna"] + 100}, y)
    with pytest.warns(UserWarning, match="`X` is taken as processed"):
        model.predict({mod: adata.to_df() for mod, adata in mdata.mod.items()})


def test_samples_that_were_processed_without_a_record_are_not_processed_twice():
    X, y = make_tables(widths=[("rna", 30)])
    mdata = make_mudata({"rna": np.exp(X["rna"] + 5)}, y)
    oi.pp.log(mdata)
    oi.tl.fit(mdata, model=LINEAR_IDA, key_added="fit")
    model = oi.get.model(mdata)
    exported = make_mudata({"rna": mdata["rna"].to_df()}, y)
    before = take_snapshot(exported)
    with pytest.raises(ValueError, match=r"'rna' seem to be processed already.*`replay=False`"):
        oi.tl.predict(exported, model)
    assert take_snapshot(exported) == before
    oi.tl.predict(exported, model, replay=False)
    np.testing.assert_allclose(exported.obsm["predict_proba"], mdata.obsm["fit_proba"])
    with pytest.warns(UserWarning, match="far outside"):
        oi.tl.predict(make_mudata({"rna": np.exp(X["rna"] + 15)}, y), model)


def test_predict_reads_each_modality_once_even_if_it_checks_for_processed_data(monkeypatch):
    X, y = make_tables(widths=[("rna", 30)])
    mdata = make_mudata({"rna": np.exp(X["rna"] + 5)}, y)
    oi.pp.log(mdata)
    oi.tl.fit(mdata, model=LINEAR_IDA)
    read_modality = Mock(wraps=extract.read_modality)
    monkeypatch.setattr(extract, "read_modality", read_modality)
    with pytest.raises(oi.InputError, match="processed already"):
        oi.tl.predict(make_mudata({"rna": mdata["rna"].to_df()}, y), oi.get.model(mdata))
    assert read_modality.call_count == 1


def test_predict_replays_steps_under_sklearns_pandas_output():
    mdata = make_mudata()
    oi.pp.scale(mdata)
    oi.pp.filter_variance(mdata, k=5)
    oi.tl.fit(mdata, model=LINEAR_IDA, key_added="fit")
    with config_context(transform_output="pandas"):
        result = oi.tl.predict(make_mudata(), oi.get.model(mdata), copy=True)
    np.testing.assert_allclose(result.obsm["predict_proba"], mdata.obsm["fit_proba"])


def rename_samples(X, y):
    return {mod: table.add_prefix("new_", axis=0) for mod, table in X.items()}, y.add_prefix("new_")


def test_predict_marks_training_samples_under_other_names_and_without_a_modality():
    X, y = make_tables()
    model = oi.get.model(oi.tl.fit(make_mudata(X, y), model=LINEAR_IDA, mask_obs="train", copy=True))
    X, y = rename_samples(X, y)
    new = make_mudata({"rna": X["rna"].round(2).assign(g1=np.nan)}, y)
    oi.tl.predict(new, model)
    assert oi.get.predictions(new)["held_out"].tolist() == (~new.obs["train"]).tolist()


@pytest.mark.parametrize(("size", "has_other_features"), [(2, True), (6, False)])
def test_panel_marks_training_samples_by_its_own_features_or_by_the_others(size, has_other_features):
    X, y = make_tables(widths=[("rna", 300)], shift=3)
    mdata = make_mudata(X, y)
    oi.pp.scale(mdata)
    oi.tl.panel(mdata, mask_obs="train", model=LINEAR_IDA, sizes=size, tolerance=1, cv=2, n_bootstraps=2)
    features = oi.get.panel_features(mdata)["feature"]
    assert len(features) == size
    new = make_mudata(*rename_samples(X if has_other_features else {"rna": X["rna"][features]}, y))
    oi.tl.predict(new, oi.get.model(mdata))
    assert new.obs["predict_train"].tolist() == mdata.obs["train"].tolist()


@pytest.mark.parametrize("subjects", [["1.10", "1.1"], [1.1, 2.1]])
def test_subject_named_like_a_number_is_recognised(subjects):
    mdata = make_mudata(code=[f"1.{10 + index // 2}" for index in range(40)])
    oi.tl.fit(mdata, model="ridge", groups="code")
    new = make_mudata(*make_tables((1, 1), seed=1), code=subjects)
    oi.tl.predict(new, oi.get.model(mdata))
    assert oi.get.predictions(new)["held_out"].tolist() == [False, True]


def test_detection_marker_that_no_new_sample_has_is_named():
    X, y = make_tables((30, 30), (("protein", 100),))
    table = X["protein"] + 20
    table.loc[y == "A", table.columns[:2]] = np.nan
    model = oi.models.IDA(cv=2).fit({"protein": table}, y)
    assert len(oi.tl.predict(make_mudata({"protein": table}, y), model, copy=True).uns["predict"]["caveats"]) == 0
    table.iloc[:, 1] = np.nan
    new = make_mudata({"protein": table}, y)
    with pytest.warns(UserWarning, match=f"No new sample has a value for '{table.columns[1]}' in"):
        oi.tl.predict(new, model)
    assert len(new.uns["predict"]["caveats"]) == 1


def test_single_new_sample_of_tiny_values_is_refused():
    X, y = make_tables()
    model = oi.models.IDA(cv=2).fit(X, y)
    with pytest.raises(oi.InputError, match="within ±1e-100 of zero"):
        model.predict({"rna": X["rna"][:1] * 1e-170})
