"""The `kernels` argument: building it from feature sets, and parsing it into named base kernels."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from omicsint._data.cohort import COVARIATES
from omicsint._errors import InputError, InputTypeError, Ref, format_names
from omicsint._validation import broadcast_to_modalities
from omicsint.kernels import _functions
from omicsint.kernels._functions import RBF, Clinical, Custom, Kernel
from omicsint.kernels._gram import GramMatrixBuilder

KERNELS_BY_NAME: dict[str, Kernel] = {
    "linear": _functions.Linear(),
    "rbf": RBF(),
    "polynomial": _functions.Polynomial(),
    "sigmoid": _functions.Sigmoid(),
    "bray_curtis": _functions.BrayCurtis(),
    "clinical": Clinical(),
    "precomputed": _functions.Precomputed(),
}
MAX_GRAM_ENTRIES = 10**9
"""The limit for all Gram matrices of a fit together: 8 GB."""


@dataclass
class BaseKernelSpec:
    """One kernel of the sum."""

    builder: GramMatrixBuilder
    name: str
    candidates: list[Kernel]

    @property
    def kernel(self) -> Kernel:
        """The first candidate, which after tuning is the only one."""
        return self.candidates[0]

    def select_candidate(self, index: int) -> Self:
        """Return a copy with only the candidate at `index`."""
        return replace(self, candidates=[self.candidates[index]])


def get_builders(specs: Sequence[BaseKernelSpec]) -> list[GramMatrixBuilder]:
    """Return the distinct builders, in order."""
    return list(dict.fromkeys(spec.builder for spec in specs))


def select_builder_kernels(
    specs: Sequence[BaseKernelSpec], weights: Iterable[float], builder: GramMatrixBuilder
) -> list[tuple[Kernel, float]]:
    """Return those of one builder's kernels that have a weight, with the weights normalised to sum to one."""
    pairs = [(spec.kernel, w) for spec, w in zip(specs, weights, strict=True) if spec.builder is builder and w]
    total = sum(weight for _, weight in pairs)
    return [(kernel, weight / total) for kernel, weight in pairs]


def parse_kernels(kernels: Any, mods: Sequence[str], default: Kernel) -> dict[str, list[Kernel]]:
    """Resolve `kernels`: a kernel, its name, a function, a list of those, or a mapping of those by modality.

    The covariates get the clinical kernel unless a mapping names them.
    """
    if not isinstance(kernels, Mapping):
        kernels = {mod: kernels for mod in mods if mod != COVARIATES or len(mods) == 1}
    return {
        mod: [Clinical() if mod == COVARIATES else default] if value is None else list(_iter_kernels(value))
        for mod, value in broadcast_to_modalities("kernels", kernels, mods).items()
    }


def _iter_kernels(value: Any) -> Iterator[Kernel]:
    if isinstance(value, list | tuple) and value:
        for item in value:
            yield from _iter_kernels(item)
    elif isinstance(value, str) and value in KERNELS_BY_NAME:
        yield KERNELS_BY_NAME[value]
    elif isinstance(value, Kernel):
        value.candidates()
        yield value
    elif callable(value) and not isinstance(value, type):
        yield Custom(value)
    else:
        hint = f"Give a kernel such as {Ref('RBF()')}, a function, or one of {format_names(KERNELS_BY_NAME, 20)}."
        raise InputError(f"`kernels` holds {value!r}.", hint, parameter="kernels", value=value)


def make_specs(builder: GramMatrixBuilder, kernels: Sequence[Kernel]) -> list[BaseKernelSpec]:
    """Give a modality's kernels unique names, and drop the pathways that have too few measured features."""
    specs: dict[str, BaseKernelSpec] = {}
    for kernel in filter(builder.has_enough_features, kernels):
        name = stem = kernel.name or type(kernel).__name__
        while name in specs:
            name = f"{stem} {int(name[len(stem) :] or 1) + 1}"
        specs[name] = BaseKernelSpec(builder, name, kernel.candidates())
    if not specs:
        problem = (
            f"No pathway has enough features in modality {builder.name!r}, which has "
            f"{format_names(builder.features, 3)}; the first pathway has {format_names(kernels[0].features or [], 3)}."
        )
        raise InputError(problem, "Use the same kind of names in both.", parameter="kernels")
    return list(specs.values())


def check_gram_size(n_samples: int, n_matrices: int, alternative: str) -> None:
    """Refuse Gram matrices of more than `MAX_GRAM_ENTRIES`, with `alternative` as the end of the hint."""
    n_entries = n_matrices * n_samples**2
    if n_entries > MAX_GRAM_ENTRIES:
        problem = f"{n_matrices:,} kernel matrices of {n_samples:,} samples need {8e-9 * n_entries:,.0f} GB"
        hint = f"Use fewer samples ({Ref('mask_obs')}) or kernels, or {alternative}."
        raise InputError(f"{problem}, and the limit is {8e-9 * MAX_GRAM_ENTRIES:.0f} GB.", hint)


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    r"""Read a GMT file: on each line a set's name, a description and its members, separated by tabs.

    Examples
    --------
    >>> import omicsint as oi
    >>> from pathlib import Path
    >>> _ = Path("sets.gmt").write_text("apoptosis\tna\tBAX\tCASP3\n")
    >>> oi.kernels.read_gmt("sets.gmt")
    {'apoptosis': ['BAX', 'CASP3']}
    """
    file_name = repr(os.fspath(path))
    make_error = partial(InputError, parameter="path", value=path)
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise make_error(f"{file_name} is not UTF-8 text.", "Save it as UTF-8, uncompressed.") from error
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        fields = [field.strip().strip('"') for field in line.split("\t")]
        if not any(fields):
            continue
        location = f"Line {number} of {file_name}"
        control = re.search(r"[\x00-\x1f]", "".join([fields[0], *fields[2:]]))
        if control:
            raise make_error(f"{location} has the control character {control[0]!r}.", "Save it as plain UTF-8.")
        if not fields[0] or not any(fields[2:]):
            raise make_error(f"{location} must hold a name, a description and members, separated by tabs.")
        if fields[0] in sets:
            raise make_error(f"{location} repeats the name {fields[0]!r}.", "Make the names unique.")
        sets[fields[0]] = list(dict.fromkeys(filter(None, fields[2:])))
    if not sets:
        raise make_error(f"{file_name} holds no sets.")
    return sets


def pathways(
    sets: str | os.PathLike[str] | Mapping[str, Sequence[str]], kernel: Kernel | None = None, *, min_features: int = 3
) -> list[Kernel]:
    """Return one kernel for each set of features.

    Parameters
    ----------
    sets
        A GMT file, or a mapping from a set's name to its features.
    kernel
        The kernel to copy for each set; by default `RBF(width=1)`.
    min_features
        A fit drops the sets with fewer measured features.

    Examples
    --------
    >>> import omicsint as oi
    >>> [kernel.features for kernel in oi.kernels.pathways({"apoptosis": ["BAX", "BCL2", "CASP3"]})]
    [['BAX', 'BCL2', 'CASP3']]
    """
    sets = sets if isinstance(sets, Mapping) else read_gmt(sets)
    template = RBF(width=1.0) if kernel is None else kernel
    if not isinstance(template, Kernel):
        raise InputTypeError.from_value("kernel", kernel, f"Give a kernel such as {Ref('RBF()')}.")
    if not sets or any(isinstance(members, str) for members in sets.values()):
        raise InputError("`sets` must map one or more names each to a list of features.", parameter="sets", value=sets)
    return [replace(template, features=list(sets[name]), name=str(name), min_features=min_features) for name in sets]
