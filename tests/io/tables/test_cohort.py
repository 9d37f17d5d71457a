import mudata
import pandas as pd
import pytest

from omicsint import read_tables
from omicsint._io.mudata.columns import get_recorded_column

RNA = "sample,TP53,EGFR\na,1,2\nb,3,4\nc,5,6\nd,7,8\n"
PROTEIN = "sample,TP53\nd,40\ne,50\nb,20\n"


@pytest.fixture
def read_with_samples(write_file):
    def read_with_samples(samples, **columns):
        return read_tables({"rna": write_file("rna.csv", RNA)}, samples=write_file("samples.csv", samples), **columns)

    return read_with_samples


def to_list(column):
    return [None if pd.isna(value) else value for value in column]


def test_rows_are_joined_by_name(write_file):
    samples = write_file("samples.csv", "sample,diagnosis,patient\ne,y,2\nb,x,1\na,y,1\nd,x,3\n")
    paths = {"rna": write_file("rna.csv", RNA), "protein": str(write_file("protein.csv", PROTEIN))}
    mdata = read_tables(paths, samples=samples, label="diagnosis", groups="patient")

    assert list(mdata.obs_names) == list("abcde")
    assert to_list(mdata.obs["diagnosis"]) == ["y", "x", None, "x", "y"]
    assert to_list(mdata.obs["patient"]) == ["1", "1", None, "3", "2"]
    assert mdata["protein"].to_df()["TP53"].to_dict() == {"d": 40, "e": 50, "b": 20}
    assert mdata["rna"].to_df()["TP53"].to_dict() == {"a": 1, "b": 3, "c": 5, "d": 7}
    assert (get_recorded_column(mdata, "label"), get_recorded_column(mdata, "groups")) == ("diagnosis", "patient")


def test_modalities_must_be_linked_by_samples(write_file):
    paths = {"rna": write_file("rna.csv", RNA), "other": write_file("other.csv", "sample,m\ne,1\n")}
    with pytest.raises(ValueError, match=r"modality 'other'.*shares no sample with modality 'rna'"):
        read_tables(paths)
    assert read_tables({**paths, "protein": write_file("protein.csv", PROTEIN)}).n_obs == 5


def test_unmeasured_samples_are_reported(read_with_samples):
    with pytest.warns(UserWarning, match="2 of the 3 samples.*'x', 'z'") as caught:
        mdata = read_with_samples("sample,y\na,case\nx,other\nz,case\n", label="y")
    assert caught[0].filename == __file__
    assert list(mdata.uns["read_tables"]["unmeasured"]) == ["x", "z"]
    assert list(mdata.obs["y"].cat.categories) == ["case"]


@pytest.mark.parametrize(
    ("fields", "expected", "categories"),
    [
        ("0,1,,1", ["0", "1", None, "1"], ["0", "1"]),
        ("0.0,1.0,NA,1", ["0", "1", None, "1"], ["0", "1"]),
        ("None,Mild,None,", ["None", "Mild", "None", None], ["Mild", "None"]),
        ("10,2,0.5,2", ["10", "2", "0.5", "2"], ["0.5", "2", "10"]),
        ("TRUE,FALSE,,TRUE", ["TRUE", "FALSE", None, "TRUE"], ["FALSE", "TRUE"]),
    ],
)
def test_labels_are_strings(fields, expected, categories, read_with_samples):
    rows = "".join(f"{sample},{field}\n" for sample, field in zip("abcd", fields.split(","), strict=True))
    label = read_with_samples(f"sample,y\n{rows}", label="y").obs["y"]
    assert to_list(label) == expected
    assert list(label.cat.categories) == categories


@pytest.mark.parametrize(
    ("fields", "expected"), [(("61", "45", "old"), "'c' has 'old'"), (("1", "1 200", "3"), "'1 200'")]
)
def test_text_among_numbers_is_reported(fields, expected, read_with_samples):
    with pytest.warns(UserWarning, match=f"'age' is read as text.*{expected}") as caught:
        read_with_samples("sample,age\na,{}\nb,{}\nc,{}\n".format(*fields))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:::mudata", "ignore:::zarr", "ignore:::anndata")
@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_sample_columns_have_inferred_storable_dtypes(suffix, read_with_samples, tmp_path):
    mdata = read_with_samples(
        "sample,y,age,bmi,train,smoker,site,zip,empty\n"
        "a,1,61,22.5,true,TRUE,Oslo,01234,\nb,,45,,False,,,20500,\nc,0,50,31,true,FALSE,Rome,,\nd,0,9,1,true,,Rome,,\n",
        label="y",
    )
    types = ["category", "int64", "float64", "bool", "boolean", "category", "category", "float64"]
    assert [str(dtype) for dtype in mdata.obs.dtypes] == types
    expected = {name: to_list(column) for name, column in mdata.obs.items()}
    assert expected["zip"] == ["01234", "20500", None, None]
    assert expected["smoker"] == [True, None, False, None]

    mdata.update()
    getattr(mdata, f"write_{suffix}")(tmp_path / f"cohort.{suffix}")
    stored = getattr(mudata, f"read_{suffix}")(tmp_path / f"cohort.{suffix}")
    assert {name: to_list(column) for name, column in stored.obs.items()} == expected
    assert get_recorded_column(stored, "label") == "y"


@pytest.mark.parametrize(
    ("samples", "columns", "message"),
    [
        ("sample,y\na,x\n", {"label": "Y"}, "label='Y'` is not a column.*'y'"),
        ("sample,y\na,x\n", {"groups": "sample"}, "groups='sample'` is not a column"),
        ("sample,y\nu,x\nv,x\n", {}, "sample table.*shares no sample"),
        ("tube,y,who\nu,x,a\nv,x,b\n", {}, "shares no sample.*'name_column': 'who'"),
        ("a,case\nb,control\nc,case\n", {}, "no header, since 'a' is a sample"),
        ("sample,y,y\na,x,z\n", {}, "duplicate column names 'y'"),
        ("sample,y\na,x\na,z\n", {}, "sample table.*duplicate sample name 'a'"),
        ("sample,kg/m2\na,1\n", {}, "cannot store.*'kg/m2'"),
        ("sample,rna:batch\na,1\n", {}, "'rna:batch'"),
    ],
)
def test_invalid_sample_table_is_rejected(samples, columns, message, read_with_samples):
    with pytest.raises(ValueError, match=message):
        read_with_samples(samples, **columns)
