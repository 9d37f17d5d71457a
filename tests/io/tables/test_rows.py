import csv
import datetime
import gzip
import io
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from omicsint import read_tables

RNA = "sample,TP53,EGFR\na,1,2\nb,3,4\nc,5,6\nd,7,8\n"

NAMES = ["007", "1E5", "Zoë", "NA"]
TABLES = {
    "rna": [
        ["sample", "g 1", "µ", "n"],
        *zip(NAMES, [0.5, -1.25, 1.234, 4], [1e-30, None, 2, 3], range(4), strict=True),
    ],
    "samples": [
        ["sample", "y", "bmi", "site"],
        *zip(
            NAMES, ["None", "ill", "None", None], [22.5, None, 1.234, 19], ["a, b", "Köln", "x;y", "Köln"], strict=True
        ),
    ],
}


def format_csv(rows, sep=",", decimal=".", na="", pad="", end="\n", **dialect):
    def format_field(field):
        return (
            na if field is None else pad + (field if isinstance(field, str) else str(field).replace(".", decimal)) + pad
        )

    stream = io.StringIO()
    csv.writer(stream, delimiter=sep, lineterminator=end, **dialect).writerows([map(format_field, row) for row in rows])
    return stream.getvalue()


def make_workbook(rows, edit=lambda sheet: None):
    book = Workbook()
    stream = io.BytesIO()
    for row in rows:
        book.active.append(list(row))
    edit(book.active)
    book.save(stream)
    return stream.getvalue()


def transpose_rows(rows):
    return list(zip(*rows, strict=True))


def drop_first_heading(rows):
    return [rows[0][1:], *rows[1:]]


FORMS = {
    "tabs.csv": lambda rows: format_csv(rows, "\t"),
    "semicolons.csv": lambda rows: format_csv(rows, ";"),
    "semicolons-commas.csv": lambda rows: format_csv(rows, ";", ","),
    "tabs-commas.txt": lambda rows: format_csv(rows, "\t", ","),
    "bom.csv": lambda rows: format_csv(rows).encode("utf-8-sig"),
    "utf16.txt": lambda rows: format_csv(rows, "\t", end="\r\n").encode("utf-16"),
    "utf16-bare.csv": lambda rows: format_csv(rows).encode("utf-16-be"),
    "windows.csv": lambda rows: format_csv(rows, ";", ",", end="\r\n").encode("cp1252"),
    "windows.csv.gz": lambda rows: gzip.compress(format_csv(rows).encode("cp1252")),
    "empty-rows.csv": lambda rows: format_csv([[], rows[0], [""] * 4, *rows[1:3], [], *rows[3:], [""] * 4]),
    "title.csv": lambda rows: format_csv([["Results of the study"], [], *rows]),
    "padded-title.csv": lambda rows: format_csv([["Study", "", "", ""], ["Exported", 2024, "", ""], *rows], ";", ","),
    "comments.csv": lambda rows: "# made by us, in 2024, run 3, twice\n# v2\n" + format_csv(rows) + "# end\n",
    "comment-header.tsv": lambda rows: "# From a biom file\n#" + format_csv(rows, "\t"),
    "sep-line.csv": lambda rows: "sep=;\n" + format_csv(rows, ";"),
    "r.tsv": lambda rows: format_csv(drop_first_heading(rows), "\t", na="NA", quoting=csv.QUOTE_ALL),
    "r-title.csv": lambda rows: "Study\n# note\n" + format_csv(drop_first_heading(rows)),
    "r-transposed.tsv": lambda rows: format_csv(drop_first_heading(transpose_rows(rows)), "\t"),
    "row-numbers.csv": lambda rows: format_csv([[i or "", *row] for i, row in enumerate(rows)]),
    "names-last.csv": lambda rows: format_csv([[*row[1:], row[0]] for row in rows]),
    "final-separator.csv": lambda rows: format_csv([rows[0], *([*row, ""] for row in rows[1:])]),
    "transposed.csv": lambda rows: format_csv(transpose_rows(rows)),
    "everything.txt.gz": lambda rows: gzip.compress(
        format_csv([["Title"], *transpose_rows(rows)], ";", ",").encode("utf-16")
    ),
    "nan.csv": lambda rows: format_csv(rows, na="NaN"),
    "excel-na.csv": lambda rows: format_csv(rows, na="#N/A"),
    "spaces.csv": lambda rows: format_csv(rows, pad=" "),
    "no-break-spaces.csv": lambda rows: format_csv(rows, pad="\xa0"),
    "plain.xlsx": make_workbook,
    "transposed.xlsx": lambda rows: make_workbook(transpose_rows(rows)),
    "title.xlsx": lambda rows: make_workbook([["Study"], *rows], lambda sheet: sheet.merge_cells("A1:D1")),
    "offset.xlsx": lambda rows: make_workbook([[], *([None, *row] for row in rows)]),
    "notes.xlsx": lambda rows: make_workbook(
        rows, lambda sheet: sheet.parent.create_sheet("notes", 0).append(["Hello"])
    ),
}


@pytest.fixture
def write_xlsx(tmp_path):
    def write_xlsx(rows, edit=None):
        workbook = Workbook()
        for row in rows:
            workbook.active.append(row)
        if edit:
            edit(workbook.active)
        workbook.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write_xlsx


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("changed", TABLES)
def test_file_variants_give_equal_results(changed, form, tmp_path):
    paths = {name: tmp_path / (form if name == changed else "clean.csv") for name in TABLES}
    for name, rows in TABLES.items():
        content = FORMS[form](rows) if name == changed else format_csv(rows)
        paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
    mdata = read_tables({"rna": paths["rna"]}, samples=paths["samples"], label="y")
    for name, result in {"rna": mdata["rna"].to_df(), "samples": mdata.obs}.items():
        header, *rows = TABLES[name]
        expected = pd.DataFrame([row[1:] for row in rows], NAMES, header[1:])
        types = float if name == "rna" else {"y": "category", "site": "category"}
        pd.testing.assert_frame_equal(result, expected.astype(types), check_exact=True)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.tsv.gz", "T.CSV", "t.xlsx"])
def test_file_formats_agree_and_names_stay_strings(name, write_file, write_xlsx):
    rows = [["sample", "a/b", "NA"], ["007", 0.1, None], ["1E5", -2, 1e-30], ["NA", "NA", 3], ["7", 4, 5]]
    if name.endswith("xlsx"):
        path = write_xlsx(rows)
    else:
        delimiter = "\t" if "tsv" in name else ","
        text = "\n".join(delimiter.join("" if field is None else str(field) for field in row) for row in rows).encode()
        path = write_file(name, gzip.compress(text) if name.endswith("gz") else text)
    rna = read_tables({"rna": path})["rna"]
    assert list(rna.obs_names) == ["007", "1E5", "NA", "7"]
    assert list(rna.var_names) == ["a/b", "NA"]
    np.testing.assert_array_equal(rna.X, [[0.1, np.nan], [-2, 1e-30], [np.nan, 3], [4, 5]])


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff"sample","g","h"\r\n"Zoë",1,\r\n"b",3,4\r\n',
        "sample,g,h\rZoë,1,NaN\rb,3,4",
        "\nsample, g ,h\n Zoë ,1 , NA \n\n,,\nb, 3,4\n",
        "sample,g,,h,\nZoë,1,,,\nb,3,,4,\n",
        "sample,g,h\nZoe\u0308,1e0,#N/A\nb,+3,4.,\n",
    ],
)
def test_whitespace_and_line_endings_are_ignored(text, write_file):
    table = read_tables({"rna": write_file("t.csv", text)})["rna"].to_df()
    pd.testing.assert_frame_equal(table, pd.DataFrame({"g": [1.0, 3], "h": [np.nan, 4]}, index=["Zoë", "b"]))


def test_encoding_is_detected_from_last_row(read_contents):
    rows = "".join(f"s{i},{i}\n" for i in range(12_000))
    assert read_contents(rna=f"sample,g\n{rows}Zoë,1\n".encode("cp1252")).obs_names[-1] == "Zoë"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", RNA, "gzip"),
        ("t.csv.gz", gzip.compress(RNA.encode(), mtime=0)[:-10], "gzip"),
        ("t.xlsx", RNA, "workbook"),
        ("t.xls", RNA, "file type"),
    ],
    ids=["not gzip", "truncated", "not xlsx", "xls"],
)
def test_unreadable_file_is_rejected(name, content, message, write_file):
    with pytest.raises(ValueError, match=f"modality 'rna'.*{message}"):
        read_tables({"rna": write_file(name, content)})


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"modality 'rna'.*absent\.csv") as caught:
        read_tables({"rna": tmp_path / "absent.csv"})
    assert caught.value.parameter == "modalities"


def test_xlsx_numeric_names_are_read_as_displayed(write_xlsx):
    path = write_xlsx([["sample", 7157], [7, 1], [8.0, 2]], lambda sheet: setattr(sheet["A2"], "number_format", "000"))
    assert read_tables({"rna": path})["rna"].to_df().to_dict() == {"7157": {"007": 1, "8": 2}}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sheet: sheet.merge_cells("B2:B3"), "B2:B3 are merged"),
        (lambda sheet: sheet.cell(2, 2, "=1+1"), "formula in cell B2"),
        (lambda sheet: sheet.cell(1, 2, datetime.date(2024, 9, 2)), "line 1: a name is the date 2024-09-02"),
        (lambda sheet: sheet.cell(3, 1, datetime.date(2024, 3, 1)), "line 3: a name is the date 2024-03-01"),
        (lambda sheet: sheet.parent.copy_worksheet(sheet), "2 sheets.*'sheet'"),
    ],
)
def test_ambiguous_workbook_is_rejected(edit, message, write_xlsx):
    with pytest.raises(ValueError, match=message):
        read_tables({"rna": write_xlsx([["sample", "g"], ["a", 1], ["b", 2]], edit)})


def test_xlsx_formula_gives_its_stored_result(write_xlsx, tmp_path):
    with (
        ZipFile(write_xlsx([["sample", "g"], ["a", "=1+1"]])) as original,
        ZipFile(tmp_path / "saved.xlsx", "w") as saved,
    ):
        for name in original.namelist():
            saved.writestr(name, re.sub(rb"</f>(<v ?/>|<v></v>)", b"</f><v>2</v>", original.read(name)))
    assert read_tables({"rna": tmp_path / "saved.xlsx"})["rna"].X.tolist() == [[2]]


def test_xlsx_numeric_cells_ignore_decimal_option(read_contents):
    content = make_workbook([["sample", "g"], ["a", 1.234], ["b", "2,5"]])
    assert read_contents(".xlsx", rna=content, options={"rna": {"decimal": ","}})["rna"].X.ravel().tolist() == [
        1.234,
        2.5,
    ]


def test_sheet_option_selects_sheet(read_contents):
    content = make_workbook([["sample", "g"], ["a", 1]], lambda sheet: sheet.parent.copy_worksheet(sheet).cell(2, 2, 7))
    assert read_contents(".xlsx", rna=content, options={"rna": {"sheet": "Sheet Copy"}})["rna"].X.tolist() == [[7]]
