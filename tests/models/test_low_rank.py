"""Low-rank kernels, their solver, and the models that switch to them."""

import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.svm import SVC
from support.cohorts import QUICK_DEEP_MKL, QUICK_MKL, make_mudata, make_tables, take_rows
from support.errors import raises_input_error

import omicsint as oi
from omicsint._data.inputs import as_cohort
from omicsint._solvers import primal
from omicsint._targets.classes import ClassTarget
from omicsint.kernels import RBF, BrayCurtis, Clinical, Linear, Sigmoid
from omicsint.kernels._gram import GramMatrixBuilder, Supervision
from omicsint.kernels._landmarks import NystromApproximation
from omicsint.models import DeepMKL, MKLClassifier, StackedSVM

DEEP_MKL_SETTINGS = QUICK_DEEP_MKL | {"width": (3, 1), "scaling": "soft"}
MODELS = [(MKLClassifier, QUICK_MKL), (DeepMKL, DEEP_MKL_SETTINGS), (StackedSVM, QUICK_MKL)]


def fit_approximation(values, y, kernels, rank, normalize="trace", train=None):
    builder = GramMatrixBuilder(as_cohort({"m": values}), ["m"], robust=False, normalize=normalize)
    supervision = Supervision(ClassTarget(np.unique(y), y), np.arange(len(y)) if train is None else train)
    return builder, supervision, NystromApproximation.fit(builder, kernels, supervision, rank, np.random.default_rng(0))


@pytest.mark.parametrize("normalize", ["trace", "cosine", None])
def test_approximation_is_exact_at_full_rank(normalize):
    values = np.random.default_rng(0).gamma(2, size=(40, 6))
    y = np.arange(40) % 2
    values[:3] = np.nan
    kernels = [(RBF(1.0, scaling="soft"), 0.4), (Linear(), 0.3), (Clinical(), 0.2), (BrayCurtis(), 0.1)]
    builder, supervision, approximation = fit_approximation(values, y, kernels, 40, normalize)
    exact = sum(weight * next(builder.iter_grams([kernel], supervision))[0] for kernel, weight in kernels)
    np.testing.assert_allclose(approximation.scores @ approximation.scores.T, exact, atol=1e-4)
    np.testing.assert_allclose(approximation.variances[:5], np.linalg.eigvalsh(exact)[::-1][:5] / 37, rtol=1e-4)
    np.testing.assert_allclose(approximation.kernel_map(builder.cohort), approximation.scores, atol=1e-5)


def test_landmarks_preserve_class_means_in_high_dimensions():
    values = np.random.default_rng(0).normal(size=(300, 400))
    y = np.arange(300) % 3
    builder, _, approximation = fit_approximation(values, y, [(Linear(), 1.0)], 12, normalize=None)
    contrast = (y == 0) / 100 - (y == 1) / 100
    exact = contrast @ next(builder.iter_grams([Linear()]))[0] @ contrast
    assert np.square(contrast @ approximation.scores).sum() == pytest.approx(exact, rel=1e-3)


def test_landmarks_do_not_depend_on_validation_labels():
    values = np.random.default_rng(0).normal(size=(80, 10))
    y = np.arange(80) % 2
    first, second = (
        fit_approximation(values, labels, [(RBF(1.0, scaling="sparse"), 1.0)], 10, train=np.arange(60))[2].scores
        for labels in (y, np.append(y[:60], 1 - y[60:]))
    )
    np.testing.assert_array_equal(first, second)


def test_primal_solver_matches_libsvm(monkeypatch):
    monkeypatch.setattr(primal, "HINGE_SMOOTHING", 0.01)
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], 120)
    costs = rng.uniform(0.2, 1, 120)
    weights = np.array([0.9, 0.1])
    blocks = [(rng.normal(size=(120, 4)) + 0.3 * signs[:, None]).astype("f4") for _ in range(2)]
    fit = primal.solve_primal(blocks, [np.ones(4)] * 2, weights, signs[None], costs, tol=1e-9)
    gram = sum(weight * block @ block.T for weight, block in zip(weights, blocks, strict=True))
    expected = SVC(kernel="precomputed", tol=1e-8).fit(gram, signs, sample_weight=costs).decision_function(gram)
    np.testing.assert_allclose((np.hstack(blocks) @ np.vstack(fit.coefs) + fit.intercept)[:, 0], expected, atol=0.03)
    assert fit.converged
    assert not primal.solve_primal(blocks, [np.ones(4)] * 2, weights, signs[None], costs, tol=0, max_iter=3).converged


@pytest.mark.parametrize(("estimator", "settings"), MODELS)
def test_low_rank_is_as_accurate_as_exact_and_calibrated(estimator, settings):
    X, y = make_tables(sizes=(1000, 600, 400), shift=1)
    train = take_rows(X, slice(600))
    new = take_rows(X, slice(600, None))
    expected_labels = y[600:]
    settings = settings | {"cv": 5}  # A small cohort's low-rank fit has the first split only.
    exact, low_rank = (estimator(**settings, rank=rank).fit(train, y).predict_all(new) for rank in (None, 45))
    assert (low_rank.labels == expected_labels).mean() > (exact.labels == expected_labels).mean() - 0.03
    is_correct = low_rank.proba.argmax(1) == pd.factorize(expected_labels, sort=True)[0]
    assert low_rank.proba.max(1).mean() == pytest.approx(is_correct.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("tool", "settings"),
    [
        (oi.tl.mkl, QUICK_MKL),
        (oi.tl.mkl, {**QUICK_MKL, "method": "simplemkl", "kernels": [RBF(1), Sigmoid(1), Linear()]}),
        (oi.tl.mkl, {**QUICK_MKL, "method": "statis", "search": "grid"}),
        (oi.tl.deep_mkl, DEEP_MKL_SETTINGS),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_cohort_uses_low_rank_and_round_trips(tool, settings, n_classes, monkeypatch, tmp_path):
    for name, value in {
        "MAX_EXACT_SAMPLES": 100,
        "MAX_RANK": 20,
        "TUNING_TRAIN_SIZE": 40,
        "TUNING_VALIDATION_SIZE": 30,
    }.items():
        monkeypatch.setattr(f"omicsint.models._low_rank.{name}", value)
    X, y = make_tables(sizes=(90,) * n_classes, shift=2.5)
    mdata = make_mudata({**X, "protein": X["protein"][40:]}, y, age=np.arange(len(y)) % 7)
    mdata["rna"].X = sparse.csr_matrix(mdata["rna"].X)
    screen = {"rna": oi.preprocessing.AnovaScreen()}
    tool(mdata, mask_obs="train", covariates="age", preprocess=screen, key_added="fit", **settings)
    mdata.write_h5mu(tmp_path / "fit.h5mu")
    restored = mudata.read_h5mu(tmp_path / "fit.h5mu")
    model = oi.get.model(restored)
    test = oi.get.predictions(restored, "fit").query("held_out")
    assert restored.uns["fit"]["rank"] == model.rank_ == 20
    assert len(model.maps_["rna"].training_values[True]) == 20
    assert (test["pred"] == test["label"]).mean() > 0.85
    oi.tl.predict(restored, model)
    np.testing.assert_allclose(restored.obsm["predict_proba"], mdata.obsm["fit_proba"], rtol=1e-12)


def test_small_cohort_uses_exact_kernels():
    mdata = make_mudata()
    oi.tl.mkl(mdata, **QUICK_MKL)
    assert mdata.uns["mkl"]["rank"] == 0
    assert oi.get.model(mdata).rank_ is None


@pytest.mark.parametrize(("estimator", "settings"), MODELS[:2])
def test_noise_gives_probabilities_near_chance(estimator, settings):
    X, y = make_tables(sizes=(300, 300), widths=[("rna", 300), ("protein", 20)], shift=0)
    model = estimator(**settings, rank=30).fit(take_rows(X, slice(400)), y)
    assert np.abs(model.predict_proba(take_rows(X, slice(400, None))) - 0.5).mean() < 0.04


@pytest.mark.filterwarnings("ignore:Fewer than two training samples of class", "ignore:.*few")
@pytest.mark.parametrize(("estimator", "settings"), MODELS[:2])
def test_fit_accepts_rare_classes_and_rare_or_constant_modalities(estimator, settings):
    X, y = make_tables(sizes=(60, 60, 2), shift=3)
    X |= {"protein": X["protein"][:2], "flat": X["rna"] * 0}
    model = estimator(**settings | {"cv": 5}, rank=10).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert (model.predict(X) == y).mean() > 0.85


def test_sparse_matrix_is_densified_in_chunks(monkeypatch):
    for name in "TUNING_TRAIN_SIZE", "TUNING_VALIDATION_SIZE":
        monkeypatch.setattr(f"omicsint.models._low_rank.{name}", 100)
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 2**12)
    transform = oi.kernels._kernel_map.KernelInputTransformer.__call__
    sizes = []
    monkeypatch.setattr(
        oi.kernels._kernel_map.KernelInputTransformer,
        "__call__",
        lambda *args, **kw: sizes.append(len(args[2])) or transform(*args, **kw),
    )
    X, y = make_tables(sizes=(2100, 2100), widths=[("rna", 30)])
    MKLClassifier(**QUICK_MKL, rank=20).fit({"rna": sparse.csr_array(X["rna"].clip(0))}, y.to_numpy())
    assert 0 < max(sizes) <= 600


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": "low"}, "is 'low'"),
        ({"rank": True}, "is True"),
        ({"rank": 2.5}, "is 2.5"),
        ({"rank": 2}, "each of the 3 classes needs a landmark"),
        ({"rank": 10, "method": "dalmkl", "loss": "logistic"}, "logistic loss needs exact kernels"),
    ],
)
def test_invalid_ranks_are_refused(settings, message):
    with raises_input_error("rank", message):
        MKLClassifier(**settings).fit(*make_tables(sizes=(10, 10, 10)))


@pytest.mark.parametrize(
    ("settings", "exact_only"),
    [
        ({"method": "dalmkl", "penalty": 1}, "`penalty`"),
        ({"kernels": [Linear()] * 100}, "weighting 100 kernels"),
        ({"kernels": "precomputed"}, "a precomputed kernel"),
    ],
)
def test_exact_only_settings_are_refused_above_size_limit(settings, exact_only):
    with pytest.raises(ValueError, match=rf"20,000 samples need [\d,]+ GB.*{exact_only}"):
        MKLClassifier(**settings).fit(*make_tables(sizes=(10_000, 10_000), widths=[("rna", 2)]))


def test_insufficient_memory_is_refused(monkeypatch):
    monkeypatch.setattr("omicsint._runtime.memory.get_free_memory", lambda: (10**6, "here"))
    with pytest.raises(MemoryError, match=r"6,000 samples at rank 1,000 .* Lower `rank`"):
        MKLClassifier().fit(*make_tables(sizes=(3000, 3000)))
