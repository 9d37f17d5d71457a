"""Tuning a published method's kernels and regularisation. Shapes are as in `search`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from tqdm import tqdm

from omicsint._model_selection.selection import select_simplest_within_tolerance
from omicsint._model_selection.splits import select_first_repeat
from omicsint.kernels._specification import BaseKernelSpec
from omicsint.kernels._weights import fuse_weights
from omicsint.models._mkl.machine import LEAST_SQUARES_COSTS, CandidateSearch, RidgeSearch
from omicsint.models._mkl.operators import iter_operators
from omicsint.models._mkl.search import KernelSearch, PerSplit
from omicsint.models._mkl.settings import TuningResult, count_settings, make_search_table

LEARNED_METHODS = ("simplemkl", "semkl", "dalmkl")
"""The methods that learn their weights jointly with the classifier."""


def tune_kernels(
    search: KernelSearch, specs: list[BaseKernelSpec], values: list[float], *, grid: bool, bar: tqdm
) -> TuningResult:
    """Score every combination of the candidates, or else each kernel's best, at each of the regularisation `values`."""
    bar.total = len(specs) + count_settings(specs, grid=grid)
    options = []
    for spec in specs:
        searched = spec if grid else _select_candidate(search, spec)
        options.append([(searched.select_candidate(i), grams) for i, grams in enumerate(search.iter_grams(searched))])
        bar.update()
    is_supervised = any(grams[0] is not grams[-1] for candidates in options for _, grams in candidates)
    n_stacks = len(search.splits) if is_supervised else 1

    def make_stacks(setting: Sequence[tuple[BaseKernelSpec, PerSplit]]) -> tuple[PerSplit, np.ndarray | None]:
        stacks = [np.array([grams[split] for _, grams in setting]) for split in range(n_stacks)]
        weights = _compute_fixed_weights(search.solver_params["method"], stacks[0])
        return stacks * (len(search.splits) // n_stacks), weights

    settings = list(product(*options))
    # A grid would take too long on all repeats of the cross-validation.
    splits, likelihood = select_first_repeat(search.splits, search.likelihood)
    grid_search = replace(search, splits=splits, likelihood=likelihood) if len(settings) > 1 else search
    gains = np.zeros((len(settings), len(values)))
    for row, setting in zip(gains, settings if gains.size > 1 else [], strict=False):
        stacks, weights = make_stacks(setting)
        row[:] = grid_search.score_path(stacks[: len(grid_search.splits)], weights, values)
        bar.update()
    best, value_index = select_simplest_within_tolerance((gain, index) for index, gain in np.ndenumerate(gains))
    stacks, weights = make_stacks(settings[best])
    contributions = search.predict_contributions(stacks, weights, values[value_index], specs)
    if gains.size == 1:
        gains = search.compute_gains(contributions.sum(0)[None])
    kernels = [[spec.kernel for spec, _ in setting] for setting in settings]
    table = make_search_table(kernels, search.parameter_name, values, gains)
    return TuningResult([spec for spec, _ in settings[best]], weights, values[value_index], contributions, table)


def _select_candidate(search: KernelSearch, spec: BaseKernelSpec) -> BaseKernelSpec:
    """Select by the validation likelihood of kernel ridge regression, which is faster than an SVM."""
    if len(spec.candidates) == 1:
        return spec
    ridge_search = RidgeSearch(search.target, search.splits, search.likelihood, LEAST_SQUARES_COSTS[1:-1])
    operators = iter_operators(spec, search.get_supervisions(spec.builder))
    (best,) = CandidateSearch(ridge_search, spec.builder.is_present).add_candidates(operators).options
    return spec.select_candidate(best.candidate_index)


def _compute_fixed_weights(method: str, stack: np.ndarray) -> np.ndarray | None:
    """Return the kernel weights of a method that fixes them before the SVM, or else None."""
    if method in LEARNED_METHODS:
        return None
    if method == "statis":
        return fuse_weights(stack, method="statis").weights
    return np.full(len(stack), 1 / len(stack))
