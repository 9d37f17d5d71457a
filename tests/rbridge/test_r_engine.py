"""The R engine against the real RMKL and mixKernel. Each test skips where its package is not installed."""

import json
from functools import cache

import joblib
import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC
from support.cohorts import make_mudata, make_tables
from support.paths import SHARED_DIRECTORY
from support.r_reference.cases import GRAMS, PENALTY, RECORDED, SIGNS, SUPERVISED, UNSUPERVISED, C, compute_rbf_kernel
from support.r_reference.processes import run_python

import omicsint as oi
from omicsint import _rbridge
from omicsint.kernels import fuse_weights, learn_weights

RBF = GRAMS["rbf"]
needs_shared = pytest.mark.skipif(not (SHARED_DIRECTORY / "reference").is_dir(), reason="needs ../shared/reference")
ignore_suboptimality_warning = pytest.mark.filterwarnings("ignore:RMKL's .* did not reach the optimum")


@cache
def get_load_error(package):
    try:
        _rbridge.require_package(package)
    except ImportError as error:
        return str(error)
    return None


def skip_without_package(name):
    reason = get_load_error("mixKernel" if name in UNSUPERVISED else "RMKL")
    if reason:
        pytest.skip(reason)


def run_in_r(name, grams, signs=SIGNS, *, C=C, penalty=None):
    skip_without_package(name)
    if name in UNSUPERVISED:
        return _rbridge.combine_kernels(grams, method=name, knn=5, rho=20)
    if name in PENALTY:
        return _rbridge.run_spicy_mkl(grams, signs, loss=name, penalty=penalty or PENALTY[name])
    return {"simplemkl": _rbridge.run_simple_mkl, "semkl": _rbridge.run_semkl}[name](grams, signs, C)


parametrize_methods = pytest.mark.parametrize("name", [*SUPERVISED, *UNSUPERVISED])


@parametrize_methods
@pytest.mark.parametrize("case", GRAMS)
def test_bridge_returns_the_values_recorded_in_r(case, name, capfd):
    result = run_in_r(name, GRAMS[case])
    assert_allclose(result.weights, RECORDED[case][name]["weights"], atol=1e-5)
    assert result.weights.min() >= 0
    assert result.weights.sum() == pytest.approx(1, abs=1e-12)
    assert {"R", "rpy2", "mixKernel" if name in UNSUPERVISED else "RMKL"} <= set(result.versions)
    assert all(type(value) in (np.ndarray, float, int, str) for value in result.returned.values())
    assert capfd.readouterr() == ("", "")


@parametrize_methods
def test_single_kernel_has_weight_one(name):
    assert run_in_r(name, RBF[:1]).weights.tolist() == [1]
    assert_allclose(run_in_r(name, RBF[[0, 0]]).weights, [0.5, 0.5])


@pytest.mark.parametrize("name", [*SUPERVISED, "sparse"])
def test_duplicates_divide_the_weight_equally(name):
    first, second, third = RECORDED["rbf"][name]["weights"]
    grams = np.stack([*RBF, RBF[0].astype(np.float32)])
    assert_allclose(run_in_r(name, grams).weights, [first / 2, second, third, first / 2], atol=1e-5)


def test_sparse_umkl_treats_a_scalar_multiple_as_a_duplicate():
    assert_allclose(run_in_r("sparse", np.stack([RBF[0], 3 * RBF[0], RBF[1]])).weights, [0.25, 0.25, 0.5], atol=1e-6)


@parametrize_methods
def test_zero_and_constant_kernels_have_no_weight(name):
    result = run_in_r(name, np.stack([0 * RBF[0], *RBF, np.full_like(RBF[0], 7)]))
    assert_allclose(result.weights, [0, *RECORDED["rbf"][name]["weights"], 0], atol=1e-5)
    assert result.returned["sent"].tolist() == [1, 2, 3]


@parametrize_methods
def test_asymmetry_from_rounding_is_removed(name):
    grams = RBF + 1e-8 * np.triu(np.ones_like(RBF[0]), 1)
    assert_allclose(run_in_r(name, grams).weights, RECORDED["rbf"][name]["weights"], atol=1e-4)


def make_grams_with_absent_samples(step=4):
    grams = RBF.copy()
    grams[1, ::step] = grams[1, :, ::step] = 0
    grams.flags.writeable = False
    return grams


@pytest.mark.parametrize("name", UNSUPERVISED)
def test_one_absent_sample_changes_little(name):
    assert_allclose(
        run_in_r(name, make_grams_with_absent_samples(40)).weights, RECORDED["rbf"][name]["weights"], atol=0.05
    )


@pytest.mark.parametrize("name", UNSUPERVISED)
@pytest.mark.parametrize(
    "grams", [RBF, make_grams_with_absent_samples(), np.stack([*RBF, 0 * RBF[0]])], ids=["complete", "absent", "zero"]
)
def test_both_engines_give_equal_fusion_weights(grams, name):
    skip_without_package(name)
    r_result, python_result = (
        fuse_weights(grams, method=name, knn=3, rho=10, engine=engine) for engine in ("r", "python")
    )
    assert_allclose(r_result.weights, python_result.weights, atol=1e-6)
    assert "mixKernel" in r_result.r["versions"]


@pytest.mark.parametrize("loss", PENALTY)
def test_rho_and_b_give_the_objective_of_spicymkl(loss):
    grams = RBF[[0, 1, 2, 0]]
    result = run_in_r(loss, grams)
    rho = result.returned["rho"]
    margins = SIGNS * (result.weights @ (grams @ rho) + result.returned["b"])
    losses = np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
    objective = losses.sum() + PENALTY[loss] * result.weights @ np.sqrt(grams @ rho @ rho)
    assert_allclose(objective, RECORDED["rbf"][loss]["objective"], rtol=1e-6)


@pytest.mark.parametrize(("loss", "intercept"), [("hinge", -1), ("logistic", np.log(17 / 23))])
def test_penalty_that_removes_every_kernel_gives_the_best_constant(loss, intercept):
    result = run_in_r(loss, RBF, penalty=100)
    assert_allclose(result.weights, 1 / 3)
    assert not result.returned["weight"].any()
    assert not result.returned["rho"].any()
    assert result.returned["b"] == pytest.approx(intercept)


def test_zero_weights_that_are_not_the_optimum_are_an_error():
    # SpicyMKL starts from half the dual vector, and stops if the penalty exceeds the norm of that.
    signs = np.repeat([1.0, -1.0], 20)
    threshold = np.sqrt((RBF @ signs @ signs).max())
    with pytest.raises(RuntimeError, match=r"all zero.*smaller penalty, logistic loss, or engine='python'"):
        run_in_r("hinge", RBF, signs, penalty=0.75 * threshold)


def test_spicymkl_console_output_is_recorded_and_not_shown(capfd):
    x = np.random.default_rng(0).normal(size=(3, len(SIGNS), 6)) + 0.4 * SIGNS[:, None]
    assert "singular" in run_in_r("logistic", 1e8 * x @ x.transpose(0, 2, 1)).returned["printed"]
    assert capfd.readouterr() == ("", "")


@ignore_suboptimality_warning
@pytest.mark.parametrize("name", ["simplemkl", "semkl"])
def test_svm_is_refitted_at_the_weights_of_r(name):
    skip_without_package(name)
    fit = learn_weights(RBF, SIGNS, **SUPERVISED[name], engine="r")
    gram = np.tensordot(RECORDED["rbf"][name]["weights"], RBF, 1)
    expected = SVC(C=C, kernel="precomputed", tol=1e-8).fit(gram, SIGNS).decision_function(gram)
    assert_allclose(gram @ fit.coef + fit.intercept, expected, atol=1e-3)
    assert {"gamma", "alpha", "b", "iters"} <= set(fit.r["returned"])


@ignore_suboptimality_warning
@pytest.mark.parametrize("name", [*SUPERVISED, "statis"])
@pytest.mark.parametrize("grams", [RBF, make_grams_with_absent_samples()], ids=["complete", "absent"])
def test_three_classes_have_the_optimum_of_the_python_engine(grams, name):
    skip_without_package(name)
    y = np.where(SIGNS > 0, "a", np.resize(["b", "c"], len(SIGNS)))
    settings = SUPERVISED.get(name, {"method": name}) | ({"penalty": 0.5} if name in PENALTY else {})
    r_result, python_result = (learn_weights(grams, y, **settings, engine=engine) for engine in ("r", "python"))
    assert r_result.weights.shape == (3, 3)
    assert_allclose(r_result.objective * (1 - r_result.gap), python_result.objective, rtol=2e-3)
    if name != "simplemkl":
        assert_allclose(r_result.objective, python_result.objective, rtol=2e-3)


@ignore_suboptimality_warning
def test_two_thread_cross_validation_gives_the_serial_result():
    skip_without_package("semkl")
    X, y = make_tables()
    frame = pd.concat([table.add_prefix(f"{mod}:") for mod, table in X.items()], axis=1)
    model = oi.models.MKLClassifier(method="semkl", engine="r", C=1.0)
    serial = cross_val_predict(model, frame, y, cv=2, method="predict_proba")
    with joblib.parallel_config(backend="threading"):
        threaded = cross_val_predict(model, frame, y, cv=2, method="predict_proba", n_jobs=2)
    assert_allclose(threaded, serial, atol=1e-10)
    assert np.mean(serial.argmax(axis=1) == (y == "B")) > 0.7


@ignore_suboptimality_warning
def test_model_fitted_through_r_predicts_without_r(tmp_path):
    skip_without_package("semkl")
    mdata = make_mudata(*make_tables(sizes=(12, 12, 12)))
    oi.tl.mkl(mdata, method="semkl", engine="r", C=1.0)
    oi.save_model(oi.get.model(mdata, "mkl_semkl_r"), tmp_path / "model.omicsint")
    mdata.write_h5mu(tmp_path / "fit.h5mu")
    assert "RMKL" in str(mudata.read_h5mu(tmp_path / "fit.h5mu").uns["mkl_semkl_r"])
    code = f"""
        import sys, warnings
        sys.modules["rpy2"] = None
        warnings.simplefilter("ignore")  # mudata's FutureWarnings
        import mudata, omicsint as oi

        mdata = mudata.read_h5mu({str(tmp_path / "fit.h5mu")!r})
        oi.tl.predict(mdata, oi.load_model({str(tmp_path / "model.omicsint")!r}))
        print(mdata.obsm["predict_proba"].tolist())
    """
    output = run_python(code, PATH=str(tmp_path), R_HOME="")
    assert_allclose(json.loads(output), mdata.obsm["mkl_semkl_r_proba"], atol=1e-10)


@cache
def load_reference(name):
    return json.loads((SHARED_DIRECTORY / "reference" / f"{name}.json").read_text(encoding="utf-8"))


@cache
def load_rosmap(modality):
    samples = pd.read_csv(SHARED_DIRECTORY / "data/rosmap/samples.csv", index_col=0)
    table = pd.read_csv(SHARED_DIRECTORY / f"data/rosmap/{modality}.csv.gz", index_col=0)
    table = table.loc[samples.index[samples["split_0"] == "train"]]
    return ((table - table.mean()) / table.std()).to_numpy()


def make_rosmap_grams(case):
    pairs = [(load_rosmap(kernel["modality"]), kernel) for kernel in case["kernels"]]
    return np.stack(
        [compute_rbf_kernel(z, k["sigma"]) if k["kind"] == "rbf" else k["factor"] * z @ z.T for z, k in pairs]
    )


@needs_shared
@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("rbf3", "simplemkl"),
        ("rbf3", "semkl"),
        *((case, loss) for case in ("rbf3", "rbf3_soft", "mixed3", "rbf9") for loss in PENALTY),
    ],
)
def test_rosmap_gives_the_reference_values_of_rmkl(case, name):
    case = load_reference("rmkl")["cases"][case]
    signs = np.array(load_reference("rmkl")["y_train"], dtype=float)
    result = run_in_r(name, make_rosmap_grams(case), signs, C=case["C"], penalty=case["C_spicy"])
    expected = case[{"simplemkl": "SimpleMKL", "semkl": "SEMKL"}.get(name, f"SpicyMKL_{name}_tight")]
    assert_allclose(result.weights, expected["weights"], atol=1e-5)
    key = "rho" if name in PENALTY else "alpha"
    assert_allclose(result.returned[key], expected[key], atol=1e-3)


@needs_shared
def test_suboptimal_simplemkl_result_warns():
    skip_without_package("simplemkl")
    case = load_reference("rmkl")["cases"]["mixed3"]
    with pytest.warns(UserWarning, match="SimpleMKL did not reach the optimum"):
        fit = learn_weights(
            make_rosmap_grams(case), load_reference("rmkl")["y_train"], method="simplemkl", C=10, engine="r"
        )
    # Where it stops depends on whether a weight rounds to just above or just below zero.
    assert_allclose(fit.gap, 1 - load_reference("optimum_libsvm")["mixed3"]["J"] / fit.objective, atol=1e-3)


@needs_shared
@pytest.mark.parametrize(
    ("case", "name"), [("rosmap_rbf3", "statis"), ("rosmap_lin3", "statis"), *(("tara", name) for name in UNSUPERVISED)]
)
def test_real_cohorts_give_the_reference_values_of_mixkernel(case, name):
    expected = load_reference("mixkernel")[case]
    if case == "tara":
        paths = [
            SHARED_DIRECTORY / f"reference/tara_kernel_{block}.csv.gz" for block in ("phychem", "pro.phylo", "pro.NOGs")
        ]
        grams = np.stack([np.loadtxt(path, delimiter=",") for path in paths])
    else:
        grams = make_rosmap_grams(expected)
    key = "STATIS-UMKL" if name == "statis" else f"{name}-UMKL"
    assert_allclose(run_in_r(name, grams).weights, expected[key]["weights"], atol=1e-6)
