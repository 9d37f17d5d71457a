"""Principal axes within a Krylov subspace, for many kernels and splits at once.

Every ridge solution for a kernel A and a response y is close to the span of y, A y, A² y and so on, whatever the
penalty. So a few dozen products with A replace its eigendecomposition: the cost is linear in the number of samples, and
consists of matrix products. The subspace is that of kernel partial least squares. It is exact once its dimension
reaches the kernel's rank. In shapes, C counts kernels, S splits, n samples and r axes.

References
----------
Golub GH, Underwood R (1977). The block Lanczos method for computing eigenvalues. Mathematical Software III, 361-377.

Rosipal R, Trejo LJ (2001). Kernel partial least squares regression in reproducing kernel Hilbert space. Journal of
Machine Learning Research 2:97-123.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from omicsint._engine.operators import KernelOperator
from omicsint._runtime.backend import Array, get_namespace

BREAKDOWN_TOLERANCE = 1e-9
"""A new vector is dropped if orthogonalisation leaves less than this fraction of its block's sum of squares."""
RANK_TOLERANCE = 1e-6
"""An axis with less than this fraction of the variance in the subspace is rounding error of the float32 products."""


@dataclass
class KrylovAxes:
    """Orthonormal axes in each kernel's feature space, along which a split's training samples are uncorrelated."""

    coordinates: Array
    """(C, S, r, n) in float64, for all samples, centred on the training samples. A dropped axis has zeros."""
    variances: Array
    """(C, S, r), in increasing order."""
    total_variances: Array
    """(C, S), in the whole feature space."""
    _rotation: Array
    _coefficients: Array
    _means: Array

    def to_expansion(self, maps: Array) -> tuple[Array, Array]:
        """Rewrite (C, S, r, K) maps of the coordinates as (C, S, K, n) kernel coefficients and (C, S, K) biases."""
        xp = get_namespace(maps)
        combinations = xp.astype(maps.mT @ self._rotation, xp.float32)
        return combinations @ self._coefficients, -(combinations @ self._means)[..., 0]


def compute_krylov_axes(operators: Sequence[KernelOperator], start: Array, weights: Array, n_steps: int) -> KrylovAxes:
    """Run `n_steps` of the block Lanczos iteration on the weighted and centred kernels of `operators`.

    `start` is (S, l, n), which gives `n_steps * l` axes. `weights` is (S, n), with zeros outside the training samples.
    """
    xp = get_namespace(weights)
    bounds = list(pairwise(accumulate((len(operator.diagonal) for operator in operators), initial=0)))
    n_splits, width, n_samples = start.shape
    shape = bounds[-1][1], n_splits, n_steps * width, n_samples
    basis, coefficients, images = (xp.zeros(shape, dtype=xp.float32, device=weights.device) for _ in range(3))
    total_weights = weights.sum(-1)
    mean_weights = xp.astype(weights / total_weights[:, None].clip(1e-300), xp.float32)[:, None]
    roots = xp.astype(xp.sqrt(weights), xp.float32)[:, None]

    def multiply(vectors: Array) -> Array:
        return xp.concat([operator.multiply(vectors[a:b]) for operator, (a, b) in zip(operators, bounds, strict=True)])

    start = xp.astype(start, xp.float32)
    block = xp.broadcast_to((start - start @ mean_weights.mT) * roots, (*shape[:2], width, n_samples))
    for step in range(n_steps):
        rows = slice(step * width, (step + 1) * width)
        block = basis[:, :, rows] = _orthonormalize_block(block, basis[:, :, : rows.start])
        block = block * roots
        block = coefficients[:, :, rows] = block - mean_weights * block.sum(-1)[..., None]
        block = images[:, :, rows] = multiply(block)
        block = (block - block @ mean_weights.mT) * roots

    means = images @ mean_weights.mT
    centered = xp.astype(images - means, xp.float64)
    inner_products = xp.astype(coefficients, xp.float64) @ centered.mT
    whitener = _compute_whitener(inner_products, RANK_TOLERANCE * xp.linalg.trace(inner_products))
    variances, vectors = xp.linalg.eigh(whitener @ ((centered * weights[:, None]) @ centered.mT) @ whitener.mT)
    rotation = vectors.mT @ whitener

    # The variance is the mean of k(x, x) less the mean of k(x, z).
    mean_rows = multiply(xp.broadcast_to(mean_weights, (*shape[:2], 1, n_samples)))
    diagonals = xp.concat([xp.broadcast_to(op.diagonal, (len(op.diagonal), *weights.shape)) for op in operators])
    total_variances = ((diagonals - mean_rows[:, :, 0]) * weights).sum(-1).clip(1e-12)
    return KrylovAxes(rotation @ centered, variances.clip(0), total_variances, rotation, coefficients, means)


def _orthonormalize_block(block: Array, basis: Array) -> Array:
    """Return orthonormal or zero rows that span the part of the rows of `block` outside the orthonormal `basis`."""
    xp = get_namespace(block)
    threshold = BREAKDOWN_TOLERANCE * (block * block).sum((-2, -1))
    for _ in range(2):  # One pass of Gram-Schmidt loses orthogonality where it cancels most of a vector.
        block = block - (block @ basis.mT) @ basis
    exact = xp.astype(block, xp.float64)
    return xp.astype(_compute_whitener(exact @ exact.mT, threshold) @ exact, xp.float32)


def _compute_whitener(matrices: Array, threshold: Array) -> Array:
    """Return W such that W A W' is the identity, with a zero row for each eigenvalue of A below `threshold`."""
    xp = get_namespace(matrices)
    values, vectors = (matrices[..., 0], 1.0) if matrices.shape[-1] == 1 else xp.linalg.eigh(matrices)
    factors = (values > threshold[..., None] + 1e-30) / xp.sqrt(values.clip(1e-30))
    return (factors[..., None, :] * vectors).mT
