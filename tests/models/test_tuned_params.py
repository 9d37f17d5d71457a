"""Refits of the kernel models with the parameters that a fit tuned."""

import pytest
from sklearn.base import clone
from support.cohorts import make_tables

from omicsint.kernels import RBF, Linear
from omicsint.models import DeepMKL, MKLClassifier


@pytest.mark.parametrize(
    "model",
    [MKLClassifier(), MKLClassifier(method="simplemkl"), DeepMKL(epochs=(5, 10), n_components=(2, 4), cv=2)],
    ids=["mkl", "simplemkl", "deep_mkl"],
)
def test_tuned_refit_does_not_search_and_accepts_fewer_features(model):
    X, y = make_tables()
    kernels = {"rna": [RBF((2, 1), features=["g0", "g3"]), Linear(features=["g0"])], "protein": Linear(features=["g0"])}
    model = clone(model).set_params(kernels=kernels).fit(X, y)
    fewer = {mod: table.iloc[:, 1:] for mod, table in X.items()}
    refitted = clone(model).set_params(**model._get_tuned_params()).fit(fewer, y)
    assert len(next(iter(refitted.search_.values()))) == 1 < len(next(iter(model.search_.values())))
    assert refitted.score(fewer, y) > 0.7
