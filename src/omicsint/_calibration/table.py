"""A fitted calibration for every pattern of modalities, which is what a stored model holds.

A `Calibrator` keeps each validation sample's score in each modality. For one covariate, or a modality of one feature,
that score is an affine function of the sample's value.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from omicsint._calibration.calibrator import Calibrator, Pattern, PatternPredictor, SumCombiner, Term
from omicsint._storable import storable

MAX_TABULATED_MODALITIES = 8
"""D modalities have 2^D − 1 patterns, each of which takes a fit."""


@storable("CalibrationTable")
@dataclass
class CalibrationTable(PatternPredictor):
    """The terms of a `Calibrator`, in one row for each pattern. Bit d of a row's index is set if it has modality d."""

    combiner: SumCombiner
    """Without validation samples."""
    coefficients: np.ndarray
    """(2^D, 1 + D): those of the pattern's joint score, and of each single modality's."""
    offsets: np.ndarray
    """(2^D, K)."""

    @classmethod
    def from_calibrator(cls, calibrator: Calibrator) -> Self | None:
        """Fit every pattern. Return None if the scores are no sum over the modalities, or if there are too many."""
        combiner = calibrator.combiner
        n_mods = calibrator.validation_present.shape[1]
        if not isinstance(combiner, SumCombiner) or n_mods > MAX_TABULATED_MODALITIES:
            return None
        coefficients = np.zeros((2**n_mods, 1 + n_mods))
        offsets = np.zeros((2**n_mods, calibrator.likelihood.n_outputs))
        for row in range(1, 2**n_mods):
            pattern = tuple(index for index in range(n_mods) if row >> index & 1)
            for term in calibrator.get_terms(pattern):
                coefficients[row, 0 if term.pattern == pattern else 1 + term.pattern[0]] = term.coefficient
                offsets[_encode_pattern(term.pattern)] = term.offset
        return cls(replace(combiner, validation_contributions=np.empty(0)), coefficients, offsets)

    @property
    def n_outputs(self) -> int:
        """K, the number of scores for each sample."""
        return self.offsets.shape[1]

    def get_terms(self, pattern: Pattern) -> list[Term]:
        """Return the terms whose sum is the score for `pattern`."""
        patterns = [pattern, *((index,) for index in range(self.coefficients.shape[1] - 1))]
        pairs = zip(patterns, self.coefficients[_encode_pattern(pattern)], strict=True)
        return [
            Term(part, coefficient, self.offsets[_encode_pattern(part)]) for part, coefficient in pairs if coefficient
        ]


def _encode_pattern(pattern: Pattern) -> int:
    return sum(1 << index for index in pattern)
