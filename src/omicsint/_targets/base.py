"""The interfaces that an outcome type implements.

A model emits `n_outputs` raw scores for each sample. Scores add over modalities, and zero means no information, which
is also the score of a missing modality. In shapes, n counts samples, m validation samples and K outputs.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from omicsint._runtime.backend import Array


class Likelihood(ABC):
    """The weighted log likelihood of the raw scores of m validation samples.

    A sample may recur, as in repeated cross-validation. Scores are (..., m, K), with leading axes for candidates.
    """

    n_outputs: int
    effective_size: float
    """The number of independent samples that carry as much information. The sample weights sum to it."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Self:
        """Select or repeat rows that cover the same subjects, so that `effective_size` is unchanged."""

    @abstractmethod
    def select_rows(self, mask: np.ndarray) -> Self:
        """Keep the rows in `mask`, with new sample weights and a smaller `effective_size`."""

    @abstractmethod
    def compute_log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        """Return the (...) log likelihood in nats, less that of zero scores."""

    @abstractmethod
    def compute_gradient(self, scores: np.ndarray) -> np.ndarray:
        """Return the (..., m, K) first derivatives of the log likelihood."""

    @abstractmethod
    def compute_hessian_diagonal(self, scores: np.ndarray) -> np.ndarray:
        """Return the (..., m, K) unmixed second derivatives of the log likelihood."""

    def multiply_hessian(self, scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the products of the Hessian with (..., m, K) `directions`. The default takes it as diagonal."""
        return self.compute_hessian_diagonal(scores) * directions

    def compute_directional_derivatives(
        self, scores: np.ndarray, direction: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (...) first and second derivatives along `direction`."""
        first = (self.compute_gradient(scores) * direction).sum((-2, -1))
        return first, (self.multiply_hessian(scores, direction) * direction).sum((-2, -1))

    @abstractmethod
    def fit_offsets(self, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the (C, K) offsets that centre (C, m, K) scores of any scale, from the rows in `mask`."""

    @abstractmethod
    def refine_offsets(self, scores: np.ndarray, n_steps: int) -> np.ndarray:
        """Return (K,) offsets for calibrated (m, K) scores, after `n_steps` towards those of maximum likelihood."""

    @abstractmethod
    def find_exact_predictions(self, scores: np.ndarray) -> np.ndarray:
        """Return (..., m) booleans: whether a row's point prediction has no error."""

    @abstractmethod
    def summarize_scores(self, scores: np.ndarray) -> dict[str, float]:
        """Return the metrics of (m, K) scores that a search table shows."""

    @staticmethod
    @abstractmethod
    def make_predictions(scores: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Map (n, K) scores to the outcome's scale. `baseline` is the prediction for a score of zero."""

    def compute_log_likelihood_ratio(self, scores: np.ndarray) -> np.ndarray:
        """Return `compute_log_likelihood` over the rows in which any candidate has a non-zero score."""
        mask = np.asarray(scores.reshape(-1, *scores.shape[-2:]).any(axis=(0, 2)))
        return self.select_rows(mask).compute_log_likelihood(scores[..., mask, :])


class Target(ABC):
    """The encoded labels of n samples."""

    outcome: ClassVar[str]
    """The outcome type, which results and stored models record."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """K, the number of raw scores for each sample."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Self:
        """Select samples, which may repeat. The encoding is unchanged."""

    @abstractmethod
    def prepare_fit(self, groups: np.ndarray) -> Self:
        """Return the target encoded for these samples alone, or raise `InputError` if it cannot be fitted."""

    @abstractmethod
    def get_labels(self) -> np.ndarray:
        """Return the (n,) decoded labels."""

    @abstractmethod
    def get_strata(self) -> np.ndarray:
        """Return (n,) non-negative integer codes, by which splits and subsamples are stratified."""

    @abstractmethod
    def get_stratum_names(self) -> np.ndarray:
        """Return the name of each stratum, for messages."""

    @abstractmethod
    def get_sample_weights(self) -> np.ndarray:
        """Return (n,) weights that sum to one."""

    @abstractmethod
    def get_basis(self) -> np.ndarray:
        """Return the (n, K) columns, orthogonal under the sample weights, that least-squares fits predict."""

    @abstractmethod
    def compute_association(self, values: Array, subsets: np.ndarray) -> np.ndarray:
        """Return the (S, p) χ² statistics of (n, p) centred features against the target, in (S, n) boolean subsets."""

    @abstractmethod
    def fit_likelihood(self, groups: np.ndarray) -> Likelihood:
        """Return the likelihood of these samples, whose subjects have the codes `groups`."""


def count_subjects_per_stratum(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count the distinct subjects in each stratum."""
    stratum_count = int(strata.max(initial=0)) + 1
    return np.bincount(np.unique(groups * stratum_count + strata) % stratum_count)
