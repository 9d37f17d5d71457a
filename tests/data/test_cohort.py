"""Blocks of one modality."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from omicsint._data.cohort import make_block


@pytest.mark.parametrize("make_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [slice(None), np.array([2, 0])])
def test_missing_mask_marks_nan_and_missing_rows_but_not_zeros(make_matrix, columns):
    values = np.array([[0.0, -0.0, np.nan], [np.nan] * 3, [1, 2, 3]])
    block = make_block("rna", make_matrix(values), pd.RangeIndex(3))
    samples = np.array([2, 1, 0, 0])
    np.testing.assert_array_equal(block.read_missing_mask(samples, columns), np.isnan(values)[samples][:, columns])
