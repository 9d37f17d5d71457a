"""Everything that format 1 stored opens with equal results."""

import gzip
import json
import re
from pathlib import Path

import mudata
import numpy as np
import pytest
from sklearn.metrics.pairwise import linear_kernel
from support.estimators import ESTIMATOR_CLASSES, SMALL_ESTIMATORS

import omicsint as oi
from omicsint._calibration import stacking
from omicsint._io.model_file import deserialize_model, serialize_model
from omicsint._io.mudata.results import get_result
from omicsint._io.serialization import compute_digest
from omicsint._report.page import SECTIONS
from omicsint._storable import CLASSES_BY_TAG

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"


FORMAT_1_KEYS = sorted(path.stem for path in FORMAT_1_DIRECTORY.glob("*.omicsint") if path.stem != "own_kernels")


TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
"""Networks and kernels compute in float32, whose rounding depends on the CPU and the BLAS."""


@pytest.fixture(scope="module")
def stored_mdata(tmp_path_factory):
    path = tmp_path_factory.mktemp("format_1") / "results.h5mu"
    path.write_bytes(gzip.decompress((FORMAT_1_DIRECTORY / "results.h5mu.gz").read_bytes()))
    return mudata.read_h5mu(path)


def test_format_1_has_every_estimator_and_every_stored_class(stored_mdata):
    assert {type(oi.get.model(stored_mdata, key)) for key in FORMAT_1_KEYS} == ESTIMATOR_CLASSES
    assert set(SMALL_ESTIMATORS) <= set(FORMAT_1_KEYS)
    structures = " ".join(serialize_model(oi.get.model(stored_mdata, key))["structure"] for key in FORMAT_1_KEYS)
    structures += serialize_model(oi.load_model(FORMAT_1_DIRECTORY / "own_kernels.omicsint"))["structure"]
    tags = {tag for tag, cls in CLASSES_BY_TAG.items() if cls.__module__.startswith("omicsint.")}
    new_tags = {"NormalScoreStandardizer", "Checksums", "DetectionFill", "Normalize", "TrainingFingerprints"}
    assert tags - set(re.findall(r'"class": "(\w+)"', structures)) == new_tags


@pytest.mark.parametrize("key", FORMAT_1_KEYS)
def test_format_1_opens_with_equal_predictions(key, stored_mdata):
    raw = mudata.read_h5mu(FORMAT_1_DIRECTORY / "raw.h5mu")
    for model in oi.get.model(stored_mdata, key), oi.load_model(FORMAT_1_DIRECTORY / f"{key}.omicsint"):
        oi.tl.predict(raw, model, key_added=key)
        for slot in f"{key}_proba", f"X_{key}", f"{key}_novelty":
            np.testing.assert_allclose(raw.obsm[slot], stored_mdata.obsm[slot], **TOLERANCE)
        np.testing.assert_array_equal(raw.obsm.get(f"{key}_set"), stored_mdata.obsm.get(f"{key}_set"))
        for column in f"{key}_pred", f"{key}_train", f"{key}_outlier":
            assert raw.obs[column].tolist() == stored_mdata.obs[column].tolist()
    assert oi.get.predictions(stored_mdata, key)["held_out"].sum() == 12


def test_format_1_opens_with_a_users_own_kernels():
    raw = mudata.read_h5mu(FORMAT_1_DIRECTORY / "raw.h5mu")
    X = {mod: adata.to_df() for mod, adata in raw.mod.items()}
    model = oi.load_model(FORMAT_1_DIRECTORY / "own_kernels.omicsint")
    model.attach(linear_kernel)
    proba = model.predict_proba(X | {"gram": X["rna"] @ X["rna"].T})
    np.testing.assert_allclose(proba, np.load(FORMAT_1_DIRECTORY / "own_kernels.npy"), **TOLERANCE)


@pytest.mark.parametrize("name", sorted(set(oi.get.__all__) - {"model", "predictions"}))
def test_format_1_opens_in_every_getter(name, stored_mdata):
    assert len(getattr(oi.get, name)(stored_mdata))


def test_format_1_gives_a_whole_report(stored_mdata, tmp_path):
    mdata = stored_mdata.copy()
    mdata.uns = {key: entry for key, entry in mdata.uns.items() if key not in {*FORMAT_1_KEYS} - {"mkl", "panel"}}
    oi.report(mdata, tmp_path / "report.html")  # It warns of any result that it cannot read or draw.
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(f">{title}</h2>" in page for title in SECTIONS)


def test_format_1_fusion_gives_equal_components(stored_mdata):
    mdata = oi.tl.kernel_pca(stored_mdata, key_added="again", importance="gradient", copy=True)
    np.testing.assert_allclose(mdata.obsm["X_again"], mdata.obsm["X_kernel_pca"], **TOLERANCE)


@pytest.mark.parametrize("key", FORMAT_1_KEYS)
def test_migrated_model_is_saved_as_format_2_and_ignores_changed_constants(key, stored_mdata, monkeypatch):
    raw = mudata.read_h5mu(FORMAT_1_DIRECTORY / "raw.h5mu")
    state = serialize_model(oi.get.model(stored_mdata, key))
    assert state["format"] == 2
    functions = stacking.fit_slopes, stacking.fit_stacking_weights, stacking.compute_averaging_weights
    for function in *functions, stacking.compute_shrinkage_factor:
        monkeypatch.setattr(function, "__defaults__", tuple(value / 100 for value in function.__defaults__))
    for name in filter(str.isupper, dir(stacking)):
        monkeypatch.setattr(stacking, name, getattr(stacking, name) / 100)
    for model in deserialize_model(state, "The model", ""), oi.get.model(stored_mdata, key):
        oi.tl.predict(raw, model)
        np.testing.assert_allclose(raw.obsm["predict_proba"], stored_mdata.obsm[f"{key}_proba"], **TOLERANCE)


@pytest.mark.parametrize("key", ["mkl", "svm", "deep_mkl"])
def test_kernel_model_stored_without_a_rank_is_exact(key, stored_mdata):
    state = dict(stored_mdata.uns[key]["model"])
    root = json.loads(state["structure"])
    del root["fields"]["rank"], root["fields"]["rank_"]
    state["structure"] = json.dumps(root)
    model = deserialize_model(state | {"digest": compute_digest(state)}, "The model", "")
    assert (model.rank, model.rank_) == ("auto", None)


def test_format_1_results_get_their_kind_and_outcome(stored_mdata):
    results = {
        key: get_result(stored_mdata, key) for key in stored_mdata.uns if key not in {*FORMAT_1_KEYS} - {"mkl", "panel"}
    }
    assert {key: (result["kind"], result["outcome"]) for key, result in results.items() if result} == {
        "mkl": ("fit", "classes"),
        "panel": ("panel", "classes"),
        "audit": ("audit", "classes"),
        "evaluate": ("evaluation", "classes"),
        "rank_features": ("ranking", "classes"),
        "enrich": ("enrichment", "classes"),
        "fuse_kernels": ("fusion", None),
        "kernel_pca": ("kernel_pca", None),
    }
