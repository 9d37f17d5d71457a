"""Kernel functions, their training matrices and their values on new samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import pairwise
from sklearn.preprocessing import KernelCenterer, StandardScaler
from support.errors import raises_input_error
from support.paths import SHARED_DIRECTORY
from support.storage import round_trip

from omicsint._data.cohort import Cohort
from omicsint._data.inputs import as_cohort
from omicsint._data.schema import Schema
from omicsint.kernels import (
    RBF,
    BrayCurtis,
    Clinical,
    Custom,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
    pathways,
)
from omicsint.kernels._gram import GramMatrixBuilder
from omicsint.kernels._specification import check_gram_size, make_specs, parse_kernels

N = 20
P = 6
NAMES = pd.Index([f"s{i}" for i in range(N + 7)])
X = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(len(NAMES), P)) * np.arange(1, P + 1), NAMES).add_prefix("g")
Z = StandardScaler().fit(X[:N]).transform(X)
CASES = {
    "linear": (Linear(), pairwise.linear_kernel(Z) / P),
    "unscaled": (Linear(scaling="center"), pairwise.linear_kernel(X - X[:N].mean()) / X[:N].var(ddof=0).sum()),
    "width": (RBF(width=0.7), pairwise.rbf_kernel(Z, gamma=1 / (0.7**2 * 2 * P))),
    "gamma": (RBF(gamma=0.3), pairwise.rbf_kernel(Z, gamma=0.3)),
    "features": (RBF(width=1, features=["g4", "g1"]), pairwise.rbf_kernel(Z[:, [1, 4]], gamma=1 / 4)),
    "polynomial": (Polynomial(degree=3, offset=0.5), pairwise.polynomial_kernel(Z, degree=3, gamma=1 / P, coef0=0.5)),
    "bray_curtis": (BrayCurtis(), 1 - cdist(X, X, "braycurtis")),
    "custom": (Custom(pairwise.laplacian_kernel), pairwise.laplacian_kernel(Z)),
    "custom_raw": (Custom(pairwise.chi2_kernel, standardize=False), pairwise.chi2_kernel(X.to_numpy(copy=True))),
}


def make_builder(table, normalize=None):
    return GramMatrixBuilder(as_cohort({"m": table}), ["m"], robust=False, normalize=normalize)


def compute_raw_gram(table, kernel):
    return make_builder(table).compute_raw_gram(*kernel.candidates())


def apply_kernel(builder, kernel, cohort):
    """Return the training Gram matrix, and the rows that its stored map gives for `cohort`."""
    matrix, normalization = next(builder.iter_grams(kernel.candidates()))
    kernel_map = builder.make_map([normalization.make_expansion(np.eye(len(matrix)))], len(matrix))
    functions = {kernel.function_name: kernel.function} if isinstance(kernel, Custom) else {}
    return matrix, round_trip(kernel_map).attach_functions(functions)(cohort)


def center_gram(matrix):
    return KernelCenterer().fit(matrix[:N, :N]).transform(matrix[:, :N])


@pytest.mark.parametrize("case", CASES)
def test_kernels_equal_their_definitions(case):
    kernel, expected = CASES[case]
    if case == "bray_curtis":
        expected = center_gram(expected)
    assert_allclose(compute_raw_gram(X[:N], kernel), expected[:N, :N], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("normalize", [None, "trace", "cosine"])
@pytest.mark.parametrize("case", CASES)
def test_normalization_is_fitted_on_training_samples(case, normalize):
    kernel, expected = CASES[case]
    if normalize == "cosine":
        expected = expected / np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    expected = center_gram(expected)
    if normalize == "trace":
        expected /= expected.diagonal().mean()
    matrix, rows = apply_kernel(make_builder(X[:N], normalize), kernel, as_cohort({"m": X}))
    assert_allclose(matrix, expected[:N], rtol=1e-5, atol=1e-5)
    assert_allclose(rows, expected, rtol=1e-5, atol=1e-5)


def test_spectrum_is_clipped_in_and_out_of_sample():
    expected = center_gram(pairwise.sigmoid_kernel(Z, gamma=3 / P, coef0=-0.2))
    values, vectors = np.linalg.eigh(expected[:N])
    assert values[0] < -0.1
    expected = expected @ vectors[:, values > 0] @ vectors[:, values > 0].T
    expected /= expected.diagonal().mean()
    kernel = Sigmoid(slope=3, offset=-0.2)
    matrix, rows = apply_kernel(make_builder(X[:N], "trace"), kernel, as_cohort({"m": X}))
    assert_allclose(rows, expected, atol=1e-5)
    assert_allclose(matrix, rows[:N], atol=1e-9)
    assert np.linalg.eigvalsh([matrix, compute_raw_gram(X, kernel)[:N, :N]]).min() > -1e-10


def test_tuning_gives_each_candidate_its_own_matrix():
    candidates = Polynomial(degree=[1, 2], scaling=["standard", "center"]).candidates()
    builder = make_builder(X, "cosine")
    assert len(candidates) == 4
    for kernel, (matrix, _) in zip(candidates, list(builder.iter_grams(candidates)), strict=True):
        assert_allclose(matrix, next(builder.iter_grams([kernel]))[0])


@pytest.mark.parametrize("kernel", [RBF(width=1), Sigmoid(slope=3), BrayCurtis(), Clinical()])
def test_absent_samples_are_zero_and_change_nothing_else(kernel):
    is_absent = np.isin(np.arange(len(X)), [0, 7, N + 1])
    incomplete = X.mask(np.tile(is_absent[:, None], P))
    matrix, rows = apply_kernel(make_builder(incomplete[:N], "trace"), kernel, as_cohort({"m": incomplete}))
    _, expected = apply_kernel(
        make_builder(incomplete[:N].dropna(), "trace"), kernel, as_cohort({"m": incomplete.dropna()})
    )
    assert_allclose(rows[~is_absent][:, ~is_absent[:N]], expected, atol=1e-9)
    assert_allclose(matrix, rows[:N], atol=1e-9)
    assert not rows[is_absent].any()
    assert not rows[:, is_absent[:N]].any()


@pytest.mark.parametrize("kernel", [RBF(width=1), Linear(), Clinical()])
def test_constant_feature_is_ignored_and_missing_entry_is_imputed(kernel):
    assert_allclose(compute_raw_gram(X.assign(constant=7.0), kernel), compute_raw_gram(X, kernel), atol=1e-6)
    assert not next(make_builder(X * 0 + 7, "trace").iter_grams(kernel.candidates()))[0].any()
    new = pd.concat([X[-1:].assign(g0=np.nan), X[-1:].assign(g0=X["g0"][:N].mean())]).set_axis(["a", "b"])
    rows = apply_kernel(make_builder(X[:N]), kernel, as_cohort({"m": new}))[1]
    if isinstance(kernel, RBF):  # The feature's variance, one, adds to each squared distance.
        origin = apply_kernel(make_builder(X[:N]), kernel, as_cohort({"m": X[-1:] * 0 + 1e6}))[1][0]
        rows[1] = origin + (rows[1] - origin) * np.exp(-1 / (2 * X.shape[1]))
    assert_allclose(rows[0], rows[1], atol=1e-6)


@pytest.mark.parametrize("n_features", [20, 20_000])
def test_width_is_independent_of_feature_count(n_features):
    table = pd.DataFrame(1e3 * np.random.default_rng(1).normal(size=(30, n_features)))
    assert -np.log(compute_raw_gram(table, RBF(width=2))).mean() == pytest.approx(1 / 4, rel=1e-5)


def test_clinical_kernel_counts_each_covariate_once():
    table = X[["g0", "g1"]].assign(stage=pd.Categorical(list("abc" * 9)), sex=pd.Categorical(list("ffm" * 9)))
    table.loc[NAMES[-1], "g0"] = 1e3
    schema, block = Schema.fit("m", as_cohort({"m": table[:N]}).blocks["m"], [])
    builder = GramMatrixBuilder(Cohort(NAMES[:N], {"m": block}), ["m"], robust=True, normalize=None)

    def compute_similarity(name):
        if name in ("stage", "sex"):
            return np.array([[a == b for b in table[name]] for a in table[name]])
        low = table[name][:N].min()
        high = table[name][:N].max()
        values = table[name].clip(low, high)
        return np.array([[1 - abs(a - b) / (high - low) for b in values] for a in values])

    cohort = Cohort(NAMES, {"m": schema("m", as_cohort({"m": table}).blocks["m"])})
    for features in None, ["stage", "g0"]:
        expected = np.mean([compute_similarity(name) for name in features or table], axis=0)
        (spec,) = make_specs(builder, [Clinical(features=features)])
        assert_allclose(apply_kernel(builder, spec.kernel, cohort)[1], center_gram(expected), atol=1e-12)


def test_bray_curtis_accepts_zero_rows_and_refuses_negative_values():
    table = pd.DataFrame([[0.0, 0], [0, 0], [1, 2]], list("abc"))
    assert_allclose(
        compute_raw_gram(table, BrayCurtis()), KernelCenterer().fit_transform([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    )
    with pytest.raises(ValueError, match=r"modality 'm'.*negative"):
        compute_raw_gram(-X, BrayCurtis())


@pytest.mark.skipif(
    not (SHARED_DIRECTORY / "reference").is_dir(), reason="needs TARA Oceans and mixKernel's kernels in ../shared"
)
@pytest.mark.parametrize(("name", "file"), [("pro.phylo", "pro_phylo"), ("pro.NOGs", "pro_nogs")])
def test_bray_curtis_is_twice_mixkernels_abundance_kernel(name, file):
    table = pd.read_csv(SHARED_DIRECTORY / f"data/tara_oceans/{file}.csv.gz", index_col=0)
    expected = np.loadtxt(SHARED_DIRECTORY / f"reference/tara_kernel_{name}.csv.gz", delimiter=",")
    assert_allclose(compute_raw_gram(table, BrayCurtis()), 2 * expected, atol=1e-7)


def test_precomputed_kernel_is_matched_by_name():
    gram = CASES["gamma"][1]
    table = pd.DataFrame(gram, NAMES, NAMES).iloc[:, ::-1]
    assert_allclose(
        apply_kernel(make_builder(table[:N]), Precomputed(), as_cohort({"m": table}))[1], center_gram(gram), atol=1e-12
    )
    assert_allclose(compute_raw_gram(table, Precomputed()), gram)
    with pytest.raises(ValueError, match="normalize='trace'"):
        next(make_builder(table, "cosine").iter_grams([Precomputed()]))
    for invalid_table, message in [
        (table.drop(columns="s3"), "none for 's3'"),
        (table.assign(s3=0.0), "not symmetric"),
        (1 - table, "as distances are"),
    ]:
        with pytest.raises(ValueError, match=message):
            compute_raw_gram(invalid_table, Precomputed())


def test_negative_half_squared_distances_equal_linear_kernel():
    table = pd.DataFrame(-cdist(Z[:N], Z[:N], "sqeuclidean") / 2, NAMES[:N], NAMES[:N])
    assert_allclose(compute_raw_gram(table, Precomputed()), Z[:N] @ Z[:N].T, atol=1e-10)


@pytest.mark.parametrize(
    ("kernels", "parameter", "message"),
    [
        ("gauss", "kernels", "holds 'gauss'"),
        (RBF, "kernels", "holds"),
        ([], "kernels", "holds"),
        ({"x": "rbf"}, "kernels", "names 'x'"),
        (RBF(width=0), "width", "of RBF is 0"),
        (Polynomial(degree=1.5), "degree", "integers"),
        (Linear(scaling="unit"), "scaling", "is 'unit'"),
        (Linear(scaling="soft"), "scaling", "reads labels"),
        (Linear(features=["g0", "x"]), "kernels", "lacks: 'x'"),
        (pathways({"a": ["x", "y", "z"]}), "kernels", "No pathway has enough"),
        (lambda a, b: a, "kernels", r"shape \(27, 27\)"),
        (Custom("missing"), "kernels", "attach"),
    ],
)
def test_invalid_kernels_are_refused(kernels, parameter, message):
    builder = make_builder(X)
    with raises_input_error(parameter, message):
        builder.compute_raw_gram(make_specs(builder, parse_kernels(kernels, ["m"], RBF())["m"])[0].kernel)


def test_gram_size_above_limit_is_refused():
    with pytest.raises(ValueError, match="need 16 GB"):
        check_gram_size(2000, 500, "use fewer")


def test_features_are_matched_in_concatenated_modalities():
    builder = GramMatrixBuilder(as_cohort({"a": X[:N], "b": X[:N]}), ["a", "b"], robust=False, normalize=None)
    kernel, expected = CASES["features"]
    assert builder.has_enough_features(kernel)
    assert_allclose(builder.compute_raw_gram(*kernel.candidates()), expected[:N, :N], atol=1e-6)


def test_pathways_read_the_measured_members(tmp_path):
    (tmp_path / "sets.gmt").write_text("a/b\tna\tg0\tg2\tx\tg5\nsmall\t\tg0\tx\ty\n", encoding="utf-8")
    builder = make_builder(X[:N])
    specs = make_specs(builder, [*pathways(tmp_path / "sets.gmt"), Linear(), Linear()])
    assert [spec.name for spec in specs] == ["a/b", "Linear", "Linear 2"]
    matrix = builder.compute_raw_gram(*specs[0].candidates)
    assert_allclose(matrix[np.triu_indices(N, 1)], np.exp(-pdist(Z[:N, [0, 2, 5]], "sqeuclidean") / 6), atol=1e-6)
    with pytest.raises(ValueError, match="list of features"):
        pathways({"a": "g0"})
    with pytest.raises(TypeError, match="`kernel` is 'linear'"):
        pathways({"a": ["g0"]}, "linear")


@pytest.mark.parametrize("normalize", [None, "cosine"])
def test_missing_entries_add_their_variance_to_rbf_distances(normalize):
    table = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)
    variances = table[:N].var(ddof=0)
    centered = (table - table[:N].mean()).fillna(0)
    added = table.isna().to_numpy() @ variances.to_numpy()
    expected = np.exp(-(cdist(centered, centered, "sqeuclidean") + added[:, None] + added) / (2 * variances.sum()))
    if normalize == "cosine":
        expected /= np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    kernel = RBF(width=1, scaling="center")
    matrix, rows = apply_kernel(make_builder(table[:N], normalize), kernel, as_cohort({"m": table}))
    assert_allclose(matrix, center_gram(expected)[:N], atol=1e-5)
    assert_allclose(rows, center_gram(expected), atol=1e-5)


def test_missing_mask_marks_only_missing_entries():
    table = pd.DataFrame({"at_mean": [-1.0, -0.0, 1.0], "constant": 2.0})
    assert make_builder(table).get_input(True).missing_mask is None
    table["incomplete"] = [1.0, 2.0, np.nan]
    assert_array_equal(make_builder(table).get_input(True).missing_mask, table.isna())
    assert make_builder(table).get_input(False).missing_mask is None
