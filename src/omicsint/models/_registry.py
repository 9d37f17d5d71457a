"""The registry of methods by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.base import clone

from omicsint._errors import InputError, Ref, format_names
from omicsint.models._auto import AutoClassifier
from omicsint.models._base import MultimodalClassifier
from omicsint.models._comparison.deep_cca import DeepCCA, DeepGCCA
from omicsint.models._comparison.kernel_cca import RandomizedKCCA
from omicsint.models._comparison.mogonet import MOGONET
from omicsint.models._deep_mkl.classifier import DeepMKL
from omicsint.models._elastic_net.classifier import ElasticNet
from omicsint.models._ida.deep_ida import DeepIDA
from omicsint.models._ida.ida import IDA
from omicsint.models._ida.sida import SIDA
from omicsint.models._mkl.classifier import METHODS, MKLClassifier
from omicsint.models._mkl.stacked_svm import StackedSVM
from omicsint.models._mkl.tuning import LEARNED_METHODS
from omicsint.models._random_forest import RandomForest
from omicsint.models._sklearn_adapter import SklearnAdapter, check_sklearn_classifier

MODEL_FACTORIES: dict[str, Callable[..., Any]] = {
    "auto": AutoClassifier,
    "deep_ida": DeepIDA,
    "deep_ida_paper": partial(DeepIDA, preset="paper"),
    "ida": IDA,
    "sida": SIDA,
    "mkl": MKLClassifier,
    **{f"mkl_{method}": partial(MKLClassifier, method=method) for method in METHODS},
    **{f"mkl_{method}_r": partial(MKLClassifier, method=method, engine="r") for method in ("statis", *LEARNED_METHODS)},
    "deep_mkl": DeepMKL,
    "cross_modal": partial(DeepMKL, cross_modal=True),
    "elastic_net": ElasticNet,
    "ridge": partial(ElasticNet, l1_ratio=0),
    "random_forest": RandomForest,
    "svm": StackedSVM,
    "deep_cca": DeepCCA,
    "deep_gcca": DeepGCCA,
    "rkcca": RandomizedKCCA,
    "mogonet": MOGONET,
}


def make_model(method: Any, random_state: int | None, parameter: str = "model") -> MultimodalClassifier:
    """Return an unfitted model without a progress bar: a name's default with this seed, or an estimator's clone.

    Any other scikit-learn classifier is wrapped, and gets this seed wherever it has none.
    """
    if isinstance(method, MultimodalClassifier):
        return clone(method).set_params(progress=False)
    if not isinstance(method, str):
        check_sklearn_classifier(method, parameter)
        return SklearnAdapter(estimator=clone(method), random_state=random_state)
    if method not in MODEL_FACTORIES:
        problem = f"{Ref(parameter)} names {method!r}."
        hint = f"Choose from {format_names(MODEL_FACTORIES, len(MODEL_FACTORIES))}."
        raise InputError(problem, hint, parameter=parameter, value=method)
    return MODEL_FACTORIES[method](random_state=random_state, progress=False)


def get_model_name(method: Any) -> str:
    """Return the name under which results list a method."""
    if isinstance(method, SklearnAdapter):
        method = method.estimator
    return method if isinstance(method, str) else type(method).__name__
