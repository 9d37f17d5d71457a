import pytest


@pytest.mark.parametrize(
    "table",
    ["gene_id,a,b\nx,1,2\n", "sample,a,b\nTP53,1,2\n", ",a,b\ncg00000029,1,2\n", ",TCGA-A1,TCGA-A2\nx,1,2\n"],
)
def test_single_table_axis_is_inferred_from_names(table, read_contents):
    assert read_contents(rna=table)["rna"].X.tolist() == [[1], [2]]


def test_single_table_with_unknown_axis_is_reported(read_contents, apply_hints):
    rows, columns = apply_hints("may be transposed.*more rows", rna=",a\nx,1\ny,2\n")
    assert (list(rows.obs_names), list(columns.obs_names)) == (["x", "y"], ["a"])
    with pytest.warns(UserWarning, match="may be transposed.*taken for samples"):
        read_contents(rna=",a,b\nx,1,2\n")


def test_axes_are_inferred_from_shared_samples(read_contents):
    mdata = read_contents(other=",c,d\nm,5,6\n", protein=",b,c\ng,3,4\n", rna="sample,g\na,1\nb,2\n")
    assert sorted(mdata.obs_names) == list("abcd")
    assert mdata["other"].to_df().to_dict() == {"m": {"c": 5, "d": 6}}
    with pytest.raises(ValueError, match="may be transposed"):
        read_contents(rna=",a,b\nx,1,2\n", protein=",a,b\ny,3,4\n")


def test_sample_names_on_both_axes_require_samples_in(apply_hints):
    tables = {"rna": ",1,2\n2,5,6\n1,7,8\n", "samples": "sample,y\n1,u\n2,v\n"}
    rows, columns = apply_hints("both its rows and its columns", **tables)
    assert (rows["rna"]["1", "2"].X.item(), columns["rna"]["1", "2"].X.item()) == (8, 5)


def test_axis_is_inferred_from_altered_names(read_contents):
    mdata = read_contents(rna=",A.1,A.2\nx,1,2\n", samples="sample,y\nA-2,u\nA-1,v\n", match_samples="loose")
    assert mdata["rna"].to_df().to_dict() == {"x": {"A-1": 1, "A-2": 2}}
