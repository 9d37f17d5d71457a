"""MOGONET's graphs and its fitted networks, as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from omicsint._arrays import iter_chunks
from omicsint._calibration.calibrator import Calibrator, Pattern
from omicsint._nn.layers import Layer
from omicsint._storable import storable
from omicsint._targets.base import Likelihood

SLOPE = 0.25
THRESHOLD_MARGIN = 1e-6
"""Subtracted from the similarity that sets the threshold, so that no edge depends on rounding."""


def normalize_rows(values: np.ndarray) -> np.ndarray:
    """Scale rows to length one, so that their products are cosine similarities. A zero row is unchanged."""
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-30)


def compute_edge_weights(similarity: np.ndarray, threshold: float) -> tuple[sparse.csr_array, np.ndarray]:
    """Return each row's weights for its neighbours, and the (n, 1) weights of the self-loops. A row's sum is one."""
    edges = np.where(similarity >= threshold, similarity, 0)
    loop_weights = 1 / (1 + edges.sum(1, keepdims=True))
    return sparse.csr_array(edges * loop_weights), loop_weights


def build_training_graph(nodes: np.ndarray, edges: int) -> tuple[sparse.csr_array, float]:
    """Link the most similar pairs of unit rows, so that a node has `edges` on average, its loop included.

    Returns
    -------
    The adjacency matrix, whose rows sum to one, and the least similarity that makes an edge.
    """
    similarity = nodes.astype(np.float64) @ nodes.T.astype(np.float64)
    np.fill_diagonal(similarity, 0)
    edge_count = min((edges - 1) * len(nodes), similarity.size)
    # No cosine reaches 2. A negative one is never an edge, since a row's weights could then sum to zero.
    cutoff = float(np.partition(similarity, -edge_count, axis=None)[-edge_count]) if edge_count else 2.0
    threshold = max(cutoff - THRESHOLD_MARGIN, THRESHOLD_MARGIN)
    neighbor_weights, loop_weights = compute_edge_weights(similarity, threshold)
    return sparse.csr_array(neighbor_weights + sparse.diags_array(loop_weights[:, 0])), threshold


@storable("GraphNetwork")
@dataclass
class GraphNetwork:
    """One split's graph convolutional network for one modality.

    Edges are directed from the training samples to a new sample. So the training samples' states are fixed, and new
    samples do not influence each other.
    """

    columns: np.ndarray
    nodes: np.ndarray
    """The training samples, as unit rows."""
    threshold: float
    layers: list[Layer]
    """The convolutions, then the linear classifier."""
    messages: list[np.ndarray]
    """For each convolution, the training samples' states times its weights."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return (n, K) logits for standardised values."""
        units = values[:, self.columns].astype(np.float64)
        neighbor_weights, loop_weights = compute_edge_weights(normalize_rows(units) @ self.nodes.T, self.threshold)
        for layer, messages in zip(self.layers[:-1], self.messages, strict=True):
            units = loop_weights * (units @ layer.weight[0]) + neighbor_weights @ messages + layer.bias[0]
            units = np.maximum(units, layer.slope * units)
        return self.layers[-1](units)[0]


def impute_missing_logits(logits: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Give a modality that a sample lacks the mean logits of those it has. Shapes are (D, ..., K) and (D, ...).

    A constant would expose the missingness pattern to the discovery network, which would learn the class from it.
    """
    mask = is_present[..., None]
    return np.where(mask, logits, (logits * mask).sum(0) / mask.sum(0).clip(1).astype(logits.dtype))


def compute_discovery_tensor(logits: np.ndarray) -> np.ndarray:
    """Return the (..., K^D) outer products of the sigmoids of (D, ..., K) logits."""
    product = expit(logits[0])
    for sigmoids in expit(logits[1:]):
        product = (product[..., None] * sigmoids[..., None, :]).reshape(*sigmoids.shape[:-1], -1)
    return product


@storable("DiscoveryNetwork")
@dataclass
class DiscoveryNetwork:
    """The view correlation discovery network (VCDN) of each split. With one modality it has no layers."""

    layers: list[Layer]

    def __call__(self, logits: np.ndarray, is_present: np.ndarray) -> np.ndarray:
        """Fuse (D, n_splits, n, K) logits into (n_splits, n, K). `is_present` broadcasts to (D, n_splits, n)."""
        if not self.layers:
            return logits[0]
        hidden_layer, output_layer = self.layers
        logits = impute_missing_logits(logits, is_present)
        chunks = iter_chunks(logits.shape[2], hidden_layer.weight[..., 0].size)
        return np.hstack([output_layer(hidden_layer(compute_discovery_tensor(logits[:, :, rows]))) for rows in chunks])


@storable("DiscoveryCombiner")
@dataclass
class DiscoveryCombiner:
    """The splits' discovery networks as a `Combiner` of the graph networks' logits."""

    network: DiscoveryNetwork
    validation_logits: np.ndarray
    """(D, n_splits, m, K), padded to one length."""
    validation_present: np.ndarray
    """(D, n_splits, m)."""
    is_real: np.ndarray
    """(n_splits, m), false for the padding."""

    def _make_mask(self, pattern: Pattern) -> np.ndarray:
        return np.isin(np.arange(len(self.validation_logits)), pattern)[:, None, None]

    def combine_outputs(self, outputs: np.ndarray, pattern: Pattern) -> np.ndarray:
        """Return the scores of new samples."""
        return self.network(outputs, self._make_mask(pattern)).mean(0)

    def combine_validation(self, pattern: Pattern) -> np.ndarray:
        """Return the scores of the validation samples."""
        return self.network(self.validation_logits, self.validation_present & self._make_mask(pattern))[self.is_real]

    def make_calibrators(self, likelihood: Likelihood, **settings: Any) -> tuple[Calibrator, Calibrator]:
        """Return the calibrator of the combined logits, and that of each graph network's own."""
        is_present = self.validation_present[:, self.is_real].T
        logits = self.validation_logits[:, self.is_real]
        calibrator = Calibrator(likelihood, self, is_present, **settings)
        return calibrator, Calibrator.from_contributions(likelihood, logits, is_present, **settings)
