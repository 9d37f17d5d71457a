"""Kernel PCA of each modality at the points of Deep MKL's search, fitted on each split's training samples.

References
----------
Schölkopf B, Smola A, Müller KR (1997). Kernel principal component analysis. ICANN'97, 583–588.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from omicsint._model_selection.splits import Splits
from omicsint.kernels._gram import GramNormalization, Supervision
from omicsint.kernels._kernel_map import KernelMap
from omicsint.kernels._landmarks import NystromApproximation
from omicsint.kernels._specification import BaseKernelSpec
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import make_supervisions

MAX_EXACT_SIZE = 800
"""With more samples than this, and few components, a randomised decomposition is much faster."""

Point = tuple[int, ...]
"""An index along each axis of a grid."""


class Components(NamedTuple):
    """For each of S splits, the k leading components of an (n, n) Gram matrix: `scores` is `gram @ coef + shift`."""

    coef: np.ndarray
    """(S, n, k), zero outside the split's training samples."""
    shift: np.ndarray
    """(S, 1, k)."""
    scores: np.ndarray
    """(S, n, k), zero for a sample that lacks the modality."""
    variances: np.ndarray
    """(S, 1, k), zero beyond the matrix's rank."""

    def select_leading(self, n_components: int) -> "Components":
        """Keep the leading components, scaled so that the training scores of the non-zero ones have mean variance 1."""
        variances = self.variances[..., :n_components]
        rank = (variances > 0).sum(-1, keepdims=True)
        factor = np.sqrt(rank / np.where(rank, variances.sum(-1, keepdims=True), 1))
        coef, shift, scores = (array[..., :n_components] * factor.astype(array.dtype) for array in self[:3])
        return Components(coef, shift, scores, variances * factor**2)


def fit_kernel_pca(gram: np.ndarray, present: np.ndarray, subsets: list[np.ndarray], n_components: int) -> Components:
    """Decompose `gram` on each of `subsets`, restricted to the indices `present`, and project all of `present`."""
    coef, scores = (np.zeros((len(subsets), len(gram), n_components)) for _ in range(2))
    shift, variances = np.zeros((2, len(subsets), 1, n_components))
    for split, subset in enumerate(subsets):
        rows = np.intersect1d(subset, present)
        if len(rows) < 2:
            continue
        train_gram = gram[np.ix_(rows, rows)]
        means = train_gram.mean(0)
        threshold = 1e-7 * train_gram.trace()  # Smaller eigenvalues are rounding error of the float32 features.
        train_gram -= means + means[:, None] - means.mean()
        values, vectors = _compute_eigenpairs(train_gram, min(n_components, len(rows) - 1))
        rank = int((values > threshold).sum())
        vectors = vectors[:, :rank]
        # An axis's sign is arbitrary. Fixing it makes the fit invariant to the order of the features.
        signs = np.where((vectors**3).sum(0) < -1e-9, -1, 1)
        coef[split, rows, :rank] = (vectors - vectors.mean(0)) * signs / np.sqrt(values[:rank])
        shift[split] = -means @ coef[split, rows]
        variances[split, 0, :rank] = values[:rank] / len(rows)
        scores[split, present] = (gram @ coef[split] + shift[split])[present]
        del train_gram, vectors  # Free them before the next split's are allocated.
    return Components(coef, shift, scores, variances)


def _compute_eigenpairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenvalues of a positive semi-definite matrix, descending, and their vectors."""
    if len(gram) > max(MAX_EXACT_SIZE, 10 * count):
        vectors, values, _ = randomized_svd(gram, count, n_iter=4, random_state=0)
        return values, vectors
    # LAPACK's search for a subset can return too few vectors when eigenvalues coincide, as a narrow kernel's do.
    values, vectors = eigh(gram, driver="evd")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


class KernelGrid:
    """Kernel PCA at points of the grid of the kernels' parameters. Kernels with the same candidates share an axis."""

    def __init__(self, specs: Iterable[BaseKernelSpec]) -> None:
        self.specs = {mod: list(group) for mod, group in groupby(specs, lambda spec: spec.builder.name)}
        labels = {
            mod: [tuple(kernel.describe() for kernel in spec.candidates) for spec in group]
            for mod, group in self.specs.items()
        }
        self.axes = list(dict.fromkeys(axis for axes in labels.values() for axis in axes))
        self._axis_indices = {mod: [self.axes.index(axis) for axis in axes] for mod, axes in labels.items()}
        self._fits: dict[tuple[str, Point], list[tuple[Components, list[GramNormalization]]]] = defaultdict(list)
        """By modality and candidates: one fit for all splits, or one for each if the kernels read labels."""

    def describe_point(self, point: Point) -> str:
        """Return the names and parameters of the kernels at `point`."""
        return "; ".join(axis[index] for axis, index in zip(self.axes, point, strict=True))

    def _get_candidate_indices(self, mod: str, point: Point) -> Point:
        return tuple(point[axis] for axis in self._axis_indices[mod])

    def get_specs(self, point: Point) -> list[BaseKernelSpec]:
        """Return all kernels, each with its one candidate at `point`."""
        return [
            spec.select_candidate(index)
            for mod, specs in self.specs.items()
            for spec, index in zip(specs, self._get_candidate_indices(mod, point), strict=True)
        ]

    def fit_components(self, mod: str, points: set[Point], context: FitContext, splits: Splits, count: int) -> None:
        """Fit `count` components of a modality in each split, in which any screen or scaling is fitted too."""
        specs = self.specs[mod]
        supervisions = make_supervisions(context, specs[0].builder, splits.train)
        choices = {self._get_candidate_indices(mod, point) for point in points}
        supervised = {
            choice
            for choice in choices
            if any(supervisions[0].is_used_by(spec.candidates[i]) for spec, i in zip(specs, choice, strict=True))
        }
        for supervision in None, *supervisions:
            subsets = splits.train if supervision is None else [supervision.indices]
            selected = choices - supervised if supervision is None else supervised
            for choice, gram, normalizations in _sum_grams(specs, selected, supervision):
                components = fit_kernel_pca(gram, specs[0].builder.present_indices, subsets, count)
                self._fits[mod, choice].append((components, normalizations))

    def _get_fits(self, mod: str, point: Point, count: int) -> list[tuple[Components, list[GramNormalization]]]:
        fits = self._fits[mod, self._get_candidate_indices(mod, point)]
        return [(components.select_leading(count), normalizations) for components, normalizations in fits]

    def get_scores(self, point: Point, count: int) -> np.ndarray:
        """Return the (D, S, n, count) scores of the training samples."""
        scores = [components.scores for mod in self.specs for components, _ in self._get_fits(mod, point, count)]
        return np.concatenate(scores, dtype=np.float32).reshape(len(self.specs), -1, *scores[0].shape[1:])

    def make_map(self, mod: str, point: Point, count: int) -> KernelMap:
        """Return a modality's components as functions of new samples, with the expansions of each fit adjacent."""
        expansions = []
        for components, normalizations in self._get_fits(mod, point, count):
            first, *remaining = (fitted.make_expansion(np.hstack(list(components.coef))) for fitted in normalizations)
            expansions += [replace(first, bias=first.bias + components.shift.ravel()), *remaining]
        return self.specs[mod][0].builder.make_map(expansions, len(expansions[0].bias))


class LowRankGrid(KernelGrid):
    """A grid with one point, for kernels that are tuned already, which is decomposed at low rank in one split."""

    def __init__(self, specs: Iterable[BaseKernelSpec], rank: int) -> None:
        super().__init__(specs)
        self.rank = rank
        self._landmark_maps: dict[str, KernelMap] = {}

    def fit_components(self, mod: str, points: set[Point], context: FitContext, splits: Splits, count: int) -> None:
        """Fit a modality's leading components, whose `coef` selects them from the outputs of the landmarks' map."""
        builder = self.specs[mod][0].builder
        (supervision,) = make_supervisions(context, builder, splits.train)
        kernels = [(spec.kernel, 1.0) for spec in self.specs[mod]]
        fitted = NystromApproximation.fit(builder, kernels, supervision, self.rank, context.rng)
        coef = np.eye(len(fitted.variances), count, dtype=np.float32)[None]
        components = Components(coef, np.zeros((1, 1, count)), fitted.scores @ coef, fitted.variances[None] @ coef)
        self._fits[mod, (0,) * len(kernels)] = [(components, [])]
        self._landmark_maps[mod] = fitted.kernel_map

    def make_map(self, mod: str, point: Point, count: int) -> KernelMap:
        ((components, _),) = self._get_fits(mod, point, count)
        return self._landmark_maps[mod].compose_affine(components.coef[0], np.zeros(count))


def _sum_grams(
    specs: list[BaseKernelSpec], choices: set[Point], supervision: Supervision | None
) -> Iterator[tuple[Point, np.ndarray, list[GramNormalization]]]:
    """Sum a modality's kernels for each choice of their candidates, comparing the samples once for all choices."""
    sums: dict[Point, Any] = dict.fromkeys(choices, 0)
    normalizations = defaultdict(list)
    for spec_index, spec in enumerate(specs):
        indices = sorted({choice[spec_index] for choice in choices})
        grams = spec.builder.iter_grams([spec.candidates[index] for index in indices], supervision)
        for index, (gram, normalization) in zip(indices, grams, strict=True):
            for choice in (choice for choice in choices if choice[spec_index] == index):
                sums[choice] += gram
                normalizations[choice].append(normalization)
    return ((choice, sums[choice], normalizations[choice]) for choice in choices)
