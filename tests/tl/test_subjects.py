"""Subjects that `groups` does not name, in the tools."""

import numpy as np
import pandas as pd
import pytest
from support.cohorts import make_mudata
from support.errors import raises_input_error
from support.estimators import LINEAR_IDA
from support.evaluation import run_evaluation

import omicsint as oi
from omicsint._diagnostics import related_samples

SUBJECTS = np.arange(120) // 4
NAMES = np.array([f"id{subject}" for subject in SUBJECTS], dtype=object)


def make_cohort(noise=2.0, **columns):
    """Return 30 subjects with 4 samples each, whose labels are unrelated to their values."""
    rng = np.random.default_rng(0)
    index = [f"s{index}" for index in range(120)]
    table = pd.DataFrame(rng.normal(size=(30, 300))[SUBJECTS] + noise * rng.normal(size=(120, 300)), index)
    return make_mudata({"rna": table.add_prefix("g")}, pd.Series(np.array(["A", "B"])[SUBJECTS % 2], index), **columns)


def get_score(mdata, **arguments):
    return oi.get.scores(run_evaluation(mdata, **arguments))["balanced_accuracy"].item()


@pytest.mark.parametrize(("column", "values"), [("Patient ID", NAMES), ("code", NAMES), ("Proband", SUBJECTS)])
def test_subject_column_is_used_and_stated_unless_declined(column, values):
    mdata = make_cohort(**{column: values}, sex=np.where(SUBJECTS < 15, "f", "m"))
    assert get_score(mdata) < 0.65
    assert mdata.uns["evaluate"]["params"]["groups"] == column
    assert f"{column!r} evidently names subjects (120 samples of 30 subjects)" in oi.get.conclusion(mdata)
    assert get_score(mdata, groups=False) > 0.8
    assert "With `groups=False`, every sample counts as an independent subject" in oi.get.conclusion(mdata)


@pytest.mark.parametrize(
    "columns",
    [
        {"plate": NAMES},
        {"subtype": SUBJECTS % 5},
        {"age": np.arange(120) % 30},
        {"animal": np.array(["cat", "dog", "pig"])[SUBJECTS % 3]},
        {"patient": np.arange(120)},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_other_columns_are_not_used(columns):
    assert run_evaluation(make_cohort(**columns)).uns["evaluate"]["params"]["groups"] is None


def test_coarsest_named_column_is_used_and_may_be_incomplete():
    mdata = run_evaluation(make_cohort(patient=NAMES, family_id=np.where(SUBJECTS < 29, SUBJECTS // 2, np.nan)))
    assert "'family_id' evidently names subjects (120 samples of 19 subjects)" in oi.get.conclusion(mdata)


def test_class_of_one_inferred_subject_is_refused_until_declined():
    mdata = make_cohort(donor=np.where(SUBJECTS % 2, SUBJECTS, 0))
    with raises_input_error("groups", match="'donor' evidently names subjects.*`groups=False`"):
        run_evaluation(mdata)
    assert get_score(mdata, groups=False) > 0.8


def test_inferred_column_reaches_the_mask_the_model_and_the_audit():
    mdata = make_cohort(code=NAMES)
    with pytest.warns(UserWarning, match="both inside and outside `mask_obs`"):
        oi.tl.fit(mdata, model=LINEAR_IDA, mask_obs=np.arange(120) % 4 == 0, key_added="fit")
    assert not oi.get.predictions(mdata, "fit")["held_out"].any()
    assert oi.get.model(mdata).input_spec_.groups == "code"
    oi.tl.audit(mdata, verbose=False)
    assert oi.get.audit(mdata).query("check == 'subjects'")["severity"].tolist() == ["note"]


def test_replicates_are_detected_once_and_stated(monkeypatch):
    calls = []
    find_relatives = related_samples.find_relatives
    monkeypatch.setattr(related_samples, "find_relatives", lambda *args: calls.append(1) or find_relatives(*args))
    mdata = make_cohort(noise=0.7)
    with pytest.warns(UserWarning, match="120 samples are replicates"):
        assert get_score(mdata, methods="ridge") < 0.65
    assert len(calls) == 1
    assert oi.get.conclusion(mdata).count("120 samples are replicates") == 1


def test_ranking_counts_replicates_as_one_subject():
    mdata = make_cohort(noise=0.3)
    with pytest.warns(UserWarning, match="120 samples are replicates"):
        oi.tl.rank_features(mdata, model="ridge", n_bootstraps=3)
    assert (oi.get.ranking(mdata)["q_value"] > 0.1).all()
    assert (oi.get.top_features(mdata)["n_subjects"] == 30).all()


def test_declining_also_holds_for_the_mask_and_for_estimators():
    mdata = make_cohort(noise=0.7)
    oi.tl.fit(mdata, model=LINEAR_IDA, mask_obs="train", groups=False, key_added="fit")
    assert oi.get.predictions(mdata, "fit")["held_out"].sum() == 30
    X = {"rna": mdata["rna"].to_df()}
    for groups, expected_count in (False, 120), (NAMES, 30):
        assert len(set(oi.models.IDA().fit(X, mdata.obs["label"], groups).conformal_.groups)) == expected_count


def test_failed_run_of_a_training_subject_is_not_blamed_on_the_mask():
    mdata = make_cohort(patient=SUBJECTS)
    for adata in mdata.mod.values():
        adata.X[0] = 0
    with pytest.warns(UserWarning, match="all zero|none of") as caught:
        oi.tl.fit(mdata, model=LINEAR_IDA)
    assert not any("mask_obs" in str(warning.message) for warning in caught)
