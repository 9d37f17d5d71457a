"""The architecture and the training schedule of a set of networks, one for each modality."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

SUFFICIENT_STEP_COUNT = 2000
"""A small network on principal components needs no more optimiser steps than this, for any number of samples."""


@dataclass(frozen=True)
class NetworkShape:
    """The widths of the hidden layers and of the output of one modality's network."""

    hidden: tuple[int, ...]
    n_latent: int


@dataclass(frozen=True)
class NetworkConfig:
    """The hyperparameters of the networks. `shapes` has one entry for each modality, or in a template one for all."""

    name: str
    shapes: Sequence[NetworkShape]
    scaling: str
    n_components: int | None
    """A modality with more features than this is projected on that many principal components."""
    noise: float
    """The standard deviation of the noise added to the inputs in training, as a fraction of a typical feature's."""
    epochs: int
    learning_rate: float
    batch_size: int | None = 512
    anneal: bool = True
    balance: bool = True
    """Whether the loss uses the target's sample weights, which balance the classes."""

    def scale_to_sample_count(self, n_samples: int) -> Self:
        """Reduce `epochs` and `learning_rate` as the number of batches in an epoch grows, if `anneal` is set."""
        n_batches = ceil(n_samples / (self.batch_size or n_samples))
        min_epochs = 20 if self.n_components is None else min(20, ceil(SUFFICIENT_STEP_COUNT / n_batches))
        epochs = max(min_epochs, round(self.epochs / n_batches**0.5))
        return replace(self, epochs=epochs, learning_rate=self.learning_rate / n_batches**0.25) if self.anneal else self
