import pytest


@pytest.mark.parametrize(
    ("sep", "fields", "with_point", "with_comma"),
    [
        (";", ("1,234", "5"), [1234, 5], [1.234, 5]),
        (";", ("1.234", "2.500"), [1.234, 2.5], [1234, 2500]),
        ("\t", ("1.234", "567"), [1.234, 567], [1234, 567]),
        (",", ('"1,234"', "5"), [1234, 5], [1.234, 5]),
        (";", ("1,234", "2.500"), [1234, 2.5], [1.234, 2500]),
    ],
)
def test_ambiguous_numbers_require_decimal_option(sep, fields, with_point, with_comma, apply_hints):
    table = "sample{0}g\na{0}{1}\nb{0}{2}\n".format(sep, *fields)
    result = apply_hints("ambiguous.*line 2, column 'g'", rna=table)
    assert [mdata["rna"].X.ravel().tolist() for mdata in result] == [with_point, with_comma]
    result = apply_hints("ambiguous.*sample 'a', column 'g'", rna="sample,h\na,1\nb,2\n", samples=table)
    assert [mdata.obs["g"].tolist() for mdata in result] == [with_point, with_comma]


@pytest.mark.parametrize(
    ("fields", "decimal", "expected"),
    [
        (("1.234", "2.500"), None, [1.234, 2.5]),
        (("1,234", "0,500"), None, [1.234, 0.5]),
        (("−1,5E−2", "3"), None, [-0.015, 3]),
        (("1.234.567,5", "1\xa0234"), ",", [1234567.5, 1234]),
        (("1,234.5", "1'234"), ".", [1234.5, 1234]),
    ],
)
def test_unambiguous_numbers_are_parsed(fields, decimal, expected, read_contents):
    mdata = read_contents(rna="sample\tg\na\t{}\nb\t{}\n".format(*fields), options={"rna": {"decimal": decimal}})
    assert mdata["rna"].X.ravel().tolist() == expected


@pytest.mark.parametrize(("field", "decimal"), [("1.5", ","), ("1,5", "."), ("0,123", "."), ("12,34,567", ".")])
def test_non_decimal_mark_must_separate_thousands(field, decimal, read_contents):
    with pytest.raises(ValueError, match="no number with the decimal mark"):
        read_contents(rna=f"sample\tg\na\t{field}\n", options={"rna": {"decimal": decimal}})


def test_decimal_mark_change_in_last_chunk_is_detected(read_contents):
    rows = "".join(f"s{i};0,5;1,5;2\n" for i in range(8000))
    with pytest.raises(ValueError, match=r"point in '1\.234' \(line 8002, column 'h'\)"):
        read_contents(rna=f"sample;g;h;k\n{rows}z;1;1.234;2\n")
