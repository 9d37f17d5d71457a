"""Named matrices aligned by sample: the form in which every estimator receives its input."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from omicsint._arrays import iter_chunks, subsample_rows
from omicsint._errors import InputError, Ref, format_names
from omicsint._runtime.backend import HOST, Array, ArrayBackend, get_backend, get_namespace
from omicsint.preprocessing._matrix import check_magnitudes

COVARIATES = "covariates"
"""The name of the modality that clinical covariates form."""
Indexer = np.ndarray | slice


def format_category(value: object) -> str:
    """Return the same text for a category whether a table stored it as 2, 2.0 or "2"."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


@dataclass(frozen=True)
class Block:
    """One modality. Samples are selected through `row_indices`, so the user's matrix is neither copied nor changed."""

    values: Any
    """A dense or CSR matrix, with NaN for a missing value."""
    row_indices: np.ndarray
    """For each sample, its row of `values`, or -1 if it lacks the modality."""
    features: pd.Index
    levels: dict[str, list[str]] = field(default_factory=dict)
    """For each categorical feature, the categories that its codes stand for."""
    indicators: dict[str, str] = field(default_factory=dict)
    """For each indicator column, the categorical feature that it was derived from."""
    is_normalized: bool = False
    """Whether the user has normalised the samples, or declined that, so that a fit must not."""
    is_prepared: bool = False
    """Whether a fit must take the values as they are, as it must those that have been through a schema."""
    strata: np.ndarray | None = None
    """In a fit, each sample's stratum, by which subsamples are drawn."""

    def __post_init__(self) -> None:
        if self.strata is not None and len(self.strata) != len(self.row_indices):  # `replace` gave it other samples.
            object.__setattr__(self, "strata", None)

    @classmethod
    def from_array(cls, values: np.ndarray) -> Self:
        """Wrap a matrix without names or checks."""
        return cls(values, np.arange(len(values)), pd.RangeIndex(values.shape[1]))

    @property
    def is_present(self) -> np.ndarray:
        """Whether each sample has the modality."""
        return self.row_indices >= 0

    @property
    def backend(self) -> ArrayBackend:
        """The backend that holds `values`."""
        return HOST if sparse.issparse(self.values) else get_backend(self.values)

    def to_backend(self, backend: ArrayBackend) -> Self:
        """Return the block with a dense floating-point matrix on `backend`, where only `read_dense` reads it."""
        if backend == self.backend or sparse.issparse(self.values) or self.values.dtype not in (np.float32, np.float64):
            return self
        is_small_subset = 0 < self.is_present.sum() < len(self.values) / 2
        block = self.replace_measured_rows(self.get_measured_rows(), self.features) if is_small_subset else self
        return replace(block, values=backend.asarray(block.values))

    def read_dense(self, samples: Indexer = slice(None), columns: Indexer = slice(None)) -> Array:
        """Copy a submatrix to dense float64, with NaN for samples that lack the modality."""
        backend = self.backend
        rows = self.row_indices[samples]
        if sparse.issparse(self.values):
            entries = self.read_sparse(samples, columns).toarray()
        elif isinstance(columns, slice):
            entries = self.values[backend.asarray(rows), columns]
        else:
            entries = self.values[tuple(map(backend.asarray, np.ix_(rows, columns)))]
        xp = get_namespace(entries)
        entries = xp.asarray(entries, dtype=xp.float64)
        if (rows < 0).any():
            entries[backend.asarray(rows < 0)] = np.nan
        return entries

    def iter_stored_rows(self) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield chunks of the samples that have the modality, and their rows as stored, which must not be modified."""
        samples = np.flatnonzero(self.is_present)
        samples = samples[np.argsort(self.row_indices[samples], kind="stable")]
        for chunk in iter_chunks(len(samples), self.values.size // max(self.values.shape[0], 1)):
            rows = self.row_indices[samples[chunk]]
            is_range = (np.diff(rows) == 1).all() and not sparse.issparse(self.values)
            yield samples[chunk], self.values[slice(rows[0], rows[-1] + 1) if is_range else rows]

    def read_sparse(self, samples: Indexer, columns: Indexer) -> Any:
        """Copy a submatrix of a sparse block to CSR. A sample that lacks the modality gets an arbitrary row."""
        rows = self.row_indices[samples]
        if isinstance(columns, slice) and columns == slice(None):
            return self.values[rows]
        # Without chunks, selecting a few columns of all samples would copy the whole matrix.
        chunks = list(iter_chunks(len(rows), self.values.nnz // self.values.shape[0])) or [slice(0)]
        return sparse.vstack([self.values[rows[chunk]][:, columns] for chunk in chunks], format="csr")

    def read_missing_mask(self, samples: Indexer = slice(None), columns: Indexer = slice(None)) -> np.ndarray:
        """Return booleans that are true where `read_dense` would return NaN."""
        indices = np.arange(len(self.row_indices))[samples]
        mask = np.zeros((len(indices), np.arange(len(self.features))[columns].size), dtype=bool)
        mask[~self.is_present[indices]] = True
        if self.values.dtype.kind == "f" and self.is_present.any():
            for chunk in iter_chunks(*mask.shape):
                mask[chunk] = np.isnan(self.read_dense(indices[chunk], columns))
        return mask

    def get_measured_rows(self) -> Any:
        """Return the rows of the samples that have the modality, dense or sparse as stored."""
        return self.values[self.row_indices[self.is_present]]

    def replace_measured_rows(self, values: Any, features: pd.Index) -> Self:
        """Return the block with a transformed `get_measured_rows()`."""
        rows = np.where(self.is_present, np.cumsum(self.is_present) - 1, -1)
        values = values.tocsr() if sparse.issparse(values) else values
        return replace(self, values=values, row_indices=rows, features=features)

    def take(self, samples: np.ndarray) -> Self:
        """Select samples."""
        strata = None if self.strata is None else self.strata[samples]
        return replace(self, row_indices=self.row_indices[samples], strata=strata)

    def subsample_present(self, limit: int) -> np.ndarray:
        """Return the indices of at most `limit` samples that have the modality: a seeded, stratified subsample."""
        return subsample_rows(np.flatnonzero(self.is_present), limit, self.strata)

    def select_features(self, columns: np.ndarray) -> Self:
        """Select features, which copies their values."""
        features = self.features[columns]
        levels = {name: categories for name, categories in self.levels.items() if name in features}
        return replace(self, values=self.values[:, columns], features=features, levels=levels)


@dataclass(frozen=True)
class Cohort:
    """Modalities over one list of samples. `has_names` is false if the samples are only numbered by position."""

    samples: pd.Index
    blocks: dict[str, Block]
    has_names: bool = True

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of samples, and the total number of features."""
        return len(self), sum(len(block.features) for block in self.blocks.values())

    @property
    def is_present(self) -> np.ndarray:
        """(n_samples, n_modalities) booleans."""
        masks = np.array([block.is_present for block in self.blocks.values()], dtype=bool)
        return masks.reshape(len(self.blocks), len(self)).T

    @property
    def is_measured(self) -> np.ndarray:
        """Whether each sample has any modality."""
        return np.asarray(self.is_present.any(axis=1))

    def get_block(self, name: str) -> Block:
        """Return a modality, or an empty block that every sample lacks."""
        return self.blocks.get(name) or Block(np.empty((0, 0)), np.full(len(self), -1), pd.Index([]))

    def take(self, samples: np.ndarray) -> Self:
        """Select samples."""
        blocks = {name: block.take(samples) for name, block in self.blocks.items()}
        return replace(self, samples=self.samples[samples], blocks=blocks)


def make_block(name: str, matrix: Any, samples: pd.Index, features: pd.Index | None = None) -> Block:
    """Check one modality, whose rows are `samples`. A row of NaN counts as lacking the modality."""
    levels: dict[str, list[str]] = {}
    if isinstance(matrix, pd.DataFrame):
        features = matrix.columns
        matrix, levels = _encode_categories(matrix)
    values = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"Modality {name!r} has shape {values.shape}.", "Give a matrix of samples by features.")
    features = pd.Index(range(values.shape[1]) if features is None else features).astype(str)
    if features.has_duplicates:
        duplicates = format_names(features[features.duplicated()].unique())
        raise InputError(f"Modality {name!r} repeats the feature names {duplicates}.", "Make them unique.")
    if values.dtype.kind not in "biuf":
        values = _parse_numbers(name, values, samples, features)
    rows = np.arange(len(samples))
    for chunk in iter_chunks(*values.shape) if values.dtype.kind == "f" else ():
        entries: Any = values[chunk]
        if np.isfinite(entries.data if sparse.issparse(entries) else entries).all():
            continue
        entries = entries.toarray() if sparse.issparse(entries) else entries
        for row, column in np.argwhere(np.isinf(entries))[:1]:
            location = f"feature {features[column]!r} in sample {str(samples[chunk][row])!r}"
            hint = "Correct it, or make it NaN if it is missing."
            raise InputError(f"Modality {name!r} has an infinite value for {location}.", hint)
        rows[chunk][np.isnan(entries).all(axis=1)] = -1
    try:
        check_magnitudes(values, features)
    except InputError as error:
        raise error.with_prefix(f"In modality {name!r}: ") from error
    return Block(values, rows, features, levels)


def _encode_categories(table: pd.DataFrame) -> tuple[np.ndarray, dict[str, list[str]]]:
    """Return a table as one array with codes for its categorical columns, and their categories."""
    if all(isinstance(dtype, np.dtype) for dtype in set(table.dtypes)):
        return table.to_numpy(), {}
    levels = {}
    columns = []
    for feature, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels[str(feature)] = [format_category(level) for level in column.cat.categories]
            columns.append(np.where(column.isna(), np.nan, column.cat.codes))
        else:
            columns.append(column.to_numpy(float if column.dtype.kind in "biuf" else object, na_value=np.nan))
    return np.column_stack(columns), levels


def _parse_numbers(name: str, values: np.ndarray, samples: pd.Index, features: pd.Index) -> np.ndarray:
    """Convert an array of objects or text to float64, or raise an error that locates the first invalid entry."""
    if values.dtype.kind not in "OUS":
        raise InputError(f"Modality {name!r} holds {values.dtype} values.", "Give real numbers.")
    numbers = pd.to_numeric(values.ravel().astype(object), errors="coerce").astype(np.float64).reshape(values.shape)
    for row, column in np.argwhere(np.isnan(numbers) & ~pd.isna(values))[:1]:
        location = f"feature {features[column]!r} in sample {str(samples[row])!r}"
        hint = "Give numbers, NaN for a missing value, and categories as covariates."
        raise InputError(f"Modality {name!r} has the text {str(values[row, column])!r} for {location}.", hint)
    return numbers


def align_blocks(indexed_blocks: Mapping[str, tuple[pd.Index, Block]], samples: pd.Index | None = None) -> Cohort:
    """Align modalities by sample name, over `samples` or else over all names in order of appearance."""
    indexes = {name: index for name, (index, _) in indexed_blocks.items()}
    for name, index in indexes.items():
        if index.has_duplicates:
            problem = f"Modality {name!r} repeats the sample names {format_names(index[index.duplicated()].unique())}."
            hint = f"Give each row its own name, and tie a subject's samples together with {Ref('groups')}."
            raise InputError(problem, hint)
    unnamed_sizes = {name: len(index) for name, index in indexes.items() if is_numbered(index)}
    if len(set(unnamed_sizes.values())) > 1:
        problem = f"The modalities {format_names(unnamed_sizes)} differ in size, and their samples are only numbered"
        raise InputError(f"{problem} 0, 1, 2, ..., so they would be matched by accident.", "Name the samples.")
    if samples is None:
        first, *others = indexes.values()
        samples = first.append(others).unique()
    blocks = {}
    for name, (index, block) in indexed_blocks.items():
        positions = index.get_indexer(samples)
        blocks[name] = replace(block, row_indices=np.where(positions >= 0, block.row_indices[positions], -1))
    return Cohort(samples, blocks)


def check_overlap(cohort: Cohort) -> None:
    """Refuse modalities that share no sample, which almost always means that the names are spelled differently."""
    mods = [name for name, block in cohort.blocks.items() if name != COVARIATES and block.is_present.any()]
    masks = np.array([cohort.blocks[name].is_present for name in mods]).reshape(-1, len(cohort))
    n_components, components = connected_components(masks @ masks.T, directed=False)
    if n_components > 1:
        indices = [list(components).index(component) for component in (0, 1)]
        first, second = (f"{mods[index]!r} ({format_names(cohort.samples[masks[index]], 2)})" for index in indices)
        raise InputError(
            f"The modalities {first} and {second} share no sample.", "Give a sample the same name in each."
        )


def is_numbered(index: pd.Index) -> bool:
    """Return whether the names are the default ones: 0, 1, 2 and so on."""
    return len(index) > 0 and str(index[0]) == "0" and index.astype(str).equals(pd.RangeIndex(len(index)).astype(str))
