import re

import pytest


@pytest.mark.parametrize("name_heading", ["sample", None])
@pytest.mark.parametrize(
    ("original", "altered"), [("TCGA-A1", "TCGA.A1"), ("007", "7"), ("1E5", "1.00E+05"), ("12", "X12"), ("s1", "S1")]
)
def test_different_spellings_require_match_samples(original, altered, name_heading, read_contents):
    rna = f"sample,g\n{altered},1\nb,2\n" if name_heading else f",{altered},b\ng,1,2\n"
    tables = {"rna": rna, "samples": f"sample,y\nb,v\n{original},u\n"}
    with pytest.raises(ValueError, match=re.escape(repr(original)) + ".*against.*match_samples='loose'"):
        read_contents(**tables)
    mdata = read_contents(**tables, match_samples="loose")
    assert (mdata.obs.loc[original, "y"], mdata["rna"][original].X.item()) == ("u", 1)
    with pytest.warns(UserWarning, match="in no modality"):
        assert list(read_contents(**tables, match_samples="exact").obs_names) == [altered, "b"]


def test_similar_names_in_one_table_are_distinct_samples(read_contents):
    assert (
        read_contents(rna="sample,g\n007,1\n7,2\nb,3\n", protein="sample,g\n7,1\nb,2\n", other="sample,g\nb,1\n").n_obs
        == 3
    )
