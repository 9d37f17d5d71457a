"""ROC and calibration curves of out-of-fold predictions, for one class against the rest."""

import numpy as np
from sklearn.metrics import roc_curve


def compute_mean_roc(is_member: np.ndarray, scores: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates of the folds' mean curve, whose area is the AUC of `ClassMetric`.

    Folds are weighted by their numbers of pairs. Both rates are empty if no fold has members and non-members.
    """
    masks = [fold == index for index in np.unique(fold)]
    masks = [mask for mask in masks if 0 < is_member[mask].sum() < mask.sum()]
    curves = [roc_curve(is_member[mask], scores[mask])[:2] for mask in masks]
    if len(curves) < 2:
        return curves[0] if curves else (np.empty(0), np.empty(0))
    # Averaging at fixed fpr + tpr keeps the area, and puts noise on the diagonal however small the folds are.
    grid = np.unique(np.concatenate([fpr + tpr for fpr, tpr in curves]).round(12))
    weights = [is_member[mask].sum() * (~is_member[mask]).sum() for mask in masks]
    mean_tpr = np.average([np.interp(grid, fpr + tpr, tpr) for fpr, tpr in curves], axis=0, weights=weights)
    return np.maximum.accumulate(grid - mean_tpr), mean_tpr


def compute_reliability_curve(is_member: np.ndarray, scores: np.ndarray, groups: np.ndarray, n_bins: int) -> np.ndarray:
    """Return, for bins of about equal size, the mean probability, the fraction of members, and its 95% Wilson limits.

    The limits count a bin's distinct subjects, so that neither repeats nor replicates narrow them.
    """
    bins = np.searchsorted(np.quantile(scores, np.arange(1, n_bins) / n_bins), scores)
    masks = (bins == index for index in np.unique(bins))
    points = [[scores[mask].mean(), is_member[mask].mean(), len(set(groups[mask]))] for mask in masks]
    mean, rate, count = np.transpose(points)
    pseudocount = 1.96**2 / count
    radius = np.sqrt(pseudocount * rate * (1 - rate) + pseudocount**2 / 4)
    return np.array([mean, rate, *((rate + pseudocount / 2 + step) / (1 + pseudocount) for step in (-radius, radius))])
