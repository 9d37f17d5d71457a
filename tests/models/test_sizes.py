"""Large and odd shapes: sparse and backed matrices, the memory checks, and the smallest cohorts."""

import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import read_h5mu
from scipy import sparse
from sklearn.base import clone
from support.cohorts import QUICK, QUICK_MKL, make_mudata, make_tables, take_snapshot

import omicsint as oi
from omicsint._data import standardizer as standardizer_module
from omicsint._engine import workspace
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._linalg import factored
from omicsint._model_selection import splits
from omicsint._runtime import memory
from omicsint.models import MOGONET, DeepIDA, ElasticNet, MKLClassifier, _base
from omicsint.preprocessing import AnovaScreen


def make_counts(n_samples, n_features, density=0.3):
    """Return skewed sparse counts, and three classes that differ in the first features."""
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 3
    values = sparse.random_array((n_samples, n_features), density=density, format="csr", dtype="f4", rng=rng)
    values.data = np.ceil(rng.lognormal(0, 1.5, values.nnz)).astype("f4")
    markers = sparse.csr_array((np.full(n_samples, 20, "f4"), (np.arange(n_samples), y)), shape=values.shape)
    return values + markers, y


@pytest.mark.parametrize(
    "model", [DeepIDA(epochs=1, scaling="sparse"), ElasticNet(l1_ratio=(0, 0.9))], ids=["deep_ida", "elastic_net"]
)
def test_a_tall_sparse_matrix_is_never_dense(model, monkeypatch):
    X, y = make_counts(4200, 3000, density=0.003)
    DeepIDA(**QUICK).fit({"rna": X[:30, :20]}, y[:30])  # Imports do not count.
    monkeypatch.setattr(factored, "MAX_DENSE_ENTRIES", 0)
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 2**17)
    monkeypatch.setattr(workspace, "MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr(workspace, "MAX_DECOMPOSED_SAMPLES", 150)
    monkeypatch.setattr(splits, "MAX_VALIDATION_SIZE", 150)
    monkeypatch.setattr(standardizer_module, "MAX_ROWS", 150)
    monkeypatch.setattr("omicsint._diagnostics.missingness.MAX_ENTRIES", 0)
    tracemalloc.start()
    try:
        accuracy = clone(model).set_params(progress=False).fit({"rna": X}, y).score({"rna": X}, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert accuracy > 0.9
    assert peak < 4 * 4200 * 3000 / 2


@pytest.mark.parametrize("settings", [{"l1_ratio": 0.9}, {"l1_ratio": 0, "preprocess": {"rna": AnovaScreen(k=30)}}])
def test_an_elastic_net_is_the_same_without_the_dense_copy(settings, monkeypatch):
    rng = np.random.default_rng(0)
    rna, y = make_counts(2600, 80, density=0.1)
    rna.data[rng.random(rna.nnz) < 0.3] = np.nan
    protein = rng.normal(100, 1, (2600, 4)) + np.eye(4)[y]
    protein[::7] = np.nan
    X = {"rna": rna, "protein": protein}
    model = ElasticNet(penalty=(0.1, 0.02), **settings)
    dense = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(factored, "MAX_DENSE_ENTRIES", 0)
    monkeypatch.setattr("omicsint.models._elastic_net.classifier.stack_features", None)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), dense, atol=1e-4)


def test_shortcuts_for_large_sparse_counts_give_the_same_model(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 3
    rates = rng.lognormal(-2.5, 1, 150) * rng.lognormal(0, 0.5, (3, 150))[y] * rng.lognormal(0, 0.5, (400, 1))
    rates[:, -5:] *= 300
    rates[:, 0] = 0
    rates[7, 0] = 30  # The subsample of the normalisation lacks this sample, so there the feature is constant.
    names = pd.Index([f"cell{index}" for index in rng.permutation(400)])
    counts = AnnData(sparse.csr_matrix(rng.poisson(rates).astype("f4")), pd.DataFrame(index=names))
    mdata = assemble_mudata({"rna": counts}, pd.DataFrame({"label": y}, names), label="label")
    monkeypatch.setattr(splits, "MAX_CROSS_VALIDATED", 100)
    monkeypatch.setattr(workspace, "MAX_CROSS_VALIDATED", 100)
    monkeypatch.setattr(workspace, "MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr(workspace, "MAX_DECOMPOSED_SAMPLES", 150)
    oi.tl.deep_ida(mdata, epochs=1, progress=False, key_added="expected")
    monkeypatch.setattr("omicsint._data.offset_sparse.MIN_ENTRIES", 0)
    monkeypatch.setattr("omicsint._data.schema.MAX_COPIED_ENTRIES", 0)
    before = counts.X.copy()
    oi.tl.deep_ida(mdata, epochs=1, progress=False, key_added="actual")
    assert not oi.get.model(mdata, key="actual").schemas_["rna"].normalizer.is_constant_[0]
    assert (before != counts.X).nnz == 0
    np.testing.assert_allclose(mdata.obsm["actual_proba"], mdata.obsm["expected_proba"], atol=1e-3)


@pytest.mark.parametrize("is_tall", [False, True])
def test_large_fit_and_its_prediction_agree_on_all_backends(backend, is_tall, monkeypatch):
    X, y = make_tables((60, 60, 60), [("rna", 200), ("protein", 6)])
    X["rna"] = X["rna"].iloc[10:].mask(lambda table: table > 2.5)
    monkeypatch.setattr(workspace, "MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr("omicsint._data.normal_scores.MAX_ENTRIES", 2000)
    if is_tall:
        monkeypatch.setattr(workspace, "MAX_FLOAT32_READ_ENTRIES", 10_000)
        monkeypatch.setattr(splits, "MAX_CROSS_VALIDATED", 100)
        monkeypatch.setattr(workspace, "MAX_CROSS_VALIDATED", 100)
        monkeypatch.setattr(workspace, "MAX_DECOMPOSED_SAMPLES", 90)
    model = DeepIDA(epochs=1, cv=2, device="cpu").fit(X, y)
    expected = model.predict_proba(X)
    for name in "base.choose_backend", "base.choose_prediction_backend", "search.choose_backend":
        monkeypatch.setattr(f"omicsint.models._ida.{name}", lambda *_: backend)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    np.testing.assert_allclose(clone(model).fit(X, y).predict_proba(X), expected, atol=2e-3)


def test_half_precision_for_a_wide_modality_barely_changes_the_fit(monkeypatch):
    X, y = make_tables((15, 15, 15), [("rna", 200), ("protein", 6)])
    model = DeepIDA(epochs=1, cv=2)
    exact = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(workspace, "MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 2000)
    assert 1e-5 < np.abs(model.fit(X, y).predict_proba(X) - exact).max() < 5e-3


@pytest.fixture
def saved_cohort(tmp_path):
    X, y = make_counts(45, 6)
    obs = pd.DataFrame({"label": y}, [f"s{i}" for i in range(45)])
    forms = {"csr": sparse.csr_matrix(X), "csc": sparse.csc_matrix(X), "dense": X.toarray()}
    mdata = assemble_mudata({mod: AnnData(matrix, obs[[]]) for mod, matrix in forms.items()}, obs, label="label")
    mdata.write(tmp_path / "cohort.h5mu")
    return mdata, tmp_path / "cohort.h5mu"


def test_a_backed_file_gives_the_same_fit(saved_cohort):
    mdata, path = saved_cohort
    backed = read_h5mu(path, backed=True)
    assert isinstance(backed["dense"].X, h5py.Dataset)
    for container in mdata, backed:
        oi.tl.deep_ida(container, **QUICK)
    backed.file.close()
    np.testing.assert_array_equal(backed.obsm["deep_ida_proba"], mdata.obsm["deep_ida_proba"])


def set_free_memory(monkeypatch, n_bytes):
    monkeypatch.setattr(memory, "MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_free_memory", lambda: (n_bytes, "here"))


@pytest.mark.parametrize("mod", ["csr", "csc", "dense"])
def test_a_backed_matrix_that_cannot_fit_is_not_loaded(saved_cohort, mod, monkeypatch):
    backed = read_h5mu(saved_cohort[1], backed=True)
    set_free_memory(monkeypatch, 500)
    with pytest.raises(MemoryError, match=f"backed modality '{mod}' of 45 × 6 needs at least .*`mods`"):
        oi.tl.deep_ida(backed, mods=mod)
    backed.file.close()


def test_free_memory_affects_refusal_but_not_results(monkeypatch):
    mdata = make_mudata()
    other = make_mudata()
    oi.tl.deep_ida(other, **QUICK)
    before = take_snapshot(mdata)
    set_free_memory(monkeypatch, 1000)
    with pytest.raises(MemoryError, match=r"DeepIDA on 40 samples × 18 features needs at least .*`mask_obs`"):
        oi.tl.deep_ida(mdata, **QUICK)
    assert take_snapshot(mdata) == before
    set_free_memory(monkeypatch, 10_000)
    oi.tl.deep_ida(mdata, **QUICK)
    np.testing.assert_array_equal(mdata.obsm["deep_ida_proba"], other.obsm["deep_ida_proba"])


@pytest.mark.parametrize("model", [DeepIDA(**QUICK), ElasticNet(cv=2, l1_ratio=0)])
def test_memory_estimate_is_below_the_peak(model, monkeypatch):
    X, y = make_tables(widths=[("rna", 3000)])
    estimates = []
    model.fit(*make_tables())
    monkeypatch.setattr(_base, "check_memory", lambda n_bytes, *_: (estimates.append(n_bytes), tracemalloc.start()))
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 2 * 40 * 3000 <= estimates[0] <= peak


LIMITED_MEMORY_SCRIPT = """
import resource, numpy as np, psutil, omicsint as oi
from scipy import sparse
rng, y = np.random.default_rng(0), np.arange(2000) % 2
X = sparse.random_array((2000, 100_000), density=0.001, format="csr", rng=rng)
small = lambda: oi.models.ElasticNet(cv=2, l1_ratio=0).fit({"rna": rng.normal(size=(40, 9))}, y[:40])
small()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 4 * 10**8, resource.RLIM_INFINITY))
try:
    oi.models.ElasticNet().fit({"rna": X}, y)
except MemoryError as error:
    print(error)
print(small().n_samples_)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_address_space_limit_refuses_a_large_fit_and_allows_a_small_one():
    refusal, fitted = subprocess.check_output([sys.executable, "-c", LIMITED_MEMORY_SCRIPT], text=True).splitlines()
    assert "2,000 samples × 100,000 features needs at least 800 MB" in refusal
    assert "`ulimit -v`" in refusal
    assert fitted == "40"


SHAPES = {
    "12 patients": {"sizes": (6, 6)},
    "10 modalities": {"sizes": (8, 8), "widths": [(f"m{d}", 1 + d % 3) for d in range(10)]},
    "50 classes": {"sizes": (2,) * 50, "widths": [("rna", 4)]},
    "one modality": {"widths": [("rna", 8)]},
    "one feature": {"widths": [("rna", 1)]},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("model", [DeepIDA(**QUICK | {"epochs": 1}), MKLClassifier(**QUICK_MKL)], ids=["ida", "mkl"])
def test_extreme_shapes_are_fitted(model, shape):
    X, y = make_tables(**SHAPES[shape], shift=3)
    proba = model.fit(X, y).predict_proba(X)
    assert proba.shape == (len(y), y.nunique())
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert (model.classes_[proba.argmax(axis=1)] == y).mean() > 1 / y.nunique()


def test_mogonet_refuses_too_many_classes_and_modalities():
    with pytest.raises(ValueError, match="With 3 classes and 10 modalities"):
        MOGONET().fit(*make_tables((4, 4, 4), SHAPES["10 modalities"]["widths"]))
