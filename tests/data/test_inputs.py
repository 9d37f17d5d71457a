"""The forms of an estimator's `X` and `y`."""

import numpy as np
import pytest
from support.cohorts import PAPER, flatten_tables, make_tables

from omicsint.models import (
    IDA,
    DeepIDA,
)


def test_ambiguous_inputs_are_refused():
    X, y = make_tables()
    with pytest.raises(ValueError, match="`y` must be a Series indexed by sample name"):
        IDA().fit({**X, "rna": X["rna"][::-1]}, y.to_numpy())
    with pytest.raises(ValueError, match="`y` lacks the samples 's0'"):
        IDA().fit(X, y[1:])
    with pytest.raises(ValueError, match="do not match the samples"):
        IDA().fit(X, y.rename(str.upper))
    with pytest.raises(ValueError, match="could be matched by row or by number"):
        IDA().fit(flatten_tables(X).reset_index(drop=True)[::-1], y.reset_index(drop=True))
    with pytest.raises(ValueError, match="Only 'rna' in `X` have sample names"):
        IDA().fit({**X, "protein": X["protein"].to_numpy()}, y)
    with pytest.raises(ValueError, match="differ in their numbers of rows"):
        IDA().fit({"a": np.ones((40, 2)), "b": np.ones((39, 2))}, y)
    with pytest.raises(ValueError, match="'modality:feature', unlike 'g0'"):
        IDA().fit(X["rna"], y)
    with pytest.raises(TypeError, match="this is a ndarray"):
        IDA().fit(X["rna"].to_numpy(), y)
    with pytest.raises(ValueError, match="13 unnamed features; the model has 12"):
        DeepIDA(**PAPER).fit({"a": X["rna"].to_numpy()}, y).predict({"a": np.ones((1, 13))})


def test_names_match_whether_they_are_numbers_or_text():
    X, y = make_tables(shift=4)
    names = np.arange(100, 140)
    X = {mod: table.set_axis(names.astype(str)) for mod, table in X.items()}
    assert DeepIDA(**PAPER).fit(X, y.set_axis(names)[::-1]).predict(X).tolist() == y.tolist()


def test_text_in_a_modality_is_located():
    X, y = make_tables()
    X["protein"] = X["protein"].astype({"g2": object})
    X["protein"].loc["s7", "g2"] = "<LOD"
    with pytest.raises(ValueError, match=r"'protein' has the text '<LOD' for feature 'g2' in sample 's7'"):
        IDA().fit(X, y)
