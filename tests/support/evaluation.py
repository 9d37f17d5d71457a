"""A fast classifier and fast settings for evaluations."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from omicsint import tl
from omicsint._data.dataset import SupervisedDataset
from omicsint._evaluation.metrics import OutOfFoldPredictions
from omicsint._targets.classes import ClassTarget


class Centroid(ClassifierMixin, BaseEstimator):
    """A nearest-centroid classifier that records its training data, and fails if they lack the sample `needs`."""

    fits: ClassVar[list] = []

    def __init__(self, needs=None):
        self.needs = needs

    def fit(self, X, y):
        if self.needs is not None and self.needs not in X.index:
            raise ArithmeticError("missing sample")
        self.fits.append((X.index, X.columns))
        self.classes_ = np.unique(y)
        values = np.nan_to_num(X.to_numpy())
        self.means_ = np.array([values[y == name].mean(axis=0) for name in self.classes_])
        return self

    def predict_proba(self, X):
        return softmax(-np.nansum((X.to_numpy()[:, None] - self.means_) ** 2, axis=2) / 4, axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def run_evaluation(mdata, **arguments):
    defaults = {"methods": Centroid(), "modality_model": None, "n_repeats": 1, "progress": False, "verbose": False}
    tl.evaluate(mdata, **defaults | arguments)
    return mdata


def make_label_dataset(codes, groups=None):
    """Return a dataset without a cohort, which is enough to draw folds."""
    groups = np.arange(len(codes)) if groups is None else groups
    return SupervisedDataset(None, ClassTarget(np.unique(codes), np.asarray(codes)), groups)


def make_oof_predictions(y, proba, fold=None, groups=None):
    """Return predictions of the most probable class; by default in one fold, with one subject for each row."""
    fold = np.zeros(len(y), dtype=int) if fold is None else fold
    return OutOfFoldPredictions(y, np.arange(len(y)) if groups is None else groups, fold, proba.argmax(axis=1), proba)
