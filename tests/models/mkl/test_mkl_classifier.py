"""The MKL classifier and its tool."""

import mudata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support.cohorts import make_mudata, make_tables, take_rows, take_snapshot
from support.errors import raises_input_error

import omicsint as oi
from omicsint.kernels import RBF, Linear, learn_weights, pathways
from omicsint.models import MKLClassifier

METHODS = [{"method": method} for method in (None, "average", "statis", "simplemkl", "semkl", "dalmkl", "concat")]
METHODS += [{"method": "dalmkl", "penalty": (1, 3)}, {"method": "dalmkl", "loss": "logistic"}]
RAW = {"normalize": None, "standardize": "standard", "class_weight": None, "cv": 2}


@pytest.mark.parametrize("settings", METHODS, ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_method_learns_and_round_trips(settings, n_classes, tmp_path):
    X, y = make_tables(sizes=(32,) * n_classes, shift=2.5)
    mdata = make_mudata({**X, "protein": X["protein"][6:]}, y)
    oi.tl.mkl(mdata, mask_obs="train", cv=2, **settings)
    key = f"mkl_{settings['method']}" if settings["method"] else "mkl"
    mdata.write_h5mu(tmp_path / "fit.h5mu")
    restored = mudata.read_h5mu(tmp_path / "fit.h5mu")
    test = oi.get.predictions(restored, key).query("held_out")
    result = restored.uns[key]
    assert (test["pred"] == test["label"]).mean() > 0.85
    assert result["weights"].shape == ((2,) if n_classes == 2 else (3, 2))
    np.testing.assert_allclose(result["weights"].sum(-1), 1)
    np.testing.assert_allclose(
        result["kernel_weights"].groupby("class")["weight"].sum(), [1] * (n_classes // 3 * 2 + 1)
    )
    assert np.all(result["converged"])
    assert np.max(result["gap"]) <= 1e-3
    oi.tl.predict(restored, oi.get.model(restored))
    np.testing.assert_allclose(restored.obsm["predict_proba"], mdata.obsm[f"{key}_proba"], rtol=1e-12)


@pytest.mark.parametrize("method", ["average", "concat", "simplemkl"])
def test_decisions_are_those_of_an_svm_on_the_fused_kernel(method):
    X, y = make_tables(sizes=(40, 40), shift=1)
    model = MKLClassifier(method=method, kernels=RBF(gamma=0.05), C=2, tol=1e-5, **RAW).fit(take_rows(X, slice(60)), y)
    values = [StandardScaler().fit(X[mod][:60]).transform(X[mod]) for mod in sorted(X)]
    values = [np.hstack(values)] if method == "concat" else values
    grams = np.array([rbf_kernel(matrix, matrix[:60], gamma=0.05) for matrix in values])
    weights = learn_weights(grams[:, :60], y[:60], method=method.replace("concat", "average"), C=2, tol=1e-5).weights
    fused = np.tensordot(weights, grams, 1)
    expected = SVC(kernel="precomputed", C=2, tol=1e-6).fit(fused[:60], y[:60]).decision_function(fused[60:])
    np.testing.assert_allclose(model.kernel_weights_, weights, atol=5e-3)
    log_odds = np.diff(np.log(model.predict_proba(take_rows(X, slice(60, None)))))[:, 0]
    assert np.corrcoef(log_odds, expected)[0, 1] > 0.9999


def make_rings(n=400):
    rng = np.random.default_rng(0)
    y = pd.Series(np.arange(n) % 2)
    angle = rng.uniform(0, 2 * np.pi, n)
    radius = (1 + np.arange(n) % 4 + 0.1 * rng.normal(size=n))[:, None]
    return {"a": pd.DataFrame(radius * np.c_[np.cos(angle), np.sin(angle)])}, y


@pytest.mark.parametrize("search", ["stepwise", "grid"])
@pytest.mark.parametrize("widths", [(30, 0.2), (0.2, 30)])
def test_tuning_finds_the_better_width_in_either_order(search, widths):
    X, y = make_rings()
    model = MKLClassifier(method="average", kernels=RBF(width=widths), search=search).fit(take_rows(X, slice(240)), y)
    assert "width 0.2" in model.kernels_[0][2]
    assert model.score(take_rows(X, slice(240, None)), y) > 0.9


@pytest.mark.parametrize("search", ["stepwise", "grid"])
@pytest.mark.parametrize("seed", range(3))
def test_separable_classes_get_the_simplest_setting(search, seed):
    model = MKLClassifier(method="average", search=search, cv=3).fit(*make_tables(shift=30, seed=seed))
    assert all("width 3.0" in function for _, _, function in model.kernels_)
    assert model.solution_["C"] == 0.1


def test_grid_compares_samples_once_per_modality(monkeypatch):
    comparisons = []
    compare = RBF.compare_rows
    monkeypatch.setattr(RBF, "compare_rows", lambda *arguments: comparisons.append(1) or compare(*arguments))
    model = MKLClassifier(method="average", kernels=RBF(gamma=(0.01, 0.1, 1)), C=(1, 5), search="grid").fit(
        *make_tables()
    )
    assert len(model.search_["gain"]) == 3 * 3 * 2
    assert len(comparisons) == 2


def test_pathways_are_weighted_and_unmeasured_ones_dropped():
    X, y = make_tables(sizes=(60, 60), widths=[("rna", 130)], shift=2)
    sets = {f"set/{i}": [f"g{j}" for j in range(5 * i, 5 * i + 5)] for i in range(26)} | {"other": ["x", "y", "g0"]}
    mdata = make_mudata(X, y)
    oi.tl.mkl(mdata, kernels=[pathways(sets), RBF(1, features={"g7", "g90"})], cv=2)
    table = mdata.uns["mkl"]["kernel_weights"].set_index("kernel")["weight"]
    assert (mdata.uns["mkl"]["method"], len(table), table.idxmax()) == ("simplemkl", 27, "set/0")


def test_precomputed_kernel_needs_only_training_columns():
    X, y = make_tables(widths=[("rna", 12)])
    values = StandardScaler().fit(X["rna"][:30]).transform(X["rna"])
    gram = pd.DataFrame(values @ values.T, y.index, y.index).iloc[:, ::-1]
    settings = {"method": "average", "C": 1, "standardize": "standard"}
    model = MKLClassifier(kernels="precomputed", **settings).fit({"rna": gram[:30]}, y)
    expected = (
        MKLClassifier(kernels=Linear(), **settings)
        .fit(take_rows(X, slice(30)), y)
        .predict_proba(take_rows(X, slice(30, None)))
    )
    np.testing.assert_allclose(model.predict_proba({"rna": gram[30:][y.index[:30]]}), expected, atol=2e-3)


def test_custom_kernel_is_stored_by_name_and_reattached(tmp_path):
    mdata = make_mudata()
    oi.tl.mkl(mdata, kernels={"rna": laplacian_kernel}, C=1, cv=2)
    oi.save_model(oi.get.model(mdata), tmp_path / "model.omicsint")
    model = oi.load_model(tmp_path / "model.omicsint")
    with pytest.raises(ValueError, match="'laplacian_kernel' is not stored"):
        oi.tl.predict(mdata, model)
    with pytest.raises(ValueError, match="no kernel function 'rbf_kernel'"):
        model.attach(rbf_kernel)
    oi.tl.predict(mdata, model.attach(laplacian_kernel))
    np.testing.assert_allclose(mdata.obsm["predict_proba"], mdata.obsm["mkl_proba"], rtol=1e-12)


def test_unconverged_fit_warns(monkeypatch):
    monkeypatch.setitem(learn_weights.__kwdefaults__, "max_iter", 1)
    with pytest.warns(UserWarning, match="did not converge"):
        model = MKLClassifier(method="simplemkl", kernels=["linear", "rbf"], C=1, tol=1e-9, cv=2).fit(*make_tables())
    assert not model.solution_["converged"]


@pytest.mark.parametrize(
    ("settings", "parameter", "message"),
    [
        ({"method": "best"}, "method", "is 'best'"),
        ({"C": -1}, "C", "is -1"),
        ({"C": []}, "C", r"is \[\]"),
        ({"penalty": 1}, "penalty", "needs `method='dalmkl'`"),
        ({"method": "dalmkl", "C": 1, "penalty": 1}, "C", "without `penalty`"),
        ({"method": "dalmkl", "C": 1, "loss": "logistic"}, "C", "with hinge loss"),
        ({"engine": "r"}, "engine", "needs `method`"),
        ({"kernels": {"dna": "rbf"}}, "kernels", "names 'dna'"),
        ({"kernels": [lambda a, b: a @ b.T, lambda a, b: 2 * a @ b.T]}, "kernels", "functions are called '<lambda>'"),
        ({"kernels": "gauss"}, "kernels", "holds 'gauss'"),
        ({"kernels": "bray_curtis"}, "kernels", "'protein'.*negative values"),
        ({"method": "concat", "kernels": {"rna": "rbf"}}, "kernels", "cannot be given by modality"),
        ({"kernels": ["rbf"] * 3, "search": "grid"}, "search", "15,625 settings"),
    ],
)
def test_invalid_settings_are_refused_without_writing(settings, parameter, message):
    mdata = make_mudata()
    before = take_snapshot(mdata)
    with raises_input_error(parameter, message):
        oi.tl.mkl(mdata, **settings)
    assert take_snapshot(mdata) == before


def test_too_many_samples_are_refused_before_any_kernel_is_made():
    with pytest.raises(ValueError, match=r"30,000 samples need .* GB"):
        MKLClassifier(rank=None).fit(*make_tables(sizes=(15_000, 15_000)))


@pytest.mark.parametrize("rank", [None, 40])
def test_concat_does_not_learn_missingness_pattern(rank):
    X, y = make_tables(sizes=(150, 150), shift=0)
    is_missing = np.random.default_rng(1).random(300) < np.where(y == "A", 0.7, 0.05)
    model = MKLClassifier(method="concat", cv=2, rank=rank).fit({**X, "rna": X["rna"][~is_missing]}, y)
    new = make_tables(sizes=(100, 100), shift=0, seed=1)[0]
    for tables in new, {"protein": new["protein"]}:
        assert model.predict_proba(tables)[:, 0].mean() == pytest.approx(0.5, abs=0.03)


def test_wide_modality_in_float16_gives_equal_predictions(monkeypatch):
    X, y = make_tables(widths=[("rna", 2000)], shift=6)
    models = []
    for min_features in 2001, 2000:
        monkeypatch.setattr("omicsint.kernels._gram.MIN_FLOAT16_FEATURES", min_features)
        models.append(MKLClassifier(cv=2, kernels=RBF(1, scaling=("standard", "soft")), C=1).fit(X, y))
    float32_bytes, float16_bytes = (model.maps_["rna"].training_values[True].nbytes for model in models)
    assert float32_bytes == 2 * float16_bytes
    new = make_tables(widths=[("rna", 2000)], shift=1, seed=1)[0]
    np.testing.assert_allclose(*(model.predict_proba(new) for model in models), atol=2e-3)
