"""Removal of the constant and duplicate kernels on which R fails, and expansion of its weights to all kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from omicsint._errors import ExecutionError, InputError
from omicsint._rbridge.session import RResponse

_CONSTANT_TOLERANCE = 1e-13  # For the range of the entries, relative to the largest
_DUPLICATE_TOLERANCE = 1e-6  # Relative to that range. Closer kernels are as singular to R as exact duplicates.


class RResult(NamedTuple):
    """(M,) kernel weights on the simplex, with the `versions` and `seconds` of the `RResponse`.

    `returned` holds R's values under R's names. Its "sent" holds the indices of the kernels that R received, to which
    R's own weights refer, and its "printed" the console output.
    """

    weights: np.ndarray
    returned: dict[str, Any]
    versions: dict[str, str]
    seconds: float


class ScreenedKernels(NamedTuple):
    """The (S, n, n) kernels for R, and for each original kernel the index of its representative, or -1 for none."""

    grams: np.ndarray
    representatives: np.ndarray

    def make_result(
        self, weights: np.ndarray, response: RResponse, returned: dict[str, Any], *, name: str, hint: str
    ) -> RResult:
        """Validate, clip and normalise R's `weights`, dividing each equally among the kernels that it represents."""
        weights = weights.ravel()
        if not np.isfinite(weights).all() or weights.max() <= 0:
            fault = "all zero" if np.isfinite(weights).all() else "not finite"
            raise ExecutionError(f"{name} returned weights that are {fault}.", hint)
        nonconstant = np.flatnonzero(self.representatives >= 0)
        _, first_indices, counts = np.unique(self.representatives[nonconstant], return_index=True, return_counts=True)
        expanded = np.zeros(len(self.representatives))
        expanded[nonconstant] = (np.maximum(weights, 0) / counts)[self.representatives[nonconstant]]
        returned = returned | {"sent": nonconstant[first_indices], "printed": response.console_output}
        return RResult(expanded / expanded.sum(), returned, response.versions, response.seconds)


def screen_kernels(
    grams: np.ndarray, *, merge_duplicates: bool = True, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> ScreenedKernels:
    """Symmetrise the kernels in float64, and drop constant and duplicate ones. `grams` is copied only if necessary.

    `transform` is the R routine's preprocessing of a kernel, after which both conditions are tested.
    """
    grams = np.asarray(grams, dtype=np.float64)
    if not all((gram == gram.T).all() for gram in grams):
        grams = (grams + grams.transpose(0, 2, 1)) / 2
    probe = np.sin(np.arange(1, grams.shape[1] + 1))  # Projections on it avoid a full comparison of every pair.
    projections = np.empty(grams.shape[:2])
    selected: list[int] = []
    representatives = np.full(len(grams), -1)
    for index, gram in enumerate(map(transform, grams)):
        entry_range = np.ptp(gram)
        if entry_range <= _CONSTANT_TOLERANCE * np.abs(gram).max():
            continue
        tolerance = _DUPLICATE_TOLERANCE * entry_range
        projections[index] = gram @ probe
        is_close = np.abs(projections[selected] - projections[index]).max(axis=1) <= tolerance * len(probe)
        for candidate in np.flatnonzero(is_close & merge_duplicates):
            if np.abs(transform(grams[selected[candidate]]) - gram).max() <= tolerance:
                representatives[index] = candidate
                break
        else:
            representatives[index] = len(selected)
            selected.append(index)
    if not selected:
        raise InputError("Every kernel is zero or constant, so none can be weighted.", "Check that the features vary.")
    return ScreenedKernels(grams if len(selected) == len(grams) else grams[selected], representatives)
