"""The stacked, standardised features of a tall sparse cohort, without a dense copy.

Standardising maps a feature's zeros to one constant. So the result is a sparse matrix of differences from those
constants, plus the constants times the indicator of the modality's presence.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block, Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._model_selection.splits import MAX_CROSS_VALIDATED

MAX_DENSE_ENTRIES = 2**26


def should_factor(cohort: Cohort) -> bool:
    """Return whether a cohort is tall, exceeds `MAX_DENSE_ENTRIES`, and stores at most a quarter of its entries."""
    n_samples, n_features = cohort.shape
    entries_per_row = sum(block.values.size / block.values.shape[0] for block in cohort.blocks.values())
    is_large = n_samples > MAX_CROSS_VALIDATED and n_samples * n_features > MAX_DENSE_ENTRIES
    return is_large and entries_per_row <= n_features / 4


@dataclass(frozen=True)
class FactoredMatrix:
    """The (n_features, n_samples) product of two sparse matrices, with an array's products and row indexing."""

    left: Any
    right: Any
    """Its last row is all ones."""
    sums_of_squares: np.ndarray
    dtype = np.dtype(np.float32)
    __array_ufunc__ = None  # Makes `array @ factored` call `__rmatmul__`.

    @classmethod
    def from_cohort(cls, cohort: Cohort, standardizers: dict[str, Standardizer]) -> Self:
        """Return the standardised features of all modalities, with 0 for missing values."""
        pairs = [(standardizer, cohort.blocks[mod]) for mod, standardizer in standardizers.items()]
        constants = [
            standardizer(Block.from_array(np.zeros((1, len(block.features)))), slice(None)).astype("f4")
            for standardizer, block in pairs
        ]
        n_features = cohort.shape[1]
        sums_of_squares = np.zeros(n_features)
        chunks = []
        for chunk in iter_chunks(len(cohort), n_features):
            samples = np.arange(len(cohort))[chunk]
            values = np.hstack([standardizer.transform_compact(block, samples) for standardizer, block in pairs])
            masks = [block.is_present[samples, None] for _, block in pairs]
            sums_of_squares += np.einsum("ij,ij->j", values, values)
            values -= np.hstack([mask * constant for mask, constant in zip(masks, constants, strict=True)])
            chunks.append(sparse.csr_array(np.hstack([values, *masks, np.ones_like(masks[0])])))
        left = [sparse.eye_array(n_features), sparse.block_diag(constants).T, sparse.csr_array((n_features, 1))]
        return cls(sparse.hstack(left, "csr", "f4"), sparse.vstack(chunks, "csr").T, sums_of_squares.astype("f4"))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the product."""
        return self.left.shape[0], self.right.shape[1]

    @property
    def T(self) -> Self:
        """The transpose, which supports products only."""
        return replace(self, left=self.right.T, right=self.left.T)

    def append_ones(self) -> Self:
        """Append a feature that is one in every sample."""
        selector = sparse.eye_array(1, self.left.shape[1], k=self.left.shape[1] - 1, dtype="f4")
        sums_of_squares = np.append(self.sums_of_squares, np.float32(self.shape[1]))
        return type(self)(sparse.vstack([self.left, selector], "csr"), self.right, sums_of_squares)

    def __len__(self) -> int:
        return len(self.sums_of_squares)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        left = self.left[rows]
        used = np.union1d(left.indices, self.right.shape[0] - 1)
        if len(used) < self.right.shape[0] / 2:  # The copy is then amortised over a few products.
            return type(self)(left[:, used], self.right[used], self.sums_of_squares[rows])
        return type(self)(left, self.right, self.sums_of_squares[rows])

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self.left @ (self.right @ other)

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(other @ self.left @ self.right)
