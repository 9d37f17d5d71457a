"""What a model file holds about its training samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.base import clone
from support.cohorts import make_mudata, make_tables
from support.estimators import LINEAR_IDA, SMALL_ESTIMATORS

import omicsint as oi
from omicsint._data.standardizer import Standardizer
from omicsint._io.model_file import serialize_model
from omicsint._storable import TAGS_BY_CLASS
from omicsint.models._kernel_model import KernelModel
from omicsint.preprocessing import BoxCox, Scale

N_SAMPLES = 60
CLASSES_WITH_TRAINING_ROWS = KernelModel, oi.models.MOGONET
MAX_FOUND_SHARE = 0.01
"""Among thousands of stored numbers, a few are equal to a training value by chance."""


@pytest.fixture(scope="module")
def mdata():
    """A skewed modality, a modality of one feature, and one covariate."""
    X, y = make_tables((N_SAMPLES // 2,) * 2, (("rna", 12), ("protein", 1)), shift=0.5)
    X["rna"] = np.exp(1.5 * X["rna"] + 3)
    return make_mudata(X, y, age=np.random.default_rng(0).uniform(40, 80, N_SAMPLES))


def fit_model(mdata, estimator):
    return oi.get.model(oi.tl.fit(mdata, model=estimator, covariates="age", progress=False, copy=True))


def read_stored_arrays(model, path):
    oi.save_model(model, path)
    with np.load(path) as archive:
        return [archive[name].astype(float) for name in archive if name.isdigit()]


def get_training_values(mdata):
    return np.column_stack([mdata["rna"].X, mdata["protein"].X, mdata.obs["age"]])


def compute_found_share(values, arrays):
    """Return the fraction of `values` that some stored number equals, to the precision of float32."""
    stored = np.sort(np.concatenate(arrays))
    margins = 1e-7 * np.abs(values)
    return np.mean(np.searchsorted(stored, values - margins) < np.searchsorted(stored, values + margins, "right"))


def iter_standardizers(value):
    if isinstance(value, Standardizer):
        yield value
    elif type(value) in TAGS_BY_CLASS or isinstance(value, dict | list):
        children = value if isinstance(value, list) else (value if isinstance(value, dict) else vars(value)).values()
        for child in children:
            yield from iter_standardizers(child)


@pytest.mark.parametrize("name", SMALL_ESTIMATORS)
def test_file_holds_training_values_only_if_the_method_needs_them(name, mdata, tmp_path):
    model = fit_model(mdata, SMALL_ESTIMATORS[name])
    if isinstance(model, CLASSES_WITH_TRAINING_ROWS):
        assert f"`{type(model).__name__}`" in oi.save_model.__doc__
        return
    arrays = read_stored_arrays(model, tmp_path / "model.omicsint")
    values = get_training_values(mdata)
    assert compute_found_share(values, arrays) < MAX_FOUND_SHARE
    assert compute_found_share(zscore(values), arrays) < MAX_FOUND_SHARE
    assert compute_found_share(np.r_[values.min(0), values.max(0)], arrays) == 0
    assert '"validation_present"' not in serialize_model(model)["structure"]
    for standardizer in iter_standardizers(model):
        bounds = [
            standardizer.mean + standardizer.sd * bound.clip(-99, 99) for bound in (standardizer.low, standardizer.high)
        ]
        assert compute_found_share(values, [*bounds, standardizer.low, standardizer.high]) == 0


def test_search_finds_the_rows_of_a_kernel_model(mdata, tmp_path):
    estimator = oi.models.MKLClassifier(kernels=oi.kernels.Linear(), standardize="standard", C=1, cv=2)
    arrays = read_stored_arrays(fit_model(mdata, estimator), tmp_path / "model.omicsint")
    assert compute_found_share(zscore(get_training_values(mdata)), arrays) > 0.9


@pytest.mark.parametrize("step", [BoxCox(), Scale()])
def test_fitted_step_holds_no_minimum(step):
    values = np.exp(np.random.default_rng(0).normal(size=(N_SAMPLES, 20)))
    values[0, :10] = 0
    statistics = [array for array in vars(clone(step).fit(values)).values() if isinstance(array, np.ndarray)]
    products = [factor * first * second for factor in (1, 2) for first in statistics for second in [1, *statistics]]
    assert compute_found_share(values[values > 0], products) == 0


def test_forest_has_one_threshold_for_several_training_values(mdata):
    forest = fit_model(mdata, oi.models.RandomForest(n_trees=100, cv=2)).trees_
    is_split = forest.children[:, 0] >= 0
    assert pd.Series(forest.threshold[is_split]).groupby(forest.feature[is_split]).nunique().max() <= N_SAMPLES / 5


def test_conformal_scores_are_in_no_order_of_the_samples(mdata):
    conformal = fit_model(mdata, LINEAR_IDA).conformal_
    assert (np.diff(conformal.log_odds) >= 0).all()
    assert pd.unique(conformal.groups).tolist() == list(range(N_SAMPLES))


def test_nested_classifier_holds_no_second_checksums(mdata):
    model = fit_model(mdata, SMALL_ESTIMATORS["top"])
    outer, inner = (np.hstack([item.levels for item in m.fingerprints_.checksums]) for m in (model, model.classifier_))
    np.testing.assert_array_equal(inner, outer)
