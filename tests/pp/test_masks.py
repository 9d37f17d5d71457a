"""Steps that were fitted on a mask."""

import mudata
import numpy as np
import pytest
from support.cohorts import make_mudata, make_tables
from support.errors import raises_input_error
from support.estimators import LINEAR_IDA

import omicsint as oi
from omicsint._frontends.r.conversion import cohort_to_r, decode_hdf5

EVALUATION = {"methods": LINEAR_IDA, "modality_model": None, "n_repeats": 1, "verbose": False, "progress": False}
TOOLS = {
    "fit": lambda mdata, **arguments: oi.tl.fit(mdata, model=LINEAR_IDA, progress=False, **arguments),
    "evaluate": lambda mdata, **arguments: oi.tl.evaluate(mdata, **{"cv": 2} | EVALUATION | arguments),
    "rank_features": lambda mdata: oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2),
    "panel": lambda mdata: oi.tl.panel(mdata, model=LINEAR_IDA, sizes=2, cv=2),
}


def make_cohort(sizes=(30, 30)):
    """Return a cohort whose `rank` numbers the samples of each class."""
    X, y = make_tables(sizes)
    X["rna"] = np.exp(X["rna"]).mask(np.random.default_rng(0).random(X["rna"].shape) < 0.1)
    return make_mudata(X, y, rank=y.groupby(y).cumcount())


def select_first(mdata, **counts):
    return mdata.obs["rank"] < mdata.obs["label"].astype(str).map(counts)


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_refuses_a_filter_fitted_on_one_class(tool):
    mdata = make_cohort()
    oi.pp.filter_variance(mdata, mask_obs=mdata.obs["label"] == "A", k=5)
    with raises_input_error("mask_obs", r"VarianceFilter\(k=5\).* 100% of 'A', and 0% of 'B'"):
        TOOLS[tool](mdata)


@pytest.mark.parametrize(
    ("step", "params"), [("filter_missing", {"max_missing": 0.1}), ("box_cox", {}), ("scale", {}), ("impute", {})]
)
def test_every_step_that_learns_is_refused_also_after_saving_and_renaming(step, params, tmp_path):
    mdata = make_cohort()
    getattr(oi.pp, step)(mdata, mods="rna", mask_obs=mdata.obs["label"] == "B", **params)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    with raises_input_error("mask_obs"):
        TOOLS["fit"](mdata[5:].copy())
    for container in mdata, *mdata.mod.values():
        container.obs.index = "new_" + container.obs_names
    with raises_input_error("mask_obs"):
        TOOLS["fit"](mdata)
    TOOLS["fit"](mdata, mods="protein")


@pytest.mark.parametrize("counts", [{"A": 24, "B": 8}, {"A": 5, "B": 0}, {"A": 30, "B": 30, "C": 10}])
def test_mask_that_partly_follows_the_label_is_refused_and_audited(counts):
    mdata = make_cohort([30] * len(counts))
    oi.pp.scale(mdata, mods="rna", mask_obs=select_first(mdata, **counts))
    with raises_input_error("mask_obs"):
        TOOLS["evaluate"](mdata)
    oi.tl.audit(mdata, verbose=False)
    assert oi.get.audit(mdata).query("severity == 'error'")["check"].tolist() == ["preselected"]


@pytest.mark.parametrize("counts", [{"A": 20, "B": 20}, {"A": 23, "B": 18}, {"A": 30, "B": 27}])
def test_mask_that_ignores_the_label_is_accepted(counts):
    mdata = make_cohort()
    oi.pp.scale(mdata, mask_obs=select_first(mdata, **counts))
    TOOLS["evaluate"](mdata)
    assert oi.get.scores(mdata)["balanced_accuracy"].iloc[0] > 0.7


def test_steps_that_learn_nothing_are_accepted_on_any_mask():
    mdata = make_cohort()
    arguments = {"mods": "rna", "mask_obs": mdata.obs["label"] == "A"}
    oi.pp.log(mdata, **arguments)
    oi.pp.filter_variance(mdata, **arguments)
    oi.pp.impute(mdata, strategy="zero", **arguments)
    TOOLS["fit"](mdata, key_added="fit")
    assert mdata.obs["fit_train"].all()


def test_unbalanced_mask_is_accepted_as_the_training_set():
    mdata = make_cohort()
    mdata.obs["train"] = select_first(mdata, A=25, B=10)
    oi.pp.scale(mdata, mask_obs="train")
    TOOLS["fit"](mdata, mask_obs="train")
    TOOLS["evaluate"](mdata, cv="train")
    with raises_input_error("mask_obs"):
        TOOLS["evaluate"](mdata)


def test_mask_is_kept_by_a_cohort_in_r():
    mdata = make_cohort()
    oi.pp.scale(mdata, mask_obs=mdata.obs["label"] == "A")
    for modality in cohort_to_r(mdata)["modalities"]:
        mdata[modality["name"]].uns = decode_hdf5(modality["steps"])
    with raises_input_error("mask_obs"):
        TOOLS["fit"](mdata)


def test_subject_counts_once_in_the_mask():
    mdata = make_cohort((60, 60))
    mdata.obs["subject"] = mdata.obs["label"].astype(str) + (mdata.obs["rank"] // 10).astype(str)
    oi.pp.scale(mdata, mask_obs=select_first(mdata, A=40, B=20))
    TOOLS["fit"](mdata, groups="subject", key_added="fit")
    assert mdata.obs["fit_train"].all()
