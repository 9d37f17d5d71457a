import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFpr, SelectKBest, VarianceThreshold, f_classif
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.errors import raises_input_error
from support.storage import round_trip

from omicsint.preprocessing import CLR, AnovaScreen, BoxCox, Impute, Log, MissingnessFilter, Scale, VarianceFilter

SPARSE_STEPS = [MissingnessFilter(0.1), VarianceFilter(k=5), Log(base=2), Scale(center=False), Impute(), AnovaScreen()]
STEPS = [*SPARSE_STEPS, Log(0.5), BoxCox(), CLR(), CLR(1.0), Scale(max_value=2)]
parametrize_steps = pytest.mark.parametrize("step", STEPS, ids=repr)

Y = np.arange(60) % 3
NAMES = [f"g{number}" for number in range(12)]


def make_complete_matrix():
    return np.random.default_rng(0).lognormal(size=(60, 12)) + np.outer(Y, np.arange(12) < 3)


def make_incomplete_matrix():
    """Return a matrix with zeros, NaN, an all-NaN row, and constant, all-zero and all-NaN features."""
    rng = np.random.default_rng(1)
    X = make_complete_matrix()
    X[rng.random(X.shape) < 0.2] = 0
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:, 9] = 0.1
    X[:, 10] = 0
    X[:, 11] = np.nan
    X[5] = np.nan
    return X


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@parametrize_with_checks(
    [
        MissingnessFilter(),
        VarianceFilter(),
        Scale(),
        Impute(),
        Impute("half_minimum"),
        AnovaScreen(),
        Log(),
        CLR(),
        BoxCox(),
    ]
)
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
def test_steps_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_steps
def test_positive_only_tag_is_set_on_logarithms_and_powers(step):
    assert get_tags(step).input_tags.positive_only == isinstance(step, Log | CLR | BoxCox)


@parametrize_steps
@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_output_keeps_dtype_and_sparsity(step, container, dtype):
    X = container(make_incomplete_matrix().astype(dtype))
    result = clone(step).fit_transform(X, Y)
    assert result.dtype == dtype
    assert sparse.issparse(result) == (sparse.issparse(X) and step in SPARSE_STEPS)
    assert_allclose(
        to_dense(result),
        clone(step).fit_transform(make_incomplete_matrix(), Y),
        atol=2e-3 if dtype is np.float32 else 1e-12,
    )
    (result.data if sparse.issparse(result) else result)[:] = -1
    assert_array_equal(to_dense(X), make_incomplete_matrix().astype(dtype))


@parametrize_steps
def test_single_sample_and_stored_step_agree_with_batch(step):
    X = make_incomplete_matrix()
    fitted = clone(step).fit(X[:40], Y[:40], features=NAMES)
    batch = fitted.transform(X)
    assert_array_equal(np.vstack([fitted.transform(row[None]) for row in X]), batch)
    restored = round_trip(fitted)
    assert_array_equal(restored.transform(X), batch)
    assert_array_equal(restored.get_feature_names_out(), fitted.get_feature_names_out(NAMES))


@parametrize_steps
def test_observed_entries_stay_finite_and_nan_rows_stay_nan(step):
    X = make_incomplete_matrix()
    fitted = clone(step).fit(X, Y)
    result = fitted.transform(X)
    is_observed = ~np.isnan(X[:, fitted.get_feature_names_out(np.arange(12)).astype(int)])
    assert np.isfinite(result[is_observed]).all()
    assert np.isnan(result[5]).all()
    assert_allclose(clone(step).fit(np.delete(X, 5, axis=0), np.delete(Y, 5)).transform(X), result, atol=1e-12)


@parametrize_steps
def test_result_is_independent_of_chunk_size(step, monkeypatch):
    expected = clone(step).fit_transform(make_incomplete_matrix(), Y)
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 50)
    assert_allclose(clone(step).fit_transform(make_incomplete_matrix(), Y), expected, atol=1e-9)


def test_pipeline_with_pandas_output_matches_features_by_name():
    frame = pd.DataFrame(make_incomplete_matrix(), columns=NAMES, index=[f"s{number}" for number in range(60)])
    steps = [MissingnessFilter(0.5), VarianceFilter(), Log(), Impute(), Scale(), AnovaScreen(k=3)]
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    result = pipeline.fit_transform(frame, Y)
    scaled = pipeline[:-1].transform(frame).drop("s5")
    best = SelectKBest(k=3).fit(scaled, np.delete(Y, 5)).get_feature_names_out()
    assert list(result.columns) == list(pipeline.get_feature_names_out()) == list(best)
    assert result.index.equals(frame.index)
    pd.testing.assert_frame_equal(pipeline.transform(frame.iloc[:, ::-1]), result)
    with pytest.raises(ValueError, match="lacks the features 'g4'"):
        pipeline.transform(frame.drop(columns="g4"))


@parametrize_steps
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_transform_matrix_ignores_output_settings(step, container):
    X = container(make_incomplete_matrix())
    expected = clone(step).fit_transform(X, Y)
    with config_context(transform_output="pandas"):
        result = clone(step).set_output(transform="pandas").fit(X, Y).transform_matrix(X)
    assert type(result) is type(expected)
    assert_array_equal(to_dense(result), to_dense(expected))


def test_nullable_integers_and_duplicate_sparse_entries_are_accepted():
    frame = pd.DataFrame({"a": pd.array([1, None, 3], dtype="Int64"), "b": [1, 2, 3]})
    assert_array_equal(Impute().fit_transform(frame), [[1, 1], [2, 2], [3, 3]])
    duplicated = sparse.csr_array(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 2))
    assert_allclose(Log().fit_transform(duplicated).toarray(), [[np.log(4), 0]])
    assert duplicated.nnz == 2


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("step", "value"),
    [
        (Log(), -2),
        (CLR(), -2),
        (BoxCox(), -2),
        (Impute("half_minimum"), -2),
        (Log(0), 0),
        (CLR(0), 0),
        (Scale(), np.inf),
    ],
)
def test_invalid_entry_is_located(step, value, container):
    X = make_complete_matrix()
    X[7, 4] = value
    with pytest.raises(ValueError, match=f"value {value} in feature 'g4'"):
        clone(step).fit(container(X), features=NAMES)
    with pytest.raises(ValueError, match="in column 4"):
        clone(step).fit(container(X))


@pytest.mark.parametrize(
    ("step", "parameter", "message"),
    [
        (MissingnessFilter(0, count_zeros=True), "max_missing", "would remove every feature"),
        (VarianceFilter(1e9), "min_variance", "would remove every feature"),
        (MissingnessFilter(20), "max_missing", None),
        (VarianceFilter(quantile=25), "quantile", None),
        (VarianceFilter(k=0), "k", None),
        (Log(-1), "pseudocount", None),
        (Log(base=1), "base", None),
        (CLR("1"), "pseudocount", None),
        (Scale(max_value=0), "max_value", None),
        (Impute("knn"), "strategy", None),
        (AnovaScreen(100), "p_value", None),
        (AnovaScreen(k=0.5), "k", None),
    ],
)
def test_invalid_parameter_leaves_step_unfitted(step, parameter, message):
    with raises_input_error(parameter, match=message) as caught:
        step.fit(make_incomplete_matrix()[:, :9], Y)
    assert caught.value.value == getattr(step, parameter)
    with pytest.raises(NotFittedError):
        step.transform(make_incomplete_matrix()[:, :9])


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="'sex' are not numeric"):
        Scale().fit(pd.DataFrame({"age": [1, 2], "sex": ["f", "m"]}))
    with pytest.raises(ValueError, match="`features` has 2 names for 12"):
        Scale().fit(make_complete_matrix(), features=["a", "b"])
    with pytest.raises(ValueError, match="in feature 'g0'"):
        Log().fit(make_complete_matrix(), features=NAMES).transform(-make_complete_matrix())
    with pytest.raises(ValueError, match="one label for each of the 60"):
        AnovaScreen().fit(make_complete_matrix(), Y[:5])
    with pytest.raises(ValueError, match="reads all of a sample's features"):
        CLR().fit(make_complete_matrix()).restricted(np.arange(3))


def test_missingness_filter_applies_threshold():
    X = np.array([[1, 1, 0], [1, np.nan, 0], [1, np.nan, 1], [np.nan, 1, 1], [np.nan] * 3])
    assert MissingnessFilter(0.25).fit(X).get_support().tolist() == [True, False, True]
    assert MissingnessFilter(0.25, count_zeros=True).fit(X).get_support(indices=True).tolist() == [0]


def test_variance_filter_applies_each_condition():
    X = make_incomplete_matrix()[:, :11]
    variance = np.nanvar(X, axis=0)
    assert VarianceFilter().fit(X).get_support(indices=True).tolist() == list(range(9))
    assert_array_equal(VarianceFilter(2).fit(X).get_support(), VarianceThreshold(2).fit(X).get_support())
    assert_array_equal(VarianceFilter(quantile=0.25).fit(X).get_support(), variance >= np.percentile(variance, 25))
    assert set(VarianceFilter(k=4).fit(X).get_support(indices=True)) == set(np.argsort(variance)[-4:])


def test_log_agrees_with_numpy():
    assert_allclose(Log(base=2).fit_transform(make_incomplete_matrix()), np.log2(make_incomplete_matrix() + 1))
    assert_allclose(Log(0, base=10).fit_transform(make_complete_matrix()), np.log10(make_complete_matrix()))


def test_clr_divides_by_geometric_mean():
    X = make_complete_matrix()
    assert_allclose(CLR().fit_transform(X), np.log(X / stats.gmean(X, axis=1, keepdims=True)))
    assert_allclose(CLR(2).fit_transform(X), CLR().fit_transform(X + 2))
    fitted = CLR().fit([[0.0, 2, 8]])
    assert_allclose(fitted.transform([[0, np.nan, 4]]), [[-np.log(2), np.nan, np.log(2)]])


def test_box_cox_agrees_with_scipy():
    base = np.random.default_rng(0).normal(5, 1, size=(200, 1))
    X = np.hstack([base, base**2, base**0.7, 1 / base, np.exp(base), 1e6 * base**3, np.maximum(base - 4, 0)])
    X[::7, 1] = np.nan
    fitted = BoxCox().fit(X)
    result = fitted.transform(X)
    assert_array_equal(fitted.shift_, [0] * 6 + [2 ** np.floor(np.log2(X[X[:, 6] > 0, 6].min() / 2))])
    for column, values in enumerate(X.T):
        is_observed = ~np.isnan(values)
        expected, power = stats.boxcox(values[is_observed] + fitted.shift_[column])
        assert fitted.power_[column] == pytest.approx(power, abs=1e-3)
        assert_allclose(stats.zscore(result[is_observed, column]), stats.zscore(expected), atol=2e-3)


def test_box_cox_is_monotonic_outside_training_range():
    base = np.random.default_rng(0).normal(5, 1, size=(200, 1))
    X = np.hstack([1e7 / base**0.5, base**0.4, np.full_like(base, 7), 10 ** (-5 * base)]).astype(np.float32)
    fitted = BoxCox().fit(X)
    assert fitted.power_[0] < -1
    assert len(np.unique(fitted.transform(X)[:, 0])) > 190
    new = X.min(axis=0) * np.array([[-1], [0], [0.5], [1], [2], [1e30]], dtype=np.float32)
    result = fitted.transform(new)
    assert np.isfinite(result).all()
    assert (np.diff(result, axis=0) > 0).all()


def test_scale_agrees_with_scikit_learn():
    X = make_incomplete_matrix()[:, :11]
    assert_allclose(Scale().fit(X[:40]).transform(X), StandardScaler().fit(X[:40]).transform(X), atol=1e-12)
    assert_allclose(Scale(center=False).fit_transform(X), StandardScaler(with_mean=False).fit_transform(X))
    assert_allclose(Scale(max_value=1).fit_transform(X), StandardScaler().fit_transform(X).clip(-1, 1), atol=1e-12)


@pytest.mark.parametrize(
    ("strategy", "reference"),
    [("median", "median"), ("mean", "mean"), ("minimum", np.min), ("zero", "constant")],
)
def test_impute_agrees_with_scikit_learn(strategy, reference):
    X = np.delete(make_incomplete_matrix(), 5, axis=0)
    expected = SimpleImputer(strategy=reference).fit(X[:40, :11]).transform(X[:, :11])
    assert_allclose(Impute(strategy).fit(X[:40]).transform(X), np.column_stack([expected, np.zeros(59)]))


def test_impute_half_minimum_ignores_zeros():
    assert Impute("half_minimum").fit([[0, 0], [4, 0], [np.nan, 0]]).fill_.tolist() == [2, 0]


def test_screen_agrees_with_scikit_learn():
    X = make_complete_matrix()
    fitted = AnovaScreen().fit(X + 1e6, Y)
    assert_allclose([fitted.statistics_, fitted.p_values_], f_classif(X, Y), rtol=1e-6)
    assert_array_equal(fitted.get_support(), SelectFpr().fit(X, Y).get_support())
    assert_array_equal(AnovaScreen(k=5).fit(X, Y).get_support(), SelectKBest(k=5).fit(X, Y).get_support())
    assert AnovaScreen(k=50).fit(X, Y).get_support().all()


def test_screen_tests_each_feature_on_its_observed_entries_and_classes():
    X = make_incomplete_matrix()
    y = np.array(["a", "c", "z"], dtype=object)[Y]
    X[Y == 2, 0] = np.nan
    y[:4] = None
    fitted = AnovaScreen().fit(X, y)
    for column in range(9):
        groups = [X[(y == name) & ~np.isnan(X[:, column]), column] for name in "acz"]
        expected = stats.f_oneway(*filter(len, groups))
        assert_allclose([fitted.statistics_[column], fitted.p_values_[column]], list(expected))
    assert fitted.p_values_[9:].tolist() == [1, 1, 1]


def test_screen_always_keeps_most_significant_feature():
    X = make_complete_matrix()
    assert AnovaScreen(1e-200).fit(X, Y).get_support(indices=True).tolist() == [f_classif(X, Y)[0].argmax()]
    assert AnovaScreen().fit(X, np.full(60, 2)).get_support().sum() == 1
    separating = np.column_stack([Y + 1e-9 * X[:, 0], Y])
    assert AnovaScreen(k=1).fit(separating, Y).get_support().tolist() == [False, True]
    assert {type(step) for step in STEPS if step.reads_labels} == {AnovaScreen}
