"""The combination of models."""

import inspect
import subprocess
import sys

import mudata
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks
from support.cohorts import PAPER, QUICK_MKL, make_mudata, make_tables, take_snapshot

import omicsint as oi
from omicsint.models import IDA, AutoClassifier, DeepIDA, ElasticNet, MKLClassifier
from omicsint.preprocessing import AnovaScreen, Scale
from omicsint.ranking import TopFeatures

MEMBERS = {"ida": IDA(scaling="standard"), "net/1": ElasticNet(l1_ratio=0), "mkl": MKLClassifier(**QUICK_MKL)}
QUICK_AUTO = {"members": MEMBERS, "cv": 2}


class FailingIDA(IDA):
    def _fit(self, context):
        raise np.linalg.LinAlgError("no convergence")


def compute_logits(model, X):
    logs = np.log(model.predict_proba(X) / model.priors_)
    return logs - logs.mean(axis=1, keepdims=True)


def get_statuses(model):
    return dict(zip(model.report_["member"], model.report_["status"], strict=True))


def test_the_tool_and_the_estimator_have_the_same_parameters():
    defaults = {name: parameter.default for name, parameter in inspect.signature(oi.tl.auto).parameters.items()}
    assert AutoClassifier().get_params().items() <= defaults.items()
    for check in "no_attributes_set_in_init", "parameters_default_constructible", "get_params_invariance":
        getattr(estimator_checks, f"check_{check}")("AutoClassifier", AutoClassifier())


@pytest.mark.parametrize("members", [None, ["deep_ida", "elastic_net", "mkl", "deep_mkl"]])
def test_named_members_are_reported_and_round_trip_through_files(members, tmp_path):
    X, y = make_tables(sizes=(14, 14, 12), shift=2)
    mdata = make_mudata(X | {"protein": X["protein"][4:]}, y, site=["x", "y"] * 20)
    oi.tl.auto(mdata, mask_obs="train", covariates="site", members=members, cv=2)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    restored = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    table = restored.uns["auto"]["members"]
    assert table["member"].tolist() == (members or ["deep_ida", "deep_mkl"])
    assert table["weight"].sum() == pytest.approx(1)
    assert table["log_loss"].lt(np.log(3)).all()
    assert oi.get.predictions(restored).query("held_out").eval("label == pred").mean() >= 0.8
    assert restored.obs["auto_pred_protein"].isna().sum() == 4
    assert not restored.obsm["X_auto"][:4, 2:4].any()

    oi.save_model(oi.get.model(restored), tmp_path / "model.omicsint")
    oi.tl.predict(restored, oi.load_model(tmp_path / "model.omicsint"))
    np.testing.assert_allclose(restored.obsm["predict_proba"], mdata.obsm["auto_proba"], rtol=1e-10)
    np.testing.assert_array_equal(restored.obsm["predict_set"], mdata.obsm["auto_set"])


def test_members_without_networks_do_not_import_torch():
    fit = "oi.tl.auto(oi.datasets.simulate_linear(60, n_features=40), members=['deep_ida', 'elastic_net', 'mkl'])"
    code = f"import sys, omicsint as oi; {fit}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_logits_are_the_mean_of_separate_fits():
    X, y = make_tables(sizes=(24, 16), shift=0.8)
    groups = np.arange(40) // 2
    model = AutoClassifier(**QUICK_AUTO, preprocess=[Scale(), AnovaScreen(k=4)], random_state=3).fit(X, y, groups)
    separate_logits = {
        name: compute_logits(clone(member).fit(X, y, groups), X) for name, member in model.members_.items()
    }
    assert model.member_weights_ == dict.fromkeys(MEMBERS, 1 / 3)
    np.testing.assert_allclose(
        compute_logits(model, X), sum(model.member_weights_[name] * separate_logits[name] for name in separate_logits)
    )
    assert not hasattr(MEMBERS["ida"], "classes_")


def test_missing_values_are_corrected_once():
    X, y = make_tables()
    model = AutoClassifier(members={"ida": MEMBERS["ida"]}, cv=2).fit(X, y)
    X["rna"].iloc[::2, :4] = np.nan
    np.testing.assert_allclose(model.predict_proba(X), model.members_["ida"].predict_proba(X))
    np.testing.assert_array_equal(model.predict_sets(X), model.members_["ida"].predict_sets(X))


def test_member_that_cannot_fit_the_signal_is_dropped():
    X, y = make_tables(sizes=(100, 100), widths=[("rna", 2)], shift=0)
    X["rna"]["g1"] = X["rna"]["g1"].abs() * np.sign(X["rna"]["g0"]) * np.where(y == "A", 1, -1)
    model = AutoClassifier(**QUICK_AUTO).fit(X, y)
    assert get_statuses(model) == {"ida": "dropped", "net/1": "dropped", "mkl": "used"}
    assert model.member_weights_ == {"mkl": 1}


def test_deep_ida_takes_all_weight_from_a_linear_member_on_a_nonlinear_signal():
    X, y = make_tables(sizes=(100, 100), widths=[("rna", 2)], shift=0)
    X["rna"]["g1"] = X["rna"]["g1"].abs() * np.sign(X["rna"]["g0"]) * np.where(y == "A", 1, -1)
    model = AutoClassifier(members=["deep_ida", "elastic_net"], cv=2).fit(X, y)
    assert model.member_weights_ == {"deep_ida": 1}


def test_tuned_refit_keeps_the_members_and_their_parameters():
    X, y = make_tables()
    model = AutoClassifier(**QUICK_AUTO, preprocess=Scale()).fit(X, y)
    refit = clone(model).set_params(**model._get_tuned_params()).fit(X, y)
    assert refit.members_["mkl"].search_["C"].tolist() == [model.members_["mkl"].solution_["C"]]


def test_screen_on_noise_gives_chance_performance():
    X, y = make_tables(sizes=(30, 30), widths=[("rna", 1500)], shift=0)
    model = AutoClassifier(**QUICK_AUTO, preprocess=AnovaScreen(k=10)).fit(X, y)
    assert min(model.report_["log_loss"]) > 0.6


def test_without_a_seed_the_members_still_share_their_splits():
    assert set(get_statuses(AutoClassifier(**QUICK_AUTO, random_state=None).fit(*make_tables())).values()) == {"used"}


def test_members_beyond_the_budget_are_skipped():
    X, y = make_tables()
    seconds = AutoClassifier(**QUICK_AUTO, budget=None).fit(X, y).report_["estimated_seconds"]
    for budget, used in (0, ["ida"]), (sum(seconds[:2]) + 0.01, ["ida", "net/1"]):
        assert list(AutoClassifier(**QUICK_AUTO, budget=budget).fit(X, y).members_) == used


def test_cheap_member_is_fitted_after_an_expensive_one_is_skipped():
    model = AutoClassifier(members=["deep_ida", "deep_mkl", "mkl"], budget=1, cv=2).fit(*make_tables())
    assert get_statuses(model) == {"deep_ida": "used", "deep_mkl": "skipped", "mkl": "used"}
    assert model.report_["note"][1] == "It needs a `budget` of 2."


@pytest.mark.parametrize(
    ("member", "reason"), [(FailingIDA(), "no convergence"), (DeepIDA(**PAPER), "does not predict")]
)
def test_failing_member_is_reported_and_the_others_are_used(member, reason):
    X, y = make_tables()
    with pytest.warns(UserWarning, match=f"'bad' failed.*{reason}"):
        model = AutoClassifier(members={"bad": member, "ida": MEMBERS["ida"]}, cv=2, budget=0).fit(X, y)
    assert get_statuses(model) == {"bad": "failed", "ida": "used"}
    with pytest.raises(ValueError, match=f"No member could be fitted.*{reason}"):
        AutoClassifier(members={"bad": member}).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": ["mkl", "svn"]}, "`members` is"),
        ({"members": []}, "`members` is"),
        ({"members": {"a": "mkl"}}, "`members` is"),
        ({"members": {"a": IDA(preprocess=Scale())}}, "own `preprocess`"),
        ({"members": {"a": IDA(rho=7)}}, "`rho` is"),
        ({"budget": "quick"}, "`budget` is"),
        ({"device": "tpu"}, "`device` is"),
    ],
)
def test_invalid_parameters_are_refused(settings, message):
    mdata = make_mudata()
    before = take_snapshot(mdata)
    with pytest.raises(ValueError, match=message):
        oi.tl.auto(mdata, **settings)
    assert take_snapshot(mdata) == before


def test_top_features_is_refused_as_a_member_and_accepts_auto():
    X, y = make_tables(shift=3)
    X = {"rna": X["rna"].to_numpy()}
    y = y.to_numpy()
    panel = TopFeatures(features={"rna": ["0", "1"]}, classifier="ridge")
    with pytest.raises(ValueError, match="The member 'panel' selects features"):
        AutoClassifier(members={"panel": panel, "net": ElasticNet()}).fit(X, y)
    assert panel.set_params(classifier=AutoClassifier(members=["elastic_net"], cv=2)).fit(X, y).score(X, y) > 0.9
