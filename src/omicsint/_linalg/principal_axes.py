"""Principal axes of weighted samples and weighted features, through the smaller of the two Gram matrices."""

from dataclasses import dataclass

import torch
from torch import Tensor

from omicsint._arrays import iter_chunks


def compute_sample_gram(values: Tensor, factors: Tensor, rows: Tensor | None = None) -> Tensor:
    """Return the float64 products between the rows of `values[rows] * factors`, without forming that matrix."""
    n_rows = len(values if rows is None else rows)
    gram = torch.zeros(n_rows, n_rows, dtype=torch.float64)
    for chunk in iter_chunks(values.shape[1], min(n_rows, 512)):  # With narrower chunks, the additions would dominate.
        scaled = (values[:, chunk] if rows is None else values[:, chunk].index_select(0, rows)) * factors[chunk]
        gram += scaled @ scaled.T
    return gram


@dataclass
class PrincipalAxes:
    """The r principal axes of some rows, by decreasing variance."""

    coordinates: Tensor
    """(n_rows, r), centred and multiplied by the square root of each row's weight."""
    variances: Tensor
    _values: Tensor
    _factors: Tensor
    _mean_weights: Tensor
    """The weights of all rows of `_values` in the mean."""
    _vectors: Tensor
    """The axes: as coefficients of the rows of `_values` if `_is_dual`, else of its weighted features."""
    _is_dual: bool

    def to_feature_space(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Rewrite a linear map (≤ r, m) of the leading coordinates as a float32 weight and bias on the features."""
        weight = (self._vectors[:, : len(maps)] @ maps).float()
        if self._is_dual:
            weight = self._combine_rows(weight.T).T * self._factors[:, None]
        weight *= self._factors[:, None]
        return weight, -self._combine_rows(self._mean_weights.float()) @ weight

    def _combine_rows(self, coefficients: Tensor) -> Tensor:
        """Return `coefficients @ _values`, converting float16 values to float32 in chunks."""
        if self._values.dtype != torch.float16:
            return coefficients @ self._values
        product = coefficients.new_empty(*coefficients.shape[:-1], self._values.shape[1])
        for chunk in iter_chunks(*self._values.shape[::-1]):
            product[..., chunk] = coefficients @ self._values[:, chunk].float()
        return product


def compute_principal_axes(
    values: Tensor, factors: Tensor, rows: Tensor, weights: Tensor, gram: Tensor | None = None
) -> PrincipalAxes:
    """Decompose the covariance of `values[rows] * factors`, with one of `weights` for each of `rows`.

    A weight of zero excludes the row. `gram` is `compute_sample_gram(values, factors)`, if that is precomputed.
    """
    mean_weights = weights / weights.sum().clamp_min(1e-300)
    roots = weights.sqrt()[:, None]
    is_dual = values.shape[1] > len(rows)
    if is_dual:
        gram = compute_sample_gram(values, factors, rows) if gram is None else gram[rows[:, None], rows]
        row_means = gram @ mean_weights
        scatter = gram.sub_(row_means).sub_(row_means[:, None]).add_(mean_weights @ row_means).mul_(roots).mul_(roots.T)
    else:
        centered = (values[rows] * factors).double()
        centered = centered.sub_(mean_weights @ centered).mul_(roots)
        scatter = centered.T @ centered
    variances, vectors = torch.linalg.eigh(scatter)  # In float32, it fails on matrices with many rows of zeros.
    del gram, scatter
    # Below this threshold, an axis is rounding error of the float32 products. One is kept so that no shape is empty.
    rank = max(1, int((variances > 1e-6 * variances[-1] + 1e-12).sum()))
    variances = variances[-rank:].flip(0).clamp_min(1e-12)
    vectors = vectors[:, -rank:].flip(1)
    coordinates = vectors * variances.sqrt() if is_dual else centered @ vectors
    # An axis's sign is arbitrary; fixing it makes a fit invariant to the order of the features.
    signs = torch.where(coordinates.pow(3).sum(0) < 0, -1, 1)
    coordinates *= signs
    vectors *= signs
    if is_dual:
        vectors.mul_(roots).div_(variances.sqrt())
        vectors -= mean_weights[:, None] * vectors.sum(0)
        vectors = vectors.new_zeros(len(values), rank).index_copy_(0, rows, vectors)
    mean_weights = mean_weights.new_zeros(len(values)).index_copy_(0, rows, mean_weights)
    return PrincipalAxes(coordinates, variances, values, factors, mean_weights, vectors, is_dual)
