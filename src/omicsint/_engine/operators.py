"""Kernel matrices as operators, of which the engine needs only products with vectors.

In shapes, C counts kernels, S splits, n samples, p features and l vectors. An operator that is the same in every split
has S = 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from omicsint._runtime.backend import Array, get_namespace, iter_column_chunks


class KernelOperator(Protocol):
    """C positive semi-definite (n, n) matrices for each split, in float32."""

    @property
    def diagonal(self) -> Array:
        """(C, S, n)."""

    def multiply(self, vectors: Array) -> Array:
        """Return the products of (C, S, l, n) `vectors` with their matrices."""


@dataclass
class GramOperator:
    """Explicit (C, S, n, n) `matrices`."""

    matrices: Array

    @property
    def diagonal(self) -> Array:
        """(C, S, n)."""
        return get_namespace(self.matrices).linalg.diagonal(self.matrices)

    def multiply(self, vectors: Array) -> Array:
        """Multiply the vectors of all splits that share a matrix at once."""
        rows = vectors.reshape(*self.matrices.shape[:2], -1, vectors.shape[-1])
        return (rows @ self.matrices).reshape(vectors.shape)


@dataclass
class FeatureOperator:
    """The linear kernels `values @ diag(weights) @ values.T` for (n, p) `values` and (C, S, p) `weights`.

    A product costs two passes over `values`, for all kernels and splits together. If the splits share their kernels
    and there are more features than samples, the Gram matrices are cheaper, and are computed once.
    """

    values: Array
    weights: Array

    @cached_property
    def _gram(self) -> GramOperator | None:
        if self.weights.shape[1] > 1 or self.values.shape[1] <= len(self.values):
            return None
        xp = get_namespace(self.values)
        shape = len(self.weights), 1, len(self.values), len(self.values)
        matrices = xp.zeros(shape, dtype=xp.float32, device=self.values.device)
        for columns, entries in iter_column_chunks(self.values):
            for matrix, weights in zip(matrices, self.weights[..., columns], strict=True):
                scaled = entries * xp.sqrt(weights)
                matrix += scaled @ scaled.T
        return GramOperator(matrices)

    @cached_property
    def diagonal(self) -> Array:
        """(C, S, n)."""
        if self._gram is not None:
            return self._gram.diagonal
        chunks = iter_column_chunks(self.values)
        return sum(self.weights[..., columns] @ (entries * entries).T for columns, entries in chunks)

    def multiply(self, vectors: Array) -> Array:
        """Return the products of (C, S, l, n) `vectors` with their kernels."""
        if self._gram is not None:
            return self._gram.multiply(vectors)
        products: Array = sum(
            self._project(vectors, columns, entries).reshape(-1, entries.shape[1]) @ entries.T
            for columns, entries in iter_column_chunks(self.values)
        )
        return products.reshape(vectors.shape)

    def to_feature_space(self, coefficients: Array) -> Array:
        """Return the (K, p) weights of the features in the sum of the expansions with (C, S, K, n) `coefficients`."""
        if self.weights.shape[1] == 1:
            coefficients = coefficients.sum(1)[:, None]
        parts = [self._project(coefficients, *chunk).sum((0, 1)) for chunk in iter_column_chunks(self.values)]
        return get_namespace(coefficients).concat(parts, axis=1)

    def _project(self, vectors: Array, columns: slice, entries: Array) -> Array:
        projections = (vectors.reshape(-1, len(entries)) @ entries).reshape(*vectors.shape[:-1], -1)
        projections *= self.weights[..., None, columns]
        return projections
