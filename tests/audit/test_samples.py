"""The audit's checks of sample names and duplicates."""

import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables

from omicsint._audit.samples import match_similar_names


@pytest.mark.parametrize(
    ("first", "second", "match"),
    [
        ("TCGA.A1", "TCGA-A1", True),
        ("s7 ", "S7", True),
        ("X12", "12", True),
        ("s007", "s7", True),
        ("TCGA-A1", "TCGA-A1-01A", True),
        ("s1", "s11", False),
        ("s1_1", "s11", False),
        ("s1", "s10", False),
        ("p1_a", "p1_b", False),
        ("Xa", "a", False),
    ],
)
def test_similar_names_are_matched(first, second, match):
    assert match_similar_names(pd.Index(["both", first]), pd.Index([second, "both"])) == [(first, second)] * match


def test_disjoint_modalities_are_reported_with_name_pairs(tables, get_affected_names, make_raw_mudata):
    X, y = tables
    affected_names = get_affected_names(
        make_raw_mudata(y.add_suffix("_r"), rna=X["rna"].add_suffix("_r", 0), protein=X["protein"].add_suffix("_p", 0))
    )
    assert set(affected_names) >= {("error", "overlap"), ("warning", "similar_names")}
    assert affected_names["warning", "similar_names"][:2] == ["s0_r", "s0_p"]
    X["protein"].index = [name if index < 10 else f"other{index}" for index, name in enumerate(y.index)]
    assert len(get_affected_names(make_raw_mudata(y, **X))["warning", "overlap"]) == 50


@pytest.mark.parametrize(("noise", "conflict"), [(0, "error"), (0.01, "warning")])
def test_duplicates_are_reported_by_consequence(tables, noise, conflict, run_audit, get_affected_names):
    X, y = tables
    for table in X.values():
        table.iloc[1] = table.iloc[0] + noise
    y.iloc[1] = y.iloc[0]
    mdata = make_mudata(X, y, subject=[0, *range(59)])
    assert get_affected_names(mdata, groups=False)["warning", "duplicates"] == ["s0", "s1"]
    assert get_affected_names(mdata) == get_affected_names(mdata, groups="subject") == {}
    assert "divides them" in "".join(run_audit(mdata, groups=False, mask_obs="train").message)
    assert get_affected_names(mdata, groups="subject", mask_obs="train") == {("warning", "subjects"): ["0"]}
    y.iloc[1] = "A" if y.iloc[0] == "B" else "B"
    table = run_audit(make_mudata(X, y))
    assert (table.severity.item(), "labels differ" in table.message.item()) == (conflict, True)


@pytest.mark.parametrize(
    ("mods", "noise_sd", "n_pairs", "severity"),
    [
        (["rna"], 0.6, 1, "note"),
        (["rna", "protein"], 0.6, 1, "warning"),
        (["rna"], 0.1, 1, "warning"),
        (["rna"], 0.6, 6, "warning"),
    ],
)
def test_isolated_similarity_in_one_modality_is_a_note(mods, noise_sd, n_pairs, severity, run_audit, rng):
    X, y = make_tables((30, 30), (("rna", 300), ("protein", 300)), shift=0)
    for mod in mods:
        X[mod].iloc[:n_pairs] = X[mod].iloc[-n_pairs:].to_numpy() + rng.normal(0, noise_sd, (n_pairs, 300))
    assert set(run_audit(make_mudata(X, y)).query("check == 'duplicates'")["severity"]) == {severity}
