"""Unsupervised kernel weights: STATIS, full and sparse UMKL.

Every kernel is first cosine-normalised and centred. A sample with a zero diagonal entry lacks the modality: it is
excluded from the centring, and its row and column stay zero. A kernel that is zero after centring gets no weight.

References
----------
Mariette and Villa-Vialaneix (2018). Unsupervised multiple kernel learning for heterogeneous data integration.
Bioinformatics 34(6):1009–1015. doi:10.1093/bioinformatics/btx682
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from omicsint._arrays import iter_chunks
from omicsint._solvers.quadratic import minimize_nonnegative
from omicsint._solvers.stack import KernelStack

_CONSTANT_TOLERANCE = 1e-7  # The root mean square below which a normalised, centred kernel is rounding error


def compute_rv_matrix(stack: KernelStack) -> np.ndarray:
    """Return the (M, M) cosines between the kernels, with a zero row and column for one that is constant."""
    n_kernels, n = stack.get_diagonals().shape
    inner_products = np.zeros((n_kernels, n_kernels))
    for chunk in _iter_standardized_rows(stack, iter_chunks(n, n_kernels * n)):
        entries = chunk.reshape(n_kernels, -1)
        inner_products += entries @ entries.T
    return _normalize_cosine(inner_products, min_diagonal=(_CONSTANT_TOLERANCE * n) ** 2).clip(-1, 1)


def compute_statis_weights(similarity: np.ndarray) -> np.ndarray:
    """Return the leading eigenvector of the RV matrix over its sum; among tied ones, the nearest to uniform."""
    eigenvalues, eigenvectors = np.linalg.eigh(similarity)
    leading = eigenvectors[:, eigenvalues >= eigenvalues[-1] * (1 - 1e-10)]
    weights = np.maximum(leading @ leading.sum(axis=0), 0)
    if similarity.any():
        weights *= similarity.diagonal() > 0
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def compute_topology_weights(
    stack: KernelStack, similarity: np.ndarray, *, sparse: bool, knn: int, rho: float
) -> np.ndarray:
    """Return the weights of sparse or full UMKL, which preserve the kernels' joint nearest-neighbour graph."""
    nonconstant = np.flatnonzero(similarity.diagonal())
    if len(nonconstant) < 2:
        return compute_statis_weights(similarity)
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_distortion(stack.select_kernels(nonconstant), knn))
    distortion = (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T
    weights = np.zeros(len(stack))
    if sparse:
        weights[nonconstant] = minimize_nonnegative(distortion, np.zeros(len(nonconstant)), simplex=True)
    else:
        weights[nonconstant] = _solve_admm(distortion, rho)
    # The objective cannot distinguish duplicate kernels, so they get equal weights.
    is_duplicate = similarity > 1 - 1e-12
    weights = is_duplicate @ weights / np.maximum(is_duplicate.sum(axis=1), 1)
    return weights / weights.sum()


def _iter_standardized_rows(stack: KernelStack, chunks: Iterable[slice]) -> Iterator[np.ndarray]:
    """Yield the normalised and centred kernels, as (M, n_rows, n) for each of the row `chunks`."""
    diagonals = stack.get_diagonals()
    is_present = diagonals > 0
    scales = is_present / np.sqrt(np.where(is_present, diagonals, 1))
    counts = np.maximum(is_present.sum(axis=1, keepdims=True), 1)
    means = scales * [stack.select_kernels([m]).multiply_vector(scale)[0] for m, scale in enumerate(scales)] / counts
    offsets = means - means.sum(axis=1, keepdims=True) / counts / 2
    for rows in chunks:
        values = stack.copy_rows(rows)
        values *= scales[:, rows, None]
        values *= scales[:, None, :]
        values -= offsets[:, rows, None]
        values -= offsets[:, None, :]
        if not is_present.all():
            values *= is_present[:, rows, None] & is_present[:, None, :]
        yield values


def _compute_distortion(stack: KernelStack, knn: int) -> np.ndarray:
    """Return Q_ab = sum(W * (D_a @ D_b)) as cosines, for the graph W and the L1 distances D_m between rows."""
    diagonals = stack.get_diagonals()
    n = diagonals.shape[1]
    graph = np.zeros((n, n))
    distances = []
    for m, diagonal in enumerate(diagonals):
        gram = next(_iter_standardized_rows(stack.select_kernels([m]), [slice(None)]))[0]
        distances.append(pdist(gram, "cityblock"))
        present = np.flatnonzero(diagonal > 0)
        neighbors = np.argsort(-gram[np.ix_(present, present)], axis=1, kind="stable")[:, : knn + 1]
        graph[present[:, None], present[neighbors]] += 1
    np.fill_diagonal(graph, 0)
    adjacency = csr_array(graph + graph.T)
    inner_products = np.empty((len(stack), len(stack)))
    for m, condensed in enumerate(distances):
        product = adjacency @ squareform(condensed)
        symmetrized = squareform(product + product.T, checks=False)
        inner_products[m] = [symmetrized @ other_condensed for other_condensed in distances]
    return _normalize_cosine(inner_products, min_diagonal=0.0)


def _solve_admm(distortion: np.ndarray, rho: float) -> np.ndarray:
    """Minimise x'Qx on the non-negative unit sphere, with mixKernel's loose stopping rule."""
    n_kernels = len(distortion)
    hessian = 2 * distortion + rho * np.eye(n_kernels)
    z = np.full(n_kernels, n_kernels**-0.5)
    multiplier = np.zeros(n_kernels)
    for n_iter in range(1000):
        x = minimize_nonnegative(hessian, rho * z - multiplier)
        if not x.any():
            break
        projected = x / np.linalg.norm(x)
        if n_iter and np.abs(z - projected).sum() < 0.01:
            break
        z = projected
        multiplier += rho * (x - z)
    return z


def _normalize_cosine(inner_products: np.ndarray, min_diagonal: float) -> np.ndarray:
    is_nonzero = inner_products.diagonal() > min_diagonal
    scale = is_nonzero / np.sqrt(np.where(is_nonzero, inner_products.diagonal(), 1))
    cosines = (inner_products + inner_products.T) / 2 * np.outer(scale, scale)
    np.fill_diagonal(cosines, is_nonzero)
    return cosines
