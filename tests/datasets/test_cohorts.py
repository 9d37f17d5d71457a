import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import mudata
import pandas as pd
import pytest
from support.paths import SHARED_DIRECTORY

from omicsint import datasets
from omicsint._io.mudata.columns import get_recorded_column
from omicsint.datasets import _cohorts

DATA_DIRECTORY = SHARED_DIRECTORY / "data"


def test_acc_matches_miniacc():
    mdata = datasets.acc()
    shapes = {"rna": (79, 198), "cnv": (90, 198), "protein": (46, 33), "mutation": (90, 97), "mirna": (80, 471)}
    assert {name: mod.shape for name, mod in mdata.mod.items()} == shapes
    assert mdata.n_obs == 92
    assert get_recorded_column(mdata, "label") == "subtype"
    assert mdata.obs["subtype"].value_counts().to_dict() == {"C1A": 43, "C1B": 35}
    # As R prints them.
    assert mdata["rna"].to_df().loc["TCGA-OR-A5J2", "MAPK14"] == 2823.6469
    assert mdata["protein"].to_df().loc["TCGA-OR-A5J3", "G6PD"] == pytest.approx(-0.2055492)
    assert mdata.obs.loc["TCGA-OR-A5J2", ["age", "sex", "stage"]].tolist() == [44, "female", "stage iv"]


@pytest.mark.filterwarnings("ignore:::mudata", "ignore:::zarr", "ignore:::anndata", "ignore:var_names are not unique")
@pytest.mark.filterwarnings("ignore:Cannot join columns")
@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_acc_is_preserved_by_update_and_round_trip(suffix, tmp_path):
    def to_dict(obs):
        return obs.astype(object).where(obs.notna(), None).to_dict()

    mdata = datasets.acc()
    expected = to_dict(mdata.obs)
    mdata.update()
    getattr(mdata, f"write_{suffix}")(tmp_path / f"acc.{suffix}")
    assert to_dict(getattr(mudata, f"read_{suffix}")(tmp_path / f"acc.{suffix}").obs) == expected


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve a directory on the loopback interface, and record the requests."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "mirror"
    cache = tmp_path / "cache"
    requests = []
    root.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        arguments = {"base_url": f"http://127.0.0.1:{server.server_port}", "cache_dir": cache}
        yield SimpleNamespace(root=root, cache=cache, requests=requests, arguments=arguments)
        server.shutdown()


@pytest.fixture
def small_mirror(mirror, monkeypatch):
    """Fill the mirror with cohorts of three samples, and pin those files."""
    for directory, last in (("ROSMAP", 1), ("BRCA", 4)):
        (mirror.root / directory).mkdir()
        texts = {"labels_tr": f"{last}.0e+00\n0.0e+00\n", "labels_te": "1.0e+00\n"}
        for i in "123":
            texts |= {f"{i}_featname": f"?|{i}\nNA\n", f"{i}_tr": f"{i},0.5\n2,3\n", f"{i}_te": "4,5\n"}
        for stem, text in texts.items():
            name = f"{directory}/{stem}.csv"
            assert name in _cohorts._BLOB_IDS
            (mirror.root / name).write_bytes(text.encode())
            monkeypatch.setitem(
                _cohorts._BLOB_IDS, name, hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()
            )
    return mirror


@pytest.mark.parametrize(
    ("load", "label", "expected", "last"),
    [
        (datasets.rosmap, "diagnosis", ["AD", "NC", "AD"], "AD"),
        (datasets.brca, "subtype", ["Luminal B", "Normal-like", "Basal-like"], "Luminal B"),
    ],
)
def test_download_assembles_cohort(load, label, expected, last, small_mirror):
    mdata = load(**small_mirror.arguments)
    assert list(mdata.mod) == ["mrna", "meth", "mirna"]
    assert mdata["meth"].to_df().to_dict("list") == {"?|2": [2, 2, 4], "NA": [0.5, 3, 5]}
    assert get_recorded_column(mdata, "label") == label
    assert mdata.obs[label].tolist() == expected
    assert mdata.obs[label].cat.categories[-1] == last
    assert mdata.obs["train"].tolist() == [True, True, False]


def test_only_corrupt_files_are_downloaded_again(small_mirror):
    datasets.rosmap(**small_mirror.arguments)
    small_mirror.requests.clear()
    (small_mirror.cache / "ROSMAP/1_te.csv").write_text("9,9\n")
    assert datasets.rosmap(**small_mirror.arguments)["mrna"].X[2].tolist() == [4, 5]
    assert small_mirror.requests == ["/ROSMAP/1_te.csv"]


@pytest.mark.parametrize(
    ("corrupt", "cause"), [(Path.unlink, "404"), (lambda path: path.write_text("9,9\n"), "not the published one")]
)
def test_failed_download_is_not_cached(corrupt, cause, small_mirror):
    corrupt(small_mirror.root / "ROSMAP/1_te.csv")
    with pytest.raises(OSError, match=rf"Could not download .*1_te\.csv.*{cause}.*base_url"):
        datasets.rosmap(**small_mirror.arguments)
    cached = {path.name for path in (small_mirror.cache / "ROSMAP").iterdir()}
    assert cached == {"labels_tr.csv", "labels_te.csv", "1_featname.csv", "1_tr.csv"}


@pytest.mark.skipif(not (DATA_DIRECTORY / "upstream/ROSMAP").is_dir(), reason="needs MOGONET's files in ../shared/data")
def test_rosmap_matches_published_files(mirror):
    shutil.copytree(DATA_DIRECTORY / "upstream/ROSMAP", mirror.root / "ROSMAP")
    mdata = datasets.rosmap(**mirror.arguments)
    samples = pd.read_csv(DATA_DIRECTORY / "rosmap/samples.csv", index_col=0)
    assert mdata.obs["diagnosis"].to_dict() == samples["diagnosis"].to_dict()
    assert mdata.obs["train"].to_dict() == (samples["split"] == "train").to_dict()
    for name, mod in mdata.mod.items():
        expected = pd.read_csv(DATA_DIRECTORY / f"rosmap/{name}.csv.gz", index_col=0).rename_axis(None)
        pd.testing.assert_frame_equal(mod.to_df(), expected, rtol=1e-7)
