"""The solver of `SIDA`.

With Γ̃ and Λ̃ a modality's leading eigenvectors and eigenvalues at the maximum of the IDA objective, written in the
features' own axes, its sparse directions are

    argmin Σ_i ‖γ_i‖₂   such that   ‖Γ̃ Λ̃ − Γ Λ̃‖_∞ ≤ τ.

That norm is the largest absolute row sum, so each feature's row γ_i is a separate problem, with a closed form.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from omicsint._calibration.averaging import calibrate_candidates
from omicsint._calibration.stacking import compute_shrinkage_factor
from omicsint._engine.objective import IdaProblem, PrincipalCoordinates, WeightedBasis, solve_ridge_path
from omicsint._engine.workspace import SplitWorkspace
from omicsint._linalg.principal_axes import compute_principal_axes, compute_sample_gram
from omicsint._model_selection.selection import select_simplest_within_tolerance
from omicsint._nn.layers import Encoder, Layer, Network
from omicsint._targets.base import Likelihood

SCORE_RIDGE = 1e-4

SparsePath = tuple[np.ndarray, np.ndarray]
"""The q columns that any of C feature counts keeps, and the (C, q, l) directions on them."""


def shrink_rows(targets: np.ndarray, eigenvalues: np.ndarray, tau: float | np.ndarray) -> np.ndarray:
    """Return, for each row c of (p, l) `targets`, the shortest γ with Σ_k |c_k − λ_k γ_k| ≤ τ.

    It is |γ_k| = min(|c_k| / λ_k, μ λ_k), where μ solves Σ_k max(|c_k| − μ λ_k², 0) = τ. `tau` may be (p, 1).
    """
    sizes = np.abs(targets)
    squares = np.square(eigenvalues)
    order = np.argsort(-sizes / squares, axis=1)
    mu = ((np.take_along_axis(sizes, order, 1).cumsum(1) - tau) / squares[order].cumsum(1)).max(1).clip(0)
    return np.sign(targets) * np.minimum(sizes / eigenvalues, mu[:, None] * eigenvalues)


class DenseSolution(NamedTuple):
    """Γ̃ Λ̃ and Λ̃ for one modality, split and ridge."""

    targets: np.ndarray
    eigenvalues: np.ndarray

    def shrink_directions(self, counts: Sequence[int]) -> SparsePath:
        """Return the directions, of unit length, at the τ that keeps each of `counts` features."""
        norms = np.abs(self.targets).sum(1)
        order = np.argsort(-norms, kind="stable")
        sizes = np.minimum(counts, np.count_nonzero(norms)).clip(1)
        sorted_norms = np.append(norms[order], 0)
        # τ is the next distinct norm. That of a duplicate of the last feature would shrink both to zero.
        tau = sorted_norms[np.searchsorted(-sorted_norms[:-1], -(1 - 1e-4) * sorted_norms[sizes - 1], side="right")]
        rows, ranks = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
        gammas = np.zeros((len(sizes), sizes.max(), len(self.eigenvalues)))
        gammas[rows, ranks] = shrink_rows(self.targets[order[ranks]], self.eigenvalues, tau[rows, None])
        gammas /= np.sqrt(np.einsum("cpl,cpl->cl", gammas, gammas)).clip(1e-300)[:, None]
        ranks = np.argsort(order[: sizes.max()])
        return order[ranks], gammas[:, ranks]


class Selection(NamedTuple):
    """The feature count and centroid rule that were selected for one modality, with their calibration."""

    n_features: int
    rule_index: int
    slope: float
    offset: np.ndarray
    validation_logits: np.ndarray
    log_likelihood_ratio: float


class SidaSolver:
    """Fits the splits of `workspace`, of which the last trains on all samples and has no validation samples."""

    def __init__(self, workspace: SplitWorkspace, ridges: Sequence[float], rho: float) -> None:
        self.workspace = workspace
        self.ridges = ridges
        self.rho = rho
        samples, self.splits = workspace.exact_workspace.decomposition_subsample
        self.target = workspace.target.take(samples)
        self.values = [torch.from_numpy(block.read_rows(samples)) for block in workspace.blocks]
        self.is_present = [block.is_present[samples] for block in workspace.blocks]

    def fit(self, counts: Sequence[Sequence[int]], likelihood: Likelihood) -> tuple[float, list[Encoder], np.ndarray]:
        """Select a ridge and one of each modality's `counts`. Return the ridge, encoders and validation logits."""
        solutions = self._iter_dense_solutions()
        scores: list[list[np.ndarray]] = [[] for _ in counts]
        for train, validation in zip(self.splits.train[:-1], self.splits.validation, strict=False):
            for d, ridge_solutions in enumerate(next(solutions)):
                paths = [solution.shrink_directions(counts[d]) for solution in ridge_solutions]
                scores[d].append(self._compute_validation_scores(d, paths, train, validation))
            self.workspace.update_progress()
        by_ridge: list[list[Selection]] = [[] for _ in self.ridges]
        for d, is_present in enumerate(self.is_present):
            mask = is_present[self.splits.validation_indices]
            for index, ridge_scores in enumerate(np.split(np.concatenate(scores[d], axis=2), len(self.ridges))):
                by_ridge[index].append(_select_feature_count(ridge_scores, counts[d], likelihood, mask))
        totals = [sum(selection.log_likelihood_ratio for selection in selections) for selections in by_ridge]
        best = select_simplest_within_tolerance((total, index) for index, total in enumerate(totals))
        encoders = self._make_encoders([ridge_solutions[best] for ridge_solutions in next(solutions)], by_ridge[best])
        return self.ridges[best], encoders, np.array([selection.validation_logits for selection in by_ridge[best]])

    def _iter_dense_solutions(self) -> Iterator[list[list[DenseSolution]]]:
        """Yield, for each split, the solutions without sparsity by modality and ridge."""
        masks = self.workspace.feature_masks
        ones = [values.new_ones(values.shape[1]) for values in self.values]
        grams = [
            compute_sample_gram(values, ones[d]) if masks[d] is None and values.shape[1] > len(values) else None
            for d, values in enumerate(self.values)
        ]
        for split, train in enumerate(self.splits.train):
            basis = WeightedBasis.from_target(self.target.take(train))
            axes = []
            for d, mask in enumerate(masks):
                factors = ones[d] if mask is None else ones[d] * torch.from_numpy(mask[split])
                weights = torch.from_numpy(basis.weights * self.is_present[d][train])
                axes.append(compute_principal_axes(self.values[d], factors, torch.from_numpy(train), weights, grams[d]))
            arrays = [(modality.coordinates.numpy(), modality.variances.numpy()) for modality in axes]
            modalities = [PrincipalCoordinates(values, variances, variances.sum()) for values, variances in arrays]
            _, result = solve_ridge_path(modalities, basis, ridges=self.ridges, rho=self.rho)
            solutions = []
            for d, gammas in enumerate(result.directions):
                eigenvalues = np.square(result.covariances[d]).sum(-2).clip(1e-12)
                targets, _ = axes[d].to_feature_space(torch.from_numpy(np.hstack(gammas * eigenvalues[:, None])))
                solutions.append([*map(DenseSolution, np.hsplit(targets.double().numpy(), len(gammas)), eigenvalues)])
            yield solutions

    def _project_samples(self, d: int, paths: Sequence[SparsePath], train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all samples' (C, n, l) projections in modality `d`, and the training samples' (C, 1, l) mean."""
        values = self.values[d].numpy()
        products = [np.tensordot(values.take(columns, 1), gammas.astype("f4"), (1, 1)) for columns, gammas in paths]
        outputs = np.ascontiguousarray(np.hstack(products).swapaxes(0, 1), float)
        weights = self.target.take(train).get_sample_weights() * self.is_present[d][train]
        mean = weights[None] @ outputs[:, train] / max(weights.sum(), 1e-300)
        return outputs, mean

    def _compute_validation_scores(
        self, d: int, paths: Sequence[SparsePath], train: np.ndarray, validation: np.ndarray
    ) -> np.ndarray:
        """Return the (C, n_rules, m, K) nearest-centroid logits of modality `d`."""
        outputs, mean = self._project_samples(d, paths, train)
        basis = WeightedBasis.from_target(self.target.take(train))
        problem = IdaProblem([outputs[:, train]], basis, [self.is_present[d][train]], rho=1, ridge=SCORE_RIDGE)
        (loadings,), (scores,) = problem.compute_discriminants()
        rules = basis.mask_samples(self.is_present[d][train]).compute_centroid_rules(scores)
        return np.stack([(outputs[:, validation] - mean) @ loadings @ rule for rule in rules], axis=1)

    def _make_encoders(self, solutions: Sequence[DenseSolution], selections: Sequence[Selection]) -> list[Encoder]:
        """Whiten the sparse projections, and rotate them so that the modalities' scores correspond."""
        train = self.splits.train[-1]
        paths = [solution.shrink_directions([selections[d].n_features]) for d, solution in enumerate(solutions)]
        outputs, means = zip(*(self._project_samples(d, [path], train) for d, path in enumerate(paths)), strict=True)
        basis = WeightedBasis.from_target(self.target.take(train))
        masks = [is_present[train] for is_present in self.is_present]
        problem = IdaProblem([output[0, train] for output in outputs], basis, masks, rho=self.rho, ridge=SCORE_RIDGE)
        loadings, scores = problem.compute_discriminants()
        encoders = []
        for d, ((columns, gamma), selection) in enumerate(zip(paths, selections, strict=True)):
            rule = basis.mask_samples(masks[d]).compute_centroid_rules(scores[d])[selection.rule_index]
            network = Network(columns, [Layer(gamma, -means[d]).compose_affine(loadings[d])])
            to_logits = Layer(selection.slope * rule[None], selection.slope * selection.offset[None, None])
            standardizer = self.workspace.blocks[d].standardizer
            encoders.append(Encoder(standardizer, [network], Layer.from_matrix(np.eye(len(rule))), to_logits))
        return encoders


def _select_feature_count(
    scores: np.ndarray, counts: Sequence[int], likelihood: Likelihood, is_present: np.ndarray
) -> Selection:
    """Select the sparsest of (n_counts, n_rules, m, K) validation `scores` that is within tolerance of the best."""
    slopes, offsets, logits = calibrate_candidates(scores.reshape(-1, *scores.shape[2:]), likelihood, is_present)
    ratios = likelihood.compute_log_likelihood_ratio(logits)
    best = select_simplest_within_tolerance((ratio, index) for index, ratio in enumerate(ratios))
    index, rule = divmod(best, scores.shape[1])
    factor = compute_shrinkage_factor(likelihood, logits[best])
    return Selection(counts[index], rule, factor * slopes[best], offsets[best], factor * logits[best], ratios[best])
