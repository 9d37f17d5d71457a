"""The samples and features that a replicate draws."""

import numpy as np
import pytest
from support.cohorts import make_tables

from omicsint._model_selection.resampling import draw_bootstrap_sample, permute_labels


def test_resampling_keeps_subjects_together():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), 3)
    y = np.where(groups < 4, np.arange(36) % 3 == 0, groups % 2).astype(int)
    for _ in range(20):
        in_bag, oob = draw_bootstrap_sample(y, groups, rng)
        assert len(in_bag) == len(y)
        assert set(groups[in_bag]).isdisjoint(groups[oob])
        assert set(in_bag) | set(oob) == set(range(36))
    permuted = permute_labels(y, groups, rng, 50).reshape(50, 12, 3)
    assert (permuted[:, :4].sum(-1) == 1).all()
    assert (np.ptp(permuted[:, 4:], axis=-1) == 0).all()
    assert (np.ptp(permuted, axis=0) == 1).all()


def test_replicates_draw_four_fifths_of_features(make_sampler):
    sampler = make_sampler(*make_tables(widths=[("rna", 20), ("few", 3)]))
    drawn = np.array([sampler.draw_replicate(0, index).feature_masks["rna"] for index in range(10)])
    assert drawn.sum(1).tolist() == [16] * 10
    assert drawn.sum(0).tolist() == [8] * 20
    assert sampler.draw_replicate(0, 0).feature_masks["few"].all()


@pytest.mark.parametrize("permute", [False, True])
def test_masked_features_are_zeroed_or_permuted(make_sampler, permute):
    sampler = make_sampler(*make_tables())
    replicate = sampler.draw_replicate(0, 0)
    is_drawn = replicate.feature_masks["rna"]
    original = sampler.blocks["rna"].read_dense()
    masked = sampler.mask_features(replicate, permute=permute).cohort.blocks["rna"].read_dense()
    np.testing.assert_array_equal(masked[:, is_drawn], original[:, is_drawn])
    np.testing.assert_array_equal(
        np.sort(masked[:, ~is_drawn], axis=0), np.sort(original[:, ~is_drawn], axis=0) * permute
    )
    assert not np.array_equal(masked, original)
