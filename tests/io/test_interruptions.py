"""Ctrl-C and a full disk leave the MuData and existing files unchanged."""

import errno
import os
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from support.cohorts import make_mudata, make_tables
from support.estimators import LINEAR_IDA, SMALL_ESTIMATORS

import omicsint as oi
from omicsint._io.mudata.editing import copy_mudata

WRITER_DIRECTORIES = tuple(str(Path(oi.__file__).parent / name) + os.sep for name in ("tl", "pp", "_io/mudata"))
GENE_SETS = {"set": ["g0", "g1", "g3"], "other": ["g6", "g7", "g8"]}
QUIET = {"progress": False, "verbose": False}
CALLS = {
    **{
        name: partial(getattr(oi.tl, name), key_added="fit", **SMALL_ESTIMATORS[name].get_params(deep=False))
        for name in ("auto", "deep_ida", "deep_mkl", "ida", "mkl", "sida")
    },
    "fit": partial(oi.tl.fit, model=SMALL_ESTIMATORS["elastic_net"], mods="rna", key_added="fit"),
    "predict": lambda mdata: oi.tl.predict(mdata, oi.get.model(mdata, "fit")),
    "panel": partial(oi.tl.panel, model=LINEAR_IDA, mods="rna", sizes=4, cv=2, n_bootstraps=2, progress=False),
    "rank_features": partial(oi.tl.rank_features, model=LINEAR_IDA, mods="protein", n_bootstraps=2, progress=False),
    "enrich": partial(oi.tl.enrich, gene_sets=GENE_SETS, mods="rna", n_top=2, max_q=None, min_size=2),
    "evaluate": partial(oi.tl.evaluate, methods=LINEAR_IDA, cv=2, n_repeats=1, modality_model=None, **QUIET),
    "audit": partial(oi.tl.audit, verbose=False),
    "fuse_kernels": oi.tl.fuse_kernels,
    "kernel_pca": oi.tl.kernel_pca,
    **{name: getattr(oi.pp, name) for name in ("anova_screen", "box_cox", "clr", "impute", "log", "normalize")},
    "scale": partial(oi.pp.scale, layer={"rna": "counts"}),
    "filter_missing": partial(oi.pp.filter_missing, max_missing=0),
    "filter_variance": partial(oi.pp.filter_variance, k=3),
}
EXHAUSTIVELY_TESTED = {"fit", "predict", "rank_features", "kernel_pca", "anova_screen", "log", "filter_variance"}
"""The others write through the same code as one of these, so they are interrupted after two of their writes only."""


@pytest.fixture(scope="module")
def analyzed_mdata():
    """A cohort with earlier results, which the calls replace."""
    X, y = make_tables(sizes=(12, 12), shift=3)
    X = {mod: table + 5 for mod, table in X.items()}
    X["rna"].iloc[0, 9] = np.nan
    mdata = make_mudata(X, y)
    mdata["rna"].layers["counts"] = mdata["rna"].X.round()
    mdata.varm["loadings"] = np.arange(2.0 * mdata.n_vars).reshape(-1, 2)
    oi.tl.fit(mdata, model=LINEAR_IDA, mask_obs="train", key_added="fit")
    oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=2, progress=False)
    oi.tl.enrich(mdata, GENE_SETS, mods="rna", n_top=3, max_q=None, min_size=2)
    return mdata


def hash_slots(mdata):
    """Hash each slot of the MuData and of its modalities."""
    hashes = {"maps": joblib.hash([dict(mdata.obsmap), dict(mdata.varmap)])}
    for name, container in {"": mdata, **mdata.mod}.items():
        hashes[name, "tables"] = [(table.to_csv(), str(table.dtypes)) for table in (container.obs, container.var)]
        for slot in "uns", "obsm", "obsp", "varm", "varp", *(["layers"] if name else []):
            hashes[name, slot] = joblib.hash(dict(getattr(container, slot)))
        hashes[name, "X"] = name and container.X.tobytes()
    return hashes


def compute_fingerprint(mdata):
    """Return a value that is fast to compute, and differs after nearly every write."""
    containers = mdata, *mdata.mod.values()
    stores = [mdata.obsm, mdata.obsp, mdata.varm, *(container.uns for container in containers)]
    matrices = [id(adata.X) for adata in mdata.mod.values()]
    columns = [(id(container), *container.obs, *container.var) for container in containers]
    return [[*map(id, store.values())] for store in stores], columns, matrices


@contextmanager
def call_before_each_line(action):
    """Call `action` before each line of the code that may write to a MuData."""

    def trace_frame(frame, event, _):
        if event == "line":
            action()
        return trace_frame if frame.f_code.co_filename.startswith(WRITER_DIRECTORIES) else None

    previous_trace = sys.gettrace()
    sys.settrace(trace_frame)
    try:
        yield
    finally:
        sys.settrace(previous_trace)


def interrupt_at_line(line, call, mdata):
    lines = iter(range(line))

    def count_line():
        if next(lines, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), call_before_each_line(count_line):
        call(mdata)


def test_every_function_is_tested():
    assert set(CALLS) == {*oi.tl.__all__, *oi.pp.__all__}


@pytest.mark.parametrize("name", CALLS)
def test_an_interrupt_leaves_the_mudata_as_it_was(name, analyzed_mdata):
    completed = copy_mudata(analyzed_mdata)
    mdata = copy_mudata(analyzed_mdata)
    fingerprints = []
    with call_before_each_line(lambda: fingerprints.append(compute_fingerprint(completed))):
        CALLS[name](completed)
    writes = [line for line in range(1, len(fingerprints)) if fingerprints[line] != fingerprints[line - 1]]
    interrupt_lines = writes[:-1] if name in EXHAUSTIVELY_TESTED else writes[:-1][:1] + writes[1:-1][-1:]
    before = hash_slots(mdata)
    for line in writes[0] // 2, *interrupt_lines:
        interrupt_at_line(line, CALLS[name], mdata)
        assert hash_slots(mdata) == before
    CALLS[name](mdata)
    assert hash_slots(mdata) != before
    assert hash_slots(mdata)["rna", "X"] == hash_slots(completed)["rna", "X"]


def test_an_interrupt_inside_the_first_of_two_writes_is_rolled_back(analyzed_mdata):
    class InterruptingDict(dict):
        def __setitem__(self, key, value):
            raise KeyboardInterrupt

    mdata = copy_mudata(analyzed_mdata)
    mdata.uns = InterruptingDict(mdata.uns)
    with pytest.raises(KeyboardInterrupt):
        oi.tl.fuse_kernels(mdata)
    assert not mdata.obsp


FILE_WRITERS = {
    "model.omicsint": lambda mdata, path: oi.save_model(oi.get.model(mdata), path),
    "report.html": lambda mdata, path: oi.report(make_mudata(), path, overwrite=True),
    "roc.png": lambda mdata, path: oi.pl.roc(mdata, save=path),
    "roc.svg": lambda mdata, path: oi.pl.roc(mdata, save=path),
}


@pytest.fixture(params=FILE_WRITERS)
def overwrite_file(request, analyzed_mdata, tmp_path):
    """Yield a call that overwrites a file, then check that the file is unchanged and the only one in its directory."""
    path = tmp_path / request.param
    path.write_bytes(b"earlier")
    yield partial(FILE_WRITERS[request.param], analyzed_mdata, path)
    plt.close("all")
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"earlier")]


def test_a_full_disk_leaves_the_earlier_file(overwrite_file):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            overwrite_file()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_interrupt_leaves_the_earlier_file(overwrite_file, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        overwrite_file()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_and_the_home_directory_is_expanded(analyzed_mdata, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="a device or a pipe"):
        oi.save_model(oi.get.model(analyzed_mdata), "~/pipe")
    oi.save_model(oi.get.model(analyzed_mdata), "~/model.omicsint")
    assert oi.load_model("~/model.omicsint").mods_ == ["rna", "protein"]
