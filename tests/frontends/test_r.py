"""The Python side of the R package. r/tests drives it from a real R."""

import re

import numpy as np
import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables
from support.paths import ROOT_DIRECTORY

import omicsint as oi
from omicsint._errors import InputError, Ref, format_template, warn
from omicsint._frontends.r import FUNCTIONS, call_function
from omicsint._frontends.r.conversion import array_from_r, cohort_from_r, format_r_ref, table_from_r, table_to_r
from omicsint._frontends.r.tools import convert_setting
from omicsint._io.mudata.editing import suppress_mudata_warnings

R_NA = np.array([0x7FF00000000007A2], dtype=np.uint64).view(float)[0]


def make_r_cohort(X, y):
    """Describe a cohort as the R package does."""
    modalities = [
        {
            "name": mod,
            "values": np.asfortranarray(table),
            "rows": list(table.index),
            "features": {"rows": list(table), "columns": []},
            "layers": None,
            "steps": None,
        }
        for mod, table in X.items()
    ]
    samples = {"rows": list(y.index), "columns": table_to_r(y.astype("category").to_frame())}
    return {"modalities": modalities, "samples": samples, "label": "label", "groups": None}


def run_tool(tool, **settings):
    cohort = make_r_cohort(*make_tables())
    arguments = {"tool": tool, "cohort": cohort, "subset": None, "settings": settings, "results": []}
    return call_function("run_tool", arguments)


def test_r_and_python_packages_have_the_same_minor_version():
    description = (ROOT_DIRECTORY / "r" / "DESCRIPTION").read_text(encoding="utf-8")
    assert re.search(r"^Version: (\d+\.\d+)\.", description, re.M)[1].split(".") == oi.__version__.split(".")[:2]


def test_table_round_trip_keeps_missing_values():
    table = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int64"),
            "flag": pd.array([None, False], dtype="boolean"),
            "size": [0.5, np.nan],
            "grade": pd.Categorical([None, "high"], ["low", "high"], ordered=True),
        },
        index=["a", "b"],
    )
    actual = table_from_r({"rows": ["a", "b"], "columns": table_to_r(table)})
    pd.testing.assert_frame_equal(actual, table)


def test_r_na_becomes_a_quiet_nan_in_a_copy():
    cohort = make_r_cohort(*make_tables())
    values = cohort["modalities"][0]["values"] = cohort["modalities"][0]["values"].copy(order="F")
    values[0, 0] = R_NA
    X = cohort_from_r(cohort)["rna"].X
    with np.errstate(invalid="raise"):
        assert np.isnan(X + 1).sum() == 1
    assert not np.shares_memory(X, values)


def test_restored_result_equals_that_of_the_tool():
    result = run_tool("fit", model="mkl_average", kernels="linear", C=1.0, cv=2.0)["value"]
    restored = cohort_from_r(make_r_cohort(*make_tables()), [result])
    expected = make_mudata()
    oi.tl.mkl(expected, method="average", kernels="linear", C=1, cv=2)
    pd.testing.assert_frame_equal(oi.get.predictions(restored), oi.get.predictions(expected))
    pd.testing.assert_frame_equal(restored.uns["mkl_average"]["kernels"], expected.uns["mkl_average"]["kernels"])
    assert oi.get.model(restored).method == "average"


def test_read_cohort_removes_results_and_keeps_other_columns(tmp_path):
    mdata = make_mudata()
    mdata.obs["ridge_training_site"] = 1.0
    oi.tl.fit(mdata, model="ridge", progress=False)
    oi.tl.rank_features(mdata, model=oi.models.ElasticNet(l1_ratio=0, cv=2), n_bootstraps=2, progress=False)
    path = tmp_path / "cohort.h5mu"
    with suppress_mudata_warnings():
        mdata.write_h5mu(path)
    cohort = call_function("read_cohort", {"path": str(path)})["value"]
    assert [column["name"] for column in cohort["samples"] if "ridge" in column["name"]] == ["ridge_training_site"]
    assert not cohort["modalities"][0]["features"]


def test_matrix_wider_than_one_chunk_is_copied_completely():
    values = np.asfortranarray(np.arange(3 * 1100.0).reshape(3, -1))
    values[2, -1] = R_NA
    actual = array_from_r(values)
    with np.errstate(invalid="raise"):
        np.testing.assert_array_equal(actual.ravel() + 0, [*range(3299), np.nan])
    assert actual.flags.c_contiguous


def test_method_name_keeps_its_preset_parameters():
    result = run_tool("fit", model="ridge", cv=2.0, random_state=3.0)["value"]
    model = oi.get.model(cohort_from_r(make_r_cohort(*make_tables()), [result]), "ridge")
    assert (model.l1_ratio, model.cv, model.random_state) == (0, 2, 3)


def test_method_spec_gets_the_seed_and_integer_settings():
    step = {"oi_kind": "step", "name": "VarianceFilter", "settings": {"k": 5.0}}
    model = convert_setting({"oi_kind": "method", "name": "ida", "settings": {"preprocess": [step]}}, 7)
    assert model.random_state == 7
    assert type(model.preprocess[0].k) is int
    with pytest.raises(ValueError, match=r"no kernel 'Gauss'.*'RBF'"):
        convert_setting({"oi_kind": "kernel", "name": "Gauss", "settings": []})


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        (Ref("mask_obs"), "`subset`"),
        (Ref("mdata.obs"), "`samples`"),
        (Ref("tl.rank_features"), "`oi_rank()`"),
        (Ref("RBF()"), "`oi_kernel('RBF')`"),
        (Ref("None"), "NULL"),
        (Ref("random_state", None), "`seed = NULL`"),
        (Ref("replay", False), "`replay = FALSE`"),
        (Ref("groups", "None"), "`groups = 'None'`"),
        (Ref("layer", {"rna": ["a", True]}), "`layer = list(rna = c('a', TRUE))`"),
        (Ref("pp.clr"), "`pp.clr`"),
    ],
)
def test_ref_is_formatted_with_r_names_and_literals(ref, expected):
    assert format_template(str(ref), format_r_ref) == expected


@pytest.mark.parametrize(("value", "expected"), [(np.int64(-1), "-1"), ("mask_obs", "mask_obs"), (True, "TRUE")])
def test_error_has_the_r_parameter_name_the_value_and_the_hint(monkeypatch, value, expected):
    def raise_input_error():
        hint = f"Give {Ref('None')}."
        raise InputError(f"{Ref('random_state')} is not `mask_obs`.", hint, parameter="random_state", value=value)

    monkeypatch.setitem(FUNCTIONS, "fail", raise_input_error)
    error = call_function("fail", [])["error"]
    assert error["message"] == "`seed` is not `mask_obs`. Give NULL."
    assert (error["parameter"], error["value"], error["hint"]) == ("seed", expected, "Give NULL.")


def test_unknown_argument_error_lists_r_names():
    error = run_tool("audit", bach="plate")["error"]
    assert error["message"].startswith("`oi_audit()` has no argument 'bach'. It takes label")
    assert {"subset", "seed", "batch"} <= set(re.findall(r"\w+", error["hint"]))
    assert error["parameter"] == "bach"


def test_warnings_are_deduplicated_and_returned_with_an_error(monkeypatch):
    def warn_and_raise():
        for _ in range(2):
            warn(f"Set {Ref('random_state')}.")
        raise KeyError("x")

    monkeypatch.setitem(FUNCTIONS, "fail", warn_and_raise)
    reply = call_function("fail", [])
    assert [warning["message"] for warning in reply["warnings"]] == ["Set `seed`."]
    assert reply["error"]["message"] == "KeyError: 'x'"
    assert "in warn_and_raise" in reply["error"]["python_traceback"]
