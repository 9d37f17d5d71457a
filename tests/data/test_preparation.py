"""Scale factors in fits, rankings, panels and fusions."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from support.assays import ASSAYS, simulate_assay
from support.cohorts import make_mudata

import omicsint as oi
from omicsint.models import IDA
from omicsint.preprocessing import CLR, Log, Normalize, VarianceFilter
from omicsint.ranking import FeatureRanker

MODEL = IDA(cv=2)


def make_cohort(assay="counts", **settings):
    table, labels, _ = simulate_assay(assay, **settings)
    return make_mudata({"rna": table}, labels)


@pytest.mark.parametrize("assay", ASSAYS)
def test_depth_is_no_biomarker(assay):
    table, labels, _ = simulate_assay(assay, n_samples=200, depth_ratio=3)
    ranking = FeatureRanker(MODEL, n_bootstraps=1).fit({"rna": table}, labels).ranking_
    assert (ranking["q_value"] <= 0.1).sum() <= 2


def test_changed_features_keep_their_direction_against_the_depth():
    table, labels, _ = simulate_assay("counts", n_changed=30, depth_ratio=0.2)
    ranking = FeatureRanker(MODEL, n_bootstraps=1).fit({"rna": table}, labels).ranking_.set_index("feature")
    assert (ranking.loc[table.columns[:30], "direction"] == "down").all()  # The effects are those of "B".
    assert (ranking.loc[table.columns[30:], "q_value"] <= 0.1).sum() <= 8


@pytest.mark.parametrize("assay", ["counts", "sparse_counts", "log_intensities", "censored"])
def test_model_does_not_learn_the_depth(assay):
    table, labels, _ = simulate_assay(assay, n_samples=400, depth_ratio=3)
    train, test = ({"rna": rows} for rows in (table[:200], table[200:]))
    assert IDA(cv=2).fit(train, labels).score(test, labels) < 0.62
    with warnings.catch_warnings(action="ignore"):  # Without normalisation the deepest samples are outliers.
        assert IDA(cv=2, preprocess=Normalize(None)).fit(train, labels).score(test, labels) > 0.9


@pytest.mark.parametrize("assay", ["sparse_counts", "log_counts", "censored"])
def test_sparse_and_dense_fits_are_equal(assay):
    table, labels, _ = simulate_assay(assay, n_changed=20)
    inputs = [{"rna": to_matrix(table)} for to_matrix in (np.asarray, sparse.csr_array)]
    expected, result = (IDA(cv=2).fit(X, labels.to_numpy()).predict_proba(X) for X in inputs)
    np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([], [Normalize]), ([Log(), VarianceFilter(k=10)], [Normalize, Log, VarianceFilter]), ([CLR()], [CLR])],
)
def test_default_precedes_the_steps_unless_they_normalise(steps, expected):
    table, labels, _ = simulate_assay("counts")
    model = IDA(cv=2, preprocess=steps).fit({"rna": table, "covariates": table}, labels)
    assert list(map(type, model.schemas_["rna"].steps)) == expected
    assert model.schemas_["covariates"].normalizer is None


def test_stored_model_normalises_a_single_new_sample(tmp_path):
    table, labels, _ = simulate_assay("intensities", n_changed=5)
    model = IDA(cv=2).fit({"rna": table[1:]}, labels)
    oi.save_model(model, tmp_path / "model.omicsint")
    result = oi.load_model(tmp_path / "model.omicsint").predict_proba({"rna": table[:1] * 4})
    np.testing.assert_allclose(result, model.predict_proba({"rna": table})[:1], atol=1e-6)


def test_tools_state_the_normalisation_and_its_absence():
    mdata = make_cohort()
    oi.tl.fit(mdata, model=MODEL, key_added="fit")
    assert list(mdata.uns["fit"]["notes"]) == ["Each sample was normalised for sequencing depth or loading in 'rna'."]
    oi.pp.normalize(mdata, scale=None)
    with pytest.warns(UserWarning, match="total count|even the weakest"):
        oi.tl.evaluate(mdata, methods=MODEL, cv=2, n_repeats=1, modality_model=None, verbose=False)
    assert "normalisation was turned off in 'rna'" in oi.get.conclusion(mdata)
    assert oi.get.scores(mdata)["balanced_accuracy"].iloc[0] > 0.85


def test_panel_does_not_score_by_depth():
    mdata = make_cohort(depth_ratio=3)
    with pytest.warns(UserWarning, match="Nothing beats chance"):
        oi.tl.panel(mdata, model=MODEL, sizes=[1, 10], cv=3, n_bootstraps=2)


def test_panel_needs_only_its_own_features():
    table, labels, _ = simulate_assay("log_intensities", n_samples=120, n_changed=15)
    mdata = make_mudata({"rna": table[:80]}, labels[:80])
    oi.tl.panel(mdata, model=MODEL, sizes=10, tolerance=0.1, cv=3, n_bootstraps=3)
    features = oi.get.panel_features(mdata)["feature"].tolist()
    assert len(features) == 10
    assert oi.get.model(mdata).score({"rna": table[80:][features]}, labels) > 0.9
    assert "without normalisation" in mdata.uns["panel"]["conclusion"]


@pytest.mark.parametrize(("standardize", "is_depth"), [("robust", False), ("standard", True)])
def test_leading_kernel_component_is_not_the_depth(standardize, is_depth):
    table, labels, log_factors = simulate_assay("log_intensities")
    mdata = make_mudata({"rna": table}, labels)
    oi.tl.fuse_kernels(mdata, standardize=standardize)
    oi.tl.kernel_pca(mdata)
    correlation = abs(np.corrcoef(mdata.obsm["X_kernel_pca"][:, 0], log_factors)[0, 1])
    assert correlation > 0.9 if is_depth else correlation < 0.4
