"""The nested `kernels__*` parameters of the kernel models."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from support.cohorts import flatten_tables, make_tables
from support.errors import raises_input_error

from omicsint.kernels import RBF, Linear
from omicsint.models import DeepMKL, MKLClassifier, StackedSVM

SETTINGS = {MKLClassifier: {"C": 1}, StackedSVM: {"C": 1}, DeepMKL: {"epochs": 10, "n_components": 6}}


@pytest.mark.parametrize("estimator_class", SETTINGS)
def test_grid_search_selects_kernel_width(estimator_class):
    X, y = make_tables(shift=3)
    X = flatten_tables(X)
    kernel = RBF(width=1)
    model = estimator_class(kernels=kernel, cv=2, **SETTINGS[estimator_class])
    search = GridSearchCV(model, {"kernels__width": [0.01, 3]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"kernels__width": 3}
    expected = estimator_class(kernels=RBF(width=3), cv=2, **SETTINGS[estimator_class]).fit(X, y)
    np.testing.assert_array_equal(search.predict_proba(X), expected.predict_proba(X))
    assert model.kernels is kernel
    assert kernel == RBF(width=1)


@pytest.mark.parametrize("estimator_class", SETTINGS)
def test_nested_parameters_replace_kernel_without_mutating_it(estimator_class):
    kernel = RBF()
    model = estimator_class().set_params(kernels__width=2, kernels=kernel, kernels__scaling="center")
    assert kernel == RBF()
    assert clone(model).kernels == RBF(width=2, scaling="center")
    assert model.get_params()["kernels__width"] == 2
    assert "kernels__width" not in model.get_params(deep=False)
    assert estimator_class().set_params(**model.get_params()).get_params() == model.get_params()
    pipeline = Pipeline([("model", model)]).set_params(model__kernels__width=4)
    assert pipeline.get_params()["model__kernels__width"] == 4


@pytest.mark.parametrize("kernels", [None, "rbf", [RBF()], {"rna": RBF()}])
def test_nested_parameter_requires_one_kernel_object(kernels):
    model = MKLClassifier(kernels=kernels)
    assert "kernels__width" not in model.get_params()
    with raises_input_error("kernels", "`kernels__width` needs one kernel object"):
        model.set_params(cv=2, kernels__width=1)
    assert model.cv == 5


def test_unknown_nested_parameter_is_refused():
    with raises_input_error("kernels__width", "Linear.*'scaling'"):
        MKLClassifier(kernels=Linear()).set_params(kernels__width=1)
