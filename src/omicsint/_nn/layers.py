"""Fitted maps from a modality's features to discriminant scores and class logits, as NumPy arrays.

Prediction is in float64, on the backend of its input: it needs no torch, and a sample's result does not depend on the
rest of its batch.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Block
from omicsint._data.offset_sparse import OffsetSparseMatrix, is_large_and_sparse
from omicsint._data.standardizer import Standardizer
from omicsint._runtime.backend import HOST, Array, get_backend, get_namespace, to_numpy
from omicsint._storable import storable


@storable("Layer")
@dataclass
class Layer:
    """`weight` (n_members, n_in, n_out) and `bias` (n_members, 1, n_out), then a leaky ReLU, linear at `slope` 1."""

    weight: np.ndarray
    bias: np.ndarray
    slope: float = 1.0

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        """Return the linear layer of one member that multiplies by an (n_in, n_out) `matrix`."""
        return cls(matrix[None], np.zeros((1, 1, matrix.shape[1])))

    def __call__(self, inputs: Array) -> Array:
        """Map (n, n_in) or (n_members, n, n_in) to (n_members, n, n_out)."""
        backend = HOST if isinstance(inputs, OffsetSparseMatrix) else get_backend(inputs)
        weight = backend.asarray(self.weight)
        xp = get_namespace(weight)
        units = inputs @ xp.astype(weight, inputs.dtype, copy=False) + backend.asarray(self.bias)
        return units if self.slope == 1 else xp.maximum(units, self.slope * units, out=units)

    def compose_affine(self, weight: np.ndarray, bias: np.ndarray | float = 0.0) -> Self:
        """Follow a linear layer with another affine map."""
        return replace(self, weight=self.weight @ weight, bias=self.bias @ weight + bias)


@storable("Network")
@dataclass
class Network:
    """An ensemble of perceptrons of one shape on the standardised features `columns`, or on all if that is None."""

    columns: np.ndarray | None
    layers: list[Layer]

    def __call__(self, values: Array) -> Array:
        """Return the members' mean output."""
        units = values if self.columns is None else values[:, self.columns]
        for layer in self.layers:
            units = layer(units)
        return units.mean(0)

    def get_member(self, index: int) -> Self:
        """Return the ensemble that has only the member at `index`. An array with one member is shared by all."""
        layers = []
        for layer in self.layers:
            weight, bias = (array[index % len(array), None] for array in (layer.weight, layer.bias))
            layers.append(replace(layer, weight=weight, bias=bias))
        return replace(self, layers=layers)

    def compose_affine(self, weight: np.ndarray, bias: np.ndarray | float = 0.0) -> Self:
        """Follow the last layer with an affine map."""
        return replace(self, layers=[*self.layers[:-1], self.layers[-1].compose_affine(weight, bias)])


@storable("Encoder")
@dataclass
class Encoder:
    """The sum of `networks` on one modality, and the affine maps from that sum to discriminant scores and to logits."""

    standardizer: Standardizer
    networks: list[Network]
    to_scores: Layer
    to_logits: Layer

    def __call__(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the discriminant scores and the class logits; both are zero for a sample that lacks the modality."""
        rows = np.flatnonzero(block.is_present)
        scores = np.zeros((len(block.row_indices), self.to_scores.bias.shape[-1]))
        logits = np.zeros((len(block.row_indices), self.to_logits.bias.shape[-1]))
        max_width = max(layer.bias.size for network in self.networks for layer in network.layers)
        is_sparse = is_large_and_sparse(block)
        transform = self.standardizer.transform_sparse if is_sparse else self.standardizer
        n_stored = block.values.nnz // block.values.shape[0] if is_sparse else len(block.features) // 8
        for chunk in iter_chunks(len(rows), max(n_stored, max_width) // (1 if block.backend == HOST else 8)):
            values = transform(block, rows[chunk])
            output = np.sum([to_numpy(network(values)) for network in self.networks], axis=0)
            scores[rows[chunk]] = self.to_scores(output)[0]
            logits[rows[chunk]] = self.to_logits(output)[0]
        return scores, logits
