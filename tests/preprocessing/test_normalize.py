"""Per-sample normalisation, and the inference of a modality's scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.assays import ASSAYS, simulate_assay

from omicsint.preprocessing import Normalize

SHAPE = 50, 200
UNSCALED = {
    "z_scores": lambda rng: rng.normal(size=SHAPE),
    "shifted_ratios": lambda rng: rng.normal(1, 1, SHAPE),
    "mutations": lambda rng: 1.0 * (rng.random(SHAPE) < 0.1),
    "genotypes": lambda rng: rng.integers(3, size=SHAPE).astype(float),
    "copy_numbers": lambda rng: rng.choice([1.0, 2, 3, 40], SHAPE, p=[0.1, 0.7, 0.19, 0.01]),
    "methylation": lambda rng: rng.beta(0.5, 0.5, SHAPE),
    "parts_per_million": lambda rng: 1e6 * rng.dirichlet(rng.lognormal(size=200), 50),
    "targeted_panel": lambda rng: rng.lognormal(8, 1, (50, 92)),
    "constant": lambda rng: np.full(SHAPE, 300.0),
}


@pytest.mark.parametrize("assay", ASSAYS)
def test_factors_are_unbiased_by_a_quarter_of_changed_features(assay):
    table, labels, expected = simulate_assay(assay, n_changed=75)
    step = Normalize().fit(table)
    errors = step.compute_log_factors(table.to_numpy()) - expected
    assert abs(errors[labels == "A"].mean() - errors[labels == "B"].mean()) < 0.08  # The mean ratio is off by 0.25.
    assert errors.std() < (0.2 if assay == "sparse_counts" else 0.12)
    assert step.scale_ == ("log" if "log" in assay or assay in ("censored", "floored") else "linear")


@pytest.mark.parametrize("name", UNSCALED)
def test_values_without_a_scale_factor_are_unchanged(name, rng):
    values = UNSCALED[name](rng)
    step = Normalize().fit(values)
    assert step.scale_ is None
    assert not step.mixes_features
    assert_array_equal(step.transform(values), values)


def test_one_new_sample_is_normalised_whatever_its_depth():
    values = simulate_assay("counts")[0].to_numpy()
    step = Normalize().fit(values[1:])
    assert_allclose(step.transform(values[:1] * 5), step.transform(values)[:1])


def test_sample_in_other_units_is_not_fully_corrected():
    values = simulate_assay("intensities")[0].to_numpy()
    step = Normalize().fit(values)
    assert (step.transform(values[:1] * 1e6) > 1000 * step.transform(values[:1])).all()


@pytest.mark.parametrize("assay", ["sparse_counts", "log_counts"])
def test_sparse_input_stays_sparse_and_equals_dense(assay):
    values = simulate_assay(assay)[0].to_numpy(np.float32)
    result = Normalize().fit_transform(sparse.csr_array(values))
    assert sparse.issparse(result)
    assert result.dtype == np.float32
    assert_allclose(result.toarray(), Normalize().fit_transform(values), rtol=1e-6)


def test_logs_of_counts_are_normalised_as_the_counts():
    counts = simulate_assay("sparse_counts")[0].to_numpy()
    assert_allclose(Normalize().fit_transform(np.log1p(counts)), np.log1p(Normalize().fit_transform(counts)))


def test_result_does_not_depend_on_the_order_of_features():
    table = simulate_assay("counts", n_features=700)[0]
    assert_allclose(Normalize().fit_transform(table.iloc[:, ::-1])[:, ::-1], Normalize().fit_transform(table))


def test_constant_feature_does_not_acquire_the_depth():
    table = simulate_assay("counts")[0].assign(g0=7.0)
    assert (Normalize().fit_transform(table)[:, 0] == 7).all()


def test_explicit_scale_applies_to_narrow_centred_values(rng):
    offsets = rng.normal(0, 3, (50, 1))
    assert Normalize("log").fit_transform(offsets + rng.normal(0, 0.1, (50, 30))).std() < 0.5
    with pytest.raises(ValueError, match="at least 5 features"):
        Normalize("log").fit(offsets)


@pytest.mark.parametrize(("depth_sd", "expected_scale"), [(0, None), (1, "linear")])
def test_very_sparse_counts_are_normalized_only_if_their_depths_differ(rng, depth_sd, expected_scale):
    is_detected = rng.random((400, 1000)) < 0.01 * rng.lognormal(0, depth_sd, (400, 1))
    counts = is_detected * np.ceil(rng.lognormal(0, 1.5, is_detected.shape))
    assert Normalize().fit(counts).scale_ == expected_scale
