"""Fitted kernels: the stored training samples, and the functions of new samples that are expanded on them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block, Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._runtime.backend import HOST, Array, ArrayBackend, get_backend, get_namespace, to_numpy
from omicsint._storable import storable
from omicsint.kernels._functions import Euclidean, Kernel, KernelFunction, Rows, attach_function


class KernelInput(NamedTuple):
    """An imputed (n, p) matrix. `missing_mask` marks the imputed entries; it is None if none is, or if they are raw."""

    values: Array
    missing_mask: Array | None = None

    def to_backend(self, backend: ArrayBackend) -> "KernelInput":
        """Return the arrays on `backend`."""
        return KernelInput(*(backend.asarray(array) for array in self if array is not None))


@storable("KernelInputTransformer")
@dataclass
class KernelInputTransformer:
    """Converts the samples of one modality, or of several concatenated ones, to a `KernelInput`."""

    standardizers: dict[str, Standardizer]
    means: dict[str, np.ndarray]
    """The imputation values for raw entries; empty if no kernel reads raw values."""

    def get_present_mask(self, cohort: Cohort) -> np.ndarray:
        """Return which samples have any of the modalities."""
        return np.any([cohort.get_block(mod).is_present for mod in self.standardizers], axis=0)

    def __call__(
        self,
        cohort: Cohort,
        samples: np.ndarray,
        *,
        standardized: bool,
        dtype: Any = "f4",
        backend: ArrayBackend = HOST,
    ) -> KernelInput:
        """Return NumPy arrays of values that `backend` has standardised, in `dtype`; or of raw values in float64."""
        parts = []
        for mod, standardizer in self.standardizers.items():
            block = cohort.blocks.get(mod)
            shape = len(samples), len(standardizer.sd)
            if block is None:
                parts.append(
                    KernelInput(
                        np.zeros(shape, dtype if standardized else float),
                        np.ones(shape, bool) if standardized else None,
                    )
                )
            elif standardized:
                values = to_numpy(standardizer.transform_compact(block.to_backend(backend), samples, dtype=dtype))
                parts.append(KernelInput(values, _find_missing_entries(block, samples, values)))
            else:
                values = block.read_dense(samples)
                np.copyto(values, self.means[mod], where=np.isnan(values))
                parts.append(KernelInput(values))
        if len(parts) == 1:
            return parts[0]
        values = np.hstack([part.values for part in parts])
        if all(part.missing_mask is None for part in parts):
            return KernelInput(values)
        masks = [np.zeros(entries.shape, dtype=bool) if mask is None else mask for entries, mask in parts]
        return KernelInput(values, np.hstack(masks))


def _find_missing_entries(block: Block, samples: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Return the mask of the missing entries, or None. Each is standardised to 0, so only rows with a 0 are read."""
    bits = values.view(f"i{values.itemsize}")  # Comparing float16 numbers is slow.
    mask = None
    for chunk in iter_chunks(*values.shape):
        is_missing = not bits[chunk].all() and block.read_missing_mask(samples[chunk])
        if np.any(is_missing):
            mask = np.zeros(values.shape, dtype=bool) if mask is None else mask
            mask[chunk] = is_missing
    return mask


@storable("KernelExpansion")
@dataclass
class KernelExpansion:
    """The function x ↦ k(x, training samples) @ coef + bias.

    Centring, scaling and clipping the spectrum are linear in the kernel's row, so `coef` and `bias` absorb them.
    """

    kernel: Kernel
    columns: np.ndarray | None
    factors: np.ndarray
    scale: float
    norms: np.ndarray | None
    """With cosine normalisation, the training samples' √k(x, x)."""
    coef: np.ndarray
    bias: np.ndarray
    dtype: str = "float64"
    """The precision in which the samples are compared."""

    def make_rows(self, inputs: KernelInput) -> Rows:
        """Select and weight the kernel's features."""
        return Rows(*inputs, self.columns, self.factors, self.dtype)

    def has_metric_of(self, other: "KernelExpansion") -> bool:
        """Return whether `other` gets the same result from `compare_inputs`."""
        arrays: Any = (self.columns, other.columns), (self.factors, other.factors)
        are_euclidean = isinstance(self.kernel, Euclidean) and isinstance(other.kernel, Euclidean)
        return are_euclidean and self.dtype == other.dtype and all(np.array_equal(*pair) for pair in arrays)

    def compare_inputs(self, new: KernelInput, training: KernelInput | None = None) -> Any:
        """Return the pairwise statistics between `new` and `training`, which is `new` by default."""
        rows = self.make_rows(new)
        return self.kernel.compare_rows(rows, rows if training is None else self.make_rows(training))

    def compute_matrix(self, inputs: KernelInput) -> np.ndarray:
        """Return the unnormalised kernel among `inputs`."""
        return self.kernel.compute_matrix(self.compare_inputs(inputs), self.scale)

    def __call__(self, new: KernelInput, pairwise: Any) -> np.ndarray:
        """Return the (n_new, n_outputs) values of the function, given `compare_inputs` with the training samples."""
        matrix = self.kernel.compute_matrix(pairwise, self.scale)
        backend = get_backend(matrix)
        if self.norms is not None:
            samples = (KernelInput(*(array[[i]] for array in new if array is not None)) for i in range(len(matrix)))
            diagonal = np.array([self.compute_matrix(sample).item() for sample in samples])
            matrix /= backend.asarray(compute_cosine_norms(diagonal)[:, None] * self.norms)
        xp = get_namespace(matrix)
        return to_numpy(matrix @ xp.astype(backend.asarray(self.coef), matrix.dtype, copy=False)) + self.bias


def compute_cosine_norms(diagonal: np.ndarray) -> np.ndarray:
    """Return √k(x, x), or 1 for a sample at the origin."""
    return np.sqrt(np.where(diagonal > 1e-12, diagonal, 1))


@storable("KernelMap")
@dataclass
class KernelMap:
    """The sum of expansions on the same training samples."""

    input_transformer: KernelInputTransformer
    training_values: dict[bool, np.ndarray]
    """The training samples for each value of `Kernel.standardised` among the expansions."""
    training_missing_mask: np.ndarray | None
    """The imputed entries of `training_values[True]`, or None if there are none."""
    expansions: list[KernelExpansion]
    n_outputs: int

    def get_training_input(self, standardized: bool) -> KernelInput:
        """Return the standardised or the raw training samples."""
        return KernelInput(self.training_values[standardized], self.training_missing_mask if standardized else None)

    def __call__(self, cohort: Cohort, dtype: Any = float, backend: ArrayBackend = HOST) -> np.ndarray:
        """Return (n_samples, n_outputs); zero, the training samples' centre, where a sample lacks the modality.

        If all expansions are in float32, `backend` computes them.
        """
        backend = backend if all(expansion.dtype == "float32" for expansion in self.expansions) else HOST
        training = {key: self.get_training_input(key).to_backend(backend) for key in self.training_values}
        output = np.zeros((len(cohort), self.n_outputs), dtype)
        indices = np.flatnonzero(self.input_transformer.get_present_mask(cohort))
        width = max((max(len(values), values.shape[1] // 128) for values in self.training_values.values()), default=1)
        for chunk in iter_chunks(len(indices), width):
            samples = indices[chunk]
            inputs = {key: self.input_transformer(cohort, samples, standardized=key) for key in self.training_values}
            previous = None
            for expansion in self.expansions:
                standardized = expansion.kernel.standardised
                if previous is None or not expansion.has_metric_of(previous):
                    pairwise = expansion.compare_inputs(
                        inputs[standardized].to_backend(backend), training[standardized]
                    )
                output[samples] += expansion(inputs[standardized], pairwise)
                previous = expansion
        return output

    def compose_affine(self, matrix: np.ndarray, shift: np.ndarray) -> Self:
        """Return the function x ↦ self(x) @ matrix + shift."""
        expansions = [
            replace(expansion, coef=expansion.coef @ matrix, bias=expansion.bias @ matrix + shift * (index == 0))
            for index, expansion in enumerate(self.expansions)
        ]
        return replace(self, expansions=expansions, n_outputs=matrix.shape[1])

    def attach_functions(self, functions: dict[str, KernelFunction]) -> Self:
        """Return a copy whose `Custom` kernels have their functions, matched by name."""
        expansions = [replace(term, kernel=attach_function(term.kernel, functions)) for term in self.expansions]
        return replace(self, expansions=expansions)
