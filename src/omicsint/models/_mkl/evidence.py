"""The method "evidence": the least-squares kernel machine on exact or low-rank kernels, as maps of new samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from omicsint._engine.operators import FeatureOperator, KernelOperator
from omicsint._engine.ridge_path import count_axes
from omicsint._model_selection.splits import Splits, subsample_stratified
from omicsint._runtime.backend import HOST, Array, to_numpy
from omicsint._targets.base import Target
from omicsint.kernels._functions import RBF, Kernel, get_scaling
from omicsint.kernels._gram import GramMatrixBuilder, Supervision
from omicsint.kernels._kernel_map import KernelExpansion, KernelMap
from omicsint.kernels._landmarks import fit_landmark_map
from omicsint.kernels._specification import BaseKernelSpec, get_builders, select_builder_kernels
from omicsint.kernels._weights import fuse_weights
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import make_supervisions
from omicsint.models._low_rank import MIN_REFIT_FRACTION, draw_tuning_subsample
from omicsint.models._mkl.machine import CandidateSearch, KernelMachine, KernelScores, RidgeSearch, compute_centers
from omicsint.models._mkl.operators import iter_operators, iter_split_grams, make_operator
from omicsint.models._mkl.settings import TuningResult, count_settings, make_search_table

WIDE_KERNELS = [RBF(3.0), RBF(3.0, scaling="sparse")]
NARROW_KERNELS = [RBF(0.4, scaling="sparse"), RBF(0.4), RBF(0.8, scaling="center")]
"""The default candidates. A scaling that reads labels costs a matrix in every split."""
SPARSER_KERNELS = [RBF(3.0, scaling="sparser")]
"""They are tried too in a modality of `MIN_SPARSER_FEATURES`, among which many are associated by chance."""
MIN_SPARSER_FEATURES = 10_000
FURTHER_KERNELS = [
    *RBF((0.8, 0.2)).candidates(),
    RBF(0.4, scaling="center"),
    RBF(3.0, scaling="soft"),
    RBF(0.8, scaling="sparse"),
]
"""All are tried if a narrow kernel beats the wide ones by `MIN_NARROW_GAIN` nats, or if there is only one split."""
MIN_NARROW_GAIN = 2.0
MAX_AXIS_ENTRIES = 2**22
"""At low rank, the machines are fitted on a subsample whose Krylov basis has at most this many entries."""
MIN_LOW_RANK_SAMPLES = 10_000
"""The lower bound of that subsample's size."""


@dataclass(frozen=True)
class DefaultRBF(RBF):
    """The default kernel, whose candidates are a few combinations of a scaling and a width."""

    def candidates(self) -> list[Kernel]:  # type: ignore[override]
        """Return plain RBF kernels, in the order in which they are tried."""
        return [*WIDE_KERNELS, *NARROW_KERNELS, *SPARSER_KERNELS, *FURTHER_KERNELS]


class EvidenceFit(NamedTuple):
    """A tuned machine, and each builder's contribution to its scores after a fit on all samples."""

    machine: KernelMachine
    tuned: TuningResult
    maps: dict[str, KernelMap]
    similarity: np.ndarray


def search_kernels(
    context: FitContext, splits: Splits, specs: list[BaseKernelSpec], costs: Sequence[float], *, grid: bool, bar: tqdm
) -> tuple[KernelMachine, TuningResult]:
    """Tune the machine on exact kernels."""
    count_settings(specs, grid=grid)
    bar.total = len(specs) + 1
    search = RidgeSearch(context.target, splits, context.fit_likelihood(splits), costs)
    builders = get_builders(specs)
    supervisions = {builder: make_supervisions(context, builder, splits.train) for builder in builders}
    scores = []
    for spec in specs:
        scores.append(_score_candidates(search, spec, supervisions[spec.builder], grid=grid))
        bar.update()
    result = search.fuse_kernels(scores)
    bar.update()
    machine = result.machine
    settings = [[spec.candidates[i] for spec, i in zip(specs, setting, strict=True)] for setting in result.settings]
    membership = [[spec.builder is builder for spec in specs] for builder in builders]
    return machine, TuningResult(
        specs=[spec.select_candidate(index) for spec, index in zip(specs, machine.selected, strict=True)],
        weights=machine.weights,
        value=result.cost,
        contributions=np.tensordot(membership, result.contributions, 1),
        table=make_search_table(settings, "C", costs, result.gains),
    )


def _score_candidates(
    search: RidgeSearch, spec: BaseKernelSpec, supervisions: list[Supervision], *, grid: bool
) -> KernelScores:
    """Score a kernel's candidates; of the default's, the further ones only if they may help."""
    candidates = CandidateSearch(search, spec.builder.is_present, grid)

    def add_candidates(indices: slice) -> None:
        candidates.add_candidates(iter_operators(replace(spec, candidates=spec.candidates[indices]), supervisions))

    if spec.candidates != DefaultRBF().candidates() or len(supervisions) == 1:
        add_candidates(slice(None))
        return candidates.average_machines()
    narrow = slice(len(WIDE_KERNELS), len(WIDE_KERNELS) + len(NARROW_KERNELS))
    n_first = narrow.stop + (len(SPARSER_KERNELS) if len(spec.builder.sd) >= MIN_SPARSER_FEATURES else 0)
    add_candidates(slice(n_first))
    if max(candidates.gains[narrow]) > max(candidates.gains[: narrow.start]) + MIN_NARROW_GAIN:
        add_candidates(slice(n_first, None))
    return candidates.average_machines()


def select_used_candidates(machine: KernelMachine, specs: Sequence[BaseKernelSpec]) -> list[BaseKernelSpec]:
    """Return `specs` with only the candidates that `machine` uses."""
    return [
        replace(spec, candidates=[spec.candidates[index] for index in machine.get_candidate_indices(m)])
        for m, spec in enumerate(specs)
    ]


def fit_exact_machine(
    context: FitContext, splits: Splits, specs: list[BaseKernelSpec], costs: Sequence[float], *, grid: bool, bar: tqdm
) -> EvidenceFit:
    """Tune the machine on `splits`, and fit it on all samples."""
    machine, tuned = search_kernels(context, splits, specs, costs, grid=grid, bar=bar)
    final = _make_final_split(np.arange(len(context.target)))
    supervisions = {builder: make_supervisions(context, builder, final.train) for builder in get_builders(specs)}
    operators = []
    normalizations = []
    for spec in select_used_candidates(machine, specs):
        grams = list(iter_split_grams(spec, supervisions[spec.builder]))
        operators.append([make_operator(spec.builder, candidate) for candidate in grams])
        normalizations.append([normalization for ((_, normalization),) in grams])
    coefs = machine.fit_coefficients(operators, [spec.builder.is_present for spec in specs], context.target, final)

    expansions: dict[GramMatrixBuilder, list[KernelExpansion]] = {builder: [] for builder in supervisions}
    for spec, *candidates in zip(specs, operators, normalizations, coefs, strict=True):
        for operator, normalization, coef in zip(*candidates, strict=True):
            bias = _compute_bias(operator, coef[None], spec.builder.is_present, context.target, final)
            expansion = normalization.make_expansion(_to_decisions(to_numpy(coef)[0].T))
            expansions[spec.builder].append(replace(expansion, bias=expansion.bias + bias))
    maps = {}
    for builder, terms in expansions.items():
        terms.sort(key=lambda term: get_scaling(term.kernel))  # Adjacent terms share their distances in prediction.
        maps[builder.name] = builder.make_map(terms, len(terms[0].bias))
    positions = [machine.get_candidate_indices(m).index(index) for m, index in enumerate(machine.selected)]
    stack = [to_numpy(row[position].matrices[0, 0]) for row, position in zip(operators, positions, strict=True)]
    del operators
    return EvidenceFit(machine, tuned, maps, fuse_weights(stack, method="statis").similarity)


def fit_low_rank_machine(
    context: FitContext,
    splits: Splits,
    specs: list[BaseKernelSpec],
    costs: Sequence[float],
    rank: int,
    *,
    grid: bool,
    bar: tqdm,
) -> EvidenceFit:
    """Select and weight exact kernels on a subsample. Then tune and fit on each builder's low-rank sum of them."""
    subsample, subsample_splits, subsample_specs = draw_tuning_subsample(context, splits, specs)
    machine, tuned = search_kernels(subsample, subsample_splits, subsample_specs, costs, grid=grid, bar=bar)
    stack = [
        to_numpy(
            next(iter_operators(spec, make_supervisions(subsample, spec.builder, subsample_splits.train))).matrices[
                0, 0
            ]
        )
        for spec in tuned.specs
    ]
    similarity = fuse_weights(stack, method="statis").similarity
    specs = [replace(best, builder=spec.builder) for best, spec in zip(tuned.specs, specs, strict=True)]
    weights = machine.weights
    del subsample_specs, tuned, stack

    features = _LowRankFeatures.fit(context, splits, specs, weights, rank)
    search = RidgeSearch(features.target, features.splits, context.fit_likelihood(splits), costs)
    pairs = zip(features.operators, features.is_present, strict=True)
    result = search.fuse_kernels(
        [CandidateSearch(search, mask).add_candidates([operator]).average_machines() for operator, mask in pairs]
    )
    if len(splits.validation[0]) >= MIN_REFIT_FRACTION * len(context.target):
        del features, pairs
        features = _LowRankFeatures.fit(
            context, _make_final_split(np.arange(len(context.target))), specs, weights, rank
        )
    builders = get_builders(specs)
    is_member = np.array([[spec.builder is builder for spec in specs] for builder in builders])
    weights = weights * ((result.machine.weights / (is_member @ weights)) @ is_member)
    table = make_search_table([[spec.kernel for spec in specs]], "C", costs, result.gains)
    tuned = TuningResult(specs, weights, result.cost, result.contributions, table)
    return EvidenceFit(result.machine, tuned, features.make_maps(result.machine), similarity)


@dataclass
class _LowRankFeatures:
    """Each builder's Nyström features of a subsample, which has the `target` and the one split in `splits`."""

    maps: dict[str, KernelMap]
    operators: list[FeatureOperator]
    is_present: list[np.ndarray]
    target: Target
    splits: Splits

    @classmethod
    def fit(
        cls, context: FitContext, splits: Splits, specs: list[BaseKernelSpec], weights: np.ndarray, rank: int
    ) -> "_LowRankFeatures":
        """Find the landmarks among all training samples of the one split in `splits`."""
        limit = max(MAX_AXIS_ENTRIES // count_axes(context.target), MIN_LOW_RANK_SAMPLES)
        train = subsample_stratified(splits.train[0], context.target.get_strata(), limit, context.rng)
        samples = np.union1d(train, splits.validation[0])
        subsample_splits = Splits([np.searchsorted(samples, train)], [np.searchsorted(samples, splits.validation[0])])
        features = cls({}, [], [], context.target.take(samples), subsample_splits)
        for builder in get_builders(specs):
            (supervision,) = make_supervisions(context, builder, splits.train)
            kernels = select_builder_kernels(specs, weights, builder)
            kernel_map = fit_landmark_map(builder, kernels, supervision, rank, context.rng)
            backend = builder.backend or HOST
            values = kernel_map(context.cohort.take(samples), np.float32, backend)
            is_present = builder.is_present[samples]
            # The engine's float32 products would lose digits to a large mean.
            mean = values.sum(0, dtype=float) / max(is_present.sum(), 1)
            np.subtract(values, mean.astype(np.float32), out=values, where=is_present[:, None])
            values = values if values.shape[1] else np.zeros((len(samples), 1), dtype=np.float32)
            ones = np.ones((1, 1, values.shape[1]), dtype=np.float32)
            features.maps[builder.name] = kernel_map.compose_affine(np.eye(len(mean), values.shape[1]), -mean)
            features.operators.append(FeatureOperator(backend.asarray(values), backend.asarray(ones)))
            features.is_present.append(is_present)
        return features

    def make_maps(self, machine: KernelMachine) -> dict[str, KernelMap]:
        """Fit `machine` on the training samples, and return each builder's contribution to its scores."""
        coefs = machine.fit_coefficients([[op] for op in self.operators], self.is_present, self.target, self.splits)
        maps = {}
        for name, operator, mask, coef in zip(self.maps, self.operators, self.is_present, coefs, strict=True):
            weight = _to_decisions(to_numpy(operator.to_feature_space(coef)).T)
            bias = _compute_bias(operator, coef, mask, self.target, self.splits)
            maps[name] = self.maps[name].compose_affine(weight, bias)
        return maps


def _make_final_split(samples: np.ndarray) -> Splits:
    return Splits([samples], [samples[:0]])


def _compute_bias(
    operator: KernelOperator, coef: Array, is_present: np.ndarray, target: Target, splits: Splits
) -> np.ndarray:
    """Return the bias that centres the decision values of (1, 1, K, n) coefficients on the training samples."""
    return -_to_decisions(compute_centers(to_numpy(operator.multiply(coef))[0], is_present, target, splits)[0])


def _to_decisions(scores: np.ndarray) -> np.ndarray:
    """Return (..., K) scores in float64. Two are replaced by their difference, which `to_class_scores` reverses."""
    return np.diff(scores.astype(float)) if scores.shape[-1] == 2 else scores.astype(float)
