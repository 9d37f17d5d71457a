"""The comparison of modalities, which describes the method of the headline."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from support.cohorts import make_mudata, make_tables
from support.errors import raises_input_error
from support.evaluation import Centroid, run_evaluation

import omicsint as oi

LINEAR_IDA = oi.models.IDA(cv=2)


def test_default_describes_best_method_and_refits_only_that():
    mdata = make_mudata(*make_tables(shift=1))
    Centroid.fits.clear()
    oi.tl.evaluate(mdata, methods={"null": DummyClassifier(), "near": Centroid()}, cv=2, n_repeats=1, verbose=False)
    assert len(Centroid.fits) == 2 * 3
    assert oi.get.modality_gains(mdata)["all"].eq(oi.get.scores(mdata).loc["near", "balanced_accuracy"]).all()
    assert mdata.uns["evaluate"]["params"]["modality_model"] == "near"
    with raises_input_error("method", match="'null'"):
        oi.get.modality_gains(mdata, method="null")


def test_fold_fits_are_reused_with_other_modalities_hidden(monkeypatch):
    X, y = make_tables((40, 40), shift=0.7)
    mdata = make_mudata(X, y)
    fitted_models = []
    fit_dataset = oi.models.IDA._fit_dataset

    def record_fit(model, dataset, refit):
        fitted_models.append(fit_dataset(model, dataset, refit))
        return model

    monkeypatch.setattr(oi.models.IDA, "_fit_dataset", record_fit)
    run_evaluation(mdata, methods=LINEAR_IDA, modality_model="best", cv="train")
    (model,) = fitted_models
    labels = y[::4]
    gains = oi.get.modality_gains(mdata)
    for mod, other in ("rna", "protein"), ("protein", "rna"):
        expected = (model.predict({mod: X[mod][::4]}) == labels).groupby(labels).mean().mean()
        assert gains.loc[mod, "alone"] == gains.loc[other, "without"] == pytest.approx(expected)
    assert gains["all"].eq(oi.get.scores(mdata)["balanced_accuracy"].item()).all()


def test_redundant_modality_is_scored_by_refit_of_sparse_model():
    X, y = make_tables((30, 30), shift=2.5)
    X["rna"]["g0"] += 20 * (y == "A")
    lasso = oi.models.ElasticNet(l1_ratio=1, penalty=0.2, cv=2)
    mdata = run_evaluation(make_mudata(X, y), methods=lasso, modality_model="best", cv=2)
    assert np.all(oi.get.modality_gains(mdata)["alone"] > 0.9)
