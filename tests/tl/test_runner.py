"""The tools that fit a classifier: their inputs, their slots and their errors."""

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from support.cohorts import PAPER, make_mudata, make_tables, take_rows, take_snapshot
from support.errors import raises_input_error

import omicsint as oi


def test_default_call_classifies_the_bundled_cohort():
    mdata = oi.datasets.acc()
    before = take_snapshot(mdata)[-1]
    train = np.arange(92) % 2 == 0
    assert oi.tl.deep_ida(mdata, mask_obs=train) is None
    result = mdata.uns["deep_ida"]
    table = oi.get.predictions(mdata)
    test = table[table["held_out"] & table["label"].notna()]
    assert (test["pred"] == test["label"]).mean() > 0.8
    assert table["train"].tolist() == (train & mdata.obs["subtype"].notna()).tolist()
    assert table["pred"].notna().all()
    assert result["n_train"] + result["n_unlabelled"] == 46
    assert (list(result["classes"]), result["positive"], list(result["mods"])) == (["C1A", "C1B"], "C1B", [*mdata.mod])
    assert type(mdata.obsm["deep_ida_proba"]) is np.ndarray
    assert mdata.obsm["X_deep_ida"].shape == (92, len(result["embedding"])) == (92, 5)
    assert (
        mdata.obs["deep_ida_pred_protein"].notna().tolist() == mdata.obs_names.isin(mdata["protein"].obs_names).tolist()
    )
    assert result["weights"].sum() == pytest.approx(1)
    np.testing.assert_allclose(result["candidates"].groupby("modality")["share"].sum(), 1)
    assert list(result["history"]) == ["network", "epoch", "loss"]
    assert take_snapshot(mdata)[-1] == before


def test_rows_are_joined_by_name_and_no_sample_is_dropped(run_tool):
    X, y = make_tables()
    X["protein"] = X["protein"].iloc[5:]
    expected = run_tool(make_mudata(X, y))
    mdata = make_mudata({"protein": X["protein"].sample(frac=1, random_state=0), "rna": X["rna"][::-1]}, y)
    pd.testing.assert_frame_equal(run_tool(mdata), expected)
    assert mdata.obs["fit_train"].sum() == 40


def test_nothing_outside_the_mask_influences_the_fit(run_tool):
    X, y = make_tables()
    mdata = make_mudata(X, y)
    train = mdata.obs["train"]
    expected = run_tool(mdata, mask_obs="train")
    for table in X.values():
        table[~train] *= 100
    with pytest.warns(UserWarning, match="far outside"):
        actual = run_tool(make_mudata(X, y.where(train, "Z")), mask_obs=train[::-1])
    pd.testing.assert_frame_equal(actual.loc[train], expected.loc[train])


def test_layers_sparse_and_backed_matrices_give_the_dense_result(run_tool, tmp_path):
    mdata = make_mudata()
    expected = run_tool(mdata)
    mdata["rna"].X = sparse.csc_matrix(mdata["rna"].X)
    pd.testing.assert_frame_equal(run_tool(mdata), expected)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    backed = mudata.read_h5mu(tmp_path / "cohort.h5mu", backed=True)
    pd.testing.assert_frame_equal(run_tool(backed), expected)
    backed.file.close()
    mdata["protein"].layers["norm"] = mdata["protein"].X
    mdata["protein"].X = None
    pd.testing.assert_frame_equal(run_tool(mdata, layer={"protein": "norm"}), expected)
    oi.tl.predict(mdata, oi.get.model(mdata, "fit"))
    np.testing.assert_allclose(mdata.obsm["predict_proba"], mdata.obsm["fit_proba"], rtol=1e-12)


def test_covariates_are_one_more_modality(run_tool):
    X, y = make_tables(sizes=(40, 40), shift=0)
    stage = y.map({"A": 1, "B": 2}).astype("category").mask(np.arange(80) == 1)
    mdata = make_mudata(X, y, stage=stage, age=np.arange(80.0), site=["x", "y"] * 40)
    run_tool(mdata, covariates=["stage", "age", "site"], mask_obs="train")
    assert (mdata.obs["fit_pred"] == y)[::4].all()
    assert list(mdata.uns["fit"]["mods"]) == ["rna", "protein", "covariates"]

    model = oi.get.model(mdata)
    single_sample = make_mudata(take_rows(X, [4]), y[4:5], stage=float(stage.iloc[4]), age=4, site="x")
    oi.tl.predict(single_sample, model)
    np.testing.assert_allclose(single_sample.obsm["predict_proba"][0], mdata.obsm["fit_proba"][4])
    single_sample.obs["site"] = "z"
    with pytest.warns(UserWarning, match="'site' in 'covariates' is 'z', which counts as missing"):
        oi.tl.predict(single_sample, model)
    del single_sample.obs["age"]
    with pytest.raises(ValueError, match=r"covariates 'age', which `mdata\.obs` lacks"):
        oi.tl.predict(single_sample, model)


def test_label_is_found_in_a_modality_or_as_the_only_category(run_tool):
    X, y = make_tables()
    mdata = make_mudata(X, y)
    expected = run_tool(mdata)
    del mdata.uns["omicsint"]
    pd.testing.assert_frame_equal(run_tool(mdata), expected)
    mdata["rna"].obs["status"] = y
    mdata.obs["rna:status"] = "stale"
    pd.testing.assert_frame_equal(run_tool(mdata, "rna:status"), expected)
    with raises_input_error("label", "Categorical columns: 'label', 'rna:status'"):
        run_tool(mdata)
    with raises_input_error("label", "Did you mean 'rna:status'"):
        run_tool(mdata, "status")


def test_positive_class_is_the_last_category_unless_named(run_tool):
    mdata = make_mudata()
    mdata.obs["label"] = mdata.obs["label"].cat.set_categories(["B", "A", "unused"])
    run_tool(mdata)
    assert mdata.uns["fit"]["positive"] == "A"
    assert mdata.obs["fit_pred"].dtype == mdata.obs["label"].dtype
    assert mdata.obs["fit_pred"].tolist() == mdata.uns["fit"]["classes"][mdata.obsm["fit_proba"].argmax(1)].tolist()
    run_tool(mdata, positive="B")
    assert mdata.uns["fit"]["positive"] == "B"


def test_samples_without_any_modality_are_reported(run_tool):
    X, y = make_tables()
    mdata = make_mudata({**X, "protein": X["protein"][2:]}, y)
    with pytest.warns(UserWarning, match=r"none of .* modalities.*'s0', 's1'"):
        run_tool(mdata, mods="protein")
    table = oi.get.predictions(mdata)
    assert not table.loc[["s0", "s1"], ["train", "held_out"]].any(axis=None)
    np.testing.assert_allclose(mdata.obsm["fit_proba"][0], mdata.uns["fit"]["priors"])


def test_mask_that_divides_a_subject_gives_no_test_sample(run_tool):
    X, y = make_tables()
    mdata = make_mudata(X, y, patient=["shared", "shared", *y.index[2:]])
    with pytest.warns(
        UserWarning, match="Subjects 'shared' have samples both inside and outside `mask_obs`; 1 sample is"
    ):
        run_tool(mdata, mask_obs="train", groups="patient")
    oi.tl.predict(mdata, oi.get.model(mdata))
    for key in "fit", "predict":
        assert oi.get.predictions(mdata, key).query("held_out").index.tolist() == y.index[4::4].tolist()


def test_near_copies_across_the_mask_give_no_test_sample(run_tool):
    X, y = make_tables(widths=[("rna", 40)])
    X["rna"].iloc[0] = X["rna"].iloc[1] + 0.01
    mdata = make_mudata(X, y)
    with pytest.warns(UserWarning, match="Near-copies lie both inside and outside `mask_obs`; the samples 's0' are"):
        run_tool(mdata, mask_obs="train")
    assert oi.get.predictions(mdata).query("held_out").index.tolist() == y.index[4::4].tolist()


def test_samples_can_be_added_and_written_after_a_fit(run_tool, tmp_path):
    mdata = make_mudata()
    del mdata.obs["train"]
    run_tool(mdata)
    mdata.mod["later"] = AnnData(pd.DataFrame({"x": [1.0, 2.0]}, index=["s0", "new"]))
    mdata.update()
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    assert not oi.get.predictions(mudata.read_h5mu(tmp_path / "cohort.h5mu")).loc["new", ["train", "held_out"]].any()


def test_label_cut_into_intervals_is_a_label(run_tool):
    mdata = make_mudata()
    mdata.obs["half"] = pd.qcut(mdata["rna"].X[:, 0], 2)
    run_tool(mdata, "half")
    table = oi.get.predictions(mdata)
    assert (table["label"] == table["pred"]).mean() > 0.7


def test_copy_leaves_the_input_unchanged_and_a_refit_removes_stale_slots():
    mdata = make_mudata()
    before = take_snapshot(mdata)
    result = oi.tl.deep_ida(mdata[:30], copy=True, **PAPER)
    assert take_snapshot(mdata) == before
    oi.tl.deep_ida(result, mods=["rna"], **PAPER)
    assert result.obs.filter(like="deep_ida").columns.tolist() == [
        "deep_ida_pred",
        "deep_ida_train",
        "deep_ida_outlier",
        "deep_ida_pred_rna",
    ]


def test_pp_screen_is_repeated_on_the_training_samples(run_tool):
    mdata = make_mudata()
    expected = run_tool(make_mudata(), mask_obs="train", preprocess=oi.preprocessing.AnovaScreen(k=2))
    oi.pp.anova_screen(mdata, k=2)
    pd.testing.assert_frame_equal(run_tool(mdata, mask_obs="train"), expected)
    assert not np.allclose(run_tool(make_mudata(), mask_obs="train"), expected)


def set_infinite_entry(mdata):
    mdata["protein"].X[7, 2] = np.inf


def set_label(values):
    return lambda mdata: mdata.obs.__setitem__("label", values)


@pytest.mark.parametrize(
    ("corrupt_input", "arguments", "parameter", "message"),
    [
        (set_infinite_entry, {}, None, "'protein' has an infinite value for feature 'g2' in sample 's7'"),
        (set_label(["A"] * 20 + ["B"] * 19 + ["C"]), {"cv": 3}, "label", "only 1 training sample of class 'C'"),
        (set_label(np.linspace(0, 1, 40)), {}, "label", "40 distinct numbers, so it looks continuous"),
        (set_label("A"), {}, "label", "has 1 class"),
        (set_label(["A", 1] * 20), {}, "label", "all text, all numbers"),
        (None, {"groups": "label"}, "groups", "belong to 1 subject"),
        (None, {"mods": ["rna", "dna"]}, "mods", "`mods` names 'dna'"),
        (None, {"layer": "counts"}, "layer", "'rna' has no layer 'counts'"),
        (None, {"layer": {"dna": "counts"}}, "layer", "`layer` names 'dna'"),
        (None, {"mask_obs": "label"}, "mask_obs", "`mask_obs` must be True or False"),
        (None, {"mask_obs": np.arange(40) % 2}, "mask_obs", "`mask_obs` must be True or False"),
        (None, {"mask_obs": np.zeros(40, dtype=bool)}, "label", "has 0 class"),
        (None, {"covariates": ["label"]}, "covariates", "among the `covariates`"),
        (None, {"positive": "Z"}, "positive", "`positive` is 'Z'"),
        (None, {"key_added": "a/b"}, "key_added", "`key_added` is 'a/b'"),
        (None, {"key_added": "omicsint"}, "key_added", "has 'omicsint' already"),
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(run_tool, corrupt_input, arguments, parameter, message):
    mdata = make_mudata()
    if corrupt_input:
        corrupt_input(mdata)
    before = take_snapshot(mdata)
    with raises_input_error(parameter, message):
        run_tool(mdata, **arguments)
    assert take_snapshot(mdata) == before


@pytest.mark.filterwarnings("ignore::UserWarning")  # The libraries' own warnings about these containers.
def test_containers_that_would_be_misread_are_refused(run_tool):
    X, y = make_tables()
    a, b = (AnnData(X["rna"][rows]) for rows in (slice(20), slice(20, None)))
    repeated = make_mudata()
    repeated["rna"].obs_names = ["s0", "s0", *y.index[2:]]
    without_x = make_mudata()
    without_x["rna"].X = None
    numbered = mudata.MuData({"a": AnnData(np.ones((40, 2))), "b": AnnData(np.ones((30, 2)))})
    numbered.obs["label"] = y.to_numpy()
    for mdata, message in [
        (mudata.MuData({"a": a, "b": b}, axis=1), "axis=1"),
        (repeated, "repeats the sample names 's0'"),
        (without_x, "'rna' has no X"),
        (make_mudata({"a": a, "b": b}, y), "'a' .* and 'b' .* share no sample"),
        (numbered, "matched by accident"),
        (make_mudata()[:30], "is a view"),
    ]:
        with pytest.raises(ValueError, match=message):
            run_tool(mdata)
    with pytest.raises(TypeError, match="Wrap it"):
        run_tool(a)
