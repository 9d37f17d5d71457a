"""The estimators' contract: inputs, names, scikit-learn's conventions, and errors."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, cross_val_score, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from support.cohorts import PAPER, QUICK, QUICK_DEEP_MKL, QUICK_MKL, flatten_tables, make_tables, take_rows
from support.errors import raises_input_error
from support.estimators import ESTIMATOR_CLASSES, LINEAR_IDA, SMALL_ESTIMATORS
from support.storage import round_trip

from omicsint.models import (
    IDA,
    MOGONET,
    SIDA,
    AutoClassifier,
    DeepCCA,
    DeepGCCA,
    DeepIDA,
    DeepMKL,
    ElasticNet,
    MKLClassifier,
    RandomForest,
    RandomizedKCCA,
    StackedSVM,
)
from omicsint.preprocessing import AnovaScreen, Log, VarianceFilter
from omicsint.ranking import FeatureRanker, TopFeatures

MODELS = {
    "default": DeepIDA(**QUICK),
    "svm": DeepIDA(**QUICK, head="svm"),
    "given shape": DeepIDA(**QUICK, hidden=(8,), batch_size=8),
    "paper": DeepIDA(**PAPER),
    "paper svm": DeepIDA(**PAPER, head="svm"),
    "linear": IDA(cv=2),
    "mkl": MKLClassifier(**QUICK_MKL),
    "simplemkl": MKLClassifier(method="simplemkl", kernels=["linear", "sigmoid"], C=1, cv=2),
    "deep mkl": DeepMKL(**QUICK_DEEP_MKL),
    "cross-modal": DeepMKL(**QUICK_DEEP_MKL, cross_modal=True),
    "concat": StackedSVM(C=1, cv=2),
    "elastic net": ElasticNet(penalty=(1, 0.1), cv=2),
    "forest": RandomForest(n_trees=8, cv=2),
    "sparse": SIDA(ridge=0.1, cv=2),
    "deep cca": DeepCCA(hidden=(16,), n_latent=4, epochs=8, cv=2),
    "deep gcca": DeepGCCA(hidden=(16,), n_latent=4, n_components=8, epochs=4, batch_size=16, cv=2),
    "rkcca": RandomizedKCCA(n_random_features=64, n_latent=4, width=2, ridge=0.1, cv=2),
    "mogonet": MOGONET(edges=3, hidden=(8, 8), epochs=12, learning_rate=0.03, cv=2),
    "auto": AutoClassifier(members={"ida": IDA(scaling="standard"), "ridge": ElasticNet(l1_ratio=0)}, cv=2),
    "top": TopFeatures(ranker=FeatureRanker(LINEAR_IDA, n_bootstraps=2), classifier=LINEAR_IDA, k=0.99, cv=2),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def test_contract_covers_every_estimator():
    assert {type(model) for model in MODELS.values()} == ESTIMATOR_CLASSES


@pytest.mark.parametrize("estimator_class", sorted(ESTIMATOR_CLASSES, key=str))
@pytest.mark.parametrize(
    "check",
    ["no_attributes_set_in_init", "parameters_default_constructible", "get_params_invariance", "set_params"],
)
def test_scikit_learn_checks(estimator_class, check):
    getattr(estimator_checks, f"check_{check}")(estimator_class.__name__, estimator_class())


def test_input_attributes_and_tags_follow_scikit_learn(model):
    X, y = make_tables()
    table = flatten_tables(X).sample(frac=1, axis=1, random_state=0)
    assert get_tags(model).input_tags.allow_nan
    assert not hasattr(model, "n_features_in_")
    assert not hasattr(model, "feature_names_in_")
    assert model.fit(table, y).feature_names_in_.tolist() == table.columns.tolist()
    assert model.n_features_in_ == 18
    assert sorted(round_trip(model).feature_names_in_) == sorted(table.columns)
    assert model.fit(X, y).feature_names_in_.tolist() == flatten_tables(X).columns.tolist()


@pytest.mark.parametrize("name", SMALL_ESTIMATORS)
def test_fit_ignores_global_library_settings(name):
    X, y = make_tables(sizes=(14, 14, 14))
    model = clone(SMALL_ESTIMATORS[name]).set_params(preprocess={"rna": [VarianceFilter(k=9), AnovaScreen(k=6)]})
    expected = clone(model).fit(X, y).predict_proba(X)
    torch.set_default_dtype(torch.float64)
    try:
        with config_context(transform_output="pandas"):
            np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_permutation_test_permutes_a_series_as_it_does_an_array():
    X, y = make_tables(shift=3)
    for scoring in None, "roc_auc":
        with_series, with_array = (
            permutation_test_score(LINEAR_IDA, flatten_tables(X), labels, cv=2, n_permutations=4, scoring=scoring)
            for labels in (y, y.to_numpy())
        )
        np.testing.assert_equal(with_series, with_array)
        assert with_series[0] > 0.9 > with_series[1].max()


def test_every_form_of_x_gives_the_same_model(model):
    X, y = make_tables()
    expected = clone(model).fit(X, y).predict_proba(X)
    arrays = {mod: table.to_numpy() for mod, table in X.items()}
    for form in flatten_tables(X), arrays, {mod: sparse.coo_array(values) for mod, values in arrays.items()}:
        np.testing.assert_allclose(clone(model).fit(form, y.to_numpy()).predict_proba(form), expected, atol=1e-6)


def test_the_fit_ignores_the_order_of_samples_and_modalities(model):
    X, y = make_tables(sizes=(14, 14, 14))
    shuffled = {mod: X[mod].sample(frac=1, random_state=seed) for seed, mod in enumerate(reversed(X))}
    other = clone(model).fit(shuffled, y.sample(frac=1, random_state=5))
    np.testing.assert_allclose(other.predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-12)
    assert other.mods_ == ["protein", "rna"]


def test_prediction_matches_features_and_modalities_by_name(model):
    X, y = make_tables()
    expected = model.fit(X, y).predict_proba(X)
    reordered = {mod: X[mod].iloc[:, ::-1].assign(extra=1.0) for mod in reversed(X)}
    np.testing.assert_allclose(model.predict_proba(reordered), expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"'rna' lacks 2 .* 'g1', 'g3'"):
        model.predict({**X, "rna": X["rna"].drop(columns=["g1", "g3"])})


def test_prediction_of_a_sample_does_not_depend_on_its_batch(model):
    X, y = make_tables(sizes=(14, 14, 14))
    X["protein"].iloc[::3] = np.nan
    X["rna"].iloc[1, :4] = np.nan
    batch_predictions = model.fit(X, y).predict_all(X)
    np.testing.assert_allclose(batch_predictions.proba.sum(axis=1), 1)
    for index in range(4):
        row_predictions = model.predict_all(take_rows(X, [index]))
        np.testing.assert_allclose(row_predictions.proba[0], batch_predictions.proba[index], atol=1e-12)
        np.testing.assert_allclose(row_predictions.embedding[0], batch_predictions.embedding[index], atol=1e-12)
    rna_proba = model.predict_proba({"rna": X["rna"].iloc[[0]]})
    np.testing.assert_allclose(rna_proba[0], batch_predictions.proba[0], atol=1e-12)
    assert batch_predictions.by_modality["protein"].isna().tolist() == X["protein"]["g0"].isna().tolist()


def test_the_seed_determines_the_result_and_global_state_is_unchanged(model):
    X, y = make_tables()
    before = torch.get_rng_state(), torch.get_num_threads()
    names = [name for name in model.get_params() if name.endswith("random_state")]
    first, repeated, other = (
        clone(model).set_params(**dict.fromkeys(names, seed)).fit(X, y).predict_proba(X) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == torch.get_num_threads()


def test_a_constant_feature_has_no_effect(model):
    X, y = make_tables()
    X["rna"]["g5"] = 7.0
    X["flat"] = X["protein"] * 0 + 7
    expected = model.fit(X, y).predict_proba(X)
    assert np.isfinite(expected).all()
    changed = {**X, "rna": X["rna"].assign(g5=-100.0), "flat": X["protein"]}
    np.testing.assert_array_equal(model.predict_proba(changed), expected)


@pytest.mark.parametrize(
    ("sizes", "widths"),
    [
        ((2, 2), [("a", 5), ("b", 3)]),
        ((6, 6), [("a", 1)]),
        ((8, 8, 8, 8), [("a", 1), ("b", 2)]),
        ((3,) * 14, [("a", 30), ("b", 4)]),
        ((10, 10), [(f"m{i}", 3) for i in range(10)]),
    ],
)
def test_extreme_shapes_give_finite_output(model, sizes, widths):
    X, y = make_tables(sizes, widths)
    if len(widths) == 1 and isinstance(model, DeepCCA | RandomizedKCCA):
        with pytest.raises(ValueError, match="has only 'a'"):
            model.fit(X, y)
        return
    if min(sizes) < 4 and isinstance(model, TopFeatures):
        with pytest.raises(ValueError, match="subjects"):
            model.fit(X, y)
        return
    result = model.fit(X, y).predict_all(X)
    assert result.proba.shape == (len(y), len(sizes))
    assert result.embedding.shape == (len(y), len(model.get_feature_names_out()))
    assert np.isfinite(result.proba).all()
    assert np.isfinite(result.embedding).all()


def test_modality_may_be_missing_in_a_class_or_in_most_samples(model):
    X, y = make_tables(sizes=(15, 15, 15), widths=[("rna", 12), ("protein", 6), ("rare", 4)], shift=3)
    X["protein"] = X["protein"][y != "C"]
    X["rare"] = X["rare"].iloc[:2]
    # A calibration fold of `TopFeatures` trains on one sample of "rare".
    fold_warning = (
        pytest.warns(match="Left out of the fit.*'rare'") if isinstance(model, TopFeatures) else nullcontext()
    )
    with fold_warning, pytest.warns(UserWarning, match="so it can only help to tell the other classes apart"):
        model.set_params(**({"epochs": 30} if type(model) in (DeepIDA, DeepCCA) else {})).fit(X, y)
    X, y = make_tables(sizes=(500, 500, 500), widths=[("rna", 12), ("protein", 6)], shift=3, seed=1)
    combined = model.predict_all(X)
    rna_only = model.predict_all({"rna": X["rna"]})
    np.testing.assert_allclose(combined.proba[:, 2], rna_only.proba[:, 2], atol=1e-9)  # `protein` lacks class C.
    assert np.abs(combined.proba[:, 0] - rna_only.proba[:, 0]).max() > 0.01
    # At these quick settings, the published network, a few trees and the methods that ignore labels are weaker.
    weak = isinstance(model, RandomForest | DeepCCA | RandomizedKCCA)
    floor = 0.6 if getattr(model, "preset", "") == "paper" else 0.85 if weak else 0.95
    assert (combined.labels == y).mean() > max(floor, (rna_only.labels == y).mean() - 0.01)


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_a_last_batch_of_one_sample_gives_no_nan(preset):
    X, y = make_tables(sizes=(17, 16))
    model = DeepIDA(preset=preset, hidden=(16,), n_latent=10, batch_size=32, epochs=5).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.isfinite(list(model.losses_.values())).all()


def test_pipelines_and_searches_accept_the_flat_table():
    X, y = make_tables(shift=3)
    table = flatten_tables(X).rename(columns={"rna:g0": "rna:chr1:100"})
    pipeline = make_pipeline(StandardScaler(), SelectKBest(k=8), DeepIDA(**PAPER)).set_output(transform="pandas")
    assert cross_val_score(pipeline, table, y, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(IDA(cv=2, scaling="standard"), {"ridge": [0.1, 1]}, cv=2, scoring="neg_log_loss").fit(
        table, y
    )
    assert search.best_score_ > -0.4
    assert "chr1:100" in search.best_estimator_.schemas_["rna"].features
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(table), search.predict(table))


def test_settings_are_matched_to_modalities_by_name():
    X, y = make_tables()
    model = DeepIDA(preset="paper", epochs=2, hidden={"protein": (3,), "rna": (9, 5)}).fit(X, y)
    widths = {mod: [layer.bias.shape[-1] for layer in e.networks[0].layers[:-1]] for mod, e in model.encoders_.items()}
    assert widths == {"rna": [9, 5], "protein": [3]}


def test_preprocessing_is_learned_on_training_samples_and_applied_to_new_ones():
    X, y = make_tables()
    X["rna"] = np.exp(X["rna"])
    train = take_rows(X, slice(30))
    inside = DeepIDA(**PAPER, preprocess={"rna": [Log(), VarianceFilter(k=5)]}).fit(train, y[:30])
    selected_features = np.log1p(train["rna"]).var().nlargest(5).index
    preprocessed = {**X, "rna": np.log1p(X["rna"]).loc[:, X["rna"].columns.isin(selected_features)]}
    outside = DeepIDA(**PAPER).fit(take_rows(preprocessed, slice(30)), y[:30])
    np.testing.assert_allclose(inside.predict_proba(X), outside.predict_proba(preprocessed), atol=1e-5)


def test_features_outside_a_screen_have_no_effect(model):
    X, y = make_tables(widths=[("rna", 30), ("protein", 4)][: 1 + isinstance(model, DeepCCA | RandomizedKCCA)], shift=6)
    model.set_params(**({"k": 4} if isinstance(model, TopFeatures) else {}))
    expected = model.set_params(preprocess=AnovaScreen(k=4)).fit(X, y).predict_proba(X)
    X["rna"].iloc[:, 5:] = 0
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)


def test_unlabelled_samples_are_left_out_and_counted():
    X, y = make_tables()
    partial = y.mask(np.arange(40) % 10 == 2)
    model = DeepIDA(**PAPER).fit(X, partial)
    labelled_indices = np.flatnonzero(partial.notna())
    assert (model.n_samples_, model.n_unlabelled_) == (36, 4)
    expected = clone(model).fit(take_rows(X, labelled_indices), y).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("classes", [[False, True], [2, 10], [0.5, 1.5], ["10", "2"]])
def test_classes_keep_their_type_and_are_sorted(classes):
    X, y = make_tables(shift=4)
    labels = y.map(dict(zip("BA", classes, strict=True)))
    model = DeepIDA(**PAPER).fit(X, labels)
    assert model.classes_.tolist() == classes
    assert model.predict(X).tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "fast"}, "`preset` is 'fast'"),
        ({"hidden": 64}, "`hidden` is 64"),
        ({"hidden": (8, 0)}, "`hidden` is 0"),
        ({"hidden": {"dna": (8,)}}, "`hidden` names 'dna'"),
        ({"preprocess": {"dna": Log()}}, "`preprocess` names 'dna'"),
        ({"preprocess": [AnovaScreen(), Log()]}, "must come last"),
        ({"epochs": 2.5}, "`epochs` is 2.5"),
        ({"batch_size": 1}, "`batch_size` is 1"),
        ({"rho": 2}, "`rho` is 2"),
        ({"noise": float("nan")}, "`noise` is nan"),
        ({"head": "knn"}, "`head` is 'knn'"),
        ({"cv": 1}, "`cv` is 1"),
        ({"device": "cuda:99"}, "`device` is 'cuda:99'"),
        ({"class_weight": {"Z": 2}}, "`class_weight` names 'Z'"),
        ({"preset": "paper", "ridge": 1}, "`ridge` is for the linear"),
    ],
)
def test_invalid_parameters_are_named_and_leave_the_estimator_unfitted(settings, message):
    X, y = make_tables()
    model = DeepIDA(**settings)
    with raises_input_error([*settings][-1], match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("settings", [{}, PAPER, {"hidden": (16,), "batch_size": 16, "epochs": 10}])
def test_gpu_fit_is_accurate_and_reproducible(settings):
    X, y = make_tables(sizes=(60, 60), shift=3)
    first, repeated = (DeepIDA(**settings, device="cuda").fit(take_rows(X, slice(80)), y) for _ in range(2))
    assert first.score(take_rows(X, slice(80, None)), y) > 0.9
    np.testing.assert_allclose(first.predict_proba(X), repeated.predict_proba(X), atol=1e-6)
