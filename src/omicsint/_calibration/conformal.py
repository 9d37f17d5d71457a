"""Prediction sets by class-conditional cross-conformal prediction, from a fit's out-of-fold logits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from omicsint._arrays import rank_by_first_occurrence
from omicsint._data.dataset import SupervisedDataset
from omicsint._storable import storable
from omicsint._targets.classes import ClassLikelihood, require_classes

DEFAULT_COVERAGE = 0.9


@storable("ConformalPredictor")
@dataclass
class ConformalPredictor:
    """The conformity scores of m validation predictions. A sample recurs if the folds were repeated.

    The rows are sorted by score, and the subjects numbered in that order, so that no row can be traced to a name.
    """

    log_odds: np.ndarray
    """(m,) log odds of the true class against the others."""
    codes: np.ndarray
    groups: np.ndarray
    is_present: np.ndarray
    """(m, D), for the modalities in sorted order."""

    @classmethod
    def fit(cls, dataset: SupervisedDataset, indices: np.ndarray, logits: np.ndarray) -> Self:
        """Fit to the (m, K) out-of-fold `logits` of the samples at `indices`."""
        codes = require_classes(dataset.target).codes[indices]
        log_odds = compute_log_odds(logits)[np.arange(len(codes)), codes]
        order = np.argsort(log_odds, kind="stable")
        groups = np.unique(dataset.groups[indices][order], return_inverse=True)[1]
        groups = rank_by_first_occurrence(groups)[groups]
        return cls(log_odds[order], codes[order], groups, dataset.cohort.is_present[indices][order])

    def predict_sets(
        self, logits: np.ndarray, is_present: np.ndarray, is_complete: np.ndarray, priors: np.ndarray, coverage: float
    ) -> np.ndarray:
        """Return (n, K) booleans: the classes whose log odds reach those of `coverage` of their validation samples.

        A sample is compared with those that had the same modalities. If too few had, or it is not `is_complete`, it is
        compared with all, and its set also gets the most probable classes up to `coverage`: less information must widen
        the set, not empty it.
        """
        log_odds = compute_log_odds(logits)
        classes = range(logits.shape[1])
        sets = log_odds >= [self._compute_threshold(self.codes == code, coverage) for code in classes]
        sets |= _select_most_probable(ClassLikelihood.make_predictions(logits, priors), coverage)
        for pattern in np.unique(is_present[is_complete], axis=0):
            rows = is_complete & (is_present == pattern).all(axis=1)
            has_pattern = (self.is_present == pattern).all(axis=1)
            for code in classes:
                threshold = self._compute_threshold(has_pattern & (self.codes == code), coverage)
                if np.isfinite(threshold):
                    sets[rows, code] = log_odds[rows, code] >= threshold
        return sets

    def _compute_threshold(self, mask: np.ndarray, coverage: float) -> float:
        """Return the log odds that a new subject reaches with probability `coverage`; −∞ if `mask` has too few.

        A new subject is below the i-th lowest of n with probability i / (n + 1). Each subject has weight one.
        """
        _, subjects, counts = np.unique(self.groups[mask], return_inverse=True, return_counts=True)
        rank = (1 - coverage) * (len(counts) + 1)
        if rank < 1 - 1e-9:
            return -np.inf
        order = np.argsort(self.log_odds[mask], kind="stable")
        weights = 1 / counts[subjects][order]
        ranks = weights.cumsum() - weights / 2 + 0.5
        return float(np.interp(rank, ranks, self.log_odds[mask][order])) - 1e-9  # Ties must survive rounding.


def compute_log_odds(logits: np.ndarray) -> np.ndarray:
    """Return each class's log odds against the others, which unlike probabilities near one do not round to ties."""
    is_top = np.arange(logits.shape[1]) == logits.argmax(axis=1, keepdims=True)
    # 1 - p loses no precision, except for the most probable class.
    log_proba = np.where(is_top, -1.0, log_softmax(logits, axis=1))
    log_odds = log_proba - np.log1p(-np.exp(log_proba))
    log_odds[is_top] = logits[is_top] - logsumexp(np.where(is_top, -np.inf, logits), axis=1)
    return log_odds


def _select_most_probable(proba: np.ndarray, coverage: float) -> np.ndarray:
    """Return the fewest classes whose probabilities add up to `coverage`, and any that tie with them."""
    descending = -np.sort(-proba, axis=1)
    last_index = (descending.cumsum(axis=1) < coverage).sum(axis=1, keepdims=True)
    return proba >= np.take_along_axis(descending, last_index, axis=1)
