"""A linear support vector machine on a model's embedding."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.svm import LinearSVC

from omicsint._calibration.stacking import MIN_SLOPE, fit_slopes
from omicsint._model_selection.splits import Splits
from omicsint._storable import storable
from omicsint._targets.base import Likelihood


@storable("LinearSvm")
@dataclass
class LinearSvm:
    """A class-weighted linear support vector machine on (n, p) scores, each class against the rest."""

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, n_classes: int) -> Self:
        """Fit, with no calibration."""
        weight = np.zeros((scores.shape[1], n_classes))
        bias = np.full(n_classes, -1.0)
        if len(np.unique(y)) > 1:
            with warnings.catch_warnings():  # The label has been checked, and many small classes are allowed.
                warnings.filterwarnings("ignore", "The number of unique classes")
                svm = LinearSVC(C=0.1, class_weight="balanced", dual=False).fit(scores, y)
            signs = np.array([-1, 1]) if len(svm.classes_) == 2 else 1
            weight[:, svm.classes_] = svm.coef_.T * signs
            bias[svm.classes_] = svm.intercept_ * signs
        return cls(weight, bias)

    @classmethod
    def fit_calibrated(cls, scores: np.ndarray, y: np.ndarray, likelihood: Likelihood, splits: Splits) -> Self:
        """Return the mean of SVMs on `splits` of the validation `scores`, calibrated on those splits."""
        svms = [cls.fit(scores[train], y[train], likelihood.n_outputs) for train in splits.train]
        decisions = np.concatenate([svm(scores[indices]) for svm, indices in zip(svms, splits.validation, strict=True)])
        likelihood = likelihood.take(splits.validation_indices)
        (slope,), (offset,) = fit_slopes(likelihood, decisions[None], np.ones(len(decisions), dtype=bool))
        weight = np.mean([svm.weight for svm in svms], axis=0)
        bias = np.mean([svm.bias for svm in svms], axis=0)
        return cls(max(slope, MIN_SLOPE) * weight, max(slope, MIN_SLOPE) * (bias + offset))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Return (n, K) logits."""
        return scores @ self.weight + self.bias
