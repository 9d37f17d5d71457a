"""Settings, each of which has one candidate of every kernel, and the table of their scores."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from omicsint._errors import InputError
from omicsint.kernels._functions import Kernel
from omicsint.kernels._specification import BaseKernelSpec

MAX_GRID_SIZE = 2000
MAX_DESCRIBED_KERNELS = 20


class TuningResult(NamedTuple):
    """The selected setting, and the table of all that were scored."""

    specs: list[BaseKernelSpec]
    """With one candidate each."""
    weights: np.ndarray | None
    """The weights of `specs`, or None if the SVM learns them."""
    value: float
    """The value of the regularisation parameter."""
    contributions: np.ndarray
    """(D, m, K) validation scores of the builders."""
    table: dict[str, np.ndarray]


def count_settings(specs: Sequence[BaseKernelSpec], *, grid: bool) -> int:
    """Return the number of settings that a search scores, and refuse a grid that has too many."""
    n_settings = prod(len(spec.candidates) for spec in specs) if grid else 1
    if n_settings > MAX_GRID_SIZE:
        detail = f"but the grid has {n_settings:,} settings, and the limit is {MAX_GRID_SIZE:,}"
        raise InputError.from_value("search", "grid", "Use `search='stepwise'`.", detail=detail)
    return n_settings


def make_search_table(
    settings: Sequence[Sequence[Kernel]], name: str, values: Sequence[float], gains: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns of `search_`, with a row for each setting and each value of the parameter `name`."""
    labels = ["; ".join(kernel.describe() for kernel in setting[:MAX_DESCRIBED_KERNELS]) for setting in settings]
    return {"kernels": np.repeat(labels, len(values)), name: np.tile(values, len(labels)), "gain": gains.ravel()}
