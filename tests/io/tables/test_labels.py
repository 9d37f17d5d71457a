"""Missing labels and classes in a sample table."""

import pytest


def make_tables(*labels):
    rna = "sample,g\n" + "".join(f"s{index},{index}\n" for index in range(len(labels)))
    samples = "sample,y\n" + "".join(f"s{index},{label}\n" for index, label in enumerate(labels))
    return {"rna": rna, "samples": samples, "label": "y"}


@pytest.mark.parametrize("placeholder", ["[Not Evaluated]", "Not applicable", "'--", "-999", "Unknown"])
def test_placeholder_is_missing_unless_missing_option_is_empty(placeholder, read_contents):
    tables = make_tables("0.0", "1.0", placeholder)
    with pytest.warns(UserWarning, match="counts as missing"):
        mdata = read_contents(**tables)
    assert list(mdata.obs["y"].cat.categories) == ["0", "1"]
    assert list(mdata.uns["read_tables"]["placeholders"]) == [placeholder]
    assert read_contents(**tables, options={"samples": {"missing": []}}).obs["y"].iloc[2] == placeholder


def test_na_beside_regions_is_refused(apply_hints):
    kept, dropped = apply_hints("North America", **make_tables("EU", "NA", "AS"))
    assert list(kept.obs["y"]) == ["EU", "NA", "AS"]
    assert list(dropped.obs["y"].dropna()) == ["EU", "AS"]


@pytest.mark.parametrize("labels", [("A", "B", "NA", ""), ("wt", "het", "null")])
def test_doubtful_marker_gives_warning(labels, read_contents):
    with pytest.warns(UserWarning, match=f"'{labels[2]}', which is read as missing"):
        assert read_contents(**make_tables(*labels)).obs["y"].count() == 2


def test_evident_na_and_class_none_are_read_without_warning(read_contents):
    assert list(read_contents(**make_tables("AF", "Control", "NA", "")).obs["y"].dropna()) == ["AF", "Control"]
    assert list(read_contents(**make_tables("None", "Mild", "NA")).obs["y"].dropna()) == ["None", "Mild"]
