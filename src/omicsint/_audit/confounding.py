"""Checks for confounders of the label: batches, covariates, subjects, missingness and depth."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from omicsint._audit import association
from omicsint._audit.association import ALPHA, has_rank_association, has_table_association, make_contingency_table
from omicsint._audit.context import AuditContext, BlockStatistics
from omicsint._audit.determinants import find_determining_columns, make_determinant_findings, parse_ordered_values
from omicsint._audit.findings import Finding
from omicsint._audit.values import DEPTH_HINTS, is_normalized_in_fits
from omicsint._data.cohort import Block
from omicsint._diagnostics.subject_identifiers import BATCH_PATTERN, is_subject_column_name, matches_column_name
from omicsint._errors import Ref, format_count, format_names

MIN_PURITY = 0.98
"""A column determines the label if its values' most frequent classes cover this fraction of the samples."""


def _parse_numbers(values: pd.Series, *, is_batch: bool) -> np.ndarray | None:
    """Return a column as numbers, or None if it is categorical. In a batch, numbers that recur are categories."""
    if values.nunique() <= 2 or (is_batch and values.nunique() <= values.count() / 3):
        return None
    return None if values.dtype.kind == "O" and values.nunique() <= 10 else parse_ordered_values(values)


def _is_pure(table: np.ndarray) -> bool:
    """Return whether the rows' largest entries hold `MIN_PURITY` of the total, also with equal column sums."""
    return all(counts.max(axis=1).sum() / counts.sum() >= MIN_PURITY for counts in (table, table / table.sum(axis=0)))


def check_columns(context: AuditContext) -> Iterator[Finding]:
    """Report batches that are associated with the label, and any column that all but determines it."""
    if context.labels is None or not len(context.dataset):
        return
    indices, target = context.independent_samples
    batches = {name for name in context.columns if matches_column_name(BATCH_PATTERN, name)} | set(context.batches)
    batches &= context.columns.keys()
    # These are tested as a separate family, so that a long clinical table does not reduce their significance level.
    prioritized = batches | set(context.covariates)
    associated = []
    columns = {name: column.iloc[indices] for name, column in context.columns.items()}
    reported = set()
    for name, values in columns.items():
        level = ALPHA / len(prioritized if name in prioritized else context.columns)
        numbers = _parse_numbers(values, is_batch=name in batches)
        if numbers is None:
            table = make_contingency_table(values, target.codes)
            if not has_table_association(table, level, context.rng):
                continue
            is_exact = _is_pure(table) and len(table) <= table.sum() / 2
            is_close = _is_pure(table.T)
        else:
            if not has_rank_association(numbers, target.codes, level, context.rng):
                continue
            block = Block.from_array(numbers[:, None])
            statistics = BlockStatistics(block, target.codes, target.n_outputs + 1)
            matches = association.find_label_features(block, statistics, block.row_indices, target.codes, level)
            is_exact, is_close = (len(features) > 0 for features in matches)
        if name in context.covariates and (is_exact or is_close):
            problem = f"The covariate {name!r} {'determines' if is_exact else 'nearly determines'} the label."
            condition = "it is known before the label is, and the label was not defined from it"
            hint = f"Leave it out of {Ref('covariates')}, unless {condition}."
            yield Finding("error" if is_exact else "warning", "label_in_covariates", problem, hint, [name])
            reported.add(name)
        if name in batches:
            example = "" if is_exact or numbers is not None else _describe_enrichment(values, target.get_labels())
            yield _make_batch_finding(name, example, is_declared=name in context.batches, is_exact=is_exact)
            reported.add(name)
        elif name not in context.covariates:
            associated.append(name)
    names = find_determining_columns(columns, target.codes, context.rng)
    yield from make_determinant_findings(
        {name: columns[name] for name in names if name not in reported}, context.labels
    )
    associated = [name for name in associated if name not in names]
    if associated:
        listing = f"{format_count(len(associated), 'other column')}: {format_names(associated, 8)}"
        problem = f"The label is associated with {listing}. A model may learn such a column instead."
        hint = f"Name any technical one with {Ref('batch')}, and use none that follows from the label as a covariate."
        yield Finding("note", "related_columns", problem, hint, associated)


def _describe_enrichment(values: pd.Series, labels: np.ndarray) -> str:
    """Describe the pair of a value and a class that has the largest Pearson residual, without the value."""
    table = pd.crosstab(values.astype(object).to_numpy(), labels)
    counts = table.to_numpy()
    expected = stats.contingency.expected_freq(counts)
    row, column = np.unravel_index(np.argmax((counts - expected) / np.sqrt(expected)), counts.shape)
    inside, outside = (totals[column] / totals.sum() for totals in (counts[row], counts.sum(axis=0) - counts[row]))
    label = table.columns[column]
    return f": {label!r} makes up {inside:.0%} of one batch and {outside:.0%} of the rest"


def _make_batch_finding(name: str, example: str, *, is_declared: bool, is_exact: bool) -> Finding:
    subject = f"The batch {name!r}" if is_declared else f"{name!r}, which may be a batch,"
    if is_exact:
        problem = f"{subject} determines the label: almost no batch has more than one class."
        problem += " No analysis can tell its effect from biology."
        hint = "Measure some samples of each class together, or test on an independent cohort."
    else:
        problem = f"{subject} predicts the label{example}. A model can score well by learning the batch."
        hint = f"Test on batches that the fit has not seen, with {Ref('groups', name)} or {Ref('mask_obs')}."
    return Finding("error" if is_declared and is_exact else "warning", "batch", problem, hint, [name])


def check_subjects(context: AuditContext) -> Iterator[Finding]:
    """Report subjects that the mask divides, or, without `groups`, columns that seem to identify subjects."""
    if context.subjects is not None:
        names = context.subjects[np.isin(context.groups, context.groups[context.mask]) & ~context.mask].unique()
        if len(names):
            listing = f"{format_count(len(names), 'subject')}, which biases a test upwards: {format_names(names)}"
            problem = f"{Ref('mask_obs')} divides the samples of {listing}."
            yield Finding("warning", "subjects", problem, "Keep each subject on one side.", names)
        return
    for name, column in context.columns.items():
        if name not in context.batches + context.covariates and _is_subject_column(context, name, column):
            counts = f"{column.count()} samples from {column.nunique()} subjects"
            problem = f"{name!r} looks like a subject's identifier, with {counts}."
            hint = f"If it is, pass {Ref('groups', name)} to every analysis, or scores will be optimistic."
            yield Finding("warning", "subjects", problem, hint, [name])


def _is_subject_column(context: AuditContext, name: str, column: pd.Series) -> bool:
    """Decide by its name, or by many small sets of samples that have one size or, beyond chance, one class each."""
    sizes = column.value_counts().to_numpy()
    sizes = sizes[sizes > 0]
    if len(sizes) < 3 or sizes.max() < 2 or matches_column_name(BATCH_PATTERN, name):
        return False
    if is_subject_column_name(name):
        return True
    if len(sizes) < 8 or sizes.mean() > 10 or column.dtype.kind not in "Oiu":
        return False
    modal_size = np.bincount(sizes).argmax()
    if column.dtype.kind == "O" and modal_size > 1 and (sizes == modal_size).mean() >= 0.9:
        return True
    is_labelled = context.cohort.samples.isin(context.dataset.cohort.samples)
    table = make_contingency_table(column[is_labelled], context.dataset.target.get_strata())
    table = table[table.sum(axis=1) > 1]
    table = table[:, table.any(axis=0)]
    level = ALPHA / len(context.columns)
    return len(table) >= 8 and _is_pure(table) and has_table_association(table, level, context.rng)


def check_missingness_and_depth(context: AuditContext) -> Iterator[Finding]:
    """Report a missing modality, a rate of missing entries or a sequencing depth that is associated with the label."""
    if not len(context.dataset):
        return
    indices, target = context.independent_samples
    blocks = context.cohort.blocks.items()
    absences = {mod: ~block.is_present[indices] for mod, block in blocks if not block.is_present[indices].all()}
    rates = {mod: statistics.missing_rates[indices] for mod, statistics in context.statistics.items()}
    rates = {mod: values for mod, values in rates.items() if (values > 0).any()}
    depths = {mod: summary.depths[indices] for mod, summary in context.statistics.items() if summary.is_count_data}
    level = ALPHA / max(len(absences) + len(rates) + len(depths), 1)

    def format_range(values: np.ndarray, spec: str) -> str:
        means = pd.Series(values, dtype=float).groupby(target.get_labels()).mean()
        return f"{means.max():{spec}} in {means.idxmax()!r} against {means.min():{spec}} in {means.idxmin()!r}"

    for mod, mask in absences.items():
        if has_table_association(make_contingency_table(mask, target.codes), level, context.rng):
            shares = format_range(mask, ".0%")
            problem = f"Lacking {mod!r} predicts the label: the share of samples without it is {shares}."
            hint = "The classes may have been collected differently. Compare with a fit on the samples that have it."
            yield Finding("warning", "missing_modality", problem, hint, context.cohort.samples[indices[mask]], mod)
    for mod, values in rates.items():
        if has_rank_association(values, target.codes, level, context.rng):
            problem = f"The share of missing values in {mod!r} predicts the label: {format_range(values, '.1%')}."
            problem += " A model can learn the quality of the samples."
            hint = "Find the cause, and compare with a fit on the complete features."
            yield Finding("warning", "missing_rate", problem, hint, modality=mod)
    for mod, values in depths.items():
        if has_rank_association(values, target.codes, level, context.rng):
            problem = f"The total count in {mod!r} predicts the label: {format_range(values, ',.0f')}."
            is_normalized = is_normalized_in_fits(mod, context.cohort.blocks[mod])
            yield Finding(
                "note" if is_normalized else "warning", "depth", problem, DEPTH_HINTS[is_normalized], modality=mod
            )
