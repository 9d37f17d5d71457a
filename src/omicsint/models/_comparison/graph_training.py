"""Training MOGONET, for all splits at once.

No gradient passes from the discovery network to the graph networks. So those are trained first, and it is then trained
on their outputs of the last epochs, dropout included.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, repeat
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from omicsint._arrays import pad_split_indices, rank_by_first_occurrence
from omicsint._engine.workspace import SplitWorkspace
from omicsint._nn.layers import Layer
from omicsint._nn.perceptron import Perceptrons, apply_dropout, apply_linear, run_adam
from omicsint._targets.classes import ClassTarget, compute_balanced_weights, require_classes
from omicsint.models._comparison import graph
from omicsint.models._comparison.graph import SLOPE, DiscoveryCombiner, DiscoveryNetwork, GraphNetwork

RECORDED_EPOCH_COUNT = 20
"""The discovery network is trained on the graph networks' outputs of this many last epochs."""
DISCOVERY_WIDTH = 32
DISCOVERY_LEARNING_RATE = 0.02
DISCOVERY_STEP_COUNT = 150


@dataclass(frozen=True)
class GraphConfig:
    """How to build and train the graph networks."""

    edges: int
    hidden: tuple[int, ...]
    dropout: float
    epochs: int
    learning_rate: float


class _SparseProduct(torch.autograd.Function):
    """A sparse matrix times (n_members, n, width) states. `embedding_bag` computes that product."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, matrix: list[Tensor], transposed: list[Tensor]) -> Tensor:
        ctx.matrices = transposed, matrix
        columns, starts, values = matrix
        rows = states.detach().flatten(0, 1).contiguous()
        return functional.embedding_bag(columns, rows, starts, mode="sum", per_sample_weights=values).view(states.shape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _SparseProduct.apply(gradients[0], *ctx.matrices), None, None


def make_propagator(adjacencies: list[sparse.csr_array], device: torch.device) -> Callable[[Tensor], Tensor]:
    """Return the function that multiplies each member's states by its own (n, n) matrix."""
    block_matrix = sparse.block_diag(adjacencies, format="csr", dtype=np.float32)
    matrices = [
        [torch.from_numpy(array).to(device) for array in (matrix.indices, matrix.indptr[:-1], matrix.data)]
        for matrix in (block_matrix, block_matrix.T.tocsr())
    ]
    return lambda states: _SparseProduct.apply(states, *matrices)


def select_features(workspace: SplitWorkspace, d: int, limit: int | None) -> list[np.ndarray]:
    """Return each split's columns of modality `d`: of those that its screen allows, the `limit` best by association."""
    block = workspace.blocks[d]
    feature_masks = workspace.feature_masks[d]
    if feature_masks is None:
        feature_masks = np.ones((len(workspace.splits), block.n_features), dtype=bool)
    if limit is None or feature_masks.sum(1).max() <= limit:
        return [np.flatnonzero(mask) for mask in feature_masks]
    indices = np.arange(len(workspace.target))
    subsets = np.array([np.isin(indices, train) & block.is_present for train in workspace.splits.train])
    statistics = workspace.target.compute_association(block.read_rows(indices), subsets)
    orders = np.argsort(-statistics, axis=1, kind="stable")
    return [np.sort(order[mask[order]][:limit]) for order, mask in zip(orders, feature_masks, strict=True)]


def fit_mogonet(
    workspace: SplitWorkspace, columns: list[list[np.ndarray]], config: GraphConfig, generator: torch.Generator
) -> tuple[Sequence[list[GraphNetwork]], Sequence[np.ndarray], DiscoveryCombiner]:
    """Return each modality's networks and losses, and their combiner. `columns` are by modality, then by split."""
    fits = [_fit_graph_networks(workspace, d, columns[d], config, generator) for d in range(len(columns))]
    networks, training_logits, losses = zip(*fits, strict=True)
    indices, is_real = pad_split_indices(workspace.splits.validation)
    validation_logits = [
        [network(block.read_rows(rows)) for network, rows in zip(members, indices, strict=True)]
        for block, members in zip(workspace.blocks, networks, strict=True)
    ]
    is_present = np.array([block.is_present[indices] for block in workspace.blocks])
    vcdn = _fit_vcdn(workspace, np.array(training_logits), generator)
    return networks, losses, DiscoveryCombiner(vcdn, np.array(validation_logits), is_present, is_real)


def _make_cross_entropy(
    target: ClassTarget, indices: np.ndarray, masks: np.ndarray, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """Return each member's balanced loss for the (n_splits, n, K) logits of `indices`, over the rows in `masks`."""
    indicators = np.eye(target.n_outputs, dtype=np.float32)[target.codes[indices]] * masks[..., None]
    for split, mask in enumerate(masks):
        indicators[split, mask] *= compute_balanced_weights(target.codes[indices[split, mask]])[:, None]
    # Classes first: a softmax along a short last axis is several times slower.
    weights = torch.as_tensor(indicators, dtype=torch.float32, device=device).mT.contiguous()
    return lambda logits: -(logits.mT.log_softmax(1) * weights).sum((1, 2))


def _apply_affine(perceptrons: Perceptrons, layer: int, units: Tensor) -> Tensor:
    return torch.baddbmm(perceptrons.biases[layer].mT, units, perceptrons.weights[layer].mT)


def _export_layers(perceptrons: Perceptrons) -> list[Layer]:
    weights = [weight.detach().mT.cpu().numpy() for weight in perceptrons.weights]
    biases = [bias.detach().mT.cpu().numpy() for bias in perceptrons.biases]
    return [*map(partial(Layer, slope=SLOPE), weights[:-1], biases[:-1]), Layer(weights[-1], biases[-1])]


def _fit_graph_networks(
    workspace: SplitWorkspace, d: int, columns: list[np.ndarray], config: GraphConfig, generator: torch.Generator
) -> tuple[list[GraphNetwork], np.ndarray, np.ndarray]:
    """Train the networks of modality `d` on each split's `columns`.

    Returns
    -------
    A network for each split, the (RECORDED_EPOCH_COUNT, n_splits, n, K) last training logits, and each epoch's loss.
    """
    target = require_classes(workspace.target)
    block = workspace.blocks[d]
    indices, is_real = pad_split_indices(workspace.splits.train)
    masks = is_real & block.is_present[indices]
    smoothed = np.zeros((*indices.shape, max(1, *map(len, columns))), np.float32)
    graphs = []
    padded_adjacencies = []
    for split, mask in enumerate(masks):
        values = block.read_rows(indices[split, mask])[:, columns[split]]
        adjacency, threshold = graph.build_training_graph(graph.normalize_rows(values), config.edges)
        graphs.append((values, adjacency, threshold))
        smoothed[split, mask, : values.shape[1]] = adjacency @ values  # The first convolution's input is constant.
        selection = sparse.eye_array(len(mask), format="csr")[np.flatnonzero(mask)]
        padded_adjacencies.append(selection.T @ adjacency @ selection)
    sizes = [smoothed.shape[-1], *config.hidden, target.n_outputs]
    perceptrons = Perceptrons(sizes, n_members=len(indices), slope=SLOPE, generator=generator)
    perceptrons.permute_initial_weights(rank_by_first_occurrence(target.codes))
    inputs = torch.as_tensor(smoothed, dtype=torch.float32, device=generator.device)
    propagate = make_propagator(padded_adjacencies, generator.device)
    cross_entropy = _make_cross_entropy(target, indices, masks, generator.device)
    recorded_logits = deque[Tensor](maxlen=RECORDED_EPOCH_COUNT)

    def compute_loss() -> Tensor:
        # The wide first layer uses the layout whose gradient needs no copy, and the others that of `propagate`.
        units = apply_linear(inputs, perceptrons.weights[0], perceptrons.biases[0])
        units = functional.leaky_relu(units.contiguous(), SLOPE)
        for layer in range(1, len(config.hidden)):
            units = propagate(apply_dropout(units.mT, config.dropout, generator).mT)
            units = functional.leaky_relu(_apply_affine(perceptrons, layer, units), SLOPE)
        logits = _apply_affine(perceptrons, -1, units)
        recorded_logits.append(logits.detach())
        return cross_entropy(logits)

    losses = []
    epochs = repeat([compute_loss], config.epochs)
    for loss in run_adam(perceptrons.parameters(), epochs, lambda _: config.learning_rate):
        losses.append(loss.mean().item())
        workspace.update_progress()

    networks = []
    trained_layers = _export_layers(perceptrons)
    for split, (values, adjacency, threshold) in enumerate(graphs):
        layers = [Layer(layer.weight[[split]], layer.bias[[split]], layer.slope) for layer in trained_layers]
        layers[0].weight = layers[0].weight[:, : values.shape[1]]
        units = values
        messages = []
        for layer in layers[:-1]:
            messages.append((units @ layer.weight[0]).astype(np.float32))
            units = adjacency @ messages[-1] + layer.bias[0]
            units = np.maximum(units, SLOPE * units)
        networks.append(GraphNetwork(columns[split], graph.normalize_rows(values), threshold, layers, messages))
    return networks, torch.stack(list(recorded_logits)).cpu().numpy(), np.array(losses)


def _fit_vcdn(workspace: SplitWorkspace, logits: np.ndarray, generator: torch.Generator) -> DiscoveryNetwork:
    """Train each split's VCDN on the graph networks' (D, RECORDED_EPOCH_COUNT, n_splits, n, K) `logits`."""
    if len(logits) == 1:
        return DiscoveryNetwork([])
    target = require_classes(workspace.target)
    indices, is_real = pad_split_indices(workspace.splits.train)
    is_present = np.array([block.is_present[indices] for block in workspace.blocks])
    class_order = rank_by_first_occurrence(target.codes)
    input_order = np.ravel_multi_index(np.ix_(*[class_order] * len(logits)), (target.n_outputs,) * len(logits)).ravel()
    sizes = [len(input_order), max(DISCOVERY_WIDTH, 2 * target.n_outputs), target.n_outputs]
    perceptrons = Perceptrons(sizes, n_members=len(indices), slope=SLOPE, generator=generator)
    perceptrons.permute_initial_weights(class_order, input_order)
    cross_entropy = _make_cross_entropy(target, indices, is_real, generator.device)

    def compute_loss(batch: np.ndarray) -> Tensor:
        inputs = torch.as_tensor(graph.compute_discovery_tensor(batch), dtype=torch.float32, device=generator.device)
        units = functional.leaky_relu(_apply_affine(perceptrons, 0, inputs), SLOPE)
        return cross_entropy(_apply_affine(perceptrons, 1, units))

    batches = cycle(graph.impute_missing_logits(logits, is_present[:, None]).swapaxes(0, 1))
    epochs = ([partial(compute_loss, batch)] for batch in islice(batches, DISCOVERY_STEP_COUNT))
    deque(run_adam(perceptrons.parameters(), epochs, lambda _: DISCOVERY_LEARNING_RATE), maxlen=0)
    return DiscoveryNetwork(_export_layers(perceptrons))
