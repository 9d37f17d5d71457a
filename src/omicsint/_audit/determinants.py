"""Detection of columns that all but determine the label, from their values and whatever their names."""

import re
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format
from scipy import stats

from omicsint._audit.association import has_table_association, make_contingency_table
from omicsint._audit.findings import Finding
from omicsint._diagnostics.subject_identifiers import matches_column_name, split_column_name
from omicsint._errors import Ref, format_names

MIN_BALANCED_ACCURACY = 0.9
"""A column all but determines the label if it separates a class from the others with this balanced accuracy."""
ALPHA = 0.05
"""The family-wise error rate. It is lenient: a column that separates a small cohort by chance confounds it too."""
MIN_COVERAGE = 0.5
RESTATED_CHECK = "restated_label"
MIN_PARSED_FRACTION = 0.9
_IDENTIFIER_PATTERN = re.compile(r"\b(ids?|identifier|no|nr|number|index|row|unnamed|barcode|mrn|record|accession)\b")
_ACQUISITION_PATTERN = re.compile(r"\b(order|injection|acquisition|run|scan|position|well)\b")
_CODING_WORDS = {"class", "code", "coded", "binary", "label", "name", "number", "numeric", "detail", "original", "raw"}
"""Words that distinguish two codings of one variable in the names of their columns."""


def parse_ordered_values(values: pd.Series) -> np.ndarray | None:
    """Return numbers as they are and dates as ranks, with NaN for other entries, or None for unordered text."""
    if values.dtype.kind == "O":
        # A reader makes categories of dates, and of numbers among which is an entry such as ">90".
        codes, levels = pd.factorize(values)
        parsed = _parse_levels(pd.Series(levels.astype(str)), np.bincount(codes[codes >= 0]))
        if parsed is None:
            return None
        values = parsed.reindex(codes)
    if values.dtype.kind in "mM":
        return values.rank().where(values.notna()).to_numpy(float)
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    return None


def _parse_levels(texts: pd.Series, counts: np.ndarray) -> pd.Series | None:
    """Parse distinct texts, which occur `counts` times, as numbers or else in the date format that fits most."""
    if texts.empty:
        return None
    candidates = [pd.to_numeric(texts, errors="coerce")]
    examples = texts[texts.str.match(r".*\d.*\d")].head(3)
    with warnings.catch_warnings(action="ignore"):  # pandas warns if a date contradicts `dayfirst`.
        formats = [guess_datetime_format(text, dayfirst=flag) for text in examples for flag in (False, True)]
    for date_format in dict.fromkeys(["ISO8601", *filter(None, formats)] if len(examples) else []):
        candidates.append(pd.to_datetime(texts, errors="coerce", format=date_format, utc=True))
    best = max(candidates, key=lambda parsed: counts[parsed.notna()].sum())
    return best if counts[best.notna()].sum() >= MIN_PARSED_FRACTION * counts.sum() else None


def find_determining_columns(
    columns: Mapping[str, pd.Series], strata: np.ndarray, rng: np.random.Generator
) -> list[str]:
    """Return the names of the `columns`, over independent samples, that all but determine membership of a stratum."""
    codes = np.unique(strata)
    codes = codes[1:] if len(codes) <= 2 else codes
    level = ALPHA / max(len(columns) * len(codes), 1)
    names = []
    for name, values in columns.items():
        levels = pd.factorize(values)[0]
        if (levels >= 0).mean() < MIN_COVERAGE or levels.max() < 1:
            continue
        numbers = parse_ordered_values(values) if levels.max() > 1 else None
        if numbers is not None and _is_identifier(name, values, numbers):
            continue
        if any(
            _separates_by_level(levels, strata == code, level, rng)
            or (numbers is not None and _separates_by_order(numbers, strata == code, level, rng))
            for code in codes
        ):
            names.append(name)
    return names


def _is_identifier(name: str, values: pd.Series, numbers: np.ndarray) -> bool:
    """Return whether a column numbers the samples. Only its name distinguishes that from an order of acquisition."""
    is_serial = values.dropna().is_unique and not (numbers % 1 > 0).any()
    is_order = matches_column_name(_ACQUISITION_PATTERN, name)
    return is_serial and matches_column_name(_IDENTIFIER_PATTERN, name) and not is_order


def _separates_by_level(levels: np.ndarray, is_member: np.ndarray, level: float, rng: np.random.Generator) -> bool:
    """Predict each sample from the others of its level. One that is alone there counts as a guess."""
    table = make_contingency_table(np.where(levels < 0, np.nan, levels), is_member)
    if table.shape[1] < 2:
        return False
    totals = table.sum(axis=0)
    margins = (table - 1) / totals - (table / totals)[:, ::-1]
    recalls = (table * (1 + np.sign(margins)) / 2).sum(axis=0) / totals
    return bool(recalls.mean() >= MIN_BALANCED_ACCURACY - 1e-9) and has_table_association(table, level, rng)


def _separates_by_order(numbers: np.ndarray, is_member: np.ndarray, level: float, rng: np.random.Generator) -> bool:
    """Predict by the best threshold or, for classes that alternate in long runs, from the preceding sample."""
    indices = rng.permutation(np.flatnonzero(~np.isnan(numbers)))  # Ties must not keep the order of the rows.
    indices = indices[np.argsort(numbers[indices], kind="stable")]
    numbers = numbers[indices]
    is_member = is_member[indices]
    if is_member.all() or not is_member.any():
        return False
    # The Kolmogorov-Smirnov statistic is twice the best threshold's balanced accuracy, less 1.
    gaps = np.cumsum(is_member) / is_member.sum() - np.cumsum(~is_member) / (~is_member).sum()
    if (1 + np.abs(gaps[:-1][np.diff(numbers) > 0]).max(initial=0)) / 2 >= MIN_BALANCED_ACCURACY - 1e-9:
        with warnings.catch_warnings(action="ignore"):  # scipy warns if it falls back to the asymptotic p-value.
            return bool(stats.ks_2samp(numbers[is_member], numbers[~is_member]).pvalue < level)
    return _separates_by_level(is_member[:-1].astype(int), is_member[1:], level, rng)


def make_determinant_findings(columns: Mapping[str, pd.Series], labels: pd.Series) -> Iterator[Finding]:
    """Name the `columns` from `find_determining_columns`, and none of their entries, which may be personal data."""
    restated = [name for name, values in columns.items() if _restates_label(name, values, labels)]
    confounders = [name for name in columns if name not in restated]
    if confounders:
        problem = f"{_describe_determinants(confounders)}. Unless it only follows from the label, a model may have"
        problem += " learned its effect instead."
        hint = f"Test on samples in which the two are not linked, with {Ref('mask_obs')} or an independent cohort."
        yield Finding("warning", "confounder", problem, hint, confounders)
    if restated:
        problem = f"{_describe_determinants(restated)}, and by its name or entries only restates the label."
        yield Finding("note", RESTATED_CHECK, problem, "That does not bias a score.", restated)


def _describe_determinants(names: list[str]) -> str:
    subject = "The column" if len(names) == 1 else "Each of the columns"
    return f"{subject} {format_names(names, 20)} all but determines the label or one of its classes"


def _restates_label(name: str, values: pd.Series, labels: pd.Series) -> bool:
    """Return whether a column has the label's name in another coding, or spells out each sample's class.

    Entries such as "a" or 1 show nothing, since batches have those names too.
    """
    words, label_words = (set(split_column_name(text)) - _CODING_WORDS for text in (name, str(labels.name)))
    if words and words == label_words:
        return True
    entries, classes = (texts.astype(str).str.strip().str.casefold() for texts in (values, labels.loc[values.index]))
    is_spelled = (entries == classes) & entries.str.contains(r"[^\W\d_]{3}")
    return bool(is_spelled[values.notna()].mean() >= MIN_BALANCED_ACCURACY)
