"""Conversion of an estimator's `X` to a cohort, and alignment of `y` and `groups` with it."""

from collections.abc import Mapping
from traceback import walk_stack
from typing import Any, Literal

import numpy as np
import pandas as pd

from omicsint._data.cohort import Cohort, align_blocks, is_numbered, make_block
from omicsint._errors import InputError, InputTypeError, format_names
from omicsint._targets.class_names import list_masked_labels, mask_placeholders, warn_of_placeholders


def as_cohort(X: Any) -> Cohort:
    """Check and align `X`. DataFrames are joined by sample name; other matrices must have the same rows."""
    if isinstance(X, Cohort):
        return X
    if isinstance(X, pd.DataFrame):
        return _split_columns(X)
    if not isinstance(X, Mapping) or not X or not all(isinstance(name, str) for name in X):
        problem = "`X` must be a mapping from modality name to matrix, or one DataFrame with 'modality:feature' columns"
        hint = "In a Pipeline, call `set_output(transform='pandas')`. For a MuData, use `omicsint.tl`."
        raise InputTypeError(f"{problem}; this is a {type(X).__name__}.", hint, parameter="X")
    table_names = [name for name, matrix in X.items() if isinstance(matrix, pd.DataFrame)]
    if len(table_names) == len(X):
        return align_blocks({name: (table.index, make_block(name, table, table.index)) for name, table in X.items()})
    if table_names:
        hint = "Give DataFrames for all modalities, or for none."
        raise InputError(f"Only {format_names(table_names)} in `X` have sample names.", hint, parameter="X")
    sizes = {name: np.shape(matrix)[0] if np.ndim(matrix) else 0 for name, matrix in X.items()}
    if len(set(sizes.values())) > 1:
        hint = "Give DataFrames, which are joined by sample name, or a row of NaN where a sample lacks a modality."
        raise InputError(f"The matrices in `X` differ in their numbers of rows: {sizes}.", hint, parameter="X")
    samples = pd.RangeIndex(max(sizes.values()))
    return Cohort(samples, {name: make_block(name, matrix, samples) for name, matrix in X.items()}, has_names=False)


def _split_columns(table: pd.DataFrame) -> Cohort:
    partitions = [str(column).partition(":") for column in table.columns]
    unprefixed = [mod for mod, colon, _ in partitions if not colon]
    if unprefixed or not partitions:
        problem = f"The columns of `X` must be called 'modality:feature', unlike {format_names(unprefixed)}."
        raise InputError(problem, parameter="X")
    mods, _, features = np.array(partitions, dtype=object).T
    blocks = {
        mod: make_block(mod, table.loc[:, mods == mod].set_axis(features[mods == mod], axis=1), table.index)
        for mod in dict.fromkeys(mods)
    }
    return Cohort(table.index, blocks)


def align_to_samples(values: Any, X: Any, cohort: Cohort, parameter: str) -> pd.Series:
    """Index `y` or `groups` by the cohort's samples: by name if both have names, and otherwise by position."""

    def make_error(problem: str, hint: str = "") -> InputError:
        return InputError(f"`{parameter}` {problem}.", hint, parameter=parameter)

    if isinstance(values, pd.Series) and cohort.has_names:
        names = values.index.astype(str)
        samples = cohort.samples.astype(str)
        if names.equals(samples) or (len(names) == len(samples) and _is_in_permutation_test()):
            return values.set_axis(cohort.samples)
        if names.is_unique and samples.isin(names).any():
            if not samples.isin(names).all():
                missing = format_names(samples[~samples.isin(names)])
                raise make_error(f"lacks the samples {missing}", "Add them, with NaN if unknown.")
            if isinstance(X, pd.DataFrame) and len(names) == len(samples) and is_numbered(names):
                problem = "is numbered in order and the rows of `X` are not, so it could be matched by row or by number"
                raise make_error(problem, f"Pass `{parameter}.to_numpy()` or `{parameter}.loc[X.index]`.")
            return values.set_axis(names).reindex(samples).set_axis(cohort.samples)
        if not is_numbered(names) and not is_numbered(samples):
            problem = (
                f"is indexed by {format_names(names, 3)}, which do not match the samples {format_names(samples, 3)}"
            )
            raise make_error(f"{problem} one to one", "Use the same names.")
    if np.ndim(values) != 1 or len(values) != len(cohort):
        raise make_error(f"has shape {np.shape(values)}, but there are {len(cohort)} samples")
    if (
        isinstance(X, Mapping)
        and cohort.has_names
        and not all(table.index.equals(cohort.samples) for table in X.values())
    ):
        raise make_error("must be a Series indexed by sample name, since the modalities have different rows")
    return pd.Series(values).set_axis(cohort.samples)


def _is_in_permutation_test() -> bool:
    """Return whether scikit-learn's `permutation_test_score` is the caller.

    It permutes a Series together with its index, and means it by position. Nothing in the arguments distinguishes that
    from the labels of other samples, which must be refused.
    """
    return any(frame.f_code.co_name == "_permutation_test_score" for frame, _ in walk_stack(None))


def align_labels_and_subjects(
    y: Any, groups: Any, X: Any, cohort: Cohort
) -> tuple[pd.Series, pd.Series | Literal[False] | None]:
    """Put the `y` and `groups` of a `fit` in the cohort's order. A placeholder in `y` becomes missing."""
    subjects = groups if groups is None or groups is False else align_to_samples(groups, X, cohort, "groups")
    labels = align_to_samples(y, X, cohort, "y")
    masked = mask_placeholders(labels)
    warn_of_placeholders(list_masked_labels(labels, masked))
    return masked, subjects


def argsort_sample_names(cohort: Cohort) -> np.ndarray:
    """Return the indices that sort the samples by name (s9 before s10)."""
    names = cohort.samples.astype(str).to_numpy(dtype=str)
    return np.lexsort((names, np.char.str_len(names)))
