"""Calibration of a model's scores for each pattern of missing modalities.

A modality that adds little beside another may be the only information where that other is missing. So each pattern is
calibrated separately, by hiding the other modalities of the validation samples. In shapes, D counts modalities, n new
samples, m validation samples and K outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from omicsint._calibration import stacking
from omicsint._storable import storable
from omicsint._targets.base import Likelihood

Pattern = tuple[int, ...]
"""The indices of the modalities that a sample has."""


class Combiner(Protocol):
    """Maps the outputs of some modalities to uncalibrated scores."""

    def combine_outputs(self, outputs: np.ndarray, pattern: Pattern) -> np.ndarray:
        """Return (n, K) scores for (D, ..., n, k) outputs of samples that have the modalities in `pattern`."""

    def combine_validation(self, pattern: Pattern) -> np.ndarray:
        """Return the (m, K) validation scores, with the modalities outside `pattern` hidden."""


@storable("SumCombiner")
@dataclass
class SumCombiner:
    """Adds the modalities' (D, n, K) contributions, each after its (D, 1, K) offset."""

    offsets: np.ndarray
    validation_contributions: np.ndarray
    """(D, m, K), with the offsets, and zero where a sample lacks the modality."""

    def combine_outputs(self, outputs: np.ndarray, pattern: Pattern) -> np.ndarray:
        """Return the scores of new samples."""
        return (outputs + self.offsets)[list(pattern)].sum(0)

    def combine_validation(self, pattern: Pattern) -> np.ndarray:
        """Return the scores of the validation samples."""
        return self.validation_contributions[list(pattern)].sum(0)


class Rescaling(NamedTuple):
    """One pattern's calibration, `slope * (scores + offset)`."""

    slope: float
    offset: np.ndarray | float
    centered_validation: np.ndarray
    """(m, K) validation scores plus `offset`, and zero for a sample with none of the modalities."""


class Term(NamedTuple):
    """One summand of a calibrated score: `coefficient * (scores + offset)`, for the combined scores of `pattern`."""

    pattern: Pattern
    coefficient: float
    offset: np.ndarray | float


class PatternPredictor(ABC):
    """Calibrates the outputs of new samples, given the terms for each pattern."""

    combiner: Combiner

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """K, the number of scores for each sample."""

    @abstractmethod
    def get_terms(self, pattern: Pattern) -> list[Term]:
        """Return the terms whose sum is the score for `pattern`."""

    def predict_scores(self, outputs: np.ndarray, is_present: np.ndarray) -> np.ndarray:
        """Return calibrated (n, K) scores for the combiner's (D, ..., n, k) `outputs`, given (n, D) `is_present`."""

        def center_scores(term: Term, mask: np.ndarray) -> np.ndarray:
            return self.combiner.combine_outputs(outputs[..., mask, :], term.pattern) + term.offset

        return self._predict_by_pattern(center_scores, is_present)

    def predict_modality_scores(self, outputs: np.ndarray, is_present: np.ndarray) -> list[np.ndarray]:
        """Return `predict_scores` for each modality alone."""
        return [self.predict_scores(outputs, is_present & mask) for mask in np.eye(len(outputs), dtype=bool)]

    def _predict_by_pattern(
        self, center_scores: Callable[[Term, np.ndarray], np.ndarray], is_present: np.ndarray
    ) -> np.ndarray:
        scores = np.zeros((len(is_present), self.n_outputs))
        for row in np.unique(is_present[is_present.any(1)], axis=0):
            mask = (is_present == row).all(1)
            for term in self.get_terms(tuple(np.flatnonzero(row).tolist())):
                scores[mask] += term.coefficient * center_scores(term, mask)
        return scores


@storable("Calibrator")
@dataclass
class Calibrator(PatternPredictor):
    """Calibrates a `Combiner` on validation samples, which have the modalities in `validation_present` (m, D).

    The constants are fields, so a stored model predicts the same when their defaults change.
    """

    likelihood: Likelihood
    combiner: Combiner
    validation_present: np.ndarray
    _: KW_ONLY
    method: Literal["joint", "stack", "blend"] = "joint"
    """`"joint"` rescales the combined score. `"stack"` weights single modalities that are already calibrated.
    `"blend"` averages the joint score with a stack of the rescaled single modalities, in case the combiner relies on
    a modality that it has overfitted."""
    null_gain: float = stacking.NULL_GAIN
    min_slope: float = stacking.MIN_SLOPE
    n_offset_steps: int = 0
    slope_prior_sd: float = stacking.SLOPE_PRIOR_SD
    averaging_power: float = stacking.AVERAGING_POWER
    stacking_prior_precision: float = stacking.STACKING_PRIOR_PRECISION
    stacking_prior_exponent: float = stacking.STACKING_PRIOR_EXPONENT

    @classmethod
    def from_contributions(
        cls, likelihood: Likelihood, contributions: np.ndarray, is_present: np.ndarray, **settings: Any
    ) -> Self:
        """Calibrate the sum of (D, m, K) contributions to one decision function.

        Each is centred on the samples that have its modality. Otherwise having the modality would shift the score.
        """
        pairs = zip(contributions, is_present.T, strict=True)
        offsets = np.array([likelihood.fit_offsets(scores[None], mask) for scores, mask in pairs])
        combiner = SumCombiner(offsets, (contributions + offsets) * is_present.T[:, :, None])
        return cls(likelihood, combiner, is_present, **settings)

    @classmethod
    def from_calibrated_scores(
        cls, likelihood: Likelihood, scores: np.ndarray, is_present: np.ndarray, **settings: Any
    ) -> Self:
        """Stack the (D, m, K) calibrated scores of one model for each modality."""
        combiner = SumCombiner(np.zeros_like(scores[:, :1]), scores)
        return cls(likelihood, combiner, is_present, method="stack", **{"null_gain": 0.0, **settings})

    @cached_property
    def _rescaling_cache(self) -> dict[Pattern, Rescaling]:
        return {}

    @cached_property
    def _term_cache(self) -> dict[Pattern, list[Term]]:
        return {}

    def get_rescaling(self, pattern: Pattern) -> Rescaling:
        """Return the calibration of the combined score of `pattern`, which is fitted at the first call."""
        if pattern not in self._rescaling_cache:
            self._rescaling_cache[pattern] = self._fit_rescaling(pattern)
        return self._rescaling_cache[pattern]

    def _fit_rescaling(self, pattern: Pattern) -> Rescaling:
        scores = self.combiner.combine_validation(pattern)
        if self.method == "stack":
            return Rescaling(1.0, 0.0, scores)
        mask = np.asarray(self.validation_present[:, list(pattern)].any(1))
        (slope,), (offset,) = stacking.fit_slopes(self.likelihood, scores[None], mask, self.slope_prior_sd)
        if self.n_offset_steps and slope > 1e-6 and mask.any():
            calibrated = slope * (scores + offset)[mask]
            offset = offset + self.likelihood.select_rows(mask).refine_offsets(calibrated, self.n_offset_steps) / slope
        return Rescaling(slope, offset, (scores + offset) * mask[:, None])

    def fit_weights(self, pattern: Pattern) -> dict[Pattern, float]:
        """Return the weights of the rescaled scores whose sum is the score for `pattern`, before shrinkage."""
        if self.method == "joint" or (self.method == "blend" and len(pattern) == 1):
            return {pattern: 1.0}
        singletons: list[Pattern] = [(index,) for index in pattern]
        scores = np.array([self.sum_validation_scores({singleton: 1.0}) for singleton in singletons])
        prior = self.stacking_prior_precision, self.stacking_prior_exponent
        weights = stacking.fit_stacking_weights(self.likelihood, scores, *prior)
        if self.method == "stack":
            return dict(zip(singletons, weights, strict=True))
        candidates = np.array([self.sum_validation_scores({pattern: 1.0}), np.tensordot(weights, scores, 1)])
        joint, stacked = stacking.compute_averaging_weights(self.likelihood, candidates, power=self.averaging_power)
        return {pattern: joint} | dict(zip(singletons, stacked * weights, strict=True))

    def sum_validation_scores(self, weights: dict[Pattern, float]) -> np.ndarray:
        """Return the (m, K) weighted sum of some patterns' rescaled validation scores."""
        terms = zip(weights.values(), map(self.get_rescaling, weights), strict=True)
        return np.sum([weight * term.slope * term.centered_validation for weight, term in terms], axis=0)

    @property
    def n_outputs(self) -> int:
        """K, the number of scores for each sample."""
        return self.likelihood.n_outputs

    def get_terms(self, pattern: Pattern) -> list[Term]:
        """Return the terms whose sum is the score for `pattern`, which are fitted at the first call."""
        if pattern not in self._term_cache:
            self._term_cache[pattern] = self._fit_terms(pattern)
        return self._term_cache[pattern]

    def _fit_terms(self, pattern: Pattern) -> list[Term]:
        weights = self.fit_weights(pattern)
        validation_scores = self.sum_validation_scores(weights)
        shrinkage = stacking.compute_shrinkage_factor(self.likelihood, validation_scores, self.null_gain)
        terms = []
        for part, weight in weights.items():
            rescaling = self.get_rescaling(part)
            terms.append(Term(part, shrinkage * weight * max(rescaling.slope, self.min_slope), rescaling.offset))
        return terms

    def predict_validation_scores(self) -> np.ndarray:
        """Return the (m, K) scores of the validation samples, each calibrated for its own pattern."""
        return self._predict_by_pattern(
            lambda term, mask: self.get_rescaling(term.pattern).centered_validation[mask], self.validation_present
        )
