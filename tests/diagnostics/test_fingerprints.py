"""Recognition of training samples by their checksums."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.cohorts import make_dataset

from omicsint._data.inputs import as_cohort
from omicsint._diagnostics import checksums
from omicsint._diagnostics.fingerprints import TrainingFingerprints

DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "intensities": lambda rng, shape: np.exp(rng.normal(10, 2, shape)),
    "counts": lambda rng, shape: rng.poisson(5, shape).astype(float),
    "genotypes": lambda rng, shape: rng.binomial(2, 0.3, shape).astype(float),
    "zero_inflated": lambda rng, shape: rng.normal(20, 1, shape) * (rng.random(shape) < 0.5),
    "incomplete": lambda rng, shape: np.where(rng.random(shape) < 0.3, np.nan, rng.normal(size=shape)),
    "clusters": lambda rng, shape: rng.normal(size=shape) + 30 * rng.integers(2, size=(shape[0], 1)),
    "two_factors": lambda rng, shape: rng.normal(size=(shape[0], 2)).repeat(150, 1) + rng.normal(0, 0.2, shape),
}


def make_table(values, prefix):
    return pd.DataFrame(values).add_prefix("g").add_prefix(prefix, axis=0)


def fit_fingerprints(**X):
    names = next(iter(X.values())).index
    return TrainingFingerprints.from_dataset(make_dataset(X, pd.Series(np.arange(len(names)) % 2, names)))


def match_samples(fingerprints, **X):
    return fingerprints.match_samples(as_cohort(X))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_renamed_samples_match_and_others_under_their_names_do_not(name):
    values = DISTRIBUTIONS[name](np.random.default_rng(0), (260, 300))
    fingerprints = fit_fingerprints(x=make_table(values[:60], "s"))
    assert match_samples(fingerprints, x=make_table(values[:60].round(2), "new").iloc[::-1, ::-1]).all()
    assert match_samples(fingerprints, x=make_table(values[:60], "new").iloc[:, 100:]).all()
    assert not match_samples(fingerprints, x=make_table(values[60:], "s")).any()


@pytest.mark.parametrize(("decimals", "missing_share"), [(1, 0), (3, 0.7)])
def test_match_tolerates_coarse_rounding_and_missing_values(decimals, missing_share):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 300))
    exported = np.where(rng.random(values.shape) < missing_share, np.nan, values.round(decimals))
    assert match_samples(fit_fingerprints(x=make_table(values, "s")), x=make_table(exported, "new")).all()


def test_one_modality_suffices_and_narrow_ones_are_pooled():
    values = np.random.default_rng(0).normal(size=(60, 36))
    columns = {"a": slice(3), "b": slice(3, 6), "wide": slice(6, None)}
    fingerprints = fit_fingerprints(**{mod: make_table(values[:, columns[mod]], "s") for mod in columns})
    a, b, wide = (make_table(values[:, indices], "new") for indices in columns.values())
    assert match_samples(fingerprints, a=a + 1, wide=wide).all()
    assert match_samples(fingerprints, a=a, b=b).all()
    assert not match_samples(fingerprints, a=a).any()


def test_too_few_checksums_are_confirmed_by_the_name():
    values = np.random.default_rng(0).normal(size=(120, 3))
    fingerprints = fit_fingerprints(x=make_table(values[:60], "s"))
    assert match_samples(fingerprints, x=make_table(values[:60], "s")).all()
    assert not match_samples(fingerprints, x=make_table(values[60:], "s")).any()


@pytest.mark.parametrize("mod", ["covariates", "mutations"])
def test_covariates_and_few_calls_have_no_checksums_and_match_by_name(mod):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 8)) if mod == "covariates" else rng.integers(2, size=(60, 5))
    fingerprints = fit_fingerprints(**{mod: make_table(values, "s")})
    assert fingerprints.checksums == []
    assert match_samples(fingerprints, **{mod: make_table(values, "s")}).all()
    assert not match_samples(fingerprints, **{mod: make_table(values, "new")}).any()


def test_samples_with_few_altered_segments_do_not_match_each_other():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(600, 100)) * (rng.random((600, 100)) < rng.beta(1, 3, (600, 1)))).repeat(5, axis=1)
    fingerprints = fit_fingerprints(x=make_table(values[:300], "s"))
    assert fingerprints.checksums
    assert not match_samples(fingerprints, x=make_table(values[300:], "new")).any()


def test_duplicated_training_samples_match():
    values = np.random.default_rng(0).normal(size=(20, 50)).repeat(2, axis=0)
    assert match_samples(fit_fingerprints(x=make_table(values, "s")), x=make_table(values, "new")).all()


def test_large_sparse_cohort_is_matched_by_key(monkeypatch):
    monkeypatch.setattr(checksums, "MAX_EXHAUSTIVE_SAMPLES", 100)
    values = sparse.random_array((600, 400), density=0.3, format="csr", rng=0)
    fingerprints = TrainingFingerprints.from_dataset(make_dataset({"x": values[:300]}, np.arange(300) % 2))
    assert match_samples(fingerprints, x=values).tolist() == [True] * 300 + [False] * 300


def test_levels_reveal_neither_the_size_of_a_value_nor_whether_it_was_measured():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((2000, 8)) < 0.3, np.nan, rng.normal(size=(2000, 8)))
    block = as_cohort({"x": values}).blocks["x"]
    levels = checksums.Checksums.fit("x", block, np.arange(8), np.arange(256)).levels
    table = pd.DataFrame({"level": levels.ravel(), "value": values.ravel()})
    assert table.groupby("level")["value"].std().min() > 0.85
    assert table.groupby("level")["value"].mean().abs().max() < 0.2
    assert table["value"].isna().groupby(table["level"]).mean().between(0.22, 0.38).all()
