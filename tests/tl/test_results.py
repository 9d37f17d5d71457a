"""The header and the slots of every tool's result."""

import gzip
import warnings
from functools import partial

import mudata
import numpy as np
import pytest
from support.cohorts import make_mudata, make_tables
from support.errors import raises_input_error
from support.estimators import LINEAR_IDA, SMALL_ESTIMATORS
from support.paths import TESTS_DIRECTORY

import omicsint as oi
from omicsint._io.mudata.editing import copy_mudata
from omicsint._io.mudata.results import RESULT_TOOLS, find_result, get_result, list_results, remove_results
from omicsint._io.serialization import FORMAT_VERSION

METHOD_TOOLS = ("auto", "deep_ida", "deep_mkl", "ida", "mkl", "sida")
GENE_SETS = {"first": ["g0", "g1", "g3"], "second": ["g6", "g7", "g8"]}
CALLS = {
    **{name: partial(getattr(oi.tl, name), **SMALL_ESTIMATORS[name].get_params(deep=False)) for name in METHOD_TOOLS},
    "fit": partial(oi.tl.fit, model=SMALL_ESTIMATORS["elastic_net"], key_added="fit"),
    "predict": lambda mdata: oi.tl.predict(mdata, oi.get.model(mdata, "ida")),
    "panel": partial(oi.tl.panel, model=LINEAR_IDA, sizes=4, cv=2, n_bootstraps=2),
    "rank_features": partial(oi.tl.rank_features, model=LINEAR_IDA, n_bootstraps=2),
    "enrich": partial(oi.tl.enrich, gene_sets=GENE_SETS, mods="rna", n_top=2, max_q=None, min_size=2),
    "evaluate": partial(oi.tl.evaluate, methods=LINEAR_IDA, cv=2, n_repeats=1, modality_model=None, verbose=False),
    "audit": partial(oi.tl.audit, verbose=False),
    "fuse_kernels": oi.tl.fuse_kernels,
    "kernel_pca": oi.tl.kernel_pca,
}
"""A call of each tool, by the key that it writes, in an order that satisfies their dependencies."""
KINDS = dict.fromkeys([*METHOD_TOOLS, "fit"], "fit") | {
    tool.removeprefix("tl."): kind for kind, tool in RESULT_TOOLS.items()
}
USER_ENTRIES = {
    "text": "notes",
    "fields": {"classes": ["A", "B"], "model": "mine", "ranking": [1, 2]},
    "header": {"kind": "fit", "outcome": "classes", "format": 2},
    "other_library": {"kind": "fit", "format": 2, "versions": {"scanpy": "1.11"}},
    "provenance": {"format": "csv", "versions": {"omicsint": "0.1.1"}},
}


def make_cohort():
    return make_mudata(*make_tables(sizes=(12, 12), shift=3))


def list_slots(mdata):
    slots = [list(getattr(mdata, attribute)) for attribute in ("obs", "obsm", "obsp", "var", "uns")]
    return [sorted(names) for names in [*slots, *(adata.var for adata in mdata.mod.values())]]


def get_header(entry):
    return entry["kind"], entry["outcome"], entry["format"]


def get_expected_header(key):
    return KINDS[key], None if key in ("fuse_kernels", "kernel_pca") else "classes", FORMAT_VERSION


@pytest.fixture(scope="module")
def analyzed_mdata():
    mdata = make_cohort()
    for call in CALLS.values():
        call(mdata)
    return mdata


@pytest.fixture
def mdata(analyzed_mdata):
    return copy_mudata(analyzed_mdata)


@pytest.mark.parametrize("file_format", [None, "h5mu", "zarr"])
def test_every_result_has_a_header(mdata, file_format, tmp_path):
    if file_format:
        path = tmp_path / f"results.{file_format}"
        with warnings.catch_warnings(action="ignore"):  # anndata and zarr warn about zarr's format versions.
            getattr(mdata, f"write_{file_format}")(path)
            mdata = getattr(mudata, f"read_{file_format}")(path)
    for key in oi.tl.__all__:
        assert get_header(mdata.uns[key]) == get_expected_header(key)
        assert find_result(mdata, key, KINDS[key])[1] is mdata.uns[key]


@pytest.mark.parametrize("key", CALLS)
def test_newer_format_is_refused(mdata, key):
    mdata.uns[key]["format"] = FORMAT_VERSION + 1
    with pytest.raises(oi.InputError, match=f"{key!r} has format {FORMAT_VERSION + 1}.*Upgrade"):
        find_result(mdata, key, KINDS[key])


def test_remove_results_removes_every_slot_and_no_other(mdata):
    expected = make_cohort()
    for cohort in mdata, expected:
        cohort.obs["audit_pred"] = 0
        cohort.obsm["X_evaluate"] = np.zeros((cohort.n_obs, 2))
    mdata.var["rna:rank_features_score"] = 0.0
    assert remove_results(mdata) == list(CALLS)
    assert list_slots(mdata) == list_slots(expected)


@pytest.mark.parametrize("key", USER_ENTRIES)
def test_user_entry_is_never_a_result(key):
    mdata = make_cohort()
    mdata.uns[key] = USER_ENTRIES[key]
    assert list_results(mdata, *RESULT_TOOLS) == remove_results(mdata) == []
    with pytest.raises(oi.InputError, match="holds no result"):
        oi.get.predictions(mdata, key)
    for name in "ida", "rank_features", "audit":
        with raises_input_error("key_added", "not from this tool"):
            CALLS[name](mdata, key_added=key)
    assert mdata.uns[key] is USER_ENTRIES[key]


def test_user_entry_does_not_hide_a_label_column():
    mdata = make_cohort()
    mdata.obs = mdata.obs.rename(columns={"label": "pathologist_prediction"})
    mdata.uns = {"pathologist": "notes"}
    CALLS["ida"](mdata)
    assert mdata.uns["ida"]["label"] == "pathologist_prediction"


@pytest.mark.parametrize(
    ("key", "attribute", "name"),
    [
        ("ida", "obs", "ida_pred_rna"),
        ("ida", "obsm", "ida_set"),
        ("panel", "obsm", "X_panel"),
        ("rank_features", "var", "rank_features_rank"),
        ("fuse_kernels", "obsp", "fuse_kernels"),
        ("kernel_pca", "obsm", "X_kernel_pca"),
    ],
)
def test_user_slot_is_not_overwritten(key, attribute, name):
    mdata = make_cohort()
    container = mdata["rna"].var if attribute == "var" else getattr(mdata, attribute)
    container[name] = 0 if attribute in ("obs", "var") else np.eye(mdata.n_obs)
    with raises_input_error("key_added", f"has {name!r} already"):
        CALLS[key](mdata)


def test_new_ranking_removes_the_columns_and_the_enrichment_of_the_earlier_one(mdata):
    result = CALLS["rank_features"](mdata, mods="protein", copy=True)
    assert ["enrich" in cohort.uns for cohort in (mdata, result)] == [True, False]
    assert ["rank_features_rank" in adata.var for adata in result.mod.values()] == [False, True]


@pytest.mark.filterwarnings("ignore:Nothing beats chance")
def test_format_1_results_are_replaced_under_the_same_key(tmp_path):
    path = tmp_path / "results.h5mu"
    path.write_bytes(gzip.decompress((TESTS_DIRECTORY / "io/format_1/results.h5mu.gz").read_bytes()))
    mdata = mudata.read_h5mu(path)
    for key in "enrich", "ida", "panel", "rank_features", "evaluate", "audit", "kernel_pca", "fuse_kernels":
        assert get_header(get_result(mdata, key)) == (*get_expected_header(key)[:2], 1)
        CALLS[key](mdata)
        assert get_header(mdata.uns[key]) == get_expected_header(key)
    assert "ida_pred_covariates" not in mdata.obs
    remove_results(mdata)
    assert list_slots(mdata) == list_slots(mudata.read_h5mu(TESTS_DIRECTORY / "io/format_1/raw.h5mu"))


def test_rerun_keeps_the_order_of_obs_columns():
    mdata = make_mudata()
    oi.tl.fit(mdata, model=LINEAR_IDA)
    mdata.obs["later"] = 1
    expected = mdata.obs.columns.tolist()
    oi.tl.fit(mdata, model=LINEAR_IDA)
    assert mdata.obs.columns.tolist() == expected


def test_key_of_another_kind_is_refused_with_the_expected_kind(mdata):
    with raises_input_error("key", match="results of kind 'audit': 'audit'"):
        oi.get.audit(mdata, "rank_features")
