"""Unsupervised fusion, kernel PCA and its feature importance."""

import json

import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler
from support.cohorts import make_mudata, make_tables, take_snapshot
from support.paths import SHARED_DIRECTORY

from omicsint import InputError
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint.kernels import RBF, Custom, Linear, Polynomial, Sigmoid, pathways
from omicsint.tl import fuse_kernels, kernel_pca

KEY = "fuse_kernels"
METHODS = {"statis": "STATIS-UMKL", "full": "full-UMKL", "sparse": "sparse-UMKL"}
needs_shared = pytest.mark.skipif(
    not (SHARED_DIRECTORY / "reference/mixkernel.json").is_file(),
    reason="needs mixKernel's values and their data in ../shared",
)


def make_abundances(n=24):
    """Return abundances. Protein lacks three samples and has its rows reversed, and RNA has a constant feature."""
    X, y = make_tables(sizes=(n // 2, n // 2), widths=(("rna", 5), ("protein", 3)))
    X = {"rna": np.exp(X["rna"] / 2).assign(flat=7.0), "protein": np.exp(X["protein"] / 2)[:2:-1]}
    columns = {"site": list("xyz") * (n // 3), "age": np.random.default_rng(0).permutation(n) * 1.0}
    return X, y, columns


def make_cohort(n=24):
    X, y, columns = make_abundances(n)
    return make_mudata(X, y, **columns)


def get_state(mdata):
    return take_snapshot(mdata), sorted(mdata.obsp)


def get_importances(mdata):
    return mdata.uns["kernel_pca"]["importance"].set_index(["modality", "feature"])["score"]


def load_reference(case):
    """Return a cohort, and the arguments that give mixKernel's kernels."""
    if case == "tara":
        files = ["phychem", "pro_phylo", "pro_nogs"]
        X = {name: pd.read_csv(SHARED_DIRECTORY / f"data/tara_oceans/{name}.csv.gz", index_col=0) for name in files}
        return assemble_mudata(X), {"kernels": dict(zip(files, ["linear", "bray_curtis", "bray_curtis"], strict=True))}
    X = {
        name: pd.read_csv(SHARED_DIRECTORY / f"data/rosmap/{name}.csv.gz", index_col=0)
        for name in ("mrna", "meth", "mirna")
    }
    train = pd.read_csv(SHARED_DIRECTORY / "data/rosmap/samples.csv", index_col=0)["split_0"] == "train"
    kernel = RBF(gamma=0.005 * (1 - 1 / train.sum())) if case == "rosmap_rbf3" else "linear"  # R's sd divides by n - 1.
    return assemble_mudata(X), {"kernels": kernel, "mask_obs": train}


@needs_shared
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ["rosmap_rbf3", "rosmap_lin3", "tara"])
def test_weights_and_components_match_mixkernel(case, method):
    values = json.loads((SHARED_DIRECTORY / "reference/mixkernel.json").read_text())[case]
    expected = values[METHODS[method]]
    mdata, settings = load_reference(case)
    fuse_kernels(mdata, method=method, standardize="standard", **settings)
    kernel_pca(mdata, n_components=10)
    assert_allclose(mdata.uns[KEY]["weights"], expected["weights"], atol=1e-6, rtol=0)
    assert_allclose(mdata.uns[KEY]["similarity"], values["rv_matrix"], atol=1e-6)
    assert_allclose(mdata.uns["kernel_pca"]["eigenvalues"], expected["kpca_sdev"], rtol=1e-6)
    assert_allclose(mdata.uns["kernel_pca"]["variance_ratio"], expected["kpca_prop_expl_var"], rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_r_engine_agrees_and_is_stored(method, tmp_path):
    mdata = make_mudata()
    try:
        fuse_kernels(mdata, method=method, kernels=["rbf", "linear"], engine="r", key_added="r")
    except ImportError as error:
        pytest.skip(str(error))
    fuse_kernels(mdata, method=method, kernels=["rbf", "linear"])
    assert_allclose(mdata.obsp["r"], mdata.obsp[KEY], atol=1e-6)
    mdata.write_h5mu(tmp_path / "r.h5mu")
    assert "mixKernel" in mudata.read_h5mu(tmp_path / "r.h5mu").uns["r"]["r"]["versions"]


@pytest.mark.parametrize("normalize", ["cosine", "trace", None])
def test_fused_kernel_is_fitted_inside_mask_and_covers_all_samples(normalize):
    mdata = make_cohort()
    X = make_abundances()[0]
    kernels = {"protein": ["linear", "polynomial"]}
    fuse_kernels(mdata, kernels=kernels, mask_obs="train", normalize=normalize, standardize="standard")
    result = mdata.uns[KEY]
    expected = pd.DataFrame(0.0, mdata.obs_names, mdata.obs_names)
    functions = [lambda z: rbf_kernel(z, gamma=1 / 10), lambda z: z @ z.T / 3, lambda z: (z @ z.T / 3 + 1) ** 2]
    for row, function in zip(result["kernel_weights"].itertuples(), functions, strict=True):
        table = X[row.modality]
        train = mdata.obs["train"][table.index].to_numpy()
        matrix = function(StandardScaler().fit(table[train]).transform(table))
        if normalize == "cosine":
            matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        centering = np.eye(len(table)) - train / train.sum()
        matrix = centering @ matrix @ centering.T
        if normalize == "trace":
            matrix /= matrix.diagonal()[train].mean()
        expected.loc[table.index, table.index] += row.weight * matrix
    assert_allclose(mdata.obsp[KEY], expected, atol=1e-5)
    weights = result["kernel_weights"]["weight"]
    assert_allclose(result["weights"], [weights[0], weights[1:].sum()])
    assert result["mods"].tolist() == ["rna", "protein"]
    assert result["kernel_weights"].columns.tolist() == ["modality", "kernel", "class", "weight"]
    assert result["kernels"].iloc[0].tolist() == ["rna", "RBF", "RBF, scaling standard, width 1.0"]


def test_labels_row_order_and_samples_outside_the_mask_change_nothing():
    X, y, columns = make_abundances()
    settings = {"kernels": ["rbf", "sigmoid", "bray_curtis"], "covariates": ["site", "age"], "mask_obs": "train"}
    mdata = make_cohort()
    X["rna"].loc["s0"] *= 50
    columns["age"][0] = 1e3
    modified = make_mudata({mod: table[::-1] for mod, table in X.items()}, y.map(lambda _: "same"), **columns)
    for cohort in mdata, modified:
        fuse_kernels(cohort, method="sparse", **settings)
        kernel_pca(cohort, importance="permutation")
    assert_allclose(mdata.obsp[KEY][1:, 1:], modified.obsp[KEY][-2::-1, -2::-1], atol=1e-10)
    assert_allclose(get_importances(mdata), get_importances(modified), atol=1e-10)
    assert np.linalg.eigvalsh(fuse_kernels(modified, **settings | {"kernels": "rbf"}, copy=True).obsp[KEY])[0] > -1e-9


def test_copy_of_training_sample_gets_equal_scores():
    X, y, columns = make_abundances()
    for table in X.values():
        table.loc["s4"] = table.loc["s7"]
    columns["age"][4] = columns["age"][7]
    mdata = make_mudata(X, y, **columns)
    kernels = [Sigmoid(slope=3), "bray_curtis", "polynomial", laplacian_kernel]
    fuse_kernels(mdata, method="average", kernels=kernels, covariates=["site", "age"], mask_obs="train")
    kernel_pca(mdata, n_components=5)
    assert_allclose(mdata.obsm["X_kernel_pca"][4], mdata.obsm["X_kernel_pca"][7], atol=1e-9)
    assert_allclose(mdata.uns[KEY]["weights"], [4 / 9, 4 / 9, 1 / 9])


def test_precomputed_kernel_equals_its_function():
    X, y = make_tables()
    gram = pd.DataFrame(laplacian_kernel(X["rna"]), y.index, y.index)
    first = make_mudata(X | {"rna": gram.iloc[:, ::-1]}, y)
    second = make_mudata(X, y)
    fuse_kernels(first, kernels={"rna": "precomputed"}, mask_obs="train")
    fuse_kernels(second, kernels={"rna": Custom(laplacian_kernel, standardize=False)}, mask_obs="train")
    assert_allclose(first.obsp[KEY], second.obsp[KEY], atol=1e-10)
    kernel_pca(first, importance="permutation")
    assert set(first.uns["kernel_pca"]["importance"]["modality"]) == {"protein"}
    fuse_kernels(first, kernels="precomputed", mods="rna")
    with pytest.raises(ValueError, match="has no features"):
        kernel_pca(first, importance="permutation")


def test_unmeasured_samples_and_modalities_are_reported():
    mdata = make_cohort()
    with pytest.warns(UserWarning, match="none of the fused modalities: 's0', 's1', 's2'"):
        fuse_kernels(mdata, mods="protein")
    kernel_pca(mdata)
    assert not mdata.obsm["X_kernel_pca"][:3].any()
    with pytest.warns(UserWarning, match="the modalities 'protein'"):
        fuse_kernels(mdata, mask_obs=np.arange(24) < 4)
    kernel_pca(mdata, importance="gradient")
    assert mdata.uns["kernel_pca"]["mods"].tolist() == ["rna"]


def test_components_and_projections_match_scikit_learn():
    mdata = make_cohort()
    fuse_kernels(mdata, mask_obs="train")
    kernel_pca(mdata, n_components=4)
    train = mdata.obs["train"].to_numpy()
    fused = mdata.obsp[KEY]
    expected = KernelPCA(4, kernel="precomputed").fit(fused[train][:, train])
    assert_allclose(mdata.obsm["X_kernel_pca"], expected.transform(fused[:, train]), atol=1e-10)
    assert_allclose(mdata.uns["kernel_pca"]["eigenvalues"], expected.eigenvalues_)


@pytest.mark.parametrize("n", [60, 100, 300, 500])
def test_kernel_pca_handles_repeated_eigenvalues(n):
    mdata = make_mudata(*make_tables(sizes=(n // 2, n // 2), widths=[("rna", 12)]))
    fuse_kernels(mdata, kernels=RBF(width=0.01))
    kernel_pca(mdata)
    embedding = mdata.obsm["X_kernel_pca"]
    assert_allclose(embedding.T @ embedding, np.eye(2), atol=1e-6)


def test_kernel_pca_fuses_by_default_and_copies_on_request():
    mdata = make_cohort()
    before = get_state(mdata)
    copy = kernel_pca(mdata, importance="gradient", copy=True)
    assert_array_equal(copy.obsp[KEY], fuse_kernels(mdata, copy=True).obsp[KEY])
    assert get_state(mdata) == before
    fuse_kernels(copy, kernels="linear", key_added="other")
    with pytest.raises(ValueError, match="`key` is None"):
        kernel_pca(copy)
    kernel_pca(copy, "other")
    assert "importance" not in copy.uns["kernel_pca"]
    assert copy.uns["kernel_pca"]["params"]["key"] == "other"


MIXED = {
    "rna": [Polynomial(degree=3), *pathways({"a": ["g0", "g1", "flat"], "b": ["g1", "g2", "g3"]})],
    "protein": [Sigmoid(slope=2, offset=0.3), Linear(scaling="center")],
}


@pytest.mark.parametrize(
    ("n", "kernels", "normalize"),
    [(24, MIXED, "trace"), (24, ["bray_curtis", laplacian_kernel], "cosine"), (150, "rbf", "cosine")],
)
def test_permutation_importance_equals_reference_loop(n, kernels, normalize):
    settings = {"kernels": kernels, "normalize": normalize, "covariates": ["site", "age"], "mask_obs": "train"}

    def compute_projector(mdata):
        fuse_kernels(mdata, method="average", **settings)
        vectors = np.linalg.eigh(mdata.obsp[KEY][np.ix_(train, train)])[1][:, -2:]
        return vectors @ vectors.T

    mdata = make_cohort(n)
    rng = np.random.default_rng(3)
    train = mdata.obs["train"].to_numpy()
    original = compute_projector(mdata)
    kernel_pca(mdata, importance="permutation", functions=laplacian_kernel, random_state=3)
    expected = {}
    for mod in "rna", "protein", "covariates":
        X, y, columns = make_abundances(n)
        X["covariates"] = pd.DataFrame(columns, y.index)
        names = y.index[train & y.index.isin(X[mod].index)]
        order = rng.permutation(len(names))
        for feature in X[mod]:
            changed = {name: table.copy() for name, table in X.items()}
            changed[mod].loc[names, feature] = X[mod].loc[names[order], feature].to_numpy()
            covariates = changed.pop("covariates")
            expected[mod, feature] = (
                np.linalg.norm(compute_projector(make_mudata(changed, y, **covariates)) - original) / 2**0.5
            )
    assert_allclose(get_importances(mdata)[list(expected)], list(expected.values()), atol=1e-6)
    assert len(get_importances(mdata)) == len(expected)
    assert get_importances(mdata)["rna", "flat"] == 0


def test_permutation_importance_permutes_missing_entries_with_their_variance():
    table = make_tables(widths=[("rna", 4)])[0]["rna"].sort_index() * [1, 2, 3, 4]
    table.iloc[::5, 0] = np.nan

    def compute_projector(table):
        mdata = assemble_mudata({"rna": table})
        fuse_kernels(mdata, kernels=RBF(scaling="center"), standardize="standard", normalize="trace")
        vectors = np.linalg.eigh(mdata.obsp[KEY])[1][:, -2:]
        return mdata, vectors @ vectors.T

    mdata, original = compute_projector(table)
    kernel_pca(mdata, importance="permutation", random_state=3)
    names = mdata.uns[KEY]["train"]
    table.loc[names, "g0"] = table.loc[np.random.default_rng(3).permutation(names), "g0"].to_numpy()
    assert get_importances(mdata)["rna", "g0"] == pytest.approx(
        np.linalg.norm(compute_projector(table)[1] - original) / 2**0.5, abs=1e-6
    )


@pytest.mark.parametrize("normalize", ["cosine", "trace"])
def test_gradient_importance_equals_finite_differences(normalize):
    X, y, _ = make_abundances(12)
    steps = [(mod, feature, sign) for mod in X for feature in X[mod] for sign in (1, -1)]
    perturbed = {mod: [table] for mod, table in X.items()}
    for number, (mod, feature, sign) in enumerate(steps):
        for name, table in X.items():
            step = 1e-3 * sign * (name == mod) * (table.columns == feature) * table.std(ddof=0)
            perturbed[name].append((table + step).add_prefix(f"{number}-", axis=0))
    mdata = assemble_mudata({mod: pd.concat(tables) for mod, tables in perturbed.items()})
    fuse_kernels(
        mdata, kernels=MIXED, mask_obs=mdata.obs_names.isin(y.index), normalize=normalize, standardize="standard"
    )
    kernel_pca(mdata, n_components=3, importance="gradient")
    points = pd.DataFrame(mdata.obsm["X_kernel_pca"], mdata.obs_names)
    for number, (mod, feature, _) in list(enumerate(steps))[::2]:
        up, down = (points.loc[f"{index}-" + X[mod].index].to_numpy() for index in (number, number + 1))
        assert get_importances(mdata)[mod, feature] == pytest.approx(
            np.linalg.norm(up - down, axis=1).mean() / 2e-3, rel=1e-3
        )
    assert get_importances(mdata)["rna", "flat"] == 0


def test_gradient_importance_ranks_informative_features_first():
    X, y = make_tables(sizes=(40, 40), widths=(("rna", 12), ("protein", 12)), shift=4)
    mdata = make_mudata(X, y)
    kernel_pca(mdata, n_components=1, importance="gradient")
    for mod in X:
        assert set(get_importances(mdata)[mod].index[:4]) == {"g0", "g1", "g3", "g4"}


@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
@pytest.mark.parametrize("kind", ["h5mu", "zarr"])
def test_results_round_trip_and_allow_subsetting(kind, tmp_path):
    X, y, columns = make_abundances()
    X["protein"].columns = ["a/b", "=1+1", "né:1"]
    mdata = make_mudata(X, y, **columns)
    kernels = {"protein": RBF(name="x/y", features=X["protein"].columns)}
    fuse_kernels(mdata, kernels=kernels, covariates="site", mask_obs="train", normalize=None, layer={"rna": None})
    kernel_pca(mdata, importance="permutation", random_state=1)
    fused = mdata.obsp[KEY].copy()
    embedding = mdata.obsm["X_kernel_pca"].copy()
    getattr(mdata, f"write_{kind}")(tmp_path / f"cohort.{kind}")
    restored = getattr(mudata, f"read_{kind}")(tmp_path / f"cohort.{kind}")
    assert_array_equal(restored.obsp[KEY], fused)
    for key, field in (KEY, "kernels"), (KEY, "kernel_weights"), ("kernel_pca", "importance"):
        assert_array_equal(restored.uns[key][field], mdata.uns[key][field])
    indices = np.arange(23, 0, -1)
    subset = restored[indices].copy()
    assert_array_equal(subset.obsp[KEY], fused[np.ix_(indices, indices)])
    kernel_pca(subset, importance="permutation", random_state=1)
    assert_allclose(subset.obsm["X_kernel_pca"], embedding[indices], atol=1e-12)
    assert_allclose(get_importances(subset), get_importances(mdata), atol=1e-12)


@pytest.mark.parametrize("importance", [None, "permutation"])
@pytest.mark.parametrize("change", ["training entry", "new entry", "covariate", "modality", "sample", "kernel"])
def test_changed_data_are_refused(change, importance):
    mdata = make_cohort()
    fuse_kernels(mdata, covariates="age", mask_obs="train")
    if change.endswith("entry"):
        mdata.mod["rna"].X[int(change == "training entry"), 0] += 0.01
    elif change == "covariate":
        del mdata.obs["age"]
    elif change == "modality":
        del mdata.mod["protein"]
    elif change == "kernel":
        del mdata.obsp[KEY]
    else:
        mdata = mdata[2:].copy()
    with pytest.raises(ValueError, match="has changed since the fusion 'fuse_kernels'"):
        kernel_pca(mdata, importance=importance)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mean"}, "`method` is 'mean'"),
        ({"method": "average", "engine": "r"}, "calls no R routine"),
        ({"engine": "julia"}, "`engine` is 'julia'"),
        ({"method": "sparse", "knn": 30}, "`knn` is 30"),
        ({"normalize": "unit"}, "`normalize` is 'unit'"),
        ({"standardize": True}, "`standardize` is True"),
        ({"kernels": RBF(width=(1, 2))}, "with 2 settings"),
        ({"kernels": RBF(scaling="sparse")}, "reads labels"),
        ({"kernels": {"dna": "rbf"}}, "`kernels` names 'dna'"),
        ({"mask_obs": np.arange(24) < 1}, "more than one sample"),
        ({"key_added": "a/b"}, "plain name"),
        ({"key_added": "omicsint"}, "not from this tool"),
        ({"key_added": "distances"}, "not from this tool"),
    ],
)
def test_refused_fusion_writes_nothing(settings, message):
    mdata = make_cohort()
    mdata.obsp["distances"] = cdist(*[mdata.mod["rna"].X] * 2)
    before = get_state(mdata)
    with pytest.raises(InputError, match=message):
        fuse_kernels(mdata, **settings)
    assert get_state(mdata) == before


@pytest.mark.parametrize(
    ("fusion", "settings", "message"),
    [
        (None, {"n_components": 24}, "has 23 component"),
        (None, {"n_components": 0}, "`n_components` is 0"),
        (None, {"importance": "shap"}, "`importance` is 'shap'"),
        (None, {"key": "x"}, "Run `tl.fuse_kernels` first"),
        (None, {"key_added": KEY}, "which the fusion needs"),
        ({}, {"key_added": KEY}, "not from this tool"),
        ({"kernels": "linear", "mods": "rna"}, {"n_components": 6}, "has 5 component"),
        ({"kernels": RBF(features=["flat"]), "mods": "rna"}, {}, "features that vary"),
        ({"kernels": "bray_curtis"}, {"importance": "gradient"}, "no gradient for the BrayCurtis kernel"),
        ({"kernels": {"covariates": "rbf"}, "covariates": "site"}, {"importance": "gradient"}, "for categories"),
        ({"kernels": laplacian_kernel}, {"importance": "permutation"}, "Pass the function in `functions`"),
    ],
)
def test_refused_kernel_pca_writes_nothing(fusion, settings, message):
    mdata = make_cohort()
    if fusion is not None:
        fuse_kernels(mdata, **fusion)
    before = get_state(mdata)
    with pytest.raises(InputError, match=message):
        kernel_pca(mdata, **settings)
    assert get_state(mdata) == before
