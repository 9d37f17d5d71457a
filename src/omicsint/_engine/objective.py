"""The objective of integrative discriminant analysis, its solver and its gradient.

With D modalities whitened by their ridged total covariances, M_d the between-class covariance of modality d, N_dj the
cross-covariance of d and j, and orthonormal directions Γ_d,

    F = c1 Σ_d tr(Γ_d' M_d Γ_d) + c2 Σ_{d<j} ‖Γ_d' N_dj Γ_j‖²,   c1 = ρ / D,   c2 = 2 (1 − ρ) / (D (D − 1)).

Rows are multiplied by the square root of their sample's weight throughout, so a covariance is the product `a.mT @ b`.
All arrays may have the same leading batch axes, which hold independent problems. Lists have one entry a modality.

References
----------
Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. Theorem 1.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from omicsint._runtime.backend import Array, get_namespace
from omicsint._targets.base import Target

MAX_SWEEPS = 200
RIDGE_PATH_TOLERANCE = 1e-4


class WeightedBasis(NamedTuple):
    """A target's (..., n, K) basis, such as the class indicators, and (..., n) sample weights that sum to one."""

    columns: Array
    weights: Array

    @classmethod
    def from_target(cls, target: Target) -> Self:
        """Return the basis and the sample weights of `target`."""
        return cls(target.get_basis(), target.get_sample_weights())

    @property
    def rank(self) -> int:
        """l, the number of discriminants. Class indicators have one column more, as they sum to a constant."""
        return max(self.columns.shape[-1] - 1, 1)

    def mask_samples(self, is_present: Array) -> Self:
        """Set the weights of the other samples to zero, without normalising again."""
        return self._replace(weights=self.weights * is_present)

    def orthonormalize_columns(self) -> Array:
        """Return the weighted columns at unit length; zero for an absent class."""
        weighted, squared_norms = self._weight_columns()
        return weighted / squared_norms**0.5

    def compute_centroids(self, scores: Array) -> Array:
        """Return the (..., l, K) slopes of weighted `scores` on each column: the class means, or zero if absent."""
        weighted, squared_norms = self._weight_columns()
        return scores.mT @ weighted / squared_norms

    def compute_centroid_rules(self, scores: Array) -> list[Array]:
        """Return (..., l, K) maps from scores to nearest-centroid logits, of unit norm and without intercepts.

        The first rule uses Euclidean distance. With more than two classes, a second uses the Mahalanobis distance of
        the within-class covariance, which suits collinear classes such as stages.
        """
        xp = get_namespace(scores)
        means = self.compute_centroids(scores)
        rules = [means]
        if self.rank > 1:
            identity = xp.eye(means.shape[-2], dtype=means.dtype, device=means.device)
            rules.append(xp.linalg.solve(identity - 0.999 * (means * self._weight_columns()[1]) @ means.mT, means))
        covariance = scores.mT @ scores
        norms = [(rule * (covariance @ rule)).sum((-2, -1)).clip(0) ** 0.5 + 1e-9 for rule in rules]
        return [rule / norm[..., None, None] for rule, norm in zip(rules, norms, strict=True)]

    def _weight_columns(self) -> tuple[Array, Array]:
        weighted = self.columns * self.weights[..., None] ** 0.5
        return weighted, (weighted * weighted).sum(-2)[..., None, :].clip(1e-300)


class WhitenedSpace(NamedTuple):
    """A modality's o whitened columns, as vectors of m entries or coefficients."""

    columns: Array
    """(..., m, o), before multiplication by the (..., o, 1) `factors`."""
    duals: Array
    """(..., m, o), whose dot products with a vector are the columns' inner products. For entries, it is `columns`."""
    factors: Array = 1.0

    def compute_scores(self, directions: Array) -> Array:
        """Return the (..., m, l) scores along (..., o, l) directions."""
        return self.columns @ (self.factors * directions)

    def compute_products(self, vectors: Array) -> Array:
        """Return the (..., o, k) inner products with (..., m, k) vectors."""
        return self.factors * (self.duals.mT @ vectors)


class AscentResult(NamedTuple):
    """The maximum of F, and the orthonormal directions Γ_d that attain it."""

    objective: Array
    directions: list[Array]
    scores: list[Array]
    responses: list[Array]
    """The vectors T_d for which the terms of F that involve modality d are ‖T_d' scores_d‖²."""
    covariances: list[Array]
    """T_d' scores_d."""


def run_block_ascent(spaces: Sequence[WhitenedSpace], basis: Array, *, rho: float, tol: float) -> AscentResult:
    """Maximise F from each modality's linear discriminants, until a sweep of the eigen-iteration gains less than `tol`.

    `basis` has the (..., m, K) orthonormal vectors of the target. The theorem's matrix for modality d is G G', where G
    holds the products of its columns with T_d, so the leading eigenvectors are the left singular vectors of G.
    """
    xp = get_namespace(basis)
    n_mods = len(spaces)
    n_columns = basis.shape[-1]
    rank = max(n_columns - 1, 1)
    c2 = 2 * (1 - rho) / (n_mods * (n_mods - 1)) if n_mods > 1 else 0.0
    directions = [_compute_singular_vectors(space.compute_products(basis), rank)[0] for space in spaces]
    scores = list(map(WhitenedSpace.compute_scores, spaces, directions))
    separation = xp.broadcast_to((rho / n_mods) ** 0.5 * basis, (*scores[0].shape[:-1], n_columns))

    def stack_responses(index: int) -> Array:
        return xp.concat([separation, *(c2**0.5 * scores[j] for j in range(n_mods) if j != index and c2)], axis=-1)

    for _ in range(MAX_SWEEPS if c2 else 0):
        gain = 0
        for index, space in enumerate(spaces):
            products = space.compute_products(stack_responses(index))
            gain = gain - _sum_squares(products.mT @ directions[index])
            directions[index], eigenvalues = _compute_singular_vectors(products, rank)
            gain = gain + eigenvalues.sum(-1)
            scores[index] = space.compute_scores(directions[index])
        if xp.max(gain) < tol:  # On a GPU, `eigh` has already synchronised with the host.
            break
    responses = [stack_responses(index) for index in range(n_mods)]
    covariances = [space.compute_products(responses[d]).mT @ directions[d] for d, space in enumerate(spaces)]
    # The paper's sum of eigenvalues counts each pair twice, and each separation once.
    objective = sum(_sum_squares(matrix) + _sum_squares(matrix[..., :n_columns, :]) for matrix in covariances) / 2
    return AscentResult(objective, directions, scores, responses, covariances)


def _compute_singular_vectors(matrices: Array, rank: int) -> tuple[Array, Array]:
    """Return the `rank` leading left singular vectors, with zeros for a singular value of zero, and those squared."""
    xp = get_namespace(matrices)
    # Several times faster than the SVD of small matrices. The negation puts the largest singular values first.
    values, vectors = xp.linalg.eigh(-(matrices.mT @ matrices))
    rank = min(rank, matrices.shape[-2])
    values = -values[..., :rank]
    factors = (values > 1e-14 * values[..., :1]) / values.clip(1e-300) ** 0.5
    return matrices @ (vectors[..., :rank] * factors[..., None, :]), values


def _invert_cholesky_factor(matrices: Array) -> Array:
    """Invert the lower Cholesky factors. torch's `_ex` variants omit the error checks, which synchronise a GPU."""
    linalg = get_namespace(matrices).linalg
    if hasattr(linalg, "cholesky_ex"):
        return linalg.inv_ex(linalg.cholesky_ex(matrices).L).inverse
    return linalg.inv(linalg.cholesky(matrices))


def _sum_squares(matrices: Array) -> Array:
    return (matrices * matrices).sum((-2, -1))


class PrincipalCoordinates(NamedTuple):
    """A modality's (..., n, r) weighted, uncorrelated coordinates, their (..., r) variances, and its total variance."""

    coordinates: Array
    variances: Array
    total_variance: Array


def solve_ridge_path(
    modalities: Sequence[PrincipalCoordinates], basis: WeightedBasis, *, ridges: Sequence[float], rho: float
) -> tuple[list[WhitenedSpace], AscentResult]:
    """Maximise F with a new leading axis for `ridges`, which are fractions of a modality's total variance."""
    xp = get_namespace(basis.weights)
    spaces = []
    for coordinates, variances, total_variance in modalities:
        ridged_variances = xp.stack([variances + ridge * total_variance[..., None] for ridge in ridges])
        spaces.append(WhitenedSpace(coordinates, coordinates, ridged_variances[..., None] ** -0.5))
    return spaces, run_block_ascent(spaces, basis.orthonormalize_columns(), rho=rho, tol=RIDGE_PATH_TOLERANCE)


class IdaProblem:
    """F as a function of the modalities' (..., n, o_d) `outputs`, maximised on construction, in float64.

    F depends only on the Gram matrix of the centred, weighted outputs and the basis. So the ascent runs on a vector's
    coefficients, and not on its n entries.

    Parameters
    ----------
    is_present
        For each modality, (..., n) booleans. The centred row of a sample that lacks the modality is zero, and all
        covariances have the same divisor.
    ridge
        Added to the diagonal of each total covariance.
    """

    def __init__(
        self,
        outputs: Sequence[Array],
        basis: WeightedBasis,
        is_present: Sequence[Array],
        *,
        rho: float,
        ridge: float,
        tol: float = 1e-10,
    ) -> None:
        xp = get_namespace(basis.weights)
        self.basis = basis
        self.slices = [
            slice(*ends) for ends in pairwise(accumulate((output.shape[-1] for output in outputs), initial=0))
        ]
        weights = [(basis.weights * mask)[..., None] for mask in is_present]
        self._roots = [xp.sqrt(column) for column in weights]
        self._mean_weights = [column / column.sum(-2)[..., None].clip(1e-300) for column in weights]
        blocks = [xp.astype(output, xp.float64) for output in outputs]
        for block, roots, mean_weights in zip(blocks, self._roots, self._mean_weights, strict=True):
            block -= mean_weights.mT @ block
            block *= roots
        n_columns = basis.columns.shape[-1]
        blocks.append(xp.broadcast_to(basis.orthonormalize_columns(), (*blocks[0].shape[:-1], n_columns)))
        self._columns = xp.concat(blocks, axis=-1)

        gram = self._columns.mT @ self._columns
        identity = xp.eye(gram.shape[-1], dtype=xp.float64, device=gram.device)
        spaces = []
        for span in self.slices:
            whitener = _invert_cholesky_factor(gram[..., span, span] + ridge * identity[span, span]).mT
            spaces.append(WhitenedSpace(identity[:, span] @ whitener, gram[..., span] @ whitener))
        self.result = run_block_ascent(spaces, identity[:, -n_columns:], rho=rho, tol=tol)

    def compute_gradients(self) -> list[Array]:
        """Return the derivatives of the maximum of F by each of `outputs`, with the directions held fixed."""
        gradients = []
        for d, (scores, covariance) in enumerate(zip(self.result.scores, self.result.covariances, strict=True)):
            residual = self.result.responses[d] @ covariance - scores @ (covariance.mT @ covariance)
            gradient = self._columns @ (2 * residual @ scores[..., self.slices[d], :].mT) * self._roots[d]
            gradients.append(gradient - self._mean_weights[d] * gradient.sum(-2)[..., None, :])
        return gradients

    def compute_discriminants(self) -> tuple[list[Array], list[Array]]:
        """Return the (..., o_d, l) loadings on the centred outputs, and the (..., n, l) weighted discriminant scores.

        The signs make later classes score higher in the first modality, and the other modalities correlate with it.
        """
        xp = get_namespace(self._columns)
        ranks = xp.arange(1, self.basis.columns.shape[-1] + 1, dtype=xp.float64, device=self._columns.device)
        trend = (self.basis.columns @ ranks * xp.sqrt(self.basis.weights))[..., None]
        loadings = []
        scores: list[Array] = []
        for coefficients, span in zip(self.result.scores, self.slices, strict=True):
            unsigned = self._columns @ coefficients
            reference = scores[0] if scores and scores[0].shape == unsigned.shape else trend
            signs = 1 - 2 * ((unsigned * reference).sum(-2)[..., None, :] < 0)
            loadings.append(coefficients[..., span, :] * signs)
            scores.append(unsigned * signs)
        return loadings, scores
