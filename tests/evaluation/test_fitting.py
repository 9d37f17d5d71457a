import numpy as np
import pytest
from sklearn.base import clone
from support.cohorts import make_dataset, make_tables

from omicsint._data.preparation import PreparedModality
from omicsint._evaluation.fitting import Candidate, DatasetPair, Failure, cross_predict
from omicsint._model_selection.folds import draw_folds
from omicsint._parallel.runner import Runner
from omicsint.models import IDA, ElasticNet
from omicsint.preprocessing import VarianceFilter

MODS = ("rna", "protein")


@pytest.fixture
def dataset():
    X, y = make_tables((21, 21), shift=0.7)
    X["rna"].iloc[::5, :3] = np.nan
    X["protein"] = X["protein"].iloc[4:]
    return make_dataset(X, y)


def predict_folds(dataset, candidates):
    folds = draw_folds(dataset, 3, 1, np.random.default_rng(0))
    with Runner(DatasetPair(dataset, dataset), progress=False) as runner:
        return folds, cross_predict(runner, candidates, folds, "Evaluating")


def test_shared_preparation_gives_the_predictions_of_separate_fits(dataset):
    models = [IDA(cv=2), ElasticNet(cv=2, preprocess=VarianceFilter(k=3)), ElasticNet(cv=2, l1_ratio=0)]
    folds, results = predict_folds(dataset, [Candidate(model, MODS, (("rna",),)) for model in models])
    for model, result in zip(models, results, strict=True):
        for index, fold in enumerate(folds):
            fitted = clone(model)._fit_dataset(dataset.take(fold.train))
            test = dataset.take(fold.test)
            rows = result.full.fold == index
            expected = fitted.predict_all(test.cohort)
            np.testing.assert_allclose(result.full.proba[rows], expected.proba)
            np.testing.assert_array_equal(result.is_outlier[rows], expected.novelty[list(MODS)] > 1)
            expected_alone = fitted.predict_proba(test.select_modalities(["rna"]).cohort)
            np.testing.assert_allclose(result.by_subset["rna",].proba[rows], expected_alone)


def test_methods_share_one_preparation_of_each_fold_and_modality(dataset, monkeypatch):
    calls = []
    fit_modality = PreparedModality.fit

    def record_fit(dataset, mod, *args, **kwargs):
        calls.append((mod, list(dataset.cohort.samples)))
        return fit_modality(dataset, mod, *args, **kwargs)

    monkeypatch.setattr(PreparedModality, "fit", record_fit)
    folds, _ = predict_folds(dataset, [Candidate(IDA(cv=2), MODS), Candidate(ElasticNet(cv=2, l1_ratio=0), MODS)])
    assert calls == [(mod, list(dataset.cohort.samples[fold.train])) for fold in folds for mod in sorted(MODS)]


def test_failure_of_one_method_leaves_the_others_of_its_task(dataset):
    _, (failure, success) = predict_folds(dataset, [Candidate(IDA(cv=1), MODS), Candidate(IDA(cv=2), MODS)])
    assert isinstance(failure, Failure)
    assert np.isfinite(success.full.proba).all()


def test_refit_omits_what_only_a_stored_model_needs(dataset):
    stored = IDA(cv=2)._fit_dataset(dataset).predict_all(dataset.cohort)
    refit = IDA(cv=2)._refit_dataset(dataset).predict_all(dataset.cohort)
    np.testing.assert_array_equal(refit.proba, stored.proba)
    assert stored.seen.all()
    assert not refit.seen.any()
    assert refit.sets.all()
    assert refit.novelty.isna().all(axis=None)
