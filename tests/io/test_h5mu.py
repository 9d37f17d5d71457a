import errno
from unittest.mock import Mock

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from anndata.io import write_elem
from support.errors import raises_input_error
from support.paths import SHARED_DIRECTORY

import omicsint as oi
from omicsint._io.mudata.assemble import assemble_mudata

H5MU_DIRECTORY = SHARED_DIRECTORY / "data" / "h5mu"
R_NA = -(2**31)


@pytest.fixture
def h5mu_path(tmp_path):
    table = pd.DataFrame({"g": [1.0, 2, 3]}, index=list("abc"))
    assemble_mudata({"rna": table}, pd.DataFrame({"y": list("uvu")}, table.index)).write_h5mu(tmp_path / "m.h5mu")
    return tmp_path / "m.h5mu"


def read_shared_file(name):
    if not (H5MU_DIRECTORY / name).exists():
        pytest.skip(f"needs {name} in ../shared/data/h5mu")
    return oi.read_h5mu(H5MU_DIRECTORY / name)


@pytest.mark.parametrize("backed", [False, True])
def test_valid_file_is_read(backed, h5mu_path):
    mdata = oi.read_h5mu(str(h5mu_path), backed=backed)
    assert mdata.isbacked == backed
    assert mdata["rna"].X[:].tolist() == [[1], [2], [3]]
    assert list(mdata.obs["y"]) == list("uvu")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: b"", "not an HDF5 file"),
        (lambda content: b"sample,g\na,1\n", "not an HDF5 file.*read_tables"),
    ],
)
def test_corrupt_file_is_rejected(corrupt, message, h5mu_path):
    h5mu_path.write_bytes(corrupt(h5mu_path.read_bytes()))
    with raises_input_error("path", match=rf"m\.h5mu.*{message}"):
        oi.read_h5mu(h5mu_path)


def test_unknown_encoding_version_suggests_upgrade(h5mu_path):
    with h5py.File(h5mu_path, "r+") as file:
        file["obs/y"].attrs["encoding-version"] = "9.0.0"
    with pytest.raises(ValueError, match=r"written by mudata.*'y'.*upgrade") as caught:
        oi.read_h5mu(h5mu_path)
    assert "\n" not in str(caught.value)


def test_invalid_arguments_are_rejected(tmp_path):
    AnnData(np.ones((2, 2))).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(ValueError, match=r"no modalities.*read_h5ad"):
        oi.read_h5mu(tmp_path / "a.h5ad")
    with pytest.raises(FileNotFoundError, match="read_zarr"):
        oi.read_h5mu(tmp_path)
    with pytest.raises(FileNotFoundError, match="Check the path"):
        oi.read_h5mu(tmp_path / "absent.h5mu")
    with pytest.raises(TypeError, match="True or False"):
        oi.read_h5mu(tmp_path / "a.h5ad", backed="r+")


def test_unreadable_file_keeps_its_errno(h5mu_path, monkeypatch):
    monkeypatch.setattr(h5py, "File", Mock(side_effect=OSError(errno.EACCES, "denied")))
    with pytest.raises(PermissionError, match=r"m\.h5mu cannot be opened") as caught:
        oi.read_h5mu(h5mu_path)
    assert caught.value.errno == errno.EACCES


def test_multi_assay_experiment_is_joined_by_sample_map(tmp_path):
    columns = {"y": ["u", "", "NA"], "age": np.array([R_NA, 40, 50], np.int32), "days": pd.array([1, None, 3])}
    counts = AnnData(np.array([[1], [R_NA], [3]], np.int32), obs=pd.DataFrame(index=["t1", "t2", "t3"]))
    with h5py.File(tmp_path / "r.h5mu", "w") as file:
        file.attrs["origin-class"] = "MultiAssayExperiment"
        write_elem(file, "obs", pd.DataFrame(columns, index=["p1", "p2", "p3"]))
        write_elem(file, "mod", {"rna": counts})
        write_elem(file, "obsmap", {"rna": np.array([3, 1, 0])})
        write_elem(file["obs/days"], "mask", np.array([0, 1, 0], np.int8))
    with pytest.warns(UserWarning, match="'t2' in 'rna' to no patient"):
        mdata = oi.read_h5mu(tmp_path / "r.h5mu")
    assert mdata["rna"].obs["assay_name"].to_dict() == {"p2": "t1", "t2": "t2", "p1": "t3"}
    np.testing.assert_array_equal(mdata["rna"].X, [[1], [np.nan], [3]])
    observed = {name: mdata.obs[name].dropna().to_dict() for name in columns}
    assert observed == {"y": {"p1": "u"}, "age": {"p2": 40}, "days": {"p1": 1}}


def test_files_from_both_r_versions_are_equal(tmp_path):
    old, new = (read_shared_file(f"R_MuData_miniacc_{year}.h5mu") for year in (2022, 2025))
    assert new.n_obs == 92
    assert new.obs["C1A.C1B"].value_counts().to_dict() == {"C1A": 43, "C1B": 35}
    pd.testing.assert_frame_equal(old.obs, new.obs.loc[old.obs_names], check_like=True)
    for name, adata in new.mod.items():
        assert list(adata.obs["assay_name"].str[:12]) == list(adata.obs_names)
        pd.testing.assert_frame_equal(old[name].to_df(), adata.to_df())
    oi.tl.deep_ida(new, "C1A.C1B", epochs=2)
    new.write_h5mu(tmp_path / "fit.h5mu")
    assert oi.read_h5mu(tmp_path / "fit.h5mu").obs["deep_ida_pred"].count() == 92


@pytest.mark.filterwarnings("ignore:.*near-copies")
@pytest.mark.parametrize("version", ["0.1.2", "0.4.1"])
def test_files_of_other_mudata_versions_can_be_fitted(version):
    mdata = read_shared_file(f"mudata_v{version}_axis0.h5mu")
    mdata.obs["y"] = ["u", "v"] * (mdata.n_obs // 2)
    oi.tl.deep_ida(mdata, "y", epochs=2)
    assert mdata.obs["deep_ida_pred"].count() == mdata.n_obs


def test_fit_rejects_mudata_with_axis_1():
    with pytest.raises(ValueError, match="axis=1"):
        oi.tl.deep_ida(read_shared_file("mudata_v0.2.4_axis1.h5mu"), "arange")
