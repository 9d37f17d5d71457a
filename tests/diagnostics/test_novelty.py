"""Samples that lie far outside the training data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.cohorts import make_mudata, make_tables, take_rows

import omicsint as oi
from omicsint._data.cohort import Cohort, make_block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import as_cohort
from omicsint._diagnostics.novelty import NoveltyDetector
from omicsint._targets.classes import ClassTarget
from omicsint.models import IDA

LINEAR = {"cv": 3, "scaling": "standard", "ridge": 0.1}


def make_offset_tables(sizes=(30, 30), seed=0):
    X, y = make_tables(sizes=sizes, widths=[("rna", 60), ("protein", 30)], seed=seed)
    return {mod: table + np.linspace(2, 12, table.shape[1]) for mod, table in X.items()}, y


CORRUPTIONS = {
    "units": lambda values: values * 1000,
    "small units": lambda values: values / 1000,
    "unlogged": lambda values: 2**values,
    "shuffled": lambda values: values[:, ::-1],
    "batch": lambda values: values + 2.5 * (-1) ** np.arange(values.shape[1]),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_sample_far_outside_is_named_with_its_modality(corruption):
    model = IDA(**LINEAR).fit(*make_offset_tables())
    (X, _) = make_offset_tables(seed=1)
    X["protein"].iloc[[7]] = CORRUPTIONS[corruption](X["protein"].to_numpy()[[7]])
    with pytest.warns(UserWarning, match=r"far outside the training data: 1 in 'protein' \('s7'\)\."):
        predictions = model.predict_all(X)
    assert np.flatnonzero(predictions.outlier).tolist() == [7]
    assert predictions.sets[7].all()
    # A resampling run passes cohorts, and is not warned. The score does not depend on the batch.
    alone = model.predict_all(as_cohort(take_rows(X, [7])))
    np.testing.assert_allclose(alone.novelty, predictions.novelty.iloc[[7]])


def test_the_tools_warn_of_and_mark_samples_far_outside():
    X, y = make_offset_tables()
    X["rna"].iloc[:1] *= 50
    X["protein"] = X["protein"][1:]
    mdata = make_mudata(X, y)
    with pytest.warns(UserWarning, match=r"1 in 'rna' \('s0'\)"):
        oi.tl.ida(mdata, mask_obs=np.arange(60) > 1, mods=["rna", "protein"], **LINEAR)
    assert mdata.obsm["ida_novelty"][0, 0] > 1
    assert np.isnan(mdata.obsm["ida_novelty"][0, 1])
    with pytest.warns(UserWarning, match=r"1 in 'rna' \('s0'\)"):
        oi.tl.predict(mdata, oi.get.model(mdata))
    assert oi.get.predictions(mdata, "predict").query("outlier").index.tolist() == ["s0"]


def fit_detector(block, groups):
    cohort = Cohort(pd.RangeIndex(len(groups)), {"m": block})
    return NoveltyDetector.fit(SupervisedDataset(cohort, ClassTarget(np.arange(2), groups % 2), groups), "m")


POPULATIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "skewed": lambda rng, shape: np.exp(1.5 * rng.normal(size=shape)),
    "sparse": lambda rng, shape: sparse.csr_array(1.0 * (rng.random(shape) < 0.03)),
    "one factor": lambda rng, shape: 0.3 * rng.normal(size=shape) + rng.normal(size=(shape[0], 1)),
    "missing values": lambda rng, shape: np.where(rng.random(shape) < 0.5, np.nan, rng.normal(size=shape)),
}


@pytest.mark.parametrize("population", POPULATIONS)
def test_samples_of_the_training_population_are_rarely_flagged(population):
    rng = np.random.default_rng(0)
    rates = []
    for n, p in [(14, 5), (14, 400), (40, 30), (100, 3), (100, 400)]:
        training, new = (make_block("m", POPULATIONS[population](rng, (k, p)), pd.RangeIndex(k)) for k in (n, 500))
        if (detector := fit_detector(training, np.arange(n))) is not None:
            rates.append((detector.score_samples(new) > 1).mean())
    assert len(rates) >= 4
    assert np.mean(rates) < 0.005


def test_replicates_do_not_narrow_the_limits():
    values = np.random.default_rng(0).normal(size=(10, 200))
    unique, replicated = (
        fit_detector(make_block("m", values[index], pd.RangeIndex(len(index))), index)
        for index in (np.arange(10), np.arange(10).repeat(8))
    )
    assert replicated.median_distance == pytest.approx(unique.median_distance)
