"""Plots of scores by method and by modality."""

from numpy.testing import assert_allclose

from omicsint import get, pl


def test_comparison_sorts_methods_by_score(binary_evaluation):
    ax = pl.comparison(binary_evaluation, metric="log_loss").axes[0]
    scores = get.scores(binary_evaluation).sort_values("log_loss")
    assert [text.get_text() for text in ax.get_yticklabels()] == scores.index.tolist()
    assert_allclose(ax.lines[0].get_xdata(), scores["log_loss"])
    bars = [bar[:, 0] for bar in ax.collections[0].get_segments()[:2]]
    assert_allclose(bars, scores[["log_loss_low", "log_loss_high"]][:2])
    assert [text.get_text() for text in ax.texts] == ["failed"]


def test_modality_gain_matches_get_modality_gains(binary_evaluation):
    score_ax, gain_ax = pl.modality_gain(binary_evaluation).axes
    gains = get.modality_gains(binary_evaluation)
    assert_allclose([score_ax.lines[0].get_xdata(), gain_ax.lines[0].get_xdata()], gains[["alone", "gain"]].T)
