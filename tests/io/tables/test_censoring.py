"""Fields below the limit of detection."""

import numpy as np
import pandas as pd
import pytest


def format_table(column, *, transpose=False):
    """Return CSV text with `column` as the feature "g", beside two numeric features."""
    numbers = np.arange(len(column)) + 0.5
    table = pd.DataFrame({"g": column, "h": numbers, "k": numbers + 1}, [f"s{i}" for i in range(len(column))])
    return table.T.to_csv(index_label="gene") if transpose else table.to_csv(index_label="sample")


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("marker", ["<LOD", "< lloq", "BLQ", "bdl", "below LOD", "not detected", "<2", "≤ 2"])
def test_marker_is_half_of_the_limit(marker, transpose, read_contents):
    values = read_contents(rna=format_table([marker, *np.geomspace(2, 99, 11)], transpose=transpose))["rna"].X
    assert values[0].tolist() == [1, 0.5, 1.5]


def test_marker_in_log_intensities_is_one_standard_deviation_below_the_limit(read_contents):
    values = read_contents(rna=format_table(["<LOD", *[20.5, 22.5] * 6]))["rna"].X
    assert values[0, 0] == 19.5


def test_marker_in_a_single_new_sample_is_low(read_contents):
    assert read_contents(rna=format_table(["<LOD"]))["rna"].X[0, 0] == 0.005


def test_limit_follows_the_decimal_mark(read_contents):
    assert read_contents(rna="sample;g;h\na;<0,5;1,5\nb;2,5;3,5\n")["rna"].X[0, 0] == 0.25


def test_nd_is_low_in_concentrations_and_missing_in_calls(read_contents):
    with pytest.warns(UserWarning, match="ND is read as not detected"):
        assert read_contents(rna=format_table(["n.d.", *np.geomspace(2, 99, 11)]))["rna"].X[0, 0] == 1
    assert np.isnan(read_contents(rna="sample,g,h\na,ND,1\nb,0,1\nc,1,0\n")["rna"].X[0, 0])


def test_sample_that_is_all_nd_lacks_the_modality(read_contents):
    assert np.isnan(read_contents(rna="sample,g,h\na,1.5,2.5\nb,ND,ND\nc,3.5,4.5\n")["rna"].X[1]).all()


def test_listed_marker_is_missing(read_contents):
    mdata = read_contents(rna=format_table(["<LOD", 3.5]), options={"rna": {"missing": ["<LOD"]}})
    assert np.isnan(mdata["rna"].X[0, 0])


def test_sample_column_with_a_limit_is_numeric_unless_it_has_categories(read_contents):
    samples = "sample,psa,age\ns0,<0.5,<65\ns1,4.5,65+\ns2,9,<65\ns3,20,65+\n"
    obs = read_contents(rna=format_table([1.5, 2.5, 3.5, 4.5]), samples=samples).obs
    assert obs["psa"].tolist() == [0.25, 4.5, 9, 20]
    assert obs["age"].tolist() == ["<65", "65+"] * 2
