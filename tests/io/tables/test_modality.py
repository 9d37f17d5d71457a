import tracemalloc

import numpy as np
import pandas as pd
import pytest

from omicsint import read_tables


def test_wide_table_keeps_every_digit(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 20_000)), index=pd.Index(list("abc"), name="sample"))
    table.to_csv(tmp_path / "wide.csv")
    np.testing.assert_array_equal(read_tables({"rna": tmp_path / "wide.csv"})["rna"].X, table)


@pytest.mark.parametrize("field", ["low", "inf", "-Infinity", "1e999", "1.234.567", "1_2", "TRUE", ">0.1", "<x"])
def test_invalid_field_is_located(field, write_file):
    with pytest.raises(ValueError, match=r"modality 'rna'.*feature 'h' of sample 'b' is (the text|infinite)"):
        read_tables({"rna": write_file("t.csv", f"sample,g,h\na,1,2\nb,,{field}\n")})


def test_custom_missing_markers_become_nan(read_contents):
    options = {"rna": {"missing": ["n.d.", "-999"], "decimal": ","}}
    np.testing.assert_array_equal(
        read_contents(rna="sample;g;h;k\na;n.d.;-999;1,5\n", options=options)["rna"].X, [[np.nan] * 2 + [1.5]]
    )


def test_annotation_columns_are_skipped(read_contents):
    rows = "".join(f'g{i},"kinase, putative",{i},{i},-,{-i}\n' for i in range(12_000))
    with pytest.warns(UserWarning, match="'Info', 'Length', 'Strand' are no other table's samples"):
        mdata = read_contents(rna=f"Geneid,Info,Length,a,Strand,b\n{rows}", samples="sample,y\na,u\nb,v\n")
    assert list(mdata.obs_names) == ["a", "b"]
    np.testing.assert_array_equal(mdata["rna"].X, np.outer([1, -1], range(12_000)))


def test_other_columns_are_read_as_samples(read_contents):
    with pytest.warns(UserWarning, match="first columns, 'gc', are in no other table"):
        assert read_contents(rna="gene,gc,a,new\ng,1,2,3\n", samples="sample,y\na,u\n").n_obs == 3
    with pytest.raises(ValueError, match="feature 'g' of sample 'b' is the text 'failed'"):
        read_contents(rna="gene,a,b\ng,1,failed\n", samples="sample,y\na,u\nb,v\n")


def test_duplicate_features_can_be_numbered(apply_hints):
    (mdata,) = apply_hints("duplicate feature names 'g'", rna="sample,g,g\na,1,2\n")
    assert mdata["rna"].to_df().to_dict("list") == {"g": [1], "g-1": [2]}


def test_date_like_feature_names_are_reported(read_contents):
    with pytest.warns(UserWarning, match="'2-Sep'.*dates"):
        read_contents(rna="gene,a\n2-Sep,1\n")


def test_peak_memory_is_below_two_matrices(read_contents, tmp_path):
    values = np.random.default_rng(0).integers(10, size=(3000, 500))
    (tmp_path / "t.csv").write_text(",".join(["gene", *(f"s{i}" for i in range(500))]) + "\n")
    with (tmp_path / "t.csv").open("a") as file:
        file.writelines(f"g{i},{','.join(map(str, row))}\n" for i, row in enumerate(values.tolist()))
    read_contents(rna="sample,g\na,1\n")  # Imports the libraries.

    tracemalloc.start()
    try:
        X = read_tables({"rna": tmp_path / "t.csv"})["rna"].X
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(X, values.T)
    assert peak < 1.8 * X.nbytes
