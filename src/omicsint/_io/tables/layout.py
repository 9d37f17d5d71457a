"""A table as a header and named rows, before it is known which axis has the samples."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from omicsint._errors import InputNotFoundError, Ref, format_names
from omicsint._io.tables.censoring import parse_limit
from omicsint._io.tables.fields import FEATURE_HEADING, NAME_HEADING, SAMPLE_HEADING, is_locale_number, normalize_text
from omicsint._io.tables.options import TableFile
from omicsint._io.tables.rows import COMMENT_PREFIXES, DateField, Row, open_text_rows, read_sheet_rows

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_SUMMARY_ROW = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
# Header detection reads at most this many fields of a row, however wide the table is.
_MAX_INSPECTED_FIELDS = 500


@dataclass
class Layout:
    """The names along a table's two axes. `row_names` and `row_lines` are appended to as the rows are read."""

    file: TableFile
    sep: str
    header_line: int
    name_heading: str
    """The heading of the column that has the row names."""
    column_names: list[str]
    row_names: list[str]
    row_lines: list[int]

    def get_names(self, axis: str) -> list[str]:
        """Return the names along `axis`, "rows" or "columns"."""
        return self.row_names if axis == "rows" else self.column_names


@contextmanager
def open_table(file: TableFile, expected_headings: Sequence[str] = ()) -> Iterator[tuple[Layout, Iterator[list[str]]]]:
    """Yield the layout, and an iterator over the fields of each row, in the order of `Layout.column_names`.

    Rows are read lazily, so a large file is never in memory as text. `expected_headings` help to locate the header.
    """
    with _open_rows(file) as (lines, sep, merged_ranges):
        start = file.options.header_line or 1
        rows = (row for row in lines if row[0] >= start and any(map(str.strip, row[1])))
        head: list[Row] = []
        field_count = 0
        while len(head) < 200 and (field_count < 200_000 or len(head) < 3) and (row := next(rows, None)):
            head.append(row)
            field_count += len(row[1])
        line, header, name_index = _parse_header(head, file, expected_headings)
        merged = [cell_range for cell_range, last_line in merged_ranges.items() if last_line >= line]
        if merged:
            raise file.make_error(f"cells {' '.join(merged[:5])} are merged.", "Give each cell its own value.")
        for field in dict(head)[line]:
            _check_not_date(field, file, line)
        skipped = file.options.skip_columns
        indices = [i for i, heading in enumerate(header) if heading and heading not in skipped and i != name_index]
        if not indices:
            raise file.make_error(f"{Ref('options.item', [file.key, 'skip_columns'])} leaves no column.", "Name fewer.")
        layout = Layout(file, sep, line, header[name_index], [header[i] for i in indices], row_names=[], row_lines=[])
        body = chain((row for row in head if row[0] > line), rows)
        yield layout, _iter_body(body, layout, header, name_index, indices)


@contextmanager
def _open_rows(file: TableFile) -> Iterator[tuple[Iterator[Row], str, dict[str, int]]]:
    """Yield the rows, the separator, and the last line of each range of merged cells."""
    name = file.path.name.lower()
    if not file.path.is_file():
        problem = f"{file}: there is no such file."
        raise InputNotFoundError(problem, "Check the path.", parameter=file.parameter, value=file.path)
    if name.endswith((".xlsx", ".xlsm")):
        rows, merged_ranges = read_sheet_rows(file)
        yield rows, ",", merged_ranges  # A sheet's numbers have a decimal point, like those of a comma-separated file.
    elif Path(name.removesuffix(".gz")).suffix in _TEXT_SUFFIXES or file.options.sep:
        with open_text_rows(file) as (rows, sep):
            yield rows, sep, {}
    else:
        hint = (
            "Save the table as .xlsx, or as .csv, .tsv or .txt, gzipped or not. If it is text already, name its "
            f"separator, as in {file.format_option(sep=',')}."
        )
        raise file.make_error("the file type is unknown.", hint)


def _parse_header(head: list[Row], file: TableFile, expected_headings: Sequence[str]) -> tuple[int, list[str], int]:
    """Return the header's line, a heading (possibly empty) for each field of a row, and the name column's index."""
    header_line = file.options.header_line
    if not head and header_line in (None, 1):
        raise file.make_error("the file is empty.", "Give a header row and one row for each sample.")
    if header_line and not (head and head[0][0] == header_line):
        subject = Ref("options.item", [file.key, "header_line"])
        reason = "empty" if head else "past the last row of the file"
        raise file.make_error(f"{subject} is {header_line}, but that line is {reason}.", "Count from 1.")
    header_index = 0 if header_line else _find_header_index(head, file, expected_headings)
    line, fields = head[header_index]
    header = list(map(normalize_text, fields))
    body = [row for _, row in head[header_index + 1 :]]
    if not body:
        raise file.make_error("the file has a header but no samples.", "Give one row for each sample.", line)
    if all(len(row) == len(header) + 1 for row in body[:5]):
        header = _pad_header(header, body, file, line)
    name_index = _find_name_column(header, body, file, line)
    headings = [heading for i, heading in enumerate(header) if heading and i != name_index][:_MAX_INSPECTED_FIELDS]
    if not headings:
        hint = f"Use commas, semicolons or tabs, or name the separator, as in {file.format_option(sep='|')}."
        raise file.make_error(f"the header has only one column, {format_names(header[:1])}.", hint, line)
    is_confirmed = header_line or NAME_HEADING.fullmatch(header[name_index])
    if not is_confirmed and 2 * sum(_is_value(heading, file) for heading in headings) > len(headings):
        problem = f"there seems to be no header, since this row looks like data: {format_names(header)}."
        hint = f"Add a header row or, if these are the column names, pass {file.format_option(header_line=line)}."
        raise file.make_error(problem, hint, line)
    return line, header, name_index


def _find_header_index(head: list[Row], file: TableFile, expected_headings: Sequence[str]) -> int:
    """Return the header's index in `head`: by default the first row that has a field in every non-empty column.

    An earlier row that has most of them, such as R's header or "#OTU ID", is the header if that first row is data.
    """
    rows = [list(map(normalize_text, fields[:_MAX_INSPECTED_FIELDS])) for _, fields in head]
    lengths = [len(fields) for _, fields in head]
    expected = set(expected_headings)
    uncommented = [i for i, row in enumerate(rows) if not row[0].startswith(COMMENT_PREFIXES)] or list(range(len(rows)))
    tail = uncommented[len(uncommented) // 2 :]
    width = Counter(lengths[i] for i in tail).most_common(1)[0][0]
    columns = zip(*(rows[i] for i in tail if lengths[i] == width), strict=True)
    used = [j for j, column in enumerate(columns) if any(column)][1:]
    filled_counts = [sum(bool(row[j]) for j in used if j < len(row)) for row in rows]

    def is_data(index: int) -> bool:
        row = rows[index]
        if NAME_HEADING.fullmatch(row[0]) or expected.intersection(row[1:]):
            return False
        later_rows = [other for other in rows[index + 1 :] if len(other) == len(row)]
        return row[0] in expected or any(
            field and (_is_value(field, file) or any(other[j] == field for other in later_rows))
            for j, field in enumerate(row[1:], start=1)
        )

    complete = next((i for i in uncommented if filled_counts[i] == len(used)), None)
    partial = [
        i
        for i, row in enumerate(rows[:complete])
        if 2 * filled_counts[i] > len(used) or (lengths[i] == width - 1 and row[-1])
    ]
    if complete is None:
        return partial[0] if partial else 0
    sample_headers = [i for i in uncommented[:20] if i > complete and SAMPLE_HEADING.fullmatch(rows[i][0])]
    for i in reversed([*partial, complete, *sample_headers[:1]]):
        if expected.intersection(rows[i][lengths[i] >= width :]):
            return i
    first_data = next((i for i in [*partial, complete] if i in uncommented and lengths[i] == width and is_data(i)), -1)
    candidates = [i for i in partial if i < first_data]
    return next((i for i in reversed(candidates) if not is_data(i)), candidates[-1]) if candidates else complete


def _is_value(field: str, file: TableFile) -> bool:
    return is_locale_number(field) or field in file.options.missing or not math.isnan(parse_limit(field))


def _pad_header(header: list[str], body: list[list[str]], file: TableFile, line: int) -> list[str]:
    """Add the empty heading that a header lacks: R writes none for the row names, and rows may end with a separator."""
    is_name_heading = SAMPLE_HEADING.fullmatch(header[0]) or FEATURE_HEADING.fullmatch(header[0])
    has_name_then_number = is_locale_number(body[0][1].strip()) and not is_locale_number(body[0][0].strip())
    if header[-1] and not any(row[-1].strip() for row in body):
        if NAME_HEADING.fullmatch(header[0]):
            return [*header, ""]
    elif header[0] and not (is_name_heading and has_name_then_number):
        return ["", *header]
    problem = (
        f"each row has {len(header) + 1} cells, but the header has {len(header)}, and it is unclear which column has "
        f"the heading {header[0]!r}."
    )
    raise file.make_error(problem, "Give every column a heading, and call the column of sample names 'sample'.", line)


def _find_name_column(header: list[str], body: list[list[str]], file: TableFile, line: int) -> int:
    skipped = file.options.skip_columns
    absent = [name for name in (file.options.name_column, *skipped) if name is not None and name not in header]
    if absent:
        problem = f"{Ref('options')} names columns {format_names(absent)}, but the header has {format_names(header)}."
        raise file.make_error(problem, line=line)
    if file.options.name_column is not None:
        return header.index(file.options.name_column)

    def get_column(index: int) -> list[str]:
        return [row[index].strip() for row in body if index < len(row)]

    inspected = header[:_MAX_INSPECTED_FIELDS]
    used = [i for i, heading in enumerate(inspected) if (heading or any(get_column(i))) and heading not in skipped]
    if not used:
        return 0
    heading = header[used[0]]
    names = get_column(used[0])
    is_numeric = all(map(is_locale_number, names))
    # pandas and R write row numbers before the column of names.
    has_row_numbers = is_numeric and not heading and len(used) > 1 and FEATURE_HEADING.fullmatch(header[used[1]])
    if has_row_numbers and not all(map(is_locale_number, filter(None, get_column(used[1])))):
        return used[1]
    if (is_numeric or len(set(names)) < len(names)) and not (heading and NAME_HEADING.fullmatch(heading)):
        return next((i for i in used if SAMPLE_HEADING.fullmatch(header[i])), used[0])
    return used[0]


def _iter_body(
    rows: Iterator[Row], layout: Layout, header: list[str], name_index: int, indices: list[int]
) -> Iterator[list[str]]:
    """Validate each row, append its name and line to `layout`, and yield its fields at `indices`."""
    file = layout.file
    width = len(header)
    unnamed = [i for i in range(1, width) if i != name_index and not header[i] and "" not in file.options.skip_columns]
    span = slice(indices[0], indices[-1] + 1) if indices[-1] + 1 - indices[0] == len(indices) else None
    for line, fields in rows:
        if len(fields) != width:
            if len(fields) == 1 and fields[0].startswith(COMMENT_PREFIXES):
                continue
            if len(fields) <= max(indices[-1], name_index) or any(map(str.strip, fields[width:])):
                problem = (
                    f"the row that starts with {fields[0][:60]!r} has {len(fields)} cells, but the header, on line "
                    f"{layout.header_line}, has {width}."
                )
                hint = f"Give each heading a cell, quote cells with {layout.sep!r}, and remove notes below the table."
                raise file.make_error(problem, hint, line)
            fields += [""] * (width - len(fields))
        for index in unnamed:
            value = fields[index].strip()[:60]
            if value:
                problem = f"column {index + 1} holds {value!r}, but has no name on line {layout.header_line}."
                hint = (
                    f"Name it, or skip it with {file.format_option(skip_columns=[''])}. If the header is another "
                    f"line, give that as {Ref('options.item', [file.key, 'header_line'])}."
                )
                raise file.make_error(problem, hint, line)
        name = normalize_text(fields[name_index])
        values = fields[span] if span else [fields[i] for i in indices]
        _check_not_date(fields[name_index], file, line)
        _check_row_name(name, values, layout, line)
        layout.row_names.append(name)
        layout.row_lines.append(line)
        yield values
    if not layout.row_names:
        raise file.make_error("the file has a header but no samples.", "Give one row for each sample.")
    if " " in name and " " not in layout.row_names[0] and not any(map(str.strip, values)):
        problem = f"{name[:60]!r} has no values, and looks like a note below the table."
        raise file.make_error(problem, "Remove the row.", layout.row_lines[-1])


def _check_not_date(name: str, file: TableFile, line: int) -> None:
    if isinstance(name, DateField):
        hint = "Spreadsheets turn names such as SEPT2 into dates: format the cell as text and enter the name again."
        raise file.make_error(f"a name is the date {name}.", hint, line)


def _check_row_name(name: str, values: list[str], layout: Layout, line: int) -> None:
    file = layout.file
    if not name:
        problem = f"the row has no name in the column {layout.name_heading!r}, only {format_names(values, 3)}."
        hint = (
            "Name it, or remove it if it holds units or a second header. If the names are in another column, pass "
            f"{file.format_option(name_column='its heading')}."
        )
        raise file.make_error(problem, hint, line)
    if _SUMMARY_ROW.fullmatch(name):
        raise file.make_error(f"{name!r} looks like a summary row.", "Remove it, or rename it if it is not.", line)
    if name == layout.name_heading and normalize_text(values[0]) == layout.column_names[0]:
        raise file.make_error("the header is repeated.", "Remove this row.", line)
