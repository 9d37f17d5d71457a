"""What the default settings learn, measured on test samples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, log_loss, recall_score
from support.cohorts import QUICK, make_tables, take_rows

from omicsint._engine import workspace
from omicsint._model_selection import splits
from omicsint.models import IDA, DeepIDA, MKLClassifier
from omicsint.preprocessing import AnovaScreen

EACH_METHOD = pytest.mark.parametrize("method", [DeepIDA, MKLClassifier])


def fit_and_split(model, X, y, n_train):
    """Return the model fitted on the first samples, and the others with their labels."""
    return model.fit(take_rows(X, slice(n_train)), y), take_rows(X, slice(n_train, None)), y[n_train:]


def make_noise(y, width, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(len(y), width)), y.index)


def test_deep_ida_learns_concentric_classes():
    rng = np.random.default_rng(0)
    y = pd.Series(np.arange(700) % 2)
    angle = rng.uniform(0, 2 * np.pi, 700)
    rings = (1 + 2 * y.to_numpy())[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    X = {"rings": make_noise(y, 60) + rings @ rng.normal(size=(2, 60)), "noise": make_noise(y, 100, seed=2)}
    model, X_test, y_test = fit_and_split(DeepIDA(), X, y, 200)
    assert model.score(X_test, y_test) > 0.95
    assert model.weights_[0] > 0.9
    assert all(losses[-1] < losses[0] for losses in model.losses_.values())
    assert fit_and_split(IDA(), X, y, 200)[0].score(X_test, y_test) < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_separable_classes_select_linear_model(seed):
    X, y = make_tables(shift=20, seed=seed)
    model = DeepIDA(random_state=seed, epochs=30).fit(X, y)
    assert [[len(network.layers) for network in encoder.networks] for encoder in model.encoders_.values()] == [[1], [1]]


@pytest.mark.parametrize("model", [DeepIDA(), DeepIDA(head="svm"), MKLClassifier()])
def test_uninformative_modality_has_low_weight(model):
    X, y = make_tables(sizes=(550, 550), widths=[("rna", 12)])
    single, X_test, y_test = fit_and_split(clone(model), X, y, 100)
    X["noise"] = make_noise(y, 500)
    joint, X_test_joint, _ = fit_and_split(clone(model), X, y, 100)
    assert (
        joint.weights_[1]
        if isinstance(joint, DeepIDA)
        else joint.kernel_weights_ @ [mod == "noise" for mod, _, _ in joint.kernels_]
    ) < 0.15
    assert joint.score(X_test_joint, y_test) > single.score(X_test, y_test) - 0.02 > 0.85


@EACH_METHOD
def test_sparse_signal_is_learned_in_high_dimension(method):
    X, y = make_tables(sizes=(300, 300), widths=[("rna", 3000)])
    model, X_test, y_test = fit_and_split(method(), X, y, 80)
    assert model.score(X_test, y_test) > 0.85


@pytest.mark.parametrize("cause", ["absent samples", "constant features"])
def test_mostly_zero_modality_is_decomposed(cause):
    X, y = make_tables(sizes=(200, 200), widths=[("rna", 10), ("protein", 300)], shift=2)
    if cause == "absent samples":
        X["protein"] = X["protein"][::5]
    else:
        X["protein"].iloc[:, np.arange(300) % 7 > 0] = 0
    model = IDA(scaling="standard").fit({mod: table.reindex(y.index[:300]) for mod, table in X.items()}, y)
    assert model.score({"rna": X["rna"][300:]}, y[300:]) > 0.9


@pytest.mark.parametrize("shift", [0.0, 0.1])
def test_small_mean_differences_use_all_samples(shift, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_DECOMPOSED_SAMPLES", 100)
    X, y = make_tables(sizes=(2000, 2000), widths=[("rna", 400)], shift=0)
    X["rna"][y == "B"] += shift
    X["rna"].iloc[:3000:7] = np.nan
    X["protein"] = make_noise(y, 2)
    model, X_test, y_test = fit_and_split(IDA(scaling="standard"), X, y, 3000)
    # The best possible is 0.84; a hundred samples alone allow 0.68. No validation sample may affect the means.
    assert model.score(X_test, y_test) == pytest.approx(0.82 if shift else 0.5, abs=0.04)
    assert shift or np.abs(model.predict_proba(X_test) - 0.5).max() < 0.1


@EACH_METHOD
def test_rare_class_is_predicted_with_calibrated_probabilities(method):
    X, y = make_tables(sizes=(2700, 300), widths=[("rna", 40), ("protein", 20)], shift=0.8)
    model, X_test, y_test = fit_and_split(method(), X, y, 300)
    rare = model.predict_proba(X_test)[:, 1]
    assert recall_score(y_test, model.predict(X_test), average=None).min() > 0.72
    for low, high in (0, 0.05), (0.05, 0.3), (0.3, 1):
        in_bin = (low <= rare) & (rare < high)
        assert rare[in_bin].mean() == pytest.approx((y_test[in_bin] == "B").mean(), abs=0.02 + 0.1 * high)


def make_collinear_classes(sizes, mods, seed=0):
    """Return classes that lie along a line in every modality."""
    rng = np.random.default_rng(seed)
    y = pd.Series(rng.permutation(np.repeat(np.arange(len(sizes)), sizes)))
    return {mod: make_noise(y, 40, seed + d + 1) + np.outer(y, np.arange(40) < 12) for d, mod in enumerate(mods)}, y


@pytest.mark.parametrize("method", [IDA, MKLClassifier])
@pytest.mark.parametrize("sizes", [(800, 200), (330, 330, 330)])
def test_missing_entries_do_not_bias_predictions(method, sizes):
    model, X_test, y_test = fit_and_split(method(), *make_collinear_classes(sizes, "a"), 150)
    incomplete = {"a": X_test["a"].mask(np.random.default_rng(0).random(X_test["a"].shape) < 0.8)}
    proba = model.predict_proba(incomplete)
    assert proba.max(axis=1).mean() < (proba.argmax(axis=1) == y_test).mean() + 0.05
    assert recall_score(y_test, model.predict(incomplete), average=None).min() > 0.45


@pytest.mark.parametrize("method", [DeepIDA, MKLClassifier])
def test_missing_entries_do_not_favor_low_variance_class(method):
    y = pd.Series(np.arange(500) % 2)
    model, X_test, y_test = fit_and_split(method(), {"a": make_noise(y, 40).mul(1 + 0.6 * y, axis=0)}, y, 200)
    incomplete = {"a": X_test["a"].mask(np.random.default_rng(0).random(X_test["a"].shape) < 0.2)}
    assert log_loss(y_test, model.predict_proba(incomplete)) < log_loss(y_test, model.predict_proba(X_test)) + 0.15


@pytest.mark.parametrize("params", [{}, {"method": "concat"}])
@pytest.mark.parametrize("fraction", [0.3, 1])
def test_class_dependent_missingness_does_not_bias_complete_samples(params, fraction):
    y = pd.Series(np.arange(300) % 2)
    X = {"a": make_noise(y, 200), "b": make_noise(y, 200, seed=2)}
    X["b"].iloc[11:80:2, : int(200 * fraction)] = np.nan
    model, X_test, _ = fit_and_split(MKLClassifier(**params), X, y, 80)
    assert model.predict_proba(X_test)[:, 1].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_modality_presence_does_not_bias_predictions(seed):
    y = pd.Series(np.arange(280) % 2)
    X = {"a": make_noise(y, 200, seed), "b": make_noise(y, 200, seed + 10)}
    X["b"].iloc[9:80:2] = np.nan
    model, X_test, _ = fit_and_split(MKLClassifier(), X, y, 80)
    assert model.predict_proba(X_test)[:, 1].mean() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("method", [IDA, MKLClassifier])
def test_modality_leaves_probability_of_unseen_class_unchanged(method):
    X, y = make_collinear_classes((330, 330, 330), "ab")
    X["b"].iloc[np.flatnonzero(y[:150] == 2)] = np.nan
    with pytest.warns(UserWarning, match="class '2' have the modality 'b'"):
        model, X_test, y_test = fit_and_split(method(), X, y, 150)
    np.testing.assert_allclose(model.predict_proba(X_test)[:, 2], model.predict_proba({"a": X_test["a"]})[:, 2])
    assert model.score(X_test, y_test) > model.score({"a": X_test["a"]}, y_test) > 0.8


def test_separable_rare_class_has_high_probability():
    X, y = make_tables(sizes=(200, 4), shift=8)
    new, y_test = make_tables(shift=8, seed=1)
    assert IDA().fit(X, y).predict_proba(new)[y_test == "B", 1].mean() > 0.7


def test_class_weight_changes_labels_and_not_probabilities():
    X, y = make_tables(sizes=(80, 20), shift=0.7)
    unweighted, balanced, weighted = (
        IDA(cv=2, class_weight=weight).fit(X, y) for weight in (None, "balanced", {"B": 50})
    )
    np.testing.assert_array_equal(unweighted.predict_proba(X), weighted.predict_proba(X))
    np.testing.assert_array_equal(
        unweighted.predict(X), unweighted.classes_[unweighted.predict_proba(X).argmax(axis=1)]
    )
    assert (
        (unweighted.predict(X) == "B").sum() < (balanced.predict(X) == "B").sum() < (weighted.predict(X) == "B").sum()
    )


@pytest.mark.parametrize("preprocess", [None, AnovaScreen(k=20)])
@EACH_METHOD
def test_pure_noise_gives_probabilities_near_chance(method, preprocess):
    y = pd.Series(np.arange(400) % 2)
    losses = []
    for seed in range(3):
        model, X_test, y_test = fit_and_split(method(preprocess=preprocess), {"a": make_noise(y, 1500, seed)}, y, 60)
        losses.append(log_loss(y_test, model.predict_proba(X_test)))
    assert np.mean(losses) < np.log(2) + 0.05


def test_redundant_modality_predicts_alone():
    X, y = make_tables(sizes=(600, 600), widths=[("sharp", 12)], shift=2)
    X["blurred"] = X["sharp"] + make_noise(y, 12).to_numpy()
    joint, X_test, y_test = fit_and_split(IDA(), X, y, 400)
    single = fit_and_split(IDA(), {"blurred": X["blurred"]}, y, 400)[0]
    X_blurred = {"blurred": X_test["blurred"]}
    assert joint.weights_[1] < 0.3
    assert log_loss(y_test, joint.predict_proba(X_blurred)) < log_loss(y_test, single.predict_proba(X_blurred)) + 0.02


@pytest.mark.parametrize("has_groups", [True, False])
def test_repeated_samples_do_not_inflate_confidence(has_groups):
    subjects = np.repeat(np.arange(20), 3)
    y = pd.Series(subjects % 2)
    X = {"rna": make_noise(y[:20], 100).iloc[subjects].set_axis(y.index) + 0.05 * make_noise(y, 100, seed=2)}
    if has_groups:
        model = DeepIDA().fit(X, y, groups=subjects)
    else:
        with pytest.warns(UserWarning, match="60 samples are replicates or near-copies"):
            model = DeepIDA().fit(X, y)
    assert np.abs(model.predict_proba({"rna": make_noise(y, 100, seed=3)}) - 0.5).mean() < 0.1


def test_large_cohort_is_read_in_batches(monkeypatch):
    for module, name, limit in [
        (splits, "MAX_CROSS_VALIDATED", 100),
        (workspace, "MAX_CROSS_VALIDATED", 100),
        (workspace, "MAX_CACHED_ENTRIES", 0),
        (workspace, "MAX_DECOMPOSED_SAMPLES", 150),
    ]:
        monkeypatch.setattr(module, name, limit)
    X, y = make_tables(sizes=(500, 300, 100), widths=[("rna", 80), ("protein", 6)], shift=2)
    X["protein"].iloc[::4] = np.nan
    for params in {}, {"hidden": (16,)}:
        model, X_test, y_test = fit_and_split(
            DeepIDA(**{**QUICK, "epochs": 10, "cv": 5}, batch_size=64, **params), X, y, 600
        )
        assert balanced_accuracy_score(y_test, model.predict(X_test)) > 0.9


@pytest.mark.parametrize("batch_size", [None, 40])
def test_paper_preset_is_euclidean_nearest_centroid(batch_size):
    X, y = make_tables(sizes=(200, 120, 80), shift=2.5)
    model, X_test, y_test = fit_and_split(
        DeepIDA(preset="paper", hidden=(32, 16), batch_size=batch_size, epochs=20), X, y, 200
    )
    centroids = pd.DataFrame(model.transform(take_rows(X, slice(200)))).groupby(y[:200].to_numpy()).mean()
    distances = np.square(model.transform(X_test)[:, None] - centroids.to_numpy()).sum(-1)
    assert model.predict(X_test).tolist() == centroids.index[distances.argmin(1)].tolist()
    assert model.score(X_test, y_test) > 0.9
