"""The choice between exact and low-rank kernels, and the subsample on which a low-rank fit tunes its kernels."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from omicsint._errors import InputError, Ref
from omicsint._model_selection.splits import Splits, subsample_stratified
from omicsint._runtime.memory import check_memory
from omicsint._targets.base import Target
from omicsint.kernels._functions import Precomputed
from omicsint.kernels._gram import Supervision
from omicsint.kernels._specification import MAX_GRAM_ENTRIES, BaseKernelSpec, check_gram_size
from omicsint.models._fit_context import FitContext

Rank = int | str | None

MAX_EXACT_SAMPLES = 5000
"""Exact kernels take minutes at this size, and their time grows with its square or faster."""
MIN_RANK = 200
MAX_RANK = 1000
MAX_SCORE_ENTRIES = 2 * 10**8
"""Between those bounds, the automatic rank limits the samples' scores to this many entries: 0.8 GB."""
MIN_REFIT_FRACTION = 0.05
"""A low-rank fit is repeated on all samples if at least this fraction was used for validation."""
TUNING_TRAIN_SIZE = 1500
TUNING_VALIDATION_SIZE = 1000
"""The sizes of the training and the validation set of the tuning subsample."""


def check_rank(rank: object) -> None:
    """Require `"auto"`, None or a number of landmarks."""
    is_integer = isinstance(rank, Integral) and int(rank) > 1
    if not (is_integer or rank is None or (isinstance(rank, str) and rank == "auto")):
        hint = f"Give 'auto', {Ref('None')} for exact kernels, or an integer of at least 2."
        raise InputError.from_value("rank", rank, hint)


def choose_rank(
    rank: Rank, specs: Sequence[BaseKernelSpec], target: Target, n_matrices: int, exact_only: str = ""
) -> int | None:
    """Return the number of landmarks for each modality, or None for exact kernels. Refuse a fit that exceeds memory.

    An exact fit would hold `n_matrices` Gram matrices at once. `exact_only` names any setting that needs exact kernels.
    """
    n = len(target)
    if any(isinstance(spec.kernel, Precomputed) for spec in specs):
        exact_only = "a precomputed kernel"
    elif (2 * len(specs) + 5) * min(n, TUNING_TRAIN_SIZE + TUNING_VALIDATION_SIZE) ** 2 > MAX_GRAM_ENTRIES:
        exact_only = f"weighting {len(specs):,} kernels"
    if exact_only or rank is None:
        setting = exact_only or Ref("rank", None)
        check_gram_size(n, n_matrices, f"avoid {setting}, which rules out a low-rank approximation")
    if exact_only and rank not in (None, "auto"):
        raise InputError.from_value("rank", rank, "Set `rank='auto'`.", detail=f"but {exact_only} needs exact kernels")
    is_small = n <= MAX_EXACT_SAMPLES and n_matrices * n**2 <= MAX_GRAM_ENTRIES
    if exact_only or rank is None or (rank == "auto" and is_small):
        check_memory(4 * 8 * n**2, f"Fitting exact kernels on {n:,} samples", "Set `rank`, or use fewer samples.")
        return None
    n_strata = int(target.get_strata().max()) + 1
    n_builders = len({spec.builder for spec in specs})
    auto_rank = max(np.clip(MAX_SCORE_ENTRIES // (n * n_builders), MIN_RANK, MAX_RANK), 2 * n_strata)
    n_landmarks = min(int(auto_rank if rank == "auto" else rank), n)
    if n_landmarks < n_strata:
        detail = f"but each of the {n_strata} classes needs a landmark"
        raise InputError.from_value("rank", rank, "Raise it.", detail=detail)
    hint = f"Lower `rank`, or use fewer samples ({Ref('mask_obs')})."
    check_memory(4 * n_landmarks * (n + 8 * n_landmarks), f"Fitting {n:,} samples at rank {n_landmarks:,}", hint)
    return n_landmarks


def estimate_peak_bytes(n_samples: int, n_mods: int, *, is_exact: bool) -> int:
    """Estimate the memory of a default fit's kernel matrices. `is_exact` rules out the low-rank approximation."""
    bytes_per_sample_pair = 8 * 5 * (2 * n_mods + 5)
    if is_exact or n_samples <= MAX_EXACT_SAMPLES:
        return bytes_per_sample_pair * n_samples**2
    score_bytes = 4 * min(n_samples * n_mods * MAX_RANK, MAX_SCORE_ENTRIES)
    return bytes_per_sample_pair * (TUNING_TRAIN_SIZE + TUNING_VALIDATION_SIZE) ** 2 + score_bytes


def select_first_split(splits: Splits) -> Splits:
    """Keep one split. Only a small cohort has more."""
    return Splits(splits.train[:1], splits.validation[:1])


def draw_tuning_subsample(
    context: FitContext, splits: Splits, specs: Sequence[BaseKernelSpec]
) -> tuple[FitContext, Splits, list[BaseKernelSpec]]:
    """Restrict the arguments, which have one split, to a stratified subsample small enough for exact kernels."""
    train = _draw_samples(context, splits.train[0], TUNING_TRAIN_SIZE)
    validation = _draw_samples(context, splits.validation[0], TUNING_VALIDATION_SIZE)
    samples = np.union1d(train, validation)
    supervision = Supervision(context.target, splits.train[0])
    builders = {spec.builder: spec.builder.take_subsample(samples, supervision) for spec in specs}
    return (
        replace(context, dataset=context.dataset.take(samples)),
        Splits([np.searchsorted(samples, train)], [np.searchsorted(samples, validation)]),
        [replace(spec, builder=builders[spec.builder]) for spec in specs],
    )


def _draw_samples(context: FitContext, indices: np.ndarray, limit: int) -> np.ndarray:
    """Draw `limit` of the sorted `indices`, and `limit // 10` more for each modality that fewer of those have."""
    strata = context.target.get_strata()
    drawn = subsample_stratified(indices, strata, limit, context.rng)
    for is_present in context.cohort.is_present.T:
        if is_present[drawn].sum() < limit // 10:
            additional = subsample_stratified(indices[is_present[indices]], strata, limit // 10, context.rng)
            drawn = np.union1d(drawn, additional)
    return drawn
