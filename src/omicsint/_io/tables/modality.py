"""Parsing a table of measurements into an AnnData."""

import math
import re
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from omicsint._errors import InputError, format_names, warn
from omicsint._io.mudata.repeats import record_repeats
from omicsint._io.tables.censoring import NOT_DETECTED, fill_censored, parse_limit
from omicsint._io.tables.fields import (
    FEATURE_HEADING,
    SAMPLE_HEADING,
    SWAP_MARKS,
    NumberNormalizer,
    is_locale_number,
    normalize_text,
)
from omicsint._io.tables.layout import Layout, open_table
from omicsint._io.tables.names import check_sample_names, find_duplicates, get_name_key
from omicsint._io.tables.options import TableFile

# The number of fields that are in memory as strings at one time.
_CHUNK_FIELD_COUNT = 5000
_ANNOTATION_HEADING = re.compile(
    r"(?i)chr(om(osome)?)?|start|end|stop|pos(ition)?|strand|(gene|effective|sequence)?[ _.]?length|locus[ _.]?id|"
    r"m[/_.]?z|mass|rt|retention[ _.]?time|charge|total|sum|mean|average|median|basemean|log2?[ _.]?(fc|foldchange)|"
    r"[pq][ _.-]?val(ue)?|padj|fdr|description"
)
_GENE_AS_DATE = re.compile(r"\d{1,2}[-.](Mar|Sep|Oct|Dec)(-\d+)?|(Mar|Sep|Oct|Dec)-\d\d")


@dataclass
class MeasurementTable:
    """A numeric table in the orientation of its file."""

    layout: Layout
    normalizer: NumberNormalizer
    values: np.ndarray
    invalid_fields: dict[int, tuple[int, str]]
    """By column index, the row index and text of the first field that is infinite or not numeric, NaN in `values`."""
    censored_fields: np.ndarray
    """(3, m): the row index, column index and `parse_limit` of each field below a limit, NaN in `values`."""


class _FallbackValues(dict[str, float]):
    """Maps a non-numeric field to NaN if it is a missing-value marker, and otherwise to infinity."""

    def __missing__(self, field: str) -> float:
        return self.get(normalize_text(field), math.inf)


def read_measurements(file: TableFile) -> MeasurementTable:
    """Parse the numbers in one pass, in chunks of rows."""
    from fastnumbers import try_array

    markers = file.missing_markers
    fallback = _FallbackValues.fromkeys([*markers, *(marker.translate(SWAP_MARKS) for marker in markers)], math.nan)
    numeric_markers = [float(marker) for marker in markers if re.fullmatch(r"-?\d+(\.\d+)?", marker)]
    buffer = bytearray()  # It grows in place, whereas concatenating arrays would double the peak memory.
    start = 0
    invalid_fields: dict[int, tuple[int, str]] = {}
    censored_fields = [np.empty((3, 0))]
    with open_table(file) as (layout, rows):
        normalizer = NumberNormalizer(file, layout.sep)
        width = len(layout.column_names)

        def format_location(index: int) -> str:
            return f"line {layout.row_lines[start + index // width]}, column {layout.column_names[index % width]!r}"

        while fields := reduce(list.__iadd__, islice(rows, 1 + _CHUNK_FIELD_COUNT // width), list[str]()):
            normalized = normalizer.normalize_fields(fields, format_location)
            chunk = try_array(normalized, on_fail=fallback.__getitem__).reshape(-1, width)
            is_invalid = np.isinf(chunk)
            indices = np.flatnonzero(is_invalid)
            if len(indices):
                limits = np.array([parse_limit(normalized[index]) for index in indices])
                indices = indices[~np.isnan(limits)]
                censored_fields.append(np.array([start + indices // width, indices % width, limits[~np.isnan(limits)]]))
                chunk.flat[indices] = np.nan
                is_invalid.flat[indices] = False
            for column in np.flatnonzero(is_invalid.any(axis=0)).tolist():
                row = int(is_invalid[:, column].argmax())
                invalid_fields.setdefault(column, (start + row, fields[row * width + column].strip()))
            chunk[is_invalid | np.isin(chunk, numeric_markers)] = np.nan
            buffer += chunk.data
            start += len(chunk)
    values = np.frombuffer(buffer).reshape(-1, width)
    return MeasurementTable(layout, normalizer, values, invalid_fields, np.hstack(censored_fields))


def make_modality(table: MeasurementTable, axis: str, other_samples: set[str]) -> AnnData:
    """Return samples by features, without a copy. `axis` has the samples; `other_samples` are the other tables'."""
    layout = table.layout
    annotations = _find_annotation_columns(table, other_samples) if axis == "columns" else []
    indices = sorted(set(range(len(layout.column_names))).difference(annotations))
    column_names = [layout.column_names[i] for i in indices]
    samples, features = (layout.row_names, column_names) if axis == "rows" else (column_names, layout.row_names)
    check_sample_names(layout, axis, samples)
    invalid = sorted((row, column) for column, (row, _) in table.invalid_fields.items() if column not in annotations)
    if invalid:
        raise _make_field_error(table, axis, invalid)
    table.normalizer.check_unambiguous()
    values = _compact_columns(table.values, indices) if annotations else table.values
    names = _check_feature_names(features, layout.file)
    values = values if axis == "rows" else values.T
    _fill_censored_fields(values, table, axis, indices)
    policy = layout.file.options.repeated_features
    if names.has_duplicates and policy != "number":
        groups = pd.DataFrame(values.T, names).groupby(level=0, sort=False)
        values = (groups.mean() if policy == "mean" else groups.sum(min_count=1)).to_numpy(copy=True).T
        names = names.unique()
    adata = AnnData(values, obs=pd.DataFrame(index=pd.Index(samples)), var=pd.DataFrame(index=make_index_unique(names)))
    record_repeats(adata, names)
    return adata


def _fill_censored_fields(values: np.ndarray, table: MeasurementTable, axis: str, kept_columns: list[int]) -> None:
    """Put low values in the sample-by-feature `values`, which has the `kept_columns` of the file."""
    rows, columns, limits = table.censored_fields[:, np.isin(table.censored_fields[1], kept_columns)]
    if not len(limits):
        return
    indices = np.array([rows, np.searchsorted(kept_columns, columns)], dtype=int)
    samples, features = indices if axis == "rows" else indices[::-1]
    if (limits[fill_censored(values, samples, features, limits)] == NOT_DETECTED).any():
        file = table.layout.file
        option = file.format_missing_option("ND")
        warn(f"{file}: ND is read as not detected, a low value. If it means not determined, pass {option}, as spelled.")


def _find_annotation_columns(table: MeasurementTable, other_samples: set[str]) -> list[int]:
    """Return the indices of the columns that annotate the features, in a table whose other columns are samples."""
    file = table.layout.file
    headings = table.layout.column_names
    sample_keys = set(map(get_name_key, other_samples))
    unmatched = [i for i, heading in enumerate(headings) if get_name_key(heading) not in sample_keys]
    non_numeric = {i for i, (_, text) in table.invalid_fields.items() if not is_locale_number(text)}
    annotations = [
        i
        for i in unmatched
        if _ANNOTATION_HEADING.fullmatch(headings[i])
        or FEATURE_HEADING.fullmatch(headings[i])
        or (i in non_numeric and np.isnan(table.values[:, i]).all())
    ]
    if len(annotations) == len(headings):
        return []
    if annotations:
        names = [headings[i] for i in annotations]
        warn(
            f"{file}: the columns {format_names(names, 20)} are no other table's samples and look like feature "
            f"annotations, so they are skipped. To confirm that, pass {file.format_option(skip_columns=names[:20])}."
        )
    leading = [headings[i] for rank, i in enumerate(unmatched) if i == rank and i not in annotations]
    if leading and len(unmatched) < len(headings):
        warn(
            f"{file}: the first columns, {format_names(leading)}, are in no other table, and are read as samples. If "
            f"they annotate the features, pass {file.format_option(skip_columns=leading[:20])}."
        )
    return annotations


def _compact_columns(values: np.ndarray, indices: list[int]) -> np.ndarray:
    """Return `values[:, indices]` in the memory of `values`. Each row overwrites only rows that are already copied."""
    result = values.reshape(-1)[: len(values) * len(indices)].reshape(len(values), -1)
    step = 1 + _CHUNK_FIELD_COUNT // len(indices)
    for start in range(0, len(values), step):
        result[start : start + step] = values[start : start + step, indices]
    return result


def _make_field_error(table: MeasurementTable, axis: str, invalid: list[tuple[int, int]]) -> InputError:
    """Return the error for the first of the `invalid` (row, column) indices, with a hint for its probable cause."""
    layout = table.layout
    file = layout.file
    row, column = invalid[0]
    line = layout.row_lines[row]
    heading = layout.column_names[column]
    text = table.invalid_fields[column][1]
    sample, feature = (layout.row_names[row], heading) if axis == "rows" else (heading, layout.row_names[row])
    subject = f"feature {feature!r} of sample {sample!r}"
    if re.fullmatch(r"[+-]?(inf(inity)?|[\d.]+e\+?\d{3,})", text, re.IGNORECASE):
        hint = "Give a finite number or leave the cell empty; if it is the logarithm of 0, add a pseudocount first."
        return file.make_error(f"{subject} is infinite ({text!r}).", hint, line)
    text_columns = [layout.column_names[i] for _, i in invalid[:20] if np.isnan(table.values[:, i]).all()]
    if SAMPLE_HEADING.fullmatch(heading):
        hint = f"If this column has the names, pass {file.format_option(name_column=heading)}."
    elif is_locale_number(text):
        mark = file.options.decimal
        hint = f"It is no number with the decimal mark {mark!r}: correct it." if mark else table.normalizer.hint
    elif row == 0 and 2 * sum(invalid_row == 0 for invalid_row, _ in invalid) > len(layout.column_names) > 1:
        option = file.format_option(header_line=line)
        hint = f"Remove the row if it holds units or annotations or, if it is the header, pass {option}."
    elif text_columns:
        hint = f"Move annotations to the sample table, or pass {file.format_option(skip_columns=text_columns)}."
    else:
        option = file.format_missing_option(text[:60])
        hint = f"Give a number, or leave the cell empty. If this text marks a missing value, pass {option}."
    return file.make_error(f"{subject} is the text {text[:60]!r}.", hint, line)


def _check_feature_names(names: list[str], file: TableFile) -> pd.Index:
    dates = list(filter(_GENE_AS_DATE.fullmatch, names))
    if dates:
        warn(
            f"{file}: the features {format_names(dates)} look like genes, such as MARCH1 or SEPT2, that a spreadsheet "
            "has turned into dates. They are kept under these names: restore the names from the original file."
        )
    index = pd.Index(names)
    if index.has_duplicates and file.options.repeated_features is None:
        option = file.format_option(repeated_features="number")
        hint = f"Give each feature its own name, or pass {option} to keep them all, with suffixes -1, -2 and so on. "
        hint += "A model of numbered features cannot predict another file; the values 'mean' and 'sum' merge them."
        raise file.make_error(f"duplicate feature names {format_names(find_duplicates(names))}.", hint)
    return index
