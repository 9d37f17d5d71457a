"""Reading GMT files."""

import pytest
from support.errors import raises_input_error

from omicsint.kernels import read_gmt


@pytest.mark.parametrize(
    "text",
    [
        "β\tna\tA\tB\nq\t\tC",
        '\ufeff"β"\t"x, y"\tA \tB\tA\r\n\t\t\r\nq\t\tC\t\t\r\n',
        "β\tone\u2028two\x85\tA\tB\rq\t\tC\r",
    ],
)
def test_read_gmt_accepts_editor_and_spreadsheet_variants(text, tmp_path):
    (tmp_path / "sets.gmt").write_bytes(text.encode())
    assert read_gmt(tmp_path / "sets.gmt") == {"β": ["A", "B"], "q": ["C"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no sets"),
        (b"a,na,A,B", "Line 1 .* tabs"),
        (b"a\tna\tA\na\tna\tB", "Line 2 .* repeats"),
        (b"a\tna\tA\x00", "control character"),
        ("a\tna\tA".encode("utf-16"), "not UTF-8"),
    ],
)
def test_read_gmt_refuses_invalid_files(content, message, tmp_path):
    (tmp_path / "sets.gmt").write_bytes(content)
    with raises_input_error("path", message):
        read_gmt(tmp_path / "sets.gmt")
