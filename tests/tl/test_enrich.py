"""Over-representation of a ranking's top features in gene sets."""

from math import comb

import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import fisher_exact, hypergeom
from support.cohorts import make_mudata, make_tables, take_snapshot
from support.rankings import add_ranking

from omicsint import InputError, get, tl


def make_gene_names(*numbers):
    return [f"g{number}" for number in numbers]


SETS = {
    "$top$/a": [*make_gene_names(3, 0, 1, 2, 50, 51), "unmeasured"],
    "some": make_gene_names(4, *range(20, 39)),
    "none": make_gene_names(*range(60, 70)),
    "small": make_gene_names(0, 1),
}


@pytest.fixture
def mdata():
    return add_ranking(make_mudata(*make_tables(widths=[("rna", 100)])), n_found=6, covariates=["age"])


def test_p_values_match_fisher_test_on_measured_genes(mdata, tmp_path):
    (tmp_path / "sets.gmt").write_text("\n".join("\t".join([name, "", *genes]) for name, genes in SETS.items()))
    tl.enrich(mdata, tmp_path / "sets.gmt")
    table = get.enrich(mdata)
    assert table["set"].tolist() == ["$top$/a", "some", "none"]
    assert table["genes"].tolist() == ["g0, g1, g2, g3", "g4", ""]
    counts = [[[4, 2], [2, 92]], [[1, 19], [5, 75]], [[0, 10], [6, 84]]]
    p_values = np.array([fisher_exact(cross_table, alternative="greater").pvalue for cross_table in counts])
    assert_allclose(table["p_value"], p_values)
    assert_allclose(table["q_value"], np.minimum(p_values * 3 / [1, 2, 3], 1))
    assert_allclose(table["fold_enrichment"], [4 / 0.36, 1 / 1.2, 0])
    mdata.write_h5mu(tmp_path / "m.h5mu")
    pd.testing.assert_frame_equal(get.enrich(mudata.read_h5mu(tmp_path / "m.h5mu")), table)


@pytest.mark.parametrize(
    ("n_found", "settings", "expected_count"),
    [
        (6, {}, 6),
        (60, {}, 10),
        (60, {"n_top": None}, 60),
        (6, {"max_q": None, "n_top": 0.07}, 7),
        (6, {"n_top": 1}, 1),
    ],
)
def test_top_feature_passes_both_limits(mdata, n_found, settings, expected_count):
    result = tl.enrich(add_ranking(mdata, n_found=n_found), SETS, copy=True, **settings)
    assert result.uns["enrich"]["lists"]["n_top"].tolist() == [expected_count]
    assert "enrich" not in mdata.uns


def test_ranking_without_discoveries_enriches_nothing(mdata):
    with pytest.warns(UserWarning, match="No top feature in 'rna'"):
        tl.enrich(add_ranking(mdata, n_found=0), SETS)
    assert (get.enrich(mdata)["p_value"] == 1).all()


def test_features_of_one_gene_count_once_and_unnamed_ones_are_excluded(mdata):
    mdata["rna"].var["entrez"] = [number // 3 if number < 90 else np.nan for number in range(100)]
    tl.enrich(mdata, {"set": range(5)}, names="entrez")
    assert mdata.uns["enrich"]["lists"].iloc[0].tolist() == ["rna", 30, 2, 1]
    assert get.enrich(mdata).loc[0, ["size", "overlap", "genes"]].tolist() == [5, 2, "0, 1"]


def test_modality_that_the_sets_do_not_name_is_skipped_unless_requested():
    X, y = make_tables(widths=[("rna", 100), ("mirna", 10)])
    mdata = add_ranking(make_mudata(X | {"mirna": X["mirna"].add_prefix("mir-")}, y))
    with pytest.warns(UserWarning, match="modality 'mirna'.*none are in"):
        tl.enrich(mdata, SETS)
    assert set(get.enrich(mdata)["modality"]) == {"rna"}
    with pytest.raises(InputError, match="modality 'mirna'"):
        tl.enrich(mdata, SETS, mods=["rna", "mirna"])


@pytest.mark.parametrize(
    ("sets", "settings", "message"),
    [
        ({"a": [f"G{number}" for number in range(30)] + make_gene_names(*range(40, 45))}, {}, "differ only in case"),
        ({"a": ["TP53", "BAX"]}, {}, "Set `names='symbol'`"),
        ({"a": ["ENSG1"]}, {}, "'g0'.* none are in `gene_sets` .'ENSG1'"),
        (SETS, {"min_size": 30}, "2 to 20 measured genes"),
        (SETS, {"names": "gene"}, "has the columns 'symbol'"),
        (SETS, {"n_top": 1.0}, "`n_top` is 1.0"),
        (SETS, {"n_top": None, "max_q": None}, "both None"),
        (SETS, {"mods": "dna"}, "`mods` is 'dna'"),
        (SETS, {"key_added": "rank_features"}, "already"),
        ({"a": "g0"}, {}, "list of genes"),
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(mdata, sets, settings, message):
    mdata["rna"].var["symbol"] = ["TP53"] + [None] * 99
    before = take_snapshot(mdata)
    with pytest.raises(InputError, match=message):
        tl.enrich(mdata, sets, **settings)
    assert take_snapshot(mdata) == before


def test_q_values_are_corrected_over_modalities():
    mdata = add_ranking(make_mudata(*make_tables(widths=[("rna", 100), ("protein", 100)])), n_found=6)
    mdata["protein"].var["symbol"] = make_gene_names(*range(99, -1, -1))
    tl.enrich(mdata, SETS, names={"protein": "symbol"})
    best = get.enrich(mdata).iloc[0]
    assert best["q_value"] == pytest.approx(6 * best["p_value"])


@pytest.mark.parametrize(
    ("set_p_values", "expected"),
    [
        ([1e-20] * 10, 1 / comb(100, 10)),
        ([0.03] * 10, 0.03),
        ([1e-9] + [0.03] * 9, 0.03),
        ([1e-9] * 5 + [0.03] * 5, hypergeom.sf(4, 100, 10, 10)),
    ],
    ids=["strong", "co-regulated", "co-regulated with one signal", "half strong"],
)
def test_set_p_value_needs_support_from_its_genes(set_p_values, expected):
    mdata = add_ranking(make_mudata(*make_tables(widths=[("rna", 100)])), n_found=10)
    mdata.uns["rank_features"]["ranking"]["p_value"] = set_p_values + [0.5] * 90
    tl.enrich(mdata, {"set": make_gene_names(*range(10))})
    assert get.enrich(mdata).loc[0, "p_value"] == pytest.approx(expected, rel=1e-6, abs=0)
