"""Gram matrices of the training samples: normalised, centred, positive semi-definite, and zero for absent samples."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._data.scaling import compute_split_factors, compute_spread_factors
from omicsint._data.standardizer import MAX_ROWS, N_UNIT_VALUES, Standardizer
from omicsint._errors import InputError, format_names, get_template
from omicsint._model_selection.splits import subsample_stratified
from omicsint._runtime.backend import HOST, Array, ArrayBackend, get_backend, get_namespace, to_numpy
from omicsint._targets.base import Target
from omicsint.kernels._functions import (
    BrayCurtis,
    Clinical,
    Euclidean,
    Kernel,
    Precomputed,
    Rows,
    get_scaling,
    has_supervised_scaling,
)
from omicsint.kernels._kernel_map import (
    KernelExpansion,
    KernelInput,
    KernelInputTransformer,
    KernelMap,
    compute_cosine_norms,
)

NORMALIZATIONS = ("trace", "cosine", None)
MIN_FLOAT16_FEATURES = 2**15
"""From this many features on, the training samples are stored in float16: the rounding averages out in a kernel."""
MAX_ASSOCIATION_SAMPLES = 20_000
"""At low rank, a supervised scaling is fitted on at most this many samples."""
MIN_FLOAT32_ENTRIES = 2**20
"""A map with fewer training entries predicts in float64, whose results depend less on the batch of new samples."""


@dataclass(frozen=True)
class Supervision:
    """The labels that a kernel may read: those of `target` at `indices`, on which a screen selected `support`."""

    target: Target
    indices: np.ndarray
    support: np.ndarray | None = None

    def is_used_by(self, kernel: Kernel) -> bool:
        """Return whether a candidate depends on these labels, through the screen or its scaling."""
        return self.support is not None or has_supervised_scaling(kernel)


@dataclass
class GramNormalization:
    """The fitted centring, clipping and scaling of a Gram matrix, with which a function of its rows is extended."""

    template: KernelExpansion
    present_indices: np.ndarray
    means: np.ndarray
    divisor: float
    eigenvectors: np.ndarray | None
    """Those that remain after clipping the spectrum."""

    def make_expansion(self, coef: np.ndarray) -> KernelExpansion:
        """Return the function that equals `gram @ coef` on the training samples, for (n, n_outputs) coefficients."""
        coef = coef[self.present_indices] / self.divisor
        if self.eigenvectors is not None:
            coef = self.eigenvectors @ (self.eigenvectors.T @ coef)
        coef = coef - coef.mean(0)
        return replace(self.template, coef=coef, bias=-self.means @ coef)


class GramMatrixBuilder:
    """The training samples of one modality, or of several concatenated ones, for any kernels and one target.

    `robust` and `n_unit_values` are passed to `Standardizer.fit`, and `normalize` is one of `NORMALIZATIONS`. NumPy
    computes the matrices in float64. If `backend` is set, it computes those of definite Euclidean kernels in float32.
    """

    def __init__(
        self,
        cohort: Cohort,
        mods: Sequence[str],
        *,
        robust: bool,
        normalize: str | None,
        n_unit_values: int = N_UNIT_VALUES,
        backend: ArrayBackend | None = None,
    ) -> None:
        self.backend = backend
        self.name = " + ".join(mods)
        self.normalize = normalize
        standardizers = {
            mod: Standardizer.fit(
                cohort.blocks[mod].to_backend(backend or HOST), robust=robust, n_unit_values=n_unit_values
            )
            for mod in mods
        }
        self.input_transformer = KernelInputTransformer(standardizers, {})
        self.sd = np.concatenate([standardizer.sd for standardizer in standardizers.values()])
        blocks = [cohort.blocks[mod] for mod in mods]
        self.features = blocks[0].features.append([block.features for block in blocks[1:]])
        self._indicators = {name: source for block in blocks for name, source in block.indicators.items()}
        self.source_features = self.features
        """The user's name for each feature: an indicator has that of its categorical feature."""
        if self._indicators:
            self.source_features = pd.Index([self._indicators.get(name, name) for name in self.features])
        self._get_parent_association: Callable[[], np.ndarray] | None = None
        self._set_cohort(cohort)

    def _set_cohort(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.is_present = self.input_transformer.get_present_mask(cohort)
        self.present_indices = np.flatnonzero(self.is_present)
        self._input_cache: dict[bool, KernelInput] = {}
        self._device_input: KernelInput | None = None
        self._association_cache: dict[bytes, np.ndarray] = {}
        self._products_cache: dict[str, Any] = {}

    def take_subsample(self, samples: np.ndarray, supervision: Supervision) -> Self:
        """Return a builder for `samples`, whose scalings are fitted to `supervision` of this builder's samples."""
        subsample = copy(self)
        subsample.input_transformer = replace(self.input_transformer)
        subsample._set_cohort(self.cohort.take(samples))
        subsample._get_parent_association = partial(self._get_chunked_association, supervision)
        return subsample

    def get_input(self, standardized: bool) -> KernelInput:
        """Return the rows of the samples that have the modality. For raw values, this fits the imputation."""
        if standardized not in self._input_cache:
            transformer = self.input_transformer
            if not standardized:
                blocks = {mod: self.cohort.blocks[mod] for mod in transformer.standardizers}
                transformer.means = {mod: Standardizer.fit(block, robust=False).mean for mod, block in blocks.items()}
            # Values that were standardised by their own moments cannot overflow float16.
            has_own_moments = len(self.present_indices) <= MAX_ROWS and not self._get_parent_association
            dtype = "f2" if len(self.sd) >= MIN_FLOAT16_FEATURES and has_own_moments else "f4"
            self._input_cache[standardized] = transformer(
                self.cohort, self.present_indices, standardized=standardized, dtype=dtype, backend=self.backend or HOST
            )
        return self._input_cache[standardized]

    def has_enough_features(self, kernel: Kernel) -> bool:
        """Return whether `kernel.min_features` were measured. If that is None, an unknown feature is an error."""
        if kernel.features is None:
            return True
        names = pd.Index([kernel.features] if isinstance(kernel.features, str) else kernel.features).unique()
        unknown = names[~names.isin(self.source_features)]
        if kernel.min_features is None and (len(unknown) or names.empty):
            raise self._make_error(f"A kernel names features that the modality lacks: {format_names(unknown)}.")
        return len(names) - len(unknown) >= max(kernel.min_features or 1, 1)

    def iter_grams(
        self, candidates: Sequence[Kernel], supervision: Supervision | None = None
    ) -> Iterator[tuple[Array, GramNormalization]]:
        """Yield the (n, n) matrix of each of one kernel's candidates, comparing the samples once for each scaling."""
        for _, (first, *remaining) in groupby(candidates, get_scaling):
            shared_template = self.make_template(first, supervision)
            pairwise = self._get_pairwise(shared_template)
            for kernel in first, *remaining:
                template = replace(shared_template, kernel=kernel)
                matrix = self.compute_matrix(template, pairwise)
                if self.normalize == "cosine" and isinstance(kernel, Precomputed):
                    problem = "A precomputed kernel lacks k(x, x) for new samples."
                    raise InputError(problem, "Use `normalize='trace'`.", parameter="normalize", value="cosine")
                normalization = self.normalize_gram(matrix, template)
                yield self._pad_gram(matrix), normalization

    def _get_pairwise(self, template: KernelExpansion) -> Any:
        """Return `compare_rows`. It is cached for the unsupervised scalings of all features, which cost the most."""
        if template.columns is not None or not isinstance(template.kernel, Euclidean):
            return self.compare_rows(template)
        key = f"{get_scaling(template.kernel)}, {template.dtype}"
        if key not in self._products_cache:
            self._products_cache[key] = self.compare_rows(template)
        return self._products_cache[key]

    def normalize_gram(self, matrix: Array, template: KernelExpansion) -> GramNormalization:
        """Normalise, centre and clip, in place, a matrix of the present samples followed by any new ones."""
        n = len(self.present_indices)
        training_gram = matrix[:n, :n]
        if self.normalize == "cosine":
            norms = compute_cosine_norms(to_numpy(matrix.diagonal()))
            matrix /= get_backend(matrix).asarray(norms * norms[:, None])
            template = replace(template, norms=norms[:n])
        means = to_numpy(center_gram(matrix, n))
        rounding_error = 1e-6 if means.dtype == np.float32 else 1e-12
        if float(abs(training_gram.diagonal()).mean()) <= rounding_error * np.abs(means).max():
            matrix[:] = 0
        eigenvectors = None if template.kernel.definite else self._clip_spectrum(training_gram)
        if eigenvectors is not None:
            matrix[n:, :n] = matrix[n:, :n] @ eigenvectors @ eigenvectors.T
            matrix[:n, n:] = matrix[n:, :n].T
        divisor = (self.normalize == "trace" and float(training_gram.diagonal().mean())) or 1.0
        matrix /= divisor
        return GramNormalization(template, self.present_indices, means, divisor, eigenvectors)

    def compute_raw_gram(self, kernel: Kernel) -> np.ndarray:
        """Return a candidate's (n, n) matrix for `fuse_weights`: clipped, but not normalised."""
        template = self.make_template(kernel)
        matrix = self.compute_matrix(template, self.compare_rows(template))
        if isinstance(kernel, BrayCurtis) or matrix.trace() <= 0:  # As in mixKernel, which centres a dissimilarity.
            center_gram(matrix, len(matrix))
        if not kernel.definite:
            self._clip_spectrum(matrix)
        return self._pad_gram(matrix)

    def make_map(self, expansions: Sequence[KernelExpansion], n_outputs: int) -> KernelMap:
        """Return the sum of `expansions` as a function of new samples, with the training values that it needs."""
        flags = sorted({expansion.kernel.standardised for expansion in expansions})
        values = {standardized: self.get_input(standardized).values for standardized in flags}
        missing_mask = self.get_input(True).missing_mask if True in values else None
        if values.get(True, np.empty(0)).size < MIN_FLOAT32_ENTRIES:
            expansions = [replace(expansion, dtype="float64") for expansion in expansions]
        return KernelMap(self.input_transformer, values, missing_mask, list(expansions), n_outputs)

    def make_template(self, kernel: Kernel, supervision: Supervision | None = None) -> KernelExpansion:
        """Return a candidate with its fitted columns and factors, as an expansion without coefficients."""
        columns, factors = self._fit_factors(kernel, supervision)
        scale = float(np.square(factors, dtype=float).sum()) or 1.0
        dtype = "float32" if self.backend and isinstance(kernel, Euclidean) and kernel.definite else "float64"
        return KernelExpansion(kernel, columns, factors, scale, None, np.empty(0), np.empty(0), dtype)

    def get_rows(self, template: KernelExpansion) -> Rows:
        """Return the training samples as a kernel reads them."""
        if self.backend is None or template.dtype == "float64":
            return template.make_rows(self.get_input(template.kernel.standardised))
        return template.make_rows(self._get_device_input())

    def _get_device_input(self) -> KernelInput:
        if self._device_input is None:
            self._device_input = self.get_input(True).to_backend(self.backend or HOST)
        return self._device_input

    def compare_rows(self, template: KernelExpansion, rows: Rows | None = None) -> Any:
        """Return the pairwise statistics among `rows`, which are the training samples by default."""
        rows = self.get_rows(template) if rows is None else rows
        try:
            return template.kernel.compare_rows(rows, rows)
        except ValueError as error:
            raise self._make_error(get_template(error)) from error

    def compute_matrix(self, template: KernelExpansion, pairwise: Any) -> np.ndarray:
        """Return the symmetric kernel matrix for the result of `compare_rows`."""
        matrix = template.kernel.compute_matrix(pairwise, template.scale)
        if template.kernel.definite:
            return matrix
        if np.abs(matrix - matrix.T).max() > 1e-4 * np.abs(matrix).max():
            raise self._make_error("A kernel is not symmetric: k(x, z) must equal k(z, x).")
        return (matrix + matrix.T) / 2

    def get_sample_columns(self, samples: pd.Index) -> np.ndarray:
        """Return the columns of `samples` in a precomputed kernel."""
        columns = self.features.get_indexer_for(samples.astype(str))
        if (columns < 0).any():
            names = format_names(samples[columns < 0])
            raise self._make_error(f"A precomputed kernel needs a feature for each sample, but has none for {names}.")
        return columns

    def _fit_factors(self, kernel: Kernel, supervision: Supervision | None) -> tuple[np.ndarray | None, np.ndarray]:
        """Return the columns that a candidate reads, or None for all, and their factors."""
        if isinstance(kernel, Precomputed):
            columns = self.get_sample_columns(self.cohort.samples[self.is_present])
            return columns, np.ones(len(columns))
        scaling = get_scaling(kernel)
        support = None if supervision is None else supervision.support
        if kernel.features is not None:
            support = self.source_features.isin(np.atleast_1d(kernel.features)) & (True if support is None else support)
        if not kernel.standardised:
            columns = np.arange(len(self.sd)) if support is None else np.flatnonzero(support)
            return columns, self._fit_range_factors(columns) if isinstance(kernel, Clinical) else np.ones(len(columns))
        if not has_supervised_scaling(kernel):
            if support is None:
                return None, compute_spread_factors(self.sd, scaling)
            return _select_nonzero(compute_split_factors(self.sd, scaling, np.empty(0), support))
        if supervision is None:
            hint = "Without labels, choose 'standard' or 'center'."
            raise InputError.from_value("scaling", scaling, hint, detail="which reads labels")
        (association,) = self.get_associations([supervision])
        return _select_nonzero(compute_split_factors(self.sd, scaling, association, support))

    def get_associations(self, supervisions: Sequence[Supervision]) -> list[np.ndarray]:
        """Return each feature's association with the target. Those that are not cached are computed in one pass."""
        if self._get_parent_association is not None:
            return [self._get_parent_association()] * len(supervisions)
        keys = [supervision.indices.tobytes() for supervision in supervisions]
        if not self._association_cache.keys() >= set(keys):
            subsets = np.array([np.isin(self.present_indices, supervision.indices) for supervision in supervisions])
            target = supervisions[0].target.take(self.present_indices)
            statistics = target.compute_association(self._get_device_input().values, subsets)
            self._association_cache |= dict(zip(keys, statistics, strict=True))
        return [self._association_cache[key] for key in keys]

    def _get_chunked_association(self, supervision: Supervision) -> np.ndarray:
        """Return the associations from a subsample of the cohort, which is read in chunks of features."""
        indices = np.intersect1d(supervision.indices, self.present_indices)
        if not len(indices):
            return np.zeros(len(self.sd))
        key = b"chunked" + indices.tobytes()
        if key in self._association_cache:
            return self._association_cache[key]
        target = supervision.target
        rows = subsample_stratified(indices, target.get_strata(), MAX_ASSOCIATION_SAMPLES, np.random.default_rng(0))
        chunks = (
            standardizer.transform_compact(self.cohort.blocks[mod], rows, chunk)
            for mod, standardizer in self.input_transformer.standardizers.items()
            for chunk in iter_chunks(len(standardizer.sd), len(rows) // 8)
        )
        subsets = np.ones((1, len(rows)), dtype=bool)
        statistics = [target.take(rows).compute_association(chunk, subsets)[0] for chunk in chunks]
        self._association_cache[key] = np.hstack(statistics)
        return self._association_cache[key]

    def _fit_range_factors(self, columns: np.ndarray) -> np.ndarray:
        """Return factors under which each covariate adds at most 1 / n_covariates to an L1 distance."""
        ranges = np.ptp(self.get_input(False).values[:, columns], axis=0)
        # Two indicators differ when a category does.
        weights = np.where(self.features[columns].isin(self._indicators), 0.5, 1)
        n_covariates = self.source_features[columns][ranges > 0].nunique()
        return weights / np.where(ranges > 0, ranges * n_covariates, np.inf)

    def _clip_spectrum(self, matrix: np.ndarray) -> np.ndarray | None:
        """Drop the negative eigenvalues in place. If there were any, return the eigenvectors that remain."""
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        if eigenvalues[0] >= -1e-8 * eigenvalues[-1]:
            return None
        if eigenvalues.sum() <= 0:
            problem = "A kernel is larger between samples than for a sample with itself, as distances are."
            raise self._make_error(problem, "Give similarities, such as exp(-distance ** 2).")
        eigenvectors = eigenvectors[:, eigenvalues > 0]
        matrix[:] = eigenvectors * eigenvalues[eigenvalues > 0] @ eigenvectors.T
        return eigenvectors

    def _pad_gram(self, matrix: Array) -> Array:
        if self.is_present.all():
            return matrix
        xp = get_namespace(matrix)
        indices = get_backend(matrix).asarray(np.cumsum(self.is_present) - 1).clip(0)
        mask = xp.astype(get_backend(matrix).asarray(self.is_present), matrix.dtype)
        padded = xp.take(matrix[indices], indices, axis=1)
        padded *= mask
        padded *= mask[:, None]
        return padded

    def _make_error(self, problem: str, hint: str = "") -> InputError:
        return InputError(f"In modality {self.name!r}: {problem}", hint, parameter="kernels")


def _select_nonzero(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns whose factor is not zero, or else the first, and their factors."""
    columns = np.flatnonzero(factors) if factors.any() else np.arange(1)
    return columns, factors[columns]


def center_gram(matrix: Array, n: int) -> Array:
    """Centre in place on the first `n` samples, and return their former column means."""
    means = matrix[:n].mean(0)
    matrix -= means
    matrix -= (means - means[:n].mean())[:, None]
    return means[:n]
