"""The rows of a delimited text file or of an xlsx sheet, as lists of strings."""

import csv
import datetime
import gzip
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile

from omicsint._errors import format_names
from omicsint._io.tables.options import TableFile

Row = tuple[int, list[str]]
"""A line number, from 1, and the fields of that line."""

COMMENT_PREFIXES = ("#", "!")
# A table of numbers has too few non-ASCII bytes to identify a code page, so cp1252 is the only candidate.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class DateField(str):
    """The text of a spreadsheet cell whose type is date."""


@contextmanager
def open_text_rows(file: TableFile) -> Iterator[tuple[Iterator[Row], str]]:
    """Open a delimited text file, and yield its rows and its separator."""
    try:
        encoding = file.options.encoding or _detect_encoding(file)
        with _open_stream(file, "rt", encoding=encoding, newline="") as stream:
            sep = file.options.sep or _detect_separator(stream)
            stream.seek(0)
            reader = csv.reader(stream, delimiter=sep, skipinitialspace=True, strict=True)
            yield ((reader.line_num, fields) for fields in reader), sep
    except UnicodeError as error:
        hint = f"Save it as UTF-8, or name its encoding, as in {file.format_option(encoding='cp1250')}."
        raise file.make_error(f"the file is not {encoding} text ({error}).", hint) from None
    except csv.Error as error:
        hint = (
            f"Check that quotes are closed, and that cells are separated by {sep!r}; if they are not, name the "
            f"separator, as in {file.format_option(sep='|')}."
        )
        raise file.make_error(f"{error}.", hint, reader.line_num) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise file.make_error(f"the gzip data are invalid ({error}).", "Copy or compress the file again.") from None


def _open_stream(file: TableFile, mode: str, **kwargs: Any) -> IO[Any]:
    opener: Any = gzip.open if file.path.suffix.lower() == ".gz" else open
    return opener(file.path, mode, **kwargs)


def _detect_encoding(file: TableFile) -> str:
    import chardet

    with _open_stream(file, "rb") as stream:
        # The only non-ASCII byte may be in the last row.
        blocks = iter(lambda: stream.read(2**16) + stream.readline(2**24), b"")
        block = next((block for block in blocks if b"\0" in block or not block.isascii()), b"")
    return chardet.detect(block, include_encodings=_ENCODINGS, max_bytes=len(block) + 1)["encoding"] or "utf-8"


def _detect_separator(stream: IO[str]) -> str:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    lines = [line[:300].rstrip("\r\n").replace("\0", "") for line in islice(filter(str.strip, stream), 100)]
    excerpt = "\n".join([line for line in lines if not line.startswith(COMMENT_PREFIXES)][:30] or lines)
    dialects = [SimpleDialect(sep, '"', "") for sep in [sep for sep in ",\t;" if sep in excerpt] or " "]
    scores = ConsistencyDetector().compute_consistency_scores(excerpt, dialects)
    return str(max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter)


def read_sheet_rows(file: TableFile) -> tuple[Iterator[Row], dict[str, int]]:
    """Return the rows of a workbook's sheet, and the last line of each range of merged cells."""
    sheets = {sheet.title: sheet for sheet in _load_workbook(file, data_only=False).worksheets}
    title = file.options.sheet
    if title is not None and title not in sheets:
        raise file.make_error(f"there is no sheet {title!r}.", f"Choose one of {format_names(sheets, 20)}.")
    titles = [title] if title else [name for name, sheet in sheets.items() if _has_table(sheet)]
    if len(titles) > 1:
        hint = f"Choose one, as in {file.format_option(sheet=titles[0])}."
        raise file.make_error(f"{len(titles)} sheets contain tables, {format_names(titles, 20)}.", hint)
    sheet = sheets[(titles or list(sheets))[0]]
    return _iter_sheet_rows(sheet, file), {str(merged): merged.max_row for merged in sheet.merged_cells.ranges}


def _has_table(sheet: Any) -> bool:
    """Return whether two rows have several values each, unlike in an empty sheet or one of notes."""
    rows = (row for row in sheet.values if len(row) - row.count(None) > 1)
    return bool(next(rows, None) and next(rows, None))


def _load_workbook(file: TableFile, *, data_only: bool) -> Any:
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    try:
        with warnings.catch_warnings(), file.path.open("rb") as stream:
            # openpyxl warns of styles and extensions that it would lose on saving.
            warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
            return load_workbook(stream, data_only=data_only)
    except (BadZipFile, KeyError, SyntaxError, ValueError, zlib.error) as error:
        raise file.make_error(f"the file is not a readable workbook ({error}).", "Save it again as xlsx.") from None


def _iter_sheet_rows(sheet: Any, file: TableFile) -> Iterator[Row]:
    formula_results = None
    for line, row in enumerate(sheet.iter_rows(), start=1):
        fields = []
        for cell in row:
            if cell.data_type == "f":
                formula_results = formula_results or _load_workbook(file, data_only=True)[sheet.title]
                cell = formula_results[cell.coordinate]
                if cell.value is None and cell.data_type == "n":
                    problem = f"the formula in cell {cell.coordinate} has no stored result."
                    raise file.make_error(problem, "Open the file in a spreadsheet program and save it.")
            fields.append(_format_cell(cell, file.options.decimal or "."))
        yield line, fields


def _format_cell(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, float):
        if not value.is_integer():
            return str(value).replace(".", decimal)  # The same mark as in the numbers that the sheet stores as text.
        value = int(value)
    if type(value) is int and cell.has_style and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # 7 in the format 000 is displayed as 007.
    if isinstance(value, datetime.date):
        return DateField(str(value).removesuffix(" 00:00:00"))
    return "" if value is None else str(value)
