import pandas as pd
import pytest

from omicsint import read_tables


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("sample,g\n", "no samples"),
        ("sample,g,g\na,1,2\n", "duplicate feature names 'g'"),
        ("sample,g\na,1\nb,2\na ,3\n", "line 4: duplicate sample name 'a', also on line 2"),
        ("sample|g|h\na|1|2\n", "only one column.*'sep'"),
        ("sample,g,h,,k\na,1,2,3,4\n", "column 4 holds '3', but has no name"),
        ("sample,g\na,1,5\n", "3 cells, but the header has 2.*unclear"),
        ("g,h\na,1,\n", "3 cells, but the header has 2.*unclear"),
        ("sample,g,h\na,1,2\nb,3,4,5\nc,6,7\nd,8,9\n", "line 3.*4 cells, but the header, on line 1, has 3"),
        ("sample,g,h\nunit,mg,ml\na,1,2\n", "line 2.*holds units"),
        ("sample,g,h\na,1,2\nSource: our lab,,\n", "line 3.*note below"),
        ("Exported,today\nsample,g\na,1\n", "'header_line': 2"),
        ("gene,a,a\nTP53,1,2\n", "duplicate sample names 'a'"),
        ("gene,a,b\nTP53,1,2\nTP53,3,4\n", "duplicate feature names 'TP53'"),
        ("sample,g,h\na,1,2\nb,3", "line 3.*2 cells, but the header, on line 1, has 3"),
        ("a,1,2\nb,3,4\n", "no header.*looks like data"),
        ("g,TP53\n0.5,2\n1.5,4\n", "'g', looks like measurements"),
        ("sample,g\n,1\n", "line 2: the row has no name"),
        ("sample,g\na,1\nTotal,1\n", "summary row"),
        ("sample,10\na,1\nsample,10\n", "header is repeated"),
        ('sample,g\n"a,1\nb,2\n', "quotes"),
        ("sample,g\na,1\n".encode("utf-16")[:-1], "not UTF-16 text.*'encoding'"),
    ],
)
def test_invalid_layout_is_rejected(content, message, write_file):
    with pytest.raises(ValueError, match=f"modality 'rna'.*{message}"):
        read_tables({"rna": write_file("t.csv", content)})


@pytest.mark.parametrize(
    ("content", "header_line", "message"),
    [
        ("sample,g\na,1\n", 3, "header_line.* is 3, but that line is past the last row"),
        ("sample,g\na,1\n\n\n", 3, "header_line.* is 3, but that line is past the last row"),
        ("\nsample,g\na,1\n", 1, "header_line.* is 1, but that line is empty"),
        ("", 1, "the file is empty"),
    ],
)
def test_header_line_without_content_is_rejected(content, header_line, message, read_contents):
    with pytest.raises(ValueError, match=message):
        read_contents(rna=content, options={"rna": {"header_line": header_line}})


def test_numeric_header_requires_header_line(apply_hints):
    (mdata,) = apply_hints("no header", rna="Peak,101,102\nx,1,2\n", samples="sample,y\n101,u\n102,v\n")
    assert mdata["rna"].to_df().to_dict() == {"x": {"101": 1, "102": 2}}


@pytest.mark.parametrize("preamble", ["y\n", "Study\nbarcode,y\n", "Study\ntube,y\n", "Exported,today\nsample,y\n"])
def test_header_is_found_in_single_column_sample_table(preamble, read_contents):
    mdata = read_contents(rna="sample,g\na,1\nb,2\n", samples=f"{preamble}a,u\nb,v\n", label="y")
    assert mdata.obs["y"].to_dict() == {"a": "u", "b": "v"}


def test_header_is_found_in_wide_sample_table(read_contents):
    samples = pd.DataFrame([range(150)], index=["a"]).add_prefix("c").to_csv(index_label="sample")
    assert read_contents(rna="sample,g\na,1\n", samples=samples).obs.to_numpy().tolist() == [list(range(150))]
