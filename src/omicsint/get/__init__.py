"""Reading results back from a MuData."""

from omicsint.get._evaluation import conclusion, differences, modality_gains, out_of_fold, scores
from omicsint.get._results import audit, enrich, model, panel, panel_features, predictions, ranking
from omicsint.get._top_features import feature_correlation, top_features, top_values

__all__ = [
    "audit",
    "conclusion",
    "differences",
    "enrich",
    "feature_correlation",
    "modality_gains",
    "model",
    "out_of_fold",
    "panel",
    "panel_features",
    "predictions",
    "ranking",
    "scores",
    "top_features",
    "top_values",
]
