"""Checks of a modality's values: unreadable ones, zeros, raw counts, constant or missing features, and sentinels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._audit.context import AuditContext, BlockStatistics
from omicsint._audit.findings import Finding
from omicsint._data.cohort import Block, make_block
from omicsint._data.schema import Schema
from omicsint._data.zeros import SENTINEL_DISTANCE, SENTINELS, ZeroCoding, has_zeros
from omicsint._errors import InputError, Ref, format_count, format_names, get_template

OUTLIER_DISTANCE = 100
"""How far a value that is no sentinel must lie from the feature's other values, in units of their range."""
MIN_REFERENCE_VALUES = 8
DEPTH_HINTS = {
    True: "Fits normalise each sample for its depth.",
    False: f"Fits do not normalise it, and can learn the depth. Normalise it, for example with {Ref('pp.clr')}.",
}
"""By whether a fit normalises the modality."""


def read_block(mod: str, matrix: Any, samples: pd.Index, features: pd.Index, findings: list[Finding]) -> Block:
    """Return a modality in the order of its rows, with no features if unreadable. Append its faults to `findings`."""
    if samples.has_duplicates:
        repeated = samples[samples.duplicated()].unique()
        problem = f"{mod!r} repeats the sample names {format_names(repeated)}."
        hint = f"Give each row its own name, and tie a subject's samples together with {Ref('groups')}."
        hint += " Only the first of each was checked."
        findings.append(Finding("error", "repeated_names", problem, hint, repeated, mod))
    if features.has_duplicates:
        repeated = features[features.duplicated()].unique()
        problem = f"{mod!r} repeats the feature names {format_names(repeated)}."
        hint = "Give each feature its own name, or merge those that share one."
        hint += " `var_names_make_unique()` numbers them by position, which another file need not share."
        findings.append(Finding("error", "repeated_names", problem, hint, repeated, mod))
    try:
        if matrix is None:
            hint = f"Choose a {Ref('layer')}, or leave it out with {Ref('mods')}."
            raise InputError(f"Modality {mod!r} has no X.", hint)
        matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
        infinite = features[_find_infinite_columns(matrix)] if matrix.dtype.kind == "f" else []
        if len(infinite):
            listing = f"{format_count(len(infinite), 'feature')}, as after the log of zero: {format_names(infinite)}"
            problem = f"{mod!r} has infinite values in {listing}."
            hint = "Correct them, or make them NaN if they are missing."
            findings.append(Finding("error", "values", problem, hint, infinite, mod))
            matrix = matrix.copy()
            entries = matrix.data if sparse.issparse(matrix) else matrix
            entries[np.isinf(entries)] = np.nan
        block = make_block(mod, matrix, samples, features if features.is_unique else None)
        return replace(_interpret_zeros(mod, block, samples, findings), features=features)
    except ValueError as error:
        hint = "Its values were not checked further."
        findings.append(Finding("error", "values", get_template(error), hint, modality=mod))
        return Block(np.empty((len(samples), 0)), np.arange(len(samples)), features[:0])


def _interpret_zeros(mod: str, block: Block, samples: pd.Index, findings: list[Finding]) -> Block:
    """Return the block without the zeros that a fit does not take for measurements, and append findings on those."""
    zeros = ZeroCoding.fit(block)
    is_failed = zeros.find_failed_runs(block)
    if is_failed.any():
        names = samples[is_failed]
        problem = f"{mod!r} is all zero in {format_count(len(names), 'sample')}: {format_names(names, 3)}."
        hint = "Fits take such a row for a failed run, and the sample as lacking the modality. Check the assay."
        findings.append(Finding("warning", "failed_runs", problem, hint, names, mod))
        block = replace(block, row_indices=np.where(is_failed, -1, block.row_indices))
    if zeros.marks_missing_value and has_zeros(block):
        problem = f"The zeros in {mod!r} lie far below its other values."
        findings.append(Finding("note", "zeros", problem, "Fits take them for missing intensities.", modality=mod))
    return replace(zeros, sentinels=[]).mask_missing_values(block)  # `check_sentinel_values` names their features.


def is_normalized_in_fits(mod: str, block: Block) -> bool:
    """Return whether a fit with default settings normalises the modality's samples."""
    return Schema.fit_automatic_steps(mod, block).normalizer is not None


def _find_infinite_columns(matrix: Any) -> np.ndarray:
    if sparse.issparse(matrix):
        return np.unique(matrix.indices[np.isinf(matrix.data)])
    is_infinite = np.zeros(matrix.shape[1], dtype=bool)
    for chunk in iter_chunks(*matrix.shape):
        is_infinite |= np.isinf(matrix[chunk]).any(axis=0)
    return np.flatnonzero(is_infinite)


def check_values(context: AuditContext) -> Iterator[Finding]:
    """Report raw counts, constant features, and features or samples that are mostly missing."""
    for mod, block, statistics in context.iter_modalities():
        if statistics.is_count_data:
            low, high = np.nanquantile(statistics.depths, [0.05, 0.95])
            problem = f"{mod!r} looks like raw counts, and most samples' totals lie between {low:,.0f} and {high:,.0f}."
            is_normalized = is_normalized_in_fits(mod, block)
            severity = "warning" if high > 1.25 * low and not is_normalized else "note"
            yield Finding(severity, "raw_counts", problem, DEPTH_HINTS[is_normalized], modality=mod)
        sample_count = (block.is_present & context.mask).sum()
        is_mostly_missing = statistics.counts.sum(axis=0) < sample_count / 2
        filter_hint = f"{Ref('pp.filter_missing')} removes them."
        for check, mask, state, hint in (
            ("constant_features", ~statistics.is_variable & ~is_mostly_missing, "constant", "Models ignore them."),
            ("missing_values", is_mostly_missing, "missing in most samples", filter_hint),
        ):
            names = block.features[mask]
            if len(names) and sample_count > 1:
                predicate = f"{'is' if len(names) == 1 else 'are'} {state}: {format_names(names, 3)}"
                problem = f"{len(names):,} of {len(mask):,} features in {mod!r} {predicate}."
                yield Finding("warning" if mask.mean() > 0.5 else "note", check, problem, hint, names, mod)
        rates = statistics.missing_rates
        names = context.cohort.samples[rates > max(0.5, np.nanmedian(rates) + 0.25)]
        if len(names):
            listing = f"{format_count(len(names), 'sample')}: {format_names(names, 3)}"
            problem = f"Most values of {mod!r} are missing in {listing}."
            yield Finding("warning", "missing_values", problem, "Check whether their assay failed.", names, mod)


def check_sentinel_values(context: AuditContext) -> Iterator[Finding]:
    """Report features and covariates with entries that cannot be measurements. A long tail alone is not reported."""
    sources = list(context.iter_modalities())
    for name in context.covariates:
        if name in context.columns and context.columns[name].dtype.kind in "iuf":
            values = context.columns[name].to_numpy(float, na_value=np.nan)
            block = Block(values[:, None], np.where(np.isfinite(values), np.arange(len(values)), -1), pd.Index([name]))
            sources.append(("", block, BlockStatistics(block, np.where(context.mask, 0, -1), 1)))
    for mod, block, statistics in sources:
        outliers = _find_outliers(block, statistics, np.flatnonzero(context.mask))
        if outliers:
            values = np.unique(np.concatenate(list(outliers.values())))
            texts = format_names((f"{value:.7g}" for value in values), 3)
            location = f"{format_count(len(outliers), 'feature')} of {mod!r}" if mod else "a covariate"
            problem = f"Some entries are {texts}, far from all others, in {location}: {format_names(outliers, 3)}."
            is_masked = mod and np.isin(values, ZeroCoding.fit(block).sentinels).all()
            problem += " Fits take them as missing." if is_masked else " Fits may take them for measurements."
            hint = "Make them NaN if they are a code for missing, and otherwise correct them."
            yield Finding("warning", "gross_values", problem, hint, list(outliers), mod)


def _find_outliers(block: Block, statistics: BlockStatistics, indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return each feature's minimum or maximum, or both, where that is implausible. Only candidates are read again."""
    if not statistics.is_variable.any():
        return {}
    extrema = np.array([np.fmin.reduce(statistics.minima), np.fmax.reduce(statistics.maxima)])
    is_sentinel = np.zeros(extrema.shape, dtype=bool)
    for sentinel in SENTINELS:
        # Among many count features, one has the maximum 999 by chance. Others then have maxima near it.
        is_equal = extrema == sentinel
        if is_equal.any() and 2 * is_equal.sum() > (abs(extrema / sentinel - 1) < 0.5).sum():
            is_sentinel |= is_equal
    # Values of one sign can have any tail. Standardised ones can too, but it cannot exceed the modality's scale.
    scale = np.median(abs(extrema[:, statistics.is_variable]).max(axis=0))
    is_candidate = is_sentinel | ((extrema[0] < 0) & (extrema[1] > 0) & (abs(extrema) > OUTLIER_DISTANCE * scale))
    candidate_columns = np.flatnonzero(is_candidate.any(axis=0))
    outliers = {}
    for chunk in iter_chunks(len(candidate_columns), len(indices)):
        columns = candidate_columns[chunk]
        candidates = np.where(is_candidate[:, columns], extrema[:, columns], np.nan)
        reference = block.read_dense(indices, columns)
        reference[(reference == candidates[0]) | (reference == candidates[1])] = np.nan
        low, high = (ufunc.reduce(reference) for ufunc in (np.fmin, np.fmax))
        distances = np.array([low - candidates[0], candidates[1] - high])
        is_outlier = (distances > SENTINEL_DISTANCE * (high - low)) | ((candidates < 0) & (low >= 0))
        is_outlier &= is_sentinel[:, columns]
        is_outlier |= (distances > OUTLIER_DISTANCE * (high - low)) & (low < 0) & (high > 0)
        is_outlier &= (~np.isnan(reference)).sum(axis=0) >= MIN_REFERENCE_VALUES
        for index in np.flatnonzero(is_outlier.any(axis=0)):
            outliers[block.features[columns[index]]] = candidates[is_outlier[:, index], index]
    return outliers
