"""Standardisation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from omicsint._data.cohort import make_block
from omicsint._data.standardizer import Standardizer
from omicsint._runtime.backend import to_numpy
from omicsint.preprocessing import Scale


def make_test_block(values):
    return make_block("m", values, pd.RangeIndex(len(values)))


def test_standardizer_logs_skewed_modalities_only(rng):
    normal = rng.normal(10, 1, (300, 8))
    assert not Standardizer.fit(make_test_block(normal), robust=True).log_unit.any()
    assert not Standardizer.fit(make_test_block(normal * (rng.random(normal.shape) < 0.1)), robust=True).log_unit.any()
    skewed = make_test_block(np.exp(2 * normal))
    result = Standardizer.fit(skewed, robust=True)(skewed, slice(None))
    assert min(np.corrcoef(result[:, j], normal[:, j])[0, 1] for j in range(8)) > 0.99
    np.testing.assert_allclose([result.mean(0), result.std(0) - 1], 0, atol=1e-9)


def test_standardizer_limits_outliers_and_zeroes_what_is_missing_or_constant(rng):
    values = np.c_[rng.normal(size=100), np.full(100, 0.7), np.full(100, np.nan)]
    values[0, 0] = np.nan
    standardizer = Standardizer.fit(make_test_block(values), robust=True)
    result = standardizer(make_test_block(np.array([[1e9, 8, 1], [np.nan, 0.7, 1]])), slice(None))
    assert 2 < result[0, 0] < 4
    assert not result[:, 1:].any()
    assert result[1, 0] == 0


def make_counts(n_samples, n_features, density=0.3):
    """Return skewed sparse counts, and three classes that differ in the first features."""
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 3
    values = sparse.random_array((n_samples, n_features), density=density, format="csr", dtype="f4", rng=rng)
    values.data = np.ceil(rng.lognormal(0, 1.5, values.nnz)).astype("f4")
    markers = sparse.csr_array((np.full(n_samples, 20, "f4"), (np.arange(n_samples), y)), shape=values.shape)
    return values + markers, y


@pytest.mark.parametrize("columns", [slice(None), slice(2, 9), np.array([7, 0, 3, 3])])
def test_sparse_entries_are_standardized_exactly_as_dense_ones(columns, monkeypatch):
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 50)
    dense = make_counts(90, 12)[0].toarray()
    dense[4], dense[6, 3], dense[:, 5] = np.nan, np.nan, dense[:, 5] * 0
    stored = sparse.csr_array(dense)
    # Each entry is stored as two halves, as CSR allows.
    halves = sparse.csr_array((stored.data.repeat(2) / 2, stored.indices.repeat(2), 2 * stored.indptr), dense.shape)
    blocks = [make_block("rna", matrix, pd.RangeIndex(90)) for matrix in (dense, halves)]
    standardizer = Standardizer.fit(blocks[0], robust=True)
    samples = np.arange(90)[::-1]
    assert standardizer.log_unit.any()
    for transform in standardizer, standardizer.transform_compact:
        assert len({transform(block, samples, columns).tobytes() for block in blocks}) == 1
        assert transform(blocks[1], samples[:0], columns).shape == dense[:0, columns].shape


def test_subsample_has_alternating_and_rare_strata():
    strata = np.arange(99_999) % 2
    strata[[11, 5001]] = 2
    block = replace(make_test_block(np.eye(3)[strata]), strata=strata)
    standardizer = Standardizer.fit(block, robust=False)
    np.testing.assert_allclose(standardizer.mean, [0.5, 0.5, 2 / 5000], atol=1e-3)
    assert standardizer.sd.all()


def test_log_unit_is_no_measurement_except_one_count(rng):
    values = rng.lognormal(0, 2, (100, 20))
    assert not np.isin(Standardizer.fit(make_test_block(values), robust=True).log_unit, values).any()
    assert (Standardizer.fit(make_test_block(np.ceil(values)), robust=True).log_unit == 1).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e95, 0), (1e-95, 0), (1, 1e9)])
def test_extreme_units_and_offsets_change_nothing(factor, offset, rng):
    values = rng.normal(size=(50, 4))
    blocks = map(make_test_block, [values, values * factor + offset])
    expected, result = (
        Standardizer.fit(block, robust=True).transform_compact(block, np.arange(50)) for block in blocks
    )
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("factor", [1e160, -1e160, 1e-170])
def test_magnitude_whose_square_is_not_representable_is_refused(factor, to_matrix, rng):
    values = to_matrix(rng.lognormal(size=(50, 3)) * [1, factor, 1])
    with pytest.raises(ValueError, match=r"In modality 'm': .*eature '1'.*±1e[+-]100"):
        make_block("m", values, pd.RangeIndex(50))
    with pytest.raises(ValueError, match=r"eature 'x1'.*±1e[+-]100"):
        Scale().fit(values)


def test_tiny_estimates_among_zeros_are_accepted(rng):
    values = rng.lognormal(0, 2, (50, 9))
    values[:, 0] = np.r_[1e-250, np.zeros(49)]
    values[:4, 1] = 1e-310
    block = make_test_block(values)
    assert np.isfinite(Standardizer.fit(block, robust=True)(block, slice(None))).all()


@pytest.mark.parametrize("is_skewed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_backends_give_the_same_statistics_and_values(backend, rng, is_skewed, dtype):
    values = rng.normal(size=(120, 9))
    values = np.exp(2 * values) if is_skewed else values
    values[3, 0] = 1e30
    values[::7, 1] = np.nan
    values[:, 2] = 0.5
    values[:, 3] = np.nan
    values[5] = np.nan
    block = make_test_block(values.astype(dtype))
    moved = block.to_backend(backend)
    assert (moved.backend.device is None) == (backend.device is None)
    expected = Standardizer.fit(block, robust=True)
    actual = Standardizer.fit(moved, robust=True)
    assert expected.log_unit.any() == is_skewed
    for name, statistic in vars(expected).items():
        np.testing.assert_allclose(getattr(actual, name), statistic, atol=1e-12)
    for columns in slice(None), np.array([8, 1, 1]):
        result = to_numpy(actual(moved, slice(2, None), columns))
        np.testing.assert_allclose(result, expected(block, slice(2, None), columns), atol=1e-10)


@pytest.mark.parametrize("columns", [slice(None), slice(3, 11, 2), np.array([7, 0, 3, 3, 11]), np.arange(12) % 3 > 0])
def test_tiles_do_not_change_the_values(rng, columns, monkeypatch):
    block = make_test_block(rng.normal(size=(40, 12)))
    standardizer = Standardizer.fit(block, robust=True)
    expected = (block.values.clip(standardizer.low, standardizer.high) - standardizer.mean) / standardizer.sd
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 200)
    monkeypatch.setattr("omicsint._data.standardizer.MAX_TILE_WIDTH", 3)
    np.testing.assert_array_equal(standardizer(block, slice(None), columns), expected[:, columns])


def test_sparse_products_equal_dense_ones(rng):
    counts = make_counts(90, 12)[0]
    counts.data[::11] = np.nan
    block = make_block("rna", counts, pd.RangeIndex(90))
    standardizer = Standardizer.fit(block, robust=True)
    samples = rng.permutation(90)[:50]
    dense = standardizer(block, samples)
    matrix = standardizer.transform_sparse(block, samples)
    columns = np.array([9, 2, 4])
    right = rng.normal(size=(2, 3, 5))
    left = rng.normal(size=(4, 50))
    np.testing.assert_allclose(matrix[:, columns] @ right, dense[:, columns] @ right, atol=1e-10)
    np.testing.assert_allclose(left @ matrix, left @ dense, atol=1e-10)
