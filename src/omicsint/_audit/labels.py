"""Checks of the label: its spellings, its class sizes, and features that encode it or were selected with it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtri

from omicsint._arrays import subsample_features, subsample_rows
from omicsint._audit.association import ALPHA, find_label_features
from omicsint._audit.context import AuditContext
from omicsint._audit.findings import Finding
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.schema import Schema
from omicsint._data.standardizer import Standardizer
from omicsint._errors import format_count, format_names, get_template
from omicsint._targets.base import Target, count_subjects_per_stratum
from omicsint._targets.class_names import AMBIGUOUS_PLACEHOLDERS, find_placeholders
from omicsint._targets.classes import ClassTarget, require_classes

MIN_CLASS_SIZE = 10
IMBALANCE_RATIO = 4
MIN_PRESELECTION_FEATURES = 50
MAX_PRESELECTION_FEATURES = 300
MAX_PRESELECTION_SAMPLES = 2000
TRUNCATION_QUANTILE = 0.02
TRUNCATION_P_VALUE = 0.1
TRUNCATION_RATIO = 1 / 3
"""Statistics are truncated if that quantile has a p-value below that one, and is at least this times their median."""
MIN_NULL_FRACTION = 0.05
"""Half of the features that are unrelated to the label have p > 0.5. If a smaller fraction does, few are unrelated."""
PERMUTATION_COUNT = 500


def check_classes(context: AuditContext) -> Iterator[Finding]:
    """Report missing labels, and labels that no fit accepts."""
    if context.labels is None:
        return
    is_usable = context.mask & context.cohort.is_measured
    unlabelled = context.cohort.samples[is_usable & context.labels.isna().to_numpy()]
    if len(unlabelled):
        problem = f"The label is missing for {format_count(len(unlabelled), 'sample')}."
        yield Finding("note", "unlabelled", problem, "Fits only predict those.", unlabelled)
    indices = np.flatnonzero(is_usable & context.labels.notna().to_numpy())
    labels = context.labels.iloc[indices]
    try:
        ClassTarget.from_labels(labels).prepare_fit(np.arange(len(labels)))
    except ValueError as error:
        sizes = labels.value_counts()
        yield Finding("error", "class_size", get_template(error), affected=sizes.index[sizes == 1])
    else:
        try:
            subjects = None if context.subjects is None else context.subjects.iloc[indices]
            SupervisedDataset.from_labels(context.cohort.take(indices), labels, subjects)
        except ValueError as error:
            yield Finding("error", "subjects", get_template(error))


def check_spellings(context: AuditContext) -> Iterator[Finding]:
    """Report spellings of one class, and classes that may stand for a missing label."""
    if context.labels is None:
        return
    names = [name for name in context.labels[context.mask].unique() if isinstance(name, str)]
    placeholders = find_placeholders(names)
    spellings_by_key = defaultdict(list)
    for name in names:
        spellings_by_key["".join(name.casefold().split())].append(name)
    for key, spellings in spellings_by_key.items():
        if key in AMBIGUOUS_PLACEHOLDERS or spellings[0] in placeholders:
            problem = f"The label {format_names(spellings)} counts as a class."
            hint = "If it means that the class is unknown, make it NaN."
            yield Finding("warning", "label_spelling", problem, hint, spellings)
        elif len(spellings) > 1:
            problem = f"The classes {format_names(spellings)} differ only in case or spaces."
            yield Finding("warning", "label_spelling", problem, "If they are one, spell it one way.", spellings)


def check_class_sizes(context: AuditContext) -> Iterator[Finding]:
    """Report small or imbalanced classes."""
    dataset = context.dataset
    if not len(dataset):
        return
    unit = "sample" if context.subjects is None else "subject"
    target = require_classes(dataset.target)
    sizes = pd.Series(count_subjects_per_stratum(target.codes, dataset.groups), target.classes)
    small_sizes = sizes[(sizes > 1) & (sizes < MIN_CLASS_SIZE)].sort_values(kind="stable")
    if len(small_sizes):
        listing = ", ".join(f"{name!r} has {size}" for name, size in small_sizes.head().items())
        listing += " and so on" if len(small_sizes) > 5 else ""
        problem = f"Fewer than {MIN_CLASS_SIZE} {unit}s make a class's scores very uncertain: {listing}."
        hint = "Merge related classes, or read the intervals and not the scores."
        yield Finding("warning", "class_size", problem, hint, small_sizes.index)
    if sizes.max() >= IMBALANCE_RATIO * sizes.min() and sizes.min() > 1:
        names = [sizes.idxmax(), sizes.idxmin()]
        extent = f"from {sizes.max()} {unit}s in {names[0]!r} to {sizes.min()} in {names[1]!r}"
        problem = f"The classes are unequal, {extent}."
        hint = "Judge by balanced accuracy or AUC and not by accuracy, and keep the default `class_weight='balanced'`."
        yield Finding("warning" if sizes.max() >= 10 * sizes.min() else "note", "imbalance", problem, hint, names)


def check_label_features(context: AuditContext) -> Iterator[Finding]:
    """Report features that separate the classes significantly and so well that they may encode the label."""
    if not len(context.dataset):
        return
    indices, target = context.independent_samples
    level = ALPHA / max(sum(len(block.features) for block in context.readable_blocks.values()), 1)
    for mod, block, statistics in context.iter_modalities():
        exact, approximate = find_label_features(block, statistics, indices, target.codes, level)
        if len(exact):
            listing = f"{format_count(len(exact), 'feature')}: {format_names(exact)}"
            problem = f"The label, or a part of it, is in {mod!r} as {listing}. A model would only copy it."
            yield Finding("error", "label_in_features", problem, "Remove such features.", exact, mod)
        if len(approximate):
            listing = f"{format_count(len(approximate), 'single feature')} of {mod!r}: {format_names(approximate)}"
            problem = f"The classes are separated almost without error by {listing}. Strong markers do that."
            hint = "Make sure that the label was not defined from them, nor they from the label."
            yield Finding("warning", "label_in_features", problem, hint, approximate, mod)


def check_preselection(context: AuditContext) -> Iterator[Finding]:
    """Report a modality whose features seem to have been selected with the labels of all samples or of a split's side.

    A screen truncates the association statistics: even the weakest are significant, and near the median. A broad
    biological difference can make most features significant too, but its statistics extend down to zero.
    """
    independent_indices, independent_target = context.independent_samples
    for mod, block, statistics in context.iter_modalities():
        positions = np.flatnonzero(block.is_present[independent_indices])
        positions = subsample_rows(positions, MAX_PRESELECTION_SAMPLES, independent_target.get_strata())
        indices = independent_indices[positions]
        columns = np.flatnonzero(statistics.is_variable)
        columns = columns[subsample_features(block.features[columns], MAX_PRESELECTION_FEATURES)]
        target = ClassTarget(*np.unique(independent_target.codes[positions], return_inverse=True))
        if len(columns) < MIN_PRESELECTION_FEATURES or target.n_outputs < 2:
            continue
        # A difference in depth makes every feature significant too, so the values are normalised as in a fit.
        _, subsample = Schema.fit(mod, block.take(indices).select_features(columns), [])
        values = Standardizer.fit(subsample, robust=False)(subsample, slice(None))
        subsets = {"these samples": np.ones(len(target), dtype=bool), **_find_split_sides(context, indices, target)}
        chi2 = target.compute_association(values, np.array(list(subsets.values())))
        weakest, median = np.quantile(chi2, [TRUNCATION_QUANTILE, 0.5], axis=1)
        ratios = np.where(weakest > chdtri(target.n_outputs - 1, TRUNCATION_P_VALUE), weakest / median.clip(1e-9), 0)
        description, subset = list(subsets.items())[ratios.argmax()]
        has_few_nulls = (chi2[0] < chdtri(target.n_outputs - 1, 0.5)).mean() < MIN_NULL_FRACTION
        if ratios.max() >= TRUNCATION_RATIO and _exceeds_permutations(values[subset], target.take(subset), context.rng):
            problem = (
                f"The features of {mod!r} seem to have been chosen with the labels of {description}: there, even the "
                "weakest are significant. If so, any test on those samples is optimistic, cross-validation included."
            )
            hint = "Start from all features, or test only on other samples. If not, look for a shift of whole samples."
            yield Finding("warning", "preselected", problem, hint, context.cohort.samples[indices[subset]], mod)
        elif has_few_nulls and _exceeds_permutations(values, target, context.rng):
            problem = (
                f"Nearly all features of {mod!r} are associated with the label. A broad difference between the classes "
                "does that, but so does a batch, or a choice of features with these labels, which makes "
                "cross-validation optimistic."
            )
            yield Finding("note", "preselected", problem, modality=mod)


def _find_split_sides(context: AuditContext, indices: np.ndarray, target: ClassTarget) -> dict[str, np.ndarray]:
    """Return, by description, the mask of each binary column's majority value, which may be a training split."""
    masks = {}
    for name, column in context.columns.items():
        codes, levels = pd.factorize(column.iloc[indices])
        if len(levels) == 2:
            code = np.bincount(codes[codes >= 0]).argmax()
            if len(np.unique(target.codes[codes == code])) == target.n_outputs:
                masks[f"the larger of the two sets of samples that {name!r} defines"] = codes == code
    return masks


def _exceeds_permutations(values: np.ndarray, target: Target, rng: np.random.Generator) -> bool:
    """Return whether the statistics' first decile exceeds that of every permutation, which allows for correlation."""

    def compute_decile(permuted: Target) -> float:
        return float(np.quantile(permuted.compute_association(values, np.ones((1, len(values)), dtype=bool)), 0.1))

    observed = compute_decile(target) * (1 - 1e-6)
    return all(compute_decile(target.take(rng.permutation(len(target)))) < observed for _ in range(PERMUTATION_COUNT))
