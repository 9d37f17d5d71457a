"""Standardised sparse counts, which are sparse but for one offset for each feature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from omicsint._data.cohort import Block

MIN_ENTRIES = 2**23
MAX_DENSITY = 0.25


@dataclass(frozen=True)
class OffsetSparseMatrix:
    """The (n, p) sum of `deviations` and the row `offset`, with the operations that a first layer needs."""

    deviations: sparse.csr_array
    offset: np.ndarray
    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # Makes `array @ matrix` call `__rmatmul__`.

    def __getitem__(self, index: tuple[slice, np.ndarray]) -> Self:
        return type(self)(self.deviations[index], self.offset[index[1]])

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """Return the (n_members, n, k) products with (n_members, p, k) `weights`."""
        return np.array([self.deviations @ weight + self.offset @ weight for weight in weights])

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        """Return the (k, p) product with (k, n) `weights`, which is fastest if most of those are zero."""
        return (sparse.csr_array(weights) @ self.deviations).toarray() + np.outer(weights.sum(axis=1), self.offset)


def is_large_and_sparse(block: Block) -> bool:
    """Return whether products with the standardised block are faster as an `OffsetSparseMatrix` than dense."""
    n_entries = block.values.shape[0] * block.values.shape[1]
    return sparse.issparse(block.values) and max(MIN_ENTRIES, block.values.nnz / MAX_DENSITY) <= n_entries
