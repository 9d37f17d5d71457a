"""Plots of a stored result. Each returns a matplotlib Figure, and matplotlib is imported only then."""

from omicsint.pl._comparison import comparison, modality_gain, panel
from omicsint.pl._embeddings import correlation, discriminants, kernel_pca
from omicsint.pl._fit_diagnostics import kernel_similarity, kernel_weights, loss
from omicsint.pl._performance import calibration, confusion, precision_recall, roc
from omicsint.pl._ranking import enrichment, kernel_importance, ranking, stability
from omicsint.pl._top_features import feature_correlation, heatmap, top_features

__all__ = [
    "calibration",
    "comparison",
    "confusion",
    "correlation",
    "discriminants",
    "enrichment",
    "feature_correlation",
    "heatmap",
    "kernel_importance",
    "kernel_pca",
    "kernel_similarity",
    "kernel_weights",
    "loss",
    "modality_gain",
    "panel",
    "precision_recall",
    "ranking",
    "roc",
    "stability",
    "top_features",
]
