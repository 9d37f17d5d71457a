"""Columns that all but determine the label."""

import numpy as np
import pandas as pd
import pytest

from omicsint._audit.determinants import find_determining_columns, make_determinant_findings

POSITIONS = np.arange(80)
STRATA = POSITIONS // 40
DAYS = pd.Timestamp("2020-12-01") + pd.to_timedelta(POSITIONS, "D")


def find_names(strata=STRATA, **columns):
    series = {name: pd.Series(values) for name, values in columns.items()}
    return find_determining_columns(series, strata, np.random.default_rng(0))


@pytest.mark.parametrize(
    "values",
    [
        np.where(STRATA ^ (POSITIONS % 20 == 0), "a", "b"),
        [f"plex{index // 5}" for index in POSITIONS],
        POSITIONS // 10 % 4 * 2 + STRATA,
        POSITIONS,
        POSITIONS % 40 + 20 * (POSITIONS % 40 >= 20) + 20 * STRATA + 0.5,
        np.where(POSITIONS % 4, STRATA + np.sin(POSITIONS) / 2, np.nan),
        DAYS,
        DAYS.strftime("%d/%m/%Y"),
        DAYS.strftime("%m/%d/%Y"),
        pd.Categorical(DAYS.strftime("%d-%b-%Y %H:%M")),
    ],
)
def test_determining_column_is_found_under_any_name(values):
    assert find_names(x=values, other=POSITIONS % 3) == ["x"]


def test_column_that_separates_one_of_several_classes_is_found():
    assert find_names(POSITIONS // 20, x=POSITIONS < 20) == ["x"]
    assert find_names(POSITIONS[:12] // 6, x=POSITIONS[:12] < 6, other=POSITIONS[:12] % 2) == ["x"]


def test_identifiers_and_weak_associations_are_not_found():
    assert not find_names(
        record=[f"MRN-{index:06d}" for index in POSITIONS],
        SampleID=POSITIONS + 1000,
        moderate=STRATA ^ (POSITIONS % 5 == 0),
        constant=np.ones(80),
        mostly_tied=np.where(POSITIONS % 40 < 2, POSITIONS, 3),
        cases_only=np.where(STRATA, POSITIONS % 3, np.nan),
        empty=[None] * 80,
    )
    assert find_names(injection_number=POSITIONS) == ["injection_number"]


@pytest.mark.parametrize("sizes", [(15, 15), (45, 5), (8, 8, 8, 8)])
def test_random_columns_are_not_found(sizes):
    rng = np.random.default_rng(0)
    strata = np.repeat(np.arange(len(sizes)), sizes)
    columns = {f"x{count}": rng.integers(count, size=len(strata)) for count in range(2, 100)}
    assert find_names(strata, **columns) == []


@pytest.mark.parametrize(
    ("name", "entries", "classes", "check"),
    [
        ("Grade", [1, 4], ["low", "high"], "restated_label"),
        ("grade_code", [0, 1], ["low", "high"], "restated_label"),
        ("pathology", ["Low", "High"], ["low", "high"], "restated_label"),
        ("grade_reviewer", [1, 2], ["low", "high"], "confounder"),
        ("class", [1, 2], ["low", "high"], "confounder"),
        ("freezer", ["low_1", "high_1"], ["low", "high"], "confounder"),
        ("freezer", ["a", "b"], ["a", "b"], "confounder"),
    ],
)
def test_restated_label_is_distinguished_from_confounder(name, entries, classes, check):
    labels = pd.Series(np.take(classes, STRATA), name="grade_class")
    (finding,) = make_determinant_findings({name: pd.Series(np.take(entries, STRATA))}, labels)
    assert (finding.check, finding.affected) == (check, [name])
