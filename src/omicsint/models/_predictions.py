"""The result of `predict_all`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Predictions:
    """All of a model's outputs for some samples."""

    samples: pd.Index
    labels: np.ndarray
    """The predicted classes."""
    proba: np.ndarray
    """(n_samples, n_classes), in the order of `classes_`."""
    embedding: np.ndarray
    by_modality: pd.DataFrame
    """The class that each modality alone predicts; missing where a sample lacks it, or the model does not use it."""
    seen: np.ndarray
    """Whether the model was trained on the sample."""
    measured: np.ndarray
    """Whether the sample has any of the model's modalities. If not, its probabilities are the priors."""
    sets: np.ndarray
    """(n_samples, n_classes) booleans: the classes that cannot be ruled out; all if `conformal_` is None."""
    novelty: pd.DataFrame
    """For each modality, near 0 for a typical sample and above 1 for one far outside the training data; or missing."""

    @property
    def outlier(self) -> np.ndarray:
        """Whether the sample lies far outside the training data in any modality."""
        return (self.novelty.to_numpy() > 1).any(axis=1)
