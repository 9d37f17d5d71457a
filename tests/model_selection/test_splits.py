"""Inner splits and subsamples."""

import numpy as np
import pytest

from omicsint._model_selection.splits import make_splits, subsample_stratified


@pytest.mark.parametrize("n", [60, 3000])
def test_splits_keep_subjects_together_and_every_class_in_training(rng, n):
    groups = np.arange(n) // 3
    y = np.minimum(groups // 2, 2)
    splits = make_splits(y, groups, n_folds=5, rng=rng)
    for train, validation in zip(splits.train, splits.validation, strict=True):
        assert not set(groups[train]) & set(groups[validation])
        assert len(train) + len(validation) == n
        assert set(y[train]) == {0, 1, 2}
    assert set(y[np.concatenate(splits.validation)]) == {0, 1, 2}


def test_subsample_keeps_small_classes(rng):
    y = np.repeat([0, 1, 2], [500, 10, 90])
    assert np.bincount(y[subsample_stratified(np.arange(600), y, 110, rng)]).tolist() == [50, 10, 50]
