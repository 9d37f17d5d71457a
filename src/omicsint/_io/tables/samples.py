"""Parsing the sample table into a DataFrame, with a dtype for each column."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from omicsint._diagnostics.subject_identifiers import is_subject_column_name
from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._io.tables.censoring import replace_censored_texts
from omicsint._io.tables.fields import NumberNormalizer, is_locale_number, is_number, normalize_text
from omicsint._io.tables.labels import find_missing_labels
from omicsint._io.tables.layout import Layout, open_table
from omicsint._io.tables.names import check_sample_names, find_duplicates
from omicsint._io.tables.options import TableFile

_INTEGER = re.compile(r"[+-]?\d+")
_INTEGRAL_NUMBER = re.compile(r"-?\d+(\.0+)?")
# Digits that conversion to a number would lose: a leading zero, or more than float64 represents.
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")
_DOTTED_COUNTERS = re.compile(r"\d+\.[1-9]\d*")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(\d\d)?")

_Column = list[str | None]


def read_sample_table(file: TableFile, expected_headings: Sequence[str]) -> tuple[Layout, np.ndarray]:
    """Return the layout, and the fields as a matrix of strings in the orientation of the file."""
    with open_table(file, expected_headings) as (layout, rows):
        fields = np.array(list(map(normalize_text, chain.from_iterable(rows))), dtype=object)
    return layout, fields.reshape(len(layout.row_names), -1)


def make_obs(
    layout: Layout, matrix: np.ndarray, axis: str, *, label: str | None, groups: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table indexed by the samples along `axis`, and the placeholders in `label` that became missing.

    `label` and `groups` are categoricals of strings.
    """
    file = layout.file
    samples = layout.get_names(axis)
    names = layout.get_names("columns" if axis == "rows" else "rows")
    check_sample_names(layout, axis, samples)
    _check_column_names(layout, names, label=label, groups=groups)
    normalizer = NumberNormalizer(file, layout.sep)
    placeholders = []
    columns = {}
    for name, fields in zip(names, (matrix.T if axis == "rows" else matrix).tolist(), strict=True):
        missing_markers = file.missing_markers
        if name == label:
            placeholders = find_missing_labels(fields, name, file)
            missing_markers = missing_markers.union(placeholders)
        values: _Column = [None if field in missing_markers else field for field in fields]
        is_identifier = name == groups or (name != label and _has_subject_names(values, name, file))
        if not is_identifier:
            values = _normalize_numbers(values, samples, name, normalizer)
        if not is_identifier and name != label:
            values = replace_censored_texts(values)
        if name == label:
            values = _strip_zero_decimals(values)
        if name in (label, groups):
            columns[name] = _to_categorical(_merge_spellings(values, name, file))
        elif is_identifier:
            columns[name] = _to_categorical(values)
        else:
            columns[name] = _to_inferred_dtype(values)
            if isinstance(columns[name], pd.Categorical):
                _warn_if_mostly_numeric(values, samples, name, file)
    normalizer.check_unambiguous()
    return pd.DataFrame(columns, index=samples), placeholders


def _check_column_names(layout: Layout, names: list[str], *, label: str | None, groups: str | None) -> None:
    file = layout.file
    for parameter, name in ("label", label), ("groups", groups):
        if name is not None and name not in names:
            problem = (
                f"{Ref(parameter, name)} is not a column of {file}. Besides the sample names, {layout.name_heading!r}, "
                f"its header on line {layout.header_line} has {format_names(names, 20)}."
            )
            raise InputError(problem, "Choose one, or add a header if there is none.", parameter=parameter, value=name)
    duplicates = find_duplicates(names)
    if duplicates:
        raise file.make_error(f"duplicate column names {format_names(duplicates)}.", "Give each column its own name.")
    unstorable = [name for name in names if "/" in name or "\\" in name or name in ("_index", ".", "..")]
    if unstorable:
        hint = f"Rename them, without slashes, or skip them with {file.format_option(skip_columns=unstorable)}."
        raise file.make_error(f"h5mu and zarr files cannot store columns called {format_names(unstorable)}.", hint)


def _has_subject_names(values: _Column, column: str, file: TableFile) -> bool:
    """Return whether a column holds names that conversion to numbers would change, such as 1.10."""
    distinct = set(filter(None, values))
    if is_subject_column_name(column):
        return all(map(is_locale_number, distinct)) and not all(map(_INTEGRAL_NUMBER.fullmatch, distinct))
    if not all(map(_DOTTED_COUNTERS.fullmatch, distinct)):
        return False
    collisions = sorted(value for value in distinct if f"{value}0" in distinct)
    if collisions:
        examples = f"{collisions[0]!r} and {collisions[0] + '0'!r}"
        warn(f"{file}: column {column!r} is read as text, as it has both {examples}. Spell equal numbers alike.")
    return bool(collisions)


def _normalize_numbers(values: _Column, samples: list[str], column: str, normalizer: NumberNormalizer) -> _Column:
    """Rewrite a column of numbers with a decimal point, and return any other column unchanged."""
    fields = [value or "" for value in values]
    if not all(map(is_locale_number, set(fields) - {""})):
        return values
    normalized = normalizer.normalize_fields(fields, lambda index: f"sample {samples[index]!r}, column {column!r}")
    if normalized != fields and all(map(is_number, set(normalized) - {""})):
        return [field or None for field in normalized]
    return values


def _warn_if_mostly_numeric(values: _Column, samples: list[str], column: str, file: TableFile) -> None:
    """Warn if a minority of non-numeric values makes the column categorical."""
    counts = Counter(filter(None, values))
    number_count = sum(counts[value] for value in counts if is_locale_number(value) and not _DATE.fullmatch(value))
    non_numeric = [value for value in counts if not is_number(value)]
    if non_numeric and 2 * number_count > counts.total():
        text = min(non_numeric, key=is_locale_number)
        hint = f"correct the cell, or mark it as missing with {file.format_missing_option(text)}"
        if is_locale_number(text):
            hint = f"name the decimal mark, as in {file.format_option(decimal='.')}, to allow thousands separators"
        sample = samples[values.index(text)]
        warn(f"{file}: column {column!r} is read as text, as sample {sample!r} has {text!r}. If it is numeric, {hint}.")


def _merge_spellings(values: _Column, column: str, file: TableFile) -> _Column:
    """Reject values that differ only in case, spacing or a final full stop, or replace them by the most frequent."""
    if file.options.match_labels == "exact":
        return values
    values_by_key = defaultdict(list)
    for value, _ in Counter(filter(None, values)).most_common():
        values_by_key["".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")].append(value)
    renames = {value: spellings[0] for spellings in values_by_key.values() for value in spellings[1:]}
    if renames and file.options.match_labels is None:
        value, canonical = next(iter(renames.items()))
        raise file.make_error(
            f"column {column!r} has both {canonical!r} and {value!r}, which differ only in case, spacing or a period.",
            f"If they mean the same, correct them or pass {file.format_option(match_labels='loose')}; if they do not, "
            f"pass {file.format_option(match_labels='exact')}.",
        )
    return [value and renames.get(value, value) for value in values]


def _strip_zero_decimals(values: _Column) -> _Column:
    """Read class 1.0 as class 1: pandas writes integers as floats in a column with missing values."""
    if all(value is None or _INTEGRAL_NUMBER.fullmatch(value) for value in set(values)):
        return [value and value.partition(".")[0] for value in values]
    return values


def _to_categorical(values: _Column) -> pd.Categorical:
    categories = sorted({value for value in values if value is not None})
    if all(map(is_number, categories)):
        categories.sort(key=float)
    return pd.Categorical(values, categories=categories)


def _to_inferred_dtype(values: _Column) -> np.ndarray | pd.api.extensions.ExtensionArray:
    distinct = set(filter(None, values))
    is_complete = None not in values
    if all(is_number(value) and not _IDENTIFIER.fullmatch(value) for value in distinct):
        numbers = np.array([np.nan if value is None else float(value) for value in values])
        is_integer = is_complete and all(map(_INTEGER.fullmatch, distinct)) and np.abs(numbers).max() < 2**53
        return numbers.astype(np.int64) if is_integer else numbers
    if all(value.lower() in ("true", "false") for value in distinct):
        flags = pd.array([None if value is None else value.lower() == "true" for value in values], dtype="boolean")
        return flags.to_numpy(dtype=bool) if is_complete else flags
    return _to_categorical(values)
