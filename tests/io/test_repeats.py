"""Features whose name is repeated in their file."""

import mudata
import numpy as np
import pytest
from support.cohorts import make_tables
from support.errors import raises_input_error
from support.estimators import LINEAR_IDA
from support.evaluation import run_evaluation

import omicsint as oi
from omicsint._errors import format_template, get_template
from omicsint._frontends.cli import main
from omicsint._frontends.r.conversion import cohort_to_r, decode_hdf5, format_r_ref

NAMES = ["a", "a", "b", "c", "c", "d"]
SWAPPED = [1, 0, 2, 4, 3, 5]


@pytest.fixture
def read_cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_files(policy="number", columns=slice(None), seed=0):
        X, y = make_tables(widths=[("rna", 6)], seed=seed)
        X["rna"].set_axis(NAMES, axis=1).iloc[:, columns].to_csv("rna.csv", index_label="sample")
        y.to_csv("samples.csv", index_label="sample")
        options = {"rna": {"repeated_features": policy}}
        return oi.read_tables({"rna": "rna.csv"}, samples="samples.csv", label="label", options=options)

    return read_files


def fit_model(mdata, **arguments):
    oi.tl.fit(mdata, model=LINEAR_IDA, key_added="fit", **arguments)
    return oi.get.model(mdata, "fit")


@pytest.mark.parametrize("has_steps", [False, True])
def test_numbered_features_are_not_matched_between_files(read_cohort, has_steps):
    mdata = read_cohort()
    if has_steps:
        oi.pp.scale(mdata)
    model = fit_model(mdata)
    with raises_input_error("options", "'a', 'a-1', 'c', 'c-1' had repeated names"):
        oi.tl.predict(read_cohort(columns=SWAPPED), model)
    with raises_input_error("options"):
        run_evaluation(mdata, test=read_cohort(seed=1))


def test_name_that_is_repeated_on_one_side_only_is_refused(read_cohort):
    unique = read_cohort(columns=[0, 2, 3, 5])
    with raises_input_error("options", "'a', 'c' had"):
        oi.tl.predict(read_cohort(), fit_model(unique))
    with raises_input_error("options", "'a', 'c' had"):
        oi.tl.predict(unique, fit_model(read_cohort()[:, ["a", "b", "c", "d"]].copy()))


def test_numbered_features_are_matched_within_one_table_or_if_unused(read_cohort):
    mdata = read_cohort()
    model = fit_model(mdata)
    mdata.write_h5mu("cohort.h5mu")
    for cohort in mudata.read_h5mu("cohort.h5mu")[:5].copy(), read_cohort():
        oi.tl.predict(cohort, model)
        np.testing.assert_allclose(cohort.obsm["predict_proba"][:5], mdata.obsm["fit_proba"][:5])
    model = fit_model(read_cohort(columns=[2, 5]))
    assert oi.tl.predict(read_cohort(), model, copy=True).obs["predict_train"].all()


@pytest.mark.parametrize(("policy", "factor"), [("mean", 0.5), ("sum", 1)])
def test_merged_features_do_not_depend_on_their_order(read_cohort, policy, factor):
    numbered = read_cohort()["rna"].to_df()
    merged = read_cohort(policy, SWAPPED)["rna"].to_df()
    assert list(merged) == ["a", "b", "c", "d"]
    np.testing.assert_allclose(merged["c"], factor * (numbered["c"] + numbered["c-1"]))
    np.testing.assert_array_equal(merged["b"], numbered["b"])


def test_command_line_refuses_numbered_features_of_another_file(read_cohort, capsys):
    oi.save_model(fit_model(read_cohort()), "model.omicsint")
    read_cohort(columns=SWAPPED)
    command = "predict --model model.omicsint --modality rna=rna.csv --read rna:repeated_features=number --out new.csv"
    assert main(command.split())
    assert "--read rna:repeated_features=mean" in capsys.readouterr().err


def test_record_is_kept_by_a_cohort_in_r(read_cohort):
    new = read_cohort(columns=SWAPPED)
    new["rna"].uns = decode_hdf5(cohort_to_r(new)["modalities"][0]["steps"])
    with raises_input_error("options") as caught:
        oi.tl.predict(new, fit_model(read_cohort(columns=[0, 2, 3, 5])))
    assert "its own name" in format_template(get_template(caught.value), format_r_ref)


def test_step_refuses_repeated_feature_names():
    with raises_input_error("X", "repeats the feature names 'a', 'c'"):
        oi.preprocessing.Scale().fit(np.eye(6), features=NAMES)
