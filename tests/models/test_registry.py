"""Methods by name."""

import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from support.cohorts import make_tables

from omicsint.models import ElasticNet, MultimodalClassifier
from omicsint.models._registry import MODEL_FACTORIES, get_model_name, make_model


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_name_gives_a_seeded_model_without_progress_bar(name):
    model = make_model(name, 7)
    assert isinstance(model, MultimodalClassifier)
    assert (model.random_state, model.progress, get_model_name(name)) == (7, False, name)
    if name.startswith("mkl_"):
        assert name == f"mkl_{model.method}" + "_r" * (model.engine == "r")


def test_an_estimator_is_cloned_without_its_fit():
    fitted = ElasticNet(l1_ratio=0, random_state=3).fit(*make_tables())
    unfitted = make_model(fitted, 7)
    assert (unfitted.l1_ratio, unfitted.random_state, fitted.progress, get_model_name(fitted)) == (
        0,
        3,
        True,
        "ElasticNet",
    )
    assert not hasattr(unfitted, "classes_")


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        ("lasso", ValueError, "names 'lasso'. Choose from 'auto', .*'mkl_semkl_r', .*'mogonet'"),
        (None, TypeError, "is a NoneType"),
        (LinearRegression(), TypeError, "is a LinearRegression"),
        (ElasticNet, TypeError, "is the class ElasticNet"),
        (LinearSVC(), TypeError, "is a LinearSVC without `predict_proba`"),
        (make_pipeline(FrozenEstimator(SimpleImputer()), LogisticRegression()), TypeError, "holds a FrozenEstimator"),
    ],
)
def test_invalid_method_is_refused(method, error, message):
    with pytest.raises(error, match=f"`methods` {message}"):
        make_model(method, 0, "methods")
