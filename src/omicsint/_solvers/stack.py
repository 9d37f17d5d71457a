"""Arithmetic on a stack of kernels, one kernel at a time so that the stack is never copied."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.blas import daxpy, dsymv


def multiply_symmetric(gram: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return `gram @ vector` in float64, reading one triangle of `gram`."""
    return dsymv(1.0, gram.T if gram.flags.c_contiguous else gram, vector)


def take_submatrix(gram: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Copy the rows and columns at `indices`."""
    return gram.take(indices, axis=0).take(indices, axis=1)


@dataclass(frozen=True)
class KernelStack:
    """A view of (M, n, n) symmetric `grams` at `kernel_indices` and distinct `rows`, or all. Results are float64."""

    grams: np.ndarray
    kernel_indices: np.ndarray
    rows: np.ndarray | None = None

    @classmethod
    def from_grams(cls, grams: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """Return a view of all kernels."""
        return cls(grams, np.arange(len(grams)), rows)

    def __len__(self) -> int:
        return len(self.kernel_indices)

    def select_kernels(self, selection: np.ndarray | list[int]) -> Self:
        """Return a view of the kernels at the indices or mask `selection`."""
        return replace(self, kernel_indices=self.kernel_indices[selection])

    def get_diagonals(self) -> np.ndarray:
        """Return each kernel's diagonal, as a row."""
        diagonals = self.grams.diagonal(axis1=1, axis2=2)[self.kernel_indices].astype(np.float64)
        return diagonals if self.rows is None else diagonals[:, self.rows]

    def copy_rows(self, chunk: slice) -> np.ndarray:
        """Copy the rows `chunk` of every kernel."""
        if self.rows is None:
            return self.grams[self.kernel_indices, chunk].astype(np.float64, copy=False)
        values = self.grams[self.kernel_indices[:, None], self.rows[chunk]]
        return values.take(self.rows, axis=2).astype(np.float64, copy=False)

    def pad_vector(self, vector: np.ndarray) -> np.ndarray:
        """Extend `vector` to all n samples, with zeros outside `rows`."""
        if self.rows is None:
            return vector
        padded = np.zeros(self.grams.shape[1])
        padded[self.rows] = vector
        return padded

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        """Return each kernel's product with `vector`, as a row."""
        padded = self.pad_vector(vector)
        products = np.array([multiply_symmetric(self.grams[m], padded) for m in self.kernel_indices])
        return products if self.rows is None else products[:, self.rows]

    def sum_kernels(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum, reading only the kernels with nonzero `weights`."""
        n = self.grams.shape[1]
        total = np.zeros(n * n)
        for m in np.flatnonzero(weights):
            total = daxpy(self.grams[self.kernel_indices[m]].ravel("K"), total, a=weights[m])
        return total.reshape(n, n) if self.rows is None else take_submatrix(total.reshape(n, n), self.rows)
