"""The IDA solver against a plain transcription of Theorem 1, and its gradient against finite differences."""

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from omicsint._engine.objective import IdaProblem, WeightedBasis
from omicsint._runtime.backend import to_numpy
from omicsint.models._ida import networks


def draw_outputs(widths, n_classes, n=60, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    shared = rng.normal(size=(n, 2))
    return [
        rng.normal(size=(n, o)) + 1.5 * rng.normal(size=(n_classes, o))[y] + 0.4 * shared @ rng.normal(size=(2, o))
        for o in widths
    ], y


def make_arguments(outputs, y, present=None, weights=None, asarray=torch.tensor):
    present = present or [np.ones(len(y), dtype=bool)] * len(outputs)
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    basis = WeightedBasis(asarray(np.eye(y.max() + 1)[y]), asarray(weights))
    return [asarray(output) for output in outputs], basis, [asarray(mask) for mask in present]


def solve_theorem_one(outputs, y, rho, present=None):
    """Return F, the sum of the eigenvalues, the association term and the loadings."""
    n_mods = len(outputs)
    n = len(y)
    rank = y.max()
    c1 = rho / n_mods
    c2 = 2 * (1 - rho) / (n_mods * (n_mods - 1)) if n_mods > 1 else 0
    present = present or [np.ones(n, dtype=bool)] * n_mods
    centred = [(h - h[m].mean(0)) * m[:, None] for h, m in zip(outputs, present, strict=True)]
    roots = []
    between = []
    for h in centred:
        values, vectors = np.linalg.eigh(h.T @ h / (n - 1))
        roots.append(vectors @ np.diag(values**-0.5) @ vectors.T)
        scatter = sum((y == k).sum() * np.outer(h[y == k].mean(0), h[y == k].mean(0)) for k in np.unique(y))
        between.append(roots[-1] @ scatter @ roots[-1] / (n - 1))

    def compute_cross_covariance(d, j):
        return roots[d] @ centred[d].T @ centred[j] @ roots[j] / (n - 1)

    gammas = [np.ones((h.shape[1], rank)) for h in outputs]
    eigenvalues = [0] * n_mods
    for _ in range(300):
        for d in range(n_mods):
            matrix = c1 * between[d]
            for j in set(range(n_mods)) - {d}:
                matrix = (
                    matrix
                    + c2 * compute_cross_covariance(d, j) @ gammas[j] @ gammas[j].T @ compute_cross_covariance(d, j).T
                )
            values, vectors = np.linalg.eigh(matrix)
            gammas[d] = vectors[:, -rank:]
            eigenvalues[d] = values[-rank:].sum()
    separation = c1 * sum(np.trace(g.T @ m @ g) for g, m in zip(gammas, between, strict=True))
    pairs = [(d, j) for d in range(n_mods) for j in range(d)]
    association = c2 * sum(np.square(gammas[d].T @ compute_cross_covariance(d, j) @ gammas[j]).sum() for d, j in pairs)
    return separation + association, sum(eigenvalues), association, [r @ g for r, g in zip(roots, gammas, strict=True)]


CASES = [((5,), 3, 0.5), ((4, 6), 2, 0.5), ((4, 6), 3, 0.9), ((5, 4, 7), 4, 0.5), ((4, 4, 4, 4), 3, 1.0)]


@pytest.mark.parametrize(("widths", "n_classes", "rho"), CASES)
@pytest.mark.parametrize("incomplete", [False, True])
def test_solver_matches_theorem_one(widths, n_classes, rho, incomplete, backend):
    outputs, y = draw_outputs(widths, n_classes)
    present = [np.arange(len(y)) % 7 != d for d in range(len(widths))] if incomplete else None
    value, eigenvalue_sum, association, loadings = solve_theorem_one(outputs, y, rho, present)
    problem = IdaProblem(*make_arguments(outputs, y, present, asarray=backend.asarray), rho=rho, ridge=0, tol=1e-14)
    assert float(problem.result.objective) == pytest.approx(value, abs=1e-9)
    # The paper's loss counts each pair of modalities twice.
    assert float(problem.result.objective) + association == pytest.approx(eigenvalue_sum, abs=1e-7)
    for actual, expected in zip(problem.compute_discriminants()[0], loadings, strict=True):
        assert subspace_angles(to_numpy(actual), expected).max() < 1e-4


@pytest.mark.parametrize(("widths", "n_classes", "rho"), CASES)
def test_gradient_matches_finite_differences(widths, n_classes, rho, backend):
    outputs, y = draw_outputs(widths, n_classes, n=20)
    present = [np.arange(len(y)) % 7 != d for d in range(len(widths))]
    _, *arguments = make_arguments(outputs, y, present, weights=np.linspace(0, 2, len(y)), asarray=backend.asarray)
    tensors = [torch.tensor(output, device=backend.device) for output in outputs]

    def compute_objective(*tensors):
        return networks.compute_objective(tensors, *arguments, rho=rho, ridge=0.05, tol=1e-16)

    assert torch.autograd.gradcheck(compute_objective, [t.requires_grad_() for t in tensors], atol=1e-6, rtol=1e-4)


def test_one_modality_is_linear_discriminant_analysis():
    outputs, y = draw_outputs((6,), 4)
    problem = IdaProblem(*make_arguments(outputs, y), rho=0.5, ridge=0)
    reference = LinearDiscriminantAnalysis(solver="eigen").fit(outputs[0], y).scalings_
    for column in range(3):
        assert (
            subspace_angles(problem.compute_discriminants()[0][0].numpy()[:, [column]], reference[:, [column]])[0]
            < 1e-6
        )


def test_weights_equal_repeated_samples():
    outputs, y = draw_outputs((4, 5), 3)
    copies = np.arange(len(y)) % 3 + (np.arange(len(y)) % 2)
    index = np.repeat(np.arange(len(y)), copies)
    weighted = IdaProblem(*make_arguments(outputs, y, weights=copies.astype(float)), rho=0.5, ridge=0.01)
    repeated = IdaProblem(*make_arguments([h[index] for h in outputs], y[index]), rho=0.5, ridge=0.01)
    assert float(weighted.result.objective) == pytest.approx(float(repeated.result.objective))


def test_batch_equals_separate_problems():
    problems = [make_arguments(*draw_outputs((4, 5), 3, seed=seed)) for seed in range(3)]
    stacked = [torch.stack([problem[0][d] for problem in problems]) for d in range(2)]
    _, (indicators, weights), present = problems[0]
    batched = IdaProblem(
        stacked, WeightedBasis(indicators.expand(3, -1, -1), weights.expand(3, -1)), present, rho=0.5, ridge=0.01
    ).result.objective
    separate = [float(IdaProblem(*problem, rho=0.5, ridge=0.01).result.objective) for problem in problems]
    np.testing.assert_allclose(batched, separate)


def test_objective_is_bounded_when_modalities_overlap_in_part():
    y = np.arange(40) % 2
    perfect = [y[:, None] + 1e-3 * np.random.default_rng(d).normal(size=(40, 3)) for d in range(2)]
    present = [np.arange(40) < 24, np.arange(40) >= 16]
    assert 0 < float(IdaProblem(*make_arguments(perfect, y, present), rho=0.5, ridge=0).result.objective) <= 1
