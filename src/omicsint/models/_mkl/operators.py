"""The kernels of MKL as operators of the engine. In shapes, S counts splits and n samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from omicsint._engine.operators import GramOperator, KernelOperator
from omicsint._runtime.backend import HOST, Array, get_namespace
from omicsint.kernels._functions import has_supervised_scaling
from omicsint.kernels._gram import GramMatrixBuilder, GramNormalization, Supervision
from omicsint.kernels._specification import BaseKernelSpec

SplitGrams = Sequence[tuple[Array, GramNormalization]]
"""A candidate's (n, n) matrix in each split, or only one if it reads no labels."""


@dataclass
class SumOperator:
    """The weighted sum of `operators`, which have one kernel each."""

    operators: Sequence[KernelOperator]
    weights: Sequence[float]

    @property
    def diagonal(self) -> Array:
        """(1, S, n)."""
        return sum(weight * operator.diagonal for operator, weight in zip(self.operators, self.weights, strict=True))

    def multiply(self, vectors: Array) -> Array:
        """Return the products of (1, S, l, n) `vectors` with the sum."""
        pairs = zip(self.operators, self.weights, strict=True)
        return sum(weight * operator.multiply(vectors) for operator, weight in pairs)


def iter_split_grams(spec: BaseKernelSpec, supervisions: Sequence[Supervision]) -> Iterator[SplitGrams]:
    """Yield each candidate's matrices. A screen or a scaling reads only the labels of its split's supervision."""
    if any(map(has_supervised_scaling, spec.candidates)):
        spec.builder.get_associations(supervisions)
    for is_supervised, group in groupby(spec.candidates, supervisions[0].is_used_by):
        kernels = list(group)
        iterators = [spec.builder.iter_grams(kernels, item) for item in (supervisions if is_supervised else [None])]
        yield from zip(*iterators, strict=True)


def make_operator(builder: GramMatrixBuilder, grams: SplitGrams) -> GramOperator:
    """Return a candidate's matrices in float32 on the builder's backend."""
    backend = builder.backend or HOST
    matrices = [backend.asarray(gram) for gram, _ in grams]
    xp = get_namespace(matrices[0])
    stack = matrices[0][None] if len(matrices) == 1 else xp.stack(matrices)
    return GramOperator(xp.astype(stack, xp.float32, copy=False)[None])


def iter_operators(spec: BaseKernelSpec, supervisions: Sequence[Supervision]) -> Iterator[GramOperator]:
    """Yield each candidate's operator."""
    return (make_operator(spec.builder, grams) for grams in iter_split_grams(spec, supervisions))
