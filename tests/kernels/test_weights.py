"""`learn_weights` and `fuse_weights` on the Python engine."""

import json
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.svm import SVC
from support.errors import raises_input_error
from support.paths import SHARED_DIRECTORY

from omicsint.kernels import fuse_weights, learn_weights

needs_reference = pytest.mark.skipif(
    not (SHARED_DIRECTORY / "reference").is_dir(), reason="needs the values in ../shared"
)
CASES = ["rbf3", "rbf3_soft", "mixed3", "rbf9"]
FUSIONS = {"statis": "STATIS-UMKL", "full": "full-UMKL", "sparse": "sparse-UMKL"}
SETTINGS = [
    *({"method": method} for method in ("average", "statis", "simplemkl", "semkl", "dalmkl")),
    {"method": "dalmkl", "penalty": 2},
    {"method": "dalmkl", "loss": "logistic"},
]


def simulate_grams(n=45, n_classes=2, n_kernels=3):
    rng = np.random.default_rng(0)
    codes = np.arange(n) % n_classes
    features = rng.normal(size=(n_kernels, n, 6)) + 0.6 * rng.normal(size=(n_kernels, n_classes, 6))[:, codes]
    grams = np.array([np.exp(-cdist(x, x, "sqeuclidean") / 10) for x in features])
    grams.flags.writeable = False
    return grams, np.array(["z", "b", "a"])[codes]


def compute_decisions(fit, grams):
    return np.tensordot(fit.weights, grams, 1) @ fit.coef + fit.intercept


@pytest.mark.parametrize("method", ["average", "statis", "simplemkl", "semkl", "dalmkl"])
def test_classifier_is_the_svm_on_the_weighted_sum(method):
    grams, y = simulate_grams()
    weight = np.linspace(0.5, 2, len(y))
    fit = learn_weights(grams, y, method=method, C=3, sample_weight=weight)
    gram = np.tensordot(fit.weights, grams, 1)
    model = SVC(kernel="precomputed", C=3, tol=1e-8).fit(gram, y, sample_weight=weight)
    assert_allclose(compute_decisions(fit, grams), model.decision_function(gram), atol=1e-3)
    assert fit.weights.sum() == pytest.approx(1)
    assert (fit.converged, fit.C, fit.r) == (True, 3, {})
    assert 0 <= fit.gap <= 1e-3
    assert np.isnan(fit.penalty) == (method != "dalmkl")


def test_fixed_weights_are_uniform_or_statis():
    grams, y = simulate_grams()
    assert_allclose(learn_weights(grams, y, method="average").weights, 1 / 3)
    assert_allclose(learn_weights(grams, y, method="statis").weights, fuse_weights(grams).weights)


@pytest.mark.parametrize("C", [0.5, 3])
def test_cost_and_penalty_are_equivalent(C):
    grams, y = simulate_grams()
    by_cost = learn_weights(grams, y, method="dalmkl", C=C, tol=1e-6)
    by_penalty = learn_weights(grams, y, method="dalmkl", penalty=by_cost.penalty, tol=1e-6)
    assert (by_penalty.C, by_penalty.objective) == pytest.approx((C, by_cost.objective), rel=1e-3)
    assert_allclose(compute_decisions(by_penalty, grams), compute_decisions(by_cost, grams), atol=1e-3)


@pytest.mark.parametrize("settings", SETTINGS)
def test_multiclass_fit_is_one_vs_rest(settings):
    grams, y = simulate_grams(n_classes=3)
    fit = learn_weights(grams, y, **settings)
    for index, label in enumerate("abz"):
        binary_fit = learn_weights(grams, y == label, **settings)
        for name in ("weights", "objective", "gap", "coef", "intercept", "C", "penalty", "converged", "n_iter"):
            assert_allclose(getattr(fit, name)[index], getattr(binary_fit, name), atol=1e-9)


@pytest.mark.parametrize("settings", SETTINGS)
def test_fit_is_invariant_to_dtype_and_layout(settings):
    grams, y = simulate_grams()
    expected = compute_decisions(learn_weights(grams, y, **settings), grams)
    for converted_grams in grams.astype(np.float32), np.asfortranarray(grams), list(grams):
        assert_allclose(compute_decisions(learn_weights(converted_grams, y, **settings), grams), expected, atol=1e-3)


@pytest.mark.parametrize("settings", SETTINGS)
def test_zero_sample_weight_excludes_sample(settings):
    grams, y = simulate_grams()
    fit = learn_weights(grams, y, sample_weight=np.arange(len(y)) >= 5, **settings)
    assert_allclose(fit.coef, np.r_[np.zeros(5), learn_weights(grams[:, 5:, 5:], y[5:], **settings).coef], atol=1e-3)


@pytest.mark.parametrize("settings", SETTINGS[2:])
def test_duplicate_and_zero_kernels_change_nothing(settings):
    grams, y = simulate_grams()
    padded = learn_weights([*grams, grams[1], 0 * grams[0]], y, tol=1e-5, **settings)
    first, second, third = learn_weights(grams, y, tol=1e-5, **settings).weights
    assert_allclose(padded.weights, [first, second / 2, third, second / 2, 0], atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_are_not_copied(dtype):
    grams, y = simulate_grams(n=120, n_kernels=200)
    grams = grams.astype(dtype)
    tracemalloc.start()
    learn_weights(grams, y, method="semkl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < grams.nbytes / 4


@pytest.mark.parametrize(("loss", "intercept"), [("hinge", 1), ("logistic", np.log(23 / 22))])
def test_huge_penalty_gives_a_constant_classifier(loss, intercept):
    grams, y = simulate_grams()
    fit = learn_weights(grams, y, method="dalmkl", penalty=1e4, loss=loss)
    assert_allclose(compute_decisions(fit, grams), intercept)
    assert_allclose(fit.weights, 1 / 3)
    assert fit.converged


def test_unconverged_fit_warns():
    grams, y = simulate_grams(n_classes=3)
    with pytest.warns(UserWarning, match="did not converge for class 'a', 'b', 'z'.*max_iter") as caught:
        fit = learn_weights(grams, y, method="semkl", max_iter=1)
    assert caught[0].filename == __file__
    assert not fit.converged.any()


@pytest.mark.parametrize(
    ("arguments", "parameter", "message"),
    [
        ({"method": "mean"}, "method", "is 'mean'"),
        ({"engine": "R"}, "engine", "is 'R'"),
        ({"loss": "log"}, "loss", "is 'log'"),
        ({"C": 0}, "C", "is 0. Give a number above 0"),
        ({"C": np.inf}, "C", "is inf"),
        ({"tol": "low"}, "tol", "is 'low'"),
        ({"max_iter": 1.5}, "max_iter", "is 1.5. Give an integer"),
        ({"C": 1, "penalty": 1}, "C", "without `penalty`"),
        ({"C": 1, "loss": "logistic"}, "C", "only with hinge loss"),
        ({"method": "semkl", "penalty": 1}, "penalty", "needs `method='dalmkl'`"),
        ({"method": "semkl", "loss": "logistic"}, "loss", "needs `method='dalmkl'`"),
        ({"method": "average", "engine": "r"}, "engine", "no R routine"),
        ({"y": [0, 1]}, "y", "has shape"),
        ({"y": [1] * 4}, "y", "only the class"),
        ({"y": [0, 1, np.nan, 1]}, "y", "missing labels"),
        ({"y": ["a", "b", None, "a"]}, "y", "missing labels"),
        ({"y": pd.array(["a", "b", None, "a"], dtype="string")}, "y", "missing labels"),
        ({"y": [0.1, 0.2, 0.3, 0.4]}, "y", "continuous"),
        ({"sample_weight": [1, 1]}, "sample_weight", "has shape"),
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight", r"\[1\]` is -1"),
        ({"sample_weight": [1, 0, 1, 0]}, "sample_weight", "all of class '1'"),
    ],
)
def test_learn_weights_refuses_invalid_arguments(arguments, parameter, message):
    with raises_input_error(parameter, message):
        learn_weights(**{"grams": np.eye(4)[None], "y": [0, 1, 0, 1], "method": "dalmkl"} | arguments)


@pytest.mark.parametrize(
    ("grams", "message"),
    [
        (np.eye(4), r"gram\[None\]"),
        (np.ones((4, 4, 2)), "first axis"),
        ([np.eye(4), np.eye(3)], "one size"),
        ([np.eye(4) * 1j], "real numbers"),
    ],
)
def test_learn_weights_refuses_invalid_arrays(grams, message):
    with pytest.raises(ValueError, match=message):
        learn_weights(grams, [0, 1, 0, 1], method="dalmkl")


@pytest.mark.parametrize("n", [45, 600])
def test_learn_weights_refuses_invalid_entries(n):
    grams, y = simulate_grams(n=n)

    def alter_entry(value, *, mirror=True):
        gram = grams[1].copy()
        gram[7, 11] = value
        return np.triu(gram) + np.triu(gram, 1).T if mirror else gram

    for gram, message in [
        (alter_entry(np.nan), r"holds nan at \(7, 11\)"),
        (alter_entry(-np.inf), "holds -inf"),
        (alter_entry(grams[1, 7, 11] + 0.01, mirror=False), "is not symmetric"),
        (alter_entry(2), "is not positive"),
        (1 - grams[1], "is not positive"),
        (-grams[1], "is not positive"),
        (1.0 * (grams[1] > 0.3), "is not positive"),
    ]:
        with pytest.raises(ValueError, match=rf"grams\[1\] {message}"):
            learn_weights([grams[0], gram], y, method="semkl")


def compute_reference_fusion(grams, knn):
    """Return the RV matrix and sparse UMKL's Q, from their definitions."""
    n = grams.shape[1]
    kernels = np.zeros_like(grams)
    graph = np.zeros((n, n))
    for gram, kernel in zip(grams, kernels, strict=True):
        present = np.flatnonzero(gram.diagonal())
        block = np.ix_(present, present)
        centering = np.eye(len(present)) - 1 / len(present)
        kernel[block] = centering @ (gram[block] / np.sqrt(np.outer(*[gram.diagonal()[present]] * 2))) @ centering
        for i in present:
            for j in set(sorted(present, key=lambda j: -kernel[i, j])[: knn + 1]) - {i}:
                graph[[i, j], [j, i]] += 1
    distances = [np.abs(kernel[:, None] - kernel).sum(axis=2) for kernel in kernels]
    inner = np.array([[(a * b).sum() for a in kernels] for b in kernels])
    distortion = np.array([[(graph * (a @ b)).sum() for a in distances] for b in distances])
    return [matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())) for matrix in (inner, distortion)]


@pytest.mark.parametrize("n_absent", [0, 10])
def test_fusion_equals_its_definition(n_absent, monkeypatch):
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 1000)
    lengths = np.linspace(0.5, 2, 45)
    grams = simulate_grams()[0] * np.outer(lengths, lengths)
    grams[1, :n_absent] = grams[1, :, :n_absent] = 0
    similarity, distortion = compute_reference_fusion(grams, knn=3)
    statis = fuse_weights(grams)
    leading = np.linalg.eigh(similarity)[1][:, -1]
    assert_allclose(statis.similarity, similarity)
    assert_allclose(statis.weights, leading / leading.sum())
    constraint = {"type": "eq", "fun": lambda w: w.sum() - 1}
    sparse = minimize(lambda w: w @ distortion @ w, [1, 0, 0], bounds=[(0, 1)] * 3, constraints=constraint, tol=1e-15)
    assert_allclose(fuse_weights(grams, method="sparse", knn=3).weights, sparse.x, atol=1e-5)
    assert_allclose(fuse_weights(grams, method="full").weights, 1 / 3, atol=0.01)


@pytest.mark.parametrize("method", FUSIONS)
def test_fusion_accepts_degenerate_kernels(method):
    grams, _ = simulate_grams()
    ones = np.ones_like(grams[0])
    first = np.arange(45) < 20
    assert_array_equal(fuse_weights(grams[:1], method=method).weights, [1])
    assert_allclose(fuse_weights([grams[0], 3 * grams[0]], method=method).weights, 0.5)
    assert_allclose(fuse_weights([ones, 0 * ones], method=method).weights, 0.5)
    disjoint = [grams[0] * np.outer(first, first), grams[1] * np.outer(~first, ~first)]
    assert_allclose(fuse_weights(disjoint, method=method).weights, 0.5)
    weights = fuse_weights([*grams, grams[0]], method=method).weights
    assert weights[0] == pytest.approx(weights[3])
    padded = fuse_weights([*grams, ones, 0 * ones], method=method)
    assert_allclose(padded.weights, [*fuse_weights(grams, method=method).weights, 0, 0])
    assert not padded.similarity[3:].any()


@pytest.mark.parametrize("arguments", [{"method": "x"}, {"knn": 0}, {"knn": 45}, {"rho": -1}, {"engine": None}])
def test_fusion_refuses_arguments(arguments):
    with raises_input_error(next(iter(arguments))):
        fuse_weights(simulate_grams()[0], **{"method": "sparse"} | arguments)


@cache
def load_reference(name):
    return json.loads((SHARED_DIRECTORY / "reference" / f"{name}.json").read_text())


@cache
def load_rosmap(modality):
    samples = pd.read_csv(SHARED_DIRECTORY / "data/rosmap/samples.csv", index_col=0).query("split_0 == 'train'")
    values = pd.read_csv(SHARED_DIRECTORY / f"data/rosmap/{modality}.csv.gz", index_col=0).loc[samples.index]
    return ((values - values.mean()) / values.std()).to_numpy()


def compute_rosmap_kernel(modality, kind, sigma=None, factor=None):
    z = load_rosmap(modality)
    return np.exp(-sigma * cdist(z, z, "sqeuclidean")) if kind == "rbf" else factor * z @ z.T


@needs_reference
@pytest.mark.parametrize("name", CASES)
def test_learned_weights_match_reference_optimum(name):
    case = load_reference("rmkl")["cases"][name]
    y = load_reference("rmkl")["y_train"]
    optimum = load_reference("optimum_libsvm")[name]
    grams = [compute_rosmap_kernel(**kernel) for kernel in case["kernels"]]
    fit = learn_weights(grams, y, method="simplemkl", C=case["C"])
    assert fit.objective == pytest.approx(optimum["J"], rel=1e-4)
    assert fit.intercept == pytest.approx(optimum["b"], abs=5e-3)
    assert_allclose(fit.weights, optimum["weights"], atol=0.01)
    for loss in "hinge", "logistic":
        fit = learn_weights(grams, y, method="dalmkl", penalty=case["C_spicy"], loss=loss)
        assert fit.objective == pytest.approx(case[f"SpicyMKL_{loss}_tight"]["objective"], rel=1e-3)
        assert fit.objective >= optimum[f"SpicyMKL_{loss}_tight"]["objective_lower_bound"]
        assert_allclose(fit.weights, case[f"SpicyMKL_{loss}_tight"]["weights"], atol=0.02)
        cost = optimum[f"SpicyMKL_{loss}_tight"].get("equivalent_svm_C", np.nan)
        assert_allclose(fit.C, cost, rtol=0.01)


@needs_reference
@pytest.mark.parametrize("name", ["rosmap_rbf3", "rosmap_lin3", "tara"])
def test_fusion_weights_match_mixkernel(name):
    case = load_reference("mixkernel")[name]
    if name == "tara":
        files = [
            SHARED_DIRECTORY / f"reference/tara_kernel_{table}.csv.gz" for table in ("phychem", "pro.phylo", "pro.NOGs")
        ]
        grams = [np.loadtxt(file, delimiter=",") for file in files]
    else:
        grams = [compute_rosmap_kernel(**kernel) for kernel in case["kernels"]]
    for method, key in FUSIONS.items():
        fused = fuse_weights(grams, method=method)
        assert_allclose(fused.weights, case[key]["weights"], atol=1e-8)
        assert_allclose(fused.similarity, case["rv_matrix"], atol=1e-8)
