"""Bar charts of ranked features."""

import mudata
import numpy as np
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from pl.helpers import get_bar_values, get_texts
from support.cohorts import make_mudata, make_tables
from support.rankings import add_ranking

from omicsint import get, pl, tl
from omicsint.models import IDA
from omicsint.pl._figure import COLORS, GREY


def test_ranking_and_stability_show_scores_and_significance():
    mdata = add_ranking(make_mudata())
    (ax,) = pl.ranking(mdata, mods="rna", n_top=8).axes
    assert_allclose(ax.containers[0].datavalues, 1 / np.arange(1, 9) - 0.15)
    assert ax.get_xlim()[0] < 1 / 8 - 0.15
    assert [to_hex(bar.get_facecolor()).upper() for bar in ax.patches] == [COLORS[0]] * 3 + [GREY] * 5
    assert "3 of 12" in ax.get_title()
    (ax,) = pl.stability(mdata, mods="rna", n_top=3).axes
    assert [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()] == [[1, 2], [1, 3], [2, 4]]
    assert [text.get_text() for text in ax.texts] == ["100%", "50%", "33%"]


def test_computed_ranking_is_readable_after_h5mu_round_trip(tmp_path):
    mdata = make_mudata(*make_tables(shift=3), site=np.resize(list("abc"), 40))
    model = IDA(cv=2, scaling="standard", ridge=1.0)
    tl.rank_features(mdata, mask_obs="train", covariates="site", model=model, n_bootstraps=3, progress=False)
    mdata.write_h5mu(tmp_path / "m.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "m.h5mu")
    tl.enrich(mdata, {"signal": ["g0", "g1", "g3", "g4"]}, n_top=4, min_size=2)
    assert get.enrich(mdata)["overlap"].tolist() == [4, 4]
    assert (get.top_features(mdata)["n_subjects"] == 30).all()
    best = get.ranking(mdata).query("modality == 'rna'")["feature"].tolist()
    assert [text.get_text() for text in pl.ranking(mdata, mods="rna").axes[0].get_yticklabels()] == best


def test_kernel_importance_has_one_panel_per_modality(fusion):
    table = fusion.uns["kernel_pca"]["importance"]
    for ax, mod in zip(pl.kernel_importance(fusion, n_top=8).axes, fusion.mod, strict=True):
        rows = table[table["modality"] == mod][:8]
        assert_allclose(get_bar_values(ax), [rows["score"]])
        assert get_texts(ax.get_yticklabels()) == rows["feature"].tolist()
    assert len(pl.kernel_importance(fusion, mods="rna").axes) == 1
