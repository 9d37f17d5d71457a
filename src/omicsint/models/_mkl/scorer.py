"""The replicate scorer of the method "evidence". It tunes once, and the replicates are the engine's splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax
from tqdm import tqdm

from omicsint._importance import margin
from omicsint._importance.replicates import BootstrapReplicate, Importances, ReplicateSampler
from omicsint._model_selection.splits import Splits
from omicsint._runtime.backend import ArrayBackend, to_numpy
from omicsint.kernels._functions import Euclidean, Kernel, Products
from omicsint.kernels._gram import GramMatrixBuilder, Supervision
from omicsint.kernels._kernel_map import KernelExpansion
from omicsint.kernels._specification import BaseKernelSpec
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import make_supervisions
from omicsint.models._mkl.evidence import search_kernels, select_used_candidates
from omicsint.models._mkl.machine import KernelMachine
from omicsint.models._mkl.operators import iter_split_grams, make_operator
from omicsint.preprocessing import Step

MAX_BATCH_SIZE = 10
MAX_BATCH_ENTRIES = 2**22
"""The matrices of one candidate for a batch of replicates have at most this many entries, unless there is only one."""


@dataclass(frozen=True)
class MachineScorer:
    """Computes margin scores from `machine`, each of whose `kernels` is a modality and the candidates in use."""

    machine: KernelMachine
    kernels: list[tuple[str, list[Kernel]]]
    screens: dict[str, Step]
    robust: bool
    normalize: str | None
    backend: ArrayBackend | None
    batch_size: int

    @classmethod
    def from_search(
        cls,
        context: FitContext,
        splits: Splits,
        specs: list[BaseKernelSpec],
        costs: Sequence[float],
        *,
        grid: bool,
        robust: bool,
    ) -> Self:
        """Tune the machine as a fit does."""
        machine, _ = search_kernels(context, splits, specs, costs, grid=grid, bar=tqdm(disable=True))
        kernels = [(spec.builder.name, spec.candidates) for spec in select_used_candidates(machine, specs)]
        batch_size = int(np.clip(MAX_BATCH_ENTRIES // len(context.target) ** 2, 1, MAX_BATCH_SIZE))
        builder = specs[0].builder
        return cls(machine, kernels, context.screens, robust, builder.normalize, builder.backend, batch_size)

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances."""
        terms = self._fit_replicates(sampler, replicates)
        for index, replicate in enumerate(replicates):
            paths = margin.InterpolationPaths(sampler.dataset.target, replicate, margin.N_FINITE_DIFFERENCE_PATHS)
            slopes = sum(compute_slopes(paths, builder, rows[index], replicate.rng) for builder, rows in terms.items())
            yield replicate.mask_importances(margin.compute_margin_scores(sampler, paths, np.asarray(slopes)))

    def _fit_replicates(
        self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]
    ) -> dict[GramMatrixBuilder, list[list[KernelExpansion]]]:
        """Return, for each builder and replicate, the expansions whose sum is its contribution up to a constant."""
        context = FitContext(sampler.dataset, self.screens, replicates[0].rng)
        train = [replicate.get_training_indices("margin") for replicate in replicates]
        builders = {}
        supervisions: dict[str, list[Supervision]] = {}
        for mod in dict(self.kernels):
            builders[mod] = GramMatrixBuilder(
                context.cohort, [mod], robust=self.robust, normalize=self.normalize, backend=self.backend
            )
            supervisions[mod] = [
                replace(item, support=replicate.feature_masks[mod] & (True if item.support is None else item.support))
                for item, replicate in zip(make_supervisions(context, builders[mod], train), replicates, strict=True)
            ]
        operators = []
        normalizations = []
        for mod, candidates in self.kernels:
            grams = list(iter_split_grams(BaseKernelSpec(builders[mod], mod, candidates), supervisions[mod]))
            operators.append([make_operator(builders[mod], candidate) for candidate in grams])
            normalizations.append([[fitted for _, fitted in candidate] for candidate in grams])
        is_present = [builders[mod].is_present for mod, _ in self.kernels]
        splits = Splits(train, [replicate.oob_indices for replicate in replicates])
        coefs = self.machine.fit_coefficients(operators, is_present, context.target, splits)
        terms: dict[GramMatrixBuilder, list[list[KernelExpansion]]] = {
            builder: [[] for _ in replicates] for builder in builders.values()
        }
        for (mod, _), fitted, coef in zip(self.kernels, normalizations, map(to_numpy, coefs), strict=True):
            for candidate, split in np.ndindex(coef.shape[:2]):
                terms[builders[mod]][split].append(fitted[candidate][split].make_expansion(coef[candidate, split].T))
        return terms


def compute_slopes(
    paths: margin.InterpolationPaths,
    builder: GramMatrixBuilder,
    expansions: list[KernelExpansion],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return one modality's term of the margin score's Q: exactly if it can, or else by finite differences."""
    if not all(isinstance(term.kernel, Euclidean) and term.norms is None for term in expansions):
        kernel_map = builder.make_map(expansions, len(expansions[0].bias))
        cohort = replace(builder.cohort, blocks={builder.name: builder.cohort.blocks[builder.name]})
        return margin.estimate_slopes(paths, lambda samples: softmax(kernel_map(samples), axis=1), cohort, rng)
    return np.sum([_compute_exact_slopes(paths, builder, term) for term in expansions], axis=0)


def _compute_exact_slopes(
    paths: margin.InterpolationPaths, builder: GramMatrixBuilder, term: KernelExpansion
) -> np.ndarray:
    """Differentiate by the chain rule. Every point and direction is a combination of samples, with known products."""
    assert isinstance(term.kernel, Euclidean)
    products = Products(*map(to_numpy, builder.compare_rows(term)))
    inner = np.zeros((len(builder.is_present),) * 2, dtype=products.inner.dtype)
    inner[np.ix_(builder.present_indices, builder.present_indices)] = products.inner
    points = paths.points.astype(inner.dtype)
    point_inner = points @ inner[paths.oob_indices]
    point_norms = (points * point_inner[:, paths.oob_indices]).sum(1)
    pairwise = Products(point_inner[:, builder.present_indices], point_norms, products.training_norms)
    by_inner, by_norm = term.kernel.compute_derivatives(pairwise, term.scale)
    weights = (paths.contrasts * builder.is_present[paths.oob_indices[paths.start_indices], None]) @ term.coef.T
    slopes = paths.differences.T @ (weights * by_inner) @ inner[np.ix_(builder.present_indices, paths.in_bag_indices)]
    norm_slopes = 2 * (weights * by_norm).sum(1)[:, None] * point_inner[:, paths.in_bag_indices]
    return slopes + paths.differences.T @ norm_slopes
