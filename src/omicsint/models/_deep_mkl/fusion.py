"""Deep MKL's trained networks as NumPy arrays, and their calibration.

In shapes, D counts modalities, S splits, n samples, m validation samples, k components and K classes.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from omicsint._arrays import pad_split_indices
from omicsint._calibration.calibrator import Calibrator, Pattern
from omicsint._nn.layers import Layer
from omicsint._storable import storable
from omicsint._targets.base import Likelihood


class FusionNetwork(NamedTuple):
    """For each split, a branch for each modality, and a trunk that reads the concatenated branches."""

    branches: list[Layer]
    """With D · S members, ordered by modality."""
    trunk: list[Layer]


class ValidationComponents(NamedTuple):
    """The kernel principal components of each split's validation samples, padded to one length."""

    likelihood: Likelihood
    scores: np.ndarray
    """(D, S, m, k)."""
    is_present: np.ndarray
    """(D, S, m)."""
    is_real: np.ndarray
    """(S, m), false for the padding."""

    @classmethod
    def from_splits(
        cls, likelihood: Likelihood, validation: list[np.ndarray], scores: np.ndarray, is_present: np.ndarray
    ) -> Self:
        """Select each split's `validation` samples from (D, S, n, k) `scores` and (D, n) `is_present`."""
        indices, is_real = pad_split_indices(validation)
        selected = np.take_along_axis(scores, indices[None, :, :, None], axis=2)
        return cls(likelihood, selected, is_present[:, indices], is_real)


def _apply_layers(layers: list[Layer], inputs: np.ndarray) -> np.ndarray:
    return reduce(lambda units, layer: layer(units), layers, inputs)


def apply_branches(branches: list[Layer], scores: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Return the branches' outputs for (D, S, n, k) component scores; zero unless `is_present` (D, S or 1, n)."""
    outputs = _apply_layers(branches, scores.reshape(-1, *scores.shape[2:]))
    return outputs.reshape(*scores.shape[:3], -1) * is_present[..., None]


@storable("TrunkCombiner")
@dataclass
class TrunkCombiner:
    """The splits' trunks as a `Combiner` of the branches' outputs. A new sample gets the mean over the splits."""

    trunk: list[Layer]
    validation_outputs: np.ndarray
    is_real: np.ndarray

    def _apply_trunk(self, outputs: np.ndarray, pattern: Pattern) -> np.ndarray:
        inputs = [output if index in pattern else np.zeros_like(output) for index, output in enumerate(outputs)]
        return _apply_layers(self.trunk, np.concatenate(inputs, axis=-1))

    def combine_outputs(self, outputs: np.ndarray, pattern: Pattern) -> np.ndarray:
        return self._apply_trunk(outputs, pattern).mean(0)

    def combine_validation(self, pattern: Pattern) -> np.ndarray:
        return self._apply_trunk(self.validation_outputs, pattern)[self.is_real]


def make_calibrator(
    network: FusionNetwork, validation: ValidationComponents, *, blend: bool, **settings: Any
) -> Calibrator:
    """Return the calibrator of `apply_branches`. `blend` averages the trunk's score with a stack of the modalities."""
    outputs = apply_branches(network.branches, validation.scores.astype(float), validation.is_present)
    combiner = TrunkCombiner(network.trunk, outputs, validation.is_real)
    settings = {"method": "blend" if blend else "joint", "min_slope": 0.0, "n_offset_steps": 8} | settings
    return Calibrator(validation.likelihood, combiner, validation.is_present[:, validation.is_real].T, **settings)
