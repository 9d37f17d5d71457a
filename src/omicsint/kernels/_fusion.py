"""The unsupervised weighted sum of kernels, its leading eigenvectors, and the features' importance for those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from omicsint._data.cohort import Cohort
from omicsint._data.preparation import describe_preparation
from omicsint._data.schema import Schema
from omicsint._data.standardizer import N_UNIT_VALUES
from omicsint._data.zeros import drop_failed_runs
from omicsint._errors import InputError
from omicsint._runtime.progress import make_progress_bar
from omicsint.kernels._functions import BrayCurtis, Clinical, Euclidean, Kernel, Precomputed, Products, Rows
from omicsint.kernels._gram import GramMatrixBuilder, center_gram
from omicsint.kernels._kernel_map import KernelExpansion
from omicsint.kernels._specification import BaseKernelSpec, make_specs

UNSUPERVISED_DEFAULTS: dict[str, Any] = {"width": 1.0, "degree": 2, "slope": 1.0}
"""The values that replace a kernel's default candidates where there is no label to tune them on."""

ModalityKernels = tuple[GramMatrixBuilder, list[tuple[float, KernelExpansion]]]


def resolve_default_candidates(kernel: Kernel) -> Kernel:
    """Return `kernel` with one value for each parameter."""
    defaults = {
        name: value
        for name, value in UNSUPERVISED_DEFAULTS.items()
        if isinstance(getattr(kernel, name, None), tuple) and getattr(kernel, name) == getattr(type(kernel), name)
    }
    features = None if kernel.features is None else np.atleast_1d(kernel.features).tolist()
    candidates = replace(kernel, features=features, **defaults).candidates()
    if len(candidates) > 1:
        problem = f"`kernels` holds a {type(kernel).__name__} with {len(candidates)} settings, and tuning needs labels."
        hint = "Give one value for each parameter, or list one kernel for each setting."
        raise InputError(problem, hint, parameter="kernels", value=kernel)
    return candidates[0]


class KernelFusion:
    """The base kernels of a fusion, fitted on the samples at `train`.

    `config` has `kernels` (by modality, with one value for each parameter), `normalize`, `robust`, and `prepare`:
    whether zeros are interpreted and samples normalised, as in a fit.
    """

    def __init__(self, cohort: Cohort, train: np.ndarray, config: Mapping[str, Any]) -> None:
        self._order = np.r_[train, np.setdiff1d(np.arange(len(cohort)), train)]
        blocks = {}
        self._training_blocks = {}
        if config["prepare"]:
            cohort = drop_failed_runs(cohort, np.isin(np.arange(len(cohort)), train))
        for mod, kernels in config["kernels"].items():
            is_precomputed = any(isinstance(kernel, Precomputed) for kernel in kernels)
            block = replace(cohort.blocks[mod], is_prepared=is_precomputed or not config["prepare"])
            self._training_blocks[mod] = block.take(train)
            blocks[mod] = Schema.fit(mod, self._training_blocks[mod], [])[0](mod, block)
        self._cohort = replace(cohort, blocks=blocks).take(self._order)
        training_cohort = self._cohort.take(np.arange(len(train)))
        self.specs: list[BaseKernelSpec] = []
        for mod, kernels in config["kernels"].items():
            options = {name: config[name] for name in ("robust", "normalize")}
            n_unit_values = N_UNIT_VALUES if config["prepare"] else 1  # As format 1 computed its stored kernels.
            builder = GramMatrixBuilder(training_cohort, [mod], n_unit_values=n_unit_values, **options)
            self.specs += make_specs(builder, kernels)

    def describe_preparation(self) -> list[str]:
        """Return the note templates on what was done to the values."""
        return describe_preparation(self._training_blocks, {mod: [] for mod in self._training_blocks})

    def compute_fused_kernel(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the kernels between all samples, in the cohort's order."""
        cohort = self._cohort
        fused = np.zeros((len(cohort),) * 2)
        for builder, templates in _iter_modalities(self.specs, weights):
            indices = np.flatnonzero(builder.input_transformer.get_present_mask(cohort))
            read_input = cache(partial(builder.input_transformer, cohort, indices))
            total = np.zeros((len(indices),) * 2)
            for weight, template in templates:
                training_values = builder.get_rows(template).values  # This also fits the imputation of raw values.
                rows = template.make_rows(read_input(standardized=template.kernel.standardised))
                if isinstance(template.kernel, Clinical):
                    rows = rows._replace(values=rows.values.clip(training_values.min(0), training_values.max(0)))
                if isinstance(template.kernel, Precomputed):
                    columns = builder.get_sample_columns(cohort.samples[indices])
                    rows = rows._replace(columns=columns, factors=np.ones(len(indices)))
                total += weight * _compute_summand(builder, template, builder.compare_rows(template, rows))
            fused[np.ix_(self._order[indices], self._order[indices])] += total
        return fused


def _iter_modalities(specs: Sequence[BaseKernelSpec], weights: np.ndarray) -> Iterator[ModalityKernels]:
    """Yield each modality's builder, with its kernels of positive weight."""
    for builder, pairs in groupby(zip(specs, weights, strict=True), lambda pair: pair[0].builder):
        yield builder, [(weight, builder.make_template(spec.kernel)) for spec, weight in pairs if weight > 0]


def _compute_summand(builder: GramMatrixBuilder, template: KernelExpansion, pairwise: Any) -> np.ndarray:
    """Return a normalised kernel, from the pairwise statistics of the training samples followed by any new ones."""
    matrix = builder.compute_matrix(template, pairwise)
    if isinstance(template.kernel, BrayCurtis) and builder.normalize == "cosine":
        center_gram(matrix, len(builder.present_indices))  # As in mixKernel, which takes cosines after centring.
    builder.normalize_gram(matrix, template)
    return matrix


def compute_eigenpairs(matrix: np.ndarray, count: int, *, max_dense_size: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenvalues, descending, and their vectors, each with its largest entry positive."""
    n = len(matrix)
    if n <= max(max_dense_size, 20 * count) or not matrix.any():
        values, vectors = eigh(matrix, subset_by_index=(n - count, n - 1), check_finite=False)
        if len(values) < count:  # LAPACK's search for a subset fails where eigenvalues coincide.
            values, vectors = (array[..., -count:] for array in eigh(matrix, driver="evd", check_finite=False))
    else:
        values, vectors = eigsh(matrix, count, which="LA", v0=np.random.default_rng(0).normal(size=n), tol=1e-10)
    vectors *= np.sign(vectors[np.abs(vectors).argmax(0), np.arange(count)])
    return values[::-1].copy(), vectors[:, ::-1].copy()


def compute_permutation_importance(
    specs: Sequence[BaseKernelSpec],
    weights: np.ndarray,
    fused: np.ndarray,
    vectors: np.ndarray,
    *,
    rng: np.random.Generator,
    progress: bool,
) -> dict[str, pd.Series]:
    """Return, by modality, the Crone-Crosby distance by which permuting a feature moves the span of `vectors`.

    For orthonormal U and V that is ‖UU' − VV'‖ / √2 = ‖V − UU'V‖. A modality's features share one permutation, so their
    scores do not depend on their order, and a category's indicators are permuted together.
    """
    builders = {spec.builder for spec in specs if not isinstance(spec.kernel, Precomputed)}
    if not builders:
        detail = "but a precomputed kernel has no features"
        raise InputError.from_value("importance", "permutation", "Omit it.", detail=detail)
    scores = {}
    n_features = sum(builder.source_features.nunique() for builder in builders)
    with make_progress_bar("Permuting features", progress, total=n_features) as bar:
        for builder, templates in _iter_modalities(specs, weights):
            if builder not in builders:
                continue
            indices = builder.present_indices
            order = rng.permutation(len(indices))
            codes, names = builder.source_features.factorize()
            permuters = [
                (weight, _make_permuter(builder, template, codes, order))
                for weight, template in templates
                if not isinstance(template.kernel, Precomputed)
            ]
            entries: Any = np.ix_(indices, indices) if len(order) < len(fused) else slice(None)
            distances = np.zeros(len(names))
            for code in range(len(names)):
                permuted = None
                for weight, compute_change in permuters:
                    change = compute_change(code)
                    if change is not None:
                        permuted = fused.copy() if permuted is None else permuted
                        permuted[entries] += weight * change
                if permuted is not None:
                    new_vectors = compute_eigenpairs(permuted, vectors.shape[1], max_dense_size=100)[1]
                    distances[code] = np.linalg.norm(new_vectors - vectors @ (vectors.T @ new_vectors))
                bar.update()
            scores[builder.name] = pd.Series(distances, names)
    return scores


def _make_permuter(
    builder: GramMatrixBuilder, template: KernelExpansion, codes: np.ndarray, order: np.ndarray
) -> Callable[[int], np.ndarray | None]:
    """Return a function from a feature's code to the change in one kernel when it is permuted, or None if none."""
    rows = builder.get_rows(template)
    pairwise = builder.compare_rows(template)
    original = _compute_summand(builder, template, pairwise)
    codes = codes if rows.columns is None else codes[rows.columns]

    def compute_change(code: int) -> np.ndarray | None:
        columns = np.flatnonzero(codes == code)
        feature = rows.select_columns(columns)
        feature_values = feature.read_values()
        if (feature_values == feature_values[0]).all():
            return None
        if not template.kernel.additive:
            values = rows.read_values()
            values[:, columns] = feature_values[order]
            updated = builder.compare_rows(template, Rows(values, None, None, np.ones(values.shape[1])))
        else:
            missing_mask = None if feature.missing_mask is None else feature.missing_mask[order]
            before = builder.compare_rows(template, feature)
            after = builder.compare_rows(template, Rows(feature.values[order], missing_mask, None, feature.factors))
            if isinstance(pairwise, Products):
                updated = Products(*map(np.add, map(np.subtract, pairwise, before), after))
            else:
                updated = pairwise - before + after
        return _compute_summand(builder, template, updated) - original

    return compute_change


def compute_gradient_importance(
    specs: Sequence[BaseKernelSpec], weights: np.ndarray, coef: np.ndarray
) -> dict[str, pd.Series]:
    """Return, by modality, the mean norm of the derivative of `fused[i] @ coef` with respect to each feature."""
    for spec in specs:
        is_differentiable = isinstance(spec.kernel, Euclidean)
        if not is_differentiable or not spec.builder.source_features.equals(spec.builder.features):
            subject = "categories" if is_differentiable else f"the {type(spec.kernel).__name__} kernel"
            detail = f"but there is no gradient for {subject} of modality {spec.builder.name!r}"
            raise InputError.from_value("importance", "gradient", "Use `importance='permutation'`.", detail=detail)
    scores = {}
    for builder, templates in _iter_modalities(specs, weights):
        gradients = [(template, _make_gradient(builder, template, weight * coef)) for weight, template in templates]
        squares = np.zeros((len(builder.present_indices), len(builder.features)))
        for component in range(coef.shape[1]):
            total = np.zeros_like(squares)
            for template, compute_gradient in gradients:
                total[:, slice(None) if template.columns is None else template.columns] += compute_gradient(component)
            squares += np.square(total, out=total)
        scores[builder.name] = pd.Series(np.sqrt(squares, out=squares).mean(0), builder.features)
        del gradients, squares, total  # Free them before the next modality's are allocated.
    return scores


def _make_gradient(
    builder: GramMatrixBuilder, template: KernelExpansion, coef: np.ndarray
) -> Callable[[int], np.ndarray]:
    """Return a function from a component to one kernel's (n_samples, n_features) term in its derivatives."""
    kernel: Any = template.kernel
    rows = builder.get_rows(template)
    pairwise = builder.compare_rows(template)
    matrix = builder.compute_matrix(template, pairwise)
    expansion = builder.normalize_gram(matrix.copy(), template).make_expansion(coef)
    norms = np.ones(len(matrix)) if expansion.norms is None else expansion.norms
    coef = expansion.coef / norms[:, None]
    # The derivative of k(x, z) is `d_inner` z + 2 `d_norm` x. Cosine normalisation adds a term along x.
    derivatives = kernel.compute_derivatives(pairwise, template.scale)
    d_inner, d_norm = (np.broadcast_to(derivative, matrix.shape) for derivative in derivatives)
    radial = 2 * d_norm @ coef
    if expansion.norms is not None:
        radial -= matrix @ coef * ((d_inner.diagonal() + 2 * d_norm.diagonal()) / norms**2)[:, None]

    def compute_gradient(component: int) -> np.ndarray:
        mixing = (d_inner * coef[:, component] + np.diag(radial[:, component])) / norms[:, None]
        return mixing @ rows.read_values() * rows.factors

    return compute_gradient
