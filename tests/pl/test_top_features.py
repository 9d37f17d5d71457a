"""The values, tests and correlations of a ranking's top features, in `pl` and `get`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import kruskal, spearmanr
from support.cohorts import make_mudata, make_tables
from support.rankings import add_ranking

from omicsint import get, pl, tl
from omicsint.models import IDA
from omicsint.preprocessing import Normalize


def test_top_features_use_only_ranked_samples_and_layers():
    X, y = make_tables()
    mdata = make_mudata(X, y)
    for adata in mdata.mod.values():
        adata.layers["squared"] = sparse.csr_matrix(adata.X**2)
    add_ranking(mdata, samples=y.index[:30], layer="squared")
    mdata.obs["label"] = y.where(np.arange(40) < 30, "unranked").astype("category")
    values = X["rna"].iloc[:30, :3] ** 2
    y = y[:30]

    table = get.top_values(mdata, mods="rna", n_top=3)
    assert table["label"].cat.categories.tolist() == ["A", "B"]
    assert_allclose(table.iloc[:, 1:], values)
    expected = kruskal(values[y == "A"], values[y == "B"]).pvalue
    assert_allclose(get.top_features(mdata, mods="rna", n_top=3)["nominal_p"], expected)
    assert f"p = {expected[0]:.2g}, n = 30" in pl.top_features(mdata, n_top=1).axes[0].get_title()
    expected = spearmanr(values).statistic
    assert_allclose(get.feature_correlation(mdata, mods="rna", n_top=3), expected)
    assert_allclose(pl.feature_correlation(mdata, mods="rna", n_top=3).axes[0].images[0].get_array(), expected)
    expected = ((values - values.mean()) / values.std()).loc[y.sort_values(kind="stable").index]
    assert_allclose(pl.heatmap(mdata, mods="rna", n_top=3).axes[0].images[0].get_array(), expected.T)


def test_replicate_samples_do_not_change_tests():
    X, y = make_tables()
    names = pd.Index([f"r{index}" for index in range(120)])
    copies = {mod: pd.concat([table] * 3).set_axis(names) for mod, table in X.items()}
    repeated = make_mudata(copies, pd.concat([y] * 3).set_axis(names), subject=np.tile(y.index, 3))
    expected = get.top_features(add_ranking(make_mudata(X, y)))
    pd.testing.assert_frame_equal(get.top_features(add_ranking(repeated, groups="subject")), expected)

    paired = make_mudata(X, y, subject=y.groupby(y).cumcount())
    tests = get.top_features(add_ranking(paired, groups="subject"))
    assert (tests["n_subjects"] == 20).all()
    assert tests["nominal_p"].notna().all()


def test_within_class_correlation_excludes_class_separation():
    mdata = add_ranking(make_mudata(*make_tables((100, 100), shift=6)))
    assert get.feature_correlation(mdata).loc["rna:g0", "protein:g0"] > 0.6
    assert abs(get.feature_correlation(mdata, within_class=True).loc["rna:g0", "protein:g0"]) < 0.2


def test_ranking_of_other_data_is_rejected():
    mdata = add_ranking(make_mudata())
    mdata["rna"].var_names = [f"x{index}" for index in range(12)]
    with pytest.raises(ValueError, match="removed or renamed"):
        pl.heatmap(mdata)
    with pytest.raises(ValueError, match="no labelled sample"):
        get.top_values(add_ranking(make_mudata(), samples=["elsewhere"]))


def test_underflowed_p_value_is_shown_as_upper_bound():
    mdata = add_ranking(make_mudata(*make_tables((1000, 1000), shift=9)))
    assert "Kruskal-Wallis p < 1e-300" in pl.top_features(mdata, mods="rna", n_top=1).axes[0].get_title()


def test_feature_found_by_detection_is_shown_as_detection():
    X, y = make_tables()
    X["rna"].loc[y == "A", "g0"] = np.nan
    X["rna"] = X["rna"].iloc[4:]
    mdata = add_ranking(make_mudata(X, y))
    table = mdata.uns["rank_features"]["ranking"]
    table["direction"] = np.where(table.index == 0, "detected", "up")

    tests = get.top_features(mdata, mods="rna", n_top=2)
    assert tests["test"].tolist() == ["chi-squared", "Kruskal-Wallis"]
    assert tests["n_subjects"].tolist() == [36, 36]
    assert tests["nominal_p"].iloc[0] < 1e-6
    bars = pl.top_features(mdata, mods="rna", n_top=1).axes[0].patches
    assert [bar.get_width() for bar in bars] == [0, 1, 1, 0]
    assert get.feature_correlation(mdata, mods="rna", n_top=2).index[0] == "rna:g0=detected"
    assert get.top_values(mdata, mods="rna", n_top=1)["rna:g0"].dtype == float


@pytest.mark.parametrize(("preprocess", "expected_difference"), [(None, 0), (Normalize(None), 2)])
def test_values_have_the_normalization_and_missing_values_of_the_ranking(preprocess, expected_difference):
    X, y = make_tables((30, 30), shift=0, widths=[("protein", 120)])
    values = (X["protein"] / 4 + np.linspace(20, 25, 120)).add(2 * (y == "B"), axis=0)
    values.loc[y == "A", "g0"] = 0
    mdata = make_mudata({"protein": values}, y)
    tl.rank_features(mdata, model=IDA(cv=2, preprocess=preprocess), n_bootstraps=2)

    table = get.top_values(mdata, n_top=120).set_index("label")
    assert table["protein:g0"].isna().tolist() == (table.index == "A").tolist()
    assert (table.loc["B"].mean() - table.loc["A"].mean()).median() == pytest.approx(expected_difference, abs=0.1)
